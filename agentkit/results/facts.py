"""What is known of a document besides its labels, under names that no label can have."""

import math
from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime
from itertools import islice
from pathlib import PurePath, PurePosixPath
from typing import Any

from agentkit.results.documents import DocumentInfo

FOLDER, TYPE, MODIFIED, PAGED = "file:folder", "file:type", "file:modified", "file:paged"
SENDER, RECIPIENTS, SENT, SUBJECT = "mail:from", "mail:to", "mail:date", "mail:subject"
FIXED_FACTS = (FOLDER, TYPE, MODIFIED, PAGED, SENDER, RECIPIENTS, SENT, SUBJECT)
DATES = (MODIFIED, SENT)
CASELESS = (TYPE, SENDER, RECIPIENTS)
FRONT_MATTER = "front:"

MAX_FACT_VALUES = 200
MAX_FACT_LENGTH = 500
_MAX_DEPTH = 4
# YAML's aliases can spell billions of values in a few lines.
_MAX_VISITED = 10_000


def is_fact(key: object) -> bool:
    """Whether a filter on `key` reads a document's facts, and not its metadata."""
    return isinstance(key, str) and key.startswith(("file:", "mail:", FRONT_MATTER))


def facts_of(info: DocumentInfo) -> dict[str, Any]:
    """The stored facts, and those that follow from the rest of the description."""
    found: dict[str, Any] = {PAGED: info.pages > 0}
    if info.path is not None:
        path = PurePath(info.path)
        found[TYPE] = path.suffix.lower().removeprefix(".")
        found[FOLDER] = _folders(info.root, info.path)
        if len(stamp := info.stamp.split()) == 4:  # Older indexes have the time only there.
            found[MODIFIED] = modified(int(stamp[1]) / 1e9)
    return found | dict(info.facts)


def spelled(key: str, value: str) -> str:
    """A value as the fact would hold it, so that ".PDF" and "reports/" are found."""
    if key == TYPE:
        return value.lower().removeprefix(".")
    if key == FOLDER:
        return value.removeprefix("./").strip("/")
    return value.lower() if key in CASELESS else value


def modified(seconds: float) -> str:
    """A file's time in this machine's zone, so that its day is the one that its owner sees."""
    try:
        moment = datetime.fromtimestamp(seconds, UTC).astimezone()
    except (OSError, OverflowError, ValueError):
        moment = datetime.fromtimestamp(0, UTC)
    return moment.isoformat(timespec="seconds")


def front_facts(front_matter: Mapping[Any, Any]) -> dict[str, list[Any]]:
    """Nested keys are joined by dots. Long texts, and values past the limit, are left out."""
    leaves = (
        (key, value.isoformat() if isinstance(value, date) else value)
        for key, value in islice(_visit(front_matter, ""), _MAX_VISITED)
        if isinstance(value, date | int)
        or (isinstance(value, float) and math.isfinite(value))
        or (isinstance(value, str) and len(value) <= MAX_FACT_LENGTH)
    )
    found: dict[str, list[Any]] = {}
    for key, value in islice(leaves, MAX_FACT_VALUES):
        found.setdefault(FRONT_MATTER + key[:MAX_FACT_LENGTH], []).append(value)
    return found


def _visit(value: Any, key: str, depth: int = 0) -> Iterator[tuple[str, Any]]:
    yield key, value
    if depth < _MAX_DEPTH and isinstance(value, Mapping):
        for name, item in value.items():
            yield from _visit(item, f"{key}.{name}" if key else str(name), depth + 1)
    elif depth < _MAX_DEPTH and isinstance(value, list | tuple):
        for item in value:
            yield from _visit(item, key, depth + 1)


def _folders(root: str, path: str) -> list[str]:
    """Each folder between the source and the file, whichever system wrote the paths."""
    within = path.removeprefix(root) if path.startswith(root) else ""
    if not root.startswith("/"):
        within = within.replace("\\", "/")
    return [str(folder) for folder in PurePosixPath(within.lstrip("/")).parents[:-1]]
