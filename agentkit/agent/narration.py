"""Turns a model's chunks into the tokens of the answer, without its thoughts and tool calls."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from langchain_core.messages import BaseMessage

from agentkit.agent.replies import before_calls, without_thoughts
from agentkit.results.answer import Token
from agentkit.sources.common.decoding import whole_characters

# What may yet turn out to be a tag, or a call in bare JSON.
_UNDECIDED = re.compile(r"\A(?:\[?\s*\{|\[\s*\Z|`{1,3}\Z|```j).*|</?[\w:｜]*\Z", re.DOTALL)


@dataclass(slots=True)
class Narrator:
    """Belongs to one question. `shown` is what a reader has after all the tokens so far."""

    shown: str = ""

    def show(self, text: str) -> list[Token]:
        """What takes the reader from `shown` to this text."""
        before, self.shown = self.shown, text
        if not text.startswith(before):
            return [Token(text=text, replaces=True)]
        return [Token(text=text[len(before) :])] if text != before else []

    def listen(self) -> Callable[[BaseMessage], list[Token]]:
        """A function for the chunks of one reply."""
        heard = ""

        def hear(chunk: BaseMessage) -> list[Token]:
            nonlocal heard
            heard += chunk.text
            said = before_calls(without_thoughts(heard))
            return self.show(whole_characters(_UNDECIDED.sub("", said).rstrip()))

        return hear
