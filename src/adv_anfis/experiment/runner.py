"""One cell, from its data to its stored outcomes."""

import time
from collections.abc import Callable
from functools import cached_property

lazy import torch

from adv_anfis.data.images import Rows, draw
from adv_anfis.experiment.cells import Cell
from adv_anfis.experiment.stored_work import StoredWork
from adv_anfis.experiment.tensorboard import log_to_tensorboard
from adv_anfis.results.outcomes import Outcome
from adv_anfis.results.records import CURVE, Environment, EvaluationKey, RuleUse, RunRecord
from adv_anfis.results.store import OutcomeRecord, StoredOutcome
from adv_anfis.support.files import remove_partial_files, write_file
from adv_anfis.support.progress import log
lazy from adv_anfis.accelerate.devices import choose_device, describe_device, running_on
lazy from adv_anfis.data.tensors import Images
lazy from adv_anfis.evaluation.examples import Examples
lazy from adv_anfis.evaluation.normalized import clamp_accuracy
lazy from adv_anfis.evaluation.pipeline import Pipeline
lazy from adv_anfis.evaluation.rule_use import assess
lazy from adv_anfis.experiment.make_model import make_run
lazy from adv_anfis.models.weights import load_model, serialize


def run_cell(cell: Cell, with_transfer: bool = True) -> StoredWork:
    """Make whatever the store lacks of this cell. The caller holds the lock on its folder."""
    remove_partial_files(cell.folder.path)
    work = StoredWork(cell, with_transfer)
    if not work.is_complete:
        device = choose_device(cell.settings.device)
        log.info(f"  on {describe_device(device)}")
        with running_on(device):
            Evaluation(work, ensure_model(work, device), device).run()
        log_to_tensorboard(work)
    return work


def ensure_model(work: StoredWork, device: torch.device) -> RunRecord:
    old = work.record
    if old is not None and work.cell.folder.has_weights(old):
        return old
    with running_on(device):
        return work.store_model(*make_run(work.cell, device))


class Evaluation:
    """The pipeline on a stored run, whose folder is its store."""

    def __init__(self, work: StoredWork, run: RunRecord, device: torch.device) -> None:
        self.work, self.record, self.test, settings = work, run, work.cell.data.test, work.cell.settings
        self.model = load_model(work.cell.folder.path, device, trust=True).to(memory_format=torch.channels_last)
        self.images = Images.from_split(self.test.take(self.draw(work.request.images)), device)
        self.pipeline = Pipeline(
            self.model,
            self.images,
            settings.seed,
            work.request,
            self.draw,
            settings.eval.export,
            lambda source: load_model(settings.results_dir / source, device),
        )

    def run(self) -> None:
        self.pipeline.run(self)

    def draw(self, count: int) -> Rows:
        return draw(self.test.labels, count)

    @cached_property
    def rules(self) -> RuleUse | None:
        if self.record.test_rules is None or len(self.images) == len(self.test):
            return self.record.test_rules
        return assess(self.model, self.images).rules

    def outcome(self, key: EvaluationKey, make: Callable[[], tuple[Outcome, Examples]]) -> Outcome:
        if stored := self.work.read(key):
            return stored.outcome
        started = time.perf_counter()
        outcome, examples = make()
        record = OutcomeRecord(
            key=key,
            weights=self.record.weights,
            findings=outcome.findings,
            rules=None if key.name == CURVE else self.rules,
            clamp_accuracy=clamp_accuracy(self.pipeline.target) if key.protocol == "normalized" else None,
            seconds=time.perf_counter() - started,
            environment=Environment.here(describe_device(self.images.device)),
        )
        if export := self.work.export_path(key):
            tensors = examples.tensors(self.images)
            tensors["clean"] = self.images.take(tensors["rows"]).pixels()
            write_file(export, serialize(tensors | {"rows": torch.from_numpy(outcome.rows)[tensors["rows"]]}))
        self.work.cell.folder.write_outcome(StoredOutcome(record, outcome), len(self.test))
        log.info(f"  {key.name}{f' from {key.source}' if key.source else ''}: {record.seconds:.0f} s")
        return outcome
