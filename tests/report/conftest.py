import io

import pytest
from helpers import ODD_NAMES, settings_for, store_made_up_run, store_made_up_runs
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from adv_anfis.config.settings import ReportSettings
from adv_anfis.report import write_report


@pytest.fixture
def undrawn(monkeypatch):
    """A figure's files hold its numbers, which is much quicker than drawing them."""

    def write_numbers(figure: Figure, file: io.BytesIO, **_):
        for axes in figure.axes:
            file.writelines(f"{line.get_xydata().round(9).tolist()}\n".encode() for line in axes.lines)
            file.writelines(f"{bar.get_width():.9f}\n".encode() for bar in axes.patches)

    monkeypatch.setattr(Figure, "savefig", write_numbers)
    monkeypatch.setattr(ConstrainedLayoutEngine, "execute", lambda *_: None)


EFFECTS = {"resnet18": 1.3, "vgg": 1.2, "convnet": 1.0}


def _reported(factory, name, *sweeps, **options):
    folder = factory.mktemp(name)
    for words in sweeps:
        store_made_up_runs(folder, words, **options)
    write_report(folder)
    return folder


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    """ANFIS helps ResNet18 and VGG, and leaves ConvNet as it is."""

    def effect(settings):
        gain = EFFECTS[settings.model.name] + 0.005 * (-1) ** settings.seed if settings.head.name == "anfis" else 1
        return gain * (1 + settings.seed / 10)

    words = "model=convnet,vgg,resnet18 head=fc,anfis dataset=mnist,cifar100 seed=0,1,2,3 protocol=pixel,normalized"
    return _reported(tmp_path_factory, "planted", words, effect=effect, images=2000)


@pytest.fixture(scope="session")
def ablation(tmp_path_factory):
    return _reported(
        tmp_path_factory, "ablation", "head=fc,anfis head.rules=5,20 train.epochs=1,10 seed=0,1", noise=0.3
    )


@pytest.fixture(scope="session")
def one_run(tmp_path_factory):
    return _reported(tmp_path_factory, "one_run", "dataset=sample eps=[0.02,0.05,0.1] eval.images=100")


@pytest.fixture(scope="session")
def ragged(tmp_path_factory):
    """With users' names for data sets, heads and classes, many ε, and runs that have had unlike work."""
    folder = tmp_path_factory.mktemp("ragged")
    for name, words in zip(
        ODD_NAMES, ("seed=0,1", "eval.escalate=false", "attack=rules", "eval.images=20"), strict=True
    ):
        for settings in settings_for("dataset=sample", "eps=[0.01,0.02,0.03,0.04,0.05,0.06,0.07,0.08,0.09]", words):
            data = settings.dataset.model_copy(update={"name": ODD_NAMES[0]})
            named = settings.model_copy(
                update={"dataset": data, "head": settings.head.model_copy(update={"name": name})}
            )
            store_made_up_run(folder, named, classes=(name, "other"), noise=0.3)
    with pytest.warns(UserWarning, match="missing from font"):
        write_report(folder, ReportSettings(baseline=ODD_NAMES[0]))
    return folder
