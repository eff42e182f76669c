import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentkit.evaluation.agentic import browsecomp, madqa, measures
from agentkit.evaluation.agentic.madqa import MadqaScorer
from agentkit.evaluation.agentic.records import Attempt, ToolStep
from agentkit.evaluation.datasets import load_dataset
from agentkit.evaluation.labels import LabelledQuestion, Page, Region

PAGED = LabelledQuestion(
    id="1", text="?", answers=("x",), documents=["a"], pages=[Page("a", 2), Page("a", 3)]
)


def shown(*places, **fields):
    step = ToolStep(tool="search", arguments={}, output="", shown=places, searches=1)
    return Attempt(**{"id": "1", "status": "completed", "steps": [step], **fields})


def test_calibration_sees_overconfidence_that_the_official_rule_hides():
    confidences, correct = [99] * 150, [False] * 150
    assert browsecomp.calibration_error(confidences, correct) == 0
    assert measures.calibration_error([(0.99, False)] * 150) == pytest.approx(0.99)


def test_calibration_weighs_each_range_by_its_size():
    rows = [(1.0, True), (0.9, False), (0.95, True), (0.2, False)]
    expected = (0.75 * (0.95 - 2 / 3) ** 2 + 0.25 * 0.2**2) ** 0.5
    assert measures.calibration_error(rows) == pytest.approx(expected)
    assert measures.calibration_error([]) is None


@given(st.lists(st.tuples(st.integers(1, 4), st.booleans())), st.randoms())
def test_kuiper_ignores_the_order_of_rows(rows, random):
    assert measures.kuiper(random.sample(rows, len(rows))) == pytest.approx(measures.kuiper(rows))


@given(st.lists(st.booleans()))
def test_kuiper_is_the_official_one_where_no_efforts_tie(correct):
    rows = list(enumerate(correct, 1))
    official = madqa.kuiper([{"steps": steps, "correct": right} for steps, right in rows])
    expected = None if math.isnan(official) else pytest.approx(official)
    assert measures.kuiper(rows) == expected


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (shown(("b", 2, 0, 9)), "wrong document"),
        (shown(("a", 2, 0, 9)), "wrong page"),
        (shown(("a", 2, 0, 9), ("a", 3, 9, 20)), "misread"),
        (shown(("a", 2, 0, 9), abstained=True), "refusal"),
        (shown(status="incomplete"), "no result"),
    ],
)
def test_failure_causes(attempt, cause):
    assert measures.failure_cause(PAGED, attempt) == cause


def test_evidence_recall_uses_the_finest_labels():
    groups = [[[Region("a", 0, 10)]], [[Region("a", 50, 60)], [Region("b", 0, 10)]]]
    spans = LabelledQuestion(id="1", text="?", documents=["a", "b"], evidence_groups=groups)
    assert measures.evidence_recall(spans, shown(("a", None, 20, 40), ("b", None, 0, 8))) == 0.5
    answer = LabelledQuestion(
        id="1", text="?", documents=["a", "b"], answer_spans=[Region("b", 30, 35)]
    )
    assert measures.evidence_recall(answer, shown(("a", None, 0, 5), ("b", None, 0, 8))) == 0.5


def test_an_unanswerable_question_has_accuracy_but_no_page_f1():
    task = LabelledQuestion(id="1", text="?", unanswerable=True)
    figures = MadqaScorer().measure(task, shown(abstained=True), 1.0)
    assert (figures["accuracy"], figures["page_f1"]) == (1, None)
    assert measures.hop(task) == "unanswerable"
    assert measures.hop(PAGED) == "cross_page"


@pytest.mark.parametrize(
    ("answer", "precision", "recall"),
    [
        (["d.pdf", "B.pdf", "c.pdf"], 1, 1),
        (["d.pdf, x.pdf and c.pdf"], 2 / 3, 2 / 3),
        (["These do:\n- d.pdf\n- dd.pdf"], 1 / 2, 1 / 3),
        (["Acme, Inc.; Globex; Initech"], 2 / 3, 1),
        ([], 0, 0),
    ],
)
def test_a_list_answer_is_scored_by_its_items(tmp_path, answer, precision, recall):
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus" / "a.txt").write_text("Text.")
    (tmp_path / "questions.jsonl").write_text(
        '{"question": "Which?", "answers": [["d.pdf", "b.pdf", "c.pdf"], ["Acme, Inc.", "Globex"]]}'
    )
    [question] = load_dataset(tmp_path).questions
    figures = measures.shared_figures(question, shown(answer=answer))
    assert (figures["list_precision"], figures["list_recall"]) == pytest.approx((precision, recall))
    assert "list_recall" not in measures.shared_figures(PAGED, shown(answer=answer))
