"""Networks from normalised images to feature vectors."""

from typing import Any

from torch import nn
from torchvision.models import resnet18

from adv_anfis.config.models import BackboneSettings, ConvNetSettings, TimmSettings
from adv_anfis.config.own import Own
from adv_anfis.support.errors import UserError, suggest

# Larger images are first brought down to this side, so that time and memory stay in bounds.
SMALL_SIDE = 64


def _block(inputs: int, outputs: int, pool: bool = False, norm: bool = True) -> list[nn.Module]:
    layers: list[nn.Module] = [nn.Conv2d(inputs, outputs, 3, padding=1, bias=not norm)]
    # Pooling before the ReLU gives the same result as after it, for a quarter of the work.
    return layers + [nn.BatchNorm2d(outputs)] * norm + [nn.MaxPool2d(2)] * pool + [nn.ReLU(inplace=True)]


def _shrinking_stem(channels: int, height: int, width: int) -> tuple[list[nn.Module], tuple[int, int, int]]:
    layers: list[nn.Module] = []
    while height * width > SMALL_SIDE**2 and min(height, width) >= 16:
        layers += _block(channels, 32, pool=True)
        channels, height, width = 32, height // 2, width // 2
    return layers, (channels, height, width)


def convnet(shape: tuple[int, int, int], dropout: float) -> nn.Module:
    """Without batch norm: with it, `protocol=normalized` takes MNIST to chance, where the paper reports 98%."""
    layers, (channels, _, _) = _shrinking_stem(*shape)
    for width, pool in ((32, True), (64, False), (64, True)):
        layers += _block(channels, width, pool, norm=False)
        channels = width
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(dropout))


def vgg(shape: tuple[int, int, int]) -> nn.Module:
    layers, (channels, height, width) = _shrinking_stem(*shape)
    for filters in (64, 128, 256):
        layers += [*_block(channels, filters), *_block(filters, filters, pool=True)]
        channels = filters
    hidden = nn.Linear(channels * (height // 8) * (width // 8), 256, bias=False)
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.3), hidden, nn.BatchNorm1d(256), nn.ReLU(inplace=True))


def resnet(shape: tuple[int, int, int]) -> nn.Module:
    channels, height, width = shape
    network: nn.Module = resnet18()
    if height * width <= SMALL_SIDE**2:
        network.conv1, network.maxpool = nn.Conv2d(channels, 64, 3, padding=1, bias=False), nn.Identity()
    else:
        network.conv1 = nn.Conv2d(channels, 64, 7, stride=2, padding=3, bias=False)
    network.fc = nn.Identity()
    return network


def timm_backbone(settings: TimmSettings, shape: tuple[int, int, int], download: bool) -> nn.Module:
    try:
        import timm
    except ImportError:
        raise UserError("model=timm needs the timm extra: pip install timm") from None
    if not timm.is_model(settings.name):
        raise UserError(f"timm has no model '{settings.name}'. {suggest(settings.name, timm.list_models())[:200]}")
    try:
        config = timm.get_pretrained_cfg(settings.name)
        size: dict[str, Any] = {"img_size": shape[1:]} if config and config.fixed_input_size else {}
        network: nn.Module = timm.create_model(
            settings.name, pretrained=settings.pretrained and download, num_classes=0, **size
        )
    except (OSError, RuntimeError) as error:
        raise UserError(f"timm could not load model.name={settings.name}: {error}") from error
    return network


def build_backbone(settings: BackboneSettings, shape: tuple[int, int, int], download: bool) -> nn.Module:
    match settings:
        case ConvNetSettings():
            return convnet(shape, settings.dropout)
        case TimmSettings():
            return timm_backbone(settings, shape, download)
        case Own():
            channels = {"in_channels": shape[0]} if settings.accepts("in_channels") else {}
            network: nn.Module = settings.locate()(**channels | settings.arguments)
            return network
    return vgg(shape) if settings.kind == "vgg" else resnet(shape)
