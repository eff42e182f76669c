"""Normalises include and exclude patterns that would match nothing under Git's rules."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from agentkit.errors import UsageError

# A backslash that escapes nothing, as in a Windows path.
_SEPARATOR = re.compile(r"(?<!\\)\\(?![\[\]?#! \\])")


def checked_patterns(name: str, given: object) -> list[str] | None:
    if given is None:
        return None
    patterns = [given] if isinstance(given, str) or not isinstance(given, Iterable) else [*given]
    if not all(isinstance(pattern, str | Path) for pattern in patterns):
        raise UsageError(f'`{name}` is a list of patterns such as ["*.pdf"], not {given!r}.')
    lines = (line for pattern in patterns for line in str(pattern).splitlines() if line.strip())
    return [_SEPARATOR.sub("/", line) for line in lines]


def as_meant(line: str, given: Path, root: Path) -> str:
    """A pattern within `root`, though it may start with that folder's path, or be a plain name."""
    sign, pattern = ("!", line[1:]) if line.startswith("!") else ("", line)
    typed = Path(os.path.expanduser(pattern))  # noqa: PTH111
    whole = Path(os.path.abspath(typed))  # noqa: PTH100
    pattern = pattern[1:] if pattern.startswith("./") else pattern
    if typed.is_absolute() or (len(typed.parts) > 1 and not os.path.lexists(root / typed.parts[0])):
        places = [(whole, given), (whole, root), (root.parent / typed, root)]
        for path, folder in places:
            # One that is typed from within the folder already means what it says.
            inside = not typed.is_absolute() and Path.cwd().is_relative_to(root)
            if folder in path.parents and not inside:
                pattern = f"/{path.relative_to(folder).as_posix()}" + "/" * pattern.endswith("/")
                break
    if os.path.lexists(root / pattern.lstrip("/")):
        pattern = re.sub(r"[\[\]]|^#", r"\\\g<0>", pattern)
    return sign + pattern
