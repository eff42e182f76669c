"""The parts of an Office file, and a count of those that hold text and were never read."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from agentkit.errors import SourceError
from agentkit.sources.common.packages import Element, Package, parse_xml
from agentkit.sources.common.unseen import COMMENT, EMBEDDED

_NAMESPACES = {
    "a": "drawingml/2006/main",
    "c": "drawingml/2006/chart",
    "dgm": "drawingml/2006/diagram",
    "m": "officeDocument/2006/math",
    "mc": "markup-compatibility/2006",
    "p": "presentationml/2006/main",
    "pic": "drawingml/2006/picture",
    "r": "officeDocument/2006/relationships",
    "w": "wordprocessingml/2006/main",
}
# Strict Open XML has other names for the same namespaces.
_STRICT = re.compile(rb"""(?<==["'])http://purl\.oclc\.org/ooxml/(\w+)/""")
_USUAL = rb"http://schemas.openxmlformats.org/\1/2006/"
# By the last word of their relationship's type: the parts that every reader reads, and those that
# hold only templates, or a second copy of other text.
_ACCOUNTED_FOR = frozenset(
    "officeDocument footnotes endnotes header footer slide notesSlide worksheet sharedStrings "  # noqa: SIM905
    "slideLayout slideMaster notesMaster handoutMaster glossaryDocument diagramDrawing theme "
    "styles stylesWithEffects numbering customXml externalLink threadedComment".split()
)
_EMBEDDED = ("package", "oleObject", "aFChunk")
_NAMES = {"chart": "chart", "chartEx": "chart", "diagramData": "diagram"}
_TEXT = re.compile(rb"<(?:\w+:)?(?:t|text|v)(?: [^<>]*)?>\s*[^<\s]")
_COMMENT = re.compile(rb"<(?:\w+:)?(?:comment|cm)[ >]")


@cache
def qn(name: str) -> str:
    """A name such as "w:p" as lxml spells it."""
    prefix, _, local = name.partition(":")
    return f"{{http://schemas.openxmlformats.org/{_NAMESPACES[prefix]}}}{local}"


def is_on(value: str | None) -> bool:
    return value in ("1", "true", "on")


class Parts(Package):
    """An Office file, which remembers the parts that were asked for."""

    def __init__(self, path: Path) -> None:
        self.visited: set[str] = set()
        self.links = cache(self._links)
        super().__init__(path)

    def root(self, name: str) -> Element:
        self.visited.add(name)
        markup = self.part(name)
        return parse_xml(_STRICT.sub(_USUAL, markup) if b"purl.oclc.org" in markup else markup)

    def _links(self, part: str) -> dict[str, tuple[str, str]]:
        """By id, the kind and the name of each part to which one links. "" is the whole file."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        found = {}
        for link in self.root(listing) if listing in self else ():
            target = posixpath.normpath(posixpath.join("/", folder, link.get("Target", "")))[1:]
            if link.get("TargetMode") != "External":
                found[link.get("Id", "")] = link.get("Type", "").rpartition("/")[2], target
        return found

    def related(self, part: str, kind: str) -> list[str]:
        """The parts of one kind to which a part links, less any that are missing."""
        return [name for own, name in self.links(part).values() if own == kind and name in self]

    @property
    def main(self) -> str:
        """The part that is the document, the presentation or the workbook."""
        for name in self.related("", "officeDocument"):
            return name
        raise SourceError("it is a ZIP archive, but no Office file")

    def main_root(self, tag: str, description: str) -> Element:
        if (root := self.root(self.main)).tag != qn(tag):
            raise SourceError(f"it is not {description}; give it its own suffix")
        return root

    def linked(self, part: str, key: str) -> bytes | None:
        """The bytes, such as a picture's, to which a part links by this id."""
        return self.get(self.links(part).get(key, ("", ""))[1])

    def graphics(self, part: str, element: Element) -> Iterator[Element]:
        """The roots of the charts and SmartArt diagrams that an element of a part shows."""
        for graphic in element.iter("{*}chart", "{*}relIds"):
            for attribute, key in graphic.items():
                _, name = self.links(part).get(key, ("", ""))
                if attribute.endswith(("}id", "}dm")) and name in self:
                    yield self.root(name)

    def count_unread(self, left_out: Counter[str]) -> None:
        """Counts each part that holds text and was not visited, whatever its kind."""
        kinds: dict[str, str] = {}
        for listing in self.namelist():
            if listing.endswith(".rels") and "/slideLayouts/" not in listing:
                owner = listing.replace("_rels/", "").removesuffix(".rels")
                # A chart's embedded workbook only repeats its figures.
                copies = _EMBEDDED if "/charts/" in listing else ()
                kinds |= {n: kind for kind, n in self.links(owner).values() if kind not in copies}
        for name, kind in kinds.items():
            if name in self.visited or kind in _ACCOUNTED_FOR or name not in self:
                continue
            if kind in _EMBEDDED:
                left_out[EMBEDDED] += 1
            elif name.endswith(".xml") and _TEXT.search(data := self.read(name)):
                comments = len(_COMMENT.findall(data))
                left_out[COMMENT if comments else _NAMES.get(kind, "other part")] += comments or 1
