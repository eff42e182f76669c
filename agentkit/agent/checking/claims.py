"""Cuts an answer into claims, each with the ids that it cites and the words that it quotes."""

import re
from bisect import bisect
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from agentkit.agent.checking.language import content_words, sentence_spans
from agentkit.agent.checking.quotations import quotation_spans
from agentkit.results.answer import ID_PATTERN

_ID = re.compile(ID_PATTERN, re.IGNORECASE)
_BRACKETS = re.compile(rf"[\[【][^\[\]【】\n]{{1,200}}[\]】]|{ID_PATTERN}", re.IGNORECASE)
# Stands for each character of a citation while the text is cut.
_MARK = "\0"
_MARKS = re.compile(r"\(?\0(?:\0|[ ,;]{1,2}\0| and \0)*\)?")
_OPENS_SENTENCE = re.compile(r" [a-z]|:")
# A prompt may ask the model how sure it is, which no source can tell.
_CONFIDENCE = re.compile(r"(?i)[^\w\0]*confidence(?: score| level)?\W*[\d.]+[^\w\0]*")
_LINE_START = re.compile(r"\s*(?:(?:[>#*•+-]+|\d{1,2}[.)])\s+)*")


@dataclass(frozen=True, slots=True)
class Claim:
    """A sentence, or its part up to a citation. `header` is that of the table whose row it is.

    One that cites nothing has the `ids` of the nearest that does, and `cited` false.
    """

    text: str
    ids: tuple[str, ...] = ()
    quotations: tuple[str, ...] = ()
    header: str = ""
    cited: bool = True


def split_claims(text: str, references: Collection[str]) -> list[Claim]:
    """`references` are the names by which the text cites, whether or not they are real ids."""

    def hide(found: re.Match[str]) -> str:
        names = {*_ID.findall(found[0].lower()), *re.split(r"[,;] ?", found[0][1:-1])}
        cites = found[0][1:-1] in references or not names.isdisjoint(references)
        return _MARK * len(found[0]) if cites else found[0]

    marked = _BRACKETS.sub(hide, text.replace(_MARK, " "))
    quoted = quotation_spans(marked.replace(_MARK, " "))
    claims = []
    for start, end, header in _sentences(marked, quoted):
        if _CONFIDENCE.fullmatch(marked, start, end):
            continue
        parts = list(_parts(marked, start, end, whole=bool(header)))
        everything = [name for *_, cites in parts for name in cites]
        for first, last, cites in parts:
            written = " ".join(text[a:b] for a, b in cites or everything).lower()
            words = _MARKS.sub("", marked[first:last]).replace("**", "")
            claims.append(
                Claim(
                    words.strip(),
                    tuple(dict.fromkeys(_ID.findall(written))),
                    tuple(_MARKS.sub("", marked[a:b]) for a, b in quoted if first <= a < last),
                    header,
                    cited=bool(written),
                )
            )
    return _share_citations(claims)


def _sentences(marked: str, quoted: list[tuple[int, int]]) -> Iterator[tuple[int, int, str]]:
    """Each sentence's range, and its table's header. No sentence ends inside a quotation."""

    def blank(found: re.Match[str]) -> str:
        # `[id] says` opens a sentence. Any other citation belongs to what stands before it.
        return ("X" if _OPENS_SENTENCE.match(marked, found.end()) else " ") * len(found[0])

    plain = list(_MARKS.sub(blank, marked))
    for start, end in quoted:
        plain[start : end - 1] = re.sub(r"[.!?。\n]", " ", "".join(plain[start : end - 1]))
    header = ""
    for line in re.finditer(r"[^\n]+", re.sub('["“”„«»]', " ", "".join(plain))):
        header = (header or line[0]) if line[0].lstrip().startswith("|") else ""
        opening = _LINE_START.match(marked, line.start(), line.end())
        first = opening.end() if opening else line.start()
        for start, end in sentence_spans(line[0][first - line.start() :]):
            yield first + start, first + end, header


def _parts(
    marked: str, start: int, end: int, *, whole: bool
) -> Iterator[tuple[int, int, list[tuple[int, int]]]]:
    """A sentence's ranges, each with those of its citations."""
    marks = [found.span() for found in _MARKS.finditer(marked, start, end)]
    if whole or len(marks) < 2:
        yield start, end, marks
    elif not content_words(marked[start : marks[0][0]]):  # "[a] says this, and [b] that."
        cuts = [start, *(first for first, _ in marks[1:]), end]
        yield from ((*span, [mark]) for span, mark in zip(pairwise(cuts), marks, strict=True))
    else:
        cuts = [start, *(last for _, last in marks[:-1]), end]
        yield from ((*span, [mark]) for span, mark in zip(pairwise(cuts), marks, strict=True))


def _share_citations(claims: list[Claim]) -> list[Claim]:
    """A bare "Source: [id]" cites for what precedes it, and "[id] says:" for what follows."""
    for at, claim in enumerate(claims):
        if not claim.cited:
            continue
        if claim.text.endswith(":") and at + 1 < len(claims):
            served = range(at + 1, len(claims))
        elif not content_words(claim.text):
            served = range(at - 1, -1, -1)
        else:
            continue
        for other in served:
            if claims[other].cited:
                break
            claims[other] = replace(claims[other], ids=claim.ids, cited=True)
    citing = [at for at, claim in enumerate(claims) if claim.ids]
    return [
        claim
        if claim.cited or not citing
        else replace(claim, ids=claims[citing[min(bisect(citing, at), len(citing) - 1)]].ids)
        for at, claim in enumerate(claims)
    ]
