"""The record that is kept of each sentence."""

from enum import IntEnum

import numpy as np


class Kind(IntEnum):
    """What a sentence is part of. The numbers are stored in indexes."""

    PROSE = 0
    HEADING = 1
    TABLE_HEADER = 2
    TABLE_ROW = 3
    LIST_ITEM = 4
    TURN = 5
    CODE = 6


NONE = -1

SENTENCE = np.dtype(
    [
        ("start", "<i4"),
        ("end", "<i4"),
        # The paragraph, heading, row, list item or turn that holds it, counted from 0.
        ("block", "<i4"),
        # The sentence that is its nearest heading (for a heading, the one above it), or NONE.
        ("heading", "<i4"),
        # A row's last header row; for a header row, a list item or code, the caption or the
        # sentence that introduces it; or NONE.
        ("lead", "<i4"),
        # Both 1-based, and 0 where the source has none. A spreadsheet's line is its row.
        ("page", "<i4"),
        ("line", "<i4"),
        ("kind", "u1"),
    ]
)
