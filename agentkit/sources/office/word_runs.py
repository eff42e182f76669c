"""The runs of a Word document, changed to hold as plain text just what a reader sees."""

import re
from collections import Counter
from collections.abc import Iterator

from lxml import etree

from agentkit.sources.common.builder import RAISED
from agentkit.sources.common.equations import linear
from agentkit.sources.common.packages import Element
from agentkit.sources.common.sentences import protected
from agentkit.sources.common.symbols import TICKED, UNTICKED, from_symbol_font
from agentkit.sources.common.unseen import HIDDEN, STRUCK
from agentkit.sources.office.parts import is_on, qn

# The settings of a run that matter here, by their local names.
Look = dict[str, str]

PARAGRAPH, TEXT = qn("w:p"), qn("w:t")
_RUN = qn("w:r")
# A fallback is a second copy of a text box, for old versions of Word.
_UNSEEN = (qn("w:del"), qn("w:moveFrom"), qn("mc:Fallback"))
_DRAWN = (qn("w:drawing"), qn("w:pict"), qn("w:object"))
_CODE_STYLE = re.compile("code|verbatim|keyboard|typewriter", re.IGNORECASE)
_CODE_FONT = re.compile(r"courier|consol|menlo|monaco|mono\b|\bcode\b", re.IGNORECASE)
_TOGGLES = ("vanish", "strike", "b")
_SETTINGS = {
    qn(f"w:{name}"): name for name in (*_TOGGLES, "dstrike", "vertAlign", "rFonts", "rStyle")
}


class Styles:
    def __init__(self, styles: list[Element]) -> None:
        self._styles = {style.get(qn("w:styleId")): style for style in styles}
        self._looks: dict[tuple[str, str], Look] = {}
        self._settings: dict[tuple[str, ...], str] = {}

    def setting(self, name: str, *path: str) -> str:
        """The value at `path` in a style, or in the nearest one on which it is based."""
        key = name, *path
        if key not in self._settings:
            values = (value(style, *path) for style in self._lineage(name))
            self._settings[key] = next(filter(None, values), "")
        return self._settings[key]

    def _lineage(self, name: str) -> list[Element]:
        lineage: list[Element] = []
        style = self._styles.get(name) if name else None
        while style is not None and style not in lineage:
            lineage.append(style)
            style = self._styles.get(value(style, "w:basedOn") or "-")
        return lineage

    def look(self, paragraph_style: str, run_style: str) -> Look:
        key = paragraph_style, run_style
        if key not in self._looks:
            outer, inner = (
                {
                    name: setting
                    for style in reversed(self._lineage(one))
                    for name, setting in _look(style).items()
                }
                for one in key
            )
            # Set in both styles, a toggle is off again.
            toggled = {
                n: str(int(is_on(outer.get(n)) != is_on(inner.get(n))))
                for n in _TOGGLES
                if n in outer and n in inner
            }
            self._looks[key] = outer | inner | toggled
        return self._looks[key]


def keep_visible(root: Element, styles: Styles, left_out: Counter[str]) -> set[Element]:
    """Accepts tracked changes too. Returns the paragraphs that are wholly bold."""
    for change in list(root.iter(qn("w:del"))):
        left_out[STRUCK] += change.find(f".//{qn('w:delText')}") is not None
        owner = next(change.iterancestors(PARAGRAPH), None) if not len(change) else None
        if owner is not None and next(owner.iter(TEXT), None) is None:
            owner.clear()  # A paragraph that is gone takes no number.
    etree.strip_elements(root, *_UNSEEN, with_tail=False)
    _write_signs(root)
    _write_equations(root)
    styled = root.iter(qn("w:pStyle"), *_SETTINGS)
    paragraphs = dict.fromkeys(next(one.iterancestors(PARAGRAPH), root) for one in styled)
    paragraphs.pop(root, None)
    return {one for one in paragraphs if _apply_looks(one, styles, left_out)}


def _apply_looks(paragraph: Element, styles: Styles, left_out: Counter[str]) -> bool:
    style = value(paragraph, "w:pPr", "w:pStyle")
    bold, last_reason, last_raised = True, "", False
    runs = {run: _look(run) for run in outermost(paragraph, _RUN)}
    runs = {run: styles.look(style, own.get("rStyle", "")) | own for run, own in runs.items()}
    # A typewriter font marks code only where the rest of its paragraph has another.
    mixed = len({look.get("rFonts") for look in runs.values()}) > 1
    for run, look in runs.items():
        if not look:
            bold, last_reason, last_raised = bold and run.find(TEXT) is None, "", False
            continue
        struck = is_on(look.get("strike")) or is_on(look.get("dstrike"))
        reason = HIDDEN if is_on(look.get("vanish")) else STRUCK if struck else ""
        texts = [
            text for text in (run.iter(TEXT) if reason else run.iterchildren(TEXT)) if text.text
        ]
        if reason:
            etree.strip_elements(run, *_DRAWN, with_tail=False)
        if not texts:
            continue
        if reason and reason != last_reason:
            left_out[reason] += 1
        raised = look.get("vertAlign") == "superscript"
        for text in texts:
            text.text = "" if reason else from_symbol_font(text.text or "", look.get("rFonts", ""))
            if _CODE_STYLE.search(look.get("rStyle", "")) or (
                mixed and _CODE_FONT.search(look.get("rFonts", ""))
            ):
                text.text = protected(text.text)
        if raised and not last_raised and not reason:
            texts[0].text = f"{RAISED}{texts[0].text}"
        bold = bold and is_on(look.get("b"))
        last_reason, last_raised = reason, raised
    return bold


def _look(owner: Element) -> Look:
    return {
        name: setting.get(qn("w:ascii" if name == "rFonts" else "w:val"), "1")
        for settings in owner.iterchildren(qn("w:rPr"))
        for setting in settings
        if (name := _SETTINGS.get(str(setting.tag)))
    }


def _write_signs(root: Element) -> None:
    """Makes text of symbols, and of the tick boxes and drop-down lists of forms."""
    for symbol in list(root.iter(qn("w:sym"))):
        code = chr(int(symbol.get(qn("w:char")) or "20", 16))
        symbol.tag, symbol.text = TEXT, from_symbol_font(code, symbol.get(qn("w:font"), ""))
    for field in list(root.iter(qn("w:checkBox"), qn("w:ddList"))):
        if field.tag == qn("w:checkBox"):
            states = [*field.iterchildren(qn("w:checked")), *field.iterchildren(qn("w:default"))]
            ticked = bool(states) and is_on(states[0].get(qn("w:val"), "1"))
            shown = TICKED if ticked else UNTICKED
        else:
            chosen = int(value(field, "w:result") or value(field, "w:default") or 0)
            entries = field.findall(qn("w:listEntry"))[chosen : chosen + 1]
            shown = "".join(value(entry) for entry in entries)
        for mark in field.iterancestors(qn("w:fldChar")):
            mark.tag, mark.text = TEXT, shown


def _write_equations(root: Element) -> None:
    """Makes a run of each equation, which is hidden or struck out if its first part is."""
    for tag in ("m:oMathPara", "m:oMath"):
        for equation in list(root.iter(qn(tag))):
            text, look = linear(equation), equation.findall(f".//{qn('m:r')}/{qn('w:rPr')}")[:1]
            equation.tag, equation[:] = _RUN, look
            etree.SubElement(equation, TEXT).text = text


def outermost(element: Element, *tags: str) -> Iterator[Element]:
    """Descendants with these tags, through wrappers such as content controls, but not nested."""
    for child in element:
        if child.tag in tags:
            yield child
        elif len(child):
            yield from outermost(child, *tags)


def value(element: Element | None, *path: str) -> str:
    for name in path:
        if element is None:
            break
        element = next(element.iterchildren(qn(name)), None)
    return "" if element is None else element.get(qn("w:val"), "")
