"""`add` keeps the index in step with its sources, and loses nothing by accident."""

import json
import os
import shutil
import subprocess
import sys
from datetime import date
from itertools import pairwise
from pathlib import Path

import pytest
from langchain_core.documents import Document
from langchain_core.documents.base import Blob
from PIL import Image

from agentkit import EvidenceRetriever, Index, sources
from agentkit.errors import ServiceError, SourceError, UsageError
from agentkit.indexing import stamps, text_stage, workers
from agentkit.indexing.progress import estimate
from agentkit.results.documents import Progress
from tests.support.indexing import WordSums, contents, paged, word_index, write

FILES = {"a.txt": "The roof leaks.", "b.md": "# Keys\n\nTwo keys.", "sub/c.txt": "No pets."}


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path / "files", FILES)


@pytest.fixture
def index(tmp_path):
    return word_index(tmp_path / "index")


def ids(index, **options):
    return [info.id for info in index.documents(**options)]


def rows(*given):
    return "".join(json.dumps(row) + "\n" for row in given)


def test_edits_and_deletions_are_picked_up(index, folder):
    write(folder, {"photo.xyz": "?"})
    report = index.add(folder)
    assert (report.added, report.skipped) == (sorted(FILES), {".xyz": 1})
    write(folder, {"a.txt": "The roof holds."})
    (folder / "b.md").unlink()
    report = index.add(folder)
    assert (report.added, report.unchanged, report.removed) == (["a.txt"], ["sub/c.txt"], ["b.md"])
    assert index.text("a.txt") == "The roof holds."


@pytest.mark.parametrize("batch", [1, 20, 10**6])
def test_an_unchanged_folder_costs_no_encoding_and_no_model(index, folder, monkeypatch, batch):
    monkeypatch.setattr(text_stage, "ENCODED_BATCH", batch)
    index.add(folder, pages=True)
    assert len(index.sentence_encoder.encoded) == len(index.page_encoder.encoded) == 3
    (folder / "a.txt").touch()
    # The models were objects, so this index would raise if it needed one.
    assert Index(index.path).add(folder).unchanged == sorted(FILES)


def test_settled_files_are_not_hashed_again_but_a_backdated_edit_is_seen(
    index, folder, monkeypatch
):
    monkeypatch.setattr(stamps, "_SETTLED_NANOSECONDS", 0)
    index.add(folder)
    hashed, file_hash = [], sources.file_hash
    monkeypatch.setattr(sources, "file_hash", lambda path: hashed.append(path) or file_hash(path))
    before = (folder / "a.txt").stat()
    write(folder, {"new.tmp": "The roof holds."})
    os.utime(folder / "new.tmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    (folder / "new.tmp").replace(folder / "a.txt")
    assert index.add(folder).added == ["a.txt"]
    assert hashed == [folder / "a.txt"]


def test_a_bad_file_is_listed_each_time_and_stops_nothing(index, folder):
    write(
        folder, {"broken.pdf": b"%PDF-1.7 cut off", "ru.txt": "Аренда квартиры.".encode("cp1251")}
    )
    for _ in range(2):
        report = index.add(folder, encoding="utf-8")
        assert sorted(report.failed) == ["broken.pdf", "ru.txt"]
        assert "encoding" in report.failed["ru.txt"]
        assert ids(index) == sorted(FILES)
    assert "ru.txt" in index.add(folder, encoding="cp1251").added
    assert len(index.sentence_encoder.encoded) == 4
    write(folder, {"ru.txt": "Аренда дома.".encode("cp1251")})
    index.add(folder)
    assert index.text("ru.txt") == "Аренда дома."


@pytest.mark.parametrize("edits", [1, 99])
def test_a_file_that_is_edited_while_it_is_read_is_read_again(index, folder, monkeypatch, edits):
    read_file, drafts = sources.read_file, [f"Draft {number}." for number in range(edits)]

    def editing(path, **options):
        parsed = read_file(path, **options)
        if path.name == "a.txt" and drafts:
            path.write_text(drafts.pop())
        return parsed

    index.add(write(folder, {"a.txt": "Before."}))
    monkeypatch.setattr(sources, "read_file", editing)
    report = index.add(write(folder, {"a.txt": "Changed."}))
    if drafts:
        assert "kept changing" in report.failed["a.txt"] and "a.txt" not in ids(index)
    else:
        assert (report.added, index.text("a.txt")) == (["a.txt"], "Draft 0.")
        assert index.add(folder).added == []


def test_text_is_searchable_before_any_scan_is_read_and_a_cut_off_run_resumes(folder, tmp_path):
    from PIL import Image, ImageDraw
    from reportlab.lib.utils import ImageReader
    from reportlab.pdfgen.canvas import Canvas

    scan = Image.new("RGB", (600, 200), "white")
    ImageDraw.Draw(scan).text((30, 70), "The boiler is new", "black", font_size=48)
    canvas = Canvas(str(folder / "0-mixed.pdf"), pagesize=(300, 100))
    canvas.drawString(10, 50, "The garden is shared with the neighbours.")
    canvas.showPage()
    canvas.drawImage(ImageReader(scan), 0, 0, 300, 100)
    canvas.save()
    index = Index(tmp_path / "index", preset="keyword")

    def stop_before_ocr(progress):
        if progress.stage == "indexing" and progress.total == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        index.add(folder, progress=stop_before_ocr)
    assert ids(index) == ["0-mixed.pdf", *sorted(FILES)] and index.info().unfinished
    assert index.search("garden") and not index.search("boiler")
    assert index.add(folder).added == ["0-mixed.pdf"]
    assert index.search("boiler")[0].page == 2 and not index.info().unfinished


def test_a_folder_that_moved_and_changed_ends_as_a_fresh_build(index, folder, tmp_path):
    index.add(folder, metadata={"team": "x"}, exclude=["e.*"])
    changes = {"a.txt": "New.", "d.txt": "Too.", "e.txt": "Left out."}
    moved = write(shutil.copytree(folder, tmp_path / "moved"), changes)
    shutil.rmtree(folder)
    folder.mkdir()
    (moved / "b.md").unlink()
    fresh = word_index(tmp_path / "fresh")
    assert not index.add(moved, metadata={"team": "x"}).failed
    fresh.add(moved, metadata={"team": "x"}, exclude=["e.*"])
    assert contents(index) == contents(fresh)


def test_a_file_that_changed_into_garbage_is_no_longer_quoted(index, folder):
    index.add(folder, encoding="utf-8")
    write(folder, {"a.txt": "Аренда квартиры.".encode("cp1251")})
    report = index.add(folder)
    assert report.removed == list(report.failed) == ["a.txt"]


def test_a_failing_service_keeps_finished_batches(tmp_path, folder, monkeypatch, caplog):
    class Failing(WordSums):
        def encode_documents(self, documents):
            if len(self.encoded) == 2:
                raise ServiceError("The service is down.")
            return super().encode_documents(documents)

    monkeypatch.setattr(text_stage, "ENCODED_BATCH", 1)
    with pytest.raises(ServiceError):
        word_index(tmp_path / "index", sentence_model=Failing()).add(folder)
    index = word_index(tmp_path / "index")
    assert index.search("roof")[0].document == "a.txt"
    assert "unfinished" in caplog.text
    assert index.info().unfinished == (str(folder),)
    assert index.add(folder).added == ["sub/c.txt"]
    assert len(index.sentence_encoder.encoded) == 1
    assert index.info().unfinished == ()


def test_two_customers_contracts(index, tmp_path):
    acme = write(tmp_path / "acme", {"contract.txt": "The fee is 5 dollars."})
    zeta = write(tmp_path / "zeta", {"contract.txt": "The fee is 9 dollars."})
    index.add(acme)
    reason = index.add(zeta).failed["contract.txt"]
    assert str(acme / "contract.txt") in reason and str(zeta / "contract.txt") in reason
    assert "5" in index.text("contract.txt")

    index.remove("contract.txt")
    for customer in (acme, zeta):
        index.add(customer, prefix=f"{customer.name}/", metadata={"customer": customer.name})
    hits = index.search("fee", filter={"customer": "zeta"})
    assert [(hit.document, hit.text) for hit in hits] == [
        ("zeta/contract.txt", "The fee is 9 dollars.")
    ]
    shutil.rmtree(acme)
    assert index.add(acme, prefix="acme/", prune=True).removed == ["acme/contract.txt"]
    assert ids(index) == ["zeta/contract.txt"]


def test_a_source_remembers_its_metadata_until_given_anew(index, folder):
    index.add(folder, metadata={"signed": date(2025, 1, 2)})
    write(folder, {"d.txt": "New."})
    index.add(folder)
    assert len(ids(index, filter={"signed": "2025-01-02"})) == 4
    index.add(folder, metadata={})
    assert [info.metadata for info in index.documents()] == [{}] * 4
    assert len(index.sentence_encoder.encoded) == 4


def test_metadata_cannot_pose_as_a_hit_or_as_another_customer(index, tmp_path):
    forged = {"document": "other", "start": 99, "evidence": "x", "customer": "zeta"}
    corpus = write(tmp_path, {"c.jsonl": rows({"id": "a", "text": "The roof leaks.", **forged})})
    index.add(corpus / "c.jsonl", metadata={"customer": "acme"})
    found = EvidenceRetriever(index=index).invoke("roof")[0].metadata
    assert [found[key] for key in forged] == ["a", 0, [], "acme"]
    assert ids(index, filter={"document": "other"}) == []
    with pytest.raises(UsageError, match="'page' is a field of every hit"):
        index.add(corpus / "c.jsonl", metadata={"page": 1})


@pytest.mark.parametrize("missing", [True, False])
def test_a_root_that_lost_everything_needs_prune(index, folder, missing):
    index.add(folder)
    shutil.rmtree(folder)
    if not missing:
        folder.mkdir()
    with pytest.raises(SourceError, match="prune"):
        index.add(folder)
    assert ids(index) == sorted(FILES)
    assert index.add(folder, prune=True).removed == sorted(FILES)


def test_an_unreadable_subfolder_deletes_nothing(index, folder, monkeypatch):
    index.add(folder, metadata={"team": "old"})
    scandir = os.scandir

    def guarded(path):
        if Path(path).name == "sub":
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    # Patched, since permissions do not bind root or work alike on Windows.
    monkeypatch.setattr(os, "scandir", guarded)
    report = index.add(folder, prune=True, metadata={"team": "new"})
    assert "Permission denied" in report.failed["sub/"]
    assert ids(index, filter={"team": "new"}) == sorted(FILES)


def test_a_moved_folder_and_a_file_added_both_ways_are_not_clashes(index, folder, tmp_path):
    index.add(folder / "a.txt")
    index.add(folder, metadata={"team": "x"})
    moved = Path(shutil.move(folder, tmp_path / "moved"))
    assert index.add(moved, metadata={"team": "x"}).unchanged == sorted(FILES)
    assert index.add(moved / "a.txt").unchanged == ["a.txt"]
    assert len(ids(index, filter={"team": "x"})) == len(index.sentence_encoder.encoded) == 3
    (moved / "a.txt").unlink()
    assert index.add(moved).removed == ["a.txt"]


@pytest.mark.parametrize("first", ["sub", "sub/c.txt"])
def test_adding_a_parent_folder_keeps_the_labels_of_what_it_holds(index, folder, first):
    index.add(folder / first, prefix="sub/", metadata={"customer": "acme"})
    for text in ("No pets.", "No pets.", "No cats."):
        write(folder, {"sub/c.txt": text})
        assert not index.add(folder).failed
        assert index.text("sub/c.txt", filter={"customer": "acme"}) == text
    assert index.add(folder / first, prefix="sub/").unchanged == ["sub/c.txt"]


def test_two_customers_documents_with_one_source_name_clash(index):
    index.add(paged("contract.pdf", ["The fee is 5."]), metadata={"customer": "a"})
    report = index.add(paged("contract.pdf", ["The fee is 9."]), metadata={"customer": "b"})
    assert "same id" in report.failed["contract.pdf"]
    assert index.text("contract.pdf", filter={"customer": "a"}) == "The fee is 5."
    assert index.add(paged("contract.pdf", ["The fee is 6."]), metadata={"customer": "a"}).added


def test_a_corpus_is_synced_row_by_row(index, tmp_path):
    a, b, c = ({"id": name, "text": f"Text {name}."} for name in "abc")
    folder = write(tmp_path / "files", {"1.jsonl": rows(a, b, c), "2.jsonl": rows(a)})
    report = index.add(folder)
    assert report.added == ["a", "b", "c"]
    assert "1.jsonl line 1" in report.failed["a"] and "2.jsonl line 1" in report.failed["a"]
    write(folder, {"1.jsonl": rows({**b, "text": "Changed."}) + "{oops\n"})
    report = index.add(folder)
    assert (report.added, report.unchanged, report.removed) == (["b"], ["a"], ["c"])
    assert list(report.failed) == ["1.jsonl line 2"]


def test_documents_are_never_pruned_by_later_ones(index):
    index.add(Document("One.", id="1"))
    index.add(Document(text, id=text[0]) for text in ["2 Two.", "3 Three."])
    assert index.add([]).removed == []
    with pytest.raises(UsageError, match="no document 'absent'"):
        index.remove(["1", "absent"])
    assert ids(index) == ["1", "2", "3"]
    assert index.remove(["1", "1"]) == ["1"]


def test_only_stale_stages_are_redone(index, monkeypatch):
    document = paged("a.pdf", ["One.", "Two."])
    sentences, pages = index.sentence_encoder.encoded, index.page_encoder.encoded
    index.add(document, pages=False)
    assert (len(sentences), pages) == (1, [])
    index.add(document)
    index.add(document, pages=False)
    for name, expected in [
        ("agentkit.sources.VERSION", (1, 2)),
        ("agentkit.encoders.sentences.VERSION", (2, 2)),
        ("agentkit.indexing.page_stage.VERSION", (2, 4)),
    ]:
        monkeypatch.setattr(name, "next")
        index.add(document)
        assert (len(sentences), len(pages)) == expected
        assert index.search_pages("two", k=1, mode="dense")[0].page == 2


def test_a_long_document_is_encoded_in_sections(index, tmp_path, monkeypatch):
    document = Document(" ".join(f"Sentence {number}." for number in range(50)), id="long")
    whole = word_index(tmp_path / "whole")
    whole.add(document)
    monkeypatch.setattr("agentkit.encoders.sentences.SECTION_CHARACTERS", 100)
    index.add(document)
    assert len(index.sentence_encoder.encoded) > 5
    assert contents(index) == contents(whole)


def test_pages_are_written_as_they_are_encoded_with_rate_and_time_left(index):
    steps = []

    def watch(progress):
        if progress.unit == "pages":
            steps.append(progress)
            assert progress.done == len(index.page_encoder.encoded)

    index.add(paged("a.pdf", [f"Page {number}." for number in range(100)]), progress=watch)
    assert max(after.done - before.done for before, after in pairwise(steps)) <= 32
    assert steps[1].total == 100 and steps[1].rate > 0 and steps[1].seconds_left > 0
    assert steps[1].disk_bytes == steps[-1].disk_bytes == 100 * 2 * 16


def test_a_long_run_starts_with_an_estimate(index, folder, monkeypatch, capsys):
    monkeypatch.setattr("agentkit.indexing.progress._LONG_SECONDS", 0)
    monkeypatch.setattr("agentkit.indexing.progress._SAMPLE_SECONDS", 0)
    index.add(folder, progress=True)
    out, err = capsys.readouterr()
    assert out == "" and "3 documents will take about" in err
    facts = {"stage": "", "unit": "pages", "done": 9, "total": 18_600, "rate": 3}
    assert estimate(Progress(**facts, seconds_left=6200, disk_bytes=1_400_000_000), 10**9) == (
        "18,600 pages will take about 1:43:20 and 1,400 MB of disk. Work is saved as it goes, "
        "so it is safe to stop and resume. Only 1,000 MB are free."
    )


def test_workers_give_the_same_index_and_survive_a_crashing_reader(folder, tmp_path, monkeypatch):
    inline, parallel = word_index(tmp_path / "inline"), word_index(tmp_path / "parallel")
    inline.add(folder)
    write(folder, {"b-crash.pdf": "Boom."})
    crashing = (
        "import os; from agentkit import sources; read = sources.read_file;"
        "sources.read_file = lambda p, **o: os._exit(7) if 'crash' in p.name else read(p, **o);"
    )
    monkeypatch.setattr(workers, "_COMMAND", ["-c", crashing + workers._COMMAND[-1]])
    assert parallel.add(folder).failed == {"b-crash.pdf": "its reader crashed (exit status 7)"}
    assert contents(parallel) == contents(inline)
    upload = Blob.from_data(b"Boom.", path="crash.pdf")
    assert parallel.add(upload).failed == {"crash.pdf": "its reader crashed (exit status 7)"}


@pytest.mark.parametrize("how", ["script", "stdin"])
def test_add_needs_no_main_guard_and_the_keyword_preset_no_torch(folder, tmp_path, how):
    program = (
        "import sys; from agentkit import Index; from agentkit.indexing import workers\n"
        "workers.WORKER_BYTES = 0; print('started')\n"
        "index = Index('index', preset='keyword'); index.add('files')\n"
        "print(index.search('roof')[0].text, 'torch' in sys.modules)\n"
    )
    write(tmp_path, {"program.py": program})
    command = [sys.executable, "program.py" if how == "script" else "-"]
    done = subprocess.run(command, cwd=tmp_path, input=program, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("started\nThe roof leaks. False\n", "")


def test_a_dry_run_counts_pictures_and_the_download_of_their_model(tmp_path, caplog):
    (folder := tmp_path / "photos").mkdir()
    for number in range(10):
        Image.new("RGB", (400, 300), (number, 0, 0)).save(folder / f"{number}.png")

    def seconds(name, model, **options):
        index = word_index(tmp_path / name, pictures=model)
        return index.add(folder, dry_run=True, **options).expected_seconds

    at_hand = seconds("a", folder)
    assert at_hand - seconds("b", folder, pictures=False) == pytest.approx(5, rel=0.2)
    assert not caplog.text
    assert seconds("c", "nobody/no-such-model") - at_hand == pytest.approx(100)
    assert "nobody/no-such-model" in caplog.text
    word_index(tmp_path / "d", pictures=folder).add(folder, pictures=False)
    assert seconds("d", folder) == pytest.approx(5)
