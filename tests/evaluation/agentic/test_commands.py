import json
import runpy
import shlex
from datetime import date
from pathlib import Path

import openpyxl
import pytest

from tests.support.chat_server import chat_server


@pytest.mark.parametrize(("command", "figure"), [("browsecomp", "Recall"), ("madqa", "Page F1")])
def test_the_demo_needs_no_data_and_no_model(cli, command, figure):
    outcome = cli("eval", command, "--demo", "--sample", "4")
    assert outcome.status == 0, outcome.err
    [line] = [line for line in outcome.out.splitlines() if line.startswith(figure)]
    assert "n/a" not in line


def test_index_run_and_score_are_separate_steps(cli, browsecomp_copy, tmp_path):
    command = [
        "eval",
        "browsecomp",
        browsecomp_copy,
        "--preset",
        "keyword",
        "--out",
        tmp_path / "r",
    ]
    assert "Index the documents first" in cli(*command, "--step", "run").err
    outcomes = [cli(*command, "--step", "index", "--json")]
    assert outcomes[0].json()["runs"] == []
    outcomes.append(cli(*command, "--step", "run"))
    assert not (tmp_path / "r/summary.json").exists()
    outcomes.append(cli("eval", "score", tmp_path / "r", "--json"))
    assert outcomes[-1].json()["metrics"]["recall"]["mean"] >= 0.75
    assert not any("Orin" in outcome.out + outcome.err for outcome in outcomes)


def test_a_split_with_withheld_answers_gives_predictions_and_no_accuracy(
    cli, madqa, madqa_copy, tmp_path
):
    options = ["--split", "test", "--index", madqa[1].path, "--out", tmp_path / "r", "--json"]
    outcome = cli("eval", "madqa", madqa_copy, *options)
    assert outcome.json()["metrics"]["judged_accuracy"] is None
    prediction = json.loads((tmp_path / "r/official/predictions.jsonl").read_text())
    assert prediction["citations"] == [{"file": "minutes.pdf", "page": 2}]


def test_a_team_compares_its_own_retriever_on_its_own_questions(cli, leases, tmp_path):
    questions = tmp_path / "ours.csv"
    questions.write_text(
        "Question;Answer;File\nWhen does the lease at 5 Park Avenue end?;30 June 2027;lease-03\n"
    )
    (tmp_path / "mine.py").write_text(
        "from langchain_core.runnables import RunnableLambda\n"
        "def build(documents):\n"
        "    print('building')\n"
        "    return RunnableLambda(lambda query: documents[:1])\n"
    )
    outcome = cli(
        *("eval", "compare", questions, "--corpus", leases, "--preset", "keyword", "--json"),
        *("--retriever", "agentkit", "--retriever", f"{tmp_path / 'mine.py'}:build"),
        *("--html", tmp_path / "report.html"),
    )
    [difference] = outcome.json()["differences"].values()
    assert difference["recall"]["mean"] == 1
    assert "Park Avenue" in (tmp_path / "report.html").read_text(encoding="utf-8")
    folders = [run["run"] for run in outcome.json()["runs"].values()]
    assert cli("eval", "compare", *folders, "--json").json() == outcome.json()
    assert "keep their own settings" in cli("eval", "compare", *folders, "-k", "3").err


def test_a_workbook_is_read_as_it_shows_and_blames_the_right_stage(cli, leases, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Question", "Correct answer", "File"])
    book.active.append(["When does the lease at 5 Park Avenue end?", date(2027, 6, 30), "lease-03"])
    book.active.append(["What is the rent at 5 Park Avenue in 2025?", 4200, "lease-03"])
    book.save(tmp_path / "ours.xlsx")
    options = ["--corpus", leases, "--preset", "keyword", "-k", "1", "--json"]
    runs = cli("eval", "compare", tmp_path / "ours.xlsx", *options).json()["runs"]
    assert runs["agentkit"]["metrics"]["accuracy"]["mean"] == 1
    # BM25 finds the paragraph with the address.
    assert runs["bm25"]["causes"] == {"wrong page": 2}


def test_a_model_that_compares_retrievers_is_shown_what_they_found(cli):
    with chat_server(*[("search_evidence", {"query": "ship"}), "Not found."] * 2) as server:
        options = ["--model", "m", "--base-url", server.url, "--json"]
        runs = cli("eval", "compare", "--demo", "--sample", "1", *options).json()["runs"]
    assert [run["setup"]["agent"]["tools"] for run in runs.values()] == ["evidence"] * 2


@pytest.mark.parametrize("step", ["index", "run", "score"])
@pytest.mark.parametrize("style", ["browsecomp", "madqa"])
def test_the_recipes_for_perplexitys_experiments_parse(
    cli, style, step, tmp_path, monkeypatch, capsys
):
    script = Path(__file__).parents[3] / "evals" / "perplexity_experiments.py"
    monkeypatch.setattr("sys.argv", ["", style, step, str(tmp_path), "--print"])
    assert runpy.run_path(str(script))["main"]() == 0
    _, *arguments = shlex.split(capsys.readouterr().err)
    # Data is looked for only once every option has been accepted.
    if step == "score":
        assert "is not a run" in cli(*arguments).err
    else:
        assert "no file or folder" in cli(*arguments, tmp_path / "absent").err


def test_a_comparisons_folder_can_be_compared_again(cli, tmp_path):
    first = cli("eval", "compare", "--demo", "--sample", "2", "--out", tmp_path / "both")
    assert cli("eval", "compare", tmp_path / "both").out == first.out != ""
    assert ") *" not in first.out


def test_a_report_is_not_written_among_the_documents(cli, madqa_copy):
    outcome = cli("eval", "compare", madqa_copy, "--html", madqa_copy / "pdfs" / "report.html")
    assert "among the documents" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compare", "try --demo"),
        ("compare --demo --retriever bm25", "two or more"),
        ("browsecomp --demo --retriever bm52", "no retriever 'bm52'"),
        ("browsecomp --demo --tools pages", "official or evidence"),
        ("browsecomp --demo --get-document", "needs a model"),
        ("browsecomp --demo --mode dense", "needs a model"),
        ("madqa --demo --retriever maxsim", "official tools"),
        ("madqa no-such-folder", "no file or folder"),
        ("madqa --demo --judge gpt-5", "needs a provider"),
        ("score .", "is not a run"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(cli, arguments, message):
    outcome = cli("eval", *arguments.split())
    assert outcome.status and message in outcome.err.splitlines()[-1]
