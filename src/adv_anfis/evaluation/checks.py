"""Signs that PGD failed for another reason than the model's robustness."""

import torch
from torch import Tensor

from adv_anfis.accelerate.goals import MISCLASSIFY
from adv_anfis.accelerate.network import Network
from adv_anfis.attacks.base import Ball, Search, distance
from adv_anfis.attacks.pgd import Pgd
from adv_anfis.attacks.suites import Apgd
from adv_anfis.config.attacks import Norm
from adv_anfis.evaluation.target import Target
from adv_anfis.models.scopes import seeded

NOISE_IMAGES, NOISE_DRAWS = 128, 2
UNBOUNDED_IMAGES = 8
# A second opinion is asked on one image in 16, within these bounds.
FEWEST_OPINIONS, MOST_OPINIONS, OPINION_STEPS = 8, 128, 25
# A symptom becomes a finding above this share of all images, and above this many.
THRESHOLDS = {"non_finite_gradient": (0.0, 0), "zero_gradient": (0.01, 0), "still_improving": (0.02, 2)}


def gradient_faults(symptoms: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: flags for name, flags in symptoms.items() if name in ("non_finite_gradient", "zero_gradient")}


def symptom_findings(symptoms: dict[str, Tensor], standing: Tensor) -> list[str]:
    return [
        name
        for name, (share, count) in THRESHOLDS.items()
        if name in symptoms and int((symptoms[name] & standing).sum()) > max(count, share * len(standing))
    ]


def _survivors(target: Target, standing: Tensor, count: int) -> tuple[Tensor, Tensor]:
    rows = standing.nonzero()[:, 0]
    sample = target.images.take(rows[:: max(1, len(rows) // count)][:count])
    return sample.pixels(), sample.labels


def noise_findings(target: Target, standing: Tensor, ball: Ball) -> list[str]:
    if not standing.any() or not ball.eps or target.is_random:
        return []
    pixels, labels = _survivors(target, standing, NOISE_IMAGES)
    broken = torch.zeros_like(labels, dtype=torch.bool)
    with seeded(target.seed, "noise", ball.eps):
        for _ in range(NOISE_DRAWS):
            noise = torch.randn_like(pixels).sign()
            noise *= ball.eps / distance(noise, ball.norm).view(-1, 1, 1, 1)
            broken |= target.judge(pixels + noise, pixels, labels, ball, MISCLASSIFY).broken
    return ["beaten_by_noise"] * bool(broken.sum() > max(1, 0.01 * len(broken)))


def _broken_by(search: Search, network: Network, target: Target, standing: Tensor, count: int, ball: Ball) -> Tensor:
    pixels, labels = _survivors(target, standing, count)

    def attempt() -> Tensor:
        with seeded(target.seed, "check", ball.eps) as seed:
            return search(network, pixels, labels, ball, seed).images

    return target.judge(target.chunks.retrying(attempt), pixels, labels, ball, MISCLASSIFY).broken


def second_opinion_findings(target: Target, standing: Tensor, ball: Ball) -> list[str]:
    """Small steps can settle under the nearest rule while another, further off, gives way."""
    accuracy = float(standing.float().mean())
    if accuracy <= 0.02 or not ball.eps or target.is_random:
        return []
    count = min(MOST_OPINIONS, max(FEWEST_OPINIONS, len(standing) // 16))
    broken = _broken_by(Apgd(steps=OPINION_STEPS), target.copies.fast, target, standing, count, ball)
    return ["beaten_by_apgd"] * bool(broken.sum() > 1 and accuracy * broken.float().mean() > 0.05)


def unbounded_findings(target: Target, standing: Tensor, norm: Norm) -> list[str]:
    """Free to change every pixel at will, a working PGD breaks every image."""
    if not standing.any():
        return []
    ball = Ball(norm, 1.0 if norm == "Linf" else target.images.store[0].numel() ** 0.5)
    # Without a random start, which would break most images by itself and hide a useless gradient
    search = Pgd(steps=50, alpha_divisor=20, random_start=False)
    broken = _broken_by(search, target.copies.exact, target, standing, UNBOUNDED_IMAGES, ball)
    return ["unbounded_survivors"] * bool((~broken).float().mean() > 0.25)
