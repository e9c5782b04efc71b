"""The layers for a CPU against torch's own."""

from contextlib import nullcontext
from itertools import product

import pytest
import torch
import torch.nn.functional as F
from helpers import settings_for
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from adv_anfis.accelerate.cpu_layers import HalfLinear, RectifiedPool, ThinConvolution
from adv_anfis.accelerate.flat_head import frozen
from adv_anfis.accelerate.graph import trace, with_convolutions_in
from adv_anfis.accelerate.small_maps import SmallMapsAsProducts


def value_and_gradient(function, inputs):
    outputs = function(inputs := inputs.clone().requires_grad_())
    weights = torch.arange(outputs.numel()).sin().view(outputs.shape).to(outputs.dtype)
    return outputs.detach(), torch.autograd.grad(outputs, inputs, weights)[0]


def assert_near(function, truth, inputs, tolerance):
    for mine, true in zip(*(value_and_gradient(each, inputs) for each in (function, truth)), strict=True):
        assert mine.dtype == true.dtype
        assert (mine - true).norm() <= tolerance * true.norm()


@given(st.integers(1, 4), st.integers(1, 7), st.integers(1, 2), st.integers(0, 4), st.integers(7, 12))
def test_a_thin_convolution_has_torchs_gradient(channels, side, stride, padding, height):
    layer = nn.Conv2d(channels, 5, side, stride, padding).double().requires_grad_(False)
    assert ThinConvolution.suits(layer)
    assert_near(ThinConvolution(layer), layer, torch.randn(2, channels, height, 19 - height).double(), 1e-12)


def test_products_on_small_maps_change_no_value_and_no_gradient():
    shrunk = 0
    for side, stride, padding, dilation, height, width in product(
        (2, 3, 5), (1, 2, 3), (0, 1, 2), (1, 2), *[(1, 2, 3)] * 2
    ):
        if min(height, width) + 2 * padding <= dilation * (side - 1):
            continue
        layer = nn.Conv2d(4, 6, side, stride, padding, dilation).double()
        maps, figures, costs = torch.randn(2, 4, height, width).double().requires_grad_(), [], []
        for mode in (nullcontext(), SmallMapsAsProducts()):
            with FlopCounterMode(display=False) as counter, mode:
                outputs = layer(maps)
            figures.append([outputs, *torch.autograd.grad(outputs.sin().sum(), [maps, *layer.parameters()])])
            costs.append(counter.get_total_flops())
        torch.testing.assert_close(*figures)
        shrunk += costs[1] < costs[0]
        if (side, stride, padding, dilation, height, width) == (3, 1, 1, 1, 1, 1):
            assert costs[0] == 9 * costs[1]
    assert shrunk > 20


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_the_pool_on_bits_is_exact(dtype):
    distinct = (torch.randperm(240) - 150).view(2, 5, 4, 6).to(dtype) / 64
    # Of four equal values, the first gets the gradient.
    for maps in (distinct, torch.ones_like(distinct), -torch.zeros_like(distinct)):
        assert_near(RectifiedPool(), lambda maps: F.max_pool2d(maps, 2).relu(), maps, 0)


@pytest.mark.parametrize(
    "head", ["anfis", "anfis head.normalize_premises=false", "anfis head.order=0", "dcnfis", "mlp"]
)
def test_a_frozen_head_answers_as_the_head_does(head):
    torch.manual_seed(0)
    (settings,) = settings_for(*f"head={head}".split())
    head, features = settings.head.build(1024, 10), torch.rand(8, 1024) + 1
    head(features)
    for dtype, tolerance in ((torch.float32, 1e-4), (torch.bfloat16, 0.1)):
        assert_near(frozen(head.eval(), dtype, features.device), head, features, tolerance)


@pytest.mark.parametrize(("side", "pools"), [(16, 1), (17, 0)])
def test_a_users_cnn_gets_the_layers_that_suit_it(side, pools):
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(1024, 64, bias=False)
    model, images = nn.Sequential(*layers), torch.randn(4, 3, side, side)
    traced = trace(model, images[:1])
    fast = with_convolutions_in(torch.bfloat16, traced)
    kinds = [type(module) for module in fast.modules()]
    assert [kinds.count(kind) for kind in (ThinConvolution, RectifiedPool, HalfLinear)] == [1, pools, 1]
    assert_near(traced, model, images, 1e-5)
    assert_near(fast, model, images, 0.15)
