"""Batches for the late-interaction recipe: queries, passages and page images of one set."""

import random
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any

from agentkit import sources
from agentkit.encoders.pages.multi_vector import MultiVectorPages
from agentkit.encoders.parts import MAX_PIXELS, page_sized
from agentkit.scoring.words import word_spans
from agentkit.training.data import TrainingSet
from agentkit.training.settings import StudentSettings

# The assumed tokens of an input: ColBERT pads a query to 32, and a page has many patches.
_QUERY_TOKENS = 32
_IMAGE_TOKENS = 1024
_QUERY_WORDS = (4, 24)
# Real questions are few, so most queries are stretches of the documents' sentences.
_QUESTION_SHARE = 0.25


@dataclass(frozen=True, slots=True)
class Inputs:
    """Inputs of one kind (query, text or image), and their share of the batch's loss."""

    kind: str
    items: list[Any]
    share: float


class Sampler:
    """Samples queries, passages and page images from one set, by their documents' length."""

    def __init__(
        self, data: TrainingSet, teacher: MultiVectorPages, settings: StudentSettings
    ) -> None:
        self._data, self._teacher, self._settings = data, teacher, settings
        self._windows = lru_cache(maxsize=256)(teacher.windows)
        self._written = [each for each in data.documents.values() if len(each.sentences)]
        self._lengths = list(accumulate(len(each.text) for each in self._written))
        self._pages = [
            (file, page + 1)
            for id_, file in data.files.items()
            for page in range(len(data.documents[id_].pages))
            if teacher.reads_images
        ]

    def draw(self, rng: random.Random) -> list[Inputs]:
        """Queries beside passages or, half of the time where there are any, page images."""
        tokens = self._settings.batch_tokens
        share = self._settings.query_share if self._written else 0
        batch = []
        if share:
            count = max(round(share * tokens / _QUERY_TOKENS), 1)
            batch.append(Inputs("query", [self._query(rng) for _ in range(count)], share))
        if share < 1:
            room = (1 - share) * tokens
            if self._pages and (not self._written or rng.random() < 0.5):
                batch.append(Inputs("image", self._images(room, rng), 1 - share))
            else:
                batch.append(Inputs("text", self._passages(room, rng), 1 - share))
        return batch

    def _query(self, rng: random.Random) -> dict[str, str]:
        if self._data.questions and rng.random() < _QUESTION_SHARE:
            text = rng.choice(self._data.questions).text
        else:
            [document] = rng.choices(self._written, cum_weights=self._lengths)
            sentence = document.sentences[rng.randrange(len(document.sentences))]
            text = document.text[sentence["start"] : sentence["end"]]
            words, count = word_spans(text), rng.randint(*_QUERY_WORDS)
            if len(words) > count:
                first = rng.randint(0, len(words) - count)
                text = text[words[first][0] : words[first + count - 1][1]]
        windows = self._teacher.windows(text, "query")
        return {"text": rng.choice(windows)[0] if windows else ""}

    def _passages(self, room: float, rng: random.Random) -> list[dict[str, str]]:
        passages: list[dict[str, str]] = []
        longest = 1
        # Passages are padded to the longest, and the last may overshoot by half.
        while not passages or (len(passages) + 0.5) * longest < room:
            [document] = rng.choices(self._written, cum_weights=self._lengths)
            text, size = rng.choice(self._windows(document.text) or [("", 0)])
            passages.append({"text": text})
            longest = max(longest, size)
        return passages

    def _images(self, room: float, rng: random.Random) -> list[Any]:
        pages = rng.choices(self._pages, k=max(round(room / _IMAGE_TOKENS), 1))
        return [
            page_sized(image)
            for file, page in pages
            for image in sources.render_pages(file, [page], max_pixels=MAX_PIXELS)
        ]
