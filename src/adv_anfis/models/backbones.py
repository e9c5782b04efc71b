"""Networks from normalised images to feature vectors."""

from torch import nn
from torchvision.models import resnet18

from adv_anfis.config.models import BackboneSettings, ConvNetSettings, TimmSettings
from adv_anfis.config.own import Own
from adv_anfis.errors import UserError, suggest

# Larger images are first brought down to this side, so that time and memory stay in bounds.
SMALL_SIDE = 64


def _block(inputs: int, outputs: int, pool: bool = False) -> list[nn.Module]:
    # Pooling before the ReLU gives the same result as after it, for a quarter of the work.
    pooling = [nn.MaxPool2d(2)] if pool else []
    return [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), *pooling, nn.ReLU(True)]


def _shrinking_stem(channels: int, height: int, width: int) -> tuple[list[nn.Module], int]:
    layers: list[nn.Module] = []
    while height * width > SMALL_SIDE**2 and min(height, width) >= 16:
        layers += _block(channels, 32, pool=True)
        channels, height, width = 32, height // 2, width // 2
    return layers, channels


def convnet(shape: tuple[int, int, int], dropout: float) -> nn.Module:
    stem, channels = _shrinking_stem(*shape)
    blocks = [*_block(channels, 32, pool=True), *_block(32, 64), *_block(64, 64, pool=True)]
    return nn.Sequential(*stem, *blocks, nn.Flatten(), nn.Dropout(dropout))


def vgg(shape: tuple[int, int, int]) -> nn.Module:
    layers, channels = _shrinking_stem(*shape)
    for width in (64, 128, 256):
        layers += [*_block(channels, width), *_block(width, width, pool=True)]
        channels = width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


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
        size = {"img_size": shape[1:]} if config and config.fixed_input_size else {}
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
