from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import ndcg_score

from agentkit.errors import UsageError
from agentkit.evaluation import metrics
from agentkit.evaluation.labels import LabelledQuestion, Region
from agentkit.evaluation.statistics import bootstrap, paired_bootstrap

ANSWER, NAME, YEAR, YEAR_AGAIN, YEAR_END = (Region("a", n, n + 10) for n in range(0, 500, 100))
QUESTION = LabelledQuestion(
    id="1",
    text="?",
    documents=("a",),
    answer_spans=(ANSWER,),
    evidence_groups=(((NAME,),), ((YEAR,), (YEAR_AGAIN, YEAR_END))),
)
regions = st.builds(
    lambda document, start, length: Region(document, start, start + length),
    st.sampled_from("ab"),
    st.integers(0, 30),
    st.integers(1, 20),
)


def hit(region, *evidence, **fields):
    return SimpleNamespace(**region._asdict(), evidence=evidence, **fields)


@given(regions, st.lists(regions, max_size=5), st.booleans())
def test_found_agrees_with_counting_characters(label, read, whole):
    seen = {n for span in read if span.document == label.document for n in range(*span[1:])}
    share = len(seen & set(range(*label[1:]))) / (label.end - label.start)
    assert metrics.found(label, read, whole=whole) == (share >= (1 if whole else 0.5))


def test_documents_are_ranked_by_their_best_hit():
    hits = [Region("b", 0, 1), Region("b", 5, 6), Region("a", 900, 901)]
    assert [metrics.document_at(QUESTION, hits, k) for k in (1, 2)] == [0, 1]
    eleventh = [*(Region(str(n), 0, 1) for n in range(10)), ANSWER]
    assert metrics.best_gold_document(QUESTION, eleventh) is None
    assert metrics.best_gold_document(QUESTION, eleventh[1:]) == "a"


def test_an_answer_counts_as_a_hit_and_not_as_evidence():
    hits = [hit(NAME, ANSWER), hit(ANSWER)]
    assert [metrics.answer_at(QUESTION, hits, k) for k in (1, 2)] == [0, 1]
    without_answer = LabelledQuestion(id="2", text="?", evidence_groups=QUESTION.evidence_groups)
    assert metrics.answer_at(without_answer, hits, 1) == 1


@pytest.mark.parametrize(
    ("sentences", "k", "recall"),
    [
        ([ANSWER, NAME, YEAR], 2, 1),
        ([NAME, YEAR, ANSWER], 1, 0.5),
        ([NAME, ANSWER, YEAR], 2, 1),
        ([YEAR_AGAIN, NAME, YEAR_END], 2, 0.5),
        ([YEAR_AGAIN, NAME, YEAR_END], 3, 1),
        ([], 10, 0),
    ],
)
def test_evidence_recall_sets_the_answer_aside_and_needs_a_whole_alternative(sentences, k, recall):
    assert metrics.evidence_recall_at(QUESTION, sentences, k) == recall
    assert metrics.all_evidence_at(QUESTION, sentences, k) == (recall == 1)


def test_sufficient_reads_each_span_once_and_stops_at_the_budget():
    assert metrics.sufficient(QUESTION, [hit(ANSWER, NAME, YEAR)]) == 1
    assert metrics.sufficient(QUESTION, [hit(ANSWER, NAME)]) == 0
    assert metrics.sufficient(QUESTION, [hit(NAME, YEAR)]) == 0

    def after(length, **options):
        filler = Region("b", 0, length)
        hits = [hit(filler, filler), hit(NAME, YEAR), hit(ANSWER, NAME)]
        return metrics.sufficient(QUESTION, hits, **options)

    assert (after(1975), after(1976)) == (1, 0)
    assert (after(1970, whole=True), after(1971, whole=True)) == (1, 0)


@given(st.lists(st.tuples(regions, st.lists(regions, max_size=2)), max_size=4), st.integers(0, 60))
def test_reading_agrees_with_taking_characters_one_by_one(results, budget):
    def characters(spans):
        return [(span.document, n) for span in spans for n in range(span.start, span.end)]

    hits = [hit(ANSWER, *evidence, passage=passage) for passage, evidence in results]
    in_order = characters(span for passage, evidence in results for span in (passage, *evidence))
    assert characters(metrics.reading(hits, budget)) == list(dict.fromkeys(in_order))[:budget]


def test_a_hit_counts_for_its_copies_and_one_without_a_place_costs_each_time():
    everything = Region("b", 0, 300)
    assert metrics.sufficient(QUESTION, [hit(everything)]) == 0
    assert metrics.sufficient(QUESTION, [hit(everything, copies=("a",))]) == 1
    nowhere = Region("a", -1000, 0)
    assert metrics.sufficient(QUESTION, [nowhere, nowhere, hit(ANSWER, NAME, YEAR)]) == 0


def test_a_question_without_labels_is_not_scored():
    bare = LabelledQuestion(id="3", text="?")
    assert metrics.sufficient(bare, [ANSWER]) is None
    for metric in (metrics.document_at, metrics.answer_at, metrics.all_evidence_at):
        assert metric(bare, [ANSWER], 1) is None


@given(st.lists(st.integers(0, 3), min_size=2, max_size=12).filter(any), st.integers(1, 12))
def test_ndcg_agrees_with_scikit_learn(grades, k):
    relevant = {item: grade for item, grade in enumerate(grades) if grade}
    expected = ndcg_score([grades], [range(len(grades), 0, -1)], k=k)
    assert metrics.ndcg_at(relevant, range(len(grades)), k) == pytest.approx(expected)


def test_a_label_earns_its_gain_once():
    hits = [NAME, NAME, Region("a", 0, 300)]
    assert metrics.label_ranking([ANSWER, NAME, YEAR], hits) == [NAME, None, ANSWER, YEAR]


def test_intervals_agree_with_scipy_and_pairing_narrows_them():
    values = np.random.default_rng(0).integers(0, 5, 300) / 4
    expected = stats.bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval
    estimate = bootstrap(list(values))
    assert (estimate.low, estimate.high) == pytest.approx(expected, abs=0.005)
    assert estimate == bootstrap(list(values))
    assert paired_bootstrap(list(values + 0.25), list(values)) == (0.25, 0.25, 0.25, 300)
    with pytest.raises(UsageError):
        paired_bootstrap([1], [1, 0])
