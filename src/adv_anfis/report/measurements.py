"""The tables of what each model scored."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

from adv_anfis.report import labels
from adv_anfis.report.labels import Unit, file_name, sample_name, title
from adv_anfis.report.table import MISSING, Entry, Row, Table, counted, shown
from adv_anfis.results.gaps import lowest_worst
from adv_anfis.results.keys import WORST, Attack, Basis
from adv_anfis.results.outcomes import verdict
from adv_anfis.results.study import Group, Pool, Study, Threat

BALANCED = {
    "Its accuracy": "weakest_class_accuracy",
    "Balanced, clean": "balanced_clean_accuracy",
    "Balanced, attacked": "balanced_adversarial_accuracy",
}


def attacked(pool: Pool, attack: Attack, eps: float, metric: str = "adversarial_accuracy") -> Entry | str:
    """Marked with what the validity checks found."""
    if not (first := pool.assessments()[0].outcomes.get(attack)) or eps not in first.eps:
        return MISSING
    form = (1, 3, first.clean.sum()) if metric == "robustness_ratio" else (100, 1, len(first.clean))
    entry, steps = Entry.over_seeds(pool.values(metric, (attack, eps)), *form), pool.assessments()
    for finding in dict.fromkeys(key for each in steps for key in each.outcomes[attack].findings[first.eps.index(eps)]):
        entry = entry.marked(f"{verdict([finding])[0].upper()}{verdict([finding])[1:]}.")
    if attack == WORST and (lowest := 100 * lowest_worst(pool, eps)) < entry.numbers[""] - 1e-9:
        entry = entry.marked(f"It is {shown(lowest)} with searches that not every seed has had alike.")
    return entry


def clean_accuracy(group: Group) -> Entry:
    records = [run.record for run in group.runs.values()]
    return Entry.over_seeds((record.test_accuracy for record in records), images=records[0].data.sizes["test"])


def named(name: str, pool: Pool, usual: Basis) -> Entry:
    return Entry(name).marked(f"On {sample_name(pool.basis)}.", pool.basis.images != usual.images)


def _median_radius(pool: Pool, unit: Unit, usual: Basis) -> Entry | str:
    if not (curve := pool.basis.curve):
        return MISSING
    doubt = "Without runs whose radii are unreliable: other attacks found much smaller ones, or the search found none."
    entry = Entry.over_seeds(pool.values("median_radius"), unit.scale, unit.decimals)
    entry = entry.marked(doubt, not all(each.evidence.trusts_radii for each in pool.assessments()))
    return entry.marked(f"From {counted(curve.images, 'image')}.", curve != usual.curve)


def worst_table(dataset: str, pools: Sequence[Pool]) -> Table:
    usual, unit, threat, rows = labels.leading(pools).basis, Unit.of(pools), pools[0].threat, []
    for pool in (pool for pool in pools if pool.basis.eps):
        own, others = ({attack for attack, _ in basis.cells if attack.is_counted} for basis in (pool.basis, usual))
        otherwise = f"Attacked otherwise than the others, with {labels.counted_attacks(pool.basis)}."
        row: Row = {"Model": named(labels.full_name(pool.group), pool, usual).marked(otherwise, own != others)}
        before = Entry.over_seeds(pool.values("clean_accuracy", pool.basis.cells[0]), images=pool.basis.images)
        row |= {"Clean accuracy": clean_accuracy(pool.group), unit(0): before}
        row |= {unit(eps): attacked(pool, WORST, eps) for eps in labels.every_eps(pools) if eps}
        rows.append(row | {f"Median radius{unit.suffix}": _median_radius(pool, unit, usual)})
    note = f"On {sample_name(usual)}" + (f", and the radius on {usual.curve.images:,}." if usual.curve else ".")
    note += f" The share that withstands {labels.counted_attacks(usual)} within an {title(threat[1])} distance of ε."
    note += " Clean accuracy is on the whole test set."
    return Table.of(file_name(threat, "worst", dataset), f"Worst-case accuracy in % on {title(dataset)}", rows, note)


def attack_table(dataset: str, pools: Sequence[Pool]) -> Table:
    usual, unit, threat, rows = labels.leading(pools).basis, Unit.of(pools), pools[0].threat, []
    names = labels.attack_names(attack for pool in pools for attack, _ in pool.basis.cells)
    other_goal = "Its goal is not one misclassified image, so it stays out of the worst case."
    for pool, attack in product(pools, names):
        if attack in pool.assessments()[0].outcomes:
            row: Row = {"Model": named(labels.full_name(pool.group), pool, usual)}
            row["Attack"] = Entry(names[attack].removeprefix("the ")).marked(other_goal, not attack.is_counted)
            rows.append(row | {unit(eps): attacked(pool, attack, eps) for eps in labels.every_eps(pools)})
    note = f"Within an {title(threat[1])} distance of ε." if threat[0] == "pixel" else labels.NOT_ROBUSTNESS
    heading = f"Accuracy in % under each attack on {title(dataset)}"
    return Table.of(file_name(threat, "attacks", dataset), heading, rows, f"{note} On {sample_name(usual)}.", 2)


def rules_table(study: Study) -> Table:
    rows = []
    for group in study.groups:
        if uses := [run.record.test_rules for run in group.runs.values() if run.record.test_rules]:
            collapsed, each = sum(use.collapsed for use in uses), [use.rules_per_image for use in uses]
            reason = f"Collapsed to a linear head in {collapsed} of {counted(len(uses), 'run')}."
            row: Row = {"Data set": labels.dataset_name(group)}
            row["Model"] = Entry(labels.model_name(group)).marked(reason, collapsed)
            row["Effective rules"] = Entry.over_seeds((use.effective_rules for use in uses), 1)
            row["Rules per image"] = Entry.over_seeds(each, 1) if any(each) else MISSING
            row["Answers changed by freezing, %"] = Entry.over_seeds(use.frozen_changes for use in uses)
            rows.append(row | {"Accuracy when frozen, %": Entry.over_seeds(use.frozen_accuracy for use in uses)})
    note = (
        "A rule's firing is its weight in the answer. Effective rules is how many share it over all test images, and "
        "rules per image how many for one. Freezing gives every image the mean firing, which makes the head linear."
    )
    return Table.of("rule-use", "How much the fuzzy heads use their rules", rows, note, 2)


def imbalance_table(threat: Threat, pools: Sequence[Pool]) -> Table:
    rows = []
    for dataset, own in labels.by_dataset(pools).items():
        for pool, eps in ((each, e) for each in own for e in each.basis.eps):
            steps, classes = [each.at(WORST, eps) for each in pool.assessments()], pool.runs()[0].record.data.classes
            if steps[0][0].is_imbalanced:
                found = [outcome.balanced_metrics(step, classes) for outcome, step in steps]
                row: Row = {"Data set": f"{title(dataset)}, {Unit.of(own)(eps)}", "Model": labels.full_name(pool.group)}
                row["Weakest class"] = labels.listed(sorted(str(each["weakest_class"] or "") for each in found))
                rows.append(row | {name: Entry.over_seeds(f[key] for f in found) for name, key in BALANCED.items()})
    note = "Under the worst case. Balanced accuracy counts each class equally."
    return Table.of(file_name(threat, "balanced"), "Accuracy in % on imbalanced data sets", rows, note, 3)


def transfer_table(study: Study, threat: Threat, dataset: str, unit: Unit) -> Table:
    origins = {run.path: (group, run) for group in study.groups for run in group.runs.values()}
    rates: dict[tuple[object, ...], dict[Group, list[float]]] = defaultdict(lambda: defaultdict(list))
    for group, run in (each for each in origins.values() if each[0].setup["dataset"] == dataset):
        for search, stored in sorted(run.outcomes.items()):
            if search.attack.source in origins and (search.protocol, search.norm) == threat:
                (source, made_on), settings = origins[search.attack.source], search.attack.settings
                name = f"{labels.full_name(source)}, {'same' if made_on.seed == run.seed else 'other'} seed"
                how = f"{settings['steps']} steps of ε/{settings['alpha_divisor']}, {counted(search.images, 'image')}"
                for step, eps in enumerate(search.eps):
                    rate = stored.outcome.metrics(step)["attack_success_rate"]
                    rates[name, f"{unit(eps)}, {how}", source, search.eps][group].append(rate)
    rows: list[Row] = [
        {"Made on": str(name), "With": str(how), **{labels.full_name(g): Entry.over_seeds(r) for g, r in row.items()}}
        for (name, how, *_), row in rates.items()
    ]
    note = "Columns are the models that the examples were used on; each pair of runs counts as a seed."
    heading = f"Success rate in % of transferred attacks on {title(dataset)}"
    return Table.of(file_name(threat, "transfer", dataset), heading, rows, note, 2)
