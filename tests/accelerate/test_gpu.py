"""What only a GPU can show."""

import copy

import pytest
import torch
from helpers import sample_images, survived

from adv_anfis.accelerate import replay
from adv_anfis.accelerate.devices import running_on
from adv_anfis.accelerate.goals import MISCLASSIFY
from adv_anfis.accelerate.replay import Replayed
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.target import Target, attackable

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
GPU = torch.device("cuda", 0)


def test_replayed_gradients_equal_eager_ones(trained, fashion):
    model, (images, labels) = copy.deepcopy(trained["anfis"]).to(GPU), (tensor.to(GPU) for tensor in fashion)
    with attackable(model, GPU):
        network = Target(model, Images.of(images, labels, GPU), 0).copies.fast
        assert network.replayable
        for count in (64, 50, 61, 64, 49, 55, 64):
            inputs = images[-count:] * count / 64, labels[-count:]
            eager = network.altered().gradient(MISCLASSIFY, *inputs)
            assert all(map(torch.allclose, network.gradient(MISCLASSIFY, *inputs), eager, strict=True))
        assert replay._recordings
    assert not replay._recordings


def test_a_function_that_cannot_be_recorded_runs_as_it_is():
    waiting = Replayed(lambda values: (values * float(values.sum()),), True)
    drawing = Replayed(lambda values: (values + torch.rand_like(values),), True)
    with running_on(GPU):
        for number in range(6):
            assert waiting(torch.full([4], float(number), device=GPU))[0].tolist() == [4 * number**2] * 4
        assert len({float(drawing(torch.zeros(1, device=GPU))[0]) for _ in range(6)}) == 6
        assert drawing.enabled
        assert not waiting.enabled
    assert torch.rand(8, device=GPU).std() > 0


def test_a_run_is_attacked_and_explained_without_giving_up_a_graph(command, monkeypatch):
    monkeypatch.setattr(Replayed, "_give_up", lambda self, error, tensor: pytest.fail(repr(error)))
    words = "dataset=sample", "device=cuda", "train.epochs=2"
    command.run(*words, "-m", "head=anfis,mlp", "attack=paper", "eval.curve_images=8", "protocol=pixel,normalized")
    command.run(*words, "attack=rules")
    assert "Rules:" in command.run(*words, "explain.images=20", command="explain")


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
