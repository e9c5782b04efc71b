"""Time `strong` beside pyautoattack's standard suite, on the same weights, images and ε.

    python scripts/benchmark_strong.py IMAGES SETTINGS...

SETTINGS are those of `run -m`. A model that is not stored yet is trained first, outside the timings. On a CPU the
times are processor seconds, so other work on the machine does not count. Set-up and judging count on our side.
"""

import statistics
import sys
import time

import peers
import torch
from pyautoattack import AutoAttack

import adv_anfis
from adv_anfis.accelerate.devices import choose_device
from adv_anfis.config.compose import Composer
from adv_anfis.data.images import draw
from adv_anfis.data.tensors import Images
from adv_anfis.experiment.cells import Cell
from adv_anfis.experiment.runner import ensure_model
from adv_anfis.experiment.stored_work import StoredWork
from adv_anfis.support.files import locked


def ours(model, images, labels, eps, norm):
    return adv_anfis.evaluate(model, images, labels, "strong", eps, norm=norm).outcomes["strong"].survived[0]


def theirs(model, images, labels, eps, norm):
    suite = AutoAttack(peers.Tuned(model), eps=eps, norm=norm, seed=0, device=images.device)
    found = suite.run_standard_evaluation(images, labels, batch_size=1024 if images.is_cuda else 128)[0]
    with torch.no_grad():
        return ((model(found).argmax(1) == labels) & (model(images).argmax(1) == labels)).cpu().numpy()


def compare(label, model, images, labels, eps, norm):
    """How many times faster we are."""
    ours(model, images[:1], labels[:1], 0, norm)  # imports
    found = []
    for side in (ours, theirs):
        started = time.process_time()
        standing, seconds = peers.timed(lambda: side(model, images, labels, eps, norm))  # noqa: B023
        found.append((standing, seconds if images.is_cuda else time.process_time() - started))
    (our_flags, our_time), (their_flags, their_time) = found
    print(
        f"{label}, {norm} ε = {eps:.4g}, {len(images)} images: {our_flags.mean():.1%} in {our_time:.1f} s; AutoAttack "
        f"{their_flags.mean():.1%} in {their_time:.1f} s; {their_time / our_time:.1f}×; "
        f"broken by us alone {(their_flags & ~our_flags).sum()}, by it alone {(our_flags & ~their_flags).sum()}",
        flush=True,
    )
    return their_time / our_time


def main(count, words):
    ratios = []
    for settings in Composer().expand(words, multirun=True)[0]:
        cell, device = Cell(settings), choose_device(settings.device)
        with locked(cell.folder.path):
            ensure_model(StoredWork(cell), device)
        model = adv_anfis.load_model(cell.folder.path, device, trust=True)
        test = Images.from_split(cell.data.test.take(draw(cell.data.test.labels, count)), device)
        ratios += [compare(cell.label, model, test.pixels(), test.labels, eps, settings.norm) for eps in settings.eps]
    print(f"geometric mean {statistics.geometric_mean(ratios):.1f}×, worst {min(ratios):.1f}×")


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
