"""Code that computes something else needs a new version, or stored results would pass for its own.

versions.json holds figures of small, smooth problems, on which CPUs agree. After raising RECIPE_VERSION, CURVE_VERSION
or the version in an attack's traits, or changing a default, refresh it with `python tests/test_versions.py`.
"""

import json
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import settings_for
from torch import nn

from adv_anfis.config.named_attacks import attacks_by_name
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.api import InMemory
from adv_anfis.evaluation.pipeline import Pipeline
from adv_anfis.evaluation.request import Request
from adv_anfis.experiment.cells import Cell
from adv_anfis.experiment.make_model import make_run
from adv_anfis.experiment.start_model import starting_model
from adv_anfis.models.classifier import Classifier, Normalize
from adv_anfis.models.fuzzy import FuzzyHead
from adv_anfis.models.premises import Premises
from adv_anfis.models.scopes import seeded
from adv_anfis.results.records import CURVE_VERSION, RECIPE_VERSION
from adv_anfis.support.hashing import digest

STORED, CONF, CPU = Path(__file__).with_name("versions.json"), Path(__file__).parents[1] / "conf", torch.device("cpu")
# Attacks take discrete turns, one of which rounding may change.
TOLERANCE, ATTACK_TOLERANCE = 1e-4, 2e-3
DATA = "dataset=sample", "dataset.limit=48"
# Without ReLUs, which would turn rounding into other gradients
SMOOTH = "~model.kind", "~model.dropout", "+model._target_=torch.nn.AvgPool2d", "+model.kernel_size=4"
BRIEF = "train.epochs=2", "train.batch_size=16", "train.mixed_precision=false"
VARIANTS = [
    "head.membership=bell head.t_norm=minimum head.order=0 head.init=kmeans",
    "head.membership=laplacian head.t_norm=mean head.agreement=1 head.separation=1 head.width_floor=1",
    "train.optimizer=sgd train.schedule=one_cycle",
]


def choices(group):
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def moments(tensors):
    values = torch.cat([tensor.detach().double().flatten() for tensor in tensors])
    waves = torch.arange(len(values)).double().sin().square()
    return [float(values.square().mean().sqrt()), float((values.abs() * waves).mean())]


def backbone(name):
    (settings,) = settings_for(*DATA, f"model={name}", "head=fc")

    def figures():
        model, _ = starting_model(settings, data := Cell(settings).data)
        return moments([model(Images.from_split(data.test.take(np.arange(2)), CPU).pixels())])

    return [RECIPE_VERSION, settings.model.identity()], figures


def training(words):
    (settings,) = settings_for(*DATA, *SMOOTH, *BRIEF, *words.split())

    def figures():
        with tempfile.TemporaryDirectory() as folder:
            record, weights = make_run(Cell(settings.model_copy(update={"results_dir": Path(folder)})), CPU)
        state = safetensors.torch.load(weights)
        learned = [state[name] for name in sorted(state) if state[name].is_floating_point()]
        return [epoch.loss for epoch in record.history] + moments(learned)

    return [RECIPE_VERSION, settings.head.identity(), settings.train.identity()], figures


class Watched(nn.Module):
    """Keeps the images that it is shown, each once, so that padding, chunks and rounding do not count."""

    def __init__(self):
        super().__init__()
        self.weight, self.shown = (torch.rand(36, 6).double() - 0.5) / 2, set()

    def forward(self, images):
        rounded = images.detach().flatten(1).numpy().round(2) + 0  # adding 0 turns -0.0 into 0.0
        self.shown.update(row.tobytes() for row in rounded)
        return (images.flatten(1).double() @ self.weight).tanh().float()


def attack(name, norm="Linf"):
    attacks = attacks_by_name([name], norm) if name != "curve" else {}
    if name == "square":
        attacks = attacks_by_name({name: {"queries": 100}}, norm)

    def figures():
        with seeded("versions"):
            network, images = Watched(), torch.rand(6, 1, 6, 6)
            head = FuzzyHead(Premises(6, 4, normalize=False), 3, 1)
        model = Classifier(Normalize([0.5], [0.25]), network, head).eval()
        data = Images.of(images, model(images).argmax(1), CPU)
        eps = (1.0 if name == "autoattack" else 0.05 if norm == "Linf" else 0.25,)
        request = Request("pixel", norm, eps, attacks, 6, 6 * (not attacks), False, sources={name: {"itself": ""}})
        (outcome,) = Pipeline(model, data, 0, request, load_source=lambda _: model).run(InMemory())
        shown = torch.tensor(np.array([np.frombuffer(row, np.float32) for row in sorted(network.shown)]))
        changes = shown - (clean := model.normalize(images).flatten(1))[torch.cdist(shown, clean).argmin(1)]
        found = outcome.survived.sum() if attacks else outcome.radius.clip(max=9).sum()
        return [float(found), len(shown), *moments([changes.abs().mean(0)])]

    versions = [[each.traits.version, each.key()] for each in attacks.values()] or CURVE_VERSION
    return [versions, RECIPE_VERSION], figures


SUBJECTS = {
    **{f"model={name}": partial(backbone, name) for name in choices("model") if name != "timm"},
    **{words: partial(training, words) for words in VARIANTS},
    **{f"head={name}": partial(training, f"head={name}") for name in choices("head") if name != "none"},
    **{f"train={name}": partial(training, f"train={name}") for name in choices("train")},
    **{f"attack={name}": partial(attack, name) for name in choices("attack") if len(attacks_by_name(name)) == 1},
    **{f"attack={name} norm=L2": partial(attack, name, "L2") for name in ("pgd", "square")},
    "curve": partial(attack, "curve"),
}


@cache
def stored():
    return json.loads(STORED.read_text())


@pytest.mark.parametrize("name", SUBJECTS)
def test_what_the_code_computes_changes_only_with_its_version(name):
    identity, figures = SUBJECTS[name]()
    tolerance = ATTACK_TOLERANCE if SUBJECTS[name].func is attack else TOLERANCE
    assert stored().get(name, {}).get("version") == digest(identity)[:8], "Refresh: python tests/test_versions.py"
    assert figures() == pytest.approx(stored()[name]["figures"], rel=tolerance), f"Raise the version of {name}."


def refreshed(name):
    """Figures are replaced only along with their version."""
    identity, figures = SUBJECTS[name]()
    if stored().get(name, {}).get("version") == (version := digest(identity)[:8]):
        return stored()[name]
    return {"version": version, "figures": [float(f"{figure:.6g}") for figure in figures()]}


if __name__ == "__main__":
    lines = [f" {json.dumps(name)}: {json.dumps(refreshed(name))}" for name in SUBJECTS]
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
