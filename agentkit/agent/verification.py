"""Rechecks a saved answer against its sources as they are now."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from agentkit import sources
from agentkit.errors import SourceError
from agentkit.readable import ReadableIndex
from agentkit.results.answer import Answer, Citation, Source
from agentkit.results.passage import WHOLE_ID_PATTERN
from agentkit.sources.earlier import holds_earlier_quote, similar_passage
from agentkit.sources.paged.ocr import postponed
from agentkit.sources.text.markdown import blank_unseen

Status = Literal[
    "ok",
    "image",
    "changed",
    "gone",
    "wrong",
    "unreadable",
    "unverified",
    "unconfirmed",
    "unsupported",
    "contradicted",
]


@dataclass(frozen=True, slots=True)
class Finding:
    citation: Citation
    status: Status
    detail: str = ""

    @property
    def holds(self) -> bool:
        return self.status in ("ok", "image", "unconfirmed")


@dataclass(frozen=True, slots=True)
class _Current:
    parsed: sources.Parsed
    content_hash: str
    path: Path | None = None
    # Whether some pages were left without OCR, so that offsets mean nothing.
    is_partial: bool = False


def verify_answer(
    answer: Answer, *, root: Path | None = None, index: ReadableIndex | None = None, **reading: Any
) -> list[Finding]:
    """Recheck citations by reading the cited files again. No index or model is needed.

    Args:
        answer: From `Agent.ask` or `Answer.from_json`.
        root: Where the added folder or file is now, if it has moved.
        index: Supplies the documents that came from no file.
        **reading: Any `encoding`, `password` and `ocr_language` that indexing needed.

    Returns:
        A finding for each citation.
    """
    current: dict[str, _Current | str] = {}

    def findings_after(read: Callable[[str], _Current], names: Iterable[str]) -> list[Finding]:
        for name in names:
            try:
                current[name] = read(name)
            except SourceError as error:
                current[name] = f"The source is not readable: {str(error).rstrip('.')}."
        return [_recheck(citation, answer, current) for citation in answer.citations]

    def quickly(name: str) -> _Current:
        """OCR takes seconds a page, so only quoted pages get it."""
        quoted = {c.page for c in answer.citations if c.document == name and not c.image_only}
        with postponed(but=quoted) as unread:
            found = _read(name, answer.sources[name], root, index, reading)
        return replace(
            found, is_partial=bool(unread) or any(p.needs_ocr for p in found.parsed.pictures)
        )

    def wholly(name: str) -> _Current:
        """The documents may have been indexed with their hidden sheets and slides."""
        found = _read(name, answer.sources[name], root, index, {"hidden": True} | reading)
        quoted = {None, *(c.page for c in answer.citations if c.document == name)}
        unread = [each for each in found.parsed.pictures if each.needs_ocr and each.page in quoted]
        if not (unread and found.path):
            return found
        from agentkit.sources.pictures.pixels import PictureFile, read_pictures

        file, language = PictureFile(found.path, **reading), reading.get("ocr_language")
        return replace(found, parsed=read_pictures(found.parsed, file, unread, language))

    findings = findings_after(quickly, answer.sources)
    if doubted := {each.citation.document for each in findings if each.status == "wrong"}:
        both = zip(findings, findings_after(wholly, answer.sources.keys() & doubted), strict=True)
        findings = [new if old.status == "wrong" else old for old, new in both]
    listed = {citation.id for citation in answer.citations}
    quoted = " ".join(citation.quote for citation in answer.citations)
    return findings + [
        Finding(Citation(id=name), "wrong", "The text cites this id, but no citation has it.")
        for name in dict.fromkeys(re.findall(rf"\[({WHOLE_ID_PATTERN})\]", answer.text))
        if answer.citations and name not in listed and name not in quoted
    ]


def _read(
    name: str,
    source: Source,
    root: Path | None,
    index: ReadableIndex | None,
    reading: dict[str, Any],
) -> _Current:
    if source.path is None:
        if index is None:
            raise SourceError("it came from no file, so name the index that holds it")
        with index.read() as view:
            found = view.load([name])
        if not found:
            raise SourceError("the index no longer holds it")
        return _Current(found[0].parsed, found[0].info.content_hash)
    path = Path(source.path)
    if root is not None:
        inside = path.is_relative_to(source.root) and path != Path(source.root)
        path = (
            root
            if root.is_file()
            else root / (path.relative_to(source.root) if inside else path.name)
        )
    if not path.exists():
        raise SourceError(f"there is no file {path}")
    if not sources.is_corpus(path):
        parsed = sources.read_file(path, force_ocr=source.force_ocr, **reading)
        return _Current(parsed, sources.file_hash(path), path)
    mailbox = name.rpartition("/")[0]
    # A prefix may stand before the row's id, so several rows can fit the name.
    rows = [
        row
        for row in sources.read_many(path, mailbox, encoding=reading.get("encoding"))
        if isinstance(row, sources.Record) and name.endswith(row.id)
    ]
    if not rows:
        raise SourceError(f"{path} no longer has its row")
    row = max(rows, key=lambda row: (row.hash == source.content_hash, len(row.id)))
    return _Current(row.parse(), row.hash)


def _recheck(citation: Citation, answer: Answer, current: dict[str, _Current | str]) -> Finding:
    if citation.document is None or not (citation.verified or citation.image_only):
        return Finding(citation, "unverified", citation.problem or "")
    now = current.get(citation.document, "The answer does not record where the source is.")
    if isinstance(now, str):
        return Finding(citation, "unreadable", now)
    source = answer.sources[citation.document]
    unchanged = now.content_hash == source.content_hash
    if citation.image_only:
        if unchanged:
            return Finding(citation, "image", citation.problem or "")
        return Finding(citation, "changed", "The source has changed, and perhaps this image too.")
    in_place = _in_place(citation, now)
    present = in_place or _squeezed(citation.quote) in _squeezed(now.parsed.text)
    if unchanged and not present and source.reader != sources.VERSION and now.path:
        present = holds_earlier_quote(citation.quote, source.reader, now.path, now.parsed)
        settled = present or now.is_partial
        if not settled and (similar := similar_passage(citation.quote, now.parsed.text)):
            detail = f"An earlier release read this source. The passage now reads: {similar}"
            return Finding(citation, "wrong", detail)
    if unchanged and (in_place or (present and source.reader != sources.VERSION)):
        support = "unconfirmed" if citation.rules_only else citation.support
        if support in ("unconfirmed", "unsupported", "contradicted"):
            return Finding(citation, support, citation.remark)
        weak = "It was only the nearest thing found, and may not be the answer."
        return Finding(citation, "ok", weak if citation.weak else citation.remark)
    # What a partial reading calls wrong is checked again on a whole one.
    if unchanged or (now.is_partial and not in_place):
        return Finding(citation, "wrong", "The source is unchanged, but has no such quote there.")
    if not present:
        return Finding(citation, "gone", "The source has changed, and no longer holds the quote.")
    where = "in its place" if in_place else "at another place"
    return Finding(citation, "changed", f"The source has changed. It holds the quote {where}.")


def _in_place(citation: Citation, now: _Current) -> bool:
    text, pages = now.parsed.text, now.parsed.pages
    # Offsets depend on which pictures had been read.
    if citation.start is None or (now.parsed.pictures and not (citation.page and pages)):
        return citation.quote in text
    if citation.page and pages:
        start, end = pages[citation.page - 1] if 0 < citation.page <= len(pages) else (0, -1)
        if now.is_partial or now.parsed.pictures:
            return citation.quote in text[start : max(start, end)]
        if not start <= citation.start <= end:
            return False
    return text[citation.start : citation.end] == citation.quote


def _squeezed(text: str) -> str:
    """Without what the file readers of releases differ in: spacing, cell borders, comments."""
    return "".join(blank_unseen(text, Counter()).replace("|", "").split())
