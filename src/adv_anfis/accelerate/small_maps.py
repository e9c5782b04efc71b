"""Training on maps of a pixel or a few, as in the later half of a ResNet on small images.

Most of a kernel sees only padding there, and a CPU's convolution spends over half of a step on such taps' gradients.
"""

import math
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from adv_anfis.accelerate.regions import Window


@cache
def _taps(window: Window, size: tuple[int, int]) -> list[list[list[int]]] | None:
    """For each row and column of the output, the tap that meets each pixel. None unless each sees all of the input."""
    kernel = torch.arange(math.prod(window.extent)).view(1, 1, *window.extent)
    rows, columns = (
        range((side + 2 * padding - extent) // stride + 1)
        for side, extent, stride, padding in zip(size, *window, strict=True)
    )
    # If the first and the last output see all of it, so do those between.
    if not (rows and columns) or any(window.taps(kernel, rows[n], columns[n], size).shape[2:] != size for n in (0, -1)):
        return None
    return [[window.taps(kernel, row, column, size).flatten().tolist() for column in columns] for row in rows]


def _as_product(maps: Tensor, weight: Tensor, bias: Tensor | None, taps: Tensor) -> Tensor:
    """All of it is laid out channels-last, as the weights and their gradients are."""
    matrix = weight.permute(0, 2, 3, 1).flatten(1, 2).index_select(1, taps.flatten())
    outputs = F.linear(maps.permute(0, 2, 3, 1).flatten(1), matrix.view(-1, maps[0].numel()))
    outputs = outputs.view(len(maps), len(weight), *taps.shape[:2]).contiguous(memory_format=torch.channels_last)
    return outputs if bias is None else outputs + bias.to(outputs.dtype)[:, None, None]


class SmallMapsAsProducts(TorchFunctionMode):
    """A convolution whose every output sees the whole input becomes one matrix product."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # The arguments as nn.Conv2d passes them, without dilation or groups
        match args if func is torch.conv2d else ():
            case (Tensor(ndim=4) as maps, weight, bias, (_, _) as stride, (_, _) as padding, (1, 1), 1):
                if taps := _taps(Window(weight.shape[2:], tuple(stride), tuple(padding)), maps.shape[2:]):
                    return _as_product(maps, weight, bias, torch.tensor(taps))
        return func(*args, **kwargs or {})
