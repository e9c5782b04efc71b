"""What Python sees of a tensor: its device, and the calls that name one or move data."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode, redispatch_function

from pretend_gpu.memory import HOST, device_of, first_gpu, place, tensors_in, unobserved

CLAIMS = {
    Tensor.device.__get__: lambda device: device,
    Tensor.is_cuda.__get__: lambda device: device.type == "cuda",
    Tensor.is_cpu.__get__: lambda device: False,
    Tensor.get_device: lambda device: device.index,
}
FROM_DATA = {torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor}
BACKWARD = {torch.autograd.grad, torch.autograd.backward, Tensor.backward}


class Calls(TorchFunctionMode):
    def __init__(self, machine):
        super().__init__()
        self.machine = machine

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = self._call(func, types, args, kwargs or {})
        if self.machine.kind == "mps" and first_gpu(t for t in tensors_in(result) if t.dtype == torch.float64) != HOST:
            raise TypeError("Cannot convert a MPS Tensor to float64 dtype")
        return result

    def _call(self, func, types, args, kwargs):
        if func is torch._C._nn._parse_to or func is torch.device:
            return func(*args, **kwargs)
        device = first_gpu(tensors_in(args, *kwargs.values()))
        if func in CLAIMS and device != HOST:
            return CLAIMS[func](device)
        if func in (Tensor.to, Tensor.cpu, Tensor.cuda, Tensor.type_as):
            return self._to(func, *args, **kwargs)
        if func is Tensor.pin_memory:
            return args[0].clone()

        is_named = isinstance(kwargs.get("device"), str | int | torch.device)
        if is_named and (device := self.machine.resolve(kwargs["device"])).type == self.machine.kind:
            kwargs = kwargs | {"device": HOST}
        if (generator := kwargs.get("generator")) is not None and generator.device.type != device.type:
            raise RuntimeError(f"Expected a '{device.type}' device type for generator but found '{generator.device}'")
        if func in FROM_DATA and device.type != "meta":
            made = self._run(func, args, kwargs, HOST)
            moved = self._to(Tensor.to, made, device)
            return moved.detach().requires_grad_() if kwargs.get("requires_grad") else moved
        if device.type != self.machine.kind:
            return self._run(func, args, kwargs, HOST, is_named)
        return self._on_gpu(func, types, args, kwargs, device, is_named)

    def _on_gpu(self, func, types, args, kwargs, device, is_named):
        if func in (Tensor.numpy, Tensor.__array__):
            raise TypeError(f"can't convert {device} device type tensor to numpy. Use Tensor.cpu() first.")
        if func in (Tensor.tolist, Tensor.__repr__):
            self.machine.wait(func.__name__)
            with unobserved():
                return func(*args, **kwargs)
        if func is Tensor.__deepcopy__:
            with unobserved():
                return place(func(*args, **kwargs), device)
        if func is torch.nn.functional.one_hot and (args[1:] or kwargs):
            # Only the CPU's version reads the values, to check them.
            classes = torch.arange(*args[1:], *kwargs.values())
            return (args[0][..., None] == place(classes, device)).long()
        if func in BACKWARD:
            return self._run(self._backward, (func, types, args, kwargs), {}, device)
        return self._run(func, args, kwargs, device, is_named)

    def _backward(self, func, types, args, kwargs):
        """A mode is off while it handles a call, but a custom backward pass is Python that must be deceived too."""
        with self:
            return redispatch_function(func, types, args, kwargs)

    def _run(self, func, args, kwargs, destination, is_named=False):
        machine = self.machine
        before = machine.destination, machine.is_named
        machine.destination, machine.is_named = destination, is_named
        try:
            return func(*args, **kwargs)
        finally:
            machine.destination, machine.is_named = before

    def _to(self, func, tensor, *args, copy=False, **kwargs):
        if func is Tensor.cpu:
            args = (HOST,)
        elif func is Tensor.cuda:
            args = (self.machine.resolve(args[0] if args else kwargs.pop("device", None)),)
        if args and isinstance(args[0], Tensor):
            args = device_of(args[0]), args[0].dtype, *args[1:]
        target, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **kwargs)
        source = device_of(tensor)
        target = source if target is None else self.machine.resolve(target)
        options = {"dtype": dtype or tensor.dtype, "memory_format": layout or torch.preserve_format}
        if target.type == "meta":
            return self._run(tensor.to, (target,), options, HOST, is_named=True)
        if target == source:
            return tensor.to(copy=copy, **options)
        return _Move.apply(tensor, self, target, options, non_blocking)


class _Move(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor, calls, target, options, non_blocking):
        context.origin = device_of(tensor), tensor.dtype
        moved = calls._run(torch.empty_like, (tensor,), options, target, is_named=True)
        return moved.copy_(tensor, non_blocking)

    @staticmethod
    def backward(context, gradient):
        return gradient.to(*context.origin), None, None, None, None
