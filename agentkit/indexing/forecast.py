"""How long a plan will take, from a sample of its files. No model is loaded or called."""

import logging
from collections import defaultdict
from pathlib import Path

from agentkit.encoders.loading import is_downloaded
from agentkit.indexing.extraction import Extraction
from agentkit.indexing.page_stage import lacking_pages
from agentkit.indexing.picture_stage import lacking_pictures
from agentkit.indexing.plan import Plan
from agentkit.indexing.request import AddRequest
from agentkit.indexing.settings import IndexSettings
from agentkit.indexing.tasks import ReadTask
from agentkit.indexing.workers import extract_all
from agentkit.sources.formats import file_type

_SAMPLED_FILES = 5
# Seconds for a million characters, and for a scanned page, on two cores with small models.
_READING, _SENTENCES, _PAGES, _OCR = 1.0, 10.0, 60.0, 2.0
# Seconds for a picture's words, and for its vector.
_PICTURE_WORDS, _PICTURE_VECTOR = 0.3, 0.2
# The default image model's 813 MB at 10 MB a second, and its conversion.
_IMAGE_MODEL_SECONDS = 100.0


def expected_seconds(plan: Plan, settings: IndexSettings, request: AddRequest) -> float:
    """The time for text, scans, pages and pictures. A download that it includes is logged."""
    pages, has_vectors = request.pages, settings.picture_model is not None
    text_rate = (_READING + _SENTENCES * bool(settings.sentence_model)) / 1e6
    page_rate = _PAGES * bool(settings.page_model and pages is not False) / 1e6
    if settings.page_model == f"words:{settings.sentence_model}":
        # They come out of the pass that makes the sentence vectors, or else take one like it.
        page_rate, later_rate = 0.0, _SENTENCES * bool(page_rate) / 1e6
    else:
        later_rate = page_rate
    by_type: dict[str, list[ReadTask]] = defaultdict(list)
    for task in plan.tasks:
        if isinstance(task.content, Path):
            by_type[file_type(task.content)].append(task)
    seconds, rest = 0.0, sum(plan.sizes.values())
    unfinished = lacking_pictures(plan.current.values(), vectors=has_vectors)
    pictures = float(sum(info.pictures for info in unfinished))
    for tasks in by_type.values():
        # A sample stratified by size: the middle file of each stratum.
        tasks.sort(key=lambda task: task.size)
        step = -(-len(tasks) // _SAMPLED_FILES)
        bands = [tasks[first : first + step] for first in range(0, len(tasks), step)]
        sample = [band[len(band) // 2] for band in bands]
        results = [*extract_all(sample, sum(task.size for task in sample), lambda *pages: None)]
        for band, (task, read) in zip(bands, results, strict=True):
            rest -= (size := sum(each.size for each in band))
            if isinstance(read, Extraction):
                rate = text_rate + page_rate * bool(read.parsed.pages)
                own = len(read.parsed.text) * rate + read.scanned_pages * _OCR
                seconds += own * size / max(task.size, 1)
                pictures += len(read.parsed.pictures) * size / max(task.size, 1)
    if pictures and request.pictures and settings.pictures:
        seconds += pictures * (_PICTURE_WORDS + _PICTURE_VECTOR * has_vectors)
        if (model := settings.picture_model) and not is_downloaded(model):
            seconds += _IMAGE_MODEL_SECONDS
            message = "The pictures would need the model %s, which is not downloaded yet."
            logging.getLogger("agentkit").warning(message, model)
    unencoded = sum(info.characters for info in lacking_pages(plan.current.values()))
    return seconds + rest * (text_rate + page_rate * bool(pages)) + unencoded * later_rate
