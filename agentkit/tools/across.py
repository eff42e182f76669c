"""A short citable line for each document that answers a question or holds a phrase."""

from collections import Counter
from collections.abc import Sequence

from agentkit.results.answer import Passage
from agentkit.results.filter import Filter
from agentkit.results.hits import Hit
from agentkit.scoring.keywords import is_stop_word
from agentkit.scoring.words import split_words, word_id
from agentkit.search.passages import densest
from agentkit.store.protocol import load_all
from agentkit.tools.library import Library
from agentkit.tools.reading import LONGEST_PART, Reader
from agentkit.tools.rendering import Cut, Excerpt, Output, quoted

# The documents that one call shows, and those that it only names.
SHOWN, NAMED = 50, 60
# The lines of one call share this many characters, but none is cut shorter than the second.
_SHARED_CHARACTERS, _SHORTEST_LINE = 6_000, 160
# A shorter sentence may be a heading or a label, whose answer follows it.
_SHORT_SENTENCE = 60
# A row or a figure means nothing without these.
_NEEDED_ROLES = ("table_header", "period")


def each_output(library: Library, scope: Filter, query: str, offset: int) -> Output:
    """The documents that answer and, on the calls after those, the best passage of the others."""
    hits = library.index.search_each(query, mode=library.mode, filter=scope)
    answering = sum(not hit.weak for hit in hits)
    is_doubtful, with_text = offset >= answering, sum(bool(hit.text) for hit in hits)
    end = min(offset + SHOWN, with_text if is_doubtful else answering)
    shown, readers = library.with_readers(hits[offset:end])
    length = _SHORTEST_LINE if is_doubtful else _line_length(len(shown))
    lines = [_hit_line(readers[hit.document], hit, query, length) for hit in shown]
    summary = f"Examined all {len(hits)} documents, of which {answering} seem to answer."
    summary += " Below are weak matches, from the others." * (is_doubtful and bool(lines))
    notes = [f"Continue with offset={end}."] * (end < with_text)
    if end == answering < with_text:
        notes = [
            _named("No clear answer", [hit.document for hit in hits[end:with_text]]),
            f"Some may answer in other words. For their best lines, continue with offset={end}.",
        ]
    notes.append(_named("No text", [hit.document for hit in hits[with_text:]]))
    return _output(summary, lines, *notes)


def phrase_output(library: Library, scope: Filter, phrase: str, offset: int) -> Output:
    """Exact counts, and the first match in each document that has one."""
    found: dict[str, tuple[int, int, int]] = {}
    with library.index.read(scope) as view:
        ids = [info.id for info in view.documents()]
        for stored in load_all(view, ids):
            if matches := Reader(stored).matches(phrase):
                found[stored.info.id] = (*matches[0], len(matches))
        shown = view.load(list(found)[offset : offset + SHOWN])
        newer = library.later_versions(stored.info.id for stored in shown)
        lines = []
        for reader in map(Reader, shown):
            start, end, count = found[reader.info.id]
            # Around the match itself, since its words may also stand apart.
            spare = max(_line_length(len(shown)) - (end - start), 0) // 2
            around = reader.overlapping(start, end)
            first = min(int(reader.starts[around[0]]), start)
            last = max(int(reader.ends[around[-1]]), end)
            if start - spare > first:
                first = reader.text.find(" ", start - spare, start) + 1 or start
            if end + spare < last:
                last = max(reader.text.rfind(" ", end, end + spare), end)
            line = reader.part(first, last, newer=newer[reader.info.id])
            lines.append(_line(reader, line, *[f"(the first of {count} matches)"] * (count > 1)))
    total, end = sum(count for _, _, count in found.values()), offset + len(shown)
    return _output(
        f"Examined all {len(ids)} documents. Matches: {total}, in {len(found)} of them.",
        lines,
        f"Continue with offset={end}."
        if end < len(found)
        else _named("No match", [name for name in ids if found and name not in found]),
    )


def _output(summary: str, lines: Sequence[Excerpt], *notes: str) -> Output:
    """The summary comes first, since a small context cuts off a result's end."""
    output = Output.of(lines, *notes)
    return Output(f"{summary}\n{output.text}".strip(), output.passages)


def _line_length(count: int) -> int:
    return min(max(_SHARED_CHARACTERS // max(count, 1), _SHORTEST_LINE), LONGEST_PART)


def _hit_line(reader: Reader, hit: Hit, query: str, length: int) -> Excerpt:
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
    return _line(reader, reader.part(start + first, start + last, **about))


def _line(reader: Reader, part: Passage, *notes: str) -> Excerpt:
    """A sentence that is cut is marked so, since the rest of it may turn its meaning."""
    inside = reader.overlapping(part.start, part.end)
    before = [Cut("…")] * bool(reader.starts[inside[0]] != part.start)
    after = [Cut("…")] * bool(reader.ends[inside[-1]] != part.end)
    *head, _ = Excerpt.of(part).items
    return Excerpt(part.document, "", part.page, [*head, *before, part, *after, *map(Cut, notes)])


def _named(label: str, documents: Sequence[str]) -> str:
    if not documents:
        return ""
    others = f" and {len(documents) - NAMED} more" * (len(documents) > NAMED)
    return f"{label} in {len(documents)}: {', '.join(map(quoted, documents[:NAMED]))}{others}."
