"""Dividing a traced model into local steps, which can follow a small change, and a tail that takes the full pass."""

import copy
import math
import operator
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn

from adv_anfis.accelerate.graph import POINTWISE, POOLS, is_max_of_four, module_of, operation, shape_of
from adv_anfis.accelerate.regions import Window
from adv_anfis.accelerate.steps import Continued, Convolution, Dense, Recomputed, Scaled, Step, max_of_four, on_stacks

FLATTENERS = {nn.Flatten, torch.flatten, "flatten", "reshape"}
AFFINE = {operator.add, operator.sub, operator.mul, operator.truediv}


class Plan:
    def __init__(self, graph: fx.GraphModule, dtype: torch.dtype, device: torch.device) -> None:
        self.graph, self.dtype, self.device = graph, dtype, device
        self.nodes = {node.name: node for node in graph.graph.nodes}
        image, *others = graph.graph.nodes
        self.input = image.name
        self.shapes = {image.name: _map_shape(image)}
        self.steps: list[Step] = []
        # A flattened map is the same map under another name.
        self.aliases: dict[fx.Node, str] = {image: image.name}
        for node in others:
            self._place(node)
        self.tail, self.frontier = self._tail()
        self.cached = {step.inputs[0] for step in self.steps if isinstance(step, Recomputed)}
        self.cached |= {self.aliases[node] for node in self.frontier}

    @property
    def multiply_adds(self) -> int:
        """Of the local steps, for one image in a full pass."""
        layers = ((step, module_of(self.nodes[step.name])) for step in self.steps)
        return sum(
            layer.weight.numel() * math.prod(step.shape[1:])
            for step, layer in layers
            if isinstance(layer, nn.Conv2d | nn.Linear)
        )

    def _place(self, node: fx.Node) -> None:
        kind = operation(node)
        sources = [source for source in node.all_input_nodes if source.op != "get_attr" and shape_of(source)]
        if not sources or not all(source in self.aliases for source in sources):
            return
        shape = self.shapes[self.aliases[sources[0]]]
        if kind in FLATTENERS and shape_of(node) == (1, math.prod(shape)):
            self.aliases[node] = self.aliases[sources[0]]
        elif step := self._step(node, sources, shape):
            self.steps.append(step)
            self.aliases[node], self.shapes[node.name] = node.name, step.shape

    def _step(self, node: fx.Node, sources: list[fx.Node], input_shape: tuple[int, int, int]) -> Step | None:
        kind, layer = operation(node), module_of(node)
        name, inputs = node.name, tuple(self.aliases[source] for source in sources)
        if isinstance(layer, nn.Linear) and len(shape_of(node)) == 2 and math.prod(input_shape[1:]) > 1:
            return Dense(Step(name, inputs, (layer.out_features, 1, 1)), layer, input_shape, self.dtype)
        if kind in POINTWISE and all(shape_of(source) == shape_of(node) for source in sources):
            if len(sources) == 1 and (function := self._pointwise(node, sources[0])):
                if kind in AFFINE and node.args[0] is sources[0] and node.args[1] is not sources[0]:
                    zeros = torch.zeros(1, input_shape[0], 1, 1, dtype=torch.float64, device=self.device)
                    return Scaled(Step(name, inputs, input_shape), (function(zeros + 1) - function(zeros)).float())
                if kind is nn.BatchNorm2d or len(node.all_input_nodes) > 1:
                    function = on_stacks(function)
                follows = any(step.name in inputs and isinstance(step, Recomputed | Continued) for step in self.steps)
                return (Continued if follows else Recomputed)(Step(name, inputs, input_shape), function)
            is_sum = kind in (operator.add, torch.add) and node.args == tuple(sources) and not node.kwargs
            if is_sum and all(self.shapes[source] == input_shape for source in inputs):
                return Step(name, inputs, input_shape)
        if layer is None or len(shape_of(node)) != 4:
            return None
        if isinstance(layer, nn.Conv2d) and kind is nn.Conv2d and layer.padding_mode == "zeros":
            lopsided = layer.padding == "same" and any(extent % 2 == 0 for extent in Window.of(layer).extent)
            return None if lopsided else Convolution(Step(name, inputs, _map_shape(node)), layer, self.dtype)
        if kind in POOLS and not layer.ceil_mode and getattr(layer, "count_include_pad", True):
            unpadded = copy.copy(layer)
            unpadded.padding = 0  # type: ignore[assignment]
            fill = -math.inf if kind is nn.MaxPool2d else 0.0
            pool = max_of_four if is_max_of_four(node) else on_stacks(unpadded.forward)
            return Recomputed(Step(name, inputs, _map_shape(node), Window.of(layer)), pool, fill)
        return None

    def _pointwise(self, node: fx.Node, source: fx.Node) -> Callable[[Tensor], Tensor] | None:
        """The node as a function of a crop, if its other arguments are the same for every pixel."""
        if (layer := module_of(node)) is not None:
            harmless = copy.copy(layer)
            harmless.inplace = False  # type: ignore[assignment]
            return harmless.forward
        constants = {}
        for other in set(node.all_input_nodes) - {source}:
            if other.op != "get_attr":
                return None
            constants[other] = operator.attrgetter(str(other.target))(self.graph)
            if math.prod(constants[other].shape[-2:]) > 1:
                return None
        function = getattr(Tensor, node.target) if isinstance(node.target, str) else node.target
        if function in (F.relu, F.relu6, F.leaky_relu, F.elu, F.silu):
            function = partial(function, **node.kwargs | {"inplace": False})
        else:
            function = partial(function, **node.kwargs)
        arguments = [constants.get(argument, argument) for argument in node.args]  # type: ignore[arg-type]
        return lambda crop: function(*(crop if argument is source else argument for argument in arguments))

    def _tail(self) -> tuple[fx.GraphModule, list[fx.Node]]:
        """The nodes that the output needs beyond the local ones, and the local ones that they read."""
        needed, waiting = set(), [list(self.graph.graph.nodes)[-1]]
        while waiting:
            if (node := waiting.pop()) not in needed:
                needed.add(node)
                waiting += [] if node in self.aliases else node.all_input_nodes
        ordered = [node for node in self.graph.graph.nodes if node in needed]
        frontier = [node for node in ordered if node in self.aliases]
        tail = fx.Graph()
        copies = {node: tail.placeholder(f"local_{node.name}") for node in frontier}
        for node in ordered:
            if node not in copies:
                copies[node] = tail.node_copy(node, copies.__getitem__)
        return fx.GraphModule(self.graph, tail), frontier


def _map_shape(node: fx.Node) -> tuple[int, int, int]:
    _, channels, height, width = shape_of(node)
    return channels, height, width
