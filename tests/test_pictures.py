"""Pictures from the file to the hit, with real OCR and a tiny SigLIP that knows colours."""

import io
import json
from base64 import b64encode
from dataclasses import replace
from email.message import EmailMessage
from zipfile import ZipFile

import docx
import numpy as np
import openpyxl
import pptx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.documents.base import Blob
from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont
from pptx.util import Pt
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

from agentkit import Agent, Index, IndexGroup
from agentkit.errors import UsageError
from agentkit.sources import read_file
from agentkit.sources.common.builder import Builder
from agentkit.sources.pictures.placing import with_words
from tests.support import tiny_siglip
from tests.support.qdrant_server import serving

PROSE = "The committee met on Tuesday and approved the budget."
COLOURS = ("red", "green", "blue")


def png(colour="white", words="", size=(400, 300)):
    image, data = Image.new("RGB", size, colour), io.BytesIO()
    ImageDraw.Draw(image).text((20, 120), words, "black", ImageFont.load_default(30))
    image.save(data, "PNG")
    return data.getvalue()


def write_pdf(path, pictures):
    canvas = Canvas(str(path))
    for data in pictures:
        canvas.drawString(72, 760, PROSE * 2)
        canvas.drawImage(ImageReader(io.BytesIO(png("black"))), 400, 600, 140, 105)  # A logo.
        canvas.drawImage(ImageReader(io.BytesIO(data)), 72, 300, 300, 225)
        canvas.drawString(72, 280, "Figure 1. The gate")
        canvas.showPage()
    canvas.save()


def write_docx(path, pictures):
    document = docx.Document()
    for data in pictures:
        document.add_paragraph(PROSE)
        document.add_picture(io.BytesIO(data), Pt(300))._inline.docPr.set("descr", "A sign")
        document.add_paragraph("Figure 1. The gate")
    document.save(path)


def write_pptx(path, pictures):
    deck = pptx.Presentation()
    for data in pictures:
        shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
        shapes.add_textbox(0, 0, Pt(600), Pt(40)).text_frame.text = PROSE
        shapes.add_picture(io.BytesIO(data), Pt(72), Pt(90), Pt(300))
        shapes.add_picture(io.BytesIO(png("yellow")), 0, Pt(500), Pt(20))  # An icon.
    deck.save(path)


def write_xlsx(path, pictures):
    book = openpyxl.Workbook()
    book.active.append([PROSE])
    for data in pictures:
        book.active.add_image(openpyxl.drawing.image.Image(io.BytesIO(data)), "B3")
    book.save(path)


def write_html(path, pictures):
    figures = (
        f'<figure><img alt="A sign" src="data:image/png;base64,{b64encode(data).decode()}">'
        "<figcaption>Figure 1. The gate</figcaption></figure>"
        for data in pictures
    )
    path.write_text(f"<p>{PROSE}</p>{''.join(figures)}")


def write_eml(path, pictures):
    """The first picture is shown in the body, and the others are in an attached PDF."""
    mail = EmailMessage()
    mail["Subject"] = "Minutes"
    mail.set_content(f'<p>{PROSE}</p><img alt="A sign" src="cid:one">', "html")
    mail.add_related(pictures[0], "image", "png", cid="<one>")
    write_pdf(path, pictures[1:] + [png("black")] * 2)
    mail.add_attachment(path.read_bytes(), "application", "pdf", filename="annex.pdf")
    path.write_bytes(mail.as_bytes())


def write_epub(path, pictures):
    """The second picture is framed in SVG, as covers are, and the third stands in a heading."""
    chapter = f"""<p>{PROSE}</p><img alt="A sign" src="../images/0.png"/><p>Figure 1. The gate</p>
    <svg><image xlink:href="../images/1.png"/></svg><h2><img src="../images/2.png"/></h2>"""
    with ZipFile(path, "w") as book:
        book.writestr("META-INF/container.xml", '<c><rootfile full-path="book.opf"/></c>')
        item = '<item id="a" href="text/a.xhtml" media-type="application/xhtml+xml"/>'
        book.writestr("book.opf", f'<package>{item}<itemref idref="a"/></package>')
        book.writestr("text/a.xhtml", chapter)
        for number, data in enumerate(pictures):
            book.writestr(f"images/{number}.png", data)


def write_odt(path, pictures):
    """After the pictures come an icon, a chart's stand-in, and a picture that is cropped."""
    frame = '<frame {}>{}<image href="Pictures/{}.png"/><desc>A sign</desc></frame>'.format
    body = f"<p>{PROSE}{frame('', '', 0)}</p><p>Figure 1. The gate</p>{frame('', '', 1)}"
    body += f"<table><table-row><table-cell>{frame('', '', 2)}</table-cell></table-row></table>"
    body += frame('width="1cm"', "", 3) + frame("", "<chart/>", 3) + frame('style-name="a"', "", 3)
    style = '<style name="a"><graphic-properties clip="rect(0cm, 0.5cm, 0cm, 0cm)"/></style>'
    with ZipFile(path, "w") as document:
        document.writestr("content.xml", f"<c>{style}<body>{body}</body></c>")
        for number, data in enumerate([*pictures, png("black")]):
            document.writestr(f"Pictures/{number}.png", data)


WRITERS = {"pdf": write_pdf, "docx": write_docx, "pptx": write_pptx, "xlsx": write_xlsx}
WRITERS |= {"html": write_html, "eml": write_eml, "epub": write_epub, "odt": write_odt}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_siglip.build(tmp_path_factory.mktemp("siglip"))


def colour_of(index, hit):
    image = index.picture_image(hit.document, hit.picture.number)
    return COLOURS[np.argmax(image.getpixel((image.width // 2, image.height // 2)))]


@pytest.mark.parametrize("kind", WRITERS)
def test_a_picture_is_found_by_its_look_and_drawn(kind, model, tmp_path):
    WRITERS[kind](path := tmp_path / f"minutes.{kind}", list(map(png, COLOURS)))
    with Index(tmp_path / "index", preset="keyword", pictures=model) as index:
        index.add(path)
        assert index.documents()[0].pictures == 3
        for number, colour in enumerate(COLOURS, 1):
            hit = index.search_pages(f"a {colour} picture")[0]
            assert (hit.picture.number, colour_of(index, hit)) == (number, colour)
            assert not hit.weak
            assert hit.page == hit.picture.page == (number if kind in ("pdf", "pptx") else None)
        asked = "committee approved the budget"
        by_text = [hit.score for hit in index.search_pages(asked, k=1, mode="keyword")]
        assert [hit.score for hit in index.search_pages(asked, k=1)] == pytest.approx(by_text)
        first = index.document(path.name).parsed.pictures[0]
        assert first.caption == "Figure 1. The gate" * (
            kind in ("pdf", "docx", "html", "epub", "odt")
        )
        assert first.alt_text == "A sign" * (kind not in ("pdf", "pptx", "xlsx"))
        with pytest.raises(UsageError, match="no picture 4"):
            index.picture_image(path.name, 4)


@pytest.mark.parametrize("kind", ["pdf", "docx"])
def test_its_words_come_later_and_are_cited_and_verified(kind, tmp_path):
    from agentkit.agent.verification import verify_answer

    pictures = [png("red"), png(words="Gate code 4471"), png("blue")]
    WRITERS[kind](path := tmp_path / f"minutes.{kind}", pictures)
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add(path, pictures=False)
        assert "4471" not in index.text(path.name)
        stages = []
        assert not index.add(path, progress=lambda each: stages.append(each.stage)).failed
        assert "reading pictures" in stages
        hit = index.search("What is the gate code?")[0]
        assert index.text(path.name)[hit.start : hit.end] == hit.text == "Gate code 4471"
        assert hit.picture.number == index.search_pages("gate code")[0].picture.number == 2
        assert index.settings.picture_identity is None
        answer = Agent(index).ask("What is the gate code?")
        assert any("4471" in citation.quote for citation in answer.citations)
        assert all(finding.holds for finding in verify_answer(answer))
        stages.clear()
        index.add(path, progress=lambda each: stages.append(each.stage))
        assert not stages


def test_an_earlier_answer_is_shown_in_place_after_pictures_are_read(tmp_path):
    from agentkit.agent.verification import verify_answer
    from agentkit.agent.web_page import answer_html

    document = docx.Document()
    document.add_picture(io.BytesIO(png(words="Gate code 4471")), Pt(300))
    document.add_paragraph("The warranty lasts for seven years from delivery.")
    document.save(path := tmp_path / "a.docx")
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add(path, pictures=False)
        answer = Agent(index).ask("How long does the warranty last?")
        index.add(path)
        assert all(finding.holds for finding in verify_answer(answer))
        page = answer_html(answer, index)
    assert page.count("from delivery") == 1
    assert "data:image/jpeg" not in page


def test_pictures_wait_for_their_model_and_resume(model, tmp_path, monkeypatch):
    monkeypatch.setattr("agentkit.indexing.picture_stage._BATCH", 1)
    write_pdf(path := tmp_path / "a.pdf", list(map(png, COLOURS)))
    (empty := tmp_path / "empty").mkdir()
    with Index(tmp_path / "index", preset="keyword", pictures=empty) as index:
        report = index.add(path)
        assert report.added == ["a.pdf"]
        assert "wait for the image model" in report.notes["a.pdf"][0]
        assert index.search("committee budget")

    def interrupt(progress):
        if progress.done == 3:
            raise KeyboardInterrupt

    with Index(tmp_path / "index", pictures=model) as index:
        with pytest.raises(KeyboardInterrupt):
            index.add(path, progress=interrupt)
        assert len(index.document("a.pdf").parsed.picture_vectors) == 2
        index.add(path)
        assert index.search_pages("a blue picture")[0].page == 3
        index.verify()


def test_uploads_filters_copies_and_groups_on_qdrant(model, tmp_path):
    with serving() as server, Index(tmp_path / "copy") as copy:
        index = Index(qdrant_url=server.url, preset="keyword", pictures=model)
        for colour in COLOURS[:2]:
            write_docx(path := tmp_path / "a.docx", [png(colour)])
            blob = Blob(data=path.read_bytes(), path=f"{colour[0]}.docx")
            index.add([blob], metadata={"team": colour})
        index.copy_to(copy)
        for each in (index, copy, IndexGroup([Index(tmp_path / "none", preset="keyword"), copy])):
            assert colour_of(each, each.search_pages("a green picture")[0]) == "green"
            hits = each.search_pages("a green picture", filter={"team": "red"})
            assert [hit.document for hit in hits] == ["r.docx"]


def test_the_command_remembers_that_pictures_are_off(cli, tmp_path):
    write_docx(path := tmp_path / "a.docx", [png(words="Gate code 4471")])
    for flags in (["--no-pictures"], [], ["--pictures"]):
        assert (
            cli("index", path, "--index", tmp_path / "i", "--preset", "keyword", *flags).status == 0
        )
        assert ("4471" in Index(tmp_path / "i").text("a.docx")) == (flags == ["--pictures"])


def test_huge_and_damaged_pictures_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr("agentkit.sources.common.bitmaps.MAX_IMAGE_PIXELS", 200_000)
    write_html(path := tmp_path / "a.html", [png(size=(600, 600)), b"junk", png("red")[:200]])
    notes = Index(tmp_path / "index", preset="keyword").add(path).notes["a.html"]
    assert "over the limit" in notes[0]
    assert "damaged" in notes[1]
    assert notes[2].startswith("picture 1 was not read: it is damaged")


def test_a_page_never_takes_in_the_files_it_links_to(tmp_path):
    (site := tmp_path / "site/images").mkdir(parents=True)
    for name in ("theirs.png", "images/excluded.png", "../outside.png"):
        (site.parent / name).write_bytes(png(words=f"Code 4471 {name}"))
    (site / "link.png").symlink_to(tmp_path / "outside.png")
    links = ["theirs.png", "images/excluded.png", "images/link.png", tmp_path / "outside.png"]
    tags = "".join(f'<img src="{link}" alt="Gate">' for link in links)
    (page := site.parent / "a.html").write_text(f'{tags}<img src="theirs.png" alt="The old gate">')
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add(site.parent, exclude=["*.png"], metadata={"customer": "a"})
        index.add(Blob.from_data(page.read_bytes(), path=site.parent / "b.html"))
        index.add(site.parent / "theirs.png", metadata={"customer": "b"})
        assert index.text("a.html") == "Picture: The old gate"
        assert [each.id for each in index.documents() if each.pictures] == ["theirs.png"]
        assert not index.search("Code 4471", filter={"customer": "a"})
        assert index.search("Code 4471", filter={"customer": "b"})


def test_a_folder_gives_a_pages_images_as_documents_of_their_own(tmp_path):
    (images := tmp_path / "site/guide_files").mkdir(parents=True)
    Image.open(io.BytesIO(png(words="Gate code 4471"))).save(images / "gate.gif")
    (images / "plan.svg").write_text("<svg/>")
    (images / "bullet.png").write_bytes(png(size=(16, 16)))
    tags = "".join(f'<img src="guide_files/{each.name}">' for each in images.iterdir())
    (tmp_path / "site/guide.html").write_text(f"<p>{PROSE}</p>{tags}")
    with Index(tmp_path / "index", preset="keyword") as index:
        report = index.add(tmp_path / "site")
        hit = index.search_pages("gate code")[0]
        assert (hit.document, hit.picture.number) == ("guide_files/gate.gif", 1)
    assert report.skipped == {"icon-sized pictures": 1, ".svg": 1}


def test_pictures_that_are_not_read_are_counted(tmp_path):
    (folder := tmp_path / "files").mkdir()
    write_odt(folder / "a.odt", list(map(png, COLOURS)))
    write_eml(mail := tmp_path / "a.eml", list(map(png, COLOURS)))
    (folder / "a.mbox").write_bytes(b"From -\n" + mail.read_bytes())
    both = rf"{{\*\shppict{{\pict\pngblip {png().hex()}}}}}{{\nonshppict{{\pict\wmetafile8 01}}}}"
    (folder / "a.rtf").write_text(rf"{{\rtf1 {PROSE}{both}}}")
    cell = {"cell_type": "code", "source": "plot()", "outputs": [{"data": {"image/png": ""}}]}
    (folder / "a.ipynb").write_text(json.dumps({"cells": [cell]}))
    notes = Index(tmp_path / "index", preset="keyword").add(folder).notes
    assert {name.partition("/")[0]: note.partition(" (")[0] for name, [note] in notes.items()} == {
        "a.odt": "left out: 1 cropped picture",
        "a.mbox": "pictures left out: 3",
        "a.rtf": "pictures left out: 1",
        "a.ipynb": "pictures left out: 1",
    }


def test_a_message_holds_the_pictures_that_are_written_into_its_body(tmp_path):
    write_html(path := tmp_path / "a.eml", [png("red")])
    (mail := EmailMessage()).set_content(path.read_text(), "html")
    path.write_bytes(mail.as_bytes())
    assert [each.alt_text for each in read_file(path).pictures] == ["A sign"]


def test_what_is_cropped_away_or_guessed_by_office_is_left_out(tmp_path):
    write_pptx(path := tmp_path / "a.pptx", [png(words="Gate code 4471")])
    deck = pptx.Presentation(path)
    picture = deck.slides[0].shapes[1]
    picture.crop_top = 0.6
    picture._element.nvPicPr.cNvPr.set("descr", "A dog\n\nDescription automatically generated")
    deck.save(path)
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add(path)
        assert index.text("a.pptx") == PROSE
        assert index.picture_image("a.pptx", 1).size == (400, 120)


@pytest.mark.parametrize("kind", ["bar", "barh", "plot", "unlabelled", "image"])
def test_a_charts_values_stay_with_their_categories(kind, tmp_path):
    names, series = (
        ["Ashby", "Brook\nfield", "Carrow"],
        {"North": [37, 12, 58], "South": [44, 29, 21]},
    )
    figure = Figure(figsize=(8, 6))
    axes = figure.add_axes([0.2, 0.3, 0.6, 0.5])
    for shift, (label, values) in zip((-0.2, 0.2), series.items(), strict=True):
        if kind == "plot":
            axes.plot(values)
            for at, value in enumerate(values):
                axes.text(at, value + 1, value, ha="center")
            continue
        draw = axes.barh if kind == "barh" else axes.bar
        bars = draw(np.arange(3) + shift, values, 0.4, label=label)
        if kind != "unlabelled":
            axes.bar_label(bars)
        figure.legend(ncols=2, loc="lower center") if shift > 0 else None
    (axes.set_yticks if kind == "barh" else axes.set_xticks)(range(3), names)
    with rc_context({"pdf.fonttype": 42}):
        figure.savefig(path := tmp_path / ("a.png" if kind == "image" else "a.pdf"), dpi=130)
    parsed = read_file(path)
    expected = {
        "bar": ["Brook field: 12 (North), 29 (South)", "Carrow: 58 (North), 21 (South)"],
        "barh": ["Brook field: 29 (South), 12 (North)"],
        "plot": ["Carrow: 21, 58"],
        "image": ["Carrow: 58, 21"],
    }
    assert set(expected.get(kind, ())) <= set(parsed.text.splitlines())
    assert not {"10", "20", "30", "40", "50"} & set(parsed.text.split())
    assert len(parsed.pictures) == 1


@pytest.mark.parametrize("draw", ["bar", "barh"])
@pytest.mark.parametrize("labelled", [True, False])
def test_ticks_and_values_of_one_digit(draw, labelled, tmp_path):
    axes = (figure := Figure()).subplots()
    bars = getattr(axes, draw)(["Ash", "Elm", "Oak"], [3, 9, 5])
    axes.bar_label(bars) if labelled else None
    figure.savefig(path := tmp_path / "a.pdf")
    words = "Ash: 3 Elm: 9 Oak: 5" if labelled else "Ash Elm Oak"
    assert " ".join(read_file(path).text.split()) == words


@given(st.lists(st.sampled_from(["page", "picture", "heading", "prose", "table"]), max_size=12))
def test_writing_a_pictures_words_keeps_every_offset_and_link(steps):
    def built(words):
        builder = Builder()
        for at, step in enumerate(["page", *steps] if "page" in steps else steps):
            if step == "page":
                builder.new_page()
            elif step == "picture":
                builder.paragraph(words) if words else builder.picture(b"")
            elif step == "table":
                builder.table([["Item", "Cost"], [f"Roof {at}", "70"]], header=1)
            else:
                builder.heading(f"Part {at}", 1) if step == "heading" else builder.paragraph(PROSE)
        return builder.finish(infer=False)

    def described(parsed):
        texts = [
            parsed.text[start:end] for start, end in parsed.sentences[["start", "end"]].tolist()
        ]
        pages = [parsed.text[start:end].split() for start, end in parsed.pages]
        return texts, pages, parsed.sentences[["block", "heading", "lead", "page", "kind"]].tolist()

    part, bare = Builder(), built("")
    part.paragraph(words := "It is shut. It is red.")
    numbered = [replace(each, number=n) for n, each in enumerate(bare.pictures, 1)]
    written = {each.number: part.finish(infer=False) for each in numbered}
    parsed = with_words(replace(bare, pictures=tuple(numbered)), written)
    assert described(parsed) == described(built(words))
    assert all(parsed.text[each.start : each.end] == words for each in parsed.pictures)
