"""The `normalized` protocol: torchattacks gets normalised images, clamps them to [0, 1], and is scored as it comes.

This reproduces the paper's tables. It does not measure robustness: the clamp alone destroys much of each image.
"""

from dataclasses import replace

import torch
from torch import nn

from adv_anfis.attacks.base import Attack
from adv_anfis.attacks.searches.base import Ball
from adv_anfis.config.norms import Norm
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.target import Target, batch_size
from adv_anfis.models.classifier import Classifier
from adv_anfis.results.outcomes import Outcome
from adv_anfis.support.progress import progress_bar


def without_normalization(model: nn.Module, images: Images) -> tuple[nn.Module, Images]:
    """The model without its first layer, and the images with it."""
    assert isinstance(model, Classifier)
    return Classifier(nn.Identity(), model.backbone, model.head).eval(), replace(images, preprocess=model.normalize)


def clamp_accuracy(target: Target) -> float:
    judge, batches = target.judge(), target.images.batches(batch_size(target.images))
    correct = sum(int(judge.score(part.pixels().clamp(0, 1), part.labels)[0].sum()) for part in batches)
    return correct / len(target.images)


def run_normalized(target: Target, attack: Attack, start: Outcome, norm: Norm) -> Outcome:
    (stage, changes_all), judge, images = attack.as_in_paper(), target.judge(), target.images
    rows = (target.clean[0] | changes_all).nonzero()[:, 0]
    survived = torch.zeros(len(start.eps), len(images), dtype=torch.bool, device=images.device)
    with progress_bar(start.attack, len(start.eps) * len(rows), "image") as bar:
        for step, eps in enumerate(start.eps):
            for number, batch in enumerate(rows.split(batch_size(images, stage.batch_scale)) if len(rows) else []):
                stream = "normalized", eps, (attack.stream, number)
                found = judge.propose(stage.search, target.copies.fast, batch, Ball(norm, eps), *stream)
                survived[step, batch] = judge.score(found.images, images.labels[batch])[0]
                bar.update(len(batch))
    return replace(start, survived=survived.cpu().numpy())
