import pypdfium2
import pytest
from reportlab.pdfgen.canvas import Canvas

from agentkit.sources import read_file
from tests.support.parsing import texts


@pytest.mark.parametrize("flattened", [False, True])
def test_labels_may_stand_left_of_their_boxes_or_over_or_under_them(tmp_path, flattened):
    path = tmp_path / "a.pdf"
    canvas = Canvas(str(path))
    canvas.setFontSize(10)
    # Each question's height, and where its labels lie from their boxes.
    for y, right, up in ((760, -30, 0), (680, -3, 15), (600, -3, -15)):
        canvas.drawString(72, y, "Which cover?")
        for at, label in enumerate(["Fire", "Flood", "Theft"]):
            x = 200 + 50 * at
            canvas.drawString(x + right, y + up, label)
            canvas.acroForm.checkbox(name=f"{y}-{at}", checked=at == 1, x=x, y=y - 3, size=12)
    for y, label, value in ((500, "Town", "Leeds"), (450, "Agent:", "Quill")):
        canvas.drawString(72, y, label)
        canvas.acroForm.textfield(name=f"T{y}", value=value, x=130, y=y - 5, height=18)
    canvas.save()
    if flattened:
        with pypdfium2.PdfDocument(path.read_bytes()) as pdf:
            pdf.init_forms()
            pdf[0].flatten()
            pdf.save(path)
    assert texts(read_file(path)) == [
        "Which cover? Fire: ☐; Flood: ☒; Theft: ☐",
        *["Which cover? ☐ Fire ☒ Flood ☐ Theft"] * 2,
        *("Town: Leeds", "Agent: Quill"),
    ]


@pytest.mark.parametrize("mark", ["cross", "letter", "dot", "legend"])
def test_drawn_boxes_are_ticks_but_a_legends_keys_are_not(tmp_path, mark):
    canvas = Canvas(str(tmp_path / "a.pdf"))
    canvas.setFontSize(10)
    canvas.drawString(72, 760, "Tenancy:")
    for y, label in ((740, "Fixed"), (722, "Periodic")):
        canvas.circle(95, y + 4, 5) if mark == "dot" else canvas.rect(90, y - 1, 10, 10)
        canvas.drawString(106, y, label)
    if mark == "cross":
        canvas.lines([(90, 721, 100, 731), (90, 731, 100, 721)])
    elif mark == "letter":
        canvas.drawString(91.7, 722.5, "X")
    elif mark == "dot":
        canvas.circle(95, 726, 2.5, fill=1)
    else:
        canvas.setFillColor("red")
        canvas.rect(90, 721, 10, 10, fill=1)
    canvas.save()
    expected = "Tenancy: Fixed Periodic" if mark == "legend" else "Tenancy: ☐ Fixed ☒ Periodic"
    assert read_file(tmp_path / "a.pdf").text.split() == expected.split()


def test_answers_that_are_printed_on_underscores_take_their_place(tmp_path):
    canvas = Canvas(str(tmp_path / "a.pdf"))
    canvas.setFontSize(10)
    canvas.drawString(72, 660, "Landlord ____________________ Deposit ____________")
    canvas.drawString(120, 662, "Bo Marsh")
    canvas.drawString(270, 662, "1200")
    canvas.save()
    assert read_file(tmp_path / "a.pdf").text == "Landlord Bo Marsh Deposit 1200"
