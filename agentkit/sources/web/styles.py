"""What a page's own CSS does to its text: hides, strikes or raises it, or sets it in symbols."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import Any

from lxml import etree

from agentkit.sources.common.packages import Element

Style = dict[str, str]
# A declaration's precedence, an element that it applies to, and its property and value.
_Declared = tuple[tuple[int, ...], Element, str, str]

_PROPERTIES = frozenset(
    (
        "display",
        "visibility",
        "opacity",
        "font-size",
        "font-family",
        "text-decoration",
        "vertical-align",
    )
)
# Most declarations do none of these things, and need not be parsed.
_TELLING = re.compile(
    r"display|visibility|opacity|size\s*:\s*0|decoration|super|symbol|[gb]dings", re.IGNORECASE
)
_UNSEEN = ("none", "hidden", "collapse")
_ZERO = re.compile(r"0(?:\.0*)?[a-z%]*")
_NAMED = re.compile(r"[.#]([\w-]+)(?![\w\\-])")
_HIDING = frozenset(("hidden", "hide", "is-hidden", "d-none"))
_MAY_HIDE = etree.XPath("descendant::*/@class[contains(., 'hid') or contains(., 'd-none')]/..")
_RESPONSIVE = re.compile(r"\b(?:sm|md|lg|xl)[:-]")
# A selector's part that holds once a reader has clicked, and the style of what it then shows.
_OPENED = re.compile(
    r"\.(?:is-)?(?:active|open(?:ed)?|expanded|selected|current)(?![\w-])|:checked|:target"
    r"|\[(?:open|aria-(?:expanded|selected)=.?true.?)\]"
)
OPENS = "opens"
_STYLED = etree.XPath("descendant::*/@style/..")
_OTHER_MEDIA = re.compile(r"print|speech|max-(?:device-)?width|prefers-")


def computed_styles(root: Element, classes: set[str]) -> dict[Element, Style]:
    """For each element that has any, the properties that win the cascade.

    `classes` are all that the page uses.
    """
    found: list[_Declared] = []
    if classes & _HIDING and any("stylesheet" in one.get("rel", "") for one in root.iter("link")):
        found += [((0, -1), element, "display", "none") for element in _usually_hidden(root)]
    for sheet in root.iter("style"):
        if _TELLING.search(sheet.text or "") and not _OTHER_MEDIA.search(sheet.get("media", "")):
            found += _from_sheet(root, sheet.text or "", classes)
    known: dict[str, list[tuple[bool, str, str]]] = {}
    for element in _STYLED(root):
        css = element.get("style", "")
        if css not in known:
            known[css] = list(_declarations(css)) if _TELLING.search(css) else []
        found += [((important, 1), element, name, value) for important, name, value in known[css]]
    styles: dict[Element, Style] = {}
    for _, element, name, value in sorted(found, key=lambda entry: entry[0]):
        styles.setdefault(element, {})[name] = value
    return styles


def is_hidden(element: Element, style: Style) -> bool:
    if element.tag in ("html", "body"):  # A script shows these once the page has loaded.
        return False
    if style.get("display") in _UNSEEN or style.get("visibility") in _UNSEEN:
        return True
    # On an element that has others inside, these serve a layout or an animation.
    faint = any(_ZERO.fullmatch(style.get(name, "")) for name in ("opacity", "font-size"))
    return faint and not len(element)


def is_struck(style: Style) -> bool:
    return "line-through" in style.get("text-decoration", "")


def is_raised(style: Style) -> bool:
    return style.get("vertical-align") == "super"


def font_of(style: Style) -> str:
    return style.get("font-family", "").partition(",")[0].strip("\"' ")


def _usually_hidden(root: Element) -> Iterator[Element]:
    """Linked style sheets are not read, but they agree on what a few class names mean."""
    for element in _MAY_HIDE(root):
        classes = element.get("class", "")
        if not _HIDING.isdisjoint(classes.split()) and not _RESPONSIVE.search(classes):
            yield element


def _from_sheet(root: Element, css: str, classes: set[str]) -> Iterator[_Declared]:
    names = classes.union(*map(str.split, root.xpath("//@id", smart_strings=False)))
    for selector, declarations in _selectors(css):
        # Each search passes over the whole page, and most rules are for other pages.
        if names.issuperset(_NAMED.findall(selector.partition(":not(")[0])):
            specificity, elements = _select(root, selector)
            for element, (important, name, value) in product(elements, declarations):
                yield (important, 0, *specificity), element, name, value


def _select(root: Element, selector: str) -> tuple[tuple[int, ...], list[Element]]:
    """A selector's specificity, and the elements that it matches."""
    import cssselect

    try:
        [parsed] = cssselect.parse(selector)
        path = cssselect.HTMLTranslator().selector_to_xpath(parsed, translate_pseudo_elements=True)
        return parsed.specificity(), root.xpath(path)
    except (cssselect.SelectorError, etree.XPathError):
        return (), []


@lru_cache(maxsize=8)  # The pages of a site, or of a book, share their sheets.
def _selectors(css: str) -> list[tuple[str, list[tuple[bool, str, str]]]]:
    """Each selector of a sheet, with those of its declarations that matter here."""
    import tinycss2

    found = []
    for rule in _rules(tinycss2.parse_stylesheet(css)):
        declarations = list(_declarations(rule.content))
        selectors = tinycss2.serialize(rule.prelude).split(",") if declarations else []
        found += [(selector, declarations) for selector in selectors]
        if any(
            name in ("display", "visibility") and value not in _UNSEEN
            for _, name, value in declarations
        ):
            closed = [_OPENED.sub(_at_rest, each) for each in selectors if _OPENED.search(each)]
            # What is left must still name a class or an id, or it would open every hidden part.
            closed = [each for each in closed if _NAMED.search(each) or "+" in each or "~" in each]
            found += [(selector, [(False, OPENS, "")]) for selector in closed]
    return found


def _at_rest(state: re.Match[str]) -> str:
    """What stands for a state in a selector, so that it matches before the click too."""
    stands_alone = state.string[: state.start()][-1:] in " >+~\n"
    return ("input" if state[0] == ":checked" else "*") * stands_alone


def _rules(rules: list[Any]) -> Iterator[Any]:
    """The rules that apply on a wide screen."""
    import tinycss2

    for rule in rules:
        if rule.type == "qualified-rule":
            yield rule
        elif getattr(rule, "lower_at_keyword", "") in ("media", "layer") and rule.content:
            applies = not _OTHER_MEDIA.search(tinycss2.serialize(rule.prelude))
            yield from _rules(tinycss2.parse_rule_list(rule.content)) if applies else ()


def _declarations(css: str | list[Any]) -> Iterator[tuple[bool, str, str]]:
    import tinycss2

    for one in tinycss2.parse_blocks_contents(css):
        if one.type == "declaration":
            name = one.lower_name.removesuffix("-line")
            if name in _PROPERTIES:
                yield one.important, name, tinycss2.serialize(one.value).strip().lower()
