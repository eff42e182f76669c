"""A chat model from its name. Only a provider that the user names is ever called."""

import os
import re
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel
from pydantic import ValidationError

from agentkit.errors import ModelError, UsageError
from agentkit.results.answer import describe_invalid

KEY_VARIABLE = "AGENTKIT_API_KEY"
_FORMS = (
    "Write it as provider:name, such as openai:gpt-5, anthropic:NAME or google_genai:NAME; as "
    "local:NAME for a transformers model; or give the base URL of an OpenAI-compatible server."
)
# With a base URL, any other prefix is part of the name, as in Ollama's "qwen3:8b".
_PROVIDERS_WITH_URLS = ("openai", "anthropic", "google_genai", "ollama")
# Their LangChain classes take `timeout`, and set no limit unless they are given one.
_PROVIDERS_WITH_TIMEOUTS = ("openai", "azure_openai", "anthropic", "google_genai")
CALL_SECONDS = 600.0
_HOSTED_FAMILY = re.compile(r"gpt-(4o|4\.1|[5-9])|claude-|gemini-")
_HOSTED_PROFILE = {"image_inputs": True, "max_input_tokens": 100_000}


def load_chat_model(
    model: str | BaseChatModel,
    *,
    base_url: str | None = None,
    max_call_seconds: float | None = CALL_SECONDS,
    **options: Any,
) -> BaseChatModel:
    """Make a chat model from its name.

    Args:
        model: `provider:name`, `local:NAME`, a name on the server at `base_url`, or a chat model.
        base_url: The address of an OpenAI-compatible server.
        max_call_seconds: The client's timeout, where it has one.
        **options: Passed to the model's LangChain class, as `temperature` is.

    Returns:
        A LangChain chat model.
    """
    if not isinstance(model, str):
        if base_url or options:
            raise UsageError("A model object is already set up: give base_url and options to it.")
        if not isinstance(model, BaseChatModel):
            raise UsageError(f"A {type(model).__name__} is not a LangChain chat model. {_FORMS}")
        return model
    provider, _, name = model.partition(":")
    if provider == "local" and name:
        if base_url:
            raise UsageError("A local: model runs in this process, and takes no base URL.")
        from agentkit.agent.local import LocalChatModel

        return LocalChatModel(model=name, **options)
    if base_url:
        if not name or provider not in _PROVIDERS_WITH_URLS:
            provider, name = "openai", model
        options = _server_options(provider, base_url) | options
    elif not name:
        # LangChain would guess a hosted provider from the name.
        raise UsageError(f"The model {model!r} needs a provider and a name. {_FORMS}")
    elif provider == "openai" and not {"OPENAI_BASE_URL", "OPENAI_API_BASE"} & set(os.environ):
        # OpenAI's newer models reason and call tools together only on this endpoint.
        options = {"use_responses_api": True} | options
    if provider in _PROVIDERS_WITH_TIMEOUTS and not any("timeout" in key for key in options):
        options = {"timeout": max_call_seconds} | options
    return _hosted(provider, name, options)


def _server_options(provider: str, base_url: str) -> dict[str, Any]:
    if urlsplit(base_url).scheme not in ("http", "https"):
        raise UsageError(f"A base URL looks like http://localhost:8000/v1, not {base_url!r}.")
    options: dict[str, Any] = {"base_url": base_url}
    if provider != "ollama":
        # Never the provider's own key, which is not meant for another server.
        options["api_key"] = os.environ.get(KEY_VARIABLE) or f"unset-{KEY_VARIABLE}"
    if provider == "openai":
        options |= {"use_responses_api": False, "stream_usage": True}
    return options


def _hosted(provider: str, name: str, options: dict[str, Any]) -> BaseChatModel:
    from langchain.chat_models import init_chat_model

    try:
        if (
            provider == "openai"
            and not options.get("use_responses_api")
            and find_spec("langchain_openai")
        ):
            from agentkit.agent.compatible import CompatibleChatModel

            return CompatibleChatModel(model=name, **options)
        loaded: BaseChatModel = init_chat_model(name, model_provider=provider, **options)
    except Exception as error:  # each provider has its own error for a missing key
        if "Unsupported provider" in str(error):
            raise UsageError(f"There is no provider {provider!r}. {_FORMS}") from error
        # For a missing package, LangChain's message has the install command.
        raise ModelError(f"Cannot set up {provider}:{name}. {_reason(error)}") from error
    return loaded


def _reason(error: Exception) -> str:
    # Pydantic's own message would repeat the options, keys included.
    return describe_invalid(error) if isinstance(error, ValidationError) else str(error)


def model_name(model: BaseChatModel) -> str:
    return str(getattr(model, "model_name", None) or getattr(model, "model", model._llm_type))


def profile_of(model: BaseChatModel) -> dict[str, Any]:
    """LangChain's profile of the model, which is missing for older and for newer names."""
    known = _HOSTED_FAMILY.match(model_name(model).rpartition("/")[2])
    return {**(_HOSTED_PROFILE if known else {}), **(model.profile or {})}


def takes_tools(model: BaseChatModel) -> bool:
    if profile_of(model).get("tool_calling") is False:
        return False
    return type(model).bind_tools is not BaseChatModel.bind_tools
