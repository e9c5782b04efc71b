"""What happened to each test image. Every table derives from here."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from adv_anfis.config.attacks import Traits
from adv_anfis.results.metrics import measured

Flags = NDArray[np.bool_]

# Marks a `worst` that must not be compared with a complete one
PARTIAL = "partial"
# What a validity check can find, in the words that users see.
FINDINGS = {
    PARTIAL: "the closing search has not run",
    "short_budget": "the attack could not reach its budget: steps × α < ε",
    "zero_gradient": "the input gradient is zero",
    "non_finite_gradient": "the input gradient is not finite",
    "non_finite_logits": "the logits are not finite; such answers count as wrong",
    "still_improving": "it was still improving at its last step",
    "beaten_by_noise": "random noise breaks images that it did not",
    "beaten_by_apgd": "the larger steps of APGD break images that it did not",
    "beaten_by_square": "Square beats it",
    "beaten_by_transfer": "a transferred attack beats it",
    "unbounded_survivors": "images survive PGD at an unbounded ε",
    "unchanged": "it returned every image unchanged",
    "outside_ball": "its examples leave the ball and were cut back, as for an attack of another norm or ε",
    "no_gradient": "the model gives no gradient, and a search without one may leave too many images",
    "randomized": "the outputs are random; images are judged by majority vote",
    "probabilities": "the outputs are probabilities, not logits",
}
# These are about the model, and cast no doubt on the attack.
NOTES = {"no_gradient", "randomized", "non_finite_logits"}
NORMALIZED_WARNING = (
    "protocol=normalized reproduces the paper's numbers and is not an L∞ robustness measurement: "
    "the attacks clamp normalised images to [0, 1], which alone costs accuracy."
)


@dataclass(frozen=True)
class Outcome:
    """One attack over its sorted ε list."""

    attack: str
    traits: Traits
    eps: tuple[float, ...]
    # The numbers of the attacked images in their data set, sorted
    rows: NDArray[np.int64]
    labels: NDArray[np.int64]
    clean: Flags
    # (ε, image): still classified correctly
    survived: Flags
    # For each ε, keys of FINDINGS
    findings: tuple[tuple[str, ...], ...]
    # The smallest distance at which the judge saw each image broken meanwhile, by the attack or by a check on it
    radius: NDArray[np.float64] | None = None
    # Rows, clean and adversarial images, and their ε and predicted labels, where they were asked for
    examples: dict[str, NDArray[np.generic]] = field(default_factory=dict)

    @property
    def can_be_masked(self) -> bool:
        """Whether a masked gradient would make this outcome too good."""
        return self.traits.uses_gradients and self.traits.role != "other" and not self.traits.closes

    def is_defined(self, step: int) -> bool:
        """An attack that got no usable gradient says nothing about the images that survived it."""
        return "non_finite_gradient" not in self.findings[step]

    def with_findings(self, extra: Sequence[Sequence[str]]) -> Outcome:
        joined = (tuple(dict.fromkeys([*old, *new])) for old, new in zip(self.findings, extra, strict=True))
        return replace(self, findings=tuple(joined))

    def smallest_breaking_eps(self) -> NDArray[np.float64]:
        on_grid: NDArray[np.float64] = np.where(self.survived, np.inf, np.array(self.eps)[:, None]).min(
            0, initial=np.inf
        )
        return on_grid if self.radius is None else np.minimum(on_grid, self.radius)

    def metrics(self, step: int) -> dict[str, float]:
        return measured("attack", self, step)

    @property
    def is_imbalanced(self) -> bool:
        counts = np.unique(self.labels, return_counts=True)[1]
        return bool(counts.max() > 1.5 * counts.min() + 1)

    def balanced_metrics(self, step: int, classes: Sequence[str]) -> dict[str, object]:
        """Each class counts equally."""
        clean, attacked = per_class(self.labels, self.clean), per_class(self.labels, self.survived[step])
        weakest = min(attacked, key=lambda label: (attacked[label], clean[label]))
        defined = self.is_defined(step)
        return {
            "balanced_clean_accuracy": float(np.mean(list(clean.values()))),
            "balanced_adversarial_accuracy": float(np.mean(list(attacked.values()))) if defined else np.nan,
            "weakest_class": classes[weakest] if defined else None,
            "weakest_class_accuracy": attacked[weakest] if defined else np.nan,
        }

    def summary(self) -> list[dict[str, object]]:
        return [
            {
                "attack": self.attack,
                "eps": eps,
                "images": len(self.clean),
                **self.metrics(step),
                "verdict": verdict(self.findings[step]),
            }
            for step, eps in enumerate(self.eps)
        ]


def verdict(findings: Sequence[str]) -> str:
    if not findings:
        return "ok"
    level = "undefined" if "non_finite_gradient" in findings else "unreliable"
    if set(findings) <= NOTES:
        level = "note"
    if PARTIAL in findings:
        level = PARTIAL
    return f"{level}: {'; '.join(FINDINGS[finding] for finding in findings)}"


def per_class(labels: NDArray[np.int64], correct: Flags) -> dict[int, float]:
    counts, hits = np.bincount(labels), np.bincount(labels, correct)
    return {int(label): float(hits[label] / counts[label]) for label in np.flatnonzero(counts)}


def format_eps(eps: float) -> str:
    """8/255 where that is what it is."""
    levels = eps * 255
    is_fraction = abs(levels - round(levels)) < 1e-6 and abs(eps * 1000 - round(eps * 1000)) > 1e-6
    return f"{round(levels)}/255" if is_fraction else f"{eps:.4g}"
