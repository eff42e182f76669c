"""Running headers, footers and page numbers."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from agentkit.sources.common.cells import UNIT
from agentkit.sources.common.sentences import is_finished
from agentkit.sources.paged.layout import Line
from agentkit.sources.paged.tables import PageTable

_NUMBER = re.compile(r"(?<![\d.,$€£])\d{1,4}(?![\d%]|[.,]\d)")
_FOLIO = r"(?:[A-Z]-)?\d{1,4}"
_NAMED_PAGE = rf"(?:page|seite|página|pagina|side|стр\.?) {_FOLIO}(?: ?(?:\w{{1,3}}|/) ?\d+)?"
_PAGE_NUMBER = re.compile(
    rf"(?i:{_NAMED_PAGE})|[-–—] ?\d+ ?[-–—]|第 ?\d+ ?页.{{0,12}}|[ivx]{{1,5}}"
)
_MENTIONS_PAGE = re.compile(rf"(?i:{_NAMED_PAGE})|^{_FOLIO}$|^\d+ ?[|/]|[|/] ?\d+$")
_CONTACT = re.compile(r"\w@\w|\d[\d ()-]{7,}\d")
_EDGE_LINES = 4
# Left and right pages may differ, and a chapter's first page has none.
_FARTHEST = 3
# A recurring line is a header or footer if it is on this share of all pages, or lies outside the
# text area of this share of the nearby pages.
_RECURRING_SHARE, _OUTSIDE_SHARE = 0.4, 0.7
# A line this many times the size of the body text is a title.
_TITLE_SCALE = 1.25
# A line that is wider than this many ems per character has a large gap in it.
_SPREAD_EMS = 0.8


def find_running_lines(pages: Sequence[Sequence[Line | PageTable]], body: float) -> set[int]:
    """The `id` of each line that recurs at the edge of nearby pages, or only numbers its page."""
    edges = [list(_edges(page)) for page in pages]
    shares = _recurring(edges, body)
    for number, (head, foot) in enumerate(edges, 1):
        for line in head + foot:
            bare = line.text == str(number) and line in head[:1] + foot[:1]
            if bare or _PAGE_NUMBER.fullmatch(line.text):
                shares[id(line)] = 1.0
    # On each page, the outermost lines of its own text.
    texts = [
        [next((one for one in side if id(one) not in shares), None) for side in sides]
        for sides in edges
    ]
    running = set()
    for index, (page, sides) in enumerate(zip(pages, edges, strict=True)):
        nearby = texts[max(index - 2 * _FARTHEST, 0) : index + 2 * _FARTHEST + 1]
        own = set()
        for at, outwards in enumerate((-1, 1)):
            for line in sides[at]:
                if id(line) not in shares or not _is_outside(line, texts[index][at], outwards, -1):
                    continue
                # A heading may open a few pages by chance, where the others have their text.
                clear = (_is_outside(line, ends[at], outwards, 0.5) for ends in nearby)
                if shares[id(line)] > _RECURRING_SHARE or sum(clear) > _OUTSIDE_SHARE * len(nearby):
                    own.add(id(line))
        if len(own) < len(page):
            running |= own
    return running


def _is_outside(line: Line, text: Line | None, outwards: int, ems: float) -> bool:
    return text is None or (line.baseline - text.baseline) * outwards > ems * line.size


def _recurring(edges: list[list[list[Line]]], body: float) -> dict[int, float]:
    """For each line that recurs, the share of the pages that have it."""
    places: dict[object, list[tuple[int, Line]]] = defaultdict(list)
    for number, sides in enumerate(edges, 1):
        for at_foot, side in enumerate(sides):
            for line in side[:_EDGE_LINES]:
                for key in _keys(line, number, bool(at_foot)):
                    places[at_foot, round(line.size), key].append((number, line))
    shares: dict[int, float] = {}
    for found in places.values():
        numbers = sorted({number for number, _ in found})
        near = sum(b - a <= _FARTHEST for a, b in pairwise(numbers))
        if near and near >= min(2, len(edges) - 1) and 3 * near >= len(numbers):
            first = found[0][1]
            # The title of several slides, or a notice or a contact on every page, is read once.
            tells = is_finished(first.text) or _CONTACT.search(first.text) is not None
            notice = tells and first.text == found[1][1].text
            for _, line in found[notice or first.size > _TITLE_SCALE * body :]:
                shares[id(line)] = 1.0 if line.text.isdecimal() else len(numbers) / len(edges)
    return shares


def _edges(page: Sequence[Line | PageTable]) -> Iterator[list[Line]]:
    """The lines at the head of a page, then those at its foot, each from the edge inwards."""
    boxes = [part.box for part in page if isinstance(part, PageTable)]
    lines = sorted(
        (part for part in page if isinstance(part, Line) and part.is_placed),
        key=lambda line: line.baseline,
    )
    # On a page of few lines, the first is no footer and the last no header.
    count = min(_EDGE_LINES + 1, max(len(lines) - 1, 1))
    head, foot = lines[:count], lines[::-1][:count]
    yield [line for line in head if all(line.baseline < box[1] for box in boxes)]
    yield [line for line in foot if all(line.baseline > box[3] for box in boxes)]


def _keys(line: Line, page: int, at_foot: bool) -> Iterator[object]:
    """What stays the same from page to page: the text, or all but a number that counts them."""
    text = line.text
    if len(text) > 250 or (len(text) < 80 and UNIT.search(text)):
        return
    yield text, round(line.baseline / 30) if not at_foot else 0
    # "Invoice 7" at the head of page 7 is no page number, unless it stands apart.
    spread = line.right - line.left > _SPREAD_EMS * len(text) * line.size
    if (
        _MENTIONS_PAGE.search(text)
        or spread
        or (at_foot and not is_finished(text) and ":" not in text)
    ):
        for number in _NUMBER.finditer(text):
            yield text[: number.start()], text[number.end() :], int(number[0]) - page
