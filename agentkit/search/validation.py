"""What every search has in common: checked arguments, and a word on an incomplete index."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from typing import ParamSpec, TypeVar, get_args

from agentkit.errors import IndexChangedError, UsageError
from agentkit.results.hits import Mode
from agentkit.store.protocol import View, unfinished_roots

MAX_QUERY_CHARACTERS = 10_000
_REREADS = 3

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

logger = logging.getLogger("agentkit")


def check_search(queries: Sequence[str], k: int, mode: str) -> None:
    if mode not in get_args(Mode):
        raise UsageError(f"There is no mode {mode!r}. Choose one of: {', '.join(get_args(Mode))}.")
    if isinstance(k, bool) or not hasattr(k, "__index__") or k < 1:
        raise UsageError(f"`k` is a whole number from 1 up, not {k!r}.")
    if isinstance(queries, str) or not isinstance(queries, Sequence):
        raise UsageError(f"A batch is a list of queries, not {type(queries).__name__}.")
    for query in queries:
        if not isinstance(query, str):
            raise UsageError(f"A query is a string, not {type(query).__name__}.")
        if not query.strip():
            raise UsageError("The query is empty.")
        if len(query) > MAX_QUERY_CHARACTERS:
            raise UsageError(
                f"The query has {len(query):,} characters, "
                f"over the limit of {MAX_QUERY_CHARACTERS:,}."
            )


def warn_if_incomplete(view: View, *, filtered: bool) -> None:
    if unfinished := unfinished_roots(view):
        # Under a filter the source may be another customer's.
        source = "a source" if filtered else unfinished[0]
        logger.warning("Indexing of %s is unfinished, so results may be incomplete.", source)
    elif not view.document_count():
        logger.warning("No document passes the filter." if filtered else "The index is empty.")


def rereading(read: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Start again when a writer replaces a document midway. Only a server lets that happen."""

    @wraps(read)
    def patiently(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        for _ in range(_REREADS):
            with suppress(IndexChangedError):
                return read(*arguments, **keywords)
        return read(*arguments, **keywords)

    return patiently


class WarnOnce:
    """Logs each warning the first time only. An open index has one, for what lasts."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def __call__(self, warning: str) -> None:
        if warning not in self._said:
            self._said.add(warning)
            logger.warning("%s", warning)
