"""Real pages with their float32 vectors, and indexes of any size grown from them."""

from functools import cache
from itertools import count, islice

import numpy as np
from measuring import seconds
from speed_samples import Sample

from agentkit.encoders.pages import load_page_encoder
from agentkit.encoders.presets import preset
from agentkit.encoders.protocol import ModelIdentity
from agentkit.encoders.sentences import load_sentence_encoder
from agentkit.evaluation.datasets import load_dataset
from agentkit.index import Index
from agentkit.scoring.quantization import unit
from agentkit.sources import read_file

NOISE = 0.015
DESCRIPTION = (
    "Beyond the real pages, a page joins the first half of one to the second half of another, in "
    "both text and vectors, with a little noise on the vectors."
)


class RealPages:
    """Encodes the set once, and keeps its vectors in the work folder."""

    def __init__(self, options):
        sample = Sample(options, options.paged_set, 20_000_000 * options.size)
        model = options.page_model or preset("cpu").page_model
        self.encoder = load_page_encoder(model, device=options.device)
        self.sentence_encoder = load_sentence_encoder(
            preset("cpu").sentence_model, device=options.device
        )
        questions = load_dataset(options.data / options.paged_set).questions[: options.questions]
        self.questions = [question.text for question in questions]
        self.queries = [unit(query) for query in self.encoder.encode_queries(self.questions)]
        saved = options.work / f"{sample.folder.name}-{self.encoder.identity.revision}.npz"
        if not saved.exists():
            self._encode(sample.files, saved)
        with np.load(saved) as arrays:
            self.vectors = np.split(arrays["rows"], arrays["ends"][:-1])
            self.texts, names = arrays["texts"].tolist(), arrays["names"]
        self.documents = [
            (name, np.flatnonzero(names == name).tolist()) for name in dict.fromkeys(names.tolist())
        ]

    def _encode(self, files, saved):
        found = []
        for path in files:
            parsed = read_file(path)
            texts = [parsed.text[start:end].strip() for start, end in parsed.pages]
            pages = zip(texts, self.encoder.encode_texts(texts), strict=True)
            found += [(path.name, text, unit(rows)) for text, rows in pages if len(rows) > 1]
        names, texts, pages = zip(*found, strict=True)
        ends = np.cumsum([len(page) for page in pages])
        np.savez(saved, rows=np.concatenate(pages), ends=ends, texts=texts, names=names)


class Grown:
    """`size` pages, and the encoders that replay their vectors. The real pages come first.

    Sentence vectors are random.
    """

    reads_images = False

    def __init__(self, real, size):
        self.real, self.identity = real, real.encoder.identity
        self.sentences = _RandomSentences(real.sentence_encoder)
        self.pages = list(islice(self._recipes(), size))
        self._by_text = {self._text(*page[2:]): page[2:] for page in self.pages}
        self._query = cache(lambda query: real.encoder.encode_queries([query])[0])

    def _recipes(self):
        random = np.random.default_rng(0)
        for copy in count():
            for name, pages in self.real.documents:
                for page in pages:
                    other = int(random.integers(len(self.real.texts))) if copy else page
                    yield {"source": f"{copy}/{name}"}, page - pages[0], page, other

    def _text(self, first, second):
        head, tail = self.real.texts[first], self.real.texts[second]
        return head[: len(head) // 2] + tail[len(tail) // 2 :]

    def vectors(self, first, second):
        head, tail = self.real.vectors[first], self.real.vectors[second]
        if first == second:
            return head
        rows = np.concatenate([head[: len(head) // 2], tail[len(tail) // 2 :]])
        rows += NOISE * np.random.default_rng([first, second]).standard_normal(rows.shape, "f")
        return unit(rows)

    def floats(self):
        return [self.vectors(*page[2:]) for page in self.pages]

    def encode_texts(self, texts):
        return [self.vectors(*self._by_text[text.strip()]) for text in texts]

    def encode_images(self, images):
        raise TypeError("Grown pages have no images.")

    def encode_queries(self, queries):
        return [self._query(query) for query in queries]

    def documents(self):
        from langchain_core.documents import Document

        return [
            Document(self._text(first, second), metadata={**metadata, "page": number})
            for metadata, number, first, second in self.pages
        ]

    def open(self, documents, folder):
        """A new index of the documents, and the seconds that took."""
        index = Index(folder, sentence_model=self.sentences, page_model=self)
        taken = seconds(index.add, documents, progress=False)
        if index.info().pages != len(documents):
            raise SystemExit("Some pages were not indexed.")
        return index, taken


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
