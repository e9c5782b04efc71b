"""Make the bundled sample from Fashion-MNIST: python scripts/make_sample.py DATA_DIR"""

import sys
from pathlib import Path

import numpy as np

from adv_anfis.config.compose import Composer
from adv_anfis.data.images import draw
from adv_anfis.data.loading import SAMPLE, load_dataset

(settings,), _ = Composer().expand(["dataset=fashion_mnist"], multirun=False)
full = load_dataset(settings.dataset, Path(sys.argv[1]))
arrays = {"classes": np.array(full.classes)}
for name, split, count in (("train", full.train, 5000), ("test", full.test, 1000)):
    part = split.take(draw(split.labels, count))
    arrays |= {f"{name}_images": part.store[part.rows, ..., 0], f"{name}_labels": part.labels.astype(np.uint8)}
np.savez_compressed(SAMPLE, **arrays)
