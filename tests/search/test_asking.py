"""Questions as people type them, and lines that merely repeat them."""

from pathlib import Path

import numpy as np
import pytest
from langchain_core.documents import Document

from agentkit import Index
from agentkit.encoders.protocol import ModelIdentity
from agentkit.search.question import read_question

ORDINARY = Path(__file__).parents[1] / "data" / "ordinary" / "corpus"
STORY = (
    "Hello, I joined the Lisbon team in March and my colleague Marta is away this week. "
    "Nobody at lunch seemed to know, and the old wiki has been switched off."
)
LOG = " ".join(f"at worker.pool.Runner.step(Runner.java:{400 + n})" for n in range(20))


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    with Index(tmp_path_factory.mktemp("asking") / "index") as index:
        index.add(ORDINARY)
        yield index


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("what is the hotel limit abroad", "190 euros"),
        ("hotel limit abroad", "190 euros"),
        ("how do i instal tidewacth", "pip install"),
        ("hotle limit abraod", "190 euros"),
        (f"{STORY} What is the hotel limit abroad? Thanks a lot!", "190 euros"),
        (f"What is the hotel limit abroad? {STORY} {STORY}", "190 euros"),
        (f"{STORY} My laptop went missing on the train. What should I do?", "extension 4040"),
        (f"How do I fix PortBusy?\n{LOG}", "share=True"),
    ],
    ids=lambda text: text[-24:],
)
def test_any_style_finds_the_answer_and_is_not_weak(index, question, answer):
    hit = index.search(question)[0]
    assert (answer in hit.passage.text, hit.weak) == (True, False)


def test_a_story_does_not_hide_that_there_is_no_answer(index):
    assert index.search(f"{STORY} How do volcanoes form?")[0].weak


@pytest.mark.parametrize("mode", ["hybrid", "keyword"])
@pytest.mark.parametrize(
    "echo",
    [
        "## References\n\n1. Brandt K, Osei L. Boiling point of the coolant. J Fluids. 2019.",
        "Figure 4: Boiling point of the coolant.",
        "The Boiling Point of the Coolant",
    ],
)
def test_a_line_that_repeats_the_question_does_not_beat_the_answer(tmp_path, mode, echo):
    text = (
        "# Cooling loop\n\nThe loop has two pumps. Each is serviced yearly.\n\n## Tests\n\n"
        "In our tests the coolant reached its boiling point at 118 degrees.\n\n"
        f"## Notes\n\nThe pipes are copper.\n\n{echo}"
    )
    with Index(tmp_path / "index", preset="cpu" if mode == "hybrid" else mode) as index:
        index.add([Document(text, id="loop.md")], pages=False)
        assert "118" in index.search("What is the boiling point of the coolant?")[0].text


def test_the_shop_on_the_very_day_leads(tmp_path):
    visits = [(shop, day) for shop in ("Fern Cafe", "Oak Hardware") for day in range(11, 20)]
    receipts = [
        Document(f"{shop}\n\nDate {day}/03/18\n\nTable 14\n\nTotal 3.{day}", id=f"{shop[0]}{n}")
        for n, (shop, day) in enumerate(visits)
    ]
    with Index(tmp_path / "index") as index:
        index.add(receipts, pages=True)
        question = "What was the total paid at Oak Hardware on 14 March 2018?"
        assert index.search(question)[0].document == "O12"
        assert index.search_pages(question)[0].document == "O12"


class NarrowEncoder:
    """Another encoder's cosines, in the same order, but all between 0.7 and 1."""

    identity = ModelIdentity(name="narrow", revision="1", space="narrow", width=768)

    def __init__(self, encoder):
        self.encoder = encoder

    def narrow(self, vectors):
        vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        return np.hstack([vectors * 0.3**0.5, np.full(vectors.shape, (0.7 / 384) ** 0.5, "f4")])

    def encode_documents(self, documents):
        return [self.narrow(vectors) for vectors in self.encoder.encode_documents(documents)]

    def encode_queries(self, queries):
        return self.narrow(self.encoder.encode_queries(queries))


def test_the_range_of_an_encoders_cosines_does_not_matter(index, tmp_path):
    questions = ["Is overtime paid?", "What is the default timeout?", "How do volcanoes form?"]
    questions += ["Who won the world cup?", "Can I work abroad?", "Is there a dress code?"]
    with (
        Index(
            tmp_path / "a", sentence_model=NarrowEncoder(index.sentence_encoder), reranker=False
        ) as narrow,
        Index(tmp_path / "b", reranker=False) as plain,
    ):
        found = []
        for each in (narrow, plain):
            each.add(ORDINARY, pages=False)
            found.append(
                [(h[0].weak, h[0].weak or h[0].text) for h in each.search_batch(questions)]
            )
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ("question", "rewrites"),
    [
        ("Summarize the coupon rules", {}),
        ("Who is in the fan belt industry?", {"fan belt industry": "fan belt industry (FBI)"}),
        ("When did France and Belgium invade?", {}),
        ("Which componnets failed?", {"componnets": "components"}),
    ],
)
def test_models_are_given_no_word_that_the_question_cannot_mean(tmp_path, question, rewrites):
    text = "The FBI wrote two summaries. One component failed."
    with Index(tmp_path / "index") as index:
        index.add([Document(text, id="note")])
        with index.read() as view:
            knows = index.search_models().reranker.knows
            assert read_question(view, question, knows).rewrites == rewrites
