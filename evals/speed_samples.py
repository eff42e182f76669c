"""Small samples of the labelled sets, and the quality that stands beside each time."""

import random
import shutil

import numpy as np

from agentkit import Index
from agentkit.evaluation.datasets import load_dataset
from agentkit.evaluation.metrics import recall_at, sufficient


class Sample:
    """Random files of a set, copied until they reach `size` bytes, and the questions about them."""

    def __init__(self, options, name, size):
        files = sorted((options.data / name / "corpus").iterdir())
        random.Random(0).shuffle(files)
        ends = np.cumsum([path.stat().st_size for path in files])
        files = files[: np.searchsorted(ends, size) + 1]
        self.folder = options.work / f"{name}-{len(files)}"
        self.files = [self.folder / path.name for path in files]
        self.folder.mkdir(exist_ok=True)
        for source, copy in zip(files, self.files, strict=True):
            if not copy.exists():
                shutil.copy2(source, copy)
        names = {path.name for path in files}
        asked = load_dataset(options.data / name).questions
        asked = [q for q in asked if q.documents and names.issuperset(q.documents)]
        self.questions = random.Random(0).sample(asked, min(len(asked), options.questions))
        self.texts = [question.text for question in self.questions]
        self.description = f"{len(files)} files of {name}, with {len(self.questions)} questions"
        self._device = options.device

    def index(self):
        """An index of the files with the default preset, kept from one run to the next."""
        index = Index(self.folder.with_suffix(".index"), device=self._device)
        index.add(self.folder, progress=False)
        return index

    def sufficient(self, results):
        scores = [sufficient(*pair) for pair in zip(self.questions, results, strict=True)]
        return f"Sufficient {100 * np.mean([score for score in scores if score is not None]):.0f}"

    def recall(self, search_pages):
        """`search_pages` gives a question's ten best pages, each as its document and number."""
        scores = [
            recall_at({(p.document, p.page): 1 for p in q.pages}, search_pages(q.text), 10)
            for q in self.questions
            if q.pages
        ]
        return f"page recall@10 {100 * np.mean(scores):.0f}"


def text_sample(options):
    return Sample(options, options.set, 500_000 * options.size)


def pdf_sample(options):
    return Sample(options, options.paged_set, 3_000_000 * options.size)


def pages_of(index, mode=None):
    options = {"mode": mode} if mode else {}
    return lambda text: [(h.document, h.page) for h in index.search_pages(text, k=10, **options)]
