"""A stretch of text to sentence offsets."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import sentencex

from agentkit.sources.common.limits import MAX_ROW, MAX_SENTENCE
from agentkit.sources.common.markers import Marker, find_marker

Range = tuple[int, int]

CLOSERS = "\"'”’»)]）」』*_"
_WINDOW, _LOOKAHEAD = 3_000, 100
_STOPS = tuple(".!?:;。！？：；")
_MAY_END = re.compile(r"[.!?…。！？؟।։።]")
_CYRILLIC = re.compile("[а-я]{3}")
_UNSPACED_END = re.compile(r"[。！？]+[”’」』）》]*")
_NOTE_AFTER_STOP = re.compile(
    r"([.!?。][\"”’)]?)"
    r"( ?\^[(\[]?(?:\d+|[a-z]{1,4}\b)(?:[,–-] ?\^?(?:\d+|[a-z]\b))*[)\]]?|[*†‡⁰¹²³⁴-⁹]+(?= [A-Z]))"
)
_OPTIONS = re.compile(r"(?:[^.?!:]{1,30}: )?[☐☑☒]")
_CLOSING_QUOTES = re.compile(r"[”’)]{1,3}(?= )")
_SINGLE_LETTER_END = re.compile(r" [A-Z]\.(?= +([A-Z][a-z]*) )")
# "Area C. The fee" ends a sentence; "John C. Smith" does not.
_OPENERS = frozenset(
    "A All An Any As At But Each For He Her His However If In It Its No On Our She That The "  # noqa: SIM905
    "Their There These They This Those We When Where You".split()
)
_SHORT_WORD_END = re.compile(r"(?:\b\w{1,4}\.|[!?…]|[.!?][\"'”’»)]+|\.\.\.)\s*$")
_WORDY = re.compile(r"[^\W\d_]{2}|[\u3040-\u9fff]")
_ASIDE = re.compile(r"[(\[][^.]*[)\]]")
_DOT_INSIDE_A_WORD = re.compile(r"(?<=\.)(?:[a-z]|[A-Z](?![a-z ]))")
_CAPTION_LABEL = re.compile(r"\s*(?:Table|Figure|Scheme|Section|Step|Note|Item) \w{1,3} ?\.\s*")
# What sentencex lacks: abbreviations that stand before a figure, and Cyrillic initials.
_ABBREVIATED = re.compile(r"\b(?:(?i:approx|ca|eqs?|para|refs?|vol)\. [\d($€£]|[А-Я]\. [А-Я])$")
_CLAUSE_START = re.compile(r"(?<=[\s:：])[(（]\w{1,4}[)）]")
_CUTS = tuple(
    re.compile(pattern)
    for pattern in (r";\s|；", r":\s|：|\s[—–|]\s", r",\s|[，、،]", r"\n", r"\s")
)
_CODE_CUTS = tuple(map(re.compile, (r"\n\n(?=\S)", r"\n(?=\w)", r"\n", r"\s")))
# Closed as well as opened by backticks, so not a quotation such as `this' or ``this''.
_INLINE_CODE = re.compile(r"(?<![`\w])(``?)(?!`)((?:(?!\1).){1,300})(?<![\s`])\1(?!`)", re.DOTALL)
_LONGEST_INLINE_CODE = 300
# Noncharacters stand in for the marks at which a sentence may be cut.
_MARKS = " .!?;:,…。"
_STAND_INS = "".join(chr(0xFDE0 + number) for number in range(len(_MARKS)))
_PROTECT = str.maketrans(_MARKS, _STAND_INS)


def protected(code: str) -> str:
    """Inline code, as long as it was, with nothing in it at which a sentence would be cut."""
    inner = code.strip()
    if inner.isidentifier() or not 0 < len(inner) <= _LONGEST_INLINE_CODE:
        return code
    return code.replace(inner, inner.translate(_PROTECT))


def restored(text: str) -> str:
    """Undoes `protected`."""
    for stand_in, mark in zip(_STAND_INS, _MARKS, strict=True):
        text = text.replace(stand_in, mark)
    return text


def _with_code_protected(text: str) -> str:
    if "`" not in text:
        return text
    return _INLINE_CODE.sub(lambda code: code[0].replace("\n", " ").translate(_PROTECT), text)


def split_sentences(text: str, start: int, end: int, *, marker: int = 0) -> list[Range]:
    """The sentences of one paragraph. Its first `marker` characters never end a sentence."""
    body = start + marker
    if not _MAY_END.search(text, body, end - 1):
        return [(start, end)]
    paragraph = _with_code_protected(text[body:end]).replace("\n", " ").replace("\r", " ")
    if "^" in paragraph or ".*" in paragraph or not paragraph.isascii():
        # A footnote's mark belongs to the sentence before it, so the stop is moved past it.
        paragraph = _NOTE_AFTER_STOP.sub(lambda found: "0" * len(found[2]) + found[1], paragraph)
    ranges: list[Range] = []
    opened = 0
    for cut in _candidate_ends(paragraph):
        if _ends_sentence(paragraph, opened, cut):
            ranges.append(trim(text, body + opened if ranges else start, body + cut))
            opened = cut
    ranges.append(trim(text, body + opened if ranges else start, end))
    return ranges


def _candidate_ends(paragraph: str) -> list[int]:
    language = "ru" if _CYRILLIC.search(paragraph, 0, 200) else "en"
    ends = set(_library_ends(paragraph, language))
    ends.update(m.end() for m in _SINGLE_LETTER_END.finditer(paragraph) if m[1] in _OPENERS)
    if not paragraph.isascii():
        ends.update(match.end() for match in _UNSPACED_END.finditer(paragraph))
    closed = {match.end() for end in ends if (match := _CLOSING_QUOTES.match(paragraph, end))}
    return sorted(end for end in ends | closed if end < len(paragraph))


def _library_ends(paragraph: str, language: str) -> Iterator[int]:
    """Asks sentencex a window at a time, since its time grows with the square of the length."""
    start = 0
    while start < len(paragraph):
        window = paragraph[start : start + _WINDOW]
        ends = [found["end_index"] for found in sentencex.get_sentence_boundaries(language, window)]
        if start + _WINDOW >= len(paragraph):
            yield from (start + end for end in ends)
            return
        settled = [start + end for end in ends if end < _WINDOW - _LOOKAHEAD]
        yield from settled
        start = max([start + _WINDOW // 2, *settled])


def _ends_sentence(paragraph: str, opened: int, cut: int) -> bool:
    """Rejects cuts after an unlisted abbreviation and those that would strand a number or mark."""
    following = paragraph[cut : cut + 40].lstrip()
    if not following or following[0] in ",;:.)]”’」』）》":
        return False
    # A form's options are the answer to the question before them.
    has_options = not following.isascii() and _OPTIONS.match(following)
    if has_options and paragraph[:cut].rstrip().endswith("?"):
        return False
    word = following.partition(" ")[0].rstrip(".,;")
    if word.isalpha() and word.islower():
        # Only in a text typed all in small letters does a sentence begin with one.
        capitalises = paragraph[opened : opened + 5].lstrip()[:1].isupper()
        abbreviated = _SHORT_WORD_END.search(paragraph, max(opened, cut - 12), cut)
        if (capitalises or abbreviated) and paragraph[cut - 1] not in "。！？":
            return False
    if len(paragraph) - cut < 40 and (not _WORDY.search(following) or _ASIDE.fullmatch(following)):
        return False
    if _DOT_INSIDE_A_WORD.match(paragraph, cut):
        return False
    if _CAPTION_LABEL.fullmatch(paragraph, opened, cut):
        return False
    if _ABBREVIATED.search(paragraph, max(cut - 10, 0), cut + 1):
        return False
    return cut - opened > 40 or _WORDY.search(paragraph, opened, cut) is not None


def split_clauses(text: str, start: int, end: int) -> list[Range]:
    """Cuts "... if: (a) this, or (b) that" into its introduction and its items."""
    cuts: list[int] = []
    last: Marker | None = None
    for match in _CLAUSE_START.finditer(text, start + 20, end - 10):
        marker = find_marker(text, match.start(), end)
        if marker is None or (cuts and match.start() - cuts[-1] < 15):
            continue
        if marker.follows(last) if last else marker.readings[0][1] == 1:
            cuts.append(match.start())
            last = marker
    if len(cuts) < 2:
        return [(start, end)]
    return [trim(text, *bounds) for bounds in pairwise([start, *cuts, end])]


def cut_code(text: str, start: int, end: int) -> Iterator[Range]:
    """Pieces of very long code, cut between lines, and before one that is not indented."""
    return cut_to_length(text, start, end, MAX_ROW, _CODE_CUTS)


def cut_to_length(
    text: str,
    start: int,
    end: int,
    limit: int = MAX_SENTENCE,
    cuts: Sequence[re.Pattern[str]] = _CUTS,
) -> Iterator[Range]:
    """Pieces of at most `limit` characters, cut at the strongest mark that leaves no scrap."""
    while end - start > limit:
        earliest, latest = start + limit // 4, min(start + limit, end - limit // 8)
        cut, window = latest, text[start : min(latest + _LONGEST_INLINE_CODE, end)]
        window = _with_code_protected(window) if cuts is _CUTS else window
        for pattern in cuts:
            if marks := list(pattern.finditer(window, earliest - start, latest - start)):
                cut = start + marks[-1].end()
                break
        yield trim(text, start, cut)
        start = trim(text, cut, end)[0]
    yield start, end


def is_finished(line: str) -> bool:
    """Whether a line ends with a mark that closes a sentence or clause."""
    return line.rstrip(CLOSERS).endswith(_STOPS)


def trim(text: str, start: int, end: int) -> Range:
    """The range without white space at either end."""
    while start < end and text[start].isspace():
        start += 1
    while start < end and text[end - 1].isspace():
        end -= 1
    return start, end
