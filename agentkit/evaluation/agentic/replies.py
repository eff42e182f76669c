"""A run's record of model replies, which a resumed run replays instead of asking again."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from langchain_core.caches import BaseCache
from langchain_core.messages import AIMessage, message_to_dict, messages_from_dict
from langchain_core.outputs import ChatGeneration, Generation

from agentkit.evaluation.agentic.records import digest
from agentkit.evaluation.agentic.run import REPLIES
from agentkit.evaluation.files import write_json

# The official tools show scores, whose last digits move with the device or one more document.
_SCORE = re.compile(r'(?<=", )"score": [^,]+, (?="snippet": )')


class ReplyLog(BaseCache):
    """One file for each reply, named by the conversation that it continues.

    The model's settings are no part of the name: the run fixes those that matter, and the
    others, such as a server's port, may change between a kill and the resumption. A reply that
    one of the `earlier` runs got to the same conversation is copied from there.
    """

    def __init__(self, run_folder: Path, earlier: Sequence[Path] = ()) -> None:
        self._folder = run_folder / REPLIES
        self._earlier = [folder / REPLIES for folder in earlier]

    def lookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        path = self._path(prompt)
        for folder in (self._folder, *self._earlier):
            if (folder / path.name).exists():
                reply = _read(folder / path.name)
                if folder != self._folder:
                    write_json(path, message_to_dict(reply))
                return [ChatGeneration(message=reply)]
        return None

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        if isinstance(reply := return_val[0], ChatGeneration):
            write_json(self._path(prompt), message_to_dict(reply.message))

    def clear(self, **kwargs: Any) -> None:
        for path in self._folder.glob("*.json"):
            path.unlink()

    def __iter__(self) -> Iterator[AIMessage]:
        """Every reply that the run paid for, those to failed questions included."""
        replies = map(_read, self._folder.glob("*.json"))
        return (reply for reply in replies if isinstance(reply, AIMessage))

    def _path(self, prompt: str) -> Path:
        # Ids and usage are left out, since LangChain alters them when it replays a reply.
        messages = [message["kwargs"] for message in json.loads(prompt)]
        said = [
            [
                _without_scores(message["content"]),
                [[call["name"], call["args"]] for call in message.get("tool_calls", [])],
            ]
            for message in messages
        ]
        return self._folder / f"{digest(said)}.json"


def _without_scores(content: object) -> object:
    return _SCORE.sub("", content) if isinstance(content, str) else content


def _read(path: Path) -> Any:
    return messages_from_dict([json.loads(path.read_bytes())])[0]
