"""Runs a page encoder over a document, a few pages at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from agentkit.common.batching import batches
from agentkit.encoders.pages.protocol import PageEncoder
from agentkit.encoders.pages.words import WordPages
from agentkit.encoders.parts import MAX_PIXELS, checked
from agentkit.encoders.sentences import sections
from agentkit.errors import ModelError
from agentkit.scoring.maxsim import PageVectors, Vectors
from agentkit.sources import Parsed, render_pages

# Raise it when the same model would give the same page other vectors.
VERSION = "1"

_TEXTS_AT_ONCE = 16
_IMAGES_AT_ONCE = 4


def encode_pages(
    encoder: PageEncoder,
    parsed: Parsed,
    *,
    path: Path | None = None,
    password: str | None = None,
    pool_factor: float = 1,
    first: int = 0,
    name: str = "",
) -> Iterator[PageVectors]:
    """The vectors of the pages from index `first` on.

    `path` is the file, if it can be drawn, and `name` the document's id.
    """
    if isinstance(encoder, WordPages):
        results = ((len(pages), pages) for pages in _word_pages(encoder, parsed, name, first))
    elif encoder.reads_images and path is not None:
        numbers = range(first + 1, len(parsed.pages) + 1)
        images = render_pages(path, numbers, max_pixels=MAX_PIXELS, password=password)
        results = (
            (len(b), encoder.encode_images(b)) for b in batches(images, count=_IMAGES_AT_ONCE)
        )
    else:
        texts = (parsed.text[start:end] for start, end in parsed.pages[first:])
        results = ((len(b), encoder.encode_texts(b)) for b in batches(texts, count=_TEXTS_AT_ONCE))
    for count, pages in results:
        if len(pages) != count:
            raise ModelError(f"{encoder.identity.name} did not return rows for each page.")
        checked(pages, list(map(len, pages)), encoder.identity)
        yield stored_form(pages, pool_factor)


def stored_form(pages: list[Vectors], pool_factor: float) -> PageVectors:
    """Pooled, and in int8."""
    return PageVectors.from_floats([pool(page, pool_factor) for page in pages])


def _word_pages(
    encoder: WordPages, parsed: Parsed, name: str, first: int
) -> Iterator[list[Vectors]]:
    """By whole sections, which gives the same vectors as when sentences are encoded with them."""
    for section in sections(parsed):
        if first < len(section.pages):
            [(_, pages)] = encoder.encode_documents([section], [name])
            yield pages[first:]
        first = max(first - len(section.pages), 0)


def pool(page: Vectors, factor: float) -> Vectors:
    """One vector in `factor`: the means of clusters of similar vectors, by Ward's method."""
    if factor <= 1 or len(page) < 2:
        return page
    import torch
    from sentence_transformers.multi_vector_encoder.modules import HierarchicalTokenPooling

    pooling = HierarchicalTokenPooling(pool_factor=factor, num_protected_tokens=0)
    # Clustering takes time and memory in the square of its input.
    parts = torch.split(torch.nn.functional.normalize(torch.tensor(page), dim=1), 2048)
    return np.concatenate([pooling.pool_one(part).numpy() for part in parts])
