"""The `status` command."""

from collections import Counter
from pathlib import Path

from adv_anfis.results.plans import read_plans
from adv_anfis.results.store import RunFolder
from adv_anfis.support.errors import UserError

ORDER = ("done", "running", "failed", "missing")


def status(results_dir: Path) -> str:
    if not results_dir.is_dir():
        raise UserError(f"results_dir={results_dir} does not exist. Nothing has been run there.")
    cells, damaged = read_plans(results_dir)
    states = [cell.state(results_dir) for cell in cells]
    lines = []
    for cell, state in sorted(zip(cells, states, strict=True), key=lambda pair: ORDER.index(pair[1])):
        lines.append(f"{state:8} {cell.label}  ({cell.run})")
        if state == "failed":
            lines += [f"{'':8} {cell.marker(results_dir)['error']}", f"{'':8} log: {cell.log_path(results_dir)}"]
    lines += [f"{path} is damaged; repeating its command restores it." for path in damaged]
    counts = Counter[str](states)
    lines.append(", ".join(f"{counts[state]} {state}" for state in ORDER))
    if unplanned := len(
        {each.path for each in RunFolder.all_in(results_dir)} - {results_dir / cell.run for cell in cells}
    ):
        lines.append(f"{unplanned} more finished runs belong to no command that was started here.")
    return "\n".join(lines + RunFolder.strays_in(results_dir))
