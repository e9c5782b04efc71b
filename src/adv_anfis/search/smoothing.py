"""Gradients through operations that hide them. The forward pass keeps its values."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

ROUNDERS = {getattr(owner, name) for owner in (torch, Tensor) for name in ("round", "floor", "ceil", "trunc", "sign")}
SOFTMAXES = {torch.softmax, Tensor.softmax, F.softmax}
ARGMAXES = {torch.argmax, Tensor.argmax}


def _with_gradient_of(value: Tensor, stand_in: Tensor) -> Tensor:
    return value.detach() + (stand_in - stand_in.detach())


def _softened(scores: Tensor, dim: int) -> Tensor:
    """A softmax at a temperature at which the runner-up still counts."""
    top = scores.detach().topk(min(3, scores.shape[dim]), dim).values
    return (scores / (top.amax(dim, keepdim=True) - top.amin(dim, keepdim=True)).clamp(min=2)).softmax(dim)


class _Smoothing(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.used = False
        self.winners: list[tuple[Tensor, Tensor]] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        stand_in = self._stand_in(func, args, kwargs, result) if args and isinstance(args[0], Tensor) else None
        if stand_in is None:
            return result
        self.used = True
        return _with_gradient_of(result, stand_in)

    def _stand_in(self, func: Any, args: Any, kwargs: Any, result: Any) -> Tensor | None:
        first: Tensor = args[0]
        if func is F.one_hot:
            return next((_softened(scores, -1) for winners, scores in self.winners if winners is first), None)
        if not first.requires_grad:
            return None
        dim = kwargs.get("dim", args[1] if len(args) > 1 else None)
        if func in ARGMAXES and dim in (-1, first.ndim - 1):
            self.winners.append((result, first))
        if func in SOFTMAXES and dim is not None:
            return _softened(first, dim)
        return first if func in ROUNDERS else None


class Smoothed(nn.Module):
    """Rounding passes its gradient straight through; softmax and one-hot winners pass that of a softer softmax."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner
        self.used = False

    def forward(self, inputs: Tensor) -> Tensor:
        with _Smoothing() as mode:
            outputs: Tensor = self.inner(inputs)
        self.used |= mode.used
        return outputs
