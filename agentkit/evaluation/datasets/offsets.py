"""Keeps labelled offsets right in files with Windows line ends or a byte-order mark.

An index counts CRLF as one character and drops the mark, but a labelling tool may have counted
both. Each way of counting is tried, and the one that puts most labels on word boundaries wins.
"""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import product, starmap
from typing import NamedTuple

from agentkit.evaluation.datasets.corpus import Corpus
from agentkit.evaluation.labels import LabelledQuestion, Region
from agentkit.sources.common.files import reading

PLAIN_TEXT = (".txt", ".text", ".rst", ".md", ".markdown")
LINE_END = re.compile(rb"\r\0?\n|\r|\n")  # The zero byte is UTF-16's.
MARKS = (b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")


class _Extras(NamedTuple):
    """What indexing removes from a file: a byte-order mark, and carriage returns by offset."""

    marked: bool
    returns: list[int]

    def remove(self, region: Region, *, mark: bool, returns: bool) -> Region:
        edges = (max(0, offset - (mark and self.marked)) for offset in region[1:])
        return Region(region.document, *(n - returns * bisect_left(self.returns, n) for n in edges))


def realign(
    questions: Sequence[LabelledQuestion], corpus: Corpus, counted: set[Region]
) -> tuple[LabelledQuestion, ...]:
    """The questions, with the regions in `counted` converted to the index's offsets."""
    documents = sorted({region.document for region in counted})
    extras = {document: found for document in documents if (found := _extras(corpus, document))}
    regions = sorted(region for region in counted if region.document in extras)

    def counting(mark: bool, returns: bool) -> dict[Region, Region]:
        return {r: extras[r.document].remove(r, mark=mark, returns=returns) for r in regions}

    readings = starmap(counting, product((False, True), repeat=2))
    moved = max(readings, key=lambda places: sum(_fit(r, corpus) for r in places.values()))

    def move(spans: tuple[Region, ...]) -> tuple[Region, ...]:
        return tuple(moved.get(span, span) for span in spans)

    return tuple(
        replace(
            question,
            answer_spans=move(question.answer_spans),
            evidence_groups=tuple(tuple(map(move, group)) for group in question.evidence_groups),
        )
        for question in questions
    )


def _extras(corpus: Corpus, document: str) -> _Extras | None:
    file = corpus.file(document)
    if file is None or file.suffix.casefold() not in PLAIN_TEXT:
        return None
    with reading(file):
        data = file.read_bytes()
    if b"\r" not in data and not data.startswith(MARKS):
        return None
    returns: list[int] = []
    line_ends = re.finditer("\n", corpus.parse(document).text)
    for line_end, spelling in zip(line_ends, LINE_END.findall(data), strict=False):
        if len(spelling) > 1:
            returns.append(line_end.start() + len(returns))
    return _Extras(data.startswith(MARKS), returns)


def _fit(region: Region, corpus: Corpus) -> int:
    """A score that is highest when both ends of the region are on word boundaries."""
    text = corpus.parse(region.document).text
    if not region.start < region.end <= len(text):
        return -4
    before, after = text[region.start - 1 : region.start], text[region.end : region.end + 1]
    first, last = text[region.start], text[region.end - 1]
    return (
        (not first.isspace() and not before.isalnum())
        + (not last.isspace() and not after.isalnum())
        + (not first.isspace() and not before.strip())
        + (not last.isspace() and not after.strip())
    )
