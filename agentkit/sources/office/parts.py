"""The parts of an Office file, and a count of those that hold text and were never read."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from zipfile import ZipFile

from agentkit.errors import SourceError
from agentkit.sources.common.archives import transitional
from agentkit.sources.common.packages import Element, parse_xml, read_part
from agentkit.sources.common.unseen import COMMENT, EMBEDDED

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


class Parts:
    """An Office file's archive, which remembers the parts that were asked for."""

    def __init__(self, archive: ZipFile) -> None:
        self.archive = archive
        self.visited: set[str] = set()
        self.links = cache(self._links)

    def root(self, part: str) -> Element:
        self.visited.add(part)
        return parse_xml(transitional(read_part(self.archive, part)))

    def _links(self, part: str) -> dict[str, tuple[str, str]]:
        """By id, the kind and the name of each part to which one links. "" is the whole file."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        found = {}
        for link in self.root(listing) if listing in self.archive.NameToInfo else ():
            target = posixpath.normpath(posixpath.join("/", folder, link.get("Target", "")))[1:]
            if link.get("TargetMode") != "External":
                found[link.get("Id", "")] = link.get("Type", "").rpartition("/")[2], target
        return found

    def related(self, part: str, *kinds: str) -> dict[str, str]:
        """By id, the parts of these kinds to which one links."""
        return {key: name for key, (kind, name) in self.links(part).items() if kind in kinds}

    @property
    def main(self) -> str:
        """The part that is the document, the presentation or the workbook."""
        for name in self.related("", "officeDocument").values():
            return name
        raise SourceError("it is a ZIP archive, but no Office file")

    def linked(self, part: str, key: str) -> bytes | None:
        """The bytes, such as a picture's, to which a part links by this id."""
        _, name = self.links(part).get(key, ("", ""))
        return self.archive.read(name) if name in self.archive.NameToInfo else None

    def graphics(self, part: str, element: Element) -> Iterator[Element]:
        """The roots of the charts and SmartArt diagrams that an element of a part shows."""
        for graphic in element.iter("{*}chart", "{*}relIds"):
            for attribute, key in graphic.items():
                _, name = self.links(part).get(key, ("", ""))
                if attribute.endswith(("}id", "}dm")) and name in self.archive.NameToInfo:
                    yield self.root(name)

    def count_unread(self, left_out: Counter[str]) -> None:
        """Counts each part that holds text and was not visited, whatever its kind."""
        kinds: dict[str, str] = {}
        for listing in self.archive.namelist():
            if listing.endswith(".rels") and "/slideLayouts/" not in listing:
                owner = listing.replace("_rels/", "").removesuffix(".rels")
                # A chart's embedded workbook only repeats its figures.
                copies = _EMBEDDED if "/charts/" in listing else ()
                kinds |= {n: kind for kind, n in self.links(owner).values() if kind not in copies}
        for name, kind in kinds.items():
            if (
                name in self.visited
                or kind in _ACCOUNTED_FOR
                or name not in self.archive.NameToInfo
            ):
                continue
            if kind in _EMBEDDED:
                left_out[EMBEDDED] += 1
            elif name.endswith(".xml") and _TEXT.search(data := self.archive.read(name)):
                comments = len(_COMMENT.findall(data))
                left_out[COMMENT if comments else _NAMES.get(kind, "other part")] += comments or 1
