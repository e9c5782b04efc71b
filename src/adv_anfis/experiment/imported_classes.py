"""A checkpoint does not say which output is which class, but the model's answers do."""

import json
from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

from adv_anfis.config.settings import Settings
from adv_anfis.data.images import ImageSet, Rows, draw
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.rule_use import assess
from adv_anfis.experiment.start_model import starting_model
from adv_anfis.support.errors import UserError

COMPARED_IMAGES = 256
# Another order is the model's own if it gains this share of balanced accuracy, on at least this many images.
CLEAR_GAIN, FEWEST_GAINED = 0.1, 8


def in_fitting_order(settings: Settings, data: ImageSet) -> ImageSet:
    """Ours (2 before 10, ant before Zebra) or that of torchvision's ImageFolder (10 before 2, Zebra before ant)."""
    sample = data.train.take(draw(data.train.labels, COMPARED_IMAGES))
    answers = assess(starting_model(settings, data)[0], Images.from_split(sample, torch.device("cpu"))).predictions
    names = np.array(data.classes)

    def correct(order: Sequence[str]) -> int:
        return int((np.array(order)[answers.numpy()] == names[sample.labels]).sum())

    order = max(list(data.classes), sorted(data.classes), key=correct)
    shown = ", ".join(order[:12]) + ", …" * (len(order) > 12)
    note = f"The model's outputs are taken for {shown}, which fits its answers; dataset.classes sets the order."
    return data.numbered_as(order).noting(note)


def refuse_another_order(classes: Sequence[str], labels: Rows, answers: Rows) -> None:
    """The best order is found on half of the images and tried on the others, so that chance does not raise it."""
    weights = 1 / np.bincount(labels)[labels] / len(np.unique(labels))
    halves = np.argsort(np.argsort(labels, kind="stable")) % 2 == 0

    def best_order(rows: np.ndarray) -> Rows:
        # The diagonal's head start keeps classes without evidence in their place.
        confusion = 1e-9 * np.eye(len(classes))
        np.add.at(confusion, (answers[rows], labels[rows]), weights[rows])
        return np.asarray(linear_sum_assignment(confusion, maximize=True)[1])

    reordered = np.where(halves, best_order(~halves)[answers], best_order(halves)[answers]) == labels
    gains = reordered.astype(int) - (answers == labels)
    if (
        gains @ weights >= CLEAR_GAIN
        and gains.sum() >= FEWEST_GAINED
        and reordered @ weights > 0.5 + 0.4 / len(classes)
    ):
        order = json.dumps([classes[label] for label in best_order(halves | True)], ensure_ascii=False)
        raise UserError(
            f"The model is right on {(answers == labels).mean():.0%} of the images, but on {reordered.mean():.0%} if "
            f"its outputs are in another order. Give its order, probably 'dataset.classes={order}'."
        )
