"""Documents that are not files: rows of a JSONL corpus, and LangChain Documents."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import xxhash

from agentkit.errors import UsageError
from agentkit.results.documents import Part
from agentkit.sources.common.blocks import page_ranges
from agentkit.sources.common.decoding import read_lines, whole_characters
from agentkit.sources.common.files import reading
from agentkit.sources.common.limits import MAX_PAGES, TOO_MUCH_TEXT
from agentkit.sources.common.parsed import Parsed
from agentkit.sources.common.sentences import Range
from agentkit.sources.text.plain import looks_like_markdown, parse_text

if TYPE_CHECKING:
    from langchain_core.documents import Document

_ID_FIELDS = ("id", "_id", "docid")
# What loaders and splitters write to say where in its source a part stands.
POSITIONS = {"page", "page_number", "page_label", "row", "seq_num", "start_index"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """One document, not yet parsed, so that an unchanged one costs only its hash."""

    id: str
    text: str
    origin: str
    title: str = ""
    pages: tuple[Range, ...] = ()
    metadata: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    # False for Documents that have no `id`, to whose source a later call may add.
    identified: bool = True
    parts: tuple[Part, ...] = ()

    @property
    def hash(self) -> str:
        """Changes with the text, title or pages, but not with the metadata."""
        return _digest(f"{self.title!r}{self.pages}{self.text}")

    def parse(self) -> Parsed:
        markdown = looks_like_markdown(self.text)
        parsed = parse_text(self.text, title=self.title, markdown=markdown, pages=self.pages)
        return replace(parsed, notes=(*parsed.notes, *self.notes))


@dataclass(frozen=True, slots=True)
class Rejected:
    """A row or Document that cannot be indexed."""

    id: str
    reason: str


class Chunk(NamedTuple):
    """One Document of several with a source. Its `page` and `row` are 0 if it has none."""

    page: int
    row: int
    offset: int | None
    text: str


def read_corpus(path: Path, *, encoding: str | None = None) -> Iterator[Record | Rejected]:
    """Streams the rows of a JSONL file of {id, title, text}. Other fields become metadata."""
    with reading(path, any_size=True):
        rows = (
            _read_row(line, f"line {number}", path.name)
            for number, line in enumerate(read_lines(path, encoding), 1)
            if line is None or line.strip()
        )
        yield from _checked(rows)


def _read_row(line: str | None, origin: str, file_name: str) -> Record | Rejected:
    place = f"{file_name} {origin}"
    if line is None:
        return Rejected(place, TOO_MUCH_TEXT)
    try:
        row = json.loads(line, strict=False)
    except (ValueError, RecursionError) as error:
        return Rejected(place, f"it is not valid JSON: {error}")
    if not isinstance(row, dict):
        return Rejected(place, "it is not an object with `id` and `text`")
    names = {name.strip().lower(): name for name in sorted(row)}
    key = next((row.pop(names[name]) for name in _ID_FIELDS if name in names), None)
    if isinstance(key, bool) or not isinstance(key, str | int) or key == "":
        return Rejected(place, "it has no `id` that is a string or a whole number")
    text, title = row.pop(names.get("text"), None), row.pop(names.get("title"), None)
    if not isinstance(text, str):
        return Rejected(str(key), f"{place} has no `text` that is a string")
    if isinstance(row.get("metadata"), dict):
        nested = row.pop("metadata")
        row = nested | row
    return Record(id=str(key), text=text, title=_title(title), metadata=row, origin=origin)


def read_documents(documents: Iterable["Document"]) -> Iterator[Record | Rejected]:
    """A Document's id is its `id`, else its `source` (grouping pages), else a content hash."""
    return _checked(_joined(documents))


def _joined(documents: Iterable["Document"]) -> Iterator[Record | Rejected]:
    groups: dict[tuple[str, str], list[tuple[int, Document]]] = {}
    for number, document in enumerate(documents, 1):
        if not isinstance(getattr(document, "page_content", None), str):
            kind = type(document).__name__
            raise UsageError(f"Item {number} is a {kind}, not a LangChain Document.")
        if document.id:
            yield _join(str(document.id), [(number, document)])
            continue
        if source := document.metadata.get("source"):
            key = ("source", str(source))
        else:
            key = ("hash", _digest(document.page_content)[:16])
            if key in groups and groups[key][0][1].metadata == document.metadata:
                continue
            if key in groups:
                key = (f"own {number}", key[1])
        groups.setdefault(key, []).append((number, document))
    yield from (_join(key[1], members) for key, members in groups.items())


def _join(key: str, members: list[tuple[int, "Document"]]) -> Record | Rejected:
    documents = [document for _, document in members]
    shared = {
        name: value
        for name, value in documents[0].metadata.items()
        if all(other.metadata.get(name) == value for other in documents[1:])
    }
    record = Record(
        id=key,
        text="",
        title=_title(shared.get("title")),
        metadata=shared,
        origin=f"Document {members[0][0]}",
        identified=bool(documents[0].id),
    )
    names = {name for document in documents for name in document.metadata}
    if dropped := ", ".join(sorted(map(str, names - shared.keys() - POSITIONS))):
        remark = (
            f"{len(documents):,} Documents with this source were joined, and no filter can match "
            f"where they differ: {dropped}; give each an `id` to keep them apart"
        )
        record = replace(record, notes=(remark,))
    return with_chunks(record, [_chunk(document) for document in documents])


def with_chunks(record: Record, chunks: Sequence[Chunk]) -> Record | Rejected:
    """The record with the chunks as its text, which has pages if all of them do."""
    paged = all(chunk.page for chunk in chunks)
    if paged and (last := max(chunk.page for chunk in chunks)) > MAX_PAGES:
        return Rejected(record.id, f"its page {last:,} is past the limit of {MAX_PAGES:,}")
    pages: list[list[Chunk]] = [[] for _ in range(last if paged else 1)]
    for chunk in chunks:
        pages[chunk.page - 1 if paged else 0].append(chunk)
    text, ranges = page_ranges(["\n\n".join(chunk.text for chunk in page) for page in pages])
    parts = []
    for page, (start, _) in zip(pages, ranges, strict=True):
        for chunk in page:
            parts.append((chunk.page, chunk.row, chunk.offset, start, start + len(chunk.text)))
            start += len(chunk.text) + 2
    kept = () if record.identified else tuple(parts)
    return replace(record, text=text, pages=ranges if paged else (), parts=kept)


def chunks_of(text: str, pages: Sequence[Range], parts: Sequence[Part]) -> list[Chunk]:
    """Undoes `with_chunks`. Where no parts were recorded, each page counts as one."""
    paged = [
        (page, 0, None, start, end) for page, (start, end) in enumerate(pages, 1) if start < end
    ]
    known: Sequence[Part] = parts or paged or [(0, 0, None, 0, len(text))]
    return [Chunk(page, row, offset, text[start:end]) for page, row, offset, start, end in known]


def _chunk(document: "Document") -> Chunk:
    numbers = {k: v for k, v in document.metadata.items() if type(v) is int and v >= 0}
    row = numbers.get("row", numbers.get("seq_num", 0))
    page = page_number(document.metadata)
    return Chunk(page, row, numbers.get("start_index"), document.page_content)


def page_number(metadata: Mapping[str, Any]) -> int:
    """LangChain's PDF loaders count `page` from 0, and Unstructured `page_number` from 1."""
    for name, first in (("page_number", 1), ("page", 0)):
        if isinstance(number := metadata.get(name), int) and number >= first:
            return number - first + 1
    return 0


def _checked(records: Iterable[Record | Rejected]) -> Iterator[Record | Rejected]:
    origins: dict[str, str] = {}
    for record in records:
        if isinstance(record, Rejected):
            yield record
        elif record.id in origins:
            yield Rejected(record.id, f"{record.origin} repeats the id of {origins[record.id]}")
        else:
            origins[record.id] = record.origin
            yield _storable(record)


def _storable(record: Record) -> Record | Rejected:
    """JSON can spell half a surrogate pair, which no store or tokeniser accepts."""
    name, text, title = map(whole_characters, (record.id, record.text, record.title))
    if name != record.id:
        return Rejected(name, f"the id of {record.origin} is not valid Unicode")
    return replace(record, text=text, title=title)


def _title(value: object) -> str:
    return "" if value is None else " ".join(str(value).split())


def _digest(text: str) -> str:
    return xxhash.xxh3_128_hexdigest(text.encode("utf-8", "surrogatepass"))
