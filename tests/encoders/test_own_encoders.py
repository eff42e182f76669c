import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.embeddings import DeterministicFakeEmbedding
from safetensors.numpy import load_file, save_file

from agentkit import Index
from agentkit.encoders.isolated import EmbeddingsEncoder
from agentkit.encoders.late_chunking import LateChunker
from agentkit.encoders.parts import encode_in_windows
from agentkit.encoders.precomputed import PrecomputedEncoder
from agentkit.encoders.protocol import ModelIdentity
from agentkit.encoders.sentences import document_chunks, encode_sentences, load_sentence_encoder
from agentkit.errors import ModelError, UsageError
from agentkit.sources import parse_text, read_file

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
IDENTITY = ModelIdentity(name="mine", revision="1", space="mine", width=2)


@pytest.fixture(scope="module")
def cls_model(tmp_path_factory):
    """A saved model that late chunking would misread: prompts, CLS pooling and a projection."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling

    from agentkit.encoders.loading import locate

    backbone = SentenceTransformer(str(locate(MINILM)[0]), device="cpu")[0]
    model = SentenceTransformer(
        modules=[backbone, Pooling(384, "cls"), Dense(384, 48)],
        prompts={"query": "question: ", "document": "passage: "},
        device="cpu",
    )
    folder = tmp_path_factory.mktemp("cls")
    model.save(str(folder), create_model_card=False)
    return model, folder


def test_a_sentence_transformer_keeps_its_prompts_and_pooling(cls_model):
    model, folder = cls_model
    texts = ["Rent is due monthly.", "Cats are allowed."]
    for source in (folder, model):
        encoder = load_sentence_encoder(source, device="cpu")
        assert np.allclose(
            encoder.encode_documents([texts])[0], model.encode_document(texts), atol=1e-4
        )
        assert np.allclose(encoder.encode_queries(texts), model.encode_query(texts), atol=1e-4)
    with pytest.raises(UsageError, match="no `window`"):
        load_sentence_encoder(folder, window=64)


def test_a_damaged_checkpoint_is_refused(cls_model, tmp_path):
    folder = shutil.copytree(cls_model[1], tmp_path / "copy")
    weights = load_file(cls_model[1] / "model.safetensors")
    del weights["encoder.layer.0.output.dense.weight"]
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(ModelError, match="weights are missing"):
        load_sentence_encoder(folder)
    (folder / "modules.json").write_text("[{")
    with pytest.raises(ModelError, match="damaged"):
        load_sentence_encoder(folder)


def test_text_past_the_models_length_still_counts(cls_model):
    encoder = load_sentence_encoder(cls_model[0], dimensions=16)
    first, second = encoder.encode_queries(["rent " * 300 + end * 50 for end in ("cat ", "car ")])
    assert first.shape == (16,) and not np.allclose(first, second, atol=1e-4)


def test_mean_pooling_is_late_chunked_unless_isolated():
    assert isinstance(load_sentence_encoder(MINILM), LateChunker)
    alone = load_sentence_encoder(f"isolated:{MINILM}")
    first, second = alone.encode_documents([["A cat.", "It purrs."], ["A car.", "It purrs."]])
    assert np.allclose(first[1], second[1], atol=1e-5)


def test_langchain_embeddings_index_and_must_be_passed_again(tmp_path, leases):
    embeddings = DeterministicFakeEmbedding(size=32)
    sentence = "Monthly rent is $4,200."
    with Index(tmp_path, preset="keyword", sentence_model=embeddings) as index:
        index.add(leases / "lease-03.md")
    with Index(tmp_path, sentence_model=embeddings) as index:
        assert index.search(sentence, mode="dense")[0].text == sentence
    with pytest.raises(ModelError, match="again"), Index(tmp_path) as index:
        index.search(sentence, mode="dense")
    other = EmbeddingsEncoder(embeddings, name="another")
    with pytest.raises(ModelError), Index(tmp_path, sentence_model=other) as index:
        index.search(sentence, mode="dense")


def test_precomputed_vectors_are_searched(tmp_path, leases):
    chunks = document_chunks(read_file(leases / "lease-03.md"))
    vectors = np.random.default_rng(0).normal(size=(len(chunks), 24))
    encoder = PrecomputedEncoder("mine", [(chunks, vectors)], {"the fifth": vectors[5]})
    with Index(tmp_path, preset="keyword", sentence_model=encoder) as index:
        index.add(leases / "lease-03.md")
        assert index.search("the fifth", mode="dense")[0].text == chunks[5]
        with pytest.raises(ModelError, match="no vector for the query"):
            index.search("another", mode="dense")
    with pytest.raises(ModelError, match="no vectors for the document"):
        encoder.encode_documents([["Unknown."]])


@pytest.mark.parametrize("rows", [[[1, 2]], [[1, 2], [3]], [[1, 2], [np.nan, 0]]])
def test_an_encoders_bad_output_is_refused(rows):
    class Mine:
        identity = IDENTITY

        def encode_documents(self, documents):
            return [rows]

        def encode_queries(self, queries):
            return rows

    with pytest.raises(ModelError, match="mine"):
        encode_sentences(load_sentence_encoder(Mine()), [parse_text("It rains. It pours.")])


@given(st.lists(st.lists(st.text("ab ", max_size=40), max_size=6), max_size=4), st.integers(1, 30))
def test_windows_fit_and_hold_all_text_in_order(documents, size):
    sent = []

    def encode(windows):
        sent.extend(windows)
        return [np.full((len(window), 2), 3.0) for window in windows]

    encoded = encode_in_windows(documents, encode, IDENTITY, length=len, size=size, most_chunks=3)
    assert all(len("".join(window)) <= size and len(window) <= 3 for window in sent)
    letters = "".join(chunk for document in documents for chunk in document).replace(" ", "")
    assert "".join(map("".join, sent)).replace(" ", "") == letters
    for chunks, rows in zip(documents, encoded, strict=True):
        assert rows[:, 0].tolist() == [3.0 * bool(chunk.strip()) for chunk in chunks]


@pytest.mark.parametrize("prefix", ["", "isolated:"])
def test_prompts_are_used_and_recorded(tmp_path, prefix):
    prompts = {"query": "query: ", "document": "passage: "}
    Index(tmp_path / "index", sentence_model=prefix + MINILM, prompts=prompts)
    prompted = Index(tmp_path / "index").sentence_encoder
    plain = load_sentence_encoder(prefix + MINILM)
    query, [document] = prompted.encode_queries(["rent"]), prompted.encode_documents([["rent"]])
    assert not np.allclose(query, document, atol=1e-2)
    assert not np.allclose(query, plain.encode_queries(["rent"]), atol=1e-2)
    if prefix:
        assert np.allclose(query, plain.encode_queries(["query: rent"]), atol=1e-5)
    with pytest.raises(UsageError, match="`prompts` is like"):
        Index(tmp_path / "other", prompts={"passage": "passage: "})


def test_a_model_with_named_tasks_is_called_with_them(cls_model, monkeypatch):
    model, seen = cls_model[0], []
    tasks = {"retrieval.query": "asked: ", "retrieval.passage": "told: "}
    monkeypatch.setattr(model, "prompts", tasks)
    encode = model.encode
    monkeypatch.setattr(model, "encode", lambda *a, **k: seen.append(k["task"]) or encode(*a, **k))
    encoder = load_sentence_encoder(model)
    assert np.allclose(encoder.encode_queries(["rent"]), encode(["asked: rent"]), atol=1e-5)
    encoder.encode_documents([["rent"]])
    assert seen == list(tasks)
