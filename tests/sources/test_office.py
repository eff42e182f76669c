import re
import zipfile

import docx
import openpyxl
import pptx
import pytest
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls, qn
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.opc.constants import RELATIONSHIP_TYPE
from pptx.util import Inches

from agentkit.errors import SourceError
from agentkit.sources import Kind, has_page_images, read_file, render_pages, span_boxes
from agentkit.sources.common import packages
from agentkit.sources.office.libreoffice import find_libreoffice
from tests.support.parsing import find, texts

W = nsdecls("w")


def test_word_shows_numbers_and_accepted_changes(tmp_path):
    document = docx.Document()
    numbering = document.part.numbering_part.element
    levels = "".join(
        f'<w:lvl w:ilvl="{depth}"><w:numFmt w:val="{form}"/><w:lvlText w:val="{label}"/></w:lvl>'
        for depth, (form, label) in enumerate([("decimal", "%1."), ("lowerLetter", "(%2)")])
    )
    numbering.append(parse_xml(f'<w:abstractNum {W} w:abstractNumId="90">{levels}</w:abstractNum>'))
    numbering.append(parse_xml(f'<w:num {W} w:numId="90"><w:abstractNumId w:val="90"/></w:num>'))
    document.add_heading("Lease", 0)
    for text, depth in (("Do not:", 0), ("smoke;", 1), ("shout.", 1), ("Do:", 0), ("pay.", 1)):
        settings = document.add_paragraph(text)._p.get_or_add_pPr().get_or_add_numPr()
        settings.get_or_add_ilvl().val, settings.get_or_add_numId().val = depth, 90
    control = f"""<w:sdt {W}><w:sdtContent><w:p><w:r><w:t>Rent is </w:t></w:r>
        <w:del><w:r><w:delText>$1</w:delText></w:r></w:del>
        <w:ins><w:r><w:t>$2.</w:t></w:r></w:ins></w:p></w:sdtContent></w:sdt>"""
    document.element.body.insert(1, parse_xml(control))
    table = document.add_table(3, 2)
    for cell, text in zip(table._cells, ["Flat", "Rent", "1A", "5", "", "6"], strict=True):
        cell.text = text
    table.cell(1, 0).merge(table.cell(2, 0))
    document.sections[0].footer.paragraphs[0].text = "Draft of May."
    document.save(tmp_path / "a.docx")
    parsed = read_file(tmp_path / "a.docx")
    assert texts(parsed) == [
        *("Lease", "Rent is $2.", "1. Do not:", "(a) smoke;", "(b) shout.", "2. Do:", "(a) pay."),
        *("| Flat | Rent |", "| 1A | 5 |", "| 1A | 6 |", "Draft of May."),
    ]
    assert find(parsed, "shout")[1:4] == (Kind.LIST_ITEM, "Lease", "1. Do not:")


@pytest.fixture
def deck(tmp_path):
    slides = pptx.Presentation()
    first = slides.slides.add_slide(slides.slide_layouts[1])
    first.shapes.title.text, first.placeholders[1].text = "Results", "Sales rose\nCosts fell"
    first.notes_slide.notes_text_frame.text = "Mention the strike."
    hidden = slides.slides.add_slide(slides.slide_layouts[5])
    hidden.shapes.title.text = "Layoffs"
    hidden.element.set("show", "0")
    last = slides.slides.add_slide(slides.slide_layouts[5])
    last.shapes.title.text = "Regions"
    data = CategoryChartData()
    data.categories = ["North", "South"]
    data.add_series("Revenue", (1.5, 2))
    last.shapes.add_chart(XL_CHART_TYPE.PIE, 0, Inches(2), Inches(5), Inches(4), data)
    slides.save(tmp_path / "deck.pptx")
    return tmp_path / "deck.pptx"


def test_a_slide_is_a_page(deck):
    parsed = read_file(deck)
    assert (parsed.title, len(parsed.pages)) == ("Results", 3)
    assert find(parsed, "Costs")[:3] == ("- Costs fell", Kind.LIST_ITEM, "Results")
    assert find(parsed, "strike").page == 1
    assert find(parsed, "| Revenue | 1.5 | 2 |")[2:5] == ("Regions", "| | North | South |", 3)
    assert "Layoffs" not in parsed.text
    assert [note for note in parsed.notes if "Libre" not in note] == ["left out: 1 hidden slide"]
    assert find(read_file(deck, hidden=True), "Layoffs").page == 2


@pytest.mark.skipif(not find_libreoffice(), reason="needs LibreOffice")
def test_slides_are_drawn_under_their_own_numbers(deck):
    images = list(render_pages(deck, max_pixels=100_000))
    assert [image.convert("L").getextrema()[0] < 100 for image in images] == [True, False, True]
    [[box]] = span_boxes(deck, 3, "Regions", [(0, 7)], images[2].size)
    assert images[2].crop(box).convert("L").getextrema()[0] < 100
    assert [path.name for path in deck.parent.iterdir()] == ["deck.pptx"]


@pytest.mark.skipif(not find_libreoffice(), reason="needs LibreOffice")
def test_a_linked_picture_is_not_fetched(tmp_path):
    picture = tmp_path / "private.png"
    Image.new("RGB", (50, 50), "red").save(picture)
    slides = pptx.Presentation()
    slide = slides.slides.add_slide(slides.slide_layouts[6])
    blip = slide.shapes.add_picture(str(picture), 0, 0, Inches(9))._element.blipFill[0]
    blip.attrib.clear()
    link = slide.part.relate_to(picture.as_uri(), RELATIONSHIP_TYPE.IMAGE, is_external=True)
    blip.set(qn("r:link"), link)
    slides.save(tmp_path / "deck.pptx")
    [image] = render_pages(tmp_path / "deck.pptx", max_pixels=10_000)
    assert image.getpixel((50, 40))[1] > 100


def test_without_libreoffice_slides_are_text_only(deck, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    assert not has_page_images(deck)
    assert "text only" in read_file(deck).notes[-1]
    with pytest.raises(SourceError, match="LibreOffice"):
        next(render_pages(deck))


def test_locked_and_swollen_files_are_refused(tmp_path, monkeypatch):
    (tmp_path / "locked.docx").write_bytes(b"\xd0\xcf\x11\xe0" + bytes(600))
    with pytest.raises(SourceError, match="locked"):
        read_file(tmp_path / "locked.docx")
    with zipfile.ZipFile(tmp_path / "big.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(2_000_000))
    monkeypatch.setattr(packages, "MAX_UNPACKED_BYTES", 1_000_000)
    with pytest.raises(SourceError, match="unpacks to more than the limit of 1 MB"):
        read_file(tmp_path / "big.xlsx")
    with zipfile.ZipFile(tmp_path / "odd.docx", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("[Content_Types].xml", " ")
    with pytest.raises(SourceError, match="compressed in a way"):
        read_file(tmp_path / "odd.docx")


RUNS = [
    *(("Up to ", ""), ("5", "struck"), ("10", ""), ("1", "raised"), ("2", "raised")),
    *((" by the 1", "unstruck"), ("st", "raised"), (".", "")),
]


def test_word_keeps_raised_struck_and_hidden_text_out_of_figures(tmp_path):
    document = docx.Document()
    paragraph = document.add_paragraph()
    for text, form in [*RUNS, (" Ask for more.", "hidden")]:
        font = paragraph.add_run(text).font
        font.strike = {"struck": True, "unstruck": False}.get(form)
        font.superscript, font.hidden = form == "raised", form == "hidden"
    document.save(tmp_path / "a.docx")
    assert read_file(tmp_path / "a.docx").text == "Up to 10^12 by the 1st."


def test_slides_keep_raised_and_struck_text_out_of_figures(tmp_path):
    slides = pptx.Presentation()
    [paragraph] = slides.slides.add_slide(
        slides.slide_layouts[5]
    ).shapes.title.text_frame.paragraphs
    for text, form in RUNS:
        run = paragraph.add_run()
        run.text = text
        run.font._rPr.set("strike", "sngStrike" if form == "struck" else "noStrike")
        run.font._rPr.set("baseline", "30000" if form == "raised" else "0")
    slides.save(tmp_path / "a.pptx")
    assert read_file(tmp_path / "a.pptx").text == "Up to 10^12 by the 1st."


def read_word(tmp_path, document):
    document.save(tmp_path / "a.docx")
    return read_file(tmp_path / "a.docx")


def add_runs(paragraph, *runs):
    for run in runs:
        paragraph._p.append(parse_xml(f"<w:r {W}>{run}</w:r>"))


def test_word_styles_hide_and_strike_text(tmp_path):
    document = docx.Document()
    styles = document.styles
    styles.add_style("Secret", WD_STYLE_TYPE.CHARACTER).font.hidden = True
    styles.add_style("Gone", WD_STYLE_TYPE.PARAGRAPH).font.double_strike = True
    styles.add_style("Heir", WD_STYLE_TYPE.PARAGRAPH).base_style = styles["Gone"]
    document.add_paragraph("The fee is $5.").add_run(" Take $3.", "Secret")
    document.add_paragraph("No pets. ", "Heir").add_run("Cats may stay.").font.double_strike = False
    parsed = read_word(tmp_path, document)
    assert texts(parsed) == ["The fee is $5.", "Cats may stay."]
    assert parsed.notes == ("left out: 1 hidden passage, 1 struck-out passage",)


def test_word_symbols_and_form_fields_are_text(tmp_path):
    def field(data):
        return f'<w:fldChar w:fldCharType="begin"><w:ffData>{data}</w:ffData></w:fldChar>'

    document = docx.Document()
    dose = document.add_paragraph("Take 10 ")
    add_runs(dose, '<w:sym w:font="Symbol" w:char="F06D"/><w:t>g </w:t>')
    dose.add_run("\uf0b1 a").font.name = "Symbol"
    entries = '<w:listEntry w:val="Cash"/><w:listEntry w:val="Card"/>'
    add_runs(
        document.add_paragraph("Pay by "),
        field(f'<w:ddList><w:result w:val="1"/>{entries}</w:ddList>'),
        field('<w:checkBox><w:default w:val="0"/><w:checked/></w:checkBox>'),
        field('<w:checkBox><w:default w:val="0"/></w:checkBox>'),
        '<w:sym w:font="Wingdings" w:char="F0FE"/><w:t>ﬁne</w:t>',
    )
    assert read_word(tmp_path, document).text == "Take 10 µg ± α\nPay by Card☒☐☑fine"


def test_word_rows_keep_their_columns(tmp_path):
    document = docx.Document()
    document.add_paragraph("Table 1. Ledger", "Caption")
    table = document.add_table(4, 3)
    values = ["Item", "Sum", "", "", "Out", "In", "Rent", "9", "", "", "", "2"]
    for cell, text in zip(table._cells, values, strict=True):
        cell.text = text
    for cell, text in zip(table.cell(2, 2).add_table(2, 2)._cells, "abcd", strict=True):
        cell.text = text
    table.cell(0, 0).merge(table.cell(1, 0))
    table.cell(0, 1).merge(table.cell(0, 2))
    last = table.rows[3]._tr
    last.remove(last.tc_lst[0])
    last.get_or_add_trPr().append(parse_xml(f'<w:gridBefore {W} w:val="1"/>'))
    parsed = read_word(tmp_path, document)
    assert texts(parsed)[1:] == [
        *("| Item | Sum | Sum |", "| Item | Out | In |", "| Rent | 9 | a, b; c, d |", "| | | 2 |")
    ]
    assert find(parsed, "Out")[1::2][:2] == (Kind.TABLE_HEADER, "Table 1. Ledger")


def test_word_code_is_whole_and_page_furniture_is_not_read(tmp_path):
    document = docx.Document()
    for name in ("Source Code", "toc 1"):
        document.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
    document.add_paragraph("Setup\t3", "toc 1")
    document.add_paragraph("Run:")
    for line in ("if a:", "    b()"):
        document.add_paragraph(line, "Source Code")
    document.sections[0].footer.paragraphs[0].text = "Page 1 of 9"
    parsed = read_word(tmp_path, document)
    assert (texts(parsed), parsed.title) == (["Run:", "```\nif a:\n    b()\n```"], "a")


def test_slides_keep_merged_labels_and_drop_unseen_shapes(tmp_path):
    slides = pptx.Presentation()
    shapes = slides.slides.add_slide(slides.slide_layouts[6]).shapes
    table = shapes.add_table(3, 2, 0, 0, Inches(4), Inches(2)).table
    for cell, text in zip(table.iter_cells(), ["Firm", "Rent", "Acme", "1", "", "2"], strict=True):
        cell.text = text
    table.cell(1, 0).merge(table.cell(2, 0))
    for left in (1, -5, 20):
        shapes.add_textbox(Inches(left), Inches(3), Inches(2), Inches(1)).text = "Unseen"
    shapes[1].element.xpath(".//p:cNvPr")[0].set("hidden", "1")
    slides.save(tmp_path / "a.pptx")
    parsed = read_file(tmp_path / "a.pptx")
    assert texts(parsed) == ["| Firm | Rent |", "| Acme | 1 |", "| Acme | 2 |"]
    assert parsed.notes[0] == "left out: 3 hidden passages"


@pytest.mark.parametrize("suffix", [".docx", ".pptx", ".xlsx"])
def test_strict_open_xml_reads_like_the_usual_kind(tmp_path, deck, suffix):
    usual, strict = deck.with_suffix(suffix), tmp_path / f"strict{suffix}"
    if suffix == ".docx":
        document = docx.Document()
        document.add_paragraph("Sales rose.")
        document.save(usual)
    elif suffix == ".xlsx":
        book = openpyxl.Workbook()
        book.active.append(["Sales rose."])
        book.save(usual)
    names = rb"http://schemas.openxmlformats.org/(officeDocument|\w+ml)/2006/"
    with zipfile.ZipFile(usual) as before, zipfile.ZipFile(strict, "w") as after:
        for name in before.namelist():
            after.writestr(
                name, re.sub(names, rb"http://purl.oclc.org/ooxml/\1/", before.read(name))
            )
    assert "Sales rose" in read_file(strict).text == read_file(usual).text
