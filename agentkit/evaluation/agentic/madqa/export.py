"""A run in the files that MADQA's scorer takes and gives."""

import json
from pathlib import Path
from typing import Any

from agentkit.evaluation.agentic.judges import STRING_MATCH
from agentkit.evaluation.agentic.madqa import official
from agentkit.evaluation.agentic.records import Attempt, Task
from agentkit.evaluation.agentic.scoring import Scores
from agentkit.evaluation.files import write_json, write_text

OFFICIAL_JUDGE = "gemini-2.5-flash"


def export(scores: Scores, folder: Path) -> None:
    """Write the predictions and, where answers are known, the official scorer's figures."""
    rows = [row for row in scores.rows if row.attempt.status != "missing"]
    predictions = [prediction(row.task, row.attempt) for row in rows]
    write_text(folder / "predictions.jsonl", "".join(json.dumps(row) + "\n" for row in predictions))
    gold = [_gold(row.task) for row in scores.rows if row.task.answers]
    if not gold:
        return
    verdicts = {row.task.id: row.verdict.score for row in rows if row.verdict}
    result = official.evaluate_file(
        gold,
        predictions,
        None if scores.judge.name == STRING_MATCH else lambda row, _: verdicts.get(row["id"], 0),
        correct_judge=scores.judge.name.endswith(OFFICIAL_JUDGE),
    )
    write_json(folder / "results.json", result)


def prediction(task: Task, attempt: Attempt) -> dict[str, Any]:
    pages = dict.fromkeys((place.document, place.page) for place in attempt.citations)
    searches = [step for step in attempt.steps if step.searches]
    return {
        "id": task.id,
        "question": task.question,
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


def _gold(task: Task) -> official.Row:
    return {
        "id": task.id,
        "question": task.question,
        "answer_variants": task.answers,
        "evidence": [page._asdict() for page in task.pages],
    }
