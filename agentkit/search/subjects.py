"""Splits a question that names several subjects into one question for each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product, zip_longest
from typing import Literal

import numpy as np

from agentkit.results.hits import AnyHit, Hit
from agentkit.scoring.keywords import is_stop_word
from agentkit.scoring.words import split_words
from agentkit.search.question import Flags
from agentkit.search.stages import RankedDocuments

MAX_SUBJECTS = 8
# "And" and "or" in English, French, Spanish, German, Romanian and Russian, then comparisons.
_JOINS = re.compile(
    r"[&;]|\b(?:and|or|et|ou|y|und|oder|[șş]i|sau|и|или|vs|versus|against|(?:\w+er )?than"
    r"|compar\w+ (?:to|with)|differ\w* from)\b\.?",
    re.IGNORECASE,
)
_COMPARES = re.compile(r"\b(?:compar|contrast|differen|differ)\w*(?: between| in)?\b ?", re.I)
_COMPARED_WITH = re.compile(r"\b(?:with|to)\b")
# The most words that stand between two subjects.
_LONGEST_GAP = 8
# In words. A longer one is a story or a log, whose many names are not things to compare.
_LONGEST_QUESTION = 60
# A name in no more documents than this picks them out wherever it stands.
_RARE = 8
# A year in no more sentences than this is mentioned in passing.
_PASSING = 3


@dataclass(frozen=True, eq=False)
class _Name:
    """Its characters in the question, and which candidate documents are most about it."""

    start: int
    end: int
    is_date: bool
    # 2 if it stands in their titles, 1 in their openings, and 0 if they only mention it.
    prominence: int
    documents: Flags
    # A report also covers the earlier years that it keeps comparing with.
    covering: Flags

    def rivals(self, other: "_Name") -> bool:
        alike = self.is_date == other.is_date and abs(self.prominence - other.prominence) < 2
        return alike and not (self.documents & other.documents).any()

    def needs_own_search(self, other: "_Name") -> bool:
        covered = (self.documents & other.covering) | (self.covering & other.documents)
        return self.rivals(other) and not covered.any()


def split_subjects(ranked: RankedDocuments) -> list[str]:
    """A question for each subject, or none unless it joins names that no one document is about."""
    if len(ranked.question.text.split()) > _LONGEST_QUESTION:
        return []
    text, names = ranked.question.text, list(_names(ranked))
    # Names that nothing joins, as in "Acme's revenue in 2023", describe one subject.
    groups, links = [names[:1]], []
    for before, name in pairwise(names):
        if link := _link(text, text[before.end : name.start]):
            groups.append([])
            links.append(link)
        groups[-1].append(name)
    subjects: list[list[_Name]] = []
    is_joined = False
    for (left, right), link in zip(pairwise(groups), links, strict=True):
        if link != "apart" and any(a.needs_own_search(b) for a, b in product(left, right)):
            subjects += [group for group in (left, right) if group not in subjects]
            is_joined |= link == "joined"
    compared = [name for subject in subjects for name in subject]
    return [_only(text, compared, own) for own in subjects[:MAX_SUBJECTS]] if is_joined else []


def _link(text: str, gap: str) -> Literal["joined", "listed", "apart"] | None:
    """How the words between two names relate them, or None if both describe one thing."""
    words = split_words(gap)
    if "?" in gap or len(words) > _LONGEST_GAP:
        return "apart"
    if _JOINS.search(gap) or (_COMPARES.search(text) and _COMPARED_WITH.search(gap)):
        return "joined"
    return None if "," not in gap else "listed" if all(map(is_stop_word, words)) else "apart"


def interleave(rankings: Sequence[Iterator[AnyHit]]) -> Iterator[AnyHit]:
    """A hit from each ranking in turn, none twice. The hits of a turn share its best score."""
    if len(rankings) == 1:
        yield from rankings[0]
    shown: list[AnyHit] = []
    for turn in zip_longest(*rankings):
        hits = [hit for hit in turn if hit is not None]
        for hit in hits:
            if not any(_repeats(hit, other) for other in shown):
                shown.append(hit)
                yield replace(hit, score=max(each.score for each in hits))


def _repeats(hit: AnyHit, other: AnyHit) -> bool:
    read = other.passage if isinstance(other, Hit) else other
    same_page = (hit.document, hit.page) == (other.document, other.page)
    return same_page and read.start <= hit.start <= hit.end <= read.end


def _names(ranked: RankedDocuments) -> Iterator[_Name]:
    """Each run of name words that some document holds whole."""
    question, read = ranked.question, ranked.candidates
    named, dated = question.words_of(question.is_name), question.words_of(question.is_date)
    # A first word, or one typed without its capital, is a name if only some titles have it.
    titled = (read.in_name == 1).sum(axis=0)
    unsure = question.is_caseless | (np.arange(len(named)) == 0)
    named |= unsure & question.words_of((titled > 0) & (titled < len(read.documents)))
    named &= question.is_caseless | np.array([not word.islower() for word in question.words], bool)
    runs: list[list[int]] = []
    for at in np.flatnonzero(named).tolist():
        gap = question.text[question.spans[at - 1][1] : question.spans[at][0]]
        goes_on = not gap or (dated[at] == dated[at - 1] and gap in " -. ")
        if not (runs and runs[-1][-1] == at - 1 and goes_on):
            runs.append([])
        runs[-1].append(at)
    for run in runs:
        terms = question.terms_within(np.isin(np.arange(len(named)), run))
        is_date = bool(dated[run].any())
        terms &= question.is_date | (not is_date)  # The "FY" of "FY2023" may be left out.
        terms &= (read.held == 1).any(axis=0) | ~question.is_pair
        # Many documents mention a year or a common name, and only its title makes one about it.
        is_rare = (read.held[:, terms] == 1).all(axis=1).sum() <= _RARE and not is_date
        opening = np.maximum(read.in_name, read.in_opening)
        for holds in (opening, read.held) if is_rare else (read.in_name,):
            if terms.any() and (documents := (holds[:, terms] == 1).all(axis=1)).any():
                covering = np.asarray((read.counts[:, terms] > _PASSING).all(axis=1) & is_date)
                start, end = question.spans[run[0]][0], question.spans[run[-1]][1]
                in_title = (read.in_name[:, terms] == 1).all(axis=1).any()
                prominence = 2 if in_title else int(holds is opening)
                yield _Name(start, end, is_date, prominence, documents, covering)
                break


def _only(text: str, names: Sequence[_Name], own: Sequence[_Name]) -> str:
    """The question without the rivals of one subject, nor the words that join or compare them."""
    parts = [text[: names[0].start]]
    gone = [name not in own and any(map(name.rivals, own)) for name in names]
    for at, name in enumerate(names):
        if at and (gone[at] or gone[at - 1]):
            gap = _JOINS.sub("", text[names[at - 1].end : name.start])
            parts[-1] = " " if all(map(is_stop_word, split_words(gap))) else gap
        following = names[at + 1].start if at + 1 < len(names) else len(text)
        parts += ["" if gone[at] else text[name.start : name.end], text[name.end : following]]
    rest = "".join(parts)
    return " ".join(_COMPARES.sub("", rest).split()) or rest
