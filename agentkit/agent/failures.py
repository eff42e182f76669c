"""Classifies providers' errors, which word the same fault in different ways."""

import re
from urllib.parse import urlsplit

from langchain_core.exceptions import ContextOverflowError, ModelRateLimitError, ModelRefusalError

from agentkit.common.retrying import parse_retry_after, wait_before_retry

_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|request_too_large|request too large"
    r"|(?:maximum|exceed\w*|than|overflows?)\b.{0,40}\b(?:context|(?:model|prompt) length)"
    r"|context (?:length|size|window|limit)\b.{0,20}\b(?:exceeded|is only)"
    r"|(?:prompt|input) (?:is )?too long|input tokens? (?:count .{0,20})?exceed"
    r"|reduce the length of",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:context (?:length|size)(?: is only| is| of)?|model length of|limit of|n_ctx|tokens >)"
    r"\W{1,4}(\d{3,8})\b"
)
_REFUSAL = re.compile(r"content_filter|content_policy_violation|invalid_prompt")
_BUSY = (429, 502, 503, 529)
# Gemini gives the wait in the body.
_RETRY_DELAY = re.compile(r"retryDelay\W+([\d.]+)s")


def status_of(error: BaseException) -> int | None:
    """The HTTP status. LangChain's Gemini client has it on the error's cause."""
    for each in (error, error.__cause__):
        for name in ("status_code", "code"):
            if isinstance(status := getattr(each, name, None), int):
                return status
    return None


def is_overflow(error: Exception) -> bool:
    named = _OVERFLOW.search(_wording(error)) is not None
    return named or isinstance(error, ContextOverflowError) or status_of(error) == 413


def stated_window(error: Exception) -> int | None:
    """The size of the context, if the error gives it."""
    return int(found[1]) if (found := _WINDOW.search(_wording(error))) else None


def is_refusal(error: Exception) -> bool:
    filtered = status_of(error) == 400 and _REFUSAL.search(_wording(error)) is not None
    return filtered or isinstance(error, ModelRefusalError)


def is_about_tools(error: Exception) -> bool:
    """Ollama and vLLM answer 400, and llama.cpp 500, if they were not set up for tools."""
    return status_of(error) in (400, 422, 500) and "tool" in _wording(error)


def is_about_streaming(error: Exception) -> bool:
    """A server may refuse to stream, or ignore the request and send a body without events."""
    refused = status_of(error) in (400, 422, 500) and re.search(r"\bstream", _wording(error))
    return bool(refused) or "No generation chunks" in _wording(error)


def is_about_thinking(error: Exception) -> bool:
    return (
        status_of(error) == 400 and re.search(r"signature.*thinking", _wording(error)) is not None
    )


def wait_after(error: Exception, waits: int) -> float | None:
    """Seconds to wait before retrying a busy server, after so many waits, or None to give up."""
    busy = status_of(error) in _BUSY or isinstance(error, ModelRateLimitError)
    # OpenAI answers 429 to an account without credit too.
    if not busy or "insufficient_quota" in _wording(error):
        return None
    header = getattr(getattr(error, "response", None), "headers", {}).get("retry-after", "")
    delay = _RETRY_DELAY.search(_wording(error))
    return wait_before_retry(waits + 1, parse_retry_after(header or (delay[1] if delay else "")))


def _wording(error: Exception) -> str:
    """The message, and the reply's body, which has the error's code."""
    return f"{error} {getattr(error, 'body', '')}"


def describe(error: Exception) -> str:
    # The providers' clients say only "Connection error.", but keep the request.
    url = getattr(getattr(error, "request", None), "url", "")
    server = f" (server: {urlsplit(str(url)).netloc.rpartition('@')[2]})" if url else ""
    return f"{str(error)[:600]}{server}"
