"""The recipe: the batches, rates and lengths that ``fit`` chooses. docs/fitting.md gives the reasons."""

import math

import numpy as np
from torch import nn

from fmlib.model.nets.mlp import MLP
from fmlib.model.nets.patterns import PatternSkip
from fmlib.model.nets.regression_skip import RegressionSkip
from fmlib.model.nets.table import TableNet
from fmlib.model.problem import ENDLESS, Problem
from fmlib.model.times import LateTimes
from fmlib.spaces.cells import Cells

# Batches.

#: This many pairs are drawn before training, to set the network up; fewer, down to 64, if the points are large.
PILOT_ROWS = 4096
#: This share of the rows is shown without its label, so that one network is the unconditional model too.
LABEL_DROPOUT = 0.1
#: Targets are averaged over groups of this many rows. The cost for each row grows in proportion.
AVERAGED_ROWS = 256
#: This share of a table's rows is revealed in the order that sampling uses. The others teach inpainting.
IN_ORDER = 0.75
#: A table with more rows than this is held back by the noise of its batches, more than by learning its rows by heart.
LARGE_TABLE = 10_000
#: The weight decay that keeps samples off single rows, by a table's spare rows. Between these it follows a power law.
DECAY_BY_ROWS = {125: 23.3, 280: 4.64, 1500: 2.0, 5000: 0.35, 1_000_000: 0.002}
#: In more columns than this, all rows are far apart, and a table needs less decay in proportion.
WIDE_TABLE = 16

# Continuous labels and sequences.

#: Their network starts as a linear regression, if there are this many rows to fit it to.
MIN_REGRESSION_ROWS = 20
#: The regression is on at most this many columns of labels. With more, it leaves them to the network.
MAX_REGRESSORS = 1024
#: The network sees this many last steps of a label that is a sequence, beside its summary.
RECENT_STEPS = 2
#: With this many bounded columns, it gets a head of this many features that all coordinates share.
MANY_BOUNDS = 3
SHARED_FEATURES = 8
#: The times of training lean towards the data by this power. See :class:`LateTimes`.
LATENESS = 1.5
#: A table with more rows than this supports finer detail, which takes its shape later.
MANY_ROWS = 5000
LATENESS_OF_MANY_ROWS = 3.0
#: A sequence teaches the network at each of its moments, so fewer of them count as many.
MANY_SEQUENCES = 2500
#: Where a table's gradients are rotated, a batch has this many rows, and the learning rate is this many times Adam's.
ROTATED_BATCH_SIZE = 512
ROTATED_RATE = 1.8

# Images.

#: Their network starts from their main patterns, if there are this many images to find them in.
MIN_PATTERN_ROWS = 50
#: Up to this many images are learnt in small batches and few steps. A longer run would learn them by heart.
FEW_IMAGES = 2000

# The optimiser.

#: A short memory of the gradients' size lets Adam take a high learning rate.
BETAS = (0.9, 0.99)
#: On a GPU that has bfloat16, a network with this many weights trains in it. A smaller one would gain nothing.
MIXED_PRECISION_WEIGHTS = 1_000_000

# Stopping.

#: This share of the rows is held out, up to ``MAX_HELD_OUT`` of them.
HELD_OUT_SHARE = 0.15
MAX_HELD_OUT = 2000
#: Up to this many copies of a row count as one row, which was repeated by accident. More are a value that is common.
MAX_COPIES = 10
#: In a small table fewer copies count as one, so that at least this many rows are left.
MIN_BUNDLES = 25
#: With up to this many rows, the held-out share is too few to judge by, so ``FOLDS`` trial networks take turns. Such
#: a table also gets a plain network: a quicker one would only learn the rows by heart.
FEW_ROWS = 600
FOLDS = 3
#: Trials cost several runs, which is affordable for a network of up to this many weights.
FEW_WEIGHTS = 100_000
#: The weights are averaged at this interval, and the held-out loss of the average is measured at the second.
AVERAGE_EVERY = 5
MEASURE_EVERY = 50
#: Training has diverged once the median loss of ``DIVERGED_STEPS`` steps is ``DIVERGED`` times the first.
DIVERGED = 10
DIVERGED_STEPS = 20
#: A model has learnt something if its loss has fallen by this share.
MIN_GAIN = 0.01
#: A run was still improving at its cap if its last third brought this share of its gain on the held-out rows, and
#: the second share of their loss. Both are small, because the falling learning rate slows every run down.
LATE_GAIN = 0.015
LATE_SHARE = 0.002


def batch_size(shape: tuple[int, ...]) -> int:
    """256 rows, or 64 points of a ``shape`` with several axes."""
    return 64 if len(shape) > 1 else 256


def image_batch_size(rows: int) -> int:
    """A convolution's cost is in proportion to the batch, and many small steps learn more than a few large ones."""
    return 16 if rows <= FEW_IMAGES else 32 if rows <= 10_000 else 64


def table_batch_size(rows: int) -> int:
    """For a table with categories or gaps. Each row teaches mostly one column, so a batch must be large."""
    return 128 if rows <= FEW_ROWS else 256 if rows <= 4000 else 512 if rows <= LARGE_TABLE else 1024


def pilot_rows(dim: int) -> int:
    """How many pairs set the network up, for points of ``dim`` numbers."""
    return max(64, min(PILOT_ROWS, 2**22 // dim))


def held_out_rows(rows: int) -> int:
    """How many of so many ``rows`` are held out."""
    return min(math.ceil(HELD_OUT_SHARE * rows), MAX_HELD_OUT)


def regression_rows(numbers: int) -> int:
    """The most rows that a linear regression is fitted to, if a row and its labels hold this many ``numbers``."""
    return max(PILOT_ROWS, 2**21 // numbers)


def held_out_examples(dim: int, batch_size: int) -> int:
    """The held-out loss is a mean over 4,096 fixed examples; over fewer, down to 8 batches, if the points are large."""
    return min(4096, 2**18 // dim) if dim <= 512 else min(512, max(128, 8 * batch_size))


def max_steps(problem: Problem, net: nn.Module | None = None) -> int:
    """The most steps that training takes unless it is told how many. More rows support finer detail, and get more."""
    steps = 1500 if problem.dim <= 2 else 3000 if problem.dim <= 32 else 5000
    if problem.continuous_labels:  # Each value of the labels has a distribution of its own.
        steps = max(steps, 3000 if len(problem.shape) == 1 else 4000)
    if isinstance(problem.space, Cells):  # Its batches are larger, and each row teaches several conditionals.
        steps = 500 if problem.rows <= FEW_ROWS else 1400 if problem.rows <= LARGE_TABLE else 650
    if isinstance(net, PatternSkip) and problem.rows <= FEW_IMAGES:
        steps = 4000
    if problem.rows == ENDLESS:  # Nothing is held out, so nothing would cut a longer run short.
        return steps
    factor = math.sqrt(problem.rows / 5000)
    return round(steps * min(max(factor, 1), 8) / MEASURE_EVERY) * MEASURE_EVERY


def min_steps(net: nn.Module) -> int:
    """A regression is a good start, and the noise of the first steps hides what its correction gains."""
    return 800 if _corrects_regression(net) else 0


def last_step(best_step: int) -> float:
    """Training stops at this step, unless the held-out loss has fallen again by then."""
    return 1.5 * best_step + 200


def last_stretch(best_step: int, cells: int, batch_size: int) -> int:
    """The steps that a table with categories or gaps takes at its end, on all its rows.

    Nothing judges them, so they have at most one example for each of its ``cells``.
    """
    return min(best_step // 4, cells // batch_size)


def average_weight(step: int) -> float:
    """The share of the newest weights in their running average, which spans about the last eighth of the steps."""
    return max(0.02, 1 / (1 + step / 40))


def count_weights(net: nn.Module) -> int:
    """The number of weights in ``net``."""
    return sum(weight.numel() for weight in net.parameters())


def gains_from_rotation(problem: Problem, net: nn.Module) -> bool:
    """Whether :class:`~fmlib.training.soap.Soap` suits ``net``. It would learn fewer rows by heart, and no better."""
    return isinstance(net, RegressionSkip) and problem.rows > (MANY_ROWS if len(problem.shape) == 1 else MANY_SEQUENCES)


def rotated_steps(steps: int) -> int:
    """A rotated step is better aimed, so half of the ``steps`` are enough."""
    return math.ceil(steps / 2 / MEASURE_EVERY) * MEASURE_EVERY


def learning_rate(net: nn.Module) -> float:
    """0.01 for a network of up to 20,000 weights, and less for a larger one, whose steps change its output more.

    A gated MLP gains from the full rate at ten times that size, and a U-Net at three times.
    Residual blocks need less, and do worse with more.
    """
    if any(isinstance(part, TableNet) for part in net.modules()):  # Large vocabularies need no lower rate.
        return 8e-3
    gated = any(isinstance(part, MLP) and part.gated for part in net.modules())
    residual = _corrects_regression(net)
    convolutional = any(isinstance(part, PatternSkip) for part in net.modules())
    full_rate_weights = 200_000 if gated else 60_000 if convolutional else 7_000 if residual else 20_000
    return 1e-2 * math.sqrt(full_rate_weights / max(count_weights(net), full_rate_weights))


def table_dropout(rows: int) -> float:
    """The share of a table's features that each step hides. Like the weight decay, it keeps samples off single rows."""
    return 0.4 if rows <= FEW_ROWS else 0.25 if rows <= 1000 else 0.1 if rows <= LARGE_TABLE else 0.0


def weight_decay(problem: Problem) -> float:
    """Each step shrinks the weights by this times the learning rate. It pulls a table's network towards its copula.

    With few rows it is strong, because held-out rows alone would let the samples come too near the training rows.
    """
    if not isinstance(problem.space, Cells):
        return 0.0
    rows = _spare_rows(problem.rows, problem.space)
    log_rows, log_decays = np.log(list(DECAY_BY_ROWS.items())).T
    against_copies = math.exp(np.interp(math.log(rows), log_rows, log_decays)) * min(1, WIDE_TABLE / problem.dim)
    against_noise = min(0.3, 25 / math.sqrt(problem.rows))
    return max(against_copies, against_noise)


def _spare_rows(rows: int, space: Cells) -> float:
    """Each category uses a row up. Where rows have copies by chance, being near one gives less away."""
    categories = sum(each.values for each in space.vocabularies if not each.ordered)
    return max(rows - categories, rows / 2) * (1 + space.chance_copies)


def needs_cues(rows: int, columns: int) -> bool:
    """Whether a table's copula covers its categories and labels too, because strong decay would blur their effects."""
    return rows <= 1000 and columns <= 64


def evens_shares(problem: Problem) -> bool:
    """Whether categories get their :func:`~fmlib.spaces.cells.likely_shares`. In a large table luck hardly shows."""
    return isinstance(problem.space, Cells) and problem.rows <= LARGE_TABLE


def rate(step: int, steps: int) -> float:
    """The share of the peak learning rate at ``step``: it rises for the first 5% of training, then falls to zero."""
    warm_up = max(1, min(steps // 20, 500))
    return min(step / warm_up, (steps + 1 - step) / (steps + 1 - warm_up))


def times(problem: Problem, net: nn.Module) -> LateTimes | None:
    """The distribution of the times that ``net`` is trained at, or None if it is uniform."""
    power = LATENESS_OF_MANY_ROWS if len(problem.shape) == 1 and problem.rows > MANY_ROWS else LATENESS
    return LateTimes(min(net.error, 1.0), power) if isinstance(net, RegressionSkip) else None


def _corrects_regression(net: nn.Module) -> bool:
    return any(isinstance(part, RegressionSkip) for part in net.modules())
