"""Signs that an attack failed for another reason than the model's robustness."""

import torch
from torch import Tensor

from adv_anfis.accelerate.copies import Copies
from adv_anfis.accelerate.network import Network
from adv_anfis.attacks.searches.base import Ball, Candidates, Search
from adv_anfis.attacks.searches.descent import Descent
from adv_anfis.attacks.searches.suites import AutoSteps
from adv_anfis.config.norms import Norm
from adv_anfis.evaluation.judge import Judge

NOISE_IMAGES, NOISE_DRAWS = 128, 2
UNBOUNDED_IMAGES = 8
# A second opinion is asked on one image in 16, within these bounds.
FEWEST_OPINIONS, MOST_OPINIONS, OPINION_STEPS = 8, 128, 25
# A symptom becomes a finding above this share of all images, and above this many.
THRESHOLDS = {
    "non_finite_gradient": (0.0, 0),
    "zero_gradient": (0.01, 0),
    "still_improving": (0.02, 2),
    "outside_ball": (0.01, 0),
}


def gradient_faults(symptoms: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: flags for name, flags in symptoms.items() if name in ("non_finite_gradient", "zero_gradient")}


def symptom_findings(symptoms: dict[str, Tensor], attacked: Tensor, standing: Tensor) -> list[str]:
    found = [
        name
        for name, (share, count) in THRESHOLDS.items()
        if name in symptoms and int((symptoms[name] & standing).sum()) > max(count, share * len(standing))
    ]
    return found + ["unchanged"] * ("unchanged" in symptoms and bool(symptoms["unchanged"][attacked].all()))


def _noise(network: Network, images: Tensor, labels: Tensor, ball: Ball, seed: int) -> Candidates:
    return Candidates(images + ball.eps * ball.norm.steepest(torch.randn_like(images).sign()))


class Checks:
    """Searches on a sample of an attack's survivors. What they break, the judge keeps."""

    def __init__(self, judge: Judge, copies: Copies) -> None:
        self.judge, self.copies = judge, copies

    def _broken(self, search: Search, network: Network, standing: Tensor, count: int, ball: Ball, *key: int) -> Tensor:
        rows = standing.nonzero()[:, 0]
        sample = rows[:: max(1, len(rows) // count)][:count]
        return self.judge.attempt(search, network, sample, ball, "check", ball.eps, *key).broken

    def noise(self, standing: Tensor, ball: Ball) -> list[str]:
        if not standing.any() or self.copies.original.is_random:
            return []
        draws = [
            self._broken(_noise, self.copies.original, standing, NOISE_IMAGES, ball, n) for n in range(NOISE_DRAWS)
        ]
        broken = torch.stack(draws).any(0)
        return ["beaten_by_noise"] * bool(broken.sum() > max(1, 0.01 * len(broken)))

    def second_opinion(self, standing: Tensor, ball: Ball) -> list[str]:
        """Small steps can settle under the nearest rule while another, further off, gives way."""
        accuracy = float(standing.float().mean())
        if accuracy <= 0.02 or self.copies.original.is_random:
            return []
        count = min(MOST_OPINIONS, max(FEWEST_OPINIONS, len(standing) // 16))
        broken = self._broken(AutoSteps(steps=OPINION_STEPS), self.copies.fast, standing, count, ball)
        return ["beaten_by_apgd"] * bool(broken.sum() > 1 and accuracy * broken.float().mean() > 0.05)

    def unbounded(self, standing: Tensor, norm: Norm) -> list[str]:
        """Free to change every pixel at will, a working gradient breaks every image."""
        if not standing.any():
            return []
        ball = Ball(norm, norm.widest(self.copies.images[0].numel()))
        # Without a random start, which would break most images by itself and hide a useless gradient
        search = Descent(steps=50, alpha_divisor=20, random_start=False)
        broken = self._broken(search, self.copies.exact, standing, UNBOUNDED_IMAGES, ball)
        return ["unbounded_survivors"] * bool((~broken).float().mean() > 0.25)
