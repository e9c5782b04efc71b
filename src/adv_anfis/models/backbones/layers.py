"""What the built-in backbones are made of."""

from torch import nn

from adv_anfis.config.parts import SMALL_SIDE, Shape


def block(inputs: int, outputs: int, pool: bool = False, norm: bool = True) -> list[nn.Module]:
    layers: list[nn.Module] = [nn.Conv2d(inputs, outputs, 3, padding=1, bias=not norm)]
    # Pooling before the ReLU gives the same result as after it, for a quarter of the work.
    return layers + [nn.BatchNorm2d(outputs)] * norm + [nn.MaxPool2d(2)] * pool + [nn.ReLU(inplace=True)]


def shrinking_stem(channels: int, height: int, width: int) -> tuple[list[nn.Module], Shape]:
    """Brings large images down to a small side, so that time and memory stay in bounds."""
    layers: list[nn.Module] = []
    while height * width > SMALL_SIDE**2 and min(height, width) >= 16:
        layers += block(channels, 32, pool=True)
        channels, height, width = 32, height // 2, width // 2
    return layers, (channels, height, width)
