import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentkit.encoders.loading import load_tokenizer
from agentkit.sources import parse_text
from agentkit.training.chunking import Batcher, random_cuts, shorten
from agentkit.training.data import TrainingQuestion, TrainingSet
from agentkit.training.names import NameFilter
from agentkit.training.settings import ContextualSettings
from tests.support.tiny_text import STREETS, WordTeacher


@pytest.fixture(scope="module")
def tokenizer(base):
    return load_tokenizer("base", base)


def batcher(tokenizer, documents, questions, **settings):
    data = TrainingSet(name="set", documents=documents, questions=questions)
    return Batcher(data, tokenizer, WordTeacher(), None, ContextualSettings(**settings))


@given(st.integers(1, 50), st.integers(1, 6), st.randoms())
def test_random_chunks_cover_every_sentence_once(sentences, most, rng):
    cuts = random_cuts(sentences, most, rng)
    assert (cuts[0], cuts[-1]) == (0, sentences)
    assert set(np.diff(cuts)) <= set(range(1, most + 1))


@given(st.lists(st.integers(1, 20), min_size=1), st.integers(0), st.integers(20, 200))
def test_a_shortened_document_fits_and_keeps_its_centre(lengths, centre, limit):
    centre %= len(lengths)
    kept = shorten(lengths, centre, limit)
    assert centre in kept
    assert sum(lengths[n] for n in kept) <= limit
    assert sum(lengths) > limit or kept == list(range(len(lengths)))


def test_relevance_follows_its_tokens_through_every_chunking_and_shortening(tokenizer):
    filler = "The door is green. " * 40
    text = f"This lease is for Ash Road. {filler}The rent is due. {filler}"
    documents = {name: parse_text(text, title="Oak") for name in "ab"}
    questions = [TrainingQuestion("rent", ("a",)), TrainingQuestion("the rent", ("b",))]
    batches = batcher(tokenizer, documents, questions, batch_tokens=300)
    counts = set()
    for seed in range(12):
        batch = batches.draw(random.Random(seed))
        for gold, relevance in zip(batch.gold, batch.relevance, strict=True):
            chunks = [tokenizer.decode(chunk) for chunk in batch.documents[gold]]
            assert relevance.tolist() == [24 / 4 * ("rent" in chunk) for chunk in chunks]
            assert " ".join(chunks).startswith("oak this lease is for ash road")
            assert sum(map(len, batch.documents[gold])) <= 100
            counts.add(len(chunks))
    assert len(counts) > 2


def test_another_right_document_is_not_a_negative(tokenizer):
    documents = dict.fromkeys("abc", parse_text("The rent is due."))
    questions = [TrainingQuestion("rent", ("a", "b")), TrainingQuestion("pets", ("c",))]
    assert batcher(tokenizer, documents, questions).whole().false_negatives == [(0, 1), (1, 0)]


@given(st.integers(3, 400), st.floats(0, 0.5), st.integers(0, 99))
def test_held_back_documents_and_their_questions_are_not_trained_on(count, share, seed):
    ids = [str(n) for n in range(count)]
    questions = [TrainingQuestion(a, (a, b)) for a, b in zip(ids, reversed(ids), strict=True)]
    data = TrainingSet(name="set", documents=dict.fromkeys(ids), questions=questions)
    training, held = data.split(share, seed)
    assert sorted([*training.documents, *held.documents]) == sorted(ids)
    assert held.documents and len(training.documents) >= 2
    assert not set(training.questions) & set(held.questions)
    assert replace(data, questions=[]).split(share, seed)[1].documents == held.documents


@pytest.mark.parametrize(
    ("question", "seen"),
    [
        ("What is the Rent at 5 Ash Road, in May?", "What is the Rent at , in May?"),
        ("Is the Rent due on Elm Road?", "Is the Rent due on Elm Road?"),
        ("Ash trees may be felled?", "Ash trees may be felled?"),
        ("Where is Ash Road?", "Where is Ash Road?"),
    ],
)
def test_only_names_that_pick_the_document_are_hidden(question, seen):
    documents = {name: parse_text(f"The Rent at 5 {name} Road.") for name in STREETS}
    assert NameFilter(documents).hide(question, "Ash") == seen
