"""Each attack as a list of searches, which the schedule runs in turn on the images that are left."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from torch import Tensor

from adv_anfis.accelerate.goals import MISCLASSIFY, Goal
from adv_anfis.accelerate.network import Network
from adv_anfis.accelerate.smoothing import Smoothed
from adv_anfis.attacks.base import Ball, Candidates, Search
from adv_anfis.attacks.jitter import Jitter
from adv_anfis.attacks.nearest import BOLD, CAUTIOUS, Nearest
from adv_anfis.attacks.pgd import Pgd
from adv_anfis.attacks.rule_goals import RuleFlip, Steering
from adv_anfis.attacks.square import Square
from adv_anfis.attacks.suites import MOST_TARGETS, Apgd, PluggedIn, Restarted, autoattack
from adv_anfis.config import attacks as config
from adv_anfis.evaluation.target import Judge, Target
from adv_anfis.support.errors import UserError

# As in AutoAttack
LONG_SQUARE = config.SquareSettings(
    kind="square", queries=5000, restarts=1, p_init=0.8, loss="margin", rescale_schedule=False
)
FINE_PGD = Pgd(steps=100, alpha_divisor=20)
RANDOM_DRAWS = 16
RESTARTS = 8


@dataclass(frozen=True)
class Stage:
    search: Search
    # Alters the search copy before the search gets it
    view: Callable[[Network], Network] = lambda network: network
    # Whether it may search in half precision
    half: bool = True
    # Whether a sample of its survivors is searched again in float32
    audited: bool = False
    # Take the images nearest to breaking first, and stop at a slice in which none breaks
    triaged: bool = False
    # Take only the images that earlier stages almost broke
    near_misses: bool = False
    # Of the logical batch
    batch_scale: float = 0.5


@dataclass(frozen=True)
class Attack:
    stages: list[Stage]
    judge: Judge
    goal: Goal = MISCLASSIFY
    findings: tuple[str, ...] = ()


def smoothed(network: Network, keep_values: bool = True) -> Network:
    return network.altered(body=Smoothed(network.body, keep_values), head=Smoothed(network.head, keep_values))


def _averaged(draws: int) -> Callable[[Network], Network]:
    return lambda network: network.altered(draws=draws) if network.is_random else network


def _masks(target: Target) -> set[str]:
    body, head = (Smoothed(part, True) for part in (target.copies.exact.body, target.copies.exact.head))
    probing = target.copies.exact.altered(body=body, head=head)
    target.chunks.retrying(lambda: probing.gradient(MISCLASSIFY, target.copies.images, target.copies.labels))
    return body.found | head.found


def _strong(target: Target) -> list[Stage]:
    """Cheapest first."""
    targeted: list[Search] = [Apgd(rank) for rank in range(1, 1 + min(MOST_TARGETS, target.classes - 1))]
    masks, plain = _masks(target), _averaged(RANDOM_DRAWS)
    # Behind a hard mask, margins say little about which images are near breaking.
    triaged = "hard" not in masks
    stages = [Stage(Pgd(20, 4), _averaged(RANDOM_DRAWS // 4), audited=not target.is_random)]
    if masks:
        stages += [Stage(search, lambda n: smoothed(plain(n)), triaged=triaged) for search in [FINE_PGD, *targeted[:3]]]
    if "hard" in masks:
        searches: list[Search] = [replace(FINE_PGD, exhaustive=True), *targeted[:3]]
        stages += [Stage(search, lambda n: smoothed(plain(n), keep_values=False)) for search in searches]
    stages += [Stage(FINE_PGD if target.is_random else Apgd(), plain), Stage(targeted[0], plain)]
    if target.has_rules and not target.is_random:
        # Among the rules' local optima, a radius that grows and shrinks finds examples that no search at ε does.
        stages += [Stage(Nearest(manner), half=False, triaged=True, batch_scale=0.25) for manner in (CAUTIOUS, BOLD)]
    stages += [Stage(search, plain, triaged=True) for search in targeted[1:]]
    if target.has_rules:
        stages.append(Stage(replace(FINE_PGD, goal=Steering()), plain, triaged=True))
    if target.is_random:
        # Noise would drown the small differences in margin that the remaining stages go by.
        return stages
    # Whether an image at the very edge breaks is a matter of luck with the random start.
    retries = (Restarted(search, RESTARTS) for search in [Apgd(), *targeted[:2]])
    stages += [Stage(search, near_misses=True, batch_scale=0.5 / RESTARTS) for search in retries]
    return [*stages, Stage(Square(LONG_SQUARE), triaged=triaged, batch_scale=1)]


def _pgd(settings: config.PgdSettings | config.GradientSteps, goal: Goal = MISCLASSIFY) -> Pgd:
    assert settings.steps is not None
    return Pgd(settings.steps, settings.alpha_divisor, getattr(settings, "random_start", True), goal)


@dataclass(frozen=True)
class _Transferred:
    pgd: Pgd
    source: Target

    def __call__(self, network: Network, images: Tensor, labels: Tensor, ball: Ball, seed: int) -> Candidates:
        source = self.source
        return source.chunks.retrying(lambda: self.pgd(source.copies.fast, images, labels, ball, seed))


def build_attack(
    settings: config.AttackSettings, target: Target, norm: config.Norm, source: Target | None = None
) -> Attack:
    if settings.needs_rules and not target.has_rules:
        raise UserError("This attack aims at fuzzy rules, and the model has none.")
    judge = target.judge
    match settings:
        case config.OwnAttack():
            return Attack([Stage(PluggedIn(settings), half=False, batch_scale=0.25)], judge)
        case config.SquareSettings():
            return Attack([Stage(Square(settings), batch_scale=1)], judge)
        case config.SuiteSettings(kind="strong"):
            return Attack(_strong(target), judge)
        case config.SuiteSettings():
            height, width = target.images.store.shape[2:]
            own_square = [Stage(Square(LONG_SQUARE))] * (norm == "L2" and height != width)
            return Attack([Stage(autoattack, half=False), *own_square], judge)
        case config.TransferSettings():
            if source is None:
                raise UserError("attack=transfer takes its sources from a results folder; use the command line.")
            transferred = _Transferred(replace(_pgd(settings), last_iterate=True), source)
            return Attack([Stage(transferred, half=False)], judge)
    assert not isinstance(settings, config.SuiteSettings)
    attack = _gradient_attack(settings, target)
    is_short = _pgd(settings).steps < settings.alpha_divisor
    return replace(attack, findings=("short_budget",) * is_short)


def _gradient_attack(settings: config.PgdSettings | config.GradientSteps, target: Target) -> Attack:
    judge = target.judge
    match settings:
        case config.RuleAttackSettings(kind="softened"):
            return Attack([Stage(_pgd(settings), smoothed)], judge)
        case config.RuleAttackSettings():
            return Attack([Stage(_pgd(settings, Steering()))], judge)
        case config.RuleFlipSettings():
            goal = RuleFlip()
            return Attack([Stage(_pgd(settings, goal), half=False)], judge, goal)
        case config.EotSettings():
            return Attack([Stage(_pgd(settings), _averaged(settings.samples))], judge)
        case config.TransformsSettings():
            jitter, draws = Jitter(settings), settings.samples

            def view(network: Network) -> Network:
                return network.behind(jitter, is_random=True).altered(draws=draws)

            judge = Judge(view(target.copies.original), target.seed)
            return Attack([Stage(replace(_pgd(settings), exhaustive=True), view)], judge)
    return Attack([Stage(_pgd(settings), audited=True)], judge)
