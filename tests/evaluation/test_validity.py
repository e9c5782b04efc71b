"""Falsely robust models: each check must see its fault, and `worst` must be right all the same."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import Through, exact_radii, exactly_robust, linear_problem, made_up_outcome, survived
from pyautoattack.fab_pt import FABAttack_PT
from torch import nn

import adv_anfis
from adv_anfis.config.attacks import declared_traits
from adv_anfis.models.fuzzy import FuzzyHead
from adv_anfis.models.premises import Premises
from adv_anfis.results.evidence import Evidence

PAPER = {"pgd": {}, "square": {"queries": 300}}


def rounded(images):
    return (15 * images).round() / 15


def noisy(images):
    return images + 0.05 * torch.randn_like(images)


def findings(model, images, labels, attacks="pgd", eps=0.05):
    return set(adv_anfis.evaluate(model, images, labels, attacks, eps, escalate=False).outcomes["pgd"].findings[0])


@pytest.mark.parametrize("classes", [2, 10])
def test_a_sound_model_raises_nothing(classes):
    result = adv_anfis.evaluate(*linear_problem(classes), PAPER, [0.01, 0.05, 0.1])
    assert set(result.summary()["verdict"]) == {"ok"}


@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        ({"before": rounded}, {"zero_gradient", "beaten_by_square", "beaten_by_noise", "unbounded_survivors"}),
        ({"before": torch.Tensor.detach}, {"zero_gradient"}),
        ({"before": lambda x: x + 0 * (x - x.detach()).sqrt()}, {"non_finite_gradient"}),
        ({"before": lambda x: 2 * x.detach() - x}, {"beaten_by_square", "beaten_by_noise", "unbounded_survivors"}),
        ({"before": noisy}, {"randomized"}),
        ({"after": lambda logits: logits.softmax(1)}, {"probabilities"}),
    ],
)
def test_each_fault_is_found(mask, expected):
    model, images, labels = linear_problem(10)
    assert findings(Through(model, **mask), images, labels, PAPER, 0.1) >= expected


def test_a_short_or_unfinished_pgd_says_so():
    problem = linear_problem(2, count=200)
    summary = adv_anfis.evaluate(*problem, {"pgd": {"steps": 10}}, 0.1).summary()
    assert "could not reach its budget" in summary["verdict"][0]
    assert findings(*problem, {"pgd": {"steps": 35}}, 0.1) == {"still_improving", "beaten_by_apgd"}


def test_a_local_optimum_that_large_steps_leave_is_found():
    class Rippled(nn.Module):
        """Its margin falls toward the ball's corners, behind a dip that holds small steps."""

        def forward(self, images):
            spread = (images - 0.5).square().flatten(1).mean(1) / 0.1**2
            return torch.stack([1 + 4 * (spread - 0.33).square() - 30 * (spread - 0.7).relu(), 0 * spread], 1)

    images, labels = torch.full((32, 1, 16, 16), 0.5), torch.zeros(32, dtype=torch.long)
    result = adv_anfis.evaluate(Rippled(), images, labels, "pgd", 0.1)
    assert result.outcomes["pgd"].survived.all()
    assert "beaten_by_apgd" in result.outcomes["pgd"].findings[0]
    assert not result.outcomes["worst"].survived.any()


def test_a_transfer_that_beats_pgd_marks_it():
    def outcome(name, standing):
        flags = np.arange(100)[None] < standing
        return made_up_outcome(name, flags, np.ones(100, bool), declared_traits({"kind": name}))

    assert Evidence([outcome("pgd", 80), outcome("transfer", 60)]).attacks[0].findings == (("beaten_by_transfer",),)
    assert Evidence([outcome("pgd", 80), outcome("transfer", 78)]).attacks[0].findings == ((),)


def test_what_is_not_finite_is_never_reported_as_robust():
    model, images, labels = linear_problem(2)
    summary = adv_anfis.evaluate(Through(model, after=lambda logits: logits * torch.nan), images, labels).summary()
    assert (summary["adversarial_accuracy"] == 0).all()
    assert summary["verdict"].str.contains("logits are not finite").all()

    no_gradient = Through(model, before=lambda x: x + 0 * (x - x.detach()).sqrt())
    rows = adv_anfis.evaluate(no_gradient, images, labels, "pgd", 0.03).summary().set_index("attack")
    assert np.isnan(rows["adversarial_accuracy"]["pgd"])
    assert "gradient is not finite" in rows["verdict"]["pgd"]
    assert rows["adversarial_accuracy"]["worst"] == pytest.approx(
        exactly_robust(model, images, labels, 0.03).mean(), abs=0.01
    )


def test_escalation_mends_worst_and_leaves_pgd_alone():
    model, images, labels = linear_problem(10)
    masked = Through(model, before=rounded)
    alone, escalated = (adv_anfis.evaluate(masked, images, labels, PAPER, 0.03, escalate=on) for on in (False, True))
    assert (alone.outcomes["worst"].survived <= alone.outcomes["square"].survived).all()
    assert (escalated.outcomes["pgd"].survived == alone.outcomes["pgd"].survived).all()
    assert escalated.outcomes["worst"].survived.mean() <= twin_accuracy(masked, model, images, labels, 0.03) + 0.01
    verdicts = escalated.summary().set_index("attack")["verdict"]
    assert verdicts["pgd"].startswith("unreliable")
    assert verdicts["worst"] == "ok"


def twin_accuracy(masked, twin, images, labels, eps):
    """Of the masked model, by majority vote, on examples made at full strength through its twin."""
    standing = torch.ones(len(images), dtype=torch.bool)
    for rank in range(1, 4):
        targets = twin(images).scatter(1, labels[:, None], -torch.inf).topk(rank).indices[:, -1]
        examples = images.clone()
        for _ in range(30):
            logits = twin(examples.requires_grad_()).gather(1, torch.stack([targets, labels], 1))
            (gradient,) = torch.autograd.grad((logits[:, 0] - logits[:, 1]).sum(), examples)
            examples = (examples.detach() + eps / 10 * gradient.sign()).clamp(images - eps, images + eps).clamp(0, 1)
        standing &= torch.stack([masked(examples).argmax(1) == labels for _ in range(101)]).float().mean(0) > 0.5
    return float(standing.float().mean())


class WinnerTakesAll(nn.Module):
    def __init__(self, soft):
        super().__init__()
        self.soft = soft

    def forward(self, images):
        head, features = self.soft[1], self.soft[0](images)
        winner = F.one_hot(head.premises(features).argmax(1), head.rules)
        return (winner[:, :, None] * head.votes(head.consequents(features))).sum(1)


def nearest_centre_problem():
    """Ten rules with constant consequents: all the gradient is in the firing."""
    _, images, _ = linear_problem(10)
    head = FuzzyHead(Premises(64, 10, normalize=False, centre_spread=0.3, width=1.0), 10, order=0)
    head.premises.centres.data += 0.5
    head.consequents.bias.data = 5 * torch.eye(10).flatten()
    soft = nn.Sequential(nn.Flatten(), head)
    return soft, images, soft(images).argmax(1)


@pytest.mark.parametrize("fault", ["scaled logits", "rounded inputs", "winner takes all", "added noise"])
def test_strong_sees_through_the_zoo(fault):
    twin, images, labels = nearest_centre_problem() if fault == "winner takes all" else linear_problem(10)
    masked = {
        "scaled logits": Through(twin, after=lambda logits: 10_000 * logits),
        "rounded inputs": Through(twin, before=rounded),
        "winner takes all": WinnerTakesAll(twin),
        "added noise": Through(twin, before=noisy),
    }[fault]
    reference = twin_accuracy(masked, twin, images, labels, 0.02)
    assert reference > 0.1
    assert survived(masked, images, labels, "strong", 0.02).mean() <= reference + 0.0101


def test_strong_keeps_what_the_radius_search_finds_on_a_fuzzy_head(trained, fashion):
    images, labels = (part[:8] for part in fashion)
    radii = adv_anfis.evaluate(trained["anfis"], images, labels, [], curve=True).radii
    eps = 1.2 * float(np.median(radii[radii > 0]))
    (standing,) = survived(trained["anfis"], images, labels, "strong", eps)
    assert not standing[radii <= eps / 1.2].any()


def test_rule_aware_attacks_get_through_saturated_firing(trained):
    soft, images, labels = nearest_centre_problem()
    model = copy.deepcopy(trained["anfis"])
    model.normalize, model.backbone, model.head = nn.Identity(), nn.Flatten(), copy.deepcopy(soft[1])
    model.head.premises.log_widths.data -= 5
    outcomes = adv_anfis.evaluate(model, images, labels, ["pgd", "softened", "steering"], 0.02, escalate=False).outcomes
    reference = twin_accuracy(model, soft, images, labels, 0.02)
    assert outcomes["pgd"].survived.mean() > reference + 0.2
    assert outcomes["softened"].survived.mean() <= reference + 0.05
    assert outcomes["steering"].survived.mean() <= reference + 0.05


def test_rule_flip_keeps_the_label_and_changes_the_rule(trained, fashion):
    model, (images, labels) = trained["anfis"], fashion
    result = adv_anfis.evaluate(model, images, labels, "rule_flip", 0.03, keep_examples=True)
    kept = result.examples["rule_flip"]
    before, after = (
        model.head.premises(model.features(x)).argmax(1) for x in (images[kept["rows"]], kept["adversarial"])
    )
    assert len(after) > 20
    assert (before != after).all()
    assert (model(kept["adversarial"]).argmax(1) == kept["labels"]).all()
    assert "worst" not in result.outcomes


def test_eot_beats_single_draws_on_a_noisy_model():
    model, images, labels = linear_problem(2)
    dropping = Through(model, before=lambda x: 0.5 + (x - 0.5) * (torch.rand_like(x) < 0.5))
    single, averaged = (
        survived(dropping, images, labels, {name: {"steps": 2, "alpha_divisor": 1}}, 0.08) for name in ("pgd", "eot")
    )
    assert averaged.mean() < single.mean()


def test_examples_made_for_transforms_survive_a_shift(trained, fashion):
    model, (images, labels) = trained["fc"], (tensor[:24] for tensor in fashion)
    attacks = {"pgd": {}, "transforms": {"steps": 20, "samples": 2}}
    examples = adv_anfis.evaluate(model, images, labels, attacks, 0.1, keep_examples=True).examples
    lasting = {
        name: (model(kept["adversarial"].roll(1, 3)).argmax(1) != kept["labels"]).float().mean()
        for name, kept in examples.items()
    }
    assert lasting["transforms"] > max(0.7, lasting["pgd"])


@pytest.mark.parametrize("classes", [2, 10])
def test_breaking_radii_match_the_closed_form(classes):
    problem = linear_problem(classes)
    found = adv_anfis.evaluate(*problem, [], curve=True).radii
    assert found == pytest.approx(exact_radii(*problem), rel=0.01, abs=1e-6)


def test_breaking_radii_are_no_larger_than_fab_finds(trained, fashion):
    model = trained["anfis"]
    images, labels = (tensor[model(fashion[0]).argmax(1) == fashion[1]][:12] for tensor in fashion)
    fab = FABAttack_PT(copy.deepcopy(model), n_iter=50, eps=1.0, device="cpu")
    theirs = []
    for fab.target_class in (2, 3):
        theirs.append((fab.attack_single_run(images, labels, is_targeted=True) - images).abs().amax((1, 2, 3)))
    ours = adv_anfis.evaluate(model, images, labels, [], curve=True).radii
    assert np.median(ours) <= np.median(torch.minimum(*theirs))
