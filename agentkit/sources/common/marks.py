"""What readers write into a text for search to find again: times, and quoted messages."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from agentkit.sources.common.parsed import NONE, Kind, Parsed

QUOTED = "Quoted earlier message"
_NO_WORD = re.compile(r"\W+")
# Such as "Re:", "AW:" and "[team]".
_REPLY_MARKS = re.compile(r"^(?:\w{1,3} ?[:：] ?|\[[^\[\]]*\] ?)+")
# Anyone may write "Thanks." or "Agreed." again.
_SHORTEST_QUOTATION = 12
_TIME = re.compile(r"[\[(]?(\d{1,3}(?::\d\d){1,2})[\])]? ")


def time_at(parsed: Parsed, sentence: int) -> str | None:
    """When the turn that holds a sentence begins, if the text says so, as in "00:12:03"."""
    sentences = parsed.sentences
    block, first = sentences["block"][sentence], sentence
    while first and sentences["block"][first - 1] == block:
        first -= 1
    if sentences["kind"][first] != Kind.TURN:
        return None
    found = _TIME.match(parsed.text, int(sentences["start"][first]))
    return found[1] if found else None


def quoted_sentences(parsed: Parsed) -> NDArray[np.bool_]:
    """For each sentence, whether it is part of an earlier message that a mail repeats."""
    sentences = parsed.sentences
    quoted = np.zeros(len(sentences) + 1, bool)  # The last entry serves NONE.
    for row in np.flatnonzero(sentences["kind"] == Kind.HEADING).tolist():
        opens = parsed.text.startswith(QUOTED, int(sentences["start"][row]))
        quoted[row] = opens or quoted[sentences["heading"][row]]
    quoted[:NONE] |= quoted[sentences["heading"]]
    return quoted[:NONE]


def is_reply(parsed: Parsed) -> bool:
    return QUOTED in parsed.text


def thread_of(parsed: Parsed) -> str:
    """The subject that a message shares with its replies."""
    return _bare(parsed.title.casefold())


def originals(documents: Sequence[Parsed]) -> dict[int, int]:
    """For each quoted sentence, the one that it repeats, if a mail of the same thread has that.

    Sentences are numbered straight through the documents. A reply's subject holds the original's.
    """
    replies = [parsed.title.casefold() for parsed in documents if is_reply(parsed)]
    quotations, written, first = [], defaultdict(list), 0
    for parsed in documents:
        subject, thread = parsed.title.casefold(), thread_of(parsed)
        if any(thread in reply for reply in replies):
            spans = parsed.sentences[["start", "end"]].tolist()
            for row, quoted in enumerate(quoted_sentences(parsed).tolist()):
                # Quoting rewraps lines.
                words = _NO_WORD.sub("", parsed.text[slice(*spans[row])])
                if quoted:
                    quotations.append((first + row, words, subject))
                elif len(words) >= _SHORTEST_QUOTATION:
                    written[words].append((first + row, thread))
        first += len(parsed.sentences)
    return {
        row: original
        for row, words, subject in quotations
        for original, thread in reversed(written.get(words, ()))
        if thread in subject
    }


def _bare(subject: str) -> str:
    return _REPLY_MARKS.sub("", subject)
