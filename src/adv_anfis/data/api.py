"""`load_data`: the images that runs are trained and attacked on."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from adv_anfis.config.compose import Composer
from adv_anfis.config.overrides import quote
from adv_anfis.config.settings import validated
from adv_anfis.config.training import DatasetSettings
from adv_anfis.data.loading import forget_datasets, load_dataset
from adv_anfis.data.tensors import Images
from adv_anfis.support.errors import UserError, suggest


def load_data(name: str, split: str = "test", data_dir: str | Path = "data", **settings: Any) -> tuple[Tensor, Tensor]:
    """Pixels in [0, 1] as (N, channels, height, width) and their labels, in the order that stored outcomes index.

    `settings` are the run's `dataset.` keys, as in `load_data("custom", path="photos", size=64)`.
    """
    words = [f"dataset={name}", *([quote("dataset.path", str(settings["path"]))] if "path" in settings else [])]
    defaults = Composer().expand(words, multirun=False)[0][0].dataset
    forget_datasets()
    data = load_dataset(
        validated(DatasetSettings, defaults.model_dump() | settings, "dataset"), Path(data_dir).expanduser()
    )
    splits = {"train": data.train, "test": data.test} | ({"val": data.validation} if data.validation else {})
    if split not in splits:
        raise UserError(f"{name} has no split '{split}'. {suggest(split, splits)}")
    images = Images.from_split(splits[split], torch.device("cpu"))
    return images.pixels(), images.labels.clone()
