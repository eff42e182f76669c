"""MADQA's rules, and a run in the files that its scorer takes and gives."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agentkit.evaluation.agentic.madqa import official
from agentkit.evaluation.agentic.madqa.official import PASS_MARK, anls_star
from agentkit.evaluation.agentic.measures import Scored, Scorer, kuiper
from agentkit.evaluation.agentic.records import ITEM_SEPARATOR, STRING_MATCH, Attempt, Setup
from agentkit.evaluation.files import write_json, write_text
from agentkit.evaluation.labels import LabelledQuestion, Page
from agentkit.evaluation.metrics import overlap
from agentkit.evaluation.statistics import Figures

OFFICIAL_JUDGE = "gemini-2.5-flash"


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
        return official.score_without_judge(attempt.answer, anls)

    def judged(self, attempt: Attempt) -> object:
        return attempt.answer

    def measure(self, question: LabelledQuestion, attempt: Attempt, score: float | None) -> Figures:
        anls = anls_star(attempt.answer, question.accepted) if question.accepted else None
        if question.unanswerable:
            anls = float(attempt.abstained)
        pages = {Page(place.document, place.page) for place in attempt.citations if place.page}
        documents = {place.document for place in attempt.citations}
        return {
            "judged_accuracy": score,
            "accuracy": None if anls is None else float(anls >= PASS_MARK),
            "anls": anls,
            "page_f1": overlap(pages, set(question.pages)).f1 if question.pages else None,
            "document_f1": overlap(documents, set(question.documents)).f1
            if question.documents
            else None,
        }

    def summarise(self, judged: Sequence[Scored]) -> Figures:
        efforts = [(row.attempt.search_calls, row.correct) for row in judged]
        waste = official.wasted_effort([{"steps": n, "correct": right} for n, right in efforts])
        defined = waste["n_incorrect"] and math.isfinite(waste["ratio"])
        return {"kuiper": kuiper(efforts), "wasted_effort": waste["ratio"] if defined else None}

    def export(self, setup: Setup, rows: Sequence[Scored], judge: str, folder: Path) -> None:
        asked = [row for row in rows if row.attempt.status != "missing"]
        predictions = [prediction(row.question, row.attempt) for row in asked]
        write_text(folder / "predictions.jsonl", "".join(f"{json.dumps(p)}\n" for p in predictions))
        if gold := [_gold(row.question) for row in rows if row.question.accepted]:
            verdicts = {row.question.id: row.verdict.score for row in asked if row.verdict}
            result = official.evaluate_file(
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
            {
                "iteration": number,
                "query": step.arguments.get("query"),
                "num_results": len(step.shown),
            }
            for number, step in enumerate(searches, 1)
        ],
        "iterations": attempt.model_calls,
    }


def _gold(question: LabelledQuestion) -> official.Row:
    return {
        "id": question.id,
        "question": question.text,
        "answer_variants": question.accepted,
        "evidence": [page._asdict() for page in question.pages],
    }
