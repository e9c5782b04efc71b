"""Winograd's convolution against PyTorch's own, in float64."""

import copy

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from adv_anfis.accelerate import winograd

sides = st.sampled_from(winograd.SIDES)


def relative_error(mine, true):
    return float((mine - true).norm() / true.norm())


@given(sides, sides, st.integers(1, 5), st.integers(1, 5))
def test_values_and_gradients_are_those_of_conv2d(height, width, inputs, outputs):
    singles = [torch.randn(shape) for shape in ((3, inputs, height, width), (outputs, inputs, 3, 3), (outputs,))]
    upstream = torch.randn(3, outputs, height, width)

    def results(function, dtype):
        arguments = [tensor.to(dtype).requires_grad_() for tensor in singles]
        maps = function(*arguments)
        return maps.detach(), *torch.autograd.grad(maps, arguments, upstream.to(dtype))

    true = results(lambda *arguments: F.conv2d(*arguments, padding=1), torch.float64)
    for mine, expected in zip(results(winograd.convolve, torch.float32), true, strict=True):
        assert relative_error(mine, expected) < 2e-4


@pytest.mark.parametrize(
    ("changes", "is_replaced"),
    [
        ({}, True),
        ({"bias": False}, True),
        ({"stride": 2}, False),
        ({"padding": 0}, False),
        ({"dilation": 2}, False),
        ({"groups": 2}, False),
        ({"kernel_size": (3, 1)}, False),
        ({"padding_mode": "reflect"}, False),
    ],
)
@torch.no_grad()
def test_only_a_plain_3_by_3_layer_is_replaced(changes, is_replaced):
    layer, images = nn.Conv2d(64, 64, **{"kernel_size": 3, "padding": 1} | changes), torch.randn(32, 64, 8, 8)
    with winograd.Winograd():
        maps = layer(images)
    assert torch.equal(maps, layer(images)) != is_replaced
    assert relative_error(maps, copy.deepcopy(layer).double()(images.double())) < 2e-4
