"""Text layers that cannot be trusted, forced OCR, and the notes that tell of both."""

from agentkit import Index
from agentkit.sources import read_file
from tests.support.pdfs import write_raw_pdf


def test_forced_ocr_is_remembered_and_its_note_is_kept(tmp_path):
    (docs := tmp_path / "docs").mkdir()
    # The font's map is wrong in one figure only, which no check of the language can see.
    path = write_raw_pdf(
        docs / "a.pdf", "BT /F 20 Tf 40 300 Td (The rent is 700 a month.) Tj ET", letters={"7": "1"}
    )
    assert "100" in read_file(path).text
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add(docs)
        assert index.add(docs, force_ocr=True).notes == {"a.pdf": ["page 1: read by OCR"]}
        assert index.add(docs).unchanged == ["a.pdf"]
        assert index.text("a.pdf") == "The rent is 700 a month."
        assert index.documents()[0].notes == ("page 1: read by OCR",)
        assert "read by OCR" in index._repr_html_()
        assert index.page_boxes("a.pdf", 1, [(12, 15)], (500, 400))[0]
        index.add(docs, force_ocr=False)
        assert "100" in index.text("a.pdf")
