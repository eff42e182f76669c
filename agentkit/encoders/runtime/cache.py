"""The cache of converted models, which threads and processes share."""

import hashlib
import json
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from agentkit.common.files import replacing
from agentkit.encoders.loading import cache_folder

# Raise it when the same weights would give another graph.
_VERSION = 3
_READ_BYTES = 1 << 18


def cached(key: list[Any], make: Callable[[], bytes | memoryview]) -> NDArray[np.uint8]:
    """The bytes kept under `key`, memory-mapped. Of all callers that miss, one runs `make`."""
    digest = hashlib.sha256(json.dumps([_VERSION, *key], sort_keys=True).encode()).hexdigest()
    place = cache_folder() / f"{digest[:32]}.blob"
    with suppress(OSError, ValueError):
        return _mapped(place)
    from filelock import FileLock

    # The cache may be read-only or full. The model is then converted for this process alone.
    with ExitStack() as held:
        with suppress(OSError, ValueError):
            place.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(place.with_suffix(".lock")))
            return _mapped(place)
        blob = make()
        with suppress(OSError):
            with replacing(place) as file:
                file.writelines([blob, xxhash.xxh3_64_digest(blob)])
            return _mapped(place)
    return np.frombuffer(bytearray(blob), np.uint8)


def _mapped(place: Path) -> NDArray[np.uint8]:
    """A runtime trusts what it is given, so the checksum at the end of the file comes first."""
    digest = xxhash.xxh3_64()
    with place.open("rb") as file:
        mapped = np.memmap(file, np.uint8, mode="c")
        file.seek(0)
        # Read through the map, the whole file would count as this process's memory.
        size = len(mapped) - digest.digest_size
        for start in range(0, size, _READ_BYTES):
            digest.update(file.read(min(_READ_BYTES, size - start)))
        if file.read() != digest.digest():
            raise ValueError(f"{place} is damaged")
    return mapped[:size]
