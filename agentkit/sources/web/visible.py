"""An HTML tree, changed to hold as text just what a reader sees."""

import re
from collections import Counter
from functools import cache

from lxml import etree

from agentkit.sources.common.builder import RAISED
from agentkit.sources.common.equations import linear
from agentkit.sources.common.packages import Element
from agentkit.sources.common.symbols import TICKED, UNTICKED, from_symbol_font, is_symbol_font
from agentkit.sources.common.unseen import HIDDEN, STRUCK
from agentkit.sources.web.elements import is_layout
from agentkit.sources.web.folds import folded, name_tabs
from agentkit.sources.web.styles import (
    OPENS,
    computed_styles,
    font_of,
    is_hidden,
    is_raised,
    is_struck,
)

_NO_CONTENT = ("head", "script", "style", "template", "noscript", "datalist")
_CLASSES = etree.XPath("/descendant::*/@class", smart_strings=False)
_HIDDEN = etree.XPath("/descendant::*/@hidden/..")
_CHECKED = etree.XPath("/descendant::*/@aria-checked | /descendant::*/@data-checked")
_PROSE = etree.XPath(".//text()[not(ancestor::a or ancestor::button)]", smart_strings=False)
_LONGEST_MENU = 200
_GONE = "agentkit-gone"
# The classes with which wikis and editors mark tasks.
_DONE = frozenset(("checked", "checkbox-on", "done", "on"))
_TASK = frozenset(("checkbox", "inline-task-list", "checklist", "to-do-list", "task-list"))
_ICON = re.compile(r"\b(?:emoticon|emoji|icon|smiley)")
_TICK = re.compile(r"\b(?:fa|bi|icon|emoticon|glyphicon|iconfont)-(?:check(?!box)|tick|ok|approve)")
_CROSS = re.compile(r"\b(?:fa|bi|icon|emoticon|glyphicon|iconfont)-(?:times|xmark|cross|x)\b")
_SIGN = re.compile(r"[^\w\x00-\x7f]{1,3}")
_TYPED_INTO = ("text", "number", "date", "time", "email", "tel", "url")


def keep_visible(root: Element, left_out: Counter[str]) -> None:
    for template in root.iter("template"):
        # A browser shows these, and a script fills in copies of any other.
        if template.get("x-if") or template.get("shadowrootmode"):
            template.tag = "div"
    # Most pages use none of the classes that some pass looks for, and so are spared that pass.
    classes = set(" ".join(set(_CLASSES(root))).split())
    styles = computed_styles(root, classes)
    etree.strip_elements(root, *_NO_CONTENT, etree.Comment, etree.PI, with_tail=False)
    left_out["frame"] += sum(1 for _ in root.iter("iframe", "frame"))
    hidden = {*_HIDDEN(root)}
    hidden |= {dialog for dialog in root.iter("dialog") if dialog.get("open") is None}
    hidden |= {element for element, style in styles.items() if is_hidden(element, style)}
    # The controls that open a part often stand in the navigation.
    hidden -= folded(root, hidden) | {one for one, style in styles.items() if OPENS in style}
    name_tabs(root, classes)
    for menu in filter(_is_menu, list(root.iter("nav"))):
        menu.tag = _GONE
    etree.strip_elements(root, _GONE, with_tail=False)
    ticked = _write_tasks(root, classes)
    unseen = dict.fromkeys(root.iter("del", "s", "strike"), STRUCK) | dict.fromkeys(hidden, HIDDEN)
    fonts = {element: element.get("face", "") for element in root.iter("font")}
    for element, style in styles.items():
        if is_struck(style):
            unseen.setdefault(element, STRUCK)
        fonts[element] = font_of(style) or fonts.get(element, "")
    for element, font in fonts.items():
        if is_symbol_font(font):
            for inner in element.iter():
                if inner is element or not fonts.get(inner):
                    inner.text = inner.text and from_symbol_font(inner.text, font)
    for element, reason in unseen.items():
        around = list(element.iterancestors())
        # Wikis draw a line through a task that is done.
        done = reason == STRUCK and element in styles and not ticked.isdisjoint([element, *around])
        if around[-1:] == [root] and not done and not any(outer in unseen for outer in around):
            left_out[reason] += any(map(str.strip, element.itertext()))
            default = "" if element.get("hidden") is None else "none"
            display = styles.get(element, {}).get("display", default)
            if element.tag in ("td", "th") and display != "none":
                element[:], element.text = [], ""  # It keeps its place in the row.
            else:
                element.tag = _GONE
    etree.strip_elements(root, _GONE, with_tail=False)
    _write_fields(root)
    _write_icons(root)
    for equation in list(root.iter("math")):
        equation.text, equation[:] = linear(equation), []
    raised = {*root.iter("sup"), *(one for one, style in styles.items() if is_raised(style))}
    for superscript in raised:
        before = superscript.getprevious()
        goes_on = before is not None and before in raised and not before.tail
        if not goes_on and raised.isdisjoint(superscript.iterancestors()):
            superscript.text = RAISED + (superscript.text or "")


def _is_menu(nav: Element) -> bool:
    """A `<nav>` that was never closed holds the page's own prose."""
    return sum(len(text.strip()) for text in _PROSE(nav) if len(text.split()) > 5) < _LONGEST_MENU


def _write_tasks(root: Element, classes: set[str]) -> set[Element]:
    """Writes each tick box as a sign, and returns the list items that are ticked."""
    ticked: set[Element] = set()
    styled = ("li", "div", "span") if classes & _TASK or _CHECKED(root) else ()
    for element in list(root.iter("input", *styled)):
        if (state := _tick_state(element)) is not None:
            element.text = f" {TICKED if state else UNTICKED} {element.text or ''}"
            element.tag = "li" if element.tag == "li" else "span"
            if state:
                item = (
                    element if element.tag == "li" else next(element.iterancestors("li"), element)
                )
                ticked.add(item)
    return ticked


def _tick_state(element: Element) -> bool | None:
    if element.tag == "input":
        boxed = element.get("type", "").lower() in ("checkbox", "radio")
        return element.get("checked") is not None if boxed else None
    classes = element.get("class", "").split()
    state = element.get("aria-checked") or element.get("data-checked")
    if element.tag == "li":
        outer = next(element.iterancestors()).get("class", "").split()
        plain = not any(_tick_state(inner) is not None for inner in element.iterchildren("div"))
        is_task = bool(state or not _TASK.isdisjoint(outer)) and plain
    else:
        is_task = ("checkbox" in classes or bool(state and element.get("role"))) and not len(
            element
        )
    if not is_task or element.find(".//input") is not None:
        return None
    return state == "true" or not _DONE.isdisjoint(classes)


def _write_fields(root: Element) -> None:
    for field in root.iter("input"):
        if field.get("type", "text").lower() in _TYPED_INTO:
            field.text = f" {field.get('value', '')} "
    for button in root.iter("button"):
        if (before := button.getprevious()) is not None and before.tag == "button":
            before.tail = before.tail or " "
    for menu in list(root.iter("select")):
        chosen = menu.findall(".//option[@selected]") or menu.findall(".//option")[:1]
        menu[:], menu.text = [], f" {', '.join(option.text or '' for option in chosen)} "


def _write_icons(root: Element) -> None:
    """Writes a drawing's labels, and the name of an icon or of a picture that fills a cell."""
    arranges = cache(is_layout)
    for element in list(root.iter("img", "svg", "i", "span")):
        drawn = element.tag in ("img", "svg")
        if not drawn and (element.text or len(element)):
            continue
        classes = element.get("class", "")
        name = element.get("alt") or element.get("aria-label") or element.get("title")
        name = name or element.findtext("title") or ""
        labels = ["".join(label.itertext()) for label in element.iter("text", "foreignobject")]
        element[:], element.text = [], f" {' '.join(labels)} " if labels else ""
        cell = next(element.iterancestors("td", "th"), None)
        alone = cell is not None and not any(map(str.strip, cell.itertext()))
        alone = alone and not arranges(next(element.iterancestors("table"), root))
        if not labels and (alone or (drawn and (_ICON.search(classes) or _SIGN.fullmatch(name)))):
            sign = "✓" if _TICK.search(classes) else "✗" if _CROSS.search(classes) else name
            element.text = f" {sign} " if sign else ""
