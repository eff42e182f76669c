"""Search time and page recall in a library of 50,000 pages, grown from FinanceBench's.

    python evals/long_documents.py DATA WORK

Each further filing is a real one under another company's name, so most of its words are a rival's.
"""

import argparse
import re
import statistics
import time
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

import numpy as np
from evidence_sets import open_index, questions_of, save_table
from fit_ranker import fold_of

from agentkit.evaluation import metrics
from agentkit.index import Index
from agentkit.scoring.keywords import TermTable
from agentkit.store.protocol import TEXT, StoredDocument

FILINGS = 552
LETTERS = np.array(list("abcdefghijklmnopqrstuvwxyz"))


def filings(real):
    """The real filings, then copies in which the company's name is another of the same length."""
    for copy in count():
        for stored in real:
            name, parsed = stored.info.id, stored.parsed
            if copy:
                company = name.partition("_")[0]
                random = np.random.default_rng([copy, *company.encode()])
                other = "".join(random.choice(LETTERS, len(company))).title()
                written = re.compile(" ?".join(company), re.IGNORECASE)

                def rename(text, other=other, written=written):
                    return written.sub(lambda found: other.ljust(len(found[0]), "x"), text)

                name = rename(name)
                parsed = replace(parsed, text=rename(parsed.text), title=rename(parsed.title))
            stages = {TEXT: stored.info.stages[TEXT]}
            info = replace(stored.info, id=name, title=parsed.title, path=None, stages=stages)
            yield StoredDocument(info, parsed, TermTable.build(parsed, name), None)


def grow(data, work):
    index = Index(work / "filings-keyword.index", preset="keyword")
    if len(index.documents()) < FILINGS:
        source = open_index(data, work, "financebench")
        real = [source.document(info.id) for info in source.documents()]
        with index.store.write() as writer:
            for stored in islice(filings(real), FILINGS):
                writer.put([stored])
            writer.optimize()
    return index


def timed(search, questions):
    """The median and the longest time in milliseconds, and the results."""
    times, found = [], []
    for question in questions:
        began = time.perf_counter()
        found.append(search(question.text))
        times.append(1000 * (time.perf_counter() - began))
    return [round(statistics.median(times)), round(max(times))], found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    options = parser.parse_args()
    grow(options.data, options.work).close()
    questions = questions_of(options.data, options.work, "financebench")
    rows = []
    for name, method in (("Evidence", "search"), ("Pages", "search_pages")):
        # Opened anew, so that no document has been read before.
        with Index(
            options.work / "filings-keyword.index",
            ranker=options.work / f"ranker-without-{fold_of('financebench')}.json",
        ) as index:
            search, pages = getattr(index, method), index.info().pages
            search("warm up")
            times, found = timed(lambda text, search=search: search(text, k=10), questions)
        pairs = list(zip(questions, found, strict=True))
        recall = statistics.fmean(
            metrics.recall_at(dict.fromkeys(q.pages, 1), [(h.document, h.page) for h in hits], 10)
            for q, hits in pairs
        )
        right = statistics.fmean(hits[0].document in q.documents for q, hits in pairs)
        rows.append([name, *times, round(100 * recall, 1), round(100 * right, 1)])
        print(rows[-1], flush=True)
    save_table(
        "speed-long-documents",
        title="A library of long filings",
        method=f"{FILINGS} filings of {pages:,} pages, grown from FinanceBench's 24 by renaming "
        f"their companies, with the `keyword` preset. Each of {len(questions)} questions is asked "
        "once with k=10, of a newly opened index, under the ranker fitted without FinanceBench. "
        "The rule that prefers a document named for the asked company and year was set with these "
        "questions in view.",
        command="python evals/fit_ranker.py DATA WORK --measure && "
        "python evals/long_documents.py DATA WORK",
        columns=[
            "Search",
            "Median, ms",
            "Longest, ms",
            "Page recall@10",
            "First in the right file",
        ],
        rows=rows,
    )


if __name__ == "__main__":
    main()
