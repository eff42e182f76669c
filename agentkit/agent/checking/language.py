"""A text's language, sentences, clauses and content words, as the checks read them."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise
from unicodedata import name as character_name

from agentkit.scoring.keywords import is_stop_word
from agentkit.scoring.words import FAMILY_MASK, split_words, word_id
from agentkit.sources.common.sentences import split_sentences

# The languages whose numbers can be read in words, each with words that give it away.
_FUNCTION_WORDS = {
    "en": "the is are was were of and to that with for be has have it not by must shall from",
    "de": "der das ist sind und nicht ein eine mit für von wird werden den dem im beträgt auf zu",
    "fr": "le les est sont et du une dans pour pas avec au aux sur qui de la des que un",
    "es": "el los las es y del una por con para son está de la que en se un",
    "it": "il gli è sono di della che non con una nel alla dei la del un",
    "pt": "os é são não uma com da dos das em para ao pelo de que um",
    "nl": "het een zijn van niet voor met wordt op aan bedraagt de en",
}
_LANGUAGES = {code: frozenset(words.split()) for code, words in _FUNCTION_WORDS.items()}

# Words that point at a source, join a sentence's parts or fit any subject. They claim nothing.
_FRAMING = """
able above according across actually additionally after again against ahead all almost already also
although always among another answer anyone anything appear approximately aren around aware away
based because become before begin below between beyond both but cannot cited clause clearly come
confirm couldn currently didn document doesn don due during each either else enough even ever every
exactly explain explicitly far finally first following fully furthermore generally get given go got
hasn haven here however include including indeed indicate instead isn just least less let like
likely likewise line list ll long made mainly make many may mean mention might more moreover most
much must need never next no not note once one only onto other otherwise out over overall own page
paragraph part passage per please provide quite rather re really refer report require respectively
roughly said same say section see seem several short show simply since slightly something soon
source specific specifically specify state still summary table take taken text then therefore though
through thus took toward twice typically under unless until up upon us use usually ve very wasn way
well whereas whether while within without wouldn yes yet
"""
_FRAMING_IDS = frozenset(map(word_id, _FRAMING.split()))

_CLAUSE_END = re.compile(
    r"[;()—，；、]|,(?!\d)(?!\s\d{4}\b)|\s[-–]\s"
    r"|\b(?=(?:and|but|while|whereas|versus|vs|compared|against|than|from|which|so)\b)",
    re.IGNORECASE,
)
_WRAP = re.compile(r"(?<=[^\n|])\r?\n[ \t]*(?=[a-z$€£(]|\d+[^\d.)])")


def language(text: str) -> str | None:
    """A language's code, or the name of a script other than Latin. None if nothing tells."""
    if not text.isascii():
        scripts = Counter(character_name(c, "?").split()[0] for c in text[:400] if c.isalpha())
        if 2 * scripts.pop("LATIN", 0) < 6 * scripts.total():
            script = scripts.most_common(1)[0][0]
            return "CJK" if script in ("HIRAGANA", "KATAKANA") else script
    words = re.findall(r"\w+", text[:2000].lower())
    counts = {code: sum(word in known for word in words) for code, known in _LANGUAGES.items()}
    best = max(counts, key=counts.__getitem__)
    return best if counts[best] else None


def sentence_spans(line: str) -> list[tuple[int, int]]:
    """Where the sentences of one line stand. Each reaches to the start of the next."""
    if line.lstrip().startswith("|"):
        return [(0, len(line))]
    starts = [start for start, _ in split_sentences(line, 0, len(line))[1:]]
    return list(pairwise([0, *starts, len(line)]))


def sentences(text: str) -> list[str]:
    """The sentences, list items and rows of a source, whose lines may be wrapped."""
    lines = _WRAP.sub(" ", text).splitlines()
    return [
        line[start:end] for line in lines if line.strip() for start, end in sentence_spans(line)
    ]


def clause_spans(sentence: str) -> list[tuple[int, int]]:
    ends = [found.end() for found in _CLAUSE_END.finditer(sentence)]
    return list(pairwise([0, *ends, len(sentence)]))


def key(word: str) -> int:
    """What a word shares with its other forms, and with its near relatives."""
    return word_id(word) | FAMILY_MASK


@lru_cache(maxsize=4096)
def content_words(text: str) -> Mapping[int, str]:
    """The words that carry meaning, by key, each as first written."""
    words: dict[int, str] = {}
    for word in split_words(text.replace("_", " ")):
        letter = len(word) == 1 and word.isascii() and word.islower()
        if not (letter or is_stop_word(word) or word_id(word) in _FRAMING_IDS):
            words.setdefault(key(word), word)
    return words


def closest_sentences(claim: str, source: list[str], count: int) -> list[str]:
    """The sentences that share most words with the claim, in their own order."""
    words = content_words(claim).keys()
    shared = [len(words & content_words(sentence).keys()) for sentence in source]
    best = sorted(range(len(source)), key=lambda at: -shared[at])[:count]
    return [source[at] for at in sorted(best)]
