"""The part of a cell that needs torch: making its model, and making and storing each outcome."""

import time
from functools import cached_property

import numpy as np
import torch

from adv_anfis.accelerate.devices import choose_device, describe_device, running_on
from adv_anfis.data.images import draw
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.api import attackable
from adv_anfis.evaluation.examples import Examples
from adv_anfis.evaluation.normalized import NormalizedTarget, run_normalized
from adv_anfis.evaluation.pixel import run_attack, run_curve, run_escalation
from adv_anfis.evaluation.target import Target
from adv_anfis.experiment.make_model import make_run
from adv_anfis.experiment.stored_work import Holdings
from adv_anfis.models.classifier import Classifier
from adv_anfis.models.weights import load_model, serialize
from adv_anfis.results.outcomes import Outcome
from adv_anfis.results.records import Environment, EvaluationKey, RuleUse
from adv_anfis.results.store import OutcomeRecord, StoredOutcome
from adv_anfis.results.worst_case import worst_case
from adv_anfis.rules.use import assess
from adv_anfis.support.files import write_file
from adv_anfis.support.progress import log


class Worker:
    def __init__(self, holdings: Holdings) -> None:
        self.holdings, self.cell, self.settings = holdings, holdings.cell, holdings.cell.settings
        self.device = choose_device(self.settings.device)
        log.info(f"  on {describe_device(self.device)}")

    def ensure_model(self) -> None:
        old = self.holdings.record
        if old is not None and self.cell.folder.has_weights(old):
            return
        with running_on(self.device):
            self.holdings.record = make_run(self.cell, self.device)
        if old is not None and old.weights != self.holdings.record.weights:
            log.warning(
                "  The weights had to be made again, and differ. Outcomes of the old ones are kept but not used."
            )

    @cached_property
    def model(self) -> Classifier:
        model = load_model(self.cell.folder.path, self.device, trust=True)
        return model.to(memory_format=torch.channels_last)

    def test_images(self, count: int) -> Images:
        test = self.cell.data.test
        return Images.from_split(test.take(draw(test.labels, count)), self.device)

    @cached_property
    def target(self) -> Target:
        kind = NormalizedTarget if self.settings.protocol == "normalized" else Target
        return kind(self.model, self.test_images(self.cell.images), self.settings.seed)

    @cached_property
    def rules(self) -> RuleUse | None:
        assert self.holdings.record is not None
        on_test = self.holdings.record.test_rules
        if on_test is None or self.cell.images == len(self.cell.data.test):
            return on_test
        return assess(self.model, self.test_images(self.cell.images)).rules

    def evaluate(self, key: EvaluationKey) -> None:
        assert self.holdings.record is not None
        started, export = time.perf_counter(), self.holdings.export_path(key)
        examples, test = Examples() if export else Examples(key.examples), self.cell.data.test
        with attackable(self.model, self.device):
            outcome = self._outcome(key, examples)
            record = OutcomeRecord(
                key=key,
                weights=self.holdings.record.weights,
                role=outcome.role,
                findings=outcome.findings,
                rules=None if key.name == "curve" else self.rules,
                clamp_accuracy=self.target.clamp_accuracy if isinstance(self.target, NormalizedTarget) else None,
                seconds=time.perf_counter() - started,
                environment=Environment.here(describe_device(self.device)),
            )
            if key.examples:
                outcome.examples.update(examples.for_display(self.target, key.examples))
        attacked = draw(test.labels, key.images)
        if export:
            tensors = examples.tensors(self.target.images)
            tensors["clean"] = self.target.images.take(tensors["rows"]).pixels()
            write_file(export, serialize(tensors | {"rows": torch.from_numpy(attacked)[tensors["rows"]]}))
        self.cell.folder.write_outcome(StoredOutcome(record, outcome, np.isin(np.arange(len(test)), attacked)))
        log.info(f"  {key.name}{f' from {key.source}' if key.source else ''}: {record.seconds:.0f} s")

    def _outcome(self, key: EvaluationKey, examples: Examples) -> Outcome:
        norm, seed = self.settings.norm, self.settings.seed
        if key.name == "curve":
            return run_curve(Target(self.model, self.test_images(key.images), seed), norm)
        if key.name == "escalation":
            stored = map(self.holdings.read, self.holdings.attack_keys())
            worst = worst_case([each.outcome for each in stored if each])
            assert worst is not None
            return run_escalation(self.target, worst, norm, examples)
        attack = self.cell.attacks[key.name]
        if isinstance(self.target, NormalizedTarget):
            return run_normalized(self.target, key.name, attack, key.eps)
        source = None
        if key.source:
            source = Target(load_model(self.settings.results_dir / key.source, self.device), self.target.images, seed)
        return run_attack(self.target, key.name, attack, key.eps, norm, examples, source)
