"""Trains a contextual sentence encoder from questions and their documents, with no chunk labels."""

import random
import shutil
from collections.abc import Callable, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from agentkit.encoders.head import Head
from agentkit.encoders.loading import locate, quiet_transformers
from agentkit.encoders.presets import preset
from agentkit.encoders.trainable import TrainableChunker
from agentkit.errors import UsageError
from agentkit.training import losses
from agentkit.training.chunking import Batch, Batcher
from agentkit.training.data import Source, TrainingSet, listed, read_sets
from agentkit.training.fitting import Recipe, TrainingRun, trainable
from agentkit.training.names import NameFilter
from agentkit.training.report import TrainingResult
from agentkit.training.settings import DEFAULT_TEACHER, ContextualSettings
from agentkit.training.teacher_cache import CachedTeacher
from agentkit.training.teachers import Teacher, load_teacher

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

SEPARATOR = "<|chunk_sep|>"
# Learning rates of the new weights, as multiples of that for the pretrained ones.
_PROJECTION_RATE = 10
_SUMMARY_RATE = 300
# Added to each token's relative idf, to bound the logarithm of the commonest tokens.
_RARITY_FLOOR = 0.02


def train_contextual(
    data: Source | Sequence[Source],
    out: str | PathLike[str],
    *,
    base: str | PathLike[str] | None = None,
    teacher: str | Teacher = DEFAULT_TEACHER,
    settings: ContextualSettings | None = None,
    corpus: str | PathLike[str] | None = None,
    weights: Sequence[float] = (),
    encoding: str | None = None,
    writer: "BaseChatModel | None" = None,
    cache: str | PathLike[str] | None = None,
    device: str | None = None,
    trust_remote_code: bool = False,
    progress: Callable[[str], None] = lambda _: None,
) -> TrainingResult:
    """Train a contextual sentence encoder. The same call resumes from the last checkpoint.

    Args:
        data: One or more labelled sets, files of questions or folders of documents.
        out: The folder in which the model is saved.
        base: The model to start from. By default the `cpu` preset's.
        teacher: The model that scores each sentence's relevance to a question.
        settings: Steps, learning rate and the like.
        corpus, encoding: As for `load_dataset`.
        weights: How often each set is sampled.
        writer: A chat model that writes the questions for a set that has none.
        cache: The folder of the teacher's scores.
        device, trust_remote_code: As for `Index`.
        progress: Called with each line of the log.

    Returns:
        The validation scores before and after, and the training history.
    """
    settings = settings or ContextualSettings()
    data = listed(data)
    base = fspath(base or str(preset("cpu").sentence_model))
    run = TrainingRun(
        Path(out), "contextual", settings, [*data, corpus], device=device, progress=progress
    )
    sets = read_sets(
        data,
        corpus=corpus,
        weights=weights,
        encoding=encoding,
        limit=settings.write_questions,
        seed=settings.seed,
        asked_only=True,
    )
    if unasked := [each.name for each in sets if not each.questions and writer is None]:
        raise UsageError(
            f"{unasked[0]} has no questions. Give a file of questions with --corpus, or name a "
            "chat model with --model to write them."
        )
    teacher = load_teacher(teacher, device=run.device, trust_remote_code=trust_remote_code)
    encoder = TrainableChunker(
        base, device=run.device, window=settings.window, trust_remote_code=trust_remote_code
    )
    sizes = _sizes(encoder, settings)
    run.record(base=f"{base}@{encoder.identity.revision}", teacher=teacher.name)
    for number, each in enumerate(sets):
        if writer is not None and not each.questions:
            from agentkit.training.questions import write_questions

            file = run.folder / "questions" / f"set-{number + 1}.jsonl"
            with run.main_process_first():
                sets[number] = write_questions(
                    each,
                    writer,
                    file,
                    count=settings.write_questions,
                    seed=settings.seed,
                    progress=progress,
                )
    sets = [_usable(each, encoder) for each in sets]
    run.record(sets=[each.describe() for each in sets])
    cached = CachedTeacher(teacher, None if cache is None else Path(cache))
    return run.fit(ContextualRecipe(encoder, sets, cached, sizes, settings, trust_remote_code))


def _usable(data: TrainingSet, encoder: TrainableChunker) -> TrainingSet:
    asked = {id_ for question in data.questions for id_ in question.documents}
    documents = data.only(asked).documents
    # A blank scan has no sentences, and text that the tokenizer drops has no tokens.
    return data.only(
        {i for i, d in documents.items() if len(d.sentences) and encoder.tokenize([d.text])[0]}
    )


def _sizes(encoder: TrainableChunker, settings: ContextualSettings) -> list[int]:
    width = encoder.identity.width
    if not all(0 < size <= width for size in settings.sizes):
        raise UsageError(f"Sizes must be from 1 to {width}, not {list(settings.sizes)}.")
    return sorted(set(settings.sizes or [max(width // part, 1) for part in (1, 2, 4)]))


class ContextualRecipe(Recipe):
    """Trains a `TrainableChunker` in place, so that training and search run the same code."""

    def __init__(
        self,
        encoder: TrainableChunker,
        sets: Sequence[TrainingSet],
        teacher: Teacher,
        sizes: Sequence[int],
        settings: ContextualSettings,
        trust_remote_code: bool = False,
    ) -> None:
        from transformers import AutoTokenizer

        super().__init__()
        self.encoder, self.settings = encoder, settings
        self.weights = [each.weight for each in sets]
        self.batchers: list[Batcher] = []
        self.held_back: list[Batcher] = []
        texts: list[str] = []
        for each in sets:
            names = NameFilter(each.documents) if settings.hide_names else None
            parts = each.split(settings.held_back, settings.seed)
            training, held = (
                Batcher(p, encoder.tokenizer, teacher, names, settings) for p in parts
            )
            if len(training.ids) < 2:
                raise UsageError(f"Too few questions of {each.name} are about different documents.")
            self.batchers.append(training)
            self.held_back.append(held)
            texts += [f"{d.title}\n{d.text}" for d in parts[0].documents.values()]

        self.base_folder = locate(encoder.identity.name, encoder.identity.revision)[0]
        self.body = trainable(encoder.model)
        with quiet_transformers():
            self.tokenizer = AutoTokenizer.from_pretrained(
                self.base_folder, trust_remote_code=trust_remote_code
            )
            self.head = self._new_head(sizes)
        self.head.rarity.copy_(_rarity(encoder.tokenizer, texts, len(self.head.rarity)))
        encoder.use_head(self.head)

        # The embedding table is frozen, to save optimiser memory. Only the separator is learned.
        table = self.body.get_input_embeddings().requires_grad_(False)
        self.separator = nn.Parameter(table.weight[self.head.separator].clone())
        table.register_forward_hook(self._insert_separator)

    def _new_head(self, sizes: Sequence[int]) -> Head:
        """A head that starts from the base's own, if it has been trained before."""
        earlier, frame = self.encoder.head, self.encoder.document_frame
        self.tokenizer.add_tokens([SEPARATOR], special_tokens=True)
        separator = self.tokenizer.convert_tokens_to_ids(SEPARATOR)
        if separator >= self.body.get_input_embeddings().num_embeddings:
            self.body.resize_token_embeddings(separator + 1, mean_resizing=False)
        table = self.body.get_input_embeddings().weight.data
        head = Head(
            hidden=self.body.config.hidden_size,
            vocabulary=len(table),
            sizes=sizes,
            separator=separator,
            window=frame.size,
        )
        if earlier is None:
            like = table[frame.closing[-1]] if frame.closing else table[:separator].mean(dim=0)
            table[separator] = like
        else:
            head.load_state_dict(
                earlier.state_dict() | {"projection": earlier.projection[: head.width]}
            )
        if not self.settings.summary:
            head.summary_weight.requires_grad_(False).zero_()
        return head.to(table.device)

    def _insert_separator(self, _: nn.Module, inputs: tuple[Tensor], embedded: Tensor) -> Tensor:
        return torch.where((inputs[0] == self.head.separator)[..., None], self.separator, embedded)

    def rate_groups(self) -> list[tuple[float, list[nn.Parameter]]]:
        head = self.head
        return [
            (1, list(self.body.parameters())),
            (_PROJECTION_RATE, [head.projection, self.separator]),
            (_SUMMARY_RATE, [head.salience, head.rarity_weight, head.summary_weight]),
        ]

    def draw(self, rng: random.Random) -> Batch:
        return rng.choices(self.batchers, self.weights)[0].draw(rng)

    def measure(self, batch: Batch) -> dict[str, Tensor]:
        settings = self.settings
        chunks = self.encoder.embed_documents(batch.documents)
        queries = self.encoder.embed_queries(batch.queries)
        owners, gold, relevance, false_negatives = (t.to(chunks.device) for t in _targets(batch))
        loss = chunks.new_zeros(())
        with torch.autocast(chunks.device.type, enabled=False):
            for size in reversed(self.head.sizes):
                scores = losses.cosines(queries, chunks, size=size, int8=settings.int8)
                scores = (scores / settings.temperature).masked_fill(
                    false_negatives, losses.EXCLUDED
                )
                loss = loss + settings.document_weight * losses.document_loss(scores, owners, gold)
                loss = loss + settings.distillation_weight * losses.distillation_loss(
                    scores, relevance, settings.teacher_temperature
                )
        favourite = scores.gather(1, relevance.argmax(dim=1, keepdim=True))
        return {
            "loss": loss / len(self.head.sizes),
            "document_at_1": (owners[scores.argmax(dim=1)] == gold).float().mean(),
            "teacher_at_10": ((scores > favourite).sum(dim=1) < 10).float().mean(),
        }

    def validation_batches(self) -> list[Any]:
        return [batcher.whole() for batcher in self.held_back]

    def export(self, folder: Path) -> dict[str, object]:
        self.body.get_input_embeddings().weight.data[self.head.separator] = self.separator.data
        self.body.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
        self.head.save(folder)
        # It holds the prompts that the model was trained with.
        if (prompts := self.base_folder / "config_sentence_transformers.json").is_file():
            shutil.copyfile(prompts, folder / prompts.name)
        return {"sizes": self.head.sizes, "window": self.head.window}


def _targets(batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each chunk's and each query's document, then [query, chunk] relevance and a loss mask."""
    owners = np.repeat(np.arange(len(batch.documents)), [len(each) for each in batch.documents])
    relevance = np.full((len(batch.queries), len(owners)), -np.inf, dtype=np.float32)
    false_negatives = np.zeros(relevance.shape, dtype=bool)
    for query, document in enumerate(batch.gold):
        relevance[query, owners == document] = batch.relevance[query]
    for query, document in batch.false_negatives:
        false_negatives[query, owners == document] = True
    return (
        torch.tensor(owners),
        torch.tensor(batch.gold),
        torch.tensor(relevance),
        torch.tensor(false_negatives),
    )


def _rarity(tokenizer: Tokenizer, texts: Sequence[str], vocabulary: int) -> Tensor:
    """The log of each token's inverse document frequency, as a share of the greatest."""
    counts = np.zeros(vocabulary)
    for text in texts:
        # Special tokens are counted too, so they get a low weight in a query's mean.
        counts[np.unique(tokenizer.encode(text).ids)] += 1
    idf = np.log((len(texts) + 1) / (counts + 0.5))
    return torch.tensor(np.log(idf / idf.max() + _RARITY_FLOOR))
