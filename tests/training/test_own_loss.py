import pytest

LOSSES = """
import torch.nn.functional as F
import torchattacks

def smoothed(model, images, labels, smoothing):
    return F.cross_entropy(model(images), labels, label_smoothing=smoothing)

def attacked(model, images, labels):
    return F.cross_entropy(model(torchattacks.FGSM(model, 0.1)(images, labels)), labels)

def unreduced(model, images, labels):
    return F.cross_entropy(model(images), labels, reduction="none")
"""


@pytest.fixture
def own(command, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_losses.py").write_text(LOSSES)
    (tmp_path / "train").mkdir()

    def run(loss, *words, **options):
        (tmp_path / "train" / "mine.yaml").write_text(f"defaults: [standard, _self_]\nname: mine\nloss: {loss}")
        return command.run("--config-dir", str(tmp_path), "train=mine", *words, **options)

    return run


def test_plain_cross_entropy_gives_the_standard_weights_and_its_source_is_part_of_the_run(command, own, tmp_path):
    command.run()
    own("{_target_: my_losses.smoothed, smoothing: 0.0}")
    assert len(command.folders) == 2
    assert len({folder.read_record().weights for folder in command.folders}) == 1
    own("{_target_: my_losses.smoothed, smoothing: 0.0}", "train.loss.smoothing=0.2")
    assert len({folder.read_record().weights for folder in command.folders}) == 2
    (tmp_path / "my_losses.py").write_text(LOSSES + "# edited")
    own("{_target_: my_losses.smoothed, smoothing: 0.0}")
    assert len(command.folders) == 4


def test_it_may_attack_the_model_and_its_mistakes_are_named(own):
    assert "epoch 1/1" in own("{_target_: my_losses.attacked}")
    assert "return one number" in own("{_target_: my_losses.unreduced}", succeeds=False)
    assert "Did you mean smoothing?" in own("{_target_: my_losses.smoothed, smothing: 0}", succeeds=False)
    assert "or a _target_" in own("focal", succeeds=False)
