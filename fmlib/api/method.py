"""The choices that ``fit`` was given, and the untrained model that they make for some data."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from fmlib.api.flow import Flow
from fmlib.api.identity import Identity
from fmlib.api.start_points import require_resolvable
from fmlib.model import Model, Problem, networks, recipe
from fmlib.model.conditions import LabelEncoder
from fmlib.model.encoders import SummaryEncoder
from fmlib.model.nets.patterns import find_patterns
from fmlib.model.objectives.base import Objective
from fmlib.model.objectives.choosing import choose_objective
from fmlib.paths import AffinePath
from fmlib.schema import Schema
from fmlib.schema.data import Data
from fmlib.schema.labels import Labels
from fmlib.spaces import Space
from fmlib.spaces.cells import Cells
from fmlib.training.batches import Batches, Settings, draw_pairs
from fmlib.training.streams import Rows, Table


@dataclass(frozen=True, kw_only=True)
class Method:
    """The arguments of :func:`fmlib.fit` with these names. ``source`` is a sampler, or None for the space's own.

    With ``free_pace``, the user has left the steps, the batch size and the learning rate to the recipe.
    """

    space: Space
    path: AffinePath
    source: Any
    objective: str | Objective
    net: nn.Module | None
    encoder: nn.Module | None = None
    independent: bool
    settings: Settings
    free_pace: bool
    device: torch.device

    def continuing(self, flow: Flow) -> "Method":
        """The same settings, for the space, the path, the source, the objective and the networks of ``flow``."""
        problem = flow.problem
        source = problem.source if self.source is None else self.source
        return replace(
            self,
            space=problem.space,
            path=problem.path,
            source=source,
            objective=flow.objective,
            net=flow.net,
            encoder=flow.model.encoder,
            settings=replace(self.settings, decay_weights=False),
        )

    def validating(self, schema: Schema, held_out: Data | None) -> "Method":
        """The same method, which the rows ``held_out`` judge, if there are any."""
        if held_out is None:
            return self
        with torch.device("cpu"):
            rows = held_out.encode(schema, self.space)
        return replace(self, settings=replace(self.settings, validation=Table(rows)))

    def set_up(self, schema: Schema, data: Data) -> tuple[Batches, Identity]:
        """The batches of an untrained model of the ``data``, and what tells this run from others."""
        with torch.device("cpu"):  # The data stays on the CPU, whatever torch's default device is.
            rows = data.encode(schema, self.space)
            stream = data.stream(schema, self.space, rows)
            shape = tuple(rows.x1.shape[1:])
            problem = Problem(
                space=self.space,
                path=self.path,
                shape=shape,
                source=self.space.source(shape) if self.source is None else self.source,
                independent=self.independent,
                continuous_labels=schema.labels is not None and None in schema.labels.classes,
                rows=stream.size,
            )
            default_network = self.net is None and isinstance(self.objective, str)
            regression = default_network and networks.starts_as_regression(problem, rows.x1)
            encoder = self._encoder(schema.labels, rows.codes, regression=regression)
            problem = replace(problem, conditions=0 if encoder is None else encoder.width)
            objective = choose_objective(self.objective, problem, own_network=self.net is not None)

            pilot = draw_pairs(stream, recipe.pilot_rows(problem.dim), problem, encoder, self.settings)
            if problem.flat and not schema.units.shifted:
                require_resolvable(pilot.x0, rows.x1)
            net: nn.Module
            if regression:
                net = _regression_network(problem, rows, encoder, schema.units.bounded)
            elif default_network and networks.starts_from_patterns(problem, rows.x1):
                net = networks.pattern_network(problem, pilot.x0, pilot.x1, _patterns(rows, encoder))
            elif self.net is None and isinstance(self.space, Cells) and type(encoder) is LabelEncoder:
                net = networks.table_network(problem, self.space, pilot.x1, encoder(pilot.codes))
            else:
                net = objective.network(problem, pilot.x0, pilot.x1) if self.net is None else copy.deepcopy(self.net)
            model = Model(net, problem, objective, encoder)
            settings = self._paced(model)
            identity = Identity(data.numbers.kept, rows, pilot, schema, model, settings)
        times = recipe.times(problem, net) if settings.times is None else settings.times
        return Batches(model.to(self.device), stream, replace(settings, times=times)), identity

    def _paced(self, model: Model) -> Settings:
        """Rotated gradients soon learn the rows by heart, so they are only for a run that held-out rows may stop."""
        if not (self.free_pace and self.net is None and recipe.gains_from_rotation(model.problem, model.net)):
            return self.settings
        if len(model.problem.shape) > 1:
            return replace(self.settings, rotate_gradients=True)
        lr = recipe.ROTATED_RATE * recipe.learning_rate(model)
        return replace(self.settings, rotate_gradients=True, batch_size=recipe.ROTATED_BATCH_SIZE, lr=lr)

    def _encoder(self, labels: Labels | None, codes: Tensor | None, *, regression: bool) -> LabelEncoder | None:
        """What turns the ``codes`` of the ``labels`` into the network's condition."""
        if labels is None or codes is None:
            if self.encoder is not None:
                raise ValueError("An encoder summarises each row's labels. Pass labels= too, or leave out encoder=.")
            return None
        if isinstance(self.encoder, LabelEncoder):  # That of a flow which is being continued.
            encoder = copy.deepcopy(self.encoder)
            encoder.optional = True
            return encoder
        scaled = codes.unflatten(1, labels.shape)
        if self.encoder is not None:
            labels.require_numbers()
            return SummaryEncoder.around(self.encoder, scaled)
        return SummaryEncoder.by_default(scaled, regression=regression) or labels.encoder()


def _patterns(rows: Rows, encoder: LabelEncoder | None) -> tuple[Tensor, Tensor]:
    """Each class has its own, if the first label is a class. Its one-hot vector then begins the condition."""
    if rows.codes is None or type(encoder) is not LabelEncoder or not encoder.classes[0]:
        return find_patterns(rows.x1, None, 0)
    return find_patterns(rows.x1, rows.codes[:, 0], encoder.classes[0])


def _regression_network(problem: Problem, rows: Rows, encoder: LabelEncoder | None, bounded: int) -> nn.Module:
    """The regression is on the columns of the condition that training does not change."""
    stride = -(-len(rows.x1) // recipe.regression_rows(problem.dim + problem.conditions))
    x1, codes, _ = rows.take(slice(None, None, stride))
    regressors, unseen = x1.new_zeros(len(x1), 0), 0
    if encoder is not None and codes is not None:
        if isinstance(encoder, SummaryEncoder):
            regressors, unseen = encoder.regressors(codes), encoder.unseen
        elif encoder.width <= 2 * recipe.MAX_REGRESSORS:  # A number takes two columns.
            regressors = encoder(codes)
    return networks.regression_network(problem, x1, regressors, unseen, bounded)
