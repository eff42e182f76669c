"""The verdict on each claim: confirmed by both code and a model, wrong, or unconfirmed."""

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from agentkit.agent.checking.checkers import Checker, CheckFunction
from agentkit.agent.checking.cited_text import CitedText, Fact
from agentkit.agent.checking.claims import Claim
from agentkit.agent.checking.entailment import EntailmentModel, Probabilities, load_entailment_model
from agentkit.agent.checking.exact import Task, prepare
from agentkit.agent.checking.figures import find_figures
from agentkit.agent.checking.language import content_words, language
from agentkit.agent.checking.quotations import normalised
from agentkit.agent.checking.statements import YES_OR_NO, is_fragment
from agentkit.errors import ModelError, UsageError
from agentkit.results.answer import FAILED_SUPPORT, SUPPORT_ORDER, Support

# `evals/claim_support.py --tuning` prints what these give on the data on which they were chosen.
ENTAILED, CONTRADICTED = 0.8, 0.95
# The model is less sure of a calculation, which code has already checked.
ENTAILED_IF_COMPUTED = 0.6
# A claim is contradicted if it scores under DOUBTED, and an altered one over RIVAL_ENTAILED.
RIVAL_ENTAILED, DOUBTED = 0.8, 0.2
# It stays unconfirmed if an altered one has this many times its odds.
RIVAL_ODDS = 3
# The model wrongly finds that "A if B" and "A is planned" entail "A". But it does find that they
# contradict "A" with one of these endings, which reveals a dropped condition.
_ABSOLUTES = (
    ", in all cases and without conditions.",
    ", and that is already a fact.",
    ", definitely and with no further decision needed.",
)
QUALIFIED, QUALIFIER_KEPT = 0.8, 0.9
_NOT_ENGLISH = "A paraphrase can be checked only in English"
_COUNT = re.compile(r"(?m)^[^<\[\n:]{1,80}: \d{1,9}\.")
_DOCUMENT = re.compile(r"(?ms)^<document [^\n]*[^/]>$.*?^</document>")


@dataclass(slots=True)
class ClaimVerdict:
    """The verdict so far on one claim, which goes to the citations with these `ids`."""

    ids: frozenset[str]
    claim: str
    task: Task
    # It rests on an image too, which may hold what the text does not.
    has_image: bool
    support: Support = "unconfirmed"
    reason: str | None = None

    def decide(self, support: Support, reason: str) -> None:
        """Record a verdict. None confirms a figure or code that the source lacks."""
        if support not in ("supported", "computed"):
            self.support, self.reason = support, f'{reason}: "{self.claim[:200]}"'
        elif not self.task.lacking:
            self.support = "computed" if self.task.calculations else support
            self.reason = " ".join(self.task.calculations) or None


def judge_claims(
    claims: Sequence[Claim],
    cited_text_of: Callable[[frozenset[str]], CitedText],
    question: str,
    checker: Checker,
    outputs: Iterable[str],
) -> list[ClaimVerdict]:
    """A verdict for each claim that says something. Only a claim in new words needs the model."""
    counts = (line for text in outputs for line in _COUNT.findall(_DOCUMENT.sub("", text)))
    printed = [Fact(line, tuple(find_figures(line))) for line in dict.fromkeys(counts)]
    in_english = language(" ".join(claim.text for claim in claims)) in ("en", None)
    verdicts: list[ClaimVerdict] = []
    pending, continued = [], []
    # A bare "Yes." is judged only if the answer says nothing else.
    reasoned = any(content_words(YES_OR_NO.sub("", each.text)) for each in claims)
    for claim in dict.fromkeys(c for c in claims if not (reasoned and YES_OR_NO.fullmatch(c.text))):
        cited_text = cited_text_of(claim.rests_on)
        if not cited_text.passages or not (task := prepare(claim, cited_text, question, printed)):
            continue
        if task.lacking and claim.may_use > claim.rests_on:
            task = prepare(claim, cited_text_of(claim.may_use), question, printed) or task
        verdict = ClaimVerdict(claim.ids, claim.text, task, cited_text.has_image)
        if claim.continues and verdicts:
            continued.append((verdicts[-1], verdict, claim))
        verdicts.append(verdict)
        alone = not (claim.lead or is_fragment(claim.text))
        if normalised(claim.text if alone else task.statement) in cited_text.repetitions:
            verdict.support = "supported"
            continue
        readable = in_english and cited_text.language in ("en", None)
        if not cited_text.facts:
            verdict.decide("unconfirmed", "There is no text to confirm this")
        elif task.invented and readable and not cited_text.has_image:
            verdict.decide("unsupported", f"The passage lacks {', '.join(task.invented)}")
        elif task.lacking:
            verdict.decide("unconfirmed", f"The passage lacks {', '.join(task.lacking)}")
        elif readable:
            verdict.decide("unconfirmed", "The passage was not found to say this")
        else:
            verdict.decide("unconfirmed", _NOT_ENGLISH)
        if cited_text.facts and (readable or callable(checker.local)):
            pending.append(verdict)
    if pending and callable(checker.local):
        _by_function([each for each in pending if each.support == "unconfirmed"], checker.local)
    elif pending and isinstance(checker.local, str):
        _by_entailment(pending, checker.local)
    # A later part was judged with the start of its sentence. If that failed, judge the part alone.
    for _, part, claim in [each for each in continued if each[0].support in FAILED_SUPPORT]:
        text = claim.text.lstrip(",; ")
        apart = replace(claim, text=text, lead="", continues=False, rests_on=claim.ids)
        for own in judge_claims([apart], cited_text_of, question, checker, ()):
            part.task, part.support, part.reason = own.task, own.support, own.reason
    return verdicts


def _by_function(verdicts: list[ClaimVerdict], function: CheckFunction) -> None:
    outcomes = function([(each.task.premise, each.task.statement) for each in verdicts])
    if len(outcomes) != len(verdicts) or not all(each in SUPPORT_ORDER for each in outcomes):
        choices = ", ".join(SUPPORT_ORDER)
        raise UsageError(f"A checker returns one of {choices} for each claim, not {outcomes!r}.")
    for verdict, outcome in zip(verdicts, outcomes, strict=True):
        verdict.decide(outcome, f"The checker finds this {outcome}")


def _by_entailment(verdicts: list[ClaimVerdict], name: str) -> None:
    try:
        model = load_entailment_model(name)
    except ModelError as error:
        logging.getLogger("agentkit").warning("The claims stay unconfirmed. %s", error)
        return
    for verdict in verdicts:
        task = verdict.task
        if not model.reads(f"{task.premise} {task.statement}"):
            verdict.decide("unconfirmed", _NOT_ENGLISH)
            continue
        own, *others = model.score([(task.premise, t) for t in (task.statement, *task.rivals)])
        rivals = zip(others, task.rivals.values(), strict=True)
        rival, change = max(rivals, default=(Probabilities(0, 0), ""))
        if own.entailment >= _threshold(task):
            if _odds(rival) < RIVAL_ODDS * _odds(own) and _passes_probes(task, model):
                verdict.decide("supported", "")
        elif own.entailment < DOUBTED and own.contradiction > 0.5 and not verdict.has_image:
            words = content_words(task.statement)
            # The model also calls a statement about something else a contradiction.
            on_topic = 2 * len(words & content_words(task.premise)) >= len(words)
            if change and rival.entailment >= RIVAL_ENTAILED:
                verdict.decide("contradicted", f"The passage gives {change}")
            elif own.contradiction >= CONTRADICTED and on_topic and not task.calculations:
                verdict.decide("contradicted", "The passage says otherwise")


def _passes_probes(task: Task, model: EntailmentModel) -> bool:
    """Tests an entailed statement for what the model tends to miss: items, roles, conditions."""

    def scores(*statements: str) -> list[Probabilities]:
        return model.score([(task.core, each) for each in statements])

    if task.lacking or task.has_new_name:
        return False
    # Without context sentences, which make the model accept anything on their topic.
    own, *items = (each.entailment for each in scores(task.statement, *task.items))
    if own < _threshold(task) or min(items, default=1) <= DOUBTED:
        return False
    if task.swapped and scores(task.swapped)[0].entailment > own:
        return False
    # A result never entails the sentence that it was worked out from.
    absolutes = (
        () if task.calculations else (task.statement.rstrip(".") + end for end in _ABSOLUTES)
    )
    if any(scores(each)[0].contradiction > QUALIFIED for each in absolutes):
        [reverse] = model.score([(f"{task.question} {task.statement}".strip(), task.closest)])
        return reverse.entailment >= QUALIFIER_KEPT
    return True


def _threshold(task: Task) -> float:
    return ENTAILED_IF_COMPUTED if task.calculations else ENTAILED


def _odds(scores: Probabilities) -> float:
    return scores.entailment / (1.001 - scores.entailment)
