"""Entropic transport without the plan, on clouds large enough for each kernel and for a start from a subsample."""

import math
import tracemalloc
from pathlib import Path

import numpy as np
import ot
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import fmlib as fm
from fmlib.transport import problems

KINDS = ["normal", "clusters", "duplicates", "outliers", "far"]


def cloud(rng, kind, n, d):
    x = rng.normal(size=(n, d))
    if kind == "clusters":
        x = 0.2 * x + 2 * rng.integers(2, size=(n, d))
    if kind == "duplicates":
        x = x.round()
    if kind == "outliers":
        x[:2] *= 30
    weights = rng.random(n) ** rng.choice([0, 1, 6])
    weights[5::50] = 0
    return x + 100 * (kind == "far"), weights / weights.sum()


def plan_of(potentials, x, y, a, b, reg):
    cost = torch.from_numpy(cdist(x, y, "sqeuclidean"))
    density = cost.sub_(potentials.f[:, None]).sub_(potentials.g).div_(-reg).clamp_(-200, 600).exp_().numpy()
    return a[:, None] * density * b


def misplaced(plan, a, b):
    return np.abs(plan.sum(1) - a).sum() + np.abs(plan.sum(0) - b).sum()


@settings(deadline=None)
@given(
    seed=st.integers(0, 2**32 - 1),
    kinds=st.tuples(st.sampled_from(KINDS), st.sampled_from(KINDS)),
    d=st.sampled_from([1, 2, 3, 20]),
    reg=st.sampled_from([0.01, 0.1, 1]),
    tol=st.sampled_from([1e-3, 1e-8]),
)
def test_the_potentials_give_the_plan_to_the_promised_error(seed, kinds, d, reg, tol):
    rng = np.random.default_rng(seed)
    (x, a), (y, b) = cloud(rng, kinds[0], 700, d), cloud(rng, kinds[1], 620, d)
    options = {"reg": d * reg, "weights0": a, "weights1": b, "tol": tol}
    potentials = fm.sinkhorn_potentials(x, y, **options)
    plan = fm.sinkhorn(x, y, **options).numpy()
    assert misplaced(plan_of(potentials, x, y, a, b, d * reg), a, b) < tol
    assert misplaced(plan, a, b) < tol
    # Plans of this form with the same marginals are equal. The factor allows for a badly conditioned problem.
    assert np.abs(plan - plan_of(potentials, x, y, a, b, d * reg)).sum() < 30 * tol
    assert a @ potentials.f.numpy() == pytest.approx(b @ potentials.g.numpy())
    assert 2 * a @ potentials.f.numpy() == pytest.approx(float(potentials.cost))


@pytest.mark.parametrize("kind", KINDS[:4])
def test_a_start_from_a_subsample(kind):
    rng = np.random.default_rng(0)
    (x, a), (y, b) = cloud(rng, "normal", 2300, 2), cloud(rng, kind, 2600, 2)
    potentials = fm.sinkhorn_potentials(x, y, 0.05, weights0=a, weights1=b, tol=3e-3)
    assert misplaced(plan_of(potentials, x, y, a, b, 0.05), a, b) < 3e-3


@pytest.mark.parametrize(("n", "d", "streamed"), [(700, 1, False), (2500, 2, False), (600, 5, True), (300, 200, False)])
def test_cost_and_gradients_match_pot(n, d, streamed, monkeypatch):
    if streamed:
        monkeypatch.setattr(problems, "MAX_POINTS", 10)
        monkeypatch.setattr(problems, "_MEMORY", 2**21)
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(2, n, d))
    y = 0.5 * y + 1
    a, b = rng.dirichlet(np.full(n, 5), 2)
    reg = math.sqrt(d)
    plan, log = ot.sinkhorn(a, b, cdist(x, y, "sqeuclidean") - d, reg, stopThr=1e-13, log=True)
    f, g = reg * np.log(log["u"] / a) + d, reg * np.log(log["v"] / b)

    inputs = [torch.tensor(z, requires_grad=True) for z in (x, y, a, b)]
    cost = fm.sinkhorn_potentials(*inputs[:2], reg, weights0=inputs[2], weights1=inputs[3]).cost
    assert cost.item() == pytest.approx(a @ f + b @ g, rel=1e-8)
    expected = 2 * (a[:, None] * x - plan @ y), 2 * (b[:, None] * y - plan.T @ x), f - a @ f, g - b @ g
    for gradient, exact in zip(torch.autograd.grad(cost, inputs), expected, strict=True):
        assert np.abs(gradient.numpy() - exact).sum() < 1e-6 * np.abs(exact).sum()


@pytest.mark.parametrize("reg", [8, 0.5])
def test_many_float32_coordinates(reg):
    torch.manual_seed(0)
    x, y = torch.randn(300, 200), torch.rand(200, 200)
    a, b = ot.unif(300), ot.unif(200)
    for tol in (1e-3, 1e-8):
        assert misplaced(plan_of(fm.sinkhorn_potentials(x, y, reg, tol=tol), x, y, a, b, reg), a, b) < tol


def test_the_example_of_the_guide():
    page = (Path(__file__).parents[2] / "docs/sinkhorn.md").read_text(encoding="utf-8")
    names = {}
    torch.manual_seed(0)
    exec(page.partition("```python")[2].partition("```")[0], names)
    assert names["rows"].sum(1).tolist() == pytest.approx([1] * 5, abs=1e-3)


def gaussian_cost(s0, s1, reg):
    """Between two centred Gaussians on a line. The plan is Gaussian, and its covariance minimises this."""
    covariance = ((s0 * s1) ** 2 + reg**2 / 16) ** 0.5 - reg / 4
    return s0**2 + s1**2 - 2 * covariance - reg / 2 * torch.log(1 - (covariance / (s0 * s1)) ** 2)


def test_gaussians_past_the_limit_of_a_plan():
    reg = 0.3
    # Weights on a fine grid integrate a Gaussian almost exactly, so there is no sampling error.
    z = torch.cartesian_prod(*2 * [torch.linspace(-5.5, 5.5, 150, dtype=torch.float64)])
    weights = (-z.square().sum(1) / 2).exp()
    s0 = torch.tensor([1.0, 0.6], dtype=torch.float64, requires_grad=True)
    s1 = torch.tensor([0.5, 1.2], dtype=torch.float64)
    shift = torch.tensor([3.0, -1.0])
    per_axis = gaussian_cost(s0, s1, reg) - (gaussian_cost(s0, s0, reg) + gaussian_cost(s1, s1, reg)) / 2
    exact = (per_axis + shift**2).sum()

    tracemalloc.start()
    divergence = fm.sinkhorn_divergence(s0 * z, s1 * z + shift, reg, weights0=weights, weights1=weights)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**30  # The plan would take 4 GB.
    # The error is of second order in tol = 1e-3, and the gradient's of first order.
    assert divergence.item() == pytest.approx(exact.item(), abs=1e-4)
    torch.testing.assert_close(*(torch.autograd.grad(value, s0) for value in (divergence, exact)), atol=1e-2, rtol=0)


@pytest.mark.parametrize("function", [fm.sinkhorn_potentials, fm.sinkhorn_divergence])
@pytest.mark.parametrize(
    ("n", "d", "reg", "message"),
    [
        (2**21 + 1, 1, 1, "limit of 2,097,152.*subsets"),
        (240_000, 4, 1, "In 4 dimensions.*subsets"),
        (20_000, 16, 0.1, r"limit of 0\.2.*larger reg"),
        (20_000, 2, 1e-4, "larger reg"),
    ],
)
def test_too_much_work_is_refused(function, n, d, reg, message):
    x = np.random.default_rng(0).normal(size=(n, d))
    with pytest.raises(ValueError, match=message):
        function(x, x, reg)


def test_a_plan_that_is_too_large_names_the_potentials():
    with pytest.raises(ValueError, match="sinkhorn_potentials"):
        fm.sinkhorn(torch.zeros(20_000), torch.zeros(20_000), 1)


@pytest.mark.parametrize("function", [fm.sinkhorn, fm.sinkhorn_potentials, fm.sinkhorn_divergence])
@pytest.mark.parametrize("options", [{"tol": 0}, {"tol": 1}, {"tol": math.nan}, {"reg": 0}])
def test_bad_options(function, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        function([0], [1], **{"reg": 1} | options)
