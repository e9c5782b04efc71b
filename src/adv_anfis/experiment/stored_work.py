"""What the store already holds of a cell, and what is to be made next. Answers without importing torch."""

from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

from adv_anfis.config.attacks import TransferSettings
from adv_anfis.experiment.cells import Cell
from adv_anfis.results.records import EvaluationKey, RunRecord
from adv_anfis.results.store import DamagedFileError, RunFolder, StoredOutcome, read_outcome
from adv_anfis.results.worst_case import needs_escalation
from adv_anfis.support.progress import log


class Holdings:
    def __init__(self, cell: Cell, with_transfer: bool = True, quiet: bool = False) -> None:
        self.cell, self.with_transfer, self.quiet = cell, with_transfer, quiet
        self._damaged: set[Path] = set()
        self.record = self._intact_record()
        self._outcomes: dict[Path, StoredOutcome] = {}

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
        # Weights that were left out on purpose are needed only for a new attack; damaged ones are replaced at once.
        if folder.weights_path(record.weights).exists() and not folder.has_weights(record):
            self._name_damage(folder.weights_path(record.weights))
            return None
        return record

    def path(self, key: EvaluationKey) -> Path:
        assert self.record is not None
        return self.cell.folder.outcome_path(key, self.record.weights)

    def export_path(self, key: EvaluationKey) -> Path | None:
        settings = self.cell.settings
        wanted = settings.eval.export and settings.protocol == "pixel" and key.name != "curve"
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
    def _transfer_keys(self) -> list[EvaluationKey]:
        """One for each other finished run on the same images."""
        cell, keys = self.cell, []
        for name, attack in cell.attacks.items():
            if not (isinstance(attack, TransferSettings) and self.with_transfer):
                continue
            for folder in RunFolder.all_in(cell.settings.results_dir):
                source = folder.path.relative_to(cell.settings.results_dir).as_posix()
                if folder != cell.folder and fnmatch(source, attack.sources) and (weights := _usable(folder, cell)):
                    settings = attack.identity() | {"sources": None, "weights": weights}
                    keys.append(cell.key(name, settings, source=source))
        return keys

    def attack_keys(self) -> list[EvaluationKey]:
        cell = self.cell
        own = [
            cell.attack_key(name) for name, attack in cell.attacks.items() if not isinstance(attack, TransferSettings)
        ]
        return own + self._transfer_keys

    def keys(self) -> list[EvaluationKey]:
        """Whether there is an escalation is known only once the attacks are stored."""
        cell, keys = self.cell, self.attack_keys()
        stored = [self.read(key) for key in keys]
        outcomes = [each.outcome for each in stored if each]
        may_escalate = cell.settings.eval.escalate and cell.settings.protocol == "pixel"
        if may_escalate and all(stored) and needs_escalation(outcomes):
            keys.append(cell.key("escalation", {"after": sorted(self.path(key).stem for key in keys)}))
        return keys + ([cell.curve_key] if cell.curve_key else [])

    def next_missing(self) -> EvaluationKey | None:
        for keys in (self.attack_keys, self.keys):
            if missing := next((key for key in keys() if self.read(key) is None), None):
                return missing
        return None

    def outcomes(self) -> list[StoredOutcome]:
        return [stored for key in self.keys() if (stored := self.read(key))]

    @property
    def is_complete(self) -> bool:
        return self.record is not None and self.next_missing() is None


def _usable(folder: RunFolder, cell: Cell) -> str | None:
    """The digest of a run's weights, if they are at hand and were trained on the cell's images."""
    try:
        record = folder.read_record()
    except DamagedFileError:
        return None
    same_images = record.run.dataset.fingerprint == cell.run.dataset.fingerprint
    return record.weights if same_images and folder.weights_path(record.weights).exists() else None
