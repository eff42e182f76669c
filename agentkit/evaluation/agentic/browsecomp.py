"""BrowseComp-Plus's scorer, and a run in the files that its leaderboard takes.

`evaluate_run` follows texttron/BrowseComp-Plus at 97c637c, misleading rules included.
"""

import json
import math
import re
import shutil
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import quote

import numpy as np

from agentkit.evaluation.agentic import measures
from agentkit.evaluation.agentic.measures import Scored, Scorer
from agentkit.evaluation.agentic.records import Attempt, Setup, digest, folder_name
from agentkit.evaluation.agentic.run import SavedRun
from agentkit.evaluation.files import write_json, write_text
from agentkit.evaluation.labels import LabelledQuestion
from agentkit.evaluation.metrics import ndcg_at, overlap, recall_at
from agentkit.evaluation.statistics import Figures, mean_or_zero

TREC_RUN = "retrieval.trec"
RECALL_DEPTHS = (5, 100, 1000)
CALIBRATION_BIN = 100
PLACEHOLDER = "change me when submitting"
_LABEL_STYLES = (r"\*\*{}:\*\*", r"\*\*{}\*\*:", "{}:")
_BRACKETED = (re.compile(r"\[([^\[\]]*)\]"), re.compile(r"【([^【】]*)】"))

Row: TypeAlias = Mapping[str, Any]


class JudgeReply(NamedTuple):
    """What the scorer takes from a judge's reply; None where it is missing."""

    correct: bool | None = None
    confidence: float | None = None


class BrowseCompScorer(Scorer):
    tools, max_turns, max_output_tokens = "official", 100, 10_000
    ending = """
End your reply with two lines:
Exact Answer: the answer alone, as briefly as it can be given
Confidence: how likely it is to be right, from 0% to 100%"""
    judging = """\
Find the final answer that the response commits to, and compare it with the accepted \
answers. Do not work out the question yourself. Other wording for the same thing, true extra \
detail and a small rounding difference are right. A different, hedged or missing answer is wrong.

Reply with exactly these four lines:
extracted_final_answer: the response's final answer, or None
reasoning: how it compares with the accepted answers
correct: yes or no
confidence: the percentage of confidence that the response states, or 100 if it states none"""

    def measure(self, question: LabelledQuestion, attempt: Attempt, score: float | None) -> Figures:
        gold, cited = set(question.documents), {place.document for place in attempt.citations}
        shared = overlap(cited, gold)
        return {
            "accuracy": score,
            "recall": overlap(attempt.retrieved, gold).recall if gold else None,
            "citation_precision": shared.precision if gold and cited else None,
            "citation_recall": shared.recall if gold else None,
        }

    def summarise(self, judged: Sequence[Scored]) -> Figures:
        stated = ((_confidence(row.attempt), row.correct) for row in judged)
        known = [(level, correct) for level, correct in stated if level is not None]
        return {"calibration_error": measures.calibration_error(known)}

    def export(self, setup: Setup, rows: Sequence[Scored], judge: str, folder: Path) -> None:
        asked = {row.question.id: row for row in rows if row.attempt.status != "missing"}
        runs = [run_file(row.attempt, setup) for row in asked.values()]
        # The official scorer caches verdicts by this folder's name, so the name includes a hash of
        # the answers.
        name = f"{folder_name(setup.retriever.label)}-{digest(runs)[:12]}"
        shutil.rmtree(folder / "runs", ignore_errors=True)
        for run in runs:
            write_json(folder / "runs" / name / f"run_{digest(run['query_id'])}.json", run)
        evidence = {id_: row.question.documents for id_, row in asked.items() if row.verdict}
        if evidence:
            result = evaluate_run(evidence, runs, lambda r: _reply(asked[r["query_id"]]))
            summary = {**result["summary"], **_submission(setup), "Judge": judge}
            write_json(folder / "evaluation_summary.json", summary)
            write_json(folder / "citation_summary.json", result["citations"])


def _confidence(attempt: Attempt) -> float | None:
    """The confidence, from 0 to 1, on the response's last line that states one."""
    stated = map(stated_confidence, reversed(attempt.response.splitlines()))
    return next((percent / 100 for percent in stated if percent is not None), None)


def run_file(attempt: Attempt, setup: Setup) -> dict[str, Any]:
    items: list[tuple[str | None, ...]] = [
        ("tool_call", step.tool, json.dumps(step.arguments), step.output) for step in attempt.steps
    ]
    items += [("output_text", None, None, attempt.response)] if attempt.response else []
    fields = ("type", "tool_name", "arguments", "output")
    return {
        "metadata": {**setup.agent.plain(), "model": setup.agent.model or "none (quoting agent)"},
        "query_id": attempt.id,
        "status": attempt.status,
        "tool_call_counts": Counter(
            "search" if step.searches else step.tool
            for step in attempt.steps
            if step.searches or not step.tool.startswith("search")
        ),
        "retrieved_docids": sorted(attempt.retrieved),
        "result": [dict(zip(fields, item, strict=True)) for item in items],
    }


def _reply(row: Scored) -> JudgeReply:
    if row.verdict and (row.verdict.reply or row.verdict.error):
        return parse_judge_reply(row.verdict.reply)
    stated = stated_confidence(row.attempt.response)
    return JudgeReply(correct=row.correct, confidence=100 if stated is None else stated)


def _submission(setup: Setup) -> dict[str, str]:
    return {
        "Retriever": setup.retriever.label,
        "Link": PLACEHOLDER,
        "Evaluation Date": date.today().isoformat(),
    }


def export_rankings(rankings: Mapping[str, Sequence[str]], run: SavedRun) -> None:
    """Write each question's ranked documents as a TREC run, with its qrels and its summary."""
    questions, setup, folder = run.questions, run.setup, run.exports
    summary: dict[str, Any] = _submission(setup)
    for kind, relevant in (
        ("Evidence", {q.id: q.documents for q in questions if q.documents}),
        ("Gold", {q.id: q.answer_documents for q in questions if q.answer_documents}),
    ):
        if not relevant:
            continue
        qrels = (_line(query, "Q0", name, 1) for query in relevant for name in relevant[query])
        write_text(folder / f"qrel_{kind.lower()}.txt", "".join(qrels))
        pairs = [(dict.fromkeys(relevant[query], 1.0), rankings[query]) for query in relevant]
        metrics = [("nDCG", ndcg_at, 10), *(("Recall", recall_at, k) for k in RECALL_DEPTHS)]
        for name, measure, k in metrics:
            mean = mean_or_zero(measure(gold, ranking, k) or 0 for gold, ranking in pairs)
            summary[f"{kind} {name}@{k}"] = round(100 * mean, 2)
    write_json(folder / "retrieval_summary.json", summary)
    # trec_eval orders by score, so scores that fall strictly keep the order of any retriever.
    lines = (
        _line(query, "Q0", document, rank, len(ranking) + 1 - rank, setup.retriever.name)
        for query, ranking in rankings.items()
        for rank, document in enumerate(ranking, 1)
    )
    write_text(folder / TREC_RUN, "".join(lines))


def _line(*fields: object) -> str:
    """A line of a TREC file. Whitespace separates fields, so within one it is percent-encoded."""
    escaped = (re.sub(r"[\s%]", lambda match: quote(match[0]), str(field)) for field in fields)
    return " ".join(escaped) + "\n"


def labelled(text: str, name: str, value: str) -> str | None:
    """What follows `name:`, bold or plain, where that matches the pattern `value`."""
    for style in _LABEL_STYLES:
        if match := re.search(rf"{style.format(name)}\s*{value}", text, re.I):
            return match[1].strip()
    return None


def stated_confidence(text: str) -> float | None:
    number = labelled(text, "confidence", r"(\d+(?:\.\d+)?)")
    return None if number is None else min(100.0, float(number))


def parse_judge_reply(reply: str) -> JudgeReply:
    verdict = labelled(reply, "correct", "(yes|no)")
    return JudgeReply(verdict.lower() == "yes" if verdict else None, stated_confidence(reply))


def calibration_error(
    confidences: Sequence[float], correct: Sequence[bool], beta: int = CALIBRATION_BIN
) -> float:
    """RMS error, from 0 to 100, over bins of `beta` rows, the most confident bin left out."""
    bins = len(confidences) // beta
    if not bins:
        raise IndexError(f"{len(confidences)} rows do not fill one bin of {beta}.")
    stated, right = np.asarray(confidences) / 100, np.asarray(correct, dtype=float)
    kept = np.argsort(stated)[: (bins - 1) * beta].reshape(bins - 1, beta)
    gaps = stated[kept].mean(axis=1) - right[kept].mean(axis=1)
    return 100 * math.sqrt(beta / len(stated) * float(np.square(gaps).sum()))


def bracketed(response: str) -> list[str]:
    """The contents of each innermost pair of square or full-width brackets."""
    return [inside for brackets in _BRACKETED for inside in brackets.findall(response)]


def citations(response: str, relevant_docids: Collection[str]) -> tuple[int, float, float]:
    """The number, precision and recall of the citations: each run of digits in brackets is one."""
    cited = {digits for inside in bracketed(response) for digits in re.findall(r"\d+", inside)}
    return len(cited), *overlap(cited, set(relevant_docids))[:2]


def final_response(run: Row) -> str:
    """The answer of a run file; empty if the run failed or did not end in one."""
    if run.get("status") != "completed" or not run.get("result"):
        return ""
    last = run["result"][-1]
    return last["output"] or "" if last["type"] == "output_text" else ""


def evaluate_run(
    evidence: Mapping[str, Collection[str]],
    runs: Iterable[Row],
    judge: Callable[[Row], JudgeReply],
) -> dict[str, Any]:
    """Score run files against each query's evidence documents. Missing queries drop out."""
    scored = [run for run in runs if run["query_id"] in evidence]
    replies = [judge(run) if final_response(run) else JudgeReply() for run in scored]
    recalls = [
        overlap(set(run["retrieved_docids"]), set(evidence[run["query_id"]])).recall
        for run in scored
    ]
    calls: Counter[str] = Counter()
    for run in scored:
        calls.update(run["tool_call_counts"])
    summary = {
        "LLM": scored[0].get("metadata", {}).get("model", PLACEHOLDER) if scored else PLACEHOLDER,
        "Accuracy (%)": _percent(bool(reply.correct) for reply in replies),
        "Recall (%)": _percent(recalls),
        "avg_tool_stats": {tool: count / len(scored) for tool, count in calls.items()},
        "Calibration Error (%)": _reported_calibration(replies),
        "Retriever": PLACEHOLDER,
        "Link": PLACEHOLDER,
        "per_query_metrics": [
            {"query_id": run["query_id"], "correct": bool(reply.correct), "recall": _percent([r])}
            for run, reply, r in zip(scored, replies, recalls, strict=True)
        ],
    }
    return {"summary": summary, "citations": _citation_summary(evidence, scored)}


def _percent(shares: Iterable[float]) -> float:
    return round(100 * mean_or_zero(shares), 2)


def _reported_calibration(replies: Sequence[JudgeReply]) -> float:
    rows = [(level, right) for right, level in replies if level is not None and right is not None]
    if len(rows) < CALIBRATION_BIN:
        return 0.0
    return round(calibration_error([row[0] for row in rows], [row[1] for row in rows]), 2)


def _citation_summary(evidence: Mapping[str, Collection[str]], runs: Sequence[Row]) -> Row:
    every = [citations(final_response(run), evidence[run["query_id"]]) for run in runs]
    citing = [row for row in every if row[0]]
    return {
        "responses_with_citations": len(citing),
        "responses": len(runs),
        "coverage_pct": _percent(count > 0 for count, _, _ in every),
        "avg_citations": round(mean_or_zero(count for count, _, _ in citing), 2),
        "precision_pct": _percent(precision for _, precision, _ in citing),
        "recall_pct": _percent(recall for _, _, recall in citing),
    }
