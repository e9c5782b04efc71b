"""The `explain` command."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from adv_anfis.accelerate.devices import choose_device
from adv_anfis.attacks.searches.base import Ball
from adv_anfis.config.norms import NORMS
from adv_anfis.config.settings import Settings
from adv_anfis.data.images import Rows, Split, draw
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.target import Target, attackable
from adv_anfis.experiment.cells import Cell
from adv_anfis.models.fuzzy import FuzzyHead
from adv_anfis.models.weights import load_model
from adv_anfis.report import write_report
from adv_anfis.report.explanation import render_explanation
from adv_anfis.results.store import explanation_path
from adv_anfis.rules.cards import rule_cards
from adv_anfis.rules.under_attack import Decision, attack, effect
from adv_anfis.support.errors import UserError
from adv_anfis.support.files import write_file
from adv_anfis.support.progress import log, progress_bar

TRAINING_IMAGES = 2000


def _check_stored(cell: Cell) -> None:
    if not cell.folder.record_path.exists():
        others = len(list(cell.folder.path.parent.glob("*/run.json")))
        hint = f" {others} runs of this model have other settings: repeat theirs here, too." * bool(others)
        raise UserError(f"{cell.settings.results_dir} has no run with these settings. Make it with `run` first.{hint}")
    chosen, images = cell.settings.explain.image, len(cell.data.test)
    if chosen is not None and chosen >= images:
        raise UserError(f"explain.image={chosen}: the test images are numbered from 0 to {images - 1}.")


def _page(cell: Cell, target: Target, rows: Rows, run: str) -> str:
    settings, device = cell.settings, target.images.device

    def drawn(split: Split, count: int) -> Images:
        return Images.from_split(split.take(draw(split.labels, count)), device)

    training = drawn(cell.data.training_and_validation(settings.train.validation_fraction)[0], TRAINING_IMAGES)
    is_correct = target.clean[0].cpu()
    correct = target.images.take(is_correct.nonzero()[:, 0])
    balls = [Ball(NORMS[settings.norm], eps) for eps in cell.request.eps if eps]
    effects = []
    with progress_bar("attacking", len(balls), "ε") as bar:
        for ball in balls if len(correct) else []:
            effects.append(effect(target, correct, ball))
            bar.update()

    number = int(rows[is_correct.int().argmax()]) if settings.explain.image is None else settings.explain.image
    image = Images.from_split(cell.data.test.take(np.array([number])), device)
    pixels, eps = image.pixels(), 0.0
    for ball in balls:
        verdict = attack(target, image, ball)
        pixels, eps = verdict.examples, ball.eps
        if verdict.broken:
            break
    return render_explanation(
        run,
        cell.folder.read_record(),
        rule_cards(target, training),
        effects,
        (Decision.of(target, image.pixels()), Decision.of(target, pixels)),
        number=number,
        label=int(image.labels),
        eps=eps,
        training_images=len(training),
        attacked_images=len(correct),
    )


def _explain_cell(cell: Cell) -> Path | None:
    settings, device = cell.settings, choose_device(cell.settings.device)
    model = load_model(cell.folder.path, device, trust=True)
    run = cell.folder.path.relative_to(settings.results_dir).as_posix()
    if not isinstance(model.head, FuzzyHead):
        log.info(f"{run}: head={settings.head.name} has no rules, so there is nothing to explain. Try head=anfis.")
        return None
    rows = draw(cell.data.test.labels, settings.explain.images)
    with attackable(model, device):
        target = Target(model, Images.from_split(cell.data.test.take(rows), device), settings.seed)
        write_file(path := explanation_path(settings.results_dir, run), _page(cell, target, rows, run))
    log.info(f"Rules: {path}")
    return path


def explain(every_settings: Sequence[Settings]) -> None:
    cells = list({cell.folder: cell for cell in map(Cell, every_settings)}.values())
    for cell in cells:
        _check_stored(cell)
    if [path for path in map(_explain_cell, cells) if path]:
        log.info(f"Report: {write_report(cells[0].settings.results_dir)}")
