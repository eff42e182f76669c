import numpy as np
import pytest

from agentkit.sources import Kind, Parsed, parse_text, split_into_pages
from agentkit.sources.common.parsed import SENTENCE
from tests.support.parsing import texts

REPORT = """\
# Report

It was a good year. We grew.

## Balance

Assets were as follows:

(in millions)

| | As of May | |
|---|---|---|
| | 2025 | 2024 |
| Assets | | |
| Current: | | |
| Cash | 5 | 4 |
| Total current | 5 | 4 |
| Land | 9 | 9 |

### Method

Do this:

1. Count it. Twice.
   - Sign.
2. Rest.

```
a = 1
```
```
b = 2
```

## Outlook

More.
"""


@pytest.fixture
def report():
    return split_into_pages(parse_text(REPORT, markdown=True))


def test_blocks_are_whole(report):
    blocks = report.outline.blocks
    assert " ".join(block.kind for block in blocks) == (
        "heading paragraph heading paragraph paragraph table heading paragraph list code code "
        "heading paragraph"
    )
    steps = blocks[8]
    assert REPORT[steps.start : steps.end] == "1. Count it. Twice.\n   - Sign.\n2. Rest."
    assert texts(report)[steps.lead] == "Do this:"
    assert {report.outline.block(sentence) for sentence in steps.sentences} == {steps}


def test_a_table_has_its_header_caption_unit_and_groups(report):
    quoted = [*texts(report), None]
    table = report.outline.table(quoted.index("| Cash | 5 | 4 |"))
    assert [quoted[row] for row in table.headers] == ["| | As of May | |", "| | 2025 | 2024 |"]
    assert (quoted[table.caption], quoted[table.unit]) == (
        "Assets were as follows:",
        "(in millions)",
    )
    assert [quoted[report.outline.labels[row]] for row in table.rows] == [
        *(None, "| Assets | | |", "| Current: | | |", "| Current: | | |", None)
    ]
    assert report.outline.table(0) is None
    cash = quoted.index("| Cash | 5 | 4 |")
    assert report.outline.context(cash) == list(range(quoted.index("## Balance"), cash))


@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        ("|Acme|Ely|1|\n||Rye|2|\n||Ayr|3|\n|Zed|Ely|4|", [-1, 1, 1, -1]),
        ("|Acme|Ely|1|\n|Bo|||\n|Zed|Ely|4|", [-1, -1, -1]),
        ("|Acme|Ely|1|\n|West|West|West|\n|Zed|Ely|4|", [-1, -1, 2]),
    ],
)
def test_only_a_label_labels_rows(rows, labels):
    parsed = parse_text(f"|Firm|Site|Rent|\n|-|-|-|\n{rows}", markdown=True)
    assert parsed.outline.labels.tolist()[1:] == labels


@pytest.mark.parametrize(
    ("above", "below", "caption"),
    [
        ("It rained.", "We left.", None),
        ("The table below lists fees. They are due.", "", "The table below lists fees."),
        ("Fees by flat", "", "Fees by flat"),
        ("It rained.", "Table 2. Fees.", "Table 2. Fees."),
    ],
)
def test_a_caption_is_found_where_there_is_one(above, below, caption):
    parsed = parse_text(f"# A\n\n{above}\n\n|a|b|\n|-|-|\n|c|1|\n\n{below}", markdown=True)
    quoted = [*texts(parsed), None]
    assert quoted[parsed.outline.table(quoted.index("|c|1|")).caption] == caption


def test_sections_form_a_tree(report):
    root, balance, method, outlook = report.outline.sections
    assert (root.title, root.children, balance.children) == ("Report", [balance, outlook], [method])
    assert (method.depth, method.pages) == (3, (1, 1))
    assert REPORT[balance.start : balance.end].endswith("b = 2\n```")
    assert root.sentences == range(len(report.sentences))


def test_code_stored_a_line_a_sentence_is_one_block_between_fences():
    text = "```\na\nb\n```\n```\nc\n```"
    rows = [(at, at + 1, n, -1, -1, 0, 0, Kind.CODE) for n, at in enumerate(map(text.index, "abc"))]
    stored = Parsed(text=text, title="", sentences=np.array(rows, SENTENCE))
    assert [block.sentences for block in stored.outline.blocks] == [range(2), range(2, 3)]


def test_an_empty_document_has_an_empty_outline():
    outline = parse_text("").outline
    assert (outline.blocks, outline.sections, outline.labels.tolist()) == ([], [], [])
