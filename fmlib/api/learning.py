"""Seeing a training run through: progress, checkpoints and Ctrl-C. ``fit``, ``reflow`` and ``distill`` end here."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from fmlib.api.checkpoints import Checkpoint
from fmlib.api.flow import Flow
from fmlib.model.recipe import MEASURE_EVERY
from fmlib.schema import Schema
from fmlib.training import parallel
from fmlib.training.batches import Batches
from fmlib.training.plan import Training


class Progress(NamedTuple):
    """What a callback is told.

    Attributes:
        loss: the mean training loss since the last call.
        held_out_loss: the latest loss on held-out rows, or None if there are none.
        flow: a copy of the best model so far.
    """

    loss: float
    held_out_loss: float | None
    flow: Flow


Callback: TypeAlias = Callable[[int, Progress], Any]


def learn(schema: Schema, batches: Batches, checkpoint: Checkpoint, callback: Callback | None = None) -> Flow:
    """Train the model of the ``batches``, and return the best that it has been."""
    training = Training(batches.model, batches.data, batches.settings)
    checkpoint.begin(schema, training)
    reported = training.run.step
    with _progress_bar() as bar, _deferred_interrupt() as pressed:
        while not training.finished:
            try:
                training.train_block()
            except Exception:
                if not pressed.is_set():  # Ctrl-C also ends a loader's workers, which the loader reports as an error.
                    raise
            _show(bar, training)
            if any(parallel.gather(pressed.is_set())):
                raise KeyboardInterrupt(checkpoint.rescue(schema, training))
            stop = False
            if callback is not None and _is_due(training, reported):
                stop = any(parallel.gather(_asks_to_stop(callback, schema, training, reported)))
                reported = training.run.step
            if any(parallel.gather(checkpoint.due)) or training.finished or stop:
                checkpoint.update(schema, training)
            if stop:
                return Flow(schema, *training.best(), replace(training.history(), stopped="callback"))
    return Flow(schema, *training.best(), training.history())


def _is_due(training: Training, reported: int) -> bool:
    step = training.run.step
    return step // MEASURE_EVERY > reported // MEASURE_EVERY or (training.finished and step > reported)


def _asks_to_stop(callback: Callback, schema: Schema, training: Training, since: int) -> bool:
    run = training.run
    stopping = training.judged.stopping if training.trials is None else None
    held_out_loss = None if stopping is None else stopping.losses[-1]
    progress = Progress(fmean(run.losses[since:]), held_out_loss, Flow(schema, *training.best(), training.history()))
    with torch.random.fork_rng(devices=[]):  # A callback that draws samples must not change the run.
        answer = callback(run.step, progress)
    return isinstance(answer, bool | np.bool | Tensor) and bool(answer)  # A count that a logger returns is no answer.


def _progress_bar() -> Any:
    """A bar of plain text, in a terminal or a notebook. A widget would leave an error in the saved notebook."""
    from tqdm import tqdm

    in_notebook = "ipykernel" in sys.modules
    wanted = (in_notebook or sys.stderr.isatty()) and not os.environ.get("TQDM_DISABLE") and parallel.rank() == 0
    return tqdm(leave=False, delay=2, disable=not wanted, file=sys.stdout if in_notebook else sys.stderr)


def _show(bar: Any, training: Training) -> None:
    run = training.current
    bar.total = run.steps
    bar.set_description("Training" if run is training.run else "Trial runs", refresh=False)
    bar.update(run.step - bar.n)


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C into a flag, so that training can stop between two steps. A second one acts at once."""
    pressed = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield pressed
        return
    previous = signal.getsignal(signal.SIGINT)

    def defer(*_: Any) -> None:
        pressed.set()
        signal.signal(signal.SIGINT, previous)

    signal.signal(signal.SIGINT, defer)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, previous)
