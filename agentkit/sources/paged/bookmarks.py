"""A PDF's bookmarks as the headings of its sections."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from agentkit.sources.paged.layout import Line
from agentkit.sources.paged.tables import PageTable

_NOT_LETTERS = re.compile(r"[\W_]+")
# Those that a program made, which name nothing.
_GENERATED = re.compile(
    r"(?:slide|page|folie|seite|sheet|blank page|bookmark)?[\s\d.:-]*|\S*_\S*|.*\.(?:pdf|docx?)",
    re.IGNORECASE,
)
_SLIDE_NUMBER = re.compile(r"^(?:slide|folie) \d+: ", re.IGNORECASE)
_MOST_ON_A_PAGE = 50
_LONGEST_NUMBER = 12


class Bookmark(NamedTuple):
    title: str
    # 1 for one that is inside no other.
    depth: int
    page: int


def place_bookmarks(pages: Sequence[list[Line | PageTable]], bookmarks: Sequence[Bookmark]) -> None:
    """Gives each bookmark's depth to the paragraph that it names, or to a new one."""
    by_page: dict[int, list[Bookmark]] = {}
    for bookmark in bookmarks:
        by_page.setdefault(bookmark.page, []).append(bookmark)
    for number, own in by_page.items():
        page, start = pages[number - 1], 0
        for title, depth, _ in own[:_MOST_ON_A_PAGE]:
            title = _SLIDE_NUMBER.sub("", title)[:300]
            if _GENERATED.fullmatch(title) or not _letters(title) or not page:
                continue
            index = _find(page, _letters(title))
            if index is None:
                page.insert(index := start, Line(title, apart=True))
            heading = page[index]
            assert isinstance(heading, Line)
            heading.depth, start = depth, index + 1


def _letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text).casefold()


def _find(page: list[Line | PageTable], title: str) -> int | None:
    """The paragraph that is the title, once it is joined with the next or cut from its text."""
    from rapidfuzz.fuzz import ratio

    lines = [(index, part) for index, part in enumerate(page) if isinstance(part, Line)]
    # A running header may repeat the title.
    lines.sort(key=lambda entry: (entry[1].running, -round(entry[1].size)))
    free = {index: line for index, line in lines if not line.depth}
    texts = {index: _letters(line.text[: 3 * len(title) + 40]) for index, line in free.items()}
    for index, text in texts.items():
        if text == title:
            return index
    for index, text in texts.items():
        if text and title.startswith(text) and text + texts.get(index + 1, "-") == title:
            free[index].text += f" {free[index + 1].text}"
            del page[index + 1]
            return index
    for index, text in texts.items():
        # Either may have a number that the other lacks.
        short, long = sorted((text, title), key=len)
        numbered = long.endswith(short) and len(long) - len(short) <= min(
            _LONGEST_NUMBER, len(short)
        )
        if numbered or ratio(text, title, score_cutoff=88):
            return index
    for index, text in texts.items():
        line = free[index]
        if text.startswith(title):
            ends = (stop.end() for stop in re.finditer(r"[.:—]\s*(?=\S)", line.text[:400]))
            if cut := next((end for end in ends if _letters(line.text[:end]) == title), None):
                page.insert(index + 1, replace(line, text=line.text[cut:]))
                line.text = line.text[:cut].rstrip()
                return index
    return None
