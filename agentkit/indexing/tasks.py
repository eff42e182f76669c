"""What has to be done for one document, and how it is described once that is done."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from typing import Any

from agentkit import sources
from agentkit.indexing.candidates import Candidate
from agentkit.indexing.extraction import ReadOptions
from agentkit.results.documents import DocumentInfo
from agentkit.scoring import keywords
from agentkit.sources.formats import file_type
from agentkit.store.protocol import FORCED_OCR, SENTENCES, TEXT

_MAY_HIDE = (".xlsx", ".xlsm", ".xls", ".ods", ".pptx", ".ppt", ".odp", ".eml", ".msg")


@dataclass(frozen=True, slots=True)
class ReadTask:
    """A document to read. `info` lacks only what reading tells; `stored` is what it replaces."""

    info: DocumentInfo
    stored: DocumentInfo | None
    content: Path | sources.Record
    size: int
    reading: ReadOptions


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskTemplate:
    """The source, labels and read options from which tasks are made. Files may share one."""

    root: str
    prefix: str
    labels: Mapping[str, Any]
    reading: ReadOptions
    sentence_version: str | None

    def labels_of(self, candidate: Candidate) -> dict[str, Any]:
        """The program's labels win, so that a row cannot claim another customer."""
        return {**candidate.metadata, **self.labels}

    def redescribed(self, candidate: Candidate, stored: DocumentInfo) -> DocumentInfo:
        """The stored document's info, updated with its current source and labels."""
        now = self._description(candidate)
        now["facts"] = {**stored.facts, **candidate.facts}
        same = attrgetter(*now)(stored) == tuple(now.values())
        return stored if same else replace(stored, **now)

    def is_up_to_date(self, candidate: Candidate, stored: DocumentInfo) -> bool:
        """Whether reading the candidate would give what is stored."""
        return (
            stored.content_hash == candidate.content_hash
            and self._stages(candidate).items() <= stored.stages.items()
            and not (self.reading.split and stored.sentences and not stored.pages)
        )

    def task(self, candidate: Candidate, stored: DocumentInfo | None) -> ReadTask:
        content = candidate.record or candidate.path or candidate.upload
        assert content is not None
        info = DocumentInfo(
            id=candidate.id,
            title="",
            content_hash=candidate.content_hash,
            characters=0,
            sentences=0,
            pages=0,
            stages=self._stages(candidate),
            **self._description(candidate),
        )
        name = "" if candidate.record else candidate.id.removeprefix(self.prefix)
        return ReadTask(info, stored, content, candidate.size, replace(self.reading, name=name))

    def _description(self, candidate: Candidate) -> dict[str, Any]:
        """What can change while the text stays the same."""
        return {
            "root": self.root,
            "prefix": self.prefix,
            "path": None if candidate.path is None else str(candidate.path),
            "upload": candidate.upload and candidate.upload.name,
            "metadata": self.labels_of(candidate),
            "facts": candidate.facts,
            "stamp": candidate.stamp,
            "parts": candidate.record.parts if candidate.record else (),
        }

    def _stages(self, candidate: Candidate) -> dict[str, str]:
        """The versions with which the text and sentence stages would be made now."""
        options: list[object] = [sources.VERSION, keywords.VERSION]
        path, reading = candidate.path or candidate.upload, self.reading
        if path and not candidate.record and (reading.ocr_language or reading.encoding):
            options.append(
                reading.ocr_language if sources.has_page_images(path) else reading.encoding
            )
        if path is not None and reading.hidden and file_type(path) in _MAY_HIDE:
            options.append("hidden")
        if path is not None and reading.force_ocr and file_type(path) == ".pdf":
            options.append(FORCED_OCR)
        stages = {TEXT: " ".join(str(option) for option in options if option)}
        if self.sentence_version is not None:
            stages[SENTENCES] = self.sentence_version
        return stages
