"""What a claim rests on: the sentences and table rows of the passages that it cites."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest

from agentkit.agent.checking.figures import (
    CURRENCIES,
    SCALES,
    SHORT_SCALES,
    YEAR,
    Figure,
    find_figures,
)
from agentkit.agent.checking.language import LIST_MARK, content_words, language, sentence_spans
from agentkit.agent.checking.quotations import normalised
from agentkit.agent.checking.statements import cell_statements
from agentkit.results.passage import Passage
from agentkit.sources.common.cells import split_row
from agentkit.templates.excerpts import is_row

_WRAP = re.compile(r"(?<=[^\n|])\r?\n[ \t]*(?=[a-z$€£(]|\d+[^\d.)])")
_DECLARED_SCALE = re.compile(
    r"(?i)(?:\bin |[$€£¥] ?|\b(?:usd|eur|gbp) ?|[(|] ?)['’]?"
    r"(thousand|million|billion|bn|mn|000|(?<=[$€£¥'’])[mk])s?\b"
)
_SPENT = re.compile(r"(?i)\A(?!.*\bincome\b).*(?:expen|paid|purchase|payment|cost)")
# Entailment models are trained on a few sentences, and their cost grows with what they read.
_MIN_PREMISE, _MAX_PREMISE = 250, 1000
# The most sentences looked at for one word. A commoner word would make the work quadratic.
_MAX_POSTINGS = 50
# The question's words count too, since a paraphrase may share no word with its source.
_QUESTION_WEIGHT = 0.4


@dataclass(frozen=True, slots=True)
class Fact:
    """A sentence, or a table cell worded as one. `headings` are its document and its section."""

    text: str
    figures: tuple[Figure, ...]
    headings: tuple[str, ...] = ()
    # For a cell, its row.
    row: str = ""


class CitedText:
    """The facts of some passages, indexed by their words."""

    def __init__(self, passages: Iterable[Passage]) -> None:
        self.passages = sorted(passages, key=lambda each: (each.document, each.start or 0))
        self.text = "\n".join(f"{_name(each)}\n{_body(each)}" for each in self.passages)
        self.has_image = any(each.image for each in self.passages)
        # A quotation may run on from one passage into the next.
        self.wordings = (" ".join(each.text for each in self.passages), self.text)
        self.words = content_words(self.text)
        self.language = language("\n".join(each.text for each in self.passages))
        self.spaced = " ".join(self.text.split())
        self.facts = list(dict.fromkeys(_facts(self.passages)))
        self.places = {fact: at for at, fact in enumerate(self.facts)}
        stated = (fact for fact in self.facts if not fact.text.endswith("?"))
        # A claim that equals one of these is confirmed without a model.
        self.repetitions = {normalised(_opening(fact) + fact.text) for fact in stated}
        self.repetitions |= {normalised(each.text) for each in self.passages}
        self._postings: dict[float, list[int]] = defaultdict(list)
        for at, fact in enumerate(self.facts):
            for term in _terms(fact.text, fact.figures):
                self._postings[term].append(at)

    def closest(self, statement: str, question: str) -> tuple[list[Fact], list[Fact]]:
        """The facts that best cover the words of both texts, and then a few more as context."""
        shared: dict[int, dict[float, float]] = defaultdict(dict)
        weights: dict[float, float] = dict.fromkeys(content_words(question), _QUESTION_WEIGHT)
        weights |= dict.fromkeys(_terms(statement, find_figures(statement)), 1)
        for term, weight in weights.items():
            for at in (postings := self._postings.get(term, []))[:_MAX_POSTINGS]:
                shared[at][term] = weight * len(postings) ** -0.5
        chosen: list[Fact] = []
        context: list[Fact] = []
        covered: set[float] = set()
        # Also the sentence before each match, and the first few in case no word is shared.
        left = {*shared, *(at - 1 for at in shared if at), *range(min(len(self.facts), 10))}
        length = 0
        while left and length < _MAX_PREMISE:
            best = max(
                sorted(left),
                key=lambda at: sum(w / (20 if t in covered else 1) for t, w in shared[at].items()),
            )
            left.remove(best)
            adds_nothing = bool(chosen) and shared[best].keys() <= covered
            if adds_nothing:
                if length > _MIN_PREMISE:
                    break
                if self.facts[best].row not in ("", *(each.row for each in chosen)):
                    continue
            covered.update(shared[best])
            (context if adds_nothing else chosen).append(self.facts[best])
            length += len(self.facts[best].text)
        return chosen, context


def _opening(fact: Fact) -> str:
    """Words such as "You must not:", without which an item of a list says something else."""
    return "".join(each for each in fact.headings[1:] if each.endswith(":") and not fact.row)


def _terms(text: str, figures: Iterable[Figure]) -> set[float]:
    # Figures keep two digits, so that rounded ones match, and are negated to differ from word ids.
    return {*content_words(text), *(-float(f"{abs(each.value):.2g}") for each in figures)}


def _name(passage: Passage) -> str:
    """Its title, and any year in its file's name. The 3 of "lease-03.md" is no figure."""
    name = re.sub(r"\.\w{1,5}$|(?<!\d)\d{1,3}(?!\d)|[\W_]", " ", passage.document).split()
    added = [word for word in name if len(word) > 1 and word.lower() not in passage.title.lower()]
    return ", ".join(filter(None, (passage.title, " ".join(added))))


def _body(passage: Passage) -> str:
    above = sorted(passage.evidence, key=lambda e: (e.role == "table_header", e.start or 0))
    lines = "\n".join([*(each.text for each in above), passage.context]).splitlines()
    return "\n".join([*dict.fromkeys(filter(None, lines)), passage.text])


def _facts(passages: list[Passage]) -> Iterator[Fact]:
    header: list[str] = []
    for before, passage in zip([None, *passages], passages, strict=False):
        lines = [line for line in _WRAP.sub(" ", _body(passage)).splitlines() if line.strip()]
        # A header that is cited by its own id heads the rows that are cited with it.
        if not before or before.document != passage.document or "\n" in before.text:
            header = []
        heading = ""
        for at, line in enumerate(lines):
            headings = (_name(passage), heading * (heading != passage.title))
            text = LIST_MARK.sub("", line).replace("**", "")
            if not is_row(line):
                header = []
                opens = text.endswith(":") or any(map(is_row, lines[at + 1 : at + 2]))
                is_heading = line.startswith("#") or line in passage.context.splitlines()
                if (opens or is_heading) and len(text) < 200 and at + 1 < len(lines):
                    heading = text
                    if not text.endswith("."):
                        continue
                for start, end in sentence_spans(text):
                    sentence = text[start:end].strip()
                    yield Fact(sentence, tuple(find_figures(sentence)), headings)
            elif re.search(r"\w", line):
                cells = split_row(text)
                has_rows = at + 1 < len(lines) or len(passages) > 1
                if has_rows and not (header and cells[0]) and _is_header(cells):
                    header = [" ".join(p).strip() for p in zip_longest(header, cells, fillvalue="")]
                else:
                    yield from _cells(cells, header, headings)


def _is_header(cells: list[str]) -> bool:
    return not any(f.is_amount and f.written == cell for cell in cells for f in find_figures(cell))


def _cells(row: list[str], header: list[str], headings: tuple[str, str]) -> Iterator[Fact]:
    for column, name, cell in cell_statements(header, row):
        # Accounts put a negative amount in brackets, and also what was spent.
        sign = "" if _SPENT.search(name) else "-"
        text = name + re.sub(r"^([$€£]?) ?\(([$€£]?[\d,.]+%?)\)(%?)$", rf"{sign}\1\2\3", cell) + "."
        labels = " | ".join([column, row[0], *header[:1], headings[1]])
        figures = find_figures(text)
        year = next((int(f.value) for f in figures if f.unit == YEAR), None)
        declared = (
            replace(_as_declared(f, labels), year=year) if f.is_amount and f.end > len(name) else f
            for f in figures
        )
        yield Fact(text, tuple(declared), headings, "|".join(row))


def _as_declared(figure: Figure, labels: str) -> Figure:
    """A cell's figure in the scale and currency that its column, row or caption gives it."""
    declared = _DECLARED_SCALE.search(labels)
    if not declared or figure.step > 1 or figure.unit not in (None, *CURRENCIES.values()):
        return figure
    scale = (SCALES | SHORT_SCALES).get(declared[1].lower(), 1e3)
    unit = figure.unit or next((CURRENCIES[sign] for sign in labels if sign in CURRENCIES), None)
    # The unscaled value stays valid: amounts per share are not scaled, and answers omit scales.
    return replace(figure, value=figure.value * scale, unit=unit, readings=(figure.value,))
