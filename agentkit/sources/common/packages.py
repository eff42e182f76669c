"""Files and parts of archives that are read whole, within the limit for text."""

from pathlib import Path
from zipfile import ZipFile

from lxml import etree

from agentkit.errors import SourceError
from agentkit.sources.common.limits import MAX_TEXT_BYTES, TOO_MUCH_TEXT

Element = etree._Element


def read_whole(path: Path) -> bytes:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise SourceError(TOO_MUCH_TEXT)
    return path.read_bytes()


def read_part(archive: ZipFile, name: str) -> bytes:
    try:
        size = archive.getinfo(name).file_size
    except KeyError:
        raise SourceError(f"it is damaged: its part {name} is missing") from None
    if size > MAX_TEXT_BYTES:
        raise SourceError(TOO_MUCH_TEXT)
    return archive.read(name)


def parse_xml(data: bytes) -> Element:
    """Nothing outside the file is read, and the parser's limits on depth and entities hold."""
    parser = etree.XMLParser(resolve_entities="internal", remove_comments=True, remove_pis=True)
    return etree.fromstring(data, parser)
