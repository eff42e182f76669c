"""A run in the files that BrowseComp-Plus's scorer and leaderboard take."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any
from urllib.parse import quote

from agentkit.evaluation.agentic.averages import mean_or_zero
from agentkit.evaluation.agentic.browsecomp import official
from agentkit.evaluation.agentic.records import Attempt, Setup, Task, digest
from agentkit.evaluation.agentic.scoring import Scored, Scores
from agentkit.evaluation.files import write_json, write_text
from agentkit.evaluation.metrics import ndcg_at, recall_at

TREC_RUN = "retrieval.trec"
RECALL_DEPTHS = (5, 100, 1000)


def export(scores: Scores, folder: Path) -> None:
    """Write the run files, and the summary that the official scorer makes of them."""
    setup = scores.run.setup
    rows = {row.task.id: row for row in scores.rows if row.attempt.status != "missing"}
    runs = [run_file(row.attempt, setup) for row in rows.values()]
    for run in runs:
        write_json(folder / "runs" / f"run_{digest(run['query_id'])}.json", run)
    evidence = {question: row.task.documents for question, row in rows.items() if row.verdict}
    if not evidence:
        return
    result = official.evaluate_run(evidence, runs, lambda run: _reply(rows[run["query_id"]]))
    summary = {**result["summary"], **_submission(setup), "Judge": scores.judge.name}
    write_json(folder / "evaluation_summary.json", summary)
    write_json(folder / "citation_summary.json", result["citations"])


def run_file(attempt: Attempt, setup: Setup) -> dict[str, Any]:
    result = [
        {
            "type": "tool_call",
            "tool_name": step.tool,
            "arguments": json.dumps(step.arguments),
            "output": step.output,
        }
        for step in attempt.steps
    ]
    final = {
        "type": "output_text",
        "tool_name": None,
        "arguments": None,
        "output": attempt.response,
    }
    # Only the official tools' outputs are in the form that the official clients scan.
    scanned = setup.agent.tools == "official"
    return {
        "metadata": {**setup.agent.plain(), "model": setup.agent.model or "none (quoting agent)"},
        "query_id": attempt.id,
        "status": attempt.status,
        "tool_call_counts": Counter(
            "search" if step.searches else step.tool
            for step in attempt.steps
            if step.searches or not step.tool.startswith("search")
        ),
        "retrieved_docids": official.retrieved_docids(result)
        if scanned
        else sorted(attempt.retrieved),
        "result": [*result, final] if attempt.response else result,
    }


def _reply(row: Scored) -> official.JudgeReply:
    if row.verdict and (row.verdict.reply or row.verdict.error):
        return official.parse_judge_reply(row.verdict.reply)
    stated = official.stated_confidence(row.attempt.response)
    return official.JudgeReply(correct=row.correct, confidence=100 if stated is None else stated)


def _submission(setup: Setup) -> dict[str, str]:
    return {
        "Retriever": setup.retriever.label,
        "Link": official.PLACEHOLDER,
        "Evaluation Date": date.today().isoformat(),
    }


def export_rankings(
    rankings: Mapping[str, Sequence[str]], tasks: Sequence[Task], setup: Setup, folder: Path
) -> None:
    """Write each question's ranked documents as a TREC run, with its qrels and its summary."""
    summary: dict[str, Any] = _submission(setup)
    for kind, relevant in (
        ("Evidence", {task.id: task.documents for task in tasks if task.documents}),
        ("Gold", {task.id: task.answer_documents for task in tasks if task.answer_documents}),
    ):
        if not relevant:
            continue
        qrels = (_line(query, "Q0", name, 1) for query in relevant for name in relevant[query])
        write_text(folder / f"qrel_{kind.lower()}.txt", "".join(qrels))
        pairs = [(dict.fromkeys(relevant[query], 1.0), rankings[query]) for query in relevant]
        measures = [("nDCG", ndcg_at, 10), *(("Recall", recall_at, k) for k in RECALL_DEPTHS)]
        for name, measure, k in measures:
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
    """TREC files split on whitespace, so that in an id is percent-encoded."""
    escaped = (re.sub(r"[\s%]", lambda match: quote(match[0]), str(field)) for field in fields)
    return " ".join(escaped) + "\n"
