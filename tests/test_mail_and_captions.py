"""What a search makes of a thread of mail, and of a meeting's captions."""

from email.message import EmailMessage

import pytest

from agentkit import Agent, Index
from tests.support.indexing import write

ORIGINAL = "The boiler will be replaced on 14 April."


def thread(replies):
    """Each reply quotes only the point, and says more of it than the long original does."""
    body = "The surveyor looked at the roof and the stairs. " * 30 + f"\n\n{ORIGINAL}"
    for number in range(replies + 1):
        message = EmailMessage()
        message["From"] = f"person{number}@example.com"
        message["Subject"] = "Re: Boiler" if number else "Boiler"
        message.set_content(body)
        # The original sorts last, so that no tie falls its way.
        yield f"{99 - number}.eml", bytes(message)
        body = f"Flat {number} agrees about the boiler.\n\n> {ORIGINAL}"


@pytest.mark.parametrize("replies", [2, 12, 40])
def test_a_quotation_gives_way_to_its_original(tmp_path, replies):
    question = "When will the boiler be replaced?"
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add(write(tmp_path / "mail", dict(thread(replies))))
        hit = index.search(question)[0]
        assert (hit.document, hit.text) == ("99.eml", ORIGINAL)
        only_copy = index.search(question, filter={"mail:from": "person1@example.com"})[0]
        assert only_copy.text == ORIGINAL


def test_a_caption_is_cited_by_its_time(tmp_path):
    captions = "WEBVTT\n\n00:05.000 --> 00:07.000\n<v Ben>Welcome, all.\n\n"
    captions += f"12:03.000 --> 12:09.000\n<v Ana Roe>One more thing. {ORIGINAL}\n"
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add(write(tmp_path / "calls", {"call.vtt": captions}))
        hit = index.search("When will the boiler be replaced?")[0]
        assert (hit.text, hit.citation) == (ORIGINAL, "call.vtt, at 00:12:03")
        assert Agent(index).ask("When will the boiler be replaced?").citations[0].time == "00:12:03"
