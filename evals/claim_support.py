"""How often the claim check confirms right and wrong answers, and calls them wrong.

    python evals/claim_support.py DATA ANSWERS.jsonl [--tuning] [--show] [--models NAME ...]

DATA holds `wice`, which is halved by a checksum of its ids. A line of ANSWERS has a Markdown
`document` and its file's `name`, a `question`, an `answer` with markers [1], [2], the sentence or
row that each has `cited`, and whether it is `right`. The check was developed on the half that
`--tuning` prints, with `evals/claims/tuning.toml` and other files of answers; a run without it
is reported.
"""

import argparse
import json
import re
import tempfile
import tomllib
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from agentkit import Index, check_citations, create_tools
from agentkit.agent.checking.entailment import DEFAULT_MODEL
from agentkit.results.answer import FAILED_SUPPORT
from agentkit.results.passage import Passage
from agentkit.tools.artifacts import passages_in

HERE = Path(__file__).parent
METHOD = f"""\
The share of answers, in percent, in which every checked citation is `supported` or `computed`, and
the share in which one is wrong. The rest are `unconfirmed`. The entailment model is
{DEFAULT_MODEL}. None of these answers chose a model, a rule or a threshold.
Of six models, it and `deberta-v3-base-zeroshot-v2.0`, which cannot find a contradiction, did best
on 100 right and 100 wrong tuning claims. Each alone, at 3 wrong ones passed, confirmed 86 and 87
right ones, and `nli-deberta-v3-xsmall`, `-small` and `-base` confirmed 55, 57 and 63.

The answers about documents are model-written and model-labelled, by a model that had not seen the
check. They hold prose, lists, tables and fragments, and cite passages as `read_document` returns
them. Each wrong one differs from a right one in one thing, such as a role, subject, year, unit,
bound or sign, or states a plan as a fact. An earlier version of the check confirmed 8.9% of the
wrong answers in another such set, which then became tuning data. WiCE (Kamoi and others, 2023) was
labelled by people. It was halved, and this half was left out of tuning. Its rows count only
`support`, and not whether quotation marks are exact.\
"""


class Case(NamedTuple):
    group: str
    question: str
    answer: str
    shown: list[Passage]


def citing(group, question, answer, texts, title):
    """The answer cites its passages as {0}, {1} and so on."""
    shown = [
        Passage.at(document="a", text=text, title=title, start=10_000 * number)
        for number, text in enumerate(texts)
    ]
    answer = re.sub(r"\{(\d)\}", lambda slot: f"[{shown[int(slot[1])].id}]", answer)
    return Case(group, question, answer, shown)


def about_passages():
    for case in tomllib.loads((HERE / "claims/tuning.toml").read_text(encoding="utf-8"))["cases"]:
        for label in ("right", "wrong"):
            for pair in case.get(label, ()):
                yield citing(f"About passages, {label}", *pair, case["passages"], case["title"])


def about_documents(path):
    rows = list(map(json.loads, path.read_text(encoding="utf-8").splitlines()))
    with tempfile.TemporaryDirectory() as temp, Index(Path(temp, "i"), preset="keyword") as index:
        (folder := Path(temp, "documents")).mkdir()
        for row in rows:
            (folder / row["name"]).write_text(row["document"], encoding="utf-8")
        index.add(folder, progress=False)
        [read] = create_tools(index, names=["read_document"])
        for row in rows:
            call = {"type": "tool_call", "id": "1", "name": read.name}
            shown = passages_in(read.invoke(call | {"args": {"document": row["name"]}}))
            answer = row["answer"]
            for number, words in enumerate(row["cited"], 1):
                start = row["document"].index(words) + len(words) // 2
                passage = next(each for each in shown if start < each.end)
                answer = answer.replace(f"[{number}]", f"[{passage.id}]")
            label = "right" if row["right"] else "wrong"
            yield Case(f"About documents, {label}", row["question"], answer, shown)


def wice(data, tuning):
    lines = (data / "wice/claims.jsonl").read_text(encoding="utf-8").splitlines()
    for row in map(json.loads, lines):
        if (crc32(row["id"].encode()) % 2 == 0) == tuning:
            group, texts = "WiCE, " + row["label"].replace("_", " "), ["\n".join(row["passage"])]
            yield citing(group, "", row["claim"] + " {0}", texts, row["subject"])


def outcome(case, checker):
    found = check_citations(case.answer, case.shown, question=case.question, checker=checker)
    in_wice = case.group.startswith("WiCE")
    if any(each.support in FAILED_SUPPORT if in_wice else each.wrong for each in found):
        return "wrong", found
    verdicts = {each.support for each in found} - {None}
    return "confirmed" if verdicts and "unconfirmed" not in verdicts else "unconfirmed", found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("answers", type=Path)
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--show", action="store_true", help="print each false verdict")
    parser.add_argument("--models", nargs="+", metavar="NAME", help="compare entailment models")
    options = parser.parse_args()
    groups = defaultdict(list)
    cases = [*about_documents(options.answers), *wice(options.data, options.tuning)]
    for case in (*cases, *(about_passages() if options.tuning else ())):
        groups[case.group].append(case)
    columns = ["Answers", "Count", "Confirmed", "Called wrong"]
    for model in options.models or [None]:
        rows = []
        for group, cases in sorted(groups.items()):
            found = [outcome(case, model) for case in cases]
            verdicts = [verdict for verdict, _ in found]
            shares = (100 * verdicts.count(each) / len(cases) for each in ("confirmed", "wrong"))
            rows.append([group, len(cases), *(round(share, 1) for share in shares)])
            false = "wrong" if group.endswith((", right", ", supported")) else "confirmed"
            for case, (verdict, citations) in zip(cases, found, strict=True):
                if options.show and verdict == false:
                    print(f"{group}: {case.answer[:200]!r} {[each.remark for each in citations]}")
        print(
            model or DEFAULT_MODEL, *(" | ".join(map(str, r)) for r in (columns, *rows)), sep="\n"
        )
    if not (options.tuning or options.models):
        command = "python evals/claim_support.py DATA ANSWERS.jsonl"
        result = {"title": "Claim checks", "method": METHOD, "command": command}
        result |= {"columns": columns, "rows": rows}
        (HERE / "results/claim-checks.json").write_text(json.dumps(result, indent=2) + "\n")


if __name__ == "__main__":
    main()
