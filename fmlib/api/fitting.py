"""``fit``: from data to a trained flow."""

import copy
import os
import warnings
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from fmlib.api.checkpoints import Checkpoint
from fmlib.api.flow import TRAINED_NETS, Flow
from fmlib.api.learning import Callback, learn
from fmlib.api.method import Method
from fmlib.api.verdict import Verdict
from fmlib.couplings import Coupling, OTCoupling
from fmlib.model import recipe
from fmlib.model.layout import reads_as_image
from fmlib.model.objectives.base import Objective
from fmlib.paths import AffinePath, LinearPath
from fmlib.schema import Schema
from fmlib.schema.data import Data
from fmlib.schema.tokenised import Tokenised
from fmlib.schema.validation import read_validation
from fmlib.spaces import Euclidean, Space
from fmlib.storage import require_storable
from fmlib.training import parallel
from fmlib.training.batches import Settings

#: The couplings that have names. With None, the pairs stay as they come.
COUPLINGS: dict[str, Coupling | None] = {"independent": None, "ot": OTCoupling(), "paired": None}


@parallel.reseeded_afterwards()
def fit(
    data: Any,
    *,
    labels: Any = None,
    kinds: Mapping[Any, str] | None = None,
    validation: Any = None,
    callback: Callback | None = None,
    source: Any = None,
    space: Space | None = None,
    path: AffinePath | None = None,
    coupling: str | Coupling = "independent",
    objective: str | Objective = "velocity",
    net: nn.Module | None = None,
    encoder: nn.Module | None = None,
    init: Flow | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    times: Any = None,
    bounds: Mapping[Any, tuple[float | None, float | None]] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    device: str | torch.device | None = None,
) -> Flow:
    """Train a flow that generates points like ``data``.

    Args:
        data: a tensor, an array or a DataFrame of shape ``(n, *event)``, a DataLoader that yields ``x`` or
            ``(x, labels)``, or anything with ``sample(n)``. A table may have categories, dates and missing cells.
            Wholly empty rows are skipped.
        labels: one for each row, or the names of a DataFrame's columns. Integers and strings are classes, and floats
            are continuous conditions. An array with more than two axes holds a sequence or an image for each row.
        kinds: what some columns are, where the default is wrong: ``"real"``, ``"whole"``, ``"category"`` or
            ``"date"``, as in ``{"zip": "category"}``.
        validation: held-out rows that decide when to stop, as ``rows`` or ``(rows, labels)``. All of ``data`` is then
            trained on, and ``steps`` is the most that are taken.
        callback: called as ``callback(step, progress)`` about every 50 steps, where ``progress`` has the ``loss``, the
            ``held_out_loss`` and the best ``flow`` so far. If it returns True, training stops.
        source: where the flow starts; it may be anything that ``data`` may be. Without it, flat data is standardised
            and learnt from standard normal noise. With it, paths and costs are in the units given.
        space: the default is :class:`Euclidean`.
        path: the default is :class:`LinearPath`.
        coupling: ``"independent"``, ``"ot"`` (minibatch optimal transport), ``"paired"`` (row ``i`` of ``source`` goes
            with row ``i`` of ``data``), or a coupling such as :class:`SinkhornCoupling`.
        objective: ``"velocity"``, ``"score"``, ``"noise"``, ``"data"``, or an :class:`Objective`.
        net: your own ``net(x, t)``, or ``net(x, t, condition)`` with labels. A copy is trained; it is ``flow.net``.
        encoder: your own network from labels, shape ``(n, *shape)``, to ``(n, features)``. A copy is trained.
        init: a flow to go on from. A copy of it is trained, with its schema, space, path and objective.
        steps: exactly how many steps to train for, on all the rows. Without it, held-out rows decide.
        batch_size: the default is 256, 16 to 64 for images, and up to 1,024 for a table with categories.
            Under torchrun it is each process's.
        lr: the peak learning rate. The default suits the network's size.
        times: the distribution of ``t``, as anything with ``sample(n)``. The default is uniform, but for
            sequences and continuous labels.
        bounds: limits for a table's columns, by name or position, such as ``{"mass": (0, None)}``.
        checkpoint: a file in which the run is kept every minute and on Ctrl-C. If it exists, the run goes on from it.
        device: where to train and sample. The default is where the data is.

    Returns:
        The trained :class:`Flow`.

    Example:
        >>> from fmlib import Gaussian
        >>> _ = torch.manual_seed(0)
        >>> flow = fit(Gaussian([4.0], 0.5), steps=50)
        >>> round(flow.sample(1000).mean().item())
        4
    """
    _require_kinds(space=space, path=path, net=net, init=init)
    if encoder is not None and not isinstance(encoder, nn.Module):
        raise TypeError(f"encoder={encoder!r} is not an nn.Module. If it is a class, call it to make one.")
    if isinstance(coupling, str) and coupling not in COUPLINGS:
        raise ValueError(f"Unknown coupling {coupling!r}. Choose 'independent', 'ot' or 'paired', or pass a coupling.")
    if init is not None:
        _refuse_beside_init(space=space, path=path, net=net, encoder=encoder, bounds=bounds, kinds=kinds)
        _refuse_beside_init(objective=None if objective == "velocity" else objective)
        if init.schema.tokenised and coupling != "independent":
            raise ValueError(
                "This flow is of a table with categories or gaps, which is generated one cell at a time and has no "
                "source points to pair its rows with. Leave out coupling=."
            )
        _require_same_kind_of_pairs(init, coupling, source)
    device = _choose_device(device, data, init)
    parallel.join(device)
    file = Checkpoint(checkpoint, open_ended=steps is None)

    with torch.device("cpu"):  # The data stays on the CPU, whatever torch's default device is.
        given = Data.read_new(data, labels, kinds) if init is None else Data.read_like(data, labels, init.schema)
        if given.layout is not None and given.layout.mixed:
            _refuse_for_mixed_table(given.layout.mixed, source=source, space=space, path=path, net=net)
            _refuse_for_mixed_table(given.layout.mixed, objective=None if objective == "velocity" else objective)
            _refuse_for_mixed_table(given.layout.mixed, coupling=None if coupling == "independent" else coupling)
        if coupling == "paired":
            given = given.paired_with(source)
        method = Method(
            space=space or Euclidean(),
            path=path or LinearPath(),
            source=None if source is None else given.read_source(source),
            objective=objective,
            net=net,
            encoder=encoder,
            independent=coupling == "independent",
            settings=Settings(
                steps=steps,
                batch_size=_batch_size(given, init) if batch_size is None else batch_size,
                lr=lr,
                times=times,
                coupling=COUPLINGS[coupling] if isinstance(coupling, str) else coupling,
            ),
            free_pace=file.open_ended and batch_size is None and lr is None,
            device=device,
        )
        if init is not None:
            method = method.continuing(init)
            schema = init.schema.extended(given.numbers, given.labels)
        else:
            schema = Schema.of(
                given.numbers, given.labels, method.space, bounds, standardise=source is None, layout=given.layout
            )
        if isinstance(schema.units, Tokenised):
            method = replace(method, space=schema.units.space)
        held_out = None if validation is None else read_validation(validation, labels, given, schema)
        require_storable(schema)
        all_default = steps is None and lr is None and net is None and init is None
        with_scores = (
            schema.with_normal_scores(given.numbers)
            if all_default and given.whole and space in (None, Euclidean())
            else None
        )

    def train(schema: Schema) -> Verdict:
        batches, identity = method.validating(schema, held_out).set_up(schema, given)
        file.claim(identity)
        untrained = copy.deepcopy(batches.model)
        return Verdict(learn(schema, batches, file, callback), untrained, batches)

    verdict = train(schema) if with_scores is None else _train_with_retry(train, schema, with_scores, file)
    if steps is None and verdict.stopped != "callback":
        verdict.require_learnt()
    if steps is None and verdict.stopped == "improving":
        warnings.warn(
            f"{verdict.flow.history} To train on, call fit again with init=flow.", RuntimeWarning, stacklevel=3
        )
    return verdict.flow


def _train_with_retry(
    train: Callable[[Schema], Verdict], schema: Schema, with_scores: Schema, file: Checkpoint
) -> Verdict:
    """A network may need more rows than there are to learn a column's shape. Then normal scores take that over."""
    if not file.normal_scores:
        verdict = train(schema)
        if verdict.stopped == "callback" or not verdict.samples.differ:
            return verdict
    file.begin_normal_scores()
    return train(with_scores)


def _require_kinds(space: Any, path: Any, net: Any, init: Any) -> None:
    for name, part, kind in [("space", space, Space), ("path", path, AffinePath), ("net", net, nn.Module)]:
        if part is not None and not isinstance(part, kind):
            raise TypeError(f"{name}={part!r} is not a {name}. If it is a class, call it to make one.")
    if init is not None and not isinstance(init, Flow):
        raise TypeError(f"init must be a trained Flow, as fit or load returns, not a {type(init).__name__}.")
    if net is not None and next(net.parameters(), None) is None:
        raise ValueError("net has no parameters to train. Pass an nn.Module that has some, or leave net out.")
    if net is not None and net in TRAINED_NETS:
        raise ValueError(
            "This network belongs to a flow, and knows only that flow's units, columns and classes. To go on training "
            "it, pass init=flow. To reuse its weights for other data, pass net=copy.deepcopy(flow.net)."
        )


def _refuse_beside_init(**arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(f"With init=, the flow keeps its own {name}. Leave out {name}=, or fit without init=.")


def _refuse_for_mixed_table(columns: list[Hashable], **arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(
                f"The columns {columns[:10]} are not numbers, or have missing cells, and {name}= is for numbers "
                f"without gaps. Leave out {name}=, or drop those columns or rows, or pass the columns as labels=."
            )


def _require_same_kind_of_pairs(init: Flow, coupling: str | Coupling, source: Any) -> None:
    if coupling == "independent" and not init.problem.independent:
        raise ValueError(
            "The flow has learnt chosen pairs, which independent ones would train away. "
            "Pass its coupling= again, such as 'ot', or 'paired' with a source."
        )
    if coupling != "paired" or init.units.shifted:  # Only paired rows need their source points again.
        _refuse_beside_init(source=source)


def _batch_size(data: Data, init: Flow | None) -> int:
    tokenised = bool(data.layout and data.layout.mixed) if init is None else init.schema.tokenised
    x = data.numbers.x
    if tokenised:
        return recipe.table_batch_size(len(x))
    return recipe.image_batch_size(len(x)) if data.whole and reads_as_image(x) else recipe.batch_size(x.shape[1:])


def _choose_device(device: str | torch.device | None, data: Any, init: Flow | None) -> torch.device:
    if device is not None:
        return parallel.own_device(torch.device(device))
    if init is not None:
        found = next(init.net.parameters()).device
    else:
        found = data.device if isinstance(data, Tensor) else torch.get_default_device()
    # Under torchrun, data.cuda() is on the first GPU in every process, and each must train on its own.
    return parallel.own_device(torch.device(found.type)) if parallel.launched() else found
