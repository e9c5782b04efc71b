"""Time the product's attacks beside stock and tuned peers, on the same weights, images, ε, steps and queries.

    python scripts/benchmark.py [--images N] [--attacks pgd,square] [--no-stock] SETTINGS...

SETTINGS are those of `run -m`. A model that is not stored yet is trained first, outside the timings. Each side runs
in a process of its own, so it pays for its own warm-up, and its peak memory is its own.
"""

import argparse
import multiprocessing
import resource
import statistics
from concurrent.futures import ProcessPoolExecutor

import peers
import torch

import adv_anfis
from adv_anfis.accelerate.devices import choose_device, describe_device
from adv_anfis.config.compose import Composer
from adv_anfis.config.named_attacks import attacks_by_name
from adv_anfis.config.settings import Settings
from adv_anfis.data.images import draw
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.api import InMemory
from adv_anfis.evaluation.pipeline import Pipeline
from adv_anfis.evaluation.request import Request
from adv_anfis.experiment.cells import Cell
from adv_anfis.experiment.runner import ensure_model
from adv_anfis.experiment.stored_work import StoredWork
from adv_anfis.support.files import locked

STOCK_BATCH = 128
# A peer's time grows with its number of batches, so past this many images, or one batch, it is scaled up.
PEER_IMAGES = 512


def product(name, model, images, labels, settings):
    attacks = attacks_by_name({name: {"steps": peers.PGD_STEPS[settings.protocol]} if name == "pgd" else {}})
    request = Request(settings.protocol, settings.norm, settings.eps, attacks, len(images), escalate=False)
    pipeline = Pipeline(model, Images.of(images, labels, next(model.parameters()).device), settings.seed, request)
    return pipeline.run(InMemory())[0].survived.mean(1).tolist()


def peer_plan(side, name, model, images, labels, settings):
    """A description, the number of images that the work covers, and the work to time."""
    if settings.protocol == "normalized":
        images = model.normalize(images.to(next(model.parameters()).device)).cpu()
        model = torch.nn.Sequential(model.backbone, model.head).eval()
    attacked = model if side == "stock" else peers.Tuned(model)
    if side == "stock":
        attack, size = peers.LIBRARIES[name][0], STOCK_BATCH
    else:
        attack, size = peers.best_setup(name, attacked, images, labels, settings.protocol)
    steps = peers.PGD_STEPS[settings.protocol] if name == "pgd" else peers.QUERIES
    count = min(len(images), max(PEER_IMAGES, size))
    work = attack, attacked, model, images[:count], labels[:count], settings.eps, steps, size
    return f"{attack.__name__}, batch {size}, on {count} images", count, lambda: peers.accuracies(*work)


def measure(side, name, settings_json, count):
    cell = Cell(Settings.model_validate_json(settings_json))
    device = choose_device(cell.settings.device)
    model = adv_anfis.load_model(cell.folder.path, device, trust=True)
    test = Images.from_split(cell.data.test.take(draw(cell.data.test.labels, count)), torch.device("cpu"))
    inputs = model, test.pixels(), test.labels, cell.settings
    torch.manual_seed(0)
    if side == "product":
        setup, covered, work = "", len(test), lambda: product(name, *inputs)
    else:
        setup, covered, work = peer_plan(side, name, *inputs)
    accuracies, seconds = peers.timed(work)
    on_gpu = device.type == "cuda"
    peak = torch.cuda.max_memory_allocated() if on_gpu else 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds * len(test) / covered, peak, accuracies, setup


def in_own_process(*arguments):
    # A spawned process would inherit this one's record of peak memory.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(measure, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, default=10_000 if torch.cuda.is_available() else 128)
    parser.add_argument("--attacks", default="pgd,square")
    parser.add_argument("--no-stock", action="store_true", help="leave out the slowest side")
    parser.add_argument("settings", nargs="*")
    arguments = parser.parse_intermixed_args()
    multiprocessing.set_forkserver_preload(["__main__", "peers", "adv_anfis.experiment.runner"])
    ratios = {}
    for settings in Composer().expand(arguments.settings, multirun=True)[0]:
        cell = Cell(settings)
        with locked(cell.folder.path):
            ensure_model(StoredWork(cell), choose_device(settings.device))
        print(f"{settings.label}, {arguments.images} images, {describe_device(choose_device(settings.device))}")
        for name in arguments.attacks.split(","):
            own_seconds = None
            for side in ("product", "tuned", "stock")[: 3 - arguments.no_stock]:
                seconds, peak, accuracies, setup = in_own_process(
                    side, name, settings.model_dump_json(by_alias=True), arguments.images
                )
                own_seconds = own_seconds or seconds
                ratios.setdefault((name, side), []).append(seconds / own_seconds)
                shown = " / ".join(f"{100 * accuracy:.1f}" for accuracy in accuracies)
                print(
                    f"  {name:7}{side:8}{seconds:7.1f} s {seconds / own_seconds:5.1f}× {peak / 1e9:5.2f} GB  "
                    f"accuracy {shown}  {setup}",
                    flush=True,
                )
    for (name, side), found in ratios.items():
        if side != "product":
            mean = statistics.geometric_mean(found)
            print(f"{name} against {side}: geometric mean {mean:.1f}×, worst {min(found):.1f}×")


if __name__ == "__main__":
    main()
