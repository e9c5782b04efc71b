"""From a data set's settings to its images."""

import hashlib
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from adv_anfis.config.training import DatasetSettings
from adv_anfis.data.archive import read_archive
from adv_anfis.data.cache import cached
from adv_anfis.data.folders import read_folder
from adv_anfis.data.images import ImageSet
from adv_anfis.data.source import Source, assemble
from adv_anfis.support.errors import UserError
lazy from adv_anfis.data.download import download
lazy from adv_anfis.data.table import read_table

SAMPLE = Path(__file__).with_name("sample.npz")
DOWNLOADABLE = ("mnist", "fashion_mnist", "cifar10", "cifar100")
# Copies of these circulate in many orders. Sorted by content, they all give the same splits and the same runs.
REORDERED = ("cifar10", "cifar100")
# Settings that have no part in the images, or none in reading them; a sweep over these reads the files once.
UNUSED = {"allows_flip": False, "crop": 0.0, "examples": 0, "eps": {}, "train_eps": 0.0, "mean": None, "std": None}
UNREAD = {"limit": None, "classes": None}


def _own_source(path: Path, settings: DatasetSettings) -> Source:
    if path.is_dir():
        return read_folder(path, settings)
    if not path.exists():
        raise UserError(f"dataset.path={path} does not exist.")
    if path.suffix.lower() == ".npz":
        return read_archive(path, settings)
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        return read_table(path, settings)
    raise UserError(f"dataset.path={path} should be a folder of class folders, an .npz or a .csv.")


def _built_in(settings: DatasetSettings, data_dir: Path, imported: bool) -> ImageSet:
    name = settings.name
    path = SAMPLE if name == "sample" else data_dir / f"{name}.npz"
    if not path.exists():
        if name not in DOWNLOADABLE:
            raise UserError(f"There is no {path}. Set dataset.path for a data set of your own.")
        download(name, path)
    source = read_archive(path, settings)
    decoded = source.checked_decode()
    store = np.concatenate(list(decoded.blocks))
    if name in REORDERED:
        order = sorted(range(len(store)), key=lambda row: (hashlib.sha256(store[row]).digest(), source.labels[row]))
        splits, labels = ([column[row] for row in order] for column in (source.splits, source.labels))
        source, store = replace(source, splits=splits, labels=labels), store[order]
    return assemble(source, store, decoded.notes, imported=imported)


@cache
def _read(settings_json: str, data_dir: Path, imported: bool) -> ImageSet:
    settings = DatasetSettings.model_validate_json(settings_json)
    if settings.path is None:
        return _built_in(settings, data_dir, imported)
    path = settings.path.expanduser()
    return cached(_own_source(path, settings), path, settings, data_dir, imported)


@cache
def _load(settings_json: str, data_dir: Path, imported: bool) -> ImageSet:
    settings = DatasetSettings.model_validate_json(settings_json)
    images = _read(settings.model_copy(update=UNREAD).model_dump_json(), data_dir, imported)
    if settings.limit:
        images = images.limited(settings.limit)
    return images.numbered_as(settings.classes) if settings.classes else images


def load_dataset(settings: DatasetSettings, data_dir: Path, imported: bool = False) -> ImageSet:
    """Read once per command. `imported` is for a model that was trained elsewhere."""
    if settings.size and settings.path is None:
        raise UserError("dataset.size applies to dataset=custom. Give the built-in set's .npz as its dataset.path.")
    for key, values in (("mean", settings.mean), ("std", settings.std)):
        if values and len(values) not in (1, 3):
            raise UserError(f"dataset.{key} has {len(values)} values. Give one, or one for each of three channels.")
    return _load(settings.model_copy(update=UNUSED).model_dump_json(), data_dir, imported)


def forget_datasets() -> None:
    _read.cache_clear()
    _load.cache_clear()
