import numpy as np
import pytest
from PIL import Image

from agentkit import Index
from agentkit.encoders.contextual import PINNED
from agentkit.encoders.pages import load_page_encoder
from agentkit.encoders.sentences import load_sentence_encoder
from agentkit.errors import ModelError, UsageError
from agentkit.scoring.quantization import quantize
from tests.support import tiny_contextual

SMALL, LARGE, PREVIEW = PINNED


@pytest.fixture(scope="module", autouse=True)
def hub(tmp_path_factory):
    """A model cache that holds a tiny checkpoint at each pinned revision."""
    cache = tmp_path_factory.mktemp("hub")
    for name, revision in PINNED.items():
        snapshot = cache / f"models--{name.replace('/', '--')}" / "snapshots" / revision
        tiny_contextual.build(snapshot, width=1024 if name == SMALL else 2048)
    tiny_contextual.build(cache / "v1", version=1, width=1024)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(cache))
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        patch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(cache / "code"))
        yield cache


@pytest.fixture(scope="module", params=["v2", "v1"])
def encoder(request, hub):
    if request.param == "v2":
        return load_sentence_encoder(SMALL)
    return load_sentence_encoder(hub / "v1", trust_remote_code=True)


def test_documents_get_the_models_own_int8_values(encoder):
    chunks = ["The flat is at 5 Park Avenue.", "Rent is $4,200."]
    [rows] = encoder.encode_documents([chunks])
    assert np.array_equal(rows, encoder.model.encode([chunks])[0])
    assert np.array_equal(quantize(rows).codes, rows)
    assert not np.array_equal(rows[1], encoder.encode_documents([chunks[1:]])[0][0])


def test_queries_go_through_the_query_call_where_there_is_one(encoder):
    call = getattr(encoder.model, "encode_queries", encoder.model.encode)
    assert np.array_equal(encoder.encode_queries(["rent", "pets"])[1], call([["pets"]])[0][0])


def test_nothing_is_cut_and_markers_stay_text(encoder):
    chunks = [*(f"Sentence {n}." for n in range(80)), "租" * 900, "", "a <|chunk_sep|> b\ud800"]
    [rows] = encoder.encode_documents([chunks])
    assert rows.any(axis=1).tolist() == [bool(chunk) for chunk in chunks]
    assert encoder.encode_queries(["long " * 500]).any()


def test_a_models_own_code_asks_nothing_on_the_terminal(hub, monkeypatch):
    asked = []
    monkeypatch.setattr("builtins.input", lambda prompt: asked.append(prompt) or "n")
    assert load_sentence_encoder(hub / "v1", trust_remote_code=True).encode_queries(["a"]).any()
    assert not asked


def test_the_window_limits_the_context():
    chunks = ["A" * 40, "B" * 40]
    narrow = load_sentence_encoder(SMALL, window=64)
    assert np.array_equal(
        narrow.encode_documents([chunks])[0][1], narrow.model.encode([chunks[1:]])[0][0]
    )
    with pytest.raises(UsageError, match="64 to 256"):
        load_sentence_encoder(SMALL, window=1000)


def test_only_trained_sizes_are_given():
    full = load_sentence_encoder(LARGE).encode_queries(["rent"])
    cut = load_sentence_encoder(LARGE, dimensions=1024).encode_queries(["rent"])
    assert full.shape == (1, 2048) and np.array_equal(cut, full[:, :1024])
    with pytest.raises(UsageError, match="1024 or 2048"):
        load_sentence_encoder(LARGE, dimensions=512)


def test_code_runs_only_at_a_pinned_revision_or_when_asked(hub):
    for model, options in [
        (hub / "v1", {}),
        (SMALL, {"revision": "main"}),
        ("perplexity-ai/pplx-embed-context-v1-0.6b", {}),
    ]:
        with pytest.raises(ModelError, match="trust_remote_code"):
            load_sentence_encoder(model, **options)


def test_the_small_model_queries_the_large_ones_index_but_the_preview_does_not(tmp_path, leases):
    options = {"preset": "perplexity", "sentence_model": LARGE, "dimensions": 1024}
    with Index(tmp_path / "index", **options) as index:
        index.add(leases / "lease-03.md")
        expected = index.search("monthly rent", mode="dense")
    with Index(tmp_path / "index", query_sentence_model=SMALL) as index:
        assert index.search("monthly rent", mode="dense")[0].text == expected[0].text
    with (
        pytest.raises(ModelError),
        Index(tmp_path / "index", query_sentence_model=PREVIEW) as index,
    ):
        index.search("monthly rent", mode="dense")


def test_pages_are_read_as_bands():
    pages = load_page_encoder(SMALL)
    images = [Image.new("RGB", (40, 400), "red"), Image.new("RGBA", (40, 64), "blue")]
    red, blue = pages.encode_images(images)
    [query] = pages.encode_queries(["blue"])
    assert (red.shape, blue.shape) == ((8, 1024), (2, 1024))
    assert quantize(blue).cosines(query).max() > quantize(red).cosines(query).max()
