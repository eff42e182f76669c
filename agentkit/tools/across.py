"""A short citable line for each document that answers a question or holds a phrase."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby

from agentkit.results.filter import Filter
from agentkit.results.hits import Hit
from agentkit.results.passage import Passage
from agentkit.scoring.keywords import is_stop_word
from agentkit.scoring.words import split_words, word_id
from agentkit.search.passages import densest
from agentkit.store.protocol import load_all
from agentkit.tools.library import Library
from agentkit.tools.reading import LONGEST_PART, Reader
from agentkit.tools.rendering import CLOSING, OPENING, Output, body, body_once, label, quoted

# The documents that one call shows, and those that it only names.
SHOWN, NAMED = 50, 60
# A weak hit with this score is unsure, and is shown unasked. One below it is unlikely.
_UNSURE = 0.01
# The lines of one call share this many characters, but none is cut shorter than the second.
_SHARED_CHARACTERS, _SHORTEST_LINE = 6_000, 140
_HEADINGS = (
    "Seem to answer:",
    "Unsure, likeliest first. Some answer in other words, so read these too:",
    "Unlikely:",
)
# A shorter sentence may be a heading or a label, whose answer follows it.
_SHORT_SENTENCE = 60
# A row or a figure means nothing without these.
_NEEDED_ROLES = ("table_header", "period")


def each_output(library: Library, scope: Filter, query: str, offset: int) -> Output:
    """A line for each document that answers or may do so. The unlikely ones are only named.

    A model seldom asks for a second page, so the first has all that it needs for a list.
    """
    hits = library.index.search_each(query, mode=library.mode, filter=scope)
    with_text = [hit for hit in hits if hit.text]
    sure, unsure, unlikely = (Counter(map(_group, with_text))[group] for group in range(3))
    end = min(offset + SHOWN, sure + unsure if offset < sure + unsure else len(with_text))
    shown, readers = library.with_readers(with_text[offset:end])
    counts = f"{sure} seem to answer, {unsure} unsure, {unlikely} unlikely"
    lines = [f"Examined all {len(hits)} documents: {counts}."]
    passages: list[Passage] = []
    for group, members in groupby(shown, _group):
        length = _SHORTEST_LINE if group else _line_length(len(shown))
        parts = [_best_part(readers[hit.document], hit, query, length) for hit in members]
        lines += [_HEADINGS[group], _listing(parts, readers)]
        passages += parts
    if end < sure + unsure:
        left = sure + unsure - end
        lines.append(f"A list is incomplete without the next {left}. Continue with offset={end}.")
    elif rest := [hit.document for hit in with_text[end:]]:
        lines.append(f"{_named('Unlikely', rest)} For their lines, continue with offset={end}.")
    lines.append(_named("No text", [hit.document for hit in hits if not hit.text]))
    return Output("\n".join(filter(None, lines)), passages)


def _group(hit: Hit) -> int:
    """The position of the hit's heading in `_HEADINGS`."""
    return 0 if not hit.weak else 1 if hit.score >= _UNSURE else 2


def phrase_output(library: Library, scope: Filter, phrase: str, offset: int) -> Output:
    """Exact counts, and the first match in each document that has one."""
    found: dict[str, list[tuple[int, int]]] = {}
    with library.index.read(scope) as view:
        ids = [info.id for info in view.documents()]
        for stored in load_all(view, ids):
            if matches := Reader(stored).matches(phrase):
                found[stored.info.id] = matches
        shown = view.load(list(found)[offset : offset + SHOWN])
    readers, length = {each.info.id: Reader(each) for each in shown}, _line_length(len(shown))
    parts = [
        readers[name].part(*_around(readers[name], *found[name][0], length), newer=newer)
        for name, newer in library.later_versions(readers).items()
    ]
    total, end = sum(map(len, found.values())), offset + len(shown)
    counts = {name: len(found[name]) for name in readers}
    lines = [
        # The summary comes first, since a small context cuts off a result's end.
        f"Examined all {len(ids)} documents. Matches: {total}, in {len(found)} of them.",
        _listing(parts, readers, counts=counts) * bool(parts),
        f"Continue with offset={end}."
        if end < len(found)
        else _named("No match", [name for name in ids if found and name not in found]),
    ]
    return Output("\n".join(filter(None, lines)), parts)


def _around(reader: Reader, start: int, end: int, length: int) -> tuple[int, int]:
    """A match with as much of its sentences as fits in `length`, cut between words."""
    spare, around = max(length - (end - start), 0) // 2, reader.overlapping(start, end)
    first = min(int(reader.starts[around[0]]), start)
    last = max(int(reader.ends[around[-1]]), end)
    if start - spare > first:
        first = reader.text.find(" ", start - spare, start) + 1 or start
    if end + spare < last:
        last = max(reader.text.rfind(" ", end, end + spare), end)
    return first, last


def _line_length(count: int) -> int:
    return min(max(_SHARED_CHARACTERS // max(count, 1), _SHORTEST_LINE), LONGEST_PART)


def _best_part(reader: Reader, hit: Hit, query: str, length: int) -> Passage:
    """The sentences of the passage that fit around its answer, or the best stretch of that."""
    start, end = hit.start, hit.end
    passage = reader.overlapping(hit.passage.start, hit.passage.end)
    for at in sorted(
        passage, key=lambda at: max(start - reader.starts[at], reader.starts[at] - end)
    ):
        wider = min(start, int(reader.starts[at])), max(end, int(reader.ends[at]))
        if wider[1] - wider[0] <= length:
            start, end = wider
    if end == hit.end and len(hit.text) < _SHORT_SENTENCE:
        end = hit.passage.end
    counts = Counter(map(word_id, split_words(reader.text[max(start - 5_000, 0) : end + 5_000])))
    asked = [word_id(word) for word in split_words(query) if not is_stop_word(word)]
    weights = {word: 1 / counts[word] for word in asked if word in counts}
    first, last, _ = densest(reader.text[start:end], weights, length)
    needed = tuple(each for each in Passage.of(hit).evidence if each.role in _NEEDED_ROLES)
    about = {"score": hit.score, "weak": hit.weak, "newer": hit.newer, "evidence": needed}
    return reader.part(start + first, start + last, **about)


def _listing(
    parts: Sequence[Passage],
    readers: Mapping[str, Reader],
    counts: Mapping[str, int] | None = None,
) -> str:
    """One block with a line for each document. A pair of tags for each would waste characters."""
    first_with: dict[str, Passage] = {}
    lines = [f"{OPENING}lines>"]
    for part in parts:
        reader = readers[part.document]
        inside = reader.overlapping(part.start, part.end)
        # A cut sentence is marked, since the rest of it may turn its meaning.
        before = "…" * bool(reader.starts[inside[0]] != part.start)
        after = "…" * bool(reader.ends[inside[-1]] != part.end)
        line = [f"page {part.page}" * bool(part.page)]
        line += (f"{label(each)}{body(each)} /" for each in part.evidence)
        line.append(before + label(part) + body_once(part, first_with) + after)
        if counts and counts[part.document] > 1:
            line.append(f"(the first of {counts[part.document]} matches)")
        if part.newer:
            line.append(f"(a later version exists: {quoted(part.newer)})")
        # Only a table's rows keep their line breaks, so no text can start another document's line.
        text = re.sub(r"\n(?!\|)", " ", " ".join(filter(None, line)))
        lines.append(quoted(part.document) + " " + re.sub(r"[^\S\n]+", " ", text))
    return "\n".join([*lines, CLOSING])


def _named(kind: str, documents: Sequence[str]) -> str:
    if not documents:
        return ""
    others = f" and {len(documents) - NAMED} more" * (len(documents) > NAMED)
    return f"{kind} in {len(documents)}: {', '.join(map(quoted, documents[:NAMED]))}{others}."
