"""Finds a model's files, and refuses a checkpoint with missing weights."""

import hashlib
import json
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

from agentkit.encoders.device import choose_dtype
from agentkit.encoders.presets import PRESETS
from agentkit.errors import ModelError

if TYPE_CHECKING:
    import torch
    from tokenizers import Tokenizer

# Opens the name of a model that was given already loaded.
OBJECT_PREFIX = "object:"
# Opens the name of a hosted model. Two letters at least, since one is a Windows drive.
PROVIDER = re.compile(r"[a-z]{2,}:")

_SUPPORT_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.py", "*.metadata"]
# The weights of other runtimes, which many repositories also hold.
_OTHER_RUNTIMES = ["onnx/*", "openvino/*"]
_WEIGHTS = ("*.safetensors", "*pytorch_model*.bin", "adapter_model.bin")
_ANNOUNCED_BYTES = 200_000_000

logger = logging.getLogger("agentkit")


def model_error(name: str, cause: object) -> ModelError:
    """The error for a model that cannot be loaded, with the remedies."""
    reason = " ".join(str(cause).split())[:300].rstrip(".")
    return ModelError(
        f"Cannot load the model {name}: {reason}. Check the name and the connection, name a folder "
        f"that holds it, or choose another preset ({', '.join(PRESETS)}); keyword needs no model."
    )


def locate(name: str, revision: str | None = None) -> tuple[Path, str]:
    """The folder and revision of a model. The hub is asked only for what the cache lacks."""
    if Path(name).expanduser().is_dir():
        folder = Path(name).expanduser()
        return folder, _fingerprint(folder)
    from huggingface_hub.constants import HF_HUB_CACHE

    # The client's last answer is kept, since importing it would add a third to a search's time.
    key = hashlib.sha256(ascii([HF_HUB_CACHE, name, revision]).encode()).hexdigest()
    record = cache_folder() / f"{key[:32]}.json"
    with suppress(OSError, ValueError):
        folder, *files = map(Path, json.loads(record.read_bytes()))
        if all(map(Path.exists, files)):
            return folder, folder.name
    found = _snapshot(name, revision, offline=True) or _snapshot(name, revision, offline=False)
    if found is None:
        raise model_error(name, "it holds no PyTorch weights")
    with suppress(OSError):
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps([str(path) for path in (found, *found.rglob("*"))]))
    return found, found.name


def is_downloaded(name: str) -> bool:
    """Whether a model can be loaded without the network."""
    return Path(name).expanduser().is_dir() or _snapshot(name, None, offline=True) is not None


def cache_folder() -> Path:
    """Where converted models are kept. It is safe to delete."""
    return platformdirs.user_cache_path("agentkit") / "models"


def _snapshot(name: str, revision: str | None, *, offline: bool) -> Path | None:
    """The model's folder in the hub's cache, with the first kind of weights that it has."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import DryRunError
    from huggingface_hub.utils.tqdm import disable_progress_bars

    for weights in _WEIGHTS:
        wanted: dict[str, Any] = {
            "revision": revision,
            "allow_patterns": [*_SUPPORT_FILES, weights],
            "ignore_patterns": _OTHER_RUNTIMES,
        }
        try:
            if not offline:
                with disable_progress_bars():
                    planned = snapshot_download(name, dry_run=True, **wanted)
                size = sum(file.file_size for file in planned if file.will_download)
                if size > _ANNOUNCED_BYTES:
                    logger.warning("Downloading the model %s, once: %.0f MB.", name, size / 1e6)
            snapshot = snapshot_download(name, local_files_only=offline, **wanted)
        except Exception as error:  # the hub's HTTP client has errors of its own
            if offline and isinstance(error, FileNotFoundError):
                continue
            cause = error.__cause__ if isinstance(error, DryRunError) else error
            raise model_error(name, f"it could not be downloaded ({cause})") from error
        if any((folder := Path(snapshot)).glob(weights)):
            return folder
    return None


def read_settings(name: str, folder: Path, file: str) -> dict[str, Any]:
    """One of a checkpoint's optional JSON files."""
    if not (folder / file).exists():
        return {}
    try:
        return dict(json.loads((folder / file).read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise model_error(name, f"{file} is unreadable ({error})") from error


def weights_digest(model: "torch.nn.Module") -> str:
    """A revision for a model that is already loaded, and so has no files to go by."""
    import torch

    digest = hashlib.sha256()
    for weights in model.parameters():
        digest.update(weights.detach().cpu().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()[:40]


def _fingerprint(folder: Path) -> str:
    """A revision for a folder of weights, so that retraining in place is noticed."""
    digest = hashlib.sha256()
    for path in weight_files(folder):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]


def weight_files(folder: Path) -> list[Path]:
    """The weights of a model and of its sentence-transformers modules, in a fixed order."""
    return [
        path
        for pattern in _WEIGHTS
        for path in sorted([*folder.glob(pattern), *folder.glob(f"[0-9]*/{pattern}")])
    ]


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hold back the progress bar and report that transformers prints for every load."""
    from transformers.utils import logging as output

    verbosity, bars = output.get_verbosity(), output.is_progress_bar_enabled()
    output.set_verbosity_error()
    output.disable_progress_bar()
    try:
        yield
    finally:
        output.set_verbosity(verbosity)
        if bars:
            output.enable_progress_bar()


@contextmanager
def loading_errors(name: str) -> Iterator[None]:
    """Keeps transformers quiet, and turns what it raises into a `ModelError`."""
    from transformers import dynamic_module_utils

    # A model's code may load its parts without passing our trust on, as Perplexity's v1 does.
    # transformers would then ask on standard input, which under `serve` carries the protocol.
    patience = dynamic_module_utils.TIME_OUT_REMOTE_CODE
    dynamic_module_utils.TIME_OUT_REMOTE_CODE = 0
    # It announces conversions that are intended here.
    pipelines = logging.getLogger("sentence_transformers")
    level = pipelines.level
    pipelines.setLevel(logging.ERROR)
    try:
        with quiet_transformers():
            yield
    except Exception as error:  # a damaged file raises whatever its reader does
        raise model_error(name, error) from error
    finally:
        dynamic_module_utils.TIME_OUT_REMOTE_CODE = patience
        pipelines.setLevel(level)


def _refuse_missing(name: str, keys: Iterable[str]) -> None:
    """Weights that a checkpoint lacks would be random."""
    # Token states never pass through a bare encoder's pooler.
    if missing := sorted(key for key in keys if not key.startswith("pooler.")):
        raise model_error(name, f"weights are missing, such as {missing[0]}")


def _unread_weights(pipeline: Any) -> list[str]:
    """sentence-transformers drops the load report, but transformers marks each weight it reads."""
    backbone = pipeline.transformers_model
    weights = backbone.named_parameters() if backbone is not None else ()
    marks = {key: hasattr(each, "_is_hf_initialized") for key, each in weights}
    return [key for key, is_read in marks.items() if not is_read] if any(marks.values()) else []


def locate_base(name: str, folder: Path) -> tuple[Path, str] | None:
    """The folder and revision of the model that a LoRA adapter changes. None for other models."""
    adapter = read_settings(name, folder, "adapter_config.json")
    base = adapter.get("base_model_name_or_path")
    return locate(base, adapter.get("revision")) if base else None


def load_pipeline(
    kind: Any, name: str, folder: Path, device: "torch.device", **options: Any
) -> Any:
    """A model of sentence-transformers, whose class is `kind`, with all of its weights."""
    base = locate_base(name, folder)
    # An adapter as peft saves it has no pooling or projection, which must come from its base.
    is_bare = base and not (folder / "modules.json").exists()
    with loading_errors(name):
        source = base[0] if base and is_bare else folder
        model = kind(str(source), device="cpu", local_files_only=True, **options)
        if is_bare:
            model.load_adapter(str(folder))
    _refuse_missing(name, _unread_weights(model))
    return model.to(device)


def load_transformer(
    auto_class: Any,
    name: str,
    folder: Path,
    device: "torch.device",
    *,
    trust_remote_code: bool = False,
    dtype: "torch.dtype | str | None" = None,
) -> Any:
    """A model of transformers, with all of its weights and ready to run."""
    with loading_errors(name):
        model, report = auto_class.from_pretrained(
            folder,
            dtype=dtype or choose_dtype(device),
            trust_remote_code=trust_remote_code,
            output_loading_info=True,
        )
    _refuse_missing(name, report["missing_keys"])
    return model.to(device).eval()


def load_tokenizer(name: str, folder: Path, *, trust_remote_code: bool = False) -> "Tokenizer":
    """The model's tokenizer, without truncation or padding. It reads "[SEP]" in a text as text."""
    from tokenizers import Tokenizer

    if (file := folder / "tokenizer.json").is_file() and not trust_remote_code:
        try:
            tokenizer: Tokenizer = Tokenizer.from_file(str(file))
        except Exception as error:  # the library raises nothing narrower
            raise model_error(name, f"{file.name} is damaged ({error})") from error
    else:
        from transformers import AutoTokenizer

        with loading_errors(name):
            loaded = AutoTokenizer.from_pretrained(folder, trust_remote_code=trust_remote_code)
            tokenizer = loaded.backend_tokenizer
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True
    return tokenizer
