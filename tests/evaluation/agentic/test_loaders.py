import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentkit.errors import SourceError, UsageError
from agentkit.evaluation.agentic import load_benchmark
from agentkit.evaluation.datasets import downloads as pdfs
from agentkit.evaluation.datasets.browsecomp import decrypt
from tests.support import benchmarks as invented
from tests.support.benchmarks import pdf_server


@given(st.text())
def test_decryption_undoes_encryption(text):
    assert decrypt(invented.encrypt(text)) == text


def test_browsecomp_is_read_from_encrypted_parquet(browsecomp_copy):
    benchmark = load_benchmark(browsecomp_copy)
    read = [
        (t.id, t.text, t.answers[0], list(t.documents), list(t.answer_documents))
        for t in benchmark.dataset.questions
    ]
    assert read == invented.QUERIES
    assert {row.id: row.page_content for row in benchmark.documents()} == invented.CORPUS
    assert benchmark.dataset.private


def test_the_official_scripts_decrypted_file_gives_the_same_questions(browsecomp_copy, tmp_path):
    file = tmp_path / "decrypted.jsonl"
    file.write_text("\n".join(map(json.dumps, invented.browsecomp_rows(hide=str))))
    benchmark = load_benchmark(file, corpus=browsecomp_copy)
    assert benchmark.dataset.questions == load_benchmark(browsecomp_copy).dataset.questions
    assert benchmark.dataset.private


def test_a_row_under_another_key_is_named(tmp_path):
    rows = invented.browsecomp_rows()
    rows[1]["query"] = "/////w=="
    invented.write_parquet(tmp_path / "test.parquet", rows)
    with pytest.raises(SourceError, match="row 2 cannot be decrypted"):
        load_benchmark(tmp_path)


@pytest.fixture
def hub_cache(tmp_path, monkeypatch):
    """Puts a folder into an offline hub cache, as the data set of that name."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    def put(repository, folder):
        root = tmp_path / "hub" / f"datasets--{repository.replace('/', '--')}"
        shutil.copytree(folder, root / "snapshots" / ("a" * 40))
        (root / "refs").mkdir()
        (root / "refs" / "main").write_text("a" * 40)

    return put


def test_the_official_data_comes_from_the_hub_by_default(hub_cache, browsecomp_copy, madqa_copy):
    with pytest.raises(SourceError, match=r"OxRML/MADQA cannot be downloaded.*local copy"):
        load_benchmark(style="madqa")
    hub_cache("OxRML/MADQA", madqa_copy)
    for name in ("browsecomp-plus", "browsecomp-plus-corpus"):
        hub_cache(f"Tevatron/{name}", browsecomp_copy / name)
    assert [task.id for task in load_benchmark(style="madqa").dataset.questions] == ["d0", "d1"]
    assert len(list(load_benchmark(style="browsecomp").documents())) == len(invented.CORPUS)


def test_madqa_splits(madqa_copy):
    dev = load_benchmark(madqa_copy).dataset.questions[1]
    assert dev.accepted == (("Arle", "Brin"),)
    assert dev.pages == (("routes.pdf", 1), ("routes.pdf", 2))
    [withheld] = load_benchmark(madqa_copy, split="test").dataset.questions
    assert not (withheld.accepted or withheld.unanswerable)
    with pytest.raises(SourceError, match="no split named 'train'"):
        load_benchmark(madqa_copy, split="train")
    with pytest.raises(UsageError, match="official data of madqa"):
        load_benchmark(madqa_copy, style="browsecomp")


@pytest.fixture
def no_waiting(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)


@pytest.mark.parametrize("faults", [["cut"] * 3, [404], ["html"]])
def test_fetching_resumes_with_only_the_missing_pdf(tmp_path, no_waiting, caplog, faults):
    with pdf_server({"routes.pdf": list(faults)}) as (links, asked):
        benchmark = load_benchmark(invented.write_madqa(tmp_path / "data", links=links))
        assert [file.name for file in benchmark.documents().iterdir()] == ["minutes.pdf"]
        assert "routes.pdf was not fetched" in caplog.text
        asked.clear()
        assert (benchmark.documents() / "routes.pdf").read_bytes() == invented.pdf_bytes(
            "routes.pdf"
        )
        assert asked == ["routes.pdf"]


def test_passing_faults_are_retried(tmp_path, no_waiting):
    with pdf_server({"routes.pdf": [503, "cut"]}) as (links, asked):
        assert pdfs.fetch_pdfs(links, tmp_path) == {}
    assert asked.count("routes.pdf") == 3


def test_a_link_cannot_write_outside_the_folder_or_fill_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(pdfs, "MAX_BYTES", 100)
    with pdf_server({}) as (links, asked):
        names = ["../out.pdf", "..\\out.pdf", "large.pdf"]
        failed = pdfs.fetch_pdfs(dict.fromkeys(names, links["routes.pdf"]), tmp_path / "pdfs")
    assert list(failed) == names
    assert "larger than" in failed["large.pdf"]
    assert len(asked) == 1
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_users_table_tells_unanswerable_from_unlabelled(tmp_path, leases):
    file = tmp_path / "questions.csv"
    file.write_text("question,answer\nWhat is the rent?,4200\nWho is the mayor?,\n")
    assert [t.unanswerable for t in load_benchmark(file, corpus=leases).dataset.questions] == [
        False,
        True,
    ]
    file.write_text("question\nWhat is the rent?\n")
    assert not load_benchmark(file, corpus=leases).dataset.questions[0].unanswerable


def test_a_column_that_may_be_misnamed_is_named(tmp_path, leases, caplog):
    file = tmp_path / "questions.csv"
    file.write_text("Question,Correct answer,Lease\nWhat is the rent?,4200,lease-03\n")
    assert load_benchmark(file, corpus=leases).dataset.questions[0].answers == ("4200",)
    assert "no column named `document`, and these are not read: `lease`" in caplog.text


def test_a_decrypted_file_past_the_size_limits_is_streamed(browsecomp_copy, tmp_path, monkeypatch):
    monkeypatch.setattr("agentkit.evaluation.datasets.tables.WHOLE_BYTES", 100)
    monkeypatch.setattr("agentkit.sources.common.files.MAX_FILE_BYTES", 100)
    file, lines = tmp_path / "decrypted.jsonl", list(map(json.dumps, invented.browsecomp_rows(str)))
    file.write_text("\r\n\r\n".join(lines))
    assert len(load_benchmark(file, corpus=browsecomp_copy).dataset.questions) == 2
    for number in (1, 2):
        file.write_text("\n".join([*lines[: number - 1], lines[1][:-9]]))
        with pytest.raises(SourceError, match=rf"decrypted\.jsonl: line {number} is not JSON"):
            load_benchmark(tmp_path)
