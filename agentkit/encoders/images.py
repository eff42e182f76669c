"""SigLIP and CLIP: one vector for a picture, and one in the same space for a description."""

import threading
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from agentkit.encoders.device import choose_device, wants_accelerator
from agentkit.encoders.loading import (
    load_tokenizer,
    load_transformer,
    locate,
    model_error,
    read_settings,
)
from agentkit.encoders.protocol import ModelIdentity
from agentkit.encoders.runtime.converter import full_config, is_convertible, load_converted
from agentkit.scoring.maxsim import Vectors
from agentkit.scoring.quantization import unit

if TYPE_CHECKING:
    from PIL.Image import Image
    from tokenizers import Tokenizer

MODEL_TYPES = ("siglip", "clip")
Tower = Literal["image", "text"]
_CPU_BATCH, _ACCELERATOR_BATCH = 4, 64


class ImageTextEncoder:
    """Encodes pictures and texts for comparison by cosine. Threads may share one.

    The model is downloaded here if need be. Each of its two towers is loaded on first use.

    Args:
        name: A SigLIP or CLIP model on Hugging Face, or a folder that holds one.
        revision: Its commit or branch.
        device: Where it runs. By default a GPU if there is one.

    Raises:
        ModelError: It cannot be downloaded, or is of another kind.
    """

    def __init__(self, name: str, revision: str | None = None, device: str | None = None) -> None:
        self._folder, revision = locate(name, revision)
        if read_settings(name, self._folder, "config.json").get("model_type") not in MODEL_TYPES:
            raise model_error(name, "it is not a SigLIP or CLIP model")
        self._config = config = full_config(name, self._folder, revision)
        self._device, self._on_accelerator = device, wants_accelerator(device)
        self._towers: dict[Tower, Callable[[NDArray[Any]], Vectors]] = {}
        self._loading = threading.Lock()
        is_clip = config["model_type"] == "clip"
        width = config["projection_dim"] if is_clip else config["vision_config"]["hidden_size"]
        self.identity = ModelIdentity(
            name=name, revision=revision, space=f"images:{revision}", width=width
        )

    def encode_images(self, images: Sequence["Image"]) -> Vectors:
        """A unit vector for each PIL image, as float32 [images, width]."""
        return self._encode("image", images, self._pixels)

    def encode_texts(self, texts: Sequence[str]) -> Vectors:
        """A unit vector for each text, as float32 [texts, width]. It reads about 50 words."""
        return self._encode("text", texts, self._tokens)

    def _encode(self, tower: Tower, items: Sequence[Any], prepare: Callable[..., Any]) -> Vectors:
        vectors = np.empty((len(items), self.identity.width), np.float32)
        size = _ACCELERATOR_BATCH if self._on_accelerator else _CPU_BATCH
        for start in range(0, len(items), size):
            with self._loading:
                if tower not in self._towers:
                    self._towers[tower] = self._load(tower)
            batch = np.stack([prepare(item) for item in items[start : start + size]])
            vectors[start : start + size] = unit(self._towers[tower](batch))
        return vectors

    def _pixels(self, image: "Image") -> Vectors:
        """What the model's image processor gives, without importing torch."""
        from PIL import Image, ImageOps

        settings, side = self._image_settings, self._config["vision_config"]["image_size"]
        if image.has_transparency_data:
            paper = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(paper, image.convert("RGBA"))
        resize = ImageOps.fit if settings.get("do_center_crop") else Image.Image.resize
        square = resize(image.convert("RGB"), (side, side), settings.get("resample", 3))
        values = (np.asarray(square) / 255 - settings["image_mean"]) / settings["image_std"]
        return np.asarray(values.transpose(2, 0, 1), np.float32)

    def _tokens(self, text: str) -> NDArray[np.int64]:
        # Both families were trained in lower case. Tokenizers refuse a lone surrogate.
        clean = text.lower().encode(errors="replace").decode()
        return np.array(self._tokenizer.encode(clean).ids, np.int64)

    @cached_property
    def _image_settings(self) -> dict[str, Any]:
        name = self.identity.name
        nested = read_settings(name, self._folder, "processor_config.json").get("image_processor")
        settings = nested or read_settings(name, self._folder, "preprocessor_config.json")
        if not {"image_mean", "image_std"} <= set(settings):
            raise model_error(name, "it has no settings for its image processor")
        return settings

    @cached_property
    def _tokenizer(self) -> "Tokenizer":
        """It pads to the full length, since SigLIP takes a text's vector from the last position."""
        name, text = self.identity.name, self._config["text_config"]
        tokenizer = load_tokenizer(name, self._folder)
        padding = read_settings(name, self._folder, "tokenizer_config.json").get("pad_token")
        pad_id = tokenizer.token_to_id(padding) if isinstance(padding, str) else None
        length = text["max_position_embeddings"]
        tokenizer.enable_truncation(length)
        tokenizer.enable_padding(length=length, pad_id=pad_id or 0)
        return tokenizer

    def _load(self, tower: Tower) -> Callable[[NDArray[Any]], Vectors]:
        load = cache(lambda: self._load_model("cpu", "float32"))

        def convert(part: Tower) -> Callable[[NDArray[Any]], Vectors] | None:
            return load_converted(
                [self.identity.revision, part, self._config],
                load,
                partial(_features, part),
                lambda: [self._example(part, 2), self._example(part, 3)],
            )

        converts = not self._on_accelerator and is_convertible(self._folder, self._config)
        converted = convert(tower) if converts else None
        if tower == "image" and load.cache_info().currsize:
            # While torch is loaded, so that no search has to wait for it.
            convert("text")
        return converted or partial(self._run_on_torch, tower, self._torch_model)

    @cached_property
    def _torch_model(self) -> Any:
        return self._load_model(self._device, None)

    def _load_model(self, device: str | None, dtype: str | None) -> Any:
        from transformers import AutoModel

        place = choose_device(device)
        return load_transformer(AutoModel, self.identity.name, self._folder, place, dtype=dtype)

    @staticmethod
    def _run_on_torch(tower: Tower, model: Any, batch: NDArray[Any]) -> Any:
        import torch

        with torch.inference_mode():
            inputs = torch.from_numpy(batch).to(model.device)
            return _features(tower, model, inputs).float().cpu().numpy()

    def _example(self, tower: Tower, count: int) -> list[NDArray[Any]]:
        if tower == "text":
            return [np.stack([self._tokens("a dog " * (count + row)) for row in range(count)])]
        side = self._config["vision_config"]["image_size"]
        return [np.random.default_rng(0).random((count, 3, side, side), np.float32)]


def _features(tower: Tower, model: Any, inputs: Any) -> Any:
    encode = model.get_image_features if tower == "image" else model.get_text_features
    return encode(inputs).pooler_output
