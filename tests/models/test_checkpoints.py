"""Checkpoints as other tools save them load, or get a message that names the cause."""

import subprocess
from argparse import Namespace
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import settings_for
from torch import nn

from adv_anfis import UserError
from adv_anfis.models.classifier import Classifier, Normalize
from adv_anfis.models.imported import import_weights

DATASET = settings_for("dataset.mean=0", "dataset.std=1")[0].dataset


def network():
    return nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(8, 3))


STATE, OTHER = network().state_dict(), network().state_dict()


def prefixed(prefix, state=STATE):
    return {prefix + name: tensor for name, tensor in state.items()}


def loads_the_weights(path, key=None):
    model = Classifier(Normalize([0], [1]), network(), nn.Identity())
    import_weights(model, path, DATASET, key)
    return all(tensor.equal(STATE[name]) for name, tensor in model.backbone.state_dict().items())


class Hyperparameters(dict):
    pass


CHECKPOINTS = {
    "Lightning": {
        "state_dict": prefixed("model."),
        "optimizer_states": [{"state": {0: {"exp_avg": torch.ones(2)}}}],
        "callbacks": {"ModelCheckpoint": {"best_model_score": torch.tensor(0.9)}},
        "hyper_parameters": Hyperparameters(root=Path("data")),
    },
    "under another key": {"model_state": STATE, "epoch": 3},
    "beside NumPy values": {
        "net": STATE,
        "acc": np.float64(0.9),
        "curve": np.arange(3),
        "log": defaultdict(list, a=[1]),
    },
    "beside a Namespace": {"model": prefixed("module._orig_mod."), "args": Namespace(lr=0.1)},
    "beside an average": {"state_dict": STATE, "state_dict_ema": OTHER},
}


@pytest.mark.parametrize("form", CHECKPOINTS)
def test_forms_of_a_checkpoint_give_the_same_weights(tmp_path, form):
    torch.save(CHECKPOINTS[form], tmp_path / "theirs.ckpt")
    assert loads_the_weights(tmp_path / "theirs.ckpt")


@pytest.mark.parametrize(
    ("content", "key"),
    [
        ({"student": STATE, "teacher": OTHER}, "student"),
        ({"state_dict": prefixed("model.") | {"normalizer.mean": torch.ones(1)}}, "state_dict.model"),
    ],
)
def test_an_ambiguous_checkpoint_names_the_setting_that_resolves_it(tmp_path, content, key):
    torch.save(content, path := tmp_path / "theirs.pt")
    with pytest.raises(UserError, match=f"weights_key={key}"):
        loads_the_weights(path)
    assert loads_the_weights(path, key)


def test_no_code_in_a_checkpoint_is_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return subprocess.call, (["touch", str(tmp_path / "ran")],)

    torch.save({"model": STATE, "extra": Payload()}, tmp_path / "theirs.pt")
    assert loads_the_weights(tmp_path / "theirs.pt")
    assert not (tmp_path / "ran").exists()
    assert not any("subprocess" in str(entry) for entry in torch.serialization.get_safe_globals())


def test_an_unreadable_checkpoint_names_its_cause(tmp_path):
    torch.save(STATE, whole := tmp_path / "whole.pt")
    (tmp_path / "cut.pt").write_bytes(whole.read_bytes()[:900])
    (tmp_path / "cut.safetensors").write_bytes(safetensors.torch.save(STATE)[:-9])
    (tmp_path / "pointer.pt").write_text("version https://git-lfs.github.com/spec/v1")
    torch.save(STATE, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    torch.save(network(), tmp_path / "model.pt")
    causes = {"cut.pt": "cut short", "cut.safetensors": "cut short", "pointer.pt": "Git LFS", "old.pt": "before 1.6"}
    for name, cause in (causes | {"model.pt": "whole pickled model"}).items():
        with pytest.raises(UserError, match=cause):
            loads_the_weights(tmp_path / name)
