"""Keeping a training run in a file, and going on with it later to the same result."""

import math
import os
import tempfile
import time
import warnings
from pathlib import Path

import torch

from fmlib.api.identity import Identity
from fmlib.schema import Schema
from fmlib.storage import Saved, read_training, write
from fmlib.training import parallel
from fmlib.training.plan import Training

#: A checkpoint is written at this interval.
SECONDS = 60.0


class Checkpoint:
    """The file that a training run is kept in: a saved model, and beside it the state of the training.

    Create it before anything random happens. The set-up of a run (the first weights, the held-out rows) is not stored:
    it is repeated, from the random state that the run first started with.
    """

    def __init__(self, file: str | os.PathLike[str] | None, *, open_ended: bool = False) -> None:
        self.file = None if file is None else Path(file)
        self.saved = read_training(self.file) if self.file is not None and self.file.exists() else None
        if not parallel.agree(self.saved is None):
            raise FileNotFoundError(f"Only some processes can see {self.file}. Put it where all of them can read it.")
        self.origin = parallel.gather(torch.get_rng_state())[0] if self.saved is None else self.saved["origin"]
        torch.set_rng_state(self.origin)
        self.identity: Identity | None = None
        #: Whether this is the second run of its call, which has normal scores in its schema.
        self.normal_scores = self.saved is not None and self.saved["normal_scores"]
        #: Whether the run began without ``steps``. If it is given some later, it keeps the pace that it began with.
        self.open_ended = open_ended if self.saved is None else self.saved.get("open_ended", False)
        self.written = time.monotonic()

    def begin_normal_scores(self) -> None:
        """Give the file to the run with normal scores, which starts from the same random state as the first did."""
        if not self.normal_scores:
            self.saved = None
        self.normal_scores = True
        torch.set_rng_state(self.origin)

    def claim(self, identity: Identity) -> None:
        """Say which run this is. Every process, and the run that is resumed, must agree. Only such a run can resume."""
        self.identity = identity
        if parallel.size() > 1 and not parallel.agree(identity.digest):
            raise ValueError(
                "The processes were given different data or settings. Give each the whole data, without a "
                "DistributedSampler: fit gives them different batches."
            )
        if self.saved is not None and self.saved["digest"] != identity.digest:
            raise self._another_run("other data, settings, network or number of processes")

    def begin(self, schema: Schema, training: Training) -> None:
        """Take up the run in the file, if there is one. Then write it, to find out now if that cannot be done."""
        if self.saved is not None and self.identity is not None:
            steps = training.settings.steps
            taken = len(self.saved["run"]["losses"])
            if (steps is None and self.saved["steps"] is not None) or (steps is not None and steps < taken):
                raise self._another_run(f"steps={self.saved['steps']}, of which {taken} are taken")
            training.load_state_dict(self.saved)
            probed, _ = training.best()
            if stopping := self.saved["run"]["stopping"]:  # A run that is now given steps keeps no best weights.
                probed.load_state_dict(stopping["best"])
            if not math.isclose(self.identity.probe(probed), self.saved["probe"], rel_tol=1e-3, abs_tol=1e-5):
                raise self._another_run("a network, path or objective that computes something else")
        if self.file is not None and not (self.saved is not None and training.finished):
            self._write(self.file, schema, training)

    @property
    def due(self) -> bool:
        """Whether it is time to write the file again."""
        return self.file is not None and time.monotonic() >= self.written + SECONDS

    def update(self, schema: Schema, training: Training) -> None:
        """Write the file, if there is one. Training goes on if that fails: the model is worth more than its copy."""
        try:
            if self.file is not None:
                self._write(self.file, schema, training)
        except OSError as error:
            warnings.warn(f"The checkpoint could not be written ({error}). Save the flow elsewhere.", stacklevel=2)

    def rescue(self, schema: Schema, training: Training) -> str:
        """Write a run that was interrupted, to a temporary folder if need be, and say how to get it back."""
        file = self.file
        try:
            if file is not None:
                self._write(file, schema, training)
        except OSError:
            file = None
        if file is None:
            folder = parallel.gather(tempfile.mkdtemp(prefix="fmlib-") if parallel.rank() == 0 else "")[0]
            file = Path(folder) / "checkpoint.safetensors"
            self._write(file, schema, training)
        resume = "" if self.identity is None else f"To go on, repeat the call with checkpoint={str(file)!r}. "
        return (
            f"Training stopped at step {training.current.step}, and is saved. {resume}"
            f"To open the model so far: flow = fm.load({str(file)!r})"
        )

    def _write(self, file: Path, schema: Schema, training: Training) -> None:
        """The first process writes. The others wait for it, and fail if it does."""
        self.written = time.monotonic()
        model, losses = training.best()
        state = training.state_dict()
        state |= {
            "origin": self.origin,
            "normal_scores": self.normal_scores,
            "open_ended": self.open_ended,
            "steps": training.settings.steps,
            "digest": None,
        }
        if self.identity is not None:
            state |= {"digest": self.identity.digest, "probe": self.identity.probe(model)}
        failure = None
        try:
            if parallel.rank() == 0:
                write(Saved(schema, model, losses, training.history()), file, state)
        except OSError as error:
            failure = error
        if (failure := parallel.gather(failure)[0]) is not None:
            raise failure

    def _another_run(self, difference: str) -> ValueError:
        return ValueError(
            f"The checkpoint {self.file} is from a run with {difference}. Repeat that call to resume it, or choose "
            "another file. To go on from its model with this call, pass init=fm.load(file)."
        )
