"""`worst` is complete, the same for every model, and goes by what attacks are, never by their names."""

import numpy as np
import pytest
import torch
from helpers import Through, exact_radii, exactly_robust, linear_problem, made_up_outcome, settings_for
from hypothesis import given
from hypothesis import strategies as st
from pyautoattack.square import SquareAttack

import adv_anfis
from adv_anfis.config.attacks import Traits
from adv_anfis.experiment.cells import Cell
from adv_anfis.results.evidence import Evidence

WEAK = {"pgd": {"steps": 1}}


def idle(model):
    return lambda images, labels: images


def own(target, **arguments):
    return {"_target_": target, **arguments}


def test_the_closing_search_makes_worst_exact_whatever_came_before():
    problem, radii = linear_problem(10), [0.01, 0.03, 0.06]
    exact = np.stack([exactly_robust(*problem, eps) for eps in radii])
    for attacks in (WEAK, "pgd"):
        outcomes = adv_anfis.evaluate(*problem, attacks, radii).outcomes
        assert (outcomes["worst"].survived == exact).all()
        assert outcomes["worst"].findings == ((),) * 3
        assert (
            outcomes["pgd"].survived
            == adv_anfis.evaluate(*problem, attacks, radii, escalate=False).outcomes["pgd"].survived
        ).all()


def test_without_it_worst_is_partial():
    summary = adv_anfis.evaluate(*linear_problem(2), "pgd", 0.03, escalate=False).summary().set_index("attack")
    assert summary["verdict"].to_dict() == {"pgd": "ok", "worst": "partial: the closing search has not run"}


def test_all_heads_get_the_same_closing_search_also_beside_attacks_on_rules():
    fc, anfis = (Cell(each).request.keys for each in settings_for("dataset=sample", "head=fc,anfis", "attack=rules"))
    assert [key.name for key in fc] == ["pgd", "escalation", "curve"]
    assert fc == [key for key in anfis if not key.traits.needs_rules]


def test_an_image_with_a_smaller_radius_is_broken_in_worst():
    problem = linear_problem(10)
    result = adv_anfis.evaluate(*problem, WEAK, [0.02, 0.05], curve=True, escalate=False)
    assert (result.outcomes["worst"].survived == (result.radii > np.array([[0.02], [0.05]]))).all()
    assert result.outcomes["worst"].survived.sum() < result.outcomes["pgd"].survived.sum() - 30


def test_what_a_check_breaks_counts_too():
    problem = linear_problem(10)
    outcomes = adv_anfis.evaluate(*problem, {"idle": own(f"{__name__}.idle")}, 0.1, escalate=False).outcomes
    assert outcomes["idle"].survived.sum() == 90 > outcomes["worst"].survived.sum()
    assert (outcomes["worst"].radius >= exact_radii(*problem) - 1e-6).all()


@given(st.integers(0, 999))
def test_worst_and_the_radii_are_views_of_one_record(seed):
    generator, grid = np.random.default_rng(seed), np.array([[0.2], [0.5]])
    clean, rows, some = generator.random(30) < 0.8, np.arange(30) * 2, np.sort(generator.permutation(30)[:10])
    needed = generator.random((3, 30)) * clean
    attacks = [
        made_up_outcome(name, own > grid, clean, eps=(0.2, 0.5), rows=rows)
        for name, own in zip("ab", needed, strict=False)
    ]
    apart = made_up_outcome("flip", np.zeros((2, 30), bool), clean, Traits("other"), (0.2, 0.5), rows)
    curve = made_up_outcome(
        "curve", np.zeros((0, 10), bool), clean[some], eps=(), rows=rows[some], radius=needed[2, some]
    )
    evidence = Evidence([*attacks, apart], curve)
    expected = np.where(np.isin(np.arange(30), some), needed.min(0), needed[:2].min(0))
    assert (evidence.worst.survived == (expected > grid)).all()
    assert (evidence.worst.survived[:, some] == (evidence.radii > grid)).all()
    for name, eps, image in zip(evidence.breaks.by, evidence.breaks.eps, range(30), strict=True):
        assert needed[["a", "b", "curve"].index(name), image] <= eps if name else eps in (0, np.inf)


def test_the_users_attacks_are_checked():
    model, images, labels = linear_problem(10)
    rounding = Through(model, before=lambda images: (15 * images).round() / 15)
    attacks = {"bim": own("torchattacks.BIM"), "idle": own(f"{__name__}.idle"), "wide": own("torchattacks.GN")}
    rows = adv_anfis.evaluate(rounding, images, labels, attacks, 0.1).summary().set_index("attack")
    assert rows["verdict"][list(attacks)].str.startswith("unreliable").all()
    assert "unchanged" in rows["verdict"]["idle"]
    assert "leave the ball" in rows["verdict"]["wide"]
    assert rows["adversarial_accuracy"]["worst"] < 0.1 < 0.8 < rows["adversarial_accuracy"]["bim"]


@pytest.mark.parametrize("name", ["strong", "pgd", "square"])
def test_a_name_changes_nothing(name):
    def summary(called):
        attacks = {called: own("torchattacks.PGD", steps=2)}
        return adv_anfis.evaluate(*linear_problem(10, count=40), attacks, 0.05).summary().drop(columns="attack")

    assert summary(name).equals(summary("mine"))


@pytest.mark.parametrize(
    ("attack", "norm"),
    [
        (own("torchattacks.PGDL2"), "Linf"),
        (own("torchattacks.CW"), "Linf"),
        (own("torchattacks.BIM"), "L2"),
        (own("torchattacks.APGD", norm="L2"), "Linf"),
        (own("torchattacks.OnePixel"), "L2"),
    ],
)
def test_an_attack_of_another_norm_is_refused(attack, norm):
    with pytest.raises(adv_anfis.UserError, match="another norm"):
        adv_anfis.evaluate(*linear_problem(2), {"mine": attack}, 0.1, norm=norm)


def test_scaled_logits_give_the_same_worst(trained, fashion):
    model, problem = trained["fc"], [tensor[:24] for tensor in fashion]
    plain, scaled = (
        adv_anfis.evaluate(each, *problem, WEAK, 0.04).outcomes["worst"].survived
        for each in (model, Through(model, after=lambda logits: 100_000 * logits))
    )
    assert 0 < plain.sum() < (model(problem[0]).argmax(1) == problem[1]).sum()
    assert (plain == scaled).all()


def test_without_any_gradient_worst_is_as_low_as_autoattacks_square_leaves_it():
    model, images, labels = linear_problem(10, count=40)
    opaque = Through(model, before=lambda images: torch.from_numpy(images.detach().numpy()))
    worst = adv_anfis.evaluate(opaque, images, labels, WEAK, 0.03).outcomes["worst"]
    assert worst.findings == (("no_gradient",),)
    theirs = SquareAttack(opaque, eps=0.03, n_queries=5000, seed=0, resc_schedule=False).perturb(images, labels)
    assert worst.survived.sum() <= (model(theirs).argmax(1) == labels).sum()
