"""What the `report` command is asked for."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hydra.core.override_parser.types import Override

from adv_anfis.config.compose import Composer
from adv_anfis.config.named_attacks import attacks_by_name
from adv_anfis.config.overrides import parse_overrides
from adv_anfis.config.settings import ReportSettings, validated
from adv_anfis.support.errors import UserError, suggest


def _values(override: Override) -> list[str]:
    values: list[object] = []
    for value in override.sweep_iterator() if override.is_discrete_sweep() else [override.value()]:
        values += value if isinstance(value, list) and override.key_or_group in ("eps", "attack") else [value]
    for name in list(values) if override.key_or_group == "attack" else []:
        # `paper` stands for two attacks, and the user's own for itself.
        with suppress(UserError):
            values += attacks_by_name(str(name))
    return list(dict.fromkeys("null" if value is None else str(value) for value in values))


def report_request(composer: Composer, words: Sequence[str]) -> tuple[Path, ReportSettings, dict[str, list[str]]]:
    """The results folder, the report's own settings, and for each other setting the values that it is narrowed to."""
    where, own, wanted = [], {}, {}
    for word, override in zip(words, parse_overrides(words), strict=True):
        key, name = override.key_or_group, override.key_or_group.removeprefix("report.")
        if key in ("results_dir", "experiment"):
            where.append(word)
        elif key == name:
            wanted[key] = _values(override)
        elif name in ReportSettings.model_fields:
            own[name] = override.value()
        else:
            raise UserError(f"There is no setting '{key}'. {suggest(name, ReportSettings.model_fields)}")
    return composer.results_dir(where), validated(ReportSettings, own, "report"), wanted
