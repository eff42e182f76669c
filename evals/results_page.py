"""Writes docs/results.md, and the README's table, from the tables saved in evals/results/.

    python evals/results_page.py

Run it after any benchmark that saves a table. A table has a `title`, a `method` in Markdown, a
`command`, `columns` and `rows`.
"""

import json
import re
from fnmatch import fnmatch
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Each part of the page, with patterns for the names of its tables, in order.
PARTS = {
    "Search quality": [
        "evidence",
        "styles*",
        "weak",
        "across*",
        "pages",
        "pictures",
        "page-*",
        "ranker-*",
    ],
    "Agents": ["claim-*", "tool-*", "agent*", "browsecomp-*"],
    "Reading files": ["reader-agreement", "pdf-*", "ocr*", "limits"],
    "Speed and size": [
        *("speed-ask*", "speed-text*", "speed-pdfs*", "speed-query*", "speed-claims*"),
        *("speed-picture*", "speed-edit*", "speed-*", "filters", "qdrant-*"),
    ],
    "Training": ["training-*"],
    "Coverage": ["coverage"],
}
OPENING = """\
<!-- Written by `python evals/results_page.py` from evals/results/. Do not edit. -->
# Results

Every measured figure stands here once, with its method and the command that measures it. In the
commands, `DATA` is a folder of [labelled sets](evaluation.md), which are not part of the
repository, and `WORK` is a folder for whatever is slow to build."""
# The rows that the README shows, and what it calls them.
EVIDENCE_ROWS = {
    "Mean of those eight": "Everyday documents (mean of eight sets)",
    "context12": "Near-identical documents (context12, synthetic)",
    "contractnli": "Contracts (ContractNLI)",
    "qasper": "Papers (QASPER)",
    "covid-qa-untitled": "Questions that name no document (COVID-QA)",
    "hotpotqa": "Two-hop questions (HotpotQA)",
    "aws-docs": "Manuals (AWS documentation)",
    "qmsum-committees": "Meetings (QMSum)",
    "privacyqa": "Privacy policies (PrivacyQA)",
}
PAGE_ROWS = {
    "financebench": "Filings (FinanceBench)",
    "mmlongbench-doc": "Reports and slides (MMLongBench-Doc)",
    "mmlongbench-doc-untitled": "The same, when the question does not name the document",
}
HEADLINE = re.compile(r"(?<=<!-- results -->\n).*?(?=<!-- /results -->)", re.S)


def load_tables():
    paths = sorted((ROOT / "evals" / "results").glob("*.json"), key=lambda path: path.stem)
    return {path.stem: json.loads(path.read_text("utf-8")) for path in paths}


def markdown_table(columns, rows):
    def line(cells):
        texts = (f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in cells)
        return "| " + " | ".join(text.replace("|", r"\|") for text in texts) + " |"

    return "\n".join([line(columns), "|---" * len(columns) + "|", *map(line, rows)])


def section(table):
    """The method's first paragraph says how to read the table, so it comes before it."""
    opening, *details = table["method"].strip().split("\n\n")
    blocks = [f"### {table['title']}", opening]
    if table.get("rows"):
        blocks.append(markdown_table(table["columns"], table["rows"]))
    blocks += details
    if table.get("command"):
        blocks.append(f"```sh\n{table['command']}\n```")
    return "\n\n".join(blocks)


def link(title):
    anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
    return f"[{title}](#{anchor})"


def results_page(tables):
    left = dict(tables)
    contents, body = [], []
    for part, patterns in PARTS.items():
        chosen = [left.pop(name) for each in patterns for name in [*left] if fnmatch(name, each)]
        contents.append(f"- **{part}:** " + " · ".join(link(table["title"]) for table in chosen))
        body += [f"## {part}", *map(section, chosen)]
    if left:
        raise SystemExit(f"PARTS gives no place to {', '.join(left)}.")
    return "\n\n".join([OPENING, "\n".join(contents), *body]) + "\n"


def scores(table, baseline, ours):
    """For each set, the baseline's figure and ours."""
    at = table["columns"].index
    return {row[0]: (row[at(baseline)], row[at(ours)]) for row in table["rows"]}


def headline(tables):
    """The chosen rows, and any other set on which the baseline is ahead."""
    rows = []
    for measure, labels, sets in (
        ("Sufficient", EVIDENCE_ROWS, scores(tables["evidence"], "Chunk recipe", "agentkit")),
        ("Page recall@10", PAGE_ROWS, scores(tables["pages"], "BM25", "hybrid")),
    ):
        lost = {
            name: f"`{name}`"
            for name, (baseline, ours) in sets.items()
            if name not in labels and baseline != "" and baseline > ours
        }
        for name, label in (labels | lost).items():
            rows.append([label, measure, *(f"{figure:.0f}" for figure in sets[name])])
    return markdown_table(["Documents", "Measure", "Baseline", "agentkit"], rows) + "\n"


def written_files():
    """What each file should hold."""
    tables, readme = load_tables(), ROOT / "README.md"
    return {
        ROOT / "docs" / "results.md": results_page(tables),
        readme: HEADLINE.sub(lambda _: headline(tables), readme.read_text("utf-8")),
    }


if __name__ == "__main__":
    for path, text in written_files().items():
        path.write_text(text, encoding="utf-8", newline="\n")
