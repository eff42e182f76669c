"""Gives an added path another name, along with its labels, its options and its documents."""

from dataclasses import replace
from pathlib import Path

from agentkit.errors import SourceError, UsageError
from agentkit.indexing.candidates import file_candidate
from agentkit.indexing.copying import copy_batches, put_copies
from agentkit.indexing.guard import loses_labels
from agentkit.indexing.inventory import Inventory
from agentkit.indexing.registry import AddedPath, Registry, related
from agentkit.indexing.request import PathName, absolute
from agentkit.results.documents import DocumentInfo
from agentkit.results.filter import Filter
from agentkit.scoring.keywords import TermTable
from agentkit.sources import is_corpus
from agentkit.store.protocol import TEXT, Store, View, Writer


def move(store: Store, old_name: PathName, new_name: PathName) -> dict[str, str]:
    """Record that a path was renamed. If interrupted, the same call finishes the work.

    Args:
        store: The index's store.
        old_name: An added path, or a folder that had added paths in it.
        new_name: Where that is now.

    Returns:
        The new id of each document that was carried over, by its old id.
    """
    with store.write() as writer, store.read(Filter()) as view:
        registry = Registry(view)
        inventory = Inventory(registry, writer)
        # The old name may by now be a link to the new one, or differ from it only in case.
        typed, new = Path(old_name).expanduser(), absolute(new_name)
        names = typed.parent.resolve() / typed.name, absolute(old_name)
        if (old := next(filter(registry.within, names), None)) is None:
            raise UsageError(f"{names[1]} was not added, nor any path in it. Name an added path.")
        if not new.exists():
            raise SourceError(f"There is no file or folder at {new}. Rename it first.")
        if old == new:
            return {}
        before = registry.within(old)
        places = {(s.root, s.prefix): _new_place(registry, s, old, new) for s in before}
        documents = inventory.within(AddedPath(root=old, prefix=""))
        for source in before:
            _refuse_merge(inventory, source, *places[source.root, source.prefix], old)
        left = [each for each in registry.around(old.parent) if not each.contains(str(new))]
        registry.note_departures(documents.values() if left else ())
        # The files of a labelled subfolder must not be left with only the parent's labels.
        origins = [each for each in left if any(map(each.is_labelled_inside, registry.around(new)))]
        for source in before:
            registry.carry(source, *places[source.root, source.prefix])
        leaving = [s for s in before if (s.root, s.prefix) not in places.values()]
        registry.save(writer)
        for source in leaving:
            if not inventory.is_missing(source.root):
                # A new file or folder under the old name must not have only the outer labels.
                registry.update(source.root, source.prefix, {"is_folder": None})
            elif any(map(source.is_labelled_inside, left)):
                # The folder that it has left goes on keeping copies of its files out.
                registry.update(source.root, source.prefix, {"pruned": True, "superseded": True})
            else:
                registry.forget(source)
        moved = {
            document: now
            for document, info in documents.items()
            if (now := _moved(registry, info, places, old, new))
            and not any(
                loses_labels(registry, registry.owner(now), Path(now.path or ""), origin)
                for origin in origins
            )
        }
        taken = writer.lookup([now.id for now in moved.values()])
        # One whose new id is another file's is left to the next update, which reports the clash.
        moved = {
            document: now
            for document, now in moved.items()
            if now.id == document or taken.get(now.id, now).path == now.path
        }
        _store_moved(view, writer, moved)
        kept = {now.id for now in moved.values()}
        writer.delete([document for document in documents if document not in kept])
        registry.save(writer)
        writer.optimize()
    return {document: now.id for document, now in moved.items()}


def carry_source(inventory: Inventory, old: Path, new: Path, prefix: str) -> None:
    """During an update, move a source to another path, where its files keep their ids."""
    for info in inventory.within(AddedPath(root=old, prefix=prefix)).values():
        # What a folder around the old place has made of it is still that folder's.
        if Path(info.root).is_relative_to(old):
            root, path = (str(new / Path(p or "").relative_to(old)) for p in (info.root, info.path))
            inventory.moved[info.id] = replace(info, root=root, path=path)
    registry = inventory.registry
    for source in registry.within(old):
        if related(source.prefix, prefix):
            registry.carry(source, new / source.root.relative_to(old), source.prefix)
            registry.update(source.root, source.prefix, {"superseded": True})


def _new_place(registry: Registry, source: AddedPath, old: Path, new: Path) -> tuple[Path, str]:
    """A prefix that gave the ids of the folder around it, such as "hr/", goes on doing so."""
    root = new / source.root.relative_to(old)
    # A file's id starts with its name, and a folder's ids with the names of the files in it.
    inside = "" if (root.is_file() or (not root.exists() and root.suffix)) else "file"
    path, new_path = source.root / inside, root / inside
    aligned = [s for s in registry.around(old.parent) if s.id_start(path) == source.id_start(path)]
    around = registry.around(new.parent) if aligned else []
    outer = next(iter([each for each in around if each in aligned] or around), None)
    return root, outer.id_start(new_path).removesuffix(new_path.name) if outer else source.prefix


def _refuse_merge(
    inventory: Inventory, source: AddedPath, root: Path, prefix: str, old: Path
) -> None:
    """Labels must not spread to files that were at the destination already."""
    labels, there = source.metadata or {}, inventory.registry.get(root, prefix)
    if not labels or there.metadata == labels:
        return
    others = (
        info
        for info in inventory.within(there).values()
        if not (
            labels.items() <= info.metadata.items() or Path(info.path or "").is_relative_to(old)
        )
    )
    if (there.metadata and not there.superseded) or any(map(_is_still_there, others)):
        raise UsageError(
            f"{root} already has labels or indexed files of its own, so it cannot take over the "
            f"labels of {source.root}. Add the moved files by their own paths with the labels that "
            "they should have, or add the whole destination with `metadata`."
        )


def _is_still_there(info: DocumentInfo) -> bool:
    path = Path(info.path or "")
    return path.is_file() and (
        is_corpus(path) or file_candidate(info.id, path, info).content_hash == info.content_hash
    )


def _moved(
    registry: Registry,
    info: DocumentInfo,
    places: dict[tuple[Path, str], tuple[Path, str]],
    old: Path,
    new: Path,
) -> DocumentInfo | None:
    """A document at its new path, or None if no source takes it there."""
    path = Path(info.path or "")
    new_path, start = new / path.relative_to(old), registry.owner(info).id_start(path)
    owners = [registry.owner(info)] * (not Path(info.root).is_relative_to(old))
    owners += [
        registry.get(*place)
        for (root, prefix), place in places.items()
        if path.is_relative_to(root) and AddedPath(root=root, prefix=prefix).id_start(path) == start
    ]
    owner = next((each for each in owners if each.contains(str(new_path))), None)
    if owner is None or not (holders := registry.holders(new_path, owner)):
        return None
    now = registry.relabelled(info, holders, new_path)
    now = replace(now, id=owner.id_start(new_path) + info.id.removeprefix(start))
    # A file's name can be its title and decides its type, so the next update reads it again.
    return now if path.name == new_path.name else replace(now, stages={**now.stages, TEXT: ""})


def _store_moved(view: View, writer: Writer, moved: dict[str, DocumentInfo]) -> None:
    writer.update_info([now for document, now in moved.items() if now.id == document])
    renamed = (replace(now, id=document) for document, now in moved.items() if now.id != document)
    for batch in copy_batches(renamed):
        copies = {}
        for stored in view.load([info.id for info in batch]):
            now = moved[stored.info.id]
            # The words of a file's id are searched along with its title.
            name = "" if is_corpus(Path(now.path or "")) else now.id.removeprefix(now.prefix)
            terms = TermTable.build(stored.parsed, name)
            copies[stored.info.id] = replace(stored, info=now, terms=terms)
        put_copies(view, writer, copies)
