import json
import random
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from agentkit import Index
from agentkit.agent.scripted import ScriptedChatModel
from agentkit.encoders.trainable import TrainableChunker
from agentkit.errors import ModelError, ServiceError, UsageError
from agentkit.evaluation.datasets import load_dataset
from agentkit.sources import parse_text
from agentkit.training.contextual import SEPARATOR, ContextualRecipe, train_contextual
from agentkit.training.data import TrainingQuestion, TrainingSet
from agentkit.training.settings import ContextualSettings
from tests.support.tiny_text import STREETS, WordTeacher

SETTINGS = ContextualSettings(
    steps=80, batch_tokens=256, learning_rate=1e-3, window=16, held_back=0.25, checkpoints=10
)
SHORT = replace(SETTINGS, steps=4)


@pytest.fixture(scope="module")
def train(base, flats, tmp_path_factory):
    def run(out, data=flats, **options):
        cache = tmp_path_factory.mktemp("cache")
        defaults = {"base": base, "teacher": WordTeacher(), "settings": SHORT, "cache": cache}
        return train_contextual(data, out, **defaults | options)

    return run


@pytest.fixture(scope="module")
def trained(train, tmp_path_factory):
    return train(tmp_path_factory.mktemp("model"), settings=SETTINGS)


def stop_at(step):
    def progress(message):
        if message.startswith(f"Step {step} "):
            raise KeyboardInterrupt

    return progress


def test_an_index_finds_answers_whose_window_lacks_the_address(trained, base, flats, tmp_path):
    def right(model):
        with Index(tmp_path / model.name, sentence_model=str(model)) as index:
            index.add(flats / "corpus", pages=False)
            questions = [f"What about the pets at {street} Road?" for street in STREETS]
            hits = index.search_batch(questions, k=1, mode="dense")
        return sum(
            (hit.document, hit.text) == (f"{street}.txt", "No pets are allowed.")
            for street, [hit] in zip(STREETS, hits, strict=True)
        )

    assert right(base) <= 2
    assert right(trained.folder) >= 10
    assert trained.after["loss"] < trained.before["loss"] / 2


def test_the_rate_warms_up_holds_and_decays(trained):
    rates = np.array([row["learning_rate"] for row in trained.history[1:]]) / 1e-3
    np.testing.assert_allclose(
        rates, [*np.arange(1, 8, 2) / 8, *[1] * 24, *np.arange(23, 0, -2) / 24]
    )


def test_the_folder_has_a_card_curves_and_a_record(trained, base):
    record = json.loads((trained.folder / "training.json").read_text())
    assert record["averaged"] == [64, 72, 80]
    card = (trained.folder / "README.md").read_text()
    assert "| `flats` | 12 | 24" in card
    assert "model-labelled" not in card
    assert str(base.parent) not in card
    assert (trained.folder / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert not (trained.folder / "checkpoints").exists()
    assert "Validation loss went from" in trained._repr_html_()


def test_the_separator_is_learned_and_cannot_be_typed(trained, base):
    encoder = TrainableChunker(str(trained.folder))
    separator = encoder.head.separator
    table = load_file(trained.folder / "model.safetensors")["embeddings.word_embeddings.weight"]
    assert len(table) == separator + 1
    assert (table[separator] - table[encoder.tokenizer.token_to_id("[SEP]")]).abs().max() > 0.01
    assert encoder.document_frame.pack([[7], [8]])[0].tokens[1:-1] == [7, separator, 8]
    assert separator not in encoder.tokenize([f"rent {SEPARATOR}"])[0]


def test_a_vector_depends_on_its_own_document_alone(trained):
    encoder = TrainableChunker(str(trained.folder))
    document = ["Ash Road.", *["The door is green."] * 9, "No pets."]
    [alone] = encoder.encode_documents([document])
    other, blank, together = encoder.encode_documents([["Elm Road.", *document[1:]], [], document])
    np.testing.assert_allclose(alone, together, atol=0.03)
    assert blank.shape == (0, 32)
    assert np.abs(other[-1] - alone[-1]).max() > 0.1
    [small] = TrainableChunker(str(trained.folder), dimensions=8).encode_documents([document])
    np.testing.assert_array_equal(small, alone[:, :8])


def recipe_for(base, texts, weights, **settings):
    sets = [
        TrainingSet(
            name=text,
            documents=dict.fromkeys("abcd", parse_text(text)),
            questions=[TrainingQuestion(f"rent {id_}", (id_,)) for id_ in "abcd"],
            weight=weight,
        )
        for text, weight in zip(texts, weights, strict=True)
    ]
    settings = replace(SHORT, **settings)
    return ContextualRecipe(TrainableChunker(str(base)), sets, WordTeacher(), [8, 16], settings)


def test_a_batch_comes_from_one_set_drawn_by_weight(base):
    recipe = recipe_for(base, ["rent", "pets"], [3, 1])
    drawn = [
        {chunks[0][0] for chunks in recipe.draw(random.Random(n)).documents} for n in range(200)
    ]
    assert {len(tokens) for tokens in drawn} == {1}
    assert 130 < drawn.count({recipe.encoder.tokenizer.token_to_id("rent")}) < 170


def test_the_losses_are_weighted_and_averaged_over_sizes(base):
    recipe = recipe_for(base, ["rent"], [1], document_weight=2, distillation_weight=3)
    # Among three identical one-chunk documents, each loss is log 3 at every size.
    loss = recipe(recipe.draw(random.Random(0)))["loss"]
    assert loss.item() == pytest.approx(5 * np.log(3), abs=1e-3)


def test_search_encodes_as_training_did(base, tmp_path):
    recipe = recipe_for(base, ["rent"], [1])
    chunks = ["The rent is due.", "No pets."]
    with torch.no_grad():
        for parameter in (recipe.separator, recipe.head.salience, recipe.head.projection):
            parameter += torch.randn_like(parameter) / 5
        expected = recipe.encoder.embed_documents([recipe.encoder.tokenize(chunks)])
    recipe.export(tmp_path)
    [vectors] = TrainableChunker(str(tmp_path)).encode_documents([chunks])
    np.testing.assert_allclose(vectors, expected, atol=0.03)


def test_a_resumed_run_ends_with_the_same_weights(train, tmp_path):
    whole = train(tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "parts", progress=stop_at(3))
    (tmp_path / "parts" / "checkpoints" / "checkpoint-3").mkdir()
    with pytest.raises(UsageError, match="differs in: seed"):
        train(tmp_path / "parts", settings=replace(SHORT, seed=1))
    messages = []
    resumed = train(tmp_path / "parts", progress=messages.append)
    assert messages[0] == "Resuming from checkpoint-2"
    assert resumed.history == whole.history
    for file in ("model.safetensors", "head.safetensors"):
        assert (resumed.folder / file).read_bytes() == (whole.folder / file).read_bytes()


def test_a_finished_model_is_never_overwritten(train, trained, flats, tmp_path):
    teacher = WordTeacher()
    assert train(trained.folder, settings=SETTINGS, teacher=teacher) == trained
    assert not teacher.asked
    changed = shutil.copytree(flats, tmp_path / "flats")
    (changed / "corpus" / "Ash.txt").write_text("The rent is due.")
    with pytest.raises(UsageError, match="differs in: sets"):
        train(trained.folder, changed, settings=SETTINGS)


def test_a_trained_model_can_be_trained_further(train, trained, tmp_path):
    further = train(tmp_path, base=trained.folder)
    assert further.before["loss"] == pytest.approx(trained.after["loss"], abs=0.1)


def test_a_damaged_head_is_an_error(trained, tmp_path):
    folder = shutil.copytree(trained.folder, tmp_path / "copy")
    (folder / "head.safetensors").write_bytes(b"not weights")
    with pytest.raises(ModelError, match=r"head\.safetensors is damaged"):
        TrainableChunker(str(folder))


def test_a_chat_model_writes_missing_questions_once(train, flats, tmp_path):
    def reply(request):
        street = next(street for street in STREETS if f"{street} Road" in request.text)
        return f"Here you are:\n1. What is the rent at {street} Road?\r\n- **Are pets allowed?**"

    failing = ScriptedChatModel(replies=[reply, reply, RuntimeError("quota")])
    with pytest.raises(ServiceError, match="quota"):
        train(tmp_path, flats / "corpus", writer=failing)
    file = tmp_path / "questions" / "set-1.jsonl"
    file.write_text(file.read_text() + '{"id": "cut sh')
    writer = ScriptedChatModel(replies=[reply])
    train(tmp_path, flats / "corpus", writer=writer)
    assert len(writer.requests) == 10
    assert "| 12 | 24 (model-labelled) |" in (tmp_path / "README.md").read_text()
    questions = load_dataset(file, corpus=flats / "corpus").questions
    assert questions[1].text == "Are pets allowed?"
    assert all(question.id.startswith("model-labelled") for question in questions)


def test_a_chat_model_that_writes_no_questions_is_given_up(train, flats, tmp_path):
    writer = ScriptedChatModel(replies=["No."])
    with pytest.raises(ModelError, match="wrote no questions"):
        train(tmp_path, flats / "corpus", writer=writer)
    assert len(writer.requests) == 5
