"""Calling PDFium once for each of a page's thousands of characters or shapes."""

import ctypes
import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from itertools import repeat
from operator import index
from typing import Any, NamedTuple

import numpy as np
import pypdfium2.raw as raw
from numpy.typing import NDArray

from agentkit.sources.paged.pdfium.letters import clean

Floats = NDArray[np.float64]

_BATCH_SIZE = 1024
pointer = ctypes.c_void_p.from_param


@cache
def function(name: str) -> Callable[..., Any]:
    """One of PDFium's functions with plain integers for its pointers, which halves its cost."""
    declared = getattr(raw, name)
    kinds = [
        ctypes.c_void_p if hasattr(kind, "contents") else kind
        for kind in (declared.restype, *declared.argtypes)
    ]
    return ctypes.PYFUNCTYPE(*kinds)(address(declared))


@cache
def unchecked(name: str) -> Callable[..., Any]:
    """The same at half the cost again. It converts no argument, so an integer must be a C int."""
    call = ctypes.PYFUNCTYPE(function(name).restype)(address(getattr(raw, name)))  # type: ignore[attr-defined]
    call.argtypes = None  # type: ignore[assignment]
    return call


def each(name: str, handle: int, indices: Iterable[int]) -> list[Any]:
    """What a function returns for a handle and each of some indices."""
    return list(map(unchecked(name), repeat(pointer(handle)), map(index, indices)))


def address(target: Any) -> int:
    return ctypes.cast(target, ctypes.c_void_p).value or 0


def outputs(
    name: str, items: Sequence[int], fields: int, kind: type, *, of: int = 0, packed: bool = False
) -> Floats:
    """What a function writes for each item, a row each; zeros where it fails.

    It takes `of`, if given, then the item, then a pointer to each of its `fields`, or with `packed`
    to one structure of them.
    """
    buffer, pointers = _batch_buffer(fields, kind, packed)
    table = np.empty((len(items), fields))
    for start in range(0, len(items), _BATCH_SIZE):
        batch = items[start : start + _BATCH_SIZE]
        written = buffer[: len(batch)]
        written.fill(0)
        inputs = (repeat(pointer(of)), map(index, batch)) if of else (map(pointer, batch),)
        deque(map(unchecked(name), *inputs, *pointers), maxlen=0)
        table[start : start + _BATCH_SIZE] = written
    if not math.isfinite(table.sum()):
        table[~np.isfinite(table)] = 0
    return table


@cache
def _batch_buffer(fields: int, kind: type, packed: bool) -> tuple[NDArray[Any], list[list[Any]]]:
    """A table and, for each field, a pointer into each row. The lock on PDFium guards it too."""
    buffer: NDArray[Any] = np.zeros((_BATCH_SIZE, fields), kind)
    rows = range(buffer.ctypes.data, buffer.ctypes.data + buffer.nbytes, buffer.strides[0])
    offsets = range(0, buffer.itemsize * (1 if packed else fields), buffer.itemsize)
    return buffer, [[pointer(row + offset) for row in rows] for offset in offsets]


def string(getter: Callable[..., int], *arguments: object) -> str:
    buffer = (ctypes.c_ushort * (getter(*arguments, None, 0) // 2))()
    getter(*arguments, buffer, ctypes.sizeof(buffer))
    return clean(bytes(buffer).decode("utf-16-le", "ignore"))


class Frame(NamedTuple):
    """A direction of writing, along and across which positions are measured."""

    cos: float
    sin: float

    def points(self, points: Floats) -> Floats:
        turned: Floats = points @ _matrix(self)
        return turned

    def boxes(self, corners: Floats) -> Floats:
        """From two opposite corners in PDF space to left, top, right and bottom."""
        one, other = self.points(corners[:, :2]), self.points(corners[:, 2:])
        return np.concatenate([np.minimum(one, other), np.maximum(one, other)], axis=1)


@lru_cache(maxsize=8)
def _matrix(frame: Frame) -> Floats:
    return np.array([[frame.cos, frame.sin], [frame.sin, -frame.cos]], np.float64)
