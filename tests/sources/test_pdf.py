from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pypdfium2
import pytest
from PIL import Image, ImageDraw, ImageFont
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Paragraph, SimpleDocTemplate, Spacer

from agentkit.errors import SourceError
from agentkit.sources import Kind, read_file, render_pages, span_boxes
from agentkit.sources.common import limits
from agentkit.sources.paged.ocr import pages as ocr_pages
from agentkit.sources.paged.ocr import postponed
from agentkit.sources.paged.ocr.columns import Piece, reading_order
from tests.support.parsing import find, sentences, texts
from tests.support.pdfs import assert_boxes_frame_the_red_text, scan, write_pdf, write_raw_pdf


def test_sentences_survive_wraps_and_hyphens(tmp_path):
    lines = [
        "The tenant signed a long-term lease, and then the usual con-",
        "tract for the garden, which is kept by the firm that Dr.",
        "Green founded in the spring of that year. It is a long-",
        "term deal.",
        "Signed in May",
    ]
    assert texts(read_file(write_pdf(tmp_path / "a.pdf", [lines]))) == [
        "The tenant signed a long-term lease, and then the usual contract for the garden, "
        "which is kept by the firm that Dr. Green founded in the spring of that year.",
        "It is a long-term deal.",
        "Signed in May",
    ]


def test_a_table_row_is_one_sentence(tmp_path):
    rows = ["Millions\t2025\t2024", "Acme Inc. Sales\t1,200\t—", "Less:", "tax\t(40)\t(35)"]
    parsed = read_file(write_pdf(tmp_path / "a.pdf", [["Sales rose.", *rows]]))
    assert find(parsed, "Acme")[:2] == ("| Acme Inc. Sales | 1,200 | — |", Kind.TABLE_ROW)
    assert find(parsed, "(40)").lead == "| Millions | 2025 | 2024 |"


def test_each_sentence_is_on_the_page_it_names(tmp_path):
    pages = [
        ["ANNUAL REPORT", f"The {word} fact runs to the very end of this", "Page 1"]
        for word in "abc"
    ]
    path, seen = write_pdf(tmp_path / "a.pdf", [*pages, []]), []
    parsed = read_file(path, on_page=lambda *progress: seen.append(progress))
    with pypdfium2.PdfDocument(path) as pdf:
        for sentence in sentences(parsed):
            assert sentence.text in pdf[sentence.page - 1].get_textpage().get_text_range()
    assert {sentence.heading for sentence in sentences(parsed)} == {None}
    assert seen == [(1, 4), (2, 4), (3, 4), (4, 4)]
    assert parsed.notes == ("page 4: no text found",)


def test_a_sentence_flows_round_a_figure(tmp_path):
    lines = [
        "Use of the internet falls with age, and it does so most steeply after the age of 75.",
        "Some 68% of them go online, and",
        "55% have broadband.",
    ]
    assert texts(read_file(write_pdf(tmp_path / "a.pdf", [lines])))[1] == " ".join(lines[1:])


def test_bold_prose_is_not_a_heading(tmp_path):
    lines = ["Notice", "The board has approved this report. Every director attended."]
    parsed = read_file(write_pdf(tmp_path / "a.pdf", [lines], "Helvetica-Bold"))
    assert find(parsed, "director")[:3] == ("Every director attended.", Kind.PROSE, "Notice")


def test_chinese_lines_join_without_spaces(tmp_path):
    pdfmetrics.registerFont(UnicodeCIDFont("STSong-Light"))
    lines = ["所有董事均已出席了审议本次季报的董", "事会会议。租金为四千元。"]
    parsed = read_file(write_pdf(tmp_path / "a.pdf", [lines], "STSong-Light"))
    assert texts(parsed) == ["所有董事均已出席了审议本次季报的董事会会议。", "租金为四千元。"]


def test_passwords(tmp_path):
    locked = write_pdf(tmp_path / "locked.pdf", [["The code is nine."]], encrypt="open")
    for password, reason in ((None, "needs a `password`"), ("shut", "`password` is wrong")):
        with pytest.raises(SourceError, match=reason):
            read_file(locked, password=password)
    assert read_file(locked, password="open").text == "The code is nine."
    assert next(render_pages(locked, password="open", max_pixels=1000)).mode == "RGB"
    assert read_file(write_pdf(tmp_path / "a.pdf", [["Open."]]), password="open").text == "Open."


def test_form_values_are_read_and_drawn(tmp_path):
    canvas = Canvas(str(tmp_path / "form.pdf"), pagesize=(300, 200))
    canvas.drawString(20, 170, "Application form")
    plain = {"borderWidth": 0, "fillColor": None}
    canvas.acroForm.textfield(name="Tenant", value="Alice", x=20, y=100, **plain)
    canvas.acroForm.checkbox(name="Pets", checked=True, x=20, y=60)
    canvas.acroForm.checkbox(name="Smoker", x=60, y=60)
    canvas.save()
    parsed = read_file(tmp_path / "form.pdf")
    assert texts(parsed) == ["Application form", "Tenant: Alice", "Pets: ☒"]
    [image] = render_pages(tmp_path / "form.pdf")
    start = parsed.text.index("Alice")
    [[box]] = span_boxes(tmp_path / "form.pdf", 1, parsed.text, [(start, start + 5)], image.size)
    assert image.crop(box).convert("L").getextrema()[0] < 100


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_boxes_on_rotated_cropped_and_accented_pages(tmp_path, rotation):
    canvas = Canvas(str(tmp_path / "plain.pdf"), pagesize=(500, 400))
    canvas.drawString(5, 5, "Cropped away.")
    canvas.drawString(80, 300, "Déjà vu at the café, which is a very well-known and un-")
    canvas.drawString(80, 286, "usual place. Rent is €40.")
    canvas.setFillColorRGB(1, 0, 0)
    canvas.drawString(120, 200, "Rent is €40 à Noël.")
    canvas.save()
    with pypdfium2.PdfDocument(tmp_path / "plain.pdf") as pdf:
        pdf[0].set_rotation(rotation)
        pdf[0].set_cropbox(60, 90, 450, 380)
        pdf.save(tmp_path / "a.pdf")
    assert "Cropped" not in read_file(tmp_path / "a.pdf").text
    assert_boxes_frame_the_red_text(tmp_path / "a.pdf", "Rent is €40 à Noël.")


def test_a_wrapped_span_has_a_box_a_line(leases):
    parsed = read_file(leases / "lease-12.pdf")
    start = parsed.text.index("This lease is made")
    [boxes] = span_boxes(
        leases / "lease-12.pdf", 1, parsed.text, [(start, start + 150)], (600, 850)
    )
    assert len(boxes) == 2
    assert boxes[0][1] < boxes[1][1]


def test_threads_may_read_and_draw_at_once(leases):
    def work(_):
        [image] = render_pages(leases / "lease-12.pdf", [2], max_pixels=50_000)
        return read_file(leases / "lease-12.pdf").text, image.tobytes()

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(work, range(24)))) == 1


def test_drawing_keeps_to_the_limits(tmp_path, monkeypatch):
    canvas = Canvas(str(tmp_path / "huge.pdf"), pagesize=(14_000, 9_000))
    canvas.showPage()
    canvas.save()
    [image] = render_pages(tmp_path / "huge.pdf", max_pixels=100_000)
    assert 98_000 < image.width * image.height <= 100_000
    with pytest.raises(SourceError, match="no page 2"):
        next(render_pages(tmp_path / "huge.pdf", [2]))
    monkeypatch.setattr(limits, "MAX_PAGES", 0)
    with pytest.raises(SourceError, match="over the limit"):
        read_file(tmp_path / "huge.pdf")


@pytest.mark.filterwarnings("error::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("suffix", [".png", ".tiff"])
def test_only_our_limit_on_pixels_is_mentioned(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    monkeypatch.setattr("agentkit.sources.common.bitmaps.MAX_IMAGE_PIXELS", 1500)
    path = tmp_path / f"a{suffix}"
    Image.new("L", (100, 15)).save(path)
    assert len(read_file(path).pages) == 1
    for height in (16, 21):
        Image.new("L", (100, height)).save(path)
        with pytest.raises(SourceError, match="over the limit of 150,000,000 pixels"):
            read_file(path)


def test_only_scanned_pages_go_through_ocr_even_if_stamped(tmp_path):
    canvas = Canvas(str(tmp_path / "a.pdf"), pagesize=(130, 60))
    canvas.drawString(5, 30, "Typed text.")
    canvas.showPage()
    canvas.drawImage(ImageReader(scan("The boiler is broken.")), 0, 10, 130, 50)
    canvas.setFontSize(6)
    canvas.drawString(100, 3, "No. 17")
    canvas.save()
    parsed = read_file(tmp_path / "a.pdf")
    assert find(parsed, "The boiler is broken.").page == 2
    assert parsed.notes == ("page 2: read by OCR",)
    assert_boxes_frame_the_red_text(tmp_path / "a.pdf", "The boiler is broken.", page=2)


@pytest.mark.parametrize("suffix", [".jpg", ".webp"])
def test_photographs_are_turned_as_their_exif_says(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    scan("Rent is due.").rotate(90, expand=True).save(tmp_path / f"a{suffix}", exif=exif)
    assert next(render_pages(tmp_path / f"a{suffix}")).size == (520, 200)
    assert "Rent is due." in texts(read_file(tmp_path / f"a{suffix}"))


@pytest.mark.parametrize("turn", [90, 180, 270])
def test_a_scan_may_lie_any_way_up(tmp_path, turn):
    scan("Rent is due.").rotate(turn, expand=True).save(tmp_path / "a.png")
    assert_boxes_frame_the_red_text(tmp_path / "a.png", "Rent is due.")


def test_each_frame_of_a_tiff_is_a_page(tmp_path):
    deep = Image.fromarray(np.asarray(scan("Second sheet.").convert("L")).astype("uint16") * 257)
    scan("First sheet.").convert("1").save(tmp_path / "a.tiff", append_images=[deep], save_all=True)
    assert find(read_file(tmp_path / "a.tiff"), "Second sheet.").page == 2
    sizes = [image.size for image in render_pages(tmp_path / "a.tiff", max_pixels=26_000)]
    assert sizes == [(260, 100)] * 2


def test_a_blank_scan_reaches_no_model(tmp_path, monkeypatch):
    monkeypatch.setattr(ocr_pages, "find_lines", lambda *_: pytest.fail("A model was run."))
    paper = np.linspace(200, 245, 850) + np.random.default_rng(0).normal(0, 5, (1100, 850))
    image = Image.fromarray(paper.clip(0, 255).astype("uint8"))
    draw = ImageDraw.Draw(image)
    draw.ellipse((20, 300, 50, 330), 0)
    draw.rectangle((0, 0, 6, 1100), 40)
    draw.point([(300, 200), (500, 900)], 0)
    image.save(tmp_path / "a.jpg")
    assert read_file(tmp_path / "a.jpg").notes == ("page 1: no text found",)


@pytest.mark.parametrize(("paper", "ink"), [(255, 205), (0, 255)])
def test_one_faint_or_white_word_is_no_blank(tmp_path, paper, ink):
    image = Image.new("L", (400, 300), paper)
    ImageDraw.Draw(image).text((150, 130), "Annex", ink, font_size=24)
    image.save(tmp_path / "a.png")
    assert read_file(tmp_path / "a.png").text == "Annex"


def test_ocr_can_be_postponed(tmp_path):
    canvas = Canvas(str(tmp_path / "a.pdf"), pagesize=(130, 60))
    canvas.drawString(5, 30, "Typed text.")
    canvas.showPage()
    canvas.showPage()
    canvas.drawImage(ImageReader(scan("The boiler is broken.")), 0, 10, 130, 50)
    canvas.save()
    with postponed() as waiting:
        assert read_file(tmp_path / "a.pdf").text.strip() == "Typed text."
    assert waiting == [3]


def test_the_ocr_language_is_checked(tmp_path):
    scan("Le loyer est fixe.").save(tmp_path / "a.png")
    assert "Le loyer est fixe." in read_file(tmp_path / "a.png", ocr_language="fr").text
    with pytest.raises(SourceError, match="`ocr_language` 'klingon'"):
        read_file(tmp_path / "a.png", ocr_language="klingon")


def test_a_script_that_the_model_lacks_is_reported(tmp_path):
    font = ImageFont.truetype(matplotlib.get_data_path() + "/fonts/ttf/DejaVuSans.ttf", 28)
    image = Image.new("RGB", (620, 120), "white")
    text = "Плата составляет сорок рублей.\nДоговор действует два года."
    ImageDraw.Draw(image).multiline_text((20, 20), text, "black", font, spacing=14)
    image.save(tmp_path / "a.png")
    assert "`ocr_language`" in read_file(tmp_path / "a.png").notes[0]


def test_a_raised_figure_does_not_lengthen_the_one_before(tmp_path):
    markup = "In 2024-25 a dose of 10<super>-12</super> grams cost $4,200<super>1</super> in all."
    SimpleDocTemplate(str(tmp_path / "a.pdf")).build([Paragraph(markup)])
    expected = "In 2024-25 a dose of 10^-12 grams cost $4,200^1 in all."
    assert read_file(tmp_path / "a.pdf").text == expected


def test_a_footnote_mark_joins_nothing(tmp_path):
    text = (
        "It was built in 2017.<super>1</super> The keel<super>2</super> is 40<super>3</super> m "
        'long. "It floats."<super>4,5</super> Tests ended in May. <super>12</super> All passed.'
    )
    note = Paragraph("<super>1</super>Or in the year after.")
    SimpleDocTemplate(str(tmp_path / "a.pdf")).build([Paragraph(text), Spacer(1, 99), note])
    assert texts(read_file(tmp_path / "a.pdf")) == [
        "It was built in 2017.^1",
        "The keel^2 is 40^3 m long.",
        '"It floats."^4,5',
        "Tests ended in May. ^12",
        "All passed.",
        "1 Or in the year after.",
    ]


def test_raised_letters_and_signs_join_nothing_but_ordinals_stay(tmp_path):
    text = (
        "It opened in 2017.<super>a</super> It cost 450<super>b</super>, paid on the 21<super>st"
        "</super>.<super>*</super> It shut in 2019.<super>(9)</super> The firm<super>c</super> won."
    )
    SimpleDocTemplate(str(tmp_path / "a.pdf")).build([Paragraph(text)])
    assert texts(read_file(tmp_path / "a.pdf")) == [
        "It opened in 2017.^a",
        "It cost 450^b, paid on the 21st.*",
        "It shut in 2019.^(9)",
        "The firm^c won.",
    ]


def test_a_scans_sentence_is_followed_past_a_picture():
    def column(left, top, lines):
        for row, text in enumerate(lines):
            spans = [(left + 8 * at, left + 8 * at + 8) for at in range(len(text))]
            y = top + 22 * row
            yield Piece(text, left, y, spans[-1][1], y + 20, spans, [(0, 0, 0, 0)] * len(text))

    parts = [
        (0, 0, ["The ferry left the harbour", "at dawn and sailed for the"]),
        (0, 300, ["outer islands with a cargo", "of seed potatoes and mail."]),
        (260, 0, ["Repairs to the light began", "in June and were paid by a"]),
        (260, 300, ["grant from the county that", "also sent two stonemasons."]),
    ]
    pieces = [piece for part in parts for piece in column(*part)]
    assert reading_order(pieces, np.zeros((400, 500), bool)) == [[piece] for piece in pieces]


def test_ticks_and_values_stand_beside_their_printed_labels(tmp_path):
    canvas = Canvas(str(tmp_path / "a.pdf"))
    form = canvas.acroForm
    labels = {
        (90, 708): "Gas",
        (90, 688): "Wood",
        (72, 730): "Heating (tick one):",
        (72, 630): "Smoker",
        (72, 580): "Full name ____________________",
        (72, 530): "Town of birth",
    }
    for place, label in labels.items():
        canvas.drawString(*place, label)
    for number, (x, y, ticked) in enumerate([(72, 705, 0), (72, 685, 1), (120, 627, 0)]):
        form.checkbox(name=f"Box{number}", checked=bool(ticked), x=x, y=y, size=13)
    form.textfield(name="Text1", value="Ada Okafor", x=130, y=576, height=16)
    form.textfield(name="Text2", value="Leeds", x=72, y=506, height=16)
    canvas.save()
    parsed = read_file(tmp_path / "a.pdf")
    assert texts(parsed) == [
        "Heating (tick one): ☐ Gas ☒ Wood",
        "Smoker: ☐",
        "Full name: Ada Okafor",
        "Town of birth: Leeds",
    ]
    at = parsed.text.index("Ada")
    [[box]] = span_boxes(tmp_path / "a.pdf", 1, parsed.text, [(at, at + 10)], (595, 842))
    assert box == pytest.approx((130, 250, 250, 266), abs=2)


def test_a_grid_of_ticks_is_a_table_but_a_list_of_answers_is_not(tmp_path):
    canvas = Canvas(str(tmp_path / "a.pdf"))
    canvas.drawString(72, 720, "Check")
    for row, (check, label) in enumerate([("Exits", "Site"), ("Alarm", "Town"), ("Lift", "Rep")]):
        canvas.drawString(72, 700 - 20 * row, check)
        for column in (0, 1):
            place = {"x": 200 + 50 * column, "y": 697 - 20 * row, "size": 12}
            canvas.acroForm.checkbox(name=f"{row}{column}", checked=row % 2 == column, **place)
        canvas.drawString(72, 500 - 20 * row, label)
        canvas.acroForm.textfield(name=f"T{row}", value="Ely", x=200, y=496 - 20 * row, height=16)
    canvas.drawString(200, 720, "Yes")
    canvas.drawString(250, 720, "No")
    canvas.save()
    assert texts(read_file(tmp_path / "a.pdf")) == [
        *("| Check | Yes | No |", "| Exits | ☒ | ☐ |", "| Alarm | ☐ | ☒ |", "| Lift | ☒ | ☐ |"),
        *("Site: Ely", "Town: Ely", "Rep: Ely"),
    ]


@pytest.mark.parametrize(
    ("font", "code", "shown"),
    [("Wingdings", "þ", "☑"), ("Wingdings2", "£", "☐"), ("Wingdings3", "w", "•")],
)
def test_a_printed_tick_or_arrow_is_not_read_as_a_letter(tmp_path, font, code, shown):
    content = "BT /F 12 Tf 40 300 Td (a) Tj /H 12 Tf ( Annual report) Tj ET"
    path = write_raw_pdf(tmp_path / "a.pdf", content, font=f"/BaseFont/{font}", letters={"a": code})
    assert read_file(path).text == f"{shown} Annual report"


def test_a_scans_narrow_columns_are_read_in_turn_past_what_crosses_them(tmp_path):
    columns = [
        "The ferry will stop running for two weeks in March while its engine is taken out and "
        "sent to the yard, where a new shaft has been waiting since the end of last summer.",
        "Passengers can take the bus that leaves from the market every hour, and tickets already "
        "bought for the crossing will be accepted by its drivers until the boat is back.",
    ]
    canvas = Canvas(str(tmp_path / "a.pdf"), pagesize=(280, 170))
    style = ParagraphStyle("", fontName="Times-Roman", alignment=4)
    for at, text in enumerate(columns):
        paragraph = Paragraph(text, style)
        paragraph.drawOn(canvas, 15 + 127 * at, 140 - paragraph.wrap(120, 200)[1])
    canvas.drawString(40, 144, "Ferry Takes a Rest This Spring")
    canvas.drawString(70, 45, "Printed at the harbour office")
    canvas.save()
    expected = ["Ferry Takes a Rest This Spring", *columns, "Printed at the harbour office"]
    assert read_file(tmp_path / "a.pdf", force_ocr=True).text.split() == " ".join(expected).split()
