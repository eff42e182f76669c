"""Drawing the part of a page that holds some characters, to see what shows of them."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any

import numpy as np
import pypdfium2.raw as raw
from numpy.typing import NDArray

from agentkit.sources.paged.layout import Box
from agentkit.sources.paged.pdfium.calls import Floats, function
from agentkit.sources.paged.pdfium.text import TextLayer

# The least difference, out of 255 in any colour, at which ink shows.
FAINTEST = 12
_SCALE, _MOST_PIXELS = 2.0, 4_000_000


class RenderedText:
    def __init__(self, page: Any, layer: TextLayer, indices: Sequence[int]) -> None:
        self._page, self._layer = page, layer
        ink, size = layer.ink(indices), np.array(page.get_size())
        shown = layer.shown(ink).clip(0, 1) * np.tile(size, 2)
        area = np.prod(shown[:, 2:].max(axis=0) - shown[:, :2].min(axis=0) + 10)
        self._scale = min(_SCALE, (_MOST_PIXELS / area) ** 0.5)
        self._size, shown = np.tile(size, 2) * self._scale, shown * self._scale
        near, far = shown[:, :2].min(axis=0) - 4, self._size[2:] - shown[:, 2:].max(axis=0) - 4
        # Left, top, right and bottom, with some of the page left between them.
        self._margins = np.floor(np.concatenate([near, far])).clip(0, self._size - 4)
        self._areas = dict(zip(indices, self._place(ink), strict=True))

    def blank(self) -> set[int]:
        """The characters whose place is all of one colour."""
        patches = ((index, self._pixels[area]) for index, area in self._areas.items())
        return {
            i for i, patch in patches if patch.size and np.ptp(patch, axis=(0, 1)).max() < FAINTEST
        }

    def unchanged_without(self, indices: Iterable[int], objects: set[int]) -> set[int]:
        """The characters whose place looks the same when some text objects are not drawn."""
        changed = np.abs(self._draw_without(objects) - self._pixels) >= FAINTEST
        return {i for i in indices if (patch := changed[self._areas[i]]).size and not patch.any()}

    def shows_line(self, box: Box) -> bool:
        """Whether a line is seen where the characters are. It may be clipped or painted over."""
        boxes = self._layer.boxes(list(self._areas))
        left, right = max(box[0], boxes[:, 0].min()), min(box[2], boxes[:, 2].max())
        y = (box[1] + box[3]) / 2
        corners = self._layer.frame.points(np.array([[left, y - 2], [right, y + 2]]))
        pixels = self._draw_without(set(self._layer.owners(self._areas)))
        strip = pixels[self._place(corners.reshape(1, 4))[0]]
        if not strip.size:
            return False
        strip = strip if strip.shape[0] < strip.shape[1] else strip.swapaxes(0, 1)
        # A line differs from both of its sides, and the edge of a shape from one.
        middle = strip[max(len(strip) // 2 - 2, 0) : len(strip) // 2 + 2]
        contrast = np.minimum(*(np.abs(middle - side).max(axis=2) for side in strip[[0, -1]]))
        return bool((contrast.max(axis=0) > 2 * FAINTEST).mean() > 0.8)

    def _draw_without(self, objects: set[int]) -> NDArray[np.int16]:
        set_mode = function("FPDFTextObj_SetTextRenderMode")
        modes = {item: function("FPDFTextObj_GetTextRenderMode")(item) for item in objects}
        for item in objects:
            set_mode(item, raw.FPDF_TEXTRENDERMODE_INVISIBLE)
        pixels = self._draw()
        for item, mode in modes.items():
            set_mode(item, mode)
        return pixels

    @cached_property
    def _pixels(self) -> NDArray[np.int16]:
        return self._draw()

    def _place(self, corners: Floats) -> list[tuple[slice, slice]]:
        shown = self._layer.shown(corners) * self._size - self._margins[[0, 1, 0, 1]]
        # A thin letter fills its own box, so some of its ground is taken with it.
        thin = (shown[:, 2:] - shown[:, :2] < 3).astype(int)
        areas = np.concatenate([np.floor(shown[:, :2]) - thin, np.ceil(shown[:, 2:]) + thin], 1)
        return [
            (slice(y0, y1), slice(x0, x1)) for x0, y0, x1, y1 in areas.clip(0).astype(int).tolist()
        ]

    def _draw(self) -> NDArray[np.int16]:
        crop = (self._margins[[0, 3, 2, 1]] - 1e-6).clip(0) / self._scale
        with closing(
            self._page.render(scale=self._scale, crop=crop, may_draw_forms=False)
        ) as bitmap:
            pixels: NDArray[np.int16] = bitmap.to_numpy().astype(np.int16)
        return pixels
