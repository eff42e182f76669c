"""Splits a question into the words that pick out a document and those that ask something of it."""

import re
from dataclasses import dataclass

import numpy as np

from agentkit.scoring.keywords import is_stop_word
from agentkit.search import english
from agentkit.search.documents import SHORT_DOCUMENT, Candidates, is_long_or_multipage
from agentkit.search.emphasis import brief
from agentkit.search.question import QUOTED, Flags, Question, Rows
from agentkit.search.structure import Structure
from agentkit.sources.common.parsed import Kind

PASSING_MENTIONS = 3
_RIVALS = 10
# A term identifies the top document if at least this share of its lookalikes lack it.
_LACKING_THRESHOLD = 0.15
# A lookalike lacks a term if its credit is this far under the top document's or, for a term that
# the top document repeats outside its title, if it has next to none.
_CREDIT_MARGIN, _NO_CREDIT = 0.1, 0.01
_OPENING_CLAUSE = re.compile(rf"(?:{QUOTED.pattern}|, (?=[A-Z\d])|[^,:;?]|\S(?=\S))++[,:;]")
_EMPTY_MARKS = re.compile(
    r"""["“«(]\W*["”»)]|(?<=\s)\)|,\s*(?=[,;?])|(?<=\w{4}[.?!]),|\s+(?=[,;?.])"""
)


@dataclass(frozen=True, slots=True, eq=False)
class Focus:
    """`text` is the question less the words that name a document. The flags run over its terms."""

    text: str
    naming: Flags
    asking: Flags
    # What small models read: of a long text, only its highest-weighted sentences.
    brief: str = ""


def find_focus(question: Question, candidates: Candidates, order: Rows) -> Focus:
    """Set names aside only where they tell the first of the ordered documents from others."""
    leader = int(order[0])
    names = candidates.names(question)[leader]
    naming, document = np.zeros_like(names), candidates.documents[leader]
    is_long = document.info.sentences >= SHORT_DOCUMENT or is_long_or_multipage(document)
    identifying = names & _identifying(question, candidates, order) if is_long else naming
    if (aside := _scope(question, candidates, leader, identifying, is_long=is_long)).any():
        naming = names & question.terms_within(aside)
    else:
        naming, aside = identifying, _whole_names(question, names, identifying)
    asking = question.terms_within(~aside)
    if not (asking & ~question.is_pair).any():
        naming, asking, aside = naming & False, asking | True, aside & False
    text = _cut(question, aside)
    read = brief(question, text, asking)
    for written, meant in question.rewrites.items():
        read = re.sub(rf"\b{re.escape(written)}\b", meant.replace("\\", ""), read, count=1)
    return Focus(text, naming, asking, read)


def _scope(
    question: Question, candidates: Candidates, leader: int, identifying: Flags, *, is_long: bool
) -> Flags:
    """The words of the leader's title in quotes, or of its names in a clause such as "For X,"."""
    text, starts = question.text, np.array([start for start, _ in question.spans], np.intp)
    content, titled = question.words_of(~question.is_pair), candidates.in_name[leader] > 0
    clause = _OPENING_CLAUSE.match(text)
    scopes = clause and (english.SCOPE_OPENING.match(text) or clause[0][-1] != ",")
    inside = starts < (clause.end() if clause and scopes else 0)
    described = identifying | titled | ((candidates.in_opening[leader] == 1) & ~question.is_date)
    names = candidates.names(question)[leader]
    words = _whole_names(question, names, names & described) & inside & is_long
    words &= question.named | ~content | question.is_caseless
    in_title = question.words_of(titled & ~question.is_pair)
    for match in QUOTED.finditer(text):
        quoted = (match.start() < starts) & (starts < match.end())
        if 2 * in_title[quoted].sum() > content[quoted].sum():
            words |= quoted & (inside | is_long)
    # A clause that only names the document goes whole. Otherwise its other words stay, as "late
    # rent" does of "For late rent at 5 Park Avenue,".
    others = content & ~words & ~in_title
    scope: Flags = words | (inside & words[inside].any() & ~others[inside][1:].any())
    return scope


def _identifying(question: Question, candidates: Candidates, order: Rows) -> Flags:
    """The terms that the leader's lookalikes lack, or that it only opens with."""
    leader, mentions = int(order[0]), candidates.mentions
    document = candidates.documents[leader]
    passing = candidates.counts[leader] <= PASSING_MENTIONS
    titled = candidates.in_name[leader] == 1
    opening = titled | (candidates.in_opening[leader] == 1)
    mine = (candidates.owners == leader) & (mentions.credits == 1)
    sentences, terms = mentions.sentences[mine] - candidates.firsts[leader], mentions.terms[mine]

    structure = Structure.of(document)
    alike = [
        at for at in order[1:_RIVALS] if structure.is_like(Structure.of(candidates.documents[at]))
    ]
    if alike:
        own = candidates.own
        lacked = (
            own[alike] < np.where(passing | titled, own[leader] - _CREDIT_MARGIN, _NO_CREDIT)
        ).mean(axis=0)
        # What heads a column or a section picks out a place inside the document.
        kinds = document.parsed.sentences["kind"][sentences]
        local = np.zeros_like(passing)
        local[terms[(kinds == Kind.TABLE_HEADER) | (kinds == Kind.HEADING)]] = True
        rare = passing | titled | (question.frequencies <= len(alike) / 3 + 1)
        identifying: Flags = (lacked >= _LACKING_THRESHOLD) & rare & (opening | ~local)
    else:
        identifying = opening & passing & question.is_name
        asked = sentences[(~question.is_name & ~question.is_pair)[terms]]
        identifying &= len(asked) > 0 and not np.isin(asked, sentences[identifying[terms]]).any()
    identifying |= titled & question.is_name & is_long_or_multipage(document)
    # A year that the document keeps coming back to also picks out its rows and columns.
    identifying &= passing | ~question.terms_within(question.words_of(question.is_date))
    # "July 2024" is asked of a document that does not itself give that date.
    unknown = question.words_of(question.is_date & (candidates.held[leader] < 1))
    identifying &= titled | ~question.terms_within(unknown)
    # In a book about Debian, "Debian 3.0" is one thing that it speaks of.
    longer = question.is_name & question.is_pair & (candidates.held[leader] == 1)
    parts = question.words_of(longer & ~question.terms_within(question.words_of(identifying)))
    identifying &= passing | ~titled | ~question.made_of[:, parts].any(axis=1)
    return identifying


def _whole_names(question: Question, names: Flags, naming: Flags) -> Flags:
    """The words of each name that has a naming part: all of "Flat 2B, Elm Court"."""
    words = question.words_of(naming)
    pairs = question.made_of[names & question.is_pair]
    while (joined := pairs[pairs[:, words].any(axis=1)].any(axis=0) & ~words).any():
        words |= joined
    # And what clings to them: the "FY" of "FY2018", and the "of" of "Bank of England".
    for at in range(len(words) - 1):
        if question.spans[at][1] == question.spans[at + 1][0]:
            words[at : at + 2] = words[at : at + 2].any()
        words[at] |= at > 0 and words[at - 1] and words[at + 1] and is_stop_word(question.words[at])
    return words


def _cut(question: Question, aside: Flags) -> str:
    """The text without those words. A subject or object leaves "it", so that it is a sentence."""
    text, pieces, reached = question.text, [], 0
    if not aside.any():
        return text
    is_sentence = any(map(is_stop_word, question.words))
    for first, after in np.flatnonzero(np.diff(aside, prepend=False, append=False)).reshape(-1, 2):
        before = text[reached : question.spans[first][0]]
        reached = question.spans[after - 1][1]
        if possessive := english.POSSESSIVE.match(text, reached):
            before, reached = before.rstrip('"“'), possessive.end()
        kept = english.DANGLING.sub("", before)
        whole = not is_stop_word(question.words[first])
        if (
            is_sentence
            and whole
            and kept == before
            and before[-2:-1].isalpha()
            and before.endswith(" ")
        ):
            kept = english.ARTICLE.sub("", before) + ("its" if possessive else "it")
        pieces.append(kept)
    rest = _EMPTY_MARKS.sub("", "".join([*pieces, text[reached:]]))
    return " ".join(rest.split()).lstrip('"”»’),:;. ')
