"""An index's models: loaded on first use, and checked against what the index recorded."""

import threading
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cache
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeVar, cast

from agentkit.encoders.custom_reranker import DEFAULT_PASSAGES, CustomReranker
from agentkit.encoders.late_chunking import LateChunker
from agentkit.encoders.pages import PageEncoder, load_page_encoder
from agentkit.encoders.pages.words import WORDS_PREFIX, WordPages
from agentkit.encoders.presets import preset
from agentkit.encoders.protocol import ModelIdentity, SentenceEncoder
from agentkit.encoders.sentences import load_sentence_encoder
from agentkit.errors import ModelError, UsageError
from agentkit.indexing.settings import (
    OBJECT,
    SETTINGS_RECORD,
    IndexSettings,
    check_choices,
    model_name,
    ranker_record,
    reconcile,
    recorded_choice,
)
from agentkit.results.usage import Usage, usage_of
from agentkit.search.ranker import Ranker, shipped_ranker
from agentkit.store.codec import checksum, pack_json
from agentkit.store.protocol import View, Writer

if TYPE_CHECKING:
    from agentkit.encoders.images import ImageTextEncoder
    from agentkit.encoders.reranker import Reranker

Loaded = TypeVar("Loaded")


class Models:
    """`models` and `options` hold the caller's keywords, with None for those left out."""

    settings: IndexSettings

    def __init__(
        self,
        models: Mapping[str, Any],
        options: Mapping[str, Any],
        *,
        device: str | None,
        trust_remote_code: bool,
    ) -> None:
        self._models = models
        named = {side: model_name(models[side]) for side in ("sentence_model", "page_model")}
        chosen = {**options, **named, "reranker": recorded_choice(models["reranker"])}
        chosen["pictures"] = recorded_choice(models["pictures"])
        self._rankers: dict[str, Ranker] = {}
        chosen["ranker"] = self._ranker_choice(models["ranker"])
        self._chosen = {name: value for name, value in chosen.items() if value is not None}
        check_choices(self._chosen)
        self._device = device
        self._options: dict[str, Any] = {"device": device, "trust_remote_code": trust_remote_code}
        self._record: Any = None
        self._settled = False
        self._loaded: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    def follow(self, view: View, location: str) -> None:
        """Reload the recorded settings, which another process may have written since."""
        if self.is_current(view):
            return
        record = view.record(SETTINGS_RECORD)
        recorded = record and IndexSettings.from_record(record)
        holds_documents = cache(lambda: view.document_count() > 0)
        settings = reconcile(recorded, self._chosen, holds_documents, location)
        for side in ("sentence_model", "page_model"):
            if self._models[f"query_{side}"] is not None and not getattr(settings, side):
                raise UsageError(f"`query_{side}` does nothing: the index has no {side}.")
        if settings.ranker and settings.ranker not in self._rankers:
            self._rankers[settings.ranker] = Ranker.from_record(
                view.record(ranker_record(settings.ranker)), f"The ranker of {location}"
            )
        if self._models["reranker"] is not None and (custom := self._custom_reranker(settings)):
            # Refused before it can be recorded.
            custom.load()
        self.settings, self._record = settings, record
        # Choices that are allowed only because the index is empty must be checked again later.
        self._settled = settings == recorded or holds_documents()

    def is_current(self, view: View) -> bool:
        return self._settled and view.record(SETTINGS_RECORD) == self._record

    def save(self, writer: Writer, **identities: ModelIdentity) -> None:
        """Record the settings, and the identities of models that are about to write vectors."""
        new: dict[str, Any] = {k: v for k, v in identities.items() if not getattr(self.settings, k)}
        settings = replace(self.settings, **new)
        record = settings.to_record()
        for side in ("sentence", "page"):
            # Passing the model as an object once must not erase its recorded name.
            identity = record[f"{side}_identity"]
            same = identity and self._record and identity == self._record[f"{side}_identity"]
            if same and record[f"{side}_model"] == OBJECT:
                record[f"{side}_model"] = self._record[f"{side}_model"]
        if settings.ranker and settings.ranker != (self._record or {}).get("ranker"):
            writer.save_record(ranker_record(settings.ranker), self.ranker.to_record())
        if record != self._record:
            writer.save_record(SETTINGS_RECORD, record)
        self.settings, self._record, self._settled = settings, record, True

    def sentence_encoder(self, *, for_queries: bool = False) -> SentenceEncoder | None:
        encoder: SentenceEncoder | None = self._encoder("sentence", for_queries)
        return encoder

    def page_encoder(self, *, for_queries: bool = False) -> PageEncoder | None:
        is_own = not for_queries or self._models["query_page_model"] is None
        shared = self.shared_page_encoder() if is_own else None
        encoder: PageEncoder | None = shared or self._encoder("page", for_queries)
        return encoder

    def picture_encoder(self) -> "ImageTextEncoder | None":
        """The image model, which is downloaded here if need be."""
        if (name := self.settings.picture_model) is None:
            return None
        from agentkit.encoders.images import ImageTextEncoder

        recorded = self.settings.picture_identity
        revision = recorded.revision if recorded else None
        encoder = self._once(
            ("picture", name), lambda: ImageTextEncoder(name, revision, self._device)
        )
        check_space(encoder.identity, recorded)
        return encoder

    def shared_page_encoder(self) -> WordPages | None:
        """The page encoder, if its vectors come from the sentence encoder's own pass."""
        settings = self.settings
        if settings.page_model != f"{WORDS_PREFIX}{settings.sentence_model}":
            return None
        # Those options change the states, and page vectors must not depend on them.
        encoder = None if settings.tunes_sentence_model else self.sentence_encoder()
        if type(encoder) is not LateChunker:
            return None
        pages = self._once(("page", id(encoder)), lambda: WordPages(encoder))
        check_space(pages.identity, settings.page_identity)
        return pages

    def usage(self) -> Usage:
        """The requests, tokens and cost of hosted encoders so far. No model is loaded."""
        return usage_of(*self._loaded.values(), *self._models.values())

    @property
    def reranker(self) -> "Reranker | None":
        """The preset's reranker, for whose scores the ranker was fitted, if it is in use."""
        settings, models = self.settings, preset(self.settings.preset)
        # Beside the user's own it still judges `weak`, but not if that would be the only download.
        is_replaced = self.custom_reranker and settings.sentence_model != models.sentence_model
        if (name := models.reranker) is None or settings.reranker is False or is_replaced:
            return None
        from agentkit.encoders.reranker import Reranker

        return self._once(("reranker", name), lambda: Reranker(name, device=self._device))

    @property
    def custom_reranker(self) -> CustomReranker | None:
        """The reranker that the user chose, which has the last word on the order."""
        return self._custom_reranker(self.settings)

    def _custom_reranker(self, settings: IndexSettings) -> CustomReranker | None:
        model = self._models["reranker"]
        if isinstance(model, str | PathLike | bool | None):
            model = settings.reranker_name
            if model in (None, preset(settings.preset).reranker):
                return None
        passages = settings.rerank_passages or DEFAULT_PASSAGES
        key = ("custom", model if isinstance(model, str) else id(model), passages)
        return self._once(key, lambda: CustomReranker(model, passages=passages, **self._options))

    @property
    def ranker(self) -> Ranker:
        return self._rankers[self.settings.ranker] if self.settings.ranker else shipped_ranker()

    def _ranker_choice(self, given: object) -> str | bool | None:
        if given is None or given is False:
            return given
        if not isinstance(given, str | PathLike):
            raise UsageError(f"`ranker` is a file from `agentkit train ranker`, not {given!r}.")
        ranker = Ranker.load(given)
        digest = checksum(pack_json(ranker.to_record())).hex()
        self._rankers[digest] = ranker
        return digest

    def _encoder(self, side: str, for_queries: bool) -> Any:
        name = getattr(self.settings, f"{side}_model")
        if name is None:
            return None
        recorded: ModelIdentity | None = getattr(self.settings, f"{side}_identity")
        other = self._models[f"query_{side}_model"] if for_queries else None
        if other is not None:
            encoder = self._load(side, other, None)
        else:
            model = self._models[f"{side}_model"] if name == OBJECT else name
            if model is None:
                raise ModelError(
                    f"This index was built with a model given as an object"
                    f"{f' ({recorded.name})' if recorded else ''}. Pass it again as {side}_model."
                )
            encoder = self._load(side, model, recorded.revision if recorded else None)
        check_space(encoder.identity, recorded)
        return encoder

    def _load(self, side: str, model: Any, revision: str | None) -> Any:
        options = dict(self._options)
        if side == "sentence":
            names = "window", "dimensions", "prompts"
            options |= {name: getattr(self.settings, name) for name in names}
        key = (side, model if isinstance(model, str) else id(model), repr(options))
        load = load_sentence_encoder if side == "sentence" else load_page_encoder
        return self._once(key, lambda: load(model, revision=revision, **options))

    def _once(self, key: Hashable, load: Callable[[], Loaded]) -> Loaded:
        with self._lock:
            if key not in self._loaded:
                self._loaded[key] = load()
            return cast(Loaded, self._loaded[key])


def check_space(given: ModelIdentity, recorded: ModelIdentity | None) -> None:
    """Refuse a model whose vectors cannot be compared with those that the index holds, if any."""
    if recorded is None:
        return
    if given.space != recorded.space:
        raise ModelError(
            f"{given.name} (revision {given.revision[:12]}) does not share a vector space with "
            f"{recorded.name} (revision {recorded.revision[:12]}), which built this index. "
            "Use that model, or build another index."
        )
    if given.width != recorded.width:
        raise ModelError(
            f"{given.name} gives vectors of {given.width} numbers, but this index holds "
            f"{recorded.width}. Build the index with dimensions={min(given.width, recorded.width)}."
        )
