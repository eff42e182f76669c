"""Qdrant's errors over REST and gRPC: which are worth a retry, and their messages."""

from grpc import RpcError, StatusCode
from httpx import ConnectError, ConnectTimeout, TimeoutException
from qdrant_client.common.client_exceptions import QdrantException, ResourceExhaustedResponse
from qdrant_client.http.exceptions import ApiException, UnexpectedResponse

FAILURES = (ApiException, QdrantException, RpcError)


def is_temporary(error: BaseException) -> bool:
    """Whether the server is rate-limiting or overloaded, so that the request can be retried."""
    # The client raises its base class for a 429 whose Retry-After is not in seconds.
    return isinstance(error, QdrantException) or _status(error) in (
        429,
        503,
        StatusCode.RESOURCE_EXHAUSTED,
    )


def retry_after(error: Exception) -> float | None:
    """The server's Retry-After in seconds, if it gave one."""
    return error.retry_after_s or None if isinstance(error, ResourceExhaustedResponse) else None


def error_message(error: Exception, timeout: int) -> str:
    """The rest of a sentence that begins with the server's name."""
    status, source = _status(error), getattr(error, "source", None)
    if status in (401, 403, StatusCode.UNAUTHENTICATED, StatusCode.PERMISSION_DENIED):
        return "refused the API key. Set QDRANT_API_KEY to one that allows this."
    cause = " ".join(_cause(error).split())[:300].rstrip(".")
    if status == StatusCode.UNAVAILABLE or isinstance(source, ConnectError | ConnectTimeout):
        return f"cannot be reached: {cause}. Check the address, and that the server is running."
    if status in (408, StatusCode.DEADLINE_EXCEEDED) or isinstance(source, TimeoutException):
        what = f"did not finish in {timeout} seconds. Raise the Qdrant option `timeout`"
    elif is_temporary(error):
        what = f"stayed too busy: {cause}. Try again later, or raise its rate limit"
    else:
        what = f"failed: {cause}"
    return (
        f"{what}. What was indexed before is intact, and adding the source again resumes "
        "from there."
    )


def _status(error: BaseException) -> object:
    if isinstance(error, UnexpectedResponse):
        return error.status_code
    return error.code() if isinstance(error, RpcError) and hasattr(error, "code") else None


def _cause(error: Exception) -> str:
    if isinstance(error, UnexpectedResponse):
        return f"{error.status_code} {error.content.decode(errors='replace')}"
    if isinstance(error, RpcError) and hasattr(error, "details"):
        return str(error.details() or _status(error))
    return str(error) or type(error).__name__
