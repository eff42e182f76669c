import datetime

import openpyxl
import pytest
import xlsxwriter
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font

from agentkit.errors import SourceError
from agentkit.sources import Kind, read_file
from agentkit.sources.earlier import holds_earlier_quote
from agentkit.sources.office.number_formats import show_number
from tests.support.parsing import find, texts


def read(tmp_path, text):
    (tmp_path / "rents.csv").write_text(text, "utf-8")
    return read_file(tmp_path / "rents.csv")


@pytest.mark.parametrize("separator", [",", ";", "\t", "|", ", "])
def test_a_row_is_a_sentence_under_its_header(tmp_path, separator):
    text = 'Rents, 2025~~\n\nFlat~Rent~Note\n1A~"4,200"~"New. Very\nquiet"\n~~\n2B~900\n'
    parsed = read(tmp_path, text.replace("Rents, 2025", '"Rents, 2025"').replace("~", separator))
    assert parsed.title == "rents"
    assert texts(parsed) == [
        "Rents, 2025",
        "| Flat | Rent | Note |",
        "| 1A | 4,200 | New. Very quiet |",
        "| 2B | 900 | |",
    ]
    assert find(parsed, "2B")[3:] == ("| Flat | Rent | Note |", 0, 6)


def test_decimal_commas_are_not_separators(tmp_path):
    assert texts(read(tmp_path, "a;b\n1,5;2,5\n3,5;4,5\n"))[1] == "| 1,5 | 2,5 |"


def test_an_unclosed_quote_is_named(tmp_path):
    with pytest.raises(SourceError, match="row 2 opens a quotation mark"):
        read(tmp_path, 'a,b\n1,"two\n3,4\n')


def test_workbook_cells_keep_their_meaning(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "Empty"
    sheet = book.create_sheet("North")
    for row in (
        [],
        ["From", "Rise", "Rent", "Zip"],
        [datetime.date(2025, 1, 2), 0.07, 0.1 + 0.2, 501],
    ):
        sheet.append(row)
    for name, pattern in {"B3": "0%", "C3": "[$€-407]0.00", "D3": "00000"}.items():
        sheet[name].number_format = pattern
    book.save(tmp_path / "rents.xlsx")
    row = find(read_file(tmp_path / "rents.xlsx"), "2025")
    assert row[:3] == ("| 2025-01-02 | 7% | €0.30 | 00501 |", Kind.TABLE_ROW, "North")
    assert (row.lead, row.line) == ("| From | Rise | Rent | Zip |", 3)


@pytest.mark.parametrize("above", ["Exported,today\n", "Details,,Values,\n", "Report\n\n"])
def test_the_header_is_found_under_other_rows(tmp_path, above):
    parsed = read(tmp_path, above + "Flat,Town,Rent,2025\n1A,Ely\0,40,5\n" + "2B,Rye,50,6\n" * 30)
    assert find(parsed, "Ely").lead == "| Flat | Town | Rent | 2025 |"


@pytest.mark.parametrize("later", ['12" pipe', 'pipe of 12"', "pipe"])
def test_a_stray_quote_between_tabs_joins_no_rows(tmp_path, later):
    parsed = read(tmp_path, f'Id\tPart\tCost\n1\t"Big valve\t5\n2\tTap\t6\n3\t{later}\t7\n')
    assert texts(parsed)[1:] == [
        '| 1 | "Big valve | 5 |',
        "| 2 | Tap | 6 |",
        f"| 3 | {later} | 7 |",
    ]
    assert find(parsed, "pipe").line == 4


def test_a_quoted_cell_between_tabs_may_hold_a_line_break(tmp_path):
    parsed = read(
        tmp_path, 'Id\t"Spare\npart"\tCost\n1\t"Big\n""red"" valve"\t5\n2\t"Hot\ntap"\t6\n'
    )
    assert texts(parsed)[1:] == ['| 1 | Big "red" valve | 5 |', "| 2 | Hot tap | 6 |"]


def test_a_column_of_decimal_commas_is_one_column(tmp_path):
    assert texts(read(tmp_path, "Preis\n12,50\n7\n1.013,75 €\n"))[1:] == [
        *("| 12,50 |", "| 7 |", "| 1.013,75 € |")
    ]


@pytest.mark.parametrize(
    ("value", "pattern", "shown"),
    [
        (1200, "[$R$-416] #,##0.00", "R$ 1,200.00"),
        (-1200, "[$CHF-807] #,##0", "-CHF 1,200"),
        (1200.5, '#,##0.00\\ "zł"', "1,200.50 zł"),
        (4.2, '$0.0"bn"', "$4.2bn"),
        (4_250_000, '#,##0.0,,"M"', "4.3M"),
        (4_250_000, "#,##0,\\k", "4,250k"),
        (4_200, '[>=1000000]0.0,,"M";[>=1000]0.0,"K";0', "4.2K"),
        (-5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$(5.00)"),
        (0, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$-"),
        (-0.125, "0.0%;[Red]-0.0%", "-12.5%"),
        (-1200, '"$"#,##0.00_);[Red]"$"#,##0.00', "-$1,200.00"),
        (-5, '0" CR";[Red]0" DR"', "5 DR"),
        (7, '0"%"', "7%"),
        (12, 'General" kg"', "12 kg"),
        (0.5, "#.##", ".5"),
        (12.5, ".00", "12.50"),
        (-0.001, "0.00", "0.00"),
        (12345, "0.00E+00", "1.23E+04"),
        (2.75, "# ?/?", "2 3/4"),
        (0.375, '# ?/8 "in"', "3/8 in"),
        (5551234567, "(000) 000-0000", "(555) 123-4567"),
        (3, ";;;", ""),
        (45659.5, "d/m/yyyy h:mm", "2025-01-02 12:00:00"),
        (45659, "[$-409]mmm-yy;@", "January 2025"),
        (0.75, "h:mm AM/PM", "18:00"),
        (1.5, "[h]:mm", "36:00"),
    ],
)
def test_a_number_is_read_as_its_format_shows_it(value, pattern, shown):
    assert show_number(value, pattern) == shown


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book, book.active


def read_book(tmp_path, book, **options):
    book.save(tmp_path / "a.xlsx")
    return read_file(tmp_path / "a.xlsx", **options)


def test_merged_cells_label_every_row_and_column(tmp_path):
    book, sheet = workbook(
        ["Firm", "Rent"], [None, "Old", "New"], ["Acme", 1, 2], [None, 3, 4], ["Zed", "free"]
    )
    for area in ("A1:A2", "B1:C1", "A3:A4", "B5:C5"):
        sheet.merge_cells(area)
    parsed = read_book(tmp_path, book)
    assert texts(parsed)[1:] == [
        *("| Firm | Rent | Rent |", "| Firm | Old | New |"),
        *("| Acme | 1 | 2 |", "| Acme | 3 | 4 |", "| Zed | free | free |"),
    ]
    assert parsed.outline.table(4).headers == range(1, 3)


def test_what_a_workbook_hides_is_left_out_unless_asked_for(tmp_path):
    changed = CellRichText(TextBlock(InlineFont(strike=True), "9"), "8 net")
    book, sheet = workbook(
        *(["Item", "Cost", "Price"], ["Bolt", 31, changed], ["Nut", 32, 5]),
        *(["Secret", 33, 6], ["Folded", 34, 7]),
    )
    sheet["C3"].font = Font(strike=True)
    sheet.column_dimensions["B"].hidden = sheet.row_dimensions[4].hidden = True
    sheet.row_dimensions.group(5, 5, hidden=True)
    book.create_sheet("Internal").append(["Floor"])
    book["Internal"].sheet_state = "veryHidden"
    parsed = read_book(tmp_path, book)
    assert texts(parsed)[1:] == [
        "| Item | Price |",
        "| Bolt | 8 net |",
        "| Nut | |",
        "| Folded | 7 |",
    ]
    assert parsed.notes == (
        "left out: 2 struck-out passages, 1 hidden row, 1 hidden column, 1 hidden sheet",
    )
    whole = read_book(tmp_path, book, hidden=True)
    assert "| Secret | 33 | 6 |" in whole.text and find(whole, "Floor").heading == "Internal"


def test_rows_that_a_filter_passes_over_are_read(tmp_path):
    book, sheet = workbook(["Item", "Price"], ["Bolt", 4], ["Nut", 5])
    sheet.auto_filter.ref = "A1:B3"
    sheet.auto_filter.add_filter_column(0, ["Bolt"])
    sheet.row_dimensions[3].hidden = True
    assert find(read_book(tmp_path, book), "Nut").line == 3


@pytest.mark.parametrize(("saved", "shown"), [(None, "=3*4"), (0, "=3*4"), (12, "12")])
def test_a_formula_without_a_result_is_reported(tmp_path, saved, shown):
    if saved is None:
        parsed = read_book(tmp_path, workbook(["Item", "Sum"], ["Bolt", "=3*4"])[0])
    else:
        with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["Item", "Sum"])
            sheet.write(1, 0, "Bolt")
            sheet.write_formula(1, 1, "=3*4", None, saved)
        parsed = read_file(tmp_path / "a.xlsx")
    assert texts(parsed)[-1] == f"| Bolt | {shown} |"
    assert ["no saved result" in note for note in parsed.notes] == [True] * (not saved)


@pytest.mark.parametrize(
    ("quote", "holds"),
    [
        ("| | Bolt | $4250000.5 | 7.25% |", True),
        ("| | | 3 | 1 |", True),
        ("| | Bolt | $425000 | 7.25% |", False),
        ("| | Bolt | 7.25% | $4250000.5 |", False),
        ("| |", False),
    ],
)
def test_a_row_quoted_by_the_first_readers_is_still_found(tmp_path, quote, holds):
    book, sheet = workbook([None, "Item", "Sum", "Tax"], [None, "Bolt", 4250000.5, 0.0725])
    sheet.append([None, None, 3, 1])
    sheet.merge_cells("B2:B3")
    sheet["D3"].font = Font(strike=True)
    sheet["C2"].number_format, sheet["D2"].number_format = '$0.0,,"M"', "0%"
    parsed = read_book(tmp_path, book)
    assert "| Bolt | $4.3M | 7% |" in parsed.text
    assert holds_earlier_quote(quote, 1, tmp_path / "a.xlsx", parsed) == holds
