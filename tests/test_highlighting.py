import numpy as np
import pypdfium2
import pytest
from langchain_core.documents import Document
from reportlab.pdfgen.canvas import Canvas

from agentkit import Evidence, Hit, Index
from agentkit.display.highlighting import highlight
from agentkit.display.marks import EVIDENCE, MATCH, PASSAGE
from agentkit.errors import UsageError
from agentkit.results.hits import Span

# Each line has an ink of its own, so the picture itself says where it stands.
RED, GREEN, BLACK = (255, 0, 0), (0, 160, 0), (0, 0, 0)
LINES = {
    "The café is let to Zoë Müller.": GREEN,
    "Nothing in this line is of any interest to anyone who reads it.": BLACK,
    "Monthly rent: £4,200.": RED,
}


def write_lines(path):
    canvas = Canvas(str(path))
    for number, (line, ink) in enumerate(LINES.items()):
        canvas.setFillColorRGB(*np.divide(ink, 255))
        canvas.drawString(120, 600 - 70 * number, line)
    canvas.save()


@pytest.fixture(params=[0, 90, 180, 270])
def index(request, tmp_path):
    write_lines(tmp_path / "plain.pdf")
    with pypdfium2.PdfDocument(tmp_path / "plain.pdf") as document:
        document[0].set_rotation(request.param)
        document[0].set_cropbox(90, 380, 520, 680)
        document.save(tmp_path / "lease.pdf")
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add(tmp_path / "lease.pdf")
        yield index


def extent(image, colour):
    rows, columns = np.nonzero((np.asarray(image) == colour).all(axis=2))
    return pytest.approx([columns.min(), rows.min(), columns.max(), rows.max()], abs=18)


def test_answer_and_evidence_are_marked_on_turned_and_cropped_pages(index):
    text = index.text("lease.pdf")
    evidence, _, answer = (
        {"document": "lease.pdf", "page": 1, "line": None, "text": line}
        | {"start": text.index(line), "end": text.index(line) + len(line)}
        for line in LINES
    )
    passage = Span(**answer | {"start": 0, "end": len(text), "text": text})
    proof = Evidence(**evidence, role="identity")
    hit = Hit(**answer, title="", score=0, passage=passage, evidence=(proof,))
    marked, plain = highlight(index, hit), index.page_image("lease.pdf", 1)
    assert extent(marked, MATCH).expected == extent(plain, RED)
    assert extent(marked, EVIDENCE).expected == extent(plain, GREEN)
    pale, ink = (
        (np.asarray(marked) == PASSAGE).all(axis=2),
        (np.asarray(plain) == BLACK).all(axis=2),
    )
    assert pale[np.roll(ink, 3, axis=(0, 1))].mean() > 0.3


def test_a_page_hit_marks_the_words_of_the_query(index):
    query = "What is the monthly rent of 4200?"
    marked = highlight(index, index.search_pages(query)[0], query)
    assert extent(marked, MATCH).expected == extent(index.page_image("lease.pdf", 1), RED)


def test_what_cannot_be_drawn_says_why(tmp_path):
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add([Document("The rent is due.", id="note")])
        with pytest.raises(UsageError, match="no pages"):
            highlight(index, index.search("rent")[0])
        with pytest.raises(UsageError, match=r"\.hits"):
            highlight(index, Document("rent"))


def test_a_text_model_heats_the_words_that_mean_what_the_query_does(tmp_path):
    write_lines(tmp_path / "lease.pdf")
    with Index(tmp_path / "index", preset="keyword", page_model="colbert-ir/colbertv2.0") as index:
        index.add(tmp_path / "lease.pdf")
        query = "rental cost"
        shaded = highlight(index, index.search_pages(query, mode="dense")[0], query)
        plain = index.page_image("lease.pdf", 1)
    paper = (np.asarray(plain) == 255).all(axis=2)
    heat = np.where(paper, 255 - np.asarray(shaded)[..., 2], 0)
    _, top, _, bottom = extent(plain, RED).expected
    assert top <= np.nonzero(heat == heat.max())[0].mean() <= bottom
    assert len(np.unique(heat)) > 3
