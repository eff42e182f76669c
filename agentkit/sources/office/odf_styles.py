"""What an OpenDocument file's styles say: what is not shown, what is raised, how lists count."""

from collections.abc import Iterator
from functools import cache

from agentkit.sources.common.markers import format_number
from agentkit.sources.common.packages import Element

_LEVELS = 10


def local(name: object) -> str:
    """A tag or an attribute's name without its namespace, which nothing here depends on."""
    return str(name).rpartition("}")[2]


def attributes(element: Element) -> dict[str, str]:
    return {local(name): value for name, value in element.items()}


def whole(given: dict[str, str], name: str, default: int = 1) -> int:
    value = given.get(name, "")
    return int(value[:9]) if value.isdecimal() else default


class OdfStyles:
    def __init__(self, *roots: Element) -> None:
        self._styles = {attributes(s).get("name"): s for r in roots for s in r.iter("{*}style")}
        self._lists = {attributes(s).get("name"): s for r in roots for s in r.iter("{*}list-style")}
        self._lists[""] = next((s for r in roots for s in r.iter("{*}outline-style")), roots[0])
        self._counts: dict[str, list[int]] = {}
        self.properties = cache(self._properties)

    def _properties(self, name: str | None) -> dict[str, str]:
        """With what it inherits. "title" is there if the style stems from that of titles."""
        found: dict[str, str] = {}
        for style in self._lineage(name):
            for group in style:
                found = attributes(group) | found
            if attributes(style).get("name") == "Title":
                found["title"] = ""
        return found

    def restart(self, counter: str, level: int) -> None:
        counts = self._counts.setdefault(counter, [0] * _LEVELS)
        counts[level:] = [0] * (_LEVELS - level)

    def next_label(self, style: str, level: int, start: int = 0) -> str:
        """The mark of the next item at a level, from 0. The style "" numbers the headings."""
        level = min(level, _LEVELS - 1)
        levels = {
            whole(attributes(each), "level") - 1: attributes(each)
            for each in self._lists.get(style, ())
            if "level-style" in local(each.tag)
        }
        own = levels.get(level, {})
        self.restart(style, level + 1)
        counts = self._counts[style]
        counts[level] = start or (counts[level] + 1 if counts[level] else whole(own, "start-value"))
        if not own.get("num-format"):
            return "" if "num-format" in own or not style else "-"
        shown = range(max(level + 1 - whole(own, "display-levels"), 0), level + 1)
        numbers = (
            format_number(counts[at] or 1, form)
            for at in shown
            if (form := levels.get(at, {}).get("num-format"))
        )
        return own.get("num-prefix", "") + ".".join(numbers) + own.get("num-suffix", "")

    def _lineage(self, name: str | None) -> Iterator[Element]:
        for _ in range(20):  # Styles may name each other in a circle.
            if name is None or (style := self._styles.get(name)) is None:
                return
            yield style
            name = attributes(style).get("parent-style-name")
