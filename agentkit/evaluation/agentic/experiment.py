"""One agent and budget on one benchmark: index it, then run it with any retriever."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from platformdirs import user_data_path

from agentkit.errors import AgentkitError, ServiceError, UsageError
from agentkit.evaluation.agentic import records
from agentkit.evaluation.agentic.answering import Answerer
from agentkit.evaluation.agentic.benchmark import Benchmark
from agentkit.evaluation.agentic.browsecomp import TREC_RUN, export_rankings
from agentkit.evaluation.agentic.records import Manifest, Setup, digest, folder_name, stored
from agentkit.evaluation.agentic.run import ReplyLog, SavedRun, counting
from agentkit.evaluation.agentic.settings import ExperimentSettings
from agentkit.evaluation.agentic.tools import make_tools
from agentkit.evaluation.baselines import Baselines
from agentkit.evaluation.labels import LabelledQuestion, Page, page_of
from agentkit.evaluation.searchers import MAXSIM, OURS, Searcher, check_name, searcher_for
from agentkit.index import Index

# So many failures in a row mean a wrong key or a dead server, not hard questions.
MAX_FAILURES_IN_A_ROW = 10
_PACKAGES = ("agentkit", "langchain-core", "torch", "transformers")

logger = logging.getLogger("agentkit")


@dataclass(frozen=True)
class Experiment:
    """Runs of one experiment differ in their retriever alone, so they can be compared.

    Args:
        benchmark: The questions and their scorer, from `load_benchmark`.
        index: An index that holds the benchmark's documents.
        settings: The agent's model and budgets.
    """

    benchmark: Benchmark
    index: Index
    settings: ExperimentSettings = field(default_factory=ExperimentSettings)

    def needs_pages(self, retrievers: Sequence[str] = (OURS,)) -> bool:
        """The `pages` argument for `Index.add`, if these `retrievers` are to be run."""
        return self.settings.tools_for(self.benchmark.style) == "pages" or MAXSIM in retrievers

    def run(
        self,
        retriever: Any = OURS,
        folder: str | Path | None = None,
        *,
        name: str | None = None,
        trec_depth: int = 0,
    ) -> SavedRun:
        """Ask each question that has no saved outcome or that failed, and save as it goes.

        The default folder is named after the setup, so the same call resumes. If the documents or
        questions have changed, the earlier run is kept and its replies are reused.

        Args:
            retriever: agentkit by default, else a baseline's name or a LangChain retriever.
            folder: Where to save the run.
            name: What to call a LangChain retriever.
            trec_depth: Also save a TREC run, with this many documents for each question.

        Returns:
            The run, for `score` or `compare`.
        """
        chosen = self._searcher(retriever, name)
        agent = self.settings.agent_setup(self.benchmark)
        used = records.RetrieverSetup(name=chosen.name, mode=chosen.mode, models=chosen.models())
        setup = Setup(benchmark=self._benchmark_setup, agent=agent, retriever=used)
        tools = make_tools(agent, self.index, chosen)
        place = Path(folder or _default_folder(setup))
        run = SavedRun.start(place, self._manifest(setup), self._questions)
        earlier = run.earlier() if folder else _earlier_runs(run)
        with run.exclusive():
            for other in earlier:
                run.copy_verdicts(other)
            if not isinstance(retriever, str):
                # It may have changed under the same name. If not, the reply cache saves the cost.
                run.forget_outcomes()
            pending = [q for q in run.questions if run.attempt(q).status in ("missing", "failed")]
            unranked = trec_depth and not (run.exports / TREC_RUN).exists()
            if pending or unranked:
                chosen.prepare()
            if pending:
                model = self._replaying_model(run, earlier)
                self._ask(run, Answerer(agent, self.index, tools, model), pending)
            if unranked:
                self._rank(run, chosen, trec_depth)
        return run

    def _replaying_model(self, run: SavedRun, earlier: Sequence[Path]) -> BaseChatModel | None:
        """The chat model, with a cache of the replies that this run and `earlier` ones got."""
        if (model := self.settings.chat_model) is None:
            return None
        if earlier:
            logger.warning(
                "The documents or questions have changed since the run in %s, which is kept. The "
                "model is asked only about new questions, and where a search shows something else.",
                max(earlier, key=lambda folder: folder.stat().st_mtime),
            )
        return model.model_copy(update={"cache": ReplyLog(run.folder, earlier)})

    def _ask(self, run: SavedRun, answerer: Answerer, pending: Sequence[LabelledQuestion]) -> None:
        def ask(question: LabelledQuestion) -> str | None:
            attempt = answerer.attempt(question)
            run.save(attempt)
            return attempt.error

        # Those that failed before go last, or they could stop every later run at the same place.
        pending = sorted(pending, key=lambda question: run.attempt(question).status == "failed")
        failures = 0
        pool = ThreadPoolExecutor(self.settings.concurrency)
        try:
            asked = as_completed([pool.submit(ask, question) for question in pending])
            for done in counting(asked, len(pending), run.setup.retriever.label):
                failures = failures + 1 if (error := done.result()) else 0
                if error and failures == MAX_FAILURES_IN_A_ROW:
                    raise ServiceError(
                        f"Stopped after {failures} failed questions in a row; the same command "
                        f"resumes the run in {run.folder}. The last error: {run.shareable(error)}"
                    )
        except KeyboardInterrupt:
            logger.warning("Finishing the open questions. Killing the process loses no reply.")
            raise
        finally:
            pool.shutdown(cancel_futures=True)

    def _rank(self, run: SavedRun, retriever: Searcher, depth: int) -> None:
        rankings: dict[str, list[str]] = {}
        for asked in counting(run.questions, len(run.questions), "TREC run"):
            try:
                hits = retriever.distinct(asked.text, depth, lambda hit: hit.document)
            except Exception as error:  # A user's retriever may raise anything.
                hits, told = [], run.shareable(f"{type(error).__name__}: {error}")
                logger.warning("Question %s has no TREC ranking, and scores 0: %s", asked.id, told)
            rankings[asked.id] = [hit.document for hit in hits]
        export_rankings(rankings, run)

    def _searcher(self, retriever: Any, name: str | None) -> Searcher:
        tools = self.settings.tools_for(self.benchmark.style)
        if isinstance(retriever, str):
            check_retriever(name := retriever, tools)
            retriever = "bm25-pages" if name == "bm25" and tools == "pages" else name
        mode, pages = self.settings.mode, tools == "pages"
        return searcher_for(
            retriever, self._baselines, index=self.index, mode=mode, pages=pages, name=name
        )

    @cached_property
    def _baselines(self) -> Baselines:
        return Baselines(self.index, device=self.settings.device)

    @cached_property
    def _hashes(self) -> dict[str, str]:
        info = self.index.info()
        if info.unfinished or not info.documents:
            state = "unfinished" if info.unfinished else "empty"
            raise UsageError(f"The index at {info.location} is {state}. Index the documents first.")
        if self.needs_pages() and not info.pages:
            raise UsageError(f"The index at {info.location} has no pages. Add with pages=True.")
        return {document.id: document.content_hash for document in self.index.documents()}

    @cached_property
    def _questions(self) -> list[LabelledQuestion]:
        """The questions, with page labels derived from their spans if pages are searched."""

        def with_pages(question: LabelledQuestion) -> LabelledQuestion:
            needed = chain(question.answer_spans[:1], *(g[0] for g in question.evidence_groups))
            pages = [
                Page(span.document, page)
                for span in needed
                if span.document in self._hashes
                and (page := page_of(span, self.index.document(span.document).parsed))
            ]
            return replace(question, pages=question.pages or tuple(dict.fromkeys(pages)))

        questions = self.benchmark.dataset.questions
        return list(map(with_pages, questions) if self.needs_pages() else questions)

    @cached_property
    def _benchmark_setup(self) -> records.BenchmarkSetup:
        return records.BenchmarkSetup(
            name=self.benchmark.dataset.name,
            style=self.benchmark.style,
            private=self.benchmark.dataset.private,
            corpus=digest(self._hashes),
            questions=digest(list(map(stored, self._questions))),
        )

    def _manifest(self, setup: Setup) -> Manifest:
        labelled = {document for question in self._questions for document in question.documents}
        missing = sorted(labelled - self._hashes.keys())
        location = self.index.store.location
        if labelled and len(missing) == len(labelled):
            raise UsageError(
                f"The index at {location} holds none of the labelled documents, such as "
                f"{missing[0]!r}. Is it this benchmark's index?"
            )
        return Manifest(
            setup=setup,
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            versions={package: version(package) for package in _PACKAGES},
            index=location,
            device=self.settings.device,
            prices=self.settings.prices,
            missing_documents=tuple(missing),
        )


def check_retriever(name: str, tools: records.Tools) -> None:
    check_name(name)
    if name == MAXSIM and tools != "official":
        raise UsageError("The maxsim retriever ranks whole documents: it needs the official tools.")


def _earlier_runs(run: SavedRun) -> list[Path]:
    """The runs in default folders that differ from this one in documents or questions alone."""
    found = []
    for sibling in run.folder.parent.glob(f"{run.folder.name.rpartition('-')[0]}-*"):
        with suppress(AgentkitError):
            other = SavedRun(sibling).setup
            if sibling != run.folder and other.with_data_of(run.setup) == run.setup:
                found.append(sibling)
    return found


def _default_folder(setup: Setup) -> Path:
    name = folder_name(f"{setup.benchmark.name} {setup.retriever.label}")
    return user_data_path("agentkit") / "runs" / f"{name}-{digest(setup.plain())[:8]}"
