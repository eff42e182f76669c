"""Splits a corpus into chunks, and scores them by BM25 or encodes them, for the baselines."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, TypeAlias

import bm25s
import numpy as np
import Stemmer
from numpy.typing import NDArray

from agentkit.encoders.protocol import SentenceEncoder
from agentkit.evaluation.labels import Region
from agentkit.evaluation.matching import UNSPACED
from agentkit.sources import Parsed, is_supported

Splitter: TypeAlias = Callable[[Parsed], Iterable[tuple[int, int]]]
Vectors: TypeAlias = NDArray[np.float32]

# bm25s's own pattern drops one-digit numbers, and takes a clause of Chinese for one word.
_TERM = rf"[{UNSPACED}]|[^\W{UNSPACED}]+"


def by_sentence(document: Parsed) -> list[tuple[int, int]]:
    spans: list[tuple[int, int]] = document.sentences[["start", "end"]].tolist()
    return spans


def by_page(document: Parsed) -> Sequence[tuple[int, int]]:
    return document.pages or whole(document)


def whole(document: Parsed) -> list[tuple[int, int]]:
    return [(0, len(document.text))]


def recursive(size: int, overlap: int = 0, length: Callable[[str], int] = len) -> Splitter:
    """LangChain's recursive splitter, run page by page as it is on a loader's Documents."""

    def split(document: Parsed) -> Iterable[tuple[int, int]]:
        from langchain_text_splitters import RecursiveCharacterTextSplitter

        splitter = RecursiveCharacterTextSplitter(
            chunk_size=size, chunk_overlap=overlap, length_function=length
        )
        for earliest, end in by_page(document):
            for chunk in splitter.split_text(document.text[earliest:end]):
                start = document.text.index(chunk, earliest)
                yield start, start + len(chunk)
                earliest = max(start + len(chunk) - overlap, start + 1)

    return split


class Chunks:
    """A corpus's chunks in order. With `titled`, each is scored after its title and file name."""

    def __init__(
        self, documents: Mapping[str, Parsed], split: Splitter, *, titled: bool = False
    ) -> None:
        self.regions: list[Region] = []
        self.texts: list[str] = []
        for id_, document in documents.items():
            prefix = heading(id_, document) if titled else ""
            for start, end in split(document):
                if document.text[start:end].strip():
                    self.regions.append(Region(id_, start, end))
                    self.texts.append(prefix + document.text[start:end])

    def encode(self, encoder: SentenceEncoder) -> Vectors:
        """A row for each chunk, as the encoder gives it."""
        pairs = zip(self.regions, self.texts, strict=True)
        grouped = groupby(pairs, key=lambda pair: pair[0].document)
        encoded = encoder.encode_documents([[text for _, text in group] for _, group in grouped])
        return np.concatenate([np.zeros((0, encoder.identity.width), np.float32), *encoded])

    def bm25(self, query: str) -> Vectors:
        """Each chunk's BM25 score, by bm25s with its own constants."""
        [asked] = terms([query])
        if not asked or self._keywords is None:
            return np.zeros(len(self.texts), np.float32)
        return np.asarray(self._keywords.get_scores(asked), np.float32)

    @cached_property
    def _keywords(self) -> Any:
        if not any(tokens := terms(self.texts)):
            return None
        keywords = bm25s.BM25()
        keywords.index(tokens, show_progress=False)
        return keywords


def heading(id_: str, document: Parsed) -> str:
    """The file's name and the title, each on a line, to put before a chunk."""
    file = Path(id_)
    name = file.stem if is_supported(file) else ""
    lines = dict.fromkeys(line.replace("_", " ") for line in (name, document.title) if line)
    return "".join(f"{line}\n" for line in lines)


def terms(texts: list[str], stopwords: str = "en") -> Any:
    """Each text's stemmed tokens, from bm25s's tokenizer."""
    options = {
        "token_pattern": _TERM,
        "stopwords": stopwords,
        "stemmer": Stemmer.Stemmer("english"),
    }
    return bm25s.tokenize(texts, **options, return_ids=False, show_progress=False)
