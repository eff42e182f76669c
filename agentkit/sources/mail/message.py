"""A message as either kind of file gives it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple


class Person(NamedTuple):
    name: str
    address: str

    def __str__(self) -> str:
        return f"{self.name} <{self.address}>" if all(self) else self.name or self.address


class Body(NamedTuple):
    text: str
    is_html: bool = False
    # Whether a line that ends with a space goes on in the next, and whether that space is dropped.
    flowed: bool = False
    drops_space: bool = False
    # RTF is held a byte to a character.
    is_rtf: bool = False


class Attachment(NamedTuple):
    """`load` gives a file's bytes or, if there is no name, an attached message."""

    name: str
    load: Callable[[], "bytes | Message"]
    # The name by which an HTML body shows it as a picture.
    content_id: str = ""


@dataclass(slots=True, kw_only=True)
class Message:
    subject: str
    sent: datetime | None
    senders: list[Person]
    to: list[Person]
    cc: list[Person]
    bodies: list[Body] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)
