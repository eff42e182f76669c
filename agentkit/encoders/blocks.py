"""Cuts a document into blocks that are encoded apart, so that an edit changes few vectors.

The cuts are content-defined: each depends only on the text near it, and not on its offset.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple
from zlib import crc32

from agentkit.encoders.protocol import SentenceEncoder
from agentkit.sources.common.parsed import Parsed

_CHARACTERS_PER_TOKEN = 4
# Each cut leaves a window partly filled, so a block holds several small windows.
_SHORTEST_BLOCK = 500


class ChunkBlock(NamedTuple):
    """Consecutive chunks. Equal blocks have equal vectors, wherever they stand."""

    chunks: tuple[str, ...]
    # How many of the chunks are sentences. A title may come before them.
    sentences: int


def document_chunks(document: Parsed) -> list[str]:
    """What an encoder is given: the sentences, after the title where they do not open with it."""
    spans = document.sentences[["start", "end"]].tolist()
    sentences = [document.text[start:end] for start, end in spans]
    if sentences and document.title.strip() and document.title not in sentences[0]:
        return [document.title, *sentences]
    return sentences


def split_blocks(encoder: SentenceEncoder, document: Parsed) -> list[ChunkBlock]:
    """A document's chunks, cut as finely as the encoder's `context_tokens` allows.

    Args:
        encoder: One without `context_tokens` is given the whole document as one block.
        document: The text and its sentences.

    Returns:
        Blocks that hold each sentence once, in order.
    """
    chunks = document_chunks(document)
    titles = len(chunks) - len(document.sentences)
    context: int | None = getattr(encoder, "context_tokens", None)
    cuts: Sequence[int] = ()
    if context == 0:
        cuts = range(1, len(chunks))
    elif context:
        cuts = _cuts(chunks, max(context * _CHARACTERS_PER_TOKEN // 2, _SHORTEST_BLOCK))
    return [
        ChunkBlock(tuple(chunks[start:end]), end - max(start, titles))
        for start, end in pairwise([0, *cuts, len(chunks)])
        if end > titles
    ]


def _cuts(chunks: Sequence[str], radius: int) -> list[int]:
    """The chunks whose hash is the lowest within `radius` characters on both sides."""
    *starts, total = accumulate(map(len, chunks), initial=0)
    if total < 2 * radius:
        return []
    counts = Counter(chunks)
    # A repeated line would tie with itself and prevent every cut near it, so it ranks last.
    ranks = [crc32(c.encode(errors="replace")) + ((counts[c] > 1) << 32) for c in chunks]
    cuts = []
    for position in range(bisect_left(starts, radius), bisect_right(starts, total - radius)):
        start, rank = starts[position], ranks[position]
        near = ranks[bisect_left(starts, start - radius) : bisect_right(starts, start + radius)]
        if rank == min(near) and near.count(rank) == 1:
            cuts.append(position)
    return cuts
