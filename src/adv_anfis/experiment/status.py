"""The `status` command."""

from collections import Counter
from pathlib import Path

from adv_anfis.results.plans import read_plans
from adv_anfis.results.reading import Run, read_runs
from adv_anfis.results.store import RunFolder
from adv_anfis.support.errors import UserError
from adv_anfis.support.variants import aligned, differences, joined

ORDER = ("done", "running", "failed", "missing")


def _attacks(run: Run) -> str:
    groups = []
    for (protocol, norm, images), searches in run.samples.items():
        names = ", ".join(sorted({search.attack.name for search in searches}))
        groups.append(
            f"{names} ({joined(protocol * (protocol != 'pixel'), norm * (norm != 'Linf'), f'{images} images')})"
        )
    return "; ".join(groups) or "none"


def _run_lines(runs: list[Run], results_dir: Path) -> list[str]:
    """Each run is told from the others of its data set and model by the settings that its folder's name leaves out."""
    names = [Path(run.path).parent for run in runs]
    recipes = [run.setup["train"] for run in runs]
    apart = differences(list(zip(names, recipes, strict=True)), [run.setup.flat for run in runs])
    rows = [["run", "differs in", "clean", "weights", "attacks"]]
    for run, recipe, settings in zip(runs, recipes, apart, strict=True):
        has_weights = RunFolder(results_dir / run.path).weights_path(run.record.weights).exists()
        figures = f"{run.record.test_accuracy:.1%}", "yes" if has_weights else "no", _attacks(run)
        rows.append([run.path, joined(f"train={recipe}" * (recipe != "standard"), settings), *figures])
    return aligned(rows) if runs else []


def status(results_dir: Path) -> str:
    if not results_dir.is_dir():
        raise UserError(f"results_dir={results_dir} does not exist. Nothing has been run there.")
    cells, damaged = read_plans(results_dir)
    states = [cell.state(results_dir) for cell in cells]
    runs, problems = read_runs(results_dir)
    lines = _run_lines(runs, results_dir)
    for cell, state in sorted(zip(cells, states, strict=True), key=lambda pair: ORDER.index(pair[1])):
        if state != "done":
            lines.append(f"{state:8} {cell.label}  ({cell.run})")
        if state == "failed":
            lines += [f"{'':8} {cell.marker(results_dir)['error']}", f"{'':8} log: {cell.log_path(results_dir)}"]
    lines += [f"{path} is damaged; repeating its command restores it." for path in damaged]
    counts = Counter[str](states)
    if cells:
        lines.append(f"Cells planned here: {', '.join(f'{counts[state]} {state}' for state in ORDER)}")
    return "\n".join(lines + problems) or f"{results_dir} holds no run."
