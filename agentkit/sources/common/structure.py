"""Headings and speakers' turns that a text shows only by how its lines look."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from agentkit.sources.common.blocks import Block
from agentkit.sources.common.captions import CAPTION
from agentkit.sources.common.markers import BULLET, Marker, find_marker
from agentkit.sources.common.numbering import close_stray_sections, follow_numbering
from agentkit.sources.common.parsed import Kind
from agentkit.sources.common.sentences import CLOSERS, is_finished, trim

# "Speaker 2: ", "**Dr. Rao:** ", "[00:12] Q: ", "Ana (10:05): ", "记者："
LABEL = re.compile(
    r"(?:[\[(]?\d\d?(?::\d\d){1,2}[\])]? )?\**"
    r"([^\W\d_a-z][\w.'’-]{0,24}(?: [^\W_a-z][\w.'’-]{0,24}){0,3})"
    r"(?: [\[(][^\])\n]{1,30}[\])])?\**(?::\**\s+|：)(?=\S)"
)
_DIVISION = re.compile(
    r"(?:(part|chapter|article|schedule|annex|appendix|exhibit|глава|статья)|section|clause|item|"
    r"note|§) ?(?:\d+(?:\.\d+)*[a-z]?|[ivxlc]+|[a-z])\b[.:]?|"
    r"(第[\d一二三四五六七八九十百]+[章节條条])",
    re.IGNORECASE,
)
_BARE_NUMBER = re.compile(r"(\d{1,2})\s+(?=[^\Wa-z\d])")
_RUN_IN = re.compile(r"\s*([^\W\d_a-z][^.:\n]{2,70}[.:][*_]*)\s+(?=[^\sa-z])")
_SENTENCE_INSIDE = re.compile(r"。|[^\W\dA-Z]{4}[.!?] [^\Wa-z]")
_BOLD_LINE = re.compile(r"\*\*[^*]{1,100}[^*.!?]\*\*:?")
_WORD = re.compile(r"[^\W\d_]+")
_NOT_HEADING = re.compile(
    r"^Dear |/s/|://|@|__|\.{4}|[:：]\s*\S*\d|[$€£%=]|\d[\d,.]* +\(?\d[\d,.]* +\(?\d"
)
# What a contract's background is headed, and the words that end it.
_RECITALS = re.compile(r"(?i)(?:r ?e ?c ?i ?t ?a ?l ?s?|w ?i ?t ?n ?e ?s ?s ?e ?t ?h|whereas)\W*")
# Other documents have sections of these names too.
_PREAMBLE = re.compile(r"(?i)(?:background|introduction|preamble)\W*")
_CONTRACT = re.compile(r"(?i)\b(?:agreement|contract|deed)\b")
_OPERATIVE = re.compile(r"(?i)(?:now,? )?therefore|in consideration|it is (?:hereby )?agreed")
# Labels that recur in forms, letters and reports without being anybody's name.
_FIELD_NAMES = frozenset(
    "address attention attn by date email example facsimile fax name note notes phone "  # noqa: SIM905
    "signature signed source subject title warning".split()
)
_INTRODUCED = (Kind.TABLE_HEADER, Kind.TABLE_ROW, Kind.CODE)
_LINKING_WORDS = ("and", "or", "of", "the", "to")
_TITLE_LEVEL, _DIVISION_LEVEL, _TOP_LEVEL, _MINOR_LEVEL = 1, 2, 3, 9
_LONGEST_HEADING, _LONGEST_TITLE = 100, 300


def infer_headings(text: str, blocks: list[Block]) -> list[Block]:
    """The blocks of a text that marks no headings, with those that its lines and numbers show."""
    blocks = mark_headings(text, blocks, titled=True)
    end_sections(text, blocks)
    return blocks


def end_sections(text: str, blocks: Sequence[Block], deeper: int = 0) -> None:
    """Ends a section where a clause of the same rank begins, though that has no heading.

    `deeper` is what has been added to the level of every heading.
    """
    heading, is_contract = None, _CONTRACT.search(text, 0, _LONGEST_HEADING)
    for block in blocks:
        if block.kind == Kind.HEADING:
            heading = block if not block.marker else None
        elif heading and block.kind in (Kind.PROSE, Kind.LIST_ITEM):
            name = text[heading.start : heading.end]
            if _RECITALS.fullmatch(name) or (is_contract and _PREAMBLE.fullmatch(name)):
                numbered = block.marker and block.marker.depth
                ends = bool(numbered or _OPERATIVE.match(text, block.start))
            else:
                # "Expenses." on a line of its own, and then "Governing Law. This agreement ...".
                ends = text[heading.end - 1] == "." and not block.marker
                ends = ends and not _DIVISION.match(text, heading.start)
                ends = ends and _run_in_end(text, block.start, block.end) > 0
            if ends:
                block.closes_from, heading = heading.start, None
    follow_numbering(text, blocks, _MINOR_LEVEL + deeper)
    close_stray_sections(text, blocks)


def is_division(line: str) -> bool:
    """Whether a line opens with the likes of "Part II" or "Item 7"."""
    return _DIVISION.match(line) is not None


def mark_headings(text: str, blocks: list[Block], *, titled: bool) -> list[Block]:
    """Marks short numbered or capitalised lines as headings, and splits off run-in ones.

    With `titled`, a first line that is no sentence is taken for the title.
    """
    result: list[Block] = []
    for index, block in enumerate(blocks):
        if block.kind in (Kind.PROSE, Kind.LIST_ITEM):
            above = result[-1] if result else None
            below = blocks[index + 1] if index + 1 < len(blocks) else None
            if below and _introduces(text, block, below):
                pass
            elif below and titled and not above and _is_title(text, block, below):
                block.kind, block.level = Kind.HEADING, _TITLE_LEVEL
            elif below and (level := _heading_level(text, block, above, below)):
                block.kind, block.level = Kind.HEADING, level
            elif heading := _run_in_heading(text, block):
                result.append(heading)
                start = trim(text, heading.end, block.end)[0]
                marker = find_marker(text, start, block.end)
                kind = Kind.LIST_ITEM if marker else Kind.PROSE
                block = replace(block, start=start, kind=kind, marker=marker)
        result.append(block)
    return result


def _introduces(text: str, block: Block, below: Block) -> bool:
    """Whether a line is the caption or lead-in of a table or of code, and so opens no section."""
    return below.kind in _INTRODUCED and bool(
        text[block.end - 1] in ":：" or CAPTION.match(text, block.start, block.end)
    )


def mark_bold_headings(text: str, blocks: list[Block]) -> None:
    """In Markdown, a line that is wholly bold serves as a heading."""
    for block in blocks:
        if block.kind == Kind.PROSE and _BOLD_LINE.fullmatch(text, block.start, block.end):
            if CAPTION.match(text, block.start, block.end):
                continue
            block.kind, block.level = Kind.HEADING, _MINOR_LEVEL


def emphasised_level(text: str, block: Block, scale: float) -> int:
    """The level of a bold or large paragraph, `scale` times the body's size; 0 if no heading."""
    line = text[block.start : block.end]
    if len(line) > _LONGEST_TITLE or line[0].islower() or len("".join(_WORD.findall(line))) < 3:
        return 0
    if _SENTENCE_INSIDE.search(line, 20):
        return 0
    if block.marker and block.marker.depth:
        return _TOP_LEVEL + block.marker.depth - 1
    if division := _DIVISION.match(line):
        return _division_level(division)
    if scale > 1.25:
        return _DIVISION_LEVEL if scale > 1.6 else _TOP_LEVEL
    return _MINOR_LEVEL - 2 if line.isupper() else _MINOR_LEVEL - 1


def _division_level(division: re.Match[str]) -> int:
    if division[1] or division[2]:
        return _DIVISION_LEVEL
    return _TOP_LEVEL + division[0].rstrip(".").count(".")


def _is_title(text: str, block: Block, below: Block) -> bool:
    if block.marker or block.end - block.start > _LONGEST_TITLE:
        return False
    line = text[block.start : block.end]
    words = _WORD.findall(line)
    if not words or "://" in line or (LABEL.match(line) and LABEL.match(text, below.start)):
        return False
    if is_finished(line) and not line.endswith("?"):
        return False
    return not _runs_on(line, words)


def _runs_on(line: str, words: list[str]) -> bool:
    return line.endswith((",", ";", "，", "；", "。")) or words[-1] in _LINKING_WORDS


def _heading_level(text: str, block: Block, above: Block | None, below: Block) -> int:
    """The level at which `block` is a heading, or 0."""
    if block.end - block.start > _LONGEST_HEADING:
        return 0
    line, marker = text[block.start : block.end], block.marker
    name = line[marker.length if marker else 0 :].strip()
    words = _WORD.findall(name)
    if not words or words[0][0].islower() or _runs_on(name, words) or _NOT_HEADING.search(name):
        return 0
    ending = name.rstrip(CLOSERS)[-1:]
    if ending in ".:!：" and not (_is_capitalised(words) and len(words) <= 8):
        return 0
    if marker:
        return _numbered_level(marker, name, above, below) if len(words) <= 12 else 0
    if division := _DIVISION.match(line):
        return _division_level(division)
    if not _opens_a_section(text, below) or sum(map(len, words)) < len(name) / 2:
        return 0
    if (number := _BARE_NUMBER.match(line)) and len(words) <= 8:
        block.marker = Marker(number.end(1), (("decimal1", int(number[1])),))
        return _TOP_LEVEL
    if name.isupper() and len(name) > 3:
        return _TOP_LEVEL
    unspaced_sentence = " " not in name and len(name) > 20
    if ending in ".!" or LABEL.match(line) or unspaced_sentence:
        return 0
    # A line of an address or of a list of names, or the name of a form's field.
    after_prose = above is not None and above.kind == Kind.PROSE
    if above and after_prose and (text[above.end - 1] in ":," or not _opens_a_section(text, above)):
        return 0
    if ending == ":" and words[0].lower() in _FIELD_NAMES:
        return 0
    plain = len(words) <= 7 and "," not in name and not text[below.start].islower()
    return _MINOR_LEVEL if plain or _is_capitalised(words) else 0


def _numbered_level(marker: Marker, name: str, above: Block | None, below: Block) -> int:
    if marker.style.startswith(BULLET):
        return 0
    # Short numbered lines in a run are a list, not a row of empty sections.
    if below.marker and below.marker.follows(marker):
        return 0
    if above and above.kind == Kind.LIST_ITEM and above.marker and marker.follows(above.marker):
        short = above.end - above.start <= _LONGEST_HEADING
        if short and not name.isupper():
            return 0
    if marker.depth:
        return _TOP_LEVEL + marker.depth - 1
    if marker.style.startswith("dotted upper") or marker.style == "han":
        return _DIVISION_LEVEL if "roman" in marker.style else _TOP_LEVEL
    return _MINOR_LEVEL if marker.style.startswith("han") else 0


def _opens_a_section(text: str, block: Block) -> bool:
    """Whether `block` reads as a section's body, unlike the next line of an address."""
    return (
        block.end - block.start > 70
        or block.kind != Kind.PROSE
        or (text[block.end - 1] in ".:。：" and block.end - block.start > 15)
    )


def _run_in_heading(text: str, block: Block) -> Block | None:
    """The "4. Term." of "4. Term. This agreement lasts a year."."""
    if block.marker is None or not block.marker.depth:
        return None
    if not (end := _run_in_end(text, block.start + block.marker.length, block.end)):
        return None
    return replace(block, end=end, kind=Kind.HEADING, level=_TOP_LEVEL + block.marker.depth - 1)


def _run_in_end(text: str, start: int, end: int) -> int:
    """Where the title that a paragraph opens with ends, or 0."""
    match = _RUN_IN.match(text, start, end)
    words = _WORD.findall(match[1]) if match else []
    if not match or len(words) > 9 or len(words[-1]) < 3 or not _is_capitalised(words):
        return 0
    return 0 if words[-1] in ("Mrs", "Inc", "Ltd", "Corp", "Prof") else match.end(1)


def _is_capitalised(words: list[str]) -> bool:
    long_words = [word for word in words if len(word) > 3] or words
    return sum(word[0].isupper() for word in long_words) >= 0.75 * len(long_words)


def mark_turns(text: str, blocks: list[Block]) -> None:
    """Marks labelled paragraphs as turns where labels recur, as they do in a transcript."""
    labels = {
        index: match[1]
        for index, block in enumerate(blocks)
        if block.kind == Kind.PROSE
        and (match := LABEL.match(text, block.start, block.end))
        and match[1].lower() not in _FIELD_NAMES
        and (text[block.end - 1] in '.?!…。？！"”' or text.count(" ", match.end(), block.end) > 5)
    }
    counts = Counter(labels.values())
    for index, label in labels.items():
        neighbours = [labels[near] for near in (index - 1, index + 1) if near in labels]
        recurs = counts[label] > 1 and (bool(neighbours) or counts[label] > 3)
        if len(counts) > 1 and (recurs or any(counts[other] > 1 for other in neighbours)):
            blocks[index].kind = Kind.TURN
