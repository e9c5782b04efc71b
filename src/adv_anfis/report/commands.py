"""The `run` commands that would add missing work, from stored settings."""

import shlex
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import yaml

from adv_anfis.config.overrides import quote
from adv_anfis.results.keys import AXES, Search, Setup, best_curve
from adv_anfis.results.narrowing import is_same
from adv_anfis.results.outcomes import format_eps
from adv_anfis.results.records import ESCALATION
from adv_anfis.results.study import Study
from adv_anfis.support.variants import Flat, flatten

NOT_TYPED = ("kind", "name", "_target_", "source", "version", "fingerprint", "weights", "retrained")


@cache
def _defaults(group: str, choice: str) -> Flat | None:
    """Of a built-in choice."""
    path = files("adv_anfis.conf") / group / f"{choice}.yaml"
    if not choice.isidentifier() or not path.is_file():
        return None
    entries = yaml.safe_load(path.read_text(encoding="utf-8"))
    inherited = [_defaults(group, other) or {} for other in entries.pop("defaults", [])]
    return {key: value for flat in [*inherited, flatten(entries, f"{group}.")] for key, value in flat.items()}


def _changed(settings: Flat, defaults: Flat | None) -> list[str]:
    return [
        f"{key}={value}"
        for key, value in settings.items()
        if key.rpartition(".")[2] not in NOT_TYPED and not is_same(value, (defaults or {}).get(key, "null"))
    ]


def _run_words(setup: Setup) -> list[str]:
    """Paths are not stored, so capitals stand for them."""
    words, loss = list[str](), setup.part("train.loss").without("train.loss.source")
    # A built-in choice that other names are built on
    bases = {"dataset": "custom", "train": loss["train.loss"] if setup["train.adversary.eps"] else "standard"}
    if loss["train.loss._target_"]:
        arguments = ",".join(f"{key.removeprefix('train.loss.')}:{value}" for key, value in loss.items)
        setup = setup.without("train.loss") | {"train.loss": f"{{{arguments}}}"}
    for axis in AXES:
        name, base = setup[axis], setup[f"{axis}.kind"] or bases.get(axis)
        choice = base if base and _defaults(axis, name) is None else name
        if axis == "train" and setup["train.weights"]:
            return [*words, "weights=FILE"]
        words += [f"{axis}={choice}", *[quote(f"{axis}.name", name)] * (choice != name)]
        words += ["dataset.path=FOLDER"] * (choice == "custom") + _changed(
            setup.part(axis).flat, _defaults(axis, choice)
        )
    return words


def _search_words(searches: Sequence[Search], closing: bool) -> list[str]:
    first, curve = searches[0], best_curve(searches)
    attacks = [search.attack for search in searches if not search.is_curve and search.attack.name != ESCALATION]
    radii = [format_eps(eps) if "/" in format_eps(eps) else repr(eps) for eps in first.eps]
    words = [
        f"{key}={value}" for key in ("protocol", "norm") if (value := getattr(first, key)) not in ("pixel", "Linf")
    ]
    words += [f"attack=[{','.join(attack.name for attack in attacks)}]", f"eps=[{','.join(radii)}]"]
    for attack in attacks:
        settings = {f"attack.{attack.name}.{key}": value for key, value in attack.settings.items}
        words += _changed(settings, _defaults("attack", attack.name))
    words.append(f"eval.images={first.images}")
    if first.protocol == "pixel":
        words.append(f"eval.curve_images={curve.images if curve else 0}")
        words += ["eval.escalate=false"] * (not closing and all(each.attack.name != ESCALATION for each in searches))
    return words


def run_command(
    study: Study, setup: Setup, seeds: Sequence[int], searches: Sequence[Search], closing: bool = False
) -> str:
    """With `closing`, the closing search follows even if it is not among `searches`."""
    sizes = next(run.record.data.sizes for run in study.runs if run.setup.part("dataset") == setup.part("dataset"))
    # The splits of a built-in data set are equal only where a limit has cut both.
    if "dataset.path=FOLDER" not in _run_words(setup) and 2 * sizes["test"] == sum(sizes.values()):
        setup |= {"dataset.limit": str(sizes["test"])}
    is_range = len(seeds) > 4 and list(seeds) == list(range(seeds[0], seeds[-1] + 1))
    chosen = f"range({seeds[0]},{seeds[-1] + 1})" if is_range else ",".join(map(str, seeds))
    words = [
        "-m",
        *_run_words(setup),
        f"seed={chosen}",
        *_search_words(searches, closing),
        f"results_dir={study.results_dir}",
    ]
    is_own = setup["model._target_"] or setup["head._target_"] or any(s.attack.settings["_target_"] for s in searches)
    return shlex.join(["python", "-m", "adv_anfis", "run", *words, *["--config-dir", "FOLDER"] * bool(is_own)])
