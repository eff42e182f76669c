"""MADQA's scorer (OxRML/MADQA at 978fa76), rule for rule, the misleading rules included."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from statistics import NormalDist
from typing import Any, Literal, TypeAlias

from rapidfuzz.distance import Levenshtein

from agentkit.evaluation.metrics import overlap
from agentkit.evaluation.statistics import mean_or_zero

Row: TypeAlias = Mapping[str, Any]
# Scores a prediction against its gold row: 1, 0.5 or 0.
RowJudge: TypeAlias = Callable[[Row, Row], float]

PASS_MARK = 0.5
MAX_JUDGED_CHARACTERS = 2000
# Measured by the benchmark's authors for one judge and prompt; it holds for no other.
JUDGE_SENSITIVITY = 0.98


def anls_star(predicted: object, answer_variants: Sequence[object]) -> float:
    """Edit similarity to the best variant, with list items paired one to one in any order."""
    if not predicted or not answer_variants:
        return 0.0
    return max(_list_similarity(_items(predicted), _items(gold)) for gold in answer_variants)


def _items(answer: object) -> list[str]:
    items = answer if isinstance(answer, list | tuple) else [answer]
    return [" ".join(str(item).lower().split()) for item in items]


def _list_similarity(predicted: list[str], gold: list[str]) -> float:
    from scipy.optimize import linear_sum_assignment

    if not gold:
        return 0.0
    table = [[_item_similarity(ours, theirs) for theirs in gold] for ours in predicted]
    pairs = zip(*linear_sum_assignment(table, maximize=True), strict=True)
    return float(sum(table[row][column] for row, column in pairs)) / max(len(predicted), len(gold))


def _item_similarity(first: str, second: str) -> float:
    similarity = Levenshtein.normalized_similarity(first, second)
    return similarity if similarity >= PASS_MARK else 0.0


def citation_f1(
    citations: Sequence[Row], evidence: Sequence[Row], level: Literal["page", "document"]
) -> dict[str, float]:
    """Set precision, recall and F1 over exact names, or exact pairs of name and page."""

    def places(rows: Sequence[Row]) -> set[tuple[object, ...]]:
        pairs = [(row.get("file") or row.get("document"), row.get("page")) for row in rows]
        if level == "document":
            return {(name,) for name, _ in pairs if name}
        return {(name, page) for name, page in pairs if name and page is not None}

    gold = places(evidence)
    return {**overlap(places(citations), gold)._asdict(), "support": len(gold)}


def hop_type(evidence: Sequence[Row]) -> str:
    if len({row["document"] for row in evidence}) > 1:
        return "cross_doc"
    return "cross_page" if len({row["page"] for row in evidence}) > 1 else "single"


def kuiper(results: Sequence[Row]) -> dict[str, Any]:
    """The range of the running surplus of right answers, in order of effort. Ties keep order."""
    rows = sorted((row for row in results if row["steps"] > 0), key=lambda row: row["steps"])
    accuracy = mean_or_zero(row["correct"] for row in rows)
    degenerate = accuracy in (0, 1)
    surplus = [0.0] if degenerate else list(accumulate(row["correct"] - accuracy for row in rows))
    return {
        "kuiper_stat": math.nan if degenerate else max(surplus) - min(surplus),
        "y_bar": accuracy,
        "max_positive": max(surplus),
        "max_negative": min(surplus),
        "n_samples": len(rows),
        "degenerate": degenerate,
    }


def wasted_effort(results: Sequence[Row]) -> dict[str, float]:
    """The mean effort of wrong answers over that of right ones."""
    right = [row["steps"] for row in results if row["steps"] > 0 and row["correct"]]
    wrong = [row["steps"] for row in results if row["steps"] > 0 and not row["correct"]]
    return {
        "ratio": mean_or_zero(wrong) / mean_or_zero(right) if right else math.inf,
        "mean_steps_correct": mean_or_zero(right),
        "mean_steps_incorrect": mean_or_zero(wrong),
        "n_correct": len(right),
        "n_incorrect": len(wrong),
    }


def judge_correction(scores: Sequence[float]) -> dict[str, float]:
    """The Rogan-Gladen correction of a mean judged score, with its 95% interval."""
    raw = mean_or_zero(scores)
    adjusted = min(1.0, raw / JUDGE_SENSITIVITY)
    error = math.sqrt(raw * (1 - raw) / len(scores)) / JUDGE_SENSITIVITY
    margin = NormalDist().inv_cdf(0.975) * error
    return {
        "raw_score": raw,
        "n_samples": len(scores),
        "q0": 1.0,
        "q1": JUDGE_SENSITIVITY,
        "adjusted_score": adjusted,
        "se": error,
        "ci_lower": max(0.0, adjusted - margin),
        "ci_upper": min(1.0, adjusted + margin),
    }


def score_without_judge(predicted: object, anls: float) -> float | None:
    """The judged score of an empty, over-long or exact answer; None if a judge must decide."""
    if not predicted or not any(_items(predicted)):
        return 0.0
    if len(json.dumps(predicted)) > MAX_JUDGED_CHARACTERS:
        return 0.0
    return 1.0 if anls == 1 else None


def evaluate_file(
    gold: Sequence[Row],
    predictions: Sequence[Row],
    judge: RowJudge | None = None,
    *,
    correct_judge: bool = True,
) -> dict[str, Any]:
    """Score a prediction file. Rows that match no question, and questions with no row, drop out.

    `correct_judge` applies the official judge's bias correction, which is wrong for other judges.
    """
    by_text = {row["question"].strip(): row for row in gold}
    by_id = {row["id"]: row for row in gold}
    rows = []
    by_hop = defaultdict(list)
    for prediction in predictions:
        text = prediction.get("question", "").strip()
        if truth := by_text.get(text) or by_id.get(prediction.get("id")):
            rows.append(_score_row(prediction, truth, judge if text else None))
            by_hop[hop_type(truth["evidence"])].append(rows[-1])
    corrected = judge is not None and correct_judge
    return {
        "overall": _aggregate(rows, corrected),
        "use_semantic": judge is not None,
        "by_hop_type": {hop: _aggregate(by_hop[hop], corrected) for hop in sorted(by_hop)},
    }


def _score_row(prediction: Row, truth: Row, judge: RowJudge | None) -> Row:
    answer, citations = prediction.get("answer"), prediction.get("citations") or []
    score = anls = anls_star(answer, truth["answer_variants"])
    if judge:
        settled = score_without_judge(answer, anls)
        score = judge(prediction, truth) if settled is None else settled
    return {
        "anls": anls,
        "score": score,
        "correct": score >= PASS_MARK,
        "doc_f1": citation_f1(citations, truth["evidence"], "document")["f1"],
        "page_f1": citation_f1(citations, truth["evidence"], "page")["f1"],
        "steps": len(prediction.get("search_history") or []) or prediction.get("iterations") or 0,
    }


def _aggregate(rows: Sequence[Row], corrected: bool) -> dict[str, Any]:
    scores = [row["score"] for row in rows]
    correction = judge_correction(scores) if corrected and scores else None
    calibration, waste = kuiper(rows), wasted_effort(rows)
    return {
        "n": len(rows),
        "accuracy": mean_or_zero(row["correct"] for row in rows),
        "mean_anls": mean_or_zero(row["anls"] for row in rows),
        "mean_semantic": correction["adjusted_score"] if correction else mean_or_zero(scores),
        "semantic_ci": [correction["ci_lower"], correction["ci_upper"]] if correction else None,
        "doc_f1": mean_or_zero(row["doc_f1"] for row in rows),
        "page_f1": mean_or_zero(row["page_f1"] for row in rows),
        "kuiper_stat": calibration["kuiper_stat"],
        "kuiper_degenerate": calibration["degenerate"],
        "wasted_effort_ratio": waste["ratio"],
        "mean_steps_correct": waste["mean_steps_correct"],
        "mean_steps_incorrect": waste["mean_steps_incorrect"],
    }
