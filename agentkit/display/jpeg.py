"""A picture in the form that a chat model or a web page takes."""

import base64
import io

from PIL.Image import Image

# Providers scale larger images down to about this size themselves.
MAX_IMAGE_PIXELS = 1_150_000
MAX_IMAGE_SIDE = 2_000


def small_jpeg(image: Image) -> str:
    """The image in base64, shrunk to the size limits."""
    scale = (MAX_IMAGE_PIXELS / (image.width * image.height)) ** 0.5
    side = min(MAX_IMAGE_SIDE, int(max(image.size) * scale) - 1)
    small = image.convert("RGB")
    small.thumbnail((side, side))
    encoded = io.BytesIO()
    small.save(encoded, "JPEG", quality=85)
    return base64.b64encode(encoded.getvalue()).decode()
