"""Prints an answer as its model writes it."""

import re
import sys

from agentkit.cli.terminal import printable, say
from agentkit.results.answer import WHOLE_ID_PATTERN, Token

_UNFINISHED = re.compile(r"(?<![0-9a-z])c[0-9a-f]*\Z|\r\Z")


class AnswerPrinter:
    """Shows each citation id as its number.

    A draft may be withdrawn, so a pipe or file gets only the checked text, and stderr the drafts.
    """

    def __init__(self) -> None:
        self._stream = sys.stdout if sys.stdout.isatty() else sys.stderr
        self._text = self._printed = ""

    def add(self, token: Token) -> None:
        self._text = token.text if token.replaces else self._text + token.text
        numbers: dict[str, int] = {}
        numbered = re.sub(
            WHOLE_ID_PATTERN,
            lambda name: str(numbers.setdefault(name[0], len(numbers) + 1)),
            _UNFINISHED.sub("", self._text),
        )
        # A new draft is not printed for as long as it only repeats the last.
        if not self._printed.startswith(numbered):
            self._show(numbered)

    def finish(self, text: str) -> None:
        """Leave `text` as the answer, unless no token has come."""
        if self._text or self._printed:
            self._show(text)
        self.end_line()
        if self._text and self._stream is not sys.stdout:
            say(text)

    def end_line(self) -> None:
        if self._printed:
            print(file=self._stream, flush=True)
        self._printed = ""

    def _show(self, text: str) -> None:
        if not text.startswith(self._printed):
            self.end_line()
            print("(That draft is withdrawn.)\n", file=self._stream)
        print(printable(text[len(self._printed) :]), end="", file=self._stream, flush=True)
        self._printed = text
