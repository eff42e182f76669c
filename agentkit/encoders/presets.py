"""The named sets of models."""

from dataclasses import dataclass

from agentkit.errors import UsageError

DEFAULT_PRESET = "cpu"


@dataclass(frozen=True, slots=True)
class Preset:
    """The sentence model, the page model and the reranker."""

    sentence_model: str | None
    page_model: str | None
    reranker: str | None


_ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_PERPLEXITY_API = "perplexity:pplx-embed-v2-context-0.6b"
# For every preset that has a sentence model.
PICTURE_MODEL: str | None = "google/siglip-base-patch16-224"
_ENGLISH_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_MULTILINGUAL_RERANKER = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"

PRESETS = {
    "cpu": Preset(_ENGLISH, f"words:{_ENGLISH}", _ENGLISH_RERANKER),
    "multilingual": Preset(_MULTILINGUAL, f"words:{_MULTILINGUAL}", _MULTILINGUAL_RERANKER),
    "keyword": Preset(None, None, None),
    "perplexity": Preset(
        "perplexity-ai/pplx-embed-v2-context-0.6b", "perplexity-ai/pplx-embed-v2-late-0.6b", None
    ),
    "perplexity-api": Preset(_PERPLEXITY_API, _PERPLEXITY_API, None),
    "voyage-api": Preset("voyage:voyage-context-4", f"words:{_ENGLISH}", None),
}


def preset(name: str) -> Preset:
    """The preset of that name."""
    if name not in PRESETS:
        raise UsageError(f"There is no preset {name!r}. Choose one of: {', '.join(PRESETS)}.")
    return PRESETS[name]
