"""The passages that differ between two documents."""

from dataclasses import replace
from itertools import groupby

from rapidfuzz.distance import Levenshtein

from agentkit.results.changes import Change, Changes
from agentkit.results.hits import Span
from agentkit.search.passages import locate
from agentkit.store.protocol import StoredDocument


def diff(old: StoredDocument, new: StoredDocument) -> Changes:
    """Each run of sentences that differs by more than its spacing and line breaks."""
    numbers: dict[str, int] = {}
    before, after = (
        [
            numbers.setdefault(" ".join(document.parsed.text[start:end].split()), len(numbers))
            for start, end in document.parsed.sentences[["start", "end"]].tolist()
        ]
        for document in (old, new)
    )
    changes = Changes()
    for same, run in groupby(Levenshtein.opcodes(before, after), lambda edit: edit.tag == "equal"):
        if not same:
            edits = list(run)
            changes.append(
                Change(
                    old=_span(old, edits[0].src_start, edits[-1].src_end),
                    new=_span(new, edits[0].dest_start, edits[-1].dest_end),
                )
            )
    return changes


def _span(document: StoredDocument, first: int, stop: int) -> Span:
    """Those sentences, or if there are none the empty span where they would stand."""
    if first < stop:
        return locate(document, first, stop - 1)
    if not document.info.sentences:
        return Span(document=document.info.id, start=0, end=0, page=None, line=None, text="")
    near = locate(document, max(first - 1, 0), max(first - 1, 0))
    offset = near.end if first else near.start
    return replace(near, start=offset, end=offset, text="")
