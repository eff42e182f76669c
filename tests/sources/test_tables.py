import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentkit.sources import Kind
from agentkit.sources.common.builder import Builder
from agentkit.sources.common.cells import Cell, split_row
from agentkit.sources.common.tables import table_rows
from tests.support.parsing import check_rules, sentences

MARKS = {Kind.PROSE: "p", Kind.TABLE_HEADER: "h", Kind.TABLE_ROW: "r"}


def laid_out(sheet):
    """A sheet is written with "/" between rows, and comes back so, each row after its kind."""
    rows = table_rows((row.split(",") for row in sheet.split("/")), sheet=True)
    return " / ".join(f"{MARKS[row.kind]} {','.join(split_row(row.text))}" for row in rows)


@pytest.mark.parametrize(
    ("sheet", "expected"),
    [
        ("/,Pool figures/,Month,Swims/,May,4", "p Pool figures / h Month,Swims / r May,4"),
        (
            "Area,2024,,2025,/,In,Out,In,Out/N,1,2,3,4",
            "h Area,2024,2024,2025,2025 / h ,In,Out,In,Out / r N,1,2,3,4",
        ),
        (",,Year ended/,2024,2023/Tax,1,2", "h ,Year ended,Year ended / h ,2024,2023 / r Tax,1,2"),
        (
            ",Unit,,Total/Item,price,Qty,cost/A,1,2,2",
            "h ,Unit,,Total / h Item,price,Qty,cost / r A,1,2,2",
        ),
        ("Item,Mass,Cost/,kg,£m/A,1,2", "h Item,Mass,Cost / h ,kg,£m / r A,1,2"),
        ("Name,Home,/,Road,Town/Ann,High,Ely", "h Name,Home, / h ,Road,Town / r Ann,High,Ely"),
        ("Spare,Unit,Net/part,price,mass/A,1,2", "h Spare,Unit,Net / h part,price,mass / r A,1,2"),
        ("Item,Old,New/Bolt,ask,ask/A,1,2", "h Item,Old,New / r Bolt,ask,ask / r A,1,2"),
        ("Saved,today//Name,Town,Rent/Ann,Ely,4", "p Saved today / h Name,Town,Rent / r Ann,Ely,4"),
        (
            "Who,Job/Ann,Dev//Sites/Site,Town/HQ,Ely",
            "h Who,Job / r Ann,Dev / p Sites / h Site,Town / r HQ,Ely",
        ),
        (
            "Who,Job/A/Ann,Dev//B/Bo,Ops/Cy,Ops",
            "h Who,Job / r A, / r Ann,Dev / r B, / r Bo,Ops / r Cy,Ops",
        ),
        ("Size,10,20/Bolt,9,4", "h Size,10,20 / r Bolt,9,4"),
        ("Rent,900/Fee,20", "r Rent,900 / r Fee,20"),
        ("Name:,Ann/Town:,Ely", "r Name:,Ann / r Town:,Ely"),
        ("Item,Cost/Bolt,ask/Nut,2/Pin,3", "h Item,Cost / r Bolt,ask / r Nut,2 / r Pin,3"),
        (
            "Item,Cost//Bolt,4/Nut,2//Pin,n.a./Tap,1",
            "h Item,Cost / r Bolt,4 / r Nut,2 / r Pin,n.a. / r Tap,1",
        ),
        (
            "Name,Town//Ann,Ely//Bo,Rye//Cy,Ayr//Di,Ely",
            "h Name,Town / r Ann,Ely / r Bo,Rye / r Cy,Ayr / r Di,Ely",
        ),
        (
            "Item,Cost/Bolt,4//Staff/Name,Pay/Ann,50//All are before any tax",
            "h Item,Cost / r Bolt,4 / p Staff / h Name,Pay / r Ann,50 / p All are before any tax",
        ),
        ("Item,Cost/Bolt,4//Name,Town/Ann,Ely", "h Item,Cost / r Bolt,4 / h Name,Town / r Ann,Ely"),
        ("Item,Cost,,Name,Pay/Bolt,4,,Ann,50", "h Item,Cost / r Bolt,4 / h Name,Pay / r Ann,50"),
        ("Item,Q1,,Q2,Q3/Bolt,4,,5,6", "h Item,Q1,Q2,Q3 / r Bolt,4,5,6"),
        (",Q1,Q2/Tax,1,2/,Q3,Q4/Tax,3,4", "h ,Q1,Q2 / r Tax,1,2 / h ,Q3,Q4 / r Tax,3,4"),
        (
            "Item,Sum/North/Bolt,4//South/Bolt,5",
            "h Item,Sum / r North, / r Bolt,4 / r South, / r Bolt,5",
        ),
    ],
)
def test_titles_headers_and_tables_are_told_apart(sheet, expected):
    assert laid_out(sheet) == expected


def test_a_table_goes_on_under_its_header_if_it_is_as_wide():
    builder = Builder()
    for grid in ([["Item", "A", "B"], ["Bolt", "4", "1"]], [["Nut", "2", "3"]], [["Pin", "9"]]):
        builder.new_page()
        builder.table(grid)
    found = sentences(builder.finish())
    assert [row.lead for row in found[1:]] == ["| Item | A | B |", "| Item | A | B |", None]


def test_a_reader_finds_its_cells_in_the_text():
    grid = [
        ["", Cell("Year", across=2, source=1), ""],
        ["a|b", Cell("4", source=2), Cell("4", source=3)],
    ]
    found = [
        (row.text[start:end], getattr(cell, "source", None))
        for row in table_rows(grid, header=1)
        for start, end, cell in row.spans()
    ]
    assert found == [("Year", 1), ("Year", 1), ("a\\|b", None), ("4", 2), ("4", 3)]


WORDS = st.sampled_from(
    ["", "", " ", "Item", "Sum:", "4", "12", "2024", "$", "%", "£m", "a|b", "Total"]
)
SPANS = st.integers(1, 3)
CELLS = WORDS | WORDS | st.builds(Cell, WORDS, across=SPANS, down=SPANS, marked=st.booleans())


@given(st.lists(st.lists(CELLS, max_size=6), max_size=10), st.booleans())
def test_any_grid_keeps_every_cell_and_the_rules(grid, sheet):
    builder = Builder()
    builder.table(grid, numbered=sheet)
    parsed = builder.finish()
    check_rules(parsed)
    cells = [cell for row in grid for cell in row if cell.strip()]
    assert all(parsed.text.replace("\\", "").count(cell) >= cells.count(cell) for cell in cells)
    assert all(label < row for row, label in enumerate(parsed.outline.labels))
    assert sum(len(block.sentences) for block in parsed.outline.blocks) == len(parsed.sentences)


@pytest.mark.parametrize(
    ("below", "headers"),
    [
        ("City,Country/Lyon,France", 2),
        ("Name,Desk/Ann,North", 2),
        ("/Tree,Leaf/Oak,Lobed", 2),
        ("Cy,Audit/Di,Audit", 1),
        ("Cy,Sales/Di,Audit", 1),
        ("Cy,Audit/Di,Legal", 1),
        ("Cy,cy@example.com/Di,di@example.com", 1),
    ],
)
def test_a_second_table_of_words_has_its_own_header(below, headers):
    rows = laid_out(f"Name,Team/Ann,Sales/Bo,Legal//{below}").split(" / ")
    assert sum(row.startswith("h ") for row in rows) == headers


@pytest.mark.parametrize(
    ("sheet", "lead", "noted"),
    [
        ("Who,Mail/Ann,a@x.org/Bo,b@x.org//Herb,Taste/Mint,Cool", "| Herb | Taste |", False),
        ("Who,Job/Ann Li,Cook/Bo Wu,Vet//Cy Ng,Pilot/Di Fo,Nurse", "| Who | Job |", False),
        ("Who,Job/Ann,Cook/Bo,Vet//Cy,Pilot/Di,Pilot", "| Who | Job |", False),
        ("Who,Job/Ann,Cook/Bo,Vet//Herb,Taste/Mint,Cool", None, True),
        ("Who,Job/Ann,Cook/Bo,Vet//Cy,Pilot//Di,Nurse", "| Who | Job |", False),
    ],
)
def test_rows_after_a_gap_get_the_right_header_or_none(sheet, lead, noted):
    builder = Builder()
    builder.table((row.split(",") for row in sheet.split("/")), numbered=True)
    parsed = builder.finish()
    assert (sentences(parsed)[-1].lead or None) == lead
    assert [note[:5] for note in parsed.notes] == ["row 5"] * noted
