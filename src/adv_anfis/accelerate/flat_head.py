"""Heads for search copies: what depends on the weights alone is worked out once."""

import copy

import torch
from torch import Tensor, nn

from adv_anfis.accelerate.cpu_layers import halved_if_wide
from adv_anfis.accelerate.graph import Opaque
from adv_anfis.models.fuzzy import ClassRulesHead, FuzzyHead
from adv_anfis.models.premises import FlooredNorm, Premises


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    # Not on the meta device, whose first use takes half a second of imports
    with torch.random.fork_rng([]):
        layer = nn.Linear(1, 1)
    layer.out_features, layer.in_features = weight.shape
    layer.weight, layer.bias = nn.Parameter(weight.float()), nn.Parameter(bias.float())
    return layer


def _scale_and_shift(premises: Premises) -> tuple[Tensor, Tensor]:
    """Its normalisation, in float64."""
    if not isinstance(norm := premises.normalize, FlooredNorm):
        ones = torch.ones_like(premises.centres[0], dtype=torch.float64)
        return ones, 0 * ones
    variance = norm.running_var.double()
    scale = (variance + norm.eps).rsqrt() * norm.damping(variance)
    return scale, -norm.running_mean.double() * scale


class _FrozenPremises(nn.Module):
    """Always in float32: the expanded distances cancel in half precision."""

    def __init__(self, premises: Premises) -> None:
        super().__init__()
        self.scale, self.shift = (part.float() for part in _scale_and_shift(premises))
        self.squares, self.linear, self.constant = premises.quadratic_form()

    def forward(self, features: Tensor) -> Tensor:
        inputs = torch.addcmul(self.shift, features, self.scale)
        return torch.addmm(self.constant, inputs, self.linear.T).addmm(inputs * inputs, self.squares.T)


class _FlatHead(nn.Module):
    """A fuzzy head as plain linear layers, which incremental inference can see through."""

    def __init__(self, head: FuzzyHead) -> None:
        super().__init__()
        squares, linear, constant = (part.double() for part in head.premises.quadratic_form())
        scale, shift = _scale_and_shift(head.premises)
        constant = constant + squares @ shift.square() + linear @ shift
        squares, linear = squares * scale.square(), (linear + 2 * squares * shift) * scale
        # Linear consequents share the premises' product.
        weight, bias = linear.float(), torch.zeros_like(constant).float()
        if isinstance(head.consequents, nn.Linear):
            weight, bias = torch.cat([weight, head.consequents.weight]), torch.cat([bias, head.consequents.bias])
        self.of_squares, self.of_features, self.head = _linear(squares, constant), _linear(weight, bias), head

    def forward(self, features: Tensor) -> Tensor:
        head, both = self.head, self.of_features(features)
        outputs = both[:, head.rules :] if isinstance(head.consequents, nn.Linear) else head.consequents(both)
        return head.combine(self.of_squares(features.square()) + both[:, : head.rules], outputs)


@torch.no_grad()
def frozen(head: nn.Module, dtype: torch.dtype, device: torch.device) -> nn.Module:
    """A copy of the same class. On a CPU, its wide linear layers run in `dtype`."""
    head = copy.deepcopy(head).requires_grad_(False)
    if device.type != "cpu":
        return head
    # A user's subclass may read more of its parts than their outputs.
    if isinstance(head, FuzzyHead) and type(head) in (FuzzyHead, ClassRulesHead):
        head.consequents = halved_if_wide(head.consequents, dtype)
        if type(head.premises) is Premises and head.premises.is_quadratic:
            head.add_module("premises", _FrozenPremises(head.premises))
    elif type(head) is nn.Sequential and len(head):
        head[0] = halved_if_wide(head[0], dtype)
    return halved_if_wide(head, dtype)


@torch.no_grad()
def flattened(head: nn.Module) -> nn.Module:
    if isinstance(head, FuzzyHead) and head.premises.is_quadratic:
        return _FlatHead(head)
    return head if isinstance(head, nn.Linear | nn.Sequential | nn.Identity) else Opaque(head)
