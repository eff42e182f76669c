"""Page vectors from the token states that a sentence model makes anyway."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from agentkit.encoders.blocks import ChunkBlock, split_blocks
from agentkit.encoders.late_chunking import LateChunker, TokenStates
from agentkit.encoders.protocol import ModelIdentity
from agentkit.encoders.sentences import encode_sentences
from agentkit.encoders.windows import NO_CHUNK
from agentkit.errors import ModelError
from agentkit.scoring.keywords import is_stop_word
from agentkit.scoring.maxsim import Vectors
from agentkit.scoring.quantization import Quantized, unit
from agentkit.sources.common.decoding import whole_characters
from agentkit.sources.common.parsed import Parsed

if TYPE_CHECKING:
    from PIL.Image import Image

WORDS_PREFIX = "words:"

# A third of MiniLM's state ranks pages as well as the whole.
_WIDTH = 128
_LABEL_CHARACTERS = 200
# A lighter vector of a query would cost a scan as much as any, and add little but rounding.
_LEAST_WEIGHT = 0.1
_UNSEEN, _FILLER, _CONTENT = range(3)


class WordPages:
    """A vector for each distinct token of a text, but for stop words and punctuation.

    It is the mean of that token's states. The last number is zero on pages, so that a query's
    vector can weigh less by leaning that way, and MaxSim stays a plain sum of cosines.
    """

    reads_images = False

    def __init__(self, chunker: LateChunker) -> None:
        self.chunker = chunker
        own = chunker.identity
        self.identity = ModelIdentity(
            name=WORDS_PREFIX + own.name,
            revision=own.revision,
            space=WORDS_PREFIX + own.revision,
            width=min(_WIDTH, own.width),
        )
        self._kinds = np.full(chunker.tokenizer.get_vocab_size(), _UNSEEN, np.uint8)

    def encode_documents(
        self,
        documents: Sequence[Parsed],
        names: Sequence[str],
        known: Mapping[ChunkBlock, Quantized] | None = None,
    ) -> list[tuple[Quantized, list[Vectors]]]:
        """Each document's sentence vectors and its pages' vectors, from one pass of the model.

        A page also holds the words of its document's name and title, which it seldom repeats.
        `known` blocks are not encoded, so the pages that they touch come out incomplete.
        """
        page_of_chunk: list[int] = []
        first = 0
        for document in documents:
            pages = sentence_pages(document)
            rest = iter(np.where(pages < 0, NO_CHUNK, pages + first).tolist())
            for block in split_blocks(self.chunker, document):
                own_pages = list(islice(rest, block.sentences))
                if block not in (known or ()):
                    page_of_chunk += [NO_CHUNK] * (len(block.chunks) - block.sentences) + own_pages
            first += len(document.pages)
        words = _Words(self, np.array(page_of_chunk, np.int64))
        encode = partial(self.chunker.encode_documents, observe=words.add)
        sentences = encode_sentences(self.chunker, documents, known, encode)
        paged = zip(documents, names, strict=True)
        labels = iter(self.encode_texts([_label(d, name) for d, name in paged if d.pages]))
        vectors = iter(words.means(first))
        encoded = []
        for document, own in zip(documents, sentences, strict=True):
            label = next(labels) if document.pages else np.zeros(0, np.float32)
            bare = [next(vectors) for _ in document.pages]
            encoded.append((own, [np.vstack([v, label]) if len(v) else v for v in bare]))
        return encoded

    def encode_texts(self, texts: Sequence[str]) -> list[Vectors]:
        chunked = [whole_characters(text).split() for text in texts]
        words = _Words(self, np.repeat(np.arange(len(texts)), list(map(len, chunked))))
        self.chunker.encode_documents(chunked, observe=words.add)
        return words.means(len(texts))

    def encode_images(self, images: Sequence["Image"]) -> list[Vectors]:
        raise ModelError(f"{self.identity.name} reads text, not images.")

    def encode_queries(self, queries: Sequence[str]) -> list[Vectors]:
        words = _Words(self, np.arange(len(queries)))
        whole = self.chunker.encode_queries(list(map(whole_characters, queries)), observe=words.add)
        found = words.means(len(queries), normalized=False)
        # A query of stop words alone still ranks pages, by the mean of all its states.
        for number, query in enumerate(queries):
            if query.strip() and not len(found[number]):
                found[number] = whole[number : number + 1, : self.identity.width]
        return list(map(_weighted, found))

    def encode_tokens(self, text: str) -> tuple[Vectors, list[int]]:
        tokens = self.chunker.tokenizer.encode(whole_characters(text), add_special_tokens=False)
        vectors = np.zeros((len(tokens), self.identity.width), np.float32)
        windows = self.chunker.document_frame.pack([[token] for token in tokens.ids])
        for found in self.chunker.token_states(windows):
            own = found.owners != NO_CHUNK
            vectors[found.owners[own], :-1] = found.states[own, : self.identity.width - 1]
        return unit(vectors), [start for start, _ in tokens.offsets]

    def is_content(self, tokens: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Which of these tokens get vectors. Markers decode to nothing, and so get none."""
        for token in np.unique(tokens[self._kinds[tokens] == _UNSEEN]).tolist():
            text = self.chunker.tokenizer.decode([token]).strip()
            counts = any(map(str.isalnum, text)) and not is_stop_word(text)
            self._kinds[token] = _CONTENT if counts else _FILLER
        content: NDArray[np.bool_] = self._kinds[tokens] == _CONTENT
        return content


class _Words:
    """Gathers token states by text and token. `text_of_chunk` may hold `NO_CHUNK` for none."""

    def __init__(self, encoder: WordPages, text_of_chunk: NDArray[np.int64]) -> None:
        self._encoder = encoder
        # The last entry answers for the tokens of no chunk.
        self._text_of_chunk = np.append(text_of_chunk, NO_CHUNK)
        self._keys = [np.zeros(0, np.int64)]
        self._states = [np.zeros((0, encoder.identity.width), np.float32)]

    def add(self, found: TokenStates) -> None:
        texts = self._text_of_chunk[found.owners]
        kept = (texts != NO_CHUNK) & self._encoder.is_content(found.tokens)
        self._keys.append(texts[kept] << 32 | found.tokens[kept])
        self._states.append(found.states[kept, : self._encoder.identity.width])

    def means(self, texts: int, *, normalized: bool = True) -> list[Vectors]:
        """For each text, the mean state of each of its tokens."""
        keys = np.concatenate(self._keys)
        order = np.argsort(keys, kind="stable")
        keys, firsts, counts = np.unique(keys[order], return_index=True, return_counts=True)
        states = np.concatenate(self._states)
        means = states[order[firsts]]
        for row in np.flatnonzero(counts > 1).tolist():
            means[row] = states[order[firsts[row] : firsts[row] + counts[row]]].mean(axis=0)
        means[:, -1] = 0
        ends = np.searchsorted(keys >> 32, np.arange(texts), side="right")
        return np.split(unit(means) if normalized else means, ends)[:-1]


def sentence_pages(document: Parsed) -> NDArray[np.intp]:
    """The index of the page on which each sentence starts, or -1 if it is on none."""
    starts = [start for start, _ in document.pages]
    return np.searchsorted(starts, document.sentences["start"], side="right") - 1


def _weighted(means: Vectors) -> Vectors:
    """A model that is trained through a mean gives longer states to the words that matter more."""
    squares = np.square(means).sum(axis=1, keepdims=True)
    weights = squares / squares.max(initial=1e-12)
    vectors: Vectors = unit(means) * weights
    vectors[:, -1:] = np.sqrt(1 - np.square(weights))
    return vectors[np.flatnonzero(weights >= _LEAST_WEIGHT)]


def _label(document: Parsed, name: str) -> str:
    stem = re.sub(r"[\W_]+", " ", PurePosixPath(name).stem)
    return f"{stem}. {document.title}"[:_LABEL_CHARACTERS]
