import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from agentkit.sources import Kind, parse_text, read_file, split_into_pages
from agentkit.sources.common.limits import MAX_SENTENCE
from agentkit.sources.text.plain import PAGE_CHARACTERS
from tests.support.parsing import check_rules, find, sentences, texts

MANUAL = """\
---
title: "Pump manual"
---
# Service

## Scope

It covers the pump. Dr. Lee wrote it
in 2020.

| Part | Mass |
|---|---|
| Rotor. Steel | 12 kg |

Do these in order:

1. Stop the motor.
   - Lock the switch.
   - Hang the tag.
2. Grease the bearing. Use little.

```sh
# not a heading
```

Transcript
----------

Speaker 1: We open in May. It will be busy.
Speaker 2: I doubt it.
Speaker 1: Wait and see.
"""

CONTRACT = """\
MUTUAL AGREEMENT
1. Duties
1.1 The Recipient shall not:
(a) copy anything;
(b) disclose anything to:
(i) a rival; or
(ii) the press; or
(c) sell anything.
1.2 The Recipient shall keep a register.
2. Term. This agreement lasts two years.
3. Either party may end it by notice.
"""


def test_markdown_keeps_its_text_and_marks():
    parsed = parse_text(MANUAL, markdown=True)
    assert (parsed.text, parsed.title) == (MANUAL, "Pump manual")
    assert find(parsed, "Dr. Lee")[:3] == ("Dr. Lee wrote it\nin 2020.", Kind.PROSE, "## Scope")
    assert find(parsed, "## Scope").heading == "# Service"
    assert find(parsed, "Rotor")[:2] == ("| Rotor. Steel | 12 kg |", Kind.TABLE_ROW)
    assert find(parsed, "Rotor").lead == "| Part | Mass |"
    assert not any("---" in text for text in texts(parsed))
    assert find(parsed, "not a heading")[:2] == ("```sh\n# not a heading\n```", Kind.CODE)
    assert find(parsed, "Grease").text == "2. Grease the bearing."
    assert find(parsed, "Grease").line == 20
    assert find(parsed, "Use little").lead == "Do these in order:"
    assert find(parsed, "Hang").lead == "1. Stop the motor."
    assert find(parsed, "busy")[1:3] == (Kind.TURN, "Transcript")
    assert find(parsed, "doubt")[:2] == ("Speaker 2: I doubt it.", Kind.TURN)


def test_markdown_structure_agrees_with_a_commonmark_parser(leases):
    kinds = {"heading_open": [Kind.HEADING], "tr_open": [Kind.TABLE_HEADER, Kind.TABLE_ROW]}
    for text in (MANUAL.split("---\n", 2)[2], (leases / "lease-03.md").read_text("utf-8")):
        tokens = MarkdownIt().enable("table").parse(text)
        found = sentences(parse_text(text, markdown=True))
        for name, ours in kinds.items():
            expected = [token.map[0] + 1 for token in tokens if token.type == name]
            assert [sentence.line for sentence in found if sentence.kind in ours] == expected


def test_plain_text_has_headings_and_nested_lists():
    parsed = parse_text(CONTRACT)
    assert parsed.title == "MUTUAL AGREEMENT"
    assert find(parsed, "press").lead == "(b) disclose anything to:"
    assert find(parsed, "sell")[2:4] == ("1. Duties", "1.1 The Recipient shall not:")
    assert find(parsed, "two years").heading == "2. Term."
    assert find(parsed, "by notice").heading == "MUTUAL AGREEMENT"


def test_a_first_line_is_the_title_unless_it_is_a_sentence():
    assert (
        parse_text("Viruses in bats\n\nhttps://example.org\n\nWe saw.").title == "Viruses in bats"
    )
    assert parse_text("It rained.\n\nWe left.").title == ""


def test_signature_blocks_are_not_turns():
    parsed = parse_text("We agree.\n" + "Name: ........\nDate: ........\n" * 2)
    assert {sentence.kind for sentence in sentences(parsed)} == {Kind.PROSE}


def test_the_ninth_letter_is_not_a_numeral():
    parsed = parse_text("Bring:\n" + "".join(f"({c}) thing {c}{c};\n" for c in "abcdefghij"))
    assert {sentence.lead for sentence in sentences(parsed)[1:]} == {"Bring:"}


def test_short_numbered_lines_are_a_list():
    parsed = parse_text("We need these.\n1. Red Apples\n2. Pears\n3. Plums\nBuy them all today.")
    assert [sentence.kind for sentence in sentences(parsed)[1:4]] == [Kind.LIST_ITEM] * 3


@pytest.mark.parametrize("width", [45, 60, 72, 100])
def test_hard_wrapping_moves_no_boundary(leases, width):
    lines = (leases / "lease-03.md").read_text("utf-8").splitlines()
    paragraphs = [line for line in lines if len(line) > 120]
    wrapped = parse_text("\n\n".join(textwrap.fill(line, width) for line in paragraphs))
    expected = texts(parse_text("\n".join(paragraphs)))
    assert [text.replace("\n", " ") for text in texts(wrapped)] == expected


@pytest.mark.parametrize(
    "expected",
    [
        ["Mr. J. K. Lee of Acme Inc. paid $4.20 (see Fig. 2).", "It was approx. half."],
        ["Dogs may use Area C.", "The fee is $5."],
        ["It is called ‘‘pitch.’’", "On landing it changes."],
        ["租金是四千元。", "他说：“太贵了！”", "OK，下月再付。"],
        ["Он жил в г. Москве.", "Потом уехал."],
        ["Table 2. Costs of approx. 500 flats.", "They rose. [citation needed]"],
        ["Step 3. Press the button.", "Wait."],
        ["we are leaving tomorrow.", "tell them."],
        ["We use non-U.S. firms.", "Run portal.py now."],
        ["iv. Keep it dry.", "Never heat it."],
    ],
)
def test_sentence_boundaries(expected):
    assert texts(parse_text(" ".join(expected))) == expected


def test_a_very_long_paragraph_splits_like_short_ones():
    expected = [f"Dr. Lee paid ${number}.50 on day {number}." for number in range(1000)]
    assert texts(parse_text(" ".join(expected))) == expected


def test_repeated_sentences_have_their_own_offsets():
    assert parse_text("Rent is due. " * 3).sentences["start"].tolist() == [0, 13, 26]


@pytest.mark.parametrize("unit", ["word ", "字", "x", "one clause; ", "a line with no stop\n"])
def test_endless_sentences_are_cut_and_wholly_covered(unit):
    pieces = texts(parse_text(unit * 5000))
    assert max(map(len, pieces)) <= MAX_SENTENCE
    assert "".join("".join(pieces).split()) == "".join(unit.split()) * 5000
    assert ";" not in unit or all(piece.endswith(";") for piece in pieces)


def test_an_overlong_enumeration_becomes_a_list():
    clauses = [f"({letter}) is {'very ' * 45}public," for letter in "abc"]
    found = sentences(parse_text(" ".join(["Nothing is secret that:", *clauses])))
    assert [(sentence.text, sentence.lead) for sentence in found[1:]] == [
        (clause, "Nothing is secret that:") for clause in clauses
    ]


FRAGMENTS = st.sampled_from(
    [
        *("\n", "\n\n", "\r\n", "\f", " ", "\t", "# ", "- ", "1. ", "2. ", "(a) ", "ii. ", "|"),
        *("---", "===", "> ", "**", "Term", "word", ". ", "Ann: ", "。", "字", "😀", "\xa0", ")"),
    ]
)


@given(st.lists(FRAGMENTS | st.text(max_size=4), max_size=60).map("".join), st.booleans())
def test_any_text_keeps_the_rules_and_loses_no_word(text, markdown):
    parsed = parse_text(text, markdown=markdown)
    check_rules(parsed)
    check_rules(split_into_pages(parsed))
    if "```" not in text and "~~~" not in text:
        assert sum(map(str.isalnum, "".join(texts(parsed)))) == sum(map(str.isalnum, text))


def test_pages_bound_sentences():
    parsed = parse_text(
        "It runs on and on and on and on\nover the page.", pages=[(0, 31), (32, 46)]
    )
    assert [sentence.page for sentence in sentences(parsed)] == [1, 2]


def test_splitting_into_pages_keeps_headings_with_their_text(leases):
    parsed = read_file(leases / "lease-03.md")
    paged = split_into_pages(parsed)
    found = sentences(paged)
    assert texts(paged) == texts(parsed)
    assert len(paged.pages) == 3
    assert max(end - start for start, end in paged.pages) <= PAGE_CHARACTERS
    assert all(kind != Kind.HEADING for kind in {one.page: one.kind for one in found}.values())


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_markdown_comments_are_no_sentences(newline):
    text = (
        "<!-- Draft.\n\n# Old title\n-->\n# Lease <!-- check -->\n\n"
        "Rent is due. <!-- Ask Bob. --> Pets are allowed.\n\n"
        "Write `<!-- this -->` or <!--\n\nThen a --> b.\n\n```\n<!-- code -->\n```\n"
    ).replace("\n", newline)
    parsed = parse_text(text, markdown=True)
    assert (len(parsed.text), parsed.title, find(parsed, "Pets").line) == (len(text), "Lease", 7)
    assert "Bob" not in parsed.text and parsed.text.index("Pets") == text.index("Pets")
    assert texts(parsed)[:3] == ["# Lease", "Rent is due.", "Pets are allowed."]
    assert "Write `<!-- this -->` or <!" in texts(parsed)[3]
    assert texts(parsed)[-2:] == ["Then a --> b.", "```\n<!-- code -->\n```".replace("\n", newline)]
    assert "Ask Bob" in " ".join(texts(parse_text(text)))


_MARKUP = ["<!--", "-->", f"<!-- {'x' * 2500} -->", "\n", "# ", "- ", "|", "`", "It is. ", "and "]


@given(st.lists(st.sampled_from(_MARKUP)))
def test_comments_anywhere_leave_sound_sentences(parts):
    check_rules(parse_text("".join(parts), markdown=True))


def test_struck_markdown_is_blanked_and_counted():
    text = (
        "Rent is ~~$900~~ $1,100.\n\n~~No pets. No\nguests.~~ cats only\n\n- ~~Gym~~\n- Pool\n\n"
        "| Fee | Sum |\n|-|-|\n| ~~Key~~ | <del>5</del> |\n| Fob | 6 |\n\n"
        "Use `~~x~~`, ~5 or ~6.<span hidden>Floor 3.</span>\n"
    )
    parsed = parse_text(text, markdown=True)
    assert [" ".join(text.split()) for text in texts(parsed)] == [
        *("Rent is $1,100.", "cats only", "- Pool", "| Fee | Sum |", "| Fob | 6 |"),
        "Use `~~x~~`, ~5 or ~6.",
    ]
    assert find(parsed, "cats").kind == Kind.PROSE
    assert all(ours in (" ", theirs) for ours, theirs in zip(parsed.text, text, strict=True))
    assert parsed.notes == ("left out: 5 struck-out passages, 1 hidden passage",)


@pytest.mark.parametrize(
    ("code", "markdown"),
    [
        ("```py\nif a:\n\n    # Go. Now.\n    b()\n```", True),
        ("~~~\n| a | b |\n```\n~~~", True),
        ("> ```\n> a. B\n> ```", True),
        ("    if a:\n\n        b()", True),
        ("   if a:\n      b()", False),
    ],
)
def test_code_is_one_sentence_as_written(code, markdown):
    parsed = parse_text(f"It is easy. Run this::\n\n{code}\n\nThen wait.", markdown=markdown)
    assert [sentence[:2] + sentence[3:4] for sentence in sentences(parsed)[2:]] == [
        (code.lstrip("> "), Kind.CODE, "Run this::"),
        ("Then wait.", Kind.PROSE, None),
    ]


def test_very_long_code_is_cut_between_functions():
    code = "```\n" + "def add(a, b):\n    return a + b\n\n" * 200 + "```"
    parsed = parse_text(code, markdown=True)
    assert {piece[:7] for piece in texts(parsed)[1:]} == {"def add"}
    assert [(block.kind, block.end) for block in parsed.outline.blocks] == [("code", len(code))]


@pytest.mark.parametrize(
    ("opening", "title"),
    [
        ('# Set up `foo`\\-[bar](x.html)<a name="top"></a>', "Set up foo-bar"),
        ("Exhibit 10.1\n\nCONFIDENTIAL\n\nSUPPLY AGREEMENT", "SUPPLY AGREEMENT"),
        ("Acme Ltd\n\nDeed of Gift\n\nThis deed of gift is final.", "Deed of Gift"),
        ("Please fill in every box in capitals and send this form to the office", ""),
        ("# Contents", ""),
        ("+++\ntitle = 'Pumps'\n+++", "Pumps"),
    ],
)
def test_a_title_is_not_boilerplate(opening, title):
    assert parse_text(f"{opening}\n\nWe agree on all of it.", markdown=True).title == title


def test_front_matter_gives_facts_if_it_is_valid():
    assert parse_text("---\ntags: [a, b]\n---\nHi.", markdown=True).facts == {
        "front:tags": ["a", "b"]
    }
    invalid = parse_text("---\ntitle: Pumps: a guide\n---\nHi.", markdown=True)
    assert (invalid.title, invalid.facts) == ("Pumps: a guide", {})


def test_page_numbers_and_lines_of_dots_are_no_sentences():
    parsed = parse_text("We agree.\n\nPage 2 of 9\n\n- 3 -\n........\nSo do they.")
    assert texts(parsed) == ["We agree.", "So do they."]


def test_no_cut_falls_inside_inline_code():
    long = "Once the many checks have passed, " * 16 + "run `cd app; make; make install` and " * 3
    pieces = texts(parse_text(f"Type `git add . Docs/` first. {long}rest.", markdown=True))
    assert pieces[0] == "Type `git add . Docs/` first." and len(pieces) > 2
    assert not any(piece.count("`") % 2 for piece in pieces)
    assert len(texts(parse_text("He said `no'. She said `yes'. We said ``so''."))) == 3
