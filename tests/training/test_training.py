import copy

import pytest
import torch
import torch.nn.functional as F
from helpers import sample_images, survived

import adv_anfis
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.rule_use import assess
from adv_anfis.results.records import Epoch, RuleUse
from adv_anfis.training.augment import augment
from adv_anfis.training.health import collapse_warnings, overfitting_warnings
from adv_anfis.training.loop import Trainer


def test_anfis_uses_its_rules(trained):
    assessment = assess(trained["anfis"], Images.of(*sample_images(1000), torch.device("cpu")))
    assert assessment.accuracy > 0.8
    assert assessment.rules.effective_rules > 10
    assert assessment.rules.frozen_accuracy < assessment.accuracy
    assert not assessment.rules.collapsed


def test_a_linear_head_in_disguise_is_called_so(command):
    assert "collapsed to a linear one" in command.run("head.rules=1")
    row = command.rows.iloc[0]
    assert row["effective_rules"] == pytest.approx(1)
    assert (row["rules_per_image"], row["frozen_changes"]) == (1, 0)
    assert row["frozen_accuracy"] == row["clean_accuracy"]


def test_firing_all_rules_alike_is_a_collapse_too(trained):
    model = copy.deepcopy(trained["anfis"])
    model.head.premises.log_widths.data += 2.5
    rules = assess(model, Images.of(*sample_images(200), torch.device("cpu"))).rules
    assert rules.rules_per_image > 19
    assert rules.collapsed
    assert RuleUse(effective_rules=20, rules_per_image=17.9, frozen_accuracy=0.78, frozen_agreement=0.994).collapsed
    assert not RuleUse(effective_rules=20, rules_per_image=13.4, frozen_accuracy=0.6, frozen_agreement=0.72).collapsed


def test_heads_see_the_same_batches_and_never_a_test_image(command, monkeypatch):
    seen, step = {}, Trainer._step

    def recording(self, adversary, pixels, labels):
        seen.setdefault(self.job.head.name, []).append(pixels)
        seen["validation"] = [self.validation.pixels()]
        return step(self, adversary, pixels, labels)

    monkeypatch.setattr(Trainer, "_step", recording)
    # 58 training images leave one over.
    command.run("-m", "head=fc,anfis", "train.epochs=2", "train.batch_size=19")
    fc, anfis, validation = (torch.cat(seen[name]).flatten(1) for name in ("fc", "anfis", "validation"))
    assert torch.equal(fc, anfis)
    assert not torch.equal(*fc.chunk(2))
    assert torch.cdist(fc, validation).min() > 0.1
    assert torch.cdist(torch.cat([fc, validation]), sample_images(1000)[0].flatten(1)).min() > 0.1


def test_augmentation_shifts_and_mirrors_whole_images():
    images = torch.rand(1, 3, 16, 24).expand(300, -1, -1, -1)
    framed = [F.pad(image, [2] * 4) for image in (images[0], images[0].flip(2))]
    possible = torch.stack([each[:, y : y + 16, x : x + 24] for each in framed for y in range(5) for x in range(5)])
    for flip, choices in ((False, 25), (True, 50)):
        matches = (augment(images, 0.125, flip)[:, None] == possible).flatten(2).all(2)
        assert (matches.sum(1) == 1).all()
        assert matches.any(0).sum() == choices


@pytest.mark.parametrize("recipe", ["adversarial", "trades"])
def test_robust_recipes_raise_robust_accuracy_and_keep_their_most_robust_epoch(command, trained, recipe):
    words = "train.epochs=3", "train.adversary.steps=1" if recipe == "adversarial" else "train.adversary.steps=3"
    command.run(
        "dataset=sample", "dataset.limit=1500", "train.batch_size=32", "train.crop=0", f"train={recipe}", *words
    )
    record, problem = command.folders[0].read_record(), sample_images(100)
    robust = [epoch.robust_accuracy for epoch in record.history]
    assert robust[record.chosen_epoch - 1] == max(robust)
    model = adv_anfis.load_model(command.folders[0].path)
    attack = {"pgd": {"steps": 20, "alpha_divisor": 8}}
    hardened, plain = (survived(each, *problem, attack, 0.1).mean() for each in (model, trained["anfis"]))
    assert hardened > plain + 0.15


def test_collapse_and_catastrophic_overfitting_are_reported():
    labels = torch.arange(100) % 10
    assert "constant classifier" in collapse_warnings(torch.zeros(100), labels)[0]
    assert not collapse_warnings(labels, labels)
    assert not collapse_warnings(torch.arange(100) < 1, torch.arange(100) < 1)
    history = [
        Epoch(loss=1, accuracy=accuracy, validation_accuracy=0.9, robust_accuracy=robust, seconds=1)
        for accuracy, robust in ((0.5, 0.4), (0.9, 0.01))
    ]
    assert not overfitting_warnings(history[::-1], warmup=0.5)
    assert "epoch 2" in overfitting_warnings(history, warmup=0.5)[0]


def test_a_frozen_timm_backbone_is_run_once_for_all_heads(command, monkeypatch):
    words = "model=timm", "model.name=test_resnet", "model.pretrained=false", "model.frozen=true", "eval.curve_images=0"
    command.run(*words, "head=fc")
    monkeypatch.setattr("adv_anfis.training.start._write_features", None)
    command.run(*words, "head=anfis")
    fuzzy, fc = (adv_anfis.load_model(folder.path) for folder in command.folders)
    assert all(map(torch.equal, fuzzy.backbone.state_dict().values(), fc.backbone.state_dict().values(), strict=True))
    assert fc.normalize.mean.flatten().tolist() == pytest.approx(fc.backbone.pretrained_cfg["mean"])
    assert "resnet18" in command.run("model=timm", "model.name=resnet81", succeeds=False)
