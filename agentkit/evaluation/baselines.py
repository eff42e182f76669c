"""The retrievers that agentkit is compared with, as LangChain retrievers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from langchain_core.callbacks import CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from numpy.typing import NDArray
from pydantic import PositiveInt, SkipValidation

from agentkit.encoders.loading import locate, quiet_transformers
from agentkit.encoders.sentences import ISOLATED_PREFIX, load_sentence_encoder
from agentkit.errors import UsageError
from agentkit.evaluation import chunks as cut
from agentkit.evaluation.chunks import Chunks, Splitter
from agentkit.evaluation.datasets import Dataset
from agentkit.evaluation.datasets.corpus import Indexed
from agentkit.evaluation.labels import page_of
from agentkit.scoring.maxsim import top
from agentkit.scoring.quantization import unit
from agentkit.sources.common.parsed import Parsed

if TYPE_CHECKING:
    from agentkit.readable import ReadableIndex

# Fixed, so that the baselines stay the same whatever the presets become.
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_ENCODERS = {"isolated": ISOLATED_PREFIX + ENCODER, "late": ENCODER}
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
RERANKED = 20
# The constant of reciprocal rank fusion, as in LangChain's EnsembleRetriever.
FUSION = 60


@dataclass(frozen=True, kw_only=True)
class BaselineRecipe:
    """How a baseline splits and ranks. BM25 and vectors are joined by reciprocal rank fusion."""

    split: Splitter
    titled: bool = False
    keywords: bool = False
    vectors: Literal["isolated", "late"] | None = None
    reranked: bool = False


_LARGE, _SMALL = cut.recursive(1000, 200), cut.recursive(400)
RECIPES = {
    "bm25": BaselineRecipe(split=_LARGE, keywords=True),
    "bm25-titled": BaselineRecipe(split=_SMALL, titled=True, keywords=True),
    "bm25-pages": BaselineRecipe(split=cut.by_page, titled=True, keywords=True),
    "sentences": BaselineRecipe(split=cut.by_sentence, vectors="isolated"),
    "documents": BaselineRecipe(split=cut.whole, titled=True, vectors="isolated"),
    "late-chunking": BaselineRecipe(split=cut.by_sentence, vectors="late"),
    "chunks": BaselineRecipe(split=_LARGE, keywords=True, vectors="isolated"),
    "chunks-titled": BaselineRecipe(split=_SMALL, titled=True, keywords=True, vectors="isolated"),
    "chunks-reranked": BaselineRecipe(
        split=_SMALL, titled=True, keywords=True, vectors="isolated", reranked=True
    ),
}


def recipe(name: str) -> BaselineRecipe:
    """The baseline of that name."""
    if name not in RECIPES:
        raise UsageError(f"There is no baseline {name!r}. Choose from {', '.join(RECIPES)}.")
    return RECIPES[name]


class ChunkRetriever(BaseRetriever):
    """Ranks fixed chunks. A hit's metadata has `document`, `start`, `end` and `page`."""

    documents: SkipValidation[Mapping[str, Parsed]]
    chunks: Chunks
    # A query's chunk numbers, best first.
    ranking: Callable[[str], NDArray[np.intp]]
    k: PositiveInt = 5

    def _get_relevant_documents(
        self,
        query: str,
        *,
        run_manager: CallbackManagerForRetrieverRun,
        k: int | None = None,
        **_: Any,
    ) -> list[Document]:
        return [self._document(number) for number in self.ranking(query)[: k or self.k]]

    def _document(self, number: int) -> Document:
        region = self.chunks.regions[number]
        parsed = self.documents[region.document]
        metadata = {**region._asdict(), "page": page_of(region, parsed), "title": parsed.title}
        return Document(parsed.text[region.start : region.end], metadata=metadata)


class Baselines:
    """Builds baselines over one corpus, which share their models, chunks and vectors."""

    def __init__(
        self, corpus: "Dataset | ReadableIndex | Mapping[str, Parsed]", *, device: str | None = None
    ) -> None:
        self._corpus, self._device = corpus, device
        self.chunks = cache(lambda split, titled: Chunks(self.documents, split, titled=titled))
        self.encoder = cache(lambda kind: load_sentence_encoder(_ENCODERS[kind], device=device))
        self.vectors = cache(lambda chunks, kind: chunks.encode(self.encoder(kind)))

    @cached_property
    def documents(self) -> Mapping[str, Parsed]:
        """Each document as agentkit parses it, so that only the retrieval differs."""
        if isinstance(corpus := self._corpus, Dataset):
            return dict(corpus.parsed())
        return corpus if isinstance(corpus, Mapping) else dict(Indexed(corpus))

    def retriever(self, how: str | BaselineRecipe, *, k: int = 5) -> ChunkRetriever:
        """The baseline with that name, or one built from your own recipe."""
        how = recipe(how) if isinstance(how, str) else how
        chunks = self.chunks(how.split, how.titled)
        vectors = unit(self.vectors(chunks, how.vectors)) if how.vectors else None

        def ranking(query: str) -> NDArray[np.intp]:
            orders = []
            if how.keywords:
                scores = chunks.bm25(query)
                orders.append(top(scores, int(np.count_nonzero(scores))))
            if vectors is not None:
                asked = self.encoder(how.vectors).encode_queries([query])[0]
                orders.append(top(vectors @ asked, len(vectors)))
            order = _fused(orders, len(chunks.texts)) if len(orders) > 1 else orders[0]
            if how.reranked and len(order):
                pairs = [(query, chunks.texts[number]) for number in order[:RERANKED]]
                scores = self._reranker.predict(pairs, show_progress_bar=False)
                order[:RERANKED] = order[top(scores, RERANKED)]
            return order

        return ChunkRetriever(documents=self.documents, chunks=chunks, ranking=ranking, k=k)

    @cached_property
    def _reranker(self) -> Any:
        from sentence_transformers import CrossEncoder

        with quiet_transformers():
            return CrossEncoder(str(locate(RERANKER)[0]), device=self._device)


def baseline(name: str, corpus: "Dataset | ReadableIndex", *, k: int = 5) -> ChunkRetriever:
    """A usual chunk retriever to compare with.

    Args:
        name: One of `RECIPES`, such as "bm25" or "chunks-reranked".
        corpus: The set or index whose documents it searches.
        k: The chunks that it returns.

    Returns:
        A LangChain retriever.
    """
    how = recipe(name)
    return Baselines(corpus).retriever(how, k=k)


def _fused(orders: list[NDArray[np.intp]], total: int) -> NDArray[np.intp]:
    scores = np.zeros(total)
    for order in orders:
        scores[order] += 1 / (FUSION + np.arange(1, len(order) + 1))
    return top(scores, total)
