"""A cell's model before any training here."""

from adv_anfis.config.settings import Settings
from adv_anfis.data.images import ImageSet
from adv_anfis.models.classifier import Classifier, build_classifier
from adv_anfis.models.imported import import_weights


def starting_model(
    settings: Settings, data: ImageSet, channels: int | None = None, download: bool = False
) -> tuple[Classifier, list[str]]:
    """With its imported weights, if any, and notes on those. `channels` tries it on grey images in that many."""
    dataset, shape = settings.dataset, (channels or data.shape[0], *data.shape[1:])
    mean, std = (values * (shape[0] // data.shape[0]) for values in data.channel_statistics)
    normalization = dataset.mean or mean, dataset.std or std
    model = build_classifier(
        settings.model, settings.head, shape, len(data.classes), normalization, settings.seed, download
    )
    return model, import_weights(model, settings.weights, dataset, settings.weights_key) if settings.weights else []
