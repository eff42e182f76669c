"""The parts of a page that are hidden only until a click: accordions, tabs and the like."""

import re
from itertools import islice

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
    "//@aria-controls | //@data-target | //@data-bs-target | //@popovertarget | //@onclick"
    " | //@href[starts-with(., '#') or starts-with(., 'javascript:')]"
)
_TAB_PANELS = etree.XPath("//@role[. = 'tabpanel']/.. | //@class[contains(., 'tab-pane')]/..")
_OPENS_THE_NEXT = etree.XPath("(. | *)[@aria-expanded][not(@aria-controls)]")
_CONTROLS = ("button", "label", "a", "dt", *HEADINGS)
_TARGET_ID = re.compile(r"""(?:^#|['"]#?)([\w-]+)(?:$|['"])""")
# A script shows these at its own choice, or they only repeat the navigation.
_NOT_CONTENT = ("alert", "status", "menu", "listbox", "navigation")


def folded(root: Element, hidden: set[Element]) -> set[Element]:
    """Those of the hidden elements that a reader can open."""
    controls = _controls(root) if hidden else {}
    return {
        element
        for element in hidden
        if element.get("role") not in _NOT_CONTENT
        and (element.get("id") in controls or _is_panel(element))
    }


def name_tabs(root: Element) -> None:
    """Opens each tab's panel with the tab's name, which otherwise stands far above it."""
    if not (panels := _TAB_PANELS(root)):
        return
    controls, by_id = _controls(root), {one.get("id"): one for one in root.iterfind(".//*[@id]")}
    for panel in panels:
        tab = controls.get(panel.get("id", ""), by_id.get(panel.get("aria-labelledby")))
        if tab is not None and tab is not panel.getprevious() and tab not in panel.iter():
            name = etree.Element("p")
            name.text, name.tail, panel.text = "".join(tab.itertext()), panel.text, None
            panel.insert(0, name)


def _controls(root: Element) -> dict[str, Element]:
    """Each id that a control names, with that control."""
    found: dict[str, Element] = {}
    for target in _TARGETS(root):
        is_bare = target.attrname in ("aria-controls", "popovertarget")
        for key in target.split() if is_bare else _TARGET_ID.findall(target):
            found.setdefault(key, target.getparent())
    return found


def _is_panel(element: Element) -> bool:
    if element.get("role") in ("tabpanel", "region") or element.get("hidden") == "until-found":
        return True
    if element.tag not in BLOCKS:
        return False
    classes = element.get("class", "").split()
    for before in islice(element.itersiblings("*", preceding=True), 1):
        if before.get("onclick") or _OPENS_THE_NEXT(before):
            return True
        classes += before.get("class", "").split() if before.tag in _CONTROLS else []
    return any(map(_PANEL.search, classes))
