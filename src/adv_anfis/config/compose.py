"""Composing settings from conf/, the user's own YAML and the command line, through Hydra."""

import copy
import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from adv_anfis.config.hydra_internals import config_loader
from adv_anfis.config.interpolation import resolved
from adv_anfis.config.norms import NORMS, NormName
from adv_anfis.config.overrides import choices_of, count_of, parse_overrides
from adv_anfis.config.own import Own
from adv_anfis.config.settings import Settings, validated
from adv_anfis.support.errors import UserError, suggest

GROUPS = ("model", "head", "dataset", "train", "attack", "launcher", "experiment")
# In an experiment's sweep, an entry with this prefix is a list of alternatives, each a few overrides.
VARIANTS = "variants"
MOST_CELLS = 10_000


class Composer:
    """Hydra composes the groups, once for each combination; plain values go onto a copy, which is much faster."""

    def __init__(self, config_dir: Path | None = None, config_name: str = "config") -> None:
        if config_dir is not None and not config_dir.is_dir():
            raise UserError(f"--config-dir {config_dir} is not a folder.")
        self.loader, self.config_name = config_loader(config_dir), config_name
        self._groups, self._values = cache(self.load), cache(self._plain)
        self._resolved: dict[str, Any] = {}

    def load(self, *words: str) -> DictConfig:
        try:
            return self.loader.load_configuration(self.config_name, list(words), RunMode.RUN, from_shell=False)
        except MissingConfigException as error:
            raise UserError(self._explain_missing(error)) from None
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, UnicodeDecodeError) as error:
            raise UserError(f"The configuration cannot be composed: {' '.join(str(error).split())}") from None

    def _explain_missing(self, error: MissingConfigException) -> str:
        group, _, choice = str(error.missing_cfg_file).rpartition("/")
        if extra := {"joblib": "joblib", "submitit_slurm": "submitit"}.get(choice):
            return f"This launcher is an optional extra: pip install hydra-{extra}-launcher"
        advice = suggest(choice, self.loader.get_group_options(group))
        return f"There is no {group or 'config'} '{choice}'. {advice} For your own YAML files, add --config-dir."

    def expand(self, words: Sequence[str], multirun: bool) -> tuple[list[Settings], DictConfig]:
        """The settings of every job, and the config that Hydra launches them with."""
        overrides = parse_overrides(words)
        for override in overrides:
            if override.is_sweep_override() and not multirun:
                key, _, values = str(override.input_line).partition("=")
                advice = f"For several radii in one run, write eps=[{values}]." if key == "eps" else ""
                raise UserError(f"{key}={values} lists several values: add -m to run each. {advice}".strip())
        first = [choices_of(override)[0] for override in overrides if _is_for_hydra(override)]
        master = self._groups(*first)
        unused: dict[str, UserError] = {}
        used: set[str] = set()
        jobs = {}
        for combination in self._combinations(master, overrides):
            settings = self._settings(combination, used, unused)
            jobs[settings.model_dump_json(by_alias=True)] = settings
        # A key that only some jobs have, such as head.rules, is skipped by the others.
        for key in unused.keys() - used:
            raise unused[key]
        return list(jobs.values()), master

    def results_dir(self, words: Sequence[str]) -> Path:
        """For the commands that read a whole folder."""
        overrides = parse_overrides(words)
        for override in overrides:
            if override.key_or_group not in ("results_dir", "experiment"):
                raise UserError(
                    f"This command covers a whole folder: it takes results_dir=, not {override.input_line}."
                )
        chosen = [override.value() for override in overrides if override.key_or_group == "results_dir"]
        return Path(str(chosen[-1] if chosen else self.load(*words).results_dir)).expanduser()

    def _combinations(self, master: DictConfig, typed: list[Override]) -> Iterator[list[Override]]:
        preset = dict(master.hydra.sweeper.params or {})
        variants = [parse_overrides(line.split()) for line in str(preset.pop(VARIANTS, "")).splitlines() or [""]]
        crossed = parse_overrides([f"{key}={value}" for key, value in preset.items()])
        grids = [{each.key_or_group: each for each in [*crossed, *variant, *typed]}.values() for variant in variants]
        if not 0 < (count := sum(math.prod(map(count_of, grid)) for grid in grids)) <= MOST_CELLS:
            raise UserError(
                f"This sweep has {count:,} cells; a command takes 1 to {MOST_CELLS:,}. Check its lists and ranges."
            )
        for grid in grids:
            yield from map(list, itertools.product(*(parse_overrides(choices_of(override)) for override in grid)))

    def _plain(self, *words: str) -> Any:
        composed = self._groups(*words)
        values: Any = OmegaConf.to_container(
            OmegaConf.masked_copy(composed, [str(k) for k in composed if k != "hydra"])
        )
        for group in ("model", "head"):
            if "_target_" in values.get(group, {}):
                values[group].setdefault("name", composed.hydra.runtime.choices[group])
        return values

    def _settings(self, overrides: list[Override], used: set[str], unused: dict[str, UserError]) -> Settings:
        values = copy.deepcopy(self._values(*(str(each.input_line) for each in overrides if _is_for_hydra(each))))
        for override in overrides:
            if not _is_for_hydra(override):
                try:
                    _apply(values, override)
                    used.add(override.key_or_group)
                except UserError as error:
                    if override.key_or_group.split(".")[0] not in GROUPS:
                        raise
                    unused[override.key_or_group] = error
        if values.get("norm") not in list(NORMS):
            validated(NormName, values.get("norm"), "norm")  # now, since the default eps is looked up by it
        settings: Settings = validated(Settings, resolved(values, self._resolved))
        for part in (settings.model, settings.head, settings.train.loss, *settings.attack.values()):
            if isinstance(part, Own):
                part.check_arguments()
        for name, attack in settings.attack.items():
            attack.check_norm(name, settings.norm)
        return settings


def _is_for_hydra(override: Override) -> bool:
    key = override.key_or_group
    return key in GROUPS or key.startswith(("hydra.", "hydra/"))


def _apply(values: dict[str, Any], override: Override) -> None:
    *parents, last = key = override.key_or_group.split(".")
    for depth, name in enumerate(key):
        exists = isinstance(values, dict) and name in values
        if not exists and not (
            name == last and isinstance(values, dict) and (override.is_add() or override.is_force_add())
        ):
            known = [*values, *GROUPS * (depth == 0)] if isinstance(values, dict) else []
            advice = suggest(name, set(known) - {"kind"}) if known else f"{'.'.join(key[:depth])} has no settings here."
            raise UserError(f"There is no setting '{override.key_or_group}'. {advice}")
        if depth < len(parents):
            values = values[name]
    if override.is_delete():
        del values[last]
    else:
        values[last] = copy.deepcopy(override.value())
