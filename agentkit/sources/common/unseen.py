"""Text that a file holds but does not show, or that no reader reads, which is counted."""

import re
from collections.abc import Mapping

STRUCK = "struck-out passage"
HIDDEN = "hidden passage"
COVERED = "covered passage"
HIDDEN_SHEET = "hidden sheet"
HIDDEN_ROW = "hidden row"
HIDDEN_COLUMN = "hidden column"
HIDDEN_SLIDE = "hidden slide"
COMMENT = "comment"
EMBEDDED = "embedded file"

# A line of a header or footer that is left out without a note.
PAGE_NUMBER = re.compile(r"\W*(?:page\W*)?\d*(?: ?(?:of|/) ?\d*)?\W*", re.IGNORECASE)


def left_out_notes(counts: Mapping[str, int]) -> tuple[str, ...]:
    """A document's note, such as "left out: 2 struck-out passages, 1 hidden sheet", if any."""
    parts = [f"{count:,} {name}{'s' * (count > 1)}" for name, count in counts.items() if count]
    return (f"left out: {', '.join(parts)}",) if parts else ()


def pictures_left_out(count: int, reason: str) -> tuple[str, ...]:
    """A document's note on the pictures that cannot be read for one reason, if there are any."""
    return (f"pictures left out: {count:,} ({reason})",) if count else ()
