import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from agentkit.encoders.device import choose_device
from agentkit.encoders.late_chunking import LateChunker
from agentkit.encoders.loading import locate
from agentkit.encoders.presets import preset
from agentkit.encoders.runtime import OpenVino
from agentkit.encoders.windows import NO_CHUNK, WindowFormat
from agentkit.errors import ModelError, UsageError

MODEL = preset("cpu").sentence_model
CHUNKS = ["The lease covers the flat.", "It ends in June.", "Rent is due monthly."]


@pytest.fixture(scope="module")
def encoder():
    return LateChunker(MODEL)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(locate(MODEL)[0], tmp_path / "model")


def cosines(left, right):
    return torch.cosine_similarity(torch.as_tensor(left), torch.as_tensor(right)).numpy()


def test_vectors_are_the_plain_formula_in_float32(each_runtime):
    from transformers import AutoModel, AutoTokenizer

    source = locate(MODEL)[0]
    tokenizer, model = AutoTokenizer.from_pretrained(source), AutoModel.from_pretrained(source)
    with torch.inference_mode():
        states = model(**tokenizer(" ".join(CHUNKS), return_tensors="pt")).last_hidden_state[0]
    parts = states[1:-1].split([len(tokenizer.tokenize(chunk)) for chunk in CHUNKS])
    expected = torch.stack([part.mean(0) for part in parts])
    encoder, least = LateChunker(MODEL, device="cpu"), 0.999 if each_runtime is OpenVino else 0.997
    assert cosines(encoder.encode_documents([CHUNKS])[0], expected).min() > least
    assert cosines(encoder.encode_queries([" ".join(CHUNKS)]), states.mean(0)[None]) > least


def test_a_document_is_encoded_alike_alone_and_in_a_batch(encoder):
    together = encoder.encode_documents([["word " * 200], CHUNKS, [], ["Short."]])
    assert [len(vectors) for vectors in together] == [1, 3, 0, 1]
    assert cosines(together[1], encoder.encode_documents([CHUNKS])[0]).min() > 0.999


@pytest.mark.parametrize("filler", ["word " * 700, "租" * 700])
def test_the_end_of_a_huge_sentence_counts(encoder, filler):
    plain, longer = encoder.encode_documents([[filler], [filler + " volcano lava" * 100]])
    query = encoder.encode_queries(["volcano"])
    assert cosines(longer, query) > cosines(plain, query) + 0.05


def test_a_special_token_in_a_text_is_text(encoder):
    assert encoder.tokenizer.token_to_id("[SEP]") not in encoder.tokenize(["a [SEP] b"])[0]


@given(st.lists(st.integers(0, 90), max_size=12), st.integers(4, 40), st.integers(0, 60))
def test_windows_hold_every_token_once_and_in_order(lengths, size, stretch):
    chunks = [[100 * owner + i for i in range(length)] for owner, length in enumerate(lengths)]
    frame = WindowFormat(size=size, stretch=stretch, opening=[-5], closing=[-6], separator=[-7])
    windows = frame.pack(chunks)
    held = [pair for w in windows for pair in zip(w.owners, w.tokens, strict=True)]
    assert [pair for pair in held if pair[0] != NO_CHUNK] == [
        (owner, token) for owner, chunk in enumerate(chunks) for token in chunk
    ]
    assert all(len(window.tokens) <= max(size, stretch) for window in windows)


def test_missing_weights_are_an_error(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["encoder.layer.0.output.dense.weight"]
    save_file(weights, folder / "changed.safetensors")
    del weights
    (folder / "changed.safetensors").replace(folder / "model.safetensors")
    with pytest.raises(ModelError, match=r"weights are missing, such as .*keyword"):
        LateChunker(str(folder))


def test_a_checkpoints_prompts_are_used(folder, encoder):
    settings = {"prompts": {"query": "question: "}}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(settings))
    prompted = LateChunker(str(folder)).encode_queries(["rent"])
    assert np.allclose(prompted, encoder.encode_queries(["question: rent"]))


@pytest.mark.parametrize("name", ["toaster", "cuda:99"])
def test_an_unknown_device_is_named(name):
    with pytest.raises(UsageError, match=name):
        choose_device(name)
