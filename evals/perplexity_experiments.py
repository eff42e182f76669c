"""The two agent experiments of Perplexity's "Multimodal embeddings beyond a single vector" (2026).

NOT YET RUN. They need the official data, the pplx-embed-v2-late weights, a GPU and a chat model.
Their steps have run only on invented data, with a tiny checkpoint and a loopback chat server.

    Benchmark         Agent              Retriever                  Published accuracy
    BrowseComp-Plus   GPT-OSS-120B       pplx-embed-v2-late-9b      64.0%
    MADQA, test       Gemini 3.5 Flash   pplx-embed-v2-late-9b      92.4%
    MADQA, test       Gemini 3.5 Flash   pplx-embed-v2-late-0.6b    90.1%

MADQA's test answers are withheld. The default here is the dev split, whose score does not equal the
published one; `--split test` writes predictions to submit.

Every option marked "unstated" below is our choice, for a setting that we do not know from the
publication. Each can move the result. Two more differences cannot be set: the prompts are in our
own words, and vectors are stored as int8.

Run the steps one after another, so that the encoder, the agent and the judge can share a GPU:

    python evals/perplexity_experiments.py browsecomp index WORK
    python evals/perplexity_experiments.py browsecomp run WORK    # with the agent's server up
    python evals/perplexity_experiments.py browsecomp score WORK  # with the judge's server up

Serve the agent with `vllm serve openai/gpt-oss-120b --enable-auto-tool-choice --tool-call-parser
openai`, and the judge, Qwen/Qwen3-32B, with thinking off. MADQA needs GOOGLE_API_KEY. Other options
go on to agentkit, such as `--device cpu` to keep the query encoder off a full GPU, and so does
the path of a local copy of the data.
"""

import argparse
import shlex
import sys
from pathlib import Path

from agentkit.cli import main as agentkit

AGENTS = {
    "browsecomp": [
        "--retriever maxsim --model openai/gpt-oss-120b --base-url {server}",
        # Unstated: the benchmark's own protocol, five openings of 512 tokens and no get_document.
        "--tools official -k 5",
        # Unstated. At the official 10,000 output tokens this model often ends with no answer.
        "--reasoning-effort high --max-output-tokens 40000 --max-turns 100",
        # Unstated: the model's whole context, with the oldest results trimmed beyond it.
        "--context-tokens 131072",
    ],
    "madqa": [
        "--retriever agentkit --model google_genai:gemini-3.5-flash --split {split}",
        # Unstated: five page images a search, ten rounds, and the model's default reasoning effort.
        "--tools pages --pages-as images -k 5 --max-turns 10",
    ],
}
# Unstated: the judge model of each leaderboard.
JUDGES = {
    "browsecomp": "--judge Qwen/Qwen3-32B --judge-base-url {server}",
    "madqa": "--judge google_genai:gemini-2.5-flash",
}


def command(options: argparse.Namespace) -> list[str]:
    def words(line: str) -> list[str]:
        return [word.format(**vars(options)) for word in line.split()]

    name = f"{options.benchmark}-{options.size}"
    run = options.work / (f"{name}-{options.split}" if options.benchmark == "madqa" else name)
    if options.step == "score":
        return ["eval", "score", str(run), *words(JUDGES[options.benchmark])]
    return [
        *("eval", options.benchmark, "--step", options.step, "--out", str(run)),
        # The keyword preset has no sentence model, so the page model alone is loaded and ranks.
        *("--index", str(options.work / f"{name}.index"), "--preset", "keyword", "--mode", "dense"),
        # Unstated: queries go through the same model, and long documents are encoded whole.
        *("--page-model", f"perplexity-ai/pplx-embed-v2-late-{options.size}"),
        *(word for line in AGENTS[options.benchmark] for word in words(line)),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("benchmark", choices=list(AGENTS))
    parser.add_argument("step", choices=["index", "run", "score"])
    parser.add_argument("work", type=Path, help="a folder for the index and the run")
    parser.add_argument("--size", choices=["9b", "0.6b"], default="9b")
    parser.add_argument("--split", choices=["train", "dev", "test"], default="dev")
    parser.add_argument("--server", default="http://localhost:8000/v1")
    parser.add_argument("--print", action="store_true", help="show the command, and do not run it")
    options, others = parser.parse_known_args()
    arguments = [*command(options), *others]
    print(shlex.join(["agentkit", *arguments]), file=sys.stderr)
    return 0 if options.print else agentkit(arguments)


if __name__ == "__main__":
    sys.exit(main())
