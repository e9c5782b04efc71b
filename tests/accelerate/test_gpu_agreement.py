"""A GPU's figures beside the CPU's and beside plain torchattacks'."""

import copy

import numpy as np
import pytest
import torch
import torchattacks
from helpers import exactly_robust, linear_problem, sample_images, survived

import adv_anfis

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
GPU = torch.device("cuda", 0)


def test_a_linear_model_has_its_exact_robustness():
    model, images, labels = linear_problem(10)
    standing = survived(model, images, labels, "strong", 0.03, device=GPU)[0]
    assert (standing == exactly_robust(model, images, labels, 0.03)).all()
    assert next(model.parameters()).device.type == "cpu"


@pytest.mark.parametrize("head", ["fc", "anfis"])
def test_the_worst_case_and_the_radii_are_the_cpus(trained, fashion, head):
    on_cpu, on_gpu = (
        adv_anfis.evaluate(trained[head], *fashion, "pgd", [0.02, 0.05], curve=True, device=device)
        for device in ("cpu", GPU)
    )
    assert (on_cpu.outcomes["worst"].survived != on_gpu.outcomes["worst"].survived).sum(1).max() <= 1
    correct = on_cpu.radii > 0
    assert (correct == (on_gpu.radii > 0)).all()
    assert abs(np.log(on_gpu.radii[correct] / on_cpu.radii[correct]).mean()) < 0.005


@pytest.mark.parametrize("head", ["fc", "anfis"])
def test_attacks_are_as_strong_as_plain_float32_ones(trained, head):
    model, (images, labels) = copy.deepcopy(trained[head]).to(GPU), (tensor.to(GPU) for tensor in sample_images(1000))
    outcomes = adv_anfis.evaluate(model, images, labels, eps=0.04, escalate=False).outcomes
    plain = {
        "pgd": torchattacks.PGD(model, 0.04, 0.04 / 35, 100),
        "square": torchattacks.Square(model, eps=0.04, n_queries=1000),
    }
    for name, attack in plain.items():
        accuracy = (model(attack(images, labels)).argmax(1) == labels).float().mean()
        assert outcomes[name].survived.mean() <= accuracy + 0.015
