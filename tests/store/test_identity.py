"""An index that is deleted, rebuilt or swapped while it is open is never read as it was."""

import shutil
import sqlite3
from contextlib import ExitStack, closing
from pathlib import PureWindowsPath

import pytest
from langchain_core.documents import Document

from agentkit.errors import StoreError
from agentkit.indexing import text_stage
from agentkit.store.embedded.database import file_uri
from tests.support.indexing import word_index


def build(path, customer):
    with word_index(path) as index:
        lease = Document(f"The rent of {customer} is due.", id="lease")
        index.add(lease, metadata={"customer": customer}, pages=True)
    return path


def rebuild(path, other):
    shutil.rmtree(path)
    build(path, "zeta")


def swap(path, other):
    path.rename(path.with_name("retired"))
    other.rename(path)


def copy_over(path, other):
    shutil.copytree(other, path, dirs_exist_ok=True)


@pytest.mark.parametrize("change", [rebuild, swap, copy_over])
def test_the_next_call_reads_and_writes_the_new_index(tmp_path, change):
    other, path = build(tmp_path / "other", "zeta"), build(tmp_path / "index", "acme")
    index = word_index(path)
    with ExitStack() as others:
        for _ in range(3):
            others.enter_context(index.read())
        assert index.search("rent", filter={"customer": "acme"}) and index.search_pages("rent")
    change(path, other)
    assert index.search("rent", filter={"customer": "acme"}) == []
    for search in (index.search, index.search_pages):
        assert search("zeta", mode="dense")[0].text == "The rent of zeta is due."
    index.add(Document("Added later.", id="new"))
    index.close()
    with word_index(path) as reopened:
        assert [info.id for info in reopened.documents()] == ["lease", "new"]
        reopened.verify()


def test_a_backup_that_is_restored_and_then_changed_is_seen(tmp_path):
    path = build(tmp_path / "index", "acme")
    backup = shutil.copytree(path, tmp_path / "backup")
    index = word_index(path)
    index.add(Document("First history.", id="new"))
    assert index.text("new") == "First history."
    with word_index(backup) as restored:
        restored.add(Document("Second history.", id="new"))
    swap(path, backup)
    assert index.search("history", k=1, mode="dense")[0].text == "Second history."


def test_a_deleted_index_raises_and_is_not_half_made_again(tmp_path):
    index = word_index(build(tmp_path / "index", "acme"))
    index.search("rent")
    shutil.rmtree(index.path)
    for call in (lambda: index.search("rent"), lambda: index.add(Document("Lost.", id="new"))):
        with pytest.raises(StoreError, match="deleted or moved"):
            call()
    assert not index.path.exists()
    build(index.path, "zeta")
    assert "zeta" in index.text("lease")


def test_a_writer_whose_index_is_replaced_raises_and_leaves_the_new_one_alone(
    tmp_path, monkeypatch
):
    other, path = build(tmp_path / "other", "zeta"), build(tmp_path / "index", "acme")
    monkeypatch.setattr(text_stage, "ENCODED_BATCH", 1)
    documents = [Document("One.", id="1"), Document("Two.", id="2")]
    with pytest.raises(StoreError, match="replaced while"):
        word_index(path).add(documents, progress=lambda step: step.done and swap(path, other))
    assert [info.id for info in word_index(path).documents()] == ["lease"]


def test_a_share_is_named_as_sqlite_wants_it(tmp_path):
    assert file_uri(PureWindowsPath(r"\\files\team #1\i.db")) == "file:////files/team%20%231/i.db"
    assert file_uri(PureWindowsPath(r"C:\i.db")) == "file:///C:/i.db"
    # Two slashes lead to the root elsewhere, so this has the form of a share on any system.
    shared = PureWindowsPath("/" + (tmp_path / "i.db").as_posix())
    with closing(sqlite3.connect(":memory:", uri=True)) as connection:
        if not tmp_path.drive:
            connection.execute("ATTACH ? AS shared", [file_uri(shared)])
            assert (tmp_path / "i.db").exists()
