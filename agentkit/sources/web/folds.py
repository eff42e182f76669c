"""The parts of a page that are hidden only until a click: accordions, tabs and the like."""

import re

from lxml import etree

from agentkit.sources.web.elements import BLOCKS, Element

_PANEL = re.compile(r"accordi[oa]n|collaps|\btab(?:s|bed)?(?:[-_]*(?:pane|content|body)|$)", re.I)
# The attributes by which a control names the element that it opens.
_TARGETS = ("aria-controls", "data-target", "data-bs-target", "popovertarget", "href", "onclick")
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
    panels = root.xpath("//*[@role='tabpanel' or contains(@class, 'tab-pane')]")
    controls = _controls(root) if panels else {}
    by_id = {element.get("id"): element for element in root.iterfind(".//*[@id]") if panels}
    for panel in panels:
        tab = controls.get(panel.get("id", ""), by_id.get(panel.get("aria-labelledby")))
        if tab is not None and tab is not panel.getprevious() and tab not in panel.iter():
            name = etree.Element("p")
            name.text, name.tail, panel.text = "".join(tab.itertext()), panel.text, None
            panel.insert(0, name)


def _controls(root: Element) -> dict[str, Element]:
    """Each id that a control names, with that control."""
    found = {}
    for control in root.iter("*"):
        for name in filter(control.get, _TARGETS):
            target = control.get(name, "")
            is_bare = name in ("aria-controls", "popovertarget")
            for key in target.split() if is_bare else _TARGET_ID.findall(target):
                found.setdefault(key, control)
    return found


def _is_panel(element: Element) -> bool:
    if element.get("role") == "tabpanel" or element.get("hidden") == "until-found":
        return True
    if element.tag not in BLOCKS:
        return False
    before = next(element.itersiblings("*", preceding=True), element)
    opens = before.xpath("descendant-or-self::*[@aria-expanded or @onclick]")
    classes = f"{element.get('class', '')} {before.get('class', '')}".split()
    return bool(opens and before is not element) or any(map(_PANEL.search, classes))
