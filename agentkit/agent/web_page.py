"""An answer and its highlighted sources as one self-contained web page."""

import re
from collections import Counter, defaultdict
from typing import Any

from agentkit.errors import SourceError, UsageError
from agentkit.readable import ReadableIndex
from agentkit.results.answer import Answer, Citation
from agentkit.results.hits import Evidence, Hit, Span, picture_place
from agentkit.results.pictures import Picture
from agentkit.sources import Parsed
from agentkit.sources.text.markdown import blank_unseen
from agentkit.templates import render
from agentkit.templates.excerpts import Part, is_row, lay_out

SURROUNDING_CHARACTERS = 160
MAX_PAGE_IMAGES = 12
_PARAGRAPH_END = re.compile(r"\n\s*\n|\|\s*\n|\n\s*\|")


def answer_html(answer: Answer, index: ReadableIndex | None = None) -> str:
    """An answer as a web page.

    Args:
        answer: What to show.
        index: With it, each quote stands in its surrounding text and on its page's image, unless
            the document has changed since.

    Returns:
        HTML that needs no other file.
    """
    excerpts, pictures = sources_in_place(answer, index, MAX_PAGE_IMAGES)
    return render(
        "answer_page.html", answer=answer, excerpts=excerpts, pictures=pictures, linked=True
    )


def sources_in_place(
    answer: Answer, index: ReadableIndex | None, max_images: int
) -> tuple[dict[str, list[Part]], dict[str, str]]:
    """By citation id: each quote in its surrounding text, and its highlighted page as a JPEG."""
    excerpts: dict[str, list[Part]] = {}
    pictures: dict[str, str] = {}
    if index is not None:
        with index.read() as view:
            documents = {
                stored.info.id: stored.parsed
                for stored in view.load(list(answer.sources))
                if stored.info.content_hash == answer.sources[stored.info.id].content_hash
            }
        places: dict[tuple[str, int | None, Picture | None], list[Citation]] = defaultdict(list)
        for saved in answer.citations:
            citation = _relocated(saved, documents.get(saved.document or ""))
            if (
                citation.document in documents
                and citation.start is not None
                and citation.end is not None
            ):
                parsed, span = documents[citation.document], (citation.start, citation.end)
                excerpts[citation.id] = _in_place(citation, parsed.text, *span)
                picture = next((p for p in parsed.pictures if _cites(citation, p)), None)
                if citation.page or picture:
                    places[citation.document, citation.page, picture].append(citation)
        for place, cited in list(places.items())[:max_images]:
            try:
                pictures[cited[0].id] = _highlighted(index, *place, cited)
            except (SourceError, UsageError):  # a text source, or a file that is locked or gone
                continue
    return excerpts, pictures


def _relocated(citation: Citation, parsed: Parsed | None) -> Citation:
    """The citation at its current offsets, which move when OCR adds a picture's text."""
    if not (parsed and parsed.pictures and citation.quote) or citation.start is None:
        return citation
    first, last = parsed.pages[citation.page - 1] if citation.page and parsed.pages else (0, None)
    at = parsed.text.find(citation.quote, max(first, citation.start), last)
    start, end = (at, at + len(citation.quote)) if at >= 0 else (None, None)
    return citation.model_copy(update={"start": start, "end": end})


def _cites(citation: Citation, picture: Picture) -> bool:
    """Whether it rests on the picture's image, or on words that were read in the picture."""
    if citation.image_only:
        return citation.locator == picture_place(picture)
    first, last = ((citation.start or 0) + edge for edge in citation.mark)
    return max(first, picture.start) < min(last, picture.end)


def _in_place(citation: Citation, text: str, start: int, end: int) -> list[Part]:
    """The quote, within the prose of its own paragraph. Rows and code stand alone."""
    # An index from an earlier release still holds the comments of Markdown.
    text = blank_unseen(text, Counter())
    is_markdown = (citation.document or "").lower().endswith((".md", ".markdown"))
    quote = text[start:end] if is_markdown and citation.verified else citation.quote
    before = _PARAGRAPH_END.split(text[max(0, start - SURROUNDING_CHARACTERS) : start])[-1]
    after = _PARAGRAPH_END.split(text[end : end + SURROUNDING_CHARACTERS])[0]
    if any(map(is_row, quote.splitlines())) or "```" in before + quote + after:
        before = after = ""
    if len(before) == SURROUNDING_CHARACTERS:
        before = "… " + before.split(" ", 1)[-1]
    if len(after) == SURROUNDING_CHARACTERS:
        after = after.rsplit(" ", 1)[0] + " …"
    before, after = (re.sub(r"[^\S\n]+", " ", part) for part in (before, after))
    first, last = (len(before) + edge for edge in citation.mark)
    return lay_out(before + quote + after, (first, last), citation.context)


def _highlighted(
    index: ReadableIndex,
    document: str,
    page: int | None,
    picture: Picture | None,
    cited: list[Citation],
) -> str:
    from agentkit.display.highlighting import highlight
    from agentkit.display.jpeg import small_jpeg

    def place(citation: Citation, first: int, last: int) -> dict[str, Any]:
        start = citation.start or 0
        where = {"document": document, "page": page, "line": citation.line}
        return where | {
            "start": start + first,
            "end": start + last,
            "text": citation.quote[first:last],
        }

    if not (quoted := [citation for citation in cited if citation.quote]):
        if picture:
            return small_jpeg(index.picture_image(document, picture.number))
        return small_jpeg(index.page_image(document, page or 1))
    best, *others = quoted
    hit = Hit(
        **place(best, *best.mark),
        title="",
        score=0,
        picture=picture,
        passage=Span(**place(best, 0, len(best.quote))),
        evidence=tuple(Evidence(**place(each, *each.mark), role="context") for each in others),
    )
    return small_jpeg(highlight(index, hit))
