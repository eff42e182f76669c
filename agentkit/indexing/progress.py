"""Progress, with the rate, the time left and the disk that a stage will need."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeAlias

from agentkit.results.documents import Progress
from agentkit.store.protocol import Store

Listener: TypeAlias = Callable[[Progress], None]

# A stage that needs this long begins by saying so.
_LONG_SECONDS = 60
# A rate over a shorter time would mostly measure start-up.
_SAMPLE_SECONDS = 3


class StageMeter:
    """Counts one stage. `size` weighs its units where they differ, as files do."""

    def __init__(
        self, listener: Listener | None, stage: str, unit: str, total: int, size: int | None = None
    ) -> None:
        self._listener = listener
        self._stage, self._unit, self._total = stage, unit, total
        self._size = total if size is None else size
        self._done = self._size_done = self._stored = 0
        self._began = time.monotonic()
        self.advance(0)

    def advance(self, units: int, *, size: int | None = None, stored: int = 0) -> None:
        self._done += units
        self._size_done += units if size is None else size
        self._stored += stored
        if self._listener is None:
            return
        elapsed = max(time.monotonic() - self._began, 1e-9)
        share = self._size_done / max(self._size, 1)
        self._listener(
            Progress(
                stage=self._stage,
                unit=self._unit,
                done=self._done,
                total=self._total,
                rate=self._done / elapsed if self._done else None,
                seconds_left=elapsed * max(1 / share - 1, 0) if share else None,
                disk_bytes=round(self._stored / share) if share else None,
            )
        )


class PagesRead:
    """Reports on the pages of whichever document is being read, which is slow for a scan."""

    def __init__(self, listener: Listener | None) -> None:
        self._listener = listener
        self._meter: StageMeter | None = None
        self._last = (0, 0)

    def __call__(self, done: int, total: int) -> None:
        if self._meter is None or total != self._last[1] or done < self._last[0]:
            self._meter = StageMeter(self._listener, "reading", "pages", total)
            self._last = 0, total
        self._meter.advance(done - self._last[0])
        self._last = done, total


class ProgressBars:
    """Draws each stage on stderr. `folder` is where the index grows, if it is on this machine."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._bars: dict[str, Any] = {}
        self._estimated: set[str] = set()

    def __call__(self, progress: Progress) -> None:
        from tqdm import tqdm

        if progress.done == 0 and progress.stage in self._bars:
            self._bars.pop(progress.stage).close()
        if progress.stage not in self._bars:
            self._bars[progress.stage] = tqdm(
                desc=progress.stage.capitalize(),
                total=progress.total,
                bar_format="{desc}: {percentage:3.0f}%|{bar}| {n:,}/{total:,} {unit}{postfix}",
                unit=progress.unit,
                leave=False,
                delay=0.5,
                miniters=0,
            )
        bar = self._bars[progress.stage]
        if progress.rate and progress.seconds_left is not None:
            left = duration(progress.seconds_left)
            bar.set_postfix_str(f"{progress.rate:,.1f} a second, {left} left", refresh=False)
            sampled = progress.done / progress.rate >= _SAMPLE_SECONDS
            if sampled and progress.stage not in self._estimated:
                self._estimated.add(progress.stage)
                if progress.seconds_left >= _LONG_SECONDS and progress.disk_bytes:
                    tqdm.write(estimate(progress, self._free_bytes()), file=sys.stderr)
        bar.update(progress.done - bar.n)
        if progress.done >= progress.total:
            self._bars.pop(progress.stage).close()

    def close(self) -> None:
        while self._bars:
            self._bars.popitem()[1].close()

    def _free_bytes(self) -> int | None:
        return None if self._folder is None else shutil.disk_usage(self._folder).free


def estimate(progress: Progress, free_bytes: int | None) -> str:
    """What a long stage will take, in a sentence or two."""
    needed = progress.disk_bytes or 0
    text = (
        f"{progress.total:,} {progress.unit} will take about "
        f"{duration(progress.seconds_left or 0)} and {_megabytes(needed)} of disk. "
        "Work is saved as it goes, so it is safe to stop and resume."
    )
    if free_bytes is not None and free_bytes < needed:
        text += f" Only {_megabytes(free_bytes)} are free."
    return text


@contextmanager
def listening(progress: bool | Listener | None, store: Store) -> Iterator[Listener | None]:
    """The listener that `add(progress=...)` asks for. None means bars in a terminal or notebook."""
    if progress is None:
        progress = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if callable(progress) or not progress:
        yield progress or None
        return
    bars = ProgressBars(Path(store.location) if store.kind == "embedded" else None)
    try:
        yield bars
    finally:
        bars.close()


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def _megabytes(size: int) -> str:
    return f"{max(size / 1e6, 1):,.0f} MB"
