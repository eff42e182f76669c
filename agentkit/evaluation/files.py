"""Writes text and JSON files atomically."""

import json
from pathlib import Path

from agentkit.common.files import replacing


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode(errors="replace"))


def write_json(path: Path, data: object) -> None:
    """Write strict JSON: NaN and infinity become null."""
    finite = json.loads(json.dumps(data), parse_constant=lambda _: None)
    write_text(path, json.dumps(finite, indent=1) + "\n")
