"""What the store already holds of a cell. It answers without torch."""

from dataclasses import replace
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

from adv_anfis.config.own import Own
from adv_anfis.evaluation.request import Request
from adv_anfis.experiment.cells import Cell
from adv_anfis.results.records import CURVE, EvaluationKey, RunRecord
from adv_anfis.results.store import DamagedFileError, RunFolder, StoredOutcome, read_outcome
from adv_anfis.support.errors import UserError
from adv_anfis.support.progress import log


class StoredWork:
    def __init__(self, cell: Cell, with_transfer: bool = True, quiet: bool = False) -> None:
        # `cell` is the one asked for, or a successor of it.
        self.asked, self.cell, self.with_transfer, self.quiet = cell, cell, with_transfer, quiet
        self._damaged: set[Path] = set()
        self._outcomes: dict[Path, StoredOutcome] = {}
        self.record = self._intact_record()
        # A run without its weights cannot take new attacks; one that was trained again in its place can.
        while self.record and not self.is_complete and not self.cell.folder.has_weights(self.record):
            if not self.cell.successor.folder.record_path.exists():
                break
            self.cell = self.cell.successor
            self.record = self._intact_record()

    def _name_damage(self, path: Path) -> None:
        if not self.quiet and path not in self._damaged:
            log.warning(f"{path} is damaged and will be made again.")
        self._damaged.add(path)

    def _intact_record(self) -> RunRecord | None:
        folder = self.cell.folder
        if not folder.record_path.exists():
            return None
        try:
            record = folder.read_record()
        except DamagedFileError as error:
            self._name_damage(error.path)
            return None
        if folder.weights_path(record.weights).exists() and not folder.has_weights(record):
            self._name_damage(folder.weights_path(record.weights))
        return record

    def store_model(self, record: RunRecord, weights: bytes) -> RunRecord:
        """Outcomes belong to their weights, so other weights never take the place of a run that has some."""
        trained_in = self.cell.folder
        if self.record and self.record.weights != record.weights and trained_in.outcome_paths():
            # Damaged, if they are there at all
            trained_in.weights_path(self.record.weights).unlink(missing_ok=True)
            self.cell = self.cell.successor
            record = record.model_copy(update={"run": self.cell.run})
            log.warning("  The weights had to be made again, and differ. They make a new run beside the first.")
        self.cell.folder.write_weights(weights)
        self.cell.folder.write_record(record)
        trained_in.checkpoint_path.unlink(missing_ok=True)
        self.record = record
        return record

    def path(self, key: EvaluationKey) -> Path:
        assert self.record is not None
        return self.cell.folder.outcome_path(key, self.record.weights)

    def export_path(self, key: EvaluationKey) -> Path | None:
        settings = self.cell.settings
        wanted = settings.eval.export and settings.protocol == "pixel" and key.name != CURVE
        return self.cell.folder.path / "examples" / f"{self.path(key).stem}.safetensors" if wanted else None

    def read(self, key: EvaluationKey) -> StoredOutcome | None:
        path, export = self.path(key), self.export_path(key)
        if path not in self._outcomes and path.exists() and (export is None or export.exists()):
            try:
                self._outcomes[path] = read_outcome(path)
            except DamagedFileError:
                self._name_damage(path)
        return self._outcomes.get(path)

    @cached_property
    def request(self) -> Request:
        """The cell's own, with every other finished run on the same images as a source."""
        cell, results_dir = self.cell, self.cell.settings.results_dir
        sources: dict[str, dict[str, str]] = {}
        for name, attack in cell.request.attacks.items():
            for folder in RunFolder.all_in(results_dir) if attack.traits.needs_source and self.with_transfer else []:
                source, pattern = folder.path.relative_to(results_dir).as_posix(), attack.key()["sources"]
                if fnmatch(source, pattern) and (weights := _usable(folder, cell)):
                    sources.setdefault(name, {})[source] = weights
        return replace(cell.request, sources=sources)

    def outcomes(self) -> list[StoredOutcome]:
        return [stored for key in self.request.keys if (stored := self.read(key))]

    @property
    def is_complete(self) -> bool:
        """Weights that were left out on purpose are needed only for a new attack; damaged ones are replaced at once."""
        if self.record is None or self.cell.folder.weights_path(self.record.weights) in self._damaged:
            return False
        return all(map(self.read, self.request.keys))


def _usable(folder: RunFolder, cell: Cell) -> str | None:
    """The digest of another run's weights, if they are at hand, fit its code and were trained on the cell's images."""
    try:
        record = folder.read_record()
        parts = {"model": record.run.model, "head": record.run.head}
        same_code = all(
            record.run.sources.get(name) == part.source_digest()
            for name, part in parts.items()
            if isinstance(part, Own)
        )
    except UserError:
        return None
    same_images = record.run.dataset.fingerprint == cell.run.dataset.fingerprint
    is_other = folder not in (cell.folder, cell.successor.folder)
    return (
        record.weights
        if is_other and same_code and same_images and folder.weights_path(record.weights).exists()
        else None
    )
