"""Compares the sources of one `add` with the store, and decides what has to be done."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from agentkit import sources
from agentkit.common.batching import batches
from agentkit.errors import SourceError
from agentkit.indexing.candidates import Candidate, file_candidate, list_files, record_candidates
from agentkit.indexing.continuing import continued
from agentkit.indexing.extraction import ReadOptions
from agentkit.indexing.guard import LabelGuard, missing_reason
from agentkit.indexing.inventory import FoundDocument, Inventory
from agentkit.indexing.moves import carry_source
from agentkit.indexing.registry import AddedPath, Registry, related
from agentkit.indexing.request import AddRequest
from agentkit.indexing.tasks import ReadTask, TaskTemplate
from agentkit.indexing.uploads import upload_candidates
from agentkit.results.documents import AddReport, DocumentInfo
from agentkit.sources.formats import OLD_OFFICE
from agentkit.store.protocol import View, Writer

_LOOKUP_BATCH = 256
CHANGED_TO_LABELLED = "it took on the bytes of a labelled file while it was read; add it again"


@dataclass(slots=True)
class CorpusFile:
    """A file of many documents, and those of them that have to be read."""

    source: AddedPath
    path: Path
    template: TaskTemplate
    # By id, the content hash that was planned for, and what is stored.
    wanted: dict[str, tuple[str, DocumentInfo | None]] = field(default_factory=dict)

    def candidates(self, report: AddReport) -> Iterator[Candidate]:
        name, encoding = self.source.name_of(self.path), self.template.reading.encoding
        records = sources.read_many(self.path, name, encoding=encoding)
        return record_candidates(records, self.source.prefix, self.path, report)


@dataclass(slots=True)
class Plan:
    """Holds no corpus text: changed rows are read again when their turn comes."""

    report: AddReport = field(default_factory=AddReport)
    tasks: list[ReadTask] = field(default_factory=list)
    corpora: list[CorpusFile] = field(default_factory=list)
    # The size of each document that has to be read, rows included.
    sizes: dict[str, int] = field(default_factory=dict)
    # The sources' documents that are in the index as they should be.
    current: dict[str, DocumentInfo] = field(default_factory=dict)
    redescribed: dict[str, DocumentInfo] = field(default_factory=dict)
    gone: set[str] = field(default_factory=set)
    # The content of inner labelled paths, which no file may take on after the guard has seen it.
    labelled_hashes: set[str] = field(default_factory=set)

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

    def stream(self) -> Iterator[ReadTask]:
        yield from self.tasks
        for corpus in (corpus for corpus in self.corpora if corpus.wanted):
            try:
                for row in corpus.candidates(self.report):
                    if row.id not in corpus.wanted:
                        continue
                    planned, stored = corpus.wanted[row.id]
                    if row.content_hash != planned and row.content_hash in self.labelled_hashes:
                        self.report.fail(row.id, CHANGED_TO_LABELLED)
                    else:
                        yield corpus.template.task(row, stored)
            except SourceError as error:
                self.report.fail(corpus.source.prefix + corpus.path.name, str(error))


@dataclass(slots=True)
class Planner:
    """Writes nothing. What it learns of the sources stays in the registry."""

    request: AddRequest
    registry: Registry
    view: View
    writer: Writer
    ocr_language: str | None
    sentence_version: str | None
    # An empty folder for the files of uploads, if the request has any.
    scratch: Path | None = None

    def plan(self) -> Plan:
        inventory, prefix = Inventory(self.registry, self.writer), self.request.prefix
        for given, root in self.request.paths.items():
            if earlier := self.registry.relink(given, root, prefix):
                carry_source(inventory, earlier, root, prefix)
        comparison = _Comparison(self, inventory, self._sources())
        if moves := comparison.find_moves():
            # The options that come along may choose other files, so the sources are listed again.
            for old, new in moves.items():
                carry_source(inventory, old, new, prefix)
            comparison = _Comparison(self, inventory, self._sources())
        return comparison.finish()

    def template(self, path: Path, holders: list[AddedPath]) -> TaskTemplate:
        """Options are inherited as labels are: the innermost source that has one decides."""
        inner = holders[::-1]
        reading = ReadOptions(
            encoding=next((each.encoding for each in inner if each.encoding), None),
            hidden=next((each.hidden for each in inner if each.hidden is not None), False),
            force_ocr=next((each.force_ocr for each in inner if each.force_ocr is not None), False),
            split=any(each.split for each in holders),
            password=self.request.password,
            ocr_language=self.ocr_language,
        )
        return TaskTemplate(
            root=str(holders[0].root),
            prefix=holders[0].prefix,
            labels=self.registry.labels(path, holders),
            reading=reading,
            sentence_version=self.sentence_version,
        )

    def _sources(self) -> list[AddedPath]:
        options = {root: self.request.remembered(path) for path, root in self.request.paths.items()}
        return [self.registry.update(root, self.request.prefix, options[root]) for root in options]


@dataclass(slots=True)
class _Listing:
    """What one source holds on the disk, beside the stored documents within it."""

    source: AddedPath
    stored: dict[str, DocumentInfo]
    found: list[FoundDocument] = field(default_factory=list)
    # What could not be read, whose documents are unknown and not gone.
    unreadable: set[Path] = field(default_factory=set)
    # By root and prefix, other sources that have lost a file whose id one here has: with its path.
    rivals: dict[tuple[str, str], tuple[DocumentInfo, Path]] = field(default_factory=dict)


class _Comparison:
    """One comparison of the sources with the store, which fills a plan."""

    def __init__(self, planner: Planner, inventory: Inventory, added: list[AddedPath]) -> None:
        self._planner, self._request = planner, planner.request
        self._registry, self._inventory = planner.registry, inventory
        self.plan = Plan()
        self._report = self.plan.report
        # Where each id was found, and its file.
        self._found: dict[str, tuple[str, Path | None]] = {}
        if planner.scratch:
            self._compare_uploads(planner.scratch)
        else:
            self._compare_documents()
        self._listings = [self._compare_files(source) for source in added]

    def find_moves(self) -> dict[Path, Path]:
        """The new places of sources whose files are gone, where no label has to follow them."""
        return {
            old.root: new
            for listing in self._listings
            for old, new in self._predecessors(listing)
            if not self._needs_move(old, new)
        }

    def finish(self) -> Plan:
        plan, named = self.plan, set(self._request.paths.values())
        for listing in self._listings:
            source, stored, found = listing.source, listing.stored, listing.found
            guard = LabelGuard(self._inventory, source, stored, found)
            reasons = guard.kept_out(named, prune=self._request.prune)
            if plan.sizes and source.root.is_dir():
                plan.labelled_hashes.update(guard.origins)
            for old, place in self._predecessors(listing):
                if self._needs_move(old, place):
                    paths = {info.path for info in stored.values()}
                    new = (each for each in found if str(each.path) not in paths)
                    reasons |= {each.id: missing_reason(old) for each in new}
            plan.withhold(reasons, stored)
            self._handle_not_found(listing)
            seen = {(str(each.path), each.content_hash) for each in found}
            self._registry.note_departures(
                info
                for info in stored.values()
                if (info.path, info.content_hash) not in seen or info.id in plan.gone
            )
        for info in self._inventory.moved.values():
            if info.id not in self._found and info.id not in plan.gone:
                plan.redescribed.setdefault(info.id, info)
        return plan

    def _predecessors(self, listing: _Listing) -> Iterator[tuple[AddedPath, Path]]:
        """Sources with the ids of this one and no file left, each with where it would be now."""
        for key, (info, path) in listing.rivals.items():
            old = self._registry.get(*key)
            documents = self._inventory.within(old).values()
            if all(self._inventory.is_missing(each.path, False) for each in documents):
                inside = Path(info.path or "").relative_to(old.root).parts
                outside = path.parts[: len(path.parts) - len(inside)]
                yield old, Path(*outside) if outside + inside == path.parts else listing.source.root

    def _needs_move(self, old: AddedPath, new: Path) -> bool:
        """Whether the old source has a label that was not also given to the new place."""
        registry = self._registry
        for each in registry.within(old.root):
            there = registry.get(new / each.root.relative_to(old.root), each.prefix)
            if not related(each.prefix, old.prefix) or (each.pruned and not there.root.exists()):
                continue
            if not registry.labels_at(each).items() <= registry.labels_at(there).items():
                return True
        return False

    def _compare_documents(self) -> None:
        request, planner = self._request, self._planner
        template = TaskTemplate(
            root="",
            prefix=request.prefix,
            labels=request.metadata or {},
            reading=ReadOptions(split=bool(request.pages)),
            sentence_version=planner.sentence_version,
        )
        records = sources.read_documents(request.documents) if not request.paths else ()
        candidates = record_candidates(records, request.prefix, None, self._report)
        for candidate, stored in self._with_stored(candidates, {}):
            if stored and (stored.file_name or stored.prefix != request.prefix):
                self._clash(candidate, _describe_holder(stored))
                continue
            try:
                if stored and not request.replace:
                    candidate = continued(candidate, stored, request, planner.view, self._report)
            except SourceError as error:
                self._report.fail(candidate.id, str(error))
            else:
                self._decide(template, candidate, stored, None)

    def _compare_uploads(self, scratch: Path) -> None:
        request, planner = self._request, self._planner
        options = AddedPath(root=scratch, prefix=request.prefix, **request.remembered(scratch))
        template = replace(
            planner.template(scratch, [options]), root="", labels=request.metadata or {}
        )
        candidates = upload_candidates(request.blobs or (), request.prefix, scratch, self._report)
        for candidate, stored in self._with_stored(candidates, {}):
            if stored and (not stored.upload or stored.prefix != request.prefix):
                self._clash(candidate, _describe_holder(stored))
            elif stored and stored.metadata != template.labels_of(candidate):
                self._clash(candidate, "an upload with other labels")
            else:
                encoding = template.reading.encoding or candidate.encoding
                own = replace(template, reading=replace(template.reading, encoding=encoding))
                self._decide(own, candidate, stored, None)

    def _compare_files(self, source: AddedPath) -> _Listing:
        listing = _Listing(source, self._inventory.within(source))
        near, unreadable = listing.stored, listing.unreadable
        walk = list_files(source, self._report)
        self._registry.note_skipped(source, walk.skipped)
        if self._request.dry_run:
            self._report.skipped_paths |= {source.prefix + n: why for n, why in walk.passed.items()}
        # Another machine, which has LibreOffice, may have read the old Office files.
        unreadable |= {source.root / name for name, why in walk.passed.items() if why in OLD_OFFICE}
        unreadable.update(walk.unreadable)
        planner, registry = self._planner, self._registry
        shared = planner.template(source.root, [source]) if registry.is_alone(source) else None

        templates: dict[Path, TaskTemplate] = {}
        corpora: dict[Path, CorpusFile] = {}

        def candidates() -> Iterator[Candidate]:
            for path in walk.files:
                document = source.prefix + source.name_of(path)
                holders = [] if shared else registry.holders(path, source, taken=True)
                templates[path] = shared or planner.template(path, holders)
                try:
                    if sources.is_corpus(path):
                        corpora[path] = CorpusFile(source, path, templates[path])
                        yield from corpora[path].candidates(self._report)
                    else:
                        yield file_candidate(document, path, near.get(document))
                except SourceError as error:
                    self._report.fail(document, str(error))
                    unreadable.add(path)

        for candidate, stored in self._with_stored(candidates(), near):
            origin, path = self._found.get(candidate.id, ("", None))
            foreign = stored is not None and not source.would_give(stored)
            clashes = foreign or (path is not None and path != candidate.path)
            file = candidate.path or Path()
            listing.found.append(
                FoundDocument(candidate.id, file, candidate.content_hash, candidate.size, clashes)
            )
            if stored and foreign:
                if stored.path and self._inventory.is_missing(stored.path, False):
                    listing.rivals.setdefault((stored.root, stored.prefix), (stored, file))
                self._clash(candidate, _describe_holder(stored))
            elif clashes:
                self._clash(candidate, origin)
            elif path is None:
                self._found[candidate.id] = candidate.origin, candidate.path
                self._decide(templates[file], candidate, stored, corpora.get(file))
        self.plan.corpora += corpora.values()
        return listing

    def _with_stored(
        self, found: Iterator[Candidate], near: dict[str, DocumentInfo]
    ) -> Iterable[tuple[Candidate, DocumentInfo | None]]:
        for batch in batches(found, count=_LOOKUP_BATCH):
            ids = [candidate.id for candidate in batch]
            others = self._inventory.lookup([each for each in ids if each not in near])
            yield from zip(batch, [near.get(each) or others.get(each) for each in ids], strict=True)

    def _decide(
        self,
        template: TaskTemplate,
        candidate: Candidate,
        stored: DocumentInfo | None,
        corpus: CorpusFile | None,
    ) -> None:
        plan, document, kept = self.plan, candidate.id, stored
        if stored and stored.content_hash == candidate.content_hash:
            kept = self._describe(stored, template.redescribed(candidate, stored))
        elif stored and stored.path and stored.metadata != template.labels_of(candidate):
            # Until the new text is in, neither the old labels nor the new are right for the old.
            # Documents stay as they were, since there is no file to read them from again.
            plan.gone.add(document)
            kept = None
        elif stored:
            path = str(candidate.path) if candidate.path else None
            self._describe(
                stored, replace(stored, root=template.root, prefix=template.prefix, path=path)
            )
        if kept and template.is_up_to_date(candidate, kept):
            plan.current[document] = kept
            return
        plan.sizes[document] = candidate.size
        if stored:
            self._report.replaced.append(document)
        if corpus:
            corpus.wanted[document] = candidate.content_hash, kept
        else:
            plan.tasks.append(template.task(candidate, kept))

    def _handle_not_found(self, listing: _Listing) -> None:
        """Of the documents that were not found, remove what is gone, and relabel all others."""
        source, unreadable, gone = listing.source, listing.unreadable, []
        for info in (info for info in listing.stored.values() if info.id not in self._found):
            path = Path(info.path or "")
            own = source.would_give(info)
            holders = self._registry.holders(path, source if own else self._registry.owner(info))
            listed = own and unreadable.isdisjoint([path, *path.parents])
            labelled = (each for each in self._registry.around(path) if each.metadata)
            if listed and (source in holders or not holders or not path.is_file()):
                gone.append(info.id)
            elif any(self._inventory.is_missing(each.root, each.is_folder) for each in labelled):
                # Also a second copy, which the missing path had added under ids of its own.
                gone.append(info.id)
            else:
                holders = holders or [self._registry.owner(info)]
                self._describe(info, self._registry.relabelled(info, holders))
        self.plan.gone.update(gone)
        exists = source.root.exists()
        pruned = (each.pruned for each in self._registry.within(source.root))
        if not (exists or gone or (self._request.prune and any(pruned))):
            raise SourceError(f"There is no file or folder at {source.root}.")
        if gone and all(each.clashes for each in listing.found) and not self._request.prune:
            raise SourceError(
                f"{source.root} {'has no documents left' if exists else 'is missing'}, but the "
                f"index holds {len(gone):,} from it. If they are really gone, add it with `prune`. "
                "If it was renamed, use `move`."
            )

    def _describe(self, stored: DocumentInfo, now: DocumentInfo) -> DocumentInfo:
        changed = now is not stored and (now != stored or now.stamp != stored.stamp)
        if changed or now.id in self._inventory.moved:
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


def _describe_holder(stored: DocumentInfo) -> str:
    return stored.path or ("an upload" if stored.upload else "a LangChain Document")
