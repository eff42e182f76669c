"""Voyage's contextualised embeddings."""

from collections.abc import Mapping
from typing import Any, ClassVar

from agentkit.encoders.hosted.service import HostedEncoder, Limits, Model
from agentkit.encoders.parts import Task

_WIDTHS = (256, 512, 1024, 2048)


class VoyageEncoder(HostedEncoder):
    """Its replies give tokens but no cost, so `usage.dollars` is at list price."""

    provider = "voyage"
    models: ClassVar[Mapping[str, Model]] = {
        "voyage-context-4": Model(_WIDTHS, 1024, 0.12),
        "voyage-context-3": Model(_WIDTHS, 1024, 0.18),
    }
    limits = Limits(documents=1000, chunks=16_000, tokens=32_000)

    def _address(self, key: str) -> str:
        issued_by_mongodb = key.startswith("al-")
        return "https://ai.mongodb.com/v1" if issued_by_mongodb else "https://api.voyageai.com/v1"

    def _request(self, windows: list[list[str]], task: Task) -> tuple[str, dict[str, Any]]:
        return "/contextualizedembeddings", {
            "model": self.model,
            "inputs": windows,
            "input_type": task,
            "output_dimension": self.identity.width,
            "output_dtype": "int8",
            "encoding_format": "base64",
        }
