"""Small PDFs and scans, and the check that a span's boxes lie on its words."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from reportlab.pdfgen.canvas import Canvas

from agentkit.sources import read_file, render_pages, span_boxes


def write_pdf(path, pages, font="Helvetica", **options):
    """A line's cells, separated by tabs, are set in columns."""
    canvas = Canvas(str(path), pagesize=(500, 400), **options)
    for lines in pages:
        canvas.setFont(font, 11)
        for row, line in enumerate(lines):
            for column, cell in enumerate(line.split("\t")):
                canvas.drawString(40 + 150 * column, 360 - 14 * row, cell)
        canvas.showPage()
    canvas.save()
    return path


def scan(text):
    """An image of `text` in red, under a line in black."""
    image, font = Image.new("RGB", (520, 200), "white"), ImageFont.load_default(30)
    ImageDraw.Draw(image).text((20, 30), "This page was scanned today.", "black", font)
    ImageDraw.Draw(image).text((20, 120), text, "red", font)
    return image


def write_raw_pdf(path, content, *, font="/BaseFont/Helvetica", letters=None, page="", catalog=""):
    """One page from its operators. `letters` says what the codes of its font, /F, stand for."""
    pairs = [
        f"<{ord(code):02X}> <{text.encode('utf-16-be').hex()}>"
        for code, text in (letters or {}).items()
    ]
    mapping = (
        "/CIDInit /ProcSet findresource begin 12 dict begin begincmap 1 begincodespacerange <00> "
        f"<FF> endcodespacerange {len(pairs)} beginbfchar {' '.join(pairs)} endbfchar endcmap"
        " end end"
    )
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 500 400]/Contents 5 0 R{page}"
        "/Resources<</Font<</F 4 0 R/H 8 0 R>>/Properties<</Layer 7 0 R>>>>>>",
        f"<</Type/Font/Subtype/Type1{font}{'/ToUnicode 6 0 R' if letters else ''}>>",
        *(f"<</Length {len(data)}>>\nstream\n{data}\nendstream" for data in (content, mapping)),
        "<</Type/OCG/Name(Notes)>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    body, table = "%PDF-1.5\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, item in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{item}\nendobj\n"
    trailer = f"trailer<</Size {len(objects) + 1}/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF"
    path.write_bytes((body + table + trailer).encode("latin-1"))
    return path


def rows(parsed):
    return [line for line in parsed.text.split("\n") if line.startswith("|")]


def assert_boxes_frame_the_red_text(path, words, page=1, text=None, at=None):
    """`text` is the page's as an index holds it, and `at` is where the words are in it."""
    if text is None:
        parsed = read_file(path)
        text = parsed.text[slice(*parsed.pages[page - 1])]
    [image] = render_pages(path, [page], max_pixels=400_000)
    start = text.index(words) if at is None else at
    [[box]] = span_boxes(path, page, text, [(start, start + len(words))], image.size)
    pixels = np.asarray(image).astype(int)
    ys, xs = np.nonzero(pixels[..., 0] - pixels[..., 1] > 100)
    red = xs.min(), ys.min(), xs.max(), ys.max()
    assert box == pytest.approx(red, abs=14), (box, red)
