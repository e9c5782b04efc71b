"""Whatever form a model or its images take, the figures are the plain model's, or a message names the cause."""

import io
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torchattacks
from helpers import Through, exactly_robust, linear_problem
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from adv_anfis import UserError, evaluate
from adv_anfis.models.classifier import Classifier, Normalize
from adv_anfis.models.heads.dcnfis import Dcnfis

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
MODEL, IMAGES, LABELS = linear_problem(2, count=30, shape=(3, 4, 4))
EPS = 0.04
EXACT = exactly_robust(MODEL, IMAGES, LABELS, EPS)
PGD = {"pgd": {"steps": 4, "alpha_divisor": 1}}


def survivors(model, *data, attacks=PGD, **options):
    result = evaluate(model, *data or (IMAGES, LABELS), attacks=attacks, eps=EPS, escalate=False, **options)
    return result.outcomes["worst" if len(attacks) > 1 else next(iter(attacks))].survived[0].tolist()


def in_place(images):
    images -= 0.5
    return images + 0.5


def never_compiled(graph, inputs):
    raise AssertionError("Compiling for each batch size would take longer than the attack.")


def exported(**options):
    return torch.export.export(MODEL, (IMAGES[:4],), **options)


MODELS = {
    "logits and features": lambda: lambda images: (MODEL(images), images.flatten(1)),
    "features and logits": lambda: lambda images: [images.flatten(1), images, MODEL(images)],
    "dict": lambda: Through(MODEL, after=lambda logits: {"other": -logits, "logits": logits}),
    "object": lambda: Through(MODEL, after=lambda logits: SimpleNamespace(logits=logits)),
    "squeezed": lambda: Through(MODEL, after=torch.squeeze),
    "maps of one pixel": lambda: Through(MODEL, after=lambda logits: logits[..., None, None].double()),
    "lambda": lambda: lambda images: MODEL(images),
    "compiled": lambda: torch.compile(MODEL, backend=never_compiled),
    "compiled inside": lambda: Through(torch.compile(MODEL, backend=never_compiled)),
    "exported": exported,
    "exported module": lambda: exported(dynamic_shapes=[{0: torch.export.Dim("batch")}]).module(),
    "edits its input": lambda: Through(MODEL, before=in_place),
}


@pytest.mark.parametrize("form", MODELS)
def test_forms_of_a_model_give_the_exact_figures(form):
    images = IMAGES.clone()
    assert 0.2 < EXACT.mean() < 0.8
    assert survivors(MODELS[form](), images, LABELS) == EXACT.tolist()
    assert images.equal(IMAGES)


def test_two_candidates_for_the_logits_get_a_message():
    with pytest.raises(UserError, match=r"output\[0\] and output\[1\]"):
        survivors(lambda images: (MODEL(images), -MODEL(images)))


def test_a_model_behind_a_function_is_in_eval_mode_and_left_as_it_was():
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(()))

        def forward(self, images):
            self.calls += 1
            return images

    model = nn.Sequential(Counting(), nn.BatchNorm2d(3, eps=1e-12), nn.Dropout(), MODEL)
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    assert survivors(lambda images: model(images)) == EXACT.tolist()
    assert all(module.training for module in model.modules())
    assert all(tensor.equal(before[name]) for name, tensor in model.state_dict().items())


def jpeg(images):
    def one(image):
        Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=100, subsampling=0)
        return np.array(Image.open(file))

    pixels = (255 * images).round().permute(0, 2, 3, 1).numpy().astype(np.uint8)
    return torch.from_numpy(np.stack([*map(one, pixels)])).permute(0, 3, 1, 2) / 255


@pytest.mark.parametrize("step", [lambda images: torch.from_numpy(images.detach().numpy()), jpeg])
def test_a_step_outside_torch_fails_gradient_attacks_and_square_decides(step):
    attacks = PGD | {"square": {"queries": 60}}
    outcomes = evaluate(Through(MODEL, step), IMAGES, LABELS, attacks, 0.15, escalate=False).outcomes
    assert "zero_gradient" in outcomes["pgd"].findings[0]
    assert outcomes["worst"].survived.sum() <= outcomes["square"].survived.sum() < outcomes["pgd"].survived.sum() / 2
    closing = evaluate(Through(MODEL, step), IMAGES[:4], LABELS[:4], PGD, 0.3).outcomes
    assert closing["worst"].survived.sum() == 0 < closing["pgd"].survived.sum()


@pytest.mark.parametrize(
    "layer",
    [nn.BatchNorm2d(3, track_running_stats=False), Through(nn.Identity(), lambda images: images / images.max())],
)
def test_a_model_that_depends_on_its_batch_is_refused(layer):
    with pytest.raises(UserError, match="depends on the other images in its batch"):
        survivors(nn.Sequential(layer, MODEL))


def test_a_wrapped_fuzzy_model_is_attacked_as_one_with_rules():
    model = Classifier(Normalize([0.5], [0.3]), nn.Flatten(), Dcnfis(kind="dcnfis", name="dcnfis").build(48, 2)).eval()
    data, attacks = (IMAGES, model(IMAGES).argmax(1)), {"rule_flip": {"steps": 3}}
    plain = survivors(model, *data, attacks=attacks)
    assert 0 < sum(plain) < len(plain)
    for wrapped in (nn.Sequential(nn.Identity(), model), Through(model), lambda images: model(images)):
        assert survivors(wrapped, *data, attacks=attacks) == plain


def read_only(array):
    array.flags.writeable = False
    return array


PAIRS = TensorDataset(IMAGES, LABELS)
DATA = {
    "reversed channels": (IMAGES.flip(1).permute(0, 2, 3, 1).numpy()[..., ::-1].transpose(0, 3, 1, 2), LABELS),
    "read-only": (read_only(IMAGES.double().numpy()), read_only(np.eye(2)[LABELS])),
    "requires_grad": (IMAGES.clone().requires_grad_(), LABELS),
    "lists": (list(IMAGES), LABELS.tolist()),
    "Dataset": (PAIRS,),
    "DataLoader": (DataLoader(PAIRS, 8, shuffle=True, drop_last=True),),
    "dicts": (DataLoader([{"pixel_values": image, "label": label} for image, label in PAIRS], 7),),
}


@pytest.mark.parametrize("form", DATA)
def test_forms_of_the_images_give_the_exact_figures(form):
    state = torch.get_rng_state()
    assert survivors(MODEL, *DATA[form]) == EXACT.tolist()
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize("switch", ["cuda.matmul", "cudnn.conv", "mkldnn.matmul"])
def test_precision_switches_are_full_inside_and_as_before_afterwards(switch):
    backend, operation = switch.split(".")
    holder, seen = getattr(getattr(torch.backends, backend), operation), set()
    original = torch.backends._get_fp32_precision_state()
    try:
        holder.fp32_precision = "tf32"
        before = torch.backends._get_fp32_precision_state()
        assert survivors(Through(MODEL, lambda images: seen.add(holder.fp32_precision) or images)) == EXACT.tolist()
        assert (seen, holder.fp32_precision) == ({"ieee"}, "tf32")
        assert torch.backends._get_fp32_precision_state() == before
    finally:
        torch.backends._set_fp32_precision_state(original)


def test_an_attack_that_is_already_built_shows_a_form_that_works():
    form = {"fgsm": {"_target_": "torchattacks.FGSM"}}
    with pytest.raises(UserError) as refusal:
        survivors(MODEL, attacks=[torchattacks.FGSM(MODEL)])
    assert f"attacks={form}" in str(refusal.value)
    assert survivors(MODEL, attacks=form) == EXACT.tolist()


def test_a_library_model_is_not_silently_fed_raw_pixels():
    model = Through(MODEL, lambda normalized: normalized * 0.1 + 0.9)
    model.pretrained_cfg = {"mean": (0.9,) * 3, "std": (0.1,) * 3}
    with pytest.raises(UserError, match=r"90% right on normalised.*mean=\(0.9"):
        survivors(model)
    assert survivors(model, **model.pretrained_cfg) == EXACT.tolist()
