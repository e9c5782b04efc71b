"""What follows from breaking radii."""

import numpy as np
from numpy.typing import NDArray

Radii = NDArray[np.float64]


def accuracy_at(radii: Radii, eps: NDArray[np.float64]) -> NDArray[np.float64]:
    return 1 - np.searchsorted(np.sort(radii), eps, side="right") / len(radii)


def area(radii: Radii, largest: float) -> float:
    """Under accuracy against ε from 0 to `largest`, as a share of the whole rectangle: the mean accuracy."""
    return float(np.minimum(radii, largest).mean() / largest) if largest else np.nan


def median_radius(radii: Radii) -> float:
    """Over the images that are classified correctly."""
    return float(np.median(radii[radii > 0])) if radii.any() else np.nan


def log_radii(radii: Radii) -> Radii:
    """Undefined for an image that is misclassified as it is, or that nothing broke."""
    return np.log(np.where((radii > 0) & np.isfinite(radii), radii, np.nan))
