"""The project's work in miniature, since every operation on the pretend GPU passes through Python."""

import copy
from functools import cache

import torch
from helpers import settings_for
from torch import nn

import adv_anfis
from adv_anfis.accelerate.devices import running_on
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.target import Target
from adv_anfis.models.classifier import Classifier
from adv_anfis.models.scopes import seeded
from adv_anfis.training.loop import Trainer, TrainingJob

CLASSES = 3
GPU = torch.device("cuda", 0)
PGD = {"pgd": {"steps": 12, "alpha_divisor": 4}}
SQUARE = {"square": {"queries": 30}}
ADVERSARIAL = "train=adversarial", "train.adversary.steps=2", "train.adversary.warmup=0"
# Each breaks some of the images and leaves some.
EPS, SQUARE_EPS = 0.03, 0.1


def images_and_labels(count=12):
    """Noise, with a faint stripe that tells the class."""
    labels = torch.arange(count) % CLASSES
    images = 0.2 + 0.4 * torch.rand(count, 1, 8, 8, generator=torch.Generator().manual_seed(count))
    images[torch.arange(count), :, 1 + 2 * labels] += 0.25
    return images, labels


@cache
def _settings(*words):
    recipe = "train.epochs=2", "train.batch_size=8", "train.learning_rate=0.02", "train.mixed_precision=false"
    return settings_for("head.rules=3", *recipe, *words)[0]


def train(device, folder, *words):
    """The weights of a CNN with an ANFIS head, after 12 steps."""
    settings, device = _settings(*words), torch.device(device)
    model = _untrained(settings).to(device)
    training, validation = (Images.of(x.to(device), y, device) for x, y in map(images_and_labels, (48, 4)))
    job = TrainingJob(settings.train, settings.head, settings.train.adversary, CLASSES, 0, folder / str(device), True)
    job.checkpoint.unlink(missing_ok=True)
    with running_on(device):
        Trainer(model, training, validation, job).fit()
    return {name: tensor.cpu() for name, tensor in model.state_dict().items()}


def _untrained(settings):
    with seeded("model"):
        layers = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(0.1)
        return Classifier(nn.Identity(), nn.Sequential(*layers), settings.head.build(36, CLASSES))


def trained_model(folder):
    model = _untrained(_settings())
    model.load_state_dict(train("cpu", folder))
    return model.eval()


def evaluate(model, device, attacks=PGD, eps=EPS, escalate=False, count=12, **options):
    return adv_anfis.evaluate(
        model, *images_and_labels(count), attacks, eps, escalate=escalate, device=device, **options
    )


def survivors(result):
    return {name: outcome.survived.tolist() for name, outcome in result.outcomes.items()}


def on_gpu(model):
    """The model, its search copies, and images with the labels that it gives them."""
    model, images = copy.deepcopy(model).to(GPU), images_and_labels()[0].to(GPU)
    labels = model(images).argmax(1)
    return model, Target(model, Images.of(images, labels, GPU), 0).copies, images, labels
