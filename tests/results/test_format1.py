"""A results folder written by release 0.1.0, with the logits and the table that it gave there."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import sample_images, settings_for

import adv_anfis
from adv_anfis.experiment.cells import Cell
from adv_anfis.results.store import RunFolder, read_outcome

STORED = Path(__file__).with_name("format1")
CONVNETS = ["dataset.limit=200", "train.epochs=2", "train.batch_size=16", "head=fc,anfis,dcnfis", "head.rules=2"]
ATTACKS = ["eval.images=20", "eps=[0.02,0.1]", "attack.square.queries=50", "attack.pgd.steps=35"]
# What restores the defaults of 0.1.0
FORMER = ["head.variance_floor=0", "head.sharpness=0"]


@pytest.mark.parametrize("name", ["convnet-fc", "convnet-anfis", "convnet-dcnfis"])
def test_its_models_give_the_same_logits(name):
    logits = adv_anfis.load_model(next(STORED.glob(f"sample/{name}/*")))(sample_images(4)[0])
    assert logits.detach().numpy() == pytest.approx(np.load(STORED / "logits.npz")[name], abs=1e-4)


def test_it_opens_whole(reporting):
    shutil.copytree(STORED, reporting.results)
    assert all(read_outcome(path) for folder in RunFolder.all_in(STORED) for path in folder.outcome_paths())
    assert reporting("report") == 0
    assert "damaged" not in reporting.output
    before, after = (pd.read_csv(path / "results.csv") for path in (STORED, reporting.results / "report"))
    both = before.merge(after, "outer", ["run", "protocol", "attack", "source", "eps"], suffixes=("_before", ""))
    assert len(both) == len(before) == len(after)
    attacks = both[both["attack"] != "worst"]
    for column in ("clean_accuracy", "adversarial_accuracy", "test_accuracy", "effective_rules", "clamp_accuracy"):
        assert attacks[column].tolist() == pytest.approx(attacks[f"{column}_before"].tolist(), nan_ok=True)
    assert (both["adversarial_accuracy"] <= both["adversarial_accuracy_before"]).all()


def test_its_resnet_has_the_small_stem_and_is_not_taken_for_a_new_one():
    assert RunFolder(next(STORED.glob("sample/resnet18-fc/*"))).read_record().run.model.stem == "small"
    words = "dataset=sample", "dataset.limit=32", "train.epochs=1", "train.batch_size=16", "model=resnet18", "head=fc"
    small, standard = (Cell(settings) for settings in settings_for(*words, "model.stem=small,standard"))
    assert (STORED / "sample" / "resnet18-fc" / small.folder.path.name).exists()
    assert standard.folder != small.folder


def test_its_commands_find_their_work_done(command):
    shutil.copytree(STORED, command.results)
    words = "-m", "dataset=sample", *CONVNETS, *ATTACKS, *FORMER, "protocol=pixel,normalized"
    assert command("run", *words, "eval.escalate=false", "eval.curve_images=0") == 0
    assert "6 already done" in command.output
