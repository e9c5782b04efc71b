"""Telling a run that went wrong from one that merely did poorly."""

import math
from collections.abc import Sequence

from torch import Tensor

from adv_anfis.results.records import Epoch
from adv_anfis.support.errors import UserError

# Ten times the loss of guessing is no longer slow learning.
DIVERGED = 10
CONSTANT_SHARE = 0.98


def check_loss(loss: float, epoch: int, limit: float = math.inf) -> None:
    if not loss < limit:
        raise UserError(f"Training diverged in epoch {epoch}: the loss is {loss:.3g}. Lower train.learning_rate.")


def loss_limit(classes: int) -> float:
    return DIVERGED * max(2, math.log(classes))


def collapse_warnings(predictions: Tensor, labels: Tensor) -> list[str]:
    def largest_share(classes: Tensor) -> float:
        return int(classes.unique(return_counts=True)[1].max()) / len(classes)

    if largest_share(predictions) > max(CONSTANT_SHARE, (1 + largest_share(labels)) / 2):
        return ["The model has collapsed to a constant classifier; its robustness means nothing."]
    return []


def overfitting_warnings(history: Sequence[Epoch], warmup: float) -> list[str]:
    """Catastrophic overfitting: the model withstands its training attack while a proper one breaks it."""
    for number, epoch in enumerate(history, 1):
        # In the warm-up, the training attack is weaker on purpose.
        is_warm = number - 1 >= warmup * len(history)
        if is_warm and epoch.robust_accuracy is not None and epoch.accuracy - epoch.robust_accuracy > 0.5:
            return [
                f"Catastrophic overfitting in epoch {number}: {epoch.accuracy:.0%} under the training attack, but "
                f"{epoch.robust_accuracy:.0%} under PGD on validation images. Raise train.adversary.steps."
            ]
    return []
