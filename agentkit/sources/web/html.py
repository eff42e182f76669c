"""HTML: what a reader sees, without scripts, styles, navigation, or hidden or struck parts."""

import re
from itertools import islice
from pathlib import Path

from lxml import etree

from agentkit.errors import SourceError
from agentkit.sources.common.builder import Builder
from agentkit.sources.common.decoding import read_with_notes
from agentkit.sources.common.limits import MAX_NESTING
from agentkit.sources.common.markers import format_number
from agentkit.sources.common.packages import Element
from agentkit.sources.common.parsed import Options, Parsed
from agentkit.sources.common.sentences import protected
from agentkit.sources.pictures.markup import Loader, add_web_picture
from agentkit.sources.web.elements import (
    BLOCKS,
    HEADINGS,
    TOO_DEEP,
    grid_of,
    is_layout,
    number_of,
    text_of,
)
from agentkit.sources.web.visible import keep_visible

_INLINE_CODE = ("code", "kbd", "samp", "tt")
_IN_CODE = (*_INLINE_CODE, "span", "a", "b", "i", "em", "strong", "var")
_IN_HEAD = ("title", "meta", "link", "base", "style", "script", "noscript", "xml", "object")
_LISTS = ("ul", "ol", "menu")
_SPECIAL = frozenset((*_INLINE_CODE, *HEADINGS, *_LISTS, "li", "pre", "br", "table", "img"))
# The parser stops at these, where a browser reads on.
_EARLY_END = re.compile(r"</(?:body|html)\s*>", re.IGNORECASE)
_SPACES = re.compile(r"\s+")
_LANGUAGE = re.compile(r"\b(?:language-|lang-|brush: )([\w+#]+)")


def read(path: Path, options: Options) -> Parsed:
    builder = Builder()
    markup, notes = read_with_notes(path, options.encoding)
    builder.notes += notes
    title = write(builder, markup)
    return builder.finish(title=title)


def write(builder: Builder, markup: str, load: Loader = lambda address: None) -> str:
    """Adds a page to a document, and returns its `<title>`.

    `load` gives the images that the page's own book or message holds, by their addresses.
    """
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True)
    root = etree.fromstring(_EARLY_END.sub("", markup).encode() or b" ", parser)
    if any("depth" in error.message for error in parser.error_log):
        raise SourceError(TOO_DEEP)
    if root is None:
        return ""
    title = root.findtext("head/title") or ""
    _move_out_of_head(root)
    keep_visible(root, builder.left_out)
    reader = _HtmlReader(builder, load)
    reader.visit(root, 0)
    reader.flush()
    return title


def _move_out_of_head(root: Element) -> None:
    """Where `<body>` is omitted, the parser leaves elements such as `<main>` in the head."""
    if strays := [child for child in root.iterfind("head/*") if child.tag not in _IN_HEAD]:
        body = root.find("body")
        body = etree.SubElement(root, "body") if body is None else body
        strays[-1].tail, body.text = (strays[-1].tail or "") + (body.text or ""), None
        body[:0] = strays


class _HtmlReader:
    def __init__(self, builder: Builder, load: Loader) -> None:
        self.builder = builder
        self._load = load
        # Those met in the paragraph that has not yet been written.
        self._images: list[Element] = []
        self._words: list[str] = []
        # For each open list, its last item's number (None for bullets) and how it is written.
        self._lists: list[tuple[int | None, str]] = []
        # The mark of an item whose text has not yet been written.
        self._label = ""

    def flush(self) -> None:
        """Writes the paragraph that has been gathered, and then its pictures."""
        text = "".join(self._words)
        self._words.clear()
        if not text or text.isspace():
            pass
        elif self._label:
            self.builder.item(text, max(len(self._lists) - 1, 0), self._label)
            self._label = ""
        else:
            self.builder.paragraph(text)
        while self._images:
            add_web_picture(self.builder, self._images.pop(0), self._load)

    def visit(self, element: Element, depth: int) -> None:
        if depth > MAX_NESTING:
            raise SourceError(TOO_DEEP)
        tag, words = element.tag, self._words
        is_block = tag in BLOCKS
        if is_block:
            self.flush()
        if tag in _SPECIAL and self._enter(element, depth):
            return
        words.append(element.text or "")
        if len(element):  # Making an iterator costs more than all the rest.
            for child in element:
                self.visit(child, depth + 1)
                words.append(child.tail or "")
        if is_block:
            self.flush()
            if tag in _LISTS:
                self._lists.pop()
            elif tag == "li":
                self._label = ""

    def _enter(self, element: Element, depth: int) -> bool:
        """Handles an element of `_SPECIAL`, and returns whether its content has been read too."""
        tag = element.tag
        if tag in _INLINE_CODE:
            if len(element) and any(inner.tag not in _IN_CODE for inner in element.iter()):
                return False
            self._words.append(protected(_SPACES.sub(" ", text_of(element, depth))))
        elif tag in HEADINGS:
            self.builder.heading(text_of(element, depth).rstrip("¶ "), HEADINGS[tag])
        elif tag == "pre":
            classes = " ".join(inner.get("class", "") for inner in islice(element.iter(), 2))
            language = _LANGUAGE.search(classes)
            self.builder.code(text_of(element, depth), language[1] if language else "")
        elif tag == "br":
            self._line_break()
        elif tag == "table" and not is_layout(element):
            for caption in element.iterfind("caption"):
                self.builder.paragraph(text_of(caption, depth))
            self.builder.table(grid_of(element, depth))
        else:
            if tag == "img":
                self._images.append(element)
            elif tag == "li":
                self._label = self._next_label(element)
            elif tag in _LISTS:
                last = number_of(element, "start", 1) - 1 if tag == "ol" else None
                self._lists.append((last, element.get("type", "")))
            return False
        if tag in BLOCKS and len(element):
            self._images += element.iter("img")
            self.flush()
        return True

    def _line_break(self) -> None:
        """Ends the paragraph, unless the break falls in the middle of a long sentence."""
        before = "".join(self._words[-8:]).rsplit("\v", 1)[-1].strip()
        if len(before) > 50 and (before[-1].isalpha() or before[-1] == ","):
            self._words.append("\v")
        else:
            self.flush()

    def _next_label(self, item: Element) -> str:
        last, form = self._lists[-1] if self._lists else (None, "")
        if last is None:
            return "-"
        number = number_of(item, "value", last + 1)
        self._lists[-1] = (number, form)
        return f"{format_number(number, form)}."
