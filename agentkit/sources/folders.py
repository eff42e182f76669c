"""The files of a folder that are to be indexed."""

import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from agentkit.errors import SourceError, UsageError
from agentkit.sources.formats import IMAGES, file_type, is_optional, is_supported

LINKS_OUTSIDE, EXCLUDED, ICONS = "links out of the folder", "excluded", "icon-sized pictures"
ICON_PIXELS = 256
_ICON_BYTES = 500_000
# Dot files, and the lock files that Office leaves beside open documents.
_HIDDEN = (".", "~$")
_UNCOUNTED = "hidden"
_DEPENDENCIES = {"node_modules", "bower_components", "__pycache__", "site-packages", "venv"}
# What a virtual environment or a cache holds, whatever it is called.
_TOOL_MARKS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
# People keep documents under these names too, so they count only beside a project's manifest.
_BUILDS = {"build", "dist", "target", "vendor"}
_MANIFESTS = (
    *("package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "pom.xml"),
    *("build.gradle", "CMakeLists.txt", "composer.json", "Gemfile"),
)


class FileChoice:
    """What `include` and `exclude` take from a folder. Patterns ignore letter case."""

    def __init__(self, include: Sequence[str] = (), exclude: Sequence[str] = ()) -> None:
        include, exclude = [*map(folded, include)], [*map(folded, exclude)]
        self._included = _matcher(include) if include else lambda name: True
        self._excluded = _matcher(exclude) if exclude else lambda name: False
        asked = [pattern for pattern in include if not pattern.startswith("!")]
        # `*` and `notes/` name no type of file, so they must not bring in those that hold secrets.
        self._naming = [
            (last, _matcher([pattern]))
            for pattern in asked
            if (last := pattern.strip().rpartition("/")[2]).strip("*.")
        ]
        asked += [pattern[1:] for pattern in exclude if pattern.startswith("!")]
        self._spelled_out = {part for pattern in asked for part in pattern.strip().split("/")}

    def skip_reason(self, path: Path, name: str, *, folder: bool) -> str | None:
        """Why one entry is left out, if it is. `name` is its path within the source."""
        name, own = folded(name), folded(path.name)
        if own.startswith(_HIDDEN) and own not in self._spelled_out:
            return _UNCOUNTED
        if self._excluded(f"{name}/" if folder else name):
            return EXCLUDED
        if folder:
            return f"{path.name}/" if own not in self._spelled_out and _is_generated(path) else None
        if not self._included(name):
            return EXCLUDED
        named = (fnmatchcase(own, last) and matches(name) for last, matches in self._naming)
        if not (is_supported(path) or (is_optional(path) and any(named))):
            return path.suffix.lower() or "no suffix"
        return ICONS if _is_icon(path) else None

    def takes(self, root: Path, path: Path) -> bool:
        """Whether a walk of `root` would list that file."""
        parts = path.parts[len(root.parts) :]
        return not any(
            self.skip_reason(
                root.joinpath(*parts[:depth]), "/".join(parts[:depth]), folder=depth < len(parts)
            )
            for depth in range(1, len(parts) + 1)
        )


@dataclass
class Walk:
    files: list[Path] = field(default_factory=list)
    # What was skipped, each with its suffix, its folder's name, or another reason.
    passed: dict[str, str] = field(default_factory=dict)
    # Folders that could not be listed, with the reason. What they hold is unknown, not gone.
    unreadable: dict[Path, str] = field(default_factory=dict)

    @cached_property
    def skipped(self) -> Counter[str]:
        return Counter(self.passed.values())


def walk(folder: str | Path, choice: FileChoice | None = None) -> Walk:
    """Lists the chosen files, sorted, without any that lie outside the folder."""
    root, choice = Path(folder), choice or FileChoice()
    inside, result, pending = root.resolve(), Walk(), [(root, "")]
    while pending:
        current, within = pending.pop()
        try:
            with os.scandir(current) as listing:
                entries = list(listing)
            for entry in entries:
                path, name = current / entry.name, within + entry.name
                plain_folder = entry.is_dir(follow_symlinks=False)
                # On Windows a junction is a link that does not say so.
                linked = entry.is_symlink() or (plain_folder and os.name == "nt")
                is_folder = plain_folder or (linked and os.path.isdir(path))  # noqa: PTH112
                if reason := choice.skip_reason(path, name, folder=is_folder):
                    if reason != _UNCOUNTED:
                        result.passed[name + "/" * is_folder] = reason
                elif linked and not Path(os.path.realpath(path)).is_relative_to(inside):
                    result.passed[name] = LINKS_OUTSIDE
                elif plain_folder:
                    pending.append((path, f"{name}/"))
                elif not is_folder:  # A linked folder's files are listed under their real one.
                    result.files.append(path)
        except OSError as error:
            if current == root:
                raise SourceError(f"Cannot read the folder {root}: {error.strerror}.") from error
            result.unreadable[current] = f"the folder cannot be read: {error.strerror}"
    result.passed = dict(sorted(result.passed.items()))
    result.files.sort()
    return result


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()


def _matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(patterns).match_file
    except ValueError as error:
        raise UsageError(f"A pattern is not in .gitignore syntax: {error}") from error


def _is_generated(folder: Path) -> bool:
    """Whether a package manager or a build made the folder."""
    name = folder.name.lower()
    marks = [folder / mark for mark in _TOOL_MARKS]
    marks += [folder.parent / manifest for manifest in _MANIFESTS if name in _BUILDS]
    return name in _DEPENDENCIES or name.endswith(".egg-info") or any(map(os.path.exists, marks))


def _is_icon(path: Path) -> bool:
    """A picture that cannot be measured is left to its reader, which will say why."""
    try:
        if file_type(path) not in IMAGES or not 0 < path.stat().st_size <= _ICON_BYTES:
            return False
        from PIL import Image

        with Image.open(path) as image:
            return max(image.size) <= ICON_PIXELS
    except Exception:
        return False
