"""How commands bring an index into step with the documents that they are given."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agentkit.cli.common import (
    DeviceOption,
    EncodingOption,
    IndexOption,
    OcrLanguageOption,
    PageModelOption,
    PasswordOption,
    PresetOption,
    SentenceModelOption,
    TrustOption,
    open_index,
)
from agentkit.cli.terminal import counted, note, one_line
from agentkit.errors import IndexBusyError, SourceError
from agentkit.results.documents import AddReport, DocumentInfo
from agentkit.results.filter import Filter

if TYPE_CHECKING:
    from agentkit.index import Index
    from agentkit.indexing.request import SourceLike

LISTED_FAULTS = 20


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
QdrantOption = Annotated[
    str | None, typer.Option(metavar="URL", help="The Qdrant server that holds the index.")
]
CollectionOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The index's name on that server.")
]


@dataclass(frozen=True, kw_only=True)
class IndexOptions:
    """The options of every command that may index documents."""

    location: IndexOption = None
    preset: PresetOption = None
    sentence_model: SentenceModelOption = None
    page_model: PageModelOption = None
    encoding: EncodingOption = None
    password: PasswordOption = None
    ocr_language: OcrLanguageOption = None
    qdrant_url: QdrantOption = None
    collection: CollectionOption = None
    source_folder: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where the files are on this machine, for page images."),
    ] = None
    device: DeviceOption = None
    trust_remote_code: TrustOption = False

    @contextmanager
    def open(self, source: Path | None, *, may_be_gone: bool = False) -> Iterator["Index"]:
        """The index, as it stands. What hosted models cost is told even if the command fails."""
        settings = {k: v for k, v in vars(self).items() if k not in ("encoding", "password")}
        location = settings.pop("location")
        with open_index(source, location, may_be_gone=may_be_gone, **settings) as index:
            try:
                yield index
            finally:
                if index.usage:
                    note(f"Hosted models: {index.usage}", style="dim")

    def add(self, index: "Index", source: "SourceLike", **options: Any) -> AddReport:
        report = index.add(source, encoding=self.encoding, password=self.password, **options)
        _warn_of(report, source)
        return report

    @contextmanager
    def current(
        self, source: Path | None, wanted: Filter, *, pages: bool | None
    ) -> Iterator[tuple["Index", Filter]]:
        """The index, first brought into step with `source`, and `wanted` narrowed to that."""
        with self.open(source) as index:
            if source is not None:
                self._update(index, source, pages)
                wanted &= self._scope(index, source)
            yield index, wanted

    def prefix_of(self, index: "Index", source: Path) -> str:
        """The prefix that `source` was given, so that an update does not add it a second time."""
        root = str(_absolute(source))
        return min((info.prefix for info in self._shared(index) if info.root == root), default="")

    def _scope(self, index: "Index", source: Path) -> Filter:
        """What keeps a search to `source`, in an index that may hold other sources too."""
        if not (documents := self._shared(index)):
            return Filter()
        place = _absolute(source)
        own = [info.id for info in documents if Path(info.path or "").is_relative_to(place)]
        return Filter.parse({"document": own})

    def _update(self, index: "Index", source: Path, pages: bool | None) -> None:
        for root, prefix in self._roots_for(index, source):
            try:
                report = self.add(index, root, pages=pages, prefix=prefix)
            except IndexBusyError:
                note(
                    "Another run is updating the index: results may be out of date.", style="yellow"
                )
                return
            if report.added or report.removed:
                note(summarise(report), style="dim")

    def _roots_for(self, index: "Index", source: Path) -> list[tuple[Path, str]]:
        """What to add, with its prefix. A question must not make unlabelled copies of documents."""
        place, documents = _absolute(source), self._shared(index)
        roots = {(Path(info.root), info.prefix) for info in documents}
        if around := [(root, prefix) for root, prefix in roots if place.is_relative_to(root)]:
            return sorted(around)
        labelled = {(Path(i.root), i.prefix) for i in documents if i.prefix or i.metadata}
        if within := [(root, prefix) for root, prefix in labelled if root.is_relative_to(place)]:
            remark = f"Parts of {source} were indexed with their own labels, so no more is added."
            note(one_line(remark), style="yellow")
            return sorted(within)
        return [(source, "")]

    def _shared(self, index: "Index") -> list[DocumentInfo]:
        """The documents of an index that the user named. One in the cache has a single source."""
        return index.documents() if self.location or self.qdrant_url else []


def _absolute(source: Path) -> Path:
    from agentkit.indexing.request import absolute

    return absolute(source)


def with_index_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the command's `options` parameter as one option for each of its fields."""
    own = dict(inspect.signature(command).parameters)
    kind: type[IndexOptions] = own.pop("options").annotation
    shared = inspect.signature(kind).parameters

    def run(**arguments: Any) -> None:
        options = kind(**{name: arguments.pop(name) for name in shared})
        command(options=options, **arguments)

    run.__doc__ = command.__doc__
    vars(run)["__signature__"] = inspect.Signature([*own.values(), *shared.values()])
    return run


def summarise(report: AddReport) -> str:
    others = {"unchanged": report.unchanged, "removed": report.removed, "failed": report.failed}
    counts = [f"{len(ids):,} {outcome}" for outcome, ids in others.items() if ids]
    return ", ".join([f"Indexed {counted(len(report.added), 'document')}", *counts]) + "."


def _warn_of(report: AddReport, source: "SourceLike") -> None:
    """Name all that a search will miss. A source of which nothing could be read is an error."""
    remarks = {document: " ".join(notes) for document, notes in report.notes.items()}
    for label, faults in (("Not indexed", report.failed), ("Note", remarks)):
        for document, reason in islice(faults.items(), LISTED_FAULTS):
            note(one_line(f"{label}: {document}: {reason}"), style="yellow")
        if (rest := len(faults) - LISTED_FAULTS) > 0:
            note(f"{label}: {rest:,} more. `agentkit index --json` lists them all.", style="yellow")
    if report.skipped:
        kinds = (f"{count:,} {kind or 'without a type'}" for kind, count in report.skipped.items())
        note(one_line(f"Skipped files of unsupported types: {', '.join(kinds)}."), style="dim")
    if not (report.added or report.unchanged or report.removed):
        named = source if isinstance(source, str | Path) else "the corpus"
        raise SourceError(f"Nothing in {named} could be indexed.")
