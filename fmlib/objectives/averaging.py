r"""Targets with less noise: each point learns from all the data in its batch, not only from its own pair.

A point :math:`x_t` was made from one row of its batch. Given the point and the batch, Bayes' rule says how likely each
row is to be that one, and the target is averaged over them. The average is the exact field of the batch, seen as a
data set. It has the same expectation as the pair's own target, so the loss has the same minimiser, and it has less
variance. The idea is that of the stable target field (Xu, Tong and Jaakkola, 2023, arXiv:2302.00670).
"""

import torch
from torch import Tensor

from fmlib.exact import posterior_mean
from fmlib.objectives.base import Problem
from fmlib.paths import Quantity
from fmlib.spaces import Euclidean
from fmlib.tensors import number_rows, per_row, rows, working_dtype

#: Rows are averaged in groups of this many. The cost for each row grows in proportion.
GROUP = 256
#: Float32 cannot weigh the rows once the noise is this many times smaller than the data, so averaging stops there.
RESOLUTION = 300


def average_targets(
    problem: Problem, examples: tuple[Tensor, ...], x1: Tensor, condition: Tensor | None, want: Quantity
) -> tuple[Tensor, ...]:
    """Average the targets of ``examples = (x, t, target, removed, ...)``, which were made from the data ``x1``.

    ``removed`` becomes the squared change of each target. Added to the squared error, it restores the expected loss.
    The weights assume flat space, a standard normal source and independent pairs. Otherwise nothing changes, and nor do
    the rows after the last whole group. A row is averaged only with those that have its ``condition``.
    """
    if not (problem.gaussian and isinstance(problem.space, Euclidean)):
        return examples
    x, t, own, _, *rest = examples
    size, path = min(len(x), GROUP), problem.path.from_noise()
    n = len(x) // size * size
    points, data, times = (rows(part[:n]).to(working_dtype(x)).unflatten(0, (-1, size)) for part in (x, x1, t))
    alike = None
    if condition is not None:
        kinds = number_rows(condition[:n]).reshape(-1, size)
        alike = kinds[:, :, None] == kinds[:, None]
    mean = posterior_mean(data, path, points, times[..., 0], alike).reshape(x[:n].shape)
    averaged = path.convert(mean, x[:n], t[:n], given="data", want=want).to(own.dtype)
    alpha, sigma = path.schedule(times)
    resolved = RESOLUTION * sigma > alpha * data.norm(dim=2, keepdim=True).amax(1, keepdim=True)
    target = torch.cat([torch.where(per_row(resolved, x), averaged, own[:n]), own[n:]])
    return x, t, target, rows(own - target).square().sum(1), *rest
