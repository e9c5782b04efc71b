"""A model as attacks and the judge use it: in chunks, and with gradients for the input only."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from adv_anfis.accelerate.chunks import Chunks
from adv_anfis.accelerate.goals import Goal
from adv_anfis.accelerate.replay import Replayed, Tensors
from adv_anfis.models.fuzzy import FuzzyHead
lazy from adv_anfis.accelerate.incremental import Incremental


class Network(nn.Module):
    """`head(body(images))`. For a model that has no separate head, `head` is the identity."""

    def __init__(
        self,
        body: nn.Module,
        head: nn.Module,
        chunks: Chunks,
        *,
        slack: float = 0.0,
        draws: int = 1,
        is_random: bool = False,
        replayable: bool = False,
        exact: Network | None = None,
        incremental: Callable[[], Incremental | None] = lambda: None,
        for_queries: Callable[[], Network] | None = None,
    ) -> None:
        super().__init__()
        self.body, self.head, self.chunks = body, head, chunks
        # How far this network's margins may be from the judge's
        self.slack = slack
        # How many passes of a randomised model are averaged
        self.draws, self.is_random = draws, is_random
        self.replayable, self.incremental = replayable, incremental
        # The fastest copy whose full passes can tell the small gains of a search without gradients from rounding
        self.for_queries = for_queries or (lambda: self.exact)
        # torchattacks takes its device from the first parameter.
        self.anchor = nn.Parameter(torch.zeros((), device=chunks.device), requires_grad=False)
        self._replayed: dict[object, Replayed] = {}
        # In a list, so that it does not become a submodule
        self._exact = [exact or self]
        self.eval()

    @property
    def exact(self) -> Network:
        """The float32 network that a half-precision one stands for."""
        return self._exact[0]

    @property
    def has_rules(self) -> bool:
        return isinstance(self.head, FuzzyHead)

    def behind(self, layer: nn.Module, is_random: bool = False) -> Network:
        """This network, with `layer` applied to its input."""
        return self.altered(body=nn.Sequential(layer, self.body), is_random=is_random or self.is_random)

    def altered(self, **changes: Any) -> Network:
        fields = {name: getattr(self, name) for name in ("body", "head", "chunks", "slack", "draws", "is_random")}
        return Network(**fields | changes)

    def averaged(self, draws: int) -> Network:
        return self.altered(draws=draws) if self.is_random else self

    def logits(self, images: Tensor) -> Tensor:
        return _mean([self.head(self.body(images)) for _ in range(self.draws)])

    def forward(self, images: Tensor) -> Tensor:
        if torch.is_grad_enabled() and images.requires_grad:
            logits: Tensor = _InChunks.apply(images, self)
            return logits
        return self._in_chunks(self._logits, None, images)[0]

    @torch.no_grad()
    def annotate(self, goal: Goal, images: Tensor, labels: Tensor) -> Tensor:
        if type(goal).annotate is Goal.annotate:
            return labels
        return self.chunks.map(lambda x, y: (goal.annotate(self.head, self.body(x), y),), images, labels)[0]

    def score(self, goal: Goal, images: Tensor, labels: Tensor) -> Tensors:
        """Whether the model holds in most draws, and its mean margin."""
        return self._in_chunks(self._score, goal, images, labels)

    def gradient(self, goal: Goal, images: Tensor, labels: Tensor) -> Tensors:
        """Margin, loss, and the loss's gradient."""
        return self._in_chunks(self._gradient, goal, images, labels)

    def _in_chunks(self, method: Callable[..., Tensors], goal: Goal | None, *inputs: Tensor) -> Tensors:
        replayed = self._replayed.setdefault((method, goal), Replayed(partial(method, goal), self.replayable))
        # On a CPU only a backward pass takes longer to set up than the padding costs.
        is_padded = self.chunks.device.type != "cpu" or method == self._gradient
        return self.chunks.map(partial(self.chunks.padded, replayed) if is_padded else replayed, *inputs)

    @torch.no_grad()
    def _logits(self, _: None, images: Tensor) -> Tensors:
        return (self.logits(images).clone(),)

    @torch.no_grad()
    def _score(self, goal: Goal, images: Tensor, labels: Tensor) -> Tensors:
        scores = [goal.score(self.head, self.body(images), labels) for _ in range(self.draws)]
        return _mean([score.holds.float() for score in scores]) > 0.5, _mean([score.margin for score in scores])

    @torch.enable_grad()
    def _gradient(self, goal: Goal, images: Tensor, labels: Tensor) -> Tensors:
        images = images.detach().requires_grad_()
        draws = []
        for _ in range(self.draws):
            score = goal.score(self.head, self.body(images), labels)
            gradient = _input_gradient(score.loss, images, torch.ones_like(score.loss))
            draws.append((score.margin.detach(), score.loss.detach(), gradient))
        return tuple(_mean(list(values)) for values in zip(*draws, strict=True))


def _mean(values: list[Tensor]) -> Tensor:
    return values[0] if len(values) == 1 else torch.stack(values).mean(0)


def _input_gradient(outputs: Tensor, inputs: Tensor, weights: Tensor, retain: bool = False) -> Tensor:
    """Zero, not an error, for a model that cuts its input off from the gradient."""
    if not outputs.requires_grad:
        return torch.zeros_like(inputs)
    gradient = partial(torch.autograd.grad, inputs=inputs, retain_graph=retain, materialize_grads=True)
    if inputs.device.type != "cpu":
        return gradient(outputs, grad_outputs=weights)[0].contiguous()
    # Given the weights, autograd would first spend half a second on importing SymPy.
    with torch.enable_grad():
        return gradient((outputs * weights).sum())[0].contiguous()


class _InChunks(torch.autograd.Function):
    """Keeps each chunk's graph if all fit in memory, and otherwise builds it again when the gradient is asked for."""

    @staticmethod
    def forward(context: Any, images: Tensor, network: Network) -> Tensor:
        context.network = network
        context.parts = [part.detach().requires_grad_() for part in images.split(network.chunks.size)]
        with torch.set_grad_enabled(network.chunks.fits(len(images) * network.draws)):
            context.logits = [network.logits(part) for part in context.parts]
        return torch.cat(context.logits)

    @staticmethod
    def backward(context: Any, weights: Tensor) -> tuple[Tensor, None]:
        gradients = []
        shares = weights.split([len(part) for part in context.parts])
        for part, logits, share in zip(context.parts, context.logits, shares, strict=True):
            with torch.enable_grad():
                outputs = logits if logits.requires_grad else context.network.logits(part)
            gradients.append(_input_gradient(outputs, part, share, retain=True))
        return torch.cat(gradients), None
