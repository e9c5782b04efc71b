import dataclasses
import os

import pytest
import torch
from helpers import sample_images
from hypothesis import settings

import adv_anfis
from adv_anfis import cli
from adv_anfis.results.rows import Rows
from adv_anfis.results.store import RunFolder
from adv_anfis.results.study import Study
from adv_anfis.support.progress import log

settings.register_profile("quick", deadline=None, derandomize=True, database=None, max_examples=25)
settings.load_profile("quick")

TINY = [
    "dataset=sample",
    "dataset.limit=64",
    "train.epochs=1",
    "eval.images=8",
    "eps=[0.05]",
    "device=cpu",
    "eval.curve_images=0",
]
QUICK_ATTACK = ["attack=pgd", "attack.pgd.steps=4", "attack.pgd.alpha_divisor=2", "eval.escalate=false"]


@dataclasses.dataclass
class Command:
    """The command line, in this process and on a folder of its own."""

    results: object
    capture: object
    output: str = ""

    def __call__(self, *words):
        status = cli.main([words[0], f"results_dir={self.results}", *words[1:]])
        self.output = "".join(self.capture.readouterr())
        return status

    def run(self, *words, command="run", succeeds=True):
        """A cell that takes a fraction of a second, unless `words` say otherwise."""
        attack = [] if any(word.startswith("attack=") for word in words) else QUICK_ATTACK
        data = [] if any(word.startswith("dataset=") for word in words) else TINY[:2]
        status = self(command, *data, *TINY[2:], *attack, f"data_dir={self.results.parent / 'data'}", *words)
        assert (status == 0) == succeeds, self.output
        assert "Traceback" not in self.output
        return self.output

    @property
    def folders(self):
        return RunFolder.all_in(self.results)

    @property
    def rows(self):
        return Rows(Study.read(self.results)).results()


@pytest.fixture
def reporting(tmp_path, capsys):
    yield Command(tmp_path / "results", capsys)
    log.handlers.clear()


def skip_the_report(monkeypatch):
    """Drawing it would take most of the time."""
    for module in ("adv_anfis.experiment.explain", "adv_anfis.experiment.run"):
        monkeypatch.setattr(f"{module}.write_report", lambda results_dir, *_: results_dir)


@pytest.fixture
def command(reporting, monkeypatch):
    skip_the_report(monkeypatch)
    return reporting


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """ConvNets by head, trained briefly on the sample; in float32, so that every CPU gets much the same ones."""
    # Parallel workers share the folder, and start on different heads.
    worker, folder = os.environ.get("PYTEST_XDIST_WORKER"), tmp_path_factory.getbasetemp()
    results, heads = (folder.parent if worker else folder) / "trained", "anfis,fc" if worker == "gw1" else "fc,anfis"
    recipe = ["train.epochs=2", "train.batch_size=64", "train.mixed_precision=false"]
    words = ["dataset=sample", f"head={heads}", *TINY[3:], *recipe, *QUICK_ATTACK]
    with pytest.MonkeyPatch.context() as monkeypatch:
        skip_the_report(monkeypatch)
        assert cli.main(["run", "-m", f"results_dir={results}", *words]) == 0
    return {head: adv_anfis.load_model(next(results.glob(f"sample/convnet-{head}/*"))) for head in ("fc", "anfis")}


@pytest.fixture(scope="session")
def fashion():
    return sample_images(64)


@pytest.fixture(autouse=True, scope="session")
def _as_if_without_tensorboard():
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("adv_anfis.experiment.tensorboard.find_spec", lambda name: None)
        yield


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
