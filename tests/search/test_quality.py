"""Floors on questions that no fit has seen. If a change to the features fails them, refit."""

from pathlib import Path

import pytest
from langchain_core.documents import Document

from agentkit import Index
from agentkit.evaluation import load_dataset, metrics
from agentkit.evaluation.synthetic import generate
from agentkit.search.glossary import OF_DOCUMENTS, OF_SENTENCES
from agentkit.search.stages import rank_questions

ORDINARY = Path(__file__).parents[1] / "data" / "ordinary"
UNANSWERED = [
    "Is there a company car?",
    "What is the dress code?",
    "How do I connect Tidewatch to Kafka?",
    "Who is the chief executive?",
    "How much is the pension contribution?",
    "Can I bring my dog to the office?",
]


@pytest.fixture(scope="module")
def ordinary(tmp_path_factory):
    with Index(tmp_path_factory.mktemp("ordinary") / "index") as index:
        index.add(ORDINARY / "corpus")
        yield index


def holds(question, hit):
    return question.answers[0] in " ".join(hit.passage.text.split())


@pytest.mark.parametrize(("mode", "first", "among"), [("hybrid", 21, 23), ("keyword", 15, 18)])
def test_ordinary_questions(ordinary, mode, first, among):
    questions = load_dataset(ORDINARY).questions
    found = ordinary.search_batch([question.text for question in questions], mode=mode)
    pairs = list(zip(questions, found, strict=True))
    assert sum(any(holds(q, hit) for hit in hits[:1]) for q, hits in pairs) >= first
    assert sum(any(holds(q, hit) for hit in hits) for q, hits in pairs) >= among


@pytest.mark.parametrize("mode", ["hybrid", "dense", "keyword"])
def test_what_is_not_answered_is_weak(ordinary, mode):
    found = ordinary.search_batch(UNANSWERED, mode=mode)
    assert sum(not hits or hits[0].weak for hits in found) >= 4
    assert not ordinary.search("How long is the standard week?", mode=mode)[0].weak


def test_a_paraphrase_needs_no_word_of_its_document(ordinary):
    hits = ordinary.search("laid off")
    assert any("redundant" in hit.passage.text for hit in hits)


@pytest.mark.parametrize(("preset", "floor"), [("cpu", 0.9), ("keyword", 0.85)])
def test_near_identical_documents(tmp_path, preset, floor):
    generate(tmp_path / "set", documents=24, questions=48, seed=1)
    dataset = load_dataset(tmp_path / "set")
    with Index(tmp_path / "index", preset=preset) as index:
        dataset.add_to(index)
        scores = [metrics.sufficient(q, index.search(q.text)) for q in dataset.questions]
    assert sum(scores) / len(scores) >= floor


def test_the_weights_are_for_the_features_that_search_computes(ordinary):
    models = ordinary.search_models()
    with ordinary.read() as view:
        [ranked] = rank_questions(view, ["What is the hotel limit abroad?"], models)
    for stage, features in {
        "documents": ranked.documents.features,
        "sentences": ranked.first_features,
        "reranked": ranked.features,
        "answered": ranked.confidence,
    }.items():
        assert set(models.ranker[stage].features) == set(features), stage
    assert set(ranked.documents.features) <= set(OF_DOCUMENTS)
    assert set(ranked.features) <= set(OF_SENTENCES)


def test_a_word_late_in_a_long_sentence_is_read(tmp_path):
    listed = "The shop sells " + "nails, paint, rope, glue, " * 20
    with Index(tmp_path / "index") as index:
        index.add([Document(f"{listed}and {last}.", id=last) for last in ("kayaks", "ladders")])
        holding, *others = index.search("Which shop sells kayaks?")
    assert ("kayaks" in holding.text, holding.weak) == (True, False)
    assert all(other.score < holding.score / 2 for other in others)


@pytest.mark.parametrize("mode", ["hybrid", "dense", "keyword"])
def test_a_question_without_words_is_weak(ordinary, mode):
    assert all(hit.weak for hits in ordinary.search_batch(["?", "😀"], mode=mode) for hit in hits)
