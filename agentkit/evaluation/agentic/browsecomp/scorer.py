"""BrowseComp-Plus's rules, and a run in the files that its scorer and leaderboard take."""

import json
import re
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any
from urllib.parse import quote

from agentkit.evaluation.agentic.browsecomp import official
from agentkit.evaluation.agentic.measures import Scored, Scorer, calibration_error
from agentkit.evaluation.agentic.records import Attempt, Setup, digest, folder_name
from agentkit.evaluation.files import write_json, write_text
from agentkit.evaluation.labels import LabelledQuestion
from agentkit.evaluation.metrics import ndcg_at, overlap, recall_at
from agentkit.evaluation.statistics import Figures, mean_or_zero

TREC_RUN = "retrieval.trec"
RECALL_DEPTHS = (5, 100, 1000)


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
        citations = overlap(cited, gold)
        return {
            "accuracy": score,
            "recall": overlap(attempt.retrieved, gold).recall if gold else None,
            "citation_precision": citations.precision if gold and cited else None,
            "citation_recall": citations.recall if gold else None,
        }

    def summarise(self, judged: Sequence[Scored]) -> Figures:
        stated = ((_confidence(row.attempt), row.correct) for row in judged)
        return {"calibration_error": calibration_error((c, r) for c, r in stated if c is not None)}

    def export(self, setup: Setup, rows: Sequence[Scored], judge: str, folder: Path) -> None:
        asked = {row.question.id: row for row in rows if row.attempt.status != "missing"}
        runs = [run_file(row.attempt, setup) for row in asked.values()]
        # The official scorer keeps its verdicts under what follows `runs` in the path, and reuses
        # them. So that part is named by the answers: other answers never get these verdicts.
        name = f"{folder_name(setup.retriever.label)}-{digest(runs)[:12]}"
        shutil.rmtree(folder / "runs", ignore_errors=True)
        for run in runs:
            write_json(folder / "runs" / name / f"run_{digest(run['query_id'])}.json", run)
        evidence = {id_: row.question.documents for id_, row in asked.items() if row.verdict}
        if evidence:
            result = official.evaluate_run(evidence, runs, lambda r: _reply(asked[r["query_id"]]))
            summary = {**result["summary"], **_submission(setup), "Judge": judge}
            write_json(folder / "evaluation_summary.json", summary)
            write_json(folder / "citation_summary.json", result["citations"])


def _confidence(attempt: Attempt) -> float | None:
    """The confidence, from 0 to 1, on the response's last line that states one."""
    stated = map(official.stated_confidence, reversed(attempt.response.splitlines()))
    return next((percent / 100 for percent in stated if percent is not None), None)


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
    rankings: Mapping[str, Sequence[str]],
    questions: Sequence[LabelledQuestion],
    setup: Setup,
    folder: Path,
) -> None:
    """Write each question's ranked documents as a TREC run, with its qrels and its summary."""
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
