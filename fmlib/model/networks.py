"""The network that ``fit`` builds for each kind of data."""

import math
from typing import Any

from torch import Tensor, nn

from fmlib.model import recipe
from fmlib.model.layout import reads_as_image, reads_as_sequence
from fmlib.model.nets.copula import normal_scores, score_correlation
from fmlib.model.nets.cues import Cues
from fmlib.model.nets.links import proven_links
from fmlib.model.nets.manifold import ManifoldMLP
from fmlib.model.nets.mlp import MLP
from fmlib.model.nets.patterns import PatternSkip
from fmlib.model.nets.product import ProductMLP
from fmlib.model.nets.regression_skip import RegressionSkip
from fmlib.model.nets.residual import ResidualMLP, SequenceNet
from fmlib.model.nets.skip import GaussianField, GaussianSkip, pair_moments
from fmlib.model.nets.table import TableNet
from fmlib.model.nets.unet import UNet, is_image, refuse_channels_last
from fmlib.model.problem import Problem
from fmlib.model.recipe import FEW_ROWS, MIN_PATTERN_ROWS, MIN_REGRESSION_ROWS, PILOT_ROWS, RECENT_STEPS
from fmlib.model.regression import regress
from fmlib.spaces.cells import Cells
from fmlib.spaces.product import Product


def width(dim: int) -> int:
    """The width of an MLP for ``dim`` inputs."""
    return 64 if dim <= 4 else 128 if dim <= 32 else 256


def velocity_network(problem: Problem, x0: Tensor, x1: Tensor, harmonics: int = 4) -> nn.Module:
    """The network for a velocity. In flat space it corrects the field of the Gaussian fitted to the pairs.

    An MLP for a large table gets this many ``harmonics`` of time.
    """
    if not problem.flat:
        finest = _finest_frequency(problem, problem.space.embed(x1[:1]).numel())
        return ManifoldMLP(problem.space, problem.shape, finest=finest, conditions=problem.conditions)
    refuse_channels_last(problem.shape)
    if is_image(problem.shape):
        # A convolution treats all places alike. A scale for each pixel would make one stroke look different in each.
        moments = pair_moments(x0, x1, shared=(-2, -1))
        return GaussianSkip(UNet(problem.shape, conditions=problem.conditions), problem.path, moments)
    net = MLP(problem.dim, hidden=width(problem.dim), **_table_options(problem, problem.dim, harmonics))
    _strengthen(net, problem)
    return GaussianSkip(net, problem.path, pair_moments(x0, x1))


def starts_from_patterns(problem: Problem, x1: Tensor) -> bool:
    """Whether a velocity gets :func:`pattern_network`."""
    return problem.flat and problem.gaussian and len(x1) >= MIN_PATTERN_ROWS and reads_as_image(x1)


def pattern_network(problem: Problem, x0: Tensor, x1: Tensor, patterns: tuple[Tensor, Tensor]) -> PatternSkip:
    """A U-Net that starts from the ``patterns`` of :func:`find_patterns`."""
    net = UNet(problem.shape, conditions=problem.conditions, hinted=True)
    return PatternSkip(net, problem.path, pair_moments(x0, x1, shared=(-2, -1)), *patterns)


def starts_as_regression(problem: Problem, x1: Tensor) -> bool:
    """Whether a velocity gets :func:`regression_network`: for sequences, and for rows with continuous labels."""
    if not (problem.flat and problem.gaussian) or len(x1) < MIN_REGRESSION_ROWS or x1.ndim > 3:
        return False
    return reads_as_sequence(x1) or (problem.continuous_labels and not reads_as_image(x1))


def unseen_codes(shape: tuple[int, ...]) -> int:
    """How many of a label's numbers, from the first, reach the network only through their regression and summary.

    A network that saw them all would learn the rows by heart. But a forecast starts from the last steps of a sequence.
    """
    last_steps = RECENT_STEPS * shape[1] if len(shape) == 2 and shape[0] > max(shape[1], RECENT_STEPS) else 0
    return math.prod(shape) - last_steps


def regression_network(problem: Problem, x1: Tensor, regressors: Tensor, unseen: int, bounded: int) -> RegressionSkip:
    """A network that corrects the regression of ``x1`` on ``regressors``, the first columns of its condition.

    It is not shown the first ``unseen`` of them. ``bounded`` is the number of coordinates that have a limit.
    """
    conditions = problem.conditions - unseen
    net: nn.Module
    if reads_as_sequence(x1):
        length, channels = problem.shape
        patch = max(1, min(math.ceil(length / 12), 16 // channels))
        net = SequenceNet(problem.shape, hidden=min(max(48, 2 * channels), 256), patch=patch, conditions=conditions)
    else:
        hidden = 64 if problem.dim <= 16 else width(problem.dim)
        shared = recipe.SHARED_FEATURES if bounded >= recipe.MANY_BOUNDS else 0
        net = ResidualMLP(problem.dim, hidden=hidden, conditions=conditions, shared=shared)
    return RegressionSkip(net, problem.path, *regress(x1.flatten(1), regressors), unseen=unseen)


def product_network(problem: Problem, space: Product, x0: Tensor, x1: Tensor) -> ProductMLP:
    """The network for a product. Its flat columns are treated as a table's are."""
    flat = space.flat_columns()
    baseline = GaussianField(problem.path, pair_moments(x0[:, flat], x1[:, flat])) if flat.any() else None
    options = _table_options(problem, problem.dim, harmonics=4)
    net = ProductMLP(space, hidden=max(128, width(problem.dim)), baseline=baseline, **options)
    _strengthen(net.net, problem)
    return net


def table_network(problem: Problem, space: Cells, x1: Tensor, condition: Tensor | None = None) -> TableNet:
    """The network for a table with categories or gaps. The fewer the rows, the less it may learn by heart.

    The ``condition`` of the rows ``x1`` is given if training does not change it.
    """
    few = problem.rows <= FEW_ROWS
    mostly_categories = 2 * sum(each.ordered for each in space.vocabularies) < len(space.vocabularies)
    correlation, cues = _copula(problem, space, x1, condition)
    return TableNet(
        space,
        correlation,
        width=64 if few else 128,
        depth=2 if few or mostly_categories else 3,  # Curved relations between numbers need the depth.
        cosines=0 if few else min(24, problem.rows // 150),
        dropout=recipe.table_dropout(problem.rows),
        conditions=problem.conditions,
        evened=recipe.evens_shares(problem),
        cues=cues,
    )


def _copula(problem: Problem, space: Cells, x1: Tensor, condition: Tensor | None) -> tuple[Tensor, Cues | None]:
    """The correlation that a table's network starts from, and the cues that it covers besides the numbers."""
    scores = normal_scores(space, x1)
    categories = x1[:, [not each.ordered for each in space.vocabularies]]
    rows = min(round(problem.rows * (1 + space.chance_copies)), space.rows)  # Copies by chance are evidence too.
    cues = Cues.of(scores, categories, condition, rows) if recipe.needs_cues(rows, problem.dim) else None
    if cues is None:
        return score_correlation(scores, problem.rows), None
    values, _ = cues(categories, space.mask, condition)
    correlation = score_correlation(scores, rows, values)
    numbers = scores.shape[1]
    return proven_links(correlation, numbers, *cues.positions(start=numbers), rows), cues


def _table_options(problem: Problem, dim: int, harmonics: int) -> dict[str, Any]:
    """The options of an MLP for a table. The constants were chosen by held-out likelihood on small real tables."""
    options: dict[str, Any] = {"conditions": problem.conditions}
    if dim > 4:  # A few random waves would miss the directions that matter, and only slow the learning.
        options["features"] = 0
    else:  # A few rows cannot show fine detail, and a network that could see it would learn them by heart.
        options["frequency"] = min(2.0, math.sqrt(problem.rows) / (4 * dim**1.5))
    if problem.rows > FEW_ROWS:
        options |= {"gated": True, "harmonics": harmonics}
    return options


def _strengthen(net: MLP, problem: Problem) -> None:
    """Double a large table's first weights. From torch's own the signal fades in each layer, which costs steps."""
    if problem.rows > FEW_ROWS:
        for layer in net.layers:
            if isinstance(layer, nn.Linear):
                layer.weight.detach().mul_(2)


def _finest_frequency(problem: Problem, dim: int) -> float:
    """The highest frequency that the rows support. It falls as more dimensions spread them more thinly."""
    return max(2.0, (min(problem.rows, PILOT_ROWS) / 60) ** min(1, 4 / dim))
