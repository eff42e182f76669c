"""How a result shows itself in a notebook and becomes a data frame."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from agentkit.errors import UsageError
from agentkit.templates import render

if TYPE_CHECKING:
    import pandas

Rows = Sequence[Mapping[str, Any]]

SHOWN_ROWS = 50


class Tabular:
    """Gives a class that defines `_rows` a data frame, and a table in Jupyter."""

    __slots__ = ()

    def to_frame(self) -> "pandas.DataFrame":
        """The result as a pandas data frame."""
        try:
            import pandas
        except ImportError as error:
            raise UsageError("to_frame() needs pandas: pip install pandas") from error
        return pandas.DataFrame(self._rows())

    def _rows(self) -> Rows:
        """Mappings with the same keys."""
        raise NotImplementedError

    def _caption(self) -> tuple[str, str]:
        """The table's title and the line under it."""
        return type(self).__name__, ""

    def _repr_html_(self) -> str:
        return table_html(*self._caption(), self._rows())


def table_html(title: str, summary: str, rows: Rows) -> str:
    """The first rows as a table for Jupyter."""
    shown, hidden = rows[:SHOWN_ROWS], len(rows[SHOWN_ROWS:])
    return render("table.html", title=title, summary=summary, rows=shown, hidden=hidden)
