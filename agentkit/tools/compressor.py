"""Reranks any retriever's documents by MaxSim."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from langchain_core.callbacks import Callbacks
from langchain_core.documents import BaseDocumentCompressor, Document
from pydantic import ConfigDict, Field

from agentkit.encoders.pages import PageEncoder, load_page_encoder
from agentkit.encoders.presets import DEFAULT_PRESET, preset
from agentkit.errors import UsageError
from agentkit.scoring.maxsim import PageVectors, cpu_kernel, maxsim, top

_DOCUMENTS_AT_ONCE = 16


class MaxSimCompressor(BaseDocumentCompressor):
    """Reranks any retriever's documents by MaxSim, reading each whole.

    Args:
        model: Anything that `Index` takes as `page_model`. It loads on first use.
        k: How many documents to keep.
        device, trust_remote_code: As for `Index`.
    """

    model_config = ConfigDict(extra="forbid")

    model: Any = preset(DEFAULT_PRESET).page_model
    k: int = Field(default=5, ge=1)
    device: str | None = None
    trust_remote_code: bool = False

    @cached_property
    def encoder(self) -> PageEncoder:
        return load_page_encoder(
            self.model, device=self.device, trust_remote_code=self.trust_remote_code
        )

    def compress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks | None = None
    ) -> list[Document]:
        """Rerank documents by MaxSim.

        Args:
            documents: The candidates, from any retriever.
            query: What to rank them by.
            callbacks: Part of LangChain's interface, and unused.

        Returns:
            Copies of the best `k` that are not blank, each with `relevance_score` in its metadata.
        """
        if not query.strip():
            raise UsageError("The query is empty.")
        if not documents:
            return []
        texts = [document.page_content for document in documents]
        vectors = PageVectors.concatenate(
            [
                PageVectors.from_floats(
                    self.encoder.encode_texts(texts[start : start + _DOCUMENTS_AT_ONCE])
                )
                for start in range(0, len(texts), _DOCUMENTS_AT_ONCE)
            ]
        )
        asked = self.encoder.encode_queries([query])
        scores = maxsim(asked, vectors.rows, cpu_kernel(vectors.codes))[0]
        return [
            documents[n].model_copy(
                update={"metadata": {**documents[n].metadata, "relevance_score": float(scores[n])}}
            )
            for n in top(scores, self.k)
        ]
