"""Teachers say how relevant each token of a document is to a question."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from agentkit.encoders.device import choose_device
from agentkit.encoders.forward import load_forward
from agentkit.encoders.loading import load_transformer, locate, model_error
from agentkit.errors import ModelError
from agentkit.evaluation.chunks import by_sentence
from agentkit.sources.common.parsed import NONE, Parsed

_PAIR_TOKENS = 256


@dataclass(frozen=True, slots=True)
class Relevance:
    """Log-odds along a text: `scores[i]` holds from the offset `starts[i]` until the next.

    Offsets let a teacher score its own tokens, or whole sentences, for a student with any others.
    """

    starts: NDArray[np.integer]
    scores: NDArray[np.floating]

    def at(self, offsets: NDArray[np.integer]) -> NDArray[np.float32]:
        """The score at each offset. Text before the first start counts as the least relevant."""
        scores = np.concatenate([[self.scores.min()], self.scores], dtype=np.float32)
        return scores[np.searchsorted(self.starts, offsets, side="right")]


class Teacher(Protocol):
    """The interface that a relevance teacher implements."""

    @property
    def name(self) -> str:
        """Scores are cached under it, so it must change whenever they would."""
        ...

    def score(self, question: str, document: Parsed) -> Relevance: ...


class CrossEncoderTeacher:
    """Gives each token its sentence's score. A sentence is read after its heading and lead-in."""

    def __init__(self, model: str, *, device: str | None = None) -> None:
        self._forward = forward = load_forward(model, "logits", device=device)
        self.name = f"{model}@{forward.revision}"
        if forward.labels != 1:
            raise ModelError(f"{model} is a classifier. A teacher gives one relevance score.")
        self._tokenizer = forward.tokenizer
        self._tokenizer.enable_truncation(_PAIR_TOKENS)

    def score(self, question: str, document: Parsed) -> Relevance:
        sentences = _sentences(document)
        links = document.sentences[["heading", "lead"]].tolist()
        passages = [
            " ".join([*(sentences[n].lstrip("# ") for n in dict.fromkeys(above) if n != NONE), own])
            for own, above in zip(sentences, links, strict=True)
        ]
        pairs = self._tokenizer.encode_batch_fast([(question, passage) for passage in passages])
        return Relevance(document.sentences["start"], self._forward.logits(pairs)[:, 0])


class CompressorTeacher:
    """A context compressor with OpenProvence's `process`, which averages its tokens by sentence."""

    def __init__(self, model: str, *, device: str | None = None) -> None:
        self._folder, revision = locate(model)
        self.name = f"{model}@{revision}"
        self._device = choose_device(device)

    @cached_property
    def _model(self) -> Any:
        from transformers import AutoModel

        model = load_transformer(
            AutoModel, self.name, self._folder, self._device, trust_remote_code=True
        )
        if not hasattr(model, "process"):
            raise model_error(self.name, "it is no cross-encoder, and has no `process` method")
        return model

    def score(self, question: str, document: Parsed) -> Relevance:
        # On one line each, the compressor has nothing to split again.
        sentences = [" ".join(sentence.split()) + " " for sentence in _sentences(document)]
        result = self._model.process(
            question,
            "".join(sentences),
            title=None,
            sentence_splitter=lambda _: sentences,
            return_sentence_metrics=True,
            show_progress=False,
        )
        probabilities = result.get("sentence_probabilities") or ()
        if len(probabilities) != len(sentences):
            raise ModelError(
                f"{self.name} gave {len(probabilities)} scores for {len(sentences)} sentences."
            )
        log_odds = torch.tensor(probabilities, dtype=torch.float64).logit(eps=1e-6)
        return Relevance(document.sentences["start"], log_odds.numpy())


def load_teacher(
    model: str | Teacher, *, device: str | None = None, trust_remote_code: bool = False
) -> Teacher:
    """A compressor if the checkpoint brings its own model class, and else a cross-encoder."""
    if not isinstance(model, str):
        return model
    try:
        config = json.loads((locate(model)[0] / "config.json").read_bytes())
    except (OSError, ValueError) as error:
        raise model_error(model, error) from error
    if "AutoModel" not in config.get("auto_map", {}):
        return CrossEncoderTeacher(model, device=device)
    if not trust_remote_code:
        raise ModelError(f"{model} runs code of its own. If you trust it, add --trust-remote-code.")
    return CompressorTeacher(model, device=device)


def _sentences(document: Parsed) -> list[str]:
    return [document.text[start:end] for start, end in by_sentence(document)]
