"""An mbox file, streamed, with each message as a document of its own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import xxhash

from agentkit.errors import SourceError
from agentkit.sources.common.files import reading, saved
from agentkit.sources.common.limits import MAX_TEXT_BYTES, TOO_MUCH_TEXT
from agentkit.sources.common.parsed import Parsed
from agentkit.sources.common.unseen import pictures_left_out
from agentkit.sources.formats import read_file
from agentkit.sources.records import Record, Rejected

# Python's `mailbox` opens the file for writing, and splits at any line that begins with "From".
_SEPARATOR = re.compile(rb"(?:\xef\xbb\xbf)?From (?:\S+ +\w{3},? .*\d:\d\d.*|- *|)\r?\n")
_ESCAPED = re.compile(rb"^>(>*From )", re.MULTILINE)
_HEAD = re.compile(rb".*?(?:\n\r?\n|\Z)", re.DOTALL)
_MESSAGE_ID = re.compile(rb"^message-id:\s*(\S+)", re.IGNORECASE | re.MULTILINE)
# Thunderbird keeps a deleted message in the file, with this flag, until it compacts the folder.
_DELETED = re.compile(rb"^X-Mozilla-Status: \w{3}[89a-f]", re.IGNORECASE | re.MULTILINE)
# What mail programs change as a message is read or labelled.
_FLAGS = re.compile(
    rb"^(?:status|x-status|x-mozilla-[\w-]+|x-gmail-labels):.*\n(?:[ \t].*\n)*",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredMessage(Record):
    """`text` is the message's bytes, one to a character."""

    encoding: str | None

    def parse(self) -> Parsed:
        with saved(self.text.encode("latin-1"), "message.eml") as path:
            parsed = read_file(path, encoding=self.encoding)
        # Drawing a picture needs a file of its own to open again.
        notes = pictures_left_out(len(parsed.pictures), "to read them, save the message as .eml")
        return replace(parsed, pictures=(), embedded={}, notes=(*parsed.notes, *notes))


def read_mailbox(path: Path, name: str, encoding: str | None) -> Iterator[Record | Rejected]:
    """An id follows the Message-ID, so that it outlasts the deletion of other messages."""
    seen: set[str] = set()
    with reading(path, any_size=True):
        for number, data in enumerate(_messages(path), 1):
            if data is None:
                yield Rejected(f"{name} message {number}", TOO_MUCH_TEXT)
                continue
            head = found[0] if (found := _HEAD.match(data)) else b""
            if _DELETED.search(head):
                continue
            data = _FLAGS.sub(b"", head) + _ESCAPED.sub(rb"\1", data[len(head) :]).rstrip()
            content = xxhash.xxh3_64_hexdigest(data)
            own = xxhash.xxh3_64_hexdigest(at[1]) if (at := _MESSAGE_ID.search(head)) else content
            if content not in seen:
                key = content if own in seen else own
                seen |= {own, content}
                text, origin = data.decode("latin-1"), f"message {number}"
                yield StoredMessage(id=f"{name}/{key}", text=text, origin=origin, encoding=encoding)


def _messages(path: Path) -> Iterator[bytes | None]:
    """None for a message that is over the limit."""
    data: bytearray | None = None
    with path.open("rb") as file:
        while line := file.readline(MAX_TEXT_BYTES):
            if b"From " in line[:8] and _SEPARATOR.fullmatch(line[:500]):
                if data:
                    yield bytes(data) if len(data) <= MAX_TEXT_BYTES else None
                data = bytearray()
            elif data is None and line.strip():
                raise SourceError('it is not a mailbox: its first line is not "From SENDER DATE"')
            elif data is not None and len(data) <= MAX_TEXT_BYTES:
                data += line
    if data:
        yield bytes(data) if len(data) <= MAX_TEXT_BYTES else None
