"""pyautoattack's attacks."""

import logging
from dataclasses import dataclass

import torch
from pyautoattack import AutoAttack
from pyautoattack.autopgd_base import APGDAttack
from torch import Tensor, nn

from adv_anfis.accelerate.goals import MISCLASSIFY
from adv_anfis.accelerate.network import Network
from adv_anfis.attacks.searches.base import Ball, Candidates
from adv_anfis.config.norms import Norm

# The DLR loss looks at the four largest logits.
FEWEST_CLASSES = 4
MOST_TARGETS = 9
QUIET = logging.getLogger("adv_anfis.autoattack")
QUIET.disabled = True


class _WithSpareClasses(nn.Module):
    """Adds classes that never win, for a model with too few."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.network(images)
        spare = (logits.detach().amin(1, keepdim=True) - 1).expand(-1, max(0, FEWEST_CLASSES - logits.shape[1]))
        return torch.cat([logits, spare], 1)


def lacks_square(norm: Norm, images: Tensor) -> bool:
    """The suite's own Square fails on oblong images under L2."""
    return not norm.is_per_pixel and images.shape[2] != images.shape[3]


def autoattack(network: Network, images: Tensor, labels: Tensor, ball: Ball, seed: int) -> Candidates:
    version = "rand" if network.is_random else "standard"
    model = _WithSpareClasses(network)
    suite = AutoAttack(model, eps=ball.eps, norm=ball.norm.name, seed=seed, version=version, device=images.device)
    suite.logger = suite.apgd.logger = suite.apgd_targeted.logger = QUIET
    targets = min(MOST_TARGETS, network(images[:1]).shape[1] - 1)
    suite.apgd_targeted.n_target_classes = suite.fab.n_target_classes = targets
    if lacks_square(ball.norm, images) and not network.is_random:
        suite.attacks_to_run.remove("square")
    return Candidates(suite.run_standard_evaluation(images, labels, batch_size=len(images))[0])


@dataclass(frozen=True)
class AutoSteps:
    """One run on cross-entropy."""

    steps: int

    def __call__(self, network: Network, images: Tensor, labels: Tensor, ball: Ball, seed: int) -> Candidates:
        attack = APGDAttack(network, self.steps, norm=ball.norm.name, eps=ball.eps, device=images.device, logger=QUIET)
        attack.init_hyperparam(images)
        highest_loss, _, _, last_adversarial = attack.attack_single_run(images, labels)
        both = highest_loss.detach(), last_adversarial.detach()
        first, second = (network.score(MISCLASSIFY, each, labels)[1] for each in both)
        claimed = torch.minimum(first, second) < -network.slack
        return Candidates(torch.where((first <= second).view(-1, 1, 1, 1), *both), claimed)
