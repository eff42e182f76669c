"""Page recall with SigLIP as the page model, beside the default and BM25.

    python evals/page_images.py WORK SET... [--pages 150]

A SET is a folder with `corpus/` and `questions.jsonl`. Indexes are kept in WORK, so a run resumes.
"""

import argparse
import json
import random
import shutil
from dataclasses import replace
from pathlib import Path

import pypdfium2
from measuring import RESULTS

from agentkit import Index
from agentkit.encoders.presets import PICTURE_MODEL
from agentkit.evaluation import evaluate_retrieval, load_dataset

COLUMNS = ["BM25, no OCR", "`keyword`, with OCR", "Default", "SigLIP, `dense`", "SigLIP, `hybrid`"]
METHOD = (
    "Page recall@1 / recall@5 in percent, on up to {pages} pages of PDFs. The `pdf` set has one "
    "chart (OpenCQA, Kantharaj et al.) or photograph (COCO, Lin et al.) on each page, beside "
    "unrelated text. BM25 is the `bm25-pages` baseline, which reads no picture; `keyword` reads "
    f'the same text as the default. The SigLIP index has `page_model="{PICTURE_MODEL}"` and '
    "`pictures=False`, so it has the tiles and no OCR. Nothing of it was fitted, and in `hybrid` "
    "the unrelated text outweighs the tiles. The default was fitted with this set among its data, "
    "and SigLIP may have been trained on COCO, so both are optimistic."
)


def sample_of(folder, work, pages):
    """A set of random PDFs of `folder`, the questions about them, and their number of pages."""
    files, total = sorted((folder / "corpus").iterdir()), 0
    random.Random(0).shuffle(files)
    (corpus := work / f"{folder.name}-{pages}").mkdir(parents=True, exist_ok=True)
    for file in files:
        if total + (length := len(pypdfium2.PdfDocument(file))) <= pages:
            total += length
            if not (corpus / file.name).exists():
                shutil.copy2(file, corpus)
    dataset, names = load_dataset(folder), {file.name for file in corpus.iterdir()}
    asked = tuple(q for q in dataset.questions if q.pages and names.issuperset(q.documents))
    return replace(dataset, corpus=corpus, questions=asked), total


def rows_of(folder, options):
    dataset, pages = sample_of(folder, options.work, options.pages)
    default = Index(options.work / f"{folder.name}-default.index")
    tiles = Index(
        options.work / f"{folder.name}-siglip.index", page_model=PICTURE_MODEL, pictures=False
    )
    searches = [("bm25-pages", "hybrid"), (default, "keyword"), (default, "hybrid")]
    searches += [(tiles, "dense"), (tiles, "hybrid")]
    for capability in sorted({question.capability or "" for question in dataset.questions}):
        asked = tuple(q for q in dataset.questions if (q.capability or "") == capability)
        part = replace(dataset, questions=asked)
        reports = (evaluate_retrieval(part, each, mode=mode, pages=True) for each, mode in searches)
        recalls = ([100 * report[f"PageRecall@{k}"].mean for k in (1, 5)] for report in reports)
        cells = [f"{first:.0f} / {five:.0f}" for first, five in recalls]
        yield [", ".join(filter(None, [folder.name, capability])), pages, len(asked), *cells]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--pages", type=int, default=150)
    options = parser.parse_args()
    rows = [row for folder in options.sets for row in rows_of(folder, options)]
    print(*rows, sep="\n")
    table = {
        "title": "Pages as images",
        "method": METHOD.format(pages=options.pages),
        "command": "python evals/page_images.py WORK EMBEDDED/pdf",
        "columns": ["Set", "Pages", "Questions", *COLUMNS],
        "rows": rows,
    }
    (RESULTS / "page-images.json").write_text(json.dumps(table, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    main()
