"""What a path means in an index that may hold others: what to update, and what to search."""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from agentkit.errors import SourceError
from agentkit.indexing.candidates import list_files
from agentkit.indexing.registry import AddedPath, Registry
from agentkit.indexing.request import given_and_real
from agentkit.indexing.stamps import file_status, stamp_of
from agentkit.results.documents import AddReport
from agentkit.results.filter import Filter
from agentkit.store.protocol import View

_Relation = Literal["around", "same", "within"]


class Update(NamedTuple):
    """One `add` to be made, with what its source skipped last time."""

    path: Path
    source: AddedPath
    skipped: dict[str, int]
    # Where the source lies, from the path that was asked about.
    relation: _Relation
    # The labelled paths in it that count, since `move` and `prune` let files in and touch none.
    guarded: Sequence[Path]


def prefix_of(view: View, path: Path) -> str:
    """The prefix that a path was given, so that an update does not add it a second time."""
    given, place = given_and_real(path)
    sources = _in_use(view, Registry(view).named(given, place))
    return min((source.prefix for source in sources), default="")


def updates_for(view: View, path: Path) -> list[Update]:
    """What brings a path up to date. It makes no unlabelled copy of a labelled document."""
    (given, place), registry = given_and_real(path), Registry(view)
    named = registry.named(given, place)
    around = _in_use(view, [*registry.around(place.parent), *named])
    within = _owners(view, registry.below(place))
    if not around and not any(source.prefix or source.metadata for source in within):
        around = named = [registry.get(place, "")]

    def update(source: AddedPath, relation: _Relation) -> Update:
        inner = registry.below(source.root)
        guarded = [each.root for each in inner if each.metadata and not each.pruned]
        path = given if relation == "same" else source.root
        return Update(path, source, registry.skipped(source), relation, guarded)

    outer = [update(source, "same" if source in named else "around") for source in around]
    return outer + [update(source, "within") for source in within]


def scope_of(view: View, path: Path) -> Filter:
    """The filter that restricts a search to the documents now under a path."""
    place = AddedPath(root=given_and_real(path)[1], prefix="")
    return Filter.parse({"document": [i.id for i in view.documents() if place.contains(i.path)]})


def fingerprint(updates: Sequence[Update]) -> Hashable:
    """Changes whenever the updates would find something to do. It reads no document."""
    seen = []
    for update in updates:
        source = AddedPath(
            root=given_and_real(update.path)[1], prefix="", **update.source.options()
        )
        try:
            files = list_files(source, AddReport()).files
        except SourceError:
            files = []
        stamps = hash(tuple((path, _stamp(path)) for path in files))
        seen.append((repr(source), tuple(update.guarded), stamps))
    return tuple(seen)


def _stamp(path: Path) -> str:
    try:
        return stamp_of(file_status(path))
    except SourceError:
        return ""


def _owners(view: View, sources: list[AddedPath]) -> list[AddedPath]:
    owning = {(info.root, info.prefix) for info in view.documents()} if sources else set()
    return [source for source in sources if (str(source.root), source.prefix) in owning]


def _in_use(view: View, sources: list[AddedPath]) -> list[AddedPath]:
    """A source whose documents were all removed is not brought back while another will do."""
    return (len(sources) > 1 and _owners(view, sources)) or sources
