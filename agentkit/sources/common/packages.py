"""ZIP archives of XML parts, as Office, OpenDocument and EPUB files are, within the limits."""

from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from lxml import etree

from agentkit.errors import SourceError
from agentkit.sources.common.limits import (
    MAX_FILE_BYTES,
    MAX_TEXT_BYTES,
    MAX_UNPACKED_BYTES,
    MEGABYTE,
    TOO_MUCH_TEXT,
)

Element = etree._Element

# How Office's old binary files begin, and its locked ones.
COMPOUND_FILE = b"\xd0\xcf\x11\xe0"


class Package(ZipFile):
    """Refuses a locked file, and one that would unpack past the limits."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            if file.read(4) == COMPOUND_FILE:
                raise SourceError("it is locked, or in an old Office format; save an unlocked copy")
        super().__init__(path)
        if fault := self._fault():
            self.close()
            raise SourceError(fault)

    def __contains__(self, name: str) -> bool:
        return name in self.NameToInfo

    def get(self, name: str) -> bytes | None:
        """A member of any size, such as a picture, or None if there is none of that name."""
        return self.read(name) if name in self else None

    def part(self, name: str) -> bytes:
        """A member that holds text, and must be there."""
        if name not in self:
            raise SourceError(f"it is damaged: its part {name} is missing")
        if self.getinfo(name).file_size > MAX_TEXT_BYTES:
            raise SourceError(TOO_MUCH_TEXT)
        return self.read(name)

    def root(self, name: str) -> Element:
        return parse_xml(self.part(name))

    def _fault(self) -> str | None:
        members = self.infolist()
        # zipfile cuts a member to its declared size, but first unpacks bzip2 and LZMA whole.
        if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in members):
            return "it is compressed in a way that Office files never are; save it again"
        markup = sum(member.file_size for member in members if "/media/" not in member.filename)
        total = sum(member.file_size for member in members)
        for size, limit in ((markup, MAX_UNPACKED_BYTES), (total, MAX_FILE_BYTES)):
            if size > limit:
                return f"it unpacks to more than the limit of {limit // MEGABYTE:,} MB"
        return None


def parse_xml(data: bytes) -> Element:
    """Nothing outside the file is read, and the parser's limits on depth and entities hold."""
    parser = etree.XMLParser(resolve_entities="internal", remove_comments=True, remove_pis=True)
    return etree.fromstring(data, parser)
