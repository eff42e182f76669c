"""Loads a sentence encoder, and runs it over parsed documents."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from agentkit.encoders import contextual, isolated
from agentkit.encoders.blocks import ChunkBlock, split_blocks
from agentkit.encoders.blocks import document_chunks as document_chunks
from agentkit.encoders.device import choose_device
from agentkit.encoders.late_chunking import HEAD_FILE, LateChunker
from agentkit.encoders.loading import (
    OBJECT_PREFIX,
    PROVIDER,
    load_pipeline,
    locate,
    model_error,
    read_settings,
    weights_digest,
)
from agentkit.encoders.parts import checked
from agentkit.encoders.protocol import SentenceEncoder
from agentkit.errors import ModelError, UsageError
from agentkit.scoring.maxsim import Vectors
from agentkit.scoring.quantization import Quantized, quantize
from agentkit.sources.common.parsed import Parsed

# Raise it when the same model would give the same document other vectors.
VERSION = "2"

ISOLATED_PREFIX = "isolated:"
# About the longest window of any encoder, so that sections cost no context to speak of.
SECTION_CHARACTERS = 1_000_000


def load_sentence_encoder(
    model: "str | PathLike[str] | SentenceEncoder | Any",
    *,
    revision: str | None = None,
    device: str | None = None,
    window: int | None = None,
    dimensions: int | None = None,
    prompts: Mapping[str, str] | None = None,
    trust_remote_code: bool = False,
) -> SentenceEncoder:
    """The encoder for a name, a folder, a `SentenceTransformer` or a LangChain `Embeddings`.

    A mean-pooling model is late-chunked, unless it is named as `isolated:NAME`. `prompts` go
    before each "query" and "document", in place of any that the model saves.
    """
    if not isinstance(model, str | PathLike):
        return _adopt(model, window, dimensions, prompts)
    name = fspath(model)
    source = name.removeprefix(ISOLATED_PREFIX)
    if PROVIDER.match(source):
        from agentkit.encoders.hosted import load_hosted

        _refuse_prompts(name, prompts)
        return load_hosted(name, window=window, dimensions=dimensions)

    # Refused before the download, where the name is enough to tell.
    pinned = contextual.PINNED.get(source)
    unpinned = source.startswith(contextual.V1_PREFIX) or (
        pinned and revision not in (None, pinned)
    )
    if unpinned and not trust_remote_code:
        raise contextual.untrusted(name)
    folder, found = locate(source, revision or pinned)
    is_contextual = contextual.is_contextual(read_settings(name, folder, "config.json"))
    try:
        pools_by_mean = _pools_by_mean(name, folder)
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise model_error(name, f"its settings are damaged ({error})") from error
    if is_contextual:
        if source != name:
            raise UsageError(f"{source} is a contextual model. Name it without {ISOLATED_PREFIX}")
        _refuse_prompts(name, prompts)
        if found != pinned and not trust_remote_code:
            raise contextual.untrusted(name)
        return contextual.load_contextual(name, folder, found, device, window, dimensions)
    if source != name or not pools_by_mean:
        _refuse_window(name, window)
        from sentence_transformers import SentenceTransformer

        loaded = load_pipeline(
            SentenceTransformer,
            name,
            folder,
            choose_device(device),
            trust_remote_code=trust_remote_code,
        )
        return isolated.TransformerEncoder(
            loaded, name, found, dimensions=dimensions, prompts=prompts
        )
    kind = LateChunker
    if (folder / HEAD_FILE).is_file():
        from agentkit.encoders.trainable import TrainableChunker

        kind = TrainableChunker
    return kind(
        name,
        revision=revision,
        device=device,
        window=window,
        dimensions=dimensions,
        prompts=prompts,
        trust_remote_code=trust_remote_code,
    )


def _adopt(
    model: Any, window: int | None, dimensions: int | None, prompts: Mapping[str, str] | None
) -> SentenceEncoder:
    if isinstance(model, SentenceEncoder):
        _refuse_prompts(model.identity.name, prompts)
        if window is not None or dimensions not in (None, model.identity.width):
            raise UsageError("An encoder object brings its own `window` and `dimensions`.")
        return model
    if hasattr(model, "embed_documents"):
        _refuse_window(type(model).__name__, window)
        _refuse_prompts(type(model).__name__, prompts)
        return isolated.EmbeddingsEncoder(model, dimensions=dimensions)
    from sentence_transformers import SentenceTransformer

    if not isinstance(model, SentenceTransformer):
        raise ModelError(
            "A sentence model is a name, a folder, a SentenceTransformer, a LangChain Embeddings "
            f"or a SentenceEncoder, not a {type(model).__name__}."
        )
    name = OBJECT_PREFIX + type(model).__name__
    _refuse_window(name, window)
    return isolated.TransformerEncoder(
        model, name, weights_digest(model), dimensions=dimensions, prompts=prompts
    )


def _refuse_prompts(name: str, prompts: Mapping[str, str] | None) -> None:
    if prompts is not None:
        raise UsageError(f"{name} marks queries and documents itself, so it takes no `prompts`.")


def _refuse_window(name: str, window: int | None) -> None:
    if window is not None:
        raise UsageError(f"{name} reads each sentence alone, so it takes no `window`.")


def _pools_by_mean(name: str, folder: Path) -> bool:
    """Whether a text's vector is the plain mean of its token states, as late chunking assumes."""
    modules = folder / "modules.json"
    for module in json.loads(modules.read_bytes()) if modules.is_file() else []:
        kind = module["type"].rpartition(".")[2]
        if kind == "Pooling":
            config = read_settings(name, folder / module["path"], "config.json")
            modes = [value for key, value in config.items() if key == "pooling_mode"]
            modes += [key for key, on in config.items() if key.startswith("pooling_mode_") and on]
            is_mean = modes in (["mean"], [["mean"]], ["pooling_mode_mean_tokens"])
            if not (is_mean and config.get("include_prompt", True)):
                return False
        elif kind not in ("Transformer", "Normalize") or "task" in module.get("kwargs", ()):
            return False
    return True


def encode_sentences(
    encoder: SentenceEncoder,
    documents: Sequence[Parsed],
    known: Mapping[ChunkBlock, Quantized] | None = None,
    encode: Callable[[list[list[str]]], list[Vectors]] | None = None,
) -> list[Quantized]:
    """A vector for each sentence of each document.

    Args:
        encoder: The sentence model.
        documents: Texts with their sentences.
        known: The vectors of blocks that need not be encoded again.
        encode: Stands in for the encoder's `encode_documents`.

    Returns:
        For each document, a row for each sentence.
    """
    known, identity = known or {}, encoder.identity
    split = [split_blocks(encoder, document) for document in documents]
    inputs = [list(block.chunks) for blocks in split for block in blocks if block not in known]
    found = (encode or encoder.encode_documents)(inputs) if inputs else []
    encoded = iter(checked(found, list(map(len, inputs)), identity))
    vectors = []
    for blocks in split:
        # Quantizing whole numbers keeps them as they are, so known rows come out unchanged.
        rows = [known[b].codes if b in known else next(encoded)[-b.sentences :] for b in blocks]
        vectors.append(quantize(np.concatenate([np.zeros((0, identity.width), np.float32), *rows])))
    return vectors


def sections(document: Parsed) -> list[Parsed]:
    """Parts to encode one at a time, so that floats never exist for all of a long document.

    They share its text, and divide its sentences and pages.
    """
    sentences = document.sentences
    page_starts = np.array([start for start, _ in document.pages], np.int64)
    starts = page_starts if document.pages else sentences["start"]
    cuts = starts[1:][np.diff(starts // SECTION_CHARACTERS) > 0]
    pages = pairwise([0, *np.searchsorted(page_starts, cuts).tolist(), len(page_starts)])
    parts = np.split(sentences, np.searchsorted(sentences["start"], cuts))
    return [
        replace(document, sentences=part, pages=document.pages[first:stop])
        for part, (first, stop) in zip(parts, pages, strict=True)
    ]
