"""A data set's documents, looked up by id or by the loose names in a file of questions."""

import difflib
import logging
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from agentkit import sources
from agentkit.errors import SourceError
from agentkit.evaluation.matching import Names
from agentkit.sources import Record
from agentkit.sources.common.parsed import Parsed

if TYPE_CHECKING:
    from agentkit.readable import ReadableIndex


class Corpus:
    """A file, a folder or a JSONL corpus, under the ids that an index gives its documents."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path, self._encoding = path, encoding
        self.parse = lru_cache(maxsize=64)(self._parse)
        self._documents: dict[str, Path | Record] = {}
        root, files = (path, sources.walk(path).files) if path.is_dir() else (path.parent, [path])
        for file in files:
            name = file.relative_to(root).as_posix()
            if sources.is_corpus(file):
                rows = sources.read_many(file, name, encoding=encoding)
                self._documents |= {row.id: row for row in rows if isinstance(row, Record)}
            else:
                self._documents[name] = file
        self.matches = Names(self._documents).matches

    @property
    def ids(self) -> list[str]:
        return list(self._documents)

    def file(self, document: str) -> Path | None:
        """The document's own file, unless it is a row of a JSONL corpus."""
        source = self._documents[document]
        return source if isinstance(source, Path) else None

    def readable(self, ids: Iterable[str] | None = None) -> Iterator[tuple[str, Parsed]]:
        """Parse these documents, or all. An unreadable one is skipped, as an index skips it."""
        for id_ in self.ids if ids is None else ids:
            try:
                yield id_, self.parse(id_)
            except SourceError as error:
                logging.getLogger("agentkit").warning("Left out: %s", error)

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


class Indexed(Mapping[str, Parsed]):
    """An index's documents, each read when it is asked for."""

    def __init__(self, index: "ReadableIndex") -> None:
        self._ids = {info.id: info.id for info in index.documents()}
        self._read = lru_cache(maxsize=64)(lambda id_: index.document(id_).parsed)

    def __getitem__(self, document: str) -> Parsed:
        return self._read(self._ids[document])

    def __iter__(self) -> Iterator[str]:
        return iter(self._ids)

    def __len__(self) -> int:
        return len(self._ids)
