"""Models that read each chunk alone: sentence-transformers' own pipeline, and LangChain's."""

import threading
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from agentkit.encoders.parts import Task, TaskEncoder, checked, choose_width, encode_in_windows
from agentkit.encoders.protocol import ModelIdentity
from agentkit.scoring.maxsim import Vectors

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

# Where the common Embeddings classes keep what tells one model from another.
_NAMING_FIELDS = ("model", "model_name", "model_id", "model_path", "deployment")
# jina-embeddings-v3 picks its prompt and its adapter by these, and refuses "query" as a task.
_TASKS = {"query": "retrieval.query", "document": "retrieval.passage"}


class TransformerEncoder(TaskEncoder):
    """A `SentenceTransformer` with its own prompts, pooling and projection."""

    context_tokens = 0

    def __init__(
        self,
        model: Any,
        name: str,
        revision: str,
        *,
        dimensions: int | None,
        prompts: Mapping[str, str] | None = None,
    ) -> None:
        self.model, self._prompts = model, prompts
        # The model's tokenizer changes its own settings on each call, so threads take turns.
        self._lock = threading.Lock()
        full = model.get_embedding_dimension()
        width = choose_width(name, dimensions, range(1, full + 1), full)
        space = f"isolated@{revision}"
        self.identity = ModelIdentity(name=name, revision=revision, space=space, width=width)
        # A model of static vectors has no limit, and a tokenizer of another kind.
        self._limited = np.isfinite(model.max_seq_length or np.inf)
        used = ["", *filter(None, (model.prompts if prompts is None else prompts).values())]
        self._room = 1
        if self._limited:
            self._room = model.max_seq_length - max(len(model.tokenizer.encode(p)) for p in used)

    def _call(self, side: str) -> Any:
        """The model's method for a "query" or a "document"."""
        prompt = {} if self._prompts is None else {"prompt": self._prompts.get(side, "")}
        if (task := _TASKS[side]) in self.model.prompts:
            return partial(self.model.encode, task=task, **prompt or {"prompt_name": task})
        return partial(getattr(self.model, f"encode_{side}"), **prompt)

    def _encode(self, documents: Sequence[Sequence[str]], task: Task) -> list[Vectors]:
        call = self._call(task)

        def encode(windows: list[list[str]]) -> Any:
            # A bare string that looks like a path or address would be opened as an image.
            texts = [text for (text,) in windows]
            inputs = [{"text": text} for text in texts] if self._limited else texts
            return call(inputs, show_progress_bar=False)[:, None, : self.identity.width]

        with self._lock:
            return encode_in_windows(
                documents,
                encode,
                self.identity,
                length=self._length,
                size=self._room,
                most_chunks=1,
            )

    def _length(self, text: str) -> int:
        return len(self.model.tokenizer.tokenize(text, verbose=False)) if self._limited else 1


class EmbeddingsEncoder:
    """Any LangChain `Embeddings`. An index tells models apart by `name` and width alone.

    The name defaults to the class and its `model` or like field; give one if it has none.
    """

    context_tokens = 0

    def __init__(
        self, embeddings: "Embeddings", *, name: str | None = None, dimensions: int | None = None
    ) -> None:
        self.embeddings = embeddings
        fields = (getattr(embeddings, field, None) for field in _NAMING_FIELDS)
        models = dict.fromkeys(value for value in fields if isinstance(value, str))
        self._name = "langchain:" + (name or "/".join([type(embeddings).__name__, *models]))
        self._dimensions = dimensions

    @cached_property
    def identity(self) -> ModelIdentity:
        """The interface does not say how wide its vectors are, so this encodes one word."""
        full = len(self.embeddings.embed_query("width"))
        width = choose_width(self._name, self._dimensions, range(1, full + 1), full)
        return ModelIdentity(name=self._name, revision="", space=self._name, width=width)

    def encode_documents(self, documents: Sequence[Sequence[str]]) -> list[Vectors]:
        """One row for each chunk, whatever its neighbours say."""

        def encode(windows: list[list[str]]) -> list[Any]:
            rows = self.embeddings.embed_documents([text for (text,) in windows])
            return [[row[: self.identity.width]] for row in rows]

        return encode_in_windows(
            documents, encode, self.identity, length=lambda _: 1, size=1, most_chunks=1
        )

    def encode_queries(self, queries: Sequence[str]) -> Vectors:
        """One row for each query."""
        if not queries:
            return np.zeros((0, self.identity.width), np.float32)
        rows = [self.embeddings.embed_query(query)[: self.identity.width] for query in queries]
        return checked([rows], [len(queries)], self.identity)[0]
