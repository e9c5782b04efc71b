"""What was asked for and how far it got. Only `status` and the report read this; `run` trusts the results alone."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from adv_anfis.support.files import is_locked, write_file
from adv_anfis.support.hashing import digest

State = Literal["done", "running", "failed", "missing"]


@dataclass(frozen=True)
class PlannedCell:
    label: str
    # The run's folder, relative to the results folder
    run: str
    name: str

    def log_path(self, results_dir: Path) -> Path:
        return results_dir / self.run / "cells" / f"{self.name}.log"

    def mark(self, results_dir: Path, state: State, files: list[str] | None = None, error: str = "") -> None:
        content = json.dumps({"state": state, "files": files or [], "error": error})
        write_file(self.log_path(results_dir).with_suffix(".json"), content)

    def marker(self, results_dir: Path) -> dict[str, Any]:
        with suppress(OSError, ValueError):
            marker: dict[str, Any] = json.loads(self.log_path(results_dir).with_suffix(".json").read_bytes())
            return marker
        return {"state": "missing", "files": [], "error": ""}

    def state(self, results_dir: Path) -> State:
        marker, folder = self.marker(results_dir), results_dir / self.run
        # A killed job leaves its marker but not its lock.
        if marker["state"] == "running" and not is_locked(folder / "cells", self.name):
            return "missing"
        state: State = marker["state"]
        return state if all((folder / name).exists() for name in marker["files"]) else "missing"


def write_plan(results_dir: Path, cells: list[PlannedCell]) -> None:
    entries = [asdict(cell) for cell in cells]
    path = results_dir / "sweeps" / f"plan-{digest(entries)[:8]}.json"
    content = json.dumps(entries, indent=1).encode()
    if not path.exists() or path.read_bytes() != content:
        write_file(path, content)


def read_plans(results_dir: Path) -> tuple[list[PlannedCell], list[Path]]:
    """Every cell of every plan, once, and the plans that are damaged."""
    cells: dict[tuple[str, str], PlannedCell] = {}
    damaged = []
    for path in sorted(results_dir.glob("sweeps/plan-*.json")):
        try:
            cells |= {(entry["run"], entry["name"]): PlannedCell(**entry) for entry in json.loads(path.read_bytes())}
        except ValueError, TypeError, KeyError:
            damaged.append(path)
    return [cells[key] for key in sorted(cells)], damaged
