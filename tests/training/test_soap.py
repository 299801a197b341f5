"""Adam along the principal axes of the gradients."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import fmlib as fm
from fmlib.training.adam import Adam
from fmlib.training.soap import EARLY_REFRESHES, MAX_SIDE, Soap


def train(net, x, y, optimiser, steps, start=0, stop=None):
    loss = lambda net, _: (net(x) - y).square().mean()
    for step, _ in fm.train(net, loss, [None], steps=steps, lr=0.1, optimiser=optimiser, start=start):
        if step == stop:
            break


def correlated_inputs(n, dim):
    """Spreads from 1 to 0.01, along axes that are not those of the coordinates."""
    axes = torch.linalg.qr(torch.randn(dim, dim)).Q
    return (torch.randn(n, dim) * torch.logspace(0, -2, dim)) @ axes


def test_it_comes_much_nearer_to_a_least_squares_solution_than_adam():
    x, solution = correlated_inputs(200, 12), torch.randn(5, 12)

    def error(kind):
        net = nn.Linear(12, 5, bias=False)
        train(net, x, x @ solution.T, kind(net.parameters(), 0.1), steps=2000)
        return (net.weight - solution).norm()

    assert error(Soap) < error(Adam) / 10


@pytest.mark.parametrize(("size", "steps"), [(4, EARLY_REFRESHES[0]), (MAX_SIDE + 1, 12)])
def test_without_axes_it_is_adamw(size, steps):
    nets = [nn.Linear(size, size).double() for _ in range(2)]
    nets[1].load_state_dict(nets[0].state_dict())
    x, y = torch.randn(2, 30, size, dtype=torch.float64)
    train(nets[0], x, y, Soap(nets[0].parameters(), 0.1, weight_decay=0.3), steps)
    train(nets[1], x, y, torch.optim.AdamW(nets[1].parameters(), betas=(0.9, 0.99), weight_decay=0.3), steps)
    assert_close(nets[0].state_dict(), nets[1].state_dict())


def test_its_state_is_all_that_it_needs_to_go_on():
    nets = [nn.Linear(6, 3) for _ in range(2)]
    nets[1].load_state_dict(nets[0].state_dict())
    x, y = correlated_inputs(50, 6), torch.randn(50, 3)
    train(nets[0], x, y, Soap(nets[0].parameters(), 0.1), steps=50)

    first, second = Soap(nets[1].parameters(), 0.1), Soap(nets[1].parameters(), 0.1)
    train(nets[1], x, y, first, steps=50, stop=15)
    second.load_state(first.state)
    train(nets[1], x, y, second, steps=50, start=15)
    assert_close(nets[0].state_dict(), nets[1].state_dict(), atol=0, rtol=0)


def test_a_layer_without_a_gradient_stays_where_it_is():
    used, unused = nn.Linear(3, 3), nn.Linear(3, 3)
    before = unused.weight.clone()
    train(used, torch.randn(9, 3), torch.randn(9, 3), Soap([*used.parameters(), *unused.parameters()], 0.1, 0.3), 25)
    assert torch.equal(unused.weight, before)
