"""What changed between two documents, as passages that a model can cite in either."""

from agentkit.tools.library import Library
from agentkit.tools.reading import Reader
from agentkit.tools.rendering import Output
from agentkit.versions.diff import diff

CHANGES_CHARACTERS = 8_000


def changes_output(
    library: Library, earlier: str, later: str, within: range, length: int | None
) -> Output:
    """The changes that start `within` the later document, in about `length` characters."""
    old, new = (library.index.document(name, filter=library.filter) for name in (earlier, later))
    changes = [change for change in diff(old, new) if change.new.start in within]
    readers, room = (Reader(old), Reader(new)), (most := length or CHANGES_CHARACTERS)
    lines, passages = [f"Changes: {len(changes)}. Each has the earlier text first."], []
    for number, change in enumerate(changes, 1):
        if room <= 0:
            lines.append(f"Continue with start={change.new.start}.")
            break
        lines.append(f"{number}. {change.kind.capitalize()}:")
        for reader, span in zip(readers, (change.old, change.new), strict=True):
            if not span.text:
                continue
            shown = reader.overlapping(span.start, min(span.end, span.start + most // 2 + 1))
            reached = int(reader.ends[shown[-1]])
            rest = f"It goes on from start={reached} to {span.end}." * (reached < span.end)
            output = Output.of(reader.excerpts(shown), rest)
            lines.append(output.text)
            passages += output.passages
            room -= len(output.text)
    return Output("\n".join(lines), passages)
