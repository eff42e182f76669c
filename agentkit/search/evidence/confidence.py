"""Tells a real match from the best of poor ones."""

import numpy as np
from numpy.typing import NDArray

from agentkit.search import cues
from agentkit.search.evidence.candidates import Candidate, share
from agentkit.search.evidence.network import Features
from agentkit.search.evidence.question import Question
from agentkit.search.evidence.sheet import Sheet

# Without a reranker, either makes a match: this share of the asking words, or this cosine.
_ENOUGH_WORDS, _ENOUGH_COSINE = 0.4, 0.45
# The reranker's logit settles it, except between these two, where the words or the cosine do.
_POOR_LOGIT, _GOOD_LOGIT = -9.0, -3.0
# A paraphrase that the reranker only half sees may still stand out by everything else.
_HOPELESS_LOGIT, _CONFIDENT_SCORE = -10.5, 0.4


def weak_matches(
    sheet: Sheet, rows: NDArray[np.intp], features: Features, scores: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """Which rows match the question poorly, or stand in a document other than the one it names."""
    # Ranking forgives a word that the document lacks; here it counts against the match.
    lacking = np.array([c.held == 0 for c in sheet.candidates])
    known = (sheet.asked * ~lacking).sum(axis=1)
    matches = features["cover_governed"] / 2 * known[sheet.owner[rows]] ** 0.5 >= _ENOUGH_WORDS
    if not features["foreign"]:
        matches |= sheet.cosines[rows, 1] >= _ENOUGH_COSINE
    if "reranked" in features:
        logits = 5 * np.where(features["read"] > 0, features["reranked"], np.nan)
        matches = (logits >= _GOOD_LOGIT) | (matches & ~(logits < _POOR_LOGIT))
        matches |= (scores >= _CONFIDENT_SCORE) & (logits >= _HOPELESS_LOGIT)
    misnamed = np.array([_misnamed(sheet.question, c) for c in sheet.candidates])
    weak: NDArray[np.bool_] = ~matches | misnamed[sheet.owner[rows]]
    return weak


def _misnamed(question: Question, candidate: Candidate) -> bool:
    """Whether the document lacks most names, the year, or the number that goes with a name."""
    names = question.is_name & ~question.is_pair
    if candidate.bridge is None and share(candidate.held == 0, question.weights * names) > 0.6:
        return True
    years = question.is_year
    if years.any() and not candidate.held[years].any() and cues.month_span(question.text) == (0, 0):
        return True
    # "9 Park Avenue" is not "5 Park Avenue", though the document may hold a 9 somewhere.
    pairs = question.is_name & question.is_pair
    paired = question.words_of(pairs & (candidate.counts > 0))
    for words in question.made_of[pairs & (candidate.counts == 0)]:
        loose = [question.words[position] for position in np.flatnonzero(words & ~paired)]
        if len(loose) == 1 and any(map(str.isdigit, loose[0])) and not cues.date(loose[0]):
            return True
    return False
