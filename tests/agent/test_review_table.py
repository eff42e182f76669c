import csv
import re
import threading

import openpyxl
import pytest
from langchain_core.documents import Document
from lxml import html

from agentkit import Index, review_table
from agentkit.agent.scripted import ScriptedChatModel
from agentkit.cli import main
from agentkit.errors import ServiceError, UsageError

RENT, PARKING = "What is the monthly rent?", "What is the parking fee?"
ATTACK = '=HYPERLINK("x") The parking fee is <script>$9</script>.'


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    texts = [f"Flat {n} is let.\n\nThe monthly rent is ${n}00." for n in range(1, 5)]
    texts[0] += f"\n\n{ATTACK}"
    texts[3] += "".join(f"\n\nRule {n} concerns the garden and its gate." for n in range(200))
    with Index(tmp_path_factory.mktemp("flats") / "index", preset="keyword") as opened:
        opened.add([Document(text, id=f"flat{n}") for n, text in enumerate(texts, 1)])
        yield opened


def reads(request):
    passage, rent = re.search(r"\[(\w+)\] [^\[]*rent is (\$\d+)", request.text).groups()
    return f"1. {rent} [{passage}]\n2. Not found"


def test_without_a_model_a_cell_is_the_quoted_sentence_or_empty(index):
    frame = review_table(index, [RENT, PARKING], filter={"document": {"$ne": "flat3"}}).to_frame()
    assert list(frame["document"]) == ["flat1", "flat2", "flat4"]
    assert list(frame[RENT]) == [f"The monthly rent is ${n}00." for n in (1, 2, 4)]
    assert list(frame[PARKING]) == [ATTACK, "", ""]
    assert frame[f"{RENT} (place)"][1].startswith("flat2") and not frame[f"{PARKING} (quote)"][1]


def test_a_notebook_shows_one_column_for_each_question(index):
    view = html.fromstring(review_table(index, [RENT, PARKING])._repr_html_())
    assert view.xpath("//th/text()") == ["document", RENT, PARKING]
    assert ATTACK in view.xpath("//td/text()")


def test_text_stays_text_in_every_format_and_a_cell_opens_its_source(index, tmp_path):
    table = review_table(index, [PARKING])
    for name in ("t.xlsx", "t.csv", "t.html"):
        table.save(tmp_path / name)
    cell = openpyxl.load_workbook(tmp_path / "t.xlsx").active["B2"]
    assert (cell.value, cell.data_type) == (ATTACK, "s")
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines()))
    assert rows[0][PARKING] == f"'{ATTACK}"
    page = html.parse(tmp_path / "t.html").getroot()
    [link] = page.xpath("//td/a")
    assert link.text == ATTACK and not page.xpath("//script")
    assert page.get_element_by_id(link.get("href")[1:]).find(".//mark").text == ATTACK


def test_a_model_is_called_once_for_each_document_in_parallel(index):
    together = threading.Barrier(4, timeout=60)
    model = ScriptedChatModel(replies=[lambda request: (together.wait(), reads(request))[1]])
    table = review_table(index, [RENT, PARKING], model, checker=False)
    assert len(model.requests) == 4 and max(len(each.text) for each in model.requests) < 4_000
    for number, (document, row) in enumerate(table.cells.items(), 1):
        [citation] = row[RENT].citations
        assert (row[RENT].text, row[PARKING].text) == (f"${number}00", "")
        assert citation.document == document and citation.verified and not citation.wrong


@pytest.mark.parametrize(
    ("reply", "check"),
    [
        ("1. $999 [{0}]", "(unconfirmed|unsupported|contradicted): .*999"),
        ("1. $200 [c0000000]", "not verified"),
        ("$200", "not checked The model cited nothing"),
        ("", "not checked The model gave no answer"),
    ],
)
def test_a_value_that_its_source_does_not_bear_out_is_flagged(index, reply, check):
    model = ScriptedChatModel(replies=[reply])
    frame = review_table(
        index, [RENT], model, checker=False, filter={"document": "flat2"}
    ).to_frame()
    assert re.match(check, frame[f"{RENT} (check)"][0])


def test_an_interrupted_run_resumes(index, tmp_path):
    options = {"journal": tmp_path / "rows", "concurrency": 1, "checker": False}
    failing = ScriptedChatModel(replies=[reads, reads, *[ConnectionError("down")] * 2])
    with pytest.raises(ServiceError, match="run it again"):
        review_table(index, [RENT, PARKING], failing, **options)
    with options["journal"].open("a") as file:
        file.write('\n["cut sho')
    model = ScriptedChatModel(replies=[reads])
    tables = [review_table(index, [RENT, PARKING], model, **options) for _ in range(2)]
    assert len(model.requests) == 2 and tables[0].cells == tables[1].cells
    assert list(tables[1].to_frame()[RENT]) == ["$100", "$200", "$300", "$400"]


@pytest.mark.parametrize("questions", [RENT, [], [RENT, RENT], ["document"], [" "]])
def test_questions_that_cannot_head_columns_are_refused(index, questions):
    with pytest.raises(UsageError):
        review_table(index, questions)


def test_the_command_writes_nothing_among_the_documents(tmp_path, capsys):
    (folder := tmp_path / "flats").mkdir()
    (folder / "a.txt").write_text("Flat 1 is let. The monthly rent is $100.")
    command = ["table", str(folder), "-q", RENT, "--preset=keyword", f"--index={tmp_path / 'i'}"]
    assert main([*command, "--out", str(folder / "t.csv")]) == 2
    assert main([*command, "--out", str(tmp_path / "t.pdf")]) == 2
    assert main([*command, "--out", str(tmp_path / "t.csv")]) == 0
    assert "1 answered" in capsys.readouterr().out and "$100" in (tmp_path / "t.csv").read_text()
    assert [path.name for path in folder.iterdir()] == ["a.txt"]
