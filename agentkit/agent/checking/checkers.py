"""Turns the `checker=` option into the models that judge the wording of claims."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from langchain_core.language_models import BaseChatModel

from agentkit.agent.checking.entailment import DEFAULT_MODEL, load_entailment_model
from agentkit.agent.models import load_chat_model
from agentkit.errors import UsageError
from agentkit.results.answer import Support

# Takes pairs of a source's text and a claim, and judges each.
CheckFunction: TypeAlias = Callable[[Sequence[tuple[str, str]]], Sequence[Support]]


@dataclass(frozen=True, slots=True)
class Checker:
    """An entailment model's name or a function, and a chat model for what is left unconfirmed."""

    local: str | CheckFunction | None = DEFAULT_MODEL
    chat_model: BaseChatModel | None = None


CheckerLike: TypeAlias = str | BaseChatModel | CheckFunction | Checker | Literal[False] | None


def load_checker(checker: CheckerLike) -> Checker:
    """`provider:name` is a chat model. Any other name or folder is an entailment model."""
    if checker is None or isinstance(checker, Checker):
        return checker or Checker()
    if checker is False or checker == "none":
        return Checker(None)
    if isinstance(checker, str) and (":" not in checker or Path(checker).is_dir()):
        load_entailment_model(checker)  # Fail on a wrong name before any search is made.
        return Checker(checker)
    if isinstance(checker, str) or hasattr(checker, "bind_tools"):
        return Checker(chat_model=load_chat_model(checker))  # type: ignore[arg-type]
    if not callable(checker):
        raise UsageError(f"checker is a model, a function or False, not {checker!r}.")
    return Checker(checker)
