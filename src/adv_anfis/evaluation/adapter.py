"""The door: whatever the user has becomes a module from pixels to logits, so that nothing behind it needs a case."""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn.modules.module import register_module_forward_pre_hook

from adv_anfis.accelerate.chunks import is_out_of_memory
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.wrappers import Copied, Function, InBatchesOf, InFixedMode, InputOf, WithoutGradient
from adv_anfis.models.classifier import Classifier
from adv_anfis.models.fuzzy import FuzzyHead
from adv_anfis.models.outputs import find_logits
from adv_anfis.models.scopes import evaluating, keeping_buffers, seeded
from adv_anfis.support.errors import UserError

type Model = Callable[[Tensor], Any] | torch.export.ExportedProgram
PROBES = 16
# Logits that differ by less than this share of their spread are the same.
TOLERANCE = 1e-3


def as_module(model: Model, image: Tensor) -> nn.Module:
    if isinstance(model, torch.export.ExportedProgram):
        return model.module()
    if isinstance(model, nn.Module):
        return model
    if isinstance(model, type) or not callable(model):
        raise UserError(
            f"The model should be an nn.Module or a function of images, not {type(model).__name__}. "
            "Build it, and load its weights into it."
        )
    called: list[nn.Module] = []
    with ExitStack() as scopes:

        def note(module: nn.Module, *_: object) -> None:
            if not any(module in known.modules() for known in called):
                called.append(module)
                scopes.enter_context(evaluating(module))
                scopes.enter_context(keeping_buffers(module))

        if isinstance(owner := getattr(model, "__self__", None), nn.Module):
            note(owner)
        # A failure is reported by `adapted`, which tries again.
        with register_module_forward_pre_hook(note), seeded("probe"), torch.no_grad(), suppress(Exception):
            model(image.clone())
    return Function(model, called)


def _in_float32_on(model: nn.Module, device: torch.device) -> nn.Module:
    usable = all(
        tensor.device == device
        and not tensor.is_inference()
        and (tensor.dtype == torch.float32 or not tensor.is_floating_point())
        for tensor in (*model.parameters(), *model.buffers())
    )
    return model if usable else copy.deepcopy(model).to(device, torch.float32)


def _unwrapped(model: nn.Module) -> nn.Module:
    while True:
        if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
            model = model.module
        elif isinstance(uncompiled := getattr(model, "_orig_mod", None), nn.Module):
            model = uncompiled
        else:
            return model


def _exported_batch_size(model: nn.Module) -> int | None:
    for module in model.modules():
        for node in module.graph.find_nodes(op="placeholder") if isinstance(module, fx.GraphModule) else ():
            if isinstance(example := node.meta.get("val"), Tensor) and isinstance(example.shape[0], int):
                return example.shape[0]
    return None


@contextmanager
def _blaming_the_model(pixels: Tensor) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, UserError) or is_out_of_memory(error):
            raise
        raise UserError(
            f"The model fails on images of shape {tuple(pixels.shape[1:])} (channels, height, width): {error}"
        ) from error


@torch.no_grad()
def _giving_logits(model: nn.Module, images: Images) -> nn.Module:
    size = _exported_batch_size(model)
    if any("train" in vars(module) for module in model.modules()):
        model = InFixedMode(model)
    count = size or 2
    rows = torch.arange(count * max(1, min(PROBES, len(images)) // count)) % len(images)
    probes, outputs = images.take(rows), []
    for batch in probes.batches(count):
        outputs.append(output := model(given := batch.pixels().clone()))
    logits = find_logits(outputs, count, int(images.labels.max()) + 1, probes.labels)
    # Layers are added only where needed, since a search copy may not be able to follow them.
    layers = [Copied()] * (given._version > 0 or not given.equal(batch.pixels())) + [model]
    is_plain = isinstance(output, Tensor) and output.ndim == 2 and output.dtype == torch.float32
    if not is_plain or (not size and model(given[:1]).ndim != 2):
        layers.append(logits)
    model = nn.Sequential(*layers) if len(layers) > 1 else model
    return InBatchesOf(size, model) if size else model


def _bears_gradients(model: nn.Module, pixels: Tensor) -> bool:
    try:
        if (logits := model(given := pixels.clone().requires_grad_())).requires_grad:
            torch.autograd.grad(logits.sum(), given, allow_unused=True)
    except (RuntimeError, TypeError) as error:
        if is_out_of_memory(error):
            raise
        return False
    return True


@torch.no_grad()
def _answers(model: nn.Module, pixels: Tensor, draw: int = 0) -> Tensor:
    with seeded("probe", draw):
        logits: Tensor = model(pixels)
    return logits.nan_to_num(0, 0, 0)


def _differ(first: Tensor, second: Tensor, noise: float = 0) -> bool:
    spread = float((first - first.mean(1, keepdim=True)).abs().max())
    return first.shape != second.shape or float((first - second).abs().max()) > TOLERANCE * spread + 4 * noise


def _refuse_batch_dependence(model: nn.Module, image: Tensor) -> None:
    # Faint, so that its company changes the batch's extremes as well as its mean
    faint = 0.25 + image / 2
    mixed = torch.cat([faint, image, torch.ones_like(image), torch.zeros_like(image)])
    usual, again = _answers(model, mixed), _answers(model, mixed, draw=1)
    among_its_like = torch.cat([_answers(model, faint.repeat(4, 1, 1, 1))[:1], usual[1:]])
    if _differ(usual, among_its_like, float((usual - again).abs().max())):
        raise UserError(
            "The model's answer for one image depends on the other images in its batch, so no image has a robustness "
            "of its own. Look for batch statistics: batch norm that has no running ones or was exported in train "
            "mode, or a mean or maximum over the whole batch."
        )


def _splits(model: nn.Module) -> Iterator[tuple[nn.Module, nn.Module]]:
    """Guesses at a body and a head, those that a search copy can follow first."""
    if type(model) is Classifier:
        yield model.body, model.head
    elif type(model) is nn.Sequential and len(model):
        for body, head in _splits(_unwrapped(model[-1])):
            yield nn.Sequential(*list(model)[:-1], body), head
    if isinstance(model, FuzzyHead):
        yield nn.Identity(), model
        return
    for head in model.modules():
        if isinstance(head, FuzzyHead):
            yield InputOf(head, model), head


def adapted(model: nn.Module, images: Images) -> nn.Module:
    """From pixels to float32 logits, on the images' device. The caller keeps `model` in eval mode."""
    pixels = images.take(torch.arange(2) % len(images)).pixels()
    with _blaming_the_model(pixels):
        model = _giving_logits(_in_float32_on(_unwrapped(model), images.device), images)
        if not _bears_gradients(model, pixels):
            model = WithoutGradient(model)
        _refuse_batch_dependence(model, pixels[:1])
    return model


def body_and_head(model: nn.Module, pixels: Tensor) -> tuple[nn.Module, nn.Module]:
    """The head is the identity unless the model is seen to end in one."""
    for body, head in _splits(model):
        with suppress(RuntimeError, IndexError):
            if not _differ(_answers(model, pixels), _answers(nn.Sequential(body, head), pixels)):
                return body, head
    return model, nn.Identity()
