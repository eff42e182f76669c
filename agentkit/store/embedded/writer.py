"""Writing the embedded store. Vectors reach the disk before the commit that refers to them."""

import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from agentkit.results.documents import DocumentInfo
from agentkit.scoring.maxsim import PageVectors
from agentkit.store import codec
from agentkit.store.embedded.catalog import PAGE_LAYOUT, Catalog
from agentkit.store.embedded.database import Database
from agentkit.store.embedded.postings import PostingLists, postings_of
from agentkit.store.embedded.vectors import (
    COLUMNS,
    Columns,
    MappedVectors,
    VectorFiles,
    pack_files,
    unpack_files,
)
from agentkit.store.embedded.view import page_rows, upload_record
from agentkit.store.protocol import FORMAT, PAGES, StoredDocument

# Files are compacted once this share of their rows is deleted, which bounds waste and rewriting.
_COMPACTION_THRESHOLD = 0.25


@dataclass(slots=True)
class _Transaction:
    """One transaction in progress."""

    connection: sqlite3.Connection
    generation: int
    files: dict[str, VectorFiles]


class EmbeddedWriter:
    """Implements `Writer`. The caller holds the folder's lock."""

    def __init__(self, database: Database, latest_catalog: Callable[[], Catalog]) -> None:
        self._database = database
        self._latest_catalog = latest_catalog
        self._path = database.path
        self._folder = database.path.parent

    def lookup(self, documents: Sequence[str]) -> dict[str, DocumentInfo]:
        with self._database.transaction() as connection:
            found = (self._find(connection, document) for document in documents)
            return {info.id: info for _, info in filter(None, found)}

    def from_source(self, root: str, prefix: str) -> dict[str, DocumentInfo]:
        with self._database.transaction() as connection:
            rows = connection.execute(
                "SELECT id, info FROM documents WHERE source = ?", (codec.source_key(root, prefix),)
            )
            return {document: codec.unpack_info(blob, self._path) for document, blob in rows}

    def save_record(self, name: str, value: Any) -> None:
        with self._change() as change:
            change.connection.execute(
                "REPLACE INTO records VALUES (?, ?)", (name, codec.pack_json(value))
            )

    def put(self, documents: Sequence[StoredDocument]) -> dict[str, str]:
        with self._change() as change:
            self._delete(change, [document.info.id for document in documents])
            for document in documents:
                self._put_upload(change, document)
            postings = []
            vectors: dict[str, dict[int, Columns]] = {}
            for document in documents:
                info = codec.with_page_stage(document.info, None)
                terms, frequencies = document.terms.counts()
                key = change.connection.execute(
                    "INSERT INTO documents VALUES (NULL, ?, ?, ?, ?, ?, ?) RETURNING key",
                    (
                        info.id,
                        codec.source_key(info.root, info.prefix),
                        change.generation,
                        int(frequencies.sum()),
                        len(terms),
                        codec.pack_info(info),
                    ),
                ).fetchone()[0]
                content = codec.pack_content(document.parsed, document.terms)
                change.connection.execute("INSERT INTO contents VALUES (?, ?)", (key, content))
                postings.append(postings_of(key, document.terms))
                for kind, rows in document.searched_vectors().items():
                    vectors.setdefault(kind, {})[key] = [
                        np.ascontiguousarray(rows.codes, "i1"),
                        np.ascontiguousarray(rows.scales, "<f4"),
                    ]
            PostingLists(change.connection, self._path).add(postings)
            for kind, runs in vectors.items():
                placed = self._append(change, kind, list(runs.values()))
                change.connection.executemany(
                    "INSERT INTO runs VALUES (?, ?, 0, ?, ?, ?, 1, NULL, NULL)",
                    [(key, kind, *run) for key, run in zip(runs, placed, strict=True)],
                )
        return {}

    def update_info(self, documents: Sequence[DocumentInfo]) -> None:
        with self._change() as change:
            for info in documents:
                self._update_info(change, info)

    def delete(self, documents: Sequence[str]) -> None:
        with self._change() as change:
            self._delete(change, documents)
            names = zip(map(upload_record, documents))
            change.connection.executemany("DELETE FROM records WHERE name = ?", names)

    def resume_pages(self, document: str, version: str) -> int:
        with self._database.transaction() as connection:
            key, info = self._stored(connection, document)
            runs = connection.execute(
                "SELECT version, layout FROM runs WHERE key = ? AND kind = ?", (key, PAGES)
            ).fetchall()
        if all(stored_version == version for stored_version, _ in runs):
            layouts = sum(len(codec.verify_checksum(layout, self._path)) for _, layout in runs)
            return layouts // PAGE_LAYOUT.itemsize
        with self._change() as change:
            change.connection.execute("DELETE FROM runs WHERE key = ? AND kind = ?", (key, PAGES))
            self._update_info(change, codec.with_page_stage(info, None))
        return 0

    def append_pages(self, document: str, version: str, first: int, vectors: PageVectors) -> None:
        layout = np.empty(len(vectors), PAGE_LAYOUT)
        layout["rows"], layout["scale"] = vectors.lengths, vectors.scales
        with self._change() as change:
            key, info = self._stored(change.connection, document)
            [run] = self._append(change, PAGES, [[np.ascontiguousarray(vectors.codes, "i1")]])
            change.connection.execute(
                "INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, 0, ?, ?)",
                (key, PAGES, first, *run, version, codec.add_checksum(layout.tobytes())),
            )
            if first + len(vectors) == info.pages:
                change.connection.execute("UPDATE runs SET ready = 1 WHERE key = ?", (key,))
                self._update_info(change, codec.with_page_stage(info, version))

    def optimize(self, *, pages: bool = True) -> None:
        with self._database.transaction() as connection:
            files = self._files(connection)
            live = dict(connection.execute("SELECT kind, sum(rows) FROM runs GROUP BY kind"))
            [(live_postings,)] = connection.execute("SELECT total(postings) FROM documents")
            postings = PostingLists(connection, self._path).size()
        for kind, extent in files.items():
            if live.get(kind, 0) < (1 - _COMPACTION_THRESHOLD) * extent.rows:
                self._compact(kind)
                pages |= kind == PAGES
        if live_postings < (1 - _COMPACTION_THRESHOLD) * postings:
            with self._change() as change:
                keys = change.connection.execute("SELECT key FROM documents").fetchall()
                PostingLists(change.connection, self._path).purge(np.array(keys, np.int64).ravel())
        self._release_space()
        if pages and live.get(PAGES):
            self._update_cells()

    @contextmanager
    def _change(self) -> Iterator[_Transaction]:
        with self._database.transaction("IMMEDIATE") as connection:
            [(last,)] = connection.execute("SELECT generation FROM state")
            # Microseconds, so that a rebuilt or restored index never repeats a cached generation.
            generation = max(last + 1, time.time_ns() // 1000)
            change = _Transaction(connection, generation, self._files(connection))
            yield change
            connection.execute(f"PRAGMA user_version = {FORMAT}")
            connection.execute(
                "UPDATE state SET generation = ?, files = ?", (generation, pack_files(change.files))
            )

    def _files(self, connection: sqlite3.Connection) -> dict[str, VectorFiles]:
        return unpack_files(connection.execute("SELECT files FROM state").fetchone()[0], self._path)

    def _find(
        self, connection: sqlite3.Connection, document: str
    ) -> tuple[int, DocumentInfo] | None:
        query = "SELECT key, info FROM documents WHERE id = ?"
        row = connection.execute(query, (document,)).fetchone()
        return None if row is None else (row[0], codec.unpack_info(row[1], self._path))

    def _stored(self, connection: sqlite3.Connection, document: str) -> tuple[int, DocumentInfo]:
        if (found := self._find(connection, document)) is None:
            raise KeyError(document)
        return found

    def _update_info(self, change: _Transaction, info: DocumentInfo) -> None:
        source = codec.source_key(info.root, info.prefix)
        change.connection.execute(
            "UPDATE documents SET source = ?, changed = ?, info = ? WHERE id = ?",
            (source, change.generation, codec.pack_info(info), info.id),
        )

    def _delete(self, change: _Transaction, documents: Sequence[str]) -> None:
        change.connection.executemany("DELETE FROM documents WHERE id = ?", zip(documents))

    def _put_upload(self, change: _Transaction, document: StoredDocument) -> None:
        name = upload_record(document.info.id)
        if document.upload is not None:
            blob = codec.add_checksum(document.upload)
            change.connection.execute("REPLACE INTO records VALUES (?, ?)", (name, blob))
        elif not document.info.upload:
            change.connection.execute("DELETE FROM records WHERE name = ?", (name,))

    def _append(
        self, change: _Transaction, kind: str, runs: Sequence[Columns]
    ) -> list[tuple[int, int, bytes]]:
        """Write the runs, and give each one's first row, number of rows and checksum."""
        if not runs:
            return []
        files = change.files.get(kind)
        width = max(runs, key=lambda run: len(run[0]))[0].shape[1]
        if files is None or not files.rows:
            files = VectorFiles(kind, change.generation, width, 0)
        placed, end = [], files.rows
        for run in runs:
            rows, width = run[0].shape
            if rows and width != files.width:
                raise codec.mixed_widths(width, files.width)
            placed.append((end, rows, codec.checksum(*run)))
            end += rows
        files.write_after(self._folder, runs)
        change.files[kind] = replace(files, rows=end)
        return placed

    def _compact(self, kind: str) -> None:
        """Copy the live rows to new files. Readers of the old ones carry on undisturbed."""
        with self._change() as change:
            old = MappedVectors(self._folder, change.files[kind])
            runs = change.connection.execute(
                "SELECT key, first, start, rows, checksum FROM runs WHERE kind = ?", (kind,)
            ).fetchall()
            new = replace(old.files, generation=change.generation, rows=0)
            new.write_after(self._folder, (old.run(*run[2:]) for run in runs))
            end = 0
            for key, first, _, rows, _ in runs:
                change.connection.execute(
                    "UPDATE runs SET start = ? WHERE key = ? AND kind = ? AND first = ?",
                    (end, key, kind, first),
                )
                end += rows
            change.files[kind] = replace(new, rows=end)

    def _release_space(self) -> None:
        # Loading the latest catalog also releases this process's older memory maps.
        stems = [f"{mapped.files.stem}." for mapped in self._latest_catalog().vectors.values()]
        with self._database.connection() as connection:
            if connection.execute("PRAGMA freelist_count").fetchone()[0]:
                connection.executescript("PRAGMA incremental_vacuum")
            # Truncate the write-ahead log without waiting. If readers need it, a later call will.
            [(timeout_ms,)] = connection.execute("PRAGMA busy_timeout")
            connection.executescript(
                "PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE);"
                f"PRAGMA busy_timeout = {timeout_ms}"
            )
        for path in vector_paths(self._folder):
            if not path.name.startswith(tuple(stems)):
                with suppress(PermissionError):  # Windows keeps a file while a reader maps it.
                    path.unlink()

    def _update_cells(self) -> None:
        catalog = self._latest_catalog()
        with self._database.transaction() as connection:
            pages = catalog.pages(connection)
        catalog.vectors[PAGES].update_cells(page_rows(pages))


def vector_paths(folder: Path) -> list[Path]:
    return [path for kind in COLUMNS for path in folder.glob(f"{kind}.[0-9]*.*")]
