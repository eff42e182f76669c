"""Finds an answer's quotations, and checks that a source has their words, order and signs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from unicodedata import normalize

import regex

from agentkit.agent.checking.figures import find_figures

CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_NEGATION = re.compile(
    r"(?i)\b(?:not|no|never|none|nor|neither|nobody|nothing|cannot|without|except|unless"
    r"|nicht|kein\w*|nie|pas|jamais|aucune?|nunca|ning[uú]n\w*|non(?!-)|não|niet|geen|ikke|inte"
    r"|не|нет|нельзя)\b|n['’]t\b|[不没無无未]|ない|ません"
)
_INSIDE = r"((?:(?!\n\s*\n).){1,2000}?)"
_PAIRS = (("“", "”"), ("„", "“”"), ("”", "”"), ("«", "»"), ("»", "«»"), ("‹", "›"), ("›", "‹"))
_MARKED = re.compile(
    "|".join(
        [
            rf'(?<!\d)["＂]{_INSIDE}["＂”]',
            *(rf'{opening}{_INSIDE}[{closing}"]' for opening, closing in _PAIRS),
            rf"[「『]{_INSIDE}[」』]",
            # These are apostrophes too, so they count only at the edge of a word.
            r"(?<![\w.,!?'])['‘‚](?![\s']|\d\d(?:s|\b))([^\n]{1,2000}?)(?<!\s)['’‘](?!\w)",
        ]
    ),
    re.DOTALL,
)
_BLOCK = re.compile(r"^[ \t]*>[ \t>]*(\S.*(?:\n[ \t]*>[ \t]*(?![—–-])\S.*)*)", re.MULTILINE)
_ATTRIBUTION = re.compile(r"\s*(?:[—–]|--?|\W*Source:)\s")
_EMPHASIS = re.compile(r"(?<![\w*])(\*{1,3}|_{1,2})(?=[^\s*])([^\n*]{1,2000}?)\1(?![\w*])")
_SAYS = re.compile(
    r"\b(?:say|said|state|read|write|wrote|quote|word|call(?:s|ed)? (?:it|this|them))"
    r"(?:s|d|ing)?[\s:,*_]*$",
    re.IGNORECASE,
)
# Words that are only mentioned: what was asked or looked for, or what a source does not say.
_MENTIONS = re.compile(
    r"(?:\b(?:answers|ask(?:s|ed)?(?: about)?|question|search(?:ed|ing)? for|no mention of)"
    r"|(?:\bnot|n['’]t|\bnever) (?:\w+ )?(?:say|state|mention|use|contain|define)(?: the \w+)?)"
    r"[\s:,*_]*$",
    re.IGNORECASE,
)
_GAP = re.compile(r"(\[?\(?(?:\.\s?\.\s?\.|…)\)?\]?|\[[^\[\]]*\])")
_TOKEN = regex.compile(
    r"(?V1)(?:(?<![^\s($€£¥|])[-+](?=[$€£¥]?\d))?[$€£¥]?\d+(?:[.,]\d+)*"
    r"|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Sc}%<>≤≥=≠±]"
    r"|(?:non-)?[[\p{L}\p{M}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]+(?:'t\b)?"
)
# Markup to ignore: a link's address, a soft hyphen, a backslash escape, a block quote's mark.
_UNSEEN = re.compile(r"(?<=\])\([^()\s]*\)|\u00ad|\\(?=\W)|^[ \t]*>(?![ =]?\d)", re.MULTILINE)
_SIGNS = str.maketrans("−–‑’", "---'")
_SENTENCE_END = re.compile(r"[.!?。]\W*\s|\n\s*\n")


def quotation_spans(text: str) -> list[tuple[int, int]]:
    """The words in quotation marks or block quotes, and emphasised words that a source "says"."""
    text = CODE.sub(lambda code: " " * len(code[0]), text)
    spans = [found.span(found.lastindex or 0) for found in _MARKED.finditer(text)]

    def is_new(start: int, end: int) -> bool:
        return not any(start <= first < end or first <= start < last for first, last in spans)

    def follows(pattern: re.Pattern[str], start: int) -> bool:
        return pattern.search(text[max(0, start - 60) : start].rstrip("\"'“„”«»‘‚ ")) is not None

    for block in _BLOCK.finditer(text):
        start, end = block.span(1)
        # Marks that open the block enclose the quotation, and what follows them is a remark.
        if not _ATTRIBUTION.match(block[1]) and is_new(start, start + 4):
            spans = [span for span in spans if not start <= span[0] < end] + [(start, end)]
    spans += [
        found.span(2)
        for found in _EMPHASIS.finditer(text)
        if follows(_SAYS, found.start()) and len(found[2].split()) > 3 and is_new(*found.span())
    ]
    return sorted(
        (start, end)
        for start, end in spans
        if (follows(_SAYS, start) or not _is_a_term(text[start:end]))
        and not follows(_MENTIONS, start)
    )


def _is_a_term(quoted: str) -> bool:
    """Whether it is a single word or a title, which quotation marks may only set apart."""
    capitals = re.findall(r"\b[A-Z]", quoted)
    is_title = len(capitals) > 1 and not re.search(r"\b[a-z]{4}|\d", quoted)
    return is_title or len(_tokens(quoted)) < 2


def _folded(text: str) -> str:
    return _UNSEEN.sub("", normalize("NFKC", text).casefold().translate(_SIGNS))


def _tokens(text: str) -> list[str]:
    return [_spelt(token) for token in _TOKEN.findall(_folded(text))]


def normalised(text: str) -> str:
    """The text's words and figures alone, so that a repetition compares equal to it."""
    return "".join(_tokens(text))


def _spelt(token: str) -> str:
    # Numbers keep spaces around them, so that the digits of two never run together.
    return f" {token} " if token[-1].isdigit() else token.replace("non-", "non")


@dataclass(frozen=True, slots=True)
class _SourceWords:
    """A source without its spacing and punctuation, which PDFs and models both get wrong."""

    text: str
    letters: str
    # From a place in `letters` where a word starts or ends, to that place in `text`.
    starts: dict[int, int]
    ends: dict[int, int]

    @classmethod
    @lru_cache(maxsize=8)
    def of(cls, source: str) -> "_SourceWords":
        text, parts, starts, ends, length = _folded(source), [], {}, {}, 0
        for found in _TOKEN.finditer(text):
            parts.append(_spelt(found[0]))
            starts[length] = found.start()
            length += len(parts[-1])
            ends[length] = found.end()
        return cls(text, "".join(parts), starts, ends)

    def places(self, words: str) -> Iterator[tuple[int, int]]:
        wanted, at = normalised(words), -1
        while (at := self.letters.find(wanted, at + 1)) >= 0:
            if at in self.starts and at + len(wanted) in self.ends:
                yield self.starts[at], self.ends[at + len(wanted)]


def contains_quotation(source: str, quotation: str) -> bool:
    """Whether the source holds the quotation, and no gap in it changes what the source says."""
    # "[T]he" and "allow[s]" only fit a word to the sentence around the quotation.
    quotation = re.sub(r"\[(\w)\](?=\w)|(?<=\w)\[\w{1,3}\]|\[sic\]", r"\1", quotation)
    words, gap = _SourceWords.of(source), ""
    # Where the parts so far can end. None: nothing is matched yet.
    reached: list[int] | None = None
    for position, part in enumerate(_GAP.split(quotation)):
        if position % 2 or not _tokens(part):
            gap += part.strip()
            continue
        reached = [
            end
            for start, end in words.places(part)
            if any(
                last <= start and _is_fair(gap, words.text, last, start)
                for last in ([_edge(words.text, start, gap, -1)] if reached is None else reached)
            )
        ]
        gap = ""
    return reached is None or any(
        _is_fair(gap, words.text, end, _edge(words.text, end, gap, 1)) for end in reached
    )


def _edge(text: str, at: int, gap: str, direction: int) -> int:
    """How far a gap at the quotation's start or end reaches: a few words, within the sentence."""
    if not gap or (direction > 0 and not _tokens(gap)):
        return at
    beside = text[at : at + 200] if direction > 0 else text[max(0, at - 200) : at][::-1]
    reach = re.match(rf"(?:\s*(?:[^\s.,;]|(?<=\d)[.,](?=\d))+){{0,{len(gap.split()) + 1}}}", beside)
    return at + direction * (reach.end() if reach else 0)


def _is_fair(gap: str, text: str, start: int, end: int) -> bool:
    """Whether the ellipsis or bracket can replace this text, and hide no negation or figure."""
    if not gap:
        return True
    # Whole sentences may be left out, whatever they say.
    pieces = _SENTENCE_END.split(text[start:end])
    dropped = " ".join({pieces[0], pieces[-1]})
    if bool(_NEGATION.search(dropped)) != bool(_NEGATION.search(gap)):
        return False
    held = {figure.value for figure in find_figures(dropped)}
    if added := {figure.value for figure in find_figures(gap)}:
        return added <= (held or {figure.value for figure in find_figures(text)})
    # Words may not be joined to a later figure than their own, nor a figure lose its scale.
    figures = find_figures(text[max(0, start - 30) : end + 30])
    first, last = min(start, 30), min(start, 30) + end - start
    return not any(
        figure.start < first < figure.end or (held and last <= figure.start <= last + 1)
        for figure in figures
    )
