"""One run's folder: its record, its weights and its outcomes."""

import hashlib
import io
import json
import re
import zipfile
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from adv_anfis.config.parts import Shape
from adv_anfis.results.outcomes import Outcome
from adv_anfis.results.records import (
    FORMAT,
    Environment,
    EvaluationKey,
    Record,
    RuleUse,
    RunKey,
    RunRecord,
    UnknownAttackError,
)
from adv_anfis.support.errors import UserError
from adv_anfis.support.files import write_file
from adv_anfis.support.hashing import digest, file_digest

DIGEST_LENGTH = 12
EXAMPLE_PREFIX = "example_"
UNREADABLE = (ValueError, KeyError, TypeError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error)


class DamagedFileError(UserError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is damaged. Repeating its `run` command redoes it.")
        self.path = path


class OutcomeRecord(Record):
    format: int = FORMAT
    key: EvaluationKey
    weights: str
    findings: tuple[tuple[str, ...], ...]
    rules: RuleUse | None
    clamp_accuracy: float | None
    seconds: float
    environment: Environment


@dataclass(frozen=True)
class StoredOutcome:
    record: OutcomeRecord
    outcome: Outcome


def slug(name: str) -> str:
    """A user's name as a safe file name."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", name).strip(".")[:60] or "_"


def name_of_weights(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]


class NewerFormatError(UserError):
    """Not damage: the file must be left alone."""

    def __init__(self, path: Path, sign: str) -> None:
        super().__init__(f"{path} was written by a newer adv_anfis ({sign}). Upgrade.")
        self.sign = sign


def _parse(text: bytes | str, path: Path) -> Any:
    fields = json.loads(text)
    if fields["format"] > FORMAT:
        raise NewerFormatError(path, f"format {fields['format']}")
    return fields


def _fault(path: Path, error: Exception) -> UserError:
    """Damage loses parts of a file. A whole one with settings or values that are unknown here is a newer release's."""
    if isinstance(error, NewerFormatError):
        return NewerFormatError(path, error.sign)
    if isinstance(error, UnknownAttackError):
        return NewerFormatError(path, str(error))
    for fault in error.errors() if isinstance(error, ValidationError) else ():
        if fault["type"] != "missing" and not fault["type"].endswith(("_type", "_parsing")):
            return NewerFormatError(path, f"unknown here: {'.'.join(map(str, fault['loc']))}")
    return DamagedFileError(path)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def of(cls, results_dir: Path, run: RunKey, shape: Shape) -> RunFolder:
        identity = run.model_copy(update={"model": run.model.implicit(shape)}).identity()
        name = f"seed{run.seed}-{digest(identity)[:8]}"
        return cls(results_dir / slug(run.dataset.name) / slug(f"{run.model.name}-{run.head.name}") / name)

    @classmethod
    def all_in(cls, results_dir: Path) -> list[RunFolder]:
        return [cls(path.parent) for path in sorted(results_dir.glob("*/*/seed*/run.json"))]

    @classmethod
    def strays_in(cls, results_dir: Path) -> list[str]:
        """A sentence on each folder whose runs lie where none are read, such as another results folder inside this."""
        strays = {path.parent for path in results_dir.rglob("run.json")} - {
            each.path for each in cls.all_in(results_dir)
        }
        counts = Counter(Path(*(parts := path.relative_to(results_dir).parts)[:-3] or parts) for path in strays)
        return [
            f"{folder.as_posix()} holds {count} runs that are left out. To merge them, copy their folders so that "
            "each is DATASET/MODEL-HEAD/seed… directly in the results folder."
            for folder, count in sorted(counts.items())
        ]

    @property
    def record_path(self) -> Path:
        return self.path / "run.json"

    @property
    def checkpoint_path(self) -> Path:
        return self.path / "checkpoint.safetensors"

    def weights_path(self, weights: str) -> Path:
        # Named by digest, so that merging folders from two machines overwrites nobody's weights.
        return self.path / f"weights-{weights}.safetensors"

    def outcome_path(self, key: EvaluationKey, weights: str) -> Path:
        return self.path / "outcomes" / f"{key.protocol}-{slug(key.name)}-{digest(key.identity(), weights)[:8]}.npz"

    def outcome_paths(self) -> list[Path]:
        return sorted(self.path.glob("outcomes/[!.]*.npz"))

    def read_record(self) -> RunRecord:
        if not self.record_path.is_file():
            raise UserError(f"{self.path} is not a finished run: it has no run.json.")
        try:
            record = RunRecord.model_validate(_parse(self.record_path.read_bytes(), self.record_path))
            run = record.run.model_copy(update={"model": record.run.model.explicit(record.data.shape)})
            return record.model_copy(update={"run": run})
        except UNREADABLE as error:
            raise _fault(self.record_path, error) from error

    def write_record(self, record: RunRecord) -> None:
        write_file(self.record_path, record.model_dump_json(by_alias=True, indent=1) + "\n")

    def has_weights(self, record: RunRecord) -> bool:
        path = self.weights_path(record.weights)
        return path.is_file() and file_digest(path).startswith(record.weights)

    def write_weights(self, content: bytes) -> None:
        write_file(self.weights_path(name_of_weights(content)), content)

    def write_outcome(self, stored: StoredOutcome, test_images: int) -> None:
        outcome = stored.outcome
        arrays: dict[str, Any] = {
            "record": np.frombuffer(stored.record.model_dump_json().encode(), np.uint8),
            "attacked": np.isin(np.arange(test_images), outcome.rows),
            "labels": outcome.labels.astype(np.uint16),
            "clean": outcome.clean,
            "survived": outcome.survived,
            **{EXAMPLE_PREFIX + name: array for name, array in outcome.examples.items()},
            **({} if outcome.radius is None else {"radius": outcome.radius}),
        }
        np.savez_compressed(content := io.BytesIO(), **arrays)
        write_file(self.outcome_path(stored.record.key, stored.record.weights), content.getvalue())


def read_outcome(path: Path) -> StoredOutcome:
    try:
        arrays = dict(np.load(io.BytesIO(path.read_bytes())))
        record = OutcomeRecord.model_validate(_parse(arrays["record"].tobytes(), path))
        outcome = Outcome(
            attack=record.key.name,
            traits=record.key.traits,
            eps=record.key.eps,
            rows=np.flatnonzero(arrays["attacked"]),
            labels=arrays["labels"].astype(np.int64),
            clean=arrays["clean"],
            survived=arrays["survived"],
            findings=record.findings,
            radius=arrays.get("radius"),
            examples={
                name.removeprefix(EXAMPLE_PREFIX): array
                for name, array in arrays.items()
                if name.startswith(EXAMPLE_PREFIX)
            },
        )
        return StoredOutcome(record, outcome)
    except (*UNREADABLE, RuntimeError) as error:
        raise _fault(path, error) from error


def explanation_path(results_dir: Path, run: str) -> Path:
    """Outside the report's folder, since the page shows training images."""
    return results_dir / "explain" / f"{run.replace('/', '-')}.html"
