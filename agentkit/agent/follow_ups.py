"""Chooses the documents in which to search a chat's last question, when there is no model."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from agentkit.errors import UsageError
from agentkit.readable import ReadableIndex
from agentkit.results.filter import Filter
from agentkit.results.hits import Hit, Mode
from agentkit.search.english import MONTHS
from agentkit.search.validation import MAX_QUERY_CHARACTERS

NEEDS_A_MODEL = "A follow-up question needs a model. Ask the whole question instead."
NO_MODEL_IN_CHAT = "Without a model, the subject of a chat is a guess, so check the source."
_DEPENDS_ON_CHAT = re.compile(
    r"(?i)\A\W*(?:and|but|or|also|und|et|y|e|en|(?:what|how) about)\b|\A\W*(?:\w+\b\W*){0,2}\Z"
    r"|\A\W*(?:\w+\W+){0,3}(?:it|its|they|their|he|she|his|her)\b"
    r"|\b(?:there|that|then|too|it|one)\W*\Z"
)
# Capitalised words within a sentence, with any house number.
_NAME = re.compile(rf"(?<=[a-z,] )(?:\d+\w? )?(?!(?:{'|'.join(MONTHS)})\b)[A-Z]\w+(?: [A-Z]\w+)*")
_MAX_MENTIONS = 50
_MAX_QUESTIONS, _MAX_NAMES = 5, 4


def names_its_subject(question: str) -> bool:
    """Whether it is a whole question that has a name of its own."""
    return bool(_NAME.search(question)) and not _DEPENDS_ON_CHAT.search(question)


def chat_scope(
    index: ReadableIndex, question: str, earlier: Sequence[str], allowed: Filter, mode: Mode
) -> Filter:
    """The documents in which to search the question. Raises `UsageError` if that is unclear."""

    def search(query: str, scope: Filter = allowed, mode: Mode = mode, k: int = 1) -> list[Hit]:
        return list(index.search(query[-MAX_QUERY_CHARACTERS:], k=k, mode=mode, filter=scope))

    def naming(name: str) -> set[str]:
        hits = search(name, mode="keyword", k=_MAX_MENTIONS)
        return {hit.document for hit in hits if name.lower() in f"{hit.title} {hit.text}".lower()}

    def only(*documents: str) -> Filter:
        return allowed & Filter.parse({"document": list(documents)})

    def new_subject(text: str, subject: set[str]) -> set[str] | None:
        """The documents with the text's rarest name, unless all of `subject` has it too."""
        # The documents show what is a name where the user typed no capitals.
        known = (
            name for hit in search(text, mode="keyword", k=5) for name in _NAME.findall(hit.text)
        )
        names = {*_NAME.findall(text), *(name for name in known if name.lower() in text.lower())}
        found = map(naming, sorted(names, key=lambda name: (-len(name), name))[:_MAX_NAMES])
        return min((each for each in found if not subject or subject - each), key=len, default=None)

    subject, about = set[str](), " ".join(earlier[-_MAX_QUESTIONS:])
    for text in earlier[-_MAX_QUESTIONS:]:
        if documents := new_subject(text, subject):
            subject, about = documents, text
    if _DEPENDS_ON_CHAT.search(question) and search(about, mode="keyword"):
        raise UsageError(NEEDS_A_MODEL)
    is_named = bool(subject)
    subject = subject or {hit.document for hit in search(about) if not hit.weak}
    best = next((hit.document for hit in search(question)), None)
    if not (subject and best) or new_subject(question, subject) is not None:
        return allowed
    answers = [hit for hit in search(question, only(*subject), k=2) if not hit.weak]
    # A document that shares no word with what was asked before is on another topic.
    if not (answers or best in subject or search(about, only(best), "keyword")):
        return allowed
    if not (is_named or best in subject):
        raise UsageError(NEEDS_A_MODEL)
    # One document may say the same of several subjects, as a table or a catalogue does.
    repeats_name = any(name in about for name in _NAME.findall(question))
    if is_named and not repeats_name and len(answers) > 1 and _are_parallel(*answers):
        raise UsageError(NEEDS_A_MODEL)
    return only(*subject)


def _are_parallel(first: Hit, second: Hit) -> bool:
    ours, theirs = (re.sub(r"\d|[A-Z]\w*", "", hit.text).split() for hit in (first, second))
    return SequenceMatcher(None, ours, theirs).ratio() > 0.6
