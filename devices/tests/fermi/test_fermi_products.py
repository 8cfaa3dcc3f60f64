"""Matrix products and convolutions, in place and cut into pieces."""

import pytest
import torch
from torch.nn import functional

from torch_fermi import _clblast, _contraction, _limits, _watchdog
from torch_fermi._check import compare
from torch_fermi._check_cases import Case

LAYOUTS = {
    "plain": lambda x: x[:9, :9].contiguous(),
    "transposed": lambda x: x[:9, :9].t(),
    "offset": lambda x: x[1:10, 2:11],
    "strided": lambda x: x[::2, ::2],
    "expanded": lambda x: x[:1, :9].expand(9, 9),
}
CUTS = {
    "memory": (_contraction, "MOST_ELEMENTS", 200),
    "depth": (_watchdog, "DEPTH", 7),
    "time": (_watchdog, "multiply_adds", lambda dtype: 32**3),
    "grid": (_limits, "GRID_GROUPS", 1),
}
PRODUCTS = {
    "matmul": Case(torch.matmul, ((35, 20), (20, 37))),
    "batched": Case(torch.matmul, ((3, 5, 20), (3, 20, 6))),
    "integers": Case(torch.matmul, ((35, 20), (20, 37)), torch.int64),
    "convolution": Case(lambda x, w: functional.conv2d(x, w, None, 2, 1, groups=2), ((3, 4, 7, 6), (6, 2, 3, 3))),
}


@pytest.fixture
def products(monkeypatch):
    seen, multiply = [], _contraction._multiply
    monkeypatch.setattr(_contraction, "_multiply", lambda *given: (seen.append(given[0]), multiply(*given)))
    return seen


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
@pytest.mark.parametrize("right", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("left", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(left, right, dtype):
    assert compare(Case(lambda a, b: left(a) @ right(b), ((18, 18), (18, 18)), dtype)) is None


@pytest.mark.parametrize("layout", ["plain", "transposed", "offset"])
def test_what_blas_can_address_is_not_copied(layout, counted):
    x = LAYOUTS[layout](torch.randn(18, 18).to("fermi"))
    before = counted("launches")
    x @ x
    assert counted("launches") == before + 1


@pytest.mark.parametrize("case", PRODUCTS.values(), ids=PRODUCTS)
@pytest.mark.parametrize("cut", CUTS.values(), ids=CUTS)
def test_pieces_add_up(cut, case, products, monkeypatch):
    assert compare(case) is None
    whole = len(products)
    monkeypatch.setattr(*cut)
    assert compare(case) is None
    assert len(products) > 2 * whole


def test_a_large_product_pads_in_our_memory():
    a, b = torch.randn(513, 515), torch.randn(515, 517)
    on_card = a.to("fermi"), b.to("fermi")
    assert _clblast.pads(513, 517, 515)
    torch.accelerator.reset_peak_memory_stats()
    before = torch.accelerator.memory_allocated()
    torch.testing.assert_close(torch.mm(*on_card).cpu(), a @ b, rtol=1e-4, atol=1e-3)
    assert torch.accelerator.max_memory_allocated() - before > 3 * a.nbytes


def test_no_depth_gives_zeros():
    assert torch.equal((torch.empty(2, 0, device="fermi") @ torch.empty(0, 3, device="fermi")).cpu(), torch.zeros(2, 3))


def test_what_the_output_held_before_is_ignored():
    x, out = torch.ones(3, 3, device="fermi"), torch.full((3, 3), torch.nan, device="fermi")
    assert torch.mm(x, x, out=out).cpu().eq(3).all()
