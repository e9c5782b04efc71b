"""Models whose robustness is known, and made-up results."""

import numpy as np
import torch
from torch import nn

import adv_anfis
from adv_anfis.config.attacks import Traits
from adv_anfis.config.compose import Composer
from adv_anfis.data.loading import SAMPLE
from adv_anfis.results.outcomes import Outcome
from adv_anfis.results.records import DataKey, DataRecord, Environment, Epoch, EvaluationKey, RuleUse, RunKey, RunRecord
from adv_anfis.results.store import OutcomeRecord, RunFolder, StoredOutcome


def sample_images(count, split="test"):
    with np.load(SAMPLE) as arrays:
        images, labels = arrays[f"{split}_images"][:count], arrays[f"{split}_labels"][:count]
    return torch.from_numpy(images)[:, None] / 255, torch.from_numpy(labels).long()


def settings_for(*words):
    return Composer().expand(words, multirun=True)[0]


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


def store_made_up_run(results_dir, settings, accuracy=0.9, radius=0.1, images=200, classes=tuple("abcdefghij")):
    """A run whose breaking radii are spread around `radius`, with outcomes under both protocols to match."""
    data = DataKey(name=settings.dataset.name, fingerprint="0")
    parts = {"model": settings.model, "head": settings.head, "train": settings.train}
    key = RunKey(dataset=data, **parts, seed=settings.seed, version=1, sources={})
    folder, environment = RunFolder.of(results_dir, key, (1, 16, 16)), Environment(device="none", versions={})
    rules = RuleUse(effective_rules=15, frozen_accuracy=0.5, frozen_agreement=0.5) if "anfis" in key.head.name else None
    sizes = {"test": images}
    folder.write_record(
        RunRecord(
            run=key,
            weights="0",
            data=DataRecord(classes=classes, shape=(1, 16, 16), mean=[0], std=[1], sizes=sizes, notes=()),
            parameters=1,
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
    clean = np.arange(images) < accuracy * images
    radii = (radius * np.exp(np.random.default_rng(0).normal(size=images)) * clean).astype(np.float32)
    units = [(protocol, name, settings.eps) for protocol in ("pixel", "normalized") for name in ("pgd", "square")]
    for protocol, name, eps in [*units, ("pixel", "curve", ())]:
        standing = radii * (1.5 if name == "square" else 1) > np.array(eps)[:, None]
        made = EvaluationKey(
            protocol=protocol, norm="Linf", name=name, attack={"kind": name}, eps=eps, images=images, version=1
        )
        found = radii if name == "curve" else None
        outcome = Outcome(name, made.traits, eps, np.arange(images), labels, clean, standing, ((),) * len(eps), found)
        record = OutcomeRecord(
            key=made,
            weights="0",
            findings=outcome.findings,
            rules=rules,
            clamp_accuracy=0.4 if protocol == "normalized" else None,
            seconds=1,
            environment=environment,
        )
        folder.write_outcome(StoredOutcome(record, outcome), images)
    return folder
