"""3 by 3 convolutions by Winograd's minimal filtering, which speeds up training on a CPU without bfloat16.

A tile of 8 by 8 outputs takes 100 products per pair of channels instead of 576. Rounding errors grow to about 2e-5 of
the result, a hundredth of bfloat16's. All steps are matrix products, so autograd's backward pass gains as much.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

# Where the polynomials are evaluated, besides infinity. Reciprocal pairs keep the rounding small.
POINTS = (0, 1, -1, 2, -2, 1 / 2, -1 / 2, 4 / 3, -3 / 4)
LARGEST_TILE = len(POINTS) - 1
# Outside these limits the transforms cost more than they save.
FEWEST_IMAGES, FEWEST_INPUTS, FEWEST_OUTPUTS, SIDES = 32, 32, 64, range(4, 17)


def _evaluation(coefficients: int, points: int) -> Tensor:
    """From a polynomial's coefficients to its values."""
    finite = torch.linalg.vander(torch.tensor(POINTS[: points - 1], dtype=torch.float64), N=coefficients)
    return torch.cat([finite, torch.eye(coefficients)[-1:]])


@cache
def _transforms(side: int) -> tuple[Tensor, Tensor, Tensor]:
    """For inputs, kernels and outputs along one axis. They also do the padding and the cutting into tiles."""
    tiles = -(-side // LARGEST_TILE)
    tile = -(-side // tiles)
    points = tile + 2
    inputs, outputs = torch.zeros(points, tiles, tiles * tile + 2), torch.zeros(tiles * tile, points, tiles)
    for number, start in enumerate(range(0, side, tile)):
        inputs[:, number, start : start + points] = _evaluation(points, points).inverse().T
        outputs[start : start + tile, :, number] = _evaluation(tile, points).T
    inputs, outputs = inputs.flatten(0, 1)[:, 1 : side + 1], outputs.flatten(1)[:side]
    return inputs.contiguous(), _evaluation(3, points).float(), outputs


def _along_both(rows: Tensor, columns: Tensor, maps: Tensor) -> Tensor:
    """Transform the first two axes of `maps`."""
    halfway = (rows @ maps.reshape(rows.shape[1], -1)).view(len(rows), columns.shape[1], -1)
    return torch.bmm(columns.expand(len(rows), -1, -1), halfway)


def convolve(images: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Equals `conv2d(images, weight, bias, padding=1)`."""
    count, channels, height, width = images.shape
    inputs, kernels, outputs = zip(_transforms(height), _transforms(width), strict=True)
    row_points, row_tiles = len(kernels[0]), len(inputs[0]) // len(kernels[0])
    weights = torch.kron(*kernels) @ weight.permute(2, 3, 1, 0).reshape(9, -1)
    weights = weights.view(row_points, 1, -1).expand(-1, row_tiles, -1).reshape(-1, channels, len(weight))
    values = _along_both(*inputs, images.permute(2, 3, 0, 1).contiguous())
    products = torch.bmm(values.view(len(weights), -1, channels), weights)
    maps = _along_both(*outputs, products).view(height, width, count, -1).permute(2, 3, 0, 1)
    maps = maps.contiguous(memory_format=torch.channels_last)
    return maps if bias is None else maps.add_(bias[:, None, None])


def _gains(images: Tensor, weight: Tensor, _: Tensor | None, *stride_padding_dilation_groups: object) -> bool:
    return (
        stride_padding_dilation_groups == ((1, 1), (1, 1), (1, 1), 1)
        and weight.shape[2:] == (3, 3)
        and images.ndim == 4
        and images.dtype == torch.float32
        and len(images) >= FEWEST_IMAGES
        and weight.shape[0] >= FEWEST_OUTPUTS
        and weight.shape[1] >= FEWEST_INPUTS
        and all(side in SIDES for side in images.shape[2:])
    )


class Winograd(TorchFunctionMode):
    """Inside this context, each `nn.Conv2d` that gains from it uses `convolve`."""

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is torch.conv2d and len(args) == 7 and _gains(*args):
            return convolve(*args[:3])
        return func(*args, **kwargs or {})
