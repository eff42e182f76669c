import docx
import openpyxl
import pytest
from langchain_core.documents import Document
from pptx import Presentation

from agentkit import Agent, Index
from agentkit.tools import create_tools


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("documents")
    book, rules, deck = openpyxl.Workbook(), docx.Document(), Presentation()
    sheet = book.create_sheet("Repairs")
    for row in (["Item", "Cost"], ["Roof", 70], ["Boiler", 950]):
        sheet.append(row)
    for heading, text in (("Parking", "Use the yard."), ("Laundry", "The dryers close at nine.")):
        rules.add_heading(heading, 2)
        rules.add_paragraph(text)
        deck.slides.add_slide(deck.slide_layouts[1]).shapes.title.text = f"{heading} survey"
    book.save(folder / "costs.xlsx")
    rules.save(folder / "rules.docx")
    deck.save(folder / "talk.pptx")
    (folder / "keys.csv").write_text("Door,Key\nCellar,7\n")
    (folder / "note.html").write_text("<p>It was dry all week.<p>Otters float on the pond.")
    with Index(tmp_path_factory.mktemp("index"), preset="keyword") as made:
        made.add(folder)
        made.add([Document("Moles dig.", id="moles.xlsx")])
        yield made


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("boiler", "costs.xlsx, sheet “Repairs”, row 3"),
        ("dryers", "rules.docx, section “Laundry”"),
        ("laundry survey", "talk.pptx, slide 2"),
        ("cellar", "keys.csv, row 2"),
        ("otters", "note.html, paragraph 2"),
        ("moles", "moles.xlsx, line 1"),
    ],
)
def test_a_citation_names_a_place_that_a_person_can_open(index, question, expected):
    assert index.search(question)[0].citation == expected


def test_the_place_reaches_pages_answers_and_tools(index):
    assert index.search_pages("laundry survey")[0].citation == "talk.pptx, slide 2"
    assert "sheet “Repairs”, row" in Agent(index).ask("boiler").citations[0].place
    [search] = [tool for tool in create_tools(index) if tool.name == "search_evidence"]
    assert 'place="section “Laundry”"' in search.invoke({"query": "dryers"})
