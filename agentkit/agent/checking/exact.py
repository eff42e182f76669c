"""What code can decide of a claim: its figures, names and inline code. It sets the model's task."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, permutations, takewhile

from agentkit.agent.checking.arithmetic import is_same, work_out
from agentkit.agent.checking.claims import Claim
from agentkit.agent.checking.figures import Figure, find_figures
from agentkit.agent.checking.grounds import Fact, Grounds
from agentkit.agent.checking.language import content_words
from agentkit.agent.checking.quotations import CODE
from agentkit.agent.checking.statements import YES_OR_NO, full_statement, is_clause
from agentkit.agent.checking.units import DATE, YEAR

_LOCATOR = re.compile(
    r"(?i)(?:\b(?:page|line|row|section|clause|article|paragraph|table|step)s?|§) ?$"
)
_NAME = re.compile(r"(?<=[a-z,] )(?<!For )(?!FY)[A-Z]\w+")
# Entailment models overlook these. Where a source has one, a claim needs one of the same kind.
_QUALIFIERS = {
    "plan": (
        r"plan(?:s|ning)? (?:to|on)|planned|propos|intend|expect|suggest|consider(?:s|ing)|forecast"
        r"|aims? to|hopes? to|projected|scheduled|recommend|anticipat|might",
        r"plans?\b|will|would|could|may\b|should|target|goal|due|set to|yet|still|not?\b|t\b|guid"
        r"|estimat|look|future|possib|potential|idea|roadmap|pending|await",
    ),
    "condition": (
        r"if\b|unless|provided that|subject to|as long as|only (?:when|with)",
        r"when|with|only|once|after|for|provid|condition|requir|need|depend|case|except|pending|who",
    ),
}
_OPPOSITES = "least:most more:less more:fewer above:below over:under before:after later:earlier"
_OPPOSITE = {"up to": "at least", "maximum": "minimum", "minimum": "maximum"} | {
    a: b for pair in _OPPOSITES.split() for a, b in permutations(pair.split(":"))
}
_BOUND = re.compile(rf"(?i)\b(?:{'|'.join(_OPPOSITE)})\b")
_MAX_RIVALS = 4
# A sentence with more is a list or a model's stutter.
_MAX_FIGURES = 30
_Held = list[tuple[Figure, Fact]]


@dataclass(slots=True)
class Task:
    """A claim as a full statement, and the source text that a model should hold it against."""

    statement: str
    premise: str = ""
    # The statement with another figure of the source in place of one of its own, and that change;
    # or with the opposite of one of its bounds.
    rivals: dict[str, str] = field(default_factory=dict)
    # The statement with only one item of a list, which must be entailed too.
    items: list[str] = field(default_factory=list)
    # It has what an entailment model would overlook, so only a stronger judge can confirm it.
    doubtful: bool = False
    workings: list[str] = field(default_factory=list)
    # What the claim has and its source lacks. `invented`: nothing else explains it either.
    lacking: list[str] = field(default_factory=list)
    invented: list[str] = field(default_factory=list)


def prepare(claim: Claim, grounds: Grounds, question: str, printed: Sequence[Fact]) -> Task | None:
    """None if the claim says nothing. `printed` are the counts that tools gave beside passages."""
    says_nothing = not (content_words(claim.text) or YES_OR_NO.match(claim.text))
    if (
        says_nothing
        or claim.text.endswith("?")
        or (claim.is_lead and not re.search(r"\d", claim.text))
    ):
        return None
    before, text, after = full_statement(claim.text, claim.lead, claim.previous, question)
    if claim.continues:
        before, text, after = "", claim.lead + " " * claim.text[0].isalnum() + claim.text, ""
    elif not text:
        text = claim.text
    elif claim.lead and not before:
        # Before a whole sentence, an introduction counts only if it names the source's subject.
        stands_alone = is_clause(text) or text.endswith(".")
        if not stands_alone or content_words(claim.lead) <= grounds.words:
            before = f"{claim.lead} "
    task = Task(before + text + after)
    facts = grounds.closest(task.statement)
    _check_words(task, text, grounds, question)
    _check_figures(task, range(len(before), len(before + text)), grounds, facts, question, printed)
    for bound in islice(_BOUND.finditer(task.statement, len(before)), 2):
        start, end = bound.span()
        opposite = _OPPOSITE.get(bound[0].lower(), "")
        task.rivals[task.statement[:start] + opposite + task.statement[end:]] = ""
    for qualifies, keeps in _QUALIFIERS.values():
        if facts and re.search(rf"(?i)\b(?:{qualifies})", facts[0].text):
            task.doubtful |= not re.search(rf"(?i)\b(?:{qualifies}|{keeps})", task.statement)
    return task


def _check_figures(
    task: Task,
    own_words: range,
    grounds: Grounds,
    facts: list[Fact],
    question: str,
    printed: Sequence[Fact],
) -> None:
    """Each figure in the claim's own words must be among the facts, or follow from them."""
    text = CODE.sub(lambda code: " " * len(code[0]), task.statement)
    stated = [f for f in find_figures(text) if not _LOCATOR.search(text[: f.start][-16:])]
    if len(stated) > _MAX_FIGURES:
        task.lacking.append("so many figures in one sentence")
        stated = []
    own = [figure for figure in stated if figure.start in own_words]
    above = [Fact(h, tuple(find_figures(h))) for h in {h: 0 for f in facts for h in f.headings}]
    held = [(figure, fact) for fact in (*facts, *above) for figure in fact.figures]
    holders = {s: [(f, fact) for f, fact in held if is_same(s, text, f, fact.text)] for s in stated}
    operands = [replace(pairs[0][0], written=f.written) for f, pairs in holders.items() if pairs]
    # A claim that gives two of the source's amounts has shown what it worked from.
    shown = sum(f.is_amount and bool(holders[f]) for f in own) > 1
    unstated = [f for f, _ in held if not (shown and f.is_amount)]
    asked, used = find_figures(question), set[float]()
    for figure in (figure for figure in own if not holders[figure]):
        given = [each for each in asked if not is_same(figure, text, each, question)]
        if working := work_out(figure, text, [*operands, *given, *unstated]):
            task.workings.append(working.text)
            operands.append(figure)
            used.update(each.value for each in working.operands if each in given)
    for figure in (figure for figure in own if not holders[figure] and figure not in operands):
        counts = [
            p.text for p in printed if not figure.unit and p.figures[-1].value == figure.value
        ]
        task.workings += counts[:1]
        # "Three things" is the model's to judge, and what the question supposes may go into a sum.
        is_small_count = not figure.unit and figure.value <= 12 and figure.written.isalpha()
        if not (counts or is_small_count or figure.value in used):
            task.lacking.append(figure.written)
            is_asked = any(is_same(figure, text, each, question) for each in asked)
            # Of two amounts, it could be a result that no usual step gives.
            underivable = figure.is_amount and sum(f.is_amount for f, _ in held) < 2
            if underivable and not is_asked and re.search(r"\d", figure.written):
                task.invented.append(figure.written)
    copied = [figure for figure in own if holders[figure] or figure not in operands]
    task.rivals = dict(islice(_rivals(task.statement, copied, holders, held), _MAX_RIVALS))
    task.premise = " ".join([*_premise(grounds, facts, holders), *task.workings])


def _check_words(task: Task, text: str, grounds: Grounds, question: str) -> None:
    """Inline code must stand in the source as it is, and a name in the source or the question."""

    def is_known(words: str) -> bool:
        return content_words(words) - grounds.words <= content_words(question)

    for code in CODE.findall(text):
        lines = re.sub(r"\A```\w*\n", "", code).strip("`").splitlines()
        for line in lines:
            if not re.search(
                rf"(?<![\w-]){re.escape(' '.join(line.split()))}(?![\w-])", grounds.spaced
            ):
                task.lacking.append(f"`{line.strip()}`")
                if len(lines) == 1 and not is_known(line):
                    task.invented.append(f"`{line.strip()}`")
    task.doubtful = not all(map(is_known, _NAME.findall(CODE.sub("", text))))
    first, *items = re.split(r",? (?:and|or|plus) |, ", text)
    for item in takewhile(lambda each: len(each.split()) <= 3, items if " " in first else ()):
        if (
            not re.search(r"\d", item)
            and 0 < len(words := content_words(item)) <= 2
            and words.isdisjoint(grounds.words)
        ):
            task.items.append(task.statement.replace(text, f"{first.rpartition(' ')[0]} {item}"))


def _rivals(
    statement: str, own: list[Figure], holders: dict[Figure, _Held], held: _Held
) -> Iterator[tuple[str, str]]:
    """A model that prefers one of these has found the claim's figure in the wrong place."""
    for rival, fact in held:
        for figure in own:
            is_bare_cell = fact.row and figure.is_amount and not rival.unit
            if rival.kind != figure.kind and not is_bare_cell:
                continue
            if any(rival.value == each.value for each, _ in holders[figure]):
                continue
            changes = {figure: rival.written}
            # Where the claim has both figures, they change places.
            if other := next((f for f in own if (rival, fact) in holders[f]), None):
                changes = {figure: other.written, other: figure.written}
            yield _rewritten(statement, changes), f"{rival.written}, not {figure.written}"


def _premise(grounds: Grounds, facts: list[Fact], holders: dict[Figure, _Held]) -> Iterator[str]:
    """The facts in their own order. A model cannot round or convert, so that is done for it."""
    above: tuple[str, ...] = ()
    for fact in sorted(facts, key=grounds.places.__getitem__):
        yield from (f"{each.rstrip('.:')}:" for each in fact.headings if each and each not in above)
        above = fact.headings
        forms: dict[Figure, dict[str, None]] = {}
        for figure, pairs in holders.items():
            for held in (each for each, place in pairs if place is fact):
                if held.unit not in (YEAR, DATE) and (held.readings or held.kind == figure.kind):
                    sign = "-" * (held.value < 0 < figure.value)
                    forms.setdefault(held, {})[sign + figure.written] = None
        changes = {held: ", that is ".join(written) for held, written in forms.items()}
        yield _rewritten(fact.text, changes)


def _rewritten(text: str, changes: dict[Figure, str]) -> str:
    for figure in sorted(changes, key=lambda each: -each.start):
        text = text[: figure.start] + changes[figure] + text[figure.end :]
    return text
