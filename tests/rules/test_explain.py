"""Every sentence of the page, on a model whose rules are known."""

import html
import re

import numpy as np
import pytest
import torch
from helpers import settings_for, store_made_up_run
from pages import dead_links, faults_in_a_browser
from torch import nn

from adv_anfis.attacks.searches.base import Ball
from adv_anfis.attacks.searches.descent import Descent
from adv_anfis.config.norms import NORMS
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.rule_use import assess
from adv_anfis.evaluation.target import Target
from adv_anfis.models.classifier import Classifier
from adv_anfis.models.fuzzy import FuzzyHead
from adv_anfis.models.premises import Premises
from adv_anfis.report.explanation import render_explanation, story
from adv_anfis.rules.cards import rule_cards
from adv_anfis.rules.explanation import explanation, follow
from adv_anfis.rules.under_attack import Decision, Detection, blame, effect
from adv_anfis.rules.view import View

CPU, PGD = torch.device("cpu"), Descent(40, 10)
CLASSES = "ant", "bee", "<cat>"


def balls(*radii):
    return [Ball(NORMS["Linf"], eps) for eps in radii]


@pytest.fixture(scope="module")
def target(trained, fashion):
    return Target(trained["anfis"], Images.of(*fashion, CPU), 0)


@pytest.fixture(scope="module")
def known():
    """Rule 1 has a bright first pixel and says ant, rule 2 a dark one and says bee; rule 3 is out of reach.

    Of rule 1's 30 images, 10 are cats. Its constant consequents leave only the firing to attack.
    """
    head = FuzzyHead(Premises(4, 3, normalize=False, width=0.2), 3, order=0)
    head.premises.centres.data = torch.tensor([[0.8, 0.5, 0.5, 0.5], [0.2, 0.5, 0.5, 0.5], [9, 9, 9, 9]])
    head.consequents.bias.data = 5 * torch.eye(3).flatten()
    images = 0.5 + 0.02 * torch.randn(60, 1, 2, 2, generator=torch.Generator().manual_seed(0))
    images[:, 0, 0, 0] = torch.tensor([0.6] * 5 + [0.8] * 25 + [0.2] * 30)
    labels = torch.tensor([0] * 20 + [2] * 10 + [1] * 30)
    return Target(Classifier(nn.Identity(), nn.Flatten(), head).eval(), Images.of(images, labels, CPU), 0)


def test_the_page_says_what_the_known_rules_do(known, tmp_path):
    found = explanation(known, np.arange(100, 160), known.images, balls(0.05, 0.15, 0.4), PGD, None)
    record = store_made_up_run(tmp_path, settings_for()[0], classes=CLASSES).read_record()
    record = record.model_copy(update={"test_rules": assess(known.model, known.images).rules})
    page = render_explanation("a run", record, found, 500)
    assert "<cat>" not in page
    text = " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())
    for sentence in (
        "50.0% of the answers depend on which rules fire.",
        "Test image 100 Its true class is ant. Clean, it is seen as ant; rule 1, with 82% of the firing, does most",
        "The attack at ε = 0.15 broke it: it is now seen as bee; rule 2, with 68% of the firing",
        "The winning rule went from 1 to 2.",
        "on the 50 correctly classified ones of 60 of the report's 500 test images",
        "0.05 0 of 50 (0%) – 0 of 50 (0%) 0.15 5 of 50 (10%) 5 of 5 (100%) 0 of 45 (0%) 0.4 50 of 50 (100%)",
        "switched in 100% of the attacks that succeeded and in 0% of the attacks that failed.",
        "The largest group, 55 of 55 (100%), is broken by the changed firing alone",
        "Images broken by PGD fire less than when they were clean",
        "It wins 30 images: ant 67%, <cat> 33% ant ant ant ant <cat> <cat> IF feature 0 is high AND … THEN its own "
        "answer, which on those images is ant 100%",
        "It wins 30 images: bee 100% bee bee bee bee bee bee IF feature 0 is low AND … THEN",
        "Rule 3 0.0% of all firing. It wins no image.",
    ):
        assert sentence in text, text[text.index("answers depend") - 20 :]


def test_a_failed_attack_and_a_wrong_image_are_called_so(known):
    failed, wrong = (follow(known, known.images.take(torch.tensor([n])), n, balls(0.01, 0.05), PGD) for n in (10, 25))
    assert "ε = 0.05 failed: it is still seen as ant" in story(failed, CLASSES)
    assert story(failed, CLASSES).endswith("Rule 1 still wins.")
    assert story(wrong, CLASSES).endswith("It is wrong already, and was not attacked.")


def test_contributions_sum_to_the_logits(target, fashion):
    decision = Decision.of(target, fashion[0][:1])
    assert decision.logits == pytest.approx(target.model(fashion[0][:1])[0].detach().numpy(), abs=1e-5)
    assert decision.firing.sum() == pytest.approx(1)


@torch.no_grad()
def test_cards_are_true_of_their_pictures_and_curves(target, fashion):
    cards, view = rule_cards(target, target.images), View.of(target, fashion[0])
    assert sorted(card.rule for card in cards) == list(range(20))
    assert sum(card.firing for card in cards) == pytest.approx(1)
    assert all(card.wins == (view.winners == card.rule).sum() for card in cards)
    assert sum(len(card.terms) for card in cards) > 20
    normalize = target.model.head.premises.normalize
    for card in filter(lambda card: card.wins, cards):
        pictures = View.of(target, torch.from_numpy(np.stack([pixels for pixels, _ in card.pictures])))
        assert (pictures.winners == card.rule).all()
        for term in card.terms:
            rest = normalize(view.features)[view.winners != card.rule, term.feature].median()
            assert ((normalize(pictures.features)[:, term.feature] > rest) == (term.word == "high")).all()
            own, others = np.interp([term.own, term.others], np.linspace(*term.span, len(term.curve)), term.curve)
            assert own > others - 1e-3


def test_blame_goes_to_the_part_that_was_changed(target, fashion):
    clean = View.of(target, fashion[0])
    labels, other = target.model(fashion[0]).argmax(1), View.of(target, 1 - fashion[0])
    attacked = View(other.features, clean.log_firing)
    head = target.model.head
    broken = head.combine(attacked.log_firing, head.consequents(attacked.features)).argmax(1) != labels
    expected = {"premises": 0, "consequents": broken.sum(), "either": 0, "both": 0}
    assert blame(target, clean, attacked, labels, broken) == expected
    assert broken.any()


def test_detection_compares_broken_images_with_themselves():
    clean, attacked = torch.tensor([2.0, 3, 50, 50]), torch.tensor([1.0, 2.5, 0, 0])
    found = Detection.of(clean, attacked, torch.arange(4) < 2)
    assert (found.broken, found.auroc) == (2, 0.75)
    assert found.gap == pytest.approx(0.75 / np.std([2, 3, 50, 50]))


def test_the_evasive_attack_hides_what_plain_pgd_shows(target):
    correct = target.images.take(target.clean[0].nonzero()[:32, 0])
    found = effect(target, correct, *balls(0.2), PGD)[0]
    assert found.flow.sum() == 32
    assert sum(found.blame.values()) == found.plain.broken
    assert sum(found.switched) == 32 - found.flow.trace()
    assert found.evasive.broken > 0.8 * 32
    assert abs(found.evasive.auroc - 0.5) < 0.15
    assert found.evasive.gap < found.plain.gap / 3 > 0.1


@pytest.mark.parametrize("head", ["anfis", "dcnfis"])
def test_the_page_is_linked_from_the_report_and_kept_outside_it(reporting, head, tmp_path):
    words = f"head={head}", "explain.images=8", "explain.image=3"
    assert "`run` first" in reporting.run(*words, command="explain", succeeds=False)
    reporting.run(*words)
    reporting.run(*words, command="explain")
    (page,) = (reporting.results / "explain").iterdir()
    assert page.read_text().count("<h3>Rule ") == (20 if head == "anfis" else 10)
    assert "Test image 3" in page.read_text()
    assert f'href="../explain/{page.name}"' in (reporting.results / "report" / "index.html").read_text()
    assert not dead_links(page)
    assert head != "anfis" or not faults_in_a_browser([page], tmp_path)


def test_an_fc_run_has_no_rules(command):
    command.run("head=fc")
    assert "has no rules" in command.run("head=fc", command="explain")
    assert "softened was left out" in command.run("head=fc", "attack=rules", "attack.pgd.steps=2")
