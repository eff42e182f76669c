"""From PDF to pixels to ranking to heat map, on a tiny model fitted to coloured discs."""

import json

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from agentkit import Index, highlight
from agentkit.encoders.pages import load_page_encoder
from agentkit.errors import ModelError
from tests.support import tiny_visual
from tests.support.drawn_pages import SIZE, write_shapes

COLOURS = ["red", "green", "blue"]
PAGES = [("blue", (80, 90)), ("red", (220, 90)), ("green", (150, 300))]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """Each colour's name learns to match the patches of that colour, and no others."""
    folder = tiny_visual.build(tmp_path_factory.mktemp("fitted"))
    model = load_page_encoder(folder, device="cpu", trainable=True).model.float()
    random = np.random.default_rng(0)
    optimiser = torch.optim.Adam(model.parameters(), lr=5e-3)
    patch = model.tokenizer.convert_tokens_to_ids("<|image_pad|>")

    def forward(inputs, task):
        return model(model.preprocess(inputs, prompt=model.prompts[task], task=task), task=task)

    for _ in range(30):
        images, covered = [], torch.zeros(3, 9, 6, 3)
        for number, colour in enumerate(COLOURS):
            images.append(Image.new("RGB", (192, 288), "white"))
            x, y = random.integers(5), random.integers(8)
            ImageDraw.Draw(images[-1]).ellipse((32 * x, 32 * y, 32 * x + 63, 32 * y + 63), colour)
            covered[number, y : y + 2, x : x + 2, number] = 1
        pages, asked = forward(images, "document"), forward(COLOURS, "query")
        patches = pages["token_embeddings"][pages["input_ids"] == patch]
        mask = asked["attention_mask"][..., None]
        cosines = patches @ ((asked["token_embeddings"] * mask).sum(1) / mask.sum(1)).T
        target = covered.flatten(0, 2)
        optimiser.zero_grad()
        ((cosines - target).square() * (1 + 10 * target)).mean().backward()
        optimiser.step()
    model.save(str(tmp_path_factory.getbasetemp() / "discs"), create_model_card=False)
    return tmp_path_factory.getbasetemp() / "discs"


@pytest.fixture(scope="module")
def index(fitted, tmp_path_factory):
    folder = tmp_path_factory.mktemp("visual")
    with Index(folder / "index", preset="keyword", page_model=fitted) as index:
        assert not index.add(write_shapes(folder / "discs.pdf", PAGES)).failed
        yield index


def first_pages(index, mode):
    return [index.search_pages(colour, k=1, mode=mode)[0].page for colour in COLOURS]


@pytest.mark.parametrize("mode", ["dense", "hybrid"])
def test_pixels_decide_the_ranking(index, mode):
    assert len({hit.text for hit in index.search_pages("red", k=3, mode=mode)}) == 1
    assert first_pages(index, mode) == [2, 3, 1]


def test_the_heat_map_lies_on_the_disc(index, tmp_path):
    [hit] = index.search_pages("green", k=1)
    highlight(index, hit, "green").save(tmp_path / "heat.png")
    shaded, plain = Image.open(tmp_path / "heat.png"), index.page_image(hit.document, hit.page)
    change = np.abs(np.asarray(shaded, float) - np.asarray(plain, float)).sum(axis=2)
    rows, columns = np.nonzero(change > change.max() / 2)
    centre = np.array([columns.mean(), rows.mean()]) * SIZE[0] / plain.width
    assert centre == pytest.approx(PAGES[2][1], abs=25)
    assert len(rows) < change.size / 5


def test_another_model_queries_only_if_it_shares_the_space(index, fitted, tmp_path):
    student = tmp_path / "student"
    model = load_page_encoder(fitted, trainable=True).model.half()
    model.save(str(student), create_model_card=False)
    refused = pytest.raises(ModelError, match="does not share a vector space")
    with Index(index.path, query_page_model=student) as other, refused:
        other.search_pages("red")
    space = {"format": 1, "space": index.page_encoder.identity.space}
    (student / "agentkit.json").write_text(json.dumps(space))
    with Index(index.path, query_page_model=student) as other:
        assert first_pages(other, "dense") == [2, 3, 1]
