"""Each kind of context, with no model, on documents written for the test."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.documents import Document

from agentkit import Index
from agentkit.search import english
from agentkit.search.stages import rank_documents

LOG = """# Voyage Log

This log records the voyage of the {ship}. Unlike the {other}, she carries no passengers.
The log covers the season of {year}. Entries are made in ink. Pages are numbered.

## Crew

Officer B is the navigator. Officer C is the engineer.

Officer B: We should reach port in {n}1 days.

Officer C: We should reach port in {n}2 days.

## Forward hold

The cargo weighs {n}3 tonnes. It is lashed down.

## Aft hold

The cargo weighs {n}4 tonnes. Nothing else is kept there.

## Drills

1. Sound the horn.
2. Close the hatches.
3. Lower the boats.
4. Count the crew.

In a storm, follow steps 1 to 2. In a fire, follow steps 3 to 4.

## Orders

Under Order One, the night watch lasts {n}5 minutes. Under Order Two, the night watch lasts {n}6
minutes. Under Order Three, the night watch lasts {n}7 minutes.

Order One applied from 1 March 2030. Order Two applied from 1 June 2030. Order Three applied from
1 October 2030.
"""
SHIPS = [("Grey Heron", "Blue Tern"), ("Blue Tern", "Grey Heron")]
OTHERS = {
    "Salt Lantern": "Salt Lantern is a novel published by Quillfield Press. It has nine chapters.",
    "Quillfield Press": "Quillfield Press is a small firm. It was founded in 1911.",
    "Harbour Books": "Harbour Books is a large firm. It was founded in 1950.",
    "租约": "本合同由双方签订。每月租金为四千二百元。押金在退租时返还。",
}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    voyages = [(ship, other, year) for ship, other in SHIPS for year in (2030, 2031)]
    for n, (ship, other, year) in enumerate(voyages, 1):
        text = LOG.format(ship=ship, other=other, year=year, n=n)
        (folder / f"log{n}.md").write_text(text, encoding="utf-8")
    with Index(tmp_path_factory.mktemp("index") / "index", preset="keyword") as index:
        index.add(folder)
        index.add([Document(text, id=t, metadata={"title": t}) for t, text in OTHERS.items()])
        yield index


def roles(hit):
    return {evidence.role: evidence.text for evidence in hit.evidence}


def test_a_name_and_a_period_are_explained_by_two_sentences(index):
    [hit] = index.search("What does the cargo in the aft hold of the Blue Tern weigh in 2031?", k=1)
    assert hit.text == "The cargo weighs 44 tonnes."
    assert roles(hit) == {
        "identity": "This log records the voyage of the Blue Tern.",
        "period": "The log covers the season of 2031.",
        "heading": "## Aft hold",
    }


def test_a_speaker_is_followed_to_what_they_said(index):
    [hit] = index.search("When did the engineer say the Grey Heron would reach port in 2031?", k=1)
    assert hit.text == "Officer C: We should reach port in 22 days."
    assert roles(hit)["speaker"] == "Officer C is the engineer."


def test_a_place_in_a_list_is_followed(index):
    [hit] = index.search("What is the third of the drills on the Blue Tern in 2031?", k=1)
    assert (hit.document, hit.text) == ("log4.md", "3. Lower the boats.")
    assert roles(hit)["list_order"] == "## Drills"


def test_the_order_in_force_is_dated_at_both_ends(index):
    question = "How long did the night watch last in July 2030?"
    [hit] = index.search(question, k=1, filter={"document": "log1.md"})
    assert hit.text.startswith("Under Order Two")
    dated = [evidence.text[:11] for evidence in hit.evidence if evidence.role == "period"]
    assert dated == ["Order Two a", "Order Three"]


def test_a_question_may_span_two_documents(index):
    hits = index.search("When was the publisher of Salt Lantern founded?", k=3)
    [hit] = [hit for hit in hits if "1911" in hit.text]
    assert roles(hit)["bridge"] == "Salt Lantern is a novel published by Quillfield Press."


def test_chinese_is_searched_inside_sentences(index):
    assert index.search("租金是多少？", k=1)[0].text == "每月租金为四千二百元。"


@pytest.mark.parametrize(
    ("question", "rest"),
    [
        ("What is the cargo of the Grey Heron?", "What is the cargo?"),
        ("In the log of the Blue Tern, who steers?", "who steers?"),
        ("For the Blue Tern, who is the navigator?", "who is the navigator?"),
        ("For drills on the Blue Tern, what is sounded?", "For drills, what is sounded?"),
        ("Take the Blue Tern; who is the navigator?", "who is the navigator?"),
        ('Who is "Blue Tern"\'s navigator?', "Who is its navigator?"),
        ("Who is Officer B?", "Who is Officer B?"),
        ("Who founded Quillfield Press?", "Who founded Quillfield Press?"),
        ("Grey Heron", "Grey Heron"),
    ],
)
def test_words_are_set_aside_only_if_they_identify_a_document(index, question, rest):
    with index.read() as view:
        assert rank_documents(view, question, (), index.search_models()).focus.text == rest


def test_nothing_is_returned_where_no_keyword_matches(index):
    assert index.search("xylophone") == []


WORDS = [*LOG.split()[:90], "last", "July 2030", "Blue Tern", '"', "(", "?", "租金", "In", "ﬁ", "İ"]


@given(st.lists(st.sampled_from(WORDS), min_size=1, max_size=14).map(" ".join), st.integers(1, 40))
def test_any_question_gets_exact_distinct_spans_in_order(index, question, k):
    hits = index.search(question, k=k)
    assert len({(hit.document, hit.start) for hit in hits}) == len(hits) <= k
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    for hit in hits:
        spans = [hit, *hit.evidence]
        assert len({(span.document, span.start) for span in spans}) == len(spans)
        assert all(index.text(s.document)[s.start : s.end] == s.text for s in spans)


def test_the_report_named_for_the_asked_year_wins(tmp_path):
    filler = " ".join(f"Note {number} is unchanged." for number in range(20))
    reports = {
        "Acme_2018.txt": "Growth was dragged down by the toys segment. Debt falls due in 2022.",
        "Acme_2022.txt": "The tools segment had the least growth.",
    }
    (tmp_path / "reports").mkdir()
    for name, text in reports.items():
        (tmp_path / "reports" / name).write_text(f"{filler} {text}")
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add(tmp_path / "reports")
        [hit] = index.search("Which segment dragged down Acme's growth in 2022?", k=1)
        assert (hit.document, hit.text) == ("Acme_2022.txt", reports["Acme_2022.txt"])
        assert index.search("Which segment dragged down Acme's growth in 2040?")[0].weak


def test_lasting_is_not_a_place_in_a_list():
    assert not english.PLACE.search("How long does the watch last?")
    assert english.PLACE.search("Which drill comes last?")[1] == "last"


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("What is the rent at 5 Park Avenue?", "Monthly rent"),
        ("Can pets be kept at 5 Park Avenue?", "No pets"),
        ("When does the lease of 5 Park Avenue end?", "30 June 2027"),
        ("Who lets 5 Park Avenue?", "The Landlord lets"),
    ],
)
def test_a_lone_document_is_identified_too(leases, tmp_path, question, answer):
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add(leases / "lease-03.md")
        [hit] = index.search(question, k=1)
    assert answer in hit.text
    assert not hit.weak
    assert any("5 Park Avenue" in span.text for span in (hit, *hit.evidence))
