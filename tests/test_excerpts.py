"""Passages as people see them, on a page and in the terminal."""

import lxml.html
from hypothesis import given
from hypothesis import strategies as st

from agentkit import Evidence, Hit
from agentkit.cli.terminal import print_excerpt
from agentkit.results.hits import Span
from agentkit.templates.excerpts import Grid, lay_out

TABLE = """Sales (in millions)
| | Year ended | Year ended |
| Region | 2024 | 2023 |
| Asia | 12 | 9 |
| Europe | 71 | (3) |
| North \\| South | | 5 |"""
CODE = "To clean up, run:\n\n```python\nfor build in builds:\n\n    build.delete()\n| a |\n```"


def place(part):
    start = TABLE.index(part)
    spot = {"document": "a", "start": start, "end": start + len(part), "page": 1, "line": None}
    return spot | {"text": part}


def table_hit():
    caption, upper, lower, _, europe, last = TABLE.splitlines()
    head = [(lower, "table_header"), (caption, "context"), (upper, "table_header")]
    head.append((last, "bridge"))
    return Hit(
        **place(europe),
        title="",
        score=1,
        passage=Span(**place(f"{europe}\n{last}")),
        evidence=tuple(Evidence(**place(text), role=role) for text, role in head),
        copies=("b",),
    )


def test_a_table_hit_is_one_small_table_under_its_header():
    page = lxml.html.fromstring(table_hit()._repr_html_())
    assert [[cell.text or "" for cell in row] for row in page.iter("tr")] == [
        ["", "Year ended", "Year ended"],
        ["Region", "2024", "2023"],
        ["Europe", "71", "(3)"],
        ["North | South", "", "5"],
    ]
    assert len(page.xpath("//thead/tr")) == 2
    assert page.xpath("//tr[contains(@class, 'marked')]/td[1]/text()") == ["Europe"]
    assert page.text_content().count("(in millions)") == 1 and "Also in b" in page.text_content()


def test_the_terminal_aligns_figures_under_their_header(capsys):
    print_excerpt(lay_out("| Europe | 71 |\n| Asia | 1,200 |", context="| Region | 2024 |"))
    header, _, europe, asia = (line.rstrip() for line in capsys.readouterr().out.splitlines())
    assert header.endswith("2024") and europe.endswith("71") and asia.endswith("1,200")
    assert len(header) == len(europe) == len(asia)


def test_a_table_too_wide_for_the_terminal_names_each_cell(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "30")
    print_excerpt(lay_out("| Europe | 71 | | 4 |", context="| Region | 2024 | 2023 | 2022 |"))
    assert "Region: Europe · 2024: 71 · 2022: 4" in capsys.readouterr().out


def test_code_keeps_its_indentation_and_empty_lines(capsys):
    print_excerpt(lay_out(CODE), indent=0)
    assert [line.rstrip() for line in capsys.readouterr().out.splitlines()] == [
        "To clean up, run:",
        "  for build in builds:",
        "",
        "      build.delete()",
        "  | a |",
    ]


def test_a_passage_that_holds_its_own_header_loses_only_the_rule():
    text = "| Plan | Fee |\r\n|:--|--:|\r\n| - | - |\r\n| Pro | $9 |"
    [grid] = lay_out(text, (text.index("| Pro"), len(text)))
    assert grid.header == [["Plan", "Fee"]]
    assert grid.rows == [(["-", "-"], False), (["Pro", "$9"], True)]


def test_a_row_of_amounts_is_never_drawn_as_a_header():
    [grid] = lay_out("| Asia | 12 |\n| Europe | 71 |", (14, 29))
    assert not grid.header and len(grid.rows) == 2


@given(st.text("ab|- \n\r\\", max_size=40), st.integers(0, 40), st.integers(0, 40))
def test_no_letter_is_lost_and_only_marked_letters_are_marked(text, start, length):
    shown = marked = ""
    for part in lay_out(text, (start, start + length)):
        if isinstance(part, Grid):
            shown += "".join(map("".join, [*part.header, *(row.cells for row in part.rows)]))
        else:
            shown += "".join(map("".join, part.lines))
            marked += "".join(line.marked for line in part.lines)
    assert list(filter(str.isalpha, shown)) == list(filter(str.isalpha, text))
    assert marked.count("a") <= text[start : start + length].count("a")
