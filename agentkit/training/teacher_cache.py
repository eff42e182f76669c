"""Keeps a teacher's scores on disk, where they serve every chunking, student and later run."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from agentkit.common.files import replacing
from agentkit.errors import ModelError
from agentkit.sources.common.parsed import Parsed
from agentkit.training.teachers import Relevance, Teacher

# Raise it when the files' layout changes, or a teacher of the same name would score otherwise.
FORMAT = 1


class CachedTeacher:
    """A teacher that scores each pair once. The files hold offsets and scores, and no text."""

    def __init__(self, teacher: Teacher, folder: Path | None = None) -> None:
        self.name = teacher.name
        self._teacher = teacher
        self._folder = folder or user_cache_path("agentkit") / "teacher-scores"
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def score(self, question: str, document: Parsed) -> Relevance:
        key = json.dumps([FORMAT, self.name, question, document.title, document.text]).encode()
        file = (
            self._folder / f"{hashlib.sha256(key + document.sentences.tobytes()).hexdigest()}.npy"
        )
        # A file that is missing or damaged is simply made again.
        with suppress(OSError, ValueError, EOFError):
            starts, scores = np.load(file)
            return Relevance(starts.astype(np.int64), scores)
        relevance = self._teacher.score(question, document)
        if not (
            0 < len(relevance.starts) == len(relevance.scores)
            and np.isfinite(relevance.scores).all()
            and (np.diff(relevance.starts) >= 0).all()
        ):
            raise ModelError(f"{self.name} must give one finite score for each start, in order.")
        with replacing(file) as draft:
            np.save(draft, np.array([relevance.starts, relevance.scores], dtype=np.float64))
        return relevance
