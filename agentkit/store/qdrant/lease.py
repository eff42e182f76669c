"""One writer across machines: a lease on the server, renewed while its holder lives."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from qdrant_client import models

from agentkit.errors import IndexBusyError, StoreError
from agentkit.store.qdrant.layout import CONTENTS, plain_point, point_id
from agentkit.store.qdrant.server import Server

LEASE_SECONDS = 60.0
_POINT = point_id("lease")


class Lease:
    """The holder's name outlives a failed run, so that the same process can resume at once."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._holder = uuid.uuid4().hex
        self._good_until = 0.0

    @contextmanager
    def held(self) -> Iterator[Callable[[], None]]:
        """Hold the lease. Yields a check to call before each write, which raises if it is lost."""
        if not self._claim(or_expired=True):
            raise IndexBusyError(
                f"Another writer is updating {self._server.location}. Searching works meanwhile. "
                f"If that writer has died, its lease expires within {LEASE_SECONDS:.0f} seconds."
            )
        done = threading.Event()
        renewing = threading.Thread(target=self._renew, args=(done,), daemon=True)
        renewing.start()
        try:
            yield self._check
        finally:
            done.set()
            renewing.join()
            with suppress(StoreError):
                self._write(0.0, or_expired=False)

    def _check(self) -> None:
        if time.time() >= self._good_until and not self._claim(or_expired=False):
            raise IndexBusyError(f"Another writer has taken over {self._server.location}.")

    def _renew(self, done: threading.Event) -> None:
        while not done.wait(LEASE_SECONDS / 6):
            with suppress(StoreError):  # `_check` notices if renewals keep failing.
                self._claim(or_expired=False)

    def _claim(self, *, or_expired: bool) -> bool:
        now = time.time()
        self._write(now + LEASE_SECONDS, or_expired=or_expired)
        point = self._server.retrieve(CONTENTS, [_POINT]).get(_POINT)
        ours = point is not None and (point.payload or {}).get("holder") == self._holder
        # Half the lease is left as a margin for slow requests and clocks that differ.
        self._good_until = now + LEASE_SECONDS / 2 if ours else 0.0
        return ours

    def _write(self, expires: float, *, or_expired: bool) -> None:
        free = [models.FieldCondition(key="holder", match=models.MatchValue(value=self._holder))]
        if or_expired:
            free.append(models.FieldCondition(key="expires", range=models.Range(lt=time.time())))
        point = plain_point(_POINT, {"holder": self._holder, "expires": expires})
        self._server.upsert(CONTENTS, [(point, 0)], only_if=models.Filter(should=[*free]))
