"""Training curves and final figures for TensorBoard, where it is installed."""

from importlib.util import find_spec
from pathlib import Path

lazy from torch.utils.tensorboard import SummaryWriter

from adv_anfis.experiment.stored_work import StoredWork
from adv_anfis.results.evidence import Evidence
from adv_anfis.results.outcomes import format_eps


def log_to_tensorboard(work: StoredWork) -> None:
    if work.record is None or not find_spec("tensorboard"):
        return
    settings = work.cell.settings
    folder = settings.results_dir / "tensorboard" / Path(*work.cell.folder.path.parts[-3:])
    evidence, is_first = Evidence.of([each.outcome for each in work.outcomes()]), not folder.exists()
    with SummaryWriter(str(folder)) as writer:
        for number, epoch in enumerate(work.record.history * is_first, 1):
            for name, value in epoch.model_dump(exclude_none=True).items():
                writer.add_scalar(f"training/{name}", value, number)
        figures = {"test_accuracy": work.record.test_accuracy}
        for outcome in evidence.with_worst if settings.protocol == "pixel" else evidence.outcomes:
            for step, eps in enumerate(outcome.eps):
                tag = f"{settings.protocol} {settings.norm}/{outcome.attack} at {format_eps(eps).replace('/', ' of ')}"
                figures[tag] = outcome.metrics(step)["adversarial_accuracy"]
        for tag, value in figures.items():
            writer.add_scalar(tag, value, work.record.chosen_epoch)
