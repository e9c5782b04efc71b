"""A stored run is never passed off as another, overwritten or dropped."""

import json
import shutil
import sys

import numpy as np
import pytest
from helpers import settings_for
from omegaconf import OmegaConf

import adv_anfis
from adv_anfis.experiment.cells import Cell, distinct_cells
from adv_anfis.results.reading import read_runs
from adv_anfis.results.store import NewerFormatError, read_outcome
from adv_anfis.results.study import Study
from adv_anfis.support.hashing import file_digest


def test_train_eps_makes_another_run_only_where_training_uses_it():
    def runs(*words):
        return len(distinct_cells(settings_for("dataset=sample", "dataset.train_eps=0.05,0.2", *words)))

    assert (runs("head.agreement=1"), runs("train=adversarial"), runs()) == (2, 2, 1)


HEAD = """
from torch import nn

class Head(nn.Linear):
    def forward(self, features):
        from .parts import scaling
        return scaling.scaled(super().forward(features))
"""


def test_editing_a_module_that_the_head_imports_makes_a_new_run(command, tmp_path, monkeypatch):
    def edit(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        for module in [module for module in sys.modules if module.startswith("lab")]:
            monkeypatch.delitem(sys.modules, module)

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    edit("head/lab.yaml", "_target_: lab.head.Head")
    edit("lab/head.py", HEAD)
    edit("lab/parts/scaling.py", "import lab_constants\nscaled = lambda logits: lab_constants.SCALE * logits")
    edit("lab_constants.py", "SCALE = 1")
    words = "--config-dir", str(tmp_path), "head=lab"
    command.run(*words)
    (first,) = command.folders
    edit("lab/unrelated.py", "")
    assert "(stored)" in command.run(*words)
    edit("lab_constants.py", "SCALE = -1")
    with pytest.raises(adv_anfis.UserError, match="has changed"):
        adv_anfis.load_model(first.path)
    with pytest.warns(UserWarning, match="may differ"):
        adv_anfis.load_model(first.path, changed_code=True)
    assert "epoch" in command.run(*words)
    assert len(command.folders) == 2


def test_a_head_that_imports_only_libraries_keeps_the_digest_of_its_file(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (path := tmp_path / "lone_head.py").write_text("import os.path, numpy\ndef head(features, classes): ...")
    (settings,) = settings_for("dataset=sample", "head=fc", "~head.kind", "+head._target_=lone_head.head")
    assert Cell(settings).run.sources == {"head": file_digest(path)[:12]}


@pytest.mark.parametrize("loss", ["deleted", "damaged"])
def test_weights_that_come_out_different_make_a_run_beside_the_first(command, monkeypatch, loss):
    command.run()
    (first,) = command.folders
    before, (weights,) = first.record_path.read_bytes(), first.path.glob("weights-*")
    weights.unlink() if loss == "deleted" else weights.write_bytes(b"")
    # As on another machine
    monkeypatch.setattr("adv_anfis.models.scopes.derive_seed", lambda *parts: 1)
    assert "new run beside the first" in command.run("eps=0.2")
    assert first.record_path.read_bytes() == before
    assert command.rows.groupby("run")["eps"].unique().map(tuple).sort_values().tolist() == [(0.05,), (0.2,)]
    assert "(stored)" in command.run("eps=0.2")
    assert first.path.name in command.run()
    assert "epoch" not in command.run("eps=0.3")
    command("status")
    assert "3 done, 0 running, 0 failed, 0 missing" in command.output


def test_files_of_a_later_release_are_said_to_be_newer_and_left_alone(command):
    command.run()
    (folder,) = command.folders
    arrays = dict(np.load(path := folder.outcome_paths()[0]))
    arrays["record"] = np.frombuffer(arrays["record"].tobytes().replace(b'"kind":"pgd"', b'"kind":"new"'), np.uint8)
    np.savez(path, **arrays)
    with pytest.raises(NewerFormatError, match="the attack new"):
        read_outcome(path)
    stored = folder.record_path.read_text()
    for part, change in (("head", {"novelty": 1}), ("head", {"kind": "novel"}), ("train", {"optimizer": "muon"})):
        (record := json.loads(stored))["run"][part].update(change)
        folder.record_path.write_text(newer := json.dumps(record))
        assert "newer adv_anfis" in command.run(succeeds=False)
        assert "damaged" not in command.output
        assert "newer adv_anfis" in read_runs(command.results)[1][0]
        assert folder.record_path.read_text() == newer


def test_a_results_folder_inside_this_one_is_named_as_left_out(command, tmp_path):
    command.run()
    shutil.move(shutil.copytree(command.results, tmp_path / "copy"), command.results / "from kim")
    runs, problems = read_runs(command.results)
    command("status")
    assert len(runs) == 1
    assert all("from kim holds 1 runs that are left out" in text for text in (problems[0], command.output))


@pytest.mark.parametrize(
    ("words", "count"),
    [(["seed=range(100000)"], "100,000"), (["seed=range(10000000000)", "head=fc,anfis"], "20,000,000,000")],
)
def test_a_sweep_past_the_limit_is_refused_before_it_is_listed(command, words, count):
    assert f"{count} cells; a command takes 1 to 10,000" in command.run("-m", *words, succeeds=False)
    assert not command.results.exists()


def test_a_large_sweep_resolves_its_references_once_for_each_value_that_they_use(monkeypatch):
    calls, create = [], OmegaConf.to_container
    monkeypatch.setattr(OmegaConf, "to_container", lambda *a, **k: calls.append(k) or create(*a, **k))
    words = "train=adversarial", "seed=range(20)", "train.epochs=1,2,3", "dataset.train_eps=0.1,0.2"
    jobs = settings_for(*words, "eval.images=${explain.images}")
    assert len(jobs) == 120
    assert all((job.train.adversary.eps, job.eval.images) == (job.dataset.train_eps, 200) for job in jobs)
    assert sum(bool(options.get("throw_on_missing")) for options in calls) <= 2


def test_train_eps_sets_runs_apart_within_a_data_set_and_not_across_them(command):
    def groups():
        return [group for group in Study.read(command.results).groups if group.setup["head.agreement_eps"]]

    command.run("-m", "head=fc,anfis", "head.agreement=0,1")
    assert not any(group.apart["head.agreement_eps"] for group in Study.read(command.results).groups)
    command.run("head.agreement=1", "dataset.limit=32", "dataset.train_eps=0.2")
    assert [group.apart["head.agreement_eps"] for group in groups()] == ["", ""]
    command.run("head.agreement=1", "dataset.train_eps=0.2")
    assert sorted(group.apart["head.agreement_eps"] for group in groups()) == ["", "0.1", "0.2"]
