"""Everything that the page of `explain` shows, as plain numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

from adv_anfis.attacks.searches.base import Ball
from adv_anfis.attacks.searches.descent import Descent
from adv_anfis.data.images import Rows
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.target import Target
from adv_anfis.rules.cards import Card, rule_cards
from adv_anfis.rules.under_attack import Decision, Effect, attack, effect
from adv_anfis.support.progress import progress_bar


@dataclass(frozen=True)
class Example:
    # In the test split
    number: int
    label: int
    clean: Decision
    # At the smallest ε that breaks it, or else the largest; none if there was nothing to attack
    attacked: Decision | None = None
    eps: float = 0


@dataclass(frozen=True)
class Explanation:
    example: Example
    effects: list[Effect]
    cards: list[Card]
    descent: Descent
    test_images: int
    training_images: int


def follow(target: Target, image: Images, number: int, balls: Sequence[Ball], descent: Descent) -> Example:
    clean, label = Decision.of(target, image.pixels()), int(image.labels)
    example = Example(number, label, clean)
    for ball in balls if clean.prediction == label else []:
        pixels, broken = attack(target, image, ball, descent)
        example = Example(number, label, clean, Decision.of(target, pixels), ball.eps)
        if broken:
            break
    return example


def explanation(
    target: Target, numbers: Rows, training: Images, balls: Sequence[Ball], descent: Descent, example: Example | None
) -> Explanation:
    """Without an `example` it takes the first image that breaks. `numbers` are those of the target's images."""
    rows = target.clean[0].nonzero()[:, 0]
    correct, effects = target.images.take(rows), []
    with progress_bar("attacking", len(balls), "ε") as bar:
        for ball in balls if len(correct) else []:
            found, examples, broken = effect(target, correct, ball, descent)
            effects.append(found)
            if example is None and broken.any():
                first = broken.nonzero()[:1, 0]
                image, number = correct.take(first), int(numbers[int(rows[first])])
                decisions = (Decision.of(target, pixels) for pixels in (image.pixels(), examples[first]))
                example = Example(number, int(image.labels), next(decisions), next(decisions), ball.eps)
            bar.update()
    if example is None:
        first = target.clean[0].int().argmax()[None]
        example = follow(target, target.images.take(first), int(numbers[int(first)]), balls, descent)
    return Explanation(example, effects, rule_cards(target, training), descent, len(target.images), len(training))
