"""The small changes that a printed or photographed example has to survive."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Jitter(nn.Module):
    def __init__(self, shift: float, rotation: float, noise: float) -> None:
        super().__init__()
        self.shift, self.rotation, self.noise = shift, rotation, noise

    def forward(self, images: Tensor) -> Tensor:
        count, _, height, width = images.shape
        angle, across, down = 2 * torch.rand(3, count, device=images.device) - 1
        angle = angle * math.radians(self.rotation)
        # Grid coordinates run from -1 to 1 along each side.
        shift, cos, sin = 2 * self.shift, angle.cos(), angle.sin()
        affine = torch.stack([cos, -sin * height / width, across * shift, sin * width / height, cos, down * shift], 1)
        grid = F.affine_grid(affine.view(count, 2, 3), list(images.shape), align_corners=False)
        moved = F.grid_sample(images, grid, padding_mode="border", align_corners=False)
        return (moved + self.noise * torch.randn_like(moved)).clamp(0, 1)
