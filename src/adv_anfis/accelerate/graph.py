"""A model's layers as a torch.fx graph, simplified for inference."""

import copy
import operator

import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn
from torch.nn.utils import fuse_conv_bn_eval

from adv_anfis.accelerate.cpu_layers import RectifiedPool, ThinConvolution, halved_if_wide
from adv_anfis.accelerate.regions import Window

POINTWISE = {
    *(nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Mish, nn.Hardswish, nn.Tanh, nn.Sigmoid),
    *(nn.BatchNorm2d, F.relu, F.relu6, F.leaky_relu, F.elu, F.gelu, F.silu, torch.relu, torch.tanh, torch.sigmoid),
    *(operator.add, operator.sub, operator.mul, operator.truediv, torch.add, "relu", "tanh", "sigmoid", "square"),
}
RELUS = {nn.ReLU, F.relu, torch.relu, "relu"}
POOLS = {nn.MaxPool2d, nn.AvgPool2d}
NO_OPS = {nn.Identity, nn.Dropout, nn.Dropout2d}


def module_of(node: fx.Node) -> nn.Module | None:
    owner = node.graph.owning_module
    return owner.get_submodule(str(node.target)) if owner and node.op == "call_module" else None


def operation(node: fx.Node) -> object:
    """A module's class, a function, or a method's name."""
    if (module := module_of(node)) is not None:
        return type(module)
    return node.target if node.op in ("call_function", "call_method") else None


def shape_of(node: fx.Node) -> tuple[int, ...]:
    """For a batch of one; empty for anything but a tensor."""
    return tuple(node.meta.get("shape", ()))


def is_max_of_four(node: fx.Node) -> bool:
    pool = module_of(node)
    return type(pool) is nn.MaxPool2d and len(shape_of(node)) == 4 and Window.of(pool) == Window((2, 2), (2, 2))


def call_module(graph: fx.GraphModule, node: fx.Node, module: nn.Module) -> None:
    """Make `node` call a module of its own on its first argument."""
    name = f"search_{node.name}"
    graph.add_module(name, module)
    node.op, node.target, node.args, node.kwargs = "call_module", name, node.args[:1], {}


def _bypass(node: fx.Node) -> None:
    node.replace_all_uses_with(node.all_input_nodes[0])
    node.graph.erase_node(node)


def _simplify(graph: fx.GraphModule, node: fx.Node) -> None:
    kind, inputs = operation(node), node.all_input_nodes
    if kind in NO_OPS:
        _bypass(node)
    elif kind == "view":
        node.target = "reshape"  # a channels-last map cannot be viewed as a vector
    elif kind is F.max_pool2d and len(inputs) == 1:
        options = {key: value for key, value in node.kwargs.items() if value is not None}
        call_module(graph, node, nn.MaxPool2d(*node.args[1:], **options))  # type: ignore[arg-type]
    elif kind is nn.BatchNorm2d and operation(inputs[0]) is nn.Conv2d and len(inputs[0].users) == 1:
        convolution, norm = module_of(inputs[0]), module_of(node)
        assert isinstance(convolution, nn.Conv2d)
        assert isinstance(norm, nn.BatchNorm2d)
        call_module(graph, inputs[0], fuse_conv_bn_eval(convolution, norm))
        _bypass(node)


def _pool_first(node: fx.Node) -> None:
    """A max pool and the ReLU before it can change places, which leaves the ReLU a fraction of the work."""
    if operation(node) is nn.MaxPool2d and operation(relu := node.all_input_nodes[0]) in RELUS:
        source = relu.all_input_nodes[0]
        if len(relu.users) == len(source.users) == 1:
            node.replace_all_uses_with(relu)
            node.replace_input_with(relu, source)
            relu.replace_input_with(source, node)
            node.append(relu)


def _drop_idle_taps(graph: fx.GraphModule, node: fx.Node) -> None:
    """Where a convolution gives one pixel, as in a ResNet on small images, most of its kernel sees only padding."""
    layer = module_of(node)
    if type(layer) is not nn.Conv2d or shape_of(node)[2:] != (1, 1) or isinstance(layer.padding, str):
        return
    if layer.padding_mode != "zeros" or layer.dilation != (1, 1):
        return
    height, width = shape_of(node.all_input_nodes[0])[2:]
    weight = Window.of(layer).taps(layer.weight, 0, 0, (height, width))
    if 0 < weight.numel() < layer.weight.numel():
        trimmed = copy.deepcopy(layer)
        trimmed.weight = nn.Parameter(weight.clone())
        trimmed.kernel_size, trimmed.padding = tuple(weight.shape[2:]), (0, 0)
        call_module(graph, node, trimmed)


class Opaque(nn.Module):
    """Stays one node in a graph, so that what is inside need not be traceable."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.inner(inputs)
        return outputs


class _Tracer(fx.Tracer):
    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return isinstance(m, Opaque) or super().is_leaf_module(m, module_qualified_name)


class _Measuring(fx.Interpreter):
    def run_node(self, n: fx.Node) -> object:
        value = super().run_node(n)
        n.meta["shape"] = value.shape if isinstance(value, Tensor) else ()
        return value


@torch.no_grad()
def trace(model: nn.Module, image: Tensor) -> fx.GraphModule:
    """A frozen, channels-last copy with batch norm folded in. Raises for a model that fx cannot follow."""
    root = nn.Sequential(copy.deepcopy(model)).eval()
    graph = fx.GraphModule(root, _Tracer().trace(root))
    for node in list(graph.graph.nodes):
        _simplify(graph, node)
    if image.device.type == "cpu":
        for node in list(graph.graph.nodes):
            _pool_first(node)
    _Measuring(graph).run(image.clone())
    for node in graph.graph.nodes:
        _drop_idle_taps(graph, node)
    graph.delete_all_unused_submodules()
    graph.recompile()
    graph.requires_grad_(False).eval().to(memory_format=torch.channels_last)
    return graph


def _convert(value: object, dtype: torch.dtype) -> object:
    return value.to(dtype) if isinstance(value, Tensor) and value.is_floating_point() else value


def with_convolutions_in(dtype: torch.dtype, traced: fx.GraphModule) -> fx.GraphModule:
    """A copy whose convolutions, and the pools and activations between them, run in `dtype`.

    On a CPU so do its wide linear layers. The rest stays float32.
    """
    graph = copy.deepcopy(traced)
    halved: set[fx.Node] = set()

    def convert_input(node: fx.Node, source: fx.Node, wanted: torch.dtype) -> None:
        with graph.graph.inserting_before(node):
            node.replace_input_with(source, graph.graph.call_function(_convert, (source, wanted)))

    for node in list(graph.graph.nodes):
        kind, inputs = operation(node), node.all_input_nodes
        if kind is nn.Conv2d:
            call_module(graph, node, copy.deepcopy(graph.get_submodule(node.target)).to(dtype))
            halved.add(node)
            if inputs[0] not in halved:
                convert_input(node, inputs[0], dtype)
        elif (kind in POINTWISE or kind in POOLS) and kind is not nn.BatchNorm2d and halved.issuperset(inputs):
            halved.add(node)
        else:
            for source in halved.intersection(inputs):
                convert_input(node, source, torch.float32)
    if all(weight.device.type == "cpu" for weight in graph.parameters()):
        for node in list(graph.graph.nodes):
            _suit_to_cpu(graph, node, dtype, node in halved)
    graph.delete_all_unused_submodules()
    graph.recompile()
    return graph


def _suit_to_cpu(graph: fx.GraphModule, node: fx.Node, dtype: torch.dtype, is_halved: bool) -> None:
    kind, layer = operation(node), module_of(node)
    if kind is nn.Conv2d and isinstance(layer, nn.Conv2d) and ThinConvolution.suits(layer):
        call_module(graph, node, ThinConvolution(layer))
    elif isinstance(layer, nn.Linear) and len(shape_of(node)) == 2:
        call_module(graph, node, halved_if_wide(layer, dtype))
    elif kind in RELUS and is_halved and dtype.itemsize == 2:
        (pool,) = node.all_input_nodes
        is_alone = is_max_of_four(pool) and len(pool.users) == 1
        if is_alone and not any(side % 2 for side in shape_of(pool.all_input_nodes[0])[2:]):
            call_module(graph, pool, RectifiedPool())
            _bypass(node)
