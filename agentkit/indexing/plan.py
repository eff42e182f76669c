"""Compares the sources of one `add` with the store, and decides what has to be done."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import TypeAlias

from agentkit import sources
from agentkit.errors import SourceError
from agentkit.indexing.candidates import Candidate, file_candidate, list_files, record_candidates
from agentkit.indexing.continuing import continued
from agentkit.indexing.extraction import Reading
from agentkit.indexing.guard import Guard
from agentkit.indexing.moves import Holdings, Sighting, find_moves
from agentkit.indexing.registry import Registry, Source
from agentkit.indexing.request import Request
from agentkit.indexing.tasks import Claim, Task
from agentkit.results.documents import AddReport, DocumentInfo
from agentkit.sources.formats import OLD_OFFICE
from agentkit.store.protocol import View, Writer

_LOOKUP_BATCH = 256


@dataclass(slots=True)
class Corpus:
    """A file of many documents, and those of them that have to be read, with what they replace."""

    source: Source
    path: Path
    claim: Claim
    wanted: dict[str, DocumentInfo | None] = field(default_factory=dict)

    def candidates(self, report: AddReport) -> Iterator[Candidate]:
        name, encoding = self.source.name_of(self.path), self.claim.reading.encoding
        records = sources.read_many(self.path, name, encoding=encoding)
        return record_candidates(records, self.source.prefix, self.path, report)


_Found: TypeAlias = tuple[Candidate, Claim, Corpus | None]


@dataclass(slots=True)
class Plan:
    """Holds no corpus text: changed rows are read again when their turn comes."""

    guard: Guard
    report: AddReport = field(default_factory=AddReport)
    tasks: list[Task] = field(default_factory=list)
    corpora: list[Corpus] = field(default_factory=list)
    # The size of each document that has to be read, rows included.
    sizes: dict[str, int] = field(default_factory=dict)
    # The sources' documents that are in the index as they should be.
    current: dict[str, DocumentInfo] = field(default_factory=dict)
    redescribed: dict[str, DocumentInfo] = field(default_factory=dict)
    gone: set[str] = field(default_factory=set)

    def withhold(self, reasons: Mapping[str, str], stored: Collection[str]) -> None:
        """Leave documents out of the index, along with what is stored under their ids."""
        if not reasons:
            return
        for document, reason in reasons.items():
            self.report.fail(document, reason)
            self.sizes.pop(document, None)
            self.current.pop(document, None)
            for corpus in self.corpora:
                corpus.wanted.pop(document, None)
        self.gone.update(document for document in reasons if document in stored)
        self.tasks = [task for task in self.tasks if task.info.id not in reasons]
        self.report.relabelled = [each for each in self.report.relabelled if each not in reasons]

    def stream(self) -> Iterator[Task]:
        yield from self.tasks
        for corpus in (corpus for corpus in self.corpora if corpus.wanted):
            try:
                for row in corpus.candidates(self.report):
                    if row.id in corpus.wanted:
                        yield corpus.claim.task(row, corpus.wanted[row.id])
            except SourceError as error:
                self.report.fail(corpus.source.prefix + corpus.path.name, str(error))


@dataclass(slots=True)
class Planner:
    """Writes nothing. What it learns of the sources stays in the registry."""

    request: Request
    registry: Registry
    view: View
    writer: Writer
    ocr_language: str | None
    sentence_version: str | None

    def plan(self) -> Plan:
        holdings = Holdings(self.registry, self.writer)
        for given, root in self.request.paths.items():
            if earlier := self.registry.relink(given, root, self.request.prefix):
                holdings.move(earlier, root, self.request.prefix)
        while True:
            comparison = _Comparison(self, holdings, self._sources())
            if comparison.run():
                return comparison.plan

    def claim(self, path: Path, holders: list[Source]) -> Claim:
        """Options are inherited as labels are: the innermost source that has one decides."""
        inside_out = holders[::-1]
        reading = Reading(
            encoding=next((each.encoding for each in inside_out if each.encoding), None),
            hidden=next((each.hidden for each in inside_out if each.hidden is not None), False),
            force_ocr=next(
                (one.force_ocr for one in inside_out if one.force_ocr is not None), False
            ),
            split=any(each.split for each in holders),
            password=self.request.password,
            ocr_language=self.ocr_language,
        )
        return Claim(
            root=str(holders[0].root),
            prefix=holders[0].prefix,
            labels=self.registry.labels(path, holders),
            reading=reading,
            sentence_version=self.sentence_version,
        )

    def _sources(self) -> list[Source]:
        options = {root: self.request.remembered(path) for path, root in self.request.paths.items()}
        return [self.registry.update(root, self.request.prefix, options[root]) for root in options]


class _Comparison:
    """One look at the sources. If it finds that something has moved, it has to be made again."""

    def __init__(self, planner: Planner, holdings: Holdings, added: list[Source]) -> None:
        self._planner, self._request = planner, planner.request
        self._registry, self._holdings, self._added = planner.registry, holdings, added
        self.plan = Plan(Guard(holdings, planner.view, prune=planner.request.prune))
        self._report = self.plan.report
        # Where each id was found, and its file.
        self._found: dict[str, tuple[str, Path | None]] = {}

    def run(self) -> bool:
        """Fill the plan. It is of no use, and False is given, if a move came to light."""
        self._compare_documents()
        looks = []
        for source in self._added:
            near = self._holdings.near(source)
            sightings: list[Sighting] = []
            unreadable = self._compare_files(source, near, sightings)
            moves = find_moves(source, near, sightings, self._holdings)
            for old, new in moves:
                reused = source.contains(str(old)) and not self._holdings.is_gone(old)
                self._holdings.move(old, new, self._request.prefix, documents=not reused)
            if moves:
                return False
            looks.append((source, near, sightings, unreadable))
        for source, near, sightings, unreadable in looks:
            self.plan.withhold(self.plan.guard.inspect(source, near, sightings), near)
            any_left = any(not each.clashes for each in sightings)
            self._settle_rest(source, near, unreadable, any_left)
        for info in self._holdings.moved.values():
            if info.id not in self._found and info.id not in self.plan.gone:
                self.plan.redescribed.setdefault(info.id, info)
        return True

    def _compare_documents(self) -> None:
        request, planner = self._request, self._planner
        claim = Claim(
            root="",
            prefix=request.prefix,
            labels=request.metadata or {},
            reading=Reading(split=bool(request.pages)),
            sentence_version=planner.sentence_version,
        )
        records = sources.read_documents(request.documents) if not request.paths else ()
        candidates = record_candidates(records, request.prefix, None, self._report)
        for (candidate, _, _), stored in self._with_stored(
            ((c, claim, None) for c in candidates), {}
        ):
            if stored and (stored.path or stored.prefix != request.prefix):
                self._clash(candidate, stored.path or "a LangChain Document")
                continue
            try:
                if stored and not request.replace:
                    candidate = continued(candidate, stored, request, planner.view, self._report)
            except SourceError as error:
                self._report.fail(candidate.id, str(error))
            else:
                self._decide(claim, candidate, stored, None)

    def _compare_files(
        self, source: Source, near: dict[str, DocumentInfo], sightings: list[Sighting]
    ) -> set[Path]:
        """Gives what could not be read, whose documents are unknown and not gone."""
        walk = list_files(source, self._report)
        self._registry.note_skipped(source, walk.skipped)
        if self._request.dry_run:
            self._report.skipped_paths |= {source.prefix + n: why for n, why in walk.passed.items()}
        # Another machine, which has LibreOffice, may have read the old Office files.
        unreadable = {source.root / name for name, why in walk.passed.items() if why in OLD_OFFICE}
        unreadable.update(walk.unreadable)
        planner, registry = self._planner, self._registry
        shared = planner.claim(source.root, [source]) if registry.is_alone(source) else None

        def candidates() -> Iterator[_Found]:
            for path in walk.files:
                document = source.prefix + source.name_of(path)
                claim = shared or planner.claim(path, registry.holders(path, source, taken=True))
                try:
                    if sources.is_corpus(path):
                        self.plan.corpora.append(corpus := Corpus(source, path, claim))
                        yield from ((row, claim, corpus) for row in corpus.candidates(self._report))
                    else:
                        yield file_candidate(document, path, near.get(document)), claim, None
                except SourceError as error:
                    self._report.fail(document, str(error))
                    unreadable.add(path)

        for (candidate, claim, corpus), stored in self._with_stored(candidates(), near):
            origin, path = self._found.get(candidate.id, ("", None))
            stranger = stored is not None and not source.would_give(stored)
            clashes = stranger or (path is not None and path != candidate.path)
            sightings.append(Sighting.of(candidate, stored, clashes=clashes))
            if stored and stranger:
                self._clash(candidate, stored.path or "a LangChain Document")
            elif clashes:
                self._clash(candidate, origin)
            elif path is None:
                self._found[candidate.id] = candidate.origin, candidate.path
                self._decide(claim, candidate, stored, corpus)
        return unreadable

    def _with_stored(
        self, found: Iterator[_Found], near: dict[str, DocumentInfo]
    ) -> Iterable[tuple[_Found, DocumentInfo | None]]:
        while batch := list(islice(found, _LOOKUP_BATCH)):
            ids = [candidate.id for candidate, _, _ in batch]
            others = self._holdings.lookup([each for each in ids if each not in near])
            yield from zip(batch, [near.get(each) or others.get(each) for each in ids], strict=True)

    def _decide(
        self, claim: Claim, candidate: Candidate, stored: DocumentInfo | None, corpus: Corpus | None
    ) -> None:
        plan, document, kept = self.plan, candidate.id, stored
        if stored and stored.content_hash == candidate.content_hash:
            kept = self._describe(stored, claim.describing(candidate, stored))
        elif stored and stored.path and stored.metadata != claim.labels_of(candidate):
            # Until the new text is in, neither the old labels nor the new are right for the old.
            # Documents stay as they were, since there is no file to read them from again.
            plan.gone.add(document)
            kept = None
        elif stored:
            path = str(candidate.path) if candidate.path else None
            self._describe(stored, replace(stored, root=claim.root, prefix=claim.prefix, path=path))
        if kept and claim.is_met(candidate, kept):
            plan.current[document] = kept
            return
        plan.sizes[document] = candidate.size
        if stored:
            self._report.replaced.append(document)
        if corpus:
            corpus.wanted[document] = kept
        else:
            plan.tasks.append(claim.task(candidate, kept))

    def _settle_rest(
        self, source: Source, near: dict[str, DocumentInfo], unreadable: set[Path], any_left: bool
    ) -> None:
        """Of the documents that were not found, remove what is gone, and relabel all others."""
        gone = []
        for info in (info for info in near.values() if info.id not in self._found):
            path = Path(info.path or "")
            own = source.would_give(info)
            holders = self._registry.holders(path, source if own else self._registry.owner(info))
            listed = own and unreadable.isdisjoint([path, *path.parents])
            if listed and (source in holders or not holders or not path.exists()):
                gone.append(info.id)
            else:
                holders = holders or [self._registry.owner(info)]
                self._describe(info, self._registry.relabelled(info, holders))
        self.plan.gone.update(gone)
        exists = source.root.exists()
        if not exists and not gone:
            raise SourceError(f"There is no file or folder at {source.root}.")
        if gone and not any_left and not self._request.prune:
            raise SourceError(
                f"{source.root} {'has no documents left' if exists else 'is missing'}, but the "
                f"index holds {len(gone):,} from it. If they are really gone, add it with `prune`."
            )

    def _describe(self, stored: DocumentInfo, now: DocumentInfo) -> DocumentInfo:
        changed = now is not stored and (now != stored or now.stamp != stored.stamp)
        if changed or now.id in self._holdings.moved:
            self.plan.redescribed[now.id] = now
        if now.metadata != stored.metadata:
            self._report.relabelled.append(now.id)
        return now

    def _clash(self, candidate: Candidate, holder: str) -> None:
        self._report.fail(
            candidate.id,
            f"{candidate.origin} has the same id as {holder}, which is kept; "
            "give one of them a `prefix`, or remove the other first",
        )
