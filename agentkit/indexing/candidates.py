"""Lists what a source holds now, without parsing any of it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agentkit import sources
from agentkit.errors import SourceError, UsageError
from agentkit.indexing.registry import AddedPath
from agentkit.indexing.request import plain_metadata
from agentkit.indexing.stamps import content_hash, file_status, stamp_of
from agentkit.results import facts
from agentkit.results.documents import AddReport, DocumentInfo
from agentkit.sources.formats import OLD_OFFICE, is_optional


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidate:
    """A document as its source has it: a whole file, or else a `record`."""

    id: str
    path: Path | None
    content_hash: str
    # Where it comes from, in words.
    origin: str
    # Its bytes or characters, by which the work is estimated.
    size: int
    stamp: str = ""
    facts: Mapping[str, Any] = field(default_factory=dict)
    # The record's own metadata.
    metadata: Mapping[str, Any] = field(default_factory=dict)
    record: sources.Record | None = None
    # The temporary file of one that was added from memory.
    upload: Path | None = None
    # The text encoding that an upload declares.
    encoding: str | None = None


def list_files(source: AddedPath, report: AddReport) -> sources.Walk:
    """A source's files. What is skipped or cannot be listed goes into the report."""
    if not source.root.is_dir():
        return sources.Walk([source.root] if source.root.exists() else [])
    found = sources.walk(source.root, source.choice)
    for kind, count in found.skipped.items():
        report.skipped[kind] = report.skipped.get(kind, 0) + count
    report.advice += [advice for advice in _advice(source, found) if advice not in report.advice]
    for folder, reason in found.unreadable.items():
        report.fail(f"{source.prefix}{source.name_of(folder)}/", reason)
    return found


def _advice(source: AddedPath, found: sources.Walk) -> Iterator[str]:
    kinds = sorted(found.skipped)
    if optional := [f"*{kind}" for kind in kinds if is_optional(Path(f"a{kind}"))]:
        patterns = ", ".join(map(repr, [*(source.include or ["*"]), *optional]))
        yield f"To take in code, logs and data files too, give `include` the patterns {patterns}."
    if old := [kind for kind in kinds if kind in OLD_OFFICE]:
        yield f"Install LibreOffice to read {', '.join(old)} files."


def file_candidate(document: str, path: Path, known: DocumentInfo | None) -> Candidate:
    if document.encode(errors="replace").decode() != document:
        raise SourceError("its name is not valid Unicode; rename it")
    status = file_status(path)
    stamp = stamp_of(status)
    return Candidate(
        id=document,
        path=path,
        content_hash=content_hash(path, stamp, known),
        origin=str(path),
        size=status.st_size,
        stamp=stamp,
        facts={facts.MODIFIED: facts.modified(status.st_mtime)},
    )


def record_candidates(
    records: Iterable[sources.Record | sources.Rejected],
    prefix: str,
    path: Path | None,
    report: AddReport,
) -> Iterator[Candidate]:
    for record in records:
        document = prefix + record.id
        if isinstance(record, sources.Rejected):
            report.fail(document, record.reason)
            continue
        try:
            own = plain_metadata(record.metadata) if record.metadata else {}
        except UsageError as error:
            report.fail(document, str(error))
            continue
        yield Candidate(
            id=document,
            path=path,
            content_hash=record.hash,
            metadata=own,
            origin=record.origin if path is None else f"{path} {record.origin}",
            size=len(record.text),
            record=record,
        )
