"""Measures what each kind of filter costs on both stores, at two sizes.

    python evals/filter_cost.py [DOCUMENTS]

Run it from the repository's root: the Qdrant server is the tests' own, on loopback.
"""

import json
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

from langchain_core.documents import Document

sys.path.insert(0, ".")

from agentkit import Index
from agentkit.results.filter import Filter
from tests.support.qdrant_server import serving

FILTERS = {
    "Equality and negation": {"customer": {"$ne": "c7"}},
    "Has any document pages? (each `Agent.ask`)": {"file:paged": True},
    "A range within one customer": {"customer": "c7", "day": {"$gte": "2021-03-15"}},
    "A range over all": {"day": {"$gte": "2021-03-15"}},
    "Then a prefix over all": {"document": {"$prefix": "12"}},
}
METHOD = (
    "Generated one-line documents of 100 customers over ten years. Each row counts the documents "
    "that pass, for the first time since the index changed. Times are CPU time of the calling "
    "thread, so Qdrant's leave out the server, which is Qdrant Edge on loopback. The last column "
    "is the size of the count request, whose filter every later search repeats."
)


def documents(count):
    for number in range(count):
        own = {"customer": f"c{number % 100}", "day": date(2016, 1, 1) + timedelta(number % 3653)}
        yield Document("Rent is due.", id=str(number), metadata=own)


def counted(index, only):
    began = time.thread_time()
    with index.store.read(Filter.parse(only)) as view:
        return view.document_count(), round(1000 * (time.thread_time() - began))


def rows(count):
    with tempfile.TemporaryDirectory() as folder, serving() as server:
        local, remote = Index(folder, preset="keyword"), Index(qdrant_url=server.url)
        local.add(documents(count), progress=False)
        local.copy_to(remote, progress=False)
        for name, only in FILTERS.items():
            server.requests.clear()
            (here, local_time), (there, remote_time) = counted(local, only), counted(remote, only)
            assert here == there
            yield [
                count,
                name,
                local_time,
                remote_time,
                len(server.requests),
                server.requests[-1].size,
            ]
        local.close()


def main():
    largest = int(sys.argv[1]) if sys.argv[1:] else 50_000
    table = {
        "title": "The cost of filters",
        "method": METHOD,
        "command": f"python evals/filter_cost.py {largest}",
        "columns": ["Documents", "Filter", "Embedded, ms", "Qdrant, ms", "Requests", "Bytes"],
        "rows": [*rows(largest // 10), *rows(largest)],
    }
    print(*table["rows"], sep="\n")
    (Path(__file__).parent / "results/filters.json").write_text(json.dumps(table, indent=1) + "\n")


if __name__ == "__main__":
    main()
