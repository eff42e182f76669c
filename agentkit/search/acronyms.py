"""Lets an acronym and its long form find each other."""

from collections.abc import Iterator, Sequence

import regex

from agentkit.scoring.keywords import initials_id, is_stop_word
from agentkit.scoring.words import split_words, word_id
from agentkit.search.structure import Structure
from agentkit.store.protocol import StoredDocument, View

# How many acronyms, and how many phrases, of one question are looked up, and in how many documents.
_LOOKUPS, _DOCUMENTS = 3, 2
_PLAIN = regex.compile(r"\p{L}\p{Ll}+").fullmatch


def alternatives(
    view: View, words: Sequence[str], named: Sequence[bool]
) -> Iterator[tuple[int, int, str]]:
    """The first and last of some words, and their acronym or long form in the documents."""
    short = {w.upper(): at for at, w in enumerate(words) if w.isalpha() and 1 < len(w) < 7}
    content = [at for at, word in enumerate(words) if _PLAIN(word) and not is_stop_word(word)]
    phrases = {
        "".join(words[at][0] for at in places).upper(): run
        for size in (5, 4, 3, 2)
        for run in zip(*(content[skip:] for skip in range(size)), strict=False)
        if run[-1] - run[0] <= size and (size > 2 or (named[run[0]] and named[run[1]]))
        for places in (run, range(run[0], run[-1] + 1))
    }
    asked = [acronym for acronym in (*short, *phrases) if not is_stop_word(acronym.lower())]
    counts = view.document_frequencies([word_id(acronym) for acronym in asked])
    known = {acronym for acronym, count in zip(asked, counts, strict=True) if count}

    shouted = all(word == word.upper() for word in words)
    likely = [
        acronym
        for acronym, at in short.items()
        if (words[at] == acronym and not shouted)
        or (acronym in asked and (acronym not in known or not {*acronym} & {*"AEIOUY"}))
    ]
    for acronym in likely[:_LOOKUPS]:
        for document in _holding(view, [initials_id(acronym), word_id(acronym)]):
            long_form, defined = Structure.of(document).acronyms.get(acronym, ("", False))
            # Many names share their initials, so those count only where nothing better is known.
            if long_form and (defined or (len(acronym) > 2 and acronym not in known)):
                yield short[acronym], short[acronym], long_form

    for acronym in [acronym for acronym in phrases if acronym in known][:_LOOKUPS]:
        run = phrases[acronym]
        for document in _holding(view, [word_id(acronym)])[:1]:
            long_form, defined = Structure.of(document).acronyms.get(acronym, ("", False))
            same = {word_id(words[at]) for at in run} <= {*map(word_id, split_words(long_form))}
            # Plain words must spell it with none left out: "actors in Friends paid" is no AFP.
            spelt = len(acronym) > run[-1] - run[0] and len(content) <= len(run) + 2
            whole = spelt or all(named[at] for at in run)
            if same or (whole and not defined and len(run) > 2 and acronym in document.parsed.text):
                yield run[0], run[-1], acronym


def _holding(view: View, terms: list[int]) -> list[StoredDocument]:
    return view.load([match.document for match in view.by_keywords(terms, _DOCUMENTS)])
