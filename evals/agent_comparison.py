"""agentkit against BM25 and the chunk recipes, under one agent.

    python evals/agent_comparison.py DATA WORK
    python evals/agent_comparison.py DATA WORK --sets hotpotqa --sample 8 --tools evidence \\
        --model local:HuggingFaceTB/SmolLM2-1.7B-Instruct --max-turns 1 --max-output-tokens 48

DATA holds the sets. WORK keeps the indexes, runs and HTML reports. A second call reuses them, but
for the quoting agent's runs with agentkit, which are made anew so that they show today's search.
"""

import argparse
import json
import shutil
import sys
from pathlib import Path

from agentkit import Index
from agentkit.cli.terminal import print_table
from agentkit.evaluation import agentic
from agentkit.evaluation.agentic.records import folder_name
from agentkit.evaluation.agentic.report import comparison_table

SETS = ("hotpotqa", "musique", "financebench", "mmlongbench-doc")
BASELINES = ("bm25", "bm25-titled", "chunks-reranked")
# Each figure's title, its multiplier and its decimals.
FIGURES = {
    "accuracy": ("Accuracy", 100, 1),
    "page_f1": ("Page F1", 100, 1),
    "evidence_recall": ("Evidence recall", 100, 1),
    "citation_support": ("Citation support", 100, 1),
    "search_calls": ("Search calls", 1, 2),
    "characters_read": ("Characters read", 1, 0),
}
METHOD = """Only the retriever differs between the rows of a set. Answers are judged by string \
match, and shares are in percent. With no model, the agent searches once, gets five results and \
quotes the best; a weak match counts as a refusal. This uses the shipped ranking weights, which \
flatter agentkit on any set that they were fitted to.

The sets are samples of HotpotQA (Yang et al., 2018), MuSiQue (Trivedi et al., 2022), FinanceBench \
(Islam et al., 2023) and MMLongBench-Doc (Ma et al., 2024), with their authors' labels."""


def measure(name: str, options: argparse.Namespace) -> list[list[str]]:
    benchmark = agentic.load_benchmark(options.data / name)
    if options.sample:
        benchmark = benchmark.sample(options.sample)
    title = f"{name} ({len(benchmark.dataset.questions)})"
    runs = options.work / "runs" / folder_name(f"{title} {options.model or 'quoting'}")
    if not options.model:
        shutil.rmtree(runs / "agentkit", ignore_errors=True)
    settings = agentic.Settings(
        model=options.model,
        tools=options.tools,
        max_turns=options.max_turns,
        max_output_tokens=options.max_output_tokens,
        concurrency=1,
    )
    with Index(options.work / "indexes" / name, preset=options.preset) as index:
        experiment = agentic.Experiment(benchmark, index, settings)
        index.add(benchmark.documents(), pages=experiment.needs_pages())
        retrievers = ["agentkit", *options.against]
        comparison = agentic.compare([experiment.run(each, runs / each) for each in retrievers])
    print(f"\n{title}")
    print_table(*comparison_table(comparison))
    (runs / "report.html").write_text(agentic.report_html(comparison), encoding="utf-8")
    rows = []
    for retriever, scores in zip(retrievers, comparison.scores, strict=True):
        found = scores.summary["metrics"]
        cells = [
            f"{times * found[metric]['mean']:,.{decimals}f}" if found.get(metric) else ""
            for metric, (_, times, decimals) in FIGURES.items()
        ]
        rows.append([title, retriever, *cells])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--against", nargs="+", default=BASELINES)
    parser.add_argument("--model")
    parser.add_argument("--tools", choices=["evidence", "pages"])
    parser.add_argument("--max-turns", type=int, help="model calls for a question")
    parser.add_argument("--max-output-tokens", type=int)
    parser.add_argument("--sample", type=int)
    parser.add_argument("--preset")
    parser.add_argument("--save", type=Path, help="write the table, as in evals/results/")
    options = parser.parse_args()
    rows = [row for name in options.sets for row in measure(name, options)]
    if options.save:
        hidden = {str(options.data): "DATA", str(options.work): "WORK"}
        result = {
            "title": f"Retrievers under one agent: {options.model or 'quoting, with no model'}",
            "method": METHOD,
            "command": " ".join(["python", *(hidden.get(word, word) for word in sys.argv)]),
            "columns": ["Set (questions)", "Retriever", *(each[0] for each in FIGURES.values())],
            "rows": rows,
        }
        options.save.write_text(json.dumps(result, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
