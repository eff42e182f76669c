"""Holds back a file that may have come from a labelled path, and would lack its labels.

A labelled path answers for the texts that it holds, and remembers those that it has lost. A file
is held back if it has one of those texts, resembles a lost one, or appears just as the path goes.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agentkit.indexing.likeness import Likeness, vocabulary
from agentkit.indexing.moves import Holdings, Sighting
from agentkit.indexing.registry import Source, related
from agentkit.indexing.stamps import file_number
from agentkit.results.documents import DocumentInfo
from agentkit.scoring.keywords import TermTable
from agentkit.store.protocol import View

# For each path. It bounds the record, and the comparisons that each new file costs.
_MOST_LIKENESSES = 1000


@dataclass(slots=True, eq=False)
class _Labelled:
    """A path with labels of its own, inside an added folder."""

    source: Source
    # By hash, the texts that have left it or were copied out, with a likeness while in doubt.
    lost: dict[str, Likeness | None]
    # Whether it has just gone, so that any new file may be it.
    missed: bool
    # The lost texts that appeared elsewhere just as it went. They were moved, not copied.
    moved: set[str]
    gone: bool = False
    # The ids of the new files that would lack its labels.
    suspects: set[str] = field(default_factory=set)

    def __str__(self) -> str:
        return f"{self.source.root}, which has labels of its own"

    def likenesses(self) -> list[Likeness]:
        return [each for each in self.lost.values() if each]


class Guard:
    """`inspect` judges by what a look at the disk shows, and `objection` once a text is read."""

    def __init__(self, holdings: Holdings, view: View, *, prune: bool) -> None:
        self._holdings, self._registry = holdings, holdings.registry
        self._view, self._prune = view, prune
        # By id, the lost texts that a document must not resemble, and what to say if it does.
        self._doubts: dict[str, list[tuple[list[Likeness], str]]] = defaultdict(list)
        # Those whose whole folder was looked at, since nothing less shows that no file is waiting.
        self._surveyed: list[_Labelled] = []

    def inspect(
        self, source: Source, near: Mapping[str, DocumentInfo], sightings: Sequence[Sighting]
    ) -> dict[str, str]:
        """Note what labelled paths have lost, and give the reason for each id that is held back."""
        registry, holdings, is_folder = self._registry, self._holdings, source.root.is_dir()
        top = next(s for s in registry.around(source.root) if related(s.prefix, source.prefix))
        seen = {each.version for each in sightings}
        known = {(info.path, info.content_hash) for info in near.values()}
        changed = seen != known
        # A file, or a path that is added for the first time, is taken at the caller's word.
        doubted = changed and is_folder and bool(near or registry.below(source.root))
        place = top.root if doubted else source.root
        inner = [each for each in registry.within(place) if each.is_labelled_inside(top)]
        labelled = [self._recalled(each) for each in inner]
        held = {}
        if changed and labelled:
            stored = holdings.near(top) if doubted and top is not source else near
            survey = _Survey(holdings, labelled, stored.values(), seen)
            for old in labelled:
                self._note_losses(old, survey, source, top)
            survey.gather_losses()
            for each in sightings if doubted else ():
                arrived = each.version not in known and not each.clashes
                if arrived and (reason := self._reason(each, source, survey)):
                    held[each.id] = reason
        for old in labelled:
            if self._prune and sightings and source.root in old.source.root.parents:
                old.missed, old.lost = False, dict.fromkeys(old.lost)
            self._remember(old)
        if is_folder and top is source:
            self._surveyed += labelled
        return held

    def objection(self, document: str, terms: TermTable) -> str | None:
        """Why a document that has been read is held back after all, if it is."""
        doubts = self._doubts.get(document, [])
        words = vocabulary(terms) if doubts else set()
        return next((why for lost, why in doubts if any(each.fits(words) for each in lost)), None)

    def settle(self, failed: Collection[str]) -> None:
        """End each doubt that no file is waiting on. A path that is gone may yet come back."""
        for old in self._surveyed:
            if not any(document in failed for document in old.suspects):
                old.missed, old.lost = False, old.lost if old.gone else dict.fromkeys(old.lost)
                self._remember(old)

    def _recalled(self, source: Source) -> _Labelled:
        record = self._registry.lost(source)
        lost = {text: each and Likeness(*each) for text, each in record.get("texts", {}).items()}
        gone = bool(lost or source.missed) and self._holdings.is_gone(source.root)
        return _Labelled(source, lost, bool(source.missed), set(record.get("moved", ())), gone)

    def _remember(self, old: _Labelled) -> None:
        if old.source.missed is not None or old.lost:
            texts = {text: each and [*each] for text, each in old.lost.items()}
            record = {"texts": texts, "moved": sorted(old.moved) if old.missed else []}
            self._registry.note_lost(old.source, record, missed=old.missed)

    def _note_losses(self, old: _Labelled, survey: "_Survey", source: Source, top: Source) -> None:
        """A subfolder that keeps any of its texts has lost none: files just come and go there."""
        documents, root = survey.documents[old], old.source.root
        if not documents or not all(map(survey.has_left, documents)):
            return
        # What was followed to a new place may have been a copy, so it counts as changed.
        old.gone = root not in self._holdings.followed and self._holdings.is_gone(root)
        if root.is_dir():
            documents = [info for info in documents if info.content_hash not in survey.found_texts]
        # A second copy under an id of its own stays in the index, but is lost only once.
        fresh = [i for i in documents if i.content_hash not in old.lost or top.would_give(i)]
        texts = dict.fromkeys(info.content_hash for info in fresh)
        old.moved |= (texts.keys() - old.lost.keys()) & survey.found_texts.keys()
        old.lost |= texts
        for info in fresh[-_MOST_LIKENESSES:]:
            old.lost[info.content_hash] = self._likeness(info, info.stamp)
        old.lost |= dict.fromkeys([t for t, each in old.lost.items() if each][:-_MOST_LIKENESSES])
        old.missed |= bool(fresh) and old.gone and not (self._prune and source.root == root)

    def _likeness(self, info: DocumentInfo, stamp: str) -> Likeness:
        [document] = self._view.load([info.id])
        return Likeness.of(file_number(stamp), document.terms)

    def _reason(self, new: Sighting, source: Source, survey: "_Survey") -> str | None:
        registry, twins = self._registry, survey.twins.get(new.content_hash, [])
        labels = registry.labels(new.path, registry.holders(new.path, source, taken=True))
        prefix = source.id_start(new.path).removesuffix(new.path.name)
        remedy = f"add it by its own path, with the prefix {prefix!r} and the labels it should have"

        def would_widen(old: _Labelled) -> bool:
            own = old.source.metadata or {}
            shown = (all(each.metadata.get(k) == labels.get(k) for k in own) for each in twins)
            return not own.items() <= labels.items() and not any(shown)

        for old in survey.origins(new.content_hash):
            # What leaves a path just as that goes was moved, which `prune` can accept.
            moved = old.missed and old.gone and new.content_hash in old.moved
            if not moved and would_widen(old) and not self._labels_anew(new.path, source, old):
                old.suspects.add(new.id)
                # So that editing the copy does not release it.
                if twins and len(old.suspects) <= _MOST_LIKENESSES:
                    known = old.lost.get(new.content_hash)
                    old.lost[new.content_hash] = known or self._likeness(twins[0], new.stamp)
                return f"it is held back, since its text comes from {old}; {remedy}"
        if self._prune or (twins and new.content_hash not in survey.losers):
            return None
        is_new, number = str(new.path) not in survey.paths, file_number(new.stamp)
        for old, (likenesses, numbers) in survey.unexplained.items():
            # The number also shows a file that was moved over another.
            if (is_new or number in numbers or new.content_hash in old.lost) and would_widen(old):
                old.suspects.add(new.id)
                reason = (
                    f"it is held back, since it may come from {old} and has changed or gone; "
                    f"{remedy}, or add the folder with `prune` to give it the folder's"
                )
                # Once a file is deleted, its number is given to the next and shows nothing.
                if old.missed if old.gone else is_new and number in numbers:
                    return reason
                if not self._labels_anew(new.path, source, old):
                    self._doubts[new.id].append((likenesses, reason))
        return None

    def _labels_anew(self, path: Path, source: Source, old: _Labelled) -> bool:
        """Whether a file's own place sets each of those labels, as another customer's does."""
        given = {
            key
            for each in self._registry.around(path)
            if related(each.prefix, source.prefix) and not each.contains(str(old.source.root))
            for key in each.metadata or ()
        }
        return given.issuperset(old.source.metadata or ())


class _Survey:
    """What the index holds around the labelled paths, beside what was found on the disk."""

    def __init__(
        self,
        holdings: Holdings,
        labelled: Sequence[_Labelled],
        stored: Iterable[DocumentInfo],
        seen: set[tuple[str, str]],
    ) -> None:
        self._holdings, self._seen = holdings, seen
        self._found_paths = {path for path, _ in seen}
        # By hash, the files that have a text now.
        self.found_texts: dict[str, list[str]] = defaultdict(list)
        for path, text in seen:
            self.found_texts[text].append(path)
        self.paths: set[str | None] = set()
        self.twins: dict[str, list[DocumentInfo]] = defaultdict(list)
        self.documents: dict[_Labelled, list[DocumentInfo]] = {old: [] for old in labelled}
        # The paths with a loss that is still in doubt, each with its likenesses and file numbers.
        self.unexplained: dict[_Labelled, tuple[list[Likeness], set[int]]] = {}
        # By hash, the paths that have lost a text.
        self.losers: dict[str, list[_Labelled]] = defaultdict(list)
        self._at: dict[Path, list[_Labelled]] = defaultdict(list)
        for old in labelled:
            self._at[old.source.root].append(old)
        for info in stored:
            self.paths.add(info.path)
            self.twins[info.content_hash].append(info)
            for old in self._around(info.path):
                self.documents[old].append(info)

    def gather_losses(self) -> None:
        for old in self.documents:
            for text in old.lost:
                self.losers[text].append(old)
            if (likenesses := old.likenesses()) or old.missed:
                self.unexplained[old] = likenesses, {each.file_number for each in likenesses} - {0}

    def has_left(self, info: DocumentInfo) -> bool:
        if (info.path, info.content_hash) in self._seen:
            return False
        return info.path in self._found_paths or self._holdings.is_gone(info.path)

    def origins(self, text: str) -> list[_Labelled]:
        """The labelled paths that hold the text with that hash, or have lost it."""
        # A file that is still there, though edited, was copied rather than moved.
        stored = (info.path for info in self.twins.get(text, ()))
        paths = {at for at in stored if at in self._found_paths or not self._holdings.is_gone(at)}
        paths.update(self.found_texts.get(text, ()))
        holders = [old for path in sorted(paths, key=str) for old in self._around(path)]
        return holders + self.losers.get(text, [])

    def _around(self, path: str | None) -> list[_Labelled]:
        roots = dict.fromkeys(each.root for each in self._holdings.registry.around(path or ""))
        return [old for root in roots for old in self._at.get(root, ())]
