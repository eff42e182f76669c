"""What `index.diff` returns."""

from dataclasses import dataclass
from typing import Literal

from agentkit.results.hits import Span
from agentkit.results.tabular import Rows, Tabular


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """A passage as it stands in two documents. Where one lacks it, that span is empty."""

    old: Span
    new: Span

    @property
    def kind(self) -> Literal["added", "removed", "changed"]:
        """Whether only the new document has the passage, only the old one, or both."""
        return (
            "changed"
            if self.old.text and self.new.text
            else "removed"
            if self.old.text
            else "added"
        )


class Changes(list[Change], Tabular):
    """A list of changes, in reading order, that shows itself in Jupyter and has `to_frame()`."""

    def _rows(self) -> Rows:
        return [
            {
                "kind": change.kind,
                "old": change.old.text,
                "old place": change.old.place,
                "new": change.new.text,
                "new place": change.new.place,
            }
            for change in self
        ]
