"""The matrix product of two clouds, by torch.

Its product is faster than NumPy's, and uses the threads that the caller's program already has. NumPy would start its
own, and the two sets would fight over the cores.
"""

import torch

from fmlib.transport.arrays import Block


def multiply(x: Block, y: Block, factor: float, out: Block) -> Block:
    """Write ``factor * x @ y.T`` to ``out``, and return that. All three have one dtype."""
    torch.from_numpy(out).addmm_(torch.from_numpy(x), torch.from_numpy(y.T), beta=0, alpha=factor)
    return out


def float32_is_kept() -> bool:
    """Whether torch is forbidden to round the factors of a float32 product to fewer digits."""
    try:
        return torch.get_float32_matmul_precision() == "highest"
    except RuntimeError:  # The precision was set for a single backend.
        return False
