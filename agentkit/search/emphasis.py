"""How much each word of a question matters, and the part of a long one that small models read."""

import re
from dataclasses import replace

import numpy as np

from agentkit.scoring.words import split_words, word_id
from agentkit.search import english
from agentkit.search.documents import Candidates
from agentkit.search.mentions import share, totals
from agentkit.search.question import QUOTED, Flags, Question
from agentkit.search.ranker import Features, Network

# In words: the most that the reranker reads of a question, and of one sentence of a longer one.
_BRIEF, _PIECE = 32, 20
_SENTENCE = re.compile(rf"(?:{QUOTED.pattern}|[^\n])+?(?:[.?!](?=\s)|[。？！]|$)", re.MULTILINE)


def word_features(question: Question, candidates: Candidates) -> Features:
    """For each term, what tells whether the answer will hold it."""
    found = list(_SENTENCE.finditer(question.text))
    sentences, starts = [s[0] for s in found] or [""], [start for start, _ in question.spans]
    within = np.searchsorted([s.end() for s in found[:-1]], starts, "right")
    asks = np.array([english.ASKS.search(sentence) is not None for sentence in sentences])
    personal = np.array([english.PERSONAL.search(sentence) is not None for sentence in sentences])
    # A document comes back to the words of its topic, and only passes by the others.
    holders, words = np.count_nonzero(candidates.counts, axis=0), ~question.is_pair
    recurs = np.log(candidates.counts.sum(axis=0).clip(min=1) / holders.clip(min=1))
    sizes = totals(within, words @ question.made_of, len(sentences)).clip(min=1)
    topical = totals(within, (recurs * words) @ question.made_of, len(sentences)) / (sizes + 2)
    # "What should I do?" and "Is this allowed?" ask about a sentence beside them.
    points = asks & ((sizes < 2) | [english.POINTS.search(s) is not None for s in sentences])
    meant = ~asks & (np.append(points[1:], False) | (np.append(False, points[:-1]) & ~personal))
    of_words = {
        "background": (~asks & ~meant & asks.any())[within],
        "pointed_at": meant[within],
        "personal": (personal & ~asks & ~meant & (len(sentences) > 1))[within],
        "topical": ((topical - topical.max()) * ~(asks | meant))[within] / max(topical.max(), 0.5),
        "late": np.log1p(np.arange(len(starts)) / _PIECE) * (len(sentences) == 1),
    }
    features: Features = {name: share(each, question.made_of) for name, each in of_words.items()}
    return features | {"repeats": np.log(question.made_of.sum(axis=1).clip(max=3))}


def emphasise(question: Question, features: Features, network: Network) -> Question:
    """The question with each term's emphasis, which is 1 for the usual word of a short one."""
    if not (words := ~question.is_pair).any():
        return question
    scores, story = network(features), np.asarray(features["background"]) == 1
    core = words & ~story if (words & ~story).any() else words
    emphasis = np.exp(scores - np.sort(scores[core])[-3:].mean()).clip(max=1) * words
    # However long a story is, it weighs no more than what is asked.
    emphasis[story] *= min(max(emphasis[~story].sum(), 2) / max(emphasis[story].sum(), 1e-9), 1)
    # A phrase matters as much as its words do.
    of_words = emphasis @ question.made_of
    emphasis = share(of_words, question.made_of * (of_words > 0))
    return replace(question, emphasis=emphasis.clip(min=0.02))


def brief(question: Question, text: str, asking: Flags) -> str:
    """A long text's highest-weighted sentences, in order. Keyword search still uses all of it."""
    sentences = [sentence.split() for sentence in _SENTENCE.findall(text)]
    if len(sentences) < 2 and len(text.split()) <= _BRIEF:
        return text
    pieces = [
        " ".join(words[at : at + size])
        for words in sentences
        for size in [_PIECE if len(words) > _BRIEF else _BRIEF]
        for at in range(0, len(words), size)
    ]
    weights = question.emphasis**2 * np.where(question.frequencies, 1, 0.5) * asking
    terms = {s.ids[0]: s.term for s in question.spellings if len(s.ids) == 1}
    held = [{terms[i] for i in map(word_id, split_words(p)) if i in terms} for p in pieces]
    sizes = np.array([len(piece.split()) for piece in pieces])
    worth = np.array([weights[list(each)].sum() for each in held]) / np.sqrt(sizes + 4)
    asks = np.array([piece.endswith("?") for piece in pieces], bool)
    # What is asked ends on a question mark, or else comes first, as a post's title does.
    worth *= 1 + (asks if asks.any() else np.arange(len(asks)) == 0)
    chosen: list[int] = []
    for at in np.argsort(-worth, kind="stable").tolist():
        wanted = worth[at] >= worth.max() / 5 or (asks[at] and not asks[:at].any())
        if wanted and sizes[[*chosen, at]].sum() <= _BRIEF + 8:
            chosen.append(at)
    return " ".join(pieces[at] for at in sorted(chosen)) or text
