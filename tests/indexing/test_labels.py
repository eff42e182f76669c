"""Labels belong to the path that they were given to, and the inner path wins."""

import shutil
from pathlib import Path

import pytest

from agentkit import Index
from agentkit.errors import ServiceError, SourceError, UsageError
from agentkit.indexing.places import fingerprint, updates_for
from agentkit.store import codec
from tests.support.indexing import WordSums, contents, word_index, write

ALL, HR = {"audience": "all"}, {"audience": "hr"}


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


def label_pay(index, docs, part="hr/pay.txt"):
    index.add(docs, metadata=ALL)
    index.add(docs / part, prefix="hr/", metadata=HR)
    return docs / "hr/pay.txt"


def held_back(index, docs, **options):
    """The same twice over, since an update must not wear a doubt down."""
    first, second = (index.add(docs, **options).failed for _ in range(2))
    assert first == second and all("kept out" in reason for reason in first.values())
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


def test_editing_a_copy_releases_it_and_a_look_alike_is_never_held(index, docs):
    copy = shutil.copy(pay := label_pay(index, docs), docs / "draft.txt")
    assert held_back(index, docs) == ["draft.txt"]
    pay.write_text("The salary is $11.")
    copy.write_text("The salary is $10.")
    assert index.add(docs).added == ["draft.txt", "hr/pay.txt"]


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


def test_a_destination_that_sets_the_same_keys_takes_a_copy(index, docs):
    write(docs, {"hr/empty.txt": "", "legal/a.txt": "Law."})
    pay = label_pay(index, docs, "hr")
    index.add(docs / "legal", prefix="legal/", metadata={"audience": "legal"})
    write(docs, {"empty.txt": ""})
    shutil.copy(pay, docs / "hr/copy.txt")
    shutil.copy(pay, docs / "legal")
    assert not any("kept out" in reason for reason in index.add(docs).failed.values())
    assert "legal/pay.txt" in seen(index, {"audience": "legal"})


@pytest.mark.parametrize("leaves_by", ["deletion", "remove", "exclude"])
def test_former_bytes_are_known_to_a_copy_of_the_index_and_after_a_move(
    index, docs, tmp_path, leaves_by
):
    text = (pay := label_pay(index, docs, "hr")).read_text()
    if leaves_by == "remove":
        index.remove("hr/pay.txt")
    elif leaves_by == "exclude":
        index.add(docs / "hr", prefix="hr/", exclude=["pay.*"])
        index.add(docs, exclude=["pay.*"])
    pay.unlink()
    index.add(docs)
    index.copy_to(copy := Index(tmp_path / "copy", preset="keyword"))
    copy.move(docs, moved := docs.rename(tmp_path / "moved"))
    assert held_back(copy, write(moved, {"back.txt": text}), prune=True) == ["back.txt"]


@pytest.mark.parametrize("prefix", ["", "hr/"])
@pytest.mark.parametrize("part, new", [("hr", "people"), ("hr/pay.txt", "wages.txt")])
@pytest.mark.parametrize("remedy", ["move", "prune", "prune the path"])
def test_a_missing_path_keeps_new_files_out(index, docs, prefix, part, new, remedy):
    index.add(docs, metadata=ALL)
    index.add(docs / part, prefix=prefix, metadata=HR)
    moved = (docs / part).rename(docs / new)
    (moved if moved.is_file() else moved / "pay.txt").write_text("The salary is $10.")
    write(docs, {"news.txt": "News.", "menu.txt": "Lunch is at one."})
    assert "news.txt" in held_back(index, docs) and seen(index, HR) == []
    assert all(word in index.add(docs).failed["news.txt"] for word in ("agentkit move", "prune"))
    assert index.text("menu.txt") == "Lunch is at one."
    if remedy == "move":
        index.move(docs / part, moved)
    else:
        index.add(
            docs / (part if "path" in remedy else "."),
            prefix=prefix * ("path" in remedy),
            prune=True,
        )
    assert "news.txt" not in index.add(docs).failed
    assert index.search("salary", filter=HR if remedy == "move" else ALL)


@pytest.mark.parametrize("part, new", [("hr", "people"), ("hr/pay.txt", "wages.txt")])
@pytest.mark.parametrize("remedy", ["move", "prune"])
@pytest.mark.parametrize("kind_recorded", [True, False])
def test_a_path_is_missing_once_the_other_kind_has_its_name(
    index, docs, part, new, remedy, kind_recorded
):
    label_pay(index, docs, part)
    if not kind_recorded:  # As earlier releases wrote it.
        with index.store.write() as writer:
            name = f"source {codec.source_key(str(docs / part), 'hr/')}"
            writer.save_record(name, {"metadata": HR})
    moved = (docs / part).rename(docs / new)
    (moved if moved.is_file() else moved / "pay.txt").write_text("The salary is $10.")
    write(docs, {f"{part}/note.txt" if moved.is_file() else part: "It has moved."})
    assert any(name.startswith(new) for name in held_back(index, docs))
    if remedy == "move":
        index.move(docs / part, moved)
    else:
        index.add(docs, prune=True)
    assert "news.txt" in index.add(write(docs, {"news.txt": "News."})).added
    assert index.search("salary", filter=HR if remedy == "move" else ALL)


def test_a_file_that_takes_an_added_folders_name_replaces_its_documents(index, tmp_path):
    index.add(notes := write(tmp_path / "notes.md", {"a.txt": "Old."}))
    shutil.rmtree(notes)
    notes.write_text("New.")
    report = index.add(notes)
    assert (report.added, report.removed) == (["notes.md"], ["a.txt"])


def test_a_pruned_path_that_returns_is_guarded_again(index, docs, tmp_path):
    label_pay(index, docs, "hr")
    away = (docs / "hr").rename(tmp_path / "away")
    index.add(docs, prune=True)
    away.rename(docs / "hr")
    assert index.add(docs).added == seen(index, HR) == ["hr/b.txt", "hr/pay.txt"]
    write((docs / "hr").rename(docs / "people"), {"pay.txt": "The salary is $10."})
    (docs / "hr").symlink_to(docs / "people")
    assert "people/pay.txt" in held_back(index, docs)


def test_a_missing_customer_stops_the_shared_folder_but_not_another_customer(index, docs):
    index.add(write(docs, {"legal/a.txt": "Law.", "public/a.txt": "Open."}), metadata=ALL)
    for name, labels in (("hr", HR), ("legal", {"audience": "legal"}), ("public", None)):
        index.add(docs / name, prefix=f"{name}/", metadata=labels)
    shutil.rmtree(docs / "hr")
    write(docs, {"legal/new.txt": "A case.", "public/new.txt": "A salary."})
    assert index.add(docs / "legal", prefix="legal/").added == ["legal/new.txt"]
    assert held_back(index, docs / "public", prefix="public/") == ["public/new.txt"]


@pytest.mark.parametrize("store", [{}, {"qdrant_url": ":memory:"}])
def test_move_encodes_nothing_and_ends_as_a_fresh_build(tmp_path, docs, store):
    def build(name, top, inner):
        index = word_index(None if store else tmp_path / name, **store)
        index.add(top, metadata=ALL, pages=True, exclude=["*.md"])
        index.add(top / inner, prefix=f"{inner}/", metadata=HR)
        index.add(top / inner / "pay.txt", metadata={"level": 2})
        return index

    write(docs, {"x.md": "Out.", "rows.jsonl": '{"id": "r", "text": "A row.", "own": 1}'})
    index = build("index", docs, "hr")
    spent = [*index.sentence_encoder.encoded], [*index.page_encoder.encoded]
    (docs / "hr").rename(docs / "people")
    assert index.move(docs / "hr", docs / "people")["hr/b.txt"] == "people/b.txt"
    index.move(docs, moved := docs.rename(tmp_path / "moved"))
    assert contents(index) == contents(build("fresh", moved, "people"))
    report = index.add(moved)
    assert not (report.added or report.removed or report.failed)
    assert (index.sentence_encoder.encoded, index.page_encoder.encoded) == spent


@pytest.mark.parametrize("labels", [None, {"audience": "legal"}])
def test_move_refuses_what_it_cannot_mean(index, docs, labels):
    label_pay(index, write(docs, {"archive/a.txt": "Old."}), "hr")
    index.add(docs / "archive", prefix="archive/", metadata=labels)
    before = contents(index)
    for file in (docs / "hr").iterdir():
        file.rename(docs / "archive" / file.name)
    (docs / "hr").rmdir()
    with pytest.raises(UsageError, match="of its own"):
        index.move(docs / "hr", docs / "archive")
    with pytest.raises(UsageError, match="was not added"):
        index.move(docs / "other", docs / "archive")
    with pytest.raises(SourceError, match="no file or folder"):
        index.move(docs / "hr", docs / "typo")
    assert contents(index) == before


def test_what_is_put_aside_and_its_successor_both_have_the_label(index, docs):
    label_pay(index, docs, "hr")
    index.move(docs / "hr", shutil.copytree(docs / "hr", docs / "2025"))
    assert not index.add(write(docs, {"hr/pay.txt": "The salary is $10."})).failed
    assert seen(index) == ["menu.txt"] and len(seen(index, HR)) == 4


def test_a_folder_that_moves_into_another_source_takes_that_ones_ids(index, docs, tmp_path):
    label_pay(index, docs, "hr")
    index.add(other := write(tmp_path / "other", {"a.txt": "A."}), prefix="other/", metadata=ALL)
    index.move(docs / "hr", (docs / "hr").rename(other / "staff"))
    assert not index.add(other, prefix="other/").added
    assert seen(index, HR) == ["other/staff/b.txt", "other/staff/pay.txt"]


@pytest.mark.parametrize("labels", [None, {"team": "pay"}, {"audience": "board"}])
def test_move_does_not_take_files_out_from_under_a_folders_labels(index, docs, labels):
    write(docs, {"hr/team/bonus.txt": "The salary has a bonus."})
    label_pay(index, docs, "hr")
    index.add(docs / "hr/team", prefix="hr/team/", metadata=labels)
    moved = index.move(docs / "hr/team", (docs / "hr/team").rename(docs / "team"))
    assert not index.search("salary", filter=ALL)
    sets_the_key = "audience" in (labels or {})
    assert bool(moved) == sets_the_key
    assert held_back(index, docs) == ([] if sets_the_key else ["team/bonus.txt"])


@pytest.mark.parametrize("name", ["new.txt", "new.jsonl"])
def test_a_file_that_becomes_a_copy_while_it_is_read_is_held_back(index, docs, name):
    write(docs, {f"hr/{name}": '{"id": "pay", "text": "The salary is $7."}'})
    label_pay(index, docs, "hr")
    index.add(docs, exclude=["hr/*.jsonl"])
    write(docs, {name: '{"id": "pay", "text": "Nothing yet."}'})
    pending = [docs / "hr" / name]

    def overwrite(_):
        while pending:
            shutil.copy(pending.pop(), docs / name)

    assert len(index.add(docs, progress=overwrite).failed) == 1
    assert len(held_back(index, docs)) == 1


def test_what_a_file_held_before_it_was_labelled_is_not_held_back(index, docs):
    index.add(write(docs, {"lease-1.txt": "The template."}), metadata=ALL)
    index.add(write(docs, {"lease-1.txt": "A salary."}) / "lease-1.txt", metadata=HR)
    assert index.add(write(docs, {"lease-2.txt": "The template."})).added == ["lease-2.txt"]


def test_a_folder_that_is_moved_away_still_has_its_copies_held_back(index, docs, tmp_path):
    label_pay(index, docs, "hr")
    private = (docs / "hr").rename(tmp_path / "private")
    index.move(docs / "hr", private)
    shutil.copy(private / "pay.txt", write(docs, {"new.txt": "New."}))
    assert held_back(index, docs) == ["pay.txt"]
    index.add(private, prefix="hr/", metadata={"audience": "board"})
    index.move(private, private.rename(docs / "hr"))
    assert held_back(index, docs) == ["pay.txt"]
    assert seen(index, {"audience": "board"}) == ["hr/b.txt", "hr/pay.txt"]


def test_a_source_whose_only_label_was_pruned_moves_with_no_call(index, docs, tmp_path):
    index.add(docs)
    index.add(docs / "hr", prefix="hr/", metadata=HR)
    (docs / "hr/pay.txt").rename(docs / "pay.txt")
    shutil.rmtree(docs / "hr")
    index.add(docs, prune=True)
    report = index.add(docs.rename(tmp_path / "moved"))
    assert (report.unchanged, list(report.failed)) == (["menu.txt"], ["pay.txt"])


def test_the_move_command(cli, index, docs, tmp_path):
    label_pay(index, docs, "hr")
    (docs / "hr").rename(docs / "people")
    assert "2 documents" in cli("move", docs / "hr", docs / "people", "--index", index.path).out
    assert seen(index, HR) == ["people/b.txt", "people/pay.txt"]
    cli("index", docs, "--preset", "keyword", "--metadata", "audience=hr")
    cli("move", docs, moved := docs.rename(tmp_path / "moved"), "--preset", "keyword")
    search = "search", "salary", moved, "--preset", "keyword", "--json", "--filter", "audience=hr"
    assert cli(*search).json()[0]["document"] == "people/pay.txt"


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
    index.move(docs / "hr/pay.txt", docs / "hr/PAY.txt")
    index.add(docs)
    assert seen(index, HR) == ["hr/PAY.txt"]


@pytest.mark.parametrize("first", [".", "hr"])
def test_a_moved_folder_takes_all_of_its_labels_along(index, docs, tmp_path, first):
    index.add(docs, metadata=ALL | {"customer": "acme"}, exclude=["*.md"])
    index.add(docs / "hr", prefix="hr/", metadata=HR)
    moved = write(docs.rename(tmp_path / "moved"), {"hr/pay.txt": "It is $10.", "x.md": "Out."})
    (moved / "hr/new.txt").write_text("A salary.")
    failed = index.add(moved, metadata=ALL | {"customer": "acme"}).failed
    assert "agentkit move" in failed["hr/new.txt"] and not index.search("salary", filter=ALL)
    (moved / "hr/new.txt").unlink()
    index.move(docs, moved)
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


def test_a_question_does_not_prune_a_missing_path(cli, index, docs):
    write(docs, {"hr/team/bonus.txt": "A bonus."})
    index.add(docs, metadata=ALL, exclude=["hr/"])
    index.add(docs / "hr", metadata=HR)
    index.add(docs / "hr/team", prefix="team/", metadata={"audience": "board"})
    shutil.rmtree(docs / "hr")
    (docs / "hr").mkdir()
    write(docs, {"team/bonus.txt": "The salary has a bonus."})
    cli("search", "salary", docs, "--index", index.path)
    assert held_back(index, docs) == ["team/bonus.txt"]
    assert [info.id for info in index.documents()] == ["menu.txt"]


@pytest.mark.parametrize("remedy", ["move", "prune"])
def test_a_watcher_notices_that_held_files_may_now_come_in(index, docs, remedy, monkeypatch):
    monkeypatch.setattr("agentkit.indexing.stamps._SETTLED_NANOSECONDS", 0)

    def state():
        with index.read() as view:
            return fingerprint(updates_for(view, docs))

    label_pay(index, docs, "hr")
    (docs / "hr").rename(docs / "people")
    index.add(docs)
    before = state()
    if remedy == "move":
        index.move(docs / "hr", docs / "people")
    else:
        index.add(docs / "hr", prefix="hr/", prune=True)
    assert state() != before


def test_remove_takes_a_filter_but_not_an_empty_one(index, docs):
    index.add(docs, metadata=ALL)
    index.add(docs / "hr", prefix="hr/", metadata=HR)
    with pytest.raises(UsageError, match="filter with a condition"):
        index.remove(filter={})
    with pytest.raises(UsageError, match="no document 'menu"):
        index.remove(["hr/b.txt", "menu.txt"], filter=HR)
    assert index.remove(filter=HR) == ["hr/b.txt", "hr/pay.txt"]
    assert seen(index, None) == ["menu.txt"]
