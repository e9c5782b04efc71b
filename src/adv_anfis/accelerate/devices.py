"""Devices and their precision."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from adv_anfis.accelerate.chunks import is_out_of_memory
from adv_anfis.accelerate.replay import release_graphs
from adv_anfis.support.errors import UserError
from adv_anfis.support.progress import log


def _fault_of(device: torch.device) -> str | None:
    """A GPU can be listed and still be unusable, as with an old driver or card: only a kernel tells."""
    if device.type == "cuda" and (device.index or 0) >= (gpus := torch.cuda.device_count()):
        return f"PyTorch sees {gpus} GPUs"
    try:
        torch.zeros(1, device=device).add_(1).item()
    except (RuntimeError, AssertionError) as error:
        return f"PyTorch cannot use the GPU: {str(error).strip().splitlines()[0].rstrip('.')}"
    return None


def choose_device(name: str) -> torch.device:
    if name == "cpu" or (name == "auto" and not torch.cuda.device_count()):
        return torch.device("cpu")
    named = torch.device("cuda" if name == "auto" else name)
    if (fault := _fault_of(device := torch.device(named.type, named.index or 0))) is None:
        return device
    if name != "auto":
        raise UserError(f"device={name}, but {fault}. Use device=cpu or device=auto.")
    log.warning(f"Running on the CPU, as {fault}.")
    return torch.device("cpu")


def describe_device(device: torch.device) -> str:
    if device.type == "cpu":
        return f"CPU ({torch.cpu.get_capabilities().get('cpu_name', 'unknown')}, {torch.get_num_threads()} threads)"
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. Unlike float16 it has float32's range, so gradients do not underflow."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


@contextmanager
def running_on(device: torch.device) -> Iterator[None]:
    """Make float32 mean float32 (no TF32), with repeatable kernels. CUDA graphs last until its end."""
    # PyTorch has two sets of switches, whose public getters raise once a caller has mixed them.
    backends: Any = torch.backends
    precision, dtype = backends._get_fp32_precision_state(), torch.get_default_dtype()
    try:
        torch.set_default_dtype(torch.float32)
        full = {key: "ieee" for key in precision if "." in key}
        backends._set_fp32_precision_state(full | {"float32_matmul_precision": "highest", "cudnn_allow_tf32": False})
        with (
            torch.cuda.device(device) if device.type == "cuda" else nullcontext(),
            backends.cudnn.flags(
                enabled=True, benchmark=False, deterministic=True, allow_tf32=False, fp32_precision="ieee"
            ),
        ):
            yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise UserError(
            f"Out of memory on {device}. Attacks go down to one image at a time by themselves, so free some memory, or "
            "lower train.batch_size, the size of the images or the number of workers."
        ) from error
    finally:
        backends._set_fp32_precision_state(precision)
        torch.set_default_dtype(dtype)
        release_graphs()
