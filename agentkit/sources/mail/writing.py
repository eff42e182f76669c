"""A message to one document: its headers, its body, and then each attachment under a heading."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from agentkit.errors import SourceError
from agentkit.results import facts
from agentkit.sources.common.builder import Builder
from agentkit.sources.common.decoding import read_whole, whole_characters
from agentkit.sources.common.files import reading, saved
from agentkit.sources.common.joining import joined
from agentkit.sources.common.limits import MAX_SENTENCE
from agentkit.sources.common.marks import QUOTED
from agentkit.sources.common.parsed import Options, Parsed
from agentkit.sources.formats import IMAGES, file_type, is_corpus, is_supported, reader_for
from agentkit.sources.mail import outlook
from agentkit.sources.mail.message import Attachment, Message, Person
from agentkit.sources.mail.quoting import passages
from agentkit.sources.pictures.markup import within_attachment

MAX_ATTACHMENTS = 200
MAX_ATTACHED_DEPTH = 10
_ENCRYPTED = (".p7m", ".pgp", ".gpg")


def read(path: Path, options: Options) -> Parsed:
    message = outlook.load(read_whole(path), options.encoding)
    writer = _MessageWriter(options)
    parsed = writer.document(message, message.subject or "No subject", 0)
    return replace(
        parsed,
        text=whole_characters(parsed.text),
        title=whole_characters(message.subject[:MAX_SENTENCE]),
        notes=tuple(map(whole_characters, dict.fromkeys(writer.notes))),
        facts=_facts(message),
    )


class _MessageWriter:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.notes: list[str] = []
        self._attachments = 0

    def document(self, message: Message, heading: str, depth: int) -> Parsed:
        parts = []
        self.notes += message.notes
        pages = "".join(body.text for body in message.bodies if body.is_html)
        shown = {
            address: each
            for each in message.attachments
            if each.content_id
            and (address := f"cid:{each.content_id}") in pages
            and file_type(Path(each.name)) in IMAGES
        }
        images = {key: data for key in shown if isinstance(data := shown[key].load(), bytes)}
        for body in message.bodies:
            found = list(passages(body, self.notes, images.get))
            written = (each for each in found if len(each[1].sentences))
            for number, (quoted, group) in enumerate(groupby(written, lambda each: each[0])):
                run = [passage for _, passage in group]
                # Without a heading of its own, a reply would read as more of the quotation.
                name = QUOTED if quoted else "Reply" if number else ""
                parts += [joined(_opening(name), run)] if name else run
            parts += [passage for _, passage in found if passage.pictures]
        for attachment in message.attachments:
            if attachment not in shown.values():
                parts.append(self._attached(attachment, depth))
        return joined(_opening(heading, *_header_lines(message)), parts)

    def _attached(self, attachment: Attachment, depth: int) -> Parsed:
        name = " ".join(attachment.name.split())[:200]
        heading = _opening(f"Attachment: {name or 'a message'}")
        self._attachments += 1
        if self._attachments > MAX_ATTACHMENTS or depth >= MAX_ATTACHED_DEPTH:
            limits = f"{MAX_ATTACHMENTS} attachments, nested {MAX_ATTACHED_DEPTH} deep"
            self.notes.append(f"left out: what is past the limit of {limits}")
            return heading
        try:
            content = self._content(attachment, Path(name))
        except SourceError as error:
            self.notes.append(f"the attachment {name or 'message'} was not read: {error}")
            return heading
        if isinstance(content, Message):
            return self.document(content, f"{QUOTED}, attached: {content.subject}", depth + 1)
        self.notes += [f"{name}: {note}" for note in content.notes]
        return joined(heading, [content])

    def _content(self, attachment: Attachment, name: Path) -> Message | Parsed:
        kind = file_type(name)
        if isinstance(content := attachment.load(), Message):
            return content
        if not content:
            raise SourceError("the message does not hold its content")
        if kind in _ENCRYPTED or name.name == "encrypted.asc":
            raise SourceError("it is encrypted; save the message as text")
        if is_corpus(name) or not is_supported(name):
            raise SourceError("its type is not read from mail")
        # Never under its own name, which the sender chose.
        with saved(content, f"attachment{kind}") as path, reading(path):
            if kind in (".eml", ".msg"):
                return outlook.load(content, self.options.encoding)
            parsed: Parsed = reader_for(path).read(path, self.options)
        return within_attachment(parsed, content)


def _opening(heading: str, *lines: str) -> Parsed:
    builder = Builder()
    builder.heading(heading, 1)
    for line in lines:
        builder.paragraph(line)
    return builder.finish(infer=False)


def _header_lines(message: Message) -> Iterator[str]:
    for label, people in (("From", message.senders), ("To", message.to), ("Cc", message.cc)):
        if people:
            yield f"{label}: {', '.join(map(str, people))}"
    if sent := message.sent:
        yield f"Date: {sent:%A} {sent.day} {sent:%B %Y, %H:%M %z}"


def _facts(message: Message) -> dict[str, Any]:
    found = {
        facts.SENDER: _names(message.senders),
        facts.RECIPIENTS: _names(message.to + message.cc),
        facts.SENT: message.sent and message.sent.isoformat(timespec="seconds"),
        facts.SUBJECT: message.subject[: facts.MAX_FACT_LENGTH],
    }
    return {key: value for key, value in found.items() if value}


def _names(people: list[Person]) -> list[str]:
    """Each address, its domain and each name, unless that poses as an address."""
    names = [
        each[: facts.MAX_FACT_LENGTH].lower()
        for name, address in people
        for each in (address, address[address.rfind("@") :], "" if "@" in name else name)
    ]
    return list(dict.fromkeys(filter(None, names)))[: facts.MAX_FACT_VALUES]
