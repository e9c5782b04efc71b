"""The `explain` command."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from adv_anfis.accelerate.devices import choose_device, running_on
from adv_anfis.attacks.pgd import Pgd
from adv_anfis.attacks.searches.base import Ball
from adv_anfis.attacks.searches.descent import Descent
from adv_anfis.config.named_attacks import attacks_by_name
from adv_anfis.config.norms import NORMS
from adv_anfis.config.settings import Settings
from adv_anfis.data.images import draw
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.target import Target, attackable
from adv_anfis.experiment.cells import Cell
from adv_anfis.models.classifier import Classifier
from adv_anfis.models.fuzzy import FuzzyHead
from adv_anfis.models.weights import load_model
from adv_anfis.report import write_report
from adv_anfis.report.explanation import render_explanation
from adv_anfis.results.store import explanation_path
from adv_anfis.rules.explanation import Explanation, explanation, follow
from adv_anfis.support.errors import UserError
from adv_anfis.support.files import write_file
from adv_anfis.support.progress import log

TRAINING_IMAGES = 2000


def _check_stored(cell: Cell) -> None:
    if not cell.folder.record_path.exists():
        others = len(list(cell.folder.path.parent.glob("*/run.json")))
        hint = f" {others} runs of this model have other settings: repeat theirs here, too." * bool(others)
        raise UserError(f"{cell.settings.results_dir} has no run with these settings. Make it with `run` first.{hint}")
    chosen, images = cell.settings.explain.image, len(cell.data.test)
    if chosen is not None and chosen >= images:
        raise UserError(f"explain.image={chosen}: the test images are numbered from 0 to {images - 1}.")


def _reports_pgd(cell: Cell) -> Descent:
    attacks = [*cell.request.attacks.values(), *attacks_by_name("pgd").values()]
    return next(attack for attack in attacks if isinstance(attack, Pgd)).descent()


def _explanation(cell: Cell, model: Classifier, device: torch.device) -> Explanation:
    settings, test = cell.settings, cell.data.test
    training = cell.data.training_and_validation(settings.train.validation_fraction)[0]
    cards_from = Images.from_split(training.take(draw(training.labels, TRAINING_IMAGES)), device)
    numbers = draw(test.labels, min(settings.explain.images, cell.request.images))
    target = Target(model, Images.from_split(test.take(numbers), device), settings.seed)
    balls, descent = [Ball(NORMS[settings.norm], eps) for eps in cell.request.eps if eps], _reports_pgd(cell)
    example = None
    if (number := settings.explain.image) is not None:
        example = follow(target, Images.from_split(test.take(np.array([number])), device), number, balls, descent)
    return explanation(target, numbers, cards_from, balls, descent, example)


def _explain_cell(cell: Cell) -> Path | None:
    settings, device = cell.settings, choose_device(cell.settings.device)
    with running_on(device):
        model = load_model(cell.folder.path, device, trust=True)
    run = cell.folder.path.relative_to(settings.results_dir).as_posix()
    if not isinstance(model.head, FuzzyHead):
        log.info(f"{run}: head={settings.head.name} has no rules, so there is nothing to explain. Try head=anfis.")
        return None
    with attackable(model, device):
        found = _explanation(cell, model, device)
    page = render_explanation(run, cell.folder.read_record(), found, cell.request.images)
    write_file(path := explanation_path(settings.results_dir, run), page)
    log.info(f"Rules: {path}")
    return path


def explain(every_settings: Sequence[Settings]) -> None:
    cells = list({cell.folder: cell for cell in map(Cell, every_settings)}.values())
    for cell in cells:
        _check_stored(cell)
    if [path for path in map(_explain_cell, cells) if path]:
        log.info(f"Report: {write_report(cells[0].settings.results_dir)}")
