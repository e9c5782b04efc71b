import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import settings_for

import adv_anfis
from adv_anfis import cli

OWN_HEAD = """
from torch import nn

class Head(nn.Linear):
    def __init__(self, features, classes, bias=True):
        super().__init__(features, classes, bias)

def backbone(in_channels, width=4):
    return nn.Sequential(nn.Conv2d(in_channels, width, 3, stride=4), nn.ReLU())
"""


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("model=resnet", "resnet18"),
        ("sed=1", "seed"),
        ("+sed=1", "seed"),
        ("train.epoch=1", "epochs"),
        ("+train.epoch=1", "epochs"),
        ("train.epochs=ten", "train.epochs=ten"),
        ("head.rules=0", "head.rules=0"),
        ("head.rules=201", "200"),
        ("head=fc head.rules=5", "head.rules"),
        ("head.membership=gauss", "'gaussian'"),
        ("attack=square attack.pgd.steps=3", "attack.pgd.steps"),
        ("dataset=CIFAR10", "cifar10"),
        ("dataset=cifar-10", "cifar10"),
        ("dataset=fashion-mnist", "fashion_mnist"),
        ("dataset=custom", "dataset.path"),
        ("model=timm", "model.name"),
        ("seed=0,1", "-m"),
        ("seed=-1", "seed=-1"),
        ("eps=8", "8/255"),
        ("eps=[2,8]", "8/255"),
        ("eps=[]", "at least one"),
        ("eps=much", "8/255"),
        ("eps=2/255,8/255", "eps=[2/255,8/255]"),
        ("norm=L1", "Linf or L2"),
        ("protocol=normalised", "'normalized'"),
        ("protocol=normalized attack=strong", "protocol=pixel"),
        ("train.loss=trades", "train=trades"),
        ("device=gpu", "cuda"),
        ("resnet18", "key=value"),
        ("eps=[0.1", "cannot be read"),
        ("--config-dir nowhere", "not a folder"),
        ("--frobnicate", "--help"),
    ],
)
def test_a_mistake_gets_one_short_message_before_any_work(command, monkeypatch, words, expected):
    monkeypatch.setattr("adv_anfis.experiment.fitting.load_dataset", None)
    assert command("run", *words.split()) == 1
    assert expected in command.output
    assert len(command.output.splitlines()) == 1
    assert not command.results.exists()


def test_radii_may_be_fractions_alone_or_in_lists():
    for text, expected in {"8/255": (8 / 255,), "0.0314": (0.0314,), "[2/255, 0.1]": (2 / 255, 0.1), "0": (0,)}.items():
        assert settings_for(f"eps={text}")[0].eps == expected
    assert settings_for("dataset=cifar100")[0].eps == (2 / 255, 8 / 255, 16 / 255)
    assert settings_for("dataset=fashion_mnist")[0].eps == (0.1, 0.2, 0.3)


@pytest.mark.parametrize("position", range(4))
def test_multirun_may_stand_anywhere(capsys, position):
    words = ["run", "seed=0,1", "head=fc,anfis"]
    words.insert(position, "-m")
    assert cli.main([*words, "--show"]) == 0
    assert capsys.readouterr().out.count("protocol: pixel") == 4


def test_presets_sweep_and_overrides_narrow_them():
    assert len(settings_for("experiment=paper")) == 3 * 3 * 4 * 5 * 2
    narrowed = settings_for("experiment=paper", "++seed=4", "model=vgg", "protocol=pixel", "head.rules=5,20")
    assert len(narrowed) == 4 * (1 + 2 + 2)
    assert {(settings.seed, settings.model.name) for settings in narrowed} == {(4, "vgg")}


@pytest.mark.parametrize("preset", ["quickstart", "paper", "rules", "memberships", "regularizers", "defenses"])
def test_every_preset_runs(command, preset):
    small = ["dataset=sample", "dataset.limit=32", "model=convnet", "seed=0", "eval.curve_images=0", "attack=pgd"]
    command.run(f"experiment={preset}", *small, "attack.pgd.steps=2", "eval.escalate=false")
    expected = {"quickstart": 2, "paper": 3, "rules": 11, "memberships": 9, "regularizers": 10, "defenses": 8}
    assert len(command.folders) == expected[preset]
    assert command.rows["adversarial_accuracy"].notna().all()


def test_the_users_own_yaml_and_classes_are_used_and_editing_them_makes_a_new_run(command, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_parts.py").write_text(OWN_HEAD)
    files = {
        "head/fc.yaml": "_target_: my_parts.Head\nbias: false",
        "model/tiny.yaml": "_target_: my_parts.backbone\nwidth: 3",
        "attack/bim.yaml": "bim:\n  _target_: torchattacks.BIM\n  steps: 2",
    }
    for name, text in files.items():
        (path := tmp_path / "conf" / name).parent.mkdir(parents=True)
        path.write_text(text)
    words = "--config-dir", str(tmp_path / "conf"), "head=fc", "model=tiny", "attack=bim"
    command.run(*words)
    assert command.folders[0].read_record().parameters == 3 * 10 + 3 * 49 * 10
    assert set(command.rows["attack"]) == {"bim", "escalation", "worst"}
    assert "(stored)" in command.run(*words)
    (tmp_path / "my_parts.py").write_text(OWN_HEAD + "# edited")
    (first,) = command.folders
    command.run(*words)
    (second,) = set(command.folders) - {first}
    assert "width" in command.run(*words, "+model.widht=2", succeeds=False)

    with pytest.raises(adv_anfis.UserError, match="trust=True"):
        adv_anfis.load_model(second.path)
    assert adv_anfis.load_model(second.path, trust=True).head.bias is None


def test_odd_paths_work_and_nothing_is_left_elsewhere(reporting, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reporting.results = Path("l'été, a=b (1)")
    output = reporting.run("device=auto")
    assert [path.name for path in tmp_path.iterdir()] == ["l'été, a=b (1)"]
    assert output.splitlines()[-1] == f"Report: {reporting.results / 'report' / 'index.html'}"
    assert (torch.cuda.get_device_name() if torch.cuda.is_available() else "on CPU") in output
    assert "\r" not in output


def test_a_missing_gpu_is_a_clear_error(command):
    assert "device=cpu" in command.run("device=cuda:99", succeeds=False)


def test_repeating_reporting_and_status_need_no_torch(command):
    words = ["dataset=sample", "dataset.limit=32", "train.epochs=1", "eps=0.3", "attack=pgd", "eval.escalate=false"]
    assert command("run", *words) == 0
    results = f"results_dir={command.results}"
    calls = [["run", results, *words], ["report", results], ["status", results]]
    script = f"import sys, adv_anfis.cli as c; assert not any(map(c.main, {calls})) and 'torch' not in sys.modules"
    without_greek = os.environ | {"PYTHONIOENCODING": "cp1252"}
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, env=without_greek)


def test_a_folder_without_runs_is_named(reporting):
    assert reporting("report") == reporting("status") == 1
    assert str(reporting.results) in reporting.output
