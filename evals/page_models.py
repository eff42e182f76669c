"""Page recall by MaxSim alone: the default page model beside ColBERTv2, on the same parsed text.

    python evals/page_models.py DATA WORK [--sets financebench] [--device cuda]

ColBERTv2 takes about half a second of processor time a page. Indexes are kept in WORK.
"""

import argparse
import json
import re
from pathlib import Path

import numpy as np
from measuring import RESULTS

from agentkit import Index
from agentkit.encoders.presets import preset
from agentkit.evaluation.datasets import load_dataset
from agentkit.evaluation.metrics import recall_at

MODELS = {"default": preset("cpu").page_model, "ColBERTv2": "colbert-ir/colbertv2.0"}
METHOD = (
    "Recall@5 / recall@10 of `dense` page search in percent, over answerable questions. The sets "
    "are subsets of FinanceBench (Patronus AI) and MMLongBench-Doc (Ma et al.). Both models read "
    "the same parsed text, but only the default also reads each file's name and title. Neither is "
    "fitted, though the default's design was chosen among some thirty variants with both sets in "
    "view, so its figures are optimistic. With so few questions, five points can be noise."
)


def recall(index, questions, texts):
    found = index.search_pages_batch(texts, k=10, mode="dense")
    pairs = [
        ({(p.document, p.page): 1 for p in question.pages}, [(h.document, h.page) for h in hits])
        for question, hits in zip(questions, found, strict=True)
    ]
    return " / ".join(f"{100 * np.mean([recall_at(*p, k) for p in pairs]):.1f}" for k in (5, 10))


def rows_of(name, options):
    dataset = load_dataset(options.data / name)
    questions = [question for question in dataset.questions if question.pages]
    texts = [question.text for question in questions]
    untitled = [re.sub(r'^In ".*?": ', "", text) for text in texts]
    wordings = {name: texts} | ({f"{name}, without titles": untitled} if untitled != texts else {})
    cells = {wording: [] for wording in wordings}
    for label, model in MODELS.items():
        path = options.work / f"{name}-{label}.index"
        with Index(path, page_model=model, device=options.device) as index:
            if failed := index.add(dataset.source, progress=False).failed:
                raise SystemExit(f"{name}: {failed}")
            pages = index.info().pages
            for wording, asked in wordings.items():
                cells[wording].append(recall(index, questions, asked))
    return [[wording, pages, len(questions), *found] for wording, found in cells.items()]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("work", type=Path)
    parser.add_argument("--sets", nargs="+", default=["financebench", "mmlongbench-doc"])
    parser.add_argument("--device")
    options = parser.parse_args()
    rows = [row for name in options.sets for row in rows_of(name, options)]
    print(*rows, sep="\n")
    table = {
        "title": "Page models",
        "method": METHOD,
        "command": "python evals/page_models.py DATA WORK",
        "columns": ["Set", "Pages", "Questions", *MODELS],
        "rows": rows,
    }
    (RESULTS / "page-models.json").write_text(json.dumps(table, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    main()
