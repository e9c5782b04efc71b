"""What one training step minimises."""

from contextlib import AbstractContextManager, ExitStack

import torch
import torch.nn.functional as F
import torchattacks
from torch import Tensor, nn

from adv_anfis.accelerate.devices import fast_dtype
from adv_anfis.accelerate.small_maps import SmallMapsAsProducts
from adv_anfis.config.parts import Head
from adv_anfis.config.training import AdversarySettings, OwnLoss, TrainSettings
from adv_anfis.models.classifier import Classifier
from adv_anfis.models.fuzzy import FuzzyHead
from adv_anfis.models.heads.anfis import Anfis
from adv_anfis.models.regularizers import divergence
from adv_anfis.models.scopes import evaluating
from adv_anfis.support.errors import UserError


def fast_arithmetic(device: torch.device, mixed_precision: bool) -> list[AbstractContextManager[object]]:
    """The device's ways to trade the last digits for speed."""
    ways: list[AbstractContextManager[object]] = []
    if mixed_precision and fast_dtype(device) == torch.bfloat16:
        ways.append(torch.autocast(device.type, torch.bfloat16, cache_enabled=False))
    if device.type == "cpu":
        ways.append(SmallMapsAsProducts())
    return ways


class MixedPrecision(nn.Module):
    """The backbone under `arithmetic`, the head in float32: its expanded distances cancel in half precision."""

    def __init__(self, model: Classifier, *arithmetic: AbstractContextManager[object]) -> None:
        super().__init__()
        self.model, self.arithmetic = model, arithmetic

    def features(self, pixels: Tensor) -> Tensor:
        with ExitStack() as stack:
            for way in self.arithmetic:
                stack.enter_context(way)
            return self.model.features(pixels).float()

    def logits_and_firing(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        features, head = self.features(pixels), self.model.head
        if not isinstance(head, FuzzyHead):
            return head(features), features.new_zeros(len(features), 1)
        log_firing = head.premises(features)
        return head.combine(log_firing, head.consequents(features)), log_firing

    def forward(self, pixels: Tensor) -> Tensor:
        return self.logits_and_firing(pixels)[0]


class _ForOwnLoss(MixedPrecision):
    """The model that the user's loss gets. It keeps the pass that the head's penalties are about."""

    kept: tuple[Tensor, Tensor] | None = None
    is_attack = False

    def forward(self, pixels: Tensor) -> Tensor:
        logits, log_firing = self.logits_and_firing(pixels)
        # The first that is not an attack's, unless there is no other
        is_attack = pixels.requires_grad or not self.training
        if logits.requires_grad and (self.kept is None or (self.is_attack and not is_attack)):
            self.kept, self.is_attack = (logits, log_firing), is_attack
        return logits


def _own_loss(settings: OwnLoss, network: MixedPrecision, pixels: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
    """With logits and log firing."""
    model = _ForOwnLoss(network.model, *network.arithmetic)
    loss = settings.locate()(model, pixels, labels, **settings.arguments)
    if not (isinstance(loss, Tensor) and loss.ndim == 0 and loss.requires_grad and model.kept):
        raise UserError(f"{settings.target} should call model(images), and return one number that depends on it.")
    return loss, *model.kept


def perturb(model: nn.Module, pixels: Tensor, labels: Tensor, eps: float, steps: int, trades: bool = False) -> Tensor:
    alpha = eps * min(1.25, 2.5 / steps)  # one step of 1.25 ε from a random start is the fast recipe
    attack = (torchattacks.TPGD if trades else torchattacks.PGD)(model, eps=eps, alpha=alpha, steps=steps)
    # torchattacks leaves the model in eval mode if it is cut short, as by a failed capture.
    with evaluating(model):
        adversarial: Tensor = attack(pixels, labels)
    return adversarial


def training_loss(
    network: MixedPrecision,
    pixels: Tensor,
    labels: Tensor,
    recipe: TrainSettings,
    head: Head,
    adversary: AdversarySettings | None,
) -> tuple[Tensor, Tensor]:
    """The loss, and the logits that its cross-entropy was taken on."""
    agreement = head.agreement if isinstance(head, Anfis) else 0.0
    if adversary is not None:
        attacked = perturb(network, pixels, labels, adversary.eps, adversary.steps, recipe.loss == "trades")
        pixels, counterpart = (attacked, pixels) if recipe.loss == "adversarial" else (pixels, attacked)
    if isinstance(recipe.loss, OwnLoss):
        loss, logits, log_firing = _own_loss(recipe.loss, network, pixels, labels)
    else:
        logits, log_firing = network.logits_and_firing(pixels)
        loss = F.cross_entropy(logits, labels)
    terms = [loss]
    if adversary is not None and (adversary.beta or agreement):
        other_logits, other_firing = network.logits_and_firing(counterpart)
        terms.append((adversary.beta or 0) * divergence(logits, other_logits))
        terms.append(agreement * divergence(log_firing, other_firing))
    terms += head.penalties(network.model.head, log_firing)
    return torch.stack(terms).sum(), logits
