"""An answer and its highlighted sources as one self-contained web page."""

from collections import defaultdict
from typing import Any

from agentkit.display.jpeg import small_jpeg
from agentkit.errors import SourceError, UsageError
from agentkit.index import Index
from agentkit.results.answer import Answer, Citation
from agentkit.results.hits import Evidence, Hit
from agentkit.templates import render

SURROUNDING_CHARACTERS = 160
MAX_PAGE_IMAGES = 12


def answer_html(answer: Answer, index: Index | None = None) -> str:
    """With `index`, each quote stands in its surrounding text, and on its page's image.

    A document that has changed since the answer adds neither.
    """
    surroundings: dict[str, tuple[str, str]] = {}
    pictures: dict[str, str] = {}
    if index is not None:
        with index.read() as view:
            texts = {
                stored.info.id: stored.parsed.text
                for stored in view.load(list(answer.sources))
                if stored.info.content_hash == answer.sources[stored.info.id].content_hash
            }
        pages: dict[tuple[str, int], list[Citation]] = defaultdict(list)
        for citation in answer.citations:
            if (
                citation.document in texts
                and citation.start is not None
                and citation.end is not None
            ):
                text = texts[citation.document]
                surroundings[citation.id] = _around(text, citation.start, citation.end)
                if citation.page:
                    pages[citation.document, citation.page].append(citation)
        for (document, page), cited in list(pages.items())[:MAX_PAGE_IMAGES]:
            try:
                pictures[cited[0].id] = _highlighted(index, document, page, cited)
            except (SourceError, UsageError):  # a text source, or a file that is locked or gone
                continue
    return render(
        "answer_page.html", answer=answer, surroundings=surroundings, pictures=pictures, linked=True
    )


def _around(text: str, start: int, end: int) -> tuple[str, str]:
    before = text[max(0, start - SURROUNDING_CHARACTERS) : start]
    after = text[end : end + SURROUNDING_CHARACTERS]
    if len(before) < start:
        before = "… " + before.split(" ", 1)[-1]
    if end + len(after) < len(text):
        after = after.rsplit(" ", 1)[0] + " …"
    return before.replace("\n\n", "\n"), after.replace("\n\n", "\n")


def _highlighted(index: Index, document: str, page: int, cited: list[Citation]) -> str:
    from agentkit.highlighting import highlight

    spans: list[dict[str, Any]] = [
        citation.model_dump(include={"document", "start", "end", "page", "line"})
        | {"text": citation.quote}
        for citation in cited
        if citation.quote
    ]
    if not spans:
        return small_jpeg(index.page_image(document, page))
    others = tuple(Evidence(**span, role="context") for span in spans[1:])
    return small_jpeg(highlight(index, Hit(**spans[0], title="", score=0, evidence=others)))
