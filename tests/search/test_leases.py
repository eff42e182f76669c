"""The default preset, end to end, on the example leases."""

import pytest

from agentkit import Index

PREMISES = "5 Park Avenue, Exampleton"


@pytest.fixture(scope="module")
def index(leases, tmp_path_factory):
    with Index(tmp_path_factory.mktemp("evidence") / "index") as index:
        index.add(leases, pages=False)
        yield index


@pytest.mark.parametrize(
    ("question", "answer", "support"),
    [
        ("When does the lease of 5 Park Avenue end?", "30 June 2027", {}),
        ("when does the lease of 5 park avenue end", "30 June 2027", {}),
        ("What is the rent at 5 Park Avenue in 2025?", "$4,200", {"period": "year 2025"}),
        ("What is the rent at 5 Park Avenue in 2024?", "$4,050", {"period": "year 2024"}),
        (
            "What does the roof terrace cost at 5 Park Avenue?",
            "$115 a month",
            {"definition": "roof"},
        ),
        ("How much is the security deposit at 5 Park Avenue?", "$8,100", {"antecedent": "deposit"}),
        ("Who supplies heating at 5 Park Avenue?", "Example Gas", {"table_header": "Supplier"}),
        (
            "What is the break fee at 5 Park Avenue if the tenant buys a home?",
            "$1,300",
            {"condition": "buys a home"},
        ),
        (
            "What is the third step on arrival at 5 Park Avenue?",
            "Label the mailbox",
            {"list_order": "in order"},
        ),
    ],
)
def test_the_answer_comes_first_with_just_its_evidence(index, question, answer, support):
    [hit] = index.search(question, k=1)
    assert (hit.document, answer in hit.text, hit.weak) == ("lease-03.md", True, False)
    expected = {"identity": PREMISES} | support
    assert [evidence.role for evidence in hit.evidence] == list(expected)
    assert all(expected[evidence.role] in evidence.text for evidence in hit.evidence)


@pytest.mark.parametrize(
    "question",
    [
        "When does the lease of 99 Nowhere Boulevard end?",
        "What is the rent at 9 Park Avenue?",
        "How do volcanoes form?",
        "what is the speed of light in water?",
        "What is the wifi password at 5 Park Avenue?",
        "Who won the world cup?",
    ],
)
def test_a_question_that_the_documents_do_not_answer_is_weak(index, question):
    assert all(hit.weak for hit in index.search(question))


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Rent in 2025?", "$4,200"),
        ("What does the roof terrace cost?", "$115 a month"),
        ("How much is the security deposit?", "$8,100"),
    ],
)
def test_asked_of_each_lease_the_answer_beats_the_sentence_that_all_share(index, question, answer):
    hits = {hit.document: hit for hit in index.search_each(question)}
    assert answer in hits["lease-03.md"].text
    assert all("$" in hit.text and not hit.weak for hit in hits.values())


def test_dense_mode_is_the_cosine_alone(index):
    query = "late payment"
    vector = index.sentence_encoder.encode_queries([query])
    with index.read() as view:
        stored = view.load([info.id for info in view.documents()])
        cosines = sorted(c for document in stored for c in document.vectors.cosines(vector)[:, 0])
    hits = index.search(query, k=20, mode="dense")
    assert [hit.score for hit in hits] == pytest.approx(cosines[:-21:-1], abs=1e-5)
    assert not any(hit.evidence for hit in hits)


def test_a_batch_answers_as_single_searches_do(index):
    questions = ["When does the lease of 7 Park Avenue end?", "Are pets allowed at 5 Park Lane?"]
    batched = [hits[0].text for hits in index.search_batch(questions)]
    assert batched == [index.search(question)[0].text for question in questions]


@pytest.mark.parametrize("mode", ["hybrid", "dense", "keyword"])
def test_ranking_a_document_lists_each_sentence_once(index, mode):
    ranked = index.rank_sentences("When does the lease end?", "lease-03.md", mode=mode)
    [info] = index.documents(filter={"document": "lease-03.md"})
    assert len({hit.start for hit in ranked}) == len(ranked) == info.sentences
    for k in (1, 2, 7, 1000):
        first = index.rank_sentences("When does the lease end?", "lease-03.md", k=k, mode=mode)
        assert first == ranked[:k]
