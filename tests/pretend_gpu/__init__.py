"""CPU tensors that claim to be on a GPU. It proves logic, never speed or numerics.

with pretend_gpu(count=2) as gpu:
    torch.ones(3, device="cuda:1").sum().item()
assert (gpu.operations, len(gpu.waits)) == (2, 1)
"""

from contextlib import contextmanager
from functools import cache

import pytest

from adv_anfis.accelerate import replay
from pretend_gpu.calls import Calls
from pretend_gpu.cuda import install
from pretend_gpu.kernels import Kernels
from pretend_gpu.machine import Machine


@contextmanager
def pretend_gpu(**settings):
    """The settings are the first fields of `Machine`."""
    machine = Machine(**settings)
    with pytest.MonkeyPatch.context() as monkeypatch:
        install(machine, monkeypatch)
        # The project keeps one stream for good, which must not pass from one machine to another.
        monkeypatch.setattr(replay, "_stream_of", cache(replay._stream_of.__wrapped__))
        with Calls(machine), Kernels(machine):
            try:
                yield machine
            finally:
                replay.release_graphs()
