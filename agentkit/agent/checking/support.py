"""Whether each claim of an answer follows from the passages that it cites."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, get_args

from agentkit.agent.checking.amounts import Ledger
from agentkit.agent.checking.claims import Claim
from agentkit.agent.checking.grounds import Grounds
from agentkit.agent.checking.language import content_words, language, sentences
from agentkit.agent.checking.mentions import Mention, find_mentions
from agentkit.agent.checking.stance import opposed
from agentkit.agent.checking.verdicts import Checker, Verdict, worst
from agentkit.agent.checking.wording import Wording, judge_wording
from agentkit.errors import UsageError
from agentkit.results.answer import FAILED_SUPPORT, Passage, Support

if TYPE_CHECKING:
    from agentkit.encoders.protocol import SentenceEncoder

_YES = re.compile(r"(?i)\W*yes\W*")
# What an answer says of its sources, and not of the world.
_SILENCE = re.compile(
    r"(?i)(?:\bnot|n['’]t|\bnever) (?:\w+ )?(?:say|state|specif|mention|address|found|find)"
    r"|\bno (?:mention|information|details?)\b"
)


def judge_claims(
    claims: Sequence[Claim],
    passages: Mapping[str, Passage],
    question: str,
    *,
    checker: Checker | None,
    encoder: "Callable[[], SentenceEncoder | None]",
) -> dict[str, Verdict]:
    """By id, the worst verdict on a claim that cites it. Only a doubtful claim needs the encoder.

    The figures and stance of a claim that cites nothing are held against all that the answer cites.
    """
    if len(claims) == 1 and _YES.fullmatch(claims[0].text):
        claims = [replace(claims[0], text="".join(sentences(question)[-1:]))]
    resting = _with_grounds(list(dict.fromkeys(claims)), passages)
    written_in = language(" ".join(claim.text for claim in claims)) or language(question)
    all_grounds = list({id(grounds): grounds for _, grounds in resting}.values())
    known = set(content_words(question)).union(*(grounds.words for grounds in all_grounds))
    ledger = Ledger(
        asked=find_mentions(question, written_in),
        asked_words=frozenset(content_words(question)),
        cited=[mention for grounds in all_grounds for mention in grounds.mentions],
    )
    stated = [_mentions(claim, written_in) for claim, _ in resting]
    for mentions, (_, grounds) in zip(stated, resting, strict=True):
        ledger.establish(mentions, grounds.mentions)

    def by_figures(mentions: list[Mention], grounds: Grounds) -> list[Verdict]:
        related = (each for each in all_grounds if each.documents <= grounds.documents)
        nearby = [mention for each in related for mention in each.mentions]
        return ledger.judge(mentions, grounds.mentions, nearby)

    first_pass = [by_figures(m, grounds) for m, (_, grounds) in zip(stated, resting, strict=True)]
    judged: list[tuple[Claim, Verdict]] = []
    referred: list[tuple[Claim, Grounds]] = []
    for mentions, verdicts, (claim, grounds) in zip(stated, first_pass, resting, strict=True):
        # A result may stand before the figures that it is worked out from.
        if verdicts and worst(verdicts).support in FAILED_SUPPORT:
            verdicts = by_figures(mentions, grounds)
        judged += ((claim, verdict) for verdict in verdicts)
        figures_hold = all(verdict.support == "supported" for verdict in verdicts)
        if _SILENCE.search(claim.text) and not _SILENCE.search(grounds.text):
            continue
        if checker is not None:
            if claim.cited and figures_hold and content_words(claim.text):
                referred.append((claim, grounds))
        elif len({written_in, grounds.language} - {None}) > 1:
            continue
        elif sentence := opposed(claim.text, grounds.sentences):
            reason = f'The passage says otherwise: "{sentence[:200]}"'
            judged.append((claim, Verdict("contradicted", reason)))
        elif claim.cited and figures_hold:
            said = Wording(claim.text, [each.written for each in mentions], len(verdicts))
            if found := judge_wording(said, grounds, known, encoder, whole=len(claims) == 1):
                judged.append((claim, found))
    if checker is not None and referred:
        judged += _by_checker(referred, checker)

    by_id: dict[str, list[Verdict]] = defaultdict(list)
    for claim, verdict in judged:
        for name in claim.ids if claim.cited or verdict.support != "supported" else ():
            by_id[name].append(verdict)
    return {name: worst(verdicts) for name, verdicts in by_id.items()}


def _with_grounds(
    claims: Sequence[Claim], passages: Mapping[str, Passage]
) -> list[tuple[Claim, Grounds]]:
    """Those claims that rest on text which was shown. What a picture holds cannot be checked."""
    everything = dict.fromkeys(name for claim in claims for name in claim.ids)
    shared: dict[tuple[str, ...], Grounds] = {}
    resting = []
    for claim in claims:
        ids = tuple(name for name in (claim.ids if claim.cited else everything) if name in passages)
        if ids and not any(passages[name].image for name in ids):
            grounds = Grounds(tuple(passages[name] for name in ids))
            resting.append((claim, shared.setdefault(ids, grounds)))
    return resting


def _mentions(claim: Claim, written_in: str | None) -> list[Mention]:
    if not claim.header:
        return find_mentions(claim.text, written_in)
    found = find_mentions(f"{claim.header}\n{claim.text}", written_in)
    return [mention for mention in found if mention.sentence.strip() == claim.text]


def _by_checker(
    referred: list[tuple[Claim, Grounds]], checker: Checker
) -> list[tuple[Claim, Verdict]]:
    outcomes = checker([(f"{grounds.names}\n{grounds.text}", c.text) for c, grounds in referred])
    if len(outcomes) != len(referred) or not set(outcomes) <= set(get_args(Support)):
        choices = ", ".join(get_args(Support))
        raise UsageError(f"A checker returns one of {choices} for each claim, not {outcomes!r}.")
    judged = []
    for (claim, _), outcome in zip(referred, outcomes, strict=True):
        reason = f'The checker finds this {outcome}: "{claim.text[:200]}"'
        judged.append((claim, Verdict(outcome, None if outcome == "supported" else reason)))
    return judged
