"""Readable views of a parsed document, and the rules that every one must keep."""

from typing import NamedTuple

from agentkit.sources import Kind
from agentkit.sources.common.limits import MAX_ROW


class Sentence(NamedTuple):
    text: str
    kind: Kind
    heading: str | None
    lead: str | None
    page: int
    line: int


def texts(parsed):
    return [parsed.text[row["start"] : row["end"]] for row in parsed.sentences]


def sentences(parsed):
    """Each sentence with the text of its heading and lead, once the rules are checked."""
    check_rules(parsed)
    quoted = [*texts(parsed), None]
    return [
        Sentence(
            text,
            Kind(row["kind"]),
            quoted[row["heading"]],
            quoted[row["lead"]],
            int(row["page"]),
            int(row["line"]),
        )
        for text, row in zip(quoted, parsed.sentences, strict=False)
    ]


def find(parsed, words):
    """The one sentence that holds `words`."""
    [found] = [sentence for sentence in sentences(parsed) if words in sentence.text]
    return found


def check_rules(parsed):
    previous_end = 0
    for index, (text, row) in enumerate(zip(texts(parsed), parsed.sentences, strict=True)):
        assert previous_end <= row["start"] < row["end"] <= len(parsed.text)
        assert text == text.strip()
        assert len(text) <= MAX_ROW
        assert -1 <= row["lead"] < index
        assert -1 <= row["heading"] < index
        assert row["heading"] == -1 or parsed.sentences["kind"][row["heading"]] == Kind.HEADING
        if parsed.pages:
            start, end = parsed.pages[row["page"] - 1]
            assert start <= row["start"] < row["end"] <= end
        previous_end = row["end"]
