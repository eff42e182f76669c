import json

import pytest
from langchain_core.documents import Document

from agentkit.errors import UsageError
from agentkit.sources import Record, Rejected, read_documents
from agentkit.sources.records import read_corpus
from tests.support.parsing import find


def test_a_corpus_keeps_good_rows_and_explains_bad_ones(tmp_path):
    rows = [
        {"id": 7, "title": "Lease", "text": "One.\r\nTwo\u2028lines.", "year": 2025},
        {"_id": "b", "Text": "Half \ud83d pair.", "metadata": {"team": "x"}},
        {"id": "7", "text": "Again."},
        {"id": "c"},
        {"text": "No id."},
        [],
    ]
    path = tmp_path / "rows.jsonl"
    path.write_text("\n\n".join(map(json.dumps, rows)) + "\n{oops", "utf-16")
    first, second, *rejected = read_corpus(path)
    assert (first.id, first.metadata) == ("7", {"year": 2025})
    assert (first.parse().text, first.parse().title) == (rows[0]["text"], "Lease")
    assert (second.text, second.metadata) == ("Half \ufffd pair.", {"team": "x"})
    assert rejected[0] == Rejected("7", "line 5 repeats the id of line 1")
    assert [row.id for row in rejected[1:]] == ["c", *(f"rows.jsonl line {n}" for n in (9, 11, 12))]


def test_a_row_past_the_limit_fails_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("agentkit.sources.common.decoding.MAX_TEXT_BYTES", 50)
    rows = [{"id": "a", "text": "Long. " * 30}, {"id": "b", "text": "Short."}]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    long, short = read_corpus(tmp_path / "rows.jsonl")
    assert long.id == "rows.jsonl line 1" and "over the limit" in long.reason
    assert (short.text, short.origin) == ("Short.", "line 2")


def test_the_hash_follows_text_and_title():
    contents = [("a", ""), ("b", ""), ("a", "t")]
    hashes = {Record(id="x", origin="", text=text, title=title).hash for text, title in contents}
    assert len(hashes) == 3


def test_documents_of_one_source_become_its_pages():
    [record] = read_documents(
        Document(text, metadata={"source": "a.pdf", "page": page, "team": "x"})
        for text, page in (("Third page.", 2), ("First page.", 0))
    )
    assert (record.id, record.metadata) == ("a.pdf", {"source": "a.pdf", "team": "x"})
    assert find(record.parse(), "Third").page == 3
    assert find(record.parse(), "First").page == 1


def test_a_join_says_what_it_loses():
    def notes(*metadata):
        [record] = read_documents(Document("A.", metadata={"source": "a"} | m) for m in metadata)
        return " ".join(record.parse().notes)

    assert notes({"page": 0}, {"page": 1}) == ""
    assert "differ: customer;" in notes({"customer": "acme"}, {"customer": "zenith"})


def test_document_ids():
    own, clash, hashed = read_documents(
        [
            Document("A.", id="own", metadata={"source": "a.txt"}),
            Document("B.", id="own"),
            Document("C."),
            Document("C."),
        ]
    )
    assert own.id == "own"
    assert clash == Rejected("own", "Document 2 repeats the id of Document 1")
    assert hashed.id == next(read_documents([Document("C.")])).id


def test_anything_else_is_a_usage_error():
    with pytest.raises(UsageError, match="Item 1 is a str"):
        list(read_documents(["text"]))
