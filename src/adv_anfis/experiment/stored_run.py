"""`run=FOLDER`: a stored run's settings, found again."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from adv_anfis.config.compose import Composer
from adv_anfis.config.own import Own
from adv_anfis.config.settings import Settings
from adv_anfis.experiment.cells import Cell
from adv_anfis.results.reading import read_run
from adv_anfis.results.records import RunRecord
from adv_anfis.results.store import RunFolder
from adv_anfis.support.errors import UserError, suggest
from adv_anfis.support.files import write_file
from adv_anfis.support.hashing import digest
lazy from adv_anfis.models.weights import load_model

# What makes a model; the rest says how it is attacked
MAKING = ("model", "head", "train", "seed", "weights", "weights_key")


def _note_path(settings: Settings, record_key: object) -> Path:
    return settings.data_dir / "settings" / f"{digest(record_key)[:16]}.json"


def _identity(record: RunRecord | Cell) -> object:
    sources = {name: code for name, code in record.run.sources.items() if name != "retrained"}
    return record.run.model_copy(update={"sources": sources}).identity()


def remember(cell: Cell) -> None:
    """Paths and trust in the user's own code stay on this machine, since a results folder gets passed around."""
    settings = cell.settings
    if settings.dataset.path or cell.sources:
        path = settings.dataset.path and settings.dataset.path.expanduser().absolute()
        absolute = {
            "dataset": settings.dataset.model_copy(update={"path": path}),
            "weights": settings.weights and settings.weights.absolute(),
        }
        note = settings.model_copy(update=absolute).model_dump_json(by_alias=True)
        write_file(_note_path(settings, _identity(cell)), note, durable=False)


def _attacked_as_before(folder: RunFolder, results_dir: Path, norm: str) -> list[str]:
    searches = [each for each in read_run(folder, results_dir, []).outcomes if each.norm == norm]
    if not (largest := max(searches, key=lambda each: (not each.is_curve, each.images, each.eps), default=None)):
        return []
    curve = max((each.images for each in searches if each.is_curve), default=0)
    return [f"eps={list(largest.eps)}", f"eval.images={largest.images}", f"eval.curve_images={curve}"]


def _candidates(base: Settings, folder: RunFolder, record: RunRecord) -> list[dict[str, Any]]:
    if (note := _note_path(base, _identity(record))).exists():
        noted = Settings.model_validate_json(note.read_bytes())
        return [{key: getattr(noted, key) for key in MAKING + ("dataset",) * (not base.dataset.path)}]
    run, sizes = record.run, record.data.sizes
    if run.train is None:
        raise UserError(f"{folder.path} was imported on another machine. Repeat its settings instead of run=.")
    if isinstance(run.model, Own) or isinstance(run.head, Own):
        load_model(folder.path)  # which refuses to call a function that only the folder names
    parts = {"model": run.model, "head": run.head, "train": run.train, "seed": run.seed}
    data = {"name": run.dataset.name, "mean": run.dataset.mean, "std": run.dataset.std}
    limits = base.dataset.limit, sizes["training"] + sizes["validation"], sizes["training"]
    return [parts | {"dataset": base.dataset.model_copy(update=data | {"limit": limit})} for limit in limits]


def _as_stored(base: Settings, folder: RunFolder, record: RunRecord) -> Settings:
    for changes in _candidates(base, folder, record):
        if (cell := Cell(base.model_copy(update=changes))).run.dataset == record.run.dataset:
            if _identity(cell) != _identity(record) or not cell.folder.record_path.exists():
                raise UserError(f"The code or the folder's name has changed since {folder.path} was made.")
            return cell.settings
    raise UserError(f"{folder.path} was made on other images than these. Add its data_dir or dataset settings.")


def expand(composer: Composer, words: Sequence[str], multirun: bool) -> tuple[list[Settings], DictConfig]:
    """As `Composer.expand`, but that `run=FOLDER` stands for the settings of that run."""
    named = [word.removeprefix("run=") for word in words if word.startswith("run=")]
    if not named:
        return composer.expand(words, multirun)
    words = [word for word in words if not word.startswith("run=")]
    for word in words:
        if (key := word.lstrip("+~").partition("=")[0]).partition(".")[0] in (*MAKING, "experiment"):
            raise UserError(f"run= names a stored model, so {key} cannot be set beside it.")
    plain = composer.expand([word for word in words if word.startswith(("results_dir=", "norm="))], multirun)[0][0]
    folder = RunFolder(plain.results_dir / named[-1])
    if not folder.record_path.exists():
        known = [each.path.relative_to(plain.results_dir).as_posix() for each in RunFolder.all_in(plain.results_dir)]
        raise UserError(f"{plain.results_dir} has no run '{named[-1]}'. {suggest(named[-1], known)[:300]}")
    record = folder.read_record()
    if not folder.has_weights(record):
        raise UserError(f"The weights of {folder.path} are missing or damaged. Repeat its `run` command.")
    name = record.run.dataset.name
    built_in = [f"dataset={name}"] * (name != "custom" and name in composer.loader.get_group_options("dataset"))
    defaults = [*built_in, *_attacked_as_before(folder, plain.results_dir, plain.norm)]
    given = {word.partition("=")[0] for word in words}
    every, master = composer.expand(
        [word for word in defaults if word.partition("=")[0] not in given] + words, multirun
    )
    if not (built_in or every[0].dataset.path or _note_path(every[0], _identity(record)).exists()):
        raise UserError(f"{folder.path} does not say where its images are. Add dataset=custom dataset.path=….")
    return [_as_stored(settings, folder, record) for settings in every], master
