"""An open PDF and its pages."""

import math
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby, islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pypdfium2
import pypdfium2.raw as raw
from PIL import Image

from agentkit.errors import SourceError
from agentkit.sources.common.limits import check_page, check_page_count
from agentkit.sources.common.unseen import STRUCK
from agentkit.sources.paged.bookmarks import Bookmark
from agentkit.sources.paged.flat_forms import find_drawn_ticks, find_stamped_answers
from agentkit.sources.paged.forms import fill_blanks, place_fields
from agentkit.sources.paged.layout import Box, Glyph, Line, Word
from agentkit.sources.paged.pdfium.annotations import ATTACHED, read_annotations
from agentkit.sources.paged.pdfium.calls import string
from agentkit.sources.paged.pdfium.letters import GONE, clean
from agentkit.sources.paged.pdfium.shapes import (
    colour_codes,
    image_digests,
    read_shapes,
    tick_shapes,
)
from agentkit.sources.paged.pdfium.text import TextLayer
from agentkit.sources.paged.pdfium.unseen import find_unseen
from agentkit.sources.paged.pdfium.words import Words
from agentkit.sources.pictures.shapes import drawn_figures

_LOCK = threading.RLock()
_MAX_SCALE = 300 / 72
_MOST_BOOKMARKS = 20_000
# As many shapes as might spell some words.
_MANY_SHAPES = 300


class PdfPage:
    """What a page holds. Its methods work only inside `Document.read`, which holds the lock."""

    def __init__(self, page: Any, text: Any) -> None:
        self._page = page
        self._layer = layer = TextLayer(page, text)
        self._shapes = read_shapes(page, layer.frame)
        self.drawing = self._shapes.drawing
        self.figures = drawn_figures(self.drawing)
        self.images = image_digests(self._shapes)
        self.colours = colour_codes(self._shapes) if self.figures else {}
        layer.read_symbols(self._shapes.objects, self._shapes.fonts)
        self._stored = layer.characters
        marks = read_annotations(page, layer.frame)
        self.fields = marks.fields
        words = Words(layer)
        ticks = tick_shapes(
            self._shapes, [*(one.box for one in self.fields), *(box for box, _ in self.figures)]
        )
        self._is_form = bool(self.fields or ticks or self._shapes.stamps)
        self.lines: list[Line] = words.lines(self.drawing.rules, every_word=self._is_form)
        self._stored_words = [word for line in self.lines for word in line.words]
        self.by_font = {font: " ".join(lines) for font, lines in words.by_font.items()}
        self.unread = marks.unread + Counter({"off-page line": words.lines_off_page})
        self.left_out: Counter[str] = Counter()
        # Where the struck-out characters lie, in fractions of the page as shown.
        self.struck: list[list[float]] = []
        if unseen := self.lines and find_unseen(page, layer, words, self._shapes, marks):
            self._leave_out(unseen)
        # Its own text, before any field's is added.
        self.characters = sum(len(line.text) for line in self.lines)
        if "____" in self._stored:
            fill_blanks(self.lines)
        if ticks:
            self.fields += find_drawn_ticks(ticks, self.lines)
        if self._shapes.stamps:
            self.fields += find_stamped_answers(self._stamps(), self.lines)
        if self.fields:
            place_fields(self.lines, self.fields, len(self._stored))

    def _stamps(self) -> list[tuple[list[Word], Box]]:
        """The words and bounds of the small XObjects that come after the page's own text."""
        shapes, found = self._shapes, defaultdict[int, list[Word]](list)
        numbers = {item: at for at, (items, _) in enumerate(shapes.stamps) for item in items}
        texts = [item for item, font in zip(shapes.objects, shapes.fonts, strict=True) if font]
        last = set(takewhile(numbers.__contains__, reversed(texts)))
        words = [word for line in self.lines if line.is_placed for word in line.words]
        for word, owner in zip(words, self._layer.owners(w.start for w in words), strict=True):
            if owner in last:
                found[numbers[owner]].append(word)
        return [(words, shapes.stamps[at][1]) for at, words in found.items()]

    def _leave_out(self, reasons: dict[int, str]) -> None:
        last = -1
        for index in sorted(reasons):
            if reasons.get(last) != reasons[index] or self._stored[last + 1 : index].strip():
                self.left_out[reasons[index]] += 1
            last = index
        struck = [index for index, reason in reasons.items() if reason == STRUCK]
        self.struck = self._layer.shown(self._layer.corners(struck)).tolist()
        self._layer.replace(dict.fromkeys(reasons, GONE))
        self.lines = Words(self._layer).lines(self.drawing.rules, every_word=self._is_form)

    def field_glyphs(self) -> list[Glyph]:
        """Each field as it is written without a printed label, with its box."""
        boxes = np.array([field.box for field in self.fields]).reshape(-1, 2)
        # A frame is its own inverse.
        shown = self._layer.shown(self._layer.frame.points(boxes)).tolist()
        return [(field.text, tuple(box)) for field, box in zip(self.fields, shown, strict=True)]

    def glyphs(self, words: Iterable[Word]) -> list[Glyph]:
        glyphs, fields, count = [], self.field_glyphs(), len(self._stored)
        for is_field, run in groupby(words, lambda word: word.start >= count):
            if is_field:
                glyphs += [(word.text, fields[word.start - count][1]) for word in run]
            else:
                glyphs += self._glyphs(run, self._layer.characters)
        return glyphs

    def stored_glyphs(self) -> list[Glyph]:
        """Every character in the order of the file, with those that are left out."""
        return self._glyphs(self._stored_words, self._stored)

    def _glyphs(self, words: Iterable[Word], characters: str) -> list[Glyph]:
        indices = [at for word in words for at in self._layer.reading_order(word.start, word.end)]
        boxes = self._layer.shown(self._layer.corners(indices)).tolist()
        # A surrogate pair is read at its first half.
        ends = [at + 1 + ("\ud800" <= characters[at] < "\udc00") for at in indices]
        letters = (clean(characters[at:end]) for at, end in zip(indices, ends, strict=True))
        return [(letter, tuple(box)) for letter, box in zip(letters, boxes, strict=True) if letter]

    def shown(self, box: Box) -> Box:
        """From the positions of lines and shapes to fractions of the page as it is shown."""
        # The frame is a reflection, and so its own inverse.
        [shown] = self._layer.shown(self._layer.frame.boxes(np.array([box])))
        return tuple(shown.clip(0, 1).round(4).tolist())

    def is_blank(self) -> bool:
        return not (self._shapes.objects or raw.FPDFPage_GetAnnotCount(self._page))

    def is_mostly_drawn(self) -> bool:
        """Whether pictures cover half the page, or it has enough shapes to spell words."""
        width, height = self._page.get_size()
        covered = sum((x1 - x0) * (y1 - y0) for _, (x0, y0, x1, y1) in self._shapes.pictures)
        return bool(covered > width * height / 2) or self._shapes.paths > _MANY_SHAPES


class Document:
    """An open PDF. Other threads may use PDFium between its pages."""

    def __init__(self, path: Path | bytes, password: str | None) -> None:
        with _LOCK:
            self._pdf = _open(path, password)
            try:
                self._pdf.init_forms()
                self.length = len(self._pdf)
                check_page_count(self.length)
                self.title = string(raw.FPDF_GetMetaText, self._pdf, b"Title")
                self.unread = Counter({ATTACHED: self._pdf.count_attachments()})
                self.unread["dynamic XFA form"] = self._pdf.get_formtype() == raw.FORMTYPE_XFA_FULL
            except BaseException:
                self._pdf.close()
                raise

    @contextmanager
    def read(self, number: int) -> Iterator[PdfPage]:
        check_page(number, self.length)
        with _LOCK, closing(self._pdf[number - 1]) as page, closing(page.get_textpage()) as text:
            yield PdfPage(page, text)

    def render(self, number: int, max_pixels: int) -> Image.Image:
        check_page(number, self.length)
        with _LOCK, closing(self._pdf[number - 1]) as page:
            return _render(page, max_pixels)

    def bookmarks(self) -> list[Bookmark]:
        """Those that lead to a page of this file."""
        found = []
        with _LOCK:
            for entry in islice(self._pdf.get_toc(), _MOST_BOOKMARKS):
                target = entry.get_dest()
                index = target.get_index() if target else None
                title = string(raw.FPDFBookmark_GetTitle, entry)
                if title and index is not None and index < self.length:
                    found.append(Bookmark(title, entry.level + 1, index + 1))
        return found

    def close(self) -> None:
        with _LOCK:
            self._pdf.close()


def _open(path: Path | bytes, password: str | None) -> Any:
    # A folder may mix locked files with open ones, which refuse a password that is not theirs.
    for attempt in dict.fromkeys((None, password)):
        try:
            return pypdfium2.PdfDocument(path, password=attempt)
        except pypdfium2.PdfiumError as error:
            if error.err_code != raw.FPDF_ERR_PASSWORD:
                raise
    raise SourceError(
        "it is locked, and the `password` is wrong" if password else "it needs a `password`"
    )


def _render(page: Any, max_pixels: int) -> Image.Image:
    width, height = page.get_size()
    # PDFium rounds each side up, so solve (width*s + 1)(height*s + 1) = max_pixels.
    area, edge = width * height, width + height
    scale = (math.sqrt(edge**2 + 4 * area * (max_pixels - 1)) - edge) / (2 * area)
    with closing(page.render(scale=min(scale, _MAX_SCALE))) as bitmap:
        image: Image.Image = bitmap.to_pil().convert("RGB")
    return image
