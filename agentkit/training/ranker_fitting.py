"""Fits the ranker's networks, from nothing or from given weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from agentkit.search.ranker import Network, Ranker
from agentkit.training.ranker_examples import Example, Examples

# Of the questions that have an answer, the share whose first hit is called weak.
FALSE_ALARMS = 0.06
_BATCH = 64
_PARAMETERS = ("linear", "hidden", "hidden_bias", "output", "bias")


@dataclass(frozen=True, slots=True)
class FitSettings:
    """`decay` pulls the weights to where they began. `dropout` hides features now and then."""

    hidden: int
    decay: float
    dropout: float
    steps: int = 400
    rate: float = 0.01


_OF_SENTENCES = FitSettings(hidden=24, decay=2e-2, dropout=0.1)
RECIPES = {
    "words": FitSettings(hidden=0, decay=1e-2, dropout=0.3, rate=0.02),
    "documents": FitSettings(hidden=8, decay=2e-3, dropout=0.05),
    "sentences": _OF_SENTENCES,
    "context": _OF_SENTENCES,
    "reranked": replace(_OF_SENTENCES, hidden=32, decay=3e-2, steps=800),
    "pages": FitSettings(hidden=0, decay=5e-3, dropout=0.05, rate=0.02),
    "answered": FitSettings(hidden=12, decay=1e-3, dropout=0.0, steps=600),
}
# A hundred questions can only nudge the weights.
_TUNING = FitSettings(hidden=0, decay=0.4, dropout=0.0, steps=120, rate=0.008)


def fit_ranker(sets: Sequence[Examples], start: Ranker | None = None) -> Ranker:
    """Every set weighs the same. With `start`, its weights are tuned, and kept where none teach."""
    networks = dict(start.networks) if start else {}
    for stage, recipe in RECIPES.items():
        if taught := [examples[stage] for examples in sets if examples.get(stage)]:
            recipe = _TUNING if start else recipe
            networks[stage] = fit_network(
                taught, recipe, networks.get(stage), ranks=stage != "answered"
            )
    return Ranker(networks)


def fit_network(
    sets: Sequence[Sequence[Example]], recipe: FitSettings, start: Network | None, *, ranks: bool
) -> Network:
    """A network that `ranks` each example's wanted rows first, or else tells yes from no."""
    examples = [example for each in sets for example in each]
    chances = np.concatenate([np.full(len(each), 1 / len(each) / len(sets)) for each in sets])
    names = start.features if start else tuple(dict.fromkeys(n for e in examples for n in e.names))
    inputs, present, wanted = _padded(examples, names)
    random = np.random.default_rng(0)
    network = start or _untrained(names, inputs[present], recipe.hidden, random)
    scaled = torch.from_numpy(
        np.nan_to_num((inputs - network.mean.astype("f4")) / network.scale.astype("f4"))
    )
    initial = [torch.tensor(getattr(network, name), dtype=torch.float32) for name in _PARAMETERS]
    anchors = [value if start else torch.zeros_like(value) for value in initial]
    weights = [value.clone().requires_grad_() for value in initial]
    linear, hidden, hidden_bias, output, bias = weights
    optimiser = torch.optim.Adam(weights, recipe.rate)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.02, recipe.steps)
    for _ in range(recipe.steps):
        batch = random.choice(len(examples), _BATCH if ranks else 8 * _BATCH, p=chances)
        shown = random.random((len(batch), 1, len(names))) >= recipe.dropout
        rows = scaled[batch] * torch.from_numpy(shown)
        scores = rows @ linear + (rows @ hidden + hidden_bias).relu() @ output + bias
        needed = torch.from_numpy(wanted[batch])
        if ranks:
            loss = _ranking_loss(
                scores.masked_fill(torch.from_numpy(~present[batch]), -1e4), needed
            )
        else:
            loss = torch.nn.functional.binary_cross_entropy_with_logits(
                scores, needed[:, 0].float()
            )
        pull = sum(((w - a) ** 2).sum() for w, a in zip(weights, anchors, strict=True))
        optimiser.zero_grad()
        torch.autograd.backward(loss + recipe.decay * pull)
        optimiser.step()
        schedule.step()
    fitted: dict[str, Any] = {
        name: w.detach().double().numpy() for name, w in zip(_PARAMETERS, weights, strict=True)
    }
    network = replace(network, **fitted)
    return network if ranks else _with_threshold(network, inputs[:, 0], wanted[:, 0, 0], chances)


def _ranking_loss(scores: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
    """How unlikely each group of wanted rows is, averaged over a question and then over all."""
    mass = (wanted.float() @ scores.softmax(dim=1)[:, :, None])[:, :, 0]
    real = wanted.any(dim=2)
    return (-((mass + 1e-6).log() * real).sum(dim=1) / real.sum(dim=1)).mean()


def _with_threshold(
    network: Network, inputs: np.ndarray, answered: np.ndarray, chances: np.ndarray
) -> Network:
    """Shift the scores so that, with each set of models, 0 gives the allowed false alarms."""
    features = dict(zip(network.features, inputs.T, strict=True))
    scores, flags = network(features), ("has_vectors", "has_reranker", "foreign")
    columns = [at for at, name in enumerate(network.features) if name in flags]
    modes, which = np.unique(
        network.inputs(features)[answered][:, columns], axis=0, return_inverse=True
    )
    cuts = [
        np.quantile(
            scores[answered][mine],
            FALSE_ALARMS,
            weights=chances[answered][mine],
            method="inverted_cdf",
        )
        for mine in (which == number for number in range(len(modes)))
    ]
    shift = np.linalg.lstsq(np.column_stack([modes, np.ones(len(modes))]), cuts)[0]
    linear = network.linear.copy()
    linear[columns] -= shift[:-1]
    return replace(network, linear=linear, bias=network.bias - shift[-1])


def _padded(
    examples: Sequence[Example], names: tuple[str, ...]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The features, which rows are there, and the wanted ones, with an entry for each example."""
    groups, rows = np.max([example.wanted.shape for example in examples], axis=0)
    inputs = np.full((len(examples), rows, len(names)), np.nan, np.float32)
    present = np.zeros((len(examples), rows), bool)
    wanted = np.zeros((len(examples), groups, rows), bool)
    for at, example in enumerate(examples):
        known = [n for n, name in enumerate(example.names) if name in names]
        columns = [names.index(example.names[n]) for n in known]
        inputs[at][: len(example.matrix), columns] = example.matrix[:, known]
        present[at, : len(example.matrix)] = True
        wanted[at, : len(example.wanted), : len(example.matrix)] = example.wanted
    return inputs, present, wanted


def _untrained(
    names: tuple[str, ...], rows: np.ndarray, hidden: int, random: np.random.Generator
) -> Network:
    known = np.ma.masked_invalid(rows[:: len(rows) // 50_000 + 1].astype(np.float64))
    return Network(
        features=names,
        mean=known.mean(axis=0).filled(0),
        # A rare flag must not be magnified without bound.
        scale=known.std(axis=0).filled(1).clip(min=0.1),
        linear=np.zeros(len(names)),
        hidden=random.normal(0, 1 / np.sqrt(len(names)), (len(names), hidden)),
        hidden_bias=np.zeros(hidden),
        output=random.normal(0, 0.1, hidden),
        bias=np.zeros(()),
    )
