"""Random crops and flips of a whole batch, on its device."""

import torch
import torch.nn.functional as F
from torch import Tensor


def augment(pixels: Tensor, crop: float, flip: bool) -> Tensor:
    count, device = len(pixels), pixels.device
    if flip:
        pixels = torch.where(torch.rand(count, 1, 1, 1, device=device) < 0.5, pixels.flip(3), pixels)
    if not crop:
        return pixels
    height, width = pixels.shape[2:]
    margin = max(1, round(crop * min(height, width)))
    top, left = torch.randint(2 * margin + 1, (2, count), device=device)
    every_crop = F.pad(pixels, [margin] * 4).unfold(2, height, 1).unfold(3, width, 1)
    return every_crop[torch.arange(count, device=device), :, top, left]
