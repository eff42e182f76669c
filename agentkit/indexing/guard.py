"""Keeps out the files that would otherwise lose the labels of a path inside an added folder.

While such a path is missing, the folder's new files are kept out. So is, at any time, a file with
the same content hash as one that is, or once was, indexed under that path.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from agentkit.indexing.inventory import FoundDocument, Inventory
from agentkit.indexing.registry import AddedPath, Registry, related
from agentkit.results.documents import DocumentInfo


class LabelGuard:
    """Checks one source's update for lost labels, from its `stored` and `found` documents."""

    def __init__(
        self,
        inventory: Inventory,
        source: AddedPath,
        stored: Mapping[str, DocumentInfo],
        found: Sequence[FoundDocument],
    ) -> None:
        self._inventory, self._registry = inventory, inventory.registry
        self._source, self._stored, self._found = source, stored, found
        around = self._registry.around(source.root)
        self._top = next(each for each in around if related(each.prefix, source.prefix))

    def kept_out(self, named: Collection[Path], *, prune: bool) -> dict[str, str]:
        """The ids that must stay out of the index, each with its reason.

        Args:
            named: The paths of this call. A file that is added by its own path is taken.
            prune: Accept that the missing paths in the source are gone for good.
        """
        self._note_presence(prune)
        known = {(info.path, info.content_hash) for info in self._stored.values()}
        arrived = [
            each
            for each in self._found
            if (str(each.path), each.content_hash) not in known
            and not (each.clashes or each.path in named)
        ]
        paths = {path for path, _ in known}
        new = [each for each in arrived if str(each.path) not in paths]
        self._note_suspects(new)
        reasons = {}
        for each in arrived:
            # All empty files have one hash, so a match proves nothing.
            for origin in self.origins.get(each.content_hash, ()) if each.size else ():
                if loses_labels(self._registry, self._source, each.path, origin):
                    reasons[each.id] = self._copy_reason(each, origin)
        for origin in self._inner_paths if new else ():
            if not origin.pruned and self._inventory.is_missing(origin.root, origin.is_folder):
                return reasons | {each.id: missing_reason(origin) for each in new}
        return reasons

    def _note_presence(self, prune: bool) -> None:
        """Mark missing paths as pruned, and record the kind of each that is new or back again."""
        registry, source = self._registry, self._source
        labelled = [s for s in registry.within(source.root) if s.metadata]
        labelled = [each for each in labelled if related(each.prefix, source.prefix)]
        stored = self._stored.values() if any(each.pruned for each in labelled) else ()
        indexed = {each.root for info in stored for each in registry.around(info.path or "")}
        for each in labelled:
            if prune or each.pruned or each.is_folder is None:
                missing = self._inventory.is_missing(each.root)
                state = {
                    "pruned": missing and (prune or (each.pruned and each.root not in indexed)),
                    "is_folder": None if missing else each.root.is_dir(),
                    "suspects": () if prune and each.root != source.root else each.suspects,
                }
                registry.update(each.root, each.prefix, state)

    def _note_suspects(self, new: Sequence[FoundDocument]) -> None:
        """Format 2 did not list what it kept out, so any new file may have been."""
        for each in self._registry.below(self._top.root) if self._source == self._top else ():
            if each.suspects is None and each.is_labelled_inside(self._top):
                hashes = [file.content_hash for file in new]
                self._registry.update(each.root, each.prefix, {"suspects": hashes})

    @cached_property
    def _inner_paths(self) -> list[AddedPath]:
        """The labelled paths whose labels a file in this source could lack."""
        return [
            each
            for each in self._registry.below(self._top.root)
            if each.is_labelled_inside(self._top)
            and (
                each.is_labelled_inside(self._source)
                or loses_labels(self._registry, self._source, None, each)
            )
        ]

    @cached_property
    def origins(self) -> dict[str, list[AddedPath]]:
        """By content hash, the labelled paths that hold a file or have held it."""
        if not self._inner_paths:
            return {}
        outer = self._top.root != self._source.root
        stored = self._inventory.within(self._top) if outer else self._stored
        files = {(info.path or "", info.content_hash) for info in stored.values()}
        files |= {(str(each.path), each.content_hash) for each in self._found}
        by_root: dict[Path, set[str]] = defaultdict(set)
        for path, content_hash in files:
            for each in self._registry.around(path):
                by_root[each.root].add(content_hash)
        origins = defaultdict(list)
        for each in self._inner_paths:
            suspects: Iterable[str] | None = each.suspects
            if suspects is None:
                suspects = (file.content_hash for file in self._found)
            for content_hash in by_root[each.root].union(each.former_hashes, suspects):
                origins[content_hash].append(each)
        return origins

    def _copy_reason(self, file: FoundDocument, origin: AddedPath) -> str:
        prefix = self._source.id_start(file.path).removesuffix(file.path.name)
        remedy = f"add it by its own path, with the prefix {prefix!r} and the labels it should have"
        cause = f"{origin.root}, which has labels of its own"
        if origin.suspects is None or file.content_hash in origin.suspects:
            return (
                f"it is kept out, since an earlier release may have traced it to {cause}; "
                f"{remedy}, or add the folder with `prune`"
            )
        return f"it is kept out, since its bytes were indexed under {cause}; edit it, or {remedy}"


def loses_labels(
    registry: Registry, source: AddedPath, path: Path | None, origin: AddedPath
) -> bool:
    """Whether a file, or the source itself, lacks a label of `origin` and sets none instead."""
    holders = registry.holders(path, source, taken=True) if path else [source]
    labels = registry.labels(path or source.root, holders)
    own_keys = {
        key
        for each in registry.around(path or source.root)
        if related(each.prefix, source.prefix) and not each.contains(str(origin.root))
        for key in each.metadata or ()
    }
    return any(
        key not in labels or (labels[key] != value and key not in own_keys)
        for key, value in (origin.metadata or {}).items()
    )


def missing_reason(source: AddedPath) -> str:
    """Why a file is kept out while a labelled path is missing, and both remedies."""
    kind = {True: "the folder ", False: "the file ", None: ""}[source.is_folder]
    return (
        f"it is kept out, since {kind}{source.root} has labels and is missing. If that was "
        "renamed, call `index.move(old, new)` or `agentkit move OLD NEW`; if it is gone for good, "
        "add it or the folder around it with `prune`"
    )
