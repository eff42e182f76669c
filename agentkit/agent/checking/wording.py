"""Whether a source has enough of a claim's words, or of its meaning, to be what it says."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from agentkit.agent.checking.grounds import Grounds
from agentkit.agent.checking.language import closest_sentences, content_words
from agentkit.agent.checking.stance import sense_of
from agentkit.agent.checking.verdicts import Verdict

if TYPE_CHECKING:
    from agentkit.encoders.protocol import SentenceEncoder

# evals/claim_support.py --tuning prints what these give on the data on which they were chosen.
# A claim may add as many words as its source holds, and so many more once that is over one.
_SPARE_WORDS = 3
_NAME_WEIGHT = _FIGURE_WEIGHT = 2
# A short claim may be all in other words. Each shared word makes any two texts more alike.
_SHORT_CLAIM, _LIKENESS, _LIKENESS_PER_WORD = 4, 0.48, 0.15
_SENTENCES_COMPARED = 3
# Encoders differ in how alike they find unrelated texts, so likeness is counted from there.
_UNRELATED = ("The heron stood in the shallows at dawn.", "Stir the batter until it is smooth.")
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)*")


class Wording(NamedTuple):
    """A claim, its figures as written, and how many of those its source holds."""

    claim: str
    figures: list[str]
    held_figures: int


def judge_wording(
    said: Wording,
    grounds: Grounds,
    known: set[int],
    encoder: "Callable[[], SentenceEncoder | None]",
    *,
    whole: bool,
) -> Verdict | None:
    """None if the claim says too little to tell.

    `known` are the words of the question and of all that the answer cites, which count neither way.
    `whole`: the claim is all of its answer.
    """
    claim, figures, in_figures = (
        said.claim,
        said.held_figures,
        content_words(" ".join(said.figures)),
    )
    words = {
        k: w for k, w in content_words(claim).items() if not (k in in_figures or _is_number(w))
    }
    senses = {sense_of(word) for word in content_words(grounds.text).values()} - {None}
    held = [k for k, word in words.items() if k in grounds.words or sense_of(word) in senses]
    new = [word for k, word in words.items() if k not in known and k not in held]
    if len(words) < 2 and (figures or not (whole and new and len(claim.split()) < 4)):
        return None
    names = [word for word in new if not word.islower() and not claim.startswith(word)]
    found, lacking = (
        len({sense_of(words[k]) or k for k in held}) + _FIGURE_WEIGHT * figures,
        len(new) + (_NAME_WEIGHT - 1) * len(names),
    )
    if name := _substituted_name(claim, new):
        return Verdict("unsupported", f"The passage does not name {name}.")
    if found and lacking <= found + (_SPARE_WORDS if found > 1 else 1):
        return Verdict("supported")
    model = encoder() if lacking <= _SHORT_CLAIM else None
    if model and _likeness(claim, grounds, model) >= _LIKENESS + _LIKENESS_PER_WORD * found:
        return Verdict("supported")
    quoted = claim[:200].strip(" .,")
    return Verdict("unsupported", f'The passage does not bear out "{quoted}".')


def _is_number(word: str) -> bool:
    return word[0].isdigit() and not re.search("[A-Z]", word)


def _substituted_name(claim: str, new: list[str]) -> str | None:
    """A name that is all that the claim adds to its source."""
    return next((name for name in _NAME.findall(claim) if name.split() == new), None)


def _likeness(claim: str, grounds: Grounds, encoder: "SentenceEncoder") -> float:
    """How near the claim's meaning is to that of the closest sentences, from 0 to 1."""
    closest = closest_sentences(claim, grounds.sentences, _SENTENCES_COMPARED)
    vectors = encoder.encode_queries([claim, *_UNRELATED, " ".join(closest), *closest])
    vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    unrelated, related = np.split(vectors[1:] @ vectors[0], [len(_UNRELATED)])
    floor = max(0.0, float(unrelated.min()))
    return (float(related.max()) - floor) / max(1 - floor, 1e-9)
