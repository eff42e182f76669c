"""Opening the folder, and handing out views and the writer."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import filelock

from agentkit.errors import IndexBusyError, StoreError, UsageError
from agentkit.results.filter import Filter
from agentkit.store.cache import DocumentCache
from agentkit.store.codec import damaged
from agentkit.store.embedded.catalog import Catalog
from agentkit.store.embedded.database import Connection, Database, storage_error
from agentkit.store.embedded.vectors import MappedVectors, unpack_files
from agentkit.store.embedded.verification import verify
from agentkit.store.embedded.view import EmbeddedView
from agentkit.store.embedded.writer import EmbeddedWriter, vector_paths
from agentkit.store.protocol import View, Writer

LOCK_NAME = "writer.lock"
_LOCK_SECONDS = 1.0
_CREATION_SECONDS = 30.0


def is_index(folder: Path) -> bool:
    return Database(folder.expanduser()).path.exists()


@dataclass(slots=True)
class _Known:
    """What has been read of one database file. None of it holds for a file that takes its place."""

    identity: tuple[int, ...] = ()
    cache: DocumentCache = field(default_factory=DocumentCache)
    catalog: Catalog | None = None


class EmbeddedStore:
    """Implements `Store` in a folder that only its owner can read."""

    kind = "embedded"

    def __init__(self, folder: Path, *, create: bool = True, device: str | None = None) -> None:
        self._folder = folder.expanduser().resolve()
        self._device = device
        self._database = Database(self._folder)
        self._known = _Known()
        self._catalog_lock = threading.Lock()
        self._writer_turn = threading.RLock()
        try:
            if not self._database.path.exists():
                self._create(create)
        except OSError as error:
            raise storage_error(self._folder, error) from error

    @property
    def location(self) -> str:
        return str(self._folder)

    @contextmanager
    def read(self, filter: Filter) -> Iterator[View]:
        with self._database.transaction() as connection:
            cache = self._known_of(connection).cache
            yield EmbeddedView(connection, self._catalog_of(connection), cache, filter)

    @contextmanager
    def write(self) -> Iterator[Writer]:
        # Threads that share this object take turns; any other writer is refused.
        with self._writer_turn, closing(Database(self._folder, pinned=True)) as database:
            # Before the lock, which would make the folder of a deleted index again.
            with database.connection():
                pass
            with self._locked(_LOCK_SECONDS):
                # Appending to a shortened file would hide the loss.
                self._latest_catalog()
                yield EmbeddedWriter(database, self._latest_catalog)

    def verify(self) -> None:
        with self._database.transaction() as connection:
            verify(connection, self._catalog_of(connection))

    def disk_bytes(self) -> int:
        total = 0
        for path in self._folder.iterdir():
            with suppress(FileNotFoundError):  # The writer may just have removed it.
                total += path.stat().st_size
        return total

    def close(self) -> None:
        self._known = _Known()
        self._database.close()

    def _create(self, wanted: bool) -> None:
        folder = self._folder
        if folder.is_file():
            raise UsageError(f"{folder} is a file, but an index is a folder.")
        if vector_paths(folder) and not self._database.path.exists():
            raise damaged(self._database.path, "it is missing")
        if not wanted:
            raise StoreError(f"There is no index at {folder}.")
        ours = (LOCK_NAME, f"{self._database.path.stem}.draft", self._database.path.name, ".")
        if folder.exists() and not all(path.name.startswith(ours) for path in folder.iterdir()):
            if self._database.path.exists():  # Another process has just made and filled it.
                return
            raise UsageError(
                f"{folder} holds other files and is not an index. Name a new or empty folder "
                "for the index, and add the documents to that."
            )
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
        with self._locked(_CREATION_SECONDS):
            if not self._database.path.exists():
                self._database.create()

    @contextmanager
    def _locked(self, seconds: float) -> Iterator[None]:
        """The operating system's lock, which ends with the process that holds it."""
        lock = filelock.FileLock(self._folder / LOCK_NAME)
        try:
            lock.acquire(timeout=seconds)
        except filelock.Timeout:
            raise IndexBusyError(
                f"Another writer is updating {self._folder}. Searching works meanwhile; "
                "to add or remove documents, try again when it has finished."
            ) from None
        except OSError as error:
            raise storage_error(self._folder, error) from error
        try:
            yield
        finally:
            lock.release()

    def _latest_catalog(self) -> Catalog:
        with self._database.transaction() as connection:
            return self._catalog_of(connection)

    def _known_of(self, connection: Connection) -> _Known:
        if (known := self._known).identity != connection.identity:
            known = self._known = _Known(connection.identity)
        return known

    def _catalog_of(self, connection: Connection) -> Catalog:
        """The catalog of the transaction's snapshot, which must not have been read from yet."""
        missed = None
        while True:
            state = connection.execute("SELECT generation, files FROM state").fetchone()
            if state is None:
                raise damaged(self._database.path, "its state is missing")
            try:
                return self._catalog_at(self._known_of(connection), *state)
            except FileNotFoundError as error:
                if state == missed:
                    raise damaged(error.filename, "it is missing") from None
                # Compaction replaced the file after this snapshot began, so begin a newer one.
                missed = state
                connection.rollback()
                connection.execute("BEGIN")

    def _catalog_at(self, held: _Known, generation: int, sealed_files: bytes | None) -> Catalog:
        with self._catalog_lock:
            latest = held.catalog
            if latest is not None and latest.generation == generation:
                return latest
            vectors = {}
            for kind, files in unpack_files(sealed_files, self._database.path).items():
                known = latest.vectors.get(kind) if latest else None
                if known and known.files == files:
                    vectors[kind] = known
                    continue
                vectors[kind] = MappedVectors(self._folder, files, self._device)
                if known and known.files.stem == files.stem:
                    vectors[kind].checked = known.checked
            catalog = Catalog(self._database.path, generation, vectors)
            if latest is None or latest.generation < generation:
                held.catalog = catalog
            return catalog
