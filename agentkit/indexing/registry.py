"""The files and folders that were added, and the labels that they give.

The rule: labels belong to the path that they were given to. A file has the labels of every added
path around it, and where two disagree the inner one wins. A prefix can keep copies apart: the same
path under another prefix has its own labels, and so have "acme/" and "zenith/" wherever they lie.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from agentkit.indexing.source_list import SourceList
from agentkit.indexing.spelling import as_on_disk
from agentkit.results.documents import DocumentInfo
from agentkit.sources.folders import FileChoice
from agentkit.sources.formats import file_type, is_corpus
from agentkit.store.codec import source_key
from agentkit.store.protocol import View, Writer

_LINKS_RECORD = "links"
# For each labelled path. It keeps the path's record within what a server takes in one request.
MAX_FORMER_HASHES = 100_000


@dataclass(frozen=True, kw_only=True)
class AddedPath:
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
    # Whether its labels were given to a folder or to a file. None until that has been seen.
    is_folder: bool | None = field(default=None, compare=False)
    # Whether it has moved, so that the labels of a path that moves here may replace its own.
    superseded: bool = field(default=False, compare=False)
    # Whether it is missing, and `prune` has said that it is gone for good.
    pruned: bool = field(default=False, compare=False)
    # The content hashes of the files that the index held under its labels, and no longer does.
    former_hashes: Sequence[str] = field(default=(), compare=False, repr=False)
    # The hashes of the files that format 2 may have kept out for it. None until they are listed.
    suspects: Sequence[str] | None = field(default=(), compare=False, repr=False)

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
        path, owner = Path(info.path or ""), AddedPath(root=Path(info.root), prefix=info.prefix)
        return owner.id_start(path) == self.id_start(path)

    def is_labelled_inside(self, folder: "AddedPath") -> bool:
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
        self._sources: dict[tuple[str, str], AddedPath] = {}
        self._above: dict[str, list[AddedPath]] = {}
        self._changes: dict[str, Any] = {}
        # Sources that had no labels until now, so that nothing stored was held under them.
        self._newly_labelled: set[tuple[Path, str]] = set()
        self._list = SourceList(view)
        if not self._list.is_recorded():
            for root, prefix in _unlisted_sources(view):
                self._list.add(root, prefix)

    def get(self, root: Path | str, prefix: str) -> AddedPath:
        key = str(root), prefix
        if key not in self._sources:
            options = self._view.record(_source_record(*key)) or {}
            if "missed" in options:
                options = _from_format_2(options, self._view, source_key(*key))
            if options.get("metadata") and "is_folder" not in options:
                options = {**options, "is_folder": self._stored_kinds.get(str(root))}
            self._sources[key] = AddedPath(root=Path(root), prefix=prefix, **options)
        return self._sources[key]

    def owner(self, info: DocumentInfo) -> AddedPath:
        return self.get(info.root, info.prefix)

    def update(self, root: Path, prefix: str, options: Mapping[str, Any]) -> AddedPath:
        """List a source, with those options in place of the ones that it remembers."""
        earlier = self.get(root, prefix)
        source = replace(earlier, **options)
        if source.metadata and not earlier.metadata:
            self._newly_labelled.add((root, prefix))
            source = replace(source, is_folder=options.get("is_folder"))
        if source.options() != earlier.options():
            self._changes[_source_record(str(root), prefix)] = source.options()
            self._sources[str(root), prefix] = source
        self._list.add(str(root), prefix)
        self._above.clear()
        return self.get(root, prefix)

    def carry(self, source: AddedPath, root: Path, prefix: str) -> None:
        """Give another place a source's options, except for those that it has been given itself."""
        there, unset = self.get(root, prefix), AddedPath(root=root, prefix=prefix).options()
        own = {name: value for name, value in there.options().items() if value != unset[name]}
        own = {} if there.superseded else {k: v for k, v in own.items() if v not in ([], {})}
        hashes = [*dict.fromkeys([*there.former_hashes, *source.former_hashes])]
        state = {"superseded": False, "former_hashes": hashes[-MAX_FORMER_HASHES:]}
        state["pruned"] = source.pruned and not root.exists()
        self.update(root, prefix, source.options() | own | state)
        self._newly_labelled.discard((root, prefix))

    def forget(self, source: AddedPath) -> None:
        self._changes[_source_record(str(source.root), source.prefix)] = None
        self._list.remove(str(source.root), source.prefix)
        self._above.clear()

    def note_departures(self, documents: Iterable[DocumentInfo]) -> None:
        """Record removed files' content hashes with each labelled path that contains them."""
        departed: dict[tuple[Path, str], list[str]] = {}
        for info in documents:
            for each in self.around(info.path) if info.path else ():
                key = each.root, each.prefix
                labelled = each.metadata and key not in self._newly_labelled
                if labelled and related(each.prefix, info.prefix):
                    departed.setdefault(key, []).append(info.content_hash)
        for key, hashes in departed.items():
            hashes = [*dict.fromkeys([*self.get(*key).former_hashes, *hashes])]
            self.update(*key, {"former_hashes": hashes[-MAX_FORMER_HASHES:]})

    def relink(self, link: Path, root: Path, prefix: str) -> Path | None:
        """Record a symbolic link's target, and return the previous one if it differs."""
        links = self._changes.get(_LINKS_RECORD) or self._view.record(_LINKS_RECORD) or {}
        targets = links.get(str(link), {})
        if (earlier := targets.get(prefix, str(link))) == str(root):
            return None
        self._changes[_LINKS_RECORD] = {**links, str(link): {**targets, prefix: str(root)}}
        return Path(earlier) if prefix in self._list.prefixes(earlier) else None

    def named(self, link: Path, root: Path) -> list[AddedPath]:
        """The sources that a path stands for, even if it is a link that now leads elsewhere."""
        targets = (self._view.record(_LINKS_RECORD) or {}).get(str(link), {})
        found = {source.prefix: source for source in [*self._at(link), *self._at(root)]}
        return [
            *(found | {prefix: self.get(at, prefix) for prefix, at in targets.items()}).values()
        ]

    def skipped(self, source: AddedPath) -> dict[str, int]:
        """What the source skipped when it was last added."""
        return dict(self._view.record(_skipped_record(source)) or {})

    def note_skipped(self, source: AddedPath, skipped: Mapping[str, int]) -> None:
        if skipped != self.skipped(source):
            self._changes[_skipped_record(source)] = dict(skipped)

    def save(self, writer: Writer) -> None:
        changes, self._changes = self._changes | self._list.take_changes(), {}
        for name, value in changes.items():
            writer.save_record(name, value)

    def around(self, path: Path | str) -> list[AddedPath]:
        """The sources at or above a path, from the outside in."""
        # As strings, since this is asked for every file, and paths are slow to make and compare.
        name = str(path)
        if (parent := os.path.dirname(name)) not in self._above:  # noqa: PTH120
            self._above[parent] = [] if parent == name else self.around(parent)
        return self._above[parent] + self._at(name)

    def below(self, folder: Path) -> list[AddedPath]:
        inside = self._list.below(folder)
        return [self.get(root, prefix) for root, prefixes in inside for prefix in prefixes]

    def within(self, path: Path) -> list[AddedPath]:
        return [*self._at(path), *self.below(path)]

    def is_alone(self, source: AddedPath) -> bool:
        """Whether no other source overlaps its files, even through a symbolic link."""
        others = [*self.around(source.root), *self.below(source.root)]
        return others == [source]

    def holders(self, path: Path, source: AddedPath, *, taken: bool = False) -> list[AddedPath]:
        """The sources that take a file under the ids that `source` gives. The first owns them.

        `taken` says that `source` is known to be one of them.
        """
        return [
            each
            for each in self.around(path)
            if (taken and each == source)
            or (each.id_start(path) == source.id_start(path) and each.takes(path))
        ]

    def labels(self, path: Path, holders: Sequence[AddedPath]) -> dict[str, Any]:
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
            # An outer folder does not label the files that it excludes.
            outer = len(source.root.parts) < depth and source.takes(path)
            if source in holders or outer or len(source.root.parts) > depth:
                labels |= source.metadata
        return labels

    def labels_at(self, source: AddedPath) -> dict[str, Any]:
        return self.labels(source.root, [self.get(source.root, source.prefix)])

    def relabelled(
        self, info: DocumentInfo, holders: Sequence[AddedPath], new_path: Path | None = None
    ) -> DocumentInfo:
        """A document that is not read now. A row keeps its own metadata."""
        path, own = Path(info.path or ""), {}
        if is_corpus(path):
            given = self._earlier.labels(path, [self._earlier.owner(info)])
            own = {key: value for key, value in info.metadata.items() if key not in given}
        path, (owner, *_) = new_path or path, holders
        metadata = own | self.labels(path, holders)
        return replace(
            info, root=str(owner.root), prefix=owner.prefix, path=str(path), metadata=metadata
        )

    def records(self) -> dict[str, Any]:
        """All that a copy of the index needs."""
        records = {_LINKS_RECORD: self._view.record(_LINKS_RECORD)}
        for root, prefixes in self._list:
            records |= {_source_record(root, p): self.get(root, p).options() for p in prefixes}
        return records | self._list.records()

    @cached_property
    def _earlier(self) -> "Registry":
        return Registry(self._view)

    @cached_property
    def _stored_kinds(self) -> dict[str, bool]:
        """Earlier releases did not record `is_folder`, so the stored documents' paths tell."""
        files = {info.path: False for info in self._view.documents() if info.path}
        folders = set(map(Path, map(os.path.dirname, files)))
        return files | {str(path): True for each in folders for path in (each, *each.parents)}

    def _at(self, path: Path | str) -> list[AddedPath]:
        return [self.get(path, prefix) for prefix in self._list.prefixes(str(path))]


def related(prefix: str, other: str) -> bool:
    return prefix.startswith(other) or other.startswith(prefix)


def _source_record(root: str, prefix: str) -> str:
    return f"source {source_key(root, prefix)}"


def _skipped_record(source: AddedPath) -> str:
    return f"skipped {source_key(str(source.root), source.prefix)}"


def _from_format_2(options: Mapping[str, Any], view: View, key: str) -> dict[str, Any]:
    """Format 2 kept a word sample of each lost file for as long as it kept look-alikes out."""
    kept = {name: value for name, value in options.items() if name not in ("missed", "labelled_at")}
    if options["missed"] is None:
        return kept
    samples = (view.record(f"lost {key}") or {}).get("texts", {})
    holding = options["missed"] or any(samples.values())
    return kept | {
        "former_hashes": [*samples],
        "pruned": not holding,
        "suspects": None if holding else (),
    }


def _unlisted_sources(view: View) -> Iterator[tuple[str, str]]:
    """Early indexes have no list of their sources, so it is worked out from their documents."""
    possible = set()
    owners = {(info.root, info.prefix) for info in view.documents() if info.path}
    recorded = {key: view.record(_source_record(*key)) or {} for key in owners}
    for info in (info for info in view.documents() if info.path):
        owner, path = AddedPath(root=Path(info.root), prefix=info.prefix), Path(info.path or "")
        relabelled = info.metadata != (recorded[info.root, info.prefix].get("metadata") or {})
        for place in [path] * relabelled + [*path.parents]:
            aligned = owner.id_start(path).removesuffix(replace(owner, root=place).name_of(path))
            possible |= {(str(place), prefix) for prefix in (aligned, info.prefix, "")}
    yield from owners
    yield from (key for key in possible - owners if view.record(_source_record(*key)))
