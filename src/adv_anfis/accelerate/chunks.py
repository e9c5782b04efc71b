"""How many images pass through a model at once. It changes speed and memory, never which images are attacked how."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import psutil
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from adv_anfis.accelerate.replay import release_graphs

# On a CPU larger chunks fall out of the cache and run slower; on a GPU they only take memory from other workers.
CPU_CHUNK_BYTES, GPU_CHUNK_BYTES = 2**27, 2**32
CPU_WORKING_BYTES = 3 * 2**29
LARGEST_CHUNK = 4096
# What the allocators of torch, the driver, cuBLAS and cuDNN say
NO_MEMORY = ("can't allocate memory", "out of memory", "_ALLOC_FAILED", "_ALLOCATION_FAILED")


def working_memory(device: torch.device) -> int:
    """Bytes that one piece of work may take."""
    if device.type == "cuda":
        reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return int(torch.cuda.mem_get_info(device)[0] + reusable) // 2
    return min(CPU_WORKING_BYTES, int(psutil.virtual_memory().available) // 2)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(text in str(error) for text in NO_MEMORY)


def padded_size(count: int, device: torch.device) -> int:
    """Kernels are chosen and graphs recorded per shape, so a shrinking batch is padded to one of a few sizes."""
    power = 1 << count.bit_length() - 1
    step = max(1, power // 8) if device.type == "cpu" else max(16, min(power, 128), power // 4)
    return -(-count // step) * step


class _Meter(TorchFunctionMode):
    """Adds up the tensors that a forward pass makes."""

    total = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if isinstance(result, Tensor) and len(result.shape) and len(result) == 1:
            self.total += result.nbytes
        return result


@dataclass
class Chunks:
    bytes_per_image: int
    memory: int
    device: torch.device

    @classmethod
    def for_model(cls, model: nn.Module, image: Tensor) -> Chunks:
        with torch.no_grad(), _Meter() as meter:
            model(image)
        # A scripted model hides its tensors from the meter.
        return cls(max(meter.total, 64 * image.nbytes), working_memory(image.device), image.device)

    @property
    def size(self) -> int:
        room = min(self.memory // 2, CPU_CHUNK_BYTES if self.device.type == "cpu" else GPU_CHUNK_BYTES)
        return min(LARGEST_CHUNK, 1 << max(0, (room // self.bytes_per_image).bit_length() - 1))

    def fits(self, images: int) -> bool:
        return images * self.bytes_per_image <= self.memory

    def map(self, function: Callable[..., tuple[Tensor, ...]], *inputs: Tensor) -> tuple[Tensor, ...]:
        if len(inputs[0]) <= self.size:
            return function(*inputs)
        parts = [function(*chunk) for chunk in zip(*(tensor.split(self.size) for tensor in inputs), strict=True)]
        return tuple(torch.cat(outputs) for outputs in zip(*parts, strict=True))

    def padded(self, function: Callable[..., tuple[Tensor, ...]], *inputs: Tensor) -> tuple[Tensor, ...]:
        """One chunk, filled up with copies of its first row."""
        count = len(inputs[0])
        if not (extra := count and min(self.size, padded_size(count, self.device)) - count):
            return function(*inputs)
        filled = (torch.cat([tensor, tensor[:1].expand(extra, *tensor.shape[1:])]) for tensor in inputs)
        return tuple(output[:count] for output in function(*filled))

    def retrying[T](self, work: Callable[[], T]) -> T:
        """Run `work`, which must be repeatable, with smaller chunks each time that memory runs out."""
        while True:
            try:
                return work()
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error) or self.size == 1:
                    raise
            self.memory = self.size * self.bytes_per_image
            release_graphs()
            if self.device.type == "cuda":
                torch.cuda.empty_cache()
