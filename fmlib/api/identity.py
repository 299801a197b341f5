"""Telling one training run from another, so that a checkpoint resumes only its own."""

import hashlib
from dataclasses import is_dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from fmlib.model import Model
from fmlib.model.encoders import SummaryEncoder
from fmlib.model.model import Examples
from fmlib.schema import Schema
from fmlib.training import parallel
from fmlib.training.batches import Pairs, Settings, draw_times
from fmlib.training.stopping import mean_loss
from fmlib.training.streams import Rows


class Identity:
    """The data and the settings of a run, but for its number of steps, which may be raised.

    Args:
        given: the data in its own units.
        rows: the data as the model sees it.
        pilot: the first pairs that were drawn. They stand for the source and the coupling.
        schema: the run's schema.
        model: the untrained model.
        settings: how it is trained.
    """

    def __init__(
        self, given: Tensor, rows: Rows, pilot: Pairs, schema: Schema, model: Model, settings: Settings
    ) -> None:
        t = draw_times(1, settings)[:32]  # They stand for the distribution of times.
        problem = model.problem
        classes = None if schema.labels is None else (schema.labels.names, schema.labels.classes)
        parts = [problem.space, problem.path, model.objective, settings.coupling]
        self._description = [
            *map(_describe, parts),
            *map(_describe_layer, model.net.modules()),
            *map(_describe_layer, model.encoder.modules() if isinstance(model.encoder, SummaryEncoder) else []),
            replace(settings, steps=None, times=None, coupling=None),
            schema.columns,
            classes,
            parallel.size(),
        ]
        held_out = () if settings.validation is None else settings.validation.rows
        self._tensors = [tensor for tensor in (given, *rows, *held_out, *pilot, t) if tensor is not None]
        self._pairs = Pairs(*(None if part is None else part[: len(t)] for part in pilot))  # type: ignore[arg-type]
        self._t = t.to(torch.get_default_dtype())

    @cached_property
    def digest(self) -> str:
        """A hash of it all. It reads all the data, so a run that is never stored or shared goes without."""
        digest = hashlib.sha256(repr(self._description).encode())
        for tensor in self._tensors:
            digest.update(tensor.cpu().double().numpy().tobytes())
        return digest.hexdigest()

    def probe(self, model: Model) -> float:
        """The loss of ``model`` on a few fixed examples. It reveals changed code, which the digest cannot see."""
        x0, x1, codes = self._pairs
        with torch.random.fork_rng(devices=[]), torch.device("cpu"):
            torch.default_generator.manual_seed(0)
            tensors = model.objective.examples(model.problem, x0, x1, self._t)
        return mean_loss(model, [Examples(codes, tuple(map(model.place, tensors)))])


def _describe(part: Any) -> str:
    """A dataclass with its fields. Anything else by its class alone, since its ``repr`` may hold an address."""
    return repr(part) if is_dataclass(part) else type(part).__name__


def _describe_layer(layer: nn.Module) -> tuple[Any, ...]:
    """Its class, the numbers among its attributes, and the shapes of its weights. Those are drawn anew in each run."""
    numbers = {name: value for name, value in vars(layer).items() if type(value) in (int, float)}
    return type(layer).__name__, numbers, [tuple(weight.shape) for weight in layer.parameters(recurse=False)]
