"""MADQA's scorer, and a run in the files that its leaderboard takes.

`evaluate_file` follows OxRML/MADQA at 978fa76 rule for rule, the misleading rules included.
"""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from statistics import NormalDist
from typing import Any, Literal, TypeAlias

from rapidfuzz.distance import Levenshtein

from agentkit.evaluation.agentic import measures
from agentkit.evaluation.agentic.measures import PASS_MARK, Scored, Scorer
from agentkit.evaluation.agentic.records import ITEM_SEPARATOR, STRING_MATCH, Attempt, Setup
from agentkit.evaluation.files import write_json, write_text
from agentkit.evaluation.labels import LabelledQuestion, Page
from agentkit.evaluation.metrics import overlap
from agentkit.evaluation.statistics import Figures, mean_or_zero

OFFICIAL_JUDGE = "gemini-2.5-flash"
MAX_JUDGED_CHARACTERS = 2000
# Measured by the benchmark's authors for one judge and prompt; it holds for no other.
JUDGE_SENSITIVITY = 0.98

Row: TypeAlias = Mapping[str, Any]
# Scores a prediction against its gold row: 1, 0.5 or 0.
RowJudge: TypeAlias = Callable[[Row, Row], float]


class MadqaScorer(Scorer):
    tools, max_turns = "pages", 10
    ending = f"""
Cite only the pages that the answer needs. End your reply with one line:
Exact Answer: the answer alone, in the fewest words of the document, with "{ITEM_SEPARATOR}" \
between the items of a list"""
    judging = """\
Compare the response with the accepted answers, without working out the question yourself.
- correct: it means the same as one of them. A short, relevant qualifier is fine.
- partial: the content is right, but a list is packed into one string or extra detail is added.
- incorrect: a refusal; a wrong value, or a wrong or missing item; a lost magnitude such as \
"million"; no plain yes or no to a yes/no question; a chatty preamble; or several sentences where \
a phrase would do.

Reply with exactly these two lines:
reasoning: how it compares with the accepted answers
judgment: correct, partial or incorrect"""

    def settle(self, question: LabelledQuestion, attempt: Attempt) -> float | None:
        anls = anls_star(attempt.answer, question.accepted)
        return score_without_judge(attempt.answer, anls)

    def judged(self, attempt: Attempt) -> object:
        return attempt.answer

    def measure(self, question: LabelledQuestion, attempt: Attempt, score: float | None) -> Figures:
        anls = anls_star(attempt.answer, question.accepted) if question.accepted else None
        if question.unanswerable:
            anls = float(attempt.abstained)
        pages = {Page(place.document, place.page) for place in attempt.citations if place.page}
        documents, gold = {place.document for place in attempt.citations}, set(question.documents)
        return {
            "judged_accuracy": score,
            "accuracy": None if anls is None else float(anls >= PASS_MARK),
            "anls": anls,
            "page_f1": overlap(pages, set(question.pages)).f1 if question.pages else None,
            "document_f1": overlap(documents, gold).f1 if gold else None,
        }

    def summarise(self, judged: Sequence[Scored]) -> Figures:
        efforts = [(row.attempt.search_calls, row.correct) for row in judged]
        waste = wasted_effort([{"steps": n, "correct": right} for n, right in efforts])
        ratio = waste["ratio"] if waste["n_incorrect"] and waste["n_correct"] else None
        return {"kuiper": measures.kuiper(efforts), "wasted_effort": ratio}

    def export(self, setup: Setup, rows: Sequence[Scored], judge: str, folder: Path) -> None:
        asked = [row for row in rows if row.attempt.status != "missing"]
        predictions = [prediction(row.question, row.attempt) for row in asked]
        write_text(folder / "predictions.jsonl", "".join(f"{json.dumps(p)}\n" for p in predictions))
        if gold := [_gold(row.question) for row in rows if row.question.accepted]:
            verdicts = {row.question.id: row.verdict.score for row in asked if row.verdict}
            result = evaluate_file(
                gold,
                predictions,
                None if judge == STRING_MATCH else lambda row, _: verdicts.get(row["id"], 0),
                correct_judge=judge.endswith(OFFICIAL_JUDGE),
            )
            write_json(folder / "results.json", result)


def prediction(question: LabelledQuestion, attempt: Attempt) -> dict[str, Any]:
    pages = dict.fromkeys((place.document, place.page) for place in attempt.citations)
    searches = [step for step in attempt.steps if step.searches]
    return {
        "id": question.id,
        "question": question.text,
        "answer": list(attempt.answer),
        "citations": [{"file": document, "page": page} for document, page in pages],
        "search_history": [
            {"iteration": n, "query": step.arguments.get("query"), "num_results": len(step.shown)}
            for n, step in enumerate(searches, 1)
        ],
        "iterations": attempt.model_calls,
    }


def _gold(question: LabelledQuestion) -> Row:
    return {
        "id": question.id,
        "question": question.text,
        "answer_variants": question.accepted,
        "evidence": [page._asdict() for page in question.pages],
    }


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
    alike = [[Levenshtein.normalized_similarity(a, b) for b in gold] for a in predicted]
    table = [[share if share >= PASS_MARK else 0.0 for share in row] for row in alike]
    pairs = zip(*linear_sum_assignment(table, maximize=True), strict=True)
    return float(sum(table[row][column] for row, column in pairs)) / max(len(predicted), len(gold))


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


def kuiper(results: Sequence[Row]) -> float:
    """The range of the running surplus of right answers, in order of effort. Ties keep order."""
    rows = sorted((row for row in results if row["steps"] > 0), key=lambda row: row["steps"])
    accuracy = mean_or_zero(row["correct"] for row in rows)
    surplus = list(accumulate(row["correct"] - accuracy for row in rows))
    return math.nan if accuracy in (0, 1) else max(surplus) - min(surplus)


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


def judge_correction(scores: Sequence[float]) -> tuple[float, float, float]:
    """The Rogan-Gladen correction of a mean judged score, with its 95% interval."""
    raw = mean_or_zero(scores)
    adjusted = min(1.0, raw / JUDGE_SENSITIVITY)
    error = math.sqrt(raw * (1 - raw) / len(scores)) / JUDGE_SENSITIVITY
    margin = NormalDist().inv_cdf(0.975) * error
    return adjusted, max(0.0, adjusted - margin), min(1.0, adjusted + margin)


def score_without_judge(predicted: object, anls: float) -> float | None:
    """The judged score of an empty, over-long or exact answer; None if a judge must decide."""
    empty = not predicted or not any(_items(predicted))
    if empty or len(json.dumps(predicted)) > MAX_JUDGED_CHARACTERS:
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
            by_hop[measures.hop_type([Page(**page) for page in truth["evidence"]])].append(rows[-1])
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
    drift, waste = kuiper(rows), wasted_effort(rows)
    return {
        "n": len(rows),
        "accuracy": mean_or_zero(row["correct"] for row in rows),
        "mean_anls": mean_or_zero(row["anls"] for row in rows),
        "mean_semantic": correction[0] if correction else mean_or_zero(scores),
        "semantic_ci": list(correction[1:]) if correction else None,
        "doc_f1": mean_or_zero(row["doc_f1"] for row in rows),
        "page_f1": mean_or_zero(row["page_f1"] for row in rows),
        "kuiper_stat": drift,
        "kuiper_degenerate": math.isnan(drift),
        "wasted_effort_ratio": waste["ratio"],
        "mean_steps_correct": waste["mean_steps_correct"],
        "mean_steps_incorrect": waste["mean_steps_incorrect"],
    }
