"""Outlook's `.msg` files, whose properties are numbered as in Microsoft's MS-OXPROPS."""

from email.parser import HeaderParser

import compressed_rtf
from olefile import MAGIC, OleFileIO
from oxmsg.properties import Properties
from oxmsg.storage import Storage

from agentkit.sources.mail import mime
from agentkit.sources.mail.message import Attachment, Body, Message, Person
from agentkit.sources.mail.rich_text import wrapped_html

# The bytes before the properties of a message, an attached message, and any other object.
_MESSAGE_START, _ATTACHED_START, _OBJECT_START = 32, 24, 8
_SUBJECT, _TRANSPORT_HEADERS, _BODY, _RTF, _HTML = 0x0037, 0x007D, 0x1000, 0x1009, 0x1013
_TIMES = (0x0039, 0x0E06)
# The most telling first. On Exchange, the plain address is not an Internet one.
_SENDER_NAMES, _SENDER_ADDRESSES = (0x0042, 0x0C1A), (0x5D02, 0x5D01, 0x0065, 0x0C1F)
_NAMES, _ADDRESSES = (0x3001,), (0x39FE, 0x3003)
_RECIPIENT_TYPE, _TO, _CC = 0x0C15, 1, 2
_FILE_NAMES, _FILE_DATA, _CONTENT_ID = (0x3707, 0x3704, 0x3001), 0x3701, 0x3712
_MIME_TYPE, _ATTACHED_MESSAGE = 0x370E, "__substg1.0_3701000D"


class _Storage(Storage):
    """Outlook may list an empty property without writing its stream."""

    def property_stream_bytes(self, pid: int, ptyp: int) -> bytes:
        try:
            return super().property_stream_bytes(pid, ptyp)
        except KeyError:
            return b""


def load(data: bytes, encoding: str | None = None) -> Message:
    if not data.startswith(MAGIC):  # Other programs save Internet mail under this suffix.
        return mime.load(data, encoding)
    with OleFileIO(data) as file:
        return _message(_Storage.from_ole(file), _MESSAGE_START, encoding)


def plain_body(data: bytes) -> str:
    """A `.msg` file's body as plain text, which is what earlier releases most often read."""
    if not data.startswith(MAGIC):
        return ""
    with OleFileIO(data) as file:
        return _first(Properties(_Storage.from_ole(file), _MESSAGE_START), (_BODY,))


def _message(storage: Storage, start: int, encoding: str | None) -> Message:
    properties = Properties(storage, start)
    # A received message keeps its headers, which have the sender's own time zone.
    sent_with = HeaderParser().parsestr(_first(properties, (_TRANSPORT_HEADERS,)).lstrip())
    message = mime.headers(sent_with)
    message.subject = _first(properties, (_SUBJECT,)) or message.subject
    stored_time = next(filter(None, map(properties.date_prop_value, _TIMES)), None)
    message.sent = message.sent or stored_time
    sender = _person(properties, _SENDER_NAMES, _SENDER_ADDRESSES)
    message.senders = message.senders or list(filter(any, [sender]))
    recipients: dict[int | None, list[Person]] = {}
    for each in storage.iter_recipient_storages():
        own = Properties(each, _OBJECT_START)
        kind = own.int_prop_value(_RECIPIENT_TYPE)
        recipients.setdefault(kind, []).append(_person(own, _NAMES, _ADDRESSES))
    message.to, message.cc = recipients.get(_TO, message.to), recipients.get(_CC, message.cc)
    message.bodies = [_body(properties, encoding, message.notes)]
    for each in storage.iter_attachment_storages():
        if signed := _signed_message(Properties(each, _OBJECT_START), encoding):
            message.bodies = signed.bodies or message.bodies
            message.attachments += signed.attachments
        else:
            message.attachments.append(_attachment(each, encoding))
    return message


def _body(properties: Properties, encoding: str | None, notes: list[str]) -> Body:
    """The richest form: HTML as it is, or wrapped in RTF; RTF itself; or else plain text."""
    if markup := properties.binary_prop_value(_HTML):
        return Body(mime.decoded(markup, properties.body_encoding, encoding), is_html=True)
    if page := _first(properties, (_HTML,)):
        return Body(page, is_html=True)
    plain = _first(properties, (_BODY,))
    if compressed := properties.binary_prop_value(_RTF):
        try:
            rtf = compressed_rtf.decompress(compressed).rstrip(b"\0")
            if rb"\fromhtml" in rtf[:200]:
                return Body(wrapped_html(rtf), is_html=True)
            if rb"\fromtext" not in rtf[:200] or not plain:
                return Body(rtf.decode("latin-1"), is_rtf=True)
        except Exception:  # The library raises nothing more exact.
            notes.append("its formatted body is damaged, so only its plain text was read")
    return Body(plain)


def _signed_message(attachment: Properties, encoding: str | None) -> Message | None:
    """Outlook keeps all of a signed message, as it was sent, in its one attachment."""
    kind, data = _first(attachment, (_MIME_TYPE,)).lower(), None
    if kind.startswith("multipart/signed"):
        data = attachment.binary_prop_value(_FILE_DATA)
    elif "pkcs7-mime" in kind or _first(attachment, _FILE_NAMES).lower() == "smime.p7m":
        data = mime.signed_content(attachment.binary_prop_value(_FILE_DATA) or b"")
    return mime.load(data, encoding) if data else None


def _attachment(storage: Storage, encoding: str | None) -> Attachment:
    properties = Properties(storage, _OBJECT_START)

    def content() -> bytes | Message:
        for inner in storage.storages:
            if inner.name == _ATTACHED_MESSAGE:
                return _message(inner, _ATTACHED_START, encoding)
        return properties.binary_prop_value(_FILE_DATA) or b""

    is_message = any(inner.name == _ATTACHED_MESSAGE for inner in storage.storages)
    name = "" if is_message else _first(properties, _FILE_NAMES) or "unnamed"
    return Attachment(name, content, _first(properties, (_CONTENT_ID,)))


def _person(properties: Properties, names: tuple[int, ...], addresses: tuple[int, ...]) -> Person:
    found = (_first(properties, (number,)) for number in addresses)
    address = next((each for each in found if "@" in each), "")
    name = _first(properties, names)
    return Person("" if name == address else name, address)


def _first(properties: Properties, numbers: tuple[int, ...]) -> str:
    return next(filter(None, map(properties.str_prop_value, numbers)), "").rstrip("\0")
