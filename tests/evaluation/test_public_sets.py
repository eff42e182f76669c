"""Invented rows in each benchmark's published layout."""

import io
import json

import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image

from agentkit import Index
from agentkit.errors import UsageError
from agentkit.evaluation import evaluate_retrieval, load_dataset
from agentkit.evaluation.baselines import BaselineRecipe, Baselines
from agentkit.evaluation.chunks import by_sentence
from agentkit.evaluation.labels import Page
from agentkit.sources import render_pages

CORPUS = [
    {"_id": "Ada Quill", "title": "", "text": "Ada likes otters and kites."},
    {"_id": "Bo Reed", "title": "Bo", "text": "Bo likes kites."},
    {"_id": "7", "title": "", "text": "Cy likes tea."},
]
QUERIES = [{"_id": "q1", "text": "Who likes otters?"}, {"_id": "q2", "text": "Who likes tea?"}]


def write(file, rows):
    file.parent.mkdir(exist_ok=True, parents=True)
    if file.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file)
    else:
        file.write_text("\n".join(map(json.dumps, rows)))


@pytest.fixture
def index(tmp_path):
    with Index(tmp_path / "index", preset="keyword") as opened:
        yield opened


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_beir_has_splits_and_grades(tmp_path, suffix, index):
    write(tmp_path / "set" / f"corpus{suffix}", CORPUS)
    write(tmp_path / "set" / f"queries{suffix}", QUERIES)
    (tmp_path / "set" / "qrels").mkdir()
    header = "query-id\tcorpus-id\tscore\n"
    (tmp_path / "set/qrels/test.tsv").write_text(
        f"{header}q1\tAda Quill\t1\nq1\tgone\t2\nq1\t7\t0\n"
    )
    (tmp_path / "set/qrels/dev.tsv").write_text(f"{header}q2\t7\t1\n")
    report = evaluate_retrieval(tmp_path / "set", index)
    assert list(report.scores) == ["q1"]
    assert report["DocumentRecall@1"].mean == report["DocumentNDCG@1"].mean == 0.5
    assert "such as 'gone', are missing" in report.notes[0]
    assert load_dataset(tmp_path / "set", split="dev").questions[0].documents == ("7",)
    with pytest.raises(UsageError, match="only test, dev"):
        load_dataset(tmp_path / "set", split="train")


def test_limit_has_ids_with_spaces(tmp_path):
    write(tmp_path / "corpus.jsonl", CORPUS)
    write(tmp_path / "queries.jsonl", [{"_id": "q", "text": "Who likes kites?"}])
    qrels = [{"query-id": "q", "corpus-id": row["_id"], "score": 1} for row in CORPUS[:2]]
    write(tmp_path / "qrels.jsonl", qrels)
    report = evaluate_retrieval(tmp_path, "bm25", ks=[1, 2])
    assert [report[f"DocumentRecall@{k}"].mean for k in (1, 2)] == [0.5, 1]


def test_conteb_ranks_its_own_chunks(tmp_path):
    chunks = {"a_0": "Otters swim. Otters dive.", "b_0": "Kites fly.", "a_1": "Otters eat clams."}
    rows = [{"chunk_id": id_, "chunk": text} for id_, text in chunks.items()]
    write(tmp_path / "documents" / "train-00000-of-00001.parquet", rows)
    queries = [
        {"query": "clams", "chunk_ids": ["a_1"]},
        {"query": "kites", "chunk_ids": ["b_0", "a_0"]},
    ]
    write(tmp_path / "queries" / "train-00000-of-00001.parquet", queries)
    dataset = load_dataset(tmp_path)
    texts = {id_: parsed.text for id_, parsed in dataset.parsed()}
    assert [texts["a"][start:end] for _, start, end in dataset.chunks["a"]] == [
        chunks["a_0"],
        chunks["a_1"],
    ]

    sentences = Baselines(dataset).retriever(BaselineRecipe(split=by_sentence, keywords=True))
    scores = evaluate_retrieval(dataset, sentences).scores
    assert [scores[id_]["ChunkNDCG@10"] for id_ in "01"] == pytest.approx([1, 0.6131], abs=1e-4)


@pytest.fixture
def vidore(tmp_path):
    def page(id_, number, markdown, colour):
        data = io.BytesIO()
        Image.new("RGB", (40, 60), colour).save(data, "PNG")
        return {
            "corpus_id": id_,
            "image": {"bytes": data.getvalue(), "path": None},
            "doc_id": "report",
            "markdown": markdown,
            "page_number_in_doc": number,
        }

    folder = tmp_path / "vidore"
    write(folder / "corpus/test-00000-of-00002.parquet", [page(0, 3, "Wages rose.", "blue")])
    rest = [page(1, 0, "Staff numbers fell.", "red"), page(2, 1, "", "green")]
    write(folder / "corpus/test-00001-of-00002.parquet", rest)
    queries = [(0, "Did wages rise?", "english"), (1, "Salaires ?", "french")]
    rows = [dict(zip(("query_id", "query", "language"), query, strict=True)) for query in queries]
    write(folder / "queries/test-00000-of-00001.parquet", rows)
    qrels = [{"query_id": q, "corpus_id": c, "score": 2 - c} for q in (0, 1) for c in (0, 1)]
    write(folder / "qrels/test-00000-of-00001.parquet", qrels)
    return folder


def test_vidore_counts_pages_from_zero_and_grades_them(vidore, index):
    [question] = load_dataset(vidore).questions
    assert question.pages == (Page("report", 4), Page("report", 1))
    report = evaluate_retrieval(vidore, index)
    assert (report["PageNDCG@1"].mean, report["PageRecall@1"].mean) == (1, 0.5)
    assert load_dataset(vidore, language="French").questions[0].text == "Salaires ?"
    with pytest.raises(UsageError, match="english, french"):
        load_dataset(vidore, language="german")


def test_vidore_pictures_keep_their_page_numbers(vidore, tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    dataset = load_dataset(vidore, images=True)
    document, number = dataset.questions[0].pages[0]
    [image] = render_pages(dataset.source / document, [number])
    assert image.getpixel((5, 5)) == (0, 0, 255)
