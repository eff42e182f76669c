"""Decides whether a LangChain Document with a stored id is an edit, a continuation or a clash."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import Any

from agentkit.errors import SourceError
from agentkit.indexing.candidates import Candidate
from agentkit.indexing.request import AddRequest
from agentkit.results.documents import AddReport, DocumentInfo
from agentkit.sources.records import POSITIONS, Chunk, Rejected, chunks_of, with_chunks
from agentkit.store.protocol import View

# Metadata that loaders add. It changes when the file is edited, and is no access label.
_DESCRIPTIVE = {"title", "total_pages", "creationdate", "moddate", "last_modified", "producer"}
_SENTENCE_END = re.compile(r"[.!?。]\s*|\n")
# A shorter text may be a substring of another by chance.
_TELLING_CHARACTERS = 40
_WAYS_OUT = "give it an `id` or a `prefix` of its own, or pass replace=True to replace that one"


class _Relation(Enum):
    HELD = auto()
    REVISED = auto()
    FURTHER = auto()


def continued(
    candidate: Candidate, stored: DocumentInfo, request: AddRequest, view: View, report: AddReport
) -> Candidate:
    """What is to be stored under the id. Raises `SourceError` where that is not clear."""
    record, labels = candidate.record, request.metadata or {}
    assert record is not None
    same_text = candidate.content_hash == stored.content_hash
    differing = _differing(stored.metadata, {**candidate.metadata, **labels}, labels)
    if same_text and record.identified:
        # This is how a Document is relabelled, but a plain update must not strip a label.
        given = request.metadata is not None
        differing = [key for key in differing if not given and key not in candidate.metadata]
    if differing:
        raise SourceError(
            f"a Document with the same id but another {differing[0]!r} is kept; {_WAYS_OUT}"
        )
    if same_text or record.identified:
        return candidate

    [held] = view.load([stored.id])
    old = chunks_of(held.parsed.text, held.parsed.pages, stored.parts)
    new = chunks_of(record.text, record.pages, record.parts)
    chunks, remark = _combined(old, new)
    if remark:
        report.notes[candidate.id] = [remark]
    if chunks is new:
        return candidate
    if unshared := [key for key in labels if key not in stored.metadata]:
        raise SourceError(f"earlier Documents of this source have no {unshared[0]!r}; {_WAYS_OUT}")
    whole = with_chunks(record, chunks)
    if isinstance(whole, Rejected):
        raise SourceError(whole.reason)
    metadata = {k: v for k, v in stored.metadata.items() if candidate.metadata.get(k) == v}
    return replace(
        candidate, record=whole, content_hash=whole.hash, size=len(whole.text), metadata=metadata
    )


def _differing(
    stored: Mapping[str, Any], new: Mapping[str, Any], labels: Mapping[str, Any]
) -> list[str]:
    return [
        key
        for key, value in stored.items()
        if new.get(key) != value and (key in labels or key.lower() not in _DESCRIPTIVE | POSITIONS)
    ]


def _combined(old: list[Chunk], new: list[Chunk]) -> tuple[list[Chunk], str]:
    """The chunks that the source has now, and any warning for the report."""
    paged = all(chunk.page for chunk in old + new)
    placed = all(chunk.offset is not None for chunk in old + new)

    def place(chunk: Chunk) -> tuple[int, int, int]:
        return chunk.page * paged, chunk.row, (chunk.offset or 0) * placed

    before: dict[tuple[int, int, int], list[str]] = defaultdict(list)
    now = before.copy()
    for chunks, texts in ((old, before), (new, now)):
        for chunk in chunks:
            texts[place(chunk)].append(chunk.text)
    first, last = min(now), max(now)
    # Without offsets, a batch can continue the page or row at which the last one stopped.
    may_go_on = None if placed or first != max(before) else first
    relations = {
        at: _relation(before[at], now[at], may_go_on=at == may_go_on) for at in now if at in before
    }
    if _Relation.REVISED not in relations.values():
        added = [chunk for chunk in new if relations.get(place(chunk)) != _Relation.HELD]
        sure = added and _Relation.FURTHER not in relations.values()
        remark = "the Documents of earlier calls are kept; pass replace=True to drop them"
        return sorted(old + added, key=place), "" if sure else remark
    if first <= min(before):
        return new, "it is a new version, and replaces the Documents of earlier calls"
    # An edit shifts the offsets after it, so all that lies between the new chunks goes.
    touched = {at[:2] for at in now}
    kept = [c for c in old if not (place(c)[:2] in touched and first <= place(c) <= last)]
    return sorted(kept + new, key=place), ""


def _relation(old: Sequence[str], new: Sequence[str], *, may_go_on: bool) -> _Relation:
    if not may_go_on:
        return _Relation.HELD if set(new) <= set(old) else _Relation.REVISED
    known, whole = set(old), "\n\n".join(old)
    held = [text in known or (len(text) >= _TELLING_CHARACTERS and text in whole) for text in new]
    if all(held):
        return _Relation.HELD
    sentences, kept = (set(_SENTENCE_END.split("\n".join(texts))) for texts in (old, new))
    if 2 * sum(map(len, sentences & kept)) >= sum(map(len, sentences)):
        return _Relation.REVISED
    if len(old) == len(new) == 1:
        words, others = set(old[0].split()), set(new[0].split())
        if 2 * len(words & others) >= max(len(words), len(others)):
            return _Relation.REVISED
    elif not any(held):
        return _Relation.FURTHER
    raise SourceError(
        "it may be a new version of an earlier Document with this source, or more of it; pass "
        "replace=True for the first, or split with add_start_index=True for the second"
    )
