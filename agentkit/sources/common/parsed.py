"""A source as text, sentences and pages, with offsets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from agentkit.sources.common.outline import Outline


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


@dataclass(frozen=True, kw_only=True)
class Parsed:
    """One document. Sentences are in order, do not overlap, and never cross a page."""

    text: str
    title: str
    sentences: NDArray[np.void]
    # The start and end in `text` of each page; empty for a source without pages.
    pages: tuple[tuple[int, int], ...] = ()
    notes: tuple[str, ...] = ()
    # What the source says of itself, for filters. They are not stored with the text.
    facts: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def outline(self) -> "Outline":
        """Its blocks, tables and sections."""
        from agentkit.sources.common.outline import Outline

        return Outline(self.text, self.sentences)
