"""Quality against chunk size and against bytes per vector, by vectors alone."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from agentkit.encoders.loading import load_tokenizer, locate
from agentkit.encoders.protocol import SentenceEncoder
from agentkit.encoders.sentences import load_sentence_encoder
from agentkit.errors import UsageError
from agentkit.evaluation.baselines import ENCODER, ChunkRetriever
from agentkit.evaluation.chunks import Chunks, Vectors, by_sentence, recursive
from agentkit.evaluation.datasets import Dataset, load_dataset
from agentkit.evaluation.plots import Mark, plot_lines
from agentkit.evaluation.retrieval import RetrievalReport, evaluate_retrieval
from agentkit.evaluation.statistics import plain
from agentkit.results.tabular import Rows, Tabular
from agentkit.results.usage import Usage, usage_of
from agentkit.scoring.maxsim import top
from agentkit.scoring.quantization import quantize, unit
from agentkit.sources.common.parsed import Parsed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Axis = Literal["chunk-size", "bytes"]
# A point's series, label and x, its chunks, their vectors and those of the questions.
_Encoding = tuple[str, str, float, Chunks, Vectors, Vectors]

CHUNK_TOKENS = (64, 128, 256, 512)
# Vectors are truncated to their width divided by each of these.
FRACTIONS = (1, 2, 4, 8)
# For each precision: its bits per dimension, and a function that rounds vectors to it.
PRECISIONS: dict[str, tuple[int, Callable[[Vectors], Vectors]]] = {
    "float32": (32, unit),
    "int8": (8, lambda vectors: quantize(vectors).restore()),
    "binary": (1, lambda vectors: np.where(vectors > 0, 1, -1).astype(np.float32)),
}
DOCUMENT_METRIC = "DocumentNDCG@10"


class Point(NamedTuple):
    """One run. `x` is the tokens of a chunk (for sentences, the mean) or the bytes of a vector."""

    series: str
    label: str
    x: float
    report: RetrievalReport


@dataclass(frozen=True, kw_only=True)
class Sweep(Tabular):
    """The runs of one sweep."""

    over: Axis
    dataset: str
    model: str
    points: tuple[Point, ...]
    usage: Usage

    @property
    def metric_names(self) -> list[str]:
        """The set's headline metric, and how well documents are ranked."""
        report = self.points[0].report
        return [name for name in (report.headline, DOCUMENT_METRIC) if name in report.metric_names]

    def plot(self, file: str | PathLike[str] | None = None) -> "Figure":
        """A panel for each of `metric_names`, saved as PNG, SVG or PDF if a file is named."""
        sizes = self.over == "chunk-size"
        return plot_lines(
            {
                name: [
                    Mark(s, x, at[name], "" if sizes else label) for s, label, x, at in self.points
                ]
                for name in self.metric_names
            },
            file,
            title=f"{self.dataset} ({len(self.points[0].report.scores)} questions), {self.model}",
            axis="Chunk size (tokens)" if sizes else "Bytes per vector",
            ticks={point.x: point.label if sizes else f"{point.x:g}" for point in self.points},
        )

    def to_dict(self) -> dict[str, Any]:
        """Every point with all its metrics, as JSON-compatible data."""
        points = [
            {"series": series, "label": label, "x": x, "metrics": plain(report.metrics)}
            for series, label, x, report in self.points
        ]
        return {"over": self.over, "dataset": self.dataset, "model": self.model, "points": points}

    def _rows(self) -> Rows:
        return [
            {"series": series, "point": label, self.over: round(x)}
            | {name: round(report[name].mean, 4) for name in self.metric_names}
            for series, label, x, report in self.points
        ]

    def _caption(self) -> tuple[str, str]:
        return f"{self.dataset} by {self.over}", self.model


def sweep(
    data: str | PathLike[str] | Dataset,
    over: Axis,
    *,
    model: Any = None,
    window: int | None = None,
    device: str | None = None,
    trust_remote_code: bool = False,
    progress: Callable[[Point], None] | None = None,
) -> Sweep:
    """Score one sentence model at each chunk size, or at each width and precision.

    Args:
        data: A set's folder, or a `Dataset`.
        over: Which of the two to vary.
        model, window, device, trust_remote_code: The sentence model, as `Index` takes it.
        progress: Called with each point once it is scored.

    Returns:
        The points, which can be plotted.
    """
    if over not in ("chunk-size", "bytes"):
        raise UsageError(f"A sweep is over chunk-size or bytes, not {over!r}.")
    dataset = data if isinstance(data, Dataset) else load_dataset(data)
    if model is None and over == "chunk-size":
        window = window or CHUNK_TOKENS[-1]
    encoder = load_sentence_encoder(
        model or ENCODER, window=window, device=device, trust_remote_code=trust_remote_code
    )
    documents = dict(dataset.parsed())
    texts = [question.text for question in dataset.questions]
    queries, points = encoder.encode_queries(texts), []
    encodings = _chunk_sizes if over == "chunk-size" else _storage
    for series, label, x, chunks, vectors, asked in encodings(documents, encoder, queries):
        ranking = partial(_ranking, vectors, dict(zip(texts, asked, strict=True)))
        retriever = ChunkRetriever(documents=documents, chunks=chunks, ranking=ranking)
        points.append(Point(series, label, x, evaluate_retrieval(dataset, retriever, name=label)))
        if progress:
            progress(points[-1])
    return Sweep(
        over=over,
        dataset=dataset.name,
        model=encoder.identity.name,
        points=tuple(points),
        usage=usage_of(encoder),
    )


def _ranking(vectors: Vectors, queries: Mapping[str, Vectors], query: str) -> Any:
    return top(vectors @ queries[query], len(vectors))


def _chunk_sizes(
    documents: Mapping[str, Parsed], encoder: SentenceEncoder, queries: Vectors
) -> Iterator[_Encoding]:
    # One tokenizer for every model, so that all are given the same chunks.
    tokenizer = load_tokenizer(ENCODER, locate(ENCODER)[0])

    def tokens(text: str) -> int:
        return len(tokenizer.encode(text, add_special_tokens=False))

    for size in (None, *CHUNK_TOKENS):
        chunks = Chunks(documents, recursive(size, length=tokens) if size else by_sentence)
        x = size or float(np.mean([tokens(text) for text in chunks.texts]))
        alone = np.concatenate(encoder.encode_documents([[text] for text in chunks.texts]))
        for series, vectors in (("alone", alone), ("in context", chunks.encode(encoder))):
            yield series, str(size or "sentence"), x, chunks, unit(vectors), queries


def _storage(
    documents: Mapping[str, Parsed], encoder: SentenceEncoder, queries: Vectors
) -> Iterator[_Encoding]:
    chunks = Chunks(documents, by_sentence)
    vectors = chunks.encode(encoder)
    for series, (bits, store) in PRECISIONS.items():
        for width in sorted({max(encoder.identity.width // part, 1) for part in FRACTIONS}):
            stored, asked = store(vectors[:, :width]), store(queries[:, :width])
            yield series, f"{width}d", width * bits / 8, chunks, stored, asked
