"""Tunes the ranker to a user's questions, and says what that gains on questions left out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from agentkit.errors import UsageError
from agentkit.evaluation import metrics
from agentkit.evaluation.datasets import Dataset
from agentkit.evaluation.labels import LabelledQuestion
from agentkit.evaluation.statistics import Estimate, paired_bootstrap
from agentkit.index import Index
from agentkit.search.hits import search_evidence
from agentkit.search.ranker import shipped_ranker
from agentkit.search.stages import SearchModels
from agentkit.training.ranker_examples import Examples, collect, remembering
from agentkit.training.ranker_fitting import fit_ranker

FOLDS, LEAST_QUESTIONS = 5, 20
DEFAULT_HITS = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class RankerResult:
    """Sufficient with the shipped weights, and cross-validated with tuned ones."""

    file: Path
    before: float
    after: float
    gain: Estimate

    @property
    def helps(self) -> bool:
        """Whether the gain is more than chance."""
        return self.gain.low > 0


def train_ranker(
    dataset: Dataset,
    index: Index,
    out: str | PathLike[str],
    *,
    progress: Callable[[str], None] = lambda _: None,
) -> RankerResult:
    """Save a ranker for `Index(ranker=out)`. `index` holds the set's documents."""
    out = Path(out)
    if out.is_dir() or not out.absolute().parent.is_dir():
        raise UsageError(f"The ranker is saved as one file, which cannot be {out}.")
    questions = [q for q in dataset.with_spans(index) if q.targets or q.unanswerable]
    scored = [question for question in questions if question.targets]
    if len(scored) < LEAST_QUESTIONS:
        raise UsageError(
            f"Tuning needs at least {LEAST_QUESTIONS} questions whose answers are in the "
            f"documents, and {dataset.name} has {len(scored)}."
        )
    models = remembering(replace(index.search_models(), ranker=shipped_ranker()))
    progress(f"Searching for {len(questions):,} questions.")
    examples = collect(index, questions, models)
    before, after = [], []
    for number, fold in enumerate(_folds(scored), 1):
        progress(f"Checking on fold {number} of {FOLDS}.")
        tuned = fit_ranker([_without(examples, fold)], models.ranker)
        before += sufficient(index, fold, models)
        after += sufficient(index, fold, replace(models, ranker=tuned))
    fit_ranker([examples], models.ranker).save(out)
    return RankerResult(
        file=out,
        before=sum(before) / len(before),
        after=sum(after) / len(after),
        gain=paired_bootstrap(after, before),
    )


def sufficient(
    index: Index, questions: Sequence[LabelledQuestion], models: SearchModels
) -> list[float]:
    """Each question's Sufficient, for the default call with these weights and models."""
    with index.read() as view:
        texts = [question.text for question in questions]
        found = search_evidence(view, texts, k=DEFAULT_HITS, mode="hybrid", models=models)
    return [metrics.sufficient(*pair) or 0.0 for pair in zip(questions, found, strict=True)]


def _folds(questions: Sequence[LabelledQuestion]) -> list[Sequence[LabelledQuestion]]:
    """Neighbours in the corpus stay together, so that like questions do not teach each other."""
    ordered, size = sorted(questions, key=lambda question: question.targets[0]), len(questions)
    return [ordered[size * fold // FOLDS : size * (fold + 1) // FOLDS] for fold in range(FOLDS)]


def _without(examples: Examples, questions: Sequence[LabelledQuestion]) -> Examples:
    ids = {question.id for question in questions}
    return {stage: [e for e in kept if e.question not in ids] for stage, kept in examples.items()}
