"""How long to train: as told, until held-out rows stop gaining, or for as long as trial runs did."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fmlib.model import recipe
from fmlib.model.model import Examples, Model
from fmlib.spaces.cells import Cells
from fmlib.training import parallel
from fmlib.training.adam import Adam
from fmlib.training.batches import Batches, Settings
from fmlib.training.evened import Evened
from fmlib.training.history import History, still_improving
from fmlib.training.run import Run
from fmlib.training.soap import Soap
from fmlib.training.stopping import EarlyStopping
from fmlib.training.streams import Split, Stream, Table


class Folds(nn.ModuleList):
    """Copies of a model that train side by side, each on its own rows."""

    def forward(self, batches: Sequence[Examples]) -> Tensor:
        """The sum of the copies' losses, each on its own batch."""
        return torch.stack([model(batch) for model, batch in zip(self, batches, strict=True)]).sum()


class Training:
    """The whole training of ``model`` on ``data``: its run and, for a small table, the trials that come first.

    A larger table with categories or gaps ends with a short stretch on all its rows, the held-out ones too.
    """

    def __init__(self, model: Model, data: Stream, settings: Settings) -> None:
        self.model = model
        self.data = data
        self.settings = settings
        self.lr = recipe.learning_rate(model) if settings.lr is None else settings.lr
        self.weight_decay = recipe.weight_decay(model.problem) if settings.decay_weights else 0.0
        cap = recipe.max_steps(model.problem, model.net)
        steps = settings.steps or (recipe.rotated_steps(cap) if settings.rotate_gradients else cap)
        small = model.problem.rows <= recipe.FEW_ROWS and recipe.count_weights(model) <= recipe.FEW_WEIGHTS
        # In a small table of a few common rows, a fold that lacks one of them would only say that learning is harmful.
        hold_out = settings.steps is None and not (small and data.repetitive)
        if settings.validation is not None:
            splits = [Split(data, settings.validation)]
        else:
            splits = self._splits(recipe.FOLDS if small else None) if hold_out else []

        with_trials = small and settings.validation is None
        self.trials = self._trials(splits, steps) if splits and with_trials else None
        stopping = None
        if splits and not with_trials:
            data = splits[0].training
            stopping = EarlyStopping(model, Batches(model, splits[0].held_out, settings).fixed())
        optimiser = Soap if settings.rotate_gradients else Adam
        self.run = Run(model, self._batches(data).block, steps, self.lr, stopping, self.weight_decay, optimiser)
        #: The run that held-out rows judge, if any do.
        self.judged = self.trials or self.run

        parallel.separate_random_states()
        self.data.restart()

    @property
    def current(self) -> Run:
        """The run that is under way."""
        return self.run if self.trials is None or self.trials.finished else self.trials

    @property
    def finished(self) -> bool:
        """Whether training is over."""
        return self.current.finished

    def train_block(self) -> None:
        """Take the next few steps."""
        self.current.train_block()
        self._follow_trials()
        self._take_in_held_out_rows()

    def best(self) -> tuple[Model, Tensor]:
        """A copy of the best model so far, and the losses that led to it."""
        run = self.current
        run.model.zero_grad()
        weights, step = run.best()
        best = copy.deepcopy(run.model).eval()
        best.load_state_dict(weights)
        losses = torch.tensor(run.losses[:step], device="cpu")
        return (best[0], losses / len(best)) if isinstance(best, Folds) else (best, losses)  # type: ignore[return-value]

    def history(self) -> History:
        """How training has gone so far."""
        judged = self.judged
        held_out = [] if judged.stopping is None else judged.stopping.losses
        folds = len(judged.model) if isinstance(judged.model, Folds) else 1
        return History(self.current.step, self._reason(judged, held_out), torch.tensor(held_out, device="cpu") / folds)

    def _reason(self, judged: Run, held_out: list[float]) -> str:
        """Why training has stopped. ``judged`` is the run that measured the ``held_out`` losses, if any did."""
        if not self.finished:
            return "unfinished"
        if not held_out:
            return "unjudged" if self.settings.steps is None else "steps"
        if judged.step < judged.steps:
            return "trials" if judged is self.trials else "held out"
        return "improving" if still_improving(held_out) else "cap"

    def state_dict(self) -> dict[str, Any]:
        """All that a later process needs to go on."""
        own = {"random": _random_state(self.model), "stream": self.data.state_dict()}
        judged = None if self.judged is self.run else self.judged.state_dict()
        return {"run": self.run.state_dict(), "trials": judged, "processes": parallel.gather(own)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take up where :meth:`state_dict` was called."""
        if state["trials"] is not None and self.judged.stopping is not None:
            self.judged.load_state_dict(state["trials"])
            self._follow_trials()
            self._take_in_held_out_rows()
        self.run.load_state_dict(state["run"])
        own = state["processes"][parallel.rank()]
        self.data.load_state_dict(own["stream"])
        _set_random_state(self.model, own["random"])

    def _batches(self, data: Stream) -> Batches:
        problem = self.model.problem
        if isinstance(problem.space, Cells) and isinstance(data, Table) and recipe.evens_shares(problem):
            data = Evened.of(data.rows, problem.space)
        return Batches(self.model, data, self.settings)

    def _splits(self, folds: int | None) -> list[Split]:
        classes = () if self.model.encoder is None else self.model.encoder.classes
        with torch.device("cpu"):
            return self.data.splits(folds, torch.tensor(classes, dtype=torch.bool))

    def _trials(self, splits: list[Split], steps: int) -> Run:
        folds = Folds(copy.deepcopy(self.model) for _ in splits)
        fixed = [Batches(self.model, split.held_out, self.settings).fixed() for split in splits]
        held_out = list(zip(*fixed, strict=True))
        batches = [self._batches(split.training) for split in splits]

        def draw_block() -> list[tuple[Examples, ...]]:
            return list(zip(*(each.block() for each in batches), strict=True))

        return Run(folds, draw_block, steps, self.lr, EarlyStopping(folds, held_out), self.weight_decay)

    def _follow_trials(self) -> None:
        """Give the real run as many steps as the trials' best.

        With its rate falling to zero over those steps, it stops short of where the trials were. That is as it should
        be: the likelihood of new rows starts to fall before their loss starts to rise.
        """
        if self.trials is not None and self.trials.finished:
            _, self.run.steps = self.trials.best()

    def _take_in_held_out_rows(self) -> None:
        """Once a table's own held-out rows have chosen the best weights, go on from those with all the rows."""
        run, data = self.run, self.data
        held_out = run.stopping is not None and self.settings.validation is None
        if held_out and run.finished and isinstance(self.model.problem.space, Cells) and isinstance(data, Table):
            steps = recipe.last_stretch(run.best()[1], data.rows.x1.numel(), self.settings.batch_size)
            self.run = run.extended(self._batches(data).block, steps) if steps else run


def _random_state(model: Model) -> dict[str, Tensor]:
    """The state of the CPU's generator, and of the model's device's."""
    state = {"cpu": torch.get_rng_state()}
    device = next(model.parameters()).device
    if device.type != "cpu":
        state[device.type] = torch.get_device_module(device).get_rng_state(device)
    return state


def _set_random_state(model: Model, state: dict[str, Tensor]) -> None:
    torch.set_rng_state(state["cpu"])
    device = next(model.parameters()).device
    if device.type != "cpu" and device.type in state:
        torch.get_device_module(device).set_rng_state(state[device.type], device)
