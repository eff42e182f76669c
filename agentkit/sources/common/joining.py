"""One document made of parts that different readers have parsed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from agentkit.sources.common.limits import check_length
from agentkit.sources.common.parsed import NONE, Kind, Parsed

_LINKS = ("heading", "lead")


def excerpt(parsed: Parsed, start: int, end: int) -> Parsed:
    """The part between two offsets, which must fall between blocks."""
    first, stop = parsed.sentences["start"].searchsorted([start, end])
    sentences = parsed.sentences[first:stop].copy()
    sentences["start"] -= start
    sentences["end"] -= start
    sentences["block"] -= sentences["block"][:1].sum()
    for link in _LINKS:
        sentences[link] = np.maximum(sentences[link] - first, NONE)
    return Parsed(text=parsed.text[start:end], title="", sentences=sentences)


def joined(head: Parsed, parts: Sequence[Parsed]) -> Parsed:
    """The parts in order, under the heading that `head` opens with. Pages and lines are dropped."""
    parts = [head, *(part for part in parts if len(part.sentences) or part.pictures)]
    check_length(sum(len(part.text) + 2 for part in parts))
    tables, characters, rows, blocks = [], 0, 0, 0
    pictures = []
    for part in parts:
        sentences = part.sentences.copy()
        sentences["start"] += characters
        sentences["end"] += characters
        sentences["block"] += blocks
        sentences["page"] = sentences["line"] = 0
        for link in _LINKS:
            sentences[link][sentences[link] != NONE] += rows
        if rows and Kind.HEADING in head.sentences["kind"][:1]:
            sentences["heading"][sentences["heading"] == NONE] = 0
        tables.append(sentences)
        for each in part.pictures:
            start, end = each.start + characters, each.end + characters
            pictures.append(replace(each, page=None, box=None, start=start, end=end))
        characters += len(part.text) + 2
        rows += len(sentences)
        blocks = int(sentences["block"].max(initial=blocks - 1)) + 1
    text = "\n\n".join(part.text for part in parts)
    return Parsed(
        text=text,
        title=head.title,
        sentences=np.concatenate(tables),
        pictures=tuple(pictures),
        embedded={key: data for part in parts for key, data in part.embedded.items()},
    )
