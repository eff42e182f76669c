"""A text's language, sentences and content words, as the checks read them."""

import re
from collections import Counter
from functools import lru_cache
from itertools import pairwise
from unicodedata import name as character_name

from agentkit.scoring.keywords import is_stop_word
from agentkit.scoring.words import FAMILY_MASK, split_words, word_id
from agentkit.sources.common.sentences import split_sentences

# The languages whose numbers can be read in words, each with its commonest words.
_FUNCTION_WORDS = {
    "en": "the is are was were of and to that with for be has have it not by must shall from",
    "de": "der das ist sind und nicht ein eine mit für von wird werden den dem im beträgt die",
    "fr": "le les est sont et du une dans pour pas avec au aux sur qui de la des que un",
    "es": "el los las es y del una por con para son está de la que en se un",
    "it": "il gli è sono di della che non con una nel alla dei la del un",
    "pt": "os é são não uma com da dos das em para ao pelo de que um",
    "nl": "het een zijn van niet voor met wordt op aan bedraagt de en",
}
_LANGUAGES = {code: frozenset(words.split()) for code, words in _FUNCTION_WORDS.items()}

# Words that only point at a source, or join one statement to another.
_FRAMING = "according also answer document here however note page passage section see source yes"
_FRAMING_IDS = frozenset(map(word_id, _FRAMING.split()))
# The bullet, number or heading mark that opens a line.
LIST_MARK = re.compile(
    r"\A\s*(?:(?:[>#*•+-]+|\(?\d{1,2}[.)]|\d{1,2}(?:\.\d{1,2})+\.?(?= [A-Z][a-z]))\s+)*"
)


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
    # One such word may be a name or an abbreviation in English.
    return best if counts[best] > (best != "en" and text.isascii()) else None


def sentence_spans(line: str) -> list[tuple[int, int]]:
    """Where the sentences of one line stand. Each reaches to the start of the next."""
    if line.lstrip().startswith("|"):
        return [(0, len(line))]
    starts = [start for start, _ in split_sentences(line, 0, len(line))[1:]]
    return list(pairwise([0, *starts, len(line)]))


@lru_cache(maxsize=4096)
def content_words(text: str) -> frozenset[int]:
    """The words that carry meaning, each as an id that its other forms and relatives share."""
    words = (word for word in split_words(text.replace("_", " ")) if not is_stop_word(word))
    return frozenset(id_ | FAMILY_MASK for id_ in map(word_id, words) if id_ not in _FRAMING_IDS)
