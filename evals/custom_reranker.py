"""How much a reranker of the user's own can gain: one that knows the labels, and a small real one.

python evals/custom_reranker.py DATA WORK [--sets NAME...] [--questions 60]
"""

import argparse
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from evidence_sets import open_index, questions_of, save_table

from agentkit.encoders.custom_reranker import CustomReranker
from agentkit.training.ranker import sufficient

# A passage holds a label if it has a third of the label's pieces of this length, or four of them.
PIECE = 25
METHOD = """\
Sufficient with `Index(reranker=function)`. The function either knows the labels, and scores 1 for \
a passage that holds one and 0 for any other, or calls the preset's own small model. The first is \
the most that a stronger model could gain. The shipped ranker, which finds the candidates, was \
fitted on these sets, so read the gaps and not the levels."""


def knowing(index, questions):
    labels = {}
    for question in questions:
        evidence = (span for group in question.evidence_groups for each in group for span in each)
        spans = [*question.answer_spans, *evidence]
        texts = [index.text(span.document)[span.start : span.end] for span in spans]
        labels.setdefault(question.text, []).extend(
            [text[at : at + PIECE] for at in range(0, max(len(text) - PIECE, 1), PIECE // 2)]
            for text in texts
        )

    def holds(passage, pieces):
        return sum(piece in passage for piece in pieces) >= min(len(pieces) / 3, 4)

    return lambda query, passages: [
        any(holds(passage, pieces) for pieces in labels[query]) for passage in passages
    ]


def measure(index, questions):
    default = index.search_models()
    functions = knowing(index, questions), lambda *asked: default.reranker.score(*asked, 10**6)
    custom = (replace(default, custom_reranker=CustomReranker(f)) for f in functions)
    return [round(100 * fmean(sufficient(index, questions, m)), 1) for m in (default, *custom)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    sets = ["contractnli", "techqa", "qasper", "fairytaleqa"]
    parser.add_argument("--sets", nargs="+", default=sets)
    parser.add_argument("--questions", type=int, default=60)
    options = parser.parse_args()
    rows = []
    for name in options.sets:
        questions = questions_of(options.data, options.work, name, options.questions)
        index = open_index(options.data, options.work, name)
        rows.append([name, len(questions), *measure(index, questions)])
        print(rows[-1], flush=True)
    save_table(
        "ranker-custom",
        title="A reranker of your own",
        method=METHOD,
        command="python evals/custom_reranker.py DATA WORK",
        columns=["Set", "Questions", "Default", "Knows the labels", "The small model"],
        rows=rows,
    )


if __name__ == "__main__":
    main()
