import builtins
import hashlib
import json
from collections import defaultdict
from pathlib import Path

import pytest

from agentkit.evaluation.agentic import browsecomp as bcp
from agentkit.evaluation.agentic import madqa
from agentkit.evaluation.datasets.browsecomp import decrypt

CASES_FILE = Path(__file__).parents[2] / "data" / "metric-cases.json"
CASES = json.loads(CASES_FILE.read_text(encoding="utf-8"))["cases"]


def evaluate_file(gold, predictions, judge_verdicts):
    def judge(prediction, _truth):
        return {"correct": 1, "partial": 0.5}[judge_verdicts[prediction["question"]]]

    return madqa.evaluate_file(gold, predictions, judge if judge_verdicts else None)


def evaluate_run(ground_truth, qrel_evidence, runs, judge_replies):
    qrels = defaultdict(list)
    for query, _, document, _ in map(str.split, qrel_evidence):
        qrels[query].append(document)
    evidence = {row["query_id"]: qrels[row["query_id"]] for row in ground_truth}
    return bcp.evaluate_run(
        evidence, runs, lambda run: bcp.parse_judge_reply(judge_replies[run["query_id"]])
    )


SCORERS = {
    "madqa.anls_star": madqa.anls_star,
    "madqa.citation_f1": lambda **given: {
        level: madqa.citation_f1(**given, level=level) for level in ("page", "document")
    },
    "madqa.effort": lambda results: {
        "kuiper": madqa.kuiper(results),
        "wasted_effort": madqa.wasted_effort(results),
    },
    "madqa.judge_correction": lambda scores: list(madqa.judge_correction(scores)),
    "madqa.evaluate_file": evaluate_file,
    "bcp.calibration_error": bcp.calibration_error,
    "bcp.citations": lambda **given: list(bcp.citations(**given)),
    "bcp.parse_judge_reply": lambda reply: bcp.parse_judge_reply(reply)._asdict(),
    "bcp.decrypt": lambda value, password: decrypt(
        value, hashlib.sha256(password.encode()).digest()
    ),
    "bcp.evaluate_run": evaluate_run,
}
# Of some official functions, only the part that reaches the official files is computed.
USED = {
    "bcp.citations": lambda whole: [whole["num_citations"], whole["precision"], whole["recall"]],
    "bcp.parse_judge_reply": lambda whole: {name: whole[name] for name in bcp.JudgeReply._fields},
    "madqa.effort": lambda whole: whole | {"kuiper": whole["kuiper"]["kuiper_stat"]},
    "madqa.judge_correction": lambda w: [w["adjusted_score"], w["ci_lower"], w["ci_upper"]],
}


def approximately(expected):
    if isinstance(expected, dict):
        return {key: approximately(value) for key, value in expected.items()}
    if isinstance(expected, list):
        return [approximately(value) for value in expected]
    if isinstance(expected, float) or expected in ("NaN", "Infinity"):
        return pytest.approx(float(expected), abs=1e-9, rel=0, nan_ok=True)
    return expected


@pytest.mark.parametrize(
    "case", [c for c in CASES if c["metric"] in SCORERS], ids=lambda case: case["id"]
)
def test_official_cases(case):
    scorer = SCORERS[case["metric"]]
    if "raises" in case:
        with pytest.raises(getattr(builtins, case["raises"])):
            scorer(**case["input"])
    else:
        assert scorer(**case["input"]) == approximately(
            USED.get(case["metric"], lambda whole: whole)(case["expected"])
        )
