"""EPUB: an archive of XHTML chapters, read in the order of its spine."""

import posixpath
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from agentkit.errors import SourceError
from agentkit.sources.common.builder import Builder
from agentkit.sources.common.limits import MAX_SENTENCE
from agentkit.sources.common.packages import Package
from agentkit.sources.common.parsed import Options, Parsed
from agentkit.sources.common.titles import is_boilerplate
from agentkit.sources.web import html

_ENCRYPTION = "META-INF/encryption.xml"
# A book's own style sheets say what is hidden or struck out. They are small.
_MAX_STYLE_BYTES = 200_000
_EMPTY = "area|base|br|col|embed|hr|img|input|link|meta|param|source|track|wbr"
# XML may close any element in its opening tag, and HTML would leave it open.
_SELF_CLOSED = re.compile(rf"<(?!(?:{_EMPTY})\b)([\w:]+)((?:\s[^<>]*)?)/>")
# A cover or a plate is often an image in an SVG frame, which only scales it.
_FRAMED_IMAGE = re.compile(r"""<svg\b[^<>]*>\s*<image\b[^<>]*?href=(["'][^<>]*?["'])[^<>]*>""")
_STYLE_SHEET = re.compile(r"""<link\b[^<>]*?href=["']([^"'<>]+\.css)["'][^<>]*>""")


def read(path: Path, options: Options) -> Parsed:
    builder = Builder()
    with Package(path) as archive:
        container = archive.root("META-INF/container.xml")
        name = next((each.get("full-path", "") for each in container.iter("{*}rootfile")), "")
        package = archive.root(name)
        items = {item.get("id"): item for item in package.iter("{*}item")}
        spine = [items.get(each.get("idref")) for each in package.iter("{*}itemref")]
        chapters = dict.fromkeys(
            _resolved(name, item.get("href", ""))
            for item in spine
            if item is not None and "html" in item.get("media-type", "")
        )
        if not _encrypted(archive).isdisjoint(chapters):
            raise SourceError("it is protected by DRM, and only its seller's program can open it")
        for chapter in chapters:
            html.write(builder, _page(archive, chapter), partial(_image, archive, chapter))
    parsed = builder.finish()
    # The first heading is that of a chapter.
    title = " ".join((package.findtext(".//{*}title") or "").split())[:MAX_SENTENCE]
    return replace(parsed, title=parsed.title if is_boilerplate(title) else title or parsed.title)


def _page(archive: Package, name: str) -> str:
    def styles(link: re.Match[str]) -> str:
        sheet = archive.NameToInfo.get(_resolved(name, link[1]))
        if sheet is None or sheet.file_size > _MAX_STYLE_BYTES:
            return ""
        return f"<style>{archive.read(sheet).decode(errors='replace')}</style>"

    data = archive.part(name)
    wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))  # EPUB allows only UTF-8 and UTF-16.
    markup = _SELF_CLOSED.sub(r"<\1\2></\1>", data.decode("utf-16" if wide else "utf-8-sig"))
    return _STYLE_SHEET.sub(styles, _FRAMED_IMAGE.sub(r"<img src=\1><svg>", markup), count=8)


def _image(archive: Package, chapter: str, address: str) -> bytes | None:
    return archive.get(_resolved(chapter, address))


def _encrypted(archive: Package) -> set[str]:
    """Books without DRM list their fonts here."""
    if _ENCRYPTION not in archive:
        return set()
    listed = archive.root(_ENCRYPTION).iter("{*}CipherReference")
    return {unquote(each.get("URI", "")) for each in listed}


def _resolved(base: str, link: str) -> str:
    target = unquote(link.partition("#")[0])
    return posixpath.normpath(posixpath.join(posixpath.dirname(base), target))
