"""Pictures as a model, a reader of the answer page and a notebook see them."""

import base64
import io
import re

import docx
import numpy as np
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image
from pptx.util import Pt
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

from agentkit import Agent, Index, PageHit, create_tools, highlight
from agentkit.agent.scripted import ScriptedChatModel, call
from agentkit.agent.web_page import answer_html
from agentkit.notebook.thumbnails import show_pages
from agentkit.sources.office.libreoffice import find_libreoffice

RED, BLUE = (255, 0, 0), (0, 0, 255)
DRAWING = "http://schemas.microsoft.com/office/word/2010/wordprocessingShape"


def png(colour):
    Image.new("RGB", (300, 200), colour).save(data := io.BytesIO(), "PNG")
    return io.BytesIO(data.getvalue())


def shape(top, label):
    inside = (
        f"<s:txbx><w:txbxContent><w:p><w:r><w:t>{label}</w:t></w:r></w:p></w:txbxContent></s:txbx>"
    )
    size = 'cx="1800000" cy="500000"'
    return parse_xml(
        f'<w:r {nsdecls("w", "wp", "a")} xmlns:s="{DRAWING}"><w:drawing><wp:anchor>'
        f'<wp:positionV relativeFrom="page"><wp:posOffset>{top * 900000}</wp:posOffset>'
        f'</wp:positionV><wp:extent {size}/><wp:wrapNone/><wp:docPr id="{top}" name="Shape"/>'
        f'<a:graphic><a:graphicData uri="{DRAWING}"><s:wsp><s:spPr><a:xfrm><a:ext {size}/></a:xfrm>'
        f'<a:prstGeom prst="{"rect" if label else "downArrow"}"/>'
        f'<a:solidFill><a:srgbClr val="FF0000"/></a:solidFill></s:spPr>{inside * bool(label)}'
        "<s:bodyPr/></s:wsp></a:graphicData></a:graphic></wp:anchor></w:drawing></w:r>"
    )


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("documents")
    report = docx.Document()
    report.add_paragraph("The roof was surveyed in May.")
    for colour in (RED, BLUE):
        report.add_picture(png(colour), Pt(300))
    report.add_paragraph("Figure 2. The <b>gutter</b>")
    report.save(folder / "report.docx")
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_picture(png(BLUE), 0, 0, Pt(300))
    deck.save(folder / "deck.pptx")
    canvas = Canvas(str(folder / "plan.pdf"), pagesize=(600, 800))
    canvas.drawString(72, 720, "The cellar is dry, and the boiler was replaced last winter.")
    canvas.drawImage(ImageReader(png(RED)), 150, 300, 300, 200)
    canvas.save()
    with Index(tmp_path_factory.mktemp("index"), preset="keyword") as index:
        index.add(folder)
        yield index


@pytest.fixture(autouse=True)
def without_libreoffice(request, monkeypatch):
    if "flowchart" not in request.node.name:
        monkeypatch.setattr("shutil.which", lambda *_, **__: None)


def colours(text):
    """The colour in the middle of each base64 JPEG."""
    images = (
        Image.open(io.BytesIO(base64.b64decode(each))) for each in re.findall(r"/9j/[\w+/=]+", text)
    )
    return [
        tuple(255 * (v > 128) for v in each.getpixel((each.width // 2, each.height // 2)))
        for each in images
    ]


def run(index, tool, images=True, **arguments):
    [made] = create_tools(
        index, images=images, names=[tool, "view_page"][: 1 + (tool != "view_page")]
    )[:1]
    return made.invoke(arguments)


def hit_on(index, document):
    picture = index.document(document).parsed.pictures[-1]
    place = {"start": picture.start, "end": picture.start, "page": picture.page, "line": None}
    return PageHit(document=document, **place, text="", title="", score=1, picture=picture)


def test_a_result_names_its_pictures_and_says_whether_they_can_be_seen(index):
    seeing, blind = (
        run(index, "search_evidence", each, query="roof survey") for each in (True, False)
    )
    assert '<picture number=2 about="Figure 2. The \\u003cb\\u003egutter' in seeing
    assert "give view_page" in seeing and "cannot see" not in seeing
    assert "cannot see" in blind and "give view_page" not in blind
    assert "<picture number=1" in run(index, "search_pages", query="boiler cellar")
    assert "cannot see" in run(index, "view_page", False, document="deck.pptx", page=1)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"document": "report.docx", "picture": 1}, RED),
        ({"document": "report.docx", "picture": 2}, BLUE),
        ({"document": "plan.pdf", "picture": 1}, RED),
        ({"document": "deck.pptx", "page": 1}, BLUE),
    ],
)
def test_a_picture_is_viewed_in_any_format(index, arguments, expected):
    assert colours(str(run(index, "view_page", **arguments))) == [expected]


def test_a_picture_that_is_not_there_is_an_error_for_the_model(index):
    assert "has 2 pictures" in run(index, "view_page", document="report.docx", picture=3)
    assert "`page` or a `picture`" in run(index, "view_page", document="report.docx")


def test_an_agent_cites_pictures_and_the_answer_page_shows_them(index):
    def cite(request):
        ids = re.findall(r"\[(\w+)\] \(the image", "\n".join(m.text for m in request.messages))
        return "One is red [{}], and one is blue [{}].".format(*ids)

    views = [call("view_page", document="report.docx", picture=number) for number in (1, 2)]
    answer = Agent(index, ScriptedChatModel(replies=[*views, cite]), images="user").ask("Colours?")
    assert [(each.place, each.image_only) for each in answer.citations] == [
        ("report.docx, picture 1", True),
        ("report.docx, picture 2", True),
    ]
    assert colours(answer_html(answer, index)) == [RED, BLUE]


@pytest.mark.parametrize("search", [[], [call("search_evidence", query="boiler cellar")]])
def test_an_uncited_answer_about_a_picture_cites_it_and_no_text(index, search):
    replies = [*search, call("view_page", document="report.docx", picture=1), "A red boiler."]
    agent = Agent(index, ScriptedChatModel(replies=replies), images="user", max_repairs=0)
    [citation] = agent.ask("What is in the photograph?").citations
    assert (citation.place, citation.verdict) == ("report.docx, picture 1", "image only")


def test_a_matched_picture_is_framed_on_its_page_or_shown_alone(index):
    framed = highlight(index, hit_on(index, "plan.pdf"), "a red sign")
    rows, columns = np.nonzero((np.asarray(framed) == (255, 176, 0)).all(axis=2))
    edges = np.array([columns.min(), rows.min(), columns.max(), rows.max()]) * 600 / framed.width
    assert edges == pytest.approx([150, 300, 450, 500], abs=8)
    hits = [hit_on(index, name) for name in ("report.docx", "deck.pptx")]
    assert hits[0].citation == "report.docx, picture 2"
    assert colours(show_pages(index, hits)._repr_html_()) == [BLUE, BLUE]


def test_a_flowchart_is_a_picture_and_text_boxes_alone_are_not(tmp_path, monkeypatch):
    document = docx.Document()
    for labels in (["Note", "Aside", "Credit"], ["Is it wet?", "", "Call the roofer"]):
        document.add_paragraph("What follows is drawn.")
        for top, label in enumerate(labels, 2):
            document.add_paragraph()._p.append(shape(top, label))
    document.save(tmp_path / "steps.docx")
    index = Index(tmp_path / "index", preset="keyword")
    with monkeypatch.context() as patch:
        patch.setattr("shutil.which", lambda *_, **__: None)
        index.add(tmp_path / "steps.docx")
        shown = run(index, "view_page", document="steps.docx", picture=1)
    assert "Picture 1 of 1" in shown and "needs LibreOffice" in shown
    if find_libreoffice():
        drawn = index.picture_image("steps.docx", 1)
        assert (np.asarray(drawn) == RED).all(axis=2).mean() > 0.3
