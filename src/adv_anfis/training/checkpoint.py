"""Training state after an epoch. Each epoch seeds itself, so no random state needs saving."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

import safetensors.torch
import torch
from pydantic import TypeAdapter
from torch import Tensor, nn

from adv_anfis.models.weights import serialize
from adv_anfis.results.records import Epoch
from adv_anfis.support.files import write_file
from adv_anfis.support.progress import log

HISTORY = TypeAdapter(list[Epoch])
CHECKSUM_BYTES = 32


@dataclass
class TrainingState:
    model: nn.Module
    optimizer: torch.optim.Optimizer
    history: list[Epoch] = field(default_factory=list)
    # The weights of the most robust epoch so far
    best: dict[str, Tensor] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        tensors = {f"model/{name}": tensor for name, tensor in self.model.state_dict().items()}
        tensors |= {f"best/{name}": tensor for name, tensor in self.best.items()}
        for number, state in self.optimizer.state_dict()["state"].items():
            tensors |= {f"{number}/{name}": tensor for name, tensor in state.items()}
        tensors["run/history"] = torch.tensor(list(HISTORY.dump_json(self.history)), dtype=torch.uint8)
        content = serialize(tensors)
        write_file(path, content + hashlib.sha256(content).digest())

    def restore(self, path: Path) -> None:
        if not path.exists():
            return
        stored = path.read_bytes()
        content, checksum = stored[:-CHECKSUM_BYTES], stored[-CHECKSUM_BYTES:]
        if hashlib.sha256(content).digest() != checksum:
            log.warning(f"{path} is damaged; training starts again.")
            return
        groups: dict[str, dict[str, Tensor]] = {}
        for key, tensor in safetensors.torch.load(content).items():
            group, name = key.split("/", 1)
            groups.setdefault(group, {})[name] = tensor
        self.model.load_state_dict(groups.pop("model"))
        self.best = groups.pop("best", {})
        self.history = HISTORY.validate_json(groups.pop("run")["history"].numpy().tobytes())
        parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        for number, state in groups.items():
            parameter = parameters[int(number)]
            # Fused optimisers pair elements by memory order, so moments need their parameter's layout.
            self.optimizer.state[parameter] = {
                name: torch.empty_like(parameter).copy_(tensor) if tensor.ndim else tensor.to(parameter.device)
                for name, tensor in state.items()
            }
        log.info(f"Resuming after epoch {len(self.history)}.")
