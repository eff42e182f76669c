"""Checks a claim's figures, names and inline code, and prepares the entailment model's input."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise, permutations, takewhile

from agentkit.agent.checking.arithmetic import is_same, work_out
from agentkit.agent.checking.cited_text import CitedText, Fact
from agentkit.agent.checking.claims import Claim
from agentkit.agent.checking.figures import DATE, YEAR, Figure, find_figures, periods_in
from agentkit.agent.checking.language import content_words, sentence_spans
from agentkit.agent.checking.quotations import CODE
from agentkit.agent.checking.statements import YES_OR_NO, full_statement, is_clause

_LOCATOR = re.compile(
    r"(?i)(?:\b(?:page|line|row|section|clause|article|paragraph|table|step)s?|§) ?$"
)
# A capitalised word. After "is" it may just start a table cell, so it is left to the model.
_NAME = re.compile(r"(?<=[a-z,] )(?<!For )(?<! is )(?!FY|[QH]\d)[A-Z]\w+")
_PARTIES = (r"\b(?!The |For )[A-Z][a-z]+(?: [A-Z][a-z]+)*", r"\b[Tt]he [a-z]+")
_OPPOSITES = "least:most more:less more:fewer above:below over:under before:after later:earlier"
_OPPOSITE = {"up to": "at least", "maximum": "minimum", "minimum": "maximum"} | {
    a: b for pair in _OPPOSITES.split() for a, b in permutations(pair.split(":"))
}
_BOUND = re.compile(rf"(?i)\b(?:{'|'.join(_OPPOSITE)})\b")
_MAX_RIVALS = 4
# A sentence with more figures is a list, or a model that repeats itself.
_MAX_FIGURES = 30
_SourceFigures = list[tuple[Figure, Fact]]


@dataclass(slots=True)
class Task:
    """A claim as a full statement, and the source text that a model should check it against."""

    statement: str
    question: str
    premise: str = ""
    # The premise without its context sentences, and the one sentence most like the claim.
    core: str = ""
    closest: str = ""
    # The statement with its first two parties in each other's roles.
    swapped: str = ""
    # Altered statements, each with a description of the change: another of the source's figures,
    # or "at most" for "at least". If the model prefers one, the claim is not confirmed.
    rivals: dict[str, str] = field(default_factory=dict)
    # The statement with only one item of a list, which must be entailed too.
    items: list[str] = field(default_factory=list)
    # It has a name that its source lacks, which an entailment model would overlook.
    has_new_name: bool = False
    calculations: list[str] = field(default_factory=list)
    # Figures and code that the source lacks. Those that cannot be derived are also `invented`.
    lacking: list[str] = field(default_factory=list)
    invented: list[str] = field(default_factory=list)


def prepare(
    claim: Claim, cited_text: CitedText, question: str, printed: Sequence[Fact]
) -> Task | None:
    """None if the claim says nothing. `printed` are the counts that tools gave beside passages."""
    says_nothing = not (content_words(claim.text) or YES_OR_NO.match(claim.text))
    if (
        says_nothing
        or claim.text.endswith("?")
        or (claim.is_lead and not re.search(r"\d", claim.text))
    ):
        return None
    asked = question[sentence_spans(question)[-1][0] :].strip()
    before, text, after = full_statement(claim.text, claim.lead, claim.previous, asked)
    if claim.continues:
        before, text, after = "", claim.lead + " " * claim.text[0].isalnum() + claim.text, ""
    elif not text:
        text = claim.text
    elif claim.lead and not before:
        # Before a whole sentence, an introduction counts only if it names the source's subject.
        stands_alone = is_clause(text) or text.endswith(".")
        if not stands_alone or content_words(claim.lead) <= cited_text.words:
            before = f"{claim.lead} "
    task = Task(before + text + after, asked)
    core, context = cited_text.closest(task.statement, asked)
    facts = core + context
    _check_words(task, text, cited_text, question)
    matches = _check_figures(task, range(len(before), len(before + text)), facts, question, printed)
    task.premise = " ".join([*_premise(cited_text, facts, matches), *task.calculations])
    task.core = " ".join([*_premise(cited_text, core, matches), *task.calculations])
    task.closest = core[0].text if core else ""
    task.swapped = _with_roles_swapped(task.statement, len(before), task.closest)
    for bound in islice(_BOUND.finditer(task.statement, len(before)), 2):
        start, end = bound.span()
        opposite = _OPPOSITE.get(bound[0].lower(), "")
        task.rivals[task.statement[:start] + opposite + task.statement[end:]] = ""
    return task


def _with_roles_swapped(statement: str, start: int, source: str) -> str:
    """Empty unless, from `start`, it names two of the source's parties in different roles."""
    known = content_words(source)
    for pattern in map(re.compile, _PARTIES):
        parties = (p for p in pattern.finditer(statement, start) if content_words(p[0]) & known)
        for first, second in islice(pairwise(parties), 1):
            between = statement[first.end() : second.start()]
            if content_words(between) and first[0].lower() != second[0].lower():
                head, tail = statement[: first.start()], statement[second.end() :]
                return head + second[0] + between + first[0].replace("The ", "the ") + tail
    return ""


def _check_figures(
    task: Task, own_words: range, facts: list[Fact], question: str, printed: Sequence[Fact]
) -> dict[Figure, _SourceFigures]:
    """Each figure in the claim's own words must be among the facts, or follow from them."""
    text = CODE.sub(lambda code: " " * len(code[0]), task.statement)
    stated = [f for f in find_figures(text) if not _LOCATOR.search(text[: f.start][-16:])]
    if len(stated) > _MAX_FIGURES:
        task.lacking.append("so many figures in one sentence")
        stated = []
    own = [figure for figure in stated if figure.start in own_words]
    above = [Fact(h, tuple(find_figures(h))) for h in {h: 0 for f in facts for h in f.headings}]
    held = [(figure, fact) for fact in (*facts, *above) for figure in fact.figures]
    matches = {s: [(f, fact) for f, fact in held if is_same(s, text, f, fact.text)] for s in stated}
    operands = [replace(pairs[0][0], written=f.written) for f, pairs in matches.items() if pairs]
    # A claim with two of the source's amounts shows its operands, so no others are tried.
    shown = sum(f.is_amount and bool(matches[f]) for f in own) > 1
    unstated = [f for f, _ in held if not (shown and f.is_amount)]
    asked, used = find_figures(question), set[float]()
    # Where the source names no period at all, an amount is taken for a year's total.
    periods = periods_in(" ".join(f.text for f in (*facts, *above))) or frozenset({"year"})
    for figure in (figure for figure in own if not matches[figure]):
        given = [each for each in asked if not is_same(figure, text, each, question)]
        if calculation := work_out(figure, text, [*operands, *given, *unstated], periods):
            task.calculations.append(calculation.text)
            operands.append(figure)
            used.update(f.value for f in calculation.operands if f in given or not f.written)
    for figure in (figure for figure in own if not matches[figure] and figure not in operands):
        counts = [
            p.text for p in printed if not figure.unit and p.figures[-1].value == figure.value
        ]
        task.calculations += counts[:1]
        # The model judges "three things". An operand that the question gave needs no source.
        is_small_count = not figure.unit and figure.value <= 12 and figure.written.isalpha()
        if not (counts or is_small_count or figure.value in used):
            task.lacking.append(figure.written)
            is_asked = any(is_same(figure, text, each, question) for each in asked)
            # If the source has two amounts, this could be a calculation that we do not know.
            underivable = figure.is_amount and sum(f.is_amount for f, _ in held) < 2
            if underivable and not is_asked and re.search(r"\d", figure.written):
                task.invented.append(figure.written)
    # A figure whose operands the claim does not show may have been worked out by chance.
    copied = [figure for figure in own if matches[figure] or figure not in operands or not shown]
    task.rivals = dict(islice(_rivals(task.statement, copied, matches, held), _MAX_RIVALS))
    return matches


def _check_words(task: Task, text: str, cited_text: CitedText, question: str) -> None:
    """Inline code must stand in the source as it is, and a name in the source or the question."""

    def is_known(words: str) -> bool:
        return content_words(words) - cited_text.words <= content_words(question)

    for code in CODE.findall(text):
        lines = re.sub(r"\A```\w*\n", "", code).strip("`").splitlines()
        for line in lines:
            if not re.search(
                rf"(?<![\w-]){re.escape(' '.join(line.split()))}(?![\w-])", cited_text.spaced
            ):
                task.lacking.append(f"`{line.strip()}`")
                if len(lines) == 1 and not is_known(line):
                    task.invented.append(f"`{line.strip()}`")
    task.has_new_name = not all(map(is_known, _NAME.findall(CODE.sub("", text))))
    first, *items = re.split(r",? (?:and|or|plus) |, ", text)
    for item in takewhile(lambda each: len(each.split()) <= 3, items if " " in first else ()):
        if (
            not re.search(r"\d", item)
            and 0 < len(words := content_words(item)) <= 2
            and words.isdisjoint(cited_text.words)
        ):
            task.items.append(task.statement.replace(text, f"{first.rpartition(' ')[0]} {item}"))


def _rivals(
    statement: str, own: list[Figure], matches: dict[Figure, _SourceFigures], held: _SourceFigures
) -> Iterator[tuple[str, str]]:
    """The statement with each of its figures replaced by another of that kind from the source."""
    for rival, fact in held:
        for figure in own:
            is_bare_cell = fact.row and figure.is_amount and not rival.unit
            if rival.kind != figure.kind and not is_bare_cell:
                continue
            if any(rival.value == each.value for each, _ in matches[figure]):
                continue
            changes = {figure: rival.written}
            # Where the claim has both figures, they change places.
            if other := next((f for f in own if (rival, fact) in matches[f]), None):
                changes = {figure: other.written, other: figure.written}
            yield _rewritten(statement, changes), f"{rival.written}, not {figure.written}"


def _premise(
    cited_text: CitedText, facts: list[Fact], matches: dict[Figure, _SourceFigures]
) -> Iterator[str]:
    """The facts in source order, with figures written as in the claim: a model cannot round."""
    above: tuple[str, ...] = ()
    for fact in sorted(facts, key=cited_text.places.__getitem__):
        yield from (f"{each.rstrip('.:')}:" for each in fact.headings if each and each not in above)
        above = fact.headings
        forms: dict[Figure, dict[str, None]] = {}
        for figure, pairs in matches.items():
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
