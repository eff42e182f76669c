"""What one question may cost."""

from dataclasses import dataclass, fields

from agentkit.errors import UsageError
from agentkit.results.answer import AnswerUsage, StopReason

# The share of the time that may pass before the last turn begins.
_TIME_BEFORE_LAST_TURN = 0.75
_MAY_BE_ZERO = {"max_searches", "max_repairs", "max_images", "max_image_pixels"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget:
    """Limits for one question. None is no limit."""

    max_searches: int | None
    max_turns: int
    max_tokens: int | None
    max_output_tokens: int | None
    max_seconds: float | None
    max_call_seconds: float | None
    max_repairs: int
    context_tokens: int
    max_images: int
    max_image_pixels: int

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not None and (value < 0 or (value == 0 and field.name not in _MAY_BE_ZERO)):
                least = "0 or more" if field.name in _MAY_BE_ZERO else "more than 0"
                raise UsageError(f"{field.name} must be {least}, not {value}.")

    def spent(
        self, usage: AnswerUsage, turns: int, request_tokens: int, *, reserve: bool
    ) -> StopReason | None:
        """The limit that forbids another turn, or, with `reserve`, another but for the last."""
        calls = 2 if reserve else 1
        if turns + calls > self.max_turns:
            return "turn_budget"
        tokens = usage.input_tokens + usage.output_tokens + calls * request_tokens
        if self.max_tokens is not None and tokens > self.max_tokens:
            return "token_budget"
        if self.max_output_tokens is not None and usage.output_tokens >= self.max_output_tokens:
            return "token_budget"
        share = _TIME_BEFORE_LAST_TURN if reserve else 1
        if self.max_seconds is not None and usage.seconds >= self.max_seconds * share:
            return "time_budget"
        return None
