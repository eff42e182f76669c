"""`agentkit train ranker`, from a file of questions to an index that uses the result."""

from pathlib import Path

import numpy as np
import pytest

from agentkit import Index
from agentkit.errors import UsageError
from agentkit.search.ranker import Ranker, shipped_ranker
from agentkit.training.ranker_examples import Example
from agentkit.training.ranker_fitting import FALSE_ALARMS, FitSettings, fit_network

ORDINARY = Path(__file__).parents[1] / "data" / "ordinary"
QUESTION = "What is the hotel limit abroad?"


def train(cli, questions, out, *options):
    places = "--corpus", ORDINARY / "corpus", "--index", out.parent / "training.index"
    return cli("train", "ranker", questions, "--out", out, "--preset", "keyword", *places, *options)


def test_a_tuned_ranker_is_reported_used_and_recorded(cli, tmp_path):
    file = tmp_path / "ranker.json"
    outcome = train(cli, ORDINARY / "questions.jsonl", file)
    assert outcome.status == 0
    assert "95% interval" in outcome.out
    assert "no gain beyond chance" in outcome.out
    with Index(tmp_path / "index", preset="keyword") as index:
        index.add(ORDINARY / "corpus")
        shipped = index.search(QUESTION)[0].score
    with Index(tmp_path / "index", ranker=file) as index:
        index.add(ORDINARY / "corpus")
        tuned = index.search(QUESTION)[0].score
    file.unlink()
    with Index(tmp_path / "index") as index:
        assert index.search(QUESTION)[0].score == tuned != shipped
    with Index(tmp_path / "index", ranker=False) as index:
        assert index.search(QUESTION)[0].score == shipped


def test_too_few_questions_are_refused(cli, tmp_path):
    (tmp_path / "few.csv").write_text(f"question,answer\n{QUESTION},190 euros\n")
    outcome = train(cli, tmp_path / "few.csv", tmp_path / "ranker.json")
    assert (outcome.status > 0, "at least 20 questions" in outcome.err) == (True, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "cannot be read"),
        ("[]", "not written by"),
        ('{"format": 1, "stages": {}}', "not written by"),
        ('{"format": 9}', "newer release"),
    ],
)
def test_another_file_is_no_ranker(tmp_path, text, message):
    (tmp_path / "ranker.json").write_text(text)
    with pytest.raises(UsageError, match=message):
        Index(tmp_path / "index", preset="keyword", ranker=tmp_path / "ranker.json")


def test_a_saved_ranker_scores_alike(tmp_path):
    shipped_ranker().save(tmp_path / "ranker.json")
    assert Ranker.load(tmp_path / "ranker.json").to_record() == shipped_ranker().to_record()


def test_a_ranker_of_format_1_keeps_its_order_and_takes_the_rest_from_the_shipped():
    record = shipped_ranker().to_record() | {"format": 1}
    del record["stages"]["words"]
    record["stages"]["sentences"]["bias"] = record["stages"]["answered"]["bias"] = 7.0
    ranker = Ranker.from_record(record, "old.json")
    assert ranker["sentences"].bias == 7
    assert all(ranker[stage] is shipped_ranker()[stage] for stage in ("words", "answered"))


def test_fitting_finds_the_feature_that_tells():
    random = np.random.default_rng(0)
    matrices = random.normal(size=(200, 10, 3)).astype(np.float32)
    examples = [Example("", ("a", "b", "c"), m, (m[:, 1] == m[:, 1].max())[None]) for m in matrices]
    network = fit_network(
        [examples], FitSettings(hidden=0, decay=1e-3, dropout=0), None, ranks=True
    )
    assert network.linear[1] > 10 * np.abs(network.linear[[0, 2]]).max()


def test_the_weak_threshold_allows_the_same_false_alarms_with_any_models():
    random, names, examples = np.random.default_rng(0), ("match", "has_vectors", "has_reranker"), []
    for models in ((0, 0), (1, 0), (1, 1)):
        for answered in (True, False) * 300:
            row = [random.normal(answered * (1 + sum(models))), *models]
            examples.append(Example("", names, np.array([row], np.float32), np.array([[answered]])))
    network = fit_network([examples], FitSettings(2, 1e-3, 0, steps=100), None, ranks=False)
    rows = np.array([example.matrix[0] for example in examples[::2]])
    weak = network(dict(zip(names, rows.T, strict=True))) < 0
    assert weak.reshape(3, -1).mean(axis=1) == pytest.approx([FALSE_ALARMS] * 3, abs=0.01)
