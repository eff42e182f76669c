import json
import math
import zlib
from pathlib import Path

import pytest
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.language_models import FakeListChatModel

from agentkit import Index, IndexGroup
from agentkit.encoders.custom_reranker import CustomReranker
from agentkit.encoders.presets import preset
from agentkit.encoders.reranker import Reranker
from agentkit.errors import ModelError, UsageError

QUESTION = "What is the late fee?"
PASSAGES = ["Cats sleep all day.", "The late fee is $40."]
MODEL = preset("cpu").reranker


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notes")
    for number in range(12):
        (folder / f"{number}.md").write_text(f"# Note\n\nThe late fee is under review ({number}).")
    (folder / "answer.md").write_text("# Note\n\nTenants like it here. Paying late costs $40.")
    with Index(folder.parent / "reranked.index", preset="keyword") as index:
        index.add(folder, pages=True)
        assert "$40" not in index.search(QUESTION)[0].text
    return folder.parent / "reranked.index"


def knows(query, passages):
    assert query == QUESTION
    return [("$40" in passage) + len(passage) / 1000 for passage in passages]


def test_a_function_decides_the_order_of_sentences_and_of_pages(path):
    index = Index(path, reranker=knows)
    assert index.search(QUESTION)[0].text == "Paying late costs $40."
    pages = index.search_pages(QUESTION, k=3)
    assert pages[0].document == "answer.md"
    assert pages[0].weak == Index(path).search_pages(QUESTION)[0].weak
    assert pages[:1] == index.search_pages(QUESTION, k=1)
    assert Index(path).settings.reranker is None


@pytest.mark.parametrize("scale", [lambda x: x / 1e6 - 3, lambda x: math.exp(40 * x)])
def test_its_scale_changes_neither_the_hits_nor_weak(path, scale):
    scaled = Index(path, reranker=lambda *given: map(scale, knows(*given)))
    assert scaled.search(QUESTION) == Index(path, reranker=knows).search(QUESTION)


def test_it_reads_no_more_passages_at_once_than_stated(path):
    counts = []
    index = Index(
        path, reranker=lambda q, p: counts.append(len(p)) or knows(q, p), rerank_passages=6
    )
    index.search(QUESTION, k=20)
    assert counts == [6, 3]


def test_a_poor_reranker_keeps_to_the_documents_that_the_question_names(tmp_path):
    index = Index(
        tmp_path, preset="keyword", reranker=lambda q, p: [zlib.crc32(t.encode()) for t in p]
    )
    index.add(sorted((Path(__file__).parents[2] / "examples/leases").glob("*.md")), pages=True)
    for search in index.search, index.search_pages:
        for address, name in ("7 Park Avenue", "lease-01.md"), ("5 Park Avenue", "lease-03.md"):
            assert search(f"What is the late charge at {address}?")[0].document.endswith(name)
        both = search("Compare the deposit at 7 Park Avenue and 5 Park Avenue", k=3)
        assert {hit.document[-5:] for hit in both} >= {"01.md", "03.md"}


def test_the_answer_that_it_lifts_is_no_weaker_than_our_own_first_hit(tmp_path):
    with Index(tmp_path, pictures=False) as index:
        index.add(Path(__file__).parents[2] / "examples/leases/lease-03.md", pages=False)
    question = "How much must I put down up front at 5 Park Avenue?"
    ours = Index(tmp_path).search(question)[0]
    lifted = Index(tmp_path, reranker=lambda q, p: ["$8,100" in t for t in p]).search(question)[0]
    assert (lifted.text, lifted.weak) == ("It amounts to $8,100.", ours.weak)
    assert lifted.score == pytest.approx(ours.score, abs=1e-3)


def test_a_group_uses_the_reranker_of_any_member(path, tmp_path):
    group = IndexGroup([Index(tmp_path, preset="keyword"), Index(path, reranker=knows)])
    assert group.search(QUESTION)[0].text == "Paying late costs $40."


def test_explain_says_whether_the_reranker_read_the_expected_passage(path):
    def advice(**options):
        return Index(path, **options).explain(QUESTION, k=1, expected="costs $40").expected.advice

    assert "Raise `rerank_passages` to 13" in advice(reranker=knows, rerank_passages=12)
    assert advice(reranker=knows, rerank_passages=13) == "It is in hit 1."
    assert "Your reranker read it" in advice(reranker=lambda q, p: [-s for s in knows(q, p)])


class Splitter(BaseDocumentCompressor):
    def compress_documents(self, documents, query, callbacks=None):
        return [documents[1], Document(documents[0].page_content), documents[1]]


def test_a_compressor_may_drop_metadata_or_return_a_passage_twice():
    assert CustomReranker(Splitter()).scores(QUESTION, PASSAGES).tolist() == [-1, 0]


class Keeper(BaseDocumentCompressor):
    top_n: int = 1

    def compress_documents(self, documents, query, callbacks=None):
        return sorted(documents, key=lambda each: "$40" not in each.page_content)[: self.top_n]


def test_a_compressor_ranks_every_passage_and_is_left_as_it_was(path):
    compressor = Keeper()
    assert CustomReranker(compressor).scores(QUESTION, PASSAGES).tolist() == [-1, 0]
    assert "$40" in Index(path, reranker=compressor).search(QUESTION)[0].text
    assert compressor.top_n == 1


def test_a_chat_model_grades_and_an_unclear_reply_is_an_error():
    replies = [f"Here:\n```json\n{json.dumps({'2': 9})}\n```", "I like the second."]
    reranker = CustomReranker(FakeListChatModel(responses=replies))
    assert reranker.scores(QUESTION, PASSAGES).tolist() == [-math.inf, 9]
    with pytest.raises(ModelError, match="gave no grades"):
        reranker.scores(QUESTION, PASSAGES)
    assert reranker.usage.requests == 2


@pytest.mark.parametrize(
    "bad",
    [
        lambda q, p: [1],
        lambda q, p: dict(enumerate(p)),
        lambda q, p: [math.nan] * len(p),
        lambda q, p: 1 / 0,
    ],
)
def test_bad_scores_are_an_error(path, bad):
    with pytest.raises(ModelError, match="reranker"):
        Index(path, reranker=bad).search(QUESTION)


def test_a_bad_reranker_is_refused_on_opening_and_is_not_recorded(path, tmp_path):
    async def later(query, passages): ...

    for bad in 3, len, later:
        with pytest.raises(UsageError, match="`reranker` is a model's name"):
            Index(path, reranker=bad)
    with pytest.raises(ModelError, match="Cannot load"):
        Index(tmp_path / "new", preset="keyword", reranker=tmp_path)
    assert Index(tmp_path / "new").settings.reranker is None


def test_a_model_with_two_labels_ranks_by_the_second(path, tmp_path):
    import torch
    from sentence_transformers import CrossEncoder
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    model = AutoModelForSequenceClassification.from_pretrained(MODEL)
    one, model.classifier, model.config.num_labels = model.classifier, torch.nn.Linear(384, 2), 2
    model.classifier.weight.data = torch.cat([-one.weight, one.weight]).data / 2
    model.classifier.bias.data = torch.cat([-one.bias, one.bias]).data / 2
    model.save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(MODEL).save_pretrained(tmp_path)
    expected = Reranker(MODEL).score(QUESTION, PASSAGES, 500)
    assert expected[1] > expected[0]
    assert CustomReranker(str(tmp_path)).scores(QUESTION, PASSAGES) == pytest.approx(
        expected, abs=0.5
    )
    # In a search it must agree with the same weights under one label, whatever those prefer.
    two, one = (Index(path, reranker=each) for each in (tmp_path, CrossEncoder(MODEL)))
    assert two.search("What does paying late cost?") == one.search("What does paying late cost?")
    assert two.search("What does paying late cost?")[0].text == "Paying late costs $40."


def test_a_language_model_scores_by_its_odds_of_yes(tmp_path):
    import torch
    from transformers import AutoTokenizer, Qwen3Config, Qwen3ForCausalLM

    tokenizer = AutoTokenizer.from_pretrained(
        MODEL, model_input_names=["input_ids", "attention_mask"]
    )
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }} ? {% endfor %}"
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "head_dim": 8}
    config = Qwen3Config(
        vocab_size=len(tokenizer), num_attention_heads=2, num_key_value_heads=2, **sizes
    )
    model = Qwen3ForCausalLM(config).eval()
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    yes, no = tokenizer.convert_tokens_to_ids(["yes", "no"])
    texts = [f"{QUESTION} ? {passage} ? " for passage in PASSAGES]
    last = [
        model(**tokenizer(text, add_special_tokens=False, return_tensors="pt")).logits[0, -1]
        for text in texts
    ]
    expected = [(logits[yes] - logits[no]).item() for logits in last]
    assert CustomReranker(str(tmp_path)).scores(QUESTION, PASSAGES) == pytest.approx(
        expected, abs=1e-4
    )


def test_it_is_shown_the_question_as_asked_even_for_each_subject(lease_index):
    question, asked = "Compare the rent in 2025 at 5 Park Avenue and 8 Mill Road.", set()
    index = Index(lease_index.path, reranker=lambda q, p: asked.add(q) or [0] * len(p))
    asked.clear()
    assert any(hit.subquestion for hit in index.search(question, k=3))
    index.search_pages(question)
    assert asked == {question}
