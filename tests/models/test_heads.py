import itertools
import math

import pytest
import torch
import torchvision
from helpers import settings_for

from adv_anfis.accelerate.flat_head import flattened
from adv_anfis.models.classifier import build_classifier
from adv_anfis.models.regularizers import crowding, divergence, imbalance, narrowness, vagueness
from adv_anfis.training.losses import MixedPrecision

(DEFAULT,) = settings_for("head=anfis")
MEMBERSHIPS = {
    "gaussian": lambda d: math.exp(-d * d / 2),
    "bell": lambda d: 1 / (1 + abs(d) ** 2),
    "laplacian": lambda d: math.exp(-abs(d)),
}
T_NORMS = {"product": math.prod, "mean": lambda m: math.prod(m) ** (1 / len(m)), "minimum": min}


def anfis(features, classes, **changes):
    return DEFAULT.head.model_copy(update=changes).build(features, classes)


def worn_in(head, features):
    """With parameters and running statistics that are nothing special."""
    for parameter in head.parameters():
        parameter.data = torch.randn_like(parameter) / 2
    head.train()(3 * torch.randn(32, features) + 1)
    return head.eval()


def textbook_firing(head, vector, membership="gaussian", t_norm="product"):
    norm = head.premises.normalize
    floor = float(norm.running_var.mean())
    inputs = [
        (x - mean) * math.sqrt(2 / (variance + floor + 1e-5))
        for x, mean, variance in zip(vector, norm.running_mean.tolist(), norm.running_var.tolist(), strict=True)
    ]
    strengths = [
        T_NORMS[t_norm]([MEMBERSHIPS[membership]((x - c) / math.exp(w)) for x, c, w in zip(inputs, *rule, strict=True)])
        for rule in zip(head.premises.centres.tolist(), head.premises.log_widths.tolist(), strict=True)
    ]
    return [strength / sum(strengths) for strength in strengths]


def textbook_consequents(head, vector):
    biases = head.consequents.bias.tolist()
    if not hasattr(head.consequents, "weight"):
        return biases
    rows = zip(head.consequents.weight.tolist(), biases, strict=True)
    return [sum(w * x for w, x in zip(row, vector, strict=True)) + bias for row, bias in rows]


@pytest.mark.parametrize(("membership", "t_norm", "order"), list(itertools.product(MEMBERSHIPS, T_NORMS, (0, 1))))
def test_anfis_equals_the_textbook_formulas(membership, t_norm, order):
    head = worn_in(anfis(6, 3, rules=4, membership=membership, t_norm=t_norm, order=order), 6)
    features = torch.randn(5, 6)
    for vector, logits, flat in zip(features.tolist(), head(features), flattened(head)(features), strict=True):
        firing, outputs = textbook_firing(head, vector, membership, t_norm), textbook_consequents(head, vector)
        expected = [sum(firing[rule] * outputs[3 * rule + label] for rule in range(4)) for label in range(3)]
        assert logits.tolist() == pytest.approx(expected, abs=1e-4)
        assert flat.tolist() == pytest.approx(expected, abs=1e-4)


def test_dcnfis_adds_each_class_rules_log_firing_to_its_consequent():
    head = worn_in(settings_for("head=dcnfis")[0].head.build(6, 3), 6)
    features = torch.randn(1, 6)
    pairs = zip(
        textbook_firing(head, features[0].tolist()), textbook_consequents(head, features[0].tolist()), strict=True
    )
    assert head(features)[0].tolist() == pytest.approx([math.log(w) + f for w, f in pairs], abs=1e-4)
    contributions = head.contributions(head.premises(features), head.consequents(features))
    assert torch.allclose(contributions.sum(1), head(features))


@pytest.mark.parametrize("name", ["anfis", "dcnfis"])
def test_a_dead_feature_is_not_amplified_unless_the_floor_is_off(name):
    features = torch.randn(256, 8) * (torch.arange(8) > 0)
    woken = {}
    for settings in settings_for(f"head={name}", "head.variance_floor=0,1"):
        norm = settings.head.build(8, 3).premises.normalize
        norm.momentum = 1
        in_training = norm(features)
        assert torch.allclose(norm.eval()(features), in_training, rtol=0.01, atol=1e-5)
        woken[settings.head.variance_floor] = float(norm(features + 1)[0, 0])
    assert woken[0] == pytest.approx(1e-5**-0.5)
    assert woken[1] == pytest.approx(math.sqrt(2 / features.var(0).mean()), rel=1e-3)


def test_resnet18_is_torchvisions_own_unless_its_stem_is_small():
    standard, small = (
        settings.model.build((3, 32, 32), False)
        for settings in settings_for("model=resnet18", "model.stem=standard,small")
    )
    theirs = torchvision.models.resnet18()
    theirs.fc = torch.nn.Identity()
    assert str(settings_for("model=resnet18")[0].model.build((3, 32, 32), False)) == str(standard) == str(theirs)
    assert (small.conv1.kernel_size, type(small.maxpool)) == ((3, 3), torch.nn.Identity)


def test_one_rule_is_a_linear_head():
    head, features = worn_in(anfis(8, 3, rules=1), 8), torch.randn(4, 8)
    assert torch.equal(head(features), head.consequents(features))


@pytest.mark.parametrize("features", [64, 4096])
@pytest.mark.parametrize(("membership", "t_norm"), list(itertools.product(MEMBERSHIPS, T_NORMS)))
def test_outputs_and_gradients_are_finite_in_mixed_precision(features, membership, t_norm):
    for plain in ({}, {"normalize_premises": False, "width": 1.0, "centre_spread": 1.0}):
        model = build_classifier(DEFAULT.model, DEFAULT.head, (1, 16, 16), 10, ([0], [1]))
        model.backbone = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(256, features))
        model.head = anfis(features, 10, membership=membership, t_norm=t_norm, **plain)
        logits = MixedPrecision(model.train(), torch.autocast("cpu", torch.bfloat16))(30 * torch.rand(32, 1, 16, 16))
        logits.square().sum().backward()
        assert logits.dtype == torch.float32
        assert all(tensor.isfinite().all() for tensor in (logits, *(p.grad for p in model.parameters())))


@pytest.mark.parametrize("membership", ["gaussian", "bell"])
def test_no_batch_by_rules_by_features_tensor_is_kept(membership):
    head, sizes = anfis(4096, 10, rules=200, membership=membership, order=0), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()) or t, lambda t: t):
        head(torch.randn(32, 4096, requires_grad=True))
    assert sum(sizes) < 32 * 200 * 4096 / 2


@pytest.mark.parametrize(("features", "classes"), [(256, 10), (4096, 10), (512, 100)])
def test_the_mlp_control_has_as_many_parameters_as_anfis(features, classes):
    mlp, fuzzy = (
        sum(p.numel() for p in settings.head.build(features, classes).parameters())
        for settings in settings_for("head=mlp,anfis")
    )
    assert mlp == pytest.approx(fuzzy, rel=0.005)


@pytest.mark.parametrize(("name", "features"), [("convnet", 3136), ("vgg", 256), ("resnet18", 512)])
def test_all_heads_start_from_the_same_backbone(name, features):
    fc, *others, reseeded = (
        build_classifier(settings.model, settings.head, (1, 28, 28), 10, ([0], [1]), settings.seed)
        for settings in [*settings_for(f"model={name}", "head=fc,anfis"), *settings_for(f"model={name}", "seed=1")]
    )
    first = torch.nn.utils.parameters_to_vector(fc.backbone.parameters())
    assert fc.head.in_features == features
    assert all(torch.equal(first, torch.nn.utils.parameters_to_vector(other.backbone.parameters())) for other in others)
    assert not torch.equal(first, torch.nn.utils.parameters_to_vector(reseeded.backbone.parameters()))


@pytest.mark.parametrize("shape", [(3, 16, 32), (1, 16, 512), (3, 97, 130), (1, 512, 512)])
def test_every_backbone_takes_every_size(shape):
    for settings in settings_for("model=convnet,vgg,resnet18"):
        model = build_classifier(settings.model, settings.head, shape, 2, ([0], [1]))
        assert model.head.consequents.in_features <= 16384
        assert model(torch.rand(1, *shape)).shape == (1, 2)


def test_regularisers_have_their_closed_forms():
    one_winner = torch.tensor([[99.0, 0, 0, 0]]).expand(8, 4)
    assert float(imbalance(one_winner)) == pytest.approx(math.log(4))
    assert float(imbalance(99 * torch.eye(4))) == pytest.approx(0, abs=1e-6)
    assert float(vagueness(torch.cat([one_winner, torch.zeros(8, 4)]))) == pytest.approx(math.log(4) / 2)
    assert float(crowding(torch.ones(3, 5))) == pytest.approx(1)
    assert float(crowding(torch.tensor([[0.0, 0], [1, 1]]))) == pytest.approx(math.exp(-1))
    assert float(divergence(one_winner, torch.zeros(8, 4))) == pytest.approx(math.log(4))
    assert float(narrowness(torch.tensor([[-1.0], [5.0]]))) == pytest.approx(0.5)
