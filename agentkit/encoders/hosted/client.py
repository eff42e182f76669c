"""Posts JSON with a key, and retries what may succeed later."""

import weakref
from contextlib import suppress
from typing import Any

import httpx

from agentkit.common.retrying import ATTEMPTS, LONGEST_WAIT, parse_retry_after, with_retries
from agentkit.errors import ServiceError, UsageError

TIMEOUT = httpx.Timeout(120, connect=10)


class _TemporaryError(ServiceError):
    """A transient failure, which is worth a retry."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class Client:
    """The key goes into the request's header and nowhere else; redirects are not followed."""

    def __init__(self, service: str, base_url: str, key: str, key_variable: str) -> None:
        if not key:
            raise ServiceError(f"{service} needs a key. Set {key_variable}.")
        if not (key.isascii() and key.isprintable()):
            raise ServiceError(f"{key_variable} has characters that no API key has. Copy it again.")
        if not base_url.startswith(("https://", "http://")):
            raise UsageError(f"The address of {service} must begin with https://.")
        self._service, self._key, self._key_variable = service, key, key_variable
        headers = {"Authorization": f"Bearer {key}"}
        self._http = httpx.Client(base_url=base_url, headers=headers, timeout=TIMEOUT)
        weakref.finalize(self, self._http.close)

    def post(self, path: str, body: dict[str, Any]) -> Any:
        """The reply's JSON."""
        try:
            return with_retries(
                lambda: self._attempt(path, body),
                lambda error: isinstance(error, _TemporaryError),
                lambda error: getattr(error, "wait", None),
            )
        except _TemporaryError as error:
            raise ServiceError(f"{error} Gave up after {ATTEMPTS} attempts.") from None

    def _attempt(self, path: str, body: dict[str, Any]) -> Any:
        try:
            response = self._http.post(path, json=body)
        except httpx.RequestError as error:
            cause = self._safe(str(error) or type(error).__name__)
            raise _TemporaryError(f"Cannot reach {self._service}: {cause}.") from None
        if response.is_success:
            with suppress(ValueError):
                return response.json()
        status = response.status_code
        message = f"{self._service} answered {status}: {self._safe(_explanation(response))}."
        if status in (401, 403):
            raise ServiceError(f"{message} Check {self._key_variable}.")
        if status not in (408, 409, 429) and status < 500:
            raise ServiceError(message)
        wait = parse_retry_after(response.headers.get("retry-after", ""))
        if wait is not None and wait > LONGEST_WAIT:
            raise ServiceError(f"{message} It asks for a wait of {wait:.0f} s; run again then.")
        raise _TemporaryError(message, wait)

    def _safe(self, text: str) -> str:
        return " ".join(text.replace(self._key, "[key]").split())[:300].rstrip(".")


def _explanation(response: httpx.Response) -> str:
    """The words of an error body: `detail` as text or a list, or `message`, bare or in `error`."""
    try:
        found = response.json()
    except ValueError:
        return response.text or response.reason_phrase
    for key in ("error", "detail", "message"):
        found = found.get(key, found) if isinstance(found, dict) else found
    if isinstance(found, list):
        return "; ".join(str(i.get("msg", i) if isinstance(i, dict) else i) for i in found)
    return str(found)
