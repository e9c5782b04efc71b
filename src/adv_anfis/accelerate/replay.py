"""CUDA graphs: on small images a GPU waits for Python, so repeated calls are recorded once and replayed."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

Tensors = tuple[Tensor, ...]
EAGER_CALLS = 3


class Replayed:
    """Calls `function`, through a CUDA graph once a shape has recurred. The function must never wait for the GPU."""

    def __init__(self, function: Callable[..., Tensors], enabled: bool) -> None:
        self.function = function
        self.enabled = enabled
        self.calls: Counter[tuple[torch.Size, ...]] = Counter()
        self.graphs: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, Tensors, Tensors]] = {}

    def __call__(self, *inputs: Tensor) -> Tensors:
        if not (self.enabled and inputs[0].is_cuda):
            return self.function(*inputs)
        shapes = tuple(tensor.shape for tensor in inputs)
        self.calls[shapes] += 1
        if self.calls[shapes] <= EAGER_CALLS:
            return self._warm_up(inputs)
        if shapes not in self.graphs:
            graph, held = torch.cuda.CUDAGraph(), tuple(tensor.clone() for tensor in inputs)
            # One memory pool serves all shapes, since outputs are copied out after each replay.
            pool = next((other.pool() for other, _, _ in self.graphs.values()), None)
            with torch.cuda.graph(graph, pool):
                self.graphs[shapes] = graph, held, self.function(*held)
        graph, held, outputs = self.graphs[shapes]
        for slot, tensor in zip(held, inputs, strict=True):
            slot.copy_(tensor)
        graph.replay()
        return tuple(output.clone() for output in outputs)

    def _warm_up(self, inputs: Tensors) -> Tensors:
        """A real call, on a side stream as capture requires, that lets libraries allocate their workspaces."""
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            outputs = self.function(*inputs)
        torch.cuda.synchronize()
        return outputs
