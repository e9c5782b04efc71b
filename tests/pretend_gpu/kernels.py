"""What a GPU sees: each operation, with the devices of its tensors and whether the host must wait for it."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from pretend_gpu.machine import OUT_OF_MEMORY
from pretend_gpu.memory import HOST, device_of, first_gpu, place, tensors_in

NO_KERNEL = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "_unsafe_view"}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
READS_VALUES = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}


class Kernels(TorchDispatchMode):
    def __init__(self, machine):
        super().__init__()
        self.machine = machine

    @classmethod
    def _should_skip_dynamo(cls):
        """Nothing is compiled here, and the guard against it would slow every operation."""
        return False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunction():
            return self._dispatch(func, args, kwargs or {})

    def _dispatch(self, func, args, kwargs):
        machine, name = self.machine, func._opname
        if name == "record_stream":
            return None
        if func.is_view or torch.Tag.inplace_view in func.tags:
            result, device = func(*args, **kwargs), device_of(args[0])
            # Under inference mode, `reshape` and its like arrive whole, and may copy.
            is_copy = device != HOST and name != "set_" and isinstance(result, torch.Tensor)
            return place(result, device) if is_copy else result
        inputs = tensors_in(args, *kwargs.values())
        device = machine.destination if machine.is_named or not inputs else first_gpu(inputs)
        if device == HOST:
            return func(*args, **kwargs)

        machine.touch(device)
        if not machine.is_named:
            _check_devices(name, args, inputs, device)
        if reason := _reason_to_wait(func, args, kwargs):
            machine.wait(reason)
        if name == "copy_" and HOST in map(device_of, inputs):
            machine.forbid_in_capture("a copy from pageable memory")
        if name in NO_KERNEL:
            return self._allocate(func(*args, **kwargs), inputs, device)
        machine.check(name, inputs)

        def compute():
            return self._allocate(run(machine, func, args, kwargs, device), inputs, device)

        if machine.capture is not None:
            return machine.capture.record(func, args, kwargs, device, compute)
        result = compute()
        written = tensors_in(result if result is not None else args[0])
        machine.launch(*([tensor.untyped_storage() for tensor in each] for each in (inputs, written)))
        return result

    def _allocate(self, result, inputs, device):
        for tensor in tensors_in(result):
            if device_of(tensor) == HOST and not any(tensor is each for each in inputs):
                if tensor.nbytes > self.machine.free_memory:
                    raise torch.OutOfMemoryError(OUT_OF_MEMORY)
                place(tensor, device)
                if self.machine.capture is not None:
                    self.machine.capture.own.add(tensor.untyped_storage())
        return result


def run(machine, func, args, kwargs, device):
    """Random numbers come from the GPU's own generator."""
    if machine.draws_as_cpu or torch.Tag.nondeterministic_seeded not in func.tags:
        return func(*args, **kwargs)
    generator, hosts = machine.generators[device.index], torch.get_rng_state()
    torch.set_rng_state(generator.get_state())
    try:
        return func(*args, **kwargs)
    finally:
        generator.set_state(torch.get_rng_state())
        torch.set_rng_state(hosts)


def _check_devices(name, args, inputs, device):
    """The host may supply a copy's other side, a single number that is only read, and indices."""
    if name == "copy_":
        return
    indices = tensors_in(args[1]) if name in INDEXING else []
    for number, tensor in enumerate(inputs):
        is_number = tensor.ndim == 0 and not (number == 0 and name.endswith("_")) and name not in ("stack", "cat")
        may_be_hosts = is_number or any(tensor is index for index in indices)
        if (other := device_of(tensor)) != device and not (other == HOST and may_be_hosts):
            raise RuntimeError(f"Expected all tensors to be on the same device, but {name} found {device} and {other}")


def _reason_to_wait(func, args, kwargs):
    name = func._opname
    if name == "copy_":
        to_host, from_host = (device_of(tensor) == HOST for tensor in args[:2])
        non_blocking = args[2] if len(args) > 2 else kwargs.get("non_blocking")
        return "copy to the host" if to_host else "copy from the host" if from_host and not non_blocking else None
    if name in INDEXING:
        return _reason_for_indexing(*args[1:3])
    if name == "isin":
        # Past this size it sorts, and takes unique values.
        elements, tests = (torch.as_tensor(each).numel() for each in args[:2])
        return name if tests >= int(10 * elements**0.145) else None
    if READS_VALUES.intersection(func.tags) and kwargs.get("output_size") is None:
        return "item" if name == "_local_scalar_dense" else name
    return None


def _reason_for_indexing(indices, values=None):
    indices = tensors_in(indices)
    has_mask = any(index.dtype == torch.bool for index in indices)
    is_hosts_number = values is not None and device_of(values) == HOST
    if any(device_of(index) == HOST for index in indices):
        return "index from the host"
    if has_mask:
        # One mask and one number make a masked_fill.
        return None if is_hosts_number and len(indices) == 1 else "boolean index"
    return "copy from the host" if is_hosts_number else None
