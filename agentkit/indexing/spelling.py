"""One name for each file, on file systems that ignore case or Unicode normalisation."""

import os
import unicodedata
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from agentkit.sources.folders import folded


def as_on_disk(path: Path, listing: Callable[[Path], Collection[str]] = os.listdir) -> Path:
    """An absolute path, spelled as a walk of its folders would give it."""
    found = Path(path.anchor)
    for name in path.parts[1:]:
        with suppress(OSError):
            if _ignores_case(found, name) and name not in (names := listing(found)):
                name = next((each for each in names if folded(each) == folded(name)), name)
        found /= name
    return found


def _ignores_case(folder: Path, name: str) -> bool:
    """Whether another spelling resolves too. If not, the folder need not be listed."""
    others = {name.swapcase(), *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))}
    found = (os.path.lexists(folder / other) for other in others - {name})
    return any(found) and os.path.lexists(folder / name)
