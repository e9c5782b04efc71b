"""Where a tensor lies. The mark is on its storage, so that views, `.data` and autograd carry it along."""

from contextlib import contextmanager

import torch

HOST = torch.device("cpu")


def device_of(tensor):
    return getattr(tensor.untyped_storage(), "lies_on", HOST) if tensor.layout == torch.strided else HOST


def place(tensor, device):
    tensor.untyped_storage().lies_on = device
    return tensor


def tensors_in(*values):
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += tensors_in(*value)
    return found


def first_gpu(tensors):
    return next((device for device in map(device_of, tensors) if device != HOST), HOST)


@contextmanager
def unobserved():
    """For the pretend GPU's own work, which must be neither checked nor counted."""
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        yield
