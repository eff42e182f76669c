"""Decodes image files, within the limits."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import IO

from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

from agentkit.errors import SourceError
from agentkit.sources.common.limits import MAX_IMAGE_PIXELS, MAX_PAGES, check_page_count

POINTS_A_PIXEL = 72 / 96
_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "GIF", "BMP")
_TOO_LARGE = f"it is over the limit of {MAX_IMAGE_PIXELS:,} pixels"


class DamagedPictureError(SourceError):
    """One picture cannot be decoded, though the file that holds it can be read."""


def stored_size(data: bytes) -> tuple[float, float]:
    """An image's size in points, from its header alone."""
    with decoding(), open_image(BytesIO(data)) as (image, _):
        _check_pixels(image)
        return image.width * POINTS_A_PIXEL, image.height * POINTS_A_PIXEL


@contextmanager
def decoding() -> Iterator[None]:
    """Raises whatever goes wrong as a `DamagedPictureError`."""
    try:
        yield
    except SourceError as error:
        raise DamagedPictureError(str(error)) from error
    except UnidentifiedImageError as error:
        raise DamagedPictureError("it is damaged, or a drawing such as EMF or SVG") from error
    except Exception as error:  # Each of Pillow's decoders has its own errors.
        raise DamagedPictureError(f"it is damaged: {error}") from error


@contextmanager
def open_image(path: Path | IO[bytes]) -> Iterator[tuple[Image.Image, int]]:
    """The image, of which only the header is read, and the number of its pages."""
    with _under_our_limit():
        image = Image.open(path, formats=_FORMATS)
    with image:
        # The further frames of other formats are animation or previews.
        frames = ImageSequence.Iterator(image) if image.format == "TIFF" else [image]
        # Not `n_frames`, whose time grows with the square of their number.
        count = sum(1 for _ in islice(frames, MAX_PAGES + 1))
        check_page_count(count)
        yield image, count


def _check_pixels(image: Image.Image) -> int:
    """The number of an image's pixels. Raises if it is over the limit."""
    if (pixels := image.width * image.height) > MAX_IMAGE_PIXELS:
        raise SourceError(_TOO_LARGE)
    return pixels


@contextmanager
def _under_our_limit() -> Iterator[None]:
    """Pillow has limits of its own: it warns below ours, and refuses a little above it."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            yield
    except Image.DecompressionBombError as error:
        raise SourceError(_TOO_LARGE) from error


@_under_our_limit()
def frame_of(image: Image.Image, number: int, max_pixels: int) -> Image.Image:
    """One page, upright, on white, in RGB and within `max_pixels`."""
    image.seek(number - 1)
    pixels = _check_pixels(image)
    frame = ImageOps.exif_transpose(image)
    if frame.mode.startswith("I"):  # 16 bits a sample, which `convert` would clip to white.
        frame = frame.convert("I").point(lambda value: value / 257).convert("L")
    if frame.has_transparency_data:
        frame = Image.alpha_composite(Image.new("RGBA", frame.size, "white"), frame.convert("RGBA"))
    frame = frame.convert("L" if frame.mode in ("1", "L") else "RGB")
    scale = (max_pixels / pixels) ** 0.5
    if scale < 1:
        width, height = (max(int(side * scale), 1) for side in frame.size)
        frame = frame.resize((width, height), reducing_gap=2.0)
    return frame.convert("RGB")
