"""How long a plan will take, from a sample of its files. No model is loaded or called."""

from collections import defaultdict
from pathlib import Path

from agentkit.indexing.extraction import Extraction
from agentkit.indexing.page_stage import lacking_pages
from agentkit.indexing.plan import Plan
from agentkit.indexing.settings import IndexSettings
from agentkit.indexing.tasks import ReadTask
from agentkit.indexing.workers import extract_all
from agentkit.sources.formats import file_type

_SAMPLED_FILES = 5
# Seconds for a million characters, and for a scanned page, on two cores with small models.
_READING, _SENTENCES, _PAGES, _OCR = 1.0, 10.0, 60.0, 2.0


def expected_seconds(plan: Plan, settings: IndexSettings, *, pages: bool | None) -> float:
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
    unencoded = sum(info.characters for info in lacking_pages(plan.current.values()))
    return seconds + rest * (text_rate + page_rate * bool(pages)) + unencoded * later_rate
