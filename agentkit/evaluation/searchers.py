"""One interface to the retrievers under test: agentkit, a baseline or a LangChain retriever."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import asdict
from functools import lru_cache, partial
from typing import Any, TypeAlias

from langchain_core.documents import Document

from agentkit.errors import UsageError
from agentkit.evaluation.baselines import ENCODER, RECIPES, RERANKER, Baselines, ChunkRetriever
from agentkit.evaluation.datasets.corpus import Indexed
from agentkit.evaluation.labels import Located
from agentkit.evaluation.matching import Placer, place_of
from agentkit.readable import ReadableIndex
from agentkit.results.hits import Hit, Mode, PageHit
from agentkit.sources.common.parsed import Parsed
from agentkit.tools.retrievers import EvidenceRetriever, PageRetriever

OURS, MAXSIM = "agentkit", "maxsim"
# How many results are asked for at most, to find enough different documents, pages or chunks.
MAX_DEPTH = 3200

Result: TypeAlias = Hit | PageHit


class Searcher(ABC):
    """A retriever under test, and the documents that it searches."""

    name: str
    documents: Mapping[str, Parsed]
    mode: Mode | None = None

    def prepare(self) -> None:  # noqa: B027
        """Do any slow setup. It is a separate step, since a finished run skips it."""

    @abstractmethod
    def search(self, query: str, k: int | None = None) -> Sequence[Result]:
        """The `k` best results, or without `k` what the retriever's default call returns."""

    def models(self) -> dict[str, Any]:
        """The models that it uses, for the run's record."""
        return {}

    def notes(self, deepest: int) -> list[str]:
        """Warnings for the report, once all questions are asked. `deepest` is the largest K."""
        return []

    def rank_within(self, query: str, document: str, k: int) -> Sequence[Located]:
        """The parts of one document, best first. Only the first `k` are needed."""
        hits = self.search(query, MAX_DEPTH)
        spans = (span for hit in hits for span in (hit, *getattr(hit, "evidence", ())))
        return list({(s.start, s.end): s for s in spans if s.document == document}.values())

    def until(
        self, query: str, k: int, enough: Callable[[Sequence[Result]], bool]
    ) -> Sequence[Result]:
        """The top `k` results, with `k` raised until they are `enough` or there are no more."""
        while len(hits := self.search(query, k)) == k < MAX_DEPTH and not enough(hits):
            k = min(4 * k, MAX_DEPTH)
        return hits

    def distinct(self, query: str, k: int, key: Callable[[Result], Hashable]) -> list[Result]:
        """The best result of each of the `k` best documents or pages."""
        best: dict[Hashable, Result] = {}
        for hit in self.until(query, k, lambda hits: len(set(map(key, hits))) >= k):
            best.setdefault(key(hit), hit)
        return list(best.values())[:k]


class IndexSearcher(Searcher):
    """An index's evidence search, or its page search. `options` are those of its default call."""

    mode: Mode

    def __init__(self, name: str, index: ReadableIndex, mode: Mode, pages: bool, **options: Any):
        self.name, self.index, self.mode, self.pages = name, index, mode, pages
        self.documents, self._options = Indexed(index), options

    def search(self, query: str, k: int | None = None) -> Sequence[Result]:
        find = self.index.search_pages if self.pages else self.index.search
        return find(query, mode=self.mode, **{**self._options, **({"k": k} if k else {})})

    def rank_within(self, query: str, document: str, k: int) -> Sequence[Located]:
        if self.pages:
            return super().rank_within(query, document, k)
        return self.index.rank_sentences(query, document, k=k, mode=self.mode)

    def models(self) -> dict[str, Any]:
        index, mode, pages = self.index, self.mode, self.pages
        if mode == "dense" and not (index.page_encoder if pages else index.sentence_encoder):
            raise UsageError("The dense mode needs a model, and this index has none.")
        models = index.settings.to_record()
        if mode != "keyword" and not (pages and mode == "dense") and index.sentence_encoder:
            models["query_sentence_identity"] = asdict(index.sentence_encoder.identity)
        if mode != "keyword" and pages and models["page_identity"] and index.page_encoder:
            models["query_page_identity"] = asdict(index.page_encoder.identity)
        # Adding page vectors later must not stop a run that never used them from resuming.
        return {name: value for name, value in models.items() if pages or "page" not in name}


class MaxSimSearcher(IndexSearcher):
    """Whole documents by MaxSim. Its hits have no offsets."""

    def search(self, query: str, k: int | None = None) -> Sequence[Result]:
        nowhere: dict[str, Any] = {"start": 0, "end": 0, "page": None, "line": None, "text": ""}
        return [
            Hit(document=match.document, score=match.score, title="", **nowhere)
            for match in self.index.search_documents(query, k=k or 5)
        ]


class ChunkSearcher(Searcher):
    """A baseline, which ranks every chunk. It is built by `prepare`."""

    def __init__(self, name: str, build: Callable[[], ChunkRetriever], recipe: str = "") -> None:
        self.name, self._build, self._recipe = name, build, recipe

    def prepare(self) -> None:
        built = self._build()
        self.documents, self._regions, self._k = built.documents, built.chunks.regions, built.k
        self._ranking = lru_cache(maxsize=1)(built.ranking)

    def search(self, query: str, k: int | None = None) -> Sequence[Result]:
        regions = (self._regions[number] for number in self._ranking(query)[: k or self._k])
        held = ((region, self.documents[region.document]) for region in regions)
        return [Hit(**place_of(r, parsed), title=parsed.title, score=0) for r, parsed in held]

    def rank_within(self, query: str, document: str, k: int) -> Sequence[Located]:
        regions = (self._regions[number] for number in self._ranking(query).tolist())
        return [region for region in regions if region.document == document]

    def models(self) -> dict[str, Any]:
        how = RECIPES.get(self._recipe)
        return {
            "recipe": self._recipe,
            "encoder": ENCODER if how and how.vectors else None,
            "reranker": RERANKER if how and how.reranked else None,
        }


class LangChainSearcher(Searcher):
    """Anything whose `invoke(query)` gives Documents. It is asked once, with its own settings."""

    def __init__(self, name: str, retriever: Any, documents: Mapping[str, Parsed]) -> None:
        self.name, self._retriever, self.documents = name, retriever, documents
        self._placer = Placer(documents)
        self._results = lru_cache(maxsize=1)(self._invoke)
        self._most = 0

    def search(self, query: str, k: int | None = None) -> Sequence[Result]:
        return self._results(query)[:k]

    def notes(self, deepest: int) -> list[str]:
        tally, notes = self._placer.tally, []
        advice = "Put each document's id or path in its chunks' metadata, as `source`."
        if tally and tally["unknown"] == tally.total():
            raise UsageError(f"No result of the retriever is from this set's corpus. {advice}")
        if tally["unknown"]:
            notes.append(
                f"{tally['unknown']} of {tally.total()} results name no document of the corpus, "
                f"and their text is in none or in several, so they count as misses. {advice}"
            )
        if tally["unplaced"]:
            notes.append(
                f"The text of {tally['unplaced']} of {tally.total()} results is not in their "
                "document, so they count for documents and pages only."
            )
        if self._most < deepest:
            notes.append(
                f"The retriever gave at most {self._most} results, which limits scores at larger K."
            )
        return notes

    def _invoke(self, query: str) -> list[Hit]:
        results = self._retriever.invoke(query)
        if not isinstance(results, Sequence) or not all(isinstance(r, Document) for r in results):
            raise UsageError(f"A retriever must return a list of Documents, not {results!r:.80}.")
        self._most = max(self._most, len(results))
        return [self._placer.place(result) for result in results]


def check_name(name: str) -> None:
    if name not in (names := (OURS, MAXSIM, *RECIPES)):
        raise UsageError(f"There is no retriever {name!r}. Choose from {', '.join(names)}.")


def searcher_for(
    retriever: Any,
    baselines: Baselines,
    *,
    index: ReadableIndex | None,
    mode: Mode,
    pages: bool,
    name: str | None = None,
) -> Searcher:
    """A retriever's name or any LangChain retriever, over the corpus of `baselines` and `index`."""
    if isinstance(retriever, str):
        check_name(retriever)
        if index is None or retriever in RECIPES:
            build = partial(baselines.retriever, retriever)
            return ChunkSearcher(name or retriever, build, retriever)
        if retriever == OURS:
            return IndexSearcher(name or OURS, index, mode, pages)
        if index.settings.page_identity is None:
            raise UsageError("The maxsim retriever needs an index with page vectors.")
        return MaxSimSearcher(name or MAXSIM, index, "dense", True)
    if not callable(getattr(retriever, "invoke", None)):
        raise UsageError(
            "A retriever is a LangChain retriever, an Index or a baseline's name, "
            f"not a {type(retriever).__name__}."
        )
    name = name or getattr(retriever, "name", None) or type(retriever).__name__
    if isinstance(retriever, EvidenceRetriever | PageRetriever):
        options = {"k": retriever.k, "filter": retriever.filter}
        pages = isinstance(retriever, PageRetriever)
        return IndexSearcher(name, retriever.index, retriever.mode, pages, **options)
    if isinstance(retriever, ChunkRetriever):
        return ChunkSearcher(name, lambda: retriever)
    return LangChainSearcher(name, retriever, baselines.documents)
