"""Real pages with their float32 vectors, and indexes of any size grown from them.

A grown page is the first half of a real page and the second half of another, in both text and
vectors, with a little noise on the vectors. Its sentence vectors are random.
"""

import time
from functools import cache
from itertools import count, islice

import numpy as np
from evidence_sets import open_index, questions_of
from langchain_core.documents import Document

from agentkit.encoders.protocol import ModelIdentity
from agentkit.index import Index

NOISE = 0.015


class RealPages:
    """Encodes the set once, and keeps the vectors in the work folder."""

    def __init__(self, data, work, name):
        self.work = work
        self.index = open_index(data, work, name)
        self.encoder = self.index.page_encoder
        self.questions = [question.text for question in questions_of(data, work, name)]
        self.documents, self.texts = [], []
        for info in self.index.documents():
            parsed = self.index.document(info.id).parsed
            texts = [text for a, b in parsed.pages if (text := parsed.text[a:b].strip())]
            self.documents.append((info, range(len(self.texts), len(self.texts) + len(texts))))
            self.texts += texts
        saved = work / f"{name}-vectors.npz"
        if not saved.exists():
            pages = [self.encoder.encode_texts([text])[0] for text in self.texts]
            np.savez(saved, rows=np.concatenate(pages), ends=np.cumsum([len(p) for p in pages]))
        with np.load(saved) as arrays:
            self.vectors = np.split(arrays["rows"], arrays["ends"][:-1])
        self.queries = self.encoder.encode_queries(self.questions)


class Grown:
    """`size` pages, and the encoders that replay their vectors. The real pages come first."""

    reads_images = False

    def __init__(self, real, size):
        self.real, self.identity = real, real.encoder.identity
        self.sentences = _RandomSentences(real.index.sentence_encoder)
        self.pages = list(islice(self._recipes(), size))
        self._by_text = {self._text(*page[2:]): page[2:] for page in self.pages}
        self._query = cache(lambda query: real.encoder.encode_queries([query])[0])

    def _recipes(self):
        random = np.random.default_rng(0)
        for copy in count():
            for info, pages in self.real.documents:
                for page in pages:
                    other = int(random.integers(len(self.real.texts))) if copy else page
                    yield (
                        {"source": f"{copy}/{info.id}", "title": info.title},
                        page - pages[0],
                        page,
                        other,
                    )

    def _text(self, first, second):
        head, tail = self.real.texts[first], self.real.texts[second]
        return head[: len(head) // 2] + tail[len(tail) // 2 :]

    def vectors(self, first, second):
        head, tail = self.real.vectors[first], self.real.vectors[second]
        if first == second:
            return head
        rows = np.concatenate([head[: len(head) // 2], tail[len(tail) // 2 :]])
        rows += NOISE * np.random.default_rng([first, second]).standard_normal(rows.shape, "f")
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    def floats(self):
        return [self.vectors(*page[2:]) for page in self.pages]

    def encode_texts(self, texts):
        return [self.vectors(*self._by_text[text.strip()]) for text in texts]

    def encode_images(self, images):
        raise TypeError("Grown pages have no images.")

    def encode_queries(self, queries):
        return [self._query(query) for query in queries]

    def documents(self):
        return [
            Document(self._text(first, second), metadata={**metadata, "page": number})
            for metadata, number, first, second in self.pages
        ]

    def open(self, documents, folder=None):
        """The index, brought up to date, and the seconds that took."""
        folder = folder or self.real.work / f"grown-{len(self.pages)}.index"
        start = time.perf_counter()
        index = Index(folder, sentence_model=self.sentences, page_model=self)
        if failed := index.add(documents, progress=False).failed:
            raise SystemExit(failed)
        return index, time.perf_counter() - start


class _RandomSentences:
    def __init__(self, encoder):
        width = encoder.identity.width
        self.identity = ModelIdentity(name="random", revision="1", space="random", width=width)
        self._rows = np.random.default_rng(0).standard_normal((4099, width), "f")
        self._query = cache(lambda query: encoder.encode_queries([query])[0])

    def encode_documents(self, documents):
        return [self._rows[np.arange(len(chunks)) % len(self._rows)] for chunks in documents]

    def encode_queries(self, queries):
        return np.array([self._query(query) for query in queries])
