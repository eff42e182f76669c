import random
from collections import Counter
from itertools import accumulate, product

import pytest
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Paragraph, SimpleDocTemplate, Spacer, Table

from agentkit.sources import Kind, read_file, render_pages
from agentkit.sources.common.cells import write_row
from agentkit.sources.paged.assembly import parse_pages
from agentkit.sources.paged.layout import Drawing, Line, Word
from agentkit.sources.paged.tables import find_tables
from tests.support.parsing import check_rules, find, texts
from tests.support.pdfs import assert_boxes_frame_the_red_text, rows, write_pdf, write_raw_pdf

GRID = [("GRID", (0, 0), (-1, -1), 0.5, "black")]
STYLES = {
    "boxes": GRID,
    "bare": [],
    "lines": [("LINEBELOW", (0, 0), (-1, -1), 0.5, "black")],
    "book": [("LINEBELOW", (0, at), (-1, at), 0.8, "black") for at in (0, -1)],
    "stripes": [("ROWBACKGROUNDS", (0, 1), (-1, -1), ["lightblue", None])],
    "uprights": [
        ("LINEBEFORE", (0, 0), (-1, -1), 0.5, "black"),
        ("BOX", (0, 0), (-1, -1), 0.5, "black"),
        ("LINEBELOW", (0, 0), (-1, 0), 0.5, "black"),
    ],
    "dark header": [
        ("BACKGROUND", (0, 0), (-1, 0), "navy"),
        ("TEXTCOLOR", (0, 0), (-1, 0), "white"),
    ],
}
LABELS = ["Rent", "Service charges", "Repairs to the roof", "Tax (local)", "Flat 7", "Insurance"]
NAMES = ["2023", "Budget", "Per unit", "Change", "Q1 2024"]
PROSE = "The board reviewed these figures at its last meeting, and found no cause to change them."


def build(path, *parts):
    SimpleDocTemplate(str(path)).build(list(parts))
    return read_file(path)


@pytest.mark.parametrize("style", STYLES)
def test_random_tables_come_back_cell_for_cell(tmp_path, style):
    for seed in range(8):
        draw = random.Random(seed)
        forms = draw.choices(["{:,}", "({:,})", "${:,}", "{}.5%", "-{}"], k=draw.randint(2, 5))
        grid = [[draw.choice(["", "Item"]), *NAMES[: len(forms)]]]
        for label in draw.sample(LABELS, draw.randint(3, 6)):
            grid.append([label, *(form.format(draw.randint(1, 1500)) for form in forms)])
        grid[2][draw.randint(1, len(forms))] = draw.choice(["", "—", "n/a"])
        aligned = ("ALIGN", (1, 0), (-1, -1), draw.choice(["LEFT", "RIGHT", "CENTER"]))
        table = Table(grid, style=[*STYLES[style], aligned], spaceBefore=8, spaceAfter=8)
        parsed = build(tmp_path / "a.pdf", Paragraph(PROSE), table, Paragraph(PROSE))
        assert parsed.text.split("\n") == [PROSE, *map(write_row, grid), PROSE], seed
        assert parsed.notes == ()


@pytest.mark.parametrize("lines", ["boxes", "underlines", "none"])
def test_a_stacked_and_wrapped_header_is_whole(tmp_path, lines):
    grid = [
        ["", "13 weeks ended", "", "52 weeks ended", ""],
        ["", "January 28,\n2023", "January 29,\n2022", "January 28,\n2023", "January 29,\n2022"],
        ["Net sales", "3,226", "2,729", "10,208", "8,630"],
        ["Net income", "340", "289", "1,242", "985"],
    ]
    style = [
        ("SPAN", (1, 0), (2, 0)),
        ("SPAN", (3, 0), (4, 0)),
        ("ALIGN", (1, 0), (-1, -1), "CENTER"),
    ]
    style += {
        "boxes": GRID,
        "underlines": [("LINEBELOW", (1, 0), (-1, 1), 0.5, "black")],
        "none": [],
    }[lines]
    caption = Paragraph("Table 2. Results for the year"), Paragraph("(in millions)"), Spacer(1, 6)
    parsed = build(tmp_path / "a.pdf", *caption, Table(grid, style=style, hAlign="LEFT"))
    assert rows(parsed)[:3] == [
        "| | 13 weeks ended | 13 weeks ended | 52 weeks ended | 52 weeks ended |",
        "| | January 28, 2023 | January 29, 2022 | January 28, 2023 | January 29, 2022 |",
        "| Net sales | 3,226 | 2,729 | 10,208 | 8,630 |",
    ]
    quotes = texts(parsed)
    table = parsed.outline.table(len(quotes) - 1)
    assert len(table.headers) == 2
    assert "Results for the year" in quotes[table.caption]
    assert "(in millions)" in quotes[table.unit]


def test_merged_and_wrapped_cells_in_boxes(tmp_path):
    grid = [
        ["Customer", "Site", "Terms"],
        ["Acme", "Leeds", "Pays by the tenth\nof each month"],
        ["", "York", "Pays yearly"],
        ["Zenith", "Hull", ""],
    ]
    table = Table(
        grid, style=[*GRID, ("SPAN", (0, 1), (0, 2)), ("VALIGN", (0, 0), (-1, -1), "MIDDLE")]
    )
    assert rows(build(tmp_path / "a.pdf", table))[1:] == [
        "| Acme | Leeds | Pays by the tenth of each month |",
        "| Acme | York | Pays yearly |",
        "| Zenith | Hull | |",
    ]


def test_a_label_between_two_lines_serves_all_of_their_rows(tmp_path):
    grid = [["Town", "Flat", "Rent"]]
    for town in ("Ely", "York"):
        grid += [[town, "Small", "900"], ["", "Middle", "1,000"], ["", "Large", "1,200"]]
    style = [("SPAN", (0, at), (0, at + 2)) for at in (1, 4)] + [
        ("VALIGN", (0, 0), (0, -1), "MIDDLE")
    ]
    style += [("LINEBELOW", (0, at), (-1, at), 0.5, "black") for at in (0, 3, 6)]
    found = rows(build(tmp_path / "a.pdf", Table(grid, style=style)))
    assert found[3:5] == ["| Ely | Large | 1,200 |", "| York | Small | 900 |"]


def test_a_statement_keeps_its_signs_groups_and_wrapped_labels(tmp_path):
    canvas = Canvas(str(tmp_path / "a.pdf"))
    body = [
        ("", "2024", "2023"),
        ("Current assets:", "", ""),
        ("Cash " + "." * 40, "1,200", "980"),
        ("Receivables from customers, net of", "", ""),
        ("allowances", "(40)", "—"),
    ]
    for down, (label, *values) in enumerate(body):
        canvas.drawString(50, 700 - 14 * down, label)
        for right, value in zip((380, 460), values, strict=True):
            canvas.drawRightString(right, 700 - 14 * down, value)
    for left in (320, 400):
        canvas.drawString(left, 672, "$")
    canvas.save()
    assert rows(read_file(tmp_path / "a.pdf")) == [
        "| | 2024 | 2023 |",
        "| Current assets: | | |",
        "| Cash | $ 1,200 | $ 980 |",
        "| Receivables from customers, net of allowances | (40) | — |",
    ]


@pytest.mark.parametrize("style", ["boxes", "bare"])
@pytest.mark.parametrize("value", ["{},500", "Tenant {}"])
def test_a_table_goes_on_under_its_header_on_the_next_page(tmp_path, style, value):
    grid = [
        ["Flat", "Town", "Entry"],
        *([f"Flat {n}", "Ely", value.format(n)] for n in range(10, 60)),
    ]
    parsed = build(tmp_path / "a.pdf", Table(grid, style=STYLES[style]))
    assert rows(parsed) == list(map(write_row, grid))
    last = find(parsed, "Flat 59")
    assert (last.page, last.lead) == (2, "| Flat | Town | Entry |")


def test_a_second_table_has_its_own_header(tmp_path):
    lines = [
        "\t2024\t2023",
        "Sales\t120\t110",
        "Costs\t80\t75",
        "",
        "\t2022\t2021",
        "Sales\t90\t85",
        "Costs\t70\t65",
    ]
    parsed = read_file(write_pdf(tmp_path / "a.pdf", [lines]))
    assert find(parsed, "| 70 |").lead == "| | 2022 | 2021 |"
    assert "| 75 |\n\n| | 2022" in parsed.text


def test_a_table_in_one_column_takes_nothing_from_the_other(tmp_path):
    canvas = Canvas(str(tmp_path / "a.pdf"))
    for down in range(8):
        canvas.drawString(40, 700 - 14 * down, "and so the words of this column run on")
    for down, cells in enumerate([("Town", "Rent"), ("Ely", "900"), ("York", "1,100")]):
        for left, cell in zip((320, 420), cells, strict=True):
            canvas.drawString(left, 700 - 14 * down, cell)
    canvas.save()
    assert rows(read_file(tmp_path / "a.pdf")) == [
        "| Town | Rent |",
        "| Ely | 900 |",
        "| York | 1,100 |",
    ]


@pytest.mark.parametrize("marks", ["• • •", "1. 2. 3.", "(a) (b) (c)", "1 2 3"])
def test_a_list_is_no_table(tmp_path, marks):
    lines = [f"{mark}\tTurn the valve a little further." for mark in marks.split()]
    assert rows(read_file(write_pdf(tmp_path / "a.pdf", [lines]))) == []


def test_rising_prices_are_no_table_of_contents(tmp_path):
    lines = ["Plan\tPrice", *(f"Plan {name}\t{10 * n}" for n, name in enumerate("ABCDEF", 1))]
    assert rows(read_file(write_pdf(tmp_path / "a.pdf", [lines])))[-1] == "| Plan F | 60 |"


def test_a_font_that_understates_its_size_makes_no_table(tmp_path):
    font = "/BaseFont/Helvetica/FirstChar 32/LastChar 126/Widths[" + "50000 " * 95 + "]"
    lines = "".join(
        f"({line}) Tj 0 -13 Td "
        for line in ["The Big Red Van", "Has Not Yet Met", "Our Old Tin Cow"]
    )
    path = write_raw_pdf(tmp_path / "a.pdf", f"BT /F 0.1 Tf 40 300 Td {lines} ET", font=font)
    assert rows(read_file(path)) == []


def test_a_chart_gives_neither_rows_nor_headings(tmp_path):
    canvas = Canvas(str(tmp_path / "a.pdf"))
    for down, (town, share) in enumerate(
        [("ELY", 21), ("YORK", 34), ("HULL", 48), ("BATH", 62), ("LEEDS", 75)]
    ):
        canvas.setFont("Helvetica-Bold", 12)
        canvas.drawString(50, 700 - 20 * down, town)
        canvas.rect(110, 698 - 20 * down, 2 * share, 12, stroke=0, fill=1)
        canvas.drawString(300, 700 - 20 * down, f"{share}%")
    canvas.setFont("Helvetica", 12)
    canvas.drawString(50, 560, PROSE)
    canvas.save()
    parsed = read_file(tmp_path / "a.pdf")
    assert set(parsed.sentences["kind"]) == {Kind.PROSE}
    assert "HULL 48%" in parsed.text


@pytest.fixture
def red_cell(tmp_path):
    """The same figure stands in several cells, and one is red. The file goes down its columns."""
    canvas = Canvas(str(tmp_path / "a.pdf"), pagesize=(400, 200))
    columns = [("Item", "Rent", "Tax"), ("North", "250", "250"), ("South", "250", "250")]
    for across, column in enumerate(columns):
        for down, cell in enumerate(column):
            canvas.setFillColor("red" if (across, down) == (1, 2) else "black")
            canvas.drawString(40 + 100 * across, 150 - 16 * down, cell)
    canvas.save()
    return tmp_path / "a.pdf"


def test_a_cell_has_its_own_box(red_cell):
    text = read_file(red_cell).text
    assert text.endswith("| Tax | 250 | 250 |")
    assert_boxes_frame_the_red_text(red_cell, "250", text=text, at=text.index("| Tax") + 8)


def test_text_from_an_index_of_format_1_has_its_boxes(red_cell):
    stored = "Item\nRent\nTax\nNorth\n250\n250\nSouth\n250\n250"
    assert_boxes_frame_the_red_text(red_cell, "250", text=stored, at=stored.index("250\nSouth"))


@pytest.mark.parametrize("style", ["boxes", "bare"])
def test_a_scanned_table_is_rebuilt(tmp_path, style):
    grid = [
        ["Account", "Debit", "Credit"],
        ["Rent", "900", ""],
        ["Refund", "", "250"],
        ["Total", "900", "250"],
    ]
    red = ("TEXTCOLOR", (0, 2), (0, 2), "red")
    page = SimpleDocTemplate(
        str(tmp_path / "a.pdf"),
        pagesize=(260, 120),
        leftMargin=5,
        rightMargin=5,
        topMargin=10,
        bottomMargin=5,
    )
    page.build([Table(grid, colWidths=70, style=[*STYLES[style], red])])
    [image] = render_pages(tmp_path / "a.pdf", max_pixels=150_000)
    image.rotate(1.5, resample=3, fillcolor="white").save(tmp_path / "a.png")
    assert rows(read_file(tmp_path / "a.png")) == list(map(write_row, grid))
    assert_boxes_frame_the_red_text(tmp_path / "a.png", "Refund")


def test_any_scatter_of_words_and_lines_loses_no_word():
    pool = ["Rent", "net of", "2024", "1,200", "(40)", "—", "$", "%", "Total:", "(in millions)"]
    pool += ["Table 1", "a", "•", "1.", "." * 9, "7", "Year ended December 31,", "收入"]
    for seed in range(400):
        page, drawing = scatter(random.Random(seed), pool)
        words = Counter(word for line in page for word in line.text.replace(".", " ").split())
        parsed = parse_pages([find_tables(page, drawing)])
        check_rules(parsed)
        for word, count in words.items():
            assert parsed.text.count(word) >= count, (seed, word)


def scatter(draw, pool):
    lines, xs = [], sorted(draw.sample(range(20, 500, 20), draw.randint(2, 6)))
    ys = list(accumulate(draw.choices([6, 12, 12, 14, 24], k=draw.randint(2, 10))))
    kinds = {x: draw.sample(pool, 3) for x in xs}
    for y, x in product(ys, xs):
        if draw.random() < 0.75:
            text, left = draw.choice(kinds[x] if y > ys[1] else pool), x + draw.choice([2, 2, 9])
            place = left, left + 5 * len(text), y, 10, y == ys[0]
            lines.append(
                Line(text, *place, [Word(text, *place, 50 * len(lines), 50 * len(lines) + 1)])
            )
    share = draw.choice([0, 0.5, 1])
    rules = [(x, -5, x, ys[-1] + 3) for x in xs if draw.random() < share]
    rules += [(draw.choice(xs[:2]), y + 3, 520, y + 3) for y in [-8, *ys] if draw.random() < share]
    return lines, Drawing(rules)


def test_a_word_that_runs_over_its_cells_edge_takes_in_no_neighbour(leases):
    assert "| Sampleford Waterworks | $30 |" in read_file(leases / "lease-12.pdf").text


@pytest.mark.parametrize("angle", [90, -90, 45])
@pytest.mark.parametrize("ruled", [True, False])
def test_turned_headers_stay_over_their_columns(tmp_path, angle, ruled):
    canvas = Canvas(str(tmp_path / "a.pdf"))
    canvas.setFont("Helvetica", 10)
    canvas.drawString(78, 650, "Depot")
    names = [["Vans in use"], ["Drivers"], ["Fuel", "(litres)"] if angle != 45 else ["Fuel"]]
    for column, lines in enumerate(names):
        canvas.saveState()
        canvas.translate(185 + 60 * column, 650)
        canvas.rotate(angle)
        for number, line in enumerate(lines):
            (canvas.drawString if angle > 0 else canvas.drawRightString)(0, -11 * number, line)
        canvas.restoreState()
    canvas.drawString(356, 650, "Cost")
    body = [[name, "12", "3.5", "410", "97"] for name in ("North", "East", "West", "Harbour")]
    edges = [72, 170, 230, 290, 350, 410]
    for number, row in enumerate(body):
        for x, cell in zip(edges, row, strict=False):
            canvas.drawString(x + 6, 631 - 20 * number, cell)
    if ruled:
        canvas.grid(edges, [745, 645, 625, 605, 585, 565])
    canvas.save()
    header = " | ".join(["Depot", *map(" ".join, names), "Cost"])
    expected = [f"| {header} |", *(f"| {' | '.join(row)} |" for row in body)]
    assert rows(read_file(tmp_path / "a.pdf")) == expected


@pytest.mark.parametrize("angle", [45, 90, -90])
@pytest.mark.parametrize("ruled", [False, True])
def test_turned_headers_may_stand_outside_the_boxes_or_hang_from_the_top(tmp_path, angle, ruled):
    canvas = Canvas(str(tmp_path / "a.pdf"))
    canvas.setFontSize(10)
    edges, names = [72, 170, 220, 270, 320], ["Vans in use", "Fuel", "Late deliveries made"]
    canvas.drawString(78, 646, "Depot")
    for x, name in zip(edges[1:], names, strict=False):
        canvas.saveState()
        canvas.translate(x + 22, 646 if angle > 0 else 735)
        canvas.rotate(angle)
        canvas.drawString(0, 0, name)
        canvas.restoreState()
    body = [[name, "12", "3.5", "410"] for name in ("North", "East", "West", "Harbour")]
    for number, row in enumerate(body):
        for x, cell in zip(edges, row, strict=False):
            canvas.drawString(x + (6 if x == 72 else 18), 626 - 20 * number, cell)
    if ruled:
        canvas.grid(edges, [640, 620, 600, 580, 560])
    canvas.save()
    expected = [f"| {' | '.join(row)} |" for row in (["Depot", *names], *body)]
    assert rows(read_file(tmp_path / "a.pdf")) == expected
