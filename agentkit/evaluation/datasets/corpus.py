"""A set's documents, found by the names that people give them."""

import difflib
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path, PurePosixPath

from agentkit import sources
from agentkit.errors import SourceError
from agentkit.sources import Record, Rejected
from agentkit.sources.parsed import Parsed


def accepted(records: Iterable[Record | Rejected]) -> Iterator[Record]:
    """The records, all of them: a set with a document missing would give wrong scores."""
    for record in records:
        if isinstance(record, Rejected):
            raise SourceError(f"The corpus cannot be read at {record.id}: {record.reason}")
        yield record


class Names:
    """Document ids, looked up by what a person or a loader may call them."""

    def __init__(self, documents: Collection[str]) -> None:
        self._documents = documents

    def matches(self, name: str) -> list[str]:
        """The documents that a name may mean, whatever its case, slashes, folder or extension."""
        if name in self._documents:
            return [name]
        found = (self._spellings.get(tail) for tail in _tails(name))
        return next(filter(None, found), [])

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings = defaultdict(list)
        for document in self._documents:
            for tail in _tails(document):
                for spelling in {tail, tail.removesuffix(PurePosixPath(tail).suffix)}:
                    spellings[spelling].append(document)
        return spellings


class Corpus:
    """A file, a folder or a JSONL corpus, under the ids that an index gives its documents."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path, self._encoding = path, encoding
        self.parse = lru_cache(maxsize=64)(self._parse)
        self._documents: dict[str, Path | Record] = {}
        root, files = (path, sources.walk(path).files) if path.is_dir() else (path.parent, [path])
        for file in files:
            if sources.is_corpus(file):
                rows = sources.read_corpus(file, encoding=encoding)
                self._documents |= {row.id: row for row in rows if isinstance(row, Record)}
            else:
                self._documents[file.relative_to(root).as_posix()] = file
        self.matches = Names(self._documents).matches

    @property
    def ids(self) -> list[str]:
        return list(self._documents)

    def file(self, document: str) -> Path | None:
        """The document's own file, unless it is a row of a JSONL corpus."""
        source = self._documents[document]
        return source if isinstance(source, Path) else None

    def resolve(self, name: str) -> str:
        """The id of the one document that goes by this name."""
        matches = self.matches(name)
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise ValueError(f"{name!r} could mean {matches[0]!r} or {matches[1]!r}")
        close = difflib.get_close_matches(name, self._documents, n=1)
        hint = f" (the nearest is {close[0]!r})" if close else ""
        raise ValueError(f"there is no document {name!r} in {self.path}{hint}")

    def _parse(self, document: str) -> Parsed:
        source = self._documents[document]
        try:
            if isinstance(source, Path):
                return sources.read_file(source, encoding=self._encoding)
            return source.parse()
        except SourceError as error:
            raise SourceError(f"{document}: {error}.") from error


def _tails(name: str) -> list[str]:
    """`a/b/c.txt`, `b/c.txt` and `c.txt`."""
    parts = unicodedata.normalize("NFC", name).strip().casefold().replace("\\", "/").split("/")
    return ["/".join(parts[first:]) for first in range(len(parts))]
