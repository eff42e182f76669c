"""Files that hold many documents."""

from collections.abc import Iterator
from pathlib import Path

from agentkit.sources.formats import file_type
from agentkit.sources.mail.mailbox import read_mailbox
from agentkit.sources.records import Record, Rejected, read_corpus


def read_many(path: Path, name: str, *, encoding: str | None = None) -> Iterator[Record | Rejected]:
    """Streams the documents of a JSONL corpus or a mailbox.

    Args:
        path: The file.
        name: Its path within its folder, with which a message's id begins.
        encoding: The encoding of text that does not name its own.

    Returns:
        Each document, or the reason why a row or a message was rejected.
    """
    if file_type(path) == ".mbox":
        return read_mailbox(path, name, encoding)
    return read_corpus(path, encoding=encoding)
