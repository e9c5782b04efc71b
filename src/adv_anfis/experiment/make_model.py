"""Making a cell's model, by training or by import."""

import hashlib
from pathlib import Path

import torch

from adv_anfis.accelerate.devices import describe_device
from adv_anfis.config.training import AdversarySettings
from adv_anfis.data.images import Split
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.rule_use import assess
from adv_anfis.experiment.cells import Cell
from adv_anfis.experiment.start_model import starting_model
from adv_anfis.models.classifier import Classifier
from adv_anfis.models.heads.anfis import Anfis
from adv_anfis.models.weights import serialize
from adv_anfis.results.records import DataRecord, Environment, Epoch, RunRecord
from adv_anfis.results.store import name_of_weights
from adv_anfis.support.hashing import digest
from adv_anfis.training.health import collapse_warnings, overfitting_warnings
from adv_anfis.training.loop import Trainer, TrainingJob
from adv_anfis.training.start import cluster_centres, frozen_features, head_alone
lazy from adv_anfis.experiment.imported_classes import refuse_another_order


def training_job(cell: Cell, checkpoint: Path) -> TrainingJob:
    settings = cell.settings
    adversary = settings.train.adversary
    if adversary is None and isinstance(cell.head, Anfis) and cell.head.agreement_eps is not None:
        adversary = AdversarySettings(eps=cell.head.agreement_eps, steps=1, warmup=0)
    replayable = settings.model.replayable and settings.head.replayable and isinstance(settings.train.loss, str)
    return TrainingJob(
        settings.train, settings.head, adversary, len(cell.data.classes), settings.seed, checkpoint, replayable
    )


def make_run(cell: Cell, device: torch.device) -> tuple[RunRecord, bytes]:
    """Its record and weights, not yet stored."""
    settings, data, folder = cell.settings, cell.data, cell.folder
    whole, notes = starting_model(settings, data, download=not settings.weights)
    whole.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    job = training_job(cell, folder.checkpoint_path)
    splits = (*data.training_and_validation(settings.train.validation_fraction), data.test)
    if whole.frozen and not (job.recipe.crop or job.recipe.flip or job.adversary or settings.weights):
        model, (training, validation, test) = head_alone(whole), (_features(cell, whole, s, device) for s in splits)
    else:
        model, (training, validation, test) = whole, (Images.from_split(split, device) for split in splits)

    history: list[Epoch] = []
    chosen_epoch = 0
    if not settings.weights:
        if isinstance(settings.head, Anfis) and settings.head.init == "kmeans":
            cluster_centres(model, training, settings.seed)
        history, chosen_epoch = Trainer(model, training, validation, job).fit()

    on_validation, on_test = assess(model, validation), assess(model, test)
    if settings.weights and not settings.dataset.classes:
        refuse_another_order(data.classes, data.test.labels, on_test.predictions.cpu().numpy())
    warmup, weights = job.adversary.warmup if job.adversary else 0, serialize(whole.state_dict())
    record = RunRecord(
        run=cell.run,
        weights=name_of_weights(weights),
        data=DataRecord(
            classes=data.classes,
            shape=data.shape,
            mean=tuple(whole.normalize.get_buffer("mean").flatten().tolist()),
            std=tuple(whole.normalize.get_buffer("std").flatten().tolist()),
            sizes={"training": len(training), "validation": len(validation), "test": len(test)},
            notes=(*data.notes, *notes),
        ),
        parameters=sum(parameter.numel() for parameter in whole.parameters()),
        history=tuple(history),
        chosen_epoch=chosen_epoch,
        validation_accuracy=on_validation.accuracy,
        validation_rules=on_validation.rules,
        test_accuracy=on_test.accuracy,
        test_rules=on_test.rules,
        warnings=(
            *collapse_warnings(on_validation.predictions, validation.labels),
            *overfitting_warnings(history, warmup),
        ),
        environment=Environment.here(describe_device(device)),
    )
    return record, weights


def _features(cell: Cell, model: Classifier, split: Split, device: torch.device) -> Images:
    backbone = hashlib.sha256(serialize(model.body.state_dict())).hexdigest()
    identity = backbone, cell.data.fingerprint, digest(split.rows.tolist())
    return frozen_features(model, Images.from_split(split, device), identity, cell.settings.data_dir)
