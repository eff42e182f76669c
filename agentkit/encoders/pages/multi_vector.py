"""A late-interaction model of sentence-transformers as a page encoder."""

import threading
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
from tokenizers import Tokenizer

from agentkit.common.batching import batches_by_length
from agentkit.encoders.parts import page_sized, special_token_escaper
from agentkit.encoders.protocol import ModelIdentity
from agentkit.errors import ModelError
from agentkit.scoring.maxsim import Vectors

if TYPE_CHECKING:
    from PIL.Image import Image

# ColBERTv2's own setting, for a checkpoint that names no length.
_DEFAULT_WINDOW = 180
# Room for markers, and for a cut that changes how its edges are tokenised.
_SPARE_TOKENS = 8
_BATCH_TOKENS = {"cpu": 1024}
_ACCELERATOR_BATCH_TOKENS = 16384


class MultiVectorPages:
    """One vector for each token or image patch. `model` is the `MultiVectorEncoder`."""

    def __init__(self, model: Any, identity: ModelIdentity) -> None:
        self.model = model
        self.identity = identity
        self.reads_images: bool = model.supports("image")
        # The model's tokenizer changes its own settings on each call, so threads take turns.
        self._lock = threading.Lock()
        self._tokenizer = Tokenizer.from_str(model.tokenizer.backend_tokenizer.to_str())
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        added = self._tokenizer.get_added_tokens_decoder().values()
        self._defuse = special_token_escaper(token.content for token in added if token.special)
        backbone = model[0]
        ceiling = backbone.max_seq_length or _DEFAULT_WINDOW
        self._windows = {
            "document": backbone.document_length or min(_DEFAULT_WINDOW, ceiling),
            "query": backbone.query_length or min(_DEFAULT_WINDOW, ceiling),
        }
        if backbone.query_expansion:
            # "fixed" cuts a query at the length to which it pads short ones.
            backbone.query_expansion = {**backbone.query_expansion, "strategy": "min"}

    def encode_texts(self, texts: Sequence[str]) -> list[Vectors]:
        return self._encode(texts, "document", self.model.encode_document)

    def encode_queries(self, queries: Sequence[str]) -> list[Vectors]:
        return self._encode(queries, "query", self.model.encode_query)

    def encode_images(self, images: Sequence["Image"]) -> list[Vectors]:
        if not self.reads_images:
            raise ModelError(f"{self.identity.name} reads text, not images.")
        with self._lock:
            encoded = self.model.encode_document(
                [page_sized(image) for image in images],
                batch_size=1 if self.model.device.type == "cpu" else len(images) or 1,
                show_progress_bar=False,
            )
        return [_floats(rows) for rows in encoded]

    def encode_patches(self, image: "Image") -> Vectors | None:
        from sentence_transformers.multi_vector_encoder.interpretability import get_n_patches

        image = page_sized(image)
        with self._lock:
            try:
                columns, rows = get_n_patches(self.model, image.size)
            except (NotImplementedError, ValueError):
                return None
            [output] = self.model.encode_document(
                [image], output_value=None, show_progress_bar=False
            )
        patch = self.model.tokenizer.convert_tokens_to_ids(self.model.processor.image_token)
        patches = _floats(output["token_embeddings"][output["input_ids"] == patch])
        return patches.reshape(rows, columns, -1) if len(patches) == rows * columns else None

    def encode_tokens(self, text: str) -> tuple[Vectors, list[int]]:
        vectors, starts, done = [np.zeros((0, self.identity.width), np.float32)], [], 0
        for window, _ in self.windows(text):
            with self._lock:
                [output] = self.model.encode_document(
                    [{"text": window}], output_value=None, show_progress_bar=False
                )
            own = self._tokenizer.encode(window, add_special_tokens=False)
            # The model's input has markers around these tokens, and may merge one with a prompt.
            matcher = SequenceMatcher(None, own.ids, output["input_ids"].tolist(), autojunk=False)
            first, row, size = matcher.find_longest_match()
            scored = np.flatnonzero(output["attention_mask"][row : row + size].cpu().numpy())
            vectors.append(_floats(output["token_embeddings"])[row + scored])
            starts += [done + own.offsets[first + token][0] for token in scored]
            done += len(window)
        return np.concatenate(vectors), starts

    def windows(self, text: str, task: str = "document") -> list[tuple[str, int]]:
        """`text` in even parts that each fit the model, with their lengths in tokens."""
        text = self._defuse(text)
        if not text.strip():
            return []
        prompt = self._tokenizer.encode(self.model.prompts.get(task) or "")
        room = max(self._windows[task] - len(prompt) - _SPARE_TOKENS, 1)
        starts = [
            start for start, _ in self._tokenizer.encode(text, add_special_tokens=False).offsets
        ]
        cuts = [0]
        while (left := len(starts) - cuts[-1]) > room:
            cuts.append(_word_start(text, starts, cuts[-1], ceil(left / ceil(left / room))))
        edges = [0, *(starts[cut] for cut in cuts[1:]), len(text)]
        sizes = np.diff([*cuts, len(starts)]).tolist()
        return [(text[a:b], size) for (a, b), size in zip(pairwise(edges), sizes, strict=True)]

    def _encode(self, texts: Sequence[str], task: str, encode: Callable[..., Any]) -> list[Vectors]:
        parts = [
            (owner, *window)
            for owner, text in enumerate(texts)
            for window in self.windows(text, task)
        ]
        budget = _BATCH_TOKENS.get(self.model.device.type, _ACCELERATOR_BATCH_TOKENS)
        encoded: dict[int, Vectors] = {}
        for batch in batches_by_length([size + _SPARE_TOKENS for _, _, size in parts], budget):
            with self._lock:
                rows = encode(
                    # A bare string that is an image's path would be opened as that image.
                    [{"text": parts[position][1]} for position in batch],
                    batch_size=len(batch),
                    show_progress_bar=False,
                    processing_kwargs={"text": {"truncation": False, "max_length": None}},
                )
            encoded.update(zip(batch, map(_floats, rows), strict=True))
        joined = [[np.zeros((0, self.identity.width), np.float32)] for _ in texts]
        for position, (owner, _, _) in enumerate(parts):
            joined[owner].append(encoded[position])
        return [np.concatenate(windows) for windows in joined]


def _word_start(text: str, starts: list[int], first: int, size: int) -> int:
    """The token near `first + size` at which a word begins, or that token if there is none."""
    for token in range(first + size, first + max(size * 3 // 4, 1) - 1, -1):
        if any(map(str.isspace, text[max(starts[token] - 1, 0) : starts[token] + 1])):
            return token
    return first + size


def _floats(rows: Any) -> Vectors:
    floats: Vectors = rows.float().cpu().numpy()
    return floats
