import pytest
import torch

from adv_anfis.accelerate.goals import MISCLASSIFY
from adv_anfis.attacks.searches.base import Ball
from adv_anfis.attacks.searches.rule_goals import KeepFiring
from adv_anfis.config.norms import NORMS
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.target import Target
from adv_anfis.rules.cards import rule_cards
from adv_anfis.rules.under_attack import Decision, attack, blame, detection_auroc, effect
from adv_anfis.rules.view import View


@pytest.fixture(scope="module")
def target(trained, fashion):
    return Target(trained["anfis"], Images.of(*fashion, torch.device("cpu")), 0)


def test_contributions_sum_to_the_logits(target, fashion):
    decision = Decision.of(target, fashion[0][:1])
    assert torch.allclose(decision.logits, target.model(fashion[0][:1])[0], atol=1e-5)
    assert float(decision.firing.sum()) == pytest.approx(1)


def test_cards_describe_their_rules(target, fashion):
    cards, winners = rule_cards(target, target.images), View.of(target, fashion[0]).winners
    assert sorted(card.rule for card in cards) == list(range(20))
    assert sum(card.firing for card in cards) == pytest.approx(1)
    assert all(card.wins == (winners == card.rule).float().mean() for card in cards)
    busiest = max(cards, key=lambda card: card.wins)
    assert View.of(target, busiest.medoid[None]).winners == busiest.rule


def test_blame_goes_to_the_part_that_was_changed(target, fashion):
    clean = View.of(target, fashion[0])
    labels, other = target.model(fashion[0]).argmax(1), View.of(target, 1 - fashion[0])
    attacked = View(other.features, clean.log_firing)
    head = target.model.head
    broken = head.combine(attacked.log_firing, head.consequents(attacked.features)).argmax(1) != labels
    assert blame(target, clean, attacked, labels, broken) == {
        "premises": 0,
        "consequents": broken.sum(),
        "either": 0,
        "both": 0,
    }
    assert broken.any()


def test_detection_and_its_evasion(target):
    assert detection_auroc(torch.tensor([2.0, 3.0]), torch.tensor([1.0, 2.5])) == 0.75
    correct = target.images.take(target.clean[0].nonzero()[:32, 0])
    found = effect(target, correct, Ball(NORMS["Linf"], 0.2))
    assert found.flow.sum() == sum(found.blame.values()) / found.broken == 32
    assert found.switched == pytest.approx(1 - float(found.flow.trace()) / 32)
    assert found.evasive_broken > 0.8
    assert abs(found.evasive_auroc - 0.5) < 0.15 < abs(found.auroc - 0.5)


def test_the_evasive_attack_moves_the_firing_less_than_plain_pgd(target):
    correct = target.images.take(target.clean[0].nonzero()[:16, 0])
    before = View.of(target, correct.pixels()).total_firing
    plain, evasive = (
        (View.of(target, attack(target, correct, Ball(NORMS["Linf"], 0.2), goal).examples).total_firing - before)
        .abs()
        .mean()
        for goal in (MISCLASSIFY, KeepFiring())
    )
    assert evasive < plain / 3


@pytest.mark.parametrize("head", ["anfis", "dcnfis"])
def test_the_page_is_linked_from_the_report_and_kept_outside_it(reporting, head):
    words = f"head={head}", "explain.images=8", "explain.image=3", "eval.curve_images=1"
    assert "`run` first" in reporting.run(*words, command="explain", succeeds=False)
    reporting.run(*words)
    reporting.run(*words, command="explain")
    (page,) = (reporting.results / "explain").iterdir()
    assert page.read_text().count("<b>THEN</b>") == (20 if head == "anfis" else 10)
    assert "Test image 3" in page.read_text()
    assert f'href="../explain/{page.name}"' in (reporting.results / "report" / "index.html").read_text()


def test_an_fc_run_has_no_rules(command):
    command.run("head=fc")
    assert "has no rules" in command.run("head=fc", command="explain")
    assert "softened was left out" in command.run("head=fc", "attack=rules", "attack.pgd.steps=2")
