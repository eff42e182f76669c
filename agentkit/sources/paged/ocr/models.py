"""RapidOCR's two models: one finds lines of text, and the other reads a line."""

import os
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from agentkit.errors import SourceError, UsageError
from agentkit.machine import openvino_core, thread_count

Pixels = NDArray[np.uint8]

_LOCK = threading.Lock()
# The models are made for lines 48 pixels high. The bundled one reads as well at 32, in half the
# time, if they stay as wide as at 40: it names one character at most for every 8 pixels.
_FULL_HEIGHT, _LOW_HEIGHT, _LOW_STRETCH, _STEP = 48, 32, 1.25, 8
# Lines are read side by side in strips of a few widths, since each new width is compiled for.
_STRIP, _STRIP_UNIT, _BETWEEN = 1536, 256, 24
# Scripts that the bundled model lacks. RapidOCR downloads a model for each on first use.
_SCRIPTS = {
    "arabic": ("ar", "fa", "ur"),
    "cyrillic": ("bg", "kk", "mk", "mn", "sr"),
    "devanagari": ("hi", "mr", "ne"),
    "eslav": ("be", "ru", "uk"),
    "korean": ("ko",),
    "el": (),
    "ta": (),
    "te": (),
    "th": (),
}
_RAPIDOCR_NAMES = {"zh": "ch", "ja": "japan"}


class RecognizedText(NamedTuple):
    text: str
    # The middle of each character, as a share of the line's length.
    places: list[float]
    confidence: float


class _Models(NamedTuple):
    finder: Any
    reader: Any
    characters: list[str]
    height: int
    stretch: float


def check_language(language: object) -> None:
    """Refuses a language that no model reads, without loading or fetching one."""
    from rapidocr.utils.model_resolver import list_supported_langs
    from rapidocr.utils.typings import ModelType, OCRVersion, TaskType

    known = {*list_supported_langs(TaskType.REC, OCRVersion.PPOCRV6, ModelType.SMALL)}
    known.update(_RAPIDOCR_NAMES, _SCRIPTS, *_SCRIPTS.values())
    if not isinstance(language, str) or language.strip().lower() not in known:
        raise UsageError(
            f"There is no `ocr_language` {language!r}. Choose from {', '.join(sorted(known))}."
        )


def find_lines(pixels: Pixels, language: str | None) -> NDArray[np.float32]:
    """The four corners of each line, clockwise from the top left. The sides are multiples of 32."""
    import cv2

    # RapidOCR's own call would spend as long again on scaling the pixels in double precision.
    scaled = cv2.dnn.blobFromImage(pixels, 1 / 127.5, mean=(127.5,) * 3)
    with _LOCK:
        finder = _models(_name(language)).finder
        boxes, _ = finder.postprocess_op(finder.session(scaled), pixels.shape[:2])
    return np.array(boxes, np.float32).reshape(-1, 4, 2)


def read_lines(lines: Sequence[Pixels], language: str | None) -> list[RecognizedText]:
    """Reads the pictures of level lines."""
    import cv2

    readings = {}
    with _LOCK:
        models = _models(_name(language))
        scale = models.height * models.stretch
        widths = [max(round(line.shape[1] / line.shape[0] * scale), _STEP) for line in lines]
        for starts, length in _strips(widths):
            strip = np.zeros((1, 3, models.height, _round_up(length, _STRIP_UNIT)), np.float32)
            for index, start in starts.items():
                line = cv2.resize(lines[index], (widths[index], models.height))
                strip[0, :, :, start : start + widths[index]] = line.transpose(2, 0, 1) / 127.5 - 1
            [chances] = models.reader.infer([strip], share_outputs=True)[0]
            for index, start in starts.items():
                steps = chances[start // _STEP : (start + widths[index]) // _STEP + 1]
                readings[index] = _decode(steps, models.characters, widths[index])
    return [readings[index] for index in range(len(lines))]


def _strips(widths: list[int]) -> list[tuple[dict[int, int], int]]:
    """For each strip, where its lines start, and its length."""
    starts: list[dict[int, int]] = []
    lengths: list[int] = []
    for index in sorted(range(len(widths)), key=lambda index: -widths[index]):
        room = _round_up(widths[index] + _BETWEEN, _STEP)
        free = (max(_STRIP, _round_up(used, _STRIP_UNIT)) - used for used in lengths)
        at = next((at for at, left in enumerate(free) if room <= left), len(lengths))
        if at == len(lengths):
            starts.append({})
            lengths.append(0)
        starts[at][index] = lengths[at]
        lengths[at] += room
    return list(zip(starts, lengths, strict=True))


def _round_up(length: int, unit: int) -> int:
    return -(-length // unit) * unit


def _decode(chances: NDArray[np.float32], characters: list[str], width: int) -> RecognizedText:
    """Each step along a line names a character, repeats the last, or is 0 for none."""
    best = chances.argmax(axis=1)
    steps = np.flatnonzero((best > 0) & (np.diff(best, prepend=0) != 0))
    if not len(steps):
        return RecognizedText("", [], 0.0)
    letters = [characters[code] for code in best[steps]]
    middles = np.repeat((steps + 0.5) * _STEP / width, list(map(len, letters)))
    return RecognizedText(
        "".join(letters), middles.tolist(), float(chances[steps, best[steps]].mean())
    )


def _name(language: str | None) -> str:
    return (language or "ch").strip().lower()


@cache
def _models(language: str) -> _Models:
    core = openvino_core()
    from rapidocr import EngineType, ModelType, OCRVersion, RapidOCR

    threads = min(thread_count(), os.cpu_count() or 1)
    settings: dict[str, object] = {
        "Global.log_level": "critical",
        "Global.use_cls": False,
        "EngineConfig.openvino.inference_num_threads": threads,
        # Two processes would pin themselves to the same cores.
        "EngineConfig.openvino.enable_cpu_pinning": False,
        "Det.engine_type": EngineType.OPENVINO,
        "Rec.engine_type": EngineType.OPENVINO,
        "Rec.lang_type": _RAPIDOCR_NAMES.get(language, language),
    }
    script = next((name for name, codes in _SCRIPTS.items() if language in (name, *codes)), None)
    if script:
        settings["Rec.lang_type"] = script
        settings["Rec.ocr_version"] = OCRVersion.PPOCRV5
        settings["Rec.model_type"] = ModelType.MOBILE
    try:
        engine: Any = RapidOCR(params=settings)
        # Models load on first use, so a wrong language or failed download shows here.
        for finds in (False, True):
            engine(Image.new("RGB", (64, 32)), use_det=finds)
    except Exception as error:
        raise SourceError(f"no OCR model for `ocr_language` {language!r}: {error}") from error
    loaded, characters = engine.text_rec.session, engine.text_rec.postprocess_op.character
    if script:
        return _Models(engine.text_det, loaded.session, characters, _FULL_HEIGHT, 1.0)
    options = {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
    reader = core.compile_model(_lowered(loaded.model), "CPU", options).create_infer_request()
    return _Models(engine.text_det, reader, characters, _LOW_HEIGHT, _LOW_STRETCH)


def _lowered(model: Any) -> Any:
    """The reader for low lines, which leave two rows of features to pool in place of three."""
    from openvino import opset14, utils

    [pool] = (node for node in model.get_ordered_ops() if node.get_type_name() == "AvgPool")
    lower = opset14.avg_pool(pool.input_value(0), [2, 2], [0, 0], [0, 0], [2, 2], True)
    utils.replace_node(pool, lower)
    model.reshape([1, 3, _LOW_HEIGHT, -1])
    return model
