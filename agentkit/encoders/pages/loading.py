"""Loads a page encoder, and refuses a checkpoint whose vectors would be partly random."""

import re
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from agentkit.encoders.contextual import PINNED, is_contextual
from agentkit.encoders.device import choose_device, choose_dtype
from agentkit.encoders.images import MODEL_TYPES, ImageTextEncoder
from agentkit.encoders.late_chunking import LateChunker
from agentkit.encoders.loading import (
    OBJECT_PREFIX,
    PROVIDER,
    load_pipeline,
    locate,
    locate_base,
    read_settings,
    weights_digest,
)
from agentkit.encoders.pages.bands import BandEncoder, BandPages
from agentkit.encoders.pages.protocol import PageEncoder
from agentkit.encoders.pages.tiles import TilePages
from agentkit.encoders.pages.words import WORDS_PREFIX, WordPages
from agentkit.encoders.protocol import ModelIdentity, SentenceEncoder
from agentkit.encoders.sentences import load_sentence_encoder
from agentkit.errors import ModelError

TOKENS_PREFIX = "tokens:"
# In a model's folder: {"space": ...}, the space of the teacher that it was distilled from.
SPACE_FILE = "agentkit.json"

_PERPLEXITY_LATE = re.compile(r"(?:^|[/\\])(pplx-embed-v2-late)-(?:0\.6b|9b)[/\\]?$")


def load_page_encoder(
    model: "str | PathLike[str] | PageEncoder | BandEncoder | Any",
    *,
    revision: str | None = None,
    device: str | None = None,
    trust_remote_code: bool = False,
    trainable: bool = False,
) -> PageEncoder:
    """The encoder for a name or folder, a `MultiVectorEncoder`, or a model that reads bands.

    `words:NAME` takes an ordinary sentence model's states for each distinct word, and `tokens:NAME`
    those of every token. Unless `trainable`, a BERT's layers run in int8 where that is faster.
    """
    if isinstance(model, PageEncoder):
        return model
    if isinstance(model, SentenceEncoder):
        return _bands(model)
    if not isinstance(model, str | PathLike):
        return _adopt(model)
    name = fspath(model)
    if name.startswith(WORDS_PREFIX):
        source = name.removeprefix(WORDS_PREFIX)
        return WordPages(
            LateChunker(
                source, revision=revision, device=device, trust_remote_code=trust_remote_code
            )
        )
    source = name.removeprefix(TOKENS_PREFIX)
    if not PROVIDER.match(source) and source not in PINNED:
        folder, found = locate(source, revision)
        if source != name or _is_late_interaction(name, folder):
            return _load(name, folder, found, device, trust_remote_code, trainable)
        config = read_settings(name, folder, "config.json")
        if config.get("model_type") in MODEL_TYPES:
            return TilePages(ImageTextEncoder(name, revision, device))
        if not is_contextual(config):
            raise ModelError(
                f"{name} is not a late-interaction model: it would be given a random projection. "
                f"Name a ColBERT-style, SigLIP or CLIP model, or use its token states with "
                f"{WORDS_PREFIX}{name}."
            )
    return _bands(
        load_sentence_encoder(
            source, revision=revision, device=device, trust_remote_code=trust_remote_code
        )
    )


def _bands(encoder: SentenceEncoder) -> PageEncoder:
    if not isinstance(encoder, BandEncoder):
        raise ModelError(f"{encoder.identity.name} encodes sentences only, not pages.")
    return BandPages(encoder)


def _load(
    name: str,
    folder: Path,
    revision: str,
    device: str | None,
    trust_remote_code: bool,
    trainable: bool,
) -> PageEncoder:
    import torch
    from sentence_transformers import MultiVectorEncoder
    from sentence_transformers.base.modules import Dense

    from agentkit.encoders.int8_layers import suits_int8, use_int8
    from agentkit.encoders.pages.multi_vector import MultiVectorPages

    chosen = choose_device(device)
    model_type = read_settings(name, folder, "config.json").get("model_type")
    int8 = not trainable and suits_int8(model_type, chosen)
    model = load_pipeline(
        MultiVectorEncoder,
        name,
        folder,
        chosen,
        trust_remote_code=trust_remote_code,
        model_kwargs={"dtype": torch.float32 if int8 else choose_dtype(chosen)},
    )
    if int8:
        use_int8(model[0].model.encoder)
    kind = "late"
    if name.startswith(TOKENS_PREFIX):
        kind = "tokens"
        modules = [module for module in model if not isinstance(module, Dense)]
        model = MultiVectorEncoder(modules=modules, device=str(chosen), prompts=model.prompts)
        space = None
    else:
        family = _PERPLEXITY_LATE.search(name)
        space = read_settings(name, folder, SPACE_FILE).get("space") or (family and family[1])
    base = locate_base(name, folder)
    identity = ModelIdentity(
        name=name,
        revision=revision,
        space=space or f"{kind}:{revision}" + (f"+{base[1]}" if base else ""),
        width=model.get_embedding_dimension(),
    )
    return MultiVectorPages(model, identity)


def _adopt(model: Any) -> PageEncoder:
    """A model that is already loaded. It has no name to go by, so its weights identify it."""
    from sentence_transformers import MultiVectorEncoder

    from agentkit.encoders.pages.multi_vector import MultiVectorPages

    if not isinstance(model, MultiVectorEncoder):
        raise ModelError(
            "A page model is a name, a folder, a MultiVectorEncoder or a PageEncoder, "
            f"not a {type(model).__name__}."
        )
    name, revision = f"{OBJECT_PREFIX}MultiVectorEncoder", weights_digest(model)
    width = model.get_embedding_dimension()
    identity = ModelIdentity(name=name, revision=revision, space=f"late:{revision}", width=width)
    return MultiVectorPages(model, identity)


def _is_late_interaction(name: str, folder: Path) -> bool:
    if (base := locate_base(name, folder)) and not (folder / "modules.json").exists():
        folder = base[0]
    saved = read_settings(name, folder, "config_sentence_transformers.json")
    architectures = read_settings(name, folder, "config.json").get("architectures") or []
    return (
        saved.get("model_type") in ("MultiVectorEncoder", "ColBERT")
        # Early PyLate checkpoints name no type.
        or "query_prefix" in saved
        or any(kind == "HF_ColBERT" or kind.endswith("ForRetrieval") for kind in architectures)
    )
