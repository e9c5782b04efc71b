"""Search copies of a model. Each is compared with the original first; one that differs is not used."""

from collections.abc import Callable
from functools import cache, cached_property

import torch
from torch import Tensor, fx, nn

from adv_anfis.accelerate.chunks import is_out_of_memory
from adv_anfis.accelerate.flat_head import flattened, frozen
from adv_anfis.accelerate.goals import MISCLASSIFY
from adv_anfis.accelerate.graph import POINTWISE, POOLS, operation, trace, with_convolutions_in
from adv_anfis.accelerate.incremental import Incremental
from adv_anfis.accelerate.network import Network
from adv_anfis.accelerate.plan import Plan
from adv_anfis.accelerate.regions import Region
from adv_anfis.models.fuzzy import FuzzyHead
from adv_anfis.support.progress import log

# Layers that never make Python wait for the GPU
REPLAYABLE = {
    None,
    nn.Conv2d,
    nn.Linear,
    nn.BatchNorm1d,
    nn.Flatten,
    nn.AdaptiveAvgPool2d,
    torch.flatten,
    *POINTWISE,
    *POOLS,
}
REPLAYABLE_HEADS = FuzzyHead, nn.Linear, nn.ReLU, nn.Identity
GRADIENT_PROBES = 2
# Allowed error in the logits, as a share of their spread
FLOAT32_TOLERANCE, HALF_TOLERANCE = 1e-3, 0.1


def _attempt[T](build: Callable[[], T | None]) -> T | None:
    """A user's model can fail to be copied or traced in any way at all; it is then attacked as it is."""
    try:
        return build()
    except Exception as error:
        if is_out_of_memory(error):
            raise
        log.debug(f"No search copy: {error!r}")
        return None


class Copies:
    def __init__(self, original: Network, images: Tensor, labels: Tensor, half: torch.dtype) -> None:
        self.original, self.images, self.labels, self.half = original, images, labels, half
        self.logits = original(images)
        self.classes = self.logits.shape[1]
        self.spread = float((self.logits - self.logits.mean(1, keepdim=True)).abs().max())

    @cached_property
    def exact(self) -> Network:
        """In float32."""
        # Tracing can turn a random draw into a constant.
        return self.original if self.original.is_random else _attempt(self._exact) or self.original

    @cached_property
    def fast(self) -> Network:
        """With half-precision convolutions, where that is possible; else `exact` itself."""
        if self.half == torch.float32 or self.exact is self.original:
            return self.exact
        return _attempt(lambda: self._halved(self.half, HALF_TOLERANCE)) or self.exact

    @cached_property
    def _for_queries(self) -> Network:
        """float16 has eight times the precision of bfloat16: that of the TF32 which a GPU convolves in by default."""
        if not self.images.is_cuda:
            return self.exact
        return _attempt(lambda: self._halved(torch.float16, HALF_TOLERANCE / 8)) or self.exact

    @cached_property
    def _graph(self) -> fx.GraphModule:
        return trace(self.original.body, self.images[:1])

    @cached_property
    def _whole_graph(self) -> fx.GraphModule:
        return trace(nn.Sequential(self.original.body, flattened(self.original.head)), self.images[:1])

    def _exact(self) -> Network | None:
        network = self._checked(self._graph, torch.float32, FLOAT32_TOLERANCE)
        if network is None:
            return None
        # Tracing drops hooks, custom backward passes and no_grad blocks without a word.
        probes = self.images[:GRADIENT_PROBES], self.labels[:GRADIENT_PROBES]
        mine, true = (each.gradient(MISCLASSIFY, *probes)[2] for each in (network, self.original))
        return network if (mine - true).norm() <= 0.05 * true.norm() else None

    def _halved(self, dtype: torch.dtype, tolerance: float) -> Network | None:
        if not any(operation(node) is nn.Conv2d for node in self._graph.graph.nodes):
            return None
        return self._checked(with_convolutions_in(dtype, self._graph), dtype, tolerance)

    def _checked(self, body: nn.Module, dtype: torch.dtype, tolerance: float) -> Network | None:
        head = frozen(self.original.head, dtype, self.images.device)
        known = all(operation(node) in REPLAYABLE for node in self._graph.graph.nodes)
        layers = head if type(head) is nn.Sequential else [head]
        network = Network(
            body,
            head,
            self.original.chunks,
            exact=None if dtype == torch.float32 else self.exact,
            replayable=known and all(isinstance(layer, REPLAYABLE_HEADS) for layer in layers),
            for_queries=None if dtype == torch.float32 else lambda: self._for_queries,
            incremental=cache(lambda: _attempt(lambda: self._incremental(dtype, tolerance))),
        )
        errors = (network(self.images) - self.logits).abs().amax(1)
        # A margin is the difference of two logits.
        network.slack = 2 * float(errors.quantile(0.9)) + 1e-6 * self.spread
        return network if errors.isfinite().all() and errors.median() <= tolerance * self.spread else None

    def _incremental(self, dtype: torch.dtype, tolerance: float) -> Incremental | None:
        incremental = Incremental(Plan(self._whole_graph, dtype, self.images.device), self.original.chunks)
        images = self.images[:GRADIENT_PROBES].clone()
        rows = torch.arange(len(images), device=images.device)
        incremental.remember(images)
        for window in (Region(0, 3, 1, 4), Region(2, images.shape[2], 0, images.shape[3] // 2)):
            window = window.within(*images.shape[2:])
            crop = images[:, :, window.top : window.bottom, window.left : window.right]
            crop.copy_(1 - crop)
            logits = incremental.query(rows, images, window, lambda kept, _: torch.ones_like(kept, dtype=torch.bool))
        incremental.forget()
        return incremental if (logits - self.original(images)).abs().max() <= tolerance * self.spread else None
