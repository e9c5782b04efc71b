"""`torch.cuda`, answered by the machine. Whatever is missing here fails as it does without a GPU."""

from contextlib import contextmanager
from itertools import product
from types import SimpleNamespace

import torch

from pretend_gpu.graphs import Graph, Pool
from pretend_gpu.machine import OLD_DRIVER, Stream
from pretend_gpu.memory import tensors_in

TOTAL_MEMORY = 2**35


class Cuda:
    def __init__(self, machine):
        self._machine, self._is_initialized = machine, False
        self._streams = [machine.default_stream]

    def device_count(self):
        """Like NVML, this counts a GPU that cannot be used."""
        return self._machine.count

    def is_available(self):
        return self._machine.count > 0 and self._machine.defect != OLD_DRIVER

    def init(self):
        self._machine.initialize()
        self._is_initialized = True

    def is_initialized(self):
        return self._is_initialized or (self.is_available() and bool(self._machine.touched))

    def current_device(self):
        self.init()
        return self._machine.current

    def set_device(self, device):
        self._machine.current = self._machine.touch(device)

    @contextmanager
    def device(self, device):
        before = self.current_device()
        self.set_device(device)
        try:
            yield
        finally:
            self._machine.current = before

    def get_device_properties(self, device=None):
        self.init()
        major = 9 if self._machine.has_bfloat16 else 7
        return SimpleNamespace(name="Pretend GPU", total_memory=TOTAL_MEMORY, major=major, minor=0)

    def get_device_name(self, device=None):
        return self.get_device_properties(device).name

    def is_bf16_supported(self, including_emulation=True):
        return self.get_device_properties().major >= 8 or including_emulation

    def mem_get_info(self, device=None):
        self._machine.touch(device)
        return self._machine.free_memory, TOTAL_MEMORY

    def memory_reserved(self, device=None):
        return 0

    def memory_allocated(self, device=None):
        return 0

    def empty_cache(self):
        pass

    def get_rng_state(self, device=None):
        return self._machine.generators[self._machine.touch(device)].get_state()

    def set_rng_state(self, new_state, device=None):
        self._machine.forbid_in_capture("setting the random state")
        self._machine.generators[self._machine.touch(device)].set_state(new_state)

    def manual_seed(self, seed):
        self._machine.forbid_in_capture("seeding")
        self._machine.generators[self._machine.current].manual_seed(seed)

    def manual_seed_all(self, seed):
        for index in range(self._machine.count):
            self._machine.generators[index].manual_seed(seed)

    def Stream(self, device=None):
        self._machine.touch(device)
        self._streams.append(Stream(self._machine))
        return self._streams[-1]

    def current_stream(self, device=None):
        return self._machine.stream

    @contextmanager
    def stream(self, stream):
        before, self._machine.stream = self._machine.stream, stream
        try:
            yield
        finally:
            self._machine.stream = before

    def synchronize(self, device=None):
        self._machine.touch(device)
        self._machine.wait("synchronize")
        for stream in self._streams:
            self._machine.finished |= stream.follows

    def is_current_stream_capturing(self):
        return self._machine.stream.is_capturing()

    def CUDAGraph(self):
        return Graph(self._machine)

    def graph_pool_handle(self):
        return Pool()

    @contextmanager
    def graph(self, graph, pool=None, stream=None):
        self.synchronize()
        with self.stream(stream or self.Stream()):
            graph.capture_begin(pool)
            try:
                yield
            finally:
                graph.capture_end()


class Generator(torch.Generator):
    device = None

    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.device = torch.device(device)
        return generator


def install(machine, monkeypatch):
    cuda = Cuda(machine)
    modules = (torch.cuda, torch.cuda.random) if machine.kind == "cuda" else (torch.mps,)
    for module, name in product(modules, vars(Cuda)):
        if not name.startswith("_") and hasattr(module, name):
            monkeypatch.setattr(module, name, getattr(cuda, name))
    monkeypatch.setattr(torch, "Generator", Generator)
    monkeypatch.setattr(torch.accelerator, "current_stream", cuda.current_stream)

    # Optimisers have C++ sort their tensors by device, and C++ knows the truth.
    group = torch.optim.Optimizer._group_tensors_by_device_and_dtype

    def by_claimed_device(*args, **kwargs):
        groups = group(*args, **kwargs)
        return {(tensors_in(lists)[0].device, dtype): lists for (_, dtype), lists in groups.items()}

    monkeypatch.setattr(torch.optim.Optimizer, "_group_tensors_by_device_and_dtype", staticmethod(by_claimed_device))
