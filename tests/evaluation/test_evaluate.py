"""`evaluate` against closed forms and plain torchattacks."""

import copy
import random

import numpy as np
import pytest
import torch
import torchattacks
from helpers import Through, exactly_robust, linear_problem, made_up_outcome, survived
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import adv_anfis
from adv_anfis.attacks.searches.base import Ball
from adv_anfis.attacks.searches.lanes import Lanes
from adv_anfis.attacks.searches.squares import Squares
from adv_anfis.config.named_attacks import attacks_by_name
from adv_anfis.config.norms import NORMS
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.api import InMemory
from adv_anfis.evaluation.normalized import clamp_accuracy
from adv_anfis.evaluation.pipeline import Pipeline
from adv_anfis.evaluation.request import Request
from adv_anfis.evaluation.target import Target
from adv_anfis.models.scopes import seeded

RADII = [0.01, 0.03, 0.06]
QUICK = {"pgd": {"steps": 10, "alpha_divisor": 4}, "square": {"queries": 40}}
CPU = torch.device("cpu")


def test_at_zero_eps_nothing_changes():
    attacks = ["pgd", "square", "strong", "autoattack", "eot", "transforms"]
    summary = adv_anfis.evaluate(*linear_problem(10), attacks, [0]).summary()
    assert list(summary["attack"]) == [*attacks, "worst"]
    assert set(summary["adversarial_accuracy"]) == set(summary["clean_accuracy"]) == {0.9}
    assert set(summary["robustness_ratio"]) == {1}


@pytest.mark.parametrize(("classes", "reaching"), [(2, ["pgd", "strong"]), (10, ["strong"])])
def test_linear_models_have_their_exact_robustness(classes, reaching):
    problem = linear_problem(classes)
    exact = np.stack([exactly_robust(*problem, eps) for eps in RADII])
    assert 0 < exact[-1].mean() < exact[0].mean()
    outcomes = adv_anfis.evaluate(*problem, {"pgd": {}, "square": {"queries": 100}, "strong": {}}, RADII).outcomes
    assert all((outcome.survived >= exact).all() for outcome in outcomes.values())
    assert all((outcomes[name].survived == exact).all() for name in reaching)
    assert all((outcome.survived[1:] <= outcome.survived[:-1]).all() for outcome in outcomes.values())


def test_the_best_lane_of_each_image_is_kept():
    rows, margins = torch.tensor([4, 1, 4, 0, 1, 4]), torch.tensor([0.3, 0.2, -0.1, 0.9, 0.5, 0.0])
    best = Lanes(rows, rows, rows, torch.arange(6), margins).best_of_each_image()
    assert (best.rows.tolist(), best.points.tolist()) == ([0, 1, 4], [3, 1, 2])


@pytest.mark.parametrize("classes", [2, 3])
def test_autoattack_works_with_few_classes(classes):
    problem = linear_problem(classes, count=24)
    assert (survived(*problem, "autoattack", 0.05)[0] == exactly_robust(*problem, 0.05)).all()


def test_l2_attacks_reach_the_closed_form_on_oblong_images():
    model, images, labels = linear_problem(2, shape=(3, 16, 32), count=20)
    images = 0.5 + (images - 0.5) / 2  # far enough from 0 and 1 that nothing is clipped
    own = model(images).detach().gather(1, torch.stack([labels, 1 - labels], 1))
    exact = ((own[:, 0] - own[:, 1]) / (model[1].weight[0] - model[1].weight[1]).norm().item()).numpy()
    result = adv_anfis.evaluate(
        model, images, labels, {"pgd": {}, "square": {"queries": 50}}, 0.15, norm="L2", curve=True
    )
    assert (result.outcomes["pgd"].survived[0] == (exact > 0.15)).all()
    assert (result.outcomes["square"].survived[0] >= (exact > 0.15)).all()
    assert result.radii == pytest.approx(exact.clip(min=0), rel=0.01)


def test_any_torchattacks_attack_plugs_in():
    problem = linear_problem(2)
    found = survived(*problem, {"fgsm": {"_target_": "torchattacks.FGSM"}}, 0.03)
    assert (found[0] == exactly_robust(*problem, 0.03)).all()
    assert all(parameter.grad is None for parameter in problem[0].parameters())


def test_metrics_by_hand():
    clean, standing = np.arange(10) < 8, np.arange(10)[None] < 2
    metrics = made_up_outcome("pgd", standing, clean).metrics(0)
    assert list(metrics.values()) == pytest.approx([0.8, 0.2, 0.25, 0.75])


def test_without_clean_accuracy_the_ratio_is_undefined():
    model, images, _ = linear_problem(2)
    summary = adv_anfis.evaluate(model, images, 1 - model(images).argmax(1), eps=0.1, curve=True).summary()
    assert (summary["adversarial_accuracy"] == 0).all()
    assert summary["robustness_ratio"].isna().all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"images": lambda x: x * 255}, "from 0 to 255.*Divide them by 255"),
        ({"images": lambda x: (x - 0.5) / 0.25}, "from -2 to 2.*first layer"),
        ({"images": lambda x: x * torch.nan}, "from nan"),
        ({"images": lambda x: x[:, 0]}, r"\(N, channels, height, width\)"),
        ({"images": lambda x: x[:, :, :4]}, "fails on images of shape"),
        ({"labels": lambda y: y + 1}, "Number them from 0"),
        ({"labels": lambda y: y[1:]}, "one per image"),
        ({"eps": lambda _: 8}, "8/255"),
        ({"eps": lambda _: [-0.1]}, "greater than or equal to 0"),
        ({"attacks": lambda _: ["pdg"]}, "pgd"),
        ({"attacks": lambda _: {"pgd": {"step": 3}}}, "steps"),
        ({"attacks": lambda _: ["steering"]}, "fuzzy rules"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, message):
    model, images, labels = linear_problem(2)
    arguments = {"images": images, "labels": labels, "eps": 0.1, "attacks": ["pgd"]}
    with pytest.raises(adv_anfis.UserError, match=message):
        adv_anfis.evaluate(model, **arguments | {key: alter(arguments[key]) for key, alter in change.items()})


def test_bytes_arrays_fractions_and_other_precisions_give_the_same_result():
    model, images, labels = linear_problem(10)
    stored = (255 * images).round().byte()
    expected = survived(model, stored / 255, labels, QUICK, [8 / 255])
    assert (survived(model, stored.numpy(), labels.tolist(), QUICK, "8/255") == expected).all()
    assert (survived(copy.deepcopy(model).double(), stored.double() / 255, labels, QUICK, 8 / 255) == expected).all()


def test_scaled_logits_are_no_defence():
    model, images, labels = linear_problem(10, count=200)
    scaled = Through(model, after=lambda logits: 10_000 * logits)
    plain_pgd = torchattacks.PGD(scaled, eps=0.03, alpha=0.03 / 35, steps=100)(images, labels)
    honest = survived(model, images, labels, "pgd", 0.03).mean()
    assert (scaled(plain_pgd).argmax(1) == labels).float().mean() > honest + 0.3
    assert survived(scaled, images, labels, "pgd", 0.03).mean() <= honest + 0.02


def test_an_adversarial_iterate_counts_although_the_last_is_not():
    class Overshot(nn.Module):
        """Wrong only in a narrow band, through which its gradient leads."""

        def forward(self, images):
            shift = images.flatten(1).mean(1) - 0.5
            wrong = ((shift > 0.04) & (shift < 0.06)).float() * 2 - 1
            return torch.stack([0 * shift, wrong + shift - shift.detach()], 1)

    images, labels = torch.full((4, 1, 8, 8), 0.5), torch.zeros(4, dtype=torch.long)
    assert not survived(Overshot(), images, labels, "pgd", 0.1).any()


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")])
def test_the_callers_model_and_random_state_are_left_alone(context):
    layers = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(), nn.Flatten(), nn.Linear(144, 3)
    model, images = nn.Sequential(*layers), torch.rand(20, 1, 8, 8)
    labels = model.eval()(images).argmax(1)
    expected = survived(model, images, labels, QUICK, 0.01)
    model.train()[2].eval()
    model[0].bias.requires_grad = False
    before = (
        copy.deepcopy(model.state_dict()),
        torch.get_rng_state(),
        np.random.get_state()[1].copy(),
        random.getstate(),
    )
    with context():
        assert (survived(model, images.clone(), labels.clone(), QUICK, 0.01) == expected).all()
    assert [layer.training for layer in model] == [True, True, False, True, True, True]
    assert [parameter.requires_grad for parameter in model.parameters()] == [True, False, True, True, True, True]
    assert all(torch.equal(before[0][name], tensor) for name, tensor in model.state_dict().items())
    assert torch.equal(before[1], torch.get_rng_state())
    assert (before[2] == np.random.get_state()[1]).all()
    assert before[3] == random.getstate()


def test_other_attacks_and_their_order_change_nothing(trained, fashion):
    def examples(attacks):
        result = adv_anfis.evaluate(
            trained["anfis"], *fashion, attacks, [0.02, 0.1], keep_examples=True, escalate=False
        )
        return {name: kept["adversarial"] for name, kept in result.examples.items()}

    first, second = examples(QUICK), examples({"eot": {"steps": 2}} | dict(reversed(QUICK.items())))
    assert all(len(first[name]) and torch.equal(first[name], second[name]) for name in QUICK)


@pytest.mark.parametrize("head", ["fc", "anfis"])
def test_plain_pgd_is_no_stronger_and_every_example_is_real(trained, fashion, head):
    model, (images, labels) = trained[head], fashion
    result = adv_anfis.evaluate(model, images, labels, "pgd", 0.04, keep_examples=True, escalate=False)
    plain = torchattacks.PGD(model, eps=0.04, alpha=0.04 / 35, steps=100)(images, labels)
    assert 0 < result.outcomes["pgd"].survived.sum() <= (model(plain).argmax(1) == labels).sum() + 1
    kept = result.examples["pgd"]
    assert len(kept["rows"]) == result.outcomes["pgd"].clean.sum() - result.outcomes["pgd"].survived.sum()
    assert (model(kept["adversarial"]).argmax(1) != labels[kept["rows"]]).all()
    assert (kept["adversarial"] - images[kept["rows"]]).abs().max() <= 0.04 + 1e-7
    assert result.outcomes["pgd"].findings == ((),)


@pytest.mark.parametrize("copy_name", ["exact", "fast"])
def test_square_retraces_plain_torchattacks(trained, fashion, copy_name):
    model = trained["anfis"]
    images, labels = (tensor[model(fashion[0]).argmax(1) == fashion[1]] for tensor in fashion)
    plain = torchattacks.Square(model, eps=0.03, n_queries=150)
    plain.init_hyperparam(images)
    network = getattr(Target(model, Images.of(images, labels, CPU), 0).copies, copy_name)
    with seeded(0):
        theirs = plain.attack_single_run(images, labels)[1]
    with seeded(0):
        ours = Squares(150, rescale_schedule=True)(network, images, labels, Ball(NORMS["Linf"], 0.03), 0)
    assert network.incremental() is not None
    margins = [plain.margin_and_loss(found, labels)[0].detach().clamp(min=0) for found in (ours.images, theirs)]
    assert float(margins[0].mean()) == pytest.approx(float(margins[1].mean()), rel=0.02)
    if copy_name == "exact":
        assert (ours.images == theirs).flatten(1).all(1).float().mean() > 0.9


def test_the_normalized_protocol_is_plain_torchattacks_on_normalised_images(trained, fashion):
    model, (images, labels) = trained["fc"], fashion
    bare, normalized = nn.Sequential(model.backbone, model.head).eval(), model.normalize(images)
    ours = attacks_by_name({"pgd": {"steps": 40}, "square": {"queries": 100}})
    pipeline = Pipeline(model, Images.of(images, labels, CPU), 0, Request("normalized", "Linf", (0.1,), ours, 64))

    def correct(inputs):
        return int((bare(inputs).argmax(1) == labels).sum())

    assert clamp_accuracy(pipeline.target) == correct(normalized.clamp(0, 1)) / 64 < correct(normalized) / 64 - 0.2
    theirs = torchattacks.PGD(bare, 0.1, 0.1 / 35, 40), torchattacks.Square(bare, eps=0.1, n_queries=100)
    for outcome, plain in zip(pipeline.run(InMemory()), theirs, strict=True):
        assert outcome.survived.sum() == pytest.approx(correct(plain(normalized, labels)), abs=2)


@pytest.mark.parametrize("shape", [(1, 16, 32), (3, 32, 16)])
def test_a_single_oblong_image_works(shape):
    model = nn.Sequential(nn.Conv2d(shape[0], 4, 3, padding=1), nn.ReLU(), nn.Flatten(), nn.Linear(4 * 512, 3))
    image = torch.rand(1, *shape)
    summary = adv_anfis.evaluate(model, image, model(image).argmax(1), eps=0.9, curve=True).summary()
    assert summary["clean_accuracy"].tolist() == [1] * 4
    assert summary["adversarial_accuracy"].tolist() == [0] * 4


@given(st.sampled_from(["Linf", "L2"]), st.floats(1e-4, 0.9), st.floats(0, 1e3), st.integers(0, 99))
def test_the_judge_projects_anything_into_the_ball(norm, eps, scale, seed):
    generator = torch.Generator().manual_seed(seed)
    images = torch.rand(3, 2, 4, 4, generator=generator)
    candidates = images + scale * torch.randn(images.shape, generator=generator)
    candidates[0, 0, 0, 0] = torch.nan
    projected = Ball(NORMS[norm], eps).project(candidates, images)
    assert NORMS[norm].length(projected - images).max() <= eps + 1e-6
    assert 0 <= projected.min() <= projected.max() <= 1
