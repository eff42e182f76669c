"""Calling PDFium once for each of a page's thousands of characters or shapes."""

import ctypes
import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pypdfium2.raw as raw
from numpy.typing import NDArray

from agentkit.sources.paged.pdfium.letters import clean

Floats = NDArray[np.float64]


@cache
def function(name: str) -> Callable[..., Any]:
    """One of PDFium's functions with plain integers for its pointers, which halves its cost."""
    declared = getattr(raw, name)
    kinds = [
        ctypes.c_void_p if hasattr(kind, "contents") else kind
        for kind in (declared.restype, *declared.argtypes)
    ]
    return ctypes.PYFUNCTYPE(*kinds)(address(declared))


def address(pointer: Any) -> int:
    return ctypes.cast(pointer, ctypes.c_void_p).value or 0


def outputs(
    name: str, items: Sequence[int], fields: int, kind: type, *, of: int = 0, packed: bool = False
) -> Floats:
    """What a function writes for each item, a row each; zeros where it fails.

    It takes `of`, if given, then the item, then a pointer to each of its `fields`, or with `packed`
    to one structure of them.
    """
    if not items:
        return np.zeros((0, fields))
    table: NDArray[Any] = np.zeros((len(items), fields), kind)
    start, step = ctypes.addressof(ctypes.c_char.from_buffer(table.data)), table.itemsize * fields
    arguments: list[Iterable[int]] = [repeat(of), items] if of else [items]
    for field in range(1 if packed else fields):
        arguments.append(range(start + field * table.itemsize, start + table.nbytes, step))
    deque(map(function(name), *arguments), maxlen=0)
    if not math.isfinite(table.sum()):
        table[~np.isfinite(table)] = 0
    return table.astype(np.float64)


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
