"""The sentences above a table or a piece of code that say what it holds."""

import re
from collections.abc import Sequence

from agentkit.sources.common.cells import UNIT
from agentkit.sources.common.kinds import NONE, Kind
from agentkit.sources.common.sentences import CLOSERS

# The index, the text and the kind of each of a few consecutive sentences.
Nearby = Sequence[tuple[int, str, Kind]]

CAPTION = re.compile(
    r"[*_]*(?:(?:tab(?:le|elle|leau|la|ela|ell?a?)?|exhibit|listing|таблица)\.? [A-Z]?-?\d|表 ?\d)",
    re.IGNORECASE,
)
_POINTS_AHEAD = re.compile(r"\b(?:following|follows|below|table)\b", re.IGNORECASE)
_REMARK = re.compile(r"[*_]*[(（\[].*[)）\]][*_:]*")
_TEXT = (Kind.PROSE, Kind.LIST_ITEM, Kind.TURN)


def find_caption(above: Nearby) -> int:
    """Which of the sentences right above a block is its caption or introduces it, or NONE."""
    run: list[tuple[int, str]] = []
    for index, text, kind in reversed(above):
        if kind not in _TEXT:
            break
        # "(in millions)" and "(unaudited)" stand between a caption and its table.
        if not (_REMARK.fullmatch(text) or (len(text) < 30 and UNIT.search(text))):
            run.append((index, text.rstrip(CLOSERS)))
    if run and run[0][1].endswith((":", "：")):
        return run[0][0]
    for index, text in run:
        if CAPTION.match(text):
            return index
    if run and not run[0][1].endswith((".", "!", "?", "。")):
        return run[0][0]
    return next((index for index, text in run if _POINTS_AHEAD.search(text)), NONE)


def find_unit_line(nearby: Nearby, first: int) -> int:
    """The header row, from sentence `first` on, or else the line above that gives the unit."""
    for index, text, kind in reversed(nearby):
        if index < first and kind not in (*_TEXT, Kind.HEADING):
            break
        if UNIT.search(text):
            return index
        if kind == Kind.HEADING and index < first - 2:
            break
    return NONE
