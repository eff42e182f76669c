import json
import shutil
import subprocess
import sys

import pytest

from agentkit.encoders.trainable import TrainableChunker


def test_contextual_trains_from_a_spreadsheet_of_questions(cli, base, flats, tmp_path):
    questions = tmp_path / "asked.csv"
    rows = [f"Was the rent raised at {name} Road?;{name.upper()}" for name in ("Ash", "Elm", "Oak")]
    questions.write_text("\r\n".join(["Question;File", "", *rows]), encoding="utf-8-sig")
    outcome = cli(
        *("train", "contextual", questions, "--corpus", flats / "corpus", "--base", base),
        *("--out", tmp_path / "model", "--steps", 1, "--sizes", 16, "--sizes", 8),
        *("--no-summary", "--json"),
    )
    assert outcome.status == 0, outcome.err
    assert set(outcome.json()["after"]) == {"loss", "document_at_1", "teacher_at_10"}
    assert "Step 1 of 1" in outcome.err
    head = TrainableChunker(str(tmp_path / "model")).head
    assert (head.sizes, head.summary_weight) == ([16, 8], 0)


def test_distill_skips_a_bad_file_and_says_so(cli, base, flats, tmp_path):
    folder = shutil.copytree(flats / "corpus", tmp_path / "documents")
    (folder / "broken.pdf").write_bytes(b"not a PDF")
    outcome = cli(
        *("train", "distill", "--teacher", f"tokens:{base}", "--layers", 1, folder, flats),
        *("--weight", 2, "--weight", 1, "--out", tmp_path / "student"),
        *("--steps", 2, "--batch-tokens", 64),
    )
    assert outcome.status == 0, outcome.err
    assert "Left out: broken.pdf" in outcome.err
    assert "query_cosine" in outcome.out
    sets = json.loads((tmp_path / "student" / "training.json").read_text())["plan"]["sets"]
    assert [(each["name"], each["weight"]) for each in sets] == [("documents", 2), ("flats", 1)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("{flats} --steps 0", "steps must be at least 1"),
        ("{flats} --learning-rate nan", "learning_rate must be from 0 to 1"),
        ("{flats} --warmup 0.8", "together at most 1"),
        ("{flats} --weight 1 --weight 2", "one weight for each set"),
        ("{flats} --weight 0", "Weights must be above 0"),
        ("{flats} --sizes 64", "Sizes must be from 1 to 32"),
        ("{flats} --out {flats}/corpus/model", "is inside"),
        ("{flats} --out {base}", "is in use"),
        ("{flats} --base-url http://127.0.0.1:1", "needs --model"),
        ("{flats}/corpus", "has no questions"),
        ("{flats}/nothing", "no file or folder"),
    ],
)
def test_mistakes_are_named_and_write_nothing(cli, base, flats, tmp_path, arguments, message):
    words = [word.format(flats=flats, base=base) for word in arguments.split()]
    outcome = cli("train", "contextual", "--base", base, "--out", tmp_path / "model", *words)
    assert outcome.status != 0
    assert message in outcome.err
    assert not (tmp_path / "model").exists()


def test_help_loads_no_torch():
    program = (
        "import sys; from agentkit.cli import main; "
        "main(['train', 'contextual', '--help']); sys.exit('torch' in sys.modules)"
    )
    shown = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert b"--teacher-temperature" in shown.stdout
