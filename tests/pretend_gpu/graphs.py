"""CUDA graphs. As on a GPU, a capture computes nothing, and a replay runs the same kernels on the same memory."""

from collections import Counter
from weakref import WeakSet

import torch
from torch.utils._pytree import tree_map_only

from pretend_gpu.kernels import run
from pretend_gpu.memory import HOST, device_of, tensors_in, unobserved

# As bytes, this makes NaN of a float and -1 of an integer.
GARBAGE = 255


class Pool(WeakSet):
    """The graphs that share memory."""

    is_spent = False


class Graph:
    def __init__(self, machine):
        self.machine, self.kernels = machine, None

    def capture_begin(self, pool=None, capture_error_mode="global"):
        machine = self.machine
        machine.forbid_in_capture("a second capture")
        if machine.stream is machine.default_stream:
            raise RuntimeError("CUDA graphs must be captured on a non-default stream.")
        if pool is not None and pool.is_spent:
            raise RuntimeError("use_count > 0 INTERNAL ASSERT FAILED: this pool lost its last graph.")
        self.stream, self.spoiled_by, self.kernels = machine.stream, None, []
        self._pool, self.later, self.holds_results = Pool() if pool is None else pool, WeakSet(), False
        for earlier in self._pool:
            earlier.later.add(self)
        self._pool.add(self)
        machine.graphs.add(self)
        # Storages made during the capture; what the others held before it; and this graph's references to those
        self.own, self.before, self.references = set(), {}, Counter()
        generators = [torch.default_generator, machine.generators[machine.current]]
        self.random_states = [(each, each.get_state()) for each in generators[not machine.draws_as_cpu :]]
        machine.capture = self

    def record(self, func, args, kwargs, device, compute):
        """The operation does run, since later ones need its shapes; `capture_end` undoes it."""
        if self.machine.stream is not self.stream:
            self.machine.forbid_in_capture("work on another stream")
        held = tree_map_only(torch.Tensor, self._hold, (args, kwargs))
        result = compute()
        # An operation in place has no outputs of its own.
        outputs = [] if func._schema.is_mutable else [self._hold(tensor) for tensor in tensors_in(result)]
        self.kernels.append((func, *held, device, outputs))
        return result

    def _hold(self, tensor):
        """A graph keeps the address of a GPU's tensor, but the value of the host's."""
        if device_of(tensor) == HOST:
            return tensor.clone()
        if (storage := tensor.untyped_storage()) not in self.own:
            if storage not in self.before:
                self.before[storage] = storage.clone()
            self.references[storage] += 1
        return tensor.detach()

    def capture_end(self):
        if self.machine.capture is not self or self.machine.stream is not self.stream:
            raise RuntimeError("Capture must end on the same stream it began on.")
        self.machine.capture = None
        with unobserved():
            for storage, before in self.before.items():
                storage.copy_(before)
            for generator, state in self.random_states:
                generator.set_state(state)
            self._lose_results()
        if self.spoiled_by:
            self.machine.failed_captures.append(self.spoiled_by)
            self.reset()
            raise torch.AcceleratorError("CUDA error: operation failed due to a previous error during capture")

    def _lose_results(self):
        for storage in self.own:
            storage.fill_(GARBAGE)
        self.holds_results = False

    def replay(self):
        machine = self.machine
        if self.kernels is None:
            raise RuntimeError("Called CUDAGraph::replay without a preceding successful capture.")
        machine.forbid_in_capture("a replay")
        # The storage's Python object is one more user.
        if any(torch._C._storage_Use_Count(each._cdata) <= count + 1 for each, count in self.references.items()):
            raise AssertionError("This graph reads memory that has been freed since its capture.")
        machine.touch(None)
        machine.check("replay", [])
        machine.launch(self.before, self.own)
        machine.replays += 1
        with unobserved(), torch.no_grad(), torch.autocast("cpu", enabled=False):
            for func, args, kwargs, device, outputs in self.kernels:
                results = tensors_in(run(machine, func, args, kwargs, device))
                for output, result in zip(outputs, results, strict=False):
                    output.copy_(result)
            # A later graph of the pool may keep its results where this one keeps its intermediates.
            for graph in self.later:
                if graph.holds_results:
                    graph._lose_results()
        self.holds_results = True

    def pool(self):
        return self._pool

    def reset(self):
        if self.kernels is None:
            return
        if self.machine.capture not in (None, self):
            self.machine.capture.spoiled_by = "the release of another graph"
        self._pool.discard(self)
        self.machine.graphs.discard(self)
        self._pool.is_spent = not self._pool
        self.kernels, self.holds_results = None, False

    __del__ = reset
