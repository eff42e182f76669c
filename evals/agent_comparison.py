"""agentkit against BM25 and the chunk recipes, under one agent: docs/agent-evaluation.md's tables.

    python evals/agent_comparison.py DATA WORK
    python evals/agent_comparison.py DATA WORK --sets hotpotqa --sample 8 --tools evidence \\
        --model local:HuggingFaceTB/SmolLM2-1.7B-Instruct --max-turns 1 --max-output-tokens 48

DATA holds the sets. WORK keeps the indexes, runs and HTML reports. A second call reuses them, but
for the quoting agent's runs with agentkit, which are made anew so that they show today's search.
"""

import argparse
import re
import shutil
from pathlib import Path
from statistics import fmean

from agentkit import Index
from agentkit.cli.terminal import print_table
from agentkit.evaluation import agentic
from agentkit.evaluation.agentic.measures import evidence_recall
from agentkit.evaluation.agentic.records import folder_name
from agentkit.evaluation.agentic.report import comparison_table
from agentkit.evaluation.agentic.scoring import Scores
from agentkit.results.answer import ID_PATTERN
from agentkit.tools.rendering import CLOSING

SETS = ("hotpotqa", "musique", "financebench", "mmlongbench-doc")
BASELINES = ("bm25", "bm25-titled", "chunks-reranked")
DEEP = 20
# Where a result begins in a search's output, with the change of document before it.
RESULT = re.compile(rf"\n(?:{CLOSING}\n.*\n)?\[{ID_PATTERN}\] ")


def reading_curve(run: agentic.SavedRun) -> list[tuple[float, float]]:
    """Mean evidence recall and characters read, markup included, for the first 1, 2... results."""
    searches = [(task, run.attempt(task)) for task in run.questions]
    curve = []
    for k in range(1, run.setup.agent.k + 1):
        recalls, characters = [], []
        for task, attempt in searches:
            [step] = attempt.steps
            starts = [result.start() for result in RESULT.finditer(step.output)]
            read = f"{step.output[: starts[k]]}\n{CLOSING}" if k < len(starts) else step.output
            shown = step.shown[: len(re.findall(rf"\[{ID_PATTERN}\] ", read))]
            cut = attempt.model_copy(update={"steps": [step.model_copy(update={"shown": shown})]})
            recalls.append(evidence_recall(task, cut))
            characters.append(len(read))
        curve.append((fmean(r for r in recalls if r is not None), fmean(characters)))
    return curve


def mean(scores: Scores, metric: str) -> float:
    return scores.summary["metrics"][metric]["mean"]


def at_equal_recall(curve: list[tuple[float, float]], baseline: Scores) -> str:
    recall, characters = mean(baseline, "evidence_recall"), mean(baseline, "characters_read")
    reached = (
        f"{ours:,.0f} characters at k={k}, {ours / characters:.2f} of its {characters:,.0f}"
        for k, (our_recall, ours) in enumerate(curve, 1)
        if our_recall >= recall
    )
    outcome = next(reached, f"not reached by k={len(curve)} ({curve[-1][0]:.1%})")
    return f"{baseline.run.setup.retriever.name}'s evidence recall of {recall:.1%}: {outcome}"


def measure(name: str, options: argparse.Namespace) -> None:
    benchmark = agentic.load_benchmark(options.data / name)
    if options.sample:
        benchmark = benchmark.sample(options.sample)
    agent = f"{options.model or 'quoting'} {len(benchmark.dataset.questions)}"
    runs = options.work / "runs" / folder_name(f"{name} {agent}")
    if not options.model:
        for folder in runs.glob("agentkit*"):
            shutil.rmtree(folder)
    settings = agentic.Settings(
        model=options.model,
        tools=options.tools,
        max_turns=options.max_turns,
        max_output_tokens=options.max_output_tokens,
        concurrency=1,
    )
    with Index(options.work / "indexes" / name, preset=options.preset) as index:
        experiment = agentic.Experiment(benchmark, index, settings)
        if not options.keep_index:
            index.add(benchmark.documents(), pages=experiment.needs_pages())
        retrievers = ["agentkit", *options.against]
        comparison = agentic.compare([experiment.run(each, runs / each) for each in retrievers])
        print(f"\n{name}: {agent} questions")
        print_table(*comparison_table(comparison))
        for scores in comparison.scores:
            print(
                scores.run.setup.retriever.name, scores.summary["causes"], scores.summary["failed"]
            )
        (runs / "report.html").write_text(agentic.report_html(comparison), encoding="utf-8")
        if options.model:
            return
        ours, *baselines = comparison.scores
        curve = reading_curve(ours.run)
        if curve[-1][0] < max(mean(baseline, "evidence_recall") for baseline in baselines):
            deep = agentic.Settings(tools=options.tools, k=DEEP, concurrency=1)
            run = agentic.Experiment(benchmark, index, deep).run("agentkit", runs / "agentkit-deep")
            curve = reading_curve(run)
        for baseline in baselines:
            print(at_equal_recall(curve, baseline), flush=True)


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
    parser.add_argument("--keep-index", action="store_true", help="search the index as it stands")
    options = parser.parse_args()
    for name in options.sets:
        measure(name, options)


if __name__ == "__main__":
    main()
