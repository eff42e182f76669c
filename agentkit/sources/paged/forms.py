"""A form's ticks and values, set beside the labels that are printed for them."""

import re
from collections.abc import Sequence
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from agentkit.sources.paged.layout import MIDLINE, TICKS, Box, Line, Word

# In ems: how far a caption may be from its box.
_NEAR = 2.5
_BLANK, _LABELLED_BLANK = re.compile("_{4,}"), re.compile("[^_ ] ?_{4}")
_LEFT = attrgetter("left")

Printed = list[tuple[Word, Line]]


class Field(NamedTuple):
    """A tick box or a filled field. What was typed or drawn onto the page has no name."""

    name: str
    value: str
    box: Box
    # It is part of the page, and so of a picture of the page.
    is_printed: bool = False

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
    words = [_as_word(field, index) for index, field in enumerate(fields, start)]
    done: set[int] = set()
    for at, field in sorted(enumerate(fields), key=lambda entry: entry[1].box[0]):
        if at in done:
            continue
        left, top, _, bottom = field.box
        level = [one for one in printed if top < one[0].baseline - MIDLINE * one[0].size < bottom]
        row = [n for n, one in enumerate(fields) if top < (one.box[1] + one.box[3]) / 2 < bottom]
        # Fields side by side, with no words between them, are the cells of a table.
        is_cell = any(
            x != left and not any(min(left, x) < one.left < max(left, x) for one, _ in level)
            for x in (fields[n].box[0] for n in row)
        )
        ticks = sorted((words[n] for n in row if fields[n].value in TICKS), key=_LEFT)
        word = words[at]
        if word in ticks and len(ticks) > 1:
            if is_cell and word is ticks[0] and _place_by_captions(ticks, words, printed, level):
                done.update(tick.start - start for tick in ticks)
                continue
            if not is_cell:
                follow = _follow_their_labels(ticks, [one for one, _ in level])
                level = [one for one in level if (one[0].left < left) == follow]
                # Or else the tick of "Fire: ☒ Flood: ☐" might be taken for the next option's.
                if follow and word is not ticks[-1]:
                    word = word._replace(text=f"{word.text};")
        if not _place_beside(field, word, level, is_cell):
            _place_apart(field, words[at], printed, lines)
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


def fill_blanks(lines: list[Line]) -> None:
    """Moves the words that are printed on a row of underscores into its place.

    Args:
        lines: A page's lines, which are changed in place.
    """
    for line in [one for one in lines if one.is_placed and _LABELLED_BLANK.search(one.text)]:
        near = [
            word
            for other in lines
            if other.is_placed and -0.3 < (line.baseline - other.baseline) / line.size < 0.6
            for word in other.words
            if "____" not in word.text
        ]
        for blank in [word for word in line.words if "____" in word.text]:
            answer = [word for word in near if blank.left - 1 < word.left < blank.right - 1]
            if answer and blank in line.words:
                remove_words(lines, answer)
                at, label = line.words.index(blank), _BLANK.sub("", blank.text)
                kept = [blank._replace(text=label, right=answer[0].left)] if label else []
                line.words[at : at + 1] = kept + sorted(answer, key=_LEFT)
                _rewrite(line)


def remove_words(lines: list[Line], words: list[Word]) -> None:
    """Takes words out of their lines, and drops the lines that are left empty.

    Args:
        lines: A page's lines, which are changed in place.
        words: Some of their words.
    """
    gone = set(words)
    for line in lines:
        if not gone.isdisjoint(line.words):
            line.words = [word for word in line.words if word not in gone]
            _rewrite(line)
    lines[:] = [line for line in lines if line.words]


def _rewrite(line: Line) -> None:
    line.text = " ".join(word.text for word in line.words)
    if line.words:
        line.left = min(word.left for word in line.words)
        line.right = max(word.right for word in line.words)


def _as_word(field: Field, index: int) -> Word:
    left, top, right, bottom = field.box
    size = min(max(bottom - top, 6), 10)
    return Word(field.value, left, right, bottom, size, False, index, index + 1)


def _follow_their_labels(ticks: list[Word], level: list[Word]) -> bool:
    """Whether a row is set as "Yes ☐ No ☐" is, rather than as "☐ Yes ☐ No"."""
    before = [word for word in level if word.left < ticks[0].left]
    if not before or not any(word.left > ticks[-1].left for word in level):
        return bool(before)
    if max(before, key=_LEFT).text.endswith("?"):
        return False
    left = sum(min(tick.left - w.right for w in level if w.left < tick.left) for tick in ticks)
    right = sum(min(w.left - tick.right for w in level if w.left > tick.left) for tick in ticks)
    return left < 0.7 * right


def _place_by_captions(
    ticks: list[Word], fields: list[Word], printed: Printed, level: Printed
) -> bool:
    """Sets each of a row of ticks before the words over or under it, unless the row is a grid's."""
    foot, side = ticks[0].baseline, ticks[0].right - ticks[0].left
    reach = side + _NEAR * ticks[0].size
    found = []
    for line in {id(one): one for _, one in printed}.values():
        distance = abs(line.baseline - MIDLINE * line.size - foot + side / 2)
        if side / 2 < distance < reach and not any(word.text in TICKS for word in line.words):
            spaced = (b for a, b in pairwise(line.words) if b.left - a.right > 0.7 * line.size)
            firsts = [line.words.index(word) for word in (*line.words[:1], *spaced)]
            phrases = [line.words[a:b] for a, b in pairwise([*firsts, None])]
            named = [
                [
                    n
                    for n, one in enumerate(phrases)
                    if one[0].left < t.right and t.left < one[-1].right
                ]
                for t in ticks
            ]
            if all(named) and len({one[0] for one in named}) == len(ticks):
                found.append((distance, line, [firsts[one[0]] for one in named]))
    if not found:
        return False
    _, line, places = min(found, key=lambda one: one[0])
    # Where the next row has no words of its own to come between, these name a grid's columns.
    away = 1 if line.baseline < foot else -1
    for other in fields:
        if abs(other.left - ticks[0].left) < 2 and 2 < away * (other.baseline - foot) < 2 * reach:
            low, high = sorted((foot, other.baseline))
            if not any(
                low < w.baseline < high - side
                and w.left < ticks[-1].right
                and ticks[-1].left < w.right
                for w, _ in printed
            ):
                return False
    for tick, at in reversed(list(zip(ticks, places, strict=True))):
        edge = line.words[at].left
        line.words.insert(at, tick._replace(left=edge - 1, right=edge, baseline=line.baseline))
    if asked := [one for one in level if one[0].left < ticks[0].left]:
        # The options are to follow the question that stands level with their boxes.
        question = asked[-1][1]
        line.baseline = question.baseline + question.size
        line.words = [word._replace(baseline=line.baseline) for word in line.words]
    _rewrite(line)
    line.label = True
    if asked:
        line.left = question.left
    elif away < 0:
        line.baseline = foot
    return True


def _place_beside(field: Field, word: Word, level: Printed, is_cell: bool) -> bool:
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
    if not (field.name or field.is_printed) and not label.text.endswith((":", "_")):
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


def _place_apart(field: Field, word: Word, printed: Printed, lines: list[Line]) -> None:
    """Under the caption that stands over or under its box, or else under its own name."""
    left, top, right, bottom = field.box
    captions = [
        (max(top - one.baseline, one.baseline - bottom), at)
        for at, (one, _) in enumerate(printed if field.name or field.is_printed else ())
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
