"""Running headers, footers and page numbers."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from agentkit.sources.cells import UNIT
from agentkit.sources.layout import Line
from agentkit.sources.page_tables import PageTable
from agentkit.sources.sentences import is_finished

_NUMBER = re.compile(r"(?<![\d.,$€£])\d{1,4}(?![\d%]|[.,]\d)")
_FOLIO = r"(?:[A-Z]-)?\d{1,4}"
_NAMED_PAGE = rf"(?:page|seite|página|pagina|side|стр\.?) {_FOLIO}(?: ?(?:\w{{1,3}}|/) ?\d+)?"
_PAGE_NUMBER = re.compile(
    rf"(?i:{_NAMED_PAGE})|[-–—] ?\d+ ?[-–—]|第 ?\d+ ?页.{{0,12}}|[ivx]{{1,5}}"
)
_MENTIONS_PAGE = re.compile(rf"(?i:{_NAMED_PAGE})|^{_FOLIO}$|^\d+ ?[|/]|[|/] ?\d+$")
_EDGE_LINES = 4
# Left and right pages may differ, and a chapter's first page has none.
_FARTHEST = 3


def find_running_lines(pages: Sequence[Sequence[Line | PageTable]], body: float) -> set[int]:
    """The `id` of each line that recurs at the edge of nearby pages, or only numbers its page."""
    edges = [list(_edges(page)) for page in pages]
    places: dict[object, list[tuple[int, Line]]] = defaultdict(list)
    for number, sides in enumerate(edges, 1):
        for at_foot, side in enumerate(sides):
            for line in side:
                for key in _keys(line, number, bool(at_foot)):
                    places[at_foot, round(line.size), key].append((number, line))
    recurring: set[int] = set()
    for found in places.values():
        numbers = sorted({number for number, _ in found})
        near = sum(b - a <= _FARTHEST for a, b in pairwise(numbers))
        if near and near >= min(2, len(pages) - 1) and 3 * near >= len(numbers):
            first = found[0][1]
            # The title of several slides, or a notice on every page, is read once.
            once = first.size > 1.25 * body or (
                is_finished(first.text) and first.text == found[1][1].text
            )
            recurring.update(id(line) for _, line in found[once:])
    running = set()
    for number, (page, sides) in enumerate(zip(pages, edges, strict=True), 1):
        own = set()
        for side in sides:
            limit = None
            for line in side:
                if limit is not None and abs(line.baseline - limit) > line.size:
                    break
                if (
                    id(line) in recurring
                    or _PAGE_NUMBER.fullmatch(line.text)
                    or (line.text == str(number) and line is side[0])
                ):
                    own.add(id(line))
                else:
                    limit = line.baseline
        if len(own) < len(page):
            running |= own
    return running


def _edges(page: Sequence[Line | PageTable]) -> Iterator[list[Line]]:
    """The lines at the head of a page, then those at its foot, each from the edge inwards."""
    boxes = [part.box for part in page if isinstance(part, PageTable)]
    lines = sorted(
        (part for part in page if isinstance(part, Line) and part.is_placed),
        key=lambda line: line.baseline,
    )
    yield [line for line in lines[:_EDGE_LINES] if all(line.baseline < box[1] for box in boxes)]
    yield [
        line
        for line in lines[: -_EDGE_LINES - 1 : -1]
        if all(line.baseline > box[3] for box in boxes)
    ]


def _keys(line: Line, page: int, at_foot: bool) -> Iterator[object]:
    """What stays the same from page to page: the text, or all but a number that counts them."""
    text = line.text
    if len(text) > 250 or (len(text) < 80 and UNIT.search(text)):
        return
    yield text, round(line.baseline / 30) if not at_foot else 0
    # "Invoice 7" at the head of page 7 is no page number, unless it stands apart.
    spread = line.right - line.left > 0.8 * len(text) * line.size
    if (
        _MENTIONS_PAGE.search(text)
        or spread
        or (at_foot and not is_finished(text) and ":" not in text)
    ):
        for number in _NUMBER.finditer(text):
            yield text[: number.start()], text[number.end() :], int(number[0]) - page
