"""Perplexity's contextual models, run locally through the code that ships with their weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from agentkit.encoders.device import choose_device
from agentkit.encoders.loading import load_tokenizer, load_transformer
from agentkit.encoders.parts import (
    Task,
    TaskEncoder,
    checked,
    choose_width,
    choose_window,
    encode_in_windows,
    special_token_escaper,
)
from agentkit.encoders.protocol import ModelIdentity
from agentkit.errors import ModelError
from agentkit.scoring.maxsim import Vectors

if TYPE_CHECKING:
    from PIL.Image import Image

_FINAL = ("perplexity-ai/pplx-embed-v2-context-0.6b", "perplexity-ai/pplx-embed-v2-context-9b")
# The only revisions whose code runs without the user's asking.
PINNED = {
    _FINAL[0]: "6d1fddab0a18478acc0a51edd1e81333fe441095",
    _FINAL[1]: "dab89ff203fc943c4ca16e51c5882ff92790d758",
    f"{_FINAL[1]}-preview": "b667039ee8b438a6350fbc91bbcecd86f9d363ba",
}
V1_PREFIX = "perplexity-ai/pplx-embed-context-v1"

# Longer context can lower quality, and costs more.
DEFAULT_WINDOW = 4096
MIN_WINDOW = 64
V1_LONGEST = 32_000
MATRYOSHKA_SIZE = 1024
BANDS = 8
# Tokens kept free for the prefix, and for each chunk its separator and what joining may add.
PREFIX_TOKENS, SEPARATOR_TOKENS = 8, 2


def is_contextual(config: dict[str, Any]) -> bool:
    """Whether a checkpoint's config.json is that of a v2 or v1 contextual model."""
    code: str = config.get("auto_map", {}).get("AutoModel", "")
    return code.endswith(("PplxContextualModel", "PPLXQwen3ContextualModel"))


def untrusted(name: str) -> ModelError:
    """The error for a model whose code is not at a pinned revision."""
    return ModelError(
        f"{name} runs Python code that comes with its weights, and this revision of it is not "
        "pinned. Read that code, then pass trust_remote_code=True (--trust-remote-code)."
    )


def load_contextual(
    name: str,
    folder: Path,
    revision: str,
    device: str | None,
    window: int | None,
    dimensions: int | None,
) -> "ContextualEncoder":
    """Runs a trusted checkpoint's code. The encoder reads images if the model does."""
    from transformers import AutoModel

    model = load_transformer(AutoModel, name, folder, choose_device(device), trust_remote_code=True)
    # The model's code reads this attribute, which recent releases of transformers no longer set.
    model.config._commit_hash = revision
    kind = ContextualBandEncoder if hasattr(model, "encode_images") else ContextualEncoder
    return kind(model, name, folder, revision, window, dimensions)


class ContextualEncoder(TaskEncoder):
    """A `SentenceEncoder` whose vectors are the model's own whole numbers in the int8 range."""

    def __init__(
        self,
        model: Any,
        name: str,
        folder: Path,
        revision: str,
        window: int | None,
        dimensions: int | None,
    ) -> None:
        self.model = model
        self._is_v2 = hasattr(model, "encode_queries")
        longest = getattr(model.config, "document_length", V1_LONGEST)
        self.window = choose_window(name, window, MIN_WINDOW, longest, DEFAULT_WINDOW)
        self.context_tokens = self.window
        self._query_window = min(
            getattr(model.config, "query_length", None) or longest, self.window
        )
        self._tokenizer = load_tokenizer(name, folder, trust_remote_code=True)
        added = self._tokenizer.get_added_tokens_decoder().values()
        self._defuse = special_token_escaper(token.content for token in added)

        full = len(self._run(model.encode, [["a"]])[0][0])
        trained = sorted({min(MATRYOSHKA_SIZE, full), full})
        sizes = trained if self._is_v2 else range(min(128, full), full + 1)
        width = choose_width(name, dimensions, sizes, full)
        is_final = name in _FINAL and PINNED[name] == revision
        space = "pplx-embed-v2-context" if is_final else f"contextual@{revision}"
        self.identity = ModelIdentity(name=name, revision=revision, space=space, width=width)

    def _encode(self, documents: Sequence[Sequence[str]], task: Task) -> list[Vectors]:
        call = self.model.encode_queries if task == "query" and self._is_v2 else self.model.encode
        window = self._query_window if task == "query" else self.window
        return encode_in_windows(
            [[self._defuse(chunk) for chunk in chunks] for chunks in documents],
            lambda windows: [rows[:, : self.identity.width] for rows in self._run(call, windows)],
            self.identity,
            length=self._length,
            size=window - PREFIX_TOKENS,
        )

    def _length(self, text: str) -> int:
        return len(self._tokenizer.encode(text, add_special_tokens=False)) + SEPARATOR_TOKENS

    def _run(self, call: Any, inputs: Sequence[Any], **options: Any) -> list[Vectors]:
        # v2's linear attention has been reported to leak state between the rows of a batch.
        encoded = call(list(inputs), batch_size=1 if self._is_v2 else 8, **options)
        return [np.asarray(rows, dtype=np.float32) for rows in encoded]


class ContextualBandEncoder(ContextualEncoder):
    """A final v2 model, which also reads pages."""

    def encode_images(self, images: Sequence["Image"]) -> list[Vectors]:
        """For each image, a row for each horizontal band; a small image has fewer."""
        pictures = [image.convert("RGB") for image in images]
        encoded = self._run(self.model.encode_images, pictures, chunks=BANDS) if images else []
        bands = [rows[:, : self.identity.width] for rows in encoded]
        return checked(bands, [len(rows) for rows in bands], self.identity)
