"""CUDA graphs: on small images a GPU waits for Python, so repeated calls are recorded once and replayed.

All graphs of a device share a stream and a memory pool, so they have one owner, this module, and are released together.
Left to the garbage collector, one could go in the middle of a capture, or take along a workspace that others use.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from adv_anfis.support.progress import log

Tensors = tuple[Tensor, ...]
# They let libraries choose kernels and allocate workspaces, which a capture forbids.
EAGER_CALLS = 2


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: Tensors
    outputs: Tensors


type _Call = tuple[Replayed, tuple[torch.Size, ...]]
_recordings: dict[_Call, _Recording] = {}
_eager_calls: Counter[_Call] = Counter()


def release_graphs() -> None:
    """A function that is called again is recorded again."""
    had_graphs = bool(_recordings)
    while _recordings:
        _recordings.popitem()[1].graph.reset()
    _eager_calls.clear()
    if had_graphs:
        torch.cuda.empty_cache()


@cache
def _stream_of(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


@contextmanager
def _on_side_stream(device: torch.device) -> Iterator[None]:
    """A capture cannot use the default stream."""
    side, main = _stream_of(device), torch.cuda.current_stream(device)
    side.wait_stream(main)
    try:
        with torch.cuda.stream(side):
            yield
    finally:
        main.wait_stream(side)


def _record(function: Callable[..., Tensors], inputs: Tensors) -> _Recording:
    device = inputs[0].device
    graph, held = torch.cuda.CUDAGraph(), tuple(tensor.clone() for tensor in inputs)
    # Sharing is safe because outputs are copied out after each replay.
    pool = next((other.graph.pool() for other in _recordings.values() if other.inputs[0].device == device), None)
    with _on_side_stream(device):
        graph.capture_begin(pool=pool)
        try:
            outputs = function(*held)
        finally:
            graph.capture_end()
    return _Recording(graph, held, outputs)


class Replayed:
    """Calls `function`, through a CUDA graph once a shape has recurred. Only its tensors may differ between calls."""

    def __init__(self, function: Callable[..., Tensors], enabled: bool) -> None:
        self.function, self.enabled = function, enabled

    def __call__(self, *inputs: Tensor) -> Tensors:
        if not (self.enabled and inputs[0].is_cuda):
            return self.function(*inputs)
        call = self, tuple(tensor.shape for tensor in inputs)
        if _eager_calls[call] < EAGER_CALLS:
            _eager_calls[call] += 1
            with _on_side_stream(inputs[0].device):
                return self.function(*inputs)
        if call not in _recordings:
            try:
                _recordings[call] = _record(self.function, inputs)
            except RuntimeError as error:
                self._give_up(error, inputs[0])
                return self.function(*inputs)
        graph, held, outputs = _recordings[call]
        for slot, tensor in zip(held, inputs, strict=True):
            slot.copy_(tensor)
        graph.replay()
        return tuple(output.clone() for output in outputs)

    def _give_up(self, error: RuntimeError, tensor: Tensor) -> None:
        log.debug(f"No CUDA graph: {error!r}")
        self.enabled = False
        release_graphs()
        # A broken capture can leave the random generator in capture mode, until another one ends well.
        with suppress(RuntimeError):
            _record(lambda held: (held + 1,), (tensor,)).graph.reset()
