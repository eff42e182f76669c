import os

import pytest

from agentkit.errors import SourceError
from agentkit.sources import Kind, file_hash, read_file, walk
from agentkit.sources.common import decoding
from tests.support.parsing import find, sentences

WESTERN = "The café charges £40 a month – “service” included.\nIt opens at nine.\n"
RUSSIAN = "Арендная плата составляет сорок рублей в месяц. Договор действует два года.\n"
CHINESE = "每月租金为四千二百元。租赁期限为两年，到期后可以续签。\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, line_end):
    path = tmp_path / "Notes.TXT"
    path.write_bytes(WESTERN.replace("\n", line_end).encode(encoding))
    parsed = read_file(path)
    assert (parsed.text, parsed.title) == (WESTERN, "Notes")


@pytest.mark.parametrize("copies", [1, 30])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (RUSSIAN, "cp1251"),
        (CHINESE, "gbk"),
        ("Opłata za wodę wynosi 80 zł i jest płatna do końca miesiąca.\n", "cp1250"),
        ("id;miasto\n1;Łódź\n2;Gdańsk\n", "cp1250"),
        ("Sözleşme iki yıl geçerlidir ve kiracı aidatı her ay öder.\n", "cp1254"),
        ("Zoë Köhler,Besançon\nAndré,Genève\n", "mac_roman"),
        ("Tea,£4\n", "cp1252"),
        ("Tee;4 €\n", "cp1252"),
        ("The dose is 10 µg at 20°C, in 5 m³.\n", "cp1252"),
        ("A naïve Søren met João.\n", "cp1252"),
    ],
)
def test_code_pages_are_recognised(tmp_path, text, encoding, copies):
    path = tmp_path / "lease.txt"
    path.write_bytes(text.encode(encoding) * copies)
    assert read_file(path).text == read_file(path, encoding=encoding).text == text * copies


def test_letters_that_are_a_guess_are_noted(tmp_path):
    path = tmp_path / "names.txt"
    path.write_bytes("Ayşe".encode("cp1254"))
    assert "`encoding`" in read_file(path).notes[0]
    named = read_file(path, encoding="cp1254")
    assert (named.text, named.notes) == ("Ayşe", ())


@pytest.mark.parametrize("saved_as", ["utf-8", "utf-8-sig", "utf-16", "cp1251"])
def test_an_encoding_named_for_a_folder_does_not_garble_its_unicode_files(tmp_path, saved_as):
    path = tmp_path / "lease.txt"
    path.write_bytes(RUSSIAN.encode(saved_as))
    assert read_file(path, encoding="cp1251").text == RUSSIAN
    assert list(decoding.read_lines(path, "cp1251")) == [RUSSIAN]


@pytest.mark.parametrize("encoding", ["iso-2022-jp", "utf-32", "utf-16-le"])
def test_a_named_encoding_serves_where_the_bytes_leave_doubt(tmp_path, encoding):
    (tmp_path / "a.txt").write_bytes("家賃は五万円です。".encode(encoding))
    assert read_file(tmp_path / "a.txt", encoding=encoding).text == "家賃は五万円です。"


def test_one_word_of_another_script_is_not_garbled(tmp_path):
    rows = "12,Smith,paid\n" * 5000
    (tmp_path / "a.csv").write_bytes(f"{rows}13,Иванов,due\n{rows * 6}".encode("cp1251"))
    assert "13,Иванов,due" in decoding.read_text(tmp_path / "a.csv")


def test_valid_utf8_is_never_taken_for_another_encoding(tmp_path):
    text = "Spike’s ±±± ¤¤ §§§ ‰ ░▒▓ \x1b[0m"
    (tmp_path / "a.txt").write_text(text, "utf-8")
    assert read_file(tmp_path / "a.txt").text == text


@pytest.mark.parametrize("suffix", [".pdf", ".docx", ".pptx", ".xlsx", ".png", ".txt", ".exe"])
def test_a_damaged_file_is_a_source_error(tmp_path, suffix):
    path = tmp_path / f"bad{suffix}"
    path.write_bytes(bytes(range(256)) * 8)
    with pytest.raises(SourceError, match=r"cannot be read|`encoding`"):
        read_file(path)


def test_missing_and_oversized_files_are_refused(tmp_path, monkeypatch):
    with pytest.raises(SourceError, match="cannot be read"):
        file_hash(tmp_path / "gone.txt")
    (tmp_path / "big.txt").write_text("x" * 11)
    monkeypatch.setattr(decoding, "MAX_TEXT_BYTES", 10)
    with pytest.raises(SourceError, match="limit"):
        read_file(tmp_path / "big.txt")


def test_a_file_past_the_limit_is_never_read(tmp_path, monkeypatch):
    (tmp_path / "big.pdf").write_bytes(bytes(1_000_001))
    monkeypatch.setattr("agentkit.sources.common.files.MAX_FILE_BYTES", 1_000_000)
    monkeypatch.delattr("hashlib.file_digest")
    assert file_hash(tmp_path / "big.pdf")
    with pytest.raises(SourceError, match="over the limit of 1 MB"):
        read_file(tmp_path / "big.pdf")


def test_a_lack_of_memory_is_named(tmp_path, monkeypatch):
    (tmp_path / "a.txt").touch()
    monkeypatch.setattr(
        "agentkit.sources.text.plain.read_with_notes", lambda *given: bytearray(2**62)
    )
    with pytest.raises(SourceError, match="not enough memory"):
        read_file(tmp_path / "a.txt")


@pytest.mark.parametrize("suffix", [".txt", ".md", ".csv", ".html"])
def test_an_empty_file_has_no_sentences(tmp_path, suffix):
    (tmp_path / f"empty{suffix}").touch()
    assert sentences(read_file(tmp_path / f"empty{suffix}")) == []


def test_walk_passes_over_hidden_files_and_counts_other_types(tmp_path):
    for name in ("b.md", "sub/a.PDF", ".secret.txt", ".git/x.txt", "~$b.docx", "x.zip", "y.zip"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = walk(tmp_path)
    assert found.files == [tmp_path / "b.md", tmp_path / "sub/a.PDF"]
    assert found.skipped == {".zip": 2}


@pytest.mark.skipif(os.name == "nt", reason="making links needs a privilege")
def test_walk_follows_no_link_out_of_the_folder(tmp_path):
    root = tmp_path / "root"
    root.mkdir()
    (tmp_path / "outside.txt").touch()
    (root / "real.txt").touch()
    for name, target in {"in.txt": "real.txt", "out.txt": "../outside.txt", "up": ".."}.items():
        (root / name).symlink_to(target)
    (root / "loop").symlink_to(".")
    found = walk(root)
    assert [path.name for path in found.files] == ["in.txt", "real.txt"]
    assert found.skipped == {"links out of the folder": 2}


def test_walk_reports_an_unreadable_subfolder(tmp_path, monkeypatch):
    (tmp_path / "locked").mkdir()
    scandir = os.scandir

    def refuse(path):  # Permissions do not bind the superuser, who often runs CI.
        if path.name == "locked":
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refuse)
        assert "Permission denied" in walk(tmp_path).unreadable[tmp_path / "locked"]


def test_the_example_leases_have_one_structure_in_every_format(leases):
    files = walk(leases).files
    assert {path.suffix for path in files} == {".md", ".txt", ".html", ".docx", ".pdf"}
    for parsed in map(read_file, files):
        assert parsed.title.lower() == "residential lease"
        assert find(parsed, "year 2025").heading.lower().endswith("4.2 second period")
        assert "Supplier" in find(parsed, "Electricity").lead
        assert find(parsed, "play music").lead == "The Tenant must not:"
        assert find(parsed, "Collect")[:2] == (
            "1. Collect the keys from the Agent.",
            Kind.LIST_ITEM,
        )
