"""How commands sync an index with the documents that they are given."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from agentkit.cli import common
from agentkit.cli.following import FolderWatcher
from agentkit.cli.terminal import counted, note, one_line
from agentkit.errors import IndexBusyError, SourceError, UsageError
from agentkit.index import Index
from agentkit.indexing.candidates import list_files
from agentkit.indexing.places import Update, scope_of, updates_for
from agentkit.indexing.progress import Listener
from agentkit.indexing.request import SourceLike, absolute
from agentkit.results.documents import AddReport
from agentkit.results.filter import Filter

LISTED_FAULTS = 20
_ADD_OPTIONS = ("include", "exclude", "hidden", "force_ocr", "encoding", "password")


def path(given: str) -> Path:
    # An unset shell variable would otherwise mean the whole working folder.
    if not given:
        raise typer.BadParameter("The path is empty.")
    return Path(given)


SourceArgument = Annotated[
    Path | None,
    typer.Argument(
        parser=path,
        metavar="PATH",
        help="A file, folder or .jsonl corpus. Leave it out to search --index as it stands.",
        show_default=False,
    ),
]


@dataclass(frozen=True, kw_only=True)
class IndexOptions(common.IndexLocation):
    """The options of every command that may index documents."""

    reranker: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="A cross-encoder that reorders the results. It is remembered."
        ),
    ] = None
    ranker: common.RankerOption = None
    include: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATTERN",
            help="Take only files that match, as in .gitignore. May be repeated, and is "
            "remembered; an empty one clears it.",
        ),
    ] = None
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Leave out files and folders that match, likewise."),
    ] = None
    hidden: Annotated[
        bool | None,
        typer.Option(help="Read hidden sheets, rows, columns and slides too.", show_default=False),
    ] = None
    pictures: Annotated[
        bool | None,
        typer.Option(help="Read and encode pictures. It is remembered.", show_default=False),
    ] = None
    encoding: common.EncodingOption = None
    password: common.PasswordOption = None
    force_ocr: Annotated[
        bool | None,
        typer.Option(
            help="Read every page of a PDF by OCR, not from its text.", show_default=False
        ),
    ] = None
    ocr_language: common.OcrLanguageOption = None
    source_folder: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where the files are on this machine, for page images."),
    ] = None
    device: common.DeviceOption = None
    trust_remote_code: common.TrustOption = False

    @contextmanager
    def open(
        self, source: Path | None, *, may_be_gone: bool = False, trial: bool = False
    ) -> Iterator[Index]:
        """The index, as it stands. What hosted models cost is told even if the command fails.

        For a `trial`, an empty index stands in for one that does not exist yet.
        """
        with ExitStack() as stack:
            stand_in = Path(stack.enter_context(TemporaryDirectory())) if trial else None
            index = stack.enter_context(
                self.open_index(source, create=True, may_be_gone=may_be_gone, stand_in=stand_in)
            )
            try:
                yield index
            finally:
                if index.usage:
                    note(f"Hosted models: {index.usage}", style="dim")

    def add(
        self,
        index: Index,
        source: SourceLike,
        *,
        told: dict[str, int] | None = None,
        may_be_empty: bool = False,
        all_notes: bool = False,
        **options: Any,
    ) -> AddReport:
        """`told` is what was skipped last time, which is not worth saying again.

        With `all_notes`, the notes of unchanged documents are shown too.
        """
        given = {name: getattr(self, name) for name in _ADD_OPTIONS}
        report = index.add(source, **given | options)
        if all_notes and (unchanged := set(report.unchanged)):
            with index.read() as view:
                noted = (info for info in view.documents() if info.notes and info.id in unchanged)
                report.notes = {info.id: list(info.notes) for info in noted} | report.notes
        warn_of(report, skipped=report.skipped != told)
        if not (may_be_empty or report.added or report.unchanged or report.removed):
            named = source if isinstance(source, str | Path) else "the corpus"
            raise SourceError(f"Nothing in {named} could be indexed.")
        return report

    @contextmanager
    def current(
        self, source: Path | None, wanted: Filter, *, pages: bool | None
    ) -> Iterator[tuple[Index, Filter]]:
        """The index, first brought into step with `source`, and `wanted` narrowed to that."""
        with self.open(source) as index:
            try:
                if source is not None:
                    self._apply(index, source, self._updates(index, source), None, pages=pages)
            except IndexBusyError:
                note(
                    "Another run is updating the index: results may be out of date.", style="yellow"
                )
            yield index, wanted & self.scope(index, source)

    def watcher(self, index: Index, source: Path, *, pages: bool | None) -> FolderWatcher:
        def updates() -> Sequence[Update]:
            # An index in the cache is that of one real folder, whichever link leads there.
            if self.in_cache and absolute(source) != place:
                raise SourceError(
                    f"{source} no longer resolves to {place}. Start the command again."
                )
            return self._updates(index, source)

        place = absolute(source)
        return FolderWatcher(updates, partial(self._apply, index, source, pages=pages))

    def scope(self, index: Index, source: Path | None) -> Filter:
        """What keeps a search to `source`. An index in the cache holds no other."""
        if source is None or self.in_cache:
            return Filter()
        with index.read() as view:
            return scope_of(view, source)

    def _updates(self, index: Index, source: Path) -> Sequence[Update]:
        with index.read() as view:
            return updates_for(view, source)

    def _apply(
        self,
        index: Index,
        source: Path,
        updates: Sequence[Update],
        progress: Listener | None,
        *,
        pages: bool | None,
    ) -> None:
        if (self.include or self.exclude) and all(u.relation != "same" for u in updates):
            raise UsageError(
                f"{source} is indexed through {updates[0].path}. Give --include and --exclude to "
                "`agentkit index` with that path."
            )
        outer = [update for update in updates if update.relation != "within"]
        if not outer:
            remark = f"Parts of {source} were indexed with their own labels, so no more is added."
            note(one_line(remark), style="yellow")

        def apply(update: Update) -> None:
            options: dict[str, Any] = {"pages": pages, "progress": progress}
            if update.relation != "same":
                options |= {"include": None, "exclude": None}
            options["prefix"] = update.source.prefix
            report = self.add(index, update.path, told=update.skipped, **options)
            if report.added or report.removed:
                note(summarise(report), style="dim")

        for update in outer:
            apply(update)
        for update in self._updates(index, source) if outer != updates else ():
            if update.relation != "within":
                continue
            walk = list_files(update.source, AddReport())
            if outer and not (walk.files or walk.unreadable):
                # An emptied subfolder loses its documents. `prune` would also declare the missing
                # labelled paths in it gone for good, which only the user may do.
                owner = str(update.source.root), update.source.prefix
                index.remove([i.id for i in index.documents() if (i.root, i.prefix) == owner])
            else:
                apply(update)


def summarise(report: AddReport) -> str:
    others = {"unchanged": report.unchanged, "removed": report.removed, "failed": report.failed}
    counts = [f"{len(ids):,} {outcome}" for outcome, ids in others.items() if ids]
    return ", ".join([f"Indexed {counted(len(report.added), 'document')}", *counts]) + "."


def warn_of(report: AddReport, *, skipped: bool) -> None:
    """Name all that a search will miss."""
    remarks = {document: "; ".join(notes) for document, notes in report.notes.items()}
    for label, faults in (("Not indexed", report.failed), ("Note", remarks)):
        for document, reason in islice(faults.items(), LISTED_FAULTS):
            note(one_line(f"{label}: {document}: {reason}"), style="yellow")
        if (rest := len(faults) - LISTED_FAULTS) > 0:
            note(f"{label}: {rest:,} more. `agentkit index --json` lists them all.", style="yellow")
    if skipped and report.skipped:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in report.skipped.items())
        note(one_line(" ".join([f"Skipped: {kinds}.", *report.advice])), style="dim")
