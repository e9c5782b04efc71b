"""The state of the pretend GPUs: what a test sets, and what it reads afterwards."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakSet

import torch

from pretend_gpu.memory import HOST

OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 11040)."
OLD_CARD = "CUDA error: no kernel image is available for execution on the device"
OUT_OF_MEMORY = "CUDA out of memory. Tried to allocate 2.00 MiB."
CUBLAS_OUT_OF_MEMORY = "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"
FATAL = "CUDA error: an illegal memory access was encountered"
NOT_CALLERS = str(Path(torch.__file__).parent) + "/", str(Path(__file__).parent) + "/"


@dataclass(eq=False)
class Stream:
    machine: Machine = field(repr=False)
    # For each stream, how many of its launches are sure to come before this one's next
    follows: Counter = field(default_factory=Counter, repr=False)

    def wait_stream(self, other):
        self.follows |= other.follows

    def synchronize(self):
        self.machine.wait("synchronize", self)

    def is_capturing(self):
        return self.machine.capture is not None and self.machine.capture.stream is self


@dataclass
class Machine:
    count: int = 1
    # Or "mps", which has no float64 and no graphs
    kind: str = "cuda"
    # No tensor may be larger than this, though their sum may.
    free_memory: int = 2**34
    has_bfloat16: bool = False
    # OLD_DRIVER or OLD_CARD, for a GPU that is listed but unusable
    defect: str | None = None
    # Draw from the CPU's generator, so that a job sees the numbers that it would see there.
    draws_as_cpu: bool = False
    # Gets the name and the tensors of each operation, and may return a message to fail it with
    fault: Callable = lambda name, tensors: None

    operations: int = 0
    replays: int = 0
    # What each wait was for, and which line caused it
    waits: list = field(default_factory=list)
    failed_captures: list = field(default_factory=list)
    # Those that are captured and not yet released
    graphs: WeakSet = field(default_factory=WeakSet)
    # The GPUs that were used, if only for their random state
    touched: set = field(default_factory=set)

    def __post_init__(self):
        self.current, self.capture, self.is_dead = 0, None, False
        self.stream = self.default_stream = Stream(self)
        self.generators = defaultdict(torch.Generator)
        # Launches that the host has waited for
        self.finished = Counter()
        # Where a tensor goes that the running call makes from nothing, and whether the call named that device
        self.destination, self.is_named = HOST, False

    def resolve(self, device):
        if device is None or isinstance(device, int):
            return torch.device(self.kind, self.current if device is None else device)
        device = torch.device(device)
        return self.resolve(device.index) if device.type == self.kind else device

    def initialize(self):
        if self.defect == OLD_DRIVER or not self.count:
            raise RuntimeError(self.defect or "No CUDA GPUs are available")

    def touch(self, device):
        index = self.resolve(device).index
        self.touched.add(index)
        self.initialize()
        if index >= self.count:
            raise torch.AcceleratorError("CUDA error: invalid device ordinal")
        if self.is_dead:
            raise torch.AcceleratorError(FATAL)
        return index

    def fail_at(self, number, message):
        """Fail one operation, counted from 1 and from now."""
        messages = iter([None] * (number - 1) + [message])
        self.fault = lambda name, tensors: next(messages, None)

    def check(self, name, tensors):
        if message := self.defect or self.fault(name, tensors):
            self.is_dead = message == FATAL
            kinds = {OUT_OF_MEMORY: torch.OutOfMemoryError, CUBLAS_OUT_OF_MEMORY: RuntimeError}
            raise kinds.get(message, torch.AcceleratorError)(message)

    def launch(self, read, written):
        """Count one launch on the current stream, which must have waited for whatever wrote these storages."""
        for storage in read:
            stream, number = getattr(storage, "written_by", (self.stream, 0))
            if number > max(self.stream.follows[stream], self.finished[stream]) and stream.machine is self:
                raise AssertionError("A race: this stream has not waited for the one that wrote its input.")
        self.operations += 1
        self.stream.follows[self.stream] += 1
        for storage in written:
            storage.written_by = self.stream, self.stream.follows[self.stream]

    def wait(self, reason, stream=None):
        self.forbid_in_capture(reason)
        self.waits.append(f"{reason} at {_caller()}")
        self.finished |= (stream or self.stream).follows

    def forbid_in_capture(self, reason):
        if self.capture is not None:
            self.capture.spoiled_by = f"{reason} at {_caller()}"
            raise torch.AcceleratorError(f"CUDA error: operation not permitted when stream is capturing ({reason})")


def _caller():
    frame = sys._getframe()
    while frame.f_code.co_filename.startswith(NOT_CALLERS):
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
