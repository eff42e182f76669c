"""Recognises files and folders that have moved, so that their documents and labels follow them."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from agentkit import sources
from agentkit.indexing.candidates import Candidate
from agentkit.indexing.registry import Registry, Source, related
from agentkit.indexing.spelling import as_on_disk
from agentkit.indexing.stamps import is_same_file
from agentkit.results.documents import DocumentInfo
from agentkit.store.protocol import Writer


class Sighting(NamedTuple):
    """A document as it was found, without its text, and the stored one that has its id."""

    id: str
    path: Path
    content_hash: str
    stamp: str
    stored: DocumentInfo | None
    clashes: bool
    # Its file and its hash, as a stored document's `path` and `content_hash` would have them.
    version: tuple[str, str]

    @classmethod
    def of(cls, found: Candidate, stored: DocumentInfo | None, *, clashes: bool) -> "Sighting":
        # Empty files are all alike, which shows nothing.
        content_hash = found.content_hash if found.size else ""
        path = found.path or Path()
        version = str(path), found.content_hash
        return cls(found.id, path, content_hash, found.stamp, stored, clashes, version)

    def is_file_of(self, info: DocumentInfo) -> bool:
        return self.content_hash == info.content_hash and is_same_file(self.stamp, info.stamp)


class Holdings:
    """The stored documents, as they will be once the moves that were found are recorded."""

    def __init__(self, registry: Registry, writer: Writer) -> None:
        self.registry, self._writer = registry, writer
        self.moved: dict[str, DocumentInfo] = {}
        self.followed: set[Path] = set()
        self._listing = cache(lambda folder: set(os.listdir(folder)))  # noqa: PTH208

    def is_gone(self, path: Path | str | None) -> bool:
        """A change of letter case is a move too, even where the old name still opens the file."""
        path = Path(path or "")
        return not os.path.lexists(path) or as_on_disk(path, self._listing) != path

    def lookup(self, documents: Sequence[str]) -> dict[str, DocumentInfo]:
        found = self._writer.lookup(documents) if documents else {}
        return {document: self.moved.get(document, info) for document, info in found.items()}

    def near(self, source: Source) -> dict[str, DocumentInfo]:
        """The documents made of the files in a source, by itself or by a source related to it."""
        root = source.root
        nested = [*self.registry.around(root), *self.registry.below(root)]
        nested = [each for each in nested if related(each.prefix, source.prefix)]
        if root.is_file() and not sources.is_corpus(root):
            found = self.lookup([each.id_start(root) for each in nested])
        else:
            found = {}
            for each in nested:
                found |= self._writer.from_source(str(each.root), each.prefix)
        found |= self.moved
        return {document: info for document, info in found.items() if source.contains(info.path)}

    def move(self, old: Path, new: Path, prefix: str, *, documents: bool = True) -> None:
        """Without `documents`, the new place gets only the old one's labels and options."""
        self.followed.add(old)
        for info in self.near(Source(root=old, prefix=prefix)).values() if documents else ():
            # What a folder around the old place has made of it is still that folder's.
            if Path(info.root).is_relative_to(old):
                root, path = (
                    str(new / Path(p or "").relative_to(old)) for p in (info.root, info.path)
                )
                self.moved[info.id] = replace(info, root=root, path=path)
        self.registry.copy(old, new, prefix)


def find_moves(
    source: Source,
    near: Mapping[str, DocumentInfo],
    sightings: Sequence[Sighting],
    holdings: Holdings,
) -> list[tuple[Path, Path]]:
    """Each is an old place and the new one."""
    found = [*_moved_here(source, sightings, holdings)][:1]
    return found or [*_moved_within(source, near, sightings, holdings)]


def _moved_here(
    source: Source, sightings: Sequence[Sighting], holdings: Holdings
) -> Iterator[tuple[Path, Path]]:
    """The source itself, if it has the ids of one whose files are gone, and is much like it."""
    clashes: dict[Path, list[tuple[Sighting, DocumentInfo]]] = defaultdict(list)
    for each in sightings:
        if each.clashes and each.stored and each.stored.path:
            if not holdings.is_gone(each.stored.path):
                continue
            within = each.path.relative_to(source.root)
            if old := _less(Path(each.stored.path), within):
                clashes[old].append((each, each.stored))
    for old, pairs in clashes.items():
        before = Source(root=old, prefix=source.prefix)
        held = [info for info in holdings.near(before).values() if before.would_give(info)]
        if not all(holdings.is_gone(info.path) for info in held):
            continue
        seen = {each.id for each in sightings} | {each.content_hash for each in sightings}
        alike = sum(info.id in seen or info.content_hash in seen for info in held)
        copied = any(each.content_hash == info.content_hash for each, info in pairs)
        # Two customers' folders can be alike too, so other labels call for the very same file.
        agreed = holdings.registry.labels_at(before) == holdings.registry.labels_at(source)
        if 2 * alike >= min(len(held), len(sightings)) and (
            (agreed and (copied or alike > 1)) or any(each.is_file_of(info) for each, info in pairs)
        ):
            # A source around it may have moved with it.
            for outer in [*holdings.registry.around(old), before]:
                new = _less(source.root, old.relative_to(outer.root))
                left = outer.root == old or holdings.is_gone(outer.root)
                if new and left and outer.root not in holdings.followed:
                    yield outer.root, new


def _moved_within(
    source: Source,
    near: Mapping[str, DocumentInfo],
    sightings: Sequence[Sighting],
    holdings: Holdings,
) -> Iterator[tuple[Path, Path]]:
    """Files and subfolders with labels of their own, which a new name must not strip.

    Something else may have the old name by now, as when last year's file is put aside.
    """
    arrived: dict[str, list[Sighting]] = defaultdict(list)
    for each in sightings:
        stored = each.stored
        if each.content_hash and not (
            stored and (stored.path, stored.content_hash) == each.version
        ):
            arrived[each.content_hash].append(each)
    alike = (Path(info.path or "") for info in near.values() if info.content_hash in arrived)
    origins = {
        old.root: old
        for path in alike
        for old in holdings.registry.around(path)
        if old.is_labelled_inside(source) and old.root not in holdings.followed
    }
    seen = {(str(each.path), each.content_hash) for each in sightings} if origins else set()
    for old in origins.values():
        held = [info for info in near.values() if old.contains(info.path)]
        if any((info.path, info.content_hash) in seen for info in held):
            continue
        places: dict[Path, list[tuple[Sighting, DocumentInfo]]] = defaultdict(list)
        for info in held:
            for each in arrived.get(info.content_hash, ()):
                new = _less(each.path, Path(info.path or "").relative_to(old.root))
                if new and source.root in new.parents:
                    places[new].append((each, info))
        for new, pairs in places.items():
            # A subfolder that was only emptied into another has not become that one.
            used = (Path(info.path or "").is_relative_to(new) for info in near.values())
            if not holdings.is_gone(old.root) and any(used):
                continue
            whole = new.is_file() or len({info.id for _, info in pairs}) == len(held)
            if whole or any(each.is_file_of(info) for each, info in pairs):
                yield old.root, new


def _less(path: Path, tail: Path) -> Path | None:
    """The path without its last parts, if they are those of `tail`."""
    kept = len(path.parts) - len(tail.parts)
    return Path(*path.parts[:kept]) if kept > 0 and path.parts[kept:] == tail.parts else None
