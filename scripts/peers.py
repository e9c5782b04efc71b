"""What the benchmarks compare with: other libraries, set up as a beginner and as an expert would."""

import copy
import time

import foolbox
import torch
import torchattacks
from pyautoattack.square import SquareAttack
from torch.utils.data import DataLoader, TensorDataset

PGD_STEPS = {"pixel": 100, "normalized": 40}
QUERIES = 1000


def timed(work):
    """The result, and the seconds it took."""
    started = time.perf_counter()
    result = work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return result, time.perf_counter() - started


class Tuned(torch.nn.Module):
    """Frozen weights, channels-last, and autocast on a GPU."""

    def __init__(self, model):
        super().__init__()
        self.model = copy.deepcopy(model).requires_grad_(False).to(memory_format=torch.channels_last)
        self.eval()

    def forward(self, images):
        with torch.autocast("cuda", torch.bfloat16, enabled=images.is_cuda):
            return self.model(images.contiguous(memory_format=torch.channels_last)).float()


def torchattacks_pgd(model, images, labels, eps, steps):
    return torchattacks.PGD(model, eps=eps, alpha=eps / 35, steps=steps)(images, labels)


def foolbox_pgd(model, images, labels, eps, steps):
    wrapped = foolbox.PyTorchModel(model, bounds=(0, 1), device=images.device)
    return foolbox.attacks.LinfPGD(abs_stepsize=eps / 35, steps=steps).run(wrapped, images, labels, epsilon=eps)


def torchattacks_square(model, images, labels, eps, steps):
    seed = int(torch.randint(2**31, ()))
    return torchattacks.Square(model, eps=eps, n_queries=steps, seed=seed)(images, labels)


def pyautoattack_square(model, images, labels, eps, steps):
    seed = int(torch.randint(2**31, ()))
    return SquareAttack(model, eps=eps, n_queries=steps, seed=seed, device=images.device).perturb(images, labels)


LIBRARIES = {"pgd": (torchattacks_pgd, foolbox_pgd), "square": (torchattacks_square, pyautoattack_square)}


def accuracies(attack, model, judge, images, labels, radii, steps, batch_size):
    """Adversarial accuracy at each radius, as the float32 model sees it."""
    device, results = next(judge.parameters()).device, []
    for eps in radii:
        correct = 0
        for batch, truth in DataLoader(TensorDataset(images, labels), batch_size):
            adversarial = attack(model, batch.to(device), truth.to(device), eps, steps)
            with torch.no_grad():
                correct += int((judge(adversarial).argmax(1).cpu() == truth).sum())
        results.append(correct / len(images))
    return results


def best_setup(name, model, images, labels, protocol):
    """The fastest library and batch size, by short trials at an ε that breaks nothing. The trials are not charged."""
    device = next(model.parameters()).device
    sizes = (256, 1024, 4096) if device.type == "cuda" else (16, 32, 64, 128, 256)
    # Only torchattacks gives the paper's numbers on normalised images.
    libraries = LIBRARIES[name][: 1 if protocol == "normalized" else 2]
    speeds = {}
    for size in sorted({min(size, len(images)) for size in sizes}):
        batch, truth = images[:size].to(device), labels[:size].to(device)
        for attack in libraries:
            trials = [timed(lambda: attack(model, batch, truth, 1e-5, steps))[1] for steps in (1, 1, 5)]  # noqa: B023
            speeds[attack, size] = max(trials[2] - trials[1], trials[2] / 4) / size
    return min(speeds, key=speeds.get)
