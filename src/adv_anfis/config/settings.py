"""The settings of one cell: a model, how it is trained, and how it is attacked."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from adv_anfis.config.attacks import AnyAttack, Protocol
from adv_anfis.config.base import Count, Radius, Schema
from adv_anfis.config.norms import NORMS, NormName
from adv_anfis.config.parts import AnyBackbone, AnyHead
from adv_anfis.config.training import DatasetSettings, TrainSettings, as_list
from adv_anfis.support.errors import UserError, suggest

RESERVED_NAMES = ("worst", "curve", "escalation")


def _name_own_attacks(attacks: Any) -> Any:
    if not isinstance(attacks, Mapping):
        return attacks
    if "_target_" in attacks:
        raise ValueError("should list attacks by name, as in 'bim: {_target_: torchattacks.BIM}'")
    for name in attacks.keys() & RESERVED_NAMES:
        raise ValueError(f"the name '{name}' is taken; call your attack something else")
    return {
        name: {"name": name, **entry} if isinstance(entry, Mapping) and "_target_" in entry else entry
        for name, entry in attacks.items()
    }


def _check_device(name: str) -> str:
    if name not in ("auto", "cpu", "cuda", "mps") and not (name.startswith("cuda:") and name[5:].isdigit()):
        raise ValueError("should be auto, cpu, cuda, cuda:N or mps")
    return name


Amount = Annotated[int, Field(ge=0, strict=True)]
Folder = Annotated[Path, BeforeValidator(str), AfterValidator(Path.expanduser)]
Radii = Annotated[tuple[Radius, ...], BeforeValidator(as_list)]
Attacks = Annotated[dict[str, AnyAttack], BeforeValidator(_name_own_attacks)]


class EvalSettings(Schema):
    images: Count | None
    curve_images: Amount | None
    escalate: bool
    examples: Amount
    export: bool


class ExplainSettings(Schema):
    image: Amount | None
    images: Count


class ReportSettings(Schema):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    compare: str | None = None
    baseline: str | None = None
    dir: Folder | None = None


class Settings(Schema):
    model: AnyBackbone
    head: AnyHead
    dataset: DatasetSettings
    train: TrainSettings
    attack: Attacks
    protocol: Protocol
    norm: NormName
    eps: Radii
    seed: Amount
    weights: Folder | None
    weights_key: str | None = None
    eval: EvalSettings
    explain: ExplainSettings
    report: ReportSettings = ReportSettings()
    device: Annotated[str, AfterValidator(_check_device)]
    data_dir: Folder
    results_dir: Folder

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        NORMS[self.norm].checked_radii(self.eps)
        papers = all(attack.traits.in_paper for attack in self.attack.values())
        if self.protocol == "normalized" and not (papers and self.norm == "Linf"):
            raise UserError("protocol=normalized only reproduces the paper's L∞ PGD and Square. Use protocol=pixel.")
        return self

    @property
    def label(self) -> str:
        recipe = "" if self.train.name == "standard" else f" {self.train.name}"
        return f"{self.dataset.name} {self.model.name}-{self.head.name}{recipe} seed {self.seed} {self.protocol}"


def validated[T](schema: type[T] | Any, values: object, key: str = "") -> T:
    """`values` as `schema`, or one short message about the first fault."""
    try:
        if isinstance(schema, type) and issubclass(schema, Schema):
            return schema.model_validate(values)  # type: ignore[return-value]
        return TypeAdapter(schema).validate_python(values)  # type: ignore[no-any-return]
    except ValidationError as error:
        raise UserError(_describe(error.errors()[0], values, key)) from None


def _describe(fault: Mapping[str, Any], values: Any, prefix: str) -> str:
    path = [part for part in fault["loc"] if isinstance(part, str)]
    key = ".".join([prefix, *path] if prefix else path)
    reason = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if fault["type"] == "extra_forbidden":
        for part in path[:-1]:
            values = values[part]
        return f"There is no setting '{key}'. {suggest(path[-1], values.keys() - {path[-1], 'kind'})}"
    if fault["type"] == "missing":
        return f"The setting '{key}' is missing. Add it, or start your YAML file's defaults from a built-in choice."
    if not key:
        return str(reason)
    return f"{key}: {reason}." if isinstance(fault["input"], Mapping) else f"{key}={fault['input']}: {reason}."
