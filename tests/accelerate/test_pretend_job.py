"""The main job on the pretend GPU, with graphs replayed, gives the CPU's outcomes."""

import pytest
import torch
from pretend_gpu import jobs, pretend_gpu


@pytest.fixture(autouse=True)
def _cpu_without_half_precision(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return jobs.trained_model(tmp_path_factory.mktemp("model"))


def on_both(work, least_replays):
    """What `work` gives on the CPU, and on the pretend GPU."""
    on_cpu = work("cpu")
    with pretend_gpu(draws_as_cpu=True) as gpu:
        on_gpu = work("cuda")
    assert gpu.failed_captures == []
    assert gpu.replays >= least_replays
    return on_cpu, on_gpu


@pytest.mark.parametrize(
    "recipe",
    [
        (),
        ("train.optimizer=sgd", "train.crop=0.1", "train.flip=true"),
        jobs.ADVERSARIAL,
        ("train=trades", "train.adversary.steps=2", "head.agreement=0.1"),
    ],
    ids=["standard", "sgd", "adversarial", "trades"],
)
def test_training(tmp_path, recipe):
    on_cpu, on_gpu = on_both(lambda device: jobs.train(device, tmp_path, *recipe), least_replays=5)
    torch.testing.assert_close(on_gpu, on_cpu, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("attack", "eps"), [(jobs.PGD, jobs.EPS), (jobs.SQUARE, jobs.SQUARE_EPS)], ids=["pgd", "square"]
)
def test_an_attack_breaks_the_same_images_with_the_same_examples(model, attack, eps):
    on_cpu, on_gpu = on_both(
        lambda device: jobs.evaluate(model, device, attack, eps, keep_examples=True), least_replays=10
    )
    (name,) = attack
    assert 0 < on_cpu.outcomes[name].survived.sum() < on_cpu.outcomes[name].clean.sum()
    assert jobs.survivors(on_gpu) == jobs.survivors(on_cpu)
    assert on_gpu.outcomes[name].findings == on_cpu.outcomes[name].findings
    torch.testing.assert_close(on_gpu.examples, on_cpu.examples)


def test_the_race(model):
    on_cpu, on_gpu = on_both(lambda device: jobs.evaluate(model, device, "strong"), least_replays=100)
    assert 0 < on_cpu.outcomes["strong"].survived.sum() < on_cpu.outcomes["strong"].clean.sum()
    assert jobs.survivors(on_gpu) == jobs.survivors(on_cpu)


def test_radii(model):
    on_cpu, on_gpu = on_both(lambda device: jobs.evaluate(model, device, eps=0, curve=True).radii, least_replays=200)
    assert on_cpu.any()
    # Padding changes the rounding, which can change the last step of a bisection.
    assert on_gpu == pytest.approx(on_cpu, rel=0.01)


def test_run_and_explain(command):
    def run_and_explain(device):
        command.results = command.results.with_name(device)
        words = f"device={device}", "head=anfis", "train.batch_size=8", "train.mixed_precision=false", "explain.image=1"
        command.run(*words)
        command.run(*words, command="explain")
        (folder,), (page,) = command.folders, command.results.rglob("*.html")
        return {"weights": folder.read_record().weights, "rows": command.rows.to_csv(), "page": page.read_text()}

    on_cpu, on_gpu = on_both(run_and_explain, least_replays=8)
    assert on_gpu == on_cpu
