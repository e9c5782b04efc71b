"""The IF part of fuzzy rules: how strongly each rule fires, in the log domain, where nothing underflows."""

import math

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

# Memberships that are no matrix product are computed for this many (image, rule, feature) triples at a time.
BLOCK = 2**21


def log_membership(kind: str, distance: Tensor) -> Tensor:
    """`distance` from the centre, in widths."""
    if kind == "gaussian":
        return -0.5 * distance.square()
    if kind == "laplacian":
        return -distance.abs()
    return -torch.log1p(distance.square())  # the generalised bell 1 / (1 + |d|^2b), with b = 1


def starting_width(t_norm: str, features: int) -> float:
    """Under the product, rules' log firings differ in proportion to √features.

    Much narrower than this costs accuracy; twice as wide, and a deep backbone learns to do without its rules.
    """
    return math.sqrt(features) / 8 if t_norm == "product" else 1.0


class FlooredNorm(nn.BatchNorm1d):
    """z = (f − mean) · √((1 + floor) / (variance + floor · the mean variance of all features)).

    Plain batch norm divides a feature that is nearly always 0 by almost nothing, and so lets an attacker who wakes it
    move the firing at will.
    """

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, features: int, floor: float) -> None:
        super().__init__(features, affine=False)
        self.floor = floor

    def damping(self, variance: Tensor) -> Tensor:
        """The factor on plain batch norm's output."""
        return ((1 + self.floor) * (variance + self.eps) / (variance + self.floor * variance.mean() + self.eps)).sqrt()

    def forward(self, features: Tensor) -> Tensor:
        standardized: Tensor = super().forward(features)
        if not self.floor:
            return standardized
        variance = (features - features.mean(0)).square().mean(0) if self.training else self.running_var
        return standardized * self.damping(variance)


class Premises(nn.Module):
    def __init__(
        self,
        features: int,
        rules: int,
        *,
        membership: str = "gaussian",
        t_norm: str = "product",
        normalize: bool = True,
        variance_floor: float = 1.0,
        centre_spread: float = 0.1,
        width: float | None = None,
    ) -> None:
        super().__init__()
        self.membership, self.t_norm = membership, t_norm
        self.starting_log_width = math.log(width or starting_width(t_norm, features))
        self.normalize = FlooredNorm(features, variance_floor) if normalize else nn.Identity()
        self.centres = nn.Parameter(torch.randn(rules, features) * centre_spread)
        self.log_widths = nn.Parameter(torch.full((rules, features), self.starting_log_width))

    @property
    def is_quadratic(self) -> bool:
        return self.membership == "gaussian" and self.t_norm != "minimum"

    def quadratic_form(self) -> tuple[Tensor, Tensor, Tensor]:
        """(A, B, c) such that log firing = z² Aᵀ + z Bᵀ + c, which needs no batch × rules × features tensor."""
        precision = torch.exp(-2 * self.log_widths)
        if self.t_norm == "mean":
            precision = precision / precision.shape[1]
        weighted = precision * self.centres
        return -0.5 * precision, weighted, -0.5 * (weighted * self.centres).sum(1)

    def forward(self, features: Tensor) -> Tensor:
        inputs = self.normalize(features)
        if self.is_quadratic:
            squares, linear, constant = self.quadratic_form()
            return torch.addmm(constant, inputs, linear.T).addmm(inputs.square(), squares.T)
        blocks = inputs.split(max(1, BLOCK // self.centres.numel()))
        if len(blocks) == 1:
            return self._combine(inputs)
        return torch.cat(
            [checkpoint(self._combine, block, use_reentrant=False, preserve_rng_state=False) for block in blocks]
        )

    def _combine(self, inputs: Tensor) -> Tensor:
        memberships = log_membership(self.membership, (inputs[:, None] - self.centres) * torch.exp(-self.log_widths))
        if self.t_norm == "minimum":
            return memberships.amin(2)
        return memberships.sum(2) if self.t_norm == "product" else memberships.mean(2)
