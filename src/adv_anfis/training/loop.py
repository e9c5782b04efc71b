"""The training loop."""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from adv_anfis.accelerate.replay import Replayed, release_graphs
from adv_anfis.config.parts import Head
from adv_anfis.config.training import AdversarySettings, TrainSettings
from adv_anfis.data.tensors import Images
from adv_anfis.models.classifier import Classifier
from adv_anfis.models.scopes import evaluating, seeded
from adv_anfis.results.records import Epoch
from adv_anfis.support.progress import log, progress_bar
from adv_anfis.training.augment import augment
from adv_anfis.training.checkpoint import TrainingState
from adv_anfis.training.health import check_loss, loss_limit
from adv_anfis.training.losses import MixedPrecision, fast_arithmetic, perturb, training_loss
from adv_anfis.training.optimizer import build_optimizer, set_learning_rate

ROBUST_VALIDATION_IMAGES, ROBUST_VALIDATION_STEPS = 512, 20
# eps grows in stages, since each value needs a CUDA graph of its own.
WARMUP_STAGES = 10
# Reading the loss makes Python wait for the GPU.
STEPS_BETWEEN_CHECKS = 64
# A GPU's epoch can take less time than saving it.
GPU_SECONDS_BETWEEN_SAVES = 20


@dataclass(frozen=True)
class TrainingJob:
    recipe: TrainSettings
    head: Head
    adversary: AdversarySettings | None
    classes: int
    seed: int
    checkpoint: Path
    # Whether every layer is known to be safe inside a CUDA graph
    replayable: bool


class Trainer:
    def __init__(self, model: Classifier, training: Images, validation: Images, job: TrainingJob) -> None:
        self.training, self.validation, self.job = training, validation, job
        arithmetic = fast_arithmetic(training.device, job.recipe.mixed_precision)
        self.network = MixedPrecision(model.to(memory_format=torch.channels_last), *arithmetic)
        self.state = TrainingState(model, build_optimizer(model, job.recipe, training.device))
        # An epoch leaves out the few images that do not fill a batch, different ones each time.
        self.batch_size = min(job.recipe.batch_size, len(training))
        self.steps_per_epoch = len(training) // self.batch_size
        self.steps = job.recipe.epochs * self.steps_per_epoch
        self._replayed: dict[AdversarySettings | None, Replayed] = {}

    def fit(self) -> tuple[list[Epoch], int]:
        """Train the model in place. Returns the history and the number of the epoch whose weights it now holds."""
        state, epochs = self.state, self.job.recipe.epochs
        state.restore(self.job.checkpoint)
        done = saved = len(state.history)
        patience = 0 if self.training.device.type == "cpu" else GPU_SECONDS_BETWEEN_SAVES
        with progress_bar("training", self.steps, "batch", done * self.steps_per_epoch) as self._bar:
            for number in range(done + 1, epochs + 1):
                with seeded(self.job.seed, "epoch", number):
                    state.history.append(epoch := self._epoch(number))
                if epoch.robust_accuracy is not None and self._chosen_epoch() == number:
                    state.best = {name: tensor.clone() for name, tensor in state.model.state_dict().items()}
                robust = "" if epoch.robust_accuracy is None else f", under PGD {epoch.robust_accuracy:.1%}"
                log.info(
                    f"  epoch {number}/{epochs}: loss {epoch.loss:.3f}, "
                    f"validation {epoch.validation_accuracy:.1%}{robust} ({epoch.seconds:.0f} s)"
                )
                if number < epochs and sum(each.seconds for each in state.history[saved:]) >= patience:
                    state.save(self.job.checkpoint)
                    saved = number
        # A loss of the user's own may have any scale.
        if isinstance(self.job.recipe.loss, str):
            check_loss(state.history[-1].loss, epochs, loss_limit(self.job.classes))
        if state.best:
            state.model.load_state_dict(state.best)
        state.model.eval().zero_grad()
        return state.history, self._chosen_epoch()

    def _chosen_epoch(self) -> int:
        """The most robust on validation images, or else the last."""
        return max((epoch.robust_accuracy or 0, number) for number, epoch in enumerate(self.state.history, 1))[1]

    def _epoch(self, number: int) -> Epoch:
        started = time.perf_counter()
        self.network.train()
        order = torch.randperm(len(self.training))[: self.steps_per_epoch * self.batch_size]
        totals = torch.zeros(2, device=self.training.device)
        batches = self.training.take(order).batches(self.batch_size)
        for step, batch in enumerate(batches, (number - 1) * self.steps_per_epoch):
            set_learning_rate(self.state.optimizer, self.job.recipe, step, self.steps)
            totals += self._step_function(step)(batch.pixels(), batch.labels)[0]
            if step % STEPS_BETWEEN_CHECKS == 0:
                check_loss(float(totals[0]), number)
            self._bar.update()
        loss, accuracy = (totals / len(batches)).tolist()
        check_loss(loss, number)
        robust = self.job.recipe.adversary
        return Epoch(
            loss=loss,
            accuracy=accuracy,
            validation_accuracy=self._validate(self.validation, None),
            robust_accuracy=self._validate(self._robust_validation_images(), robust.eps) if robust else None,
            seconds=time.perf_counter() - started,
        )

    def _step_function(self, step: int) -> Replayed:
        adversary = self.job.adversary
        if adversary is not None and step < adversary.warmup * self.steps:
            stage = 1 + int(WARMUP_STAGES * step / (adversary.warmup * self.steps))
            adversary = adversary.model_copy(update={"eps": adversary.eps * stage / WARMUP_STAGES})
        if adversary not in self._replayed:
            release_graphs()
            self._replayed = {adversary: Replayed(partial(self._step, adversary), self.job.replayable)}
        return self._replayed[adversary]

    def _step(self, adversary: AdversarySettings | None, pixels: Tensor, labels: Tensor) -> tuple[Tensor]:
        recipe = self.job.recipe
        pixels = augment(pixels, recipe.crop, recipe.flip)
        loss, logits = training_loss(self.network, pixels, labels, recipe, self.job.head, adversary)
        self.state.optimizer.zero_grad()
        loss.backward()
        self.state.optimizer.step()
        return (
            torch.stack([loss.detach(), (logits[: len(labels)].argmax(1) == labels[: len(logits)]).float().mean()]),
        )

    def _robust_validation_images(self) -> Images:
        order = torch.randperm(len(self.validation), generator=torch.Generator().manual_seed(0))
        return self.validation.take(order[:ROBUST_VALIDATION_IMAGES])

    def _validate(self, images: Images, eps: float | None) -> float:
        correct = []
        with evaluating(self.network):
            for batch in images.batches(self.batch_size):
                pixels = batch.pixels()
                if eps:
                    pixels = perturb(self.network, pixels, batch.labels, eps, ROBUST_VALIDATION_STEPS)
                with torch.no_grad():
                    correct.append(self.network(pixels).argmax(1) == batch.labels)
        return int(torch.cat(correct).sum()) / len(images)
