"""A fuzzy head as plain linear layers, which incremental inference can see through."""

import torch
from torch import Tensor, nn

from adv_anfis.accelerate.graph import Opaque
from adv_anfis.models.fuzzy import FuzzyHead
from adv_anfis.models.premises import FlooredNorm


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], len(weight), device="meta")
    layer.weight, layer.bias = nn.Parameter(weight.float()), nn.Parameter(bias.float())
    return layer


class _FlatHead(nn.Module):
    def __init__(self, head: FuzzyHead) -> None:
        super().__init__()
        squares, linear, constant = (part.double() for part in head.premises.quadratic_form())
        if isinstance(norm := head.premises.normalize, FlooredNorm):
            variance = norm.running_var.double()
            scale = (variance + norm.eps).rsqrt() * norm.damping(variance)
            shift = -norm.running_mean.double() * scale
            constant = constant + squares @ shift.square() + linear @ shift
            squares, linear = squares * scale.square(), (linear + 2 * squares * shift) * scale
        self.of_squares, self.of_features = _linear(squares, constant), _linear(linear, torch.zeros_like(constant))
        self.head = head

    def forward(self, features: Tensor) -> Tensor:
        log_firing = self.of_squares(features.square()) + self.of_features(features)
        return self.head.combine(log_firing, self.head.consequents(features))


@torch.no_grad()
def flattened(head: nn.Module) -> nn.Module:
    if isinstance(head, FuzzyHead) and head.premises.is_quadratic:
        return _FlatHead(head)
    return head if isinstance(head, nn.Linear | nn.Sequential | nn.Identity) else Opaque(head)
