"""Gradients through operations that hide them."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from adv_anfis.accelerate.goals import MISCLASSIFY
from adv_anfis.accelerate.network import Network


def _functions(*names: str) -> set[object]:
    return {getattr(owner, name) for owner in (torch, Tensor, F) for name in names if hasattr(owner, name)}


BLOCKERS = _functions("round", "floor", "ceil", "trunc", "sign", "detach")
SINGULAR = _functions("sqrt", "rsqrt", "log", "pow", "__pow__", "norm", "std")
SOFTMAXES, ARGMAXES = _functions("softmax"), _functions("argmax")


def _with_gradient_of(value: Tensor, stand_in: Tensor) -> Tensor:
    return value.detach() + (stand_in - stand_in.detach())


def _softened(scores: Tensor, dim: int) -> Tensor:
    """A softmax at a temperature at which the runner-up still counts."""
    top = scores.detach().topk(min(3, scores.shape[dim]), dim).values
    return (scores / (top.amax(dim, keepdim=True) - top.amin(dim, keepdim=True)).clamp(min=2)).softmax(dim)


class _Smoothing(TorchFunctionMode):
    def __init__(self, owner: Smoothed) -> None:
        super().__init__()
        self.owner = owner
        self.winners: list[tuple[Tensor, Tensor]] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not (args and isinstance(args[0], Tensor)):
            return func(*args, **kwargs)
        if func in (Tensor.numpy, Tensor.__array__):
            args = args[0].detach(), *args[1:]  # the model's own `detach` was passed through
        if func in SINGULAR and args[0].requires_grad:
            args = args[0].view_as(args[0]), *args[1:]
            args[0].register_hook(self._finite)
        result = func(*args, **kwargs)
        if (stand_in := self._stand_in(func, args, kwargs, result)) is None:
            return result
        # A softmax is hard where it has saturated on most images.
        is_soft = func in SOFTMAXES and float((result.amax(-1) == 1).float().mean()) < 0.5
        self.owner.found.add("soft" if is_soft else "hard")
        return _with_gradient_of(result, stand_in) if self.owner.keep_values else stand_in

    def _finite(self, gradient: Tensor) -> Tensor:
        if not gradient.isfinite().all():
            self.owner.found.add("hard")
        return gradient.nan_to_num(0, 0, 0)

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
        return first if func in BLOCKERS else None


class Smoothed(nn.Module):
    """Rounding and `detach` pass their gradient straight through, a softmax or one-hot winner passes that of a softer
    softmax, and roots and logarithms pass 0 in place of infinity.

    Without `keep_values` the forward pass is smoothed too, which gives the model's unmasked twin.
    """

    def __init__(self, inner: nn.Module, keep_values: bool) -> None:
        super().__init__()
        self.inner, self.keep_values = inner, keep_values
        # The kinds of operation met so far: "hard" ones hide the gradient altogether, "soft" ones may weaken it
        self.found: set[str] = set()

    def forward(self, inputs: Tensor) -> Tensor:
        # The mode goes by which tensors depend on the input.
        with torch.enable_grad(), _Smoothing(self):
            outputs: Tensor = self.inner(inputs if inputs.requires_grad else inputs.clone().requires_grad_())
        return outputs


def smoothed(network: Network, keep_values: bool = True) -> Network:
    return network.altered(body=Smoothed(network.body, keep_values), head=Smoothed(network.head, keep_values))


def masks_in(network: Network, images: Tensor, labels: Tensor) -> set[str]:
    body, head = (Smoothed(part, True) for part in (network.body, network.head))
    network.chunks.retrying(lambda: network.altered(body=body, head=head).gradient(MISCLASSIFY, images, labels))
    return body.found | head.found
