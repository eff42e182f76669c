"""Internet mail, as in `.eml` files and mailboxes, through Python's `email` package."""

import codecs
import mimetypes
from contextlib import suppress
from datetime import datetime
from email import message_from_bytes, policy
from email.headerregistry import HeaderRegistry, UnstructuredHeader
from email.message import Message as Part
from email.utils import getaddresses, parsedate_to_datetime
from pathlib import Path
from typing import Any, cast

from agentkit.errors import SourceError
from agentkit.sources.common.decoding import decode
from agentkit.sources.common.limits import MAX_NESTING
from agentkit.sources.mail.message import Attachment, Body, Message, Person

# The package's own parsers of these headers raise on some that mail programs accept.
_REGISTRY = HeaderRegistry()
for _name in ("from", "to", "cc", "date", "message-id"):
    _REGISTRY.map_to_type(_name, cast(Any, UnstructuredHeader))
_POLICY = policy.default.clone(header_factory=cast(Any, _REGISTRY))
# Mail programs write these labels, and mean the larger set.
_SUPERSETS = {"iso8859-1": "cp1252", "gb2312": "gb18030", "euc_kr": "cp949", "shift_jis": "cp932"}
# Of a subject or a person. Decoding takes time by the square of the length.
_LONGEST_NAME = 5_000
_BODIES = ("text/plain", "text/html")
_SIGNATURES = ("application/pgp-signature", "application/pkcs7-signature")


def load(data: bytes, encoding: str | None = None) -> Message:
    """`encoding` is for a body that names no character set, or the wrong one."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16").encode()
    part = message_from_bytes(data.removeprefix(codecs.BOM_UTF8).lstrip(), policy=_POLICY)
    if not any(name in part for name in ("from", "to", "subject", "date", "content-type")):
        raise SourceError("it is not a mail message: it has no From, To, Subject or Date")
    return _message(part, encoding)


def headers(part: Part, encoding: str | None = None) -> Message:
    raw: dict[str, list[str]] = {}
    for name, value in part.raw_items():
        text = decoded(value.encode(errors="surrogateescape"), None, encoding)
        raw.setdefault(name.lower(), []).append(" ".join(text.split()))
    return Message(
        subject=_words(raw.get("subject", [""])[0]),
        sent=_date(raw.get("date", [""])[0]),
        senders=_people(raw.get("from", [])),
        to=_people(raw.get("to", [])),
        cc=_people(raw.get("cc", [])),
    )


def _message(part: Part, encoding: str | None) -> Message:
    message = headers(part, encoding)
    _gather(message, part, encoding, 0)
    return message


def _gather(message: Message, part: Part, encoding: str | None, depth: int) -> None:
    if depth > MAX_NESTING:
        raise SourceError(f"its parts are nested past the limit of {MAX_NESTING}")
    kind, name = part.get_content_type(), part.get_filename() or ""
    children = cast(list[Part], part.get_payload() if part.is_multipart() else [])
    if kind == "message/rfc822" and children:
        message.attachments.append(Attachment("", lambda: _message(children[0], encoding)))
    elif part.is_multipart():
        if kind == "multipart/alternative":  # The last is the one that a mail program shows.
            children = [child for child in children if _has_text(child)][-1:]
        for child in children:
            _gather(message, child, encoding, depth + 1)
    elif kind.startswith("multipart/") or (
        kind in _BODIES and not name and part.get_content_disposition() != "attachment"
    ):
        text = decoded(_content(part), part.get_content_charset(), encoding)
        flowed, drops = (str(part.get_param(key)).lower() for key in ("format", "delsp"))
        message.bodies.append(Body(text, kind == "text/html", flowed == "flowed", drops == "yes"))
    elif (kind.endswith("pkcs7-mime") or name.lower() == "smime.p7m") and (
        signed := signed_content(_content(part))
    ):
        _gather(message, message_from_bytes(signed, policy=_POLICY), encoding, depth + 1)
    elif kind.replace("/x-", "/") not in _SIGNATURES:
        name = name or "unnamed"
        name += "" if Path(name).suffix else mimetypes.guess_extension(kind) or ""
        content_id = str(part.get("content-id", "")).strip("<> ")
        message.attachments.append(Attachment(name, lambda: _content(part), content_id))


def signed_content(data: bytes) -> bytes | None:
    """The MIME part inside an S/MIME signature, which is not checked. None if it is encrypted."""
    from asn1crypto.cms import ContentInfo

    with suppress(ValueError, TypeError):
        envelope = ContentInfo.load(data)
        if envelope["content_type"].native == "signed_data":
            return cast(bytes | None, envelope["content"]["encap_content_info"]["content"].native)
    return None


def _has_text(part: Part) -> bool:
    return any(
        each.get_content_type() in _BODIES and _content(each).strip() for each in part.walk()
    )


def _content(part: Part) -> bytes:
    return cast(bytes | None, part.get_payload(decode=True)) or b""


def decoded(data: bytes, charset: str | None, encoding: str | None) -> str:
    with suppress(LookupError, ValueError):
        name = codecs.lookup(charset or "ascii").name
        return data.decode(_SUPERSETS.get(name, name))
    try:
        return decode(data, encoding)[0]
    except UnicodeError:
        return data.decode(errors="replace")


def _words(header: str) -> str:
    return " ".join(str(_POLICY.header_factory("subject", header[:_LONGEST_NAME])).split())


def _people(headers: list[str]) -> list[Person]:
    """Outlook separates people by semicolons. What is no address list is kept as a name."""
    people = []
    for header in headers:
        found = getaddresses([header.replace(";", ",").strip(", ")])
        named = [Person(_words(name), address) for name, address in found if "@" in address]
        people += named or [Person(_words(header), "")]
    return list(filter(any, people))


def _date(header: str) -> datetime | None:
    for parse in (parsedate_to_datetime, datetime.fromisoformat):
        with suppress(ValueError, OverflowError):
            return parse(header)
    return None
