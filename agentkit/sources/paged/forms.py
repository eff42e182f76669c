"""A form's ticks and values, set beside the labels that are printed for them."""

from collections.abc import Sequence
from typing import NamedTuple

from agentkit.sources.paged.layout import TICKS, Box, Line, Word

# In ems: how far a caption may be from its box.
_NEAR = 2.5


class Field(NamedTuple):
    """A tick box or a filled field. Text that was typed onto the page has no name."""

    name: str
    value: str
    box: Box

    @property
    def text(self) -> str:
        """How it is written where no printed label is found."""
        return f"{self.name}: {self.value}" if self.name else self.value


def place_fields(lines: list[Line], fields: Sequence[Field], start: int) -> None:
    """Writes each field into the line of its label, or else on a line of its own.

    Args:
        lines: A page's lines, which are changed in place.
        fields: The page's fields.
        start: The index that the first field has among the page's characters.
    """
    printed = [(word, line) for line in lines if line.is_placed for word in line.words]
    for index, field in sorted(enumerate(fields, start), key=lambda entry: entry[1].box[0]):
        left, top, right, bottom = field.box
        size = min(max(bottom - top, 6), 10)
        word = Word(field.value, left, right, bottom, size, False, index, index + 1)
        level = [one for one in printed if top < one[0].baseline - 0.3 * one[0].size < bottom]
        # Fields side by side, with no words between them, are the cells of a table.
        is_cell = any(
            not any(min(left, x) < one.left < max(left, x) for one, _ in level)
            for x, y, _, y_end in (other.box for other in fields)
            if x != left and top < (y + y_end) / 2 < bottom
        )
        if not _place_beside(field, word, level, is_cell):
            _place_apart(field, word, printed, lines)
    # Files often store the options apart from their question.
    options = [line for line in lines if line.text[0] in TICKS and line.is_placed]
    for option in sorted(options, key=lambda line: line.baseline):
        over = [
            line
            for line in lines
            if option.size / 2 < option.baseline - line.baseline < 3 * option.size
            and line.left < option.right
            and option.left < line.right
        ]
        if over:
            lines.remove(option)
            at = lines.index(max(over, key=lambda line: line.baseline)) + 1
            while at < len(lines) and abs(lines[at].baseline - option.baseline) < 2:
                at += 1
            lines.insert(at, option)


def _place_beside(field: Field, word: Word, level: list[tuple[Word, Line]], is_cell: bool) -> bool:
    """A value follows its label. A tick goes before or after the nearest words."""
    is_tick = field.value in TICKS
    gaps = [
        (max(word.left - one.right, one.left - word.right), at)
        for at, (one, _) in enumerate(level)
        # Words inside a field's box are its caption.
        if (one.left < word.left - 1 or is_tick) and one.text.strip("_.")
    ]
    if not gaps:
        return False
    label, line = level[min(gaps)[1]]
    # Typed text may as well be a remark in the margin.
    if not field.name and not label.text.endswith((":", "_")):
        return False
    if label.left < word.left and not is_cell and label.text[-1].isalpha():
        follows = any(one.left > word.left for one in line.words)
        if label in line.words and (is_tick or not follows or label.text[0].isupper()):
            line.words[line.words.index(label)] = label._replace(text=f"{label.text}:")
    if not is_tick:
        word = word._replace(right=min(word.right, word.left + 0.5 * label.size * len(word.text)))
    # The field covers the blank, or the empty box, that is printed under it.
    words = [
        one
        for one in line.words
        if one.text.strip("_☐□") or one.right < field.box[0] or one.left > field.box[2]
    ]
    at = sum(
        one.left + one.right < word.left + word.right or one.left < word.left - 1 for one in words
    )
    words.insert(at, word._replace(baseline=label.baseline, size=label.size))
    line.words, line.text, line.label = words, " ".join(one.text for one in words), not is_cell
    line.left, line.right = min(line.left, word.left), max(line.right, word.right)
    return True


def _place_apart(
    field: Field, word: Word, printed: list[tuple[Word, Line]], lines: list[Line]
) -> None:
    """Under the caption that stands over or under its box, or else under its own name."""
    left, top, right, bottom = field.box
    captions = [
        (max(top - one.baseline, one.baseline - bottom), at)
        for at, (one, _) in enumerate(printed if field.name else ())
        if left - one.size < one.left < right
        and top - _NEAR * one.size < one.baseline < bottom + 1.5 * one.size
        and one.text.strip("_.")
    ]
    text, place = field.text, len(lines)
    if captions:
        _, line = printed[min(captions)[1]]
        words = [one for one in line.words if one.right > left and one.left < right]
        if words == line.words:
            line.text += f"{':' * (':' not in line.text)} {field.value}"
            line.words, line.label = (
                [*words, word._replace(baseline=line.baseline, left=line.right)],
                True,
            )
            return
        # Words that run on past the box are prose, and no caption.
        edges = (one for one in line.words if one not in words)
        if words and not any(
            words[0].left - one.size < one.right < words[-1].right for one in edges
        ):
            text = f"{' '.join(one.text for one in words).rstrip(':')}: {field.value}"
            place = next(at for at, one in enumerate(lines) if one is line) + 1
            while place < len(lines) and lines[place].apart:
                place += 1
    if field.value != TICKS[0] or text != field.text:
        lines.insert(place, Line(text, words=[word._replace(text=text)], apart=True))
