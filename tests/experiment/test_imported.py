"""A model trained elsewhere gets its true figures on the user's folder."""

import sys

import numpy as np
import pytest
import torch
from helpers import settings_for
from PIL import Image
from torch import nn

from adv_anfis.experiment.cells import Cell
from adv_anfis.results.store import read_outcome

NETWORK = """
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3 * 16 * 16, 3)

    def forward(self, images):
        return self.layer(images.flatten(1)), images.flatten(1)
"""


@pytest.fixture
def attack(command, tmp_path, monkeypatch):
    """Runs a linear model whose output i answers to a bright band i, on grey pictures that were saved as RGB."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "theirs", raising=False)
    (tmp_path / "theirs.py").write_text(NETWORK)
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "theirs.yaml").write_text("_target_: theirs.Net")
    bands = nn.functional.one_hot(torch.arange(16) // 5).T[:3, :, None].expand(3, 16, 16).float()
    # The channels nearly cancel, so that an attack on each of them is far stronger than one on all alike.
    weight = (bands[:, None] * torch.tensor([2.0, -2, 1]).view(3, 1, 1)).flatten(1)
    torch.save({"model_state": {"layer.weight": weight, "layer.bias": torch.zeros(3)}}, tmp_path / "theirs.pt")

    def attacking(outputs, *words, succeeds=True):
        for split, count in (("train", 2), ("val", 6)):
            for band, name in zip(bands, outputs, strict=True):
                (folder := tmp_path / "set" / split / name).mkdir(parents=True, exist_ok=True)
                for number in range(count):
                    grey = (90 + 10 * count + number + 51 * band).byte().numpy()
                    Image.fromarray(grey).convert("RGB").save(folder / f"{number}.png")
        data = "dataset=custom", f"dataset.path={tmp_path / 'set'}", "dataset.mean=0", "dataset.std=1"
        model = "--config-dir", str(tmp_path), "model=theirs", "head=none", f"weights={tmp_path / 'theirs.pt'}"
        return command.run(*data, *model, *words, succeeds=succeeds)

    return attacking


@pytest.mark.parametrize("outputs", [("1", "10", "2"), ("1", "2", "10"), ("Zebra", "ant", "bee")])
def test_the_order_of_imagefolder_and_ours_both_give_the_true_accuracy_on_val(attack, command, outputs):
    attack(outputs)
    record = command.folders[0].read_record()
    assert (record.data.classes, record.test_accuracy, record.data.sizes["test"]) == (outputs, 1, 18)


def test_any_other_order_is_noticed_and_can_be_given(attack, command):
    outputs, setting = ("cat", "ant", "bee"), 'dataset.classes=["cat", "ant", "bee"]'
    assert setting in attack(outputs, succeeds=False)
    assert not command.folders
    attack(outputs, setting)
    assert command.folders[0].read_record().test_accuracy == 1


def test_grey_pictures_are_attacked_in_the_three_channels_of_the_model(attack, command):
    # A lead of 0.2 falls at ε = 0.02 in three channels, and would last until 0.1 in one.
    attack("abc", "eps=[0.015,0.025]")
    (path,) = command.folders[0].outcome_paths()
    assert read_outcome(path).outcome.survived.mean(1).tolist() == [1, 0]


def test_a_timm_backbone_gets_grey_pictures_in_as_many_channels_as_their_files(tmp_path):
    for mode, channels in (("L", 1), ("RGB", 3)):
        for number in range(10):
            (folder := tmp_path / mode / str(number % 2)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.full((16, 16), number, np.uint8)).convert(mode).save(folder / f"{number}.png")
        words = "dataset=custom", f"dataset.path={tmp_path / mode}", f"data_dir={tmp_path}"
        assert Cell(*settings_for(*words, "model=timm", "model.name=resnet18")).data.shape[0] == channels
        assert Cell(*settings_for(*words)).data.shape[0] == 1
