"""The models and options that an index records, and how a caller's options are checked."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Literal

from agentkit.encoders import presets
from agentkit.encoders.presets import DEFAULT_PRESET, preset
from agentkit.encoders.protocol import ModelIdentity
from agentkit.errors import ModelError, UsageError

SETTINGS_RECORD = "settings"
# Stands in for a model given as an object, which has to be given again on each opening.
OBJECT = "<object>"

_SENTENCE_SIDE = ("preset", "sentence_model", "window", "dimensions", "prompts")
_PAGE_SIDE = ("page_model", "pool_factor")


@dataclass(frozen=True, slots=True, kw_only=True)
class IndexSettings:
    """An identity is recorded when its model first writes vectors."""

    preset: str
    sentence_model: str | None
    page_model: str | None
    window: int | None = None
    dimensions: int | None = None
    # What goes before each "query" and "document", or None for the prompts that the model saves.
    prompts: Mapping[str, str] | None = None
    pool_factor: float = 1
    ocr_language: str | None = None
    # A cross-encoder's name, False for none, or None for the preset's.
    reranker: str | Literal[False] | None = None
    # How many passages a reranker other than the preset's reads, or None for the default.
    rerank_passages: int | None = None
    # The digest of a fitted ranker that the index holds, or False for the shipped one.
    ranker: str | Literal[False] = False
    # An image model's name, True for the preset's, or False to leave pictures unread.
    pictures: str | bool = True
    sentence_identity: ModelIdentity | None = None
    page_identity: ModelIdentity | None = None
    picture_identity: ModelIdentity | None = None

    @classmethod
    def of_preset(cls, name: str) -> "IndexSettings":
        models = preset(name)
        return cls(preset=name, sentence_model=models.sentence_model, page_model=models.page_model)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "IndexSettings":
        values = dict(record)
        for name in ("sentence_identity", "page_identity", "picture_identity"):
            values[name] = values.get(name) and ModelIdentity(**values[name])
        return cls(**values)

    @property
    def reranker_name(self) -> str | None:
        return preset(self.preset).reranker if self.reranker is None else self.reranker or None

    @property
    def tunes_sentence_model(self) -> bool:
        """Whether an option changes what the sentence model computes."""
        return bool(self.window or self.dimensions or self.prompts is not None)

    @property
    def picture_model(self) -> str | None:
        if self.pictures is True:
            return presets.PICTURE_MODEL if preset(self.preset).sentence_model else None
        return self.pictures or None

    def to_record(self) -> dict[str, Any]:
        return asdict(self)


def ranker_record(digest: str) -> str:
    return f"ranker {digest}"


def model_name(model: object) -> str | None:
    """A model as it is recorded. A folder's path is made absolute."""
    if not isinstance(model, str | PathLike):
        return None if model is None else OBJECT
    folder = Path(model).expanduser()
    return str(folder.resolve()) if folder.is_dir() else fspath(model)


def recorded_choice(given: object) -> str | bool | None:
    """What is recorded of the `reranker` or `pictures` option. An object is not recorded."""
    if isinstance(given, bool):
        return given
    return model_name(given) if isinstance(given, str | PathLike) else None


def check_choices(chosen: Mapping[str, Any]) -> None:
    preset(chosen.get("preset", DEFAULT_PRESET))
    counts = dict.fromkeys(("window", "dimensions", "rerank_passages"), int)
    for name, kinds in {**counts, "pool_factor": float | int}.items():
        if name in chosen and not (isinstance(chosen[name], kinds) and chosen[name] >= 1):
            raise UsageError(f"`{name}` is a number from 1 up, not {chosen[name]!r}.")
    prompts = chosen.get("prompts", {})
    if not isinstance(prompts, dict) or not all(
        side in ("query", "document") and isinstance(text, str) for side, text in prompts.items()
    ):
        raise UsageError(
            f'`prompts` is like {{"query": "query: ", "document": "passage: "}}, not {prompts!r}.'
        )
    if chosen.get("ocr_language"):
        from agentkit.sources.paged.ocr import check_language

        check_language(chosen["ocr_language"])


def reconcile(
    recorded: IndexSettings | None,
    chosen: Mapping[str, Any],
    holds_documents: Callable[[], bool],
    location: str,
) -> IndexSettings:
    """The recorded settings with the caller's choices, unless stored vectors rule those out."""
    settings = recorded or IndexSettings.of_preset(chosen.get("preset", DEFAULT_PRESET))
    if chosen.get("reranker") is True:
        if not preset(name := chosen.get("preset", settings.preset)).reranker:
            raise UsageError(
                f"The {name} preset has no reranker to turn on. "
                f"Name one, such as reranker={preset(DEFAULT_PRESET).reranker!r}."
            )
        chosen = {**chosen, "reranker": None}
    changes = {name: value for name, value in chosen.items() if value != getattr(settings, name)}
    if changes and recorded and holds_documents():
        model, built = replace(settings, **changes).picture_model, recorded.picture_identity
        if "pictures" in changes and built and model not in (None, built.name):
            raise ModelError(
                f"The pictures of {location} were encoded by {built.name}, not {model}. "
                "Name that model, or build another index."
            )
        for name in _SENTENCE_SIDE + (_PAGE_SIDE if recorded.page_identity else ()):
            if name in changes and not _may_be_same_model(name, changes[name], recorded):
                raise ModelError(
                    f"The index at {location} was built with {name}={getattr(recorded, name)!r}, "
                    f"not {changes[name]!r}. Leave that option out, or build another index."
                    + f" To change only how queries are encoded, use query_{name}."
                    * ("_model" in name)
                )
    elif "preset" in changes:
        return _checked(replace(IndexSettings.of_preset(changes["preset"]), **chosen))
    elif changes:
        settings = replace(
            settings, sentence_identity=None, page_identity=None, picture_identity=None
        )
    return _checked(replace(settings, **changes))


def _may_be_same_model(name: str, value: Any, recorded: IndexSettings) -> bool:
    """An object or folder may be a copy of the recorded model; its identity settles that."""
    if not name.endswith("_model") or getattr(recorded, name) is None:
        return False
    return value == OBJECT or Path(value).is_dir()


def _checked(settings: IndexSettings) -> IndexSettings:
    if settings.sentence_model is None and settings.tunes_sentence_model:
        raise UsageError(
            "`window`, `dimensions` and `prompts` do nothing without a sentence model."
        )
    if settings.page_model is None and settings.pool_factor != 1:
        raise UsageError("`pool_factor` does nothing without a page model.")
    return settings
