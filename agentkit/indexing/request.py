"""One call of `add`, with its arguments checked."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from io import IOBase
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from agentkit.errors import UsageError
from agentkit.indexing.patterns import as_meant, checked_patterns
from agentkit.indexing.spelling import as_on_disk
from agentkit.results.facts import is_fact
from agentkit.results.hits import Hit, PageHit
from agentkit.sources.folders import FileChoice

if TYPE_CHECKING:
    from langchain_core.documents import Document
    from langchain_core.documents.base import Blob

PathName: TypeAlias = str | PathLike[str]
SourceLike: TypeAlias = (
    "PathName | Document | Blob | Iterable[PathName] | Iterable[Document] | Iterable[Blob]"
)

HIT_FIELDS = frozenset(each.name for kind in (Hit, PageHit) for each in fields(kind)) - {"metadata"}
MAX_METADATA_BYTES = 1_000_000


@dataclass(frozen=True, slots=True, kw_only=True)
class AddRequest:
    """Paths, LangChain Documents or Blobs. An option that is None stays as it is remembered."""

    # From each path as it was given to its real one.
    paths: Mapping[Path, Path] = field(default_factory=dict)
    documents: Iterable["Document"] = ()
    blobs: Iterable["Blob"] | None = None
    prefix: str = ""
    metadata: Mapping[str, Any] | None = None
    include: list[str] | None = None
    exclude: list[str] | None = None
    pages: bool | None = None
    pictures: bool = True
    hidden: bool | None = None
    force_ocr: bool | None = None
    encoding: str | None = None
    password: str | None = None
    prune: bool = False
    replace: bool = False
    dry_run: bool = False

    @classmethod
    def of(cls, source: SourceLike, **options: Any) -> "AddRequest":
        if not isinstance(options["prefix"], str):
            raise UsageError(f"`prefix` is a string, not {options['prefix']!r}.")
        _check_encoding(options["encoding"])
        options["metadata"] = _checked_metadata(options["metadata"])
        for name in ("include", "exclude"):
            options[name] = checked_patterns(name, options[name])
        FileChoice(options["include"] or (), options["exclude"] or ())
        single = hasattr(source, "page_content") or hasattr(source, "as_bytes")
        alone = single or isinstance(source, str | PathLike)
        given: Any = [source] if alone else source
        if not isinstance(given, Iterable) or isinstance(given, bytes | bytearray | IOBase):
            raise UsageError(
                f"A source is a path, Documents or Blobs, not {type(source).__name__}. For a file "
                'in memory, pass Blob.from_data(data, path="report.pdf").'
            )
        rest = iter(given)
        first = list(islice(rest, 1))
        if first and isinstance(first[0], str | PathLike):
            return cls(paths=dict(map(given_and_real, chain(first, rest))), **options)
        if first and (options["include"] or options["exclude"]):
            raise UsageError("`include` and `exclude` choose among files, not among Documents.")
        if first and hasattr(first[0], "as_bytes"):
            return cls(blobs=chain(first, rest), **options)
        return cls(documents=chain(first, rest), **options)

    def remembered(self, path: Path) -> dict[str, Any]:
        """The options that were given, of those that the source at one of the `paths` keeps."""
        names = "metadata", "hidden", "force_ocr", "encoding"
        given = {name: getattr(self, name) for name in names}
        given["split"] = self.pages or None
        given["superseded"] = False
        for name, lines in (("include", self.include), ("exclude", self.exclude)):
            given[name] = lines and [as_meant(line, path, self.paths[path]) for line in lines]
        return {name: value for name, value in given.items() if value is not None}


def absolute(source: PathName) -> Path:
    """A folder's symbolic links are resolved. A file keeps its own name, even if it is a link."""
    if source == "":
        raise UsageError("The path is empty. Name a file or a folder.")
    path = Path(source).expanduser()
    try:
        return as_on_disk(path.resolve() if path.is_dir() else path.parent.resolve() / path.name)
    except (OSError, ValueError) as error:
        raise UsageError(f"{str(source)[:80]!r} is not the path of a file or folder.") from error


def plain_metadata(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """As it will read back from a store. Dates, paths and the like become strings."""
    try:
        text = json.dumps(dict(metadata), default=_plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"The metadata cannot be stored as JSON: {error}.") from error
    if len(text) > MAX_METADATA_BYTES:
        raise UsageError(f"The metadata is over the limit of {MAX_METADATA_BYTES:,} bytes.")
    return dict(json.loads(text, parse_constant=lambda _: None))


def given_and_real(path: object) -> tuple[Path, Path]:
    """The path as it was given, and with its symbolic links resolved."""
    if not isinstance(path, str | PathLike):
        raise UsageError(f"A list of paths cannot also hold a {type(path).__name__}.")
    real, given = absolute(path), Path(path).expanduser()
    # Past a link, ".." does not lead back, so such a path has no name but its real one.
    return Path(os.path.abspath(real if ".." in given.parts else given)), real  # noqa: PTH100


def _plain(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _check_encoding(name: Any) -> None:
    try:
        "a".encode("utf-8" if name is None else name)
    except (LookupError, TypeError, ValueError):
        raise UsageError(
            f"There is no encoding {name!r}. Name one such as cp1251 or gbk."
        ) from None


def _checked_metadata(metadata: object) -> dict[str, Any] | None:
    if metadata is None:
        return None
    if not isinstance(metadata, Mapping):
        raise UsageError(f'`metadata` is a mapping such as {{"year": 2025}}, not {metadata!r}.')
    if taken := sorted(HIT_FIELDS.intersection(metadata)):
        raise UsageError(f"The metadata key {taken[0]!r} is a field of every hit. Choose another.")
    if taken := sorted(filter(is_fact, metadata)):
        raise UsageError(f"The metadata key {taken[0]!r} is kept for facts. Leave out the colon.")
    return plain_metadata(metadata)
