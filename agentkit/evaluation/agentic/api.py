"""Scoring and comparing saved runs."""

from collections.abc import Sequence
from pathlib import Path

from langchain_core.language_models import BaseChatModel

from agentkit.agent.models import model_name
from agentkit.errors import UsageError
from agentkit.evaluation.agentic.benchmark import SCORERS
from agentkit.evaluation.agentic.comparison import ComparedRuns, require_alike
from agentkit.evaluation.agentic.judges import Judge
from agentkit.evaluation.agentic.records import STRING_MATCH
from agentkit.evaluation.agentic.run import SUMMARY, SavedRun
from agentkit.evaluation.agentic.scoring import Scores, judge_run
from agentkit.evaluation.agentic.settings import limited_model
from agentkit.evaluation.files import write_json


def load_judge(
    judge: str | BaseChatModel = STRING_MATCH,
    *,
    base_url: str | None = None,
    requests_per_minute: float | None = None,
    device: str | None = None,
) -> Judge:
    """String match, or any chat model. Only a model that is named here is ever called."""
    if isinstance(judge, str) and judge == STRING_MATCH:
        if base_url:
            raise UsageError("A judge's base URL needs a judge model as well.")
        return Judge()
    model = limited_model(
        judge, requests_per_minute, base_url=base_url, local_options={"device": device}
    )
    return Judge(model, name=judge if isinstance(judge, str) else model_name(model))


def score(
    run: SavedRun | str | Path, judge: Judge | None = None, *, concurrency: int = 4
) -> Scores:
    """Judge a saved run, by string match unless told, and write its summary and official files."""
    return _score(_opened(run), judge or Judge(), concurrency, overrule=True)


def compare(
    runs: Sequence[SavedRun | str | Path], judge: Judge | None = None, *, concurrency: int = 4
) -> ComparedRuns:
    """Score runs with one judge, and pair the first with each of the others.

    A run's files are left as they are if another judge's verdicts went into them.
    """
    opened = [_opened(run) for run in runs]
    require_alike(opened)
    return ComparedRuns([_score(r, judge or Judge(), concurrency, overrule=False) for r in opened])


def _opened(run: SavedRun | str | Path) -> SavedRun:
    return run if isinstance(run, SavedRun) else SavedRun(run)


def _score(run: SavedRun, judge: Judge, concurrency: int, *, overrule: bool) -> Scores:
    with run.exclusive():
        scores = judge_run(run, judge, concurrency=concurrency)
        if overrule or run.last_judge() in (None, judge.name):
            write_json(run.folder / SUMMARY, scores.summary)
            scorer = SCORERS[run.setup.benchmark.style]
            scorer.export(run.setup, scores.rows, judge.name, run.exports)
    return scores
