"""The verdict on each claim: confirmed by both code and a model, wrong, or unconfirmed."""

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from agentkit.agent.checking.checkers import Checker, CheckFunction
from agentkit.agent.checking.claims import Claim
from agentkit.agent.checking.entailment import Scores, load_entailment_model
from agentkit.agent.checking.exact import Task, prepare
from agentkit.agent.checking.figures import find_figures
from agentkit.agent.checking.grounds import Fact, Grounds
from agentkit.agent.checking.language import content_words, language
from agentkit.agent.checking.quotations import spelling
from agentkit.agent.checking.statements import YES_OR_NO, is_fragment
from agentkit.errors import ModelError, UsageError
from agentkit.results.answer import SUPPORT_ORDER, Support

# `evals/claim_support.py --tuning` prints what these give on the data on which they were chosen.
ENTAILED, CONTRADICTED = 0.6, 0.95
# A rival figure is right if it is entailed this surely, and the claim's own is not.
RIVAL_ENTAILED, DOUBTED = 0.8, 0.2
# A rival whose odds are so many times the claim's own leaves the claim unconfirmed.
RIVAL_ODDS = 3
_COUNT = re.compile(r"(?m)^[^<\[\n:]{1,80}: \d{1,9}\.")
_DOCUMENT = re.compile(r"(?ms)^<document [^\n]*[^/]>$.*?^</document>")


@dataclass(slots=True)
class Ruling:
    """The verdict so far on one claim, which goes to the citations with these `ids`."""

    ids: frozenset[str]
    claim: str
    task: Task
    # It rests on an image too, which may hold what the text does not.
    has_image: bool
    support: Support = "unconfirmed"
    reason: str | None = None

    def decide(self, support: Support, reason: str) -> None:
        """Take a judge's verdict. It confirms nothing in which code has found something lacking."""
        if support not in ("supported", "computed"):
            self.support, self.reason = support, f'{reason}: "{self.claim[:200]}"'
        elif not self.task.lacking:
            self.support = "computed" if self.task.workings else support
            self.reason = " ".join(self.task.workings) or None


def judge_claims(
    claims: Sequence[Claim],
    grounds_of: Callable[[frozenset[str]], Grounds],
    question: str,
    checker: Checker,
    outputs: Iterable[str],
) -> list[Ruling]:
    """A ruling for each claim that says something. Only a claim in new words needs the model."""
    counts = (line for text in outputs for line in _COUNT.findall(_DOCUMENT.sub("", text)))
    printed = [Fact(line, tuple(find_figures(line))) for line in dict.fromkeys(counts)]
    in_english = language(" ".join(claim.text for claim in claims)) in ("en", None)
    rulings, pending = [], []
    # Beside a reason, the reason is the claim.
    reasoned = any(content_words(YES_OR_NO.sub("", each.text)) for each in claims)
    for claim in dict.fromkeys(c for c in claims if not (reasoned and YES_OR_NO.fullmatch(c.text))):
        grounds = grounds_of(claim.rests_on)
        if not grounds.passages or not (task := prepare(claim, grounds, question, printed)):
            continue
        if task.lacking and claim.may_use > claim.rests_on:
            task = prepare(claim, grounds_of(claim.may_use), question, printed) or task
        ruling = Ruling(claim.ids, claim.text, task, grounds.has_image)
        rulings.append(ruling)
        alone = not (claim.lead or is_fragment(claim.text))
        if spelling(claim.text if alone else task.statement) in grounds.repetitions:
            ruling.support = "supported"
            continue
        readable = in_english and grounds.language in ("en", None)
        if not grounds.facts:
            ruling.decide("unconfirmed", "There is no text to confirm this")
        elif task.invented and readable and not grounds.has_image:
            ruling.decide("unsupported", f"The passage lacks {', '.join(task.invented)}")
        elif task.lacking:
            ruling.decide("unconfirmed", f"The passage lacks {', '.join(task.lacking)}")
        elif readable:
            ruling.decide("unconfirmed", "The passage was not found to say this")
        else:
            ruling.decide("unconfirmed", "Only in English can other words be checked")
        if grounds.facts and (readable or callable(checker.local)):
            pending.append(ruling)
    if pending and callable(checker.local):
        _by_function([each for each in pending if each.support == "unconfirmed"], checker.local)
    elif pending and isinstance(checker.local, str):
        _by_entailment(pending, checker.local)
    return rulings


def _by_function(rulings: list[Ruling], function: CheckFunction) -> None:
    outcomes = function([(each.task.premise, each.task.statement) for each in rulings])
    if len(outcomes) != len(rulings) or not all(each in SUPPORT_ORDER for each in outcomes):
        choices = ", ".join(SUPPORT_ORDER)
        raise UsageError(f"A checker returns one of {choices} for each claim, not {outcomes!r}.")
    for ruling, outcome in zip(rulings, outcomes, strict=True):
        ruling.decide(outcome, f"The checker finds this {outcome}")


def _by_entailment(rulings: list[Ruling], name: str) -> None:
    try:
        model = load_entailment_model(name)
    except ModelError as error:
        logging.getLogger("agentkit").warning("The claims stay unconfirmed. %s", error)
        return
    tasks = [ruling.task for ruling in rulings]
    pairs = [
        (task.premise, text)
        for task in tasks
        for text in (task.statement, *task.rivals, *task.items)
    ]
    scores = dict(zip(pairs, model.score(pairs), strict=True))
    for ruling, task in zip(rulings, tasks, strict=True):
        own = scores[task.premise, task.statement]
        rivals = [(scores[task.premise, text], change) for text, change in task.rivals.items()]
        rival, change = max(rivals, default=(Scores(0, 0), ""))
        if own.entailment >= ENTAILED:
            has_items = all(scores[task.premise, item].entailment > DOUBTED for item in task.items)
            if has_items and not task.doubtful and _odds(rival) < RIVAL_ODDS * _odds(own):
                ruling.decide("supported", "")
        elif own.entailment < DOUBTED and own.contradiction > 0.5 and not ruling.has_image:
            words = content_words(task.statement)
            # The model also calls a statement about something else a contradiction.
            on_topic = 2 * len(words & content_words(task.premise)) >= len(words)
            if change and rival.entailment >= RIVAL_ENTAILED:
                ruling.decide("contradicted", f"The passage gives {change}")
            elif own.contradiction >= CONTRADICTED and on_topic and not task.workings:
                ruling.decide("contradicted", "The passage says otherwise")


def _odds(scores: Scores) -> float:
    return scores.entailment / (1.001 - scores.entailment)
