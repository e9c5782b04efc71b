"""A model before its first training step."""

import copy
from pathlib import Path

import numpy as np
import torch
from scipy.cluster.vq import kmeans2
from torch import nn

from adv_anfis.accelerate.chunks import Chunks
from adv_anfis.data.cache import write_rows
from adv_anfis.data.tensors import Images
from adv_anfis.models.classifier import Classifier
from adv_anfis.models.fuzzy import FuzzyHead
from adv_anfis.models.scopes import seeded
from adv_anfis.support.files import locked
from adv_anfis.support.hashing import digest
from adv_anfis.support.progress import progress_bar

CLUSTERED_IMAGES, CLUSTERING_BATCH = 2048, 64


@torch.no_grad()
def cluster_centres(model: Classifier, training: Images, seed: int) -> None:
    """Put the rules' centres on k-means clusters of the features as the first training step will see them."""
    assert isinstance(model.head, FuzzyHead)
    premises = model.head.premises
    scratch, normalize = copy.deepcopy(model).train(), copy.deepcopy(premises.normalize).train()
    with seeded(seed, "kmeans"):
        count = min(CLUSTERED_IMAGES, len(training))
        sample = training.take(torch.randperm(len(training))[: max(min(count, CLUSTERING_BATCH), count // 2 * 2)])
        inputs = normalize(torch.cat([scratch.features(part.pixels()) for part in sample.batches(CLUSTERING_BATCH)]))
        points = inputs.cpu().numpy()
        # The jitter keeps centres apart when there are fewer images than rules.
        starts = points[np.arange(model.head.rules) % len(points)] + np.random.normal(0, 1e-3, premises.centres.shape)
        centres, _ = kmeans2(points, starts.astype(points.dtype), minit="matrix")
    premises.centres.copy_(torch.from_numpy(centres))


def head_alone(model: Classifier) -> Classifier:
    """The same head, taking features where the model takes pixels."""
    return Classifier(nn.Identity(), nn.Identity(), model.head)


@torch.no_grad()
def frozen_features(model: Classifier, images: Images, identity: object, data_dir: Path) -> Images:
    """A frozen backbone's features, computed once for all heads and seeds."""
    path = data_dir / "features" / f"{digest(identity)[:16]}.npy"
    with locked(path.parent, path.stem):
        if not path.exists():
            chunks = Chunks.for_model(model, images.take(torch.arange(1)).pixels())
            chunks.retrying(lambda: _write_features(path, model, images, chunks.size))
    return Images.of(torch.from_numpy(np.load(path, mmap_mode="c")), images.labels, images.device)


def _write_features(path: Path, model: Classifier, images: Images, size: int) -> None:
    batches = images.batches(size)
    with progress_bar("features", len(batches), "batch") as bar:
        bar.iterable = batches
        write_rows(path, len(images), (model.features(batch.pixels()).cpu().numpy() for batch in bar))
