"""The parts of a page that are hidden only until a click: accordions, tabs and the like."""

import re
from itertools import islice, zip_longest

from lxml import etree

from agentkit.sources.common.packages import Element
from agentkit.sources.web.elements import BLOCKS, HEADINGS

_PANEL = re.compile(
    r"accordi[oa]n|collaps|expand(?:er|able)|faq|answer|spoiler|toggle"
    r"|\btab(?:s|bed)?(?:[-_]*(?:pane|content|body)|$)",
    re.IGNORECASE,
)
# The attributes by which a control names the element that it opens.
_TARGETS = etree.XPath(
    "descendant::*/@aria-controls | descendant::*/@popovertarget | descendant::*/@onclick"
    " | descendant::*/@href[starts-with(., '#') or starts-with(., 'javascript:')]"
    " | descendant::*/@*[starts-with(name(), 'data-')]"
    "[contains(name(), 'target') or contains(name(), 'tab')]"
)
_TAB_CLASSES = ("tab-pane", "tabbed-block")
_TABS_ABOVE = etree.XPath(
    "(. | ..)/preceding-sibling::*[1]/descendant::*"
    "[@role = 'tab' or self::label and contains(../@class, 'tab')]"
)
_OPENS_THE_NEXT = etree.XPath(
    "self::summary | (. | *)[@aria-expanded][not(@aria-controls)]"
    " | (self::h2 | self::h3 | self::h4 | self::dt)/button"
)
_CONTROLS = ("button", "label", "a", "dt", *HEADINGS)
_TARGET_ID = re.compile(r"""(?:^#|['"]#?)([\w-]+)(?:$|['"])""")
# Alpine and Vue show an element while the condition in one of these holds.
_CONDITIONS = ("x-show", "x-collapse", "v-show")
# A script shows these at its own choice, or they only repeat the navigation.
_NOT_CONTENT = ("alert", "status", "menu", "listbox", "navigation")


def folded(root: Element, hidden: set[Element]) -> set[Element]:
    """Those of the hidden elements that a reader can open."""
    content = {element for element in hidden if element.get("role") not in _NOT_CONTENT}
    found = set(filter(_is_panel, content))
    named = {one: _names(one) for one in content - found}
    controls = _controls(root) if any(named.values()) else {}
    return found | {one for one, names in named.items() if not controls.keys().isdisjoint(names)}


def name_tabs(root: Element, classes: set[str]) -> None:
    """Opens each tab's panel with the tab's name, which otherwise stands far above it."""
    path = "/descendant::*/@role[. = 'tabpanel']/.."
    for style in _TAB_CLASSES:
        if style in " ".join(classes):
            path += f" | /descendant::*/@class[contains(., '{style}')]/.."
    if not (panels := root.xpath(path)):
        return
    controls, by_id = _controls(root), {one.get("id"): one for one in root.iterfind(".//*[@id]")}
    groups: dict[Element | None, list[Element]] = {}
    for panel in panels:
        groups.setdefault(panel.getparent(), []).append(panel)
    for group in groups.values():
        # Where no id links them, tabs and panels pair off in order.
        in_order = tabs if len(tabs := _TABS_ABOVE(group[0])) == len(group) else []
        for panel, tab in zip_longest(group, in_order):
            tab = controls.get(panel.get("id", ""), by_id.get(panel.get("aria-labelledby"), tab))
            if tab is not None and tab is not panel.getprevious() and tab not in panel.iter():
                name = etree.Element("p")
                name.text, name.tail, panel.text = "".join(tab.itertext()), panel.text, None
                panel.insert(0, name)
                tab.tail = tab.tail or " "
    # These radio buttons only hold which tab is open.
    for switch in root.xpath("//input[../@class[contains(., 'tabbed')]]"):
        switch.set("type", "hidden")


def _names(element: Element) -> list[str]:
    """Its id, and its classes after a full stop each, as a selector would name them."""
    return element.get("id", "").split() + [f".{one}" for one in element.get("class", "").split()]


def _controls(root: Element) -> dict[str, Element]:
    """Each id or class that a control names, with that control."""
    found: dict[str, Element] = {}
    for target in _TARGETS(root):
        is_bare = target.attrname not in ("href", "onclick")
        for key in target.replace("#", "").split() if is_bare else _TARGET_ID.findall(target):
            found.setdefault(key, target.getparent())
    return found


def _is_panel(element: Element) -> bool:
    if element.get("role") in ("tabpanel", "region") or element.get("hidden") == "until-found":
        return True
    if element.tag not in BLOCKS:
        return False
    if any(map(element.get, _CONDITIONS)) or element.get("data-state") == "closed":
        return True
    classes = element.get("class", "").split()
    for before in islice(element.itersiblings("*", preceding=True), 1):
        if before.get("onclick") or _OPENS_THE_NEXT(before) or _is_sole_answer(element, before):
            return True
        classes += before.get("class", "").split() if before.tag in _CONTROLS else []
    return any(map(_PANEL.search, classes))


def _is_sole_answer(element: Element, before: Element) -> bool:
    """Whether it follows a question or an accordion's title that would otherwise stand alone."""
    after = next(element.itersiblings("*"), None)
    alike = after is None or (after.tag, after.get("class")) == (before.tag, before.get("class"))
    if not alike or (element.tail or "").strip():
        return False
    title, following = ("" if one is None else _words(one) for one in (before, after))
    if title.endswith(("?", "？")):
        return before.tag != "p" or not following or following.endswith(("?", "？"))
    around = " ".join(one.get("class", "") for one in islice(element.iterancestors(), 2))
    is_title = before.tag in _CONTROLS or re.search("title|head|question", before.get("class", ""))
    return bool(is_title and _PANEL.search(around))


def _words(element: Element) -> str:
    """Its text, less the sign at its end that shows whether it is open."""
    return "".join(element.itertext()).rstrip(" \t\n+-›»▼▾▶⌄")
