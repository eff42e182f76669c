"""A large corpus grown from a real one, since encoding millions of sentences takes hours."""

import json
import zlib

import numpy as np
from langchain_core.embeddings import Embeddings
from measuring import seconds

from agentkit import Index

SENTENCES_A_DOCUMENT = 64
NOISE = 0.3
DESCRIPTION = (
    "The corpus is grown: each document is a run of real sentences under a real title and a "
    "made-up name, and each vector the real sentence's, with noise. It shows time, not quality."
)


def _documents(real):
    return [real.document(info.id) for info in real.documents()]


class Perturbed(Embeddings):
    """Replaces the encoder for documents, in agentkit and LangChain alike. Queries are real."""

    def __init__(self, real, embed_query=None):
        self.encoder = real.sentence_encoder
        documents = _documents(real)
        self.identity = self.encoder.identity
        self.query_embedder = embed_query
        self.vectors = np.concatenate([each.vectors.restore() for each in documents])
        spans = ((d.parsed.text, s) for d in documents for s in d.parsed.sentences)
        self.rows = {text[s["start"] : s["end"]]: row for row, (text, s) in enumerate(spans)}
        self.draw = np.random.default_rng(0)
        self.noise = self.draw.standard_normal((50_000, self.identity.width), np.float32)
        self.noise *= NOISE / self.identity.width**0.5

    def noisy(self, texts):
        rows = [
            self.rows.get(text) or zlib.crc32(text.encode()) % len(self.vectors) for text in texts
        ]
        return self.vectors[rows] + self.noise[self.draw.integers(len(self.noise), size=len(rows))]

    def encode_documents(self, documents):
        return [self.noisy(chunks) for chunks in documents]

    def encode_queries(self, queries):
        return self.encoder.encode_queries(queries)

    def embed_documents(self, texts):
        return self.noisy(texts).tolist()

    def embed_query(self, text):
        return self.query_embedder(text)


def grown_rows(real, sentences):
    draw = np.random.default_rng(0)
    long_enough = [d.parsed for d in _documents(real) if d.info.sentences >= SENTENCES_A_DOCUMENT]
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    for number in range(sentences // SENTENCES_A_DOCUMENT):
        parsed = long_enough[draw.integers(len(long_enough))]
        first = draw.integers(len(parsed.sentences) - SENTENCES_A_DOCUMENT + 1)
        run = parsed.sentences[first : first + SENTENCES_A_DOCUMENT]
        name = "".join(draw.choice(letters, 8)).capitalize()
        text = parsed.text[run["start"][0] : run["end"][-1]]
        yield {"id": str(number), "title": f"{parsed.title}: {name} {number}", "text": text}


def grown_index(real, sentences, folder):
    """An index grown from the index `real`, and the seconds that `add` took without encoding."""
    corpus = folder / f"{real.path.stem}-grown-{sentences}.jsonl"
    if not corpus.exists():
        with corpus.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(row) + "\n" for row in grown_rows(real, sentences))
    index = Index(corpus.with_suffix(".index"), sentence_model=Perturbed(real))
    return index, seconds(index.add, corpus, progress=False)
