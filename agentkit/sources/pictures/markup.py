"""The pictures that Office's DrawingML and HTML's `<img>` show."""

from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote

import xxhash

from agentkit.sources.common.builder import Builder
from agentkit.sources.common.packages import Element
from agentkit.sources.common.parsed import EmbeddedPicture, Parsed
from agentkit.sources.paged.layout import Box
from agentkit.sources.pictures.placing import alt_line, authors_alt_text, is_icon

# Gives the bytes of an image that a file holds, by its id or address, or None for one outside it.
Loader = Callable[[str], bytes | None]

_EMUS_A_POINT = 12_700
_POINTS_A_PIXEL = 72 / 96
# Shorter alt text most often names a logo or a button.
_FEWEST_ALT_WORDS = 3


def add_office_picture(
    builder: Builder, element: Element, load: Loader, box: Box | None = None
) -> None:
    """Add the picture of a `pic` or `imagedata` element, as it is cropped.

    Args:
        builder: The document so far.
        element: The picture's element.
        load: Gives the bytes of a related part.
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


def add_web_picture(builder: Builder, image: Element, load: Loader) -> None:
    """Add the picture of an `<img>` that the page holds, or the alt text of one it links to.

    A linked file is never opened. It is a document of its own, which may have other labels or be
    excluded.
    """
    sides = [image.get(name, "").removesuffix("px") for name in ("width", "height")]
    shown = [int(side[:9]) * _POINTS_A_PIXEL for side in sides if side.isdecimal()]
    if shown and is_icon(shown[0], shown[-1]):
        return
    address, alt_text = image.get("src", "").strip(), image.get("alt", "")
    data = load(address)
    if address.startswith("data:image/"):
        with suppress(ValueError):
            data = b64decode(unquote(address.partition(";base64,")[2]))
    if data:
        figure = next(image.iterancestors("figure"), image)
        caption = figure.xpath("normalize-space(.//figcaption)")
        builder.picture(data, alt_text=alt_text, caption=str(caption))
    elif ":" not in address and len(authors_alt_text(alt_text).split()) >= _FEWEST_ALT_WORDS:
        builder.paragraph(alt_line(authors_alt_text(alt_text)))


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


def _share(text: str) -> float:
    """In thousandths of a percent, or with a sign in Strict Open XML. A margin counts as none."""
    return max(float(text[:-1]) / 100 if text.endswith("%") else float(text) / 100_000, 0.0)
