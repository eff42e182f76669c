"""A page's text layer as characters, with their positions and type."""

import ctypes
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import compress, groupby
from typing import Any, NamedTuple

import numpy as np

from agentkit.sources.common.symbols import from_symbol_font
from agentkit.sources.paged.layout import RIGHT_TO_LEFT
from agentkit.sources.paged.pdfium.calls import Floats, Frame, address, each, function, outputs
from agentkit.sources.paged.pdfium.letters import ACCENTS, GONE, is_backwards, with_accent

_ACCENT = re.compile(f"[{re.escape(''.join(ACCENTS))}]")
_BOLD_NAME = re.compile(rb"bold|black|heavy|demi|-medi\b|cmbx", re.IGNORECASE)
_SYMBOL_NAME = re.compile(
    rb"(?:\w{6}\+)?(Symbol|Wingdings|Webdings)[- ]?([23])?(?:MT)?(?:[-,]\w+)*"
)
_FONT_CODE = re.compile("[A-Za-z£§¨Øûüýþ\uf020-\uf0ff]")
_UPRIGHT = Frame(1.0, 0.0)


class GlyphGeometry(NamedTuple):
    """For some characters, the size in points and the cosine and sine of the direction."""

    sizes: Floats
    directions: Floats


@lru_cache(maxsize=1024)
def is_bold(font: bytes) -> bool:
    return _BOLD_NAME.search(font) is not None


class TextLayer:
    """The characters of a page, by PDFium's indices."""

    def __init__(self, page: Any, text: Any) -> None:
        self._rotation = page.get_rotation()
        self._handle = address(text.raw)
        self._fonts: dict[int, bytes] = {}
        self.characters: str = text.get_text_range()
        # The positions in its text may not be its indices.
        if len(self.characters) != (count := text.count_chars()):
            codes = each("FPDFText_GetUnicode", self._handle, range(count))
            self.characters = "".join(chr(code) if code <= 0x10FFFF else GONE for code in codes)
        self.bounds = np.array([page.get_bbox()])
        self.frame = self._main_direction()
        self._attach_accents()

    def origins(self, indices: Sequence[int]) -> Floats:
        found = outputs("FPDFText_GetCharOrigin", indices, 2, np.float64, of=self._handle)
        return self.frame.points(found)

    def corners(self, indices: Sequence[int]) -> Floats:
        """Two opposite corners, in PDF space, of the room that each character takes in its line."""
        name = "FPDFText_GetLooseCharBox"
        return outputs(name, indices, 4, np.float32, of=self._handle, packed=True)

    def ink(self, indices: Sequence[int]) -> Floats:
        """Two opposite corners, in PDF space, of each character's own shape."""
        found = outputs("FPDFText_GetCharBox", indices, 4, np.float64, of=self._handle)
        return found[:, [0, 2, 1, 3]]

    def boxes(self, indices: Sequence[int]) -> Floats:
        return self.frame.boxes(self.corners(indices))

    def shown(self, corners: Floats) -> Floats:
        """From PDF space to boxes in fractions of the page as shown, turned and cropped."""
        [[left, bottom, right, top]] = self.bounds
        points = (corners.reshape(-1, 2, 2) - (left, top)) / (right - left, bottom - top)
        for _ in range(self._rotation // 90):
            points = np.stack([1 - points[..., 1], points[..., 0]], axis=-1)
        return np.sort(points, axis=1).reshape(-1, 4)

    def owners(self, indices: Iterable[int]) -> list[int]:
        """The text object that draws each character."""
        return each("FPDFText_GetTextObject", self._handle, indices)

    def replace(self, changes: dict[int, str]) -> None:
        """Puts one character in the place of another."""
        if changes:
            characters = list(self.characters)
            for index, character in changes.items():
                characters[index] = character
            self.characters = "".join(characters)

    def read_symbols(self, objects: list[int], fonts: list[int | None]) -> None:
        """Gives the letters that objects show in Symbol or Wingdings, for their codes."""
        names = {}
        for font in filter(None, set(fonts)):
            if found := _SYMBOL_NAME.fullmatch(self._font_name(font)):
                names[font] = b" ".join(filter(None, found.groups())).decode()
        if not names:
            return
        named = {
            item: names[font] for item, font in zip(objects, fonts, strict=True) if font in names
        }
        # What the file has already turned into signs and Greek letters stays as it is.
        owners = self.owners(range(len(self.characters)))
        self.replace(
            {
                at: from_symbol_font(self.characters[at], named[owner])[:1] or GONE
                for at, owner in compress(enumerate(owners), map(named.__contains__, owners))
                if _FONT_CODE.match(self.characters, at)
            }
        )

    def settings(self, indices: Sequence[int]) -> GlyphGeometry:
        matrices = outputs(
            "FPDFText_GetMatrix", indices, 6, np.float32, of=self._handle, packed=True
        )
        sizes = np.array(each("FPDFText_GetFontSize", self._handle, indices))
        sizes = np.abs(sizes) * np.hypot(matrices[:, 2], matrices[:, 3])
        lengths = np.hypot(matrices[:, :1], matrices[:, 1:2])
        return GlyphGeometry(np.fmax(sizes, 0.1), matrices[:, :2] / np.fmax(lengths, 1e-9))

    def font_names(self, indices: Iterable[int]) -> list[bytes]:
        fonts = map(function("FPDFTextObj_GetFont"), self.owners(indices))
        return list(map(self._font_name, fonts))

    def reading_order(self, start: int, end: int) -> list[int]:
        """A word's indices, with Arabic and Hebrew letters from right to left."""
        indices = list(range(start, end))
        for run in RIGHT_TO_LEFT.finditer(self.characters, start, end):
            places = self.boxes(range(*run.span()))[:, [0, 2]].tolist()
            order: list[int] = []
            for _, group in groupby(range(*run.span()), lambda at: places[at - run.start()]):  # noqa: B023
                glyph = list(group)
                letters = self.characters[glyph[0] : glyph[-1] + 1]
                order += glyph[::-1] if is_backwards(letters) else glyph
            if places[-1][0] > places[0][0] and len(order) > 3:
                order = list(reversed(range(*run.span())))
            indices[run.start() - start : run.end() - start] = order
        return indices

    def _main_direction(self) -> Frame:
        angle = math.radians(self._rotation)
        upright = Frame(round(math.cos(angle)), round(math.sin(angle)))
        for size in (9, 90):
            sample = range(0, len(self.characters), len(self.characters) // size + 1)
            _, directions = self.settings([at for at in sample if self.characters[at] > " "])
            counts = Counter(Frame(round(cos), round(sin)) for cos, sin in directions.tolist())
            if counts[upright] > counts.total() / 2:
                return upright
        # Turned headers may have more letters than the table under them.
        counts[upright] *= 4
        return next((way for way, _ in counts.most_common() if math.hypot(*way) == 1), _UPRIGHT)

    def _font_name(self, font: int) -> bytes:
        if font not in self._fonts:
            name = ctypes.create_string_buffer(128)
            function("FPDFFont_GetBaseFontName")(font, name, len(name))
            self._fonts[font] = name.value
        return self._fonts[font]

    def _attach_accents(self) -> None:
        """Joins each accent that is drawn by itself to the letter that it stands over or under."""
        if not any(map(self.characters.__contains__, ACCENTS)):
            return
        accents = [found.start() for found in _ACCENT.finditer(self.characters)]
        characters, changes = self.characters, dict[int, str]()
        boxes = self.boxes(range(len(characters)))
        middles = self.frame.boxes(self.ink(accents)).reshape(-1, 2, 2).mean(axis=1).tolist()
        for accent, (x, y) in zip(accents, middles, strict=True):
            # Some programs draw a line's accents after all of its letters.
            first = max(accent - 200, 0)
            left, top, right, bottom = boxes[first : accent + 200].T
            reach = 0.3 * (bottom - top)
            under = (left < x) & (x < right) & (top - reach < y) & (y < bottom)
            for at in sorted(
                (np.flatnonzero(under) + first).tolist(), key=lambda at: abs(at - accent)
            ):
                if joined := with_accent(changes.get(at, characters[at]), characters[accent]):
                    changes[at], changes[accent] = joined, GONE
                    break
        self.replace(changes)
        if removed := [index for index, letter in changes.items() if letter == GONE]:
            self._close_up(
                removed + [found.start() for found in re.finditer("\r", characters)], boxes
            )

    def _close_up(self, removed: list[int], boxes: Floats) -> None:
        """Removes the spaces and breaks that PDFium saw only because of an accent's position."""
        characters, changes = self.characters, {}
        blank = f" \r\n{GONE}"
        for index in removed:
            before = after = index
            while before > 0 and characters[before] in blank:
                before -= 1
            while after < len(characters) - 1 and characters[after] in blank:
                after += 1
            _, top, right, bottom = boxes[before]
            gap, drop = boxes[after, 0] - right, boxes[after, 3] - bottom
            if abs(drop) < 0.4 * (bottom - top) and gap > -0.3 * (bottom - top):
                filler = GONE if abs(gap) < 0.12 * (bottom - top) else " "
                changes.update(dict.fromkeys(range(before + 1, after), filler))
        self.replace(changes)
