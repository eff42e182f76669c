"""The embedded store under crashes, damage, a full disk and concurrent use."""

import os
import random
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from langchain_core.documents import Document

from agentkit import Index
from agentkit.errors import IndexBusyError, IndexFormatError, ModelError, StoreError
from agentkit.indexing import text_stage
from agentkit.scoring.keywords import terms
from agentkit.scoring.quantization import quantize
from agentkit.store.embedded.database import Database
from agentkit.store.protocol import FORMAT
from tests.support.indexing import WordRows, WordSums, contents, paged, word_index

REPOSITORY = Path(__file__).parents[2]


def leases(count, sentences=200):
    draw = random.Random(0)
    return [
        Document(" ".join(f"Rent is {draw.random()}." for _ in range(sentences)), id=f"{number:02}")
        for number in range(count)
    ]


@pytest.fixture
def path(tmp_path):
    with word_index(tmp_path / "index") as index:
        index.add(paged("a.pdf", ["The roof leaks. Rent is due.", "Two keys."]))
    return tmp_path / "index"


def search_everything(path):
    with word_index(path) as index:
        return index.search("roof rent keys"), index.search_pages("roof rent keys")


@pytest.mark.skipif(sys.platform != "linux", reason="forks after loading torch")
def test_100_kills_lose_nothing_committed_and_resume_to_a_clean_index(tmp_path):
    command = [sys.executable, "-m", "tests.store.kill_writer", str(tmp_path), "100"]
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, cwd=REPOSITORY, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    kills, after_a_commit = map(int, done.stdout.split())
    assert kills >= 100 and after_a_commit > 0


@pytest.mark.parametrize("full", ["database", "vectors"])
def test_a_full_disk_is_named_and_the_run_resumes(tmp_path, monkeypatch, full):
    resource = pytest.importorskip("resource")
    monkeypatch.setattr(text_stage, "ENCODED_BATCH", 1)
    documents, limits = leases(12), resource.getrlimit(resource.RLIMIT_FSIZE)
    index, clean = (word_index(tmp_path / n, sentence_model=WordSums(width=2048)) for n in "ab")
    connect = Database._connect

    def cramped(database, access):
        connection = connect(database, access)
        connection.execute("PRAGMA max_page_count = 30")
        return connection

    with monkeypatch.context() as patch, index:
        if full == "database":
            index.close()
            patch.setattr(Database, "_connect", cramped)
        else:
            resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, limits[1]))
        try:
            with pytest.raises(StoreError, match="free space"):
                index.add(documents)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    index.verify()
    kept = len(index.documents())
    assert 0 < kept < 12
    assert len(index.add(documents).added) == 12 - kept
    clean.add(documents)
    assert contents(index) == contents(clean)


@pytest.mark.parametrize("pattern", ["index.sqlite", "sentences.*.codes", "*.scales", "pages.*"])
@pytest.mark.parametrize("harm", ["truncate", "empty", "alter", "delete"])
def test_a_damaged_file_is_named(path, pattern, harm):
    [file] = path.glob(pattern)
    data = file.read_bytes()
    if harm == "delete":
        file.unlink()
    elif harm == "alter":
        altered = data.replace(b"roof", b"room") if file.suffix == ".sqlite" else data[::-1]
        file.write_bytes(altered)
    else:
        file.write_bytes(data[: len(data) // 2 if harm == "truncate" else 0])
    for use in (search_everything, lambda path: word_index(path).verify()):
        with pytest.raises(IndexFormatError, match=file.name):
            use(path)


def test_no_altered_byte_of_the_database_gives_a_wrong_result(path):
    expected, file = search_everything(path), path / "index.sqlite"
    data, detected = file.read_bytes(), 0
    for place in random.Random(0).sample(np.flatnonzero(np.frombuffer(data, "u1")).tolist(), 150):
        file.write_bytes(data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :])
        try:
            with word_index(path) as index:
                index.verify()
        except IndexFormatError:
            detected += 1
        else:
            assert search_everything(path) == expected, place
    assert detected > 50


def test_eight_readers_never_see_half_a_document(tmp_path):
    def version(number):
        return [Document(f"Version v{number}. " * (5 + number % 7), id=name) for name in "abc"]

    writer = word_index(tmp_path / "index")
    writer.add(version(0), pages=True)
    encoder, done = WordSums(), threading.Event()

    def read(index):
        seen = set()
        while not done.wait(0.02):
            with index.read() as view:
                documents = view.load(["a", "b", "c"])
                [first] = {document.parsed.text.split(". ")[0] for document in documents}
                vector = encoder.encode_queries([first])
                assert all((d.vectors.codes == quantize(vector).codes).all() for d in documents)
                [matches] = view.by_sentence_vectors(vector, 99)
                assert len(matches) == sum(len(d.parsed.sentences) for d in documents)
                assert len(view.by_keywords(terms(first.split()[1])[:1], 9)) == 3
                [pages] = view.by_page_vectors([WordRows().rows(first)], 9, exact=True)
                assert all(page.score > 1.99 for page in pages)
            seen.add(first)
        return seen

    # Half share the writer's object, and half have their own, as another process would.
    indexes = [writer] * 4 + [word_index(tmp_path / "index") for _ in range(4)]
    with ThreadPoolExecutor(8) as pool:
        readers = [pool.submit(read, index) for index in indexes]
        try:
            for number in range(1, 13):
                writer.add(version(number), pages=True)
        finally:
            done.set()
        assert all(len(reader.result()) > 1 for reader in readers)


def test_a_view_outlives_the_compaction_of_its_files(tmp_path):
    index = word_index(tmp_path / "index")
    index.add(leases(4))
    expected = index.document("00").vectors.codes
    with word_index(tmp_path / "index").read() as view:
        index.remove(["00", "01", "02"])
        assert (view.load(["00"])[0].vectors.codes == expected).all()


def test_a_writer_in_another_process_blocks_only_writing_and_leaves_no_lock(path):
    holding = (
        "import sys; from agentkit import Index\n"
        "with Index(sys.argv[1]).store.write(): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    index = word_index(path)
    with subprocess.Popen([sys.executable, "-c", holding, str(path)], **pipes) as other:
        other.stdout.readline()
        with pytest.raises(IndexBusyError, match="Another writer is updating"):
            index.remove("a.pdf")
        assert index.search("roof")
        other.kill()
    index.remove("a.pdf")


def test_threads_that_share_an_index_take_turns_to_write(tmp_path):
    index = word_index(tmp_path / "index")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(index.add, leases(8, sentences=2)))
    assert len(index.documents()) == 8


def test_space_is_reclaimed_after_deletions(tmp_path):
    documents = leases(20)
    index, small = word_index(tmp_path / "index"), word_index(tmp_path / "small")
    index.add(documents, pages=True)
    small.add(documents[:2], pages=True)
    assert index.info().disk_bytes > 3 * small.info().disk_bytes
    index.remove([document.id for document in documents[2:]])
    assert index.info().disk_bytes < 1.2 * small.info().disk_bytes
    assert contents(index) == contents(small)


def test_an_index_in_a_read_only_folder_can_be_searched(path, monkeypatch):
    expected = search_everything(path)
    before = sorted(path.iterdir())
    # Patched, since permissions do not bind root or work alike on Windows.
    monkeypatch.setattr(os, "access", lambda *arguments: False)
    index = word_index(path)
    with index.read():
        assert index.search("roof rent keys") == expected[0]
        assert sorted(path.iterdir()) == before


def test_a_newer_format_is_refused_untouched(path):
    with closing(sqlite3.connect(path / "index.sqlite")) as connection:
        connection.execute(f"PRAGMA user_version = {FORMAT + 1}")
    before = {file.name: file.read_bytes() for file in path.iterdir()}
    with pytest.raises(IndexFormatError, match="newer release"):
        Index(path)
    assert {file.name: file.read_bytes() for file in path.iterdir()} == before


def test_opening_and_searching_run_no_code_from_the_index(path, tmp_path):
    """Neither through a pickle, nor through the code of a model that the index names."""
    model, ran = path / "model", tmp_path / "ran"
    model.mkdir()
    (model / "code.py").write_text(f"open({str(ran)!r}, 'w')")
    (model / "model.safetensors").write_bytes(b"")
    (model / "config.json").write_text(
        '{"model_type": "own", "auto_map": {"AutoConfig": "code.C", "AutoModel": "code.M"}}'
    )
    unpickled, watching = [], [True]
    sys.addaudithook(
        lambda event, what: watching and event == "pickle.find_class" and unpickled.append(what)
    )
    search_everything(path)
    watching.clear()

    index = Index(path)
    with index.store.write() as writer:
        named = {"sentence_model": str(model)}
        writer.save_record("settings", index.settings.to_record() | named)
    with pytest.raises(ModelError):
        Index(path).search("roof")
    assert not unpickled and not ran.exists()
