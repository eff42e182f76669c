"""Invented data in the official formats of BrowseComp-Plus and MADQA."""

import base64
import io
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle
from threading import Thread

import pyarrow
import pyarrow.parquet
from reportlab.pdfgen.canvas import Canvas
from tokenizers import Tokenizer, models, pre_tokenizers

from agentkit.evaluation.datasets.browsecomp import OFFICIAL_KEY

CORPUS = {
    "11": "The Orin lighthouse was painted vermilion in 1911. " + "Gulls nest there. " * 300,
    "12": "The Orin lighthouse was designed by Ina Voss.",
    "21": "The Brin ferry carries ninety passengers.",
    "31": "Arle market opens on Tuesdays.",
}
# An id, the question, its answer, its evidence documents and its gold documents.
QUERIES = [
    ("1", "What colour was the Orin lighthouse painted?", "vermilion", ["11", "12"], ["11"]),
    ("2", "How many passengers does the Brin ferry carry?", "ninety", ["21"], ["21"]),
]
PDFS = {
    "minutes.pdf": ["The board met in March.", "Ina Voss chairs the board.", "Dues rose to $40."],
    "routes.pdf": ["The ferry calls at Arle.", "The ferry also calls at Brin."],
}
MADQA_DEV = [
    ("d0", "Who chairs the board?", [["Ina Voss"]], [("minutes.pdf", 2)]),
    (
        "d1",
        "Where does the ferry call?",
        [["Arle", "Brin"]],
        [("routes.pdf", 1), ("routes.pdf", 2)],
    ),
]


def with_questions(benchmark, questions, **changes):
    dataset = replace(benchmark.dataset, questions=tuple(questions), **changes)
    return replace(benchmark, dataset=dataset)


def write_parquet(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)


def encrypt(text):
    return base64.b64encode(
        bytes(a ^ b for a, b in zip(text.encode(), cycle(OFFICIAL_KEY)))
    ).decode()


def browsecomp_rows(hide=encrypt):
    def documents(ids):
        return [{"docid": hide(i), "text": hide(CORPUS[i]), "url": hide(f"page/{i}")} for i in ids]

    return [
        {
            "query_id": id_,
            "query": hide(query),
            "answer": hide(answer),
            "evidence_docs": documents(evidence),
            "gold_docs": documents(gold),
            "negative_docs": documents(["31"]),
        }
        for id_, query, answer, evidence, gold in QUERIES
    ]


def write_browsecomp(folder):
    """Both repositories, the corpus in two shards."""
    write_parquet(folder / "browsecomp-plus/data/test-00000-of-00001.parquet", browsecomp_rows())
    rows = [{"docid": docid, "text": text, "url": ""} for docid, text in CORPUS.items()]
    for shard in (0, 1):
        name = f"browsecomp-plus-corpus/data/train-0000{shard}-of-00002.parquet"
        write_parquet(folder / name, rows[shard::2])
    return folder


def write_tokenizer(path):
    """One token for each run of characters between spaces."""
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(path))
    return path


def pdf_bytes(name):
    file = io.BytesIO()
    canvas = Canvas(file, invariant=True)
    for text in PDFS[name]:
        for line, words in enumerate([text, "This page belongs to the harbour office's archive."]):
            canvas.drawString(72, 720 - 40 * line, words)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def write_madqa(folder, *, links=None):
    """The dev and test splits, with `links` or else with the PDFs themselves."""
    rows = [
        {
            "id": id_,
            "question": question,
            "answer_variants": variants,
            "evidence": [{"document": name, "page": page} for name, page in pages],
            "document_category": "Minutes",
            "domain": "Made up",
        }
        for id_, question, variants, pages in MADQA_DEV
    ]
    write_parquet(folder / "data/dev-00000-of-00001.parquet", rows)
    withheld = [{**rows[0], "id": "t0", "answer_variants": [], "evidence": []}]
    write_parquet(folder / "data/test-00000-of-00001.parquet", withheld)
    if links:
        table = [{"document": name, "url": url} for name, url in links.items()]
        write_parquet(folder / "documents/links-00000-of-00001.parquet", table)
    else:
        (folder / "pdfs").mkdir()
        for name in PDFS:
            (folder / "pdfs" / name).write_bytes(pdf_bytes(name))
    return folder


@contextmanager
def pdf_server(faults):
    """Serves the invented PDFs, each after the faults that are listed for it."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.lstrip("/")
            asked.append(name)
            fault = faults[name].pop(0) if faults.get(name) else None
            body = b"<html>Sign in</html>" if fault == "html" else pdf_bytes(name)
            self.send_response(fault if isinstance(fault, int) else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:100] if fault == "cut" else body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield {n: f"http://127.0.0.1:{server.server_port}/{n}" for n in PDFS}, asked
        finally:
            server.shutdown()
