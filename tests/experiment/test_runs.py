"""Work is never lost, repeated or mixed up."""

import errno
import json
import multiprocessing
import os
import shutil
import time

import numpy as np
import pytest
import safetensors.torch
import torch
from conftest import QUICK_ATTACK, TINY
from helpers import sample_images

import adv_anfis
from adv_anfis.data.images import draw
from adv_anfis.results.plans import read_plans
from adv_anfis.results.store import read_outcome
from adv_anfis.results.study import Study
from adv_anfis.support.files import locked
from adv_anfis.training.loop import Trainer


def contents(command):
    """Everything that a result depends on."""
    return {
        (folder.path.name, path.name): (folder.read_record().weights, read_outcome(path).outcome.survived.tolist())
        for folder in command.folders
        for path in folder.outcome_paths()
    }


def in_another_folder(command, name):
    return type(command)(command.results.with_name(name), command.capture)


def start(command, output, *words):
    """A process of its own, forked from a server that imports torch once for all of them."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["adv_anfis.experiment.make_model", "adv_anfis.evaluation.pipeline", "torch._dynamo"]
    )
    arguments = ["run", f"results_dir={command.results}", *TINY, *QUICK_ATTACK, *words]
    script = f"""
import sys, adv_anfis.cli
sys.stdout = sys.stderr = open({str(output)!r}, "w", buffering=1, encoding="utf-8")
sys.exit(adv_anfis.cli.main({arguments!r}))
"""
    (process := context.Process(target=exec, args=(script, {}))).start()
    return process


def test_run_is_evaluate_on_load_model(command):
    command.run("dataset=sample", "eval.images=40")
    images, labels = sample_images(1000)
    rows = draw(labels.numpy(), 40)
    model, attack = adv_anfis.load_model(command.folders[0].path), {"pgd": {"steps": 4, "alpha_divisor": 2}}
    result = adv_anfis.evaluate(model, images[rows], labels[rows], attack, 0.05, escalate=False)
    stored = read_outcome(next(path for path in command.folders[0].outcome_paths() if "pgd" in path.name))
    assert (stored.outcome.survived == result.outcomes["pgd"].survived).all()
    assert command.folders[0].read_record().test_accuracy == int((model(images).argmax(1) == labels).sum()) / 1000
    assert not model.training


def test_a_new_attack_eps_or_protocol_does_not_retrain_and_overlaps_count_once(command):
    assert "epoch" in command.run("eps=[0.01,0.05]")
    assert "pgd:" not in command.run("eps=[0.05,0.01]")
    assert "epoch" not in command.run("eps=[0.05,0.1]")
    output = command.run("protocol=normalized")
    assert "epoch" not in output
    assert "not an L∞ robustness measurement" in output
    pixel = command.rows.query("protocol == 'pixel' and attack == 'pgd'")
    assert pixel["eps"].tolist() == [0.01, 0.05, 0.1]


def test_the_closing_search_runs_once_and_only_under_pixel(command):
    words = "eval.escalate=true", "eval.images=2", "eps=0.9"
    assert "escalation:" in command.run(*words)
    assert "(stored)" in command.run(*words)
    assert "escalation" not in command.run(*words, "protocol=normalized")


def test_seeds_repeat_and_differ_and_other_settings_are_not_pooled(command):
    command.run("-m", "seed=0,1", "train.epochs=1,2")
    twin = in_another_folder(command, "twin")
    twin.run("seed=0")
    assert contents(twin).items() <= contents(command).items()
    assert len({folder.read_record().weights for folder in command.folders}) == 4
    assert command.rows.groupby("variant")["seed"].nunique().to_dict() == {"train.epochs=1": 2, "train.epochs=2": 2}


@pytest.mark.parametrize("recipe", ["train=standard", "train=trades", "train.optimizer=sgd"])
def test_an_interrupted_training_resumes_to_the_same_weights(command, monkeypatch, recipe):
    words = recipe, "train.epochs=3", "train.batch_size=19"
    whole = in_another_folder(command, "whole")
    whole.run(*words)
    epoch = Trainer._epoch

    def interrupted(self, number):
        if number == 3:
            raise KeyboardInterrupt
        return epoch(self, number)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_epoch", interrupted)
        assert "The same command" in command.run(*words, succeeds=False)
    assert "Resuming after epoch 2" in command.run(*words)
    assert contents(command) == contents(whole)


def test_killed_and_simultaneous_runs_give_one_result_computed_once(command, tmp_path):
    words = "train.epochs=12", "eval.curve_images=0"
    whole = in_another_folder(command, "whole")
    whole.run(*words)
    victim = start(command, tmp_path / "killed", *words)
    while victim.is_alive() and not any(command.results.glob("*/*/*/checkpoint.safetensors")):
        time.sleep(0.005)
    victim.kill()
    victim.join()
    command("status")
    assert "0 running" in command.output
    for process in [start(command, tmp_path / name, *words) for name in "ab"]:
        process.join()
    outputs = [(tmp_path / name).read_text() for name in "ab"]
    assert "".join(outputs).count("pgd:") == 1
    assert all("Report:" in output for output in outputs)
    assert contents(command) == contents(whole)


def test_a_full_disk_is_named_and_harms_nothing(command, monkeypatch):
    command.run()
    before = contents(command)

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "The disk is full" in command.run("eps=0.2", succeeds=False)
    assert contents(command) == before
    assert not list(command.results.rglob("*.partial"))
    command.run("eps=0.2")


def test_one_failure_does_not_stop_a_sweep(command):
    output = command.run("-m", "train.learning_rate=1e30,0.001,1e20", "train.batch_size=8", succeeds=False)
    assert "2 of 3 cells failed" in output
    assert output.count("Training diverged") == output.count("log: ") == 2
    assert len(command.folders) == 1
    command("status")
    assert "1 done, 0 running, 2 failed, 0 missing" in command.output
    assert "failed   sample convnet-anfis seed 0 pixel (train.learning_rate=1e+30)" in command.output
    assert sum("Traceback" in path.read_text() for path in command.results.rglob("*.log")) == 2


def test_status_tells_running_from_abandoned(command):
    command.run()
    (cell,), _ = read_plans(command.results)
    cell.mark(command.results, "running")
    with locked(cell.log_path(command.results).parent, cell.name):
        assert cell.state(command.results) == "running"
    assert cell.state(command.results) == "missing"
    command.run()
    assert cell.state(command.results) == "done"
    command.folders[0].outcome_paths()[0].unlink()
    assert cell.state(command.results) == "missing"


@pytest.mark.parametrize("pattern", ["run.json", "weights-*", "outcomes/pixel-pgd-*"])
def test_a_damaged_file_is_named_and_redone_alone(command, pattern):
    command.run("-m", "seed=0,1")
    before, (path,) = contents(command), command.folders[0].path.glob(pattern)
    path.write_bytes(path.read_bytes()[:200])
    study = Study.read(command.results)
    assert 1 in set(command.rows["seed"])
    assert "weights" in pattern or path.name in study.problems[0]
    output = command.run("-m", "seed=0,1")
    assert f"{path} is damaged" in output
    assert (output.count("epoch 1/1"), output.count("pgd:")) == ((0, 1) if "pgd" in pattern else (1, 0))
    assert contents(command) == before


def test_a_newer_format_is_left_alone(command):
    command.run()
    path = command.folders[0].record_path
    path.write_text(newer := json.dumps(json.loads(path.read_text()) | {"format": 99}))
    assert "Upgrade" in command.run(succeeds=False)
    assert path.read_text() == newer


def test_folders_merge_by_copying_and_outcomes_stay_with_their_weights(command):
    command.run()
    other = in_another_folder(command, "other")
    other.run("-m", "seed=0,1", "eps=0.2")
    # As if seed 0 had been trained on another machine
    folder = other.folders[0]
    folder.write_record(folder.read_record().model_copy(update={"weights": "elsewhere"}))
    shutil.copytree(other.results, command.results, dirs_exist_ok=True)
    assert set(command.rows["seed"]) == {1}
    command.run()
    assert set(command.rows["seed"]) == {0, 1}


def test_outcomes_without_weights_count_as_done(command):
    command.run()
    next(command.folders[0].path.glob("weights-*")).unlink()
    assert "(stored)" in command.run()
    assert "epoch" in command.run("eps=0.2")
    assert set(command.rows["eps"]) == {0.05, 0.2}


def test_changed_data_makes_a_new_run(command):
    images, labels = sample_images(80)
    (folder := command.results.parent / "data").mkdir()
    for brightest in (255, 200):
        pixels = (brightest * images[:, 0]).byte().numpy()
        np.savez(folder / "mnist.npz", train_images=pixels, train_labels=labels, test_images=pixels, test_labels=labels)
        command.run("dataset=mnist")
    assert command.rows["variant"].nunique() == 2


def test_exported_examples_are_adversarial_and_inside_the_ball(command):
    command.run("dataset=sample", "eval.images=20", "eps=[0.0123,0.2]", "eval.export=true")
    folder = command.folders[0].path
    saved = safetensors.torch.load_file(next(folder.glob("examples/pixel-pgd-*")))
    images, labels = (tensor[saved["rows"]] for tensor in sample_images(1000))
    assert len(labels) > 5
    assert torch.equal(saved["clean"], images)
    assert (adv_anfis.load_model(folder)(saved["adversarial"]).argmax(1) != labels).all()
    assert ((saved["adversarial"] - images).abs().amax((1, 2, 3)) <= saved["eps"] + 1e-7).all()


def test_a_sweep_transfers_between_all_its_runs(command):
    command.run("-m", "head=fc,anfis", "seed=0,1", "attack=transfer", "attack.transfer.steps=2", "eval.curve_images=0")
    pairs = command.rows.query("attack == 'transfer'")
    assert len(set(zip(pairs["run"], pairs["source"], strict=True))) == len(pairs) == 12


@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod.module."])
def test_a_model_trained_elsewhere_is_attacked_without_training(command, trained, tmp_path, prefix):
    state = {prefix + name: tensor for name, tensor in trained["fc"].state_dict().items()}
    torch.save({"state_dict": state}, path := tmp_path / "theirs.pt")
    assert "epoch" not in command.run(f"weights={path}", "head=fc")
    images, _ = sample_images(4)
    assert torch.allclose(adv_anfis.load_model(command.folders[0].path)(images), trained["fc"](images))
    assert "head.premises.centres" in command.run(f"weights={path}", "head=anfis", succeeds=False)


def test_imported_weights_are_never_unpickled_nor_their_normalisation_guessed(command, trained, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    torch.save({"weight": Payload()}, path := tmp_path / "theirs.pt")
    assert "more than tensors" in command.run(f"weights={path}", succeeds=False)
    assert not (tmp_path / "unpickled").exists()
    torch.save({name: tensor for name, tensor in trained["fc"].state_dict().items() if "normalize" not in name}, path)
    assert "dataset.mean" in command.run(f"weights={path}", "head=fc", succeeds=False)
    command.run(f"weights={path}", "head=fc", "dataset.mean=0.25", "dataset.std=0.5")
    assert command.folders[0].read_record().data.mean == (0.25,)


def test_joblib_workers_share_a_folder_and_a_dying_one_stops_nothing(command, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "dying.py").write_text("import os\n\ndef head(features, classes):\n    os._exit(1)\n")
    (tmp_path / "head").mkdir()
    (tmp_path / "head" / "dying.yaml").write_text("_target_: dying.head")
    words = "-m", "launcher=joblib", "hydra.launcher.n_jobs=2", "head=dying,fc,anfis", "--config-dir", str(tmp_path)
    output = command.run(*words, succeeds=False)
    assert "1 of 3 cells failed" in output
    assert set(command.rows["head"]) == {"fc", "anfis"}
