"""What a page draws besides its text, and in which order."""

import ctypes
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, pairwise
from operator import not_
from typing import Any

import numpy as np
import pypdfium2.raw as raw
import xxhash
from numpy.typing import NDArray

from agentkit.sources.paged.flat_forms import LARGEST, MOST_SHAPES, SmallShape, is_square
from agentkit.sources.paged.layout import Box, Drawing
from agentkit.sources.paged.pdfium.calls import (
    Floats,
    Frame,
    address,
    each,
    function,
    outputs,
    pointer,
    unchecked,
)
from agentkit.sources.pictures.shapes import distance

# In points: the thickest shape that is a line.
_THIN = 2.6
# Out of 255: the darkest shading.
_PALE = 170
_BLACK = 60
_MOST_TICK_POINTS = 120
# The most objects, and in points the greatest height, of a field that was flattened.
_FIELD_OBJECTS, _FIELD_HEIGHT = 12, 120
_RECTANGLE_POINTS = 5
# A map may have a million points, and no table has. Further paths count as curves.
_MAX_POINTS = 100_000
_MAX_DEPTH = 15


@dataclass
class Shapes:
    drawing: Drawing = field(default_factory=Drawing)
    # In the order of painting.
    objects: list[int] = field(default_factory=list)
    # The font of each, which is None for all but text.
    fonts: list[int | None] = field(default_factory=list)
    # Each filled path with its bounds, and each picture or gradient with its own.
    painted: list[tuple[int, Box]] = field(default_factory=list)
    pictures: list[tuple[int, Box]] = field(default_factory=list)
    # Each path that fits in a tick box: its bounds, and whether it is filled and stroked.
    small: list[tuple[int, Box, int, int]] = field(default_factory=list)
    # Each small form XObject with text, as a flattened field is: its objects and its bounds.
    stamps: list[tuple[list[int], Box]] = field(default_factory=list)
    paths: int = 0
    points: int = 0

    def ranks(self, objects: list[int]) -> NDArray[np.intp]:
        """Where each of some objects comes in the order of painting."""
        addresses, ranks = self._by_address
        wanted = np.array([item or 0 for item in objects], np.uintp)
        return ranks.take(addresses.searchsorted(wanted), mode="clip")

    @cached_property
    def _by_address(self) -> tuple[NDArray[np.uintp], NDArray[np.intp]]:
        addresses = np.fromiter(self.objects, np.uintp, len(self.objects))
        ranks = addresses.argsort()
        return addresses[ranks], ranks


def read_shapes(page: Any, frame: Frame) -> Shapes:
    shapes, handle = Shapes(), address(page.raw)
    count = function("FPDFPage_CountObjects")(handle)
    objects = each("FPDFPage_GetObject", handle, range(count))
    to_frame = np.array([[frame.cos, frame.sin], [frame.sin, -frame.cos], [0.0, 0.0]])
    _read(shapes, objects, to_frame, 0)
    return shapes


def _read(shapes: Shapes, objects: list[int], matrix: Floats, depth: int) -> None:
    # A page may have an object for every letter, so text is passed over in one step.
    fonts = list(map(function("FPDFTextObj_GetFont"), objects))
    others = list(compress(range(len(objects)), map(not_, fonts)))
    kinds = map(function("FPDFPageObj_GetType"), map(objects.__getitem__, others))
    paths, pictures, start = [], [], 0
    for at, kind in zip(others, kinds, strict=True):
        if kind == raw.FPDF_PAGEOBJ_PATH:
            paths.append(objects[at])
        elif kind != raw.FPDF_PAGEOBJ_FORM:
            pictures.append(objects[at])
        elif depth < _MAX_DEPTH:
            shapes.objects += objects[start:at]
            shapes.fonts += fonts[start:at]
            form, start = objects[at], at
            count = function("FPDFFormObj_CountObjects")(form)
            inner = each("FPDFFormObj_GetObject", form, range(count))
            before = len(shapes.objects)
            _read(shapes, inner, _matrices([form], matrix)[0], depth + 1)
            is_flat = len(shapes.objects) - before == count <= _FIELD_OBJECTS
            if is_flat and any(shapes.fonts[before:]):
                [box] = _bounds([form], matrix)
                if box[3] - box[1] < _FIELD_HEIGHT:
                    shapes.stamps.append((inner, box))
    shapes.objects += objects[start:]
    shapes.fonts += fonts[start:]
    if pictures:
        shapes.pictures += zip(pictures, _bounds(pictures, matrix), strict=True)
    if paths:
        shapes.paths += len(paths)
        _read_paths(shapes, paths, matrix)


def image_digests(shapes: Shapes) -> dict[Box, str]:
    """A digest of each image's stored bytes, by its bounds. A gradient has none."""
    found = {}
    for item, box in shapes.pictures:
        if size := function("FPDFImageObj_GetImageDataRaw")(item, 0, 0):
            data = ctypes.create_string_buffer(size)
            function("FPDFImageObj_GetImageDataRaw")(item, ctypes.addressof(data), size)
            found[box] = xxhash.xxh3_64_hexdigest(data.raw)
    return found


def colour_codes(shapes: Shapes) -> dict[Box, int]:
    """The colour of each filled shape, which ties a chart's bars to its legend."""
    codes = fill_colours([path for path, _ in shapes.painted]) @ 256.0 ** np.arange(4)
    return {box: int(code) for (_, box), code in zip(shapes.painted, codes.tolist(), strict=True)}


def tick_shapes(shapes: Shapes, taken: list[Box]) -> list[SmallShape]:
    """The small shapes outside the `taken` areas, if any of them may be an empty tick box."""
    small = shapes.small
    squares = (box for _, box, _, stroked in small if stroked and is_square(box))
    if len(small) > MOST_SHAPES or all(_touches(box, taken) for box in squares):
        return []
    colours = fill_colours([path for path, *_ in small])[:, :3].tolist()
    found = []
    for (path, box, filled, stroked), colour in zip(small, colours, strict=True):
        light, dark = min(colour), max(colour)
        if (light > _PALE and not stroked) or _touches(box, taken):
            continue
        count = function("FPDFPath_CountSegments")(path)
        # A border has four sides or arcs. A cross or a tick has strokes through its middle.
        [outline, *others] = _outlines(path, min(count, _MOST_TICK_POINTS), [1, 0, 0, 1, 0, 0])
        points = np.array(outline)[:, :2]
        closed = len(points) > 4 and np.abs(points[0] - points[-1]).max() < 0.1 and not others
        offsets = np.abs(points - (points.min(axis=0) + points.max(axis=0)) / 2)
        is_round = np.hypot(*offsets.T).max() < 1.2 * offsets.max()
        is_outline = closed and bool(stroked) and (light > _PALE or not filled)
        is_plain = closed and (len(points) < 7 or is_round)
        is_tinted = is_plain and bool(filled) and light <= _PALE and dark > _BLACK
        found.append(SmallShape(box, is_outline, is_round, is_tinted))
    return found if any(one.is_outline and is_square(one.box) for one in found) else []


def _touches(box: Box, areas: list[Box]) -> bool:
    return any(distance(box, area) == 0 for area in areas)


def fill_colours(objects: list[int]) -> Floats:
    """The red, green, blue and opacity of each, out of 255."""
    return outputs("FPDFPageObj_GetFillColor", objects, 4, np.uint32)


def are_clipped(objects: list[int]) -> NDArray[np.bool_]:
    """Whether each lies outside its clipping path. PDFium drops a rectangle that clips nothing."""
    clips = list(map(function("FPDFPageObj_GetClipPath"), objects))
    counts = np.fromiter(map(function("FPDFClipPath_CountPaths"), clips), int)
    clipped = np.zeros(len(objects), bool)
    for at in np.flatnonzero(counts == 1).tolist():
        count = function("FPDFClipPath_CountPathSegments")(clips[at], 0)
        if 0 < count <= _RECTANGLE_POINTS:
            segments = [
                function("FPDFClipPath_GetPathSegment")(clips[at], 0, n) for n in range(count)
            ]
            points = outputs("FPDFPathSegment_GetPoint", segments, 2, np.float32)
            [own] = outputs("FPDFPageObj_GetBounds", objects[at : at + 1], 4, np.float32)
            clipped[at] = (own[:2] > points.max(axis=0)).any() or (
                own[2:] < points.min(axis=0)
            ).any()
    return clipped


def _matrices(objects: list[int], outer: Floats) -> Floats:
    """For each object, what takes its own points to the frame: two rows and a shift."""
    own = outputs("FPDFPageObj_GetMatrix", objects, 6, np.float32, packed=True).reshape(-1, 3, 2)
    matrices = own @ outer[:2]
    matrices[:, 2] += outer[2]
    return matrices


def _bounds(objects: list[int], matrix: Floats) -> list[Box]:
    corners = outputs("FPDFPageObj_GetBounds", objects, 4, np.float32).reshape(-1, 2, 2)
    placed = np.sort(corners @ matrix[:2] + matrix[2], axis=1)
    return list(zip(*placed.reshape(-1, 4).T.tolist(), strict=True))


def _read_paths(shapes: Shapes, paths: list[int], matrix: Floats) -> None:
    drawing, traced = shapes.drawing, []
    modes = outputs("FPDFPath_GetDrawMode", paths, 2, np.int32).tolist()
    count_points = function("FPDFPath_CountSegments")
    slivers = []
    for path, box, (filled, stroked) in zip(paths, _bounds(paths, matrix), modes, strict=True):
        width, height = box[2] - box[0], box[3] - box[1]
        if not (filled or stroked):
            continue
        if width <= _THIN or height <= _THIN:
            if width < height and not stroked:
                slivers.append((path, box))
            else:
                drawing.rules.append(box)
            continue
        if width < LARGEST and height < LARGEST:
            shapes.small.append((path, box, filled, stroked))
        count = count_points(path)
        if filled and count > 2:
            shapes.painted.append((path, box))
        if count <= _RECTANGLE_POINTS and not stroked:
            drawing.fills.append(box)
        elif shapes.points + count > _MAX_POINTS:
            drawing.curves.append(box)
        else:
            shapes.points += count
            traced.append((path, box, count, bool(filled), bool(stroked)))
    drawing.rules += _unlike_fills(slivers, shapes.painted)
    if not traced:
        return
    items = [path for path, *_ in traced]
    matrices = _matrices(items, matrix).reshape(-1, 6)
    pens = outputs("FPDFPageObj_GetStrokeWidth", items, 1, np.float32)[:, 0]
    pens *= np.hypot(matrices[:, 0], matrices[:, 1])
    for (path, box, count, filled, stroked), own, pen in zip(
        traced, matrices.tolist(), pens.tolist(), strict=True
    ):
        if stroked and pen > 2 * _THIN:
            # A line as broad as this is a band behind a text, or a bar across it.
            shapes.painted.append((path, box))
        else:
            _trace(drawing, _outlines(path, count, own), box, filled, stroked)


def _unlike_fills(slivers: list[tuple[int, Box]], painted: list[tuple[int, Box]]) -> list[Box]:
    """The thin upright shapes that are lines, and not the padding of a shaded cell."""
    if not (slivers and painted):
        return [box for _, box in slivers]
    items = [item for item, _ in slivers + painted]
    colours = fill_colours(items)
    pale = colours[len(slivers) :, :3].min(axis=1) > _PALE
    codes = colours @ 256.0 ** np.arange(4)
    shades = set(codes[len(slivers) :][pale].tolist())
    return [
        box
        for (_, box), colour in zip(slivers, codes.tolist(), strict=False)
        if colour not in shades
    ]


def _outlines(path: int, count: int, matrix: list[float]) -> list[list[tuple[float, float, bool]]]:
    """The points of each part of a path, and whether a straight line leads to each."""
    a, b, c, d, e, f = matrix
    x, y = ctypes.c_float(), ctypes.c_float()
    to_x, to_y = ctypes.byref(x), ctypes.byref(y)
    get_point, get_kind = (
        unchecked("FPDFPathSegment_GetPoint"),
        unchecked("FPDFPathSegment_GetType"),
    )
    outlines: list[list[tuple[float, float, bool]]] = []
    for segment in map(pointer, each("FPDFPath_GetPathSegment", path, range(count))):
        get_point(segment, to_x, to_y)
        kind = get_kind(segment)
        if kind == raw.FPDF_SEGMENT_MOVETO or not outlines:
            outlines.append([])
        straight = kind != raw.FPDF_SEGMENT_BEZIERTO
        outlines[-1].append(
            (a * x.value + c * y.value + e, b * x.value + d * y.value + f, straight)
        )
    return outlines


def _trace(
    drawing: Drawing,
    outlines: list[list[tuple[float, float, bool]]],
    bounds: Box,
    filled: bool,
    stroked: bool,
) -> None:
    straight = bent = 0.0
    for points in outlines:
        xs, ys, _ = zip(*points, strict=True)
        box = min(xs), min(ys), max(xs), max(ys)
        if min(box[2] - box[0], box[3] - box[1]) <= _THIN:
            drawing.rules.append(box)
            continue
        if filled and len(points) <= _RECTANGLE_POINTS:
            drawing.fills.append(box)
        for (x0, y0, _), (x1, y1, is_line) in pairwise(points):
            short, long = sorted((abs(x1 - x0), abs(y1 - y0)))
            if not is_line or short > 1:
                bent += long
                continue
            straight += long
            if stroked:
                drawing.rules.append((min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)))
    # A box with rounded corners is no curve.
    if bent > straight / 2:
        drawing.curves.append(bounds)
