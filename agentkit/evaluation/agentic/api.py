"""Loading a benchmark, and scoring and comparing saved runs."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from langchain_core.language_models import BaseChatModel

from agentkit import __version__
from agentkit.agent.models import model_name
from agentkit.errors import SourceError, UsageError
from agentkit.evaluation.agentic.benchmark import Benchmark, cache_folder
from agentkit.evaluation.agentic.browsecomp import data as browsecomp_data
from agentkit.evaluation.agentic.browsecomp import export as browsecomp_export
from agentkit.evaluation.agentic.comparison import Comparison, require_alike
from agentkit.evaluation.agentic.judges import STRING_MATCH, Judge
from agentkit.evaluation.agentic.madqa import data as madqa_data
from agentkit.evaluation.agentic.madqa import export as madqa_export
from agentkit.evaluation.agentic.records import Style
from agentkit.evaluation.agentic.run import SUMMARY, Run
from agentkit.evaluation.agentic.scoring import Scores, judge_run
from agentkit.evaluation.agentic.settings import limited_model
from agentkit.evaluation.datasets import load_dataset
from agentkit.evaluation.datasets.tables import find_tables
from agentkit.evaluation.files import write_json
from agentkit.evaluation.synthetic import generate


def load_benchmark(
    path: str | Path | None = None,
    *,
    style: Style | None = None,
    corpus: str | Path | None = None,
    split: str | None = None,
    encoding: str | None = None,
) -> Benchmark:
    """A local copy of the official data, a labelled set, or a file of questions about `corpus`.

    With no path, the official data of `style` comes from the hub. With no style, a set whose
    questions are labelled with pages gets MADQA's, and any other BrowseComp-Plus's.
    """
    source, documents = (None if given is None else Path(given) for given in (path, corpus))
    for given in (source, documents):
        if given is not None and not given.exists():
            raise SourceError(f"There is no file or folder at {given}.")
    official = style if source is None else _official_format(source)
    if source is None and style is None:
        raise UsageError("Name a set of questions, or the style whose official data is wanted.")
    if official and style not in (None, official):
        raise UsageError(f"{source} holds the official data of {official}, not of {style}.")
    if official == "browsecomp":
        return browsecomp_data.load(source, corpus=documents)
    if source is None or official == "madqa":
        return madqa_data.load(source, corpus=documents, split=split or "dev")
    dataset = load_dataset(source, corpus=documents, split=split, encoding=encoding)
    paged = any(question.pages for question in dataset.questions)
    return Benchmark.from_dataset(dataset, style or ("madqa" if paged else "browsecomp"))


def _official_format(path: Path) -> Style | None:
    # In a labelled set, the tables below the folder are documents, and may be many.
    if path.is_dir() and (find_tables(path, "questions") or find_tables(path, "qrels")):
        return None
    if browsecomp_data.question_tables(path):
        return "browsecomp"
    return "madqa" if madqa_data.question_tables(path) else None


def sample_benchmark(style: Style = "browsecomp") -> Benchmark:
    """A small synthetic set, generated into the cache, which needs no download."""
    folder = cache_folder(f"sample-{__version__}") / "synthetic-sample"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            generate(Path(scratch) / "set", documents=48, questions=36).rename(folder)
    return Benchmark.from_dataset(load_dataset(folder), style)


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


def score(run: Run | str | Path, judge: Judge | None = None, *, concurrency: int = 4) -> Scores:
    """Judge a saved run, by string match unless told, and write its summary and official files."""
    return _score(_opened(run), judge or Judge(), concurrency, overrule=True)


def compare(
    runs: Sequence[Run | str | Path], judge: Judge | None = None, *, concurrency: int = 4
) -> Comparison:
    """Score runs with one judge, and pair the first with each of the others.

    A run's files are left as they are if another judge's verdicts went into them.
    """
    opened = [_opened(run) for run in runs]
    require_alike(opened)
    return Comparison([_score(r, judge or Judge(), concurrency, overrule=False) for r in opened])


def _opened(run: Run | str | Path) -> Run:
    return run if isinstance(run, Run) else Run(run)


def _score(run: Run, judge: Judge, concurrency: int, *, overrule: bool) -> Scores:
    exporter = browsecomp_export if run.setup.benchmark.style == "browsecomp" else madqa_export
    with run.exclusive():
        scores = judge_run(run, judge, concurrency=concurrency)
        if overrule or run.last_judge() in (None, judge.name):
            write_json(run.folder / SUMMARY, scores.summary)
            exporter.export(scores, run.exports)
    return scores
