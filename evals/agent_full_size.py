"""BrowseComp-Plus at its full count of documents and questions, on grown data and with no model.

    python evals/agent_full_size.py WORK --words 5179

WORK gets the data, the index and the run. Each step runs in a process of its own.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

DOCUMENTS, QUESTIONS, SHARDS = 100_195, 830, 7
VOCABULARY, SENTENCE_WORDS = 200_000, 20
# The official file holds each question's documents in full, about 2 GB in all.
ROW_BYTES = 2_400_000
SEARCHES = 2
STEPS = {
    "load": "Read the decrypted JSONL",
    "index": "Index the corpus",
    "run": f"Run the agent, {SEARCHES} searches a question",
    "rank": "Write the TREC run",
    "score": "Score, and write the official files",
}
RESULTS = Path(__file__).parent / "results" / "browsecomp-size.json"


def grow(options: argparse.Namespace) -> None:
    """Words follow Zipf's law. A question takes two sentences of one document."""
    import pyarrow
    import pyarrow.parquet

    random = np.random.default_rng(0)
    syllables = [a + b for a in "bdfgklmnprstvz" for b in "aeiou"]
    vocabulary = np.array(["".join(parts) for parts in random.choice(syllables, (VOCABULARY, 3))])
    shape = (max(options.words // SENTENCE_WORDS, 2), SENTENCE_WORDS)
    every = options.documents // options.questions
    (data := options.work / "data").mkdir(parents=True)
    with (data / "decrypted.jsonl").open("w", encoding="utf-8") as file:
        for shard, ids in enumerate(np.array_split(np.arange(options.documents), SHARDS)):
            rows = []
            for id_ in ids.tolist():
                words = vocabulary[(VOCABULARY ** random.random(shape)).astype(int)].tolist()
                sentences = [" ".join(sentence).capitalize() + "." for sentence in words]
                rows.append({"docid": str(id_), "text": " ".join(sentences)})
                if id_ % every == 0 and id_ < every * options.questions:
                    question = {
                        "query_id": str(id_),
                        "query": " ".join(" ".join(part[1:9]) + "?" for part in words[:SEARCHES]),
                        "answer": words[0][-1],
                        "evidence_docs": rows[-1:],
                        "gold_docs": rows[-1:],
                        "negative_docs": [{"docid": "0", "text": "word " * (ROW_BYTES // 5)}],
                    }
                    file.write(json.dumps(question) + "\n")
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), data / f"{shard}.parquet")


def step(options: argparse.Namespace) -> None:
    from agentkit import Index
    from agentkit.agent.scripted import Request, Scripted, ScriptedChatModel, call
    from agentkit.evaluation import agentic

    def reply(request: Request) -> Scripted:
        """Search for each part of the question, and answer from the first result."""
        asked = next(message.text for message in request.messages if message.type == "human")
        results = [message.text for message in request.messages if message.type == "tool"]
        if len(results) < SEARCHES:
            return call("search", query=asked.split("?")[len(results)])
        best = json.loads(results[0])[0]
        answer = re.findall(r"(\w+)\.", best["snippet"])[0]
        return f"Explanation: [{best['docid']}]\nExact Answer: {answer}\nConfidence: 50%"

    if options.step == "score":
        figures = agentic.score(options.work / "run").summary["metrics"]
        print({name: figures[name]["mean"] for name in ("accuracy", "recall", "search_calls")})
        return
    benchmark = agentic.load_benchmark(options.work / "data")
    if options.step == "load":
        return
    with Index(options.work / "index", preset="keyword") as index:
        if options.step == "index":
            index.add(benchmark.documents())
            return
        model = ScriptedChatModel(replies=[reply])
        settings = agentic.Settings(model=model, snippet_tokenizer=options.tokenizer)
        depth = options.trec_depth if options.step == "rank" else 0
        agentic.Experiment(benchmark, index, settings).run(
            folder=options.work / "run", trec_depth=depth
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--words", type=int, default=100, help="in a document; officially 5,179")
    parser.add_argument("--documents", type=int, default=DOCUMENTS)
    parser.add_argument("--questions", type=int, default=QUESTIONS)
    parser.add_argument("--trec-depth", type=int, default=1000)
    parser.add_argument("--tokenizer", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--step", choices=["grow", *STEPS], help="run this one alone")
    options = parser.parse_args()
    if options.step:
        (grow if options.step == "grow" else step)(options)
        return

    rows = []
    for name in ("grow", *STEPS):
        process = subprocess.Popen([sys.executable, *sys.argv, "--step", name])
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"The step {name} failed.")
        seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
        rows.append([STEPS.get(name, name), f"{seconds:,.0f}", f"{megabytes:,.0f}"])
        print(*rows[-1], sep="\t", flush=True)
    if (options.documents, options.questions) == (DOCUMENTS, QUESTIONS):
        stored = sum(file.stat().st_size for file in (options.work / "index").rglob("*")) / 2**20
        method = (
            f"{DOCUMENTS:,} grown documents of {options.words:,} invented words each, where the "
            f"official ones average 5,179, and {QUESTIONS} questions in a decrypted JSONL file of "
            "2 GB. The `keyword` preset, the official tools, a scripted model, and a TREC run "
            f"{options.trec_depth:,} documents deep. The index takes {stored:,.0f} MB. Each step "
            "is a process of its own on Linux, and all but the last begin by reading the "
            "questions. Memory is the peak resident size, mapped files included."
        )
        result = {
            "title": "BrowseComp-Plus at its full count of documents",
            "method": method,
            "command": f"python evals/agent_full_size.py WORK --words {options.words}",
            "columns": ["Step", "CPU seconds", "Peak memory (MB)"],
            "rows": rows[1:],
        }
        RESULTS.parent.mkdir(exist_ok=True)
        RESULTS.write_text(json.dumps(result, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
