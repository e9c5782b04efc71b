"""The attacks that reviewers ask for, against the libraries' own."""

import torch
import torchattacks
from helpers import exactly_robust, linear_problem, survived
from pyautoattack.autopgd_base import APGDAttack
from torch import nn


def test_fgsm_is_torchattacks_own():
    model, images, labels = linear_problem(10)
    theirs = torchattacks.FGSM(model, eps=0.03)(images, labels)
    expected = (model(theirs).argmax(1) == labels) & (model(images).argmax(1) == labels)
    assert (survived(model, images, labels, "fgsm", 0.03)[0] == expected.numpy()).all()


def test_apgd_is_as_strong_as_autoattacks_own():
    model, images, labels = linear_problem(10)
    theirs = APGDAttack(model, eps=0.03, seed=0, device="cpu").perturb(images, labels)
    (ours,) = survived(model, images, labels, "apgd", 0.03)
    assert (ours >= exactly_robust(model, images, labels, 0.03)).all()
    assert ours.sum() <= (model(theirs).argmax(1) == labels).sum() + 1


def test_restarts_of_pgd_are_further_chances():
    class HalfTheStarts(nn.Module):
        """It is wrong on one side only, and its gradient leads away from the middle."""

        def forward(self, images):
            shift = images.flatten(1).mean(1) - 0.5
            return torch.stack([0.05 + 0 * shift, shift.abs() - (shift < 0).float()], 1)

    problem = HalfTheStarts(), torch.full((400, 1, 4, 4), 0.5), torch.zeros(400, dtype=torch.long)
    once, thrice = (survived(*problem, {"pgd": {"restarts": count}}, 0.1) for count in (1, 3))
    assert (thrice <= once).all()
    assert abs(once.mean() - 1 / 2) < 0.08
    assert abs(thrice.mean() - 1 / 8) < 0.05
