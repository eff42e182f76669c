"""What an upgrade does to an index of an earlier release, and what it must not."""

import sqlite3
from contextlib import closing

import pytest
from langchain_core.documents import Document

from agentkit import Index
from agentkit.indexing.source_list import BUCKETS_RECORD
from agentkit.scoring import keywords
from agentkit.sources import file_hash
from agentkit.store.codec import source_key
from agentkit.store.protocol import FORMAT
from tests.store.test_formats import documents, embedded
from tests.support.indexing import contents, paged, word_index, write


def test_only_a_change_raises_the_format(tmp_path):
    def stored():
        with closing(sqlite3.connect(tmp_path / "index.sqlite")) as connection:
            return connection.execute("PRAGMA user_version").fetchone()[0]

    with embedded(1, tmp_path) as index:
        assert index.search("rent") and index.add(documents(), dry_run=True)
        assert stored() == 1
        index.remove("elm.pdf")
        assert stored() == FORMAT


@pytest.mark.parametrize("missed, sample", [(True, None), (False, [7, 3, [1, 2, 3]])])
def test_what_format_2_held_back_is_not_let_in(tmp_path, missed, sample):
    docs = write(tmp_path / "docs", {"menu.txt": "Lunch.", "pay.txt": "The salary is $11."})
    index = Index(tmp_path / "index", preset="keyword")
    index.add(docs)
    index.add(docs / "pay.txt", metadata={"audience": "hr"})
    write(docs, {"copy.txt": "The salary is $9.", "alike.txt": "The salary is $10."})
    key = source_key(str(docs / "pay.txt"), "")
    with index.store.write() as writer:
        options = {"metadata": {"audience": "hr"}, "labelled_at": 1.0, "missed": missed}
        writer.save_record(f"source {key}", options)
        writer.save_record(f"lost {key}", {"texts": {file_hash(docs / "copy.txt"): sample}})
    assert sorted(index.add(docs).failed) == ["alike.txt", "copy.txt"]
    report = index.add(write(docs, {"later.txt": "News."}))
    assert (report.added, sorted(report.failed)) == (["later.txt"], ["alike.txt", "copy.txt"])
    assert index.add(docs, prune=True).added == ["alike.txt"]


def test_labels_hold_in_an_index_that_has_no_list_of_its_sources(tmp_path):
    docs = write(tmp_path / "docs", {"menu.txt": "Lunch.", "hr/pay.txt": "The salary is $9."})
    index = Index(tmp_path / "index", preset="keyword")
    index.add(docs, metadata={"audience": "all"})
    index.add(docs / "hr/pay.txt", prefix="hr/", metadata={"audience": "hr"})
    with index.store.write() as writer:
        writer.save_record(BUCKETS_RECORD, None)
    index.add(docs)
    assert [info.id for info in index.documents(filter={"audience": "hr"})] == ["hr/pay.txt"]


@pytest.mark.parametrize("store", [{}, {"qdrant_url": ":memory:"}])
def test_the_next_add_rebuilds_the_stale_keywords_of_documents(
    tmp_path, monkeypatch, caplog, store
):
    index, fresh = (word_index(None if store else tmp_path / name, **store) for name in "ab")
    given = [*paged("sharp", ["We write C# here."]), Document("We write C here.", id="plain")]
    with monkeypatch.context() as earlier:
        ids = keywords._ids
        earlier.setattr(keywords, "VERSION", "1")
        earlier.setattr(keywords, "_ids", lambda text, pairs: ids(text.replace("#", ""), pairs))
        index.add(given)
    assert "plain" in [hit.document for hit in index.search("C#", mode="keyword")]
    assert caplog.text.count("index.add([])") == 1
    index.add([])
    assert [hit.document for hit in index.search("C#", mode="keyword")] == ["sharp"]
    fresh.add(given)
    assert contents(index) == contents(fresh) and len(index.sentence_encoder.encoded) == 2


@pytest.mark.parametrize("is_added_again", [False, True])
def test_a_search_warns_until_stale_files_are_added_again(
    tmp_path, monkeypatch, caplog, is_added_again
):
    docs = write(tmp_path / "docs", {"a.txt": "We write C# here."})
    with monkeypatch.context() as earlier:
        earlier.setattr(keywords, "VERSION", "1")
        Index(tmp_path / "index", preset="keyword").add(docs)
    index = Index(tmp_path / "index")
    index.add(docs if is_added_again else [Document("Another source.")])
    assert index.search("C#") and index.search("write")
    assert caplog.text.count("earlier release") == (not is_added_again)
