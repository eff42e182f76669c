"""Distils a late-interaction model into one with fewer layers that shares its space."""

import copy
import json
import random
from collections.abc import Callable, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import torch
from sentence_transformers.util import batch_to_device
from torch import Tensor

from agentkit.encoders.pages import load_page_encoder
from agentkit.encoders.pages.loading import SPACE_FILE
from agentkit.encoders.pages.multi_vector import MultiVectorPages
from agentkit.errors import ModelError
from agentkit.training.data import Source, TrainingSet, listed, read_sets
from agentkit.training.fitting import Recipe, TrainingRun, trainable
from agentkit.training.layers import choose_layers, is_visual, keep_layers
from agentkit.training.losses import token_loss
from agentkit.training.report import TrainingResult
from agentkit.training.samples import Inputs, Sampler
from agentkit.training.settings import StudentSettings

_VALIDATION_BATCHES = 6


def train_student(
    data: Source | Sequence[Source],
    out: str | PathLike[str],
    *,
    teacher: str | PathLike[str],
    layers: int,
    settings: StudentSettings | None = None,
    corpus: str | PathLike[str] | None = None,
    weights: Sequence[float] = (),
    encoding: str | None = None,
    device: str | None = None,
    trust_remote_code: bool = False,
    progress: Callable[[str], None] = lambda _: None,
) -> TrainingResult:
    """Distil a late-interaction model. The same call resumes from the last checkpoint.

    Args:
        data: One or more folders of documents or labelled sets. No questions are needed.
        teacher: The model whose token vectors the student learns to give.
        layers: How many of its layers the student keeps.
        out, settings, corpus, weights, encoding, device, trust_remote_code, progress: As for
            `train_contextual`.

    Returns:
        The validation scores before and after, and the training history.
    """
    settings = settings or StudentSettings()
    data = listed(data)
    run = TrainingRun(
        Path(out), "distill", settings, [*data, corpus], device=device, progress=progress
    )
    encoder = load_page_encoder(
        fspath(teacher), device=run.device, trust_remote_code=trust_remote_code, trainable=True
    )
    if not isinstance(encoder, MultiVectorPages):
        raise ModelError(f"{encoder.identity.name} has no vector for each token to distil.")
    kept = choose_layers(_depth(encoder), layers)
    sets = read_sets(
        data,
        corpus=corpus,
        weights=weights,
        encoding=encoding,
        limit=settings.max_documents,
        seed=settings.seed,
        asked_only=False,
    )
    sets = [_usable(each, encoder) for each in sets]
    run.record(
        teacher=f"{encoder.identity.name}@{encoder.identity.revision}",
        layers=layers,
        sets=[each.describe() for each in sets],
    )
    return run.fit(StudentRecipe(encoder, kept, sets, settings))


def _depth(encoder: MultiVectorPages) -> int:
    return int(encoder.model[0].model.config.get_text_config().num_hidden_layers)


def _usable(data: TrainingSet, teacher: MultiVectorPages) -> TrainingSet:
    written = {id_ for id_, document in data.documents.items() if len(document.sentences)}
    return data.only(written | set(data.files if teacher.reads_images else ()))


class StudentRecipe(Recipe):
    """Trains the student. The teacher is not a submodule, so checkpoints leave it out."""

    def __init__(
        self,
        teacher: MultiVectorPages,
        kept: list[int],
        sets: Sequence[TrainingSet],
        settings: StudentSettings,
    ) -> None:
        super().__init__()
        self.teacher, self.kept = teacher, kept
        self.weights = [each.weight for each in sets]
        parts = [each.split(settings.held_back, settings.seed) for each in sets]
        self.samplers = [Sampler(training, teacher, settings) for training, _ in parts]
        self.held_back = [Sampler(held, teacher, settings) for _, held in parts]
        teacher.model.eval()
        self.student = copy.deepcopy(teacher.model)
        backbone = self.student[0].model
        keep_layers(backbone, kept)
        trainable(backbone)
        self.student.float()
        # Embeddings and the vision tower are frozen, so that unseen inputs keep their meaning.
        backbone.get_input_embeddings().requires_grad_(False)
        for name, parameter in backbone.named_parameters():
            if is_visual(name):
                parameter.requires_grad_(False)

    def draw(self, rng: random.Random) -> list[Inputs]:
        return rng.choices(self.samplers, self.weights)[0].draw(rng)

    def validation_batches(self) -> list[Any]:
        rng = random.Random(0)
        each = max(_VALIDATION_BATCHES // len(self.held_back), 2)
        return [sampler.draw(rng) for sampler in self.held_back for _ in range(each)]

    def measure(self, batch: list[Inputs]) -> dict[str, Tensor]:
        figures = {"loss": torch.zeros((), device=self.student.device)}
        for inputs in batch:
            task = "query" if inputs.kind == "query" else "document"
            features = self._features(inputs, task)
            # Each model writes its outputs into the dictionary that it is given.
            with torch.no_grad():
                wanted = self.teacher.model(dict(features), task=task)
            given = self.student(dict(features), task=task)["token_embeddings"]
            target, kept = wanted["token_embeddings"], wanted["attention_mask"].bool()
            figures["loss"] = figures["loss"] + inputs.share * token_loss(given, target, kept)
            cosines = torch.cosine_similarity(given[kept].float(), target[kept].float())
            figures[f"{inputs.kind}_cosine"] = cosines.mean()
        return figures

    def _features(self, inputs: Inputs, task: str) -> Any:
        model = self.teacher.model
        features = model.preprocess(inputs.items, prompt=model.prompts.get(task), task=task)
        return batch_to_device(features, model.device)

    def export(self, folder: Path) -> dict[str, object]:
        space = self.teacher.identity.space
        self.student.save(str(folder), create_model_card=False)
        (folder / SPACE_FILE).write_text(json.dumps({"format": 1, "space": space}), "utf-8")
        return {"space": space, "kept_layers": self.kept, "teacher_layers": _depth(self.teacher)}
