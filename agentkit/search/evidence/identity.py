"""Splits a question into the words that pick out a document and those that ask something of it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from agentkit.scoring.keywords import is_stop_word
from agentkit.scoring.words import split_words
from agentkit.search import cues
from agentkit.search.evidence.candidates import Candidate, read_new
from agentkit.search.evidence.question import Question
from agentkit.sources.parsed import Kind
from agentkit.store.protocol import View

# In a document shorter than this, a name is what is asked about rather than where to look.
LONG_DOCUMENT = 15
_CITED_TITLE_WORDS = 3
_SAMPLED_WORDS, _SAMPLED_DOCUMENTS = 24, 6
_PASSING_MENTIONS = 3
# The weight of a term that a quarter of the documents hold.
_RARE_WEIGHT = 1.4
_CLAUSE_END = re.compile(r"""["”’)]*\s*[,:;]\s*""")


@dataclass(frozen=True, slots=True, eq=False)
class Focus:
    """`text` is the question less its identifying words. The arrays run over its terms."""

    text: str
    identifying: NDArray[np.bool_]
    asking: NDArray[np.bool_]


def focus(view: View, question: Question, candidates: Sequence[Candidate]) -> Focus:
    """Set words aside only where they tell the leading document from the others.

    They do if they cite its title, if an opening phrase such as "In the lease of X," holds them,
    if they are names that documents from the same template lack, or if the document opens with
    the name and says nothing of what is asked beside it.
    """
    identifying = np.zeros(len(question.terms), dtype=bool)
    aside = np.zeros(len(question.words), dtype=bool)

    if candidates and len(candidates[0].document.parsed.sentences) >= LONG_DOCUMENT:
        leader = candidates[0]
        names = question.is_name & (leader.counts > 0) & ~_unmatched_date(question, leader)
        if names.any() and (alike := _lookalikes(view, question, candidates)):
            rare = (leader.counts <= _PASSING_MENTIONS) | (question.weights > _RARE_WEIGHT)
            identifying |= names & rare & _distinguishing(leader, alike) & ~_structural(leader)
        else:
            identifying |= _subject(question, leader, names)
        aside |= _whole_names(question, names, identifying)
        cited = _cited_title(question, leader)
        aside |= cited
        scope = _scope(question, cited | question.words_of(names))
        aside |= scope
        within = ~question.terms_with(~aside)
        identifying |= within & names
    asking = ~question.terms_with(aside)
    if not (asking & ~question.is_pair).any():
        return Focus(question.text, identifying & False, asking | True)
    return Focus(question.cut(aside, pronouns=True), identifying, asking)


def _lookalikes(view: View, question: Question, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Documents like the leader: among the candidates, or else found by a sample of its words."""
    traits = candidates[0].traits

    def alike(others: Sequence[Candidate]) -> list[Candidate]:
        return [o for o in others if traits.is_like(o.traits)]

    if found := alike(candidates[1:]):
        return found
    matches = view.by_keywords(traits.vocabulary[:_SAMPLED_WORDS].tolist(), _SAMPLED_DOCUMENTS)
    return alike(read_new(view, question, matches, candidates))


def _subject(question: Question, leader: Candidate, names: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The names that open the document, if what is asked stands only in other sentences."""
    subject: NDArray[np.bool_] = names & leader.in_opening & (leader.counts <= _PASSING_MENTIONS)
    naming = leader.sentences[subject[leader.terms]]
    asking = leader.sentences[(~question.is_name & ~question.is_pair)[leader.terms]]
    return subject & (len(asking) > 0 and not np.isin(asking, naming).any())


def _distinguishing(leader: Candidate, alike: Sequence[Candidate]) -> NDArray[np.bool_]:
    """The terms that several lookalikes lack, or mention only in passing."""
    passing = np.where(leader.counts <= _PASSING_MENTIONS, leader.authority - 0.2, 0.01)
    lacking: NDArray[np.bool_] = np.mean([o.authority < passing for o in alike], axis=0) >= 0.15
    return lacking


def _unmatched_date(question: Question, leader: Candidate) -> NDArray[np.bool_]:
    """The terms of a date such as "July 2024" that the document does not itself give."""
    start, end = cues.month_span(question.text)
    words = np.array([start <= left < end for left, _ in question.spans], dtype=bool)
    terms = question.terms_with(words)
    inside = terms & ~question.terms_with(~words)
    return terms & bool((leader.counts[inside] == 0).any())


def _structural(leader: Candidate) -> NDArray[np.bool_]:
    """The terms that head a column or a section, and so pick out a place inside the document."""
    kinds = leader.document.parsed.sentences["kind"][leader.sentences]
    local = ((kinds == Kind.TABLE_HEADER) | (kinds == Kind.HEADING)) & (leader.credits == 1)
    structural = np.zeros(len(leader.counts), dtype=bool)
    structural[leader.terms[local]] = True
    return structural & ~leader.in_opening


def _whole_names(
    question: Question, names: NDArray[np.bool_], identifying: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """The words of each name that has an identifying part: all of "Flat 2B, Elm Court"."""
    words = question.words_of(identifying)
    pairs = names & question.is_pair
    while (joined := question.words_of(pairs & question.terms_with(words)) & ~words).any():
        words |= joined
    return words


def _cited_title(question: Question, leader: Candidate) -> NDArray[np.bool_]:
    """The words of the longest run that repeats most of the title or an opening line."""
    cited = np.zeros(len(question.words), dtype=bool)
    pairs = question.is_pair[leader.terms] & (leader.credits == 1)
    lengths = np.diff(leader.document.terms.offsets[:4])
    lines = [leader.terms[pairs & (leader.sentences == line)] for line in range(len(lengths))]
    sources = [
        (
            np.flatnonzero(leader.in_title & question.is_pair),
            len(split_words(leader.document.info.title)),
        )
    ]
    for terms, length in [*sources, *zip(lines, lengths.tolist(), strict=True)]:
        covered = np.flatnonzero(question.words_of(terms))
        # Pairs of stop words are not terms, so a run may have small gaps.
        run = max(np.split(covered, np.flatnonzero(np.diff(covered) > 2) + 1), key=len)
        content = [position for position in run if not is_stop_word(question.words[position])]
        named = question.words_of(question.is_name)[content].all()
        if len(content) >= _CITED_TITLE_WORDS and len(run) >= 0.7 * length and named:
            cited[run[0] : run[-1] + 1] = True
    return cited


def _scope(question: Question, names: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The words of an opening phrase that ends on a name, as in "In the lease of X, ..."."""
    scope = np.zeros(len(question.words), dtype=bool)
    if not cues.SCOPE_OPENING.match(question.text):
        return scope
    named = question.words_of(question.is_name)
    for position, (_, end) in enumerate(question.spans[:-1]):
        gap = question.text[end : question.spans[position + 1][0]]
        following = question.words[position + 1]
        if not _CLAUSE_END.search(gap) or (names[position + 1] and not gap.strip(", ")):
            continue
        if names[position + 1] and named[position + 1] and not is_stop_word(following):
            continue
        scope[: position + 1] = named[position] and names[: position + 1].any()
        break
    return scope
