"""The method, in words that can go into a paper, from the stored settings."""

from collections import defaultdict
from collections.abc import Iterable

from adv_anfis.report import labels
from adv_anfis.report.labels import listed, title
from adv_anfis.report.table import Entry, Row, Table
from adv_anfis.results.keys import Setup
from adv_anfis.results.study import Study, Threat
from adv_anfis.support.variants import qualified

# By setting, or by setting and value. Any other is spelled as on the command line.
PHRASES = {
    **dict.fromkeys(["kind", "name", "version", "flip=False", "crop=0", "loss=clean", "restarts=1"], ""),
    **{"steps": "{} steps", "alpha_divisor": "step size ε/{}", "queries": "{} queries", "rules": "{} rules"},
    **{"random_start=True": "random start", "flip": "random flips", "crop": "random shifts of up to {} of the side"},
    **{"learning_rate": "learning rate {}", "weight_decay": "weight decay {}", "batch_size": "batches of {}"},
    **{"optimizer=adamw": "AdamW", "optimizer=sgd": "SGD", "schedule": "{} schedule", "loss": "{} loss"},
    **{"epochs": "{} epochs", "epochs=1": "1 epoch", "membership": "{} memberships", "t_norm": "{} t-norm"},
    **{"mixed_precision=True": "mixed precision", "validation_fraction": "{} of the images held out"},
}


def _described(name: str, settings: Setup, prefix: str = "") -> str:
    said = [(key.removeprefix(prefix), value) for key, value in settings.items if value != "null"]
    phrases = [PHRASES.get(f"{key}={value}", PHRASES.get(key, key + "={}")).format(value) for key, value in said]
    return qualified(name, *sorted(phrases, key=lambda phrase: "=" in phrase))


def _by_dataset(entries: Iterable[tuple[str, Setup]]) -> str:
    """Each statement once, with its data sets unless it holds for all."""
    about = defaultdict(list)
    for statement, setup in entries:
        about[statement].append(title(setup["dataset"]))
    every = set().union(*about.values())
    return "; or ".join(text + f" for {listed(names)}" * (set(names) != every) for text, names in about.items())


def _evaluation(study: Study, threat: Threat) -> str:
    attacks, samples = [], []
    for own in labels.by_dataset(study.pools(threat)).values():
        for pool in own:
            basis, names = pool.basis, labels.attack_names(attack for attack, _ in pool.basis.cells)
            attacks.append(
                (listed(_described(labels.attack_title(each), each.settings) for each in names), pool.group.setup)
            )
            radii = ", ".join(labels.Unit.of(own)(eps).removeprefix("ε=") for eps in labels.every_eps([pool]))
            curve = f" ({basis.curve.images:,} of them with a breaking radius)" if basis.curve else ""
            samples.append((f"{labels.sample_name(basis)}{curve} at ε = {radii}", pool.group.setup))
    how = f"in the {title(threat[1])} norm, on pixels from 0 to 1" if threat[0] == "pixel" else "on normalised images"
    return f"Models were attacked {how}, with {_by_dataset(attacks)}. That covered {_by_dataset(samples)}."


def method(study: Study) -> list[str]:
    """Its paragraphs."""
    models, heads, recipes = (
        _by_dataset((_described(title(g.setup[axis]), g.setup.part(axis), f"{axis}."), g.setup) for g in study.groups)
        for axis in ("model", "head", "train")
    )
    records = {labels.dataset_name(group): run.record for group in study.groups for run in group.runs.values()}
    data = listed(
        qualified(name, *(f"{n:,} {split} images" for split, n in r.data.sizes.items())) for name, r in records.items()
    )
    seeds = listed(map(str, sorted({run.seed for run in study.runs})))
    machines = sorted({(run.record.environment.device, *run.record.environment.versions.items()) for run in study.runs})
    return [
        f"The backbone was {models}. The head was {heads}.",
        f"The data were {data}. The training recipe was {recipes}. Seeds: {seeds}.",
        *(_evaluation(study, threat) for threat in study.threats),
        " ".join(f"{name}: {note}" for name, record in records.items() for note in record.data.notes),
        " ".join(f"Run on {qualified(str(device), *map(' '.join, versions))}." for device, *versions in machines),
    ]


def runs_table(study: Study) -> Table:
    rows = []
    for run in study.runs:
        row: Row = {
            "Folder": run.path,
            "Attacks": listed(labels.attack_title(each.attack) for each in sorted(run.outcomes)),
        }
        row["Parameters"] = Entry.number(run.record.parameters, 0)
        row["Training, s"] = Entry.number(sum(epoch.seconds for epoch in run.record.history), 0)
        rows.append(row | {"Attacks, s": Entry.number(sum(each.record.seconds for each in run.outcomes.values()), 0)})
    return Table.of("runs", "Stored runs", rows, names=2)
