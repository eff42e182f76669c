"""What one search shows a model, and at what length: our tools beside BM25 over pages.

    python evals/tool_reading.py DATA WORK [--preset keyword] [--sets financebench] [--save]

Each answerable question is the query, as it stands. No model takes part.
"""

import argparse
import json
import re
from pathlib import Path
from statistics import mean

import bm25s
import Stemmer

from agentkit import Index, create_tools
from agentkit.evaluation.datasets import load_dataset
from agentkit.evaluation.matching import holds, is_yes_or_no, words

SETS = ["financebench", "mmlongbench-doc"]
PLACE = re.compile(r'<document id=("(?:[^"\\]|\\.)*")(?: title="(?:[^"\\]|\\.)*")? page=(\d+)(>?)')
COLUMNS = [
    "Set",
    "Search",
    "Characters",
    "A labelled page is shown, %",
    "Shown or named, %",
    "The answer is shown, %",
    "Characters with one page view",
]
METHOD = """\
Each answerable question is sent, as it stands, to one search with default arguments, on an index \
of the `{preset}` preset. No model takes part. BM25 (bm25s, English stems) reads the same parsed \
pages with their file names, and shows the best window of each of five pages; the second BM25 row \
has windows that add up to our budget.

"The answer is shown" counts only the questions whose labelled answer, or some figure of it, \
stands in the text of the labelled pages ({counts}): the result must hold all that stands there. \
The last column adds one `view_page` wherever the result names a labelled page but does not show \
the answer, or does not show that page.

FinanceBench is by Islam et al. (2023), and MMLongBench-Doc by Ma et al. (2024). The page ranker \
that ships was fitted with these sets among its data, so how often the page is found is not a \
left-out figure; the page search table has that. The rules for excerpts were \
adjusted on 22 of these questions, without their labels."""


class PageBM25:
    """The ordinary recipe: five pages, each as its window that holds most words of the query."""

    def __init__(self, pages):
        self.pages, self.places, self.stemmer = pages, list(pages), Stemmer.Stemmer("english")
        self.ranker = bm25s.BM25()
        texts = [f"{name.replace('_', ' ')}\n{text}" for (name, _), text in pages.items()]
        self.ranker.index(self.tokens(texts), show_progress=False)

    def tokens(self, texts):
        options = {"stemmer": self.stemmer, "return_ids": False, "show_progress": False}
        return bm25s.tokenize(texts, stopwords="en", **options)

    def search(self, query, width):
        [asked], blocks = self.tokens([query]), []
        for position in (-self.ranker.get_scores(asked)).argsort()[:5]:
            name, page = self.places[position]
            text = self.pages[name, page]
            windows = [text[start : start + width] for start in range(0, len(text) + 1, width // 4)]
            held = [len(set(asked) & set(each)) for each in self.tokens(windows)]
            best = windows[held.index(max(held))]
            blocks.append(f"<document id={json.dumps(name)} page={page}>\n{best}\n</document>")
        return "\n".join(blocks)


def findable(question, labelled_text):
    """What the labelled pages hold of the answer: all of it, or else its telling figures."""
    answer = question.answers[0]
    if is_yes_or_no(answer) or len(answer) < 3:
        return []
    if holds(labelled_text, answer):
        return [answer]
    figures = {word for word in words(answer) if re.fullmatch(r"(?!(19|20)\d\d$)[\d.]{3,}", word)}
    return [each for each in figures - set(words(question.text)) if holds(labelled_text, each)]


def measure(questions, pages, search, view):
    lengths, with_view, shown, named, answered = [], [], [], [], []
    for question in questions:
        result = search(question.text)
        labelled = set(map(tuple, question.pages))
        places = [((json.loads(d), int(p)), bool(full)) for d, p, full in PLACE.findall(result)]
        found = [place for place, _ in places if place in labelled]
        shown.append(any(full and place in labelled for place, full in places))
        named.append(bool(found))
        enough = shown[-1]
        if facts := findable(question, "\n".join(pages.get(each, "") for each in labelled)):
            text = re.sub(r"<document .*|… .*start=\d+|\[c\d\w{6}\]", "", result)
            answered.append(enough := all(holds(text, fact) for fact in facts))
        lengths.append(len(result))
        with_view.append(len(result) + (len(view(*found[0])) if found and not enough else 0))
    percentages = [round(100 * mean(each), 1) for each in (shown, named, answered)]
    return [round(mean(lengths)), *percentages, round(mean(with_view))], len(answered)


def measure_set(dataset, index):
    """The rows of one set, and how many of its questions have an answer that can be found."""
    pages = {}
    for info in index.documents():
        parsed = index.document(info.id).parsed
        pages |= {(info.id, n): parsed.text[a:b] for n, (a, b) in enumerate(parsed.pages, 1)}
    tools, bm25 = {tool.name: tool for tool in create_tools(index)}, PageBM25(pages)

    def our_view(document, page):
        return tools["view_page"].invoke({"document": document, "page": page})

    arms = {
        "`search_pages`": (tools["search_pages"].invoke, our_view),
        "`search_evidence`": (tools["search_evidence"].invoke, our_view),
        "BM25, 5 × 1,200": (lambda query: bm25.search(query, 1200), lambda *place: pages[place]),
        "BM25, 5 × 400": (lambda query: bm25.search(query, 400), lambda *place: pages[place]),
    }
    questions = [each for each in dataset.questions if each.pages and each.answers]
    rows = []
    for name, arm in arms.items():
        figures, count = measure(questions, pages, *arm)
        rows.append([dataset.name, name, *figures])
        print(*rows[-1], sep="\t", flush=True)
    return rows, f"{count} of {len(questions)} in {dataset.name}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="for the indexes; one that is there is reused")
    parser.add_argument("--preset", default="cpu")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--save", action="store_true", help="write evals/results/tool-reading.json")
    arguments = parser.parse_args()
    print(*COLUMNS, sep="\t")
    rows, counts = [], []
    for name in arguments.sets:
        dataset = load_dataset(arguments.data / name)
        path = arguments.work / f"{name}-{arguments.preset}.index"
        with Index(path, preset=arguments.preset) as index:
            if not index.documents():
                dataset.add_to(index, pages=True)
            more, count = measure_set(dataset, index)
        rows += more
        counts.append(count)
    if arguments.save:
        table = {
            "title": "What one search shows a model",
            "method": METHOD.format(preset=arguments.preset, counts="; ".join(counts)),
            "command": f"python evals/tool_reading.py DATA WORK --preset {arguments.preset} --save",
            "columns": COLUMNS,
            "rows": rows,
        }
        out = Path(__file__).with_name("results") / "tool-reading.json"
        out.write_text(json.dumps(table, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
