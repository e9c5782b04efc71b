"""Waits and operations per step, which set a GPU's speed on small images."""

from itertools import pairwise
from typing import NamedTuple

import pytest
import torchattacks
from pretend_gpu import jobs, pretend_gpu

from adv_anfis.accelerate.goals import TOWARD
from adv_anfis.accelerate.replay import release_graphs
from adv_anfis.attacks.searches import nearest
from adv_anfis.attacks.searches.base import Ball
from adv_anfis.attacks.searches.descent import Descent
from adv_anfis.attacks.searches.lanes import Way, climb
from adv_anfis.attacks.searches.race import Race
from adv_anfis.attacks.searches.squares import Squares
from adv_anfis.config.norms import NORMS
from adv_anfis.training import loop

# Too small to break an image, so that every step is taken
BALL = Ball(NORMS["Linf"], 1e-6)
STEPS = 16


class Cost(NamedTuple):
    waits: float
    operations: float


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return jobs.trained_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def gpu(model):
    with pretend_gpu() as machine:
        yield machine


def per_step(gpu, search):
    """What twice the steps add, which leaves out the set-up and the capture."""
    totals = []
    # The first search also builds the copies that it needs.
    for steps in (1, STEPS, 2 * STEPS):
        release_graphs()
        gpu.waits, gpu.operations = [], 0
        search(steps)
        totals.append(Cost(len(gpu.waits), gpu.operations))
    return Cost(*((long - short) / STEPS for short, long in zip(*totals[1:], strict=True)))


def between_calls(gpu, monkeypatch, module, name):
    """A function that gives the cost from each call of `module.name` to the next."""
    function, totals = getattr(module, name), []

    def noting(*args, **kwargs):
        totals.append(Cost(len(gpu.waits), gpu.operations))
        return function(*args, **kwargs)

    monkeypatch.setattr(module, name, noting)
    return lambda: [Cost(b.waits - a.waits, b.operations - a.operations) for a, b in pairwise(totals)]


@pytest.mark.parametrize("recipe", [(), jobs.ADVERSARIAL], ids=["standard", "adversarial"])
def test_a_training_step_does_not_wait(gpu, monkeypatch, tmp_path, recipe):
    costs = between_calls(gpu, monkeypatch, loop, "set_learning_rate")
    jobs.train(jobs.GPU, tmp_path, *recipe)
    (cost,) = set(costs()[-5:])
    assert cost.waits == 0
    assert cost.operations <= 10


def test_pgd_waits_once_in_eight_steps(gpu, model):
    _, copies, images, labels = jobs.on_gpu(model)
    ours = per_step(gpu, lambda steps: Descent(steps, 4)(copies.fast, images, labels, BALL, 0))
    assert 0 < ours.waits <= 1 / 8
    assert ours.operations <= 64


def test_the_race_waits_once_in_four_steps(gpu, model):
    _, copies, images, labels = jobs.on_gpu(model)
    way = Way(copies.fast, TOWARD)
    lanes = Race([way], copies.exact, images, labels, BALL)._leaders()
    ours = per_step(gpu, lambda steps: climb(way, lanes, images, BALL, steps, 1))
    assert 0 < ours.waits <= 1 / 4
    assert ours.operations <= 40


def test_a_step_of_the_radius_search_does_not_wait(gpu, model, monkeypatch):
    _, copies, images, labels = jobs.on_gpu(model)
    costs = between_calls(gpu, monkeypatch, nearest, "_step")
    nearest.Nearest(1.0, 1.0, restarts=(3,), effort=0.2)(copies.fast, images, labels, BALL, 0)
    assert {cost.waits for cost in costs()} == {0}
    assert costs()[-1].operations <= 56


@pytest.mark.parametrize("norm", ["Linf", "L2"])
def test_square_adds_no_wait_to_those_of_torchattacks(gpu, model, norm):
    model, copies, images, labels = jobs.on_gpu(model)
    ours = per_step(gpu, lambda steps: Squares(steps)(copies.fast, images, labels, Ball(NORMS[norm], BALL.eps), 0))
    not_torchattacks = [wait for wait in gpu.waits if " square.py:" not in wait]
    stock = per_step(
        gpu, lambda steps: torchattacks.Square(model, norm, BALL.eps, steps, resc_schedule=False)(images, labels)
    )
    # The set-up may wait, but not the steps.
    assert len(not_torchattacks) < STEPS / 4
    assert ours.waits < stock.waits
    assert ours.operations < stock.operations
