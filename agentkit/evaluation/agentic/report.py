"""A comparison as one HTML page that needs no network and runs no script."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import get_args

from agentkit.evaluation.agentic.comparison import ComparedRuns
from agentkit.evaluation.agentic.measures import Cause, Scored
from agentkit.evaluation.agentic.records import Attempt
from agentkit.evaluation.agentic.scoring import Scores
from agentkit.evaluation.agentic.tables import comparison_table
from agentkit.templates import render

CHARACTERS_PER_TOKEN = 4
# Keeps a report of long runs small enough to open. The run's folder has every character.
SHOWN_CHARACTERS = 4000


@dataclass(frozen=True)
class Chart:
    """Step curves of accuracy against a cost, with points from 0 to 1 on both axes."""

    title: str
    ticks: list[tuple[float, str]]
    curves: list[list[tuple[float, float]]]


def report_html(comparison: ComparedRuns) -> str:
    """The page. For a private benchmark it leaves out questions, answers, queries and results."""
    every = comparison.scores
    setup = every[0].run.setup
    if setup.agent.model:
        tokens = _chart("Tokens read", every, lambda attempt: attempt.input_tokens)
    else:
        tokens = _chart(
            f"Tokens read, at {CHARACTERS_PER_TOKEN} characters each",
            every,
            lambda attempt: attempt.characters_read / CHARACTERS_PER_TOKEN,
        )
    judged = any(row.verdict for row in every[0].rows)
    return render(
        "comparison.html",
        setup=setup,
        names=comparison.names,
        scores=every,
        table=comparison_table(comparison),
        charts=[_chart("Search calls", every, lambda a: a.search_calls), tokens] if judged else [],
        causes=get_args(Cause),
        questions=list(zip(*(scores.rows for scores in every), strict=True)),
        shown_characters=SHOWN_CHARACTERS,
        as_json=lambda data: json.dumps(data, ensure_ascii=False),
    )


def _chart(title: str, every: Sequence[Scores], cost: Callable[[Attempt], float]) -> Chart:
    most = max(1, *(cost(row.attempt) for scores in every for row in scores.rows))
    power = 10 ** max(0, math.floor(math.log10(most / 5)))
    step = next(power * factor for factor in (1, 2, 5, 10) if 5 * power * factor >= most)
    # One step more, so that the curves' final heights can be seen.
    end = (most // step + 1) * step
    ticks = [(tick / end, f"{tick:,}") for tick in range(0, int(end) + 1, step)]
    return Chart(title, ticks, [_curve(scores.rows, cost, end) for scores in every])


def _curve(
    rows: Sequence[Scored], cost: Callable[[Attempt], float], end: float
) -> list[tuple[float, float]]:
    """The share of all questions answered correctly within each cost."""
    judged = sum(row.verdict is not None for row in rows)
    points = [(0.0, 0.0)]
    costs = sorted(cost(row.attempt) for row in rows if row.correct)
    for solved, spent in enumerate(costs, 1):
        points += [(spent / end, points[-1][1]), (spent / end, solved / judged)]
    return [*points, (1.0, points[-1][1])]
