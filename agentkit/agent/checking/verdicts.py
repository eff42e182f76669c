"""The outcome of checking a claim."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias, get_args

from agentkit.results.answer import Support

# Takes pairs of a source's text and a claim, and judges each.
Checker: TypeAlias = Callable[[Sequence[tuple[str, str]]], Sequence[Support]]


class Verdict(NamedTuple):
    support: Support
    reason: str | None = None


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=lambda verdict: get_args(Support).index(verdict.support))
