"""What OpInfo's samples leave out: long lines, special values, other meshes and whole layers."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import torch_hammerblade
from agreement import assert_agrees, with_gradients
from torch_hammerblade import profiler

SPECIAL = torch.tensor([0.0, -0.0, 1, -1, 2.5, -2.5, 1e-30, 1e30, -1e30, torch.inf, -torch.inf, torch.nan])


@pytest.mark.parametrize("mesh", [(16, 8), (1, 1), (3, 5)])
def test_long_lines(mesh):
    def many(x, places):
        cube = x.view(20, 50, 20)
        folds = x.sum(), cube.sum((0, 2)), cube.var((0, 1)), x.argmax(), x.view(2, -1).min(1), x.round().argmin()
        scans = x.cumsum(0), x.view(-1, 2).cumsum(0), (x > 2).nonzero(), places.bincount(), places[:700].unique()
        return folds, scans, x[:1500].round().sort(stable=True, descending=True), x[:9].index_add(0, places, x)

    torch_hammerblade.init(mesh=mesh)
    assert_agrees(many, torch.randn(20_000), torch.randint(9, (20_000,)), tolerance=1e-3)


@pytest.mark.parametrize(("rows", "depth", "columns"), [(37, 53, 19), (3, 900, 2), (130, 17, 1)])
def test_products_with_ragged_blocks(rows, depth, columns):
    assert_agrees(with_gradients(lambda a, b: a.t() @ b / 9), torch.randn(depth, rows), torch.randn(depth, columns))


@pytest.mark.parametrize(
    "name",
    "abs sign round floor sqrt exp log tanh sigmoid relu reciprocal isnan argmax max median argsort softmax".split(),  # noqa: SIM905
)
def test_special_values(name):
    arguments = {"argsort": {"stable": True}, "softmax": {"dim": 0}}.get(name, {})
    assert_agrees(lambda x: getattr(torch, name)(x, **arguments), SPECIAL)


@pytest.mark.parametrize("name", ["maximum", "fmin", "div", "floor_divide", "pow", "xlogy", "logaddexp", "le"])
def test_special_pairs(name):
    assert_agrees(getattr(torch, name), SPECIAL[:, None], SPECIAL)


def test_integers_use_all_64_bits():
    a, b = torch.randint(-(2**62), 2**62, (50,)), torch.randint(1, 2**40, (50,)) * torch.tensor([1, -1]).repeat(25)
    assert_agrees(lambda a, b: (a * b, a // b, a % b, a >> 35, a.sum(), a.view(5, 10) @ b.view(10, 5), a + 2**40), a, b)


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_the_old_ports_names_for_factors():
    x = torch.randn(5, 5)
    assert_agrees(lambda x: (torch.cholesky(x), torch.cholesky(x, upper=True), torch.lu(x)), x @ x.t() + torch.eye(5))


def test_checkpointing_repeats_its_dropout():
    x = torch.ones(50, device="hammerblade", requires_grad=True)
    y = checkpoint(F.dropout, x, use_reentrant=False)
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)


def test_second_derivatives():
    def curvature(x, weight):
        loss = F.avg_pool2d(F.conv2d(x, weight.requires_grad_()).tanh(), 2).square().sum()
        return torch.autograd.grad(torch.autograd.grad(loss, weight, create_graph=True)[0].square().sum(), weight)

    assert_agrees(curvature, torch.randn(2, 2, 6, 6), torch.randn(3, 2, 3, 3) / 4, tolerance=1e-3)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(4, 3, 2),
        lambda: nn.GRU(4, 3, bidirectional=True),
        lambda: nn.RNN(4, 3),
        lambda: nn.utils.parametrizations.weight_norm(nn.Linear(4, 3)),
        lambda: nn.TransformerEncoderLayer(4, 2, 8, dropout=0, batch_first=True),
    ],
)
def test_layers(make):
    layer = make()

    def run(x):
        twin = copy.deepcopy(layer).to(x.device)
        result, evaluated = twin(x)[0], torch.inference_mode()(twin.eval())(x)[0]
        return result, evaluated, torch.autograd.grad(result.sin().sum(), list(twin.parameters()))

    assert_agrees(run, torch.randn(3, 2, 4))


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "Adadelta", "Adagrad", "RMSprop"])
def test_optimizers(name):
    def run(x):
        optimizer = getattr(torch.optim, name)([x.requires_grad_()], lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            x.sin().sum().backward()
            nn.utils.clip_grad_norm_([x], 1)
            optimizer.step()
        return x

    assert_agrees(run, torch.randn(7))


def test_the_cost_and_balance_of_a_matmul():
    a, b = torch.randn(2, 256, 256)
    profiler.enable()
    product = a.hammerblade() @ b.hammerblade()
    profiler.disable()
    torch.testing.assert_close(product.cpu(), a @ b, rtol=1e-4, atol=1e-4)
    loads = [counts["instructions"] for counts in profiler.counters_by_tile().values()]
    assert 256**3 < sum(loads) <= 3 * 256**3
    assert max(loads) <= 1.2 * sum(loads) / 128
    assert profiler.counters()["dram_accesses"] < 256**3 / 4  # with no blocks, it would be twice the cube


def test_a_convolution_is_blocked_and_spread():
    x, weight = torch.randn(8, 16, 18, 18).hammerblade(), torch.randn(16, 16, 3, 3).hammerblade()
    profiler.enable()
    products = F.conv2d(x, weight).numel() * 16 * 9
    assert profiler.counters()["dram_accesses"] < products / 4
    assert min(counts["local_accesses"] for counts in profiler.counters_by_tile().values()) > products / 128 / 4
