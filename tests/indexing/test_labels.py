"""Labels belong to the path that they were given to, and the inner path wins."""

import json
import shutil
import tempfile
from itertools import count
from pathlib import Path, PurePosixPath

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from langchain_core.documents import Document

from agentkit import Index
from agentkit.errors import ServiceError, UsageError
from agentkit.indexing.shelves import SHELVES_RECORD
from agentkit.store import codec
from tests.support.indexing import WordSums, word_index, write

ALL, HR = {"audience": "all"}, {"audience": "hr"}
NEVER = -1, None
ROWS = "hr/rows.jsonl"
FILES = st.sampled_from(["a.txt", "hr/pay.txt", "hr/b.txt", "hr/deep/c.txt"])
# The last two give ids of their own, and so make second documents of the same files.
SOURCES = st.sampled_from(
    [
        (".", ""),
        ("hr", "hr/"),
        ("hr/deep", "hr/deep/"),
        ("a.txt", ""),
        ("hr/pay.txt", "hr/"),
        (ROWS, ""),
        ("hr/pay.txt", ""),
        ("hr/deep", ""),
    ]
)
LABELS = st.dictionaries(st.sampled_from(["audience", "team"]), st.sampled_from("xy"))


def within(path, root):
    return PurePosixPath(path).is_relative_to(root)


def id_of(path, row, root, prefix):
    name = PurePosixPath(path).name if path == root else PurePosixPath(path).relative_to(root)
    return f"{prefix}{row or name}"


class Labelling(RuleBasedStateMachine):
    """The reference is three dictionaries: what is on disk, what was labelled, what is indexed."""

    def __init__(self):
        super().__init__()
        self.home, self.numbers = Path(tempfile.mkdtemp()), count()
        self.folder = self.home / "files"
        self.index = Index(self.home / "index", preset="keyword")
        self.disk = {}  # (path, row): (text, own labels)
        self.labels = {}  # (root, prefix): (when, labels)
        self.indexed = {}  # id: (path, row, text, own labels)
        for name in ("a.txt", "hr/pay.txt", "hr/deep/kept.txt"):
            self.edit(name)
        self.edit_row("r", {})

    @rule(name=FILES)
    def edit(self, name):
        self.disk[name, None] = f"Text {next(self.numbers)}.", {}
        write(self.folder, {name: self.disk[name, None][0]})

    @rule(
        row=st.sampled_from("rs"), own=st.none() | st.dictionaries(st.just("reader"), st.booleans())
    )
    def edit_row(self, row, own):
        self.disk[ROWS, row] = f"Row {next(self.numbers)}.", own
        if own is None:
            del self.disk[ROWS, row]
        rows = [{"id": r, "text": t, **o} for (p, r), (t, o) in self.disk.items() if p == ROWS]
        write(self.folder, {ROWS: "\n".join(map(json.dumps, rows))})

    @rule(name=FILES)
    def delete(self, name):
        if self.disk.pop((name, None), None):
            (self.folder / name).unlink()

    @rule(old=FILES, new=FILES)
    def move_file(self, old, new):
        if (old, None) in self.disk and (new, None) not in self.disk:
            self.add((".", ""), None)
            self.disk[new, None] = self.disk.pop((old, None))
            (self.folder / old).rename(self.folder / new)
            self.follow(old, new)
            self.add((".", ""), None)

    def follow(self, old, new):
        """A file with labels of its own takes them along, unless its new place has later ones."""
        own = [source for source in self.labels if source[0] == old]
        if not any(self.labels[source][1] for source in own):
            return
        for source in own:
            there = self.labels.get((new, source[1]), NEVER)
            self.labels[new, source[1]] = max(self.labels[source], there, key=lambda each: each[0])
        for document, (path, *rest) in self.indexed.items():
            if path == old and document != old:
                self.indexed[document] = new, *rest

    @rule(name=FILES)
    def move_folder(self, name):
        self.add((".", ""), None)
        self.folder = self.folder.rename(self.home / f"files{next(self.numbers)}")
        self.edit(name)
        self.add((".", ""), None)

    @rule(source=SOURCES, labels=st.none() | LABELS)
    def add(self, source, labels):
        root, prefix = source
        if not (self.folder / root).exists():
            return
        report = self.index.add(self.folder / root, prefix=prefix, metadata=labels, prune=True)
        assert not report.failed
        if labels not in (None, self.labels.setdefault(source, NEVER)[1]):
            self.labels[source] = next(self.numbers), labels
        for document, (path, row, *_) in list(self.indexed.items()):
            if path and within(path, root) and document == id_of(path, row, *source):
                del self.indexed[document]
        for (path, row), (text, own) in self.disk.items():
            if within(path, root):
                self.indexed[id_of(path, row, *source)] = path, row, text, own

    @rule(name=st.sampled_from("12"), labels=LABELS, edited=st.booleans())
    def add_document(self, name, labels, edited):
        *_, text, held = self.indexed.get(name, (None, None, "First.", {}))
        text = f"Document {next(self.numbers)}." if edited else text
        refused = edited and not held.items() <= labels.items()
        assert bool(self.index.add(Document(text, id=name), metadata=labels).failed) == refused
        if not refused:
            self.indexed[name] = None, None, text, labels

    @precondition(lambda self: self.indexed)
    @rule(place=st.integers(0, 9))
    def remove(self, place):
        document = sorted(self.indexed)[place % len(self.indexed)]
        self.index.remove(document)
        del self.indexed[document]

    @invariant()
    def holds_what_the_dictionaries_say(self):
        found = {i.id: (self.index.text(i.id), i.metadata) for i in self.index.documents()}
        assert found == {
            document: (text, own | self.labels_of(document, path, row))
            for document, (path, row, text, own) in self.indexed.items()
        }

    def labels_of(self, document, path, row):
        around = sorted(
            (len(PurePosixPath(source[0]).parts), id_of(path, row, *source) == document, source)
            for source in self.labels
            if path and within(path, source[0])
        )
        own_depth = next((depth for depth, gives, _ in around if gives), None)
        applied = [self.labels[s][1] for depth, gives, s in around if gives or depth != own_depth]
        return {key: value for labels in applied for key, value in (labels or {}).items()}

    def teardown(self):
        self.index.close()
        shutil.rmtree(self.home)


TestLabelling = Labelling.TestCase
TestLabelling.settings = settings(max_examples=20, stateful_step_count=20)


@pytest.fixture
def docs(tmp_path):
    files = {
        "menu.txt": "Lunch is at noon.",
        "hr/pay.txt": "The salary is $9.",
        "hr/b.txt": "Leave.",
    }
    return write(tmp_path / "docs", files)


@pytest.fixture
def index(tmp_path):
    with Index(tmp_path / "index", preset="keyword") as index:
        yield index


def seen(index, labels=ALL):
    return [info.id for info in index.documents(filter=labels)]


@pytest.mark.parametrize("prefix", ["", "hr/", "private/"])
def test_an_inner_label_covers_what_arrives_there_later(index, docs, prefix):
    index.add(docs, metadata=ALL | {"customer": "acme"})
    index.add(docs / "hr", prefix=prefix, metadata=HR)
    write(docs, {"hr/new.txt": "A bonus."})
    (docs / "shortcut.txt").symlink_to(docs / "hr/pay.txt")
    index.add(docs, metadata=ALL | {"customer": "acme"})
    assert seen(index) == ["menu.txt"]
    assert "hr/new.txt" in seen(index, HR | {"customer": "acme"})


def test_a_folder_does_not_label_what_it_excludes(index, docs):
    index.add(docs, exclude=["hr/"], metadata=ALL)
    index.add(docs / "hr", prefix="hr/")
    assert index.add(docs).removed == []
    assert seen(index) == ["menu.txt"] and len(index.documents()) == 3


def test_two_customers_can_share_files_under_their_own_prefixes(index, docs):
    index.add(docs, prefix="acme/", metadata={"customer": "acme"})
    index.add(docs / "menu.txt", prefix="zeta/", metadata={"customer": "zeta"})
    index.add(docs, prefix="acme/")
    assert seen(index, {"customer": "zeta"}) == ["zeta/menu.txt"]
    assert len(seen(index, {"customer": "acme"})) == 3


def test_a_renamed_subfolder_keeps_its_label(index, docs):
    index.add(docs, metadata=ALL)
    index.add(docs / "hr", prefix="hr/", metadata=HR)
    write((docs / "hr").rename(docs / "people"), {"pay.txt": "The salary is $10."})
    index.add(docs)
    assert seen(index, HR) == ["people/b.txt", "people/pay.txt"]


@pytest.mark.parametrize("prefix", ["", "hr/"])
@pytest.mark.parametrize("old", ["hr", "hr/pay.txt"])
def test_what_is_put_aside_for_a_successor_keeps_its_label(index, docs, old, prefix):
    index.add(docs, metadata=ALL)
    index.add(docs / old, prefix=prefix, metadata=HR)
    (docs / old).rename((docs / old).with_stem("2025"))
    write(docs, {"hr/pay.txt": "The salary is $10."})
    assert not index.add(docs).failed and not index.add(docs / old, prefix=prefix).failed
    assert not index.search("salary", filter=ALL)
    assert {"The salary is $9.", "The salary is $10."} <= {*map(index.text, seen(index, HR))}


def test_a_subfolder_that_is_emptied_into_another_does_not_label_that(index, docs):
    index.add(write(docs, {"public/a.txt": "Open."}), metadata=ALL)
    index.add(docs / "hr", prefix="hr/", metadata=HR)
    for name in ("pay.txt", "b.txt"):
        (docs / "hr" / name).rename(docs / "public" / name)
    index.add(docs)
    assert seen(index, HR) == []


@pytest.mark.parametrize("new", ["hr/salaries.txt", "public/salaries.md", "menu.txt"])
@pytest.mark.parametrize("answer", ["label", "prune"])
def test_what_may_be_a_labelled_file_is_held_back(index, docs, new, answer):
    index.add(write(docs, {"public/a.txt": "Open."}), metadata=ALL)
    index.add(docs / "public", prefix="public/")
    index.add(docs / "hr/pay.txt", prefix="hr/", metadata=HR)
    (docs / "hr/pay.txt").rename(docs / new).write_text("The salary is $10.")
    (docs / "hr/b.txt").rename(docs / "leave.txt")
    for _ in range(2):
        [(document, reason)] = index.add(docs, metadata=ALL).failed.items()
        index.add(docs / "public", prefix="public/")
        assert document == new and "pay.txt, which has labels" in reason
        assert not index.search("salary") and "leave.txt" in seen(index)
    if answer == "label":
        index.add(docs / new, metadata=HR)
    assert not index.add(docs, prune=answer == "prune").failed
    assert new in seen(index, HR if answer == "label" else ALL)
    assert index.add(write(docs, {"later.txt": "News."})).added == ["later.txt"]


@pytest.mark.parametrize("old, new", [("hr", "people"), ("rows.jsonl", "staff.jsonl")])
def test_a_subfolder_or_corpus_that_is_renamed_and_rewritten_is_held_back(index, docs, old, new):
    index.add(write(docs, {"rows.jsonl": '{"id": "r", "text": "A salary."}'}), metadata=ALL)
    index.add(docs / old, metadata=HR)
    moved = (docs / old).rename(docs / new)
    for path in [moved] if moved.is_file() else moved.iterdir():
        path.write_text('{"id": "r", "text": "A bonus."}')
    assert index.add(docs).failed and index.add(docs).failed
    assert not index.search("bonus")


def label_pay(index, docs, part="hr/pay.txt"):
    index.add(docs, metadata=ALL)
    index.add(docs / part, prefix="hr/", metadata=HR)
    return docs / "hr/pay.txt"


def held_back(index, docs, **options):
    """The same twice over, since an update must not wear a doubt down."""
    first, second = (index.add(docs, **options).failed for _ in range(2))
    assert first == second and all("held back" in reason for reason in first.values())
    assert not index.search("salary", filter=ALL)
    return sorted(first)


@pytest.mark.parametrize("part", ["hr", "hr/pay.txt"])
@pytest.mark.parametrize("edited_first", [False, True])
@pytest.mark.parametrize("labels", [HR, None])
def test_a_copy_is_held_back_until_it_is_added_itself(index, docs, part, edited_first, labels):
    pay = label_pay(index, docs, part)
    if edited_first:
        pay.write_text("A salary of another kind altogether.")
    write(docs, {"sub/copy.txt": pay.read_text(), "menu.txt": pay.read_text(), "new.txt": "News."})
    assert held_back(index, docs, prune=True) == ["menu.txt", "sub/copy.txt"]
    assert "prefix 'sub/'" in index.add(docs, dry_run=True).failed["sub/copy.txt"]
    (docs / "menu.txt").unlink()
    index.add(docs / "sub/copy.txt", prefix="sub/", metadata=labels)
    assert not index.add(docs).failed and "sub/copy.txt" in seen(index, labels or ALL)


def test_editing_a_copy_that_is_held_back_does_not_release_it(index, docs):
    copy = shutil.copy(label_pay(index, docs), docs / "draft.txt")
    assert held_back(index, docs) == ["draft.txt"]
    copy.write_text("The salary is $10.")
    assert held_back(index, docs) == ["draft.txt"]


def test_a_backup_is_held_back_though_its_original_is_then_edited(index, docs):
    shutil.copy(pay := label_pay(index, docs, "hr"), docs / "backup.txt")
    pay.write_text("Nothing is agreed yet.")
    assert held_back(index, docs, prune=True) == ["backup.txt"]


def test_a_copy_stays_held_back_when_its_subfolder_is_deleted(index, docs):
    shutil.copy(label_pay(index, docs, "hr"), docs / "backup.txt")
    index.add(docs, prune=True)
    shutil.rmtree(docs / "hr")
    assert held_back(index, docs, prune=True) == ["backup.txt"]


def test_taking_in_a_new_file_does_not_release_one_that_has_returned(index, docs):
    text = (pay := label_pay(index, docs)).read_text()
    pay.unlink()
    assert held_back(index, write(docs, {"new.txt": "This is the news."})) == ["new.txt"]
    assert held_back(index, write(docs, {"back.txt": text}), prune=True) == ["back.txt"]


def test_a_like_file_in_a_subfolder_with_labels_of_its_own_is_taken(index, docs):
    pay = label_pay(index, write(docs, {"legal/a.txt": "Law."}))
    index.add(docs / "legal", prefix="legal/", metadata={"audience": "legal"})
    pay.write_text("The salary is $10.")
    assert not index.add(write(docs, {"legal/pay.txt": "The salary is $11."})).failed


def test_a_copy_is_held_back_when_only_its_subfolder_is_updated(index, docs):
    index.add(write(docs / "public", {"a.txt": "Open."}), prefix="public/")
    shutil.copy(label_pay(index, docs), docs / "public")
    assert held_back(index, docs / "public", prefix="public/") == ["public/pay.txt"]


def test_a_copy_of_a_corpus_does_not_take_its_rows_over(index, docs):
    index.add(write(docs, {"rows.jsonl": '{"id": "r", "text": "A salary."}'}), metadata=ALL)
    (docs / "hr/pay.txt").unlink()
    index.add(docs / "rows.jsonl", metadata=HR)
    shutil.copy(docs / "rows.jsonl", docs / "copy.jsonl")
    assert held_back(index, docs) == ["r"]
    (docs / "copy.jsonl").unlink()
    assert not index.add(docs).failed and seen(index, HR) == ["r"]


def test_a_copy_that_shows_nothing_to_anyone_new_is_taken(index, docs):
    write(docs, {"hr/menu.txt": "Lunch is at noon.", "hr/empty.txt": "", "legal/a.txt": "Law."})
    pay = label_pay(index, docs, "hr")
    index.add(docs / "legal", prefix="legal/", metadata={"audience": "legal"})
    write(docs, {"lunch.txt": "Lunch is at noon.", "empty.txt": ""})
    shutil.copy(pay, docs / "hr/copy.txt")
    shutil.copy(pay, docs / "legal")
    assert not any("held back" in reason for reason in index.add(docs).failed.values())
    assert "legal/pay.txt" in seen(index, {"audience": "legal"})


@pytest.mark.parametrize("part", ["hr", "hr/pay.txt"])
@pytest.mark.parametrize("edited, prune", [(False, False), (False, True), (True, False)])
def test_what_returns_under_another_name_is_held_back(index, docs, tmp_path, part, edited, prune):
    label_pay(index, docs, part)
    away = (docs / "hr").rename(tmp_path / "away")
    (away / "b.txt").unlink()
    index.add(docs, prune=prune)
    assert index.add(write(docs, {"new.txt": "This is the news."}), prune=prune).added == [
        "new.txt"
    ]
    # What was lost is remembered by a copy of the index, and when the folder moves.
    index.copy_to(copy := Index(tmp_path / "copy", preset="keyword"))
    docs = docs.rename(tmp_path / "moved")
    copy.add(docs, prune=prune)
    write(away.rename(docs / "people"), {"pay.txt": "The salary is $10."} if edited else {})
    assert held_back(copy, docs, prune=prune) == ["people/pay.txt"]


@pytest.mark.parametrize("successor_first", [False, True])
@pytest.mark.parametrize("edit", ["rewritten in place", "saved as a new file"])
def test_what_is_edited_and_put_aside_for_a_successor_is_held_back(
    index, docs, edit, successor_first
):
    pay = label_pay(index, docs)
    write(docs, {"new.txt": "This is the news."})
    old = pay.rename(docs / "2025.txt")
    if edit == "rewritten in place":
        old.write_text("Severance, bonuses and each director's salary.")
    else:
        write(docs, {"draft": "The salary is $10."}).joinpath("draft").replace(old)
    pay.write_text("Nothing is agreed yet.")
    if successor_first:
        index.add(pay, prefix="hr/")
    assert held_back(index, docs) == ["2025.txt"]
    assert "new.txt" in seen(index) and seen(index, HR) == ["hr/pay.txt"]
    assert index.add(docs, prune=True).added == ["2025.txt"]


def test_an_edit_of_a_labelled_file_leaves_no_lasting_doubt(index, docs):
    label_pay(index, docs).write_text("The salary is $10.")
    assert not index.add(write(docs, {"new.txt": "This is the news."})).failed
    assert not index.add(write(docs, {"advert.txt": "The salary is good."})).failed


def test_a_file_that_is_moved_out_of_a_labelled_subfolder_gets_its_new_labels(index, docs):
    label_pay(index, docs, "hr").rename(docs / "pay.txt")
    assert not index.add(docs).failed and "pay.txt" in seen(index)


def test_a_text_that_is_written_over_another_as_its_subfolder_goes_is_held_back(index, docs):
    shutil.copy(label_pay(index, docs, "hr"), docs / "menu.txt")
    shutil.rmtree(docs / "hr")
    assert held_back(index, docs) == ["menu.txt"]


def test_following_a_copy_does_not_release_its_edited_original(index, docs):
    shutil.copy(pay := label_pay(index, docs), docs / "backup.txt")
    pay.rename(docs / "wages.txt").write_text("The salary is $10.")
    assert held_back(index, docs) == ["wages.txt"] and seen(index, HR) == ["backup.txt"]


def test_a_text_is_remembered_whichever_prefix_replaces_it(index, docs):
    shutil.copy(pay := label_pay(index, docs), docs / "backup.txt")
    index.add(pay, prefix="h")
    pay.write_text("Nothing is agreed yet.")
    index.add(pay, prefix="h")
    assert held_back(index, docs) == ["backup.txt"]


def test_a_disk_that_ignores_case_has_one_name_for_each_file(index, docs, monkeypatch):
    def lexists(path):
        names = {str(each).lower() for each in docs.rglob("*")}
        return Path(path).exists() or str(path).lower() in names

    monkeypatch.setattr("os.path.lexists", lexists)
    index.add(docs, metadata=ALL)
    index.add(docs / "HR/Pay.TXT", prefix="hr/", metadata=HR)
    assert seen(index, HR) == ["hr/pay.txt"]
    (docs / "hr/pay.txt").rename(docs / "hr/PAY.txt")
    index.add(docs)
    assert seen(index, HR) == ["hr/PAY.txt"]


@pytest.mark.parametrize("first", [".", "hr"])
def test_a_moved_folder_takes_all_of_its_labels_along(index, docs, tmp_path, first):
    index.add(docs, metadata=ALL | {"customer": "acme"}, exclude=["*.md"])
    index.add(docs / "hr", prefix="hr/", metadata=HR)
    moved = write(docs.rename(tmp_path / "moved"), {"hr/pay.txt": "It is $10.", "x.md": "Out."})
    for part in (first, "."):
        assert not index.add(moved / part, prefix="hr/" * (part == "hr")).failed
        assert (seen(index), len(seen(index, {"customer": "acme"}))) == (["menu.txt"], 3)
    assert index.text("hr/pay.txt") == "It is $10."


@pytest.mark.parametrize("labels", [None, {"customer": "zeta"}])
def test_a_stranger_does_not_inherit_from_a_folder_that_is_gone(index, docs, tmp_path, labels):
    index.add(docs, metadata={"customer": "acme"})
    other = write(shutil.copytree(docs, tmp_path / "zeta"), {"hr/pay.txt": "Zeta pays $1."})
    shutil.rmtree(docs)
    assert len(index.add(other, metadata=labels).failed) == 3
    assert index.text("hr/pay.txt", filter={"customer": "acme"}) == "The salary is $9."


def test_a_link_keeps_its_labels_wherever_it_is_pointed(index, docs, tmp_path):
    link, other = tmp_path / "current", write(tmp_path / "v2", {"hr/pay.txt": "It is $10."})
    link.symlink_to(docs)
    index.add(link, metadata=ALL)
    for target, labels in ((other, HR), (docs, None)):
        link.unlink()
        link.symlink_to(target)
        index.add(link, metadata=labels)
        assert index.text("hr/pay.txt") == (target / "hr/pay.txt").read_text()
        assert seen(index) == [] and len(seen(index, HR)) == len([*target.rglob("*.txt")])


def test_old_text_is_under_neither_label_while_the_new_is_unread(tmp_path, docs):
    class Down(WordSums):
        def encode_documents(self, documents):
            raise ServiceError("The service is down.")

    word_index(tmp_path / "index").add(docs, metadata=ALL)
    write(docs, {"hr/pay.txt": "It is $10."})
    index = word_index(tmp_path / "index", sentence_model=Down())
    with pytest.raises(ServiceError):
        index.add(docs, metadata=HR)
    assert (seen(index), seen(index, HR)) == ([], ["hr/b.txt", "menu.txt"])


@pytest.mark.parametrize("listed", [False, True])
def test_labels_hold_in_a_copy_and_in_an_index_of_an_earlier_release(index, docs, tmp_path, listed):
    pay = label_pay(index, docs)
    index.copy_to(copy := Index(tmp_path / "copy", preset="keyword"))
    with index.store.write() as writer:
        writer.save_record(SHELVES_RECORD, None)
        writer.save_record("sources", {str(docs): [""], str(pay): ["hr/"]} if listed else None)
    for each in (index, index, copy):
        each.add(docs)
        assert seen(each, HR) == ["hr/pay.txt"]
    # A list that was left behind would hide later labels from that release.
    with index.read() as view:
        assert view.record("sources") is None


def test_labelling_one_more_file_touches_few_of_the_others(index, tmp_path, monkeypatch):
    folder = write(tmp_path / "docs", {f"{number}.txt": f"Text {number}." for number in range(60)})
    last, *others = folder.iterdir()
    index.add(others, metadata=HR)
    saved, pack_json = [], codec.pack_json
    monkeypatch.setattr(codec, "pack_json", lambda value: saved.append(value) or pack_json(value))
    index.add(last, metadata=HR)
    assert 0 < str(saved).count(str(folder)) < 15
    index.add(folder, metadata=ALL)
    assert len(seen(index, HR)) == 60


def test_a_question_widens_no_label(cli, index, docs):
    index.add(docs, metadata=ALL)
    index.add(docs / "hr")
    index.add(docs / "hr/pay.txt", metadata=HR)
    write(docs, {"hr/pay.txt": "The salary is $10."})
    search = "search", "salary", docs, "--index", index.path, "--json", "--filter"
    assert cli(*search, "audience=all").json() == []
    assert {hit["text"] for hit in cli(*search, "audience=hr").json()} == {"The salary is $10."}
    (docs / "hr/pay.txt").rename(docs / "salaries.txt")
    assert cli(*search, "audience=all").json() == []
    (docs / "salaries.txt").rename(docs / "hr/wages.txt").write_text("The salary is $11.")
    assert cli(*search, "audience=all").json() == []
    (docs / "hr/wages.txt").unlink()
    assert cli(*search, "audience=hr").json() == []


def test_remove_takes_a_filter_but_not_an_empty_one(index, docs):
    index.add(docs, metadata=ALL)
    index.add(docs / "hr", prefix="hr/", metadata=HR)
    with pytest.raises(UsageError, match="filter with a condition"):
        index.remove(filter={})
    with pytest.raises(UsageError, match="no document 'menu"):
        index.remove(["hr/b.txt", "menu.txt"], filter=HR)
    assert index.remove(filter=HR) == ["hr/b.txt", "hr/pay.txt"]
    assert seen(index, None) == ["menu.txt"]
