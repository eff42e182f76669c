"""Runs the agent with a small local model on the example leases and a sample of HotpotQA.

    python evals/agent_small_model.py DATA/hotpotqa answers.jsonl

Each answer is saved as it comes, with its trace, and a second run goes on from there.
"""

import argparse
import json
from collections import Counter
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from agentkit import Agent, Answer, Index
from agentkit.agent import load_chat_model
from agentkit.evaluation.agentic.judges import string_match
from agentkit.evaluation.datasets import load_dataset
from agentkit.evaluation.labels import LabelledQuestion

LEASES = Path(__file__).parents[1] / "examples" / "leases"
# Model-labelled. The lease of 5 Park Avenue has four look-alikes.
LEASE_QUESTIONS = {
    "When does the lease of 5 Park Avenue end?": "30 June 2027",
    "What is the monthly rent at 5 Park Avenue in 2025?": "4,200",
    "How much does the roof terrace cost at 5 Park Avenue?": "115",
    "How much is the security deposit for 5 Park Avenue?": "8,100",
    "Who supplies the heating at 5 Park Avenue?": "Example Gas",
    "What is the break fee at 5 Park Avenue if the tenant buys a home?": "1,300",
}


def summarise(questions: list[LabelledQuestion], answers: list[Answer]) -> dict[str, object]:
    counts: Counter[str] = Counter()
    for question, answer in zip(questions, answers, strict=True):
        accepted = tuple((gold,) for gold in question.answers)
        verified = [citation for citation in answer.citations if citation.verified]
        counts["holds the answer"] += string_match(answer.text, accepted)
        counts["abstained"] += answer.abstained
        counts["has a verified citation"] += bool(verified)
        counts["has one that the model wrote"] += any(c.chosen_by == "model" for c in verified)
        counts["cites a gold document"] += any(c.document in question.documents for c in verified)
        counts["has a flagged citation"] += len(verified) < len(answer.citations)
        counts["searches"] += answer.search_calls
        counts["model calls"] += answer.usage.model_calls
    stops = Counter(answer.stop_reason for answer in answers)
    return {"questions": len(questions), **counts, "stop reasons": stops}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hotpotqa", type=Path, help="the data set's folder")
    parser.add_argument("answers", type=Path, help="the JSONL file of answers")
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--questions", type=int, default=20, help="how many from HotpotQA")
    parser.add_argument("--tool-calls", default="none", choices=["none", "auto"])
    parser.add_argument("--preset", default="cpu")
    parser.add_argument("--indexes", type=Path, help="a folder in which to keep the indexes")
    arguments = parser.parse_args()

    hotpotqa = load_dataset(arguments.hotpotqa).sample(arguments.questions, seed=0)
    leases = [
        LabelledQuestion(id=f"lease-{n}", text=text, answers=(gold,), documents=("lease-03.md",))
        for n, (text, gold) in enumerate(LEASE_QUESTIONS.items())
    ]
    sets = {"leases": (LEASES, leases), "hotpotqa": (hotpotqa.source, list(hotpotqa.questions))}
    setup = {name: vars(arguments)[name] for name in ("model", "preset", "tool_calls")}
    model = cache(lambda: load_chat_model(arguments.model, max_tokens=48))

    with arguments.answers.open("a+", encoding="utf-8") as file, TemporaryDirectory() as scratch:
        file.seek(0)
        saved = {
            row["id"]: Answer.model_validate(row["answer"])
            for row in map(json.loads, file)
            if row["setup"] == setup
        }
        for name, (source, questions) in sets.items():
            with Index(Path(arguments.indexes or scratch) / name, preset=arguments.preset) as index:
                index.add(source, pages=False)
                for question in (each for each in questions if each.id not in saved):
                    agent = Agent(
                        index,
                        model(),
                        k=3,
                        tool_calls=arguments.tool_calls,
                        max_repairs=0,
                        max_turns=3,
                    )
                    saved[question.id] = agent.ask(question.text)
                    row = {
                        "id": question.id,
                        "setup": setup,
                        "answer": saved[question.id].to_dict(),
                    }
                    print(json.dumps(row), file=file, flush=True)
                quoted = [Agent(index).ask(question.text) for question in questions]
            results = {
                arguments.model: summarise(questions, [saved[each.id] for each in questions]),
                "quoting": summarise(questions, quoted),
            }
            print(json.dumps({name: results}, indent=2), flush=True)


if __name__ == "__main__":
    main()
