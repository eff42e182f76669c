"""Runs a recipe with transformers' `Trainer`, which brings mixed precision and several GPUs."""

import json
import math
import random
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, Self

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import PrinterCallback, Trainer, TrainingArguments

from agentkit.encoders.device import choose_device, choose_dtype
from agentkit.encoders.loading import quiet_transformers
from agentkit.errors import ModelError, UsageError
from agentkit.evaluation.datasets import Dataset
from agentkit.evaluation.files import write_text
from agentkit.training.data import Source
from agentkit.training.report import TrainingResult, write_report
from agentkit.training.settings import RecipeSettings

RECORD = "training.json"
FORMAT = 1
_CURVE_POINTS = 40


class Recipe(nn.Module):
    """The weights to train, with their batches and loss."""

    def draw(self, rng: random.Random) -> Any:
        """A training batch that depends on `rng` alone, so that a resumed run sees the same."""
        raise NotImplementedError

    def validation_batches(self) -> list[Any]:
        """Batches of the validation documents."""
        raise NotImplementedError

    def measure(self, batch: Any) -> dict[str, Tensor]:
        """The batch's `loss`, and any other validation metrics."""
        raise NotImplementedError

    def export(self, folder: Path) -> dict[str, object]:
        """Save the model, and return what its card should say of it."""
        raise NotImplementedError

    def rate_groups(self) -> list[tuple[float, list[nn.Parameter]]]:
        """Groups of parameters, each with its multiple of the learning rate."""
        return [(1, list(self.parameters()))]

    def forward(self, batch: Any) -> dict[str, Tensor]:
        return self.measure(batch)

    def train(self, mode: bool = True) -> Self:
        # Dropout stays off: on a CPU it is slow, and rules out the fused attention kernel.
        return super().train(False)


def trainable(model: Any) -> Any:
    """Prepare a transformers model that was loaded for inference to be trained in place."""
    # On a GPU it is loaded with kernels for inference, which may have no gradients.
    if model.use_kernels and model.device.type != "cpu":
        model.reset_kernels()
    return model.float()


class TrainingRun:
    """An output folder: new, or holding an earlier attempt at the same training."""

    def __init__(
        self,
        folder: Path,
        recipe: str,
        settings: RecipeSettings,
        inputs: Sequence[Source | None],
        *,
        device: str | None,
        progress: Callable[[str], None],
    ) -> None:
        self.folder, self._settings = folder, settings
        self._checkpoints = folder / "checkpoints"
        for source in filter(None, inputs):
            place = source.corpus if isinstance(source, Dataset) else Path(source)
            if isinstance(place, Path) and folder.resolve().is_relative_to(place.resolve()):
                raise UsageError(f"{folder} is inside {place}. Save the model somewhere else.")
        self._arguments = _arguments(self._checkpoints, settings, device)
        self.device = str(self._arguments.device)
        self._progress = progress if self._arguments.should_save else lambda _: None
        self._record = self._read_record()
        self._agree({"recipe": recipe, **asdict(settings)})
        # No process may write the record while another has yet to look at the folder.
        self._arguments.distributed_state.wait_for_everyone()

    def main_process_first(self) -> AbstractContextManager[None]:
        """Lets one process fill a file that the others then read."""
        manager: AbstractContextManager[None] = self._arguments.main_process_first(local=False)
        return manager

    def record(self, **facts: object) -> None:
        """Record the run's inputs. Raises if existing checkpoints were made from others."""
        self._agree(facts)
        self._write_record()

    def fit(self, recipe: Recipe) -> TrainingResult:
        """Train from the last checkpoint, average the last few, and save the model and its card."""
        if "history" not in self._record:
            trainer = _Trainer(recipe, self._arguments, self._settings, self._progress)
            saved = self._saved()
            if saved:
                self._progress(f"Resuming from {saved[-1].name}")
            with quiet_transformers():
                trainer.train(resume_from_checkpoint=str(saved[-1]) if saved else None)
                self._arguments.distributed_state.wait_for_everyone()
                if self._arguments.should_save:
                    self._finish(recipe, trainer)
            self._arguments.distributed_state.wait_for_everyone()
            self._record = self._read_record()
        return TrainingResult.from_record(self.folder, self._record)

    def _finish(self, recipe: Recipe, trainer: "_Trainer") -> None:
        averaged = self._saved()[-self._settings.average :]
        recipe.load_state_dict(average_weights([each / "model.safetensors" for each in averaged]))
        self._record |= {
            "averaged": [_step(each) for each in averaged],
            "validation": trainer.validate(),
            "history": trainer.history(),
            "model": recipe.export(self.folder),
        }
        write_report(self.folder, self._record)
        self._write_record()
        shutil.rmtree(self._checkpoints)

    def _saved(self) -> list[Path]:
        """The checkpoints, oldest first. The trainer writes its state last, so these are whole."""
        states = self._checkpoints.glob("checkpoint-*/trainer_state.json")
        return sorted((state.parent for state in states if state.stat().st_size), key=_step)

    def _agree(self, facts: dict[str, Any]) -> None:
        plan, facts = self._record["plan"], json.loads(json.dumps(facts))
        changed = [key for key, value in facts.items() if plan.get(key, value) != value]
        if changed and ("history" in self._record or self._saved()):
            raise UsageError(
                f"{self.folder} holds a run that differs in: {', '.join(changed)}. "
                "Choose another folder, or delete that one."
            )
        plan |= facts

    def _read_record(self) -> dict[str, Any]:
        file = self.folder / RECORD
        if not file.is_file():
            if self.folder.exists() and (self.folder.is_file() or any(self.folder.iterdir())):
                raise UsageError(f"{self.folder} is in use. Name a new or empty folder.")
            return {"format": FORMAT, "plan": {}}
        try:
            record: dict[str, Any] = json.loads(file.read_bytes())
            newer, _ = record["format"] > FORMAT, record["plan"]
        except (ValueError, KeyError, TypeError) as error:
            raise UsageError(f"{file} is not the record of a run. Name a new folder.") from error
        if newer:
            raise UsageError(f"{self.folder} was written by a newer release of agentkit.")
        return record

    def _write_record(self) -> None:
        if self._arguments.should_save:
            write_text(self.folder / RECORD, json.dumps(self._record, indent=2))


def average_weights(files: Sequence[Path]) -> dict[str, Tensor]:
    """The mean of several checkpoints, read one at a time."""
    mean = load_file(files[0])
    for count, file in enumerate(files[1:], 2):
        for name, weights in load_file(file).items():
            mean[name] = (
                mean[name].lerp(weights, 1 / count) if weights.is_floating_point() else weights
            )
    return mean


def _step(checkpoint: Path) -> int:
    return int(checkpoint.name.removeprefix("checkpoint-"))


class _Arguments(TrainingArguments):  # type: ignore[misc]
    @property
    def n_gpu(self) -> int:
        # A batch cannot be cut up by DataParallel. Several GPUs take a process each (torchrun).
        return min(int(super().n_gpu), 1)


def _arguments(checkpoints: Path, settings: RecipeSettings, device: str | None) -> _Arguments:
    chosen = choose_device(device)
    if chosen.index:
        raise UsageError(f"To train on {device}, set CUDA_VISIBLE_DEVICES={chosen.index}.")
    interval = math.ceil(settings.steps / settings.checkpoints)
    return _Arguments(
        output_dir=str(checkpoints),
        max_steps=settings.steps,
        learning_rate=settings.learning_rate,
        lr_scheduler_type="warmup_stable_decay",
        warmup_steps=int(settings.warmup * settings.steps),
        lr_scheduler_kwargs={
            "num_decay_steps": int(settings.decay * settings.steps),
            "decay_type": "linear",
        },
        use_cpu=chosen.type == "cpu",
        bf16=choose_dtype(chosen) == torch.bfloat16,
        seed=settings.seed,
        # One item of the data is a whole batch.
        per_device_train_batch_size=1,
        train_sampling_strategy="sequential",
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        ddp_find_unused_parameters=True,
        eval_strategy="steps",
        eval_on_start=True,
        eval_steps=interval,
        save_steps=interval,
        # One more than is averaged, since a half-written checkpoint counts too.
        save_total_limit=settings.average + 1,
        logging_steps=max(settings.steps // _CURVE_POINTS, 1),
        logging_nan_inf_filter=False,
        disable_tqdm=True,
        report_to="none",
    )


class _Batches(torch.utils.data.Dataset[dict[str, Any]]):
    def __init__(self, recipe: Recipe, count: int, seed: int) -> None:
        self._recipe, self._count, self._seed = recipe, count, seed

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: int) -> dict[str, Any]:
        return {"batch": self._recipe.draw(random.Random(f"{self._seed} {number}"))}


class _Trainer(Trainer):  # type: ignore[misc]
    def __init__(
        self,
        recipe: Recipe,
        arguments: _Arguments,
        settings: RecipeSettings,
        progress: Callable[[str], None],
    ) -> None:
        groups = [
            {"params": [p for p in group if p.requires_grad], "lr": rate * settings.learning_rate}
            for rate, group in recipe.rate_groups()
        ]
        batches = _Batches(recipe, settings.steps * arguments.world_size, settings.seed)
        super().__init__(
            model=recipe,
            args=arguments,
            train_dataset=batches,
            # It must be given one, though `evaluate` below has its own.
            eval_dataset=(),
            data_collator=lambda items: items[0],
            optimizers=(torch.optim.AdamW(groups, fused=True), None),
        )
        self.remove_callback(PrinterCallback)
        self._recipe, self._progress = recipe, progress
        self._first_log: tuple[int, float] | None = None

    @cached_property
    def _held_back(self) -> list[Any]:
        return self._recipe.validation_batches()

    def validate(self) -> dict[str, float]:
        with torch.no_grad():
            figures = [self._recipe(batch) for batch in self._held_back]
        names = dict.fromkeys(name for each in figures for name in each)
        return {name: fmean(f[name].item() for f in figures if name in f) for name in names}

    def evaluate(self, *_: Any, **__: Any) -> dict[str, float]:
        figures = {f"eval_{name}": value for name, value in self.validate().items()}
        self.log(figures)
        # This clears the trainer's request for an evaluation.
        self.callback_handler.on_evaluate(self.args, self.state, self.control, figures)
        return figures

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        super().log(logs, start_time)
        step, steps = self.state.global_step, self.args.max_steps
        if not all(math.isfinite(logs.get(name, 0)) for name in ("loss", "eval_loss")):
            raise ModelError(f"Training diverged by step {step}. Lower the learning rate.")
        first, began = self._first_log = self._first_log or (step, time.monotonic())
        shown = [f"{name.replace('_', ' ')} {value:.3g}" for name, value in _figures(logs).items()]
        if "loss" in logs and first < step < steps:
            minutes = (time.monotonic() - began) / (step - first) * (steps - step) / 60
            shown.append(f"about {math.ceil(minutes)} min left")
        if shown:
            self._progress(f"Step {step} of {steps}: {', '.join(shown)}")

    def history(self) -> list[dict[str, float]]:
        rows: dict[int, dict[str, float]] = {}
        for logs in self.state.log_history:
            rows.setdefault(logs["step"], {"step": logs["step"]}).update(_figures(logs))
        return list(rows.values())


def _figures(logs: dict[str, float]) -> dict[str, float]:
    return {
        name.replace("eval_", "validation_"): value
        for name, value in logs.items()
        if name in ("loss", "learning_rate") or name.startswith("eval_")
    }
