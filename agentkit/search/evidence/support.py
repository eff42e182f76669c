"""Chooses the sentences that prove a hit, each with its role, and none that adds nothing."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from agentkit.results.hits import Evidence, Role
from agentkit.search import cues
from agentkit.search.evidence.identity import LONG_DOCUMENT
from agentkit.search.evidence.labels import is_code, labels
from agentkit.search.evidence.references import References
from agentkit.search.evidence.sheet import Sheet
from agentkit.sources.parsed import NONE, Kind
from agentkit.store.protocol import StoredDocument

# A governing sentence is worth reading if it holds this share of what is asked and the hit lacks.
_WORTH_READING = 0.1
# And a longer one must hold more: all of it at this many words.
_WORDS_PER_QUESTION = 200
_SHORT_ITEM = 12
# A sentence of this many words can be understood without knowing what its pronoun stands for.
_SELF_CONTAINED = 20
_MOST_IDENTITY_SENTENCES = 4
# A later identity sentence must bring this share of the identifying terms' weight.
_IDENTITY_GAIN = 0.04


def locate(document: StoredDocument, sentence: int) -> dict[str, Any]:
    """The fields of the `Span` for one sentence."""
    start, end, page, line = document.parsed.sentences[["start", "end", "page", "line"]][
        sentence
    ].item()
    return {
        "document": document.info.id,
        "start": start,
        "end": end,
        "page": page or None,
        "line": line or None,
        "text": document.parsed.text[start:end],
    }


def evidence_for(sheet: Sheet, references: References, row: int) -> tuple[Evidence, ...]:
    """What identifies the document first, then what governs the sentence."""
    number = sheet.owner[row]
    candidate = sheet.candidates[number]
    governing: dict[int, Role] = {}
    for other, role in _governing(sheet, references, row, governing):
        if other not in (NONE, row):
            governing.setdefault(other, role)
    chosen = dict(_identifying(sheet, row, [row, *governing])) | governing
    evidence = [
        Evidence(**locate(candidate.document, other - sheet.firsts[number]), role=role)
        for other, role in chosen.items()
    ]
    # A long document is found by its own words, and a mention of its title adds nothing.
    if candidate.bridge is not None and sheet.sizes[number] < 10 * LONG_DOCUMENT:
        evidence.append(Evidence(**locate(*candidate.bridge), role="bridge"))
    return tuple(evidence)


def _governing(
    sheet: Sheet, references: References, row: int, chosen: Collection[int]
) -> Iterator[tuple[int, Role]]:
    """The sentences that govern the row. `chosen` holds those yielded so far."""
    traits = sheet.traits[row]
    link = {name: int(targets[row]) for name, targets in sheet.links.items()}
    twins = [twin for twin in references.twins.get(row, []) if twin != row]

    def adds(other: int) -> bool:
        added = sheet.adds([row, *chosen], other)
        return bool(added >= _WORTH_READING + sheet.traits["words"][other] / _WORDS_PER_QUESTION)

    def tells_apart(name: str) -> bool:
        """Whether like sentences stand under other governors, so that only this one says which."""
        return any(sheet.links[name][twin] != link[name] for twin in twins)

    for other in references.dated_by.get(row, []):
        yield other, "period"
    source = int(references.source[row])
    if source != NONE and row not in references.dated_by:
        role = references.roles[row]
        codes = filter(is_code, labels(sheet.text(row)))
        coded = sheet.focus.identifying.any() and any(code in sheet.text(source) for code in codes)
        if role != "definition" or twins or coded or adds(source):
            yield source, role
    if traits["kind"] == Kind.TABLE_ROW:
        yield link["lead"], "table_header"
    elif adds(link["lead"]) or (link["opener"] <= link["lead"] and _is_fragment(sheet.text(row))):
        yield link["lead"], "list_intro"

    # Where like sentences stand elsewhere, the heading or else the paragraph's opening says which.
    if source != NONE or row in references.dated_by:
        twins = []
    same_section = any(sheet.links["heading"][twin] == link["heading"] for twin in twins)
    by_opener = same_section and tells_apart("opener")
    conditional = sheet.traits["condition"][link["opener"]]
    if by_opener and traits["pronoun"] and not conditional:
        yield link["opener"], "antecedent"
    elif adds(link["antecedent"]) or (traits["pronoun"] and traits["words"] < _SELF_CONTAINED):
        yield link["antecedent"], "antecedent"
    dated = (
        tells_apart("opener") and link["opener"] != NONE and cues.date(sheet.text(link["opener"]))
    )
    if by_opener or dated or ((conditional or twins) and adds(link["opener"])):
        yield link["opener"], "condition" if conditional else "period" if dated else "context"
    is_title = sheet.links["previous"][link["heading"]] == NONE
    if not is_title and ((twins and not same_section and not dated) or adds(link["heading"])):
        yield link["heading"], "heading"


def _is_fragment(item: str) -> bool:
    """Whether a list item goes on from its introduction, and cannot be read alone."""
    words = item.split(maxsplit=_SHORT_ITEM)
    return len(words) <= _SHORT_ITEM or words[1][0].islower() or not item.endswith(".")


def _identifying(sheet: Sheet, row: int, shown: list[int]) -> Iterator[tuple[int, Role]]:
    """The fewest and shortest sentences that hold the identifying terms not yet shown."""
    question, number = sheet.question, sheet.owner[row]
    candidate, first = sheet.candidates[number], sheet.firsts[number]
    wanted = sheet.focus.identifying & (candidate.counts > 0)
    if not wanted.any() and number == 0 and sheet.sizes[number] >= LONG_DOCUMENT:
        # A name that opens this document and hardly occurs in another still shows which it is.
        opening = candidate.in_opening & (question.frequencies <= 2)
        wanted = question.is_name & ~question.is_pair & opening
    if not wanted.any():
        return
    weights = (question.weights + 0.5)[wanted]
    sentences = np.unique(candidate.sentences[wanted[candidate.terms]])
    held = sheet.held[first + sentences][:, wanted] == 1
    lacking = weights * ~(sheet.held[shown][:, wanted] == 1).any(axis=0)
    words = sheet.traits["words"][first + sentences]
    merit = candidate.traits.authority[sentences] / (1 + words / 100)
    for _ in range(_MOST_IDENTITY_SENTENCES if len(sentences) else 0):
        gains = held @ lacking
        best = int(np.argmax(gains * merit))
        if gains[best] < _IDENTITY_GAIN * weights.sum():
            return
        brought = question.made_of[wanted][held[best] & (lacking > 0)].any(axis=0)
        names = [word for word, kept in zip(question.words, brought, strict=True) if kept]
        dates = len(names) <= 3 and cues.NAMES_PERIOD.search(" ".join(names))
        yield int(first + sentences[best]), "period" if dates else "identity"
        lacking = lacking * ~held[best]
