"""The files and folders that were added, and the labels that they give.

The rule: labels belong to the path that they were given to. A file has the labels of every added
path around it, and where two disagree the inner one wins. A prefix can keep copies apart: the same
path under another prefix has its own labels, and so have "acme/" and "zenith/" wherever they lie.
"""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from agentkit.indexing.shelves import Shelves
from agentkit.indexing.spelling import as_on_disk
from agentkit.results.documents import DocumentInfo
from agentkit.sources.folders import FileChoice
from agentkit.sources.formats import file_type, is_corpus
from agentkit.store.codec import source_key
from agentkit.store.protocol import View, Writer

_LINKS_RECORD = "links"
# Earlier releases list every source here. Where it is empty, they work the list out afresh.
_OLD_LIST_RECORD = "sources"


@dataclass(frozen=True, kw_only=True)
class Source:
    """A file or folder with a prefix, and the options that it remembers."""

    root: Path
    prefix: str
    metadata: Mapping[str, Any] | None = None
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    hidden: bool | None = None
    force_ocr: bool | None = None
    encoding: str | None = None
    # Whether documents without pages are cut into page-sized parts.
    split: bool = False
    # When its labels were given, which settles whose hold when one place moves to another.
    labelled_at: float = 0
    # None until it has lost a text. Then, whether new files are held back since one may be it.
    missed: bool | None = None

    @cached_property
    def choice(self) -> FileChoice:
        return FileChoice(self.include, self.exclude)

    @cached_property
    def _start(self) -> str:
        return os.path.join(self.root, "")  # noqa: PTH118

    def name_of(self, path: Path) -> str:
        return "/".join(path.parts[len(self.root.parts) :]) or path.name

    def id_start(self, path: Path) -> str:
        """What the ids of that file's documents begin with. Rows bring ids of their own."""
        rows = file_type(path) in (".jsonl", ".ndjson")
        return self.prefix if rows else self.prefix + self.name_of(path)

    def contains(self, path: str | None) -> bool:
        return path is not None and (path.startswith(self._start) or path == str(self.root))

    def would_give(self, info: DocumentInfo) -> bool:
        """Whether the document is of a file in this source, and has the id it would get here."""
        if not self.contains(info.path):
            return False
        if (info.root, info.prefix) == (str(self.root), self.prefix):
            return True
        path, owner = Path(info.path or ""), Source(root=Path(info.root), prefix=info.prefix)
        return owner.id_start(path) == self.id_start(path)

    def is_labelled_inside(self, folder: "Source") -> bool:
        labelled = bool(self.metadata) and related(self.prefix, folder.prefix)
        return labelled and folder.root in self.root.parents

    def takes(self, path: Path) -> bool:
        return self.choice.takes(self.root, path)

    def options(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)[2:]}


class Registry:
    """Reads the sources from a view. What changes is kept in memory until `save`."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._sources: dict[tuple[str, str], Source] = {}
        self._above: dict[str, list[Source]] = {}
        self._earlier: Registry | None = None
        self._changes: dict[str, Any] = {}
        self._lost: dict[str, Mapping[str, Any]] = {}
        self._shelves = Shelves(view)
        self._old_list: dict[str, list[str]] | None = view.record(_OLD_LIST_RECORD)
        if self._old_list is not None:
            for root, prefixes in self._old_list.items():
                for prefix in prefixes:
                    self._shelves.add(root, prefix)
        elif not self._shelves.are_recorded():
            for root, prefix in _unlisted_sources(view):
                self._shelves.add(root, prefix)

    def get(self, root: Path | str, prefix: str) -> Source:
        key = str(root), prefix
        if key not in self._sources:
            options = self._view.record(_source_record(*key)) or {}
            self._sources[key] = Source(root=Path(root), prefix=prefix, **options)
        return self._sources[key]

    def owner(self, info: DocumentInfo) -> Source:
        return self.get(info.root, info.prefix)

    def update(self, root: Path, prefix: str, options: Mapping[str, Any]) -> Source:
        """List a source, with those options in place of the ones that it remembers."""
        earlier = self.get(root, prefix)
        source = replace(earlier, **options)
        if source.metadata != earlier.metadata and "labelled_at" not in options:
            source = replace(source, labelled_at=time.time())
        if source != earlier:
            self._changes[_source_record(str(root), prefix)] = source.options()
            self._sources[str(root), prefix] = source
        self._shelves.add(str(root), prefix)
        self._above.clear()
        return self.get(root, prefix)

    def copy(self, old: Path, new: Path, prefix: str) -> None:
        """Give a place all that is remembered of another, and of the sources in it."""
        for source in self.within(old):
            root = new / source.root.relative_to(old)
            if related(source.prefix, prefix):
                last = max(source, self.get(root, source.prefix), key=lambda each: each.labelled_at)
                labels = {"metadata": last.metadata, "labelled_at": last.labelled_at}
                lost = self.lost(source)
                moved = self.update(root, source.prefix, source.options() | labels)
                if lost:
                    self.note_lost(moved, lost, missed=bool(source.missed))

    def relink(self, link: Path, root: Path, prefix: str) -> Path | None:
        """Note where a link leads, and give where it led before, if that was somewhere else."""
        links = self._changes.get(_LINKS_RECORD) or self._view.record(_LINKS_RECORD) or {}
        targets = links.get(str(link), {})
        if (earlier := targets.get(prefix, str(link))) == str(root):
            return None
        self._changes[_LINKS_RECORD] = {**links, str(link): {**targets, prefix: str(root)}}
        return Path(earlier) if prefix in self._shelves.prefixes(earlier) else None

    def named(self, link: Path, root: Path) -> list[Source]:
        """The sources that a path stands for, even if it is a link that now leads elsewhere."""
        targets = (self._view.record(_LINKS_RECORD) or {}).get(str(link), {})
        found = {source.prefix: source for source in [*self._at(link), *self._at(root)]}
        return [
            *(found | {prefix: self.get(at, prefix) for prefix, at in targets.items()}).values()
        ]

    def skipped(self, source: Source) -> dict[str, int]:
        """What the source passed over when it was last added."""
        return dict(self._view.record(_skipped_record(source)) or {})

    def note_skipped(self, source: Source, skipped: Mapping[str, int]) -> None:
        if skipped != self.skipped(source):
            self._changes[_skipped_record(source)] = dict(skipped)

    def lost(self, source: Source) -> Mapping[str, Any]:
        """What is remembered of the texts that have left a labelled path."""
        if (name := _lost_record(source)) not in self._lost:
            self._lost[name] = (source.missed is not None and self._view.record(name)) or {}
        return self._lost[name]

    def note_lost(self, source: Source, lost: Mapping[str, Any], *, missed: bool) -> None:
        if lost != self.lost(source):
            self._changes[_lost_record(source)] = self._lost[_lost_record(source)] = lost
        self.update(source.root, source.prefix, {"missed": missed})

    def save(self, writer: Writer) -> None:
        changes, self._changes = self._changes | self._shelves.take_changes(), {}
        if self._old_list is not None:
            changes[_OLD_LIST_RECORD] = self._old_list = None
        for name, value in changes.items():
            writer.save_record(name, value)

    def around(self, path: Path | str) -> list[Source]:
        """The sources at or above a path, from the outside in."""
        # As strings, since this is asked for every file, and paths are slow to make and compare.
        name = str(path)
        if (parent := os.path.dirname(name)) not in self._above:  # noqa: PTH120
            self._above[parent] = [] if parent == name else self.around(parent)
        return self._above[parent] + self._at(name)

    def below(self, folder: Path) -> list[Source]:
        inside = self._shelves.below(folder)
        return [self.get(root, prefix) for root, prefixes in inside for prefix in prefixes]

    def within(self, path: Path) -> list[Source]:
        return [*self._at(path), *self.below(path)]

    def is_alone(self, source: Source) -> bool:
        """Whether no other source can have a say in its files, even through a link."""
        others = [*self.around(source.root), *self.below(source.root)]
        return others == [source]

    def holders(self, path: Path, source: Source, *, taken: bool = False) -> list[Source]:
        """The sources that take a file under the ids that `source` gives. The first owns them.

        `taken` says that `source` is known to be one of them.
        """
        return [
            each
            for each in self.around(path)
            if (taken and each is source)
            or (each.id_start(path) == source.id_start(path) and each.takes(path))
        ]

    def labels(self, path: Path, holders: Sequence[Source]) -> dict[str, Any]:
        """The labels of the documents that `holders` make of a file."""
        owner = holders[0]
        around = self.around(path)
        if os.path.islink(path):  # noqa: PTH114
            real = self.around(as_on_disk(Path(os.path.realpath(path))))
            around += [source for source in real if source not in around]
        depth = len(owner.root.parts)
        labels: dict[str, Any] = {}
        for source in sorted(around, key=lambda each: (len(each.root.parts), each in holders)):
            if not source.metadata or not related(source.prefix, owner.prefix):
                continue
            # An outer folder says nothing of what it leaves out.
            outer = len(source.root.parts) < depth and source.takes(path)
            if source in holders or outer or len(source.root.parts) > depth:
                labels |= source.metadata
        return labels

    def labels_at(self, source: Source) -> dict[str, Any]:
        return self.labels(source.root, [self.get(source.root, source.prefix)])

    def relabelled(self, info: DocumentInfo, holders: Sequence[Source]) -> DocumentInfo:
        """A document that is not read now. A row keeps what it said of itself."""
        path, own = Path(info.path or ""), {}
        if is_corpus(path):
            self._earlier = self._earlier or Registry(self._view)
            given = self._earlier.labels(path, [self._earlier.owner(info)])
            own = {key: value for key, value in info.metadata.items() if key not in given}
        metadata = own | self.labels(path, holders)
        return replace(info, root=str(holders[0].root), prefix=holders[0].prefix, metadata=metadata)

    def records(self) -> dict[str, Any]:
        """All that a copy of the index needs."""
        names = [_LINKS_RECORD]
        for root, prefixes in self._shelves:
            for source in (self.get(root, prefix) for prefix in prefixes):
                names += [_source_record(root, source.prefix)]
                names += [_lost_record(source)] if self.lost(source) else []
        return {name: self._view.record(name) for name in names} | self._shelves.records()

    def _at(self, path: Path | str) -> list[Source]:
        return [self.get(path, prefix) for prefix in self._shelves.prefixes(str(path))]


def related(prefix: str, other: str) -> bool:
    return prefix.startswith(other) or other.startswith(prefix)


def _source_record(root: str, prefix: str) -> str:
    return f"source {source_key(root, prefix)}"


def _skipped_record(source: Source) -> str:
    return f"skipped {source_key(str(source.root), source.prefix)}"


def _lost_record(source: Source) -> str:
    return f"lost {source_key(str(source.root), source.prefix)}"


def _unlisted_sources(view: View) -> Iterator[tuple[str, str]]:
    """Early indexes have no list of their sources, so it is worked out from their documents."""
    possible = set()
    owners = {(info.root, info.prefix) for info in view.documents() if info.path}
    recorded = {key: view.record(_source_record(*key)) or {} for key in owners}
    for info in (info for info in view.documents() if info.path):
        owner, path = Source(root=Path(info.root), prefix=info.prefix), Path(info.path or "")
        relabelled = info.metadata != (recorded[info.root, info.prefix].get("metadata") or {})
        for place in [path] * relabelled + [*path.parents]:
            aligned = owner.id_start(path).removesuffix(replace(owner, root=place).name_of(path))
            possible |= {(str(place), prefix) for prefix in (aligned, info.prefix, "")}
    yield from owners
    yield from (key for key in possible - owners if view.record(_source_record(*key)))
