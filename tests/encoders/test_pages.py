import json
import os
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont
from safetensors.torch import load_file, save_file

from agentkit.encoders.pages import encode_pages, load_page_encoder
from agentkit.encoders.pages.streaming import pool
from agentkit.encoders.protocol import ModelIdentity
from agentkit.errors import ModelError
from agentkit.sources import read_file
from tests.support import tiny_visual
from tests.support.drawn_pages import write_pdf
from tests.support.maxsim import plain_maxsim, random_pages, unit

COLBERT = "colbert-ir/colbertv2.0"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
RENT = "The tenant pays $4,200 on the first of each month."
VOLCANO = "Basalt forms when lava cools quickly at the surface."


@pytest.fixture(scope="module")
def colbert():
    return load_page_encoder(COLBERT)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_visual.build(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def tiny(folder):
    return load_page_encoder(folder)


def test_colbert_ranks_a_known_pair_first(colbert):
    rent, volcano = colbert.encode_texts([RENT, VOLCANO])
    asked, other = colbert.encode_queries(["How much is the rent?", "origin of volcanic rock"])
    assert plain_maxsim(asked, rent) > plain_maxsim(asked, volcano) + 5
    assert plain_maxsim(other, volcano) > plain_maxsim(other, rent) + 5


def test_int8_layers_agree_with_the_unchanged_model(colbert):
    [fast], [plain] = (
        encoder.encode_texts([RENT])
        for encoder in (colbert, load_page_encoder(COLBERT, trainable=True))
    )
    assert (unit(fast) * unit(plain)).sum(axis=1).mean() > 0.99


def test_the_end_of_a_long_page_and_of_a_long_query_count(colbert):
    filler = "The committee met again and adjourned without a vote. " * 55
    plain, ending = colbert.encode_texts([filler, filler + VOLCANO])
    asked, longer = colbert.encode_queries(["basalt lava", "please " * 40 + "basalt lava"])
    assert len(ending) > 512
    assert plain_maxsim(asked, ending) > plain_maxsim(asked, plain) + 5
    assert len(longer) > 42


def test_token_vectors_know_their_place_in_every_window(colbert):
    text = "Nothing happened, again. " * 40 + RENT
    vectors, starts = colbert.encode_tokens(text)
    best = (colbert.encode_queries(["tenant"])[0][2] @ vectors.T).argmax()
    assert text[starts[best] :].startswith("tenant")


def test_batching_adds_no_padding_and_changes_no_score(colbert):
    [alone], (batched, _) = colbert.encode_texts([RENT]), colbert.encode_texts([RENT, VOLCANO * 9])
    [query] = colbert.encode_queries(["rent"])
    assert alone.shape == batched.shape
    assert plain_maxsim(query, alone) == pytest.approx(plain_maxsim(query, batched), rel=0.01)


@given(st.text(alphabet="ab é中\n😀", max_size=900).filter(str.strip))
def test_windows_hold_the_whole_text_and_each_fits(tiny, text):
    windows = [window for window, _ in tiny.windows(text)]
    assert "".join(windows) == text
    assert max(len(window.encode()) for window in windows) < 256


def test_a_blank_page_has_no_vectors(tiny):
    assert [len(rows) for rows in tiny.encode_texts(["", " \n", "a"])] == [0, 0, 2]


def test_a_query_that_names_an_image_is_read_as_text(tiny, tmp_path):
    path = tmp_path / "a.png"
    [before] = tiny.encode_queries([str(path)])
    Image.new("RGB", (64, 64)).save(path)
    np.testing.assert_array_equal(tiny.encode_queries([str(path)])[0], before)


def test_markers_and_lone_surrogates_in_a_text_are_only_text(tiny):
    [rows] = tiny.encode_texts(["<|image_pad|>\udcff"])
    assert len(rows) > 10


def test_a_dense_checkpoint_is_refused_unless_its_token_states_are_asked_for():
    with pytest.raises(ModelError, match=r"random projection.*words:"):
        load_page_encoder(MINILM)
    first, second = (load_page_encoder(f"tokens:{MINILM}") for _ in range(2))
    [rent] = first.encode_texts([RENT])
    assert rent.shape[1] == first.identity.width == 384
    np.testing.assert_array_equal(rent, second.encode_texts([RENT])[0])


def test_missing_weights_are_an_error(folder, tmp_path):
    damaged = shutil.copytree(folder, tmp_path / "damaged")
    weights = load_file(damaged / "model.safetensors")
    del weights[next(key for key in weights if "mlp.up_proj" in key)]
    save_file(weights, tmp_path / "fewer", metadata={"format": "pt"})
    (tmp_path / "fewer").replace(damaged / "model.safetensors")
    with pytest.raises(ModelError, match=r"missing.*up_proj"):
        load_page_encoder(damaged)


@pytest.mark.parametrize("bare", [True, False])
def test_an_adapter_is_applied_to_its_base_which_is_downloaded(
    folder, tiny, tmp_path, monkeypatch, bare
):
    from peft import LoraConfig

    snapshot = tmp_path / "hub" / "models--made--base" / "snapshots" / ("c" * 40)

    def download(name, **options):
        (snapshot.parents[1] / "refs").mkdir(parents=True)
        (snapshot.parents[1] / "refs" / "main").write_text(snapshot.name)
        return shutil.copytree(folder, snapshot)

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    tuned, adapter = load_page_encoder(folder), tmp_path / "adapter"
    tuned.model.add_adapter(LoraConfig(r=2, target_modules=["up_proj"], init_lora_weights=False))
    if bare:
        tuned.model.transformers_model.save_pretrained(adapter)
    else:
        tuned.model.save(str(adapter), create_model_card=False)
    settings = json.loads((file := adapter / "adapter_config.json").read_text())
    file.write_text(json.dumps(settings | {"base_model_name_or_path": "made/base"}))
    [found], [expected], [unchanged] = (
        each.encode_texts([RENT]) for each in (load_page_encoder(adapter), tuned, tiny)
    )
    np.testing.assert_allclose(found, expected, atol=0.01)
    assert not np.allclose(found, unchanged, atol=0.02)
    weights = load_file(adapter / "adapter_model.safetensors")
    save_file(dict(list(weights.items())[1:]), tmp_path / "fewer")
    (tmp_path / "fewer").replace(adapter / "adapter_model.safetensors")
    with pytest.raises(ModelError, match=r"missing.*lora"):
        load_page_encoder(adapter)


def test_spaces_follow_the_weights_the_family_or_the_teacher(folder, tiny, tmp_path):
    def space(name, seed):
        return load_page_encoder(tiny_visual.build(tmp_path / name, seed)).identity.space

    assert space("other", 1) != tiny.identity.space
    assert space("pplx-embed-v2-late-0.6b", 1) == space("pplx-embed-v2-late-9b", 2)
    (tmp_path / "other" / "agentkit.json").write_text(json.dumps({"space": tiny.identity.space}))
    assert load_page_encoder(tmp_path / "other").identity.space == tiny.identity.space


def test_a_loaded_model_is_adopted_and_other_objects_are_refused(tiny):
    adopted = load_page_encoder(tiny.model)
    np.testing.assert_array_equal(adopted.encode_texts(["a"])[0], tiny.encode_texts(["a"])[0])
    with pytest.raises(ModelError, match="not a dict"):
        load_page_encoder({})


class Strips:
    """A sentence encoder whose image bands are their mean colours."""

    identity = ModelIdentity(name="strips", revision="1", space="colours", width=3)

    def __init__(self):
        self.images = 0

    def encode_documents(self, documents):
        return [np.ones((len(chunks), 3), np.float32) for chunks in documents]

    def encode_queries(self, queries):
        return np.ones((len(queries), 3), np.float32)

    def encode_images(self, images):
        self.images += len(images)
        return [np.asarray(image.resize((1, 8)), np.float32)[:, 0] for image in images]


def test_pages_are_rendered_and_encoded_a_few_at_a_time(tmp_path):
    path = write_pdf(tmp_path / "long.pdf", [[f"Page {n}. " + RENT * 2] for n in range(11)])
    strips, parsed = Strips(), read_file(path)
    batches = encode_pages(load_page_encoder(strips), parsed, path=path, first=1)
    assert next(batches).lengths.tolist() == [8] * 4
    assert strips.images == 4
    assert sum(map(len, batches)) == 6


def test_bands_read_text_where_there_is_no_image():
    bands = load_page_encoder(Strips())
    assert [len(rows) for rows in bands.encode_texts(["", "word " * 250])] == [0, 3]
    assert bands.encode_queries(["q"])[0].shape == (1, 3)


def test_vectors_that_are_not_numbers_are_refused(tmp_path):
    broken = Strips()
    broken.encode_documents = lambda documents: [np.full((1, 3), np.nan, np.float32)]
    parsed = read_file(write_pdf(tmp_path / "a.pdf", [[RENT]]))
    with pytest.raises(ModelError, match="NaN"):
        list(encode_pages(load_page_encoder(broken), parsed))


def test_pooling_merges_like_vectors_and_keeps_scores():
    words, noise, query = random_pages([20, 60, 5])
    page = np.repeat(words, 3, axis=0) + 0.01 * noise
    assert len(pool(page, 3)) == 20
    assert plain_maxsim(query, pool(page, 3)) == pytest.approx(plain_maxsim(query, page), abs=0.02)


@pytest.mark.skipif(
    "AGENTKIT_VISUAL_MODEL" not in os.environ,
    reason="set AGENTKIT_VISUAL_MODEL, say to perplexity-ai/pplx-embed-v2-late-0.6b",
)
def test_real_visual_weights_read_a_page_image():
    encoder = load_page_encoder(os.environ["AGENTKIT_VISUAL_MODEL"])
    images = [Image.new("RGB", (900, 300), "white") for _ in range(2)]
    for image, text in zip(images, (RENT, VOLCANO), strict=True):
        ImageDraw.Draw(image).text((30, 120), text, "black", ImageFont.load_default(30))
    rent, volcano = encoder.encode_images(images)
    asked, other = encoder.encode_queries(["How much is the rent?", "origin of volcanic rock"])
    assert plain_maxsim(asked, rent) > plain_maxsim(asked, volcano)
    assert plain_maxsim(other, volcano) > plain_maxsim(other, rent)
