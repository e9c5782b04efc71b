"""Search copies and incremental inference: the same answers as the model, whatever the memory."""

from functools import cache

import pytest
import torch
import torch.nn.functional as F
from helpers import Through, settings_for, survived
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import adv_anfis
from adv_anfis.accelerate import chunks, copies
from adv_anfis.accelerate.goals import MISCLASSIFY
from adv_anfis.accelerate.graph import trace
from adv_anfis.accelerate.network import Network
from adv_anfis.accelerate.regions import Region
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.target import Target
from adv_anfis.models.classifier import build_classifier

CPU = torch.device("cpu")


class Assorted(nn.Module):
    """A user's network, written with functions, strides, dilation, groups and a gate that is not local."""

    def __init__(self, channels):
        super().__init__()
        self.stem = nn.Conv2d(channels, 8, (5, 3), stride=2, padding=(1, 2))
        self.grouped = nn.Conv2d(8, 8, 3, padding="same", dilation=2, groups=2)
        self.norm, self.pool = nn.BatchNorm2d(8), nn.AvgPool2d(2, 1, padding=1)
        self.unpadded, self.last = nn.Conv2d(8, 6, 2), nn.Linear(6, 10)

    def forward(self, images):
        maps = F.leaky_relu(self.stem(2 * images - 1), 0.1, inplace=True)
        maps = F.max_pool2d(maps + self.grouped(self.norm(maps).tanh()), 3, 2, 1)
        maps = self.unpadded(self.pool(maps))
        return self.last((maps * maps.mean((2, 3), keepdim=True).sigmoid()).amax((2, 3)))


class Flattening(nn.Module):
    def __init__(self, channels, height, width):
        super().__init__()
        self.convolution, self.last = nn.Conv2d(channels, 4, 3, padding=1), nn.Linear(4 * height * width, 10)

    def forward(self, images):
        maps = self.convolution(images).relu()
        return self.last(maps.view(maps.size(0), -1))


@cache
def target_for(name, head, shape):
    torch.manual_seed(0)
    if name in ("assorted", "flattening"):
        model = Assorted(shape[0]) if name == "assorted" else Flattening(*shape)
    else:
        (settings,) = settings_for(f"model={name}", *head.split())
        model = build_classifier(settings.model, settings.head, shape, 10, ([0.4] * shape[0], [0.3] * shape[0]))
    with torch.no_grad():
        for _ in range(3):
            model.train()(torch.rand(4, *shape))
    return Target(model.eval(), Images.of(torch.rand(3, *shape), torch.arange(3), CPU), 0)


MODELS = [
    ("convnet", "head=anfis"),
    ("convnet", "head=anfis head.membership=bell"),
    ("convnet", "head=anfis head.order=0"),
    ("convnet", "head=dcnfis"),
    ("convnet", "head=mlp"),
    ("vgg", "head=anfis_plain"),
    ("resnet18", "head=fc"),
    ("assorted", ""),
    ("flattening", ""),
]


@pytest.mark.parametrize(("name", "head"), MODELS)
@given(st.sampled_from([(1, 16, 16), (3, 17, 23)]), st.data())
def test_incremental_inference_equals_the_full_pass(name, head, shape, data):
    target = target_for(name, head, shape)
    incremental, images = target.copies.exact.incremental(), target.images.pixels()
    incremental.remember(images)
    for _ in range(3):
        top, left = (data.draw(st.integers(0, side - 1)) for side in shape[1:])
        height, width = (data.draw(st.sampled_from([1, 2, 3, 5, 12, 30])) for _ in range(2))
        rows = torch.tensor(sorted(data.draw(st.sets(st.integers(0, 2), min_size=1))))
        accepted = torch.tensor(data.draw(st.lists(st.booleans(), min_size=3, max_size=3)))
        proposals = images[rows]
        window = proposals[data.draw(st.integers(0, 1)) :, :, top : top + height, left : left + width]
        window.copy_(1 - window)
        region = Region(top, top + height, left, left + width).within(*shape[1:])
        logits = incremental.query(rows, proposals, region, lambda kept, _: accepted[kept])  # noqa: B023
        assert (logits - target.model(proposals)).abs().max() < 2e-4 * target.copies.spread
        images[rows[accepted[rows]]] = proposals[accepted[rows]]


@pytest.mark.parametrize(("name", "head"), MODELS)
def test_search_copies_have_the_models_gradients(name, head):
    target = target_for(name, head, (3, 17, 23))
    made = copies.Copies(target.copies.original, target.images.pixels(), target.images.labels, torch.bfloat16)
    true, exact, fast = (
        network.gradient(MISCLASSIFY, made.images, made.labels)[2].flatten()
        for network in (made.original, made.exact, made.fast)
    )
    assert len({id(made.original), id(made.exact), id(made.fast)}) == 3
    assert F.cosine_similarity(true, exact, 0) > 0.9999
    assert F.cosine_similarity(true, fast, 0) > 0.9


@pytest.mark.parametrize(("name", "head"), MODELS)
def test_half_precision_errs_by_a_fraction_of_a_small_change(name, head):
    target = target_for(name, head, (3, 17, 23))
    images = target.images.pixels()
    incremental = copies.Copies(target.copies.original, images, target.images.labels, torch.bfloat16).fast.incremental()
    before, proposals = incremental.remember(images), images.clone()
    proposals[:, :, 4:12, 6:14] += 0.01
    found = incremental.query(torch.arange(3), proposals, Region(4, 12, 6, 14), lambda rows, _: rows < 0) - before
    true = target.model(proposals) - target.model(images)
    assert (found - true).norm() < 0.05 * true.norm()


def test_a_model_that_tracing_would_change_is_attacked_as_it_is(trained, fashion):
    def with_branch(images):
        return images if images.sum() > 0 else -images

    def without_gradient(images):
        with torch.no_grad():
            return images * 1

    for before in (with_branch, without_gradient):
        made = Target(Through(trained["fc"], before).eval(), Images.of(*fashion, CPU), 0).copies
        assert made.fast is made.exact is made.original


@pytest.mark.parametrize(("fault", "eps"), [("blind", 0.06), ("boastful", 0.06), ("contrary", 0.15)])
def test_a_misleading_half_precision_copy_costs_no_strength(trained, fashion, monkeypatch, fault, eps):
    model, attack = trained["fc"], {"pgd": {"steps": 20, "alpha_divisor": 8}}
    monkeypatch.setattr("adv_anfis.evaluation.target.fast_dtype", lambda _: torch.float32)
    expected = survived(model, *fashion, attack, eps)
    masks = {
        "blind": {"before": torch.Tensor.detach},
        "boastful": {"after": torch.neg},
        "contrary": {"before": lambda images: 2 * images.detach() - images},
    }

    def misleading(self):
        return Network(Through(model, **masks[fault]), nn.Identity(), self.original.chunks, exact=self.exact)

    monkeypatch.setattr(copies.Copies, "fast", property(misleading))
    assert survived(model, *fashion, attack, eps).sum() <= expected.sum() + 1


def test_running_out_of_memory_changes_nothing(trained, fashion, monkeypatch):
    attacks = {
        "pgd": {"steps": 8, "alpha_divisor": 3},
        "square": {"queries": 30},
        "bim": {"_target_": "torchattacks.BIM"},
    }
    monkeypatch.setattr("adv_anfis.evaluation.target.fast_dtype", lambda _: torch.float32)

    def outcomes():
        return adv_anfis.evaluate(trained["fc"], *fashion, attacks, 0.08, escalate=False).outcomes

    expected, convolve, refusals = outcomes(), F.conv2d, []

    def scarce(images, *arguments):
        if images[:, 0].numel() > fashion[0][:6].numel():
            refusals.append(len(images))
            raise torch.OutOfMemoryError
        return convolve(images, *arguments)

    monkeypatch.setattr(F, "conv2d", scarce)
    assert all((outcome.survived == expected[name].survived).all() for name, outcome in outcomes().items())
    assert refusals


def test_chunks_follow_free_memory(trained, fashion, monkeypatch):
    sizes = []
    for free in (2**30, 2**23):
        monkeypatch.setattr(chunks, "working_memory", lambda _: free)  # noqa: B023
        measured = chunks.Chunks.for_model(trained["fc"], fashion[0][:1])
        assert measured.size * measured.bytes_per_image <= free
        sizes.append(measured.size)
    assert sizes[0] > sizes[1] >= 1


@pytest.mark.parametrize(
    ("size", "options", "taps"),
    [
        ((1, 1), {"kernel_size": 3, "padding": 1}, 1),
        ((2, 2), {"kernel_size": 3, "padding": 1, "stride": 2}, 4),
        ((3, 2), {"kernel_size": 3, "padding": 1, "stride": 3, "groups": 2}, 4),
        ((1, 2), {"kernel_size": (5, 2), "padding": (2, 0)}, 2),
        ((1, 1), {"kernel_size": 1, "padding": 1, "stride": 3}, 1),
        ((1, 1), {"kernel_size": 3, "padding": 1, "padding_mode": "replicate"}, 9),
        ((1, 1), {"kernel_size": 3, "padding": 2, "dilation": 2}, 9),
        ((2, 2), {"kernel_size": 3, "padding": 1}, 9),
    ],
)
def test_a_kernel_loses_only_the_taps_that_see_nothing_but_padding(size, options, taps):
    layer, images = nn.Conv2d(2, 4, **options), torch.rand(3, 2, *size)
    traced = trace(layer, images[:1])
    assert torch.allclose(traced(images), layer(images), atol=1e-6)
    assert [each.weight[0, 0].numel() for each in traced.modules() if isinstance(each, nn.Conv2d)] == [taps]
