import csv

import openpyxl
import pytest

from agentkit.agent.scripted import ScriptedChatModel
from agentkit.errors import ModelError, ServiceError, UsageError
from agentkit.evaluation import evaluate_retrieval, load_dataset, write_questions
from tests.support.chat_server import chat_server

MILL = """# {name} Mill

The mill was founded by {founder}. Its wheel turns all year. Barges bring the wheat.

## Tours

Visitors pay 0042 crowns at the gate before they may go up to the loft. Dogs wait. Mind them.

## Starting

To start the wheel:

1. Open the sluice.
2. Release the brake.

## Stones

| Stone | Weight |
|---|---|
| Runner | =900 kg |

## Later years

{founder} retired in 1904. The roof was mended. The loft was closed. The yard was paved.
"""
# For a mark of each kind's prompt, and a mark of the excerpt: a sound question.
QUESTIONS = {
    ("excerpt states. ", "Visitors pay"): "What does entry to {} cost, according to the excerpt?",
    ("different words", "Barges"): '**Question:** "How does grain reach {}?"\r\nI hope this helps.',
    ("how to do", ""): "How is {} set going?",
    ("one cell", ""): "=What does the runner of {} weigh?",
    ("both the passage", "retired"): "When did the founder of {} stop?",
    ("never mentions", ""): "Does {} sell honey?",
}
# For a word of the question: what answers it, in one text or another.
ANSWERS = {
    "entry": ["0042 crowns"],
    "grain": ["Barges"],
    "going": ["Open the sluice"],
    "weigh": ["=900 kg"],
    "founder": ["1904", "was founded by"],
}


def sound(request):
    if request.text.startswith("Text:"):
        text, question = request.text.split("Question:")
        fitting = (
            a for word, each in ANSWERS.items() for a in each if word in question and a in text
        )
        return "Answer: " + next(fitting, "NONE").replace("Open", "To set it going, open")
    name = "Alder Mill" if "Alder" in request.text else "Birch Mill"
    excerpt = request.text.partition("Excerpt:")[2]
    fitting = (
        q for (kind, mark), q in QUESTIONS.items() if kind in request.text and mark in excerpt
    )
    return next(fitting, "I cannot.").format(name)


@pytest.fixture
def mills(tmp_path):
    (folder := tmp_path / "mills").mkdir()
    for name, founder in (("Alder", "Ina Voss"), ("Birch", "Ada Quill")):
        (folder / f"{name}.md").write_text(MILL.format(name=name, founder=founder))
    (folder / "broken.pdf").write_bytes(b"%PDF-1.4 cut short")
    return folder


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".jsonl"])
def test_every_kind_is_written_with_labels_that_load(mills, tmp_path, suffix):
    out = tmp_path / f"asked{suffix}"
    write_questions(mills, ScriptedChatModel(replies=[sound]), out)
    dataset = load_dataset(out, corpus=mills)
    text = dict(dataset.parsed())["Alder.md"].text
    labels = {
        q.capability: (q.answers, [text[s:e] for _, s, e in (*q.answer_spans, *q.evidence_spans)])
        for q in dataset.questions
        if "Alder" in q.text
    }
    assert labels.pop("fact")[0] == ("0042 crowns",)
    assert labels == {
        "paraphrase": (("Barges",), ["Barges bring the wheat."]),
        "procedure": (
            ("open the sluice",),
            ["To start the wheel:\n\n1. Open the sluice.\n2. Release the brake."],
        ),
        "table": (("=900 kg",), ["| Runner | =900 kg |", "| Stone | Weight |"]),
        "two places": (
            ("1904",),
            ["Ina Voss retired in 1904.", "The mill was founded by Ina Voss."],
        ),
        "unanswerable": ((), []),
    }
    report = evaluate_retrieval(dataset, "bm25")
    assert report["Refused"].size == 2 and "model-labelled" in report.notes[0]
    if suffix == ".csv":
        cells = {
            cell for row in csv.reader(out.read_text("utf-8-sig").splitlines(True)) for cell in row
        }
        assert {"'=900 kg", "'0042 crowns"} <= cells
    if suffix == ".xlsx":
        cells = [cell for row in openpyxl.load_workbook(out).active for cell in row if cell.value]
        assert {(cell.data_type, cell.number_format) for cell in cells} == {("s", "@")}


@pytest.mark.parametrize(
    ("question", "answer", "reason"),
    [
        ("Sure!", "", "not a question"),
        ("Who brings the wheat?", "Barges", "about any document"),
        ("What does the excerpt say of Alder?", "Barges", "about any document"),
        ("What does entry to Alder cost?", "43 crowns", "not in the passage"),
        ("Do barges serve Alder?", "barges", "not in the passage"),
        ("At Alder, what is paid at the gate before they may go up?", "0042", "copies the passage"),
        ("Do dogs wait at Alder?", "NONE", "may answer it"),
    ],
)
def test_an_unsound_question_is_dropped(mills, tmp_path, question, answer, reason):
    def reply(request):
        if request.text.startswith("Text:"):
            return answer
        wanted = "never mentions" if reason == "may answer it" else "excerpt states. "
        return question if wanted in request.text and "Alder" in request.text else "No."

    with pytest.raises(ModelError, match=reason):
        write_questions(mills, ScriptedChatModel(replies=[reply]), tmp_path / "asked.csv")
    assert not (tmp_path / "asked.csv").exists()


def test_it_resumes_and_never_overwrites_a_correction(mills, tmp_path):
    out, whole = tmp_path / "asked.csv", ScriptedChatModel(replies=[sound])
    write_questions(mills, whole, tmp_path / "whole.csv")
    with pytest.raises(ServiceError, match="quota"):
        write_questions(mills, ScriptedChatModel(replies=[*[sound] * 6, OSError("quota")]), out)
    assert load_dataset(out, corpus=mills).questions
    with (tmp_path / ".asked.csv.replies").open("a") as journal:
        journal.write('{"id": "cut sh')
    write_questions(mills, rest := ScriptedChatModel(replies=[sound]), out)
    assert len(rest.requests) == len(whole.requests) - 6
    assert out.read_bytes() == (tmp_path / "whole.csv").read_bytes()

    out.write_bytes(corrected := out.read_bytes().replace(b"grain", b"corn"))
    for target, message in [(out, "edits"), (mills / "q.csv", "outside"), (tmp_path / "q", "xlsx")]:
        with pytest.raises(UsageError, match=message):
            write_questions(mills, rest, target)
    assert out.read_bytes() == corrected and len(list(mills.iterdir())) == 3


def test_the_command_asks_the_named_server(cli, mills, tmp_path):
    with chat_server(*["Does Alder sell honey?"] * 80) as server:
        options = ["--model", "m", "--base-url", server.url, "--out", tmp_path / "asked.xlsx"]
        outcome = cli("eval", "questions", mills, *options)
    assert "Wrote 1 model-labelled question to" in outcome.out and ": 1 unanswerable" in outcome.out
