"""The one retry policy: exponential backoff, unless the server says how long to wait."""

import logging
import math
import random
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TypeVar

Result = TypeVar("Result")

# The waits between them add up to a minute, by which most rate limits are counted.
ATTEMPTS = 6
LONGEST_WAIT = 120.0


def wait_before_retry(failures: int, asked: float | None, attempts: int = ATTEMPTS) -> float | None:
    """The seconds to wait after so many failures, or None to give up."""
    if failures >= attempts or (asked or 0) > LONGEST_WAIT:
        return None
    return 2.0**failures if asked is None else asked


def with_retries(
    call: Callable[[], Result],
    is_temporary: Callable[[Exception], bool],
    asked_wait: Callable[[Exception], float | None] = lambda error: None,
    *,
    attempts: int = ATTEMPTS,
    seconds: float = math.inf,
) -> Result:
    """What `call` returns, within so many `attempts` and `seconds`. Its last error is raised."""
    deadline, failures = time.monotonic() + seconds, 0
    while True:
        try:
            return call()
        except Exception as error:
            failures, asked = failures + 1, asked_wait(error)
            wait = wait_before_retry(failures, asked, attempts) if is_temporary(error) else None
            if wait is None or time.monotonic() + wait > deadline:
                raise
            level = logging.WARNING if wait > 5 else logging.INFO
            logging.getLogger("agentkit").log(level, "A request failed. Retrying in %.0f s.", wait)
        # Jitter keeps clients that failed together from retrying together.
        time.sleep(wait + random.random() * (asked is None))


def parse_retry_after(header: str) -> float | None:
    """A Retry-After header's seconds, or those until its date."""
    with suppress(ValueError):
        return max(float(header), 0) if math.isfinite(float(header)) else None
    with suppress(ValueError):
        return max(parsedate_to_datetime(header).timestamp() - time.time(), 0)
    return None
