import pytest
from reportlab.pdfgen.canvas import Canvas

from agentkit.sources import Kind, read_file
from tests.support.parsing import find, texts
from tests.support.pdfs import write_pdf

FACTS = [f"The {word} valve is checked once a week." for word in ("red", "blue", "grey", "old")]


def test_bookmarks_are_the_sections(tmp_path):
    canvas = Canvas(str(tmp_path / "a.pdf"))
    pages = [
        ("1 Boilers", "Boilers", 0),
        ("Valves.", "Valves", 1),
        ("", "Spares", 1),
        ("Pumps", "Pumps", 0),
    ]
    for fact, (printed, title, level) in zip(FACTS, pages, strict=True):
        if printed.endswith("."):
            canvas.drawString(72, 700, f"{printed} {fact}")
        else:
            canvas.drawString(72, 730, printed)
            canvas.drawString(72, 700, fact)
        canvas.bookmarkPage(title)
        canvas.addOutlineEntry(title, title, level)
        canvas.bookmarkPage(fact)
        canvas.addOutlineEntry("Page 1", fact, level + 1)
        canvas.showPage()
    canvas.save()
    parsed = read_file(tmp_path / "a.pdf")
    assert [(one.title, one.depth, one.pages) for one in parsed.outline.sections] == [
        ("1 Boilers", 1, (1, 3)),
        ("Valves.", 2, (2, 2)),
        ("Spares", 2, (3, 3)),
        ("Pumps", 1, (4, 4)),
    ]


@pytest.mark.parametrize("footer", ["{}", "Page {} of 9", "- {} -", "Acme Handbook | {}"])
def test_running_lines_and_page_numbers_are_no_sentences(tmp_path, footer):
    pages = [["Acme Handbook", "", fact, "", footer.format(n)] for n, fact in enumerate(FACTS, 5)]
    parsed = read_file(write_pdf(tmp_path / "a.pdf", pages))
    assert texts(parsed) == FACTS
    assert "Acme Handbook" in parsed.text


def test_lines_that_differ_by_their_figures_are_kept(tmp_path):
    pages = [[f"Invoice {n}", fact, f"Total: {n}"] for n, fact in enumerate(FACTS, 1)]
    parsed = read_file(write_pdf(tmp_path / "a.pdf", pages))
    assert texts(parsed) == [line for page in pages for line in page]


@pytest.mark.parametrize("notice", ["Prices exclude tax.", "Repairs: 0113 496 0000"])
def test_a_notice_on_every_page_is_read_once(tmp_path, notice):
    pages = [[fact, "", notice] for fact in FACTS]
    assert texts(read_file(write_pdf(tmp_path / "a.pdf", pages))).count(notice) == 1


@pytest.mark.parametrize("leader", ["." * 40, " ." * 20, "\t"])
def test_contents_are_plain_entries(tmp_path, leader):
    titles = ["1. Scope", "2. Boilers", "3. Valves", "4. Pumps", "5. Spares"]
    lines = [f"{title}{leader}{3 * n}" for n, title in enumerate(titles, 1)]
    parsed = read_file(write_pdf(tmp_path / "a.pdf", [[*lines, "", FACTS[0]]], "Helvetica-Bold"))
    assert texts(parsed)[:5] == [f"{title} {3 * n}" for n, title in enumerate(titles, 1)]
    assert find(parsed, "Valves").kind == Kind.LIST_ITEM


@pytest.mark.parametrize(
    ("cover", "declared", "title"),
    [
        (
            [
                (16, "UNITED STATES"),
                (16, "SECURITIES AND EXCHANGE COMMISSION"),
                (18, "FORM 20-F"),
                (9, "For the fiscal year ended 31 March 2024"),
                (12, "Harbour Lights"),
                (7, "(Exact name of Registrant as specified in its charter)"),
            ],
            "Annual filing",
            "Harbour Lights Form 20-F, fiscal year ended 31 March 2024",
        ),
        ([(24, "DRAFT"), (18, "Boiler Handbook")], "Microsoft Word - b.doc", "Boiler Handbook"),
        (
            [(18, "Harbour Lights"), (16, "Annual Report 2024")],
            "",
            "Harbour Lights Annual Report 2024",
        ),
        ([(18, "Contents")], "Boiler Handbook", "Boiler Handbook"),
        ([(18, "Annual Report"), (12, "2024")], "Annual Report 2019", "Annual Report"),
        ([(18, "Boiler Handbook")], "Staff Travel Policy", "Boiler Handbook"),
        ([(18, "Boiler Handbook")], "Acme Boiler Handbook", "Acme Boiler Handbook"),
        ([(18, "Review 2023"), (10, "Against 2019")], "Review 2019", "Review 2023"),
        (
            [(14, "March 14, 2024"), (10, "Dear Ms Quill,"), (10, "Re: Your lease")],
            "",
            "Your lease",
        ),
        ([(14, "Leeds, 14th March 2024"), (10, "Dear Ms Quill,")], "", "a"),
        ([(18, "Board Minutes"), (18, "14 March 2024")], "", "Board Minutes 14 March 2024"),
        ([], "scan_0042", "a"),
    ],
)
def test_the_title_is_what_a_person_would_say(tmp_path, cover, declared, title):
    canvas = Canvas(str(tmp_path / "a.pdf"))
    canvas.setTitle(declared)
    for down, (size, line) in enumerate([*cover, *((10, fact) for fact in FACTS)]):
        canvas.setFontSize(size)
        canvas.drawString(72, 760 - 50 * down, line)
    canvas.save()
    assert read_file(tmp_path / "a.pdf").title == title
