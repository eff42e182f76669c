"""A PDF's text is what a reader sees of it."""

import pytest
from reportlab.pdfgen.canvas import Canvas

from agentkit.sources import read_file
from tests.support.pdfs import assert_boxes_frame_the_red_text, write_raw_pdf

SHOWN = "BT /F 12 Tf 40 350 Td (The fee is $500.) Tj ET "
# "Old price" runs from 40 to 88 across, on the baseline at 300.
OLD = " BT /F 12 Tf 40 300 Td (Old price) Tj ET "
AREA = "38 296 54 16 re f"
QUAD = "/Rect[38 296 92 312]/QuadPoints[38 312 92 312 38 296 92 296]"
LAYER_OFF = "/OCProperties<</OCGs[7 0 R]/D<</OFF[7 0 R]>>>>"


def annotation(entries):
    return {"page": f"/Annots[<</Type/Annot{entries}>>]"}


@pytest.mark.parametrize(
    ("content", "options", "kind"),
    [
        (OLD + "40 304 m 90 304 l S", {}, "struck-out"),
        ("1 0 0 rg 40 303.5 48 0.7 re f" + OLD, {}, "struck-out"),
        (OLD + "38 303 m 92 305.5 l S", {}, "struck-out"),
        (OLD, annotation(f"/Subtype/StrikeOut{QUAD}"), "struck-out"),
        (
            OLD,
            annotation("/Subtype/Ink/C[1 0 0]/Rect[38 301 92 307]/InkList[[39 304 91 304]]"),
            "struck-out",
        ),
        (OLD + AREA, {}, "covered"),
        (OLD + "1 g " + AREA, {}, "covered"),
        (AREA + OLD, {}, "covered"),
        (OLD + "16 w 38 304 m 92 304 l S", {}, "covered"),
        (OLD + "q 54 0 0 16 38 296 cm BI /W 1 /H 1 /BPC 8 /CS /G ID \0 EI Q", {}, "covered"),
        (OLD, annotation("/Subtype/Square/IC[0 0 0]/Rect[36 294 94 314]"), "covered"),
        (OLD, annotation(f"/Subtype/Highlight/C[0 0 0]{QUAD}"), "covered"),
        ("1 g" + OLD, {}, "hidden"),
        ("3 Tr" + OLD, {}, "hidden"),
        ("BT /F 0.5 Tf 40 300 Td (Old price) Tj ET", {}, "hidden"),
        (f"/OC /Layer BDC{OLD}EMC", {"catalog": LAYER_OFF}, "hidden"),
        (f"q 0 0 10 10 re W n{OLD}Q", {}, "hidden"),
    ],
)
def test_what_cannot_be_read_is_left_out_and_counted(tmp_path, content, options, kind):
    parsed = read_file(write_raw_pdf(tmp_path / "a.pdf", SHOWN + content, **options))
    assert parsed.text == "The fee is $500."
    assert parsed.notes == (f"left out: 1 {kind} passage",)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (OLD + "40 298.5 m 90 298.5 l S", {}),
        ("0.8 G 20 304 m 480 304 l S" + OLD, {}),
        (f"40 304 m 90 304 l S 1 g {AREA} 0 g" + OLD, {}),
        (f"{AREA} 1 g" + OLD, {}),
        ("16 w 38 304 m 92 304 l S 1 g" + OLD, {}),
        (OLD + "38 296 54 16 re S", {}),
        (OLD + f"1 g {AREA} 0 g" + OLD, {}),
        (OLD, annotation(f"/Subtype/Highlight/C[1 1 0]{QUAD}")),
        (OLD, annotation("/Subtype/Square/IC[0 0 0]/F 2/Rect[36 294 94 314]")),
        (f"/OC /Layer BDC{OLD}EMC", {"catalog": "/OCProperties<</OCGs[7 0 R]/D<<>>>>"}),
        # The text that OCR once laid over a scan.
        ("q 500 0 0 340 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID \xf0 EI Q 3 Tr" + OLD, {}),
    ],
)
def test_what_can_be_read_is_kept(tmp_path, content, options):
    long = "BT /F 9 Tf 40 370 Td (" + "A line that makes this page one of text. " * 3 + ") Tj ET "
    parsed = read_file(write_raw_pdf(tmp_path / "a.pdf", long + content, **options))
    assert parsed.text.count("Old price") == 1
    assert parsed.notes == ()


def test_only_the_struck_part_of_a_word_goes(tmp_path):
    content = "BT /F 12 Tf 40 300 Td (Rent: $900) Tj 1 0 0 rg ($1,100) Tj 0 g ( a month.) Tj"
    content += " ET 72 304 m 99 304 l S"
    path = write_raw_pdf(tmp_path / "a.pdf", content)
    assert read_file(path).text == "Rent: $1,100 a month."
    assert_boxes_frame_the_red_text(path, "$1,100")


def test_text_typed_on_a_cover_replaces_the_text_under_it(tmp_path):
    content = OLD + f"1 g {AREA} 0 g BT /F 12 Tf 40 300 Td (New value) Tj ET"
    assert read_file(write_raw_pdf(tmp_path / "a.pdf", content)).text == "New value"


def test_text_typed_onto_a_page_is_read_and_a_comment_is_not(tmp_path):
    canvas = Canvas(str(tmp_path / "a.pdf"))
    canvas.drawString(72, 700, "The rent is $900.")
    canvas.freeTextAnnotation("Amended: it is $1,100.", "/Helv 12 Tf", Rect=(72, 640, 400, 670))
    canvas.textAnnotation("Ask Anna.", Rect=(72, 500, 90, 520))
    canvas.save()
    assert read_file(tmp_path / "a.pdf").text == "The rent is $900.\nAmended: it is $1,100."


@pytest.mark.parametrize("letters", [None, {"m": "\uf06d"}, {"m": "m"}])
@pytest.mark.parametrize("name", ["Symbol", "SymbolMT"])
def test_letters_of_the_symbol_font(tmp_path, name, letters):
    content = "BT /H 12 Tf 40 300 Td (Take 10) Tj /F 12 Tf (m) Tj /H 12 Tf (g, not 10 mg.) Tj ET"
    path = write_raw_pdf(tmp_path / "a.pdf", content, font=f"/BaseFont/{name}", letters=letters)
    assert read_file(path).text.replace("μ", "µ") == "Take 10µg, not 10 mg."


@pytest.mark.parametrize("when", ["before", "after", "last"])
def test_accents_drawn_apart_join_their_letters(tmp_path, when):
    sentence = "À Noël, le garçon a payé `le` dépôt à Évry."
    parts = {"À": "A`", "ë": "e¨", "ç": "c¸", "é": "e´", "ô": "oˆ", "à": "a`", "É": "E´"}
    canvas, left, marks = Canvas(str(tmp_path / "a.pdf")), 72, []
    for letter in sentence:
        base, *accents = parts.get(letter, letter)
        width = canvas.stringWidth(base)
        own = [
            (left + (width - canvas.stringWidth(one)) / 2, 700 + 3 * base.isupper(), one)
            for one in accents
        ]
        drawn = {"before": [*own, (left, 700, base)], "after": [(left, 700, base), *own]}
        for place in drawn.get(when, [(left, 700, base)]):
            canvas.drawString(*place)
        marks += own if when == "last" else []
        left += width
    for place in marks:
        canvas.drawString(*place)
    canvas.save()
    assert read_file(tmp_path / "a.pdf").text == sentence


@pytest.mark.parametrize(
    ("glyphs", "expected"),
    [
        (["o", "\ufb03", "c", "e"], "office"),
        (["o", "ffi", "c", "e"], "office"),
        (["م", "لا", "س"], "سلام"),
        (["م", "\ufefb", "س"], "سلام"),
        (["س", "ل", "لمج", "ا"], "المجلس"),
    ],
)
def test_ligatures_are_spelled_out_in_order(tmp_path, glyphs, expected):
    codes = "ABCD"[: len(glyphs)]
    content = f"BT /F 12 Tf 40 300 Td ({codes}) Tj ET"
    path = write_raw_pdf(tmp_path / "a.pdf", content, letters=dict(zip(codes, glyphs, strict=True)))
    assert read_file(path).text == expected
