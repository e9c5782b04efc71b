"""How the report spells and orders the names of data sets, models and attacks."""

from typing import Any

from adv_anfis.support.variants import in_natural_order, qualified

TITLES = {
    "mnist": "MNIST",
    "fashion_mnist": "Fashion-MNIST",
    "cifar10": "CIFAR-10",
    "cifar100": "CIFAR-100",
    "convnet": "ConvNet",
    "vgg": "VGG",
    "resnet18": "ResNet18",
    "fc": "FC",
    "anfis": "ANFIS",
    "anfis_plain": "plain ANFIS",
    "dcnfis": "DCNFIS",
    "mlp": "MLP",
    "pgd": "PGD",
    "square": "Square",
    "autoattack": "AutoAttack",
    "worst": "the worst case",
}
BASELINE = TITLES["fc"]


def title(name: str) -> str:
    return TITLES.get(name, name)


def in_order(labels: Any) -> list[str]:
    """Distinct labels, the built-in ones in the paper's order."""
    ranks = {name: rank for rank, name in enumerate(TITLES.values())}
    return sorted(in_natural_order(labels), key=lambda label: ranks.get(label.split(" (")[0], len(ranks)))


def model_name(model: str, head: str, condition: str = "") -> str:
    """As in the paper, a model with the FC head goes by its backbone's name."""
    return qualified(model if head == BASELINE else f"{model}-{head}", condition)
