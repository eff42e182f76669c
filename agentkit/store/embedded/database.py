"""The SQLite file: its schema, its connections and its errors."""

import os
import sqlite3
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

from agentkit.errors import IndexBusyError, StoreError
from agentkit.store.codec import check_format, damaged
from agentkit.store.protocol import FORMAT

FILE_NAME = "index.sqlite"
APPLICATION_ID = int.from_bytes(b"AgKt")
_BUSY_SECONDS = 30

# Part of the format: an index's tables are compared with this text, so do not edit it.
# Every BLOB except `runs.checksum` starts with a checksum of the rest (see `codec`).
_SCHEMA = f"""
PRAGMA page_size = 8192;
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
BEGIN;
-- `generation` rises with each commit. `files` says which vector files are in use.
CREATE TABLE state (generation INTEGER NOT NULL, files BLOB);
INSERT INTO state VALUES (0, NULL);
CREATE TABLE records (name TEXT PRIMARY KEY, value BLOB NOT NULL);
-- A key is never reused, so postings of deleted documents can stay until a merge.
CREATE TABLE documents (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    source TEXT NOT NULL,
    changed INTEGER NOT NULL,
    length INTEGER NOT NULL,
    postings INTEGER NOT NULL,
    info BLOB NOT NULL
);
CREATE INDEX documents_by_source ON documents (source);
CREATE TABLE contents (
    key INTEGER PRIMARY KEY REFERENCES documents ON DELETE CASCADE,
    content BLOB NOT NULL
);
-- Consecutive rows of a vector file: a document's sentences, or its pages from `first` on.
CREATE TABLE runs (
    key INTEGER NOT NULL REFERENCES documents ON DELETE CASCADE,
    kind TEXT NOT NULL,
    first INTEGER NOT NULL,
    start INTEGER NOT NULL,
    rows INTEGER NOT NULL,
    checksum BLOB NOT NULL,
    ready INTEGER NOT NULL,
    version TEXT,
    layout BLOB,
    PRIMARY KEY (key, kind, first)
) WITHOUT ROWID;
CREATE TABLE segments (segment INTEGER PRIMARY KEY, postings INTEGER NOT NULL);
CREATE TABLE postings (
    segment INTEGER NOT NULL REFERENCES segments ON DELETE CASCADE,
    last_term INTEGER NOT NULL,
    block BLOB NOT NULL,
    UNIQUE (segment, last_term)
);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Connection(sqlite3.Connection):
    # The open file's device and inode, and its modification time and size when it was opened.
    identity: tuple[int, ...]
    written: tuple[int, int]


class Database:
    """A connection pool. Each thread gets its own connection to the file now at the path.

    A `pinned` pool stays with the file that it first opened, and raises if that is replaced.
    """

    def __init__(self, folder: Path, *, pinned: bool = False) -> None:
        self.path = folder / FILE_NAME
        self._idle: list[Connection] = []
        self._process = os.getpid()
        self._pinned = pinned
        self._first_identity: tuple[int, ...] | None = None
        # Part of the file's identity, because a new file may reuse a deleted one's inode.
        self._times_missing = 0
        weakref.finalize(self, _close_all, self._idle)

    def create(self) -> None:
        """Build the file under another name, so that a crash cannot leave half a schema."""
        draft = self.path.with_suffix(".draft")
        for leftover in draft.parent.glob(f"{draft.name}*"):
            leftover.unlink()
        with self.translate_errors():
            with closing(sqlite3.connect(draft, isolation_level=None)) as connection:
                connection.executescript(_SCHEMA)
            draft.replace(self.path)

    @contextmanager
    def transaction(self, mode: str = "DEFERRED") -> Iterator[Connection]:
        """One snapshot, committed on leaving and rolled back on an error."""
        with self.connection() as connection:
            connection.execute(f"BEGIN {mode}")
            try:
                yield connection
                connection.commit()
            finally:
                connection.rollback()

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        if self._process != os.getpid():  # SQLite forbids using a connection across a fork.
            self._idle.clear()
            self._process = os.getpid()
        with self.translate_errors():
            immutable = False
            if (connection := self._reusable_connection()) is None:
                # SQLite must be told if it cannot create its write-ahead log in the folder.
                log = self.path.with_name(f"{FILE_NAME}-wal")
                immutable = not os.access(self.path.parent, os.W_OK) and not log.exists()
                identity, written = self._stat()
                connection = self._connect("immutable=1&mode=ro" if immutable else "mode=rw")
                connection.identity, connection.written = identity + written * immutable, written
            try:
                yield connection
                if self._pinned:
                    self._stat()
            finally:
                if immutable:  # It would never notice a new version of the file.
                    connection.close()
                else:
                    self._idle.append(connection)

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Raise SQLite's errors as `StoreError` and its subclasses."""
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
                raise IndexBusyError(f"Another program has locked {self.path}.") from error
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                raise damaged(self.path, str(error)) from error
            raise storage_error(self.path, error) from error

    def close(self) -> None:
        _close_all(self._idle)

    def _reusable_connection(self) -> Connection | None:
        """An idle connection, unless the file was replaced or overwritten, which SQLite misses."""
        now = self._stat()
        with suppress(IndexError):
            while ((connection := self._idle.pop()).identity, connection.written) != now:
                connection.close()
            return connection
        return None

    def _stat(self) -> tuple[tuple[int, ...], tuple[int, int]]:
        try:
            status = self.path.stat()
        except (FileNotFoundError, NotADirectoryError):
            self._times_missing += 1
            self.close()
            raise StoreError(
                f"The index at {self.path.parent} has been deleted or moved."
            ) from None
        except OSError as error:
            raise storage_error(self.path, error) from error
        identity = status.st_dev, status.st_ino, self._times_missing
        self._first_identity = self._first_identity or identity
        if self._pinned and identity != self._first_identity:
            raise StoreError(
                f"The index at {self.path.parent} was replaced while it was being written. "
                "Make the change again."
            )
        return identity, (status.st_mtime_ns, status.st_size)

    def _connect(self, access: str) -> Connection:
        connection = sqlite3.connect(
            f"{file_uri(self.path)}?{access}",
            factory=Connection,
            uri=True,
            timeout=_BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                raise damaged(self.path, "it is not an agentkit index")
            check_format(self.path, connection.execute("PRAGMA user_version").fetchone()[0])
            connection.executescript(
                "PRAGMA trusted_schema = OFF; PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL;"
                "PRAGMA cell_size_check = ON; PRAGMA journal_size_limit = 16777216;"
                # What is removed must not stay readable in the pages that it shared.
                "PRAGMA secure_delete = FAST;"
            )
            if _tables(connection) != _expected_tables():
                raise damaged(self.path, "its tables are not those of its format")
        except BaseException as error:
            connection.close()
            if isinstance(error, UnicodeError):  # SQLite's message quotes the damaged bytes.
                raise damaged(self.path, "its tables are unreadable") from error
            raise
        return connection


def file_uri(path: PurePath) -> str:
    """SQLite refuses a host in a URI, so a Windows share's server must be part of the path."""
    name = path.as_posix()
    return f"file://{'' if name.startswith('/') else '/'}{quote(os.fsencode(name), safe='/:')}"


def _close_all(connections: list[Connection]) -> None:
    while connections:
        connections.pop().close()


@cache
def _expected_tables() -> list[Any]:
    with closing(sqlite3.connect(":memory:")) as reference:
        reference.executescript(_SCHEMA)
        return _tables(reference)


def _tables(connection: sqlite3.Connection) -> list[Any]:
    """Comparing these also keeps out triggers and views that another program has added."""
    query = "SELECT name, sql FROM sqlite_master WHERE name NOT LIKE 'sqlite_stat%' ORDER BY name"
    return connection.execute(query).fetchall()


def storage_error(path: Path, error: Exception) -> StoreError:
    reason = getattr(error, "strerror", None) or error
    return StoreError(
        f"Cannot use {path}: {reason}. Check the disk's free space and the folder's permissions. "
        "What was indexed before is intact, and adding the source again resumes from there."
    )
