import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from agentkit import Index, highlight
from agentkit.encoders import images
from agentkit.encoders.images import ImageTextEncoder
from agentkit.errors import ModelError
from tests.support import tiny_siglip, tiny_text
from tests.support.qdrant_server import serving

COLOURS = tiny_siglip.COLOURS
TEXTS = [f"a {colour} picture" for colour in COLOURS]


@pytest.fixture(scope="module")
def siglip(tmp_path_factory):
    return tiny_siglip.build(tmp_path_factory.mktemp("siglip"))


@pytest.mark.parametrize(("kind", "converts"), [("siglip", True), ("clip", True), ("clip", False)])
def test_vectors_are_those_of_transformers(tmp_path, monkeypatch, kind, converts):
    folder = tiny_siglip.build(tmp_path, kind)
    monkeypatch.setattr(images, "is_convertible", lambda *_: converts)
    pictures = [Image.new("RGB", (96, 48), colour) for colour in COLOURS]
    for picture in pictures:
        picture.paste("grey", (0, 0, 12, 48))
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    with torch.inference_mode():
        expected = transformers.AutoModel.from_pretrained(folder)(
            tokenizer(TEXTS, padding="max_length", max_length=16, return_tensors="pt").input_ids,
            **transformers.AutoImageProcessor.from_pretrained(folder)(
                pictures, return_tensors="pt"
            ),
        )
    encoder = ImageTextEncoder(str(folder), device="cpu")
    seen, read = encoder.encode_images(pictures), encoder.encode_texts(TEXTS)
    np.testing.assert_allclose(seen, expected.image_embeds, atol=0.02)
    np.testing.assert_allclose(read, expected.text_embeds, atol=0.02)
    assert (read @ seen.T).argmax(axis=1).tolist() == list(range(len(COLOURS)))
    assert encoder.encode_images([]).shape == (0, encoder.identity.width)


def test_a_transparent_background_is_white_and_a_long_text_is_cut(siglip):
    encoder = ImageTextEncoder(str(siglip), device="cpu")
    clear, white = encoder.encode_images([Image.new("RGBA", (9, 9)), Image.new("L", (9, 9), 255)])
    assert clear @ white > 0.999
    assert np.isfinite(encoder.encode_texts(["", "RED \ud800 " * 99])).all()


def test_after_a_picture_was_encoded_a_query_needs_no_torch(siglip):
    ImageTextEncoder(str(siglip), device="cpu").encode_images([Image.new("RGB", (9, 9))])
    program = f"""
import sys
from agentkit.encoders.images import ImageTextEncoder
ImageTextEncoder({str(siglip)!r}, device="cpu").encode_texts(["red"])
print({{"torch", "transformers", "openvino_telemetry"}} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "set()\n", done.stderr
    assert "openvino_telemetry" not in sys.modules


@pytest.fixture(params=["folder", "qdrant"])
def store(request, tmp_path):
    if request.param == "folder":
        yield {"path": tmp_path / "index"}
    else:
        with serving() as server:
            yield {"qdrant_url": server.url}


def test_a_page_is_found_by_one_tile_and_the_heat_map_shows_which(siglip, store, tmp_path):
    pages = [Image.new("RGB", (400, 600), "white") for _ in range(3)]
    for page, colour in zip(pages, ("red", "blue", "green"), strict=True):
        page.paste(colour, (200, 400, 400, 600))
    (docs := tmp_path / "docs").mkdir()
    pages[0].save(docs / "album.pdf", save_all=True, append_images=pages[1:])
    (docs / "notes.txt").write_text("a blue picture")
    index = Index(**store, preset="keyword", page_model=str(siglip))
    index.add(docs, pages=True, pictures=False)
    assert "notes.txt" in [hit.document for hit in index.search_pages("a blue picture")]
    best = index.search_pages("a blue picture", mode="dense")[0]
    assert (best.document, best.page) == ("album.pdf", 2)
    shown = highlight(index, best, "a blue picture").resize((2, 3), Image.Resampling.NEAREST)
    assert shown.getpixel((0, 0))[2] > 230
    assert shown.getpixel((1, 2))[0] > 120


def test_another_kind_of_model_is_refused(tmp_path):
    with pytest.raises(ModelError, match="not a SigLIP or CLIP"):
        ImageTextEncoder(str(tiny_text.encoder(tmp_path)))
