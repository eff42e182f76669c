"""What results look like in Jupyter, and as data frames."""

import json

import lxml.html
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentkit import (
    Agent,
    Evidence,
    EvidenceRetriever,
    Hit,
    Index,
    explore,
    map_sentences,
    match_words,
    show_pages,
    show_source,
)
from agentkit.errors import UsageError
from agentkit.notebook.source import marked_pieces
from agentkit.results.explanation import ExplainedHit, Explanation, Reason

QUESTION = "When does the lease of 5 Park Avenue end?"
MARKUP = '"><script>alert(1)</script>'
HEBREW = "שכר הדירה הוא 4,200 שקלים."


def parse(view):
    return lxml.html.fromstring(view if isinstance(view, str) else view._repr_html_())


def marks(view):
    return [mark.text for mark in parse(view).iter("mark")]


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    corpus = tmp_path_factory.mktemp("awkward") / "corpus.jsonl"
    rows = [
        {"id": MARKUP, "title": MARKUP, "text": f"The fee is $5 to $9 {MARKUP} a day."},
        {"id": "hebrew", "title": "", "text": HEBREW},
    ]
    corpus.write_text("\n".join(map(json.dumps, rows)))
    index = Index(corpus.with_name("index"), preset="keyword")
    return index, index.add(corpus, pages=True)


def test_every_view_shows_markup_as_text(awkward):
    index, report = awkward
    query = f"fee {MARKUP}"
    hits, pages = index.search(query), index.search_pages(query)
    for view in [
        index,
        report,
        hits,
        hits[0],
        pages,
        pages[0],
        EvidenceRetriever(index=index).invoke(query),
        Agent(index).ask(query),
        show_source(index, hits[0]),
        show_source(index, pages[0], query),
        show_pages(index, pages, query),
        map_sentences(index, query, MARKUP),
        match_words(query, hits[0]),
    ]:
        page = parse(view)
        assert not page.xpath("//script"), view
        assert MARKUP in page.text_content(), view
        assert "mathjax_ignore" in page.get("class"), view


def test_right_to_left_text_is_intact_and_sets_its_own_direction(awkward):
    hits = awkward[0].search("שכר הדירה", k=1)
    for view in (hits, show_source(awkward[0], hits[0])):
        assert parse(view).xpath("//*[@dir='auto']/mark/text()") == [HEBREW]


def test_results_become_frames(lease_index):
    hits = lease_index.search(QUESTION)
    assert list(hits.to_frame()["start"]) == [hit.start for hit in hits]
    assert len(lease_index.to_frame()) == 12
    answer = Agent(lease_index).ask(QUESTION)
    assert list(answer.to_frame()["quote"]) == [each.quote for each in answer.citations]


def test_the_source_marks_the_answer_and_its_evidence_in_order(lease_index):
    [hit] = lease_index.search(QUESTION, k=1)
    spans = sorted([hit, *hit.evidence], key=lambda span: span.start)
    assert marks(show_source(lease_index, hit)) == [span.text for span in spans]


def test_the_source_leaves_out_the_far_end_of_its_document(lease_index):
    [hit] = lease_index.search(QUESTION, k=1)
    assert marked_pieces(lease_index.text(hit.document), hit)[-1].kind == "gap"


def test_only_a_source_with_page_images_gets_a_picture(lease_index):
    hits = [
        lease_index.search("deposit", k=1, filter={"document": name})[0]
        for name in ("lease-12.pdf", "lease-03.md")
    ]
    assert [len(parse(show_source(lease_index, hit)).xpath("//img")) for hit in hits] == [1, 0]
    assert len(parse(show_pages(lease_index, hits)).xpath("//img")) == 1
    with pytest.raises(UsageError, match=r"\.hits"):
        show_pages(lease_index, EvidenceRetriever(index=lease_index).invoke("deposit"))


@given(st.data(), st.text("ab \n", min_size=1, max_size=40), st.integers(1, 60))
def test_pieces_add_up_to_the_text_however_spans_overlap(data, pattern, repeats):
    text = pattern * repeats

    def span():
        start = data.draw(st.integers(0, len(text) - 1))
        end = data.draw(st.integers(start + 1, len(text)))
        place = {"document": "a", "start": start, "end": end, "page": None, "line": None}
        return place | {"text": text[start:end]}

    evidence = tuple(Evidence(**span(), role="context") for _ in range(3))
    hit = Hit(**span(), title="", score=1, evidence=evidence)
    assert "".join(piece.text for piece in marked_pieces(text, hit)) == text
    with pytest.raises(UsageError, match="changed"):
        marked_pieces("c" * len(text), hit)


def test_the_map_has_every_sentence_in_reading_order(lease_index):
    scores = map_sentences(lease_index, QUESTION, "lease-03.md")
    frame = scores.to_frame()
    assert len(frame) == lease_index.document("lease-03.md").info.sentences
    assert "Residential Lease" in frame["text"][0]
    assert frame.sort_values("rank")["score"].is_monotonic_decreasing
    assert len(parse(scores).xpath("//div[@class='bars']/div")) == len(frame)


def test_words_are_matched_to_the_sentences_that_hold_them(lease_index):
    [hit] = lease_index.search(QUESTION, k=1)
    matches = match_words(QUESTION + " Exactly?", hit)
    words = list(matches.to_frame()["words"])
    assert words[0] == "lease end"
    assert "5 Park Avenue" in words[1:]
    assert matches.unmatched == ["Exactly"]


def test_an_explanation_draws_each_reason_to_scale_and_on_its_side(lease_index):
    [hit] = lease_index.search(QUESTION, k=1)
    reasons = Reason("words", "Shares words", 1, 2.0), Reason("length", MARKUP, 9, -1.0)
    each = ExplainedHit(hit=hit, reasons=reasons, document_chance=0.9, document_reasons=())
    explanation = Explanation(query=QUESTION, focus="end", unknown=("zeppelin",), hits=(each,))
    page = parse(explanation)
    raising, lowering = page.xpath("//table[@class='reasons']//div/@style")
    assert raising.endswith("70px; width: 70px") and lowering.endswith("35px; width: 35px")
    for text in (page.text_content(), str(explanation)):
        assert all(part in text for part in ("+2.00", "-1.00", MARKUP, "zeppelin", hit.text))


def test_the_explorer_follows_the_query_the_choice_and_the_filter(lease_index):
    only = {"document": ["lease-03.md", "lease-12.pdf"]}
    controls, choice, shown, expected, diagnosis = explore(lease_index, filter=only).children
    box, unit, mode = controls.children
    assert (choice.options, shown.value) == ((), "")

    box.value = QUESTION
    hits = lease_index.search(QUESTION, filter=only)
    assert marks(shown.value)[0] == hits[0].text
    choice.index = 2
    assert hits[2].text in marks(shown.value) and hits[0].citation not in shown.value

    expected.value = "roof terrace"
    assert "The expected passage (lease-03.md" in parse(diagnosis.value).text_content()
    expected.value = ""

    unit.value = "pages"
    box.value = "60 Quarry Hill"
    assert choice.options[0].startswith("1. lease-12.pdf, page")
    assert parse(shown.value).xpath("//img")

    mode.value = "dense"
    assert choice.options == ()
    assert "vectors" in parse(shown.value).text_content()
