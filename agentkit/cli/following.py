"""Watches a path, and keeps an index in sync with it for as long as a command runs."""

import threading
import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress

from agentkit.cli.terminal import counted, note, one_line
from agentkit.errors import AgentkitError, IndexBusyError, SourceError
from agentkit.indexing.places import Update, fingerprint
from agentkit.indexing.progress import Listener
from agentkit.results.documents import Progress

# Changes are found by polling, which also works on network shares and in containers.
POLL_SECONDS = 1.0
# A large folder is polled less often, so that polling takes no more than this share of a core.
_LOOKING_SHARE = 0.1
_RETRY_SECONDS = 30.0
# A call waits for an update only during its first seconds, in which a small one ends.
_PATIENCE_SECONDS = 5.0
# A folder that is this quick to poll is polled before every call.
_QUICK_SECONDS = 0.05


class FolderWatcher:
    """`updates` lists what would bring the path up to date, and `apply` does that."""

    def __init__(
        self,
        updates: Callable[[], Sequence[Update]],
        apply: Callable[[Sequence[Update], Listener | None], None],
    ) -> None:
        self._updates, self._apply = updates, apply
        self._seen: Hashable = None
        self._retry_at = float("inf")
        self.poll_seconds = 0.0
        # Why the index is behind, if it is.
        self.fault: Exception | None = None

    @property
    def pause(self) -> float:
        return max(POLL_SECONDS, self.poll_seconds / _LOOKING_SHARE)

    def step(
        self, listener: Listener | None = None, began: Callable[[], None] = lambda: None
    ) -> None:
        """Update the index if anything has changed. An error is printed once, and not raised."""
        try:
            start, updates = time.monotonic(), self._updates()
            seen = fingerprint(updates)
            self.poll_seconds = time.monotonic() - start
            if seen == self._seen and start < self._retry_at:
                return
            self._seen, self._retry_at = seen, float("inf")
            began()
            self._apply(updates, listener)
            self.fault = None
        except (AgentkitError, OSError) as error:
            if str(error) != str(self.fault):
                note(one_line(f"Not up to date: {error}"), style="yellow")
            self.fault = error
            wait = 0 if isinstance(error, IndexBusyError) else _RETRY_SECONDS
            self._retry_at = min(self._retry_at, time.monotonic() + wait)


class _Stopped(BaseException):
    """Unwinds an update when the command ends. What was indexed so far is kept."""


class BackgroundWatcher:
    """Runs a `FolderWatcher` on its own thread, and tells callers how stale the index is."""

    def __init__(self, watcher: FolderWatcher) -> None:
        self._watcher = watcher
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._asked, self._answered = 1, 0
        self._stopping = False
        # When the running update began, and its latest progress on documents or pages.
        self._busy_since: float | None = time.monotonic()
        self._progress: Progress | None = None

    def start(self) -> None:
        with self._changed:
            if self._thread.ident is None and not self._stopping:
                self._busy_since = time.monotonic()
                self._thread.start()

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        if self._thread.is_alive():
            self._thread.join(_PATIENCE_SECONDS)

    def catch_up(self) -> str:
        """Wait a little for the index, and say what it still lacks. Raises if the path is gone."""
        self.start()
        with self._changed:
            self._asked += self._watcher.poll_seconds < _QUICK_SECONDS
            turn = self._asked
            self._changed.notify_all()
            patience = (self._busy_since or time.monotonic()) + _PATIENCE_SECONDS - time.monotonic()
            self._changed.wait_for(
                lambda: self._answered >= turn and not self._busy_since, patience
            )
            if self._busy_since:
                return _lacking(self._progress)
        if isinstance(fault := self._watcher.fault, SourceError):
            raise SourceError(str(fault))
        return f"Results may be out of date. {fault}" if fault else ""

    def _run(self) -> None:
        with suppress(_Stopped):
            while not self._stopping:
                turn = self._asked
                try:
                    self._watcher.step(self._listen, self._begin)
                except Exception as error:  # A crashed thread must not look like a finished one.
                    self._watcher.fault = error
                    raise
                finally:
                    with self._changed:
                        self._answered, self._busy_since, self._progress = turn, None, None
                        self._changed.notify_all()
                with self._changed:
                    self._changed.wait_for(
                        lambda: self._stopping or self._asked > self._answered, self._watcher.pause
                    )

    def _begin(self) -> None:
        self._busy_since = self._busy_since or time.monotonic()

    def _listen(self, progress: Progress) -> None:
        if self._stopping:
            raise _Stopped
        if progress.stage in ("indexing", "encoding pages"):
            self._progress = progress


def _lacking(progress: Progress | None) -> str:
    if progress is None:
        return "Indexing has just begun, so results may be incomplete. Try again shortly."
    left = progress.total - progress.done
    if progress.stage != "indexing":
        return f"All text is searchable. Page search will improve: {left:,} more to encode."
    return (
        f"Indexing is under way, with {left:,} of {counted(progress.total, 'document')} still "
        "unread, so results may be incomplete."
    )
