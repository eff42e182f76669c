"""A hit's page as a picture that shows why it was found."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

from agentkit.display.marks import (
    EVIDENCE,
    MATCH,
    PASSAGE,
    Colour,
    frame,
    heat_of,
    mark_boxes,
    shade,
    shade_boxes,
)
from agentkit.encoders.pages.protocol import PageEncoder, PatchEncoder, TokenEncoder
from agentkit.errors import UsageError
from agentkit.readable import ReadableIndex
from agentkit.results.hits import Hit, PageHit, Span
from agentkit.scoring.keywords import is_stop_word
from agentkit.scoring.words import split_words, word_id, word_spans
from agentkit.sources import Box, has_page_images
from agentkit.store.protocol import PAGES

if TYPE_CHECKING:
    from PIL.Image import Image

Range = tuple[int, int]


def highlight(
    index: ReadableIndex,
    hit: Hit | PageHit,
    query: str | None = None,
    *,
    password: str | None = None,
) -> "Image":
    """Draw a hit's page so that it shows why the hit was found.

    An evidence hit has its sentence in yellow, the rest of its passage in pale yellow, and its
    evidence on that page in blue. A page hit is a heat map of the patches or words that MaxSim
    matches with `query`. Without page vectors, the query's words are yellow and the best passage is
    pale yellow. A picture that matched is framed, or shown alone if it has no page to draw.

    Args:
        index: The index that was searched.
        hit: A result of `search` or `search_pages`.
        query: The question. Without it, a page hit has no words marked.
        password: Opens a locked PDF.

    Returns:
        A PIL image, ready for `.save("page.png")`.
    """
    if not isinstance(hit, Hit | PageHit):
        raise UsageError(
            f"highlight takes a hit, not a {type(hit).__name__}. A retriever's results have them "
            "as `.hits`."
        )
    document, picture = index.document(hit.document), hit.picture
    if document.parsed.text[hit.start : hit.end] != hit.text:
        raise UsageError(f"{hit.document} has changed since this hit was found. Search again.")
    if picture and not (picture.page and has_page_images(document.info.path or "")):
        return index.picture_image(hit.document, picture.number, password=password)
    if hit.page is None:
        raise UsageError(f"{hit.document} has no pages to draw.")
    image = index.page_image(hit.document, hit.page, password=password)
    start, end = document.parsed.pages[hit.page - 1]
    text = document.parsed.text[start:end]
    boxes_of = partial(index.page_boxes, hit.document, hit.page, size=image.size, password=password)

    def on_page(spans: Iterable[Span]) -> list[Range]:
        here = (span for span in spans if (span.document, span.page) == (hit.document, hit.page))
        return [(span.start - start, span.end - start) for span in here]

    layers: dict[Colour, list[Range]] = {}
    if isinstance(hit, Hit):
        layers = {
            PASSAGE: on_page([hit.passage]),
            EVIDENCE: on_page(hit.evidence),
            MATCH: on_page([hit]),
        }
    elif query and query.strip():
        encoder = index.page_encoder if PAGES in document.info.stages else None
        # Where a picture matched, the heat of the words around it would point at the wrong thing.
        if shaded := _heat_map(encoder, query, image, "" if picture else text, boxes_of):
            image = shaded
        else:
            passage = on_page(() if picture else hit.passages[:1])
            layers = {PASSAGE: passage, MATCH: _matching_words(query, text)}
    if colours := [colour for colour, spans in layers.items() for _ in spans]:
        placed = zip(boxes_of(list(chain(*layers.values()))), colours, strict=True)
        image = mark_boxes(image, ((box, colour) for boxes, colour in placed for box in boxes))
    return frame(image, picture.box) if picture and picture.box else image


def _heat_map(
    encoder: PageEncoder | None,
    query: str,
    image: "Image",
    text: str,
    boxes_of: Callable[[list[Range]], list[list[Box]]],
) -> "Image | None":
    """The page is encoded anew, since stored vectors may be pooled and have no position."""
    if isinstance(encoder, PatchEncoder) and encoder.reads_images:
        if (patches := encoder.encode_patches(image)) is not None:
            return shade(image, heat_of(encoder.encode_queries([query])[0], patches))
    elif text and isinstance(encoder, TokenEncoder) and (words := _word_heat(encoder, query, text)):
        placed = zip(boxes_of(list(words)), words.values(), strict=True)
        return shade_boxes(image, ((box, heat) for boxes, heat in placed for box in boxes))
    return None


def _word_heat(encoder: TokenEncoder, query: str, text: str) -> dict[Range, float]:
    """For each content word, the heat of its hottest token."""
    vectors, starts = encoder.encode_tokens(text)
    if not starts:
        return {}
    heat = heat_of(encoder.encode_queries([query])[0], vectors)
    return {
        # A token may begin with the space before its word.
        (start, end): float(
            heat[bisect_left(starts, start - 1) : bisect_left(starts, end)].max(initial=0)
        )
        for start, end in word_spans(text)
        if not is_stop_word(text[start:end])
    }


def _matching_words(query: str, text: str) -> list[Range]:
    words = split_words(query)
    wanted = set(map(word_id, [word for word in words if not is_stop_word(word)] or words))
    return [(start, end) for start, end in word_spans(text) if word_id(text[start:end]) in wanted]
