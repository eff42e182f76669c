"""BrowseComp-Plus's scorer (texttron/BrowseComp-Plus at 97c637c), misleading rules included."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from agentkit.evaluation.metrics import overlap
from agentkit.evaluation.statistics import mean_or_zero

Row: TypeAlias = Mapping[str, Any]

CALIBRATION_BIN = 100
PLACEHOLDER = "change me when submitting"

_LABEL_STYLES = (r"\*\*{}:\*\*", r"\*\*{}\*\*:", "{}:")
_BRACKETED = (re.compile(r"\[([^\[\]]*)\]"), re.compile(r"【([^【】]*)】"))
_DOCID_FIELD = re.compile(r'"docid"\s*:\s*(?:"([^"]+)"|(\d+))')


@dataclass(frozen=True, slots=True, kw_only=True)
class JudgeReply:
    """The fields of a judge's reply; None where one is missing."""

    extracted_final_answer: str | None = None
    reasoning: str | None = None
    correct: bool | None = None
    confidence: float | None = None

    @property
    def parse_error(self) -> bool:
        return self.correct is None


def labelled(text: str, name: str, value: str, *, plain_value: str | None = None) -> str | None:
    """What follows `name:`, bold or plain, where that matches the pattern `value`."""
    for style in _LABEL_STYLES:
        pattern = plain_value if plain_value and style == _LABEL_STYLES[-1] else value
        if match := re.search(rf"{style.format(name)}\s*{pattern}", text, re.I | re.S):
            return match[1].strip()
    return None


def stated_confidence(text: str) -> float | None:
    number = labelled(text, "confidence", r"(\d+(?:\.\d+)?)")
    return None if number is None else min(100.0, float(number))


def parse_judge_reply(reply: str) -> JudgeReply:
    verdict = labelled(reply, "correct", "(yes|no)")
    any_verdict_label = "|".join(style.format("correct") for style in _LABEL_STYLES)
    return JudgeReply(
        extracted_final_answer=labelled(reply, "extracted_final_answer", r"([^\n]*)"),
        reasoning=labelled(
            reply,
            "reasoning",
            rf"(.*?)(?=\n(?:{any_verdict_label})|$)",
            plain_value=r"(.*?)(?=\ncorrect:|$)",
        ),
        correct=None if verdict is None else verdict.lower() == "yes",
        confidence=stated_confidence(reply),
    )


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


def citations(response: str, relevant_docids: Collection[str]) -> dict[str, Any]:
    """Precision and recall of the citations, each run of digits in brackets counting as one."""
    cited = {digits for inside in bracketed(response) for digits in re.findall(r"\d+", inside)}
    precision, recall, _ = overlap(cited, set(relevant_docids))
    return {
        "cited_docids": sorted(cited),
        "num_citations": len(cited),
        "num_relevant": len(relevant_docids),
        "precision": precision,
        "recall": recall,
    }


def retrieved_docids(result: Iterable[Row]) -> list[str]:
    """The documents in the outputs of a run's search tools, as the official clients find them."""
    found: set[str] = set()
    for item in result:
        if item["type"] == "tool_call" and re.search("search|retrieval", item["tool_name"], re.I):
            found.update(_docids(item["output"] or ""))
    return sorted(found)


def _docids(output: str) -> list[str]:
    try:
        hits = json.loads(output)
    except ValueError:
        hits = None
    if isinstance(hits, list):
        return [str(hit["docid"]) for hit in hits if isinstance(hit, dict) and "docid" in hit]
    return [quoted or bare for quoted, bare in _DOCID_FIELD.findall(output)]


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
            {
                "query_id": run["query_id"],
                "correct": bool(reply.correct),
                "recall": _percent([recall]),
            }
            for run, reply, recall in zip(scored, replies, recalls, strict=True)
        ],
    }
    return {"summary": summary, "citations": _citation_summary(evidence, scored)}


def _percent(shares: Iterable[float]) -> float:
    return round(100 * mean_or_zero(shares), 2)


def _reported_calibration(replies: Sequence[JudgeReply]) -> float:
    rows = [
        (reply.confidence, reply.correct)
        for reply in replies
        if reply.confidence is not None and reply.correct is not None
    ]
    if len(rows) < CALIBRATION_BIN:
        return 0.0
    return round(calibration_error([row[0] for row in rows], [row[1] for row in rows]), 2)


def _citation_summary(evidence: Mapping[str, Collection[str]], runs: Sequence[Row]) -> Row:
    every = [citations(final_response(run), evidence[run["query_id"]]) for run in runs]
    citing = [row for row in every if row["num_citations"]]
    return {
        "responses_with_citations": len(citing),
        "responses": len(runs),
        "coverage_pct": _percent(bool(row["num_citations"]) for row in every),
        "avg_citations": round(mean_or_zero(row["num_citations"] for row in citing), 2),
        "precision_pct": _percent(row["precision"] for row in citing),
        "recall_pct": _percent(row["recall"] for row in citing),
    }
