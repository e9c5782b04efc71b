"""How far the breaking radii lie above those of a search with ten times the steps.

python scripts/benchmark_radii.py IMAGES SETTINGS...
"""

import sys

import numpy as np
import torch

import adv_anfis
from adv_anfis.accelerate.devices import choose_device
from adv_anfis.attacks.searches.nearest import Nearest
from adv_anfis.config.compose import Composer
from adv_anfis.config.norms import NORMS
from adv_anfis.data.images import draw
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.radii import SEARCHES, breaking_radii
from adv_anfis.evaluation.target import Target, attackable
from adv_anfis.experiment.cells import Cell

MANNERS = [
    (start, growth, restarts)
    for start, growth in ((0.1, 0.1), (0.2, 0.15), (0.5, 0.4), (1.0, 1.0))
    for restarts in ((), (10, 20, 30))
]
LONGER = [Nearest(*manner, effort=10 * sum(each.effort for each in SEARCHES) / len(MANNERS)) for manner in MANNERS]

for settings in Composer().expand(sys.argv[2:], multirun=True)[0]:
    cell, device = Cell(settings), choose_device(settings.device)
    model, test = adv_anfis.load_model(cell.folder.path, device, trust=True), cell.data.test
    with attackable(model, device):
        target = Target(model, Images.from_split(test.take(draw(test.labels, int(sys.argv[1]))), device), 0)
        rows = torch.nonzero(target.clean[0])[:, 0]
        ours, longer = (breaking_radii(target, rows, NORMS[settings.norm], each) for each in (SEARCHES, LONGER))
    excess = np.log(ours / np.minimum(ours, longer))
    print(f"{cell.label}, {len(rows)} images: {excess.mean():.2%} on average, {excess.max():.1%} at most", flush=True)
