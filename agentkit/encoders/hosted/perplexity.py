"""Perplexity's API, where v1 and v2 differ in path and in body."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from agentkit.common.batching import batches
from agentkit.encoders.contextual import BANDS
from agentkit.encoders.hosted.service import HostedEncoder, Limits, Model
from agentkit.encoders.parts import Task, checked, page_sized
from agentkit.errors import ServiceError
from agentkit.scoring.maxsim import Vectors

if TYPE_CHECKING:
    from PIL.Image import Image

# The tokens that an image of `MAX_PIXELS` makes.
IMAGE_TOKENS = 1_800
MAX_IMAGES, MAX_IMAGE_BYTES = 96, 20_000_000


class PerplexityEncoder(HostedEncoder):
    """The v1 models, which read a query as a document of one chunk."""

    provider = "perplexity"
    models: ClassVar[Mapping[str, Model]] = {
        "pplx-embed-context-v1-0.6b": Model(range(128, 1025), 1024, 0.008),
        "pplx-embed-context-v1-4b": Model(range(128, 2561), 2560, 0.05),
    }
    # No request may exceed a second's allowance, which at the lowest tier is 415 chunks.
    limits = Limits(documents=512, chunks=400, tokens=120_000)
    markers = ("<|chunk_sep|>", "<|endoftext|>", "<|image_pad|>", "<|video_pad|>")

    def _address(self, key: str) -> str:
        return "https://api.perplexity.ai"

    def _request(self, windows: list[list[str]], task: Task) -> tuple[str, dict[str, Any]]:
        return "/v1/contextualizedembeddings", self._body(windows)

    def _body(self, inputs: Sequence[Any], **fields: Any) -> dict[str, Any]:
        return {
            "model": self.model,
            "input": inputs,
            "dimensions": self.identity.width,
            "encoding_format": "base64_int8",
            **fields,
        }


class PerplexityBandEncoder(PerplexityEncoder):
    """The v2 models, which also read pages."""

    models: ClassVar[Mapping[str, Model]] = {
        "pplx-embed-v2-context-0.6b": Model((1024,), 1024, 0.02, "pplx-embed-v2-context"),
        "pplx-embed-v2-context-9b": Model((1024, 2048), 2048, 0.12, "pplx-embed-v2-context"),
    }

    def _request(self, windows: list[list[str]], task: Task) -> tuple[str, dict[str, Any]]:
        inputs = windows if task == "document" else [query for (query,) in windows]
        return "/v1/embeddings", self._body(inputs, input_type=task)

    def encode_images(self, images: Sequence["Image"]) -> list[Vectors]:
        """For each image, a row for each horizontal band; a small image has fewer."""
        most = min(MAX_IMAGES, self.limits.chunks // BANDS, self.limits.tokens // IMAGE_TOKENS)
        bands: list[Vectors] = []
        for uris in batches(map(_data_uri, images), (len, MAX_IMAGE_BYTES), count=max(most, 1)):
            inputs = [{"type": "image", "image": uri} for uri in uris]
            body = self._body(inputs, input_type="document", num_chunks=BANDS)
            bands += self._send("/v1/embeddings", body)
        if len(bands) != len(images):
            raise ServiceError(
                f"{self.identity.name} encoded {len(bands)} of {len(images)} images."
            )
        return checked(bands, list(map(len, bands)), self.identity)


def _data_uri(image: "Image") -> str:
    data = io.BytesIO()
    page_sized(image).save(data, "JPEG", quality=90)
    return "data:image/jpeg;base64," + base64.b64encode(data.getvalue()).decode()
