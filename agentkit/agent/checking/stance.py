"""Whether a claim says the opposite of its source: by a negation, a prefix or a contrary word."""

import re
from dataclasses import dataclass

from agentkit.agent.checking.language import clause_spans, closest_sentences, content_words, key
from agentkit.scoring.keywords import is_stop_word
from agentkit.scoring.words import split_words, word_id

NEGATION = re.compile(
    r"(?i)\b(?:not|no|never|none|nor|neither|nobody|nothing|cannot|without|except|unless"
    r"|nicht|kein\w*|nie|pas|jamais|aucune?|nunca|ning[uú]n\w*|non(?!-)|não|niet|geen|ikke|inte"
    r"|не|нет|нельзя)\b|n['’]t\b|[不没無无未]|ない|ません"
)
# These hold a negation, and deny nothing that the rest of the clause says.
_NO_DENIAL = re.compile(
    r"(?i)^\W*no\s*[,.:;!—–-]|\bno\.\s*\d|\bnot (?:only|just|limited to|exceed\w*|to exceed)\b"
    r"|\b(?:no|not) (?:\w+ )?(?:more|less|fewer|later|earlier|longer|sooner|greater) than\b"
    r"|\bor not\b|\b(?:without|except|unless)\b"
)
# A negation reaches over these: "never wash wood, pewter or iron".
_LIST_COMMA = re.compile(r",(?=(?:[^,;.]{1,30},){0,5}[^,;.]{0,30} n?or )")
# "Not without consent" and "only with consent" agree.
_EXCEPTION = re.compile(
    r"(?i)\b(?:without|unless|except|until|other than|but|before|beyond|after)\b"
)
_CONDITION = re.compile(
    r"(?i)\b(?:only|if|with|once|after|when|provided|need\w*|requir\w+|must|without|unless|until)\b"
)
_LEAVES_SUBJECT_OUT = re.compile(r"(?:and|but) (?:shall|will|may|must|can|is|are|does|do)\b")
_ONLY = re.compile(r"(?i)\b(?:only|solely|exclusively|except|unless)\b")
_NEGATIVE_PREFIXES = ("un", "non", "in", "im", "il", "ir", "dis")

RISING = "increase raise rise rose risen grow grew grown growth higher gain climb"
FALLING = "decrease fall fell fallen decline drop lower shrink shrank reduce reduction"
_CONTRARIES = (
    (RISING, FALLING),
    ("allow permit permissible", "prohibit forbid forbidden ban barred disallow"),
    ("require mandatory compulsory obligatory", "optional voluntary"),
    ("include", "exclude"),
    ("accept approve", "reject refuse deny"),
    ("enable", "disable"),
    ("before earlier", "after later"),
    ("above more greater", "below less fewer"),
    ("maximum", "minimum"),
    ("profit", "loss"),
    ("win won", "lose lost"),
    ("succeed pass", "fail"),
)
# From a word to the first word of its pair of lists, and the side on which it stands.
_SENSES = {
    word_id(word): (key(pair[0].split()[0]), side == 0)
    for pair in _CONTRARIES
    for side, words in enumerate(pair)
    for word in words.split()
}
# How much of a clause the source must share before their stances are compared.
_SAME_SUBJECT = 0.7
_SENTENCES_COMPARED = 12


@dataclass(frozen=True, slots=True)
class _Clause:
    sentence: str
    # Each word's sense, and whether the word is the positive one of its pair.
    senses: dict[int, bool]
    # The senses of the words next to its negation. Empty if it has none.
    denied: frozenset[int]
    # The keys of all of its words.
    words: frozenset[int]


def opposed(claim: str, source: list[str]) -> str | None:
    """The sentence of the source that says the opposite of a clause of the claim, if any."""
    source = closest_sentences(claim, source, _SENTENCES_COMPARED)
    vocabulary = {word.lower() for text in (claim, *source) for word in split_words(text)}
    theirs = [clause for sentence in source for clause in _clauses(sentence, vocabulary)]
    for ours in _clauses(claim, vocabulary):
        shared = [len(ours.senses.keys() & clause.senses.keys()) for clause in theirs]
        most = max(shared, default=0)
        if sentence := _said_of_another(ours, theirs):
            return sentence
        if most < max(2, _SAME_SUBJECT * len(ours.senses)):
            continue
        closest = [clause for clause, count in zip(theirs, shared, strict=True) if count == most]
        if all(_disagree(ours, clause) for clause in closest):
            return closest[0].sentence.strip()
    return None


def _said_of_another(ours: _Clause, theirs: list[_Clause]) -> str | None:
    """Where the source says "A pays x. B pays y.", and the claim says "A pays y"."""
    if len(ours.senses) < 3 or ours.denied:
        return None
    subject, verb, *rest = ours.senses
    parallel = [clause for clause in theirs if list(clause.senses)[1:2] == [verb]]
    own = [clause.sentence for clause in parallel if next(iter(clause.senses)) == subject]
    if not own or not content_words(" ".join(own)).keys().isdisjoint(rest):
        return None
    others = (clause for clause in parallel if subject not in clause.senses)
    return next((c.sentence.strip() for c in others if c.senses.keys() >= set(rest)), None)


def _disagree(ours: _Clause, theirs: _Clause) -> bool:
    shared = ours.senses.keys() & theirs.senses.keys()
    flips = sum(ours.senses[sense] != theirs.senses[sense] for sense in shared)
    if bool(ours.denied) != bool(theirs.denied):
        denying, other = (ours, theirs) if ours.denied else (theirs, ours)
        if denying.denied.isdisjoint(shared | other.words):
            return False
        # "Only on this plan" agrees with "not on that one". And a source does not affirm what it
        # says of another subject, or only names among much else.
        in_passing = len(shared) < 3 and len(theirs.senses) > 2 * len(shared)
        same_subject = next(iter(ours.senses)) in shared
        if ours.denied and (_ONLY.search(theirs.sentence) or in_passing or not same_subject):
            return False
        flips += 1
    else:
        denying, other = theirs, ours
    excepted = _EXCEPTION.search(denying.sentence) and _CONDITION.search(other.sentence)
    return flips % 2 == 1 and not (denying.denied and not other.denied and excepted)


def _clauses(sentence: str, vocabulary: set[str]) -> list[_Clause]:
    plain = _LIST_COMMA.sub(" ", _NO_DENIAL.sub(" ", sentence))
    clauses: list[_Clause] = []
    for start, end in clause_spans(plain):
        text = plain[start:end]
        denied: list[int] = []
        if negation := NEGATION.search(text):
            before = _senses(text[: negation.start()].removesuffix("do"), vocabulary)
            after = _senses(text[negation.end() :], vocabulary)
            following = [key(w) for w in split_words(text[negation.end() :]) if not is_stop_word(w)]
            denied = (list(after)[:1] or list(before)[-1:]) + following[:1]
            senses = before | after
        else:
            senses = _senses(text, vocabulary)
        if clauses and _LEAVES_SUBJECT_OUT.match(text):
            senses = dict(list(clauses[0].senses.items())[:2]) | senses
        clauses.append(
            _Clause(sentence, senses, frozenset(denied), frozenset(map(key, split_words(text))))
        )
    return clauses


def _senses(text: str, vocabulary: set[str]) -> dict[int, bool]:
    senses: dict[int, bool] = {}
    text = re.sub(r"(?i)\bnon-", "non", text)
    meaningful = content_words(text)
    for word in map(str.lower, split_words(text)):
        roots = (word.removeprefix(prefix) for prefix in _NEGATIVE_PREFIXES)
        root = next((r for r in roots if 3 < len(r) < len(word) and r in vocabulary), None)
        if word_id(word) in _SENSES:
            senses.setdefault(*_SENSES[word_id(word)])
        elif root:
            senses.setdefault(key(root), False)
        elif key(word) in meaningful and not word[0].isdigit():
            senses.setdefault(key(word), True)
    return senses


def sense_of(word: str) -> int | None:
    """What "rose", "grew" and "fell" have in common. None for a word without a listed contrary."""
    return _SENSES.get(word_id(word), (None,))[0]
