"""Questions about each document, and about several."""

import numpy as np
import pytest
from langchain_core.documents import Document
from PIL import Image

from agentkit import Agent, Index, IndexGroup
from agentkit.search.hits import diversified
from agentkit.search.stages import rank_questions
from agentkit.search.subjects import split_subjects
from tests.support import tenancies
from tests.support.drawn_pages import write_pdf
from tests.support.tenancies import RENTS

index = tenancies.index


@pytest.mark.parametrize("mode", ["hybrid", "keyword", "dense"])
def test_every_document_gives_its_own_answer(index, mode):
    hits = index.search_each("What is the monthly rent?", mode=mode)
    assert len(hits) == len({hit.document for hit in hits}) == len(RENTS)
    for hit in hits:
        assert f"${RENTS[hit.metadata['home']]}." in hit.text and not hit.weak
        assert index.text(hit.document)[hit.start : hit.end] == hit.text


def test_documents_that_lack_the_clause_are_weak_and_come_last(index):
    hits = index.search_each("What is the fee for parking?")
    assert [hit.weak for hit in hits] == [False, False, True, True, True]
    assert {hit.document for hit in hits[:2]} == {"lease0.md", "lease3.md"}
    assert hits == sorted(hits, key=lambda hit: -hit.score)
    assert all(hit.weak for hit in index.search_each("Who won the world cup?"))


def test_a_filter_a_group_and_a_document_without_text(index, tmp_path):
    [hit] = index.search_each("What is the monthly rent?", filter={"home": "8 Moss Gate"})
    assert (hit.document, hit.weak) == ("lease3.md", False)
    assert index.search_each("rent", filter={"home": "nowhere"}) == []
    Image.new("RGB", (60, 60), "white").save(tmp_path / "blank.png")
    with Index(tmp_path / "other") as other:
        other.add([Document("The monthly rent is $5.", id="new")], pages=False)
        other.add(tmp_path / "blank.png", pages=False)
        hits = IndexGroup([index, other]).search_each("What is the monthly rent?")
        assert len(hits) == len(index.documents()) + len(other.documents())
        assert [hit.text for hit in hits if hit.document == "new"] == ["The monthly rent is $5."]
        assert all(hit.weak for hit in hits if not hit.text)


def test_the_users_own_reranker_chooses_the_passage(index):
    def prefers_the_deposit(query, passages):
        return [("deposit is" in passage) - len(passage) / 1000 for passage in passages]

    with Index(index.store.location, reranker=prefers_the_deposit) as reranked:
        assert all("deposit is" in hit.text for hit in reranked.search_each("What must be paid?"))
    assert not any("deposit is" in hit.text for hit in index.search_each("What must be paid?"))


@pytest.mark.parametrize(
    "question",
    [
        "Compare the rent at 4 Alder Row and 77 Kiln Bank Terrace.",
        "Is the rent at 8 Moss Gate higher than at 52 Tern Close?",
        "How does the rent at 52 Tern Close compare with the rent at 4 Alder Row?",
        "What is the rent at 19 Fenner Street, 8 Moss Gate and 52 Tern Close?",
        "rent: 8 moss gate vs. 4 alder row",
    ],
)
def test_each_subject_gets_its_answer_first(index, question):
    wanted = {
        f"The monthly rent is ${v}." for k, v in RENTS.items() if k.lower() in question.lower()
    }
    hits = index.search(question, k=len(wanted))
    assert {hit.text for hit in hits} == wanted
    assert index.search(question, k=20)[: len(wanted)] == hits
    answer = Agent(index).ask(question)
    assert answer.is_quote and all(rent in answer.text for rent in wanted)
    assert answer.text.count("The monthly rent") == len(wanted)


@pytest.mark.parametrize(
    "question",
    [
        "What are the rent and the deposit at 4 Alder Row?",
        "Does the Tenancy Agreement and its schedule for 8 Moss Gate allow pets?",
        "What is the rent at 4 Alder Row and 9 Nowhere Lane?",
    ],
)
def test_a_question_about_one_document_stays_whole(index, question):
    with index.read() as view:
        [ranked] = rank_questions(view, [question], index.search_models("keyword"))
    assert split_subjects(ranked.documents) == []


def test_page_search_finds_the_page_of_each_subject(tmp_path):
    for company in ("Northwind", "Globex", "Initech"):
        for year in (2018, 2019):
            pages = [[f"Annual report of {company}"], ["Inventories 410"], ["We had 54 employees."]]
            write_pdf(tmp_path / f"{company}_{year}.pdf", pages)
    with Index(tmp_path / ".index", preset="keyword") as reports:
        reports.add(sorted(tmp_path.glob("*.pdf")))
        for question, wanted in {
            "Compare Northwind's 2018 inventories to Globex 2019": "Northwind_2018 Globex_2019",
            "Initech inventories in 2018 and 2019": "Initech_2018 Initech_2019",
        }.items():
            hits = reports.search_pages(question, k=2)
            assert {(h.document, h.page) for h in hits} == {(f"{n}.pdf", 2) for n in wanted.split()}


@pytest.mark.parametrize(("rival", "place"), [(-1.0, 3), (-2.0, 4), (-3.0, 5)])
def test_another_document_gets_a_place_only_if_it_is_nearly_as_likely(rival, place):
    scores, owners = np.array([0, -0.2, -0.4, -0.6, -0.8, rival]), np.array([0] * 5 + [1])
    shown, order = np.zeros(2, int), []
    for at in diversified(scores, owners, shown):
        shown[owners[at]] += 1
        order.append(at)
    assert order.index(5) == place and sorted(order) == list(range(6))
