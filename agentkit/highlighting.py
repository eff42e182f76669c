"""A hit's page as a picture that shows why it was found."""

from bisect import bisect_right
from typing import TYPE_CHECKING

from agentkit.display.heatmap import patch_heat, shade
from agentkit.display.highlight import EVIDENCE, mark_boxes
from agentkit.encoders.pages.protocol import PatchEncoder, TokenEncoder
from agentkit.errors import UsageError
from agentkit.index import Index
from agentkit.results.hits import Hit, PageHit, Span
from agentkit.scoring.keywords import is_stop_word
from agentkit.scoring.words import word_id, word_spans
from agentkit.search.phrasing import Phrasing
from agentkit.store.protocol import PAGES

if TYPE_CHECKING:
    from PIL.Image import Image


def highlight(
    index: Index, hit: Hit | PageHit, query: str | None = None, *, password: str | None = None
) -> "Image":
    """The hit's page, ready for `.save("page.png")`.

    An evidence hit has its answer in yellow and its evidence on that page in blue. A page hit
    needs `query`: a visual model shades the patches that match it; otherwise the query's words
    are yellow, and other words that MaxSim matched with it are blue.
    """
    if not isinstance(hit, Span):
        raise UsageError(
            f"highlight takes a hit, not a {type(hit).__name__}. A retriever's results have them "
            "as `.hits`."
        )
    if hit.page is None:
        raise UsageError(f"{hit.document} has no pages to draw.")
    document = index.document(hit.document)
    if document.parsed.text[hit.start : hit.end] != hit.text:
        raise UsageError(f"{hit.document} has changed since this hit was found. Search again.")
    image = index.page_image(hit.document, hit.page, password=password)
    start, end = document.parsed.pages[hit.page - 1]
    text = document.parsed.text[start:end]
    evidence: list[tuple[int, int]] = []
    if isinstance(hit, Hit):
        matches = [(hit.start - start, hit.end - start)]
        evidence = [
            (span.start - start, span.end - start)
            for span in hit.evidence
            if (span.document, span.page) == (hit.document, hit.page)
        ]
    elif not (query and query.strip()):
        return image
    elif PAGES in document.info.stages and (shaded := _heat_map(index, image, query)):
        return shaded
    else:
        matches = _matching_words(query, text)
        if PAGES in document.info.stages:
            evidence = sorted(_maxsim_words(index, query, text) - set(matches))
    boxes = index.page_boxes(
        hit.document, hit.page, evidence + matches, image.size, password=password
    )
    image = mark_boxes(image, (box for span in boxes[: len(evidence)] for box in span), EVIDENCE)
    return mark_boxes(image, (box for span in boxes[len(evidence) :] for box in span))


def _heat_map(index: Index, image: "Image", query: str) -> "Image | None":
    """The page is encoded anew, since stored vectors may be pooled and have no position."""
    encoder = index.page_encoder
    if not (isinstance(encoder, PatchEncoder) and encoder.reads_images):
        return None
    patches = encoder.encode_patches(image)
    if patches is None:
        return None
    return shade(image, patch_heat(encoder.encode_queries([query])[0], patches))


def _matching_words(query: str, text: str) -> list[tuple[int, int]]:
    question = Phrasing(query)
    wanted = set(question.ids[question.content].tolist())
    return [(start, end) for start, end in word_spans(text) if word_id(text[start:end]) in wanted]


def _maxsim_words(index: Index, query: str, text: str) -> set[tuple[int, int]]:
    """The content words that are some query vector's best match."""
    encoder, words = index.page_encoder, word_spans(text)
    if not (isinstance(encoder, TokenEncoder) and words):
        return set()
    vectors, starts = encoder.encode_tokens(text)
    if not starts:
        return set()
    ends = [end for _, end in words]
    best = (encoder.encode_queries([query])[0] @ vectors.T).argmax(axis=1)
    matched = {words[min(bisect_right(ends, starts[token]), len(words) - 1)] for token in best}
    return {(start, end) for start, end in matched if not is_stop_word(text[start:end])}
