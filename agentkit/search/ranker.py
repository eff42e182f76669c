"""The fitted weights: a small network for each stage of a search."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from agentkit.errors import UsageError

FORMAT = 2
STAGES = ("words", "documents", "sentences", "context", "reranked", "pages", "answered")
Scores = NDArray[np.float64]
# A value for each thing to be scored, or one for them all.
Features = dict[str, ArrayLike]


@dataclass(frozen=True, eq=False, kw_only=True)
class Network:
    """A weighted sum of scaled features, plus one hidden layer.

    A feature that a search lacks, as a keyword search lacks cosines, stands at its mean.
    """

    features: tuple[str, ...]
    mean: Scores
    scale: Scores
    linear: Scores
    hidden: Scores
    hidden_bias: Scores
    output: Scores
    bias: Scores

    def __call__(self, features: Features) -> Scores:
        inputs = self.inputs(features)
        active = (inputs @ self.hidden + self.hidden_bias).clip(min=0)
        scores: Scores = inputs @ self.linear + active @ self.output + self.bias
        return scores

    def inputs(self, features: Features) -> Scores:
        """A row of scaled features for each thing."""
        return np.nan_to_num((as_matrix(features, self.features) - self.mean) / self.scale)

    def contributions(self, features: Features) -> Scores:
        """What each feature (a column) adds to each score (a row), against the average thing."""
        inputs = self.inputs(features)
        moved = inputs - inputs.mean(axis=0)
        usual = inputs.mean(axis=0) @ self.hidden + self.hidden_bias
        change = moved @ self.hidden
        gained = (usual + change).clip(min=0) - usual.clip(min=0)
        slopes = np.divide(gained, change, out=np.zeros_like(change), where=change != 0)
        shares: Scores = moved * (self.linear + (slopes * self.output) @ self.hidden.T)
        return shares


@dataclass(frozen=True, eq=False)
class Ranker:
    """The network of each stage. A hit is weak where the "answered" network scores below 0."""

    networks: Mapping[str, Network]

    def __getitem__(self, stage: str) -> Network:
        return self.networks[stage]

    def to_record(self) -> dict[str, Any]:
        stages = {
            stage: {
                each.name: value if isinstance(value, tuple) else np.round(value, 4).tolist()
                for each in fields(Network)
                for value in [getattr(network, each.name)]
            }
            for stage, network in self.networks.items()
        }
        return {"format": FORMAT, "stages": stages}

    @classmethod
    def from_record(cls, record: Any, where: object) -> "Ranker":
        try:
            if record["format"] > FORMAT:
                raise UsageError(f"{where} is a ranker from a newer release. Upgrade agentkit.")
            # Format 1 weighed no words, and told weak matches by features that are gone.
            shipped = ("words", "pages", "answered") if record["format"] == 1 else ()
            networks = {
                stage: shipped_ranker()[stage] if stage in shipped else _network(**stages[stage])
                for stages in [record["stages"]]
                for stage in STAGES
            }
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            if isinstance(error, UsageError):
                raise
            raise UsageError(f"{where} was not written by `agentkit train ranker`.") from error
        return cls(networks)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Ranker":
        try:
            return cls.from_record(json.loads(Path(path).read_bytes()), path)
        except (OSError, json.JSONDecodeError, UnicodeDecodeError) as error:
            raise UsageError(
                f"The ranker {path} cannot be read: {error}. `agentkit train ranker` writes one."
            ) from error

    def save(self, path: str | PathLike[str]) -> None:
        text = json.dumps(self.to_record(), separators=(",", ":"))
        Path(path).write_text(text.replace('],"', '],\n"') + "\n", encoding="utf-8")


@cache
def shipped_ranker() -> Ranker:
    saved = files("agentkit.search").joinpath("weights.json")
    return Ranker.from_record(json.loads(saved.read_bytes()), saved)


def as_matrix(features: Features, names: tuple[str, ...]) -> Scores:
    """A column for each name, and NaN where there is no such feature."""
    matrix = np.empty((len(names), max(np.size(value) for value in features.values())))
    for row, name in zip(matrix, names, strict=True):
        row[:] = features.get(name, np.nan)
    return matrix.T


def log_softmax(scores: NDArray[np.floating]) -> Scores:
    shifted = scores - scores.max()
    return np.asarray(shifted - np.log(np.exp(shifted).sum()), np.float64)


def _network(features: list[str], **arrays: Any) -> Network:
    network = Network(
        features=tuple(features), **{name: np.array(a, np.float64) for name, a in arrays.items()}
    )
    if not np.isfinite(network(dict.fromkeys(features, 0.0))).all():
        raise ValueError("a weight is not a number")
    return network
