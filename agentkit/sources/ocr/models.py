"""RapidOCR's two models: one finds lines of text, and the other reads a line."""

import os
import threading
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from agentkit.errors import SourceError, UsageError

# ONNX Runtime reports on its use unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

Pixels = NDArray[np.uint8]

_MAX_THREADS = 4
_LOCK = threading.Lock()
# In pixels: the height at which a line is read, and the blank that follows it.
_LINE_HEIGHT, _PADDING = 48, 16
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


class Reading(NamedTuple):
    text: str
    # The middle of each character, as a share of the line's length.
    places: list[float]
    confidence: float
    # That of the least certain character.
    lowest: float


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
    with _LOCK:
        found = _engine(_name(language)).text_det(pixels)
    return np.array([] if found.boxes is None else found.boxes, np.float32).reshape(-1, 4, 2)


def read_line(pixels: Pixels, language: str | None, squeeze: float = 1.0) -> Reading:
    """Reads one level line, narrowed to `squeeze` of its width. The time goes by the width."""
    import cv2

    width = max(round(pixels.shape[1] / pixels.shape[0] * _LINE_HEIGHT * squeeze), 8)
    line = np.zeros((1, 3, _LINE_HEIGHT, -(-(width + _PADDING) // 8) * 8), np.float32)
    line[0, :, :, :width] = cv2.resize(pixels, (width, _LINE_HEIGHT)).transpose(2, 0, 1) / 127.5 - 1
    with _LOCK:
        reader = _engine(_name(language)).text_rec
        [chances] = reader.session(line)
    # Each step along the line names a character, repeats the last, or is 0 for none.
    best = chances.argmax(axis=1)
    steps = np.flatnonzero((best > 0) & (np.diff(best, prepend=0) != 0))
    if not len(steps):
        return Reading("", [], 0.0, 0.0)
    letters = [reader.postprocess_op.character[code] for code in best[steps]]
    middles = np.repeat((steps + 0.5) * line.shape[3] / len(best) / width, list(map(len, letters)))
    sure = chances[steps, best[steps]]
    return Reading("".join(letters), middles.tolist(), float(sure.mean()), float(sure.min()))


def _name(language: str | None) -> str:
    return (language or "ch").strip().lower()


@cache
def _engine(language: str) -> Any:
    from rapidocr import ModelType, OCRVersion, RapidOCR

    wanted = os.environ.get("OMP_NUM_THREADS", "")
    threads = int(wanted) if wanted.isdigit() else min(os.cpu_count() or 1, _MAX_THREADS)
    settings: dict[str, object] = {
        "Global.log_level": "critical",
        "Global.use_cls": False,
        "EngineConfig.onnxruntime.enable_cpu_mem_arena": True,
        "EngineConfig.onnxruntime.intra_op_num_threads": threads,
        "EngineConfig.onnxruntime.inter_op_num_threads": 1,
        # Pages come at the size that suits them.
        "Det.limit_type": "max",
        "Det.limit_side_len": 10_000,
        "Rec.lang_type": _RAPIDOCR_NAMES.get(language, language),
    }
    for script, codes in _SCRIPTS.items():
        if language in (script, *codes):
            settings["Rec.lang_type"] = script
            settings["Rec.ocr_version"] = OCRVersion.PPOCRV5
            settings["Rec.model_type"] = ModelType.MOBILE
    try:
        engine: Any = RapidOCR(params=settings)
        # Models load on first use, so a wrong language or failed download shows here.
        engine(Image.new("RGB", (64, 32)), use_det=False)
        engine(Image.new("RGB", (64, 32)), use_det=True)
    except Exception as error:
        raise SourceError(f"no OCR model for `ocr_language` {language!r}: {error}") from error
    return engine
