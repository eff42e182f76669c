"""One document to text and terms. `serve` is a worker that does so for its parent.

A worker is a fresh interpreter, not a `multiprocessing` child, so it never imports the user's
`__main__`. It ends when its parent does, since its pipes close.
"""

import os
import pickle
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

from agentkit import sources
from agentkit.errors import AgentkitError, SourceError
from agentkit.scoring.keywords import TermTable

OnPage: TypeAlias = Callable[[int, int], None]

PAGE, RESULT, ERROR = "page", "result", "error"


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadOptions:
    """How a document is read. `name` is searched along with its title."""

    name: str = ""
    encoding: str | None = None
    password: str | None = None
    ocr_language: str | None = None
    hidden: bool = False
    force_ocr: bool = False
    split: bool = False
    # Without it, pages that need OCR are only counted.
    ocr: bool = False


class Extraction(NamedTuple):
    parsed: sources.Parsed
    terms: TermTable
    # The pages that are still to go through OCR.
    scanned_pages: int = 0


# A string is the reason that the document cannot be read.
Extracted: TypeAlias = Extraction | str


def extract(source: Path | sources.Record, reading: ReadOptions, on_page: OnPage) -> Extracted:
    from agentkit.sources.paged.ocr import postponed

    try:
        with ExitStack() as stack:
            waiting = [] if reading.ocr else stack.enter_context(postponed())
            parsed = _parse(source, reading, on_page)
        # A corpus's rows and messages cannot be opened one by one, as drawing a picture needs.
        pictures = () if isinstance(source, sources.Record) else parsed.pictures
        parsed = replace(parsed, pictures=pictures, embedded={})
        if reading.split:
            parsed = sources.split_into_pages(parsed)
        return Extraction(parsed, TermTable.build(parsed, reading.name), len(waiting))
    except SourceError as error:
        return str(error)
    except MemoryError:
        return "there is not enough memory to read it"


def _parse(source: Path | sources.Record, reading: ReadOptions, on_page: OnPage) -> sources.Parsed:
    if isinstance(source, sources.Record):
        return source.parse()
    return sources.read_file(
        source,
        encoding=reading.encoding,
        password=reading.password,
        ocr_language=reading.ocr_language,
        hidden=reading.hidden,
        force_ocr=reading.force_ocr,
        on_page=on_page,
    )


def serve() -> None:
    """Answer the parent's requests. These pickles only cross our own pipes; none is stored."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C, and kills us.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must not mix with the replies.

    def reply(kind: str, value: object) -> None:
        try:
            pickle.dump((kind, value), replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
        except OSError:
            os._exit(0)

    while True:
        try:
            batch = pickle.load(sys.stdin.buffer)
        except (EOFError, pickle.UnpicklingError):
            return
        try:
            for source, reading in batch:
                reply(RESULT, extract(source, reading, lambda *pages: reply(PAGE, pages)))
        except AgentkitError as error:
            reply(ERROR, error)
