"""What a result shows of tables, code and sections, and what it leaves out."""

import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentkit import Hit, Index, PageHit
from agentkit.results.hits import Span
from agentkit.tools import passages_in
from agentkit.tools.reading import Reader
from agentkit.tools.selection import BUDGET, evidence_output, pages_output
from tests.tools.calling import use

CODE = "```python\nfor build in builds:\n    if build.age<limit:\n\n        build.delete()\n```"
HEADER = "| Item | 2024 | 2023 |"
ROWS = [f"| Account number {n} | {1000 + n} | {2000 + n} |" for n in range(60)]
ROWS[40] = "| Zeppelin fuel | 77 | 66 |"
BODY = "\n".join(ROWS)
REPORT = f"""# Report of the Airship Company

## Costs

Table 1: Costs by account (in millions)

{HEADER}
|---|---|---|
{BODY}

## Operations

### Cleaning

To clean up old builds, run:

{CODE}

<!-- not for readers -->

Tell the team.

### Starters

A new starter is given these three things:

- a laptop
- a door fob
- a locker
"""
MANUAL = "# Manual\n\n" + "".join(
    f"## Part {part}\n\n"
    + "".join(f"### Step {step}\n\nTurn {part}.{step}.\n\n" for step in range(9))
    for part in range(70)
)


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("documents")
    (folder / "report.md").write_bytes(REPORT.encode())
    (folder / "report.md.txt").write_bytes(b"Zeppelin fuel is helium.")
    (folder / "manual.md").write_bytes(MANUAL.encode())
    with Index(tmp_path_factory.mktemp("index") / "index", preset="keyword") as opened:
        opened.add(folder)
        yield opened


@pytest.fixture(scope="module")
def readers(index):
    return {name: Reader(index.document(name)) for name in ("report.md", "manual.md")}


def place(part, text=REPORT, document="report.md"):
    start = text.index(part)
    where = {"start": start, "end": start + len(part), "page": None, "line": None}
    return {"document": document, "text": part} | where


def page(score, number=1, **fields):
    return PageHit(**place(REPORT) | {"page": number}, title="", score=score, **fields)


def test_a_row_comes_under_its_heading_caption_and_header_and_its_cuts_can_be_read(index):
    message = use(index, "search_evidence", query="zeppelin fuel", document="report.md", k=1)
    above = ["## Costs", "(in millions)", HEADER, " rows, start=", ROWS[40]]
    assert sorted(above, key=message.content.index) == above and len(message.content) < BUDGET
    [row] = passages_in(message)
    assert HEADER in row.context and "(in millions)" in row.context
    start = int(re.findall(r"start=(\d+)", message.content)[0])
    more = use(index, "read_document", document="report.md", start=start, length=100)
    assert passages_in(more)[0].text == ROWS[0] and HEADER in more.content


def test_rows_of_one_table_share_its_header_and_the_artifact_stays_best_first(readers):
    hits = [Hit(**place(ROWS[n]), title="", score=0.5) for n in (40, 7)]
    output = evidence_output(hits, readers, BUDGET)
    assert output.text.count(HEADER) == output.text.count("Airship") == 1
    assert re.findall(r"… (\d+) rows", output.text) == ["7", "32", "19"]
    assert [passage.text for passage in output.passages] == [ROWS[40], ROWS[7]]


def test_an_unlikely_hit_is_only_named_unless_a_number_was_asked_for(readers):
    other = place("Turn 3.4.", MANUAL, "manual.md")
    hits = [Hit(**place("Tell the team."), title="", score=0.9), Hit(**other, title="", score=0.01)]
    output = evidence_output(hits, readers, BUDGET)
    assert len(output.passages) == 1
    assert output.text.endswith(f'"manual.md" start={other["start"]} about="Step 4: Turn 3.4."/>')
    assert len(evidence_output(hits, readers, None).passages) == 2
    assert (
        len(evidence_output([hits[0], replace(hits[1], score=0.6)], readers, BUDGET).passages) == 2
    )


def test_a_page_shows_what_the_search_or_the_words_point_to(readers):
    by_words = pages_output([page(0)], readers, "zeppelin fuel", 700).text
    assert ROWS[40] in by_words and HEADER in by_words and "a locker" not in by_words
    found = page(0, passages=(Span(**place("- a door fob")),))
    by_search = pages_output([found], readers, "entry badge", 500).text
    assert "these three things" in by_search and "a door fob" in by_search


def test_a_matching_caption_brings_its_rows_before_the_prose_around(readers):
    text = pages_output([page(0)], readers, "costs by table", 700).text
    assert ROWS[0] in text and ROWS[5] in text


def test_a_table_that_nearly_fits_is_shown_whole(readers):
    def rows_within(budget):
        return pages_output([page(0)], readers, "account number", budget).text.count("| Account")

    assert rows_within(2700) == 59 and rows_within(2000) < 45


@given(scores=st.lists(st.floats(-8, 8), min_size=1, max_size=5), row=st.integers(0, 59))
def test_pages_keep_to_the_budget_and_each_is_shown_or_named(readers, scores, row):
    hits = [page(score, n) for n, score in enumerate(sorted(scores, reverse=True), 1)]
    text = pages_output(hits, readers, ROWS[row], BUDGET).text
    shown, _, named = text.partition("Less likely:")
    assert ROWS[row] in shown and len(shown) < 1.3 * BUDGET
    assert shown.count("## Costs") + named.count("<document") <= len(hits)
    assert (f"page={len(hits)} " in named) or hits[0].score - hits[-1].score < 3


def test_a_page_that_is_plainly_right_comes_alone(readers):
    text = pages_output([page(5), page(0, 2)], readers, "zeppelin", BUDGET).text
    assert text.count(ROWS[40]) == 1 and 'id="report.md" page=2 about=' in text


def test_document_is_an_id_before_it_is_the_start_of_ids(index):
    def found(document):
        message = use(index, "search_evidence", query="zeppelin fuel", document=document, k=5)
        return {passage.document for passage in passages_in(message)}

    assert found("report.md") == {"report.md"}
    assert found("rep") == {"report.md", "report.md.txt"}


def test_reading_gives_blocks_as_written_with_one_id_each(index):
    message = use(index, "read_document", document="report.md", section="operations")
    code, remark, starters = passages_in(message)
    assert CODE in code.text and CODE in message.content and "To clean up" in code.text
    assert remark.text == "Tell the team." and "not for readers" not in message.content
    assert starters.text.startswith("### Starters") and starters.text.endswith("a locker")
    assert message.content.endswith("The section ends here.")


def test_find_shows_a_row_under_its_header_within_the_length(index):
    message = use(index, "read_document", document="report.md", find="account number", length=250)
    assert HEADER in message.content and "(in millions)" in message.content
    assert [passage.text for passage in passages_in(message)] == ROWS[:5]


def test_the_outline_has_sections_and_tables_whose_keys_can_be_read(index):
    assert use(index, "outline", document="report.md").content.splitlines()[1:7] == [
        "s1 Report of the Airship Company",
        "  s2 Costs",
        "    t1 Table 1: Costs by account (in millions)",
        "  s3 Operations",
        "    s4 Cleaning",
        "    s5 Starters",
    ]
    table = use(index, "read_document", document="report.md", section="t1", length=9000)
    assert [passage.text for passage in passages_in(table)] == [HEADER, *ROWS]


def test_a_long_outline_folds_opens_and_continues(index):
    top = use(index, "outline", document="manual.md").content
    assert "Part 69 (+9)" in top and "Step" not in top and "1 more at offset=" in top
    assert "s12 Part 1 (+9)" in use(index, "outline", document="manual.md", offset=1).content
    assert "Part 69" in use(index, "outline", document="manual.md", offset=60).content
    assert use(index, "outline", document="manual.md", section="s12").content.count("Step") == 9
    unclear = use(index, "read_document", document="manual.md", section="Step 3")
    assert unclear.status == "error" and "70 sections" in unclear.content
    assert "Turn 1.3." in use(index, "read_document", document="manual.md", section="s16").content


def test_the_outline_gives_pages(lease_index):
    text = use(lease_index, "outline", document="lease-12.pdf").content
    assert re.search(r"(?m)^ *s\d+ .*, page 2$", text)
