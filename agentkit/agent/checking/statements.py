"""Makes full statements of fragments and table cells, which is what an entailment model reads."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from agentkit.agent.checking.figures import find_figures
from agentkit.agent.checking.language import content_words
from agentkit.agent.checking.quotations import CODE

YES_OR_NO = re.compile(r"(?i)\A(?:yes|no)\b\s*(?:[,.!:;—–-]\s*(?:but |and )?|\Z)")
_VERB = r"(?:is|are|was|were|has|have|had|do|does|did|can|could|may|must|will|would|should)"
_PRONOUN = re.compile(rf"(?i)(?:it|they|he|she|th(?:at|is|ese|ose)(?:['’]s| {_VERB}))\b")
_YES_OR_NO_QUESTION = re.compile(rf"(?i)({_VERB}) ((?:(?:the|an?|my|our) )?\S+) (.+)\?")
_WORD = re.compile(r"[^\W\d]{3}")
_PHRASE = re.compile(r"(?i)(?:in|on|at|by|for|from|through|within|until|because of) [^,]*")
_FRAGMENT_WORDS = 2
# Each turns a question into the statement that a fragment completes.
_DECLARATIVES = (
    (
        r"(?:what|who|how much|how long)(?:['’]s| (is|are|was|were)) (the|my|our) (.+)",
        r"\2 \3 \1 {}",
    ),
    (rf"(?:who|which \w+) (?!(?:do|does|did|is|are) )(?!{_VERB} (?:the|i|we|you)\b)(.+)", r"{} \1"),
    (r"when (?:do|does|did|will) (.+)", r"\1 {}"),
)


def full_statement(text: str, lead: str, previous: str, asked: str) -> tuple[str, str, str]:
    """A prefix, the claim without any "Yes,", and a suffix, which together stand alone."""
    reply, text = YES_OR_NO.match(text), YES_OR_NO.sub("", text)
    if _PRONOUN.match(text):
        previous = YES_OR_NO.sub("", previous)
        context = lead or (previous if content_words(previous) else asked)
    elif not is_fragment(text):
        context = ""
    elif reply and (found := _YES_OR_NO_QUESTION.fullmatch(asked)):
        verb = found[1].lower() + " not" * reply[0].lower().startswith("no")
        context = f"{found[2]} {verb} {found[3]}{',' * bool(text)}"
        # With nothing beside it, the question's own words are the claim.
        context, text = (context, text) if text else ("", context)
    elif not (context := lead):
        for pattern, template in () if ":" in text else _DECLARATIVES:
            if found := re.fullmatch(rf"(?i){pattern}\?", asked):
                before, _, after = found.expand(template).partition("{}")
                return re.sub("  $", " is ", before), text.rstrip("."), after
        context = asked
    return f"{context} ".lstrip(), text, ""


def is_fragment(text: str) -> bool:
    """Whether the text lacks a subject: a few words, a list of them, or a bare phrase."""
    text = CODE.sub("", text)
    words = content_words(text).difference(*(content_words(f.written) for f in find_figures(text)))
    if words and is_clause(text):
        return False
    items = re.split(r",? (?:and|or) |, ", text)
    is_list = len(items) > 2 and all(len(item.split()) <= 2 for item in items)
    return len(words) <= _FRAGMENT_WORDS or is_list or _PHRASE.fullmatch(text) is not None


def is_clause(text: str) -> bool:
    """Whether it plainly has a subject: one with its verb, or a label with its value."""
    return re.match(rf"(?i)(?!there ).+ {_VERB}\b|\D+: ", text) is not None


def cell_statements(header: Sequence[str], row: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """Each cell's column, the words that name it by row and column, and the cell."""
    cells = [pair for pair in zip_longest(header, row, fillvalue="") if re.search(r"\w", pair[1])]
    subject = ""
    if len(cells) > 1:
        name, value = cells.pop(0)
        subject = value
        # A number, such as a rank or a year, needs its column's name, and any name beside it.
        if not _WORD.search(value):
            names = [cell for _, cell in cells[:-1] if _WORD.match(cell)]
            subject = " ".join([name.lower(), value, *names[:1]]).strip()
    for column, cell in cells:
        if not (subject and column):
            yield column, f"{subject or column}: ".removeprefix(": "), cell
        elif re.fullmatch(r"(?:[A-Z]\w* ?(?:\d\d?, )?)?\d{4}(?: \(.*\))?", column):
            yield column, f"{subject} in {column} was ", cell
        else:
            yield (
                column,
                f"For {subject}, {column.lower()}{' ' if column.endswith('?') else ' is '}",
                cell,
            )
