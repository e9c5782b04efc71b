"""What is stored about a trained model."""

import platform
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel, ConfigDict

from adv_anfis.config.attacks import Traits, declared_traits
from adv_anfis.config.base import Schema
from adv_anfis.config.parts import AnyBackbone, AnyHead
from adv_anfis.config.training import TrainSettings
from adv_anfis.support.hashing import digest

FORMAT = 2
# Raise it when a change to the code alters the weights that the same settings give.
RECIPE_VERSION = 1
# Likewise for breaking radii. Each attack has its version among its traits.
CURVE_VERSION = 2
# The names of the two steps that follow the attacks
ESCALATION, CURVE = "escalation", "curve"
# A head that uses fewer rules than this, or that keeps its answers without them, is a linear head in disguise.
FEWEST_RULES, MOST_AGREEMENT = 1.5, 0.999
# So is one in which each image fires this share of the rules alike, and fewer answers than this depend on the firing.
NEARLY_ALL_RULES, FEW_CHANGES = 0.8, 0.03


class UnknownAttackError(ValueError):
    pass


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class DataKey(Schema):
    name: str
    fingerprint: str
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None


class RunKey(Schema):
    """Everything that affects a run's weights."""

    dataset: DataKey
    model: AnyBackbone
    head: AnyHead
    train: TrainSettings | None
    seed: int
    version: int
    # Digests of the user's own code and of imported weights
    sources: dict[str, str]


class Environment(Record):
    device: str
    versions: dict[str, str]

    @classmethod
    def here(cls, device: str) -> Environment:
        libraries = ("adv_anfis", "torch", "torchvision", "torchattacks", "pyautoattack", "numpy")
        return cls(device=device, versions={"python": platform.python_version()} | {n: version(n) for n in libraries})


class DataRecord(Record):
    classes: tuple[str, ...]
    shape: tuple[int, int, int]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    sizes: dict[str, int]
    notes: tuple[str, ...]


class Epoch(Record):
    loss: float
    accuracy: float
    validation_accuracy: float
    robust_accuracy: float | None = None
    seconds: float


class RuleUse(Record):
    """`frozen` replaces each image's firing by its mean over all images, which makes the head linear."""

    effective_rules: float
    frozen_accuracy: float
    frozen_agreement: float
    # The mean over images of the exponential of the entropy of their own firing; format 1 did not store it
    rules_per_image: float | None = None

    @property
    def frozen_changes(self) -> float:
        return 1 - self.frozen_agreement

    @property
    def collapsed(self) -> bool:
        is_uniform = (self.rules_per_image or 0) > NEARLY_ALL_RULES * self.effective_rules
        is_idle = self.frozen_agreement > MOST_AGREEMENT or (is_uniform and self.frozen_changes < FEW_CHANGES)
        return self.effective_rules < FEWEST_RULES or is_idle


class RunRecord(Record):
    format: int = FORMAT
    run: RunKey
    weights: str
    data: DataRecord
    parameters: int
    history: tuple[Epoch, ...]
    chosen_epoch: int
    validation_accuracy: float
    validation_rules: RuleUse | None
    test_accuracy: float
    test_rules: RuleUse | None
    warnings: tuple[str, ...]
    environment: Environment


class EvaluationKey(Schema):
    """Everything but the weights that affects the outcomes of one attack."""

    protocol: str
    norm: str
    name: str
    attack: dict[str, Any]
    eps: tuple[float, ...]
    images: int
    version: int
    examples: int = 0
    # The run that a transferred attack was made on
    source: str | None = None

    @property
    def digest(self) -> str:
        """The same for the same work on any run."""
        return digest(self.model_copy(update={"examples": 0}).identity())[:8]

    @property
    def traits(self) -> Traits:
        if self.name == CURVE:
            return Traits("extra", version=self.version)
        declared = declared_traits({"kind": "strong"} if self.name == ESCALATION else self.attack)
        if declared is None:
            raise UnknownAttackError(f"unknown here: the attack {self.attack.get('kind')}")
        role = "extra" if self.name == ESCALATION else declared.role
        # An earlier form of the closing search is not the one that other runs got.
        closes = declared.closes and self.version == declared.version
        return replace(declared, role=role, closes=closes, version=self.version)
