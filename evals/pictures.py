"""Fits how page search weighs pictures against text, and measures it with each set left out.

    python evals/pictures.py DATA WORK EMBEDDED [--write] [--only NAME...]

EMBEDDED holds the sets `pdf`, `pptx` and `docx`: the charts and photographs of DATA, each put in a
document beside a paragraph of unrelated text, with its own set's name as a question's `capability`.
Indexes are kept in WORK. `--write` replaces the shipped weights, and `--only` picks some indexes.
"""

import argparse
import json
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
from measuring import RESULTS
from scipy.optimize import minimize
from scipy.special import logsumexp

from agentkit import Index
from agentkit.search import pictures
from agentkit.sources.paged.ocr import Scan

CHARTS, PHOTOS, RECEIPTS = "opencqa-charts", "coco-photos", "sroie-receipts"
REPORTS, MANUALS = "mmlongbench-doc", "aws-docs"
NAMES = ("cosine", "best_cosine", "coverage", "bias")
# Only fitted on: charts whose words are withheld stand for pictures that only their look finds.
UNREAD = "unread charts"
METHOD = (
    "Recall@1 / recall@10 of the default `search_pages`, in percent: the share of questions with a "
    "labelled page, or for Word the document, among the first hits. Each row is ranked with "
    "weights fitted without its set, in any format. *Words only* is the same ranking before the "
    "image model is weighed in, so it reads the same text, OCR included. In PDF, PowerPoint and "
    "Word, the charts and photographs share one index, each beside a paragraph of unrelated text. "
    "*Mixed* holds the manuals, cut into pages, and the loose charts and photographs. The index of "
    "MMLongBench-Doc held {reports} of its PDFs. The form of the weighing, its threshold and its "
    "margin were chosen with these sets in view, the text ranker was fitted on some of them, "
    "and SigLIP may have been "
    "trained on COCO, so the figures are optimistic. Sets: OpenCQA (Kantharaj et al.), COCO (Lin "
    "et al.), SROIE (Huang et al.), MMLongBench-Doc (Ma et al.) and AWS's manuals."
)


def libraries(options):
    """Each index's name, and the sets that it holds."""
    found = {name: [options.data / name] for name in (CHARTS, PHOTOS, RECEIPTS, REPORTS)}
    found |= {kind: [options.embedded / kind] for kind in ("pdf", "pptx", "docx")}
    found["mixed"] = [options.data / name for name in (MANUALS, CHARTS, PHOTOS)]
    return found | {UNREAD: [options.embedded / "pdf"]}


def build(name, folders, work):
    index = Index(work / f"{name}.index")
    withheld = patch("agentkit.sources.pictures.pixels.recognise", lambda *_: Scan())
    with withheld if name == UNREAD else nullcontext():
        for folder in folders:
            pages = folder.name == MANUALS or None
            if failed := index.add(folder / "corpus", pages=pages, progress=False).failed:
                raise SystemExit(f"{name}: {failed}")
    return index


def questions_of(name, folders):
    """The answerable questions, by their set and their row of the table."""
    rows = defaultdict(list)
    for folder in folders:
        for line in (folder / "questions.jsonl").read_text("utf-8").splitlines():
            question = json.loads(line)
            origin = (
                question["capability"] if folder.name in ("pdf", "pptx", "docx") else folder.name
            )
            label = origin if name == origin else f"{origin}, {name}"
            if origin == REPORTS:
                label += ", needs a picture" if question.get("needs_picture") else ", text"
            held = any((folder / "corpus" / each).exists() for each in question["documents"])
            if held and (name != UNREAD or origin == CHARTS):
                rows[origin, label].append(question)
    return rows


def is_right(question, hit):
    if hit.page is None or not question.get("pages"):
        return hit.document in question["documents"]
    return {"document": hit.document, "page": hit.page} in question["pages"]


def pool_of(index, question):
    """What the default call weighs: the text scores and the features, and then the labels."""
    pools, gather = [], pictures.gather
    with patch.object(pictures, "gather", lambda *given: pools.append(gather(*given)) or pools[-1]):
        [hit] = index.search_pages(question["question"], k=1)
    pool = pools[0]
    scores = pictures.fused_scores(pool.text, pool.features(), pictures.shipped_weights())
    if (first := pool.hits[scores.argmax()]).document != hit.document or first.start != hit.start:
        print("The default call ranks otherwise than its pool:", question["id"])
    return pool.text, pool.features(), np.array([is_right(question, hit) for hit in pool.hits])


def fit(examples):
    """Maximises the right pages' probability. Each set counts alike, however many its questions."""
    rows = [(*example, 1 / len(each)) for each in examples.values() for example in each]
    rows = [row for row in rows if row[2].any()]
    width = max(len(text) for text, *_ in rows)

    def padded(column, fill):
        gaps = [[(0, width - len(row[0]))] + [(0, 0)] * (column == 1) for row in rows]
        both = zip(rows, gaps, strict=True)
        return np.array([np.pad(row[column], gap, constant_values=fill) for row, gap in both])

    text, features, right = padded(0, -99), padded(1, 0), padded(2, False)
    shares, scale = np.array([row[3] for row in rows]), np.array([100, 100, 10, 1])

    def loss(scaled):
        # The smooth form of `fused_scores`, without its threshold and its margin.
        looks = np.where(features[..., 0] > 0, features @ (scaled * scale), -np.inf)
        scores = np.logaddexp(text, looks)
        misses = logsumexp(scores, axis=1) - logsumexp(scores, axis=1, b=right)
        return shares @ misses / len(examples) + 1e-4 * scaled[:-1] @ scaled[:-1]

    # The nearest picture must not lose by being nearer still.
    monotonic = {"type": "ineq", "fun": lambda scaled: scaled[0] + scaled[1]}
    return minimize(loss, [1, -1, -1, 0], constraints=monotonic, tol=1e-8).x * scale


def recall(pools, weights):
    """With no `weights`, the image model is left out."""
    ranked = []
    for text, features, right in pools:
        scores = text if weights is None else pictures.fused_scores(text, features, weights)
        ranked.append(right[np.argsort(-scores, kind="stable")])
    return " / ".join(f"{100 * np.mean([each[:k].any() for each in ranked]):.0f}" for k in (1, 10))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("data", "work", "embedded"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--write", action="store_true")
    parser.add_argument("--only", nargs="+")
    options = parser.parse_args()
    sets = libraries(options)
    examples, measured = defaultdict(list), []
    for name in options.only or sets:
        with build(name, sets[name], options.work) as index:
            for (origin, label), questions in questions_of(name, sets[name]).items():
                pools = [pool_of(index, question) for question in questions]
                examples[origin, name == UNREAD] += pools
                measured += [] if name == UNREAD else [(origin, label, pools)]
    left_out = {
        origin: fit({key: each for key, each in examples.items() if key[0] != origin})
        for origin, _ in examples
    }
    rows = [
        [label, len(pools), recall(pools, None), recall(pools, left_out[origin])]
        for origin, label, pools in measured
    ]
    weights = dict(zip(NAMES, fit(examples).round(2).tolist(), strict=True))
    print(*sorted(rows), *left_out.items(), weights, sep="\n")
    if options.write:
        pictures.WEIGHTS_FILE.write_text(json.dumps(weights) + "\n", "utf-8")
    table = {
        "title": "Pictures",
        "method": METHOD.format(reports=len(list((options.data / REPORTS).glob("corpus/*.pdf")))),
        "command": "python evals/pictures.py DATA WORK EMBEDDED",
        "columns": ["Set", "Questions", "Words only", "agentkit"],
        "rows": sorted(rows),
    }
    (RESULTS / "pictures.json").write_text(json.dumps(table, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    main()
