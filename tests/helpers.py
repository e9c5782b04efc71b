"""Models whose robustness is known, and made-up results."""

import html
import re
import shlex
from functools import cache

import numpy as np
import torch
from torch import nn

import adv_anfis
from adv_anfis.config.attacks import Traits
from adv_anfis.config.compose import Composer
from adv_anfis.data.loading import SAMPLE
from adv_anfis.evaluation.request import Request
from adv_anfis.results.outcomes import Outcome
from adv_anfis.results.records import DataKey, DataRecord, Environment, Epoch, RuleUse, RunKey, RunRecord
from adv_anfis.results.store import OutcomeRecord, RunFolder, StoredOutcome


def sample_images(count, split="test"):
    with np.load(SAMPLE) as arrays:
        images, labels = arrays[f"{split}_images"][:count], arrays[f"{split}_labels"][:count]
    return torch.from_numpy(images)[:, None] / 255, torch.from_numpy(labels).long()


composer = cache(Composer)


def settings_for(*words):
    return composer().expand(words, multirun=True)[0]


def linear_problem(classes, count=100, shape=(1, 8, 8)):
    """A linear model, images of which many pixels are 0 or 1, and labels of which a tenth are wrong."""
    generator = torch.Generator().manual_seed(classes)
    images = (1.4 * torch.rand(count, *shape, generator=generator) - 0.2).clamp(0, 1)
    layer = nn.Linear(images[0].numel(), classes)
    layer.weight.data = torch.randn(layer.weight.shape, generator=generator)
    layer.bias.data = -layer.weight.data.sum(1) / 2
    model = nn.Sequential(nn.Flatten(), layer)
    labels = model(images).argmax(1)
    labels[::10] = (labels[::10] + 1) % classes
    return model, images, labels


def exactly_robust(model, images, labels, eps):
    """For each pair of classes, every pixel moves ε against the difference of their weights."""
    weight, bias = (parameter.detach().double() for parameter in model[1].parameters())
    differences = weight[labels][:, None] - weight
    radius = torch.as_tensor(eps).double().view(-1, 1, 1)
    worst = (images.flatten(1).double()[:, None] - radius * differences.sign()).clamp(0, 1)
    margins = (worst * differences).sum(2) + bias[labels][:, None] - bias
    return (margins.scatter(1, labels[:, None], torch.inf) > 0).all(1).numpy()


def exact_radii(model, images, labels):
    low, high = np.zeros(len(images)), np.ones(len(images))
    for _ in range(30):
        robust = exactly_robust(model, images, labels, middle := (low + high) / 2)
        low, high = np.where(robust, middle, low), np.where(robust, high, middle)
    return low


class Through(nn.Module):
    """A model with a function before it or after it."""

    def __init__(self, model, before=lambda images: images, after=lambda logits: logits):
        super().__init__()
        self.model, self.before, self.after = model, before, after

    def forward(self, images):
        return self.after(self.model(self.before(images)))


def survived(model, images, labels, attack, eps, **options):
    name = attack if isinstance(attack, str) else next(iter(attack))
    return adv_anfis.evaluate(model, images, labels, attack, eps, escalate=False, **options).outcomes[name].survived


def made_up_outcome(name, standing, clean, traits=Traits(), eps=(0.1,), rows=None, radius=None):  # noqa: B008
    rows = np.arange(len(clean)) if rows is None else rows
    return Outcome(name, traits, eps, rows, np.zeros(len(clean), int), clean, standing, ((),) * len(eps), radius)


ODD_NAMES = ("<b>a_b & 5%</b>", "=1+1", r"$\x$ | 猫", "W" * 40)
# How far above an image's true breaking radius each kind of search stays
LOOSENESS = {"pgd": 1.1, "square": 1.5, "autoattack": 0.7, "softened": 0.9}


def store_made_up_run(
    results_dir, settings, accuracy=0.9, radius=0.1, images=200, classes=tuple("abcdefghij"), noise=0
):
    """The outcomes that `run` would store, of a model whose breaking radii are spread around `radius`."""
    data = DataKey(name=settings.dataset.name, fingerprint="0")
    parts = {"model": settings.model, "head": settings.head, "train": settings.train}
    sources = {} if isinstance(settings.train.loss, str) else {"loss": "0123"}
    key = RunKey(dataset=data, **parts, seed=settings.seed, version=1, sources=sources)
    folder, environment = RunFolder.of(results_dir, key, (1, 16, 16)), Environment(device="none", versions={})
    use = RuleUse(effective_rules=15, frozen_accuracy=0.5, frozen_agreement=0.6, rules_per_image=3)
    rules = use if key.head.has_rules else None
    folder.write_record(
        RunRecord(
            run=key,
            weights="0",
            data=DataRecord(classes=classes, shape=(1, 16, 16), mean=[0], std=[1], sizes={"test": images}, notes=()),
            parameters=1_234_567 if rules else 12_345,
            history=[Epoch(loss=1, accuracy=0.5, validation_accuracy=accuracy * end, seconds=1) for end in (0.9, 1)],
            chosen_epoch=2,
            validation_accuracy=accuracy,
            validation_rules=rules,
            test_accuracy=accuracy,
            test_rules=rules,
            warnings=(),
            environment=environment,
        )
    )
    labels = np.minimum(np.arange(images) % (len(classes) + 1), len(classes) - 1) * (len(classes) > 2)
    labels[: images // 10] = 1
    clean = np.arange(images) * 37 % images < accuracy * images
    own = np.random.default_rng(int(folder.path.name[-8:], 16)).normal(size=images)
    radii = radius * np.exp(np.random.default_rng(0).normal(size=images) + noise * own) * clean
    wanted, protocol = settings.eval, settings.protocol
    attacks = {
        name: a.for_protocol(protocol) for name, a in settings.attack.items() if rules or not a.traits.needs_rules
    }
    count = wanted.images or images
    curve = count // 2 if wanted.curve_images is None else wanted.curve_images
    for made in Request(protocol, settings.norm, settings.eps, attacks, count, curve, wanted.escalate).keys:
        rows, findings = np.arange(made.images), ((),) * len(made.eps)
        found = radii[rows] * LOOSENESS.get(made.attack.get("kind"), 1)
        standing, found = found > np.array(made.eps)[:, None], None if made.eps else found
        outcome = Outcome(made.name, made.traits, made.eps, rows, labels[rows], clean[rows], standing, findings, found)
        clamped = 0.4 if protocol == "normalized" else None
        record = OutcomeRecord(
            key=made,
            weights="0",
            findings=findings,
            rules=rules,
            clamp_accuracy=clamped,
            seconds=1,
            environment=environment,
        )
        folder.write_outcome(StoredOutcome(record, outcome), images)
    return folder


def store_made_up_runs(results_dir, words, effect=lambda settings: 1, **options):
    """`effect` multiplies a run's radii."""
    for settings in settings_for(*words.split()):
        store_made_up_run(results_dir, settings, radius=settings.dataset.eps["Linf"][1] * effect(settings), **options)


def commands_in(page):
    """The settings of each `run` command that a report offers."""
    blocks = re.findall(r"<pre>(.*?)</pre>", page.read_text(), re.DOTALL)
    return [shlex.split(line)[5:-1] for block in blocks for line in html.unescape(block).splitlines()]
