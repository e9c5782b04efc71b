"""Time `train=standard` beside a stock loop with the same model and recipe: a DataLoader, float32, plain AdamW.

python scripts/benchmark_training.py SETTINGS...
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import torch
from peers import timed
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms.functional import to_tensor

from adv_anfis.accelerate.devices import choose_device, describe_device, running_on
from adv_anfis.config.compose import Composer
from adv_anfis.data.tensors import Images
from adv_anfis.experiment.cells import Cell
from adv_anfis.experiment.make_model import training_job
from adv_anfis.experiment.start_model import starting_model
from adv_anfis.training.loop import Trainer
from adv_anfis.training.losses import MixedPrecision, training_loss
from adv_anfis.training.optimizer import set_learning_rate


class Pictures(Dataset):
    """As torchvision's data sets hand out images."""

    def __init__(self, split):
        self.split = split

    def __len__(self):
        return len(self.split)

    def __getitem__(self, row):
        return to_tensor(Image.fromarray(self.split.store[self.split.rows[row]].squeeze())), self.split.labels[row]


def stock(cell, splits, device):
    recipe, model = cell.settings.train, starting_model(cell.settings, cell.data)[0].to(device)
    workers = 4 if device.type == "cuda" else 0
    training = DataLoader(Pictures(splits[0]), recipe.batch_size, shuffle=True, drop_last=True, num_workers=workers)
    optimizer = torch.optim.AdamW(model.parameters(), torch.tensor(0.0), weight_decay=recipe.weight_decay)
    network = MixedPrecision(model)
    for epoch in range(recipe.epochs):
        model.train()
        for step, (pixels, labels) in enumerate(training, epoch * len(training)):
            set_learning_rate(optimizer, recipe, step, recipe.epochs * len(training))
            optimizer.zero_grad()
            training_loss(network, pixels.to(device), labels.to(device), recipe, cell.settings.head, None)[0].backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            batches = DataLoader(Pictures(splits[1]), recipe.batch_size)
            correct = sum(int((model(pixels.to(device)).argmax(1).cpu() == labels).sum()) for pixels, labels in batches)
    return correct / len(splits[1])


def product(cell, splits, device):
    with tempfile.TemporaryDirectory() as folder, running_on(device):
        images = (Images.from_split(split, device) for split in splits)
        trainer = Trainer(
            starting_model(cell.settings, cell.data)[0].to(device),
            *images,
            training_job(cell, Path(folder, "checkpoint")),
        )
        return trainer.fit()[0][-1].validation_accuracy


def main(words):
    for settings in Composer().expand(words, multirun=True)[0]:
        cell, device = Cell(settings), choose_device(settings.device)
        splits = cell.data.training_and_validation(settings.train.validation_fraction)
        # Neither side pays for the data's statistics, or for loading the device's libraries.
        starting_model(settings, cell.data)[0].to(device)(
            torch.zeros(2, *cell.data.shape, device=device)
        ).sum().backward()
        (ours, our_time), (theirs, their_time) = (
            timed(partial(side, cell, splits, device)) for side in (product, stock)
        )
        print(
            f"{settings.label}, {describe_device(device)}: {our_time:.1f} s to {ours:.1%}; "
            f"stock {their_time:.1f} s to {theirs:.1%}; {their_time / our_time:.1f}×",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
