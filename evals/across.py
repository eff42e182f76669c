"""Measures `search_each` beside a loop of filtered searches, and saves the table.

    python evals/across.py DATA WORK quality
    python evals/across.py DATA WORK speed [--cpu-time]

`speed` needs `pip install psutil`. The indexes are kept in WORK.
"""

import argparse
import json
import random
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from evidence_sets import open_index, save_table
from langchain_core.documents import Document

from agentkit import Index
from agentkit.evaluation.labels import Region
from agentkit.evaluation.matching import holds
from agentkit.evaluation.metrics import found

RECEIPT_QUESTION = "What was the total paid?"
TIMED_QUESTIONS = ["Which law governs the agreement?", "May the recipient keep a copy?"]
# The loop is timed on this many documents of the index, since each costs it the same.
LOOPED = 25
QUALITY = """\
Each question is asked of every document, with the default preset. The loop is \
`search(question, k=1, filter={"document": id})`. Figures are percentages.

ContractNLI's 17 statements are asked without the parties' names, and judged on the contracts \
labelled for each. A clause is shown when the hit's passage covers half of a labelled span, list \
numbers aside. The receipts are asked "What was the total paid?", and the passage must hold the \
labelled amount. The constants of `search_each` were chosen on both of these sets and on \
context12, so neither is held out: expect lower figures on others."""


def rows_of(path):
    return map(json.loads, path.read_text("utf-8").splitlines())


def each(index, question, documents):
    return {hit.document: hit for hit in index.search_each(question)}


def loop(index, question, documents):
    hits = (index.search(question, k=1, filter={"document": name}) for name in documents)
    return {hit.document: hit for one in hits for hit in one}


def clauses(data):
    """For each statement and contract, its labelled spans: none if the clause is absent."""
    labels = defaultdict(dict)
    for name in ("questions", "unanswerable"):
        for row in rows_of(data / "contractnli" / f"{name}.jsonl"):
            spans = [Region(**group[0]) for group in row.get("evidence_groups", ())]
            statement = row["question"].partition("is this true? ")[2]
            labels[statement][row.get("about") or row["documents"][0]] = spans
    return labels


def measure(search, data, work, step):
    contracts, shown, weak = open_index(data, work, "contractnli"), [], {True: [], False: []}
    for number, (statement, every) in enumerate(clauses(data).items()):
        labels = dict(sorted(every.items())[number % step :: step])
        hits = search(contracts, statement, labels)
        for name, spans in labels.items():
            weak[bool(spans)].append(hits[name].weak)
            if spans:
                shown.append(
                    any(found(s, [hits[name].passage]) for s in spans if s.end - s.start > 10)
                )
    rows = rows_of(data / "sroie-receipts" / "questions.jsonl")
    totals = {row["documents"][0]: row["answers"][0] for row in rows}
    totals = dict(sorted(totals.items())[::step])
    hits = search(open_index(data, work, "sroie-receipts"), RECEIPT_QUESTION, totals)
    return {
        "Contracts: the clause is shown": fmean(shown),
        "`weak` where the contract has the clause": fmean(weak[True]),
        "`weak` where it lacks it": fmean(weak[False]),
        "The difference": fmean(weak[False]) - fmean(weak[True]),
        "Receipts: the total is shown": fmean(
            holds(hits[n].passage.text, t) for n, t in totals.items()
        ),
        "`weak` on receipts, which all have a total": fmean(hits[n].weak for n in totals),
    }


def quality(options):
    data, work, asked = options.data, options.work, {}

    def once(index, question, documents):
        if question not in asked:
            asked[question] = each(index, question, documents)
        return asked[question]

    columns = []
    for search, step in ((once, 1), (once, 3), (loop, 3)):
        columns.append(measure(search, data, work, step))
        print(columns[-1], flush=True)
    save_table(
        "across",
        title="One question for each document",
        method=QUALITY,
        command="python evals/across.py DATA WORK quality",
        columns=["", "`search_each`", "On a third of the labels", "A loop, on that third"],
        rows=[[name, *(round(100 * column[name]) for column in columns)] for name in columns[0]],
    )


def contracts(data, work, size):
    """An index of that many contracts, each a random run of 4,000 characters of a real one."""
    index, rng = Index(work / f"across-{size}.index"), random.Random(0)
    if len(index.documents()) < size:
        texts = [path.read_text("utf-8") for path in sorted(data.glob("contractnli/corpus/*"))]
        cuts = [
            (text, rng.randrange(max(len(text) - 4000, 1))) for text in rng.choices(texts, k=size)
        ]
        documents = [Document(t[at : at + 4000], id=f"c{n}") for n, (t, at) in enumerate(cuts)]
        index.add(documents, pages=False)
    return index


def speed(options):
    from measuring import Clock, Table, conditions, seconds

    Clock.processor = options.cpu_time
    table = Table(
        "One question for each document: speed",
        "The mean of two questions, on runs of 4,000 characters from ContractNLI. The loop's time "
        f"is that of {LOOPED} filtered searches, scaled to the whole index.",
    )
    for size in (50, 1000):
        index = contracts(options.data, options.work, size)
        sample = [info.id for info in index.documents()[:LOOPED]]
        loop(index, "warm up", sample[:1]), index.search_each("warm up", filter={"document": "c0"})
        ours, theirs = (
            fmean(seconds(search, index, question, sample) for question in TIMED_QUESTIONS)
            for search in (each, loop)
        )
        table.add(f"`search_each`, {size:,} documents", ours)
        table.add(f"A loop of searches, {size:,} documents", theirs * size / LOOPED, ours=ours)
    if not options.cpu_time:
        table.save("speed-across", "python evals/across.py DATA WORK speed", conditions("cpu"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("what", choices=["quality", "speed"])
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine; saves nothing")
    options = parser.parse_args()
    {"quality": quality, "speed": speed}[options.what](options)
