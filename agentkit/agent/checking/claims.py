"""Cuts an answer into claims, each with the ids that it cites and the words that it quotes."""

import re
from bisect import bisect, bisect_left
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from agentkit.agent.checking.language import LIST_MARK, content_words, sentence_spans
from agentkit.agent.checking.quotations import CODE, quotation_spans
from agentkit.agent.checking.statements import cell_statements
from agentkit.results.passage import ID_PATTERN
from agentkit.sources.common.cells import split_row
from agentkit.templates.excerpts import is_row

_ID = re.compile(ID_PATTERN, re.IGNORECASE)
_BRACKETS = re.compile(rf"[\[【][^\[\]【】\n]{{1,200}}[\]】]|{ID_PATTERN}", re.IGNORECASE)
# Masks each character of a citation while the text is split, so that offsets stay the same.
_MARK = "\0"
_MARKS = re.compile(r" ?\(?\0(?:\0|[ ,;]{1,2}\0| and \0)*\)?")
_OPENS_SENTENCE = re.compile(r" [a-z]|:")
# Removed from a claim: confidence scores, emphasis, page numbers and "according to …".
_ASIDE = re.compile(
    r"(?i)^\W*confidence(?: score| level)?\W*[\d.]+\W*$"
    r"|\*\*|(?<!\w)\*(?=[^\W\d])|(?<=\w)\*(?![\w*])"
    r"| ?\((?:see )?(?:pages?|pp?\.|lines?|rows?|sections?|clauses?|slides?|§) ?\d[^()]*\)"
    r"|^(?:according to|based on|as stated in|per)\b[^,]{0,60}, "
    r"|^(?:it|the(?: (?-i:[a-z]+)){1,2}) (?:says|states|notes|specifies)(?: that|:)? "
)
_HEADING = re.compile(r"\s*(?:#+ .*|(?:[-*] |\d+\. )?\*\*[^*\d\0]{1,60}(?<![.!])\*\*)\s*")


@dataclass(frozen=True, slots=True)
class Claim:
    """A sentence, its part up to a citation, or a table's cell with its row and column.

    Attributes:
        ids: What it cites. If `cited` is false, these are the ids of the nearest claim that cites.
        rests_on: The passages to check it against: `ids`, and those earlier in its sentence.
        may_use: All that its sentence cites, from which a figure may be worked out.
        lead: What introduces it: a heading, a list's opening words, or the start of its sentence.
        previous: The sentence before it.
        is_lead: Whether it only introduces the claims that follow, and is judged with them.
        continues: Whether it is a later part of a sentence that has several citations.
    """

    text: str
    ids: frozenset[str]
    rests_on: frozenset[str]
    may_use: frozenset[str] = frozenset()
    quotations: tuple[str, ...] = ()
    lead: str = ""
    previous: str = ""
    cited: bool = True
    is_lead: bool = False
    continues: bool = False


def split_claims(text: str, references: Collection[str]) -> list[Claim]:
    """`references` are the names by which the text cites, whether or not they are real ids."""

    def hide(found: re.Match[str]) -> str:
        names = {*_ID.findall(found[0].lower()), *re.split(r"[,;] ?", found[0][1:-1])}
        cites = any(name in references for name in (found[0][1:-1], *names))
        return _MARK * len(found[0]) if cites else found[0]

    def ids_at(spans: list[tuple[int, int]]) -> frozenset[str]:
        return frozenset(_ID.findall(" ".join(text[a:b] for a, b in spans).lower()))

    marked = _BRACKETS.sub(hide, text.replace(_MARK, " "))
    quoted = quotation_spans(marked.replace(_MARK, " "))
    claims: list[Claim] = []
    lead, header = "", list[str]()
    for start, end in _sentences(marked, quoted):
        sentence, line = _plain(marked[start:end]), marked[marked.rfind("\n", 0, start) + 1 : end]
        marks = [found.span() for found in _MARKS.finditer(marked, start, end)]
        previous = claims[-1].text if claims else ""
        ids = ids_at(marks)
        base = Claim(sentence, ids, ids, lead=lead, previous=previous, cited=bool(marks))
        if is_row(sentence) and header:
            cells = cell_statements(header, split_row(sentence))
            claims += (replace(base, text=f"{name}{cell}.") for _, name, cell in cells)
            continue
        header = split_row(sentence) if is_row(sentence) else []
        if header or sentence.endswith(":") or _HEADING.fullmatch(line):
            base = replace(base, is_lead=True, lead="")
            lead = lead if header else sentence
        so_far = frozenset[str]()
        for first, last, own in _parts(marked, start, end, marks):
            inside = quoted[bisect_left(quoted, (first, 0)) : bisect_left(quoted, (last, 0))]
            part = replace(
                base,
                text="" if header else _plain(marked[first:last]),
                ids=ids_at(own),
                quotations=tuple(_MARKS.sub("", marked[a:b]) for a, b in inside),
            )
            so_far |= part.ids
            part = replace(part, rests_on=so_far, may_use=base.ids)
            if first > start:
                part = replace(part, lead=_plain(marked[start:first][-400:]), continues=True)
            claims.append(part)
    return _share_citations(claims)


def _plain(marked: str) -> str:
    marked = re.sub(r"```\w*\n(.+)\n\s*```", r"`\1`", marked)
    return _ASIDE.sub("", _MARKS.sub("", marked).strip()).strip()


def _sentences(marked: str, quoted: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Each sentence's range. No sentence ends inside a quotation or code."""

    def blank(found: re.Match[str]) -> str:
        # `[id] says` opens a sentence. Any other citation belongs to what stands before it.
        opens = _OPENS_SENTENCE.match(marked, found.end())
        return found[0][0].replace(_MARK, "X") + ("X" if opens else " ") * (len(found[0]) - 1)

    plain = list(_MARKS.sub(blank, marked))
    for start, end in (*quoted, *(code.span() for code in CODE.finditer(marked))):
        plain[start : end - 1] = re.sub(r"[.!?。\n]", " ", "".join(plain[start : end - 1]))
    for line in re.finditer(r"[^\n]+", re.sub('["“”„«»]', " ", "".join(plain))):
        opening = LIST_MARK.match(marked[line.start() : line.end()].replace("**", "__"))
        first = line.start() + (opening.end() if opening else 0)
        for start, end in sentence_spans(line[0][first - line.start() :]):
            yield first + start, first + end


def _parts(
    marked: str, start: int, end: int, marks: list[tuple[int, int]]
) -> list[tuple[int, int, list[tuple[int, int]]]]:
    """Splits a sentence at its citations, into the start, end and citation spans of each part."""
    if len(marks) < 2:
        return [(start, end, marks)]
    if content_words(marked[start : marks[0][0]]):
        cuts = [start, *(last for _, last in marks[:-1]), end]
    else:  # "[a] says this, and [b] that."
        cuts = [start, *(first for first, _ in marks[1:]), end]
    return [(*span, [mark]) for span, mark in zip(pairwise(cuts), marks, strict=True)]


def _share_citations(claims: list[Claim]) -> list[Claim]:
    """A bare "Source: [id]" cites for what precedes it, and "[id] says:" for what follows."""
    for at, claim in enumerate(claims):
        if claim.cited and (claim.is_lead or not content_words(claim.text)):
            ahead = claim.is_lead and at + 1 < len(claims)
            for other in range(at + 1, len(claims)) if ahead else range(at - 1, -1, -1):
                if claims[other].cited:
                    break
                claims[other] = replace(
                    claims[other], ids=claim.ids, rests_on=claim.ids, cited=True
                )
    citing = [at for at, claim in enumerate(claims) if claim.ids]
    everything = frozenset().union(*{claim.ids for claim in claims})
    for at, claim in enumerate(claims):
        if citing and not claim.cited:
            nearest = claims[citing[min(bisect(citing, at), len(citing) - 1)]]
            claims[at] = replace(claim, ids=nearest.ids, rests_on=everything)
    return claims
