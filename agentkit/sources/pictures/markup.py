"""The pictures that Office's DrawingML and HTML's `<img>` show."""

import re
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

import xxhash
from lxml import etree

from agentkit.errors import SourceError
from agentkit.sources.common.builder import Builder
from agentkit.sources.common.packages import Element, read_whole
from agentkit.sources.common.parsed import EmbeddedPicture, Parsed
from agentkit.sources.paged.layout import Box
from agentkit.sources.pictures.placing import is_icon

_EMUS_A_POINT = 12_700
_POINTS_A_PIXEL = 72 / 96
_PICTURE_FOLDERS = re.compile(
    r"\.|(?:[^/]+[_.]files|_?images?|img|figures|media|assets|attachments)(?:/.*)?", re.IGNORECASE
)
_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif", ".bmp", ".tif", ".tiff")


def add_office_picture(
    builder: Builder, element: Element, load: Callable[[str], bytes | None], box: Box | None = None
) -> None:
    """Add the picture of a `pic` or `imagedata` element, as it is cropped.

    Args:
        builder: The document so far.
        element: The picture's element.
        load: Gives the bytes of a related part by its id, or None for a link to outside.
        box: Its place on its slide.
    """
    source = next(element.iter("{*}blip"), element)
    link = next((value for name, value in source.items() if name.endswith(("}embed", "}id"))), "")
    # Word describes a picture in the frame around it.
    frames = element.iterancestors("{*}inline", "{*}anchor")
    about = [
        *(each for frame in frames for each in frame.iter("{*}docPr")),
        *element.iter("{*}cNvPr"),
    ]
    size = element.find(".//{*}xfrm/{*}ext")
    sides = [] if size is None else [int(size.get(n, 0)) / _EMUS_A_POINT for n in ("cx", "cy")]
    hidden = any(each.get("hidden") in ("1", "true") for each in about)
    if hidden or (sides and all(sides) and is_icon(*sides)) or not (data := load(link)):
        return
    cut = next(element.iter("{*}srcRect"), None)
    shares = [_share("0" if cut is None else cut.get(side, "0")) for side in "ltrb"]
    crop = shares[0], shares[1], 1 - shares[2], 1 - shares[3]
    if crop[0] < crop[2] and crop[1] < crop[3]:
        alt_text = next(filter(None, (each.get("descr") for each in about)), "")
        builder.picture(data, alt_text=alt_text, crop=crop, box=box)


def add_web_picture(
    builder: Builder, image: Element, folder: Path | None, data: bytes = b""
) -> None:
    """Add the picture of an `<img>`, if the page holds it or it lies beside it in `folder`."""
    sides = [image.get(name, "").removesuffix("px") for name in ("width", "height")]
    shown = [int(side[:9]) * _POINTS_A_PIXEL for side in sides if side.isdecimal()]
    if shown and is_icon(shown[0], shown[-1]):
        return
    with suppress(OSError, ValueError, SourceError):
        figure = next(image.iterancestors("figure"), image)
        caption = figure.xpath("normalize-space(.//figcaption)")
        if data := data or _linked_bytes(image.get("src", "").strip(), folder):
            builder.picture(data, alt_text=image.get("alt", ""), caption=str(caption))


def mail_picture(data: bytes, content_id: str, markup: str) -> Parsed:
    """An image that a message's HTML shows by its id, as a part of the message without text."""
    builder = Builder()
    page = etree.HTML(markup.encode(errors="replace"), etree.HTMLParser(encoding="utf-8"))
    for image in () if page is None else page.iter("img"):
        if image.get("src") == f"cid:{content_id}":
            add_web_picture(builder, image, None, data)
    return builder.finish()


def within_attachment(parsed: Parsed, data: bytes) -> Parsed:
    """An attached PDF or image is no file on disk, so its pictures are drawn from its bytes."""
    embedded, pictures = dict(parsed.embedded), []
    name = xxhash.xxh3_64_hexdigest(data)
    for picture in parsed.pictures:
        if (digest := picture.digest) not in embedded:
            digest = f"{name}{digest or picture.page}"
            embedded[digest] = EmbeddedPicture(data, picture.page or 1, picture.box)
        pictures.append(replace(picture, digest=digest))
    return replace(parsed, pictures=tuple(pictures), embedded=embedded)


def _linked_bytes(address: str, folder: Path | None) -> bytes:
    if address.startswith("data:image/"):
        return b64decode(unquote(address.partition(";base64,")[2]))
    link = urlsplit(address)
    if folder is None or link.scheme or link.netloc:
        return b""
    path = (folder / unquote(link.path)).resolve()
    # Any other subfolder may have labels of its own, or be excluded.
    inside = (
        _PICTURE_FOLDERS.fullmatch(path.parent.relative_to(folder.resolve()).as_posix())
        and path.suffix.lower() in _SUFFIXES
    )
    return read_whole(path) if inside and path.is_file() else b""


def _share(text: str) -> float:
    """In thousandths of a percent, or with a sign in Strict Open XML. A margin counts as none."""
    return max(float(text[:-1]) / 100 if text.endswith("%") else float(text) / 100_000, 0.0)
