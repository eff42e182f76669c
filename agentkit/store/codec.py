"""Documents as checksummed bytes. Only JSON and plain arrays are stored, so nothing can run."""

import json
from base64 import b64decode, b64encode
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from agentkit.errors import IndexFormatError, ModelError
from agentkit.results.documents import DocumentInfo
from agentkit.results.pictures import Picture
from agentkit.scoring.keywords import TermTable
from agentkit.sources.common.parsed import SENTENCE, Parsed
from agentkit.store.protocol import FORMAT, PAGES

_CHECKSUM_BYTES = 8
_SIZE = np.dtype("<i8")
_INFO_FIELDS = [field.name for field in fields(DocumentInfo)]


def damaged(where: object, what: str) -> IndexFormatError:
    return IndexFormatError(
        f"{where} is damaged: {what}. Restore the index from a copy, "
        "or delete it and add its sources again."
    )


def mixed_widths(given: int, held: int) -> ModelError:
    return ModelError(f"The new vectors have {given} dimensions, but the index's have {held}.")


def check_format(where: object, found: int) -> None:
    if found > FORMAT:
        raise IndexFormatError(
            f"{where} has index format {found}, from a newer release; this one reads up to "
            f"{FORMAT}. Upgrade agentkit."
        )


def checksum(*parts: bytes | memoryview | NDArray[Any]) -> bytes:
    digest = xxhash.xxh3_64()
    for part in parts:
        digest.update(part.data if isinstance(part, np.ndarray) else part)
    return digest.digest()


def add_checksum(data: bytes) -> bytes:
    return checksum(data) + data


def verify_checksum(blob: object, where: object) -> memoryview:
    """The data after its checksum. Raises `IndexFormatError` if the two do not match."""
    if not isinstance(blob, bytes):
        raise damaged(where, "an entry is missing")
    data = memoryview(blob)[_CHECKSUM_BYTES:]
    if checksum(data) != blob[:_CHECKSUM_BYTES]:
        raise damaged(where, "an entry does not match its checksum")
    return data


def pack_json(value: Any) -> bytes:
    return add_checksum(json.dumps(value, separators=(",", ":")).encode())


def unpack_json(blob: object, where: object) -> Any:
    return json.loads(str(verify_checksum(blob, where), "ascii"))


def pack_info(info: DocumentInfo) -> bytes:
    return pack_json({name: getattr(info, name) for name in _INFO_FIELDS})


def unpack_info(blob: object, where: object) -> DocumentInfo:
    values = unpack_json(blob, where)
    values["parts"] = tuple(map(tuple, values.get("parts", ())))
    values["notes"] = tuple(values.get("notes", ()))
    return DocumentInfo(**values)


def with_page_stage(info: DocumentInfo, version: str | None) -> DocumentInfo:
    stages = {stage: made for stage, made in info.stages.items() if stage != PAGES}
    return replace(info, stages=stages if version is None else {**stages, PAGES: version})


def source_key(root: str, prefix: str) -> str:
    """One ASCII string for a root and prefix, whatever bytes the path holds."""
    return json.dumps([root, prefix])


def pack_content(parsed: Parsed, terms: TermTable) -> bytes:
    """Four sizes, then the header, the text, the sentence table and the term table."""
    header: dict[str, Any] = {"title": parsed.title, "pages": parsed.pages, "notes": parsed.notes}
    if parsed.pictures:
        header["pictures"] = list(map(asdict, parsed.pictures))
    if parsed.picture_vectors is not None:
        rows = parsed.picture_vectors.astype("<f2")
        header["picture_vectors"] = [b64encode(row.tobytes()).decode() for row in rows]
    parts = [
        json.dumps(header).encode(),
        parsed.text.encode(errors="surrogatepass"),
        parsed.sentences.tobytes(),
        terms.to_bytes(),
    ]
    return add_checksum(
        b"".join([np.array([len(part) for part in parts], _SIZE).tobytes(), *parts])
    )


def unpack_content(blob: object, where: object) -> tuple[Parsed, TermTable]:
    data = verify_checksum(blob, where)
    at = 4 * _SIZE.itemsize
    parts = []
    for size in np.frombuffer(data, _SIZE, 4).tolist():
        parts.append(data[at : at + size])
        at += size
    header = json.loads(bytes(parts[0]))
    rows = [np.frombuffer(b64decode(row), "<f2") for row in header.get("picture_vectors", ())]
    parsed = Parsed(
        text=str(parts[1], "utf-8", "surrogatepass"),
        title=header["title"],
        sentences=np.frombuffer(bytes(parts[2]), SENTENCE),
        pages=tuple((start, end) for start, end in header["pages"]),
        notes=tuple(header["notes"]),
        pictures=tuple(map(Picture.from_record, header.get("pictures", ()))),
        picture_vectors=np.array(rows) if rows else None,
    )
    return parsed, TermTable.from_bytes(bytes(parts[3]))
