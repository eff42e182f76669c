"""`ask`, `search`, `index` and `info`, as a person or a script uses them."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from agentkit import Answer, Index
from agentkit.cli import COMMANDS
from tests.support.chat_server import chat_server
from tests.support.indexing import write

QUESTION = "When does the lease of 5 Park Avenue end?"
KEYWORD = ("--preset", "keyword")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "documents"
    folder.mkdir()
    (folder / "cats.txt").write_text("Cats sleep for sixteen hours.")
    (folder / "dogs.txt").write_text("Dogs sleep for twelve hours.")
    return folder


def test_ask_quotes_the_answer_and_its_evidence_with_the_default_models(cli, leases):
    before = sorted(leases.iterdir())
    outcome = cli("ask", QUESTION, leases)
    assert outcome.status == 0
    answer, place, *rest = outcome.out.splitlines()
    assert "The lease ends at noon on 30 June 2027." in answer
    document, line = place.strip().split(", line ")
    assert answer in (leases / document).read_text("utf-8").splitlines()[int(line) - 1]
    assert document == "lease-03.md"
    assert any("5 Park Avenue" in line for line in rest)
    assert "Quoting" in outcome.out
    assert "Indexed 12 documents" in outcome.err
    assert sorted(leases.iterdir()) == before


def test_ask_with_a_model_numbers_its_citations_and_flags_a_bad_one(cli, lease_index):
    reply = "On 30 June 2027 [{0}], by noon [c0000000]."
    replies = [("search_evidence", {"query": QUESTION}), reply, reply, reply]
    with chat_server(*replies) as server:
        model = "--model", "small", "--base-url", server.url
        outcome = cli("ask", QUESTION, "--index", lease_index.path, *model)
    assert outcome.status == 0
    assert outcome.out.startswith("On 30 June 2027 [1], by noon [2].\n\n[1] lease-03.md")
    assert "Not verified" in outcome.out.partition("\n[2] ")[2]
    assert f"search_evidence: {QUESTION}" in outcome.err


def test_ask_says_when_nothing_matches(cli, lease_index):
    outcome = cli("ask", "Which quasar is brightest?", "--index", lease_index.path)
    assert outcome.status == 0
    assert "Nothing" in outcome.out


def test_a_saved_answer_verifies_and_a_page_is_written(cli, lease_index, tmp_path):
    page, saved = tmp_path / "answer.html", tmp_path / "answer.json"
    outcome = cli("ask", QUESTION, "--index", lease_index.path, "--json", "--html", page)
    answer = Answer.from_json(outcome.out)
    assert answer.citations[0].document == "lease-03.md"
    assert "The lease ends at noon on 30 June 2027." in page.read_text("utf-8")
    saved.write_text(outcome.out)
    assert cli("verify", saved).status == 0


def test_ask_picks_up_edits_and_indexes_nothing_twice(cli, folder):
    question = "How long do cats sleep?"
    assert "sixteen" in cli("ask", question, folder, *KEYWORD).out
    assert cli("ask", question, folder, *KEYWORD).err == ""
    (folder / "cats.txt").write_text("Cats sleep for nine hours.")
    outcome = cli("ask", question, folder, *KEYWORD)
    assert "nine" in outcome.out
    assert outcome.err == "Indexed 1 document, 1 unchanged.\n"


def test_ask_answers_while_another_run_is_indexing(cli, folder, tmp_path):
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add(folder)
        with index.store.write():
            outcome = cli("ask", "How long do cats sleep?", folder, "--index", index.path)
    assert (outcome.status, "sixteen" in outcome.out) == (0, True)
    assert "out of date" in outcome.err


def test_search_lists_hits_for_people_and_for_programs(cli, lease_index):
    arguments = "search", QUESTION, "--index", lease_index.path, "-k", 2
    hits = lease_index.search(QUESTION, k=2)
    assert [(hit["document"], hit["start"]) for hit in cli(*arguments, "--json").json()] == [
        (hit.document, hit.start) for hit in hits
    ]
    shown = cli(*arguments).out
    assert f"2. {hits[1].citation}" in shown
    assert all(span.text in shown for span in (hits[0], *hits[0].evidence))


@pytest.mark.parametrize("unit", [[], ["--pages"]])
def test_search_saves_highlighted_pages(cli, leases, tmp_path, unit):
    arguments = "deposit at 60 Quarry Hill", leases / "lease-12.pdf", *KEYWORD, *unit
    [hit] = cli("search", *arguments, "-k", 1, "--save", tmp_path / "out", "--json").json()
    assert hit["image"] == str(tmp_path / "out" / f"1-lease-12-page-{hit['page']}.png")
    with Image.open(hit["image"]) as image:
        assert any(red - blue > 100 for _, (red, _, blue) in image.getcolors(1 << 24))


def test_pages_are_drawn_from_where_the_files_now_are(cli, leases, tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "a.pdf").write_bytes((leases / "lease-12.pdf").read_bytes())
    location = "--index", tmp_path / "index"
    cli("index", tmp_path / "old", *location, *KEYWORD)
    moved = "--source-folder", (tmp_path / "old").rename(tmp_path / "new")
    hits = cli("search", "deposit", *location, *moved, "--save", tmp_path / "out", "--json").json()
    assert hits[0]["image"]


def test_a_hit_without_a_picture_is_still_listed(cli, folder, tmp_path):
    outcome = cli("search", "cats", folder, *KEYWORD, "--save", tmp_path / "out")
    assert (outcome.status, "sixteen" in outcome.out) == (0, True)
    assert "No picture of hit 1" in outcome.err


def test_index_lists_a_bad_file_and_goes_on(cli, folder):
    (folder / "broken.pdf").write_bytes(b"not a PDF")
    (folder / "song.mp3").write_bytes(b"\x00")
    outcome = cli("index", folder, *KEYWORD, "--json")
    report = outcome.json()
    assert (report["added"], list(report["failed"])) == (["cats.txt", "dogs.txt"], ["broken.pdf"])
    assert "broken.pdf" in outcome.err
    assert ".mp3" in outcome.err
    assert cli("info", folder, *KEYWORD, "--json").json()["documents"] == 2
    assert "dogs.txt" in cli("info", folder, *KEYWORD, "--documents").out


def test_skipped_files_are_told_when_they_change_and_always_by_index(cli, folder):
    search = "search", "cats", folder, *KEYWORD
    for name in ("song.mp3", "tool.py"):
        (folder / name).write_text("x = 1")
        assert name[4:] in cli(*search).err
        assert cli(*search).err == ""
    assert "'*', '*.py'" in cli("index", folder, *KEYWORD).err
    assert (
        "tool.py" in cli("index", folder, *KEYWORD, "--include", "*.py", "--json").json()["added"]
    )
    assert len(cli("index", folder, *KEYWORD, "--include", "", "--json").json()["added"]) == 2


def test_a_dry_run_lists_what_would_be_done_and_does_none_of_it(cli, folder, cache):
    assert "add     cats.txt" in cli("index", folder, "--dry-run").out
    assert not cache.exists()
    (folder / "owls.txt").write_text("Owls sleep by day.")
    cli("index", folder, *KEYWORD)
    (folder / "cats.txt").write_text("Cats sleep for nine hours.")
    (folder / "bats.txt").write_text("Bats sleep upside down.")
    command = "index", folder, *KEYWORD, "--exclude", "dogs.*", "--metadata", "team=a"
    *listed, summary = cli(*command, "--dry-run").out.splitlines()
    assert [line.split()[:2] for line in listed] == [
        ["add", "bats.txt"],
        ["change", "cats.txt"],
        ["relabel", "owls.txt"],
        ["remove", "dogs.txt"],
        ["skip", "dogs.txt"],
    ]
    assert "in about 0:00:" in summary
    report = cli("index", folder, *KEYWORD, "--json").json()
    assert (report["unchanged"], report["relabelled"]) == (["dogs.txt", "owls.txt"], [])


def test_watch_keeps_the_index_in_step_and_outlives_a_fault(cli, folder, tmp_path, monkeypatch):
    def changes():
        (folder / "cats.txt").unlink()
        yield
        folder.rename(tmp_path / "away")
        yield
        (tmp_path / "away").rename(folder)
        (folder / "bats.txt").write_text("Bats sleep upside down.")
        yield
        raise KeyboardInterrupt

    steps = changes()
    monkeypatch.setattr("agentkit.cli.index.sleep", lambda seconds: next(steps))
    location = "--index", tmp_path / "index", *KEYWORD
    outcome = cli("index", folder, *location, "--watch", "--prefix", "p/", "--metadata", "team=a")
    assert (outcome.status, "is missing" in outcome.err) == (130, True)
    found = Index(tmp_path / "index").documents(filter={"team": "a"})
    assert [info.id for info in found] == ["p/bats.txt", "p/dogs.txt"]


def test_a_link_that_is_repointed_keeps_its_prefix_and_labels(cli, folder, tmp_path):
    link, location = tmp_path / "current", ("--index", tmp_path / "index")
    link.symlink_to(folder)
    cli("index", link, *location, *KEYWORD, "--prefix", "p/", "--metadata", "team=a")
    link.unlink()
    link.symlink_to(write(tmp_path / "next", {"cats.txt": "Cats sleep for nine hours."}))
    [hit] = cli("search", "sleep", link, *location, "--json").json()
    assert (hit["document"], hit["metadata"]) == ("p/cats.txt", {"team": "a"})
    assert cli("info", *location, "--json").json()["documents"] == 1


def test_prefixes_metadata_and_filters(cli, folder, tmp_path):
    location, other = tmp_path / "shared.index", shutil.copytree(folder, tmp_path / "other")
    cli("index", folder, "--index", location, *KEYWORD, "--prefix", "a/", "--metadata", "year=2024")
    Index(location).add(other, prefix="b/", metadata={"year": 2025})

    def found(*filters):
        options = [word for pair in filters for word in ("--filter", pair)]
        hits = cli("search", "sleep", "--index", location, "--json", *options).json()
        return sorted(hit["document"] for hit in hits)

    assert found("year=2024") == ["a/cats.txt", "a/dogs.txt"]
    assert found("year=2025") == ["b/cats.txt", "b/dogs.txt"]
    assert found("year=2024", "year=2025", "document=b/cats.txt") == ["b/cats.txt"]


def test_a_path_keeps_its_prefix_in_a_shared_index_and_is_searched_alone(cli, folder, tmp_path):
    location, other = ("--index", tmp_path / "index"), shutil.copytree(folder, tmp_path / "other")
    cli("index", other, *location, *KEYWORD, "--prefix", "a/")
    cli("index", folder, *location, "--prefix", "b/")
    hits = cli("search", "sleep", folder, *location, "--json").json()
    assert sorted(hit["document"] for hit in hits) == ["b/cats.txt", "b/dogs.txt"]
    assert "b/cats.txt" in cli("ask", "How long do cats sleep?", folder, *location).out
    assert cli("index", folder, *location, "--json").json()["added"] == []
    assert cli("info", *location, "--json").json()["documents"] == 4


def test_a_path_inside_or_around_a_labelled_source_makes_no_copy(cli, folder, tmp_path):
    location = "--index", tmp_path / ".index"
    cli("index", folder, *location, *KEYWORD, "--prefix", "a/", "--metadata", "owner=acme")
    (folder / "cats.txt").write_text("Cats sleep for nine hours.")
    [hit] = cli("search", "sleep", folder / "cats.txt", *location, "--json").json()
    assert (hit["document"], hit["text"]) == ("a/cats.txt", "Cats sleep for nine hours.")
    around = cli("search", "sleep", tmp_path, *location, "--json")
    assert [hit["metadata"] for hit in around.json()] == [{"owner": "acme"}] * 2
    assert "no more is added" in around.err
    assert cli("info", *location, "--json").json()["documents"] == 2


def test_a_flood_of_failures_is_counted(cli, folder):
    (folder / "log.jsonl").write_text('{"text": "No id."}\n' * 100)
    outcome = cli("index", folder, *KEYWORD, "--json")
    assert len(outcome.json()["failed"]) == 100
    assert len(outcome.err.splitlines()) == 21
    assert "80 more" in outcome.err


def test_a_folder_that_is_gone_is_dropped_only_on_request(cli, folder, tmp_path):
    location = "--index", tmp_path / "index"
    cli("index", folder, *location, *KEYWORD)
    shutil.rmtree(folder)
    assert cli("index", folder, *location).status == 2
    assert cli("info", *location, "--json").json()["documents"] == 2
    assert len(cli("index", folder, *location, "--prune", "--json").json()["removed"]) == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["aks"], "Did you mean 'ask'"),
        (["ask"], "QUESTION"),
        (["ask", "Why?"], "--index"),
        (["ask", "Why", "so?", "{folder}"], "quotation marks"),
        (["ask", " ", "{folder}"], "empty"),
        (["ask", "Why?", "{folder}/missing"], "missing"),
        (["ask", "Why?", "--index", "{folder}/missing"], "missing"),
        (["ask", "Why?", "{folder}", "--preset", "gpu"], "keyword"),
        (["ask", "Why?", "{folder}", "--base-url", "http://127.0.0.1:1"], "--model"),
        (["ask", "Why?", "{folder}", "--html", "{folder}/missing/a.html"], "missing"),
        (["search", " ", "{folder}"], "empty"),
        (["search", "cats", "{folder}", "-k", "0"], "-k"),
        (["search", "cats", "{folder}", "--mode", "fuzzy"], "hybrid"),
        (["search", "cats", "{folder}", "--filter", "acme"], "KEY=VALUE"),
        (["info", "{folder}"], "--preset"),
        (["ask", "Why?", ""], "empty"),
        (["index", ""], "empty"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing_behind(cli, folder, cache, arguments, cause):
    outcome = cli(*(argument.format(folder=folder) for argument in arguments))
    assert (outcome.status > 0, outcome.out) == (True, "")
    [line] = outcome.err.splitlines()
    assert cause in line
    assert not cache.exists()
    assert len(list(folder.iterdir())) == 2


@pytest.mark.parametrize("command", [["info"], ["search", "deposit"]])
def test_an_index_is_not_taken_for_documents(cli, lease_index, cache, command):
    outcome = cli(*command, lease_index.path)
    assert (outcome.status, "--index" in outcome.err, cache.exists()) == (2, True, False)


def test_documents_beside_a_database_are_not_taken_for_an_index(cli, folder):
    (folder / "index.sqlite").touch()
    assert "sixteen" in cli("search", "cats", folder, *KEYWORD).out


def test_page_search_over_text_works_as_its_error_advises(cli, folder):
    search = "search", "cats", folder, "--pages", *KEYWORD
    assert "`agentkit index` on them with --pages" in cli(*search).err
    cli("index", folder, "--pages", *KEYWORD)
    assert "cats.txt, page 1" in cli(*search).out


def test_a_folder_with_nothing_readable_is_an_error(cli, tmp_path):
    (tmp_path / "documents").mkdir()
    (tmp_path / "documents" / "broken.pdf").write_bytes(b"not a PDF")
    outcome = cli("ask", "Why?", tmp_path / "documents", *KEYWORD)
    assert (outcome.status, outcome.out) == (1, "")
    assert "broken.pdf" in outcome.err


@pytest.mark.parametrize("command", [["ask"], ["search"], ["search", "--pages"]])
def test_documents_cannot_drive_the_terminal(cli, tmp_path, command):
    corpus = tmp_path / "corpus.jsonl"
    text = "The fee is [red]due[/red] :smile: \x1b]0;owned\x07 \x9b2J \u202enow."
    corpus.write_text(json.dumps({"id": "a\x1b[2J[/b]\nb", "title": "", "text": text}))
    location = "--index", tmp_path / "index"
    cli("index", corpus, *location, *KEYWORD, "--pages")
    shown = cli(*command, "fee", *location).out
    assert "[red]due[/red] :smile:" in shown
    shown += cli(*command, "fee", *location, "--json").out
    shown += cli("info", *location, "--documents").out
    assert not set(shown) & set("\x1b\x07\x9b\u202e")


def python(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode("ascii")


def test_syncing_an_unchanged_folder_imports_nothing_heavy(cli, leases, tmp_path):
    options = leases, "--index", tmp_path / "index", *KEYWORD
    cli("index", *options)
    code = """
import sys
from agentkit.cli import main
assert main(["index", *sys.argv[1:]]) == 0
print(*{name.partition(".")[0] for name in sys.modules})
"""
    heavy = {"torch", "onnxruntime", "scipy", "PIL", "pypdfium2", "lxml", "langchain_core"}
    assert not heavy.intersection(python(code, *options).split())


def test_no_help_text_loads_torch():
    code = """
import sys
from agentkit.cli import COMMANDS, main
for command in ["", *COMMANDS]:
    assert main([*command.split(), "--help"]) == 0
    assert not {"torch", "transformers"} & sys.modules.keys(), command
"""
    assert python(code, PYTHONIOENCODING="ascii").count("--json ") >= len(COMMANDS) - 1


def test_the_keyword_preset_loads_no_torch_and_prints_on_any_console(leases, tmp_path):
    code = """
import sys
from agentkit import EvidenceRetriever, Index, PageRetriever, create_tools
from agentkit.cli import main
leases, location, other = sys.argv[1:]
assert main(["index", leases, other, "--index", location, "--preset", "keyword"]) == 0
assert main(["ask", "What does tea cost?", "--index", location]) == 0
index = Index(location)
assert EvidenceRetriever(index=index).invoke("rent") and PageRetriever(index=index).invoke("rent")
assert create_tools(index)[0].invoke({"query": "rent"})
assert not {"torch", "transformers"} & sys.modules.keys()
"""
    (tmp_path / "tea.txt").write_text("Tea costs €3.", "utf-8")
    arguments = leases, tmp_path / "index", tmp_path / "tea.txt"
    assert r"Tea costs \u20ac3." in python(code, *arguments, PYTHONIOENCODING="ascii")
