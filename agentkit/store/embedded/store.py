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
class _FileCaches:
    """The caches of one database file, which are dropped if another file replaces it."""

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
        self._caches = _FileCaches()
        self._catalog_lock = threading.Lock()
        self._writer_lock = threading.RLock()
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
            cache = self._caches_of(connection).cache
            yield EmbeddedView(connection, self._catalog_of(connection), cache, filter)

    @contextmanager
    def write(self) -> Iterator[Writer]:
        # Threads that share this object take turns; any other writer is refused.
        with self._writer_lock, closing(Database(self._folder, pinned=True)) as database:
            # Check that the index exists first: taking the lock would recreate a deleted folder.
            with database.connection():
                pass
            with self._locked(_LOCK_SECONDS):
                # Raises if a vector file is truncated, which appending to it would hide.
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
        self._caches = _FileCaches()
        self._database.close()

    def _create(self, allowed: bool) -> None:
        folder = self._folder
        if folder.is_file():
            raise UsageError(f"{folder} is a file, but an index is a folder.")
        if vector_paths(folder) and not self._database.path.exists():
            raise damaged(self._database.path, "it is missing")
        if not allowed:
            raise StoreError(f"There is no index at {folder}. Check the path, or build one there.")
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
        """Hold a file lock, which the operating system releases if the process dies."""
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

    def _caches_of(self, connection: Connection) -> _FileCaches:
        if (caches := self._caches).identity != connection.identity:
            caches = self._caches = _FileCaches(connection.identity)
        return caches

    def _catalog_of(self, connection: Connection) -> Catalog:
        """The catalog of the transaction's snapshot, which must not have been read from yet."""
        failed_state = None
        while True:
            state = connection.execute("SELECT generation, files FROM state").fetchone()
            if state is None:
                raise damaged(self._database.path, "its state is missing")
            try:
                return self._catalog_at(self._caches_of(connection), *state)
            except FileNotFoundError as error:
                if state == failed_state:
                    raise damaged(error.filename, "it is missing") from None
                # Compaction replaced the file after this snapshot began, so begin a newer one.
                failed_state = state
                connection.rollback()
                connection.execute("BEGIN")

    def _catalog_at(
        self, caches: _FileCaches, generation: int, files_blob: bytes | None
    ) -> Catalog:
        with self._catalog_lock:
            latest = caches.catalog
            if latest is not None and latest.generation == generation:
                return latest
            vectors = {}
            for kind, files in unpack_files(files_blob, self._database.path).items():
                mapped = latest.vectors.get(kind) if latest else None
                if mapped and mapped.files == files:
                    vectors[kind] = mapped
                    continue
                vectors[kind] = MappedVectors(self._folder, files, self._device)
                if mapped and mapped.files.stem == files.stem:
                    vectors[kind].checked = mapped.checked
            catalog = Catalog(self._database.path, generation, vectors)
            if latest is None or latest.generation < generation:
                caches.catalog = catalog
            return catalog
