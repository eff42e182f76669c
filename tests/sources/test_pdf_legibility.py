"""Text layers that cannot be trusted, forced OCR, and the notes that tell of both."""

import random
import string

import pytest

from agentkit import Agent, Answer, Index
from agentkit.agent import verify_answer
from agentkit.sources import read_file
from agentkit.sources.paged.legibility import looks_garbled
from agentkit.sources.paged.ocr import postponed
from tests.support.pdfs import write_raw_pdf

LINES = [
    "The tenant shall keep the garden in good order,",
    "and must return both keys when this lease ends.",
    "Rent is payable monthly, without any deduction.",
]
PROSE = " ".join(LINES)
RUSSIAN = "Арендатор обязан содержать сад в порядке и вернуть оба ключа по окончании договора."
CHINESE = "承租人应当保持花园整洁，并在租期届满时交还两把钥匙。租金按月支付，不得扣减任何费用。"


def content(lines):
    return "BT /F 16 Tf 22 TL 30 340 Td " + " ".join(f"({line}) '" for line in lines) + " ET"


def shifted(text, by):
    return "".join(one if one == " " else chr(ord(one) + by) for one in text)


@pytest.mark.parametrize(
    "text",
    [
        PROSE,
        PROSE.upper(),
        RUSSIAN,
        CHINESE,
        "Najemca zobowiązuje się utrzymywać ogród w czystości i zwrócić wszystkie klucze.",
        "Người thuê nhà phải giữ gìn khu vườn sạch sẽ và trả lại cả hai chìa khóa.",
        "임차인은 정원을 깨끗하게 관리하고 계약이 끝나면 열쇠를 모두 반환하여야 한다.",
        "يلتزم المستأجر بالحفاظ على الحديقة وإعادة المفاتيح عند انتهاء العقد المبرم بين الطرفين.",
        "ผู้เช่าต้องดูแลสวนให้เรียบร้อยและคืนกุญแจทั้งสองดอกเมื่อสัญญาเช่าสิ้นสุดลง",
        "for (int i = 0; i < n && !done; ++i) { sum += *ptr++ & mask; if (sum > max) break; }",
        "EBITDA $ 1,204 (3.5)% — n/a* USD GBP CHF Q1 Q2 FY24 YTD 12,400 +7% <0.01 9,310 (88)",
        "∑ αᵢ xᵢ² + β y ≤ ∫ f(t) dt = λ μ σ √2 π ∂u/∂t − κ ∇²u = 0, θ ∈ Ω ⊂ ℝ, x + y > z",
    ],
)
def test_languages_code_tables_and_formulas_raise_no_doubt(text):
    assert not looks_garbled(text)


def test_repetitive_names_are_doubted_only_where_they_fill_the_page():
    names = "CC CFLAGS CPPFLAGS CXX CXXFLAGS CXXSTD FCFLAGS PKG_CFLAGS PKG_CXXFLAGS PKG_FFLAGS"
    assert looks_garbled(names) and not looks_garbled(names, is_body=False)


def test_each_kind_of_broken_map_raises_a_doubt():
    rng = random.Random(0)
    broken = [shifted(PROSE, by) for by in (-29, 1, 29, 250, 0x3E00, 0xE000)]
    broken.append(RUSSIAN.encode("cp1251").decode("latin-1"))
    for first, last in ((0x400, 0x2000), (0x4E00, 0x9FA0)):
        broken.append("".join(chr(rng.randrange(first, last)) for _ in CHINESE))
    order = "".join(dict.fromkeys(PROSE))
    broken.append("".join(chr(33 + order.index(one)) for one in PROSE))
    broken += [shifted(PROSE, by) for by in (-20, -12, -6, 9, 15, 60, 0x26A0)]
    broken += [PROSE.replace(" ", "!"), PROSE.translate(dict.fromkeys(b"aeiou", 0xE001))]
    assert [text for text in broken if not looks_garbled(text)] == []


@pytest.mark.parametrize("by", [-29, 0xE000])
def test_a_garbled_font_is_read_by_ocr_but_not_what_is_struck(tmp_path, by):
    letters = {one: shifted(one, by) for one in string.ascii_letters}
    sound = "BT /H 16 Tf 30 200 Td (Signed in Leeds) Tj 0 -40 Td (Old wording) Tj ET"
    sound += " 28 165 m 120 165 l S"
    path = write_raw_pdf(tmp_path / "a.pdf", f"{content(LINES)} {sound}", letters=letters)
    parsed = read_file(path)
    assert parsed.text.split() == f"{PROSE} Signed in Leeds".split()
    assert parsed.notes == ("page 1: garbled text, read by OCR", "left out: 1 struck-out passage")


def test_odd_text_that_the_page_really_shows_is_kept(tmp_path):
    codes = ["XKCD PQRS MNBV ZXCV HJKL WRTP", "BCDF GHJK LMNP QRST VWXZ KLMT", "TRWS DFGH CVBN"]
    assert looks_garbled(" ".join(codes))
    parsed = read_file(write_raw_pdf(tmp_path / "a.pdf", content(codes)))
    assert (parsed.text.split(), parsed.notes) == (" ".join(codes).split(), ())


@pytest.mark.parametrize("by", [0, 0x3CF])
def test_lost_spaces_are_found_from_the_gaps_in_any_alphabet(tmp_path, by):
    letters = {one: shifted(one, by) for one in string.ascii_lowercase}
    tight = [" -100 ".join(f"({word})" for word in line.split()) for line in LINES]
    drawn = "BT /F 12 Tf 16 TL 30 340 Td " + " ".join(f"[{line}] TJ T*" for line in tight) + " ET"
    with postponed():
        parsed = read_file(write_raw_pdf(tmp_path / "a.pdf", drawn, letters=letters))
    assert parsed.text.split() == PROSE.translate(str.maketrans(letters)).split()


@pytest.mark.parametrize("space", ["", " "])
def test_a_layer_that_is_spaced_unlike_the_page_is_read_by_ocr(tmp_path, space):
    letters = {one: one + space for one in string.ascii_letters} | {" ": "\u200b"}
    parsed = read_file(write_raw_pdf(tmp_path / "a.pdf", content(LINES), letters=letters))
    assert (parsed.text, parsed.notes) == (PROSE, ("page 1: garbled text, read by OCR",))


def test_comments_and_text_beyond_the_page_are_counted(tmp_path):
    note = "/Annots[<</Subtype/Text/Rect[9 9 29 29]/Contents(Ask the agent)>>]"
    drawn = content(LINES) + " BT /F 9 Tf 30 900 Td (Printer's remark) Tj ET"
    parsed = read_file(write_raw_pdf(tmp_path / "a.pdf", drawn, page=note))
    assert parsed.notes == ("left out: 1 comment, 1 off-page line",)


def test_attached_files_and_a_dynamic_form_are_counted(tmp_path):
    attached = "<</Type/Filespec/F(terms.txt)/EF<</F 5 0 R>>>>"
    pinned = f"/Annots[<</Subtype/FileAttachment/Rect[9 9 29 29]/FS{attached}>>]"
    catalog = f"/Names<</EmbeddedFiles<</Names[(terms.txt){attached}]>>>>"
    path = write_raw_pdf(tmp_path / "a.pdf", content(LINES), page=pinned, catalog=catalog)
    assert read_file(path).notes == ("left out: 2 attached files",)
    form = "/AcroForm<</Fields[]/XFA 6 0 R>>"
    path = write_raw_pdf(tmp_path / "b.pdf", content(LINES), catalog=f"{form}/NeedsRendering true")
    assert read_file(path).notes == ("left out: 1 dynamic XFA form",)
    # A static form's pages and fields hold all that it shows.
    assert read_file(write_raw_pdf(tmp_path / "c.pdf", content(LINES), catalog=form)).notes == ()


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
        answer = Answer.from_json(Agent(index).ask("What is the rent?").to_json())
        assert [(one.status, one.citation.quote) for one in verify_answer(answer)] == [
            ("ok", "The rent is 700 a month.")
        ]
        index.add(docs, force_ocr=False)
        assert "100" in index.text("a.pdf")
