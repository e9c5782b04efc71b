"""What only a GPU can show."""

import copy

import pytest
import torch
import torchattacks
from helpers import exactly_robust, linear_problem, sample_images, survived

import adv_anfis
from adv_anfis.accelerate.goals import MISCLASSIFY
from adv_anfis.accelerate.replay import Replayed
from adv_anfis.attacks.searches import squares
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.target import Target, attackable

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
GPU = torch.device("cuda", 0)


def test_a_linear_model_has_its_exact_robustness():
    model, images, labels = linear_problem(10)
    assert (
        survived(model, images, labels, "strong", 0.03, device=GPU)[0] == exactly_robust(model, images, labels, 0.03)
    ).all()
    assert next(model.parameters()).device.type == "cpu"


def test_replayed_gradients_equal_eager_ones(trained, fashion):
    model, (images, labels) = copy.deepcopy(trained["anfis"]).to(GPU), (tensor.to(GPU) for tensor in fashion)
    with attackable(model, GPU):
        network = Target(model, Images.of(images, labels, GPU), 0).copies.fast
        assert network.replayable
        for count in (64, 50, 61, 64, 49, 55, 64):
            inputs = images[-count:] * count / 64, labels[-count:]
            eager = network.altered().gradient(MISCLASSIFY, *inputs)
            assert all(map(torch.allclose, network.gradient(MISCLASSIFY, *inputs), eager, strict=True))
        assert network._gradients[MISCLASSIFY].graphs


@pytest.mark.parametrize("head", ["fc", "anfis"])
def test_attacks_are_as_strong_as_plain_float32_ones(trained, head, monkeypatch):
    monkeypatch.setitem(squares.LEAST_WORK, "cuda", 0)
    model, (images, labels) = copy.deepcopy(trained[head]).to(GPU), (tensor.to(GPU) for tensor in sample_images(1000))
    outcomes = adv_anfis.evaluate(model, images, labels, eps=0.04, curve=True).outcomes
    plain = {
        "pgd": torchattacks.PGD(model, 0.04, 0.04 / 35, 100),
        "square": torchattacks.Square(model, eps=0.04, n_queries=1000),
    }
    for name, attack in plain.items():
        assert (
            outcomes[name].survived.mean() <= (model(attack(images, labels)).argmax(1) == labels).float().mean() + 0.015
        )


def test_running_out_of_memory_is_survived(trained):
    model, problem = copy.deepcopy(trained["fc"]).to(GPU), sample_images(1000)
    expected = survived(model, *problem, "pgd", 0.04).mean()
    torch.cuda.empty_cache()
    limit = torch.cuda.memory_reserved() + 2**27
    torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.get_device_properties(GPU).total_memory)
    try:
        assert survived(model, *problem, "pgd", 0.04).mean() == pytest.approx(expected, abs=0.003)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize("recipe", ["model=convnet", "model=resnet18", "train=adversarial", "train=trades"])
def test_training_is_repeatable_and_graphs_change_nothing(command, monkeypatch, recipe):
    words = "dataset=sample", "device=cuda", "train.epochs=2", recipe
    records = []
    for number in range(3):
        if number == 2:
            monkeypatch.setattr(Replayed, "__call__", lambda self, *inputs: self.function(*inputs))
        command.results = command.results.with_name(f"results{number}")
        command.run(*words)
        records.append(command.folders[0].read_record())
    assert records[0].weights == records[1].weights
    assert records[0].test_accuracy == pytest.approx(records[2].test_accuracy, abs=0.03)
    assert records[0].test_accuracy > 0.4
