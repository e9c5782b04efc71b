"""A stored run is a thing: it is listed, and can be named by its folder."""

import shutil

import numpy as np
import pytest
from helpers import sample_images
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from adv_anfis.experiment import tensorboard


def name_of(command, number=0):
    return command.folders[number].path.relative_to(command.results).as_posix()


def test_status_lists_the_runs_of_a_copied_folder(command, tmp_path):
    command.run("-m", "head.rules=2,3")
    without = next(folder for folder in command.folders if folder.read_record().run.head.rules == 3)
    next(without.path.glob("weights-*")).unlink()
    command.results = shutil.copytree(command.results, tmp_path / "copy", ignore=shutil.ignore_patterns("sweeps"))
    assert command("status") == 0
    for number, line in enumerate(command.output.splitlines()[1:3]):
        record = command.folders[number].read_record()
        rules, accuracy = record.run.head.rules, f"{record.test_accuracy:.1%}"
        expected = (
            f"{name_of(command, number)} head.rules={rules} {accuracy} {'no' if rules == 3 else 'yes'} pgd (8 images)"
        )
        assert line.split() == expected.split()
    assert command("run", f"run={without.path.relative_to(without.path.parents[2])}") == 1
    assert "weights" in command.output


def test_a_folder_stands_for_its_settings_images_and_eps(command):
    command.run("head.rules=3", "seed=2", "train.learning_rate=0.01")
    words = f"run={name_of(command)}", "eval.escalate=false"
    assert command("run", *words, "attack=fgsm") == 0, command.output
    assert "epoch" not in command.output
    assert command.rows.query("attack == 'fgsm'")[["seed", "eps", "images"]].values.tolist() == [[2, 0.05, 8]]
    assert command("explain", *words, "attack.pgd.steps=2") == 0, command.output
    assert len(list(command.results.glob("explain/*"))) == len(command.folders) == 1
    assert command("run", *words, "head=fc") == command("run", "run=sample/convnet-anfis/seed2") == 1
    assert name_of(command) in command.output


def test_own_images_are_found_on_this_machine_and_asked_for_on_another(command, tmp_path):
    images, labels = sample_images(60)
    np.savez(path := tmp_path / "mine.npz", train_images=images.numpy(), train_labels=labels % 2)
    command.run("dataset=custom", f"dataset.path={path}", "head=fc")
    words = "run", f"run={name_of(command)}", "attack=fgsm", "eval.escalate=false"
    assert command(*words, f"data_dir={tmp_path / 'data'}") == 0, command.output
    elsewhere = f"data_dir={tmp_path / 'elsewhere'}"
    assert command(*words, elsewhere) == 1
    assert "dataset.path" in command.output
    assert command(*words, elsewhere, "dataset=custom", f"dataset.path={path}") == 0, command.output
    assert len(command.folders) == 1


def test_tensorboard_gets_the_curves_and_figures_if_it_is_installed(command, monkeypatch):
    command.run()
    assert not (command.results / "tensorboard").exists()
    monkeypatch.setattr(tensorboard, "find_spec", lambda name: True)
    command.run("train.epochs=2")
    (folder,) = command.results.glob("tensorboard/*/*/*")
    events, row = (
        EventAccumulator(str(folder)).Reload(),
        command.rows.query("attack == 'pgd' and run.str.endswith(@folder.name)"),
    )
    assert [event.step for event in events.Scalars("training/loss")] == [1, 2]
    assert events.Scalars("pixel Linf/pgd at 0.05")[0].value == pytest.approx(row["adversarial_accuracy"].item())
