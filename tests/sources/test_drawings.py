"""Charts, SmartArt and equations in Office files, and the parts that are not read."""

import docx
import openpyxl
import pptx
import pytest
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from openpyxl.chart import BarChart3D, Reference
from openpyxl.comments import Comment
from openpyxl.worksheet.table import Table
from pptx.chart.data import CategoryChartData, XyChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.opc.package import Part as SlidePart

from agentkit.sources import read_file
from agentkit.sources.common.equations import linear
from tests.support.parsing import find, texts

LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
NAMES = nsdecls("a", "c", "dgm", "m", "r", "w")
STEPS = ["Ring the manager", "Give your name", "Close the valve"]


def diagram():
    """The points are stored in another order than they are shown in."""
    point = '<dgm:pt modelId="{}"><dgm:t><a:p><a:r><a:t>{}</a:t></a:r></a:p></dgm:t></dgm:pt>'
    points = "".join(point.format(n, STEPS[n - 1]) for n in (3, 2, 1)) + '<dgm:pt modelId="0"/>'
    link = '<dgm:cxn srcId="{}" destId="{}" srcOrd="{}"/>'.format
    links = link(0, 3, 1) + link(0, 1, 0) + link(1, 2, 0)
    return f"<dgm:dataModel {NAMES}>{points}{links}</dgm:dataModel>".encode()


def math(name, *arguments):
    """An element whose arguments are elements, or else text."""
    inside = (one if one[:1] in "<" else f"<m:r><m:t>{one}</m:t></m:r>" for one in arguments)
    return f"<m:{name} {NAMES}>{''.join(f'<m:e>{one}</m:e>' for one in inside)}</m:{name}>"


def sales():
    data = CategoryChartData(number_format="0%")
    data.categories = ["North", "South"]
    data.add_series("2025", [0.25, None])
    return data


def attach(owner, kind, name, data):
    part_class = SlidePart if name.startswith("/ppt") else Part
    part = part_class(PackURI(name), "application/xml", blob=data, package=owner.package)
    return owner.relate_to(part, f"{LINKS}/{kind}")


@pytest.mark.parametrize(
    ("equation", "expected"),
    [
        (math("f", "a+b", "2"), "(a+b)/2"),
        (math("oMath", "1", math("f", "1", "2")), "1 1/2"),
        (math("oMath", math("sSup", "10", "−6"), "𝑥"), "10^−6 x"),
        (math("rad", "", math("sSub", "x", "i")), "√(x_i)"),
        (math("rad", "3", "8"), "8^(1/3)"),
        (math("nary", "0", "1", math("d", "x")), "∫_0^1 (x)"),
    ],
)
def test_an_equation_keeps_its_meaning_on_one_line(equation, expected):
    assert linear(parse_xml(equation)) == expected


def test_word_reads_its_graphics_and_counts_what_it_does_not_read(tmp_path):
    document = docx.Document()
    paragraph = document.add_paragraph("It opens at ")
    paragraph._p.append(parse_xml(math("oMath", math("sSup", "10", "5"))))
    document.add_comment(paragraph.add_run(" Pa."), "Check this.")
    chart = sales().xml_bytes(XL_CHART_TYPE.PIE)
    for kind, data, element, hidden in [
        ("diagramData", diagram(), "dgm:relIds r:dm", False),
        ("chart", chart, "c:chart r:id", False),
        ("chartEx", chart.replace(b"North", b"Secret"), "c:chart r:id", True),
    ]:
        link = attach(document.part, kind, f"/word/{kind}.xml", data)
        run = document.add_paragraph().add_run()
        run.font.hidden = hidden
        run._r.append(parse_xml(f'<w:drawing {NAMES}><{element}="{link}"/></w:drawing>'))
    attach(document.part, "package", "/word/embeddings/costs.xlsx", b"PK")
    attach(document.part, "unknown", "/word/new.xml", b"<new><t>Words</t></new>")
    document.save(tmp_path / "a.docx")
    parsed = read_file(tmp_path / "a.docx")
    rows = ["| | North | South |", "| 2025 | 25% | |"]
    assert texts(parsed) == ["It opens at 10^5 Pa.", *(f"- {step}" for step in STEPS), *rows]
    assert find(parsed, "your name").lead == "- Ring the manager"
    assert parsed.notes == ("left out: 1 comment, 1 chart, 1 embedded file, 1 other part",)


def test_a_slide_reads_its_equations_diagrams_and_charts(tmp_path):
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[6])
    box = slide.shapes.add_textbox(0, 0, 9, 9)
    box.text = "The share is "
    office = "http://schemas.microsoft.com/office/drawing/2010/main"
    equation = f'<m xmlns="{office}">{math("oMath", math("f", "1", "2"))}</m>'
    box.text_frame.paragraphs[0]._p.append(parse_xml(equation))
    both = "http://schemas.openxmlformats.org/markup-compatibility/2006"
    wrapper = pptx.oxml.parse_xml(f'<AlternateContent xmlns="{both}"><Choice/></AlternateContent>')
    box.element.addprevious(wrapper)
    wrapper[0].append(box.element)
    footer = slide.shapes.add_textbox(0, 0, 9, 9)
    footer.text = "Prices exclude tax"
    slide.slide_layout.shapes._spTree.append(footer.element)
    points = XyChartData()
    points.add_series("Load").add_data_point(1.5, 40)
    frame = slide.shapes.add_chart(XL_CHART_TYPE.XY_SCATTER, 0, 10, 9, 9, points)
    frame.chart.chart_title.text_frame.text = "Trials"
    link = attach(slide.part, "diagramData", "/ppt/diagrams/data1.xml", diagram())
    frame.element.append(parse_xml(f'<dgm:relIds {NAMES} r:dm="{link}"/>'))
    deck.save(tmp_path / "a.pptx")
    parsed = read_file(tmp_path / "a.pptx")
    assert texts(parsed)[:4] == ["The share is 1/2", "Trials", "| | 1.5 |", "| Load | 40 |"]
    assert texts(parsed)[-2:] == [f"- {STEPS[2]}", "Prices exclude tax"]
    assert not any("left out" in note for note in parsed.notes)


def test_a_workbook_s_chart_is_a_table_of_the_cells_that_show(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Q1 sales")
    for row in (["Code", "Area", "Units"], [1, "North", 5], [2, "Secret", 6], [3, "South", 7]):
        sheet.append(row)
    sheet.column_dimensions["A"].hidden = sheet.row_dimensions[3].hidden = True
    sheet["B2"].comment = Comment("Check this.", "Ana")
    chart = BarChart3D()
    chart.title, chart.y_axis.title = "Sales by area", "thousands"
    chart.add_data(Reference(sheet, 3, 1, 3, 4), titles_from_data=True)
    chart.set_categories(Reference(sheet, 2, 2, 2, 4))
    book.create_chartsheet("Overview").add_chart(chart)
    book.save(tmp_path / "a.xlsx")
    parsed = read_file(tmp_path / "a.xlsx")
    rows = ["| | North | South |", "| Units | 5 | 7 |"]
    assert texts(parsed)[-4:] == ["Overview", "Sales by area (thousands)", *rows]
    assert parsed.notes == ("left out: 1 hidden row, 1 hidden column, 1 comment",)


def test_a_waterfall_chart_is_a_table_and_its_text_boxes_are_counted(tmp_path):
    newer = "http://schemas.microsoft.com/office/drawing/2014/chartex"
    points = '<lvl {}><pt idx="0">{}</pt><pt idx="1">{}</pt></lvl>'.format
    values = points('formatCode="0.0"', 90, -35)
    chart = (
        f'<chartSpace xmlns="{newer}" {NAMES}><chartData><data id="0">'
        f'<strDim type="cat"><f>S!$A$2:$A$3</f>{points("", "Sales", "Costs")}</strDim>'
        f'<numDim type="val">{values}</numDim></data></chartData>'
        "<chart><title><tx><txData><v>Bridge</v></txData></tx>"
        "<txPr><a:p><a:r><a:t>Bridge</a:t></a:r></a:p></txPr></title><plotArea><plotAreaRegion>"
        '<series layoutId="waterfall"><tx><txData><v>2025</v></txData></tx><dataId val="0"/>'
        '</series></plotAreaRegion><axis id="0"/></plotArea></chart></chartSpace>'
    )
    document = docx.Document()
    link = attach(document.part, "chartEx", "/word/charts/chartEx1.xml", chart.encode())
    part = document.part.related_parts[link]
    attach(part, "package", "/word/embeddings/data.xlsx", b"PK")
    attach(part, "chartUserShapes", "/word/drawings/drawing1.xml", b"<a><t>Estimate</t></a>")
    drawing = f'<w:drawing {NAMES}><chart xmlns="{newer}" r:id="{link}"/></w:drawing>'
    document.add_paragraph().add_run()._r.append(parse_xml(drawing))
    document.save(tmp_path / "a.docx")
    parsed = read_file(tmp_path / "a.docx")
    assert texts(parsed) == ["Bridge", "| | Sales | Costs |", "| 2025 | 90.0 | -35.0 |"]
    assert parsed.notes == ("left out: 1 other part",)


def test_a_workbook_s_own_tables_name_their_headers(tmp_path):
    book = openpyxl.Workbook()
    for row in ("Who Job", "Ann Cook", "Bo Vet", "", "Herb Taste", "Mint Cool"):
        book.active.append(row.split())
    book.active.add_table(Table(displayName="Herbs", ref="A5:B6"))
    book.active.oddHeader.center.text = "Not for sale"
    book.active.oddFooter.center.text = "Page &P of &N"
    book.save(tmp_path / "a.xlsx")
    parsed = read_file(tmp_path / "a.xlsx")
    assert find(parsed, "Mint").lead == "| Herb | Taste |"
    assert parsed.notes == ("left out: 1 print header",)


def test_word_keeps_code_in_a_typewriter_font_whole(tmp_path):
    document = docx.Document()
    document.add_paragraph("Run ").add_run("cp a. Backup").font.name = "Consolas"
    document.add_paragraph().add_run("It is typed. All of it.").font.name = "Courier New"
    document.save(tmp_path / "a.docx")
    assert texts(read_file(tmp_path / "a.docx")) == [
        "Run cp a. Backup",
        "It is typed.",
        "All of it.",
    ]
