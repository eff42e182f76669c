"""A run's folder. Files are written atomically, so killing the process loses no finished work."""

import json
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from langchain_core.caches import BaseCache
from langchain_core.messages import AIMessage, message_to_dict, messages_from_dict
from langchain_core.outputs import ChatGeneration, Generation
from pydantic import TypeAdapter, ValidationError
from tqdm import tqdm

from agentkit.errors import SourceError, UsageError
from agentkit.evaluation.agentic import records
from agentkit.evaluation.agentic.records import FORMAT, Attempt, Manifest, differences, digest
from agentkit.evaluation.files import write_json, write_text
from agentkit.evaluation.labels import LabelledQuestion

MANIFEST = "run.json"
QUESTIONS = "questions.json"
SUMMARY = "summary.json"
REPLIES, VERDICTS = "replies", "verdicts"
_EARLIER = "earlier"
_LOCK = ".lock"

Item = TypeVar("Item")

# The official tools show scores, whose last digits move with the device or one more document.
_SCORE = re.compile(r'(?<=", )"score": [^,]+, (?="snippet": )')


class SavedRun:
    """A saved run: its setup, its questions with their labels, and the answers so far.

    Args:
        folder: Where `Experiment.run` saved it.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        path = self.folder / MANIFEST
        if not path.is_file():
            raise UsageError(f"{self.folder} is not a run: it has no {MANIFEST}.")
        saved = _read(path)
        if isinstance(saved, dict) and saved.get("format", FORMAT) != FORMAT:
            raise SourceError(
                f"The run in {self.folder} has format {saved['format']}, and this release "
                f"reads format {FORMAT}. Upgrade agentkit."
            )
        self.manifest = _validate(Manifest, saved, path)
        self.setup = self.manifest.setup
        self.exports = self.folder / "official"

    @classmethod
    def start(
        cls, folder: Path, manifest: Manifest, questions: Sequence[LabelledQuestion]
    ) -> "SavedRun":
        """Create the run, or reopen one with the same settings.

        If its documents or questions have changed, the run that was there is kept under `earlier`.
        """
        if (folder / MANIFEST).exists():
            run = cls(folder)
            if changed := differences(run.setup.with_data_of(manifest.setup), manifest.setup):
                raise UsageError(
                    f"The run in {folder} cannot resume, as these differ: {'; '.join(changed)}. "
                    "Give the new run another folder."
                )
            prices = manifest.prices or run.manifest.prices
            if run.setup == manifest.setup:
                manifest = run.manifest
            else:
                run._set_aside()
            manifest = manifest.model_copy(update={"prices": prices})
        elif folder.exists() and any(folder.iterdir()):
            raise UsageError(f"{folder} is not empty and is not a run. Name another folder.")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_json(folder / MANIFEST, manifest.plain())
        write_json(folder / QUESTIONS, list(map(records.stored, questions)))
        if manifest.setup.benchmark.private:
            write_text(folder / ".gitignore", "# Decrypted benchmark text: never publish it.\n*\n")
        return cls(folder)

    @cached_property
    def questions(self) -> list[LabelledQuestion]:
        path = self.folder / QUESTIONS
        rows = [
            row | {"text": row.get("question"), "answers": (), "answer_lists": row.get("answers")}
            for row in _validate(list[dict[str, Any]], _read(path), path)
        ]
        return _validate(list[LabelledQuestion], rows, path)

    def attempt(self, question: LabelledQuestion) -> Attempt:
        path = self._attempt_path(question.id)
        if not path.exists():
            return Attempt(id=question.id, status="missing")
        return _validate(Attempt, _read(path), path)

    def save(self, attempt: Attempt) -> None:
        write_json(self._attempt_path(attempt.id), attempt.model_dump())

    def last_judge(self) -> str | None:
        """The judge behind the saved summary and official files, if there are any."""
        path = self.folder / SUMMARY
        return _read(path)["judge"]["name"] if path.exists() else None

    def forget_outcomes(self) -> None:
        """Drop the answers and what was made of them. Model replies and verdicts stay cached."""
        _remove(self.folder / "answers", self.exports)
        (self.folder / SUMMARY).unlink(missing_ok=True)

    def earlier(self) -> list[Path]:
        """The runs that this one has replaced in its folder."""
        return sorted((self.folder / _EARLIER).glob("*"))

    def copy_verdicts(self, other: Path) -> None:
        """Copy another run's cached verdicts, which are keyed by judge, question and answer."""
        for verdict in (other / VERDICTS).glob("*.json"):
            if not (own := self.folder / VERDICTS / verdict.name).exists():
                write_json(own, _read(verdict))

    def shareable(self, error: str) -> str:
        """A provider's message may echo the prompt, so a private run shows only an error's type."""
        if self.setup.benchmark.private:
            return f"{error.partition(':')[0]} (the message is in the run's folder)"
        return error

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep a second process from paying for the same model calls."""
        try:
            held = FileLock(self.folder / _LOCK).acquire(blocking=False)
        except Timeout:
            raise UsageError(f"Another process is working on the run in {self.folder}.") from None
        with held:
            yield

    def _set_aside(self) -> None:
        kept = self.folder / _EARLIER / digest(self.setup.plain())[:8]
        with self.exclusive():
            # Nothing is removed until the copy is whole, and after a kill it is made again.
            others = shutil.ignore_patterns(_EARLIER, _LOCK)
            shutil.copytree(self.folder, kept, ignore=others, dirs_exist_ok=True)
            self.forget_outcomes()
            _remove(self.folder / REPLIES)

    def _attempt_path(self, question: str) -> Path:
        return self.folder / "answers" / f"{digest(question)}.json"


def counting(items: Iterable[Item], total: int, title: str) -> Iterable[Item]:
    """A progress bar, where stderr is a terminal. It shows counts, and never a question."""
    return tqdm(items, title, total, leave=False, disable=None, unit="question", delay=0.5)


def _remove(*folders: Path) -> None:
    for folder in filter(Path.exists, folders):
        shutil.rmtree(folder)


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise SourceError(f"{path} is damaged: it is not JSON ({error}).") from None


def _validate(kind: type[Item], data: object, path: Path) -> Item:
    try:
        return TypeAdapter(kind).validate_python(data)
    except ValidationError as error:
        # Pydantic's own message quotes the input, which may be decrypted text.
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise SourceError(f"{path} is damaged: {field}: {first['msg']}.") from None


class ReplyLog(BaseCache):
    """A cache of the model's replies: one file each, keyed by the conversation so far.

    The model's settings are not in the key: the run fixes those that matter, and the
    others, such as a server's port, may change before the run resumes. A reply that
    one of the `earlier` runs got to the same conversation is copied from there.
    """

    def __init__(self, run_folder: Path, earlier: Sequence[Path] = ()) -> None:
        self._folder = run_folder / REPLIES
        self._earlier = [folder / REPLIES for folder in earlier]

    def lookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        path = self._path(prompt)
        for folder in (self._folder, *self._earlier):
            if (folder / path.name).exists():
                [reply] = messages_from_dict([_read(folder / path.name)])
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
        replies = messages_from_dict([_read(path) for path in self._folder.glob("*.json")])
        return (reply for reply in replies if isinstance(reply, AIMessage))

    def _path(self, prompt: str) -> Path:
        # Ids and usage are left out, since LangChain alters them when it replays a reply.
        messages = [message["kwargs"] for message in json.loads(prompt)]
        said = [
            [
                _SCORE.sub("", m["content"]) if isinstance(m["content"], str) else m["content"],
                [[call["name"], call["args"]] for call in m.get("tool_calls", [])],
            ]
            for m in messages
        ]
        return self._folder / f"{digest(said)}.json"
