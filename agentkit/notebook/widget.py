"""A query box, its hits and the highlighted source, as a Jupyter widget."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, get_args

from agentkit.errors import AgentkitError, UsageError
from agentkit.notebook.source import show_source
from agentkit.readable import ReadableIndex
from agentkit.results.filter import FilterLike
from agentkit.results.hits import Hit, Hits, Mode, PageHit
from agentkit.templates import render

if TYPE_CHECKING:
    from ipywidgets import VBox

LABEL_CHARACTERS = 200


def explore(
    index: ReadableIndex, query: str = "", *, k: int = 5, filter: FilterLike = None
) -> "VBox":
    """A widget in which to type questions, pick a hit and see it in its source.

    Args:
        index: What to search.
        query: The first question.
        k, filter: As for `index.search`.

    Returns:
        An ipywidgets box. Its second field takes words of a passage that was expected, and says
        at which step that was lost.
    """
    try:
        import ipywidgets as widgets
    except ImportError as error:
        raise UsageError("explore() needs ipywidgets: pip install ipywidgets") from error

    box = widgets.Text(
        query, placeholder="Type a question", continuous_update=False, layout={"flex": "1"}
    )
    expected = widgets.Text(
        placeholder="Why not this passage? Type some of its words",
        continuous_update=False,
        layout={"width": "auto"},
    )
    diagnosis = widgets.HTML()
    unit = widgets.Dropdown(options=["evidence", "pages"], layout={"width": "8em"})
    mode = widgets.Dropdown(options=get_args(Mode), layout={"width": "8em"})
    choice = widgets.Select(rows=max(k, 2), layout={"width": "auto"})
    shown = widgets.HTML()
    hits: Sequence[Hit | PageHit] = []

    @contextmanager
    def showing_errors() -> Iterator[None]:
        # Jupyter sends a callback's exception to a log that few people open.
        try:
            yield
        except AgentkitError as error:
            shown.value = render("message.html", message=error)

    @showing_errors()
    def search(_: object = None) -> None:
        nonlocal hits
        choice.options, shown.value = [], ""
        if box.value.strip():
            shown.value = render("message.html", message="Searching…")
            find = index.search_pages if unit.value == "pages" else index.search
            hits = find(box.value, k=k, mode=mode.value, filter=filter)
            shown.value = render("message.html", message="Nothing matches.")
            choice.options = [
                f"{rank}. {hit.citation}: {hit.text[:LABEL_CHARACTERS]}"
                for rank, hit in enumerate(hits, 1)
            ]
            choice.index = 0 if hits else None

    @showing_errors()
    def show(_: object) -> None:
        if choice.index is not None:
            hit = hits[choice.index]
            views = Hits([hit]), show_source(index, hit, box.value)
            shown.value = "".join(view._repr_html_() for view in views)

    @showing_errors()
    def diagnose(_: object) -> None:
        diagnosis.value = ""
        if box.value.strip() and expected.value.strip():
            why = index.explain(
                box.value, k=k, mode=mode.value, filter=filter, expected=expected.value
            )
            diagnosis.value = render("message.html", message=why.expected)

    for control in (box, unit, mode):
        control.observe(search, "value")
    for control in (box, mode, expected):
        control.observe(diagnose, "value")
    choice.observe(show, "index")
    search()
    return widgets.VBox([widgets.HBox([box, unit, mode]), choice, shown, expected, diagnosis])
