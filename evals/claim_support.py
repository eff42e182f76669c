"""How often the claim check flags right and wrong answers.

    python evals/claim_support.py DATA [--tuning] [--show] [--entailment NAME]

DATA holds `wice`, `clapnq`, `fetaqa` and `tat-qa`. Each set is halved by a checksum of its ids.
Rules and thresholds were chosen on the halves that `--tuning` prints; the others are reported.
"""

import argparse
import json
import random
import re
import tempfile
import time
import tomllib
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from agentkit import Index
from agentkit.agent.checking.citations import judge_answer
from agentkit.results.answer import FAILED_SUPPORT, Passage

HERE = Path(__file__).parent
METHOD = """\
The share of answers in which a citation is flagged, in percent. Lower is better for right and
supported answers, and higher for the others. None of these answers chose a rule or a threshold.

WiCE (Kamoi and others, 2023), CLAPnq (Rosenthal and others, 2025), FeTaQA (Nan and others, 2022)
and TAT-QA (Zhu and others, 2021) were labelled by people. Each was halved, and this half was left
out. WiCE counts only `support`; the other rows count false quotations too. A TAT-QA answer is a
bare figure that cites its whole table, and the altered one is 8 to 40 percent off. The written
answers, in `evals/claims/reported.toml`, are model-written and model-labelled. The same model wrote
the check, so they may suit it better than other models' answers do. Three earlier sets of that
size had 9.5, 6.7 and 7.7 percent false alarms before each was used to mend the rules.\
"""


class Case(NamedTuple):
    """The answer cites its passages as {0}, {1} and so on."""

    group: str
    question: str
    answer: str
    passages: list[str]
    title: str = ""


def half(path, tuning):
    rows = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    return [row for row in rows if (crc32(row["id"].encode()) % 2 == 0) == tuning]


def written(tuning):
    path = HERE / "claims" / ("tuning.toml" if tuning else "reported.toml")
    for case in tomllib.loads(path.read_text(encoding="utf-8"))["cases"]:
        for label in ("right", "wrong"):
            for question, answer in case.get(label, ()):
                yield Case(f"Written, {label}", question, answer, case["passages"], case["title"])


def public(data, tuning):
    for row in half(data / "wice/claims.jsonl", tuning):
        label = row["label"].replace("_", " ")
        passages = ["\n".join(row["passage"])]
        yield Case(f"WiCE, {label}", "", row["claim"] + " {0}", passages, row["subject"])
    lines = (data / "clapnq/corpus.jsonl").read_text(encoding="utf-8").splitlines()
    corpus = {row["id"]: row for row in map(json.loads, lines)}
    for row in half(data / "clapnq/questions.jsonl", tuning):
        source, answer = corpus[row["documents"][0]], row["answers"][0] + "\nSource: {0}"
        yield Case("CLAPnq, right", row["question"], answer, [source["text"]], source["title"])
    for row in half(data / "fetaqa/questions.jsonl", tuning):
        table = (data / "fetaqa/corpus" / row["documents"][0]).read_text(encoding="utf-8")
        yield Case("FeTaQA, right", row["question"], row["answers"][0] + " {0}", [table])
    chance = random.Random(0)
    for row in half(data / "tat-qa/questions.jsonl", tuning):
        if row["type"] != "arithmetic":
            continue
        text = (data / "tat-qa/corpus" / row["documents"][0]).read_text(encoding="utf-8")
        at = row["evidence_groups"][0][0]["start"]
        table = text[text.rfind("\n\n", 0, at) + 2 :].partition("\n\n")[0]
        number, _, scale = row["answers"][0].partition(" ")
        places = len(number.partition(".")[2])
        altered = float(number) * (1 + chance.choice((-1, 1)) * chance.uniform(0.08, 0.4))
        for label, figure in (("right", number), ("altered", f"{altered:.{places}f}")):
            if label == "right" or float(figure) != float(number):
                answer = f"It is {figure} {scale} {{0}}."
                yield Case(f"TAT-QA arithmetic, {label}", row["question"], answer, [table])


def faults(case, index, checker):
    shown = [
        Passage.at(document="source", text=text, title=case.title, start=10_000 * number)
        for number, text in enumerate(case.passages)
    ]
    text = re.sub(r"\{(\d)\}", lambda slot: f"[{shown[int(slot[1])].id}]", case.answer)
    citations = judge_answer(text, shown, case.question, index, checker)
    # WiCE labels whether a claim follows, and not whether its quotation marks are exact.
    if case.group.startswith("WiCE"):
        return [citation.reason for citation in citations if citation.support in FAILED_SUPPORT]
    return [citation.remark for citation in citations if citation.wrong and citation.document]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--show", action="store_true", help="print each false alarm and miss")
    parser.add_argument("--entailment", metavar="NAME", help="also measure this checker")
    options = parser.parse_args()
    groups = defaultdict(list)
    for case in (*written(options.tuning), *public(options.data, options.tuning)):
        groups[case.group].append(case)
    with tempfile.TemporaryDirectory() as folder, Index(Path(folder, "index")) as index:
        methods = {"`keyword` preset": (None, None), "Default": (index, None)}
        if options.entailment:
            methods[options.entailment] = (None, options.entailment)
        rows, spent = [], defaultdict(float)
        for group, cases in sorted(groups.items()):
            rows.append([group, len(cases)])
            for name, method in methods.items():
                started = time.process_time()
                found = [faults(case, *method) for case in cases]
                spent[name] += time.process_time() - started
                rows[-1].append(round(100 * sum(map(bool, found)) / len(cases), 1))
                right = group.endswith((", right", ", supported"))
                for case, remarks in zip(cases, found, strict=True) if options.show else ():
                    if bool(remarks) == right and "partially" not in group:
                        print(f"{name}: {group}: {case.answer[:200]!r} {remarks}")
    total = sum(map(len, groups.values()))
    rows.append(["CPU ms an answer", total, *(round(1000 * s / total) for s in spent.values())])
    columns = ["Answers", "Count", *methods]
    print(*(" | ".join(map(str, row)) for row in (columns, *rows)), sep="\n")
    if not options.tuning:
        command = "python evals/claim_support.py DATA"
        command += f" --entailment {options.entailment}" if options.entailment else ""
        result = {"title": "Claim checks", "method": METHOD, "command": command}
        result |= {"columns": columns, "rows": rows}
        (HERE / "results/claim-checks.json").write_text(json.dumps(result, indent=2) + "\n")


if __name__ == "__main__":
    main()
