"""A clause is shown under its own heading or none, and never under the one before."""

import pytest
from reportlab.pdfgen.canvas import Canvas

from agentkit.sources import parse_text, read_file
from tests.support.parsing import find

OPENING = "This agreement is made between the two parties who sign it at the foot of its last page."
COSTS = "Each party bears its own costs, including those of its lawyers and of its other advisers."
LAW = "This agreement is governed by the laws of Ontario, whose courts settle any dispute over it."


@pytest.mark.parametrize(
    "clauses",
    [
        ["7. Expenses", COSTS, f"9. {LAW}"],
        ["7 Expenses", COSTS, f"8 {LAW}"],
        ["Section 9.9 Expenses", COSTS, f"Section 9.10 Governing law. {LAW}"],
        [f"6.4 Expenses. {COSTS}", f"7.1 {LAW}"],
        ["Article IV Expenses", COSTS, f"Article V. {LAW}"],
        ["Expenses.", COSTS, f"Governing Law. {LAW}"],
        [f"4. {COSTS}", "EXPENSES", COSTS, f"5. {LAW}"],
        ["RECITALS", COSTS, "NOW, THEREFORE, the parties agree as follows.", LAW],
        ["Background", COSTS, f"1. {LAW}", f"2. {COSTS}"],
        ["3. Expenses", f"3.1 {COSTS}", f"4.1 {LAW}"],
        ["9. General", f"9.1 Expenses. {COSTS}", "IN WITNESS WHEREOF, they sign in Ontario."],
        ["EXPENSES", COSTS, "Yours sincerely,", "Ada Okafor, who is of Ontario, has signed."],
        [f"(f) {COSTS}", "Harbour Lights Limited", "Attention: the general counsel.", f"(g) {LAW}"],
    ],
)
def test_a_clause_ends_the_section_before_it(clauses):
    parsed = parse_text("\n\n".join(["SUPPLY AGREEMENT", OPENING, *clauses, OPENING]))
    assert find(parsed, "Ontario").heading == "SUPPLY AGREEMENT"


def test_clauses_may_be_numbered_on_through_headings_and_hold_lists():
    clauses = ["COSTS", f"1. {COSTS}", "DISPUTES", f"2. {LAW} {COSTS}", "3. Notices", OPENING]
    items = [f"{n}. A notice may be sent by {way}." for n, way in enumerate(["post", "hand"], 1)]
    parsed = parse_text("\n\n".join(["SUPPLY AGREEMENT", OPENING, *clauses, *items]))
    assert find(parsed, "Ontario").heading == "DISPUTES"
    assert find(parsed, "by hand").heading == "3. Notices"


def test_signatures_keep_their_own_heading_outside_the_last_clause():
    signing = (
        "In witness whereof, the parties have signed this agreement on the date that it bears."
    )
    parsed = parse_text("\n\n".join(["DEED", OPENING, "9. Costs", COSTS, "Signatures", signing]))
    depths = {section.title: section.depth for section in parsed.outline.sections}
    assert depths == {"DEED": 1, "9. Costs": 2, "Signatures": 2}


def test_a_filings_large_headings_stay_inside_their_item(tmp_path):
    canvas = Canvas(str(tmp_path / "a.pdf"))
    headings = [
        "PART I",
        "Item 1. Business",
        "PRODUCTS",
        "Item 1A. Risks",
        "PART II",
        "Item 2. Sites",
    ]
    for number, heading in enumerate(headings):
        canvas.setFont("Helvetica-Bold", 18)
        canvas.drawString(40, 780 - 90 * number, heading)
        canvas.setFont("Helvetica", 10)
        canvas.drawString(40, 750 - 90 * number, COSTS)
    canvas.save()
    sections = read_file(tmp_path / "a.pdf").outline.sections
    assert [one.title for one in sections] == headings
    assert [one.depth for one in sections] == [1, 2, 3, 2, 1, 2]
