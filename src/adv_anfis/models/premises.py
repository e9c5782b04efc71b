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


class Premises(nn.Module):
    def __init__(
        self,
        features: int,
        rules: int,
        *,
        membership: str = "gaussian",
        t_norm: str = "product",
        normalize: bool = True,
        centre_spread: float = 0.1,
        width: float | None = None,
    ) -> None:
        super().__init__()
        self.membership, self.t_norm = membership, t_norm
        self.starting_log_width = math.log(width or starting_width(t_norm, features))
        self.normalize = nn.BatchNorm1d(features, affine=False) if normalize else nn.Identity()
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
