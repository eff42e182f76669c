"""A benchmark is a labelled set and a scorer."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from langchain_core.documents import Document

from agentkit import __version__
from agentkit.errors import UsageError
from agentkit.evaluation.agentic.browsecomp import BrowseCompScorer
from agentkit.evaluation.agentic.madqa import MadqaScorer
from agentkit.evaluation.agentic.measures import Scorer
from agentkit.evaluation.agentic.records import Style, digest
from agentkit.evaluation.datasets import Dataset, browsecomp, load_dataset, madqa, official_format
from agentkit.evaluation.datasets.downloads import cache_folder
from agentkit.evaluation.synthetic import generate

SCORERS: dict[Style, Scorer] = {"browsecomp": BrowseCompScorer(), "madqa": MadqaScorer()}


@dataclass(frozen=True)
class Benchmark:
    dataset: Dataset
    style: Style

    def documents(self) -> Path | Iterable[Document]:
        """What to give `Index.add`, downloaded if need be."""
        return self.dataset.source

    def sample(self, size: int) -> Self:
        """At most `size` questions, in order. A larger sample holds every smaller one."""
        return replace(self, dataset=self.dataset.sample(size))

    def index_key(self) -> Path:
        """The path that names the benchmark's default index, which keeps it from the user's."""
        home = self.dataset.home.resolve()
        folder = cache_folder(f"{home.name}-{digest(str(home))}")
        folder.mkdir(parents=True, exist_ok=True)
        return folder


def load_benchmark(
    path: str | Path | None = None,
    *,
    style: Style | None = None,
    corpus: str | Path | None = None,
    split: str | None = None,
    encoding: str | None = None,
) -> Benchmark:
    """Load questions for an `Experiment`.

    Args:
        path: A local copy of the official data, a labelled set, or a file of questions. Without
            it, the official data of `style` comes from the hub.
        style: "browsecomp" or "madqa". By default a set whose questions are labelled with pages
            gets MADQA's, and any other BrowseComp-Plus's.
        corpus, split, encoding: As for `load_dataset`.

    Returns:
        The labelled set with its scorer.
    """
    if path is None and style is None:
        raise UsageError("Name a set of questions, or the style whose official data is wanted.")
    if path is None:
        documents = None if corpus is None else Path(corpus)
        if style == "madqa":
            return Benchmark(madqa.load(corpus=documents, split=split), style)
        return Benchmark(browsecomp.load(corpus=documents), "browsecomp")
    dataset = load_dataset(path, corpus=corpus, split=split, encoding=encoding)
    official = official_format(Path(path), encoding)
    if official and style not in (None, official):
        raise UsageError(f"{path} holds the official data of {official}, not of {style}.")
    paged = any(question.pages for question in dataset.questions)
    return Benchmark(dataset, style or official or ("madqa" if paged else "browsecomp"))


def sample_benchmark(style: Style = "browsecomp") -> Benchmark:
    """A small synthetic set that needs no download. `style` is as for `load_benchmark`."""
    folder = cache_folder(f"sample-{__version__}") / "synthetic-sample"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            generate(Path(scratch) / "set", documents=48, questions=36).rename(folder)
    return Benchmark(load_dataset(folder), style)
