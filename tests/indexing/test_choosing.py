"""Which files of a folder are indexed, and what a filter can ask of them."""

import os
from datetime import date, datetime

import pytest
from langchain_core.documents import Document
from PIL import Image

from agentkit import Index
from agentkit.errors import SourceError, UsageError
from agentkit.sources.folders import FileChoice, walk
from tests.support.indexing import write

NAMES = ["a.md", "B.TXT", "drafts/c.md", "src/d.py", "src/key.yaml", "été/e.txt", ".github/f.md"]


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path / "files", dict.fromkeys(NAMES, "rent: due"))


@pytest.fixture
def index(tmp_path):
    with Index(tmp_path / "index", preset="keyword") as index:
        yield index


def ids(index, **filter):
    return [info.id for info in index.documents(**filter)]


@pytest.mark.parametrize(
    ("include", "exclude", "expected"),
    [
        ([], [], "B.TXT a.md drafts/c.md été/e.txt"),
        (["*.txt"], ["e\u0301te\u0301"], "B.TXT"),
        (["/*.md"], [], "a.md"),
        (["*.md", "!drafts/*"], [], "a.md"),
        ([], ["*.md", "!c.md", "*.txt"], "drafts/c.md"),
        (["*", "*.py"], ["Drafts/", "*.txt"], "a.md src/d.py"),
        (["src/", "src", "src/**", "**/*.*"], ["*.md", "*.txt"], ""),
        (["src/key.yaml", ".github/**"], [], ".github/f.md src/key.yaml"),
    ],
)
def test_patterns_choose_and_only_a_name_brings_in_code_and_data(
    folder, include, exclude, expected
):
    choice = FileChoice(include, exclude)
    found = [path.relative_to(folder).as_posix() for path in walk(folder, choice).files]
    assert sorted(found) == expected.split()
    assert sorted(name for name in NAMES if choice.takes(folder, folder / name)) == sorted(found)


def test_patterns_are_remembered_until_given_anew(index, folder):
    index.add(folder)
    assert index.add(folder, exclude="./drafts", include=["*.md"]).removed[1] == "drafts/c.md"
    write(folder, {"drafts/new.md": "New.", "new.md": "New."})
    assert Index(index.path).add(folder).added == ["new.md"]
    assert index.add(folder, exclude=[]).added == ["drafts/c.md", "drafts/new.md"]


def test_an_exclusion_holds_however_its_path_is_typed(index, folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    write(folder, {"#1 [old].md": "Old."})
    typed = ["files/drafts", "./files/drafts/", "drafts\\c.md", "drafts\\*", "files\\drafts\\"]
    for drafts in [*typed, folder / "drafts", f"{folder}/*/c.md", "**/c.md"]:
        index.add("files", exclude=[drafts, "#1 [old].md"])
        assert ids(index) == ["B.TXT", "a.md", "été/e.txt"], drafts


def test_dependencies_builds_and_icons_are_passed_over_and_counted(index, tmp_path):
    kept = ["Build/permit.md", "app/guide.md"]
    made = ["app/node_modules/x/README.md", "app/dist/a.md", "__pycache__/a.txt", "env/a.txt"]
    marks = ["app/package.json", "env/pyvenv.cfg"]
    folder = write(tmp_path / "shared", dict.fromkeys(kept + made + marks, "Text."))
    Image.new("RGB", (64, 64)).save(folder / "logo.png")
    Image.new("RGB", (600, 64)).save(tmp_path / "receipt.png")
    report = index.add(folder)
    folders = dict.fromkeys(["node_modules/", "dist/", "__pycache__/", "env/"], 1)
    assert (report.added, report.skipped) == (
        kept,
        folders | {"icon-sized pictures": 1, ".json": 1},
    )
    assert "'*', '*.json'" in report.advice[0]
    assert index.add(folder, exclude=["!node_modules"]).added == [made[0]]
    assert walk(tmp_path).files[0].name == "receipt.png"


def test_a_list_of_paths_is_a_source(index, folder):
    paths = [folder / "drafts", str(folder / "a.md"), folder / "src/d.py", folder / "a.md"]
    assert index.add(iter(paths), metadata={"team": "x"}).added == ["a.md", "c.md", "d.py"]
    assert index.add(paths[1]).unchanged == ["a.md"]
    assert len(ids(index, filter={"team": "x"})) == 3
    twins = write(folder, {"x/g.md": "One.", "y/g.md": "Two."}).glob("*/g.md")
    assert "same id" in index.add(twins).failed["g.md"]
    with pytest.raises(SourceError, match="absent"):
        index.add([folder / "B.TXT", folder / "absent"])
    with pytest.raises(UsageError, match="cannot also hold a Document"):
        index.add([folder / "B.TXT", Document("Text.")])
    assert "B.TXT" not in ids(index)


def test_a_type_that_becomes_readable_arrives_under_the_same_labels(index, folder, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("agentkit.sources.folders.is_supported", lambda path: path.suffix == ".md")
        index.add(folder, prefix="p/", metadata={"team": "x"})
    assert index.add(folder, prefix="p/").added == ["p/B.TXT", "p/été/e.txt"]
    assert len(ids(index, filter={"team": "x"})) == 4


def test_facts_follow_the_file_and_cannot_pose_as_labels(index, folder):
    write(folder, {"drafts/c.md": "---\nteam: y\n---\nText."})
    index.add(folder, metadata={"team": "x"})
    index.add(folder / "drafts/c.md", prefix="drafts/", metadata={"private": True})
    os.utime(folder / "drafts/c.md", (0, datetime(2020, 5, 5, 12).timestamp()))
    assert index.add(folder).added == []
    old = {"file:modified": {"$lt": date(2021, 1, 1)}}
    assert ids(index, filter=old | {"file:folder": "drafts", "front:team": "y"}) == ["drafts/c.md"]
    assert ids(index, filter={"team": "y"}) == []
    with pytest.raises(UsageError, match="kept for facts"):
        index.add(folder, metadata={"file:type": "pdf"})


def test_hidden_sheets_are_read_only_while_that_is_asked_for(index, tmp_path):
    from openpyxl import Workbook

    book = Workbook()
    book.active.append(["Rent", 900])
    book.create_sheet("Pay").append(["Salary", 5000])
    book["Pay"].sheet_state = "hidden"
    book.save(tmp_path / "a.xlsx")
    for hidden, shown in ((None, False), (True, True), (None, True), (False, False)):
        index.add(tmp_path / "a.xlsx", hidden=hidden)
        assert ("Salary" in index.text("a.xlsx")) == shown
