import pytest

from agentkit.agent.scripted import ScriptedChatModel
from agentkit.evaluation.agentic.benchmark import SCORERS
from agentkit.evaluation.agentic.judges import Judge, string_match
from agentkit.evaluation.agentic.records import Attempt
from agentkit.evaluation.labels import LabelledQuestion

TASK = LabelledQuestion(id="1", text="Who chairs the board?", answers=("Ina Voss",))


def said(text, **fields):
    return Attempt(
        **{"id": "1", "status": "completed", "response": text, "answer": [text], **fields}
    )


@pytest.mark.parametrize(
    ("answer", "accepted", "expected"),
    [
        ("It is INA  VOSS.", ["Ina Voss"], True),
        ("Australian Ballet", ["The Australian Ballet"], True),
        ("1,577 million", ["$1577.00"], True),
        ("Brin and Arle", ["Arle", "Brin"], True),
        ("月租是四千元。", ["四千"], True),
        ("No, it is not.", ["no"], True),
        ("It ends on 30 June 2027.", ["2027-06-30"], True),
        ("July 1, 2024", ["01-Jul-24"], True),
        ("30 June 2027", ["6/30/2027"], True),
        ("1 July 2024", ["01/07/2024"], True),
        ("30 July 2027", ["30-Jun-27"], False),
        ("There is no doubt: yes.", ["no"], False),
        ("Brin", ["Arle", "Brin"], False),
        ("$14,200", ["$4,200"], False),
        ("4.25", ["4"], False),
        ("-5%", ["5%"], False),
        ("2031", ["2047"], False),
        ("Marina", ["Ina"], False),
        ("anything", ["?"], False),
    ],
)
def test_string_match(answer, accepted, expected):
    assert string_match(answer, (tuple(accepted),)) is expected


@pytest.mark.parametrize(
    ("style", "reply", "score"),
    [
        ("browsecomp", "reasoning: same\ncorrect: yes\nconfidence: 80", 1),
        ("browsecomp", "**correct:** **yes**", 1),
        ("browsecomp", "reasoning: is it incorrect: no, it matches.\ncorrect: yes", 1),
        ("browsecomp", "Correct: No", 0),
        ("madqa", "reasoning: wordy\njudgment: partial", 0.5),
        ("madqa", "Judgement: incorrect", 0),
    ],
)
def test_a_models_verdict_is_read_and_asked_for_once(tmp_path, style, reply, score):
    model = ScriptedChatModel(replies=[reply])
    for _ in range(2):
        verdict = Judge(model, name="m").decide(SCORERS[style], TASK, said("Ms Voss"), tmp_path)
        assert (verdict.score, verdict.error) == (score, None)
    assert len(model.requests) == 1


def test_another_judge_or_answer_is_not_served_from_the_cache(tmp_path):
    model = ScriptedChatModel(replies=["correct: yes"])
    for name, text in [("a", "Voss"), ("b", "Voss"), ("a", "Ina")]:
        Judge(model, name=name).decide(SCORERS["browsecomp"], TASK, said(text), tmp_path)
    assert len(model.requests) == 3


@pytest.mark.parametrize(("fault", "calls"), [("looks fine", 3), (ConnectionError("down"), 1)])
def test_a_judge_that_fails_gives_zero_and_is_asked_again(tmp_path, fault, calls):
    judge = Judge(ScriptedChatModel(replies=[*[fault] * calls, "correct: yes"]), name="m")
    first = judge.decide(SCORERS["browsecomp"], TASK, said("Voss"), tmp_path)
    assert first.score == 0 and first.error
    assert judge.decide(SCORERS["browsecomp"], TASK, said("Voss"), tmp_path).score == 1


def test_what_a_rule_settles_never_reaches_the_model(tmp_path):
    model = ScriptedChatModel(replies=["judgment: partial"])
    unanswerable = LabelledQuestion(id="1", text="?", unanswerable=True)
    cases = [
        (TASK, said("ina voss"), 1),
        (TASK, said("Ina Voss " * 300), 0),
        (TASK, said("Ina Voss", status="failed"), 0),
        (TASK, said("Not found.", abstained=True), 0),
        (unanswerable, said("Not found.", abstained=True), 1),
    ]
    for task, attempt, score in cases:
        assert (
            Judge(model, name="m").decide(SCORERS["madqa"], task, attempt, tmp_path).score == score
        )
    assert not model.requests
