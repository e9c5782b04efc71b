"""Devices and their precision."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from adv_anfis.support.errors import UserError


def choose_device(name: str) -> torch.device:
    gpus = torch.cuda.device_count()
    device = torch.device(("cuda" if gpus else "cpu") if name == "auto" else name)
    if device.type == "cuda":
        if (device.index or 0) >= gpus:
            raise UserError(f"device={name}, but PyTorch sees {gpus} GPUs. Use device=cpu or device=auto.")
        device = torch.device("cuda", device.index or 0)
    return device


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU ({torch.cpu.get_capabilities().get('cpu_name', 'unknown')}, {torch.get_num_threads()} threads)"


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. Unlike float16 it has float32's range, so gradients do not underflow."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


@contextmanager
def running_on(device: torch.device) -> Iterator[None]:
    """Make float32 mean float32 (no TF32), with kernels that give the same answer every time."""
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
    finally:
        backends._set_fp32_precision_state(precision)
        torch.set_default_dtype(dtype)
