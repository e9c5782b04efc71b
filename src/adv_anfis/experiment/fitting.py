"""What the user's files leave open and the model settles: the number of channels, and the order of the classes."""

from functools import cache
from pathlib import Path

from adv_anfis.config.own import Own, forget_edited_code
from adv_anfis.config.settings import Settings
from adv_anfis.data.images import ImageSet
from adv_anfis.data.loading import forget_datasets, load_dataset
from adv_anfis.models.backbones.timm import Timm
from adv_anfis.support.errors import UserError
from adv_anfis.support.hashing import file_digest
lazy from adv_anfis.experiment.imported_classes import in_fitting_order
lazy from adv_anfis.experiment.start_model import starting_model

# The settings that the answer depends on
DECIDING = {"dataset", "model", "head", "weights", "weights_key", "data_dir"}
_fitted: dict[str, ImageSet] = {}


@cache
def weights_digest(path: Path) -> str:
    if not path.is_file():
        raise UserError(f"weights={path} is not a file.")
    return file_digest(path)


def forget_files() -> None:
    """Within one command, each file is read once."""
    forget_datasets()
    forget_edited_code()
    weights_digest.cache_clear()
    _fitted.clear()


def _takes(settings: Settings, data: ImageSet, channels: int) -> bool:
    try:
        starting_model(settings, data, channels)
    except UserError:
        return False
    return True


def _needs_three_channels(settings: Settings, grey: ImageSet) -> bool:
    """An attack confined to one channel would be weaker than the model's input allows."""
    if settings.weights:
        return _takes(settings, grey, 3)
    constants = settings.dataset.mean or (), settings.dataset.std or ()
    if grey.saved_in_colour and (isinstance(settings.model, Timm) or 3 in map(len, constants)):
        return True
    return isinstance(settings.model, Own) and not _takes(settings, grey, 1) and _takes(settings, grey, 3)


def _fit(settings: Settings) -> ImageSet:
    dataset, imported = settings.dataset, settings.weights is not None
    if settings.weights:
        weights_digest(settings.weights)
    data = load_dataset(dataset, settings.data_dir, imported)
    if dataset.path is None:
        return data
    if data.shape[0] == 1 and not dataset.channels and _needs_three_channels(settings, data):
        data = load_dataset(dataset.model_copy(update={"channels": 3}), settings.data_dir, imported)
        data = data.noting("The images are grey, and are attacked in the model's three channels; see dataset.channels.")
    if imported and not dataset.classes and list(data.classes) != sorted(data.classes):
        return in_fitting_order(settings, data)
    return data


def fitted_data(settings: Settings) -> ImageSet:
    if (key := settings.model_dump_json(include=DECIDING)) not in _fitted:
        _fitted[key] = _fit(settings)
    return _fitted[key]
