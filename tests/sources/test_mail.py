"""Mail as programs save it: Internet messages, mailboxes and Outlook's files."""

import io
from email.message import EmailMessage

import compressed_rtf
import pytest
from asn1crypto.cms import ContentInfo
from reportlab.pdfgen.canvas import Canvas

from agentkit import Index
from agentkit.errors import SourceError
from agentkit.sources import read_file
from agentkit.sources.common.marks import quoted_sentences
from agentkit.sources.earlier import holds_earlier_quote
from tests.support.compound_file import compound_file, outlook_object
from tests.support.indexing import write
from tests.support.parsing import find, sentences, texts

ORIGINAL = "The boiler will be replaced on 14 April, and the work takes two days in all."
WRAPPED = ORIGINAL.replace(" and the", "\n> and the")
INTRO = "On Wed, 5 Mar 2025 at 10:15, Ana Roe <ana@example.com> wrote:"
OUTLOOK = ["From: Ana Roe", "Sent: Wednesday, March 5, 2025 10:15", "To: Ben", "Subject: Boiler"]


def message(body="Hello.", subtype="plain", **headers):
    made = EmailMessage()
    usual = {"From": "Ana Roe <Ana@Example.com>", "Date": "Wed, 5 Mar 2025 23:15:00 -0500"}
    for name, value in {**usual, "Subject": "Boiler", **headers}.items():
        made[name.replace("_", "-")] = value
    made.set_content(body, subtype)
    return made


def read(tmp_path, data, name="mail.eml"):
    parsed = read_file(write(tmp_path, {name: bytes(data)}) / name)
    sentences(parsed)
    return parsed


def test_headers_are_text_and_facts(tmp_path):
    to = '"Müller, Jörg" <jm@example.org>, "ceo@example.com" <other@example.net>'
    parsed = read(tmp_path, message(To=to, Subject="Größe des Kessels"))
    assert parsed.title == find(parsed, "Hello").heading == "Größe des Kessels"
    assert "From: Ana Roe <Ana@Example.com>" in texts(parsed)
    assert "Date: Wednesday 5 March 2025, 23:15 -0500" in texts(parsed)
    assert parsed.facts["mail:from"] == ["ana@example.com", "@example.com", "ana roe"]
    assert "müller, jörg" in parsed.facts["mail:to"]
    assert "ceo@example.com" not in parsed.facts["mail:to"]
    assert parsed.facts["mail:date"] == "2025-03-05T23:15:00-05:00"


@pytest.mark.parametrize(
    ("charset", "written"),
    [("utf-8", "utf-8"), ("iso-8859-1", "cp1252"), ("unknown", "utf-8"), ("us-ascii", "cp1252")],
)
def test_a_body_is_read_whatever_its_label(tmp_path, charset, written):
    body = "The café’s rent is €900."
    head = f"\r\nSubject: Café\r\nDate: soon\r\nContent-Type: text/plain; charset={charset}\r\n\r\n"
    parsed = read(tmp_path, (head + body).encode(written))
    assert texts(parsed) == ["Café", body]


@pytest.mark.parametrize(
    ("subtype", "body"),
    [
        ("plain", f"Thanks.\n\n{INTRO}\n> {WRAPPED}\n"),
        ("plain", f"{INTRO}\n> {WRAPPED}\n\nThanks.\n"),
        ("plain", f"> > {ORIGINAL}\nThanks.\n"),
        ("plain", "\n".join(["Thanks.\n\n-----Original Message-----", *OUTLOOK, "", ORIGINAL])),
        (
            "html",
            f'Thanks.<div>{INTRO}</div><blockquote class="gmail_quote">{ORIGINAL}</blockquote>',
        ),
        (
            "html",
            f'<blockquote type="cite"><blockquote>{ORIGINAL}</blockquote></blockquote>Thanks.',
        ),
        ("html", f"<blockquote>Thanks.</blockquote><hr>{'<br>'.join(OUTLOOK)}<p>{ORIGINAL}"),
    ],
)
def test_a_quoted_message_is_kept_and_marked(tmp_path, subtype, body):
    parsed = read(tmp_path, message(body, subtype))
    quoted = {
        " ".join(text.split()): bool(mark)
        for text, mark in zip(texts(parsed), quoted_sentences(parsed), strict=True)
    }
    assert (quoted[ORIGINAL], quoted["Thanks."]) == (True, False)
    assert not {"\ufdd1", "\ufdd2"} & set(parsed.text)


def test_the_page_and_the_attachments_are_read(tmp_path):
    page = io.BytesIO()
    canvas = Canvas(page)
    canvas.drawString(72, 720, "The quote comes to 4,200 dollars.")
    canvas.save()
    mail = message("A plain copy.")
    mail.add_alternative('<p>Pay <s>900</s>800.<img src="cid:logo">', "html")
    mail.get_payload()[1].add_related(b"no picture", "image", "png", cid="<logo>")
    files = {"../quote.pdf": page.getvalue(), "costs.csv": b"Item,Cost\nRoof,70\n"}
    for name, data in {**files, "broken.docx": b"x", "keys.json": b'{"key": "secret"}'}.items():
        mail.add_attachment(data, "application", "octet-stream", filename=name)
    mail.add_attachment(message(ORIGINAL, Subject="Earlier"))
    parsed = read(tmp_path, mail)
    assert "Pay 800." in texts(parsed)
    assert not any(word in parsed.text for word in ("plain copy", "secret", "png"))
    assert find(parsed, "4,200").heading == "Attachment: ../quote.pdf"
    assert find(parsed, "Roof").lead == "| Item | Cost |"
    assert find(parsed, "14 April").heading == "Quoted earlier message, attached: Earlier"
    assert [note.split()[2] for note in parsed.notes[1:3]] == ["broken.docx", "keys.json"]
    assert parsed.notes[3].startswith("pictures left out: 1 (it is damaged")


def test_limits_and_other_files_are_named(tmp_path):
    assert find(read(tmp_path, message(Subject="......")), "Hello").heading is None
    nested = b"Subject: a\nContent-Type: message/rfc822\n\n" * 12 + b"Subject: b\n\nDeep."
    assert "nested 10 deep" in read(tmp_path, nested).notes[0]
    for name in ("notes.eml", "notes.msg"):
        with pytest.raises(SourceError, match="not a mail message"):
            read(tmp_path, b"Only some words.", name)


def test_an_outlook_message(tmp_path):
    inner = outlook_object({0x0037: "Earlier", 0x1000: ORIGINAL}, 24)
    own = {0x0037: "Größe", 0x0039: 133_856_856_000_000_000, 0x1000: "Plain."}
    own |= {0x0C1A: "Ana Roe", 0x0C1F: "/O=EXCHANGE/CN=ANA", 0x5D01: "ana@example.com"}
    own |= {0x1013: "<p>It costs €900.".encode(), 0x3FDE: 65001}
    people = [{0x3001: "Ben", 0x39FE: "ben@example.com", 0x0C15: 1}, {0x3001: "Blind", 0x0C15: 3}]
    attached = [
        outlook_object({0x3707: "notes.txt", 0x3701: b"Keys are at the desk."}, 8),
        {**outlook_object({0x3001: "Earlier"}, 8), "__substg1.0_3701000D": inner},
    ]
    tree = outlook_object(own, 32, recip=[outlook_object(p, 8) for p in people], attach=attached)
    parsed = read(tmp_path, compound_file(tree), "mail.msg")
    assert texts(parsed)[:3] == [
        "Größe",
        "From: Ana Roe <ana@example.com>",
        "To: Ben <ben@example.com>",
    ]
    assert find(parsed, "€900").heading == "Größe"
    assert find(parsed, "Keys").heading == "Attachment: notes.txt"
    assert find(parsed, "14 April").heading == "Quoted earlier message, attached: Earlier"
    assert parsed.facts["mail:date"] == "2025-03-05T22:00:00+00:00"
    assert "Blind" not in parsed.text


def mailbox(*messages):
    return b"".join(b"From - Wed Mar  5 10:15:00 2025\n" + bytes(each) + b"\n" for each in messages)


def test_each_message_of_a_mailbox_is_a_document(tmp_path):
    first = message("Rent rises.\n\nFrom May it is 900.\n>From June, more.", Message_ID="<1@x>")
    second = message("Rent falls.", From="ben@example.org", Date="1 Jan 2024 10:00 +0100")
    deleted = message("Rent is free.", X_Mozilla_Status="0009")
    files = {"a/in.mbox": mailbox(first, second, first, deleted), "bad.mbox": "Some words."}
    folder = write(tmp_path / "files", files)
    with Index(tmp_path / "index", preset="keyword") as index:
        report = index.add(folder)
        assert (len(report.added), list(report.failed)) == (2, ["bad.mbox"])

        def found(only):
            return [
                index.text(info.id).split("\n\n", 1)[1] for info in index.documents(filter=only)
            ]

        whole = "Rent rises.\n\nFrom May it is 900.\nFrom June, more."
        assert (
            found({"mail:from": "ANA@example.com"}) == found({"mail:date": "2025-03-05"}) == [whole]
        )
        assert found({"mail:from": "@example.org", "file:folder": "a"}) == ["Rent falls."]
        second["Status"] = "RO"
        report = index.add(write(folder, {"a/in.mbox": mailbox(second)}))
        assert (report.added, len(report.unchanged), len(report.removed)) == ([], 1, 1)
        assert found({"mail:date": {"$lt": "2025-01-01"}}) == ["Rent falls."]


def outlook(tmp_path, own, *attached, without=""):
    attach = [outlook_object(each, 8) for each in attached]
    tree = outlook_object({0x0037: "Prices", 0x1000: "Plain."} | own, 32, attach=attach)
    tree.pop(without, None)
    return read(tmp_path, compound_file(tree), "mail.msg")


WRAPPED = (
    rb"{\rtf1\ansi\ansicpg1252\fromhtml1 {\fonttbl{\f0\fcharset0 Arial;}{\f1\fcharset134 Hei;}}"
    rb"{\*\htmltag1 <table><tr><td>}Item{\*\htmltag1 <td>}Price\htmlrtf \cell RTF only\htmlrtf0 "
    rb"{\*\htmltag1 <tr><td>}\htmlrtf{\f1\htmlrtf0 \'b2\'e8\htmlrtf}\htmlrtf0  caf\'e9"
    rb"{\*\htmltag1 <td>}\u8364?9 \{net\}{\*\htmltag1 </table>}}"
)
NATIVE = (
    rb"{\rtf1\ansi\trowd\cellx1\cellx2\intbl Item\cell Price\cell\row"
    rb"\trowd\cellx1\cellx2\intbl \u33590? caf\'e9\cell \u8364?9 \{net\}\cell\row}"
)


@pytest.mark.parametrize("rtf", [WRAPPED, NATIVE], ids=["html", "rtf"])
def test_outlook_keeps_its_tables_in_compressed_rtf(tmp_path, rtf):
    parsed = outlook(tmp_path, {0x1009: compressed_rtf.compress(rtf)})
    assert texts(parsed)[1:] == ["| Item | Price |", "| 茶 café | €9 {net} |"]
    assert holds_earlier_quote("Plain.", 2, tmp_path / "mail.msg", parsed)


def test_a_damaged_or_missing_stream_costs_only_itself(tmp_path):
    damaged = outlook(tmp_path, {0x1009: compressed_rtf.compress(WRAPPED)[:-9]})
    assert "Plain." in damaged.text and "damaged" in damaged.notes[0]
    assert "Plain." in outlook(tmp_path, {0x0065: "a@b.c"}, without="__substg1.0_0065001F").text


def test_a_signed_message_keeps_its_attachments(tmp_path):
    inner = EmailMessage()
    inner.set_content("Signed words.")
    inner.add_attachment("Keys are at the desk.", filename="notes.txt")
    head = b"Content-Type: multipart/signed; boundary=s\n\n--s\n"
    clear = head + bytes(inner) + b"\n--s\nContent-Type: application/pkcs7-signature\n\nx\n--s--"
    content = {"content_type": "data", "content": bytes(inner)}
    signed = {
        "version": 1,
        "digest_algorithms": [],
        "signer_infos": [],
        "encap_content_info": content,
    }
    sealed = ContentInfo({"content_type": "signed_data", "content": signed}).dump()
    outer = EmailMessage()
    outer.set_content(sealed, "application", "octet-stream", filename="smime.p7m")
    for parsed in (
        outlook(tmp_path, {}, {0x370E: "multipart/signed", 0x3701: clear}),
        outlook(tmp_path, {}, {0x3707: "smime.p7m", 0x3701: sealed}),
        read(tmp_path, bytes(outer)),
        read(tmp_path, bytes(outer).replace(b"octet-stream", b"pkcs7-mime")),
    ):
        assert find(parsed, "Keys").heading == "Attachment: notes.txt"
        assert "Signed words." in parsed.text and not parsed.notes
