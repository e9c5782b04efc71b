"""Frozen layers that do a torch layer's work faster on a CPU."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from adv_anfis.accelerate.regions import Region, Window, with_padding

# A smaller product gains less from half precision than the conversions cost.
FEWEST_WEIGHTS = 2**16


def product(inputs: Tensor, weight: Tensor) -> Tensor:
    """`F.linear`. The right operand is repacked on every call, so the weights go on the left."""
    return torch.mm(weight, inputs.T).T.contiguous()


class HalfLinear(nn.Module):
    """Multiplies in `dtype`, and answers in float32."""

    def __init__(self, layer: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight = layer.weight.detach().to(dtype)
        self.bias = torch.zeros(()) if layer.bias is None else layer.bias.detach()

    def forward(self, inputs: Tensor) -> Tensor:
        return product(inputs.to(self.weight.dtype), self.weight).float() + self.bias


def halved_if_wide(layer: nn.Module, dtype: torch.dtype) -> nn.Module:
    """For a layer that gets one vector an image."""
    gains = type(layer) is nn.Linear and layer.weight.numel() >= FEWEST_WEIGHTS and dtype != torch.float32
    return HalfLinear(layer, dtype) if gains else layer  # type: ignore[arg-type]


class ThinConvolution(nn.Module):
    """One with too few input channels to fill a vector register, like a network's first.

    Its input's gradient comes in blocks of 2 × 2 pixels, each computed as one pixel with four times the channels.
    """

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self.layer, (side, _), (stride, _), (padding, _) = layer, *Window.of(layer)
        # The outputs that see a block, counted from the one at its corner, and the tap with which each sees its pixels
        outputs = torch.arange(-((side - 1 - padding) // stride), (padding + 1) // stride + 1)
        taps = torch.arange(2)[:, None] + padding - stride * outputs
        taps = taps.masked_fill((taps < 0) | (taps >= side), side)
        spread = F.pad(layer.weight, (0, 1, 0, 1))[:, :, taps][..., taps].permute(1, 2, 4, 0, 3, 5)
        self.weight = spread.flatten(0, 2).contiguous(memory_format=torch.channels_last)
        self.window = Window(*((value, value) for value in (len(outputs), 2 // stride, -int(outputs[0]))))

    @staticmethod
    def suits(layer: nn.Conv2d) -> bool:
        window = Window.of(layer)
        is_plain = layer.padding_mode == "zeros" and layer.dilation == (1, 1) and not isinstance(layer.padding, str)
        is_square = all(vertical == horizontal for vertical, horizontal in window)
        return layer.in_channels <= 4 and layer.groups == 1 and is_plain and is_square and window.stride[0] <= 2

    def forward(self, images: Tensor) -> Tensor:
        maps: Tensor = _ByBlocks.apply(images, self) if images.requires_grad else self.layer(images)
        return maps


class _ByBlocks(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, images: Tensor, owner: ThinConvolution) -> Any:
        context.owner, context.size = owner, images.shape[2:]
        return owner.layer(images)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (height, width), weight, window = context.size, context.owner.weight, context.owner.window
        seen = window.field(Region(0, (height + 1) // 2, 0, (width + 1) // 2))
        gradient, padding = with_padding(gradient, Region(0, gradient.shape[2], 0, gradient.shape[3]), seen)
        blocks = F.conv2d(gradient, weight, None, window.stride, padding)
        return F.pixel_shuffle(blocks, 2)[:, :, :height, :width], None


class RectifiedPool(nn.Module):
    """A 2 × 2 max pool and a ReLU, for 16-bit maps of an even size.

    Positive floats are ordered as their bits are, and torch's integer kernels are several times as fast as its pools.
    """

    def forward(self, maps: Tensor) -> Tensor:
        pooled: Tensor = _OnBits.apply(maps)
        return pooled


def _bits(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).contiguous().view(torch.int16)


class _OnBits(torch.autograd.Function):
    """Keeps the larger of each pair of rows, and then of columns. Its masks hold 1 or 0."""

    @staticmethod
    def forward(context: Any, maps: Tensor) -> Tensor:
        bits, masks = _bits(maps), []
        for axis in (1, 2):
            first, second = bits.unflatten(axis, (-1, 2)).unbind(axis + 1)
            bits = torch.maximum(first, second)
            if context.needs_input_grad[0]:
                masks.append(torch.ge(first, second, out=torch.empty_like(bits)))
        context.save_for_backward(*masks, bits.clamp(0, 1))
        return bits.clamp(min=0).view(maps.dtype).permute(0, 3, 1, 2)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        *masks, is_positive = context.saved_tensors
        bits: Tensor = _bits(gradient) * is_positive
        for axis in (2, 1):
            pairs = bits.new_empty(*bits.shape[: axis + 1], 2, *bits.shape[axis + 1 :])
            first, second = pairs.unbind(axis + 1)
            torch.bitwise_xor(bits, torch.mul(bits, masks[axis - 1], out=first), out=second)
            bits = pairs.flatten(axis, axis + 1)
        return bits.view(gradient.dtype).permute(0, 3, 1, 2)
