"""Reads a plan's documents in rounds: all text first, then scans, and what changed meanwhile."""

from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from agentkit.errors import SourceError
from agentkit.indexing.candidates import file_candidate
from agentkit.indexing.extraction import Extracted, Extraction
from agentkit.indexing.plan import CHANGED_TO_LABELLED, Plan
from agentkit.indexing.progress import Listener, PagesRead
from agentkit.indexing.stamps import was_touched
from agentkit.indexing.tasks import ReadTask
from agentkit.indexing.workers import extract_all
from agentkit.store.protocol import TEXT

_MOST_ROUNDS = 4
# Text that is stored ahead of its scans is encoded twice, which must cost little beside the OCR.
_TEXT_PAGES_A_SCAN = 10


@dataclass(slots=True)
class Round:
    """`results` gives None for a document that is left to a later round."""

    number: int
    tasks: Iterable[ReadTask]
    count: int
    size: int
    listener: Listener | None
    labelled_hashes: Collection[str]
    # Each with the number of its pages that need OCR.
    later: list[tuple[int, ReadTask]] = field(default_factory=list)

    def results(self) -> Generator[tuple[ReadTask, Extracted | None], None, None]:
        with closing(extract_all(self.tasks, self.size, PagesRead(self.listener))) as results:
            for task, result in results:
                yield self._checked(task, result)

    def _checked(self, task: ReadTask, result: Extracted) -> tuple[ReadTask, Extracted | None]:
        try:
            edited = _edited(task)
        except SourceError as error:
            return _withdrawn(task), str(error)
        if edited is not None:
            now = edited.info.content_hash
            if now != task.info.content_hash and now in self.labelled_hashes:
                return edited, CHANGED_TO_LABELLED
            if self.number == _MOST_ROUNDS:
                return edited, "it kept changing while it was read"
            self.later.append((0, edited))
            return task, None
        if not isinstance(result, Extraction) or not result.scanned_pages:
            return task, result
        self.later.append((result.scanned_pages, task))
        stored, info, parsed = task.stored, task.info, result.parsed
        if (
            not len(parsed.sentences)
            or len(parsed.pages) > _TEXT_PAGES_A_SCAN * result.scanned_pages
            or (stored is not None and stored.content_hash == info.content_hash)
        ):
            return task, None
        # Under another version, so that an `add` that is cut off here still reads the scans.
        stages = {**info.stages, TEXT: f"{info.stages[TEXT]} before OCR"}
        early = result._replace(parsed=replace(parsed, notes=()))
        return replace(task, info=replace(info, stages=stages)), early


def rounds(plan: Plan, listener: Listener | None) -> Iterator[Round]:
    """Each round's results must be stored before the next is asked for."""
    size = sum(plan.sizes.values())
    current = Round(1, plan.stream(), len(plan.sizes), size, listener, plan.labelled_hashes)
    while current.count:
        yield current
        tasks = [
            replace(
                task,
                stored=plan.current.get(task.info.id, task.stored),
                reading=replace(task.reading, ocr=True),
            )
            for _, task in sorted(current.later, key=lambda pair: pair[0])
        ]
        size = sum(task.size for task in tasks)
        current = Round(current.number + 1, tasks, len(tasks), size, listener, plan.labelled_hashes)


def _withdrawn(task: ReadTask) -> ReadTask:
    """Failing it removes whatever is stored under its id."""
    return replace(task, info=replace(task.info, content_hash=""))


def _edited(task: ReadTask) -> ReadTask | None:
    """A new task, if the file changed while it was being read."""
    if not isinstance(task.content, Path) or task.info.upload:
        return None
    info = task.info
    now = file_candidate(info.id, task.content, info)
    if now.content_hash == info.content_hash and not was_touched(now.stamp, info.stamp):
        return None
    info = replace(info, content_hash=now.content_hash, stamp=now.stamp, facts=now.facts)
    return replace(task, info=info, size=now.size)
