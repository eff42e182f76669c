import zipfile

import docx
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls, qn
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.opc.constants import RELATIONSHIP_TYPE
from pptx.util import Inches

from agentkit.errors import SourceError
from agentkit.sources import Kind, has_page_images, office, read_file, render_pages, span_boxes
from agentkit.sources.libreoffice import find_libreoffice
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
    slides.slides.add_slide(slides.slide_layouts[6])._element.set("show", "0")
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
    assert "page 2: no text found" in parsed.notes


@pytest.mark.skipif(not find_libreoffice(), reason="needs LibreOffice")
def test_slides_are_drawn_under_their_own_numbers(deck):
    images = list(render_pages(deck, max_pixels=100_000))
    assert len(images) == 3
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
    monkeypatch.setattr(office, "MAX_UNPACKED_BYTES", 1_000_000)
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
