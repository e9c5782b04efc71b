"""What follows from breaking radii."""

import numpy as np
from numpy.typing import NDArray

from adv_anfis.results.store import StoredOutcome

Radii = NDArray[np.float32]
# A curve is not to be trusted if this share of its radii is missing, or is undercut by an attack at a fixed ε.
MOST_LOOSE, UNDERCUT = 0.1, 1.1


def tightened(curve: StoredOutcome, others: list[StoredOutcome]) -> tuple[Radii, bool]:
    """The radii, lowered wherever another attack verified an example at a smaller ε; and whether to trust them."""
    found = curve.outcome.radius
    assert found is not None
    bound = np.full(len(curve.attacked), np.inf, np.float32)
    for other in others:
        if other.outcome.role != "other":
            bound[other.attacked] = np.minimum(bound[other.attacked], other.outcome.smallest_breaking_eps())
    bound = bound[curve.attacked]
    loose = (np.isinf(found) | (found > UNDERCUT * bound))[curve.outcome.clean]
    return np.minimum(found, bound), bool(loose.sum() <= MOST_LOOSE * len(loose))


def accuracy_at(radii: Radii, eps: NDArray[np.float64]) -> NDArray[np.float64]:
    return 1 - np.searchsorted(np.sort(radii), eps, side="right") / len(radii)


def area(radii: Radii, largest: float) -> float:
    """Under accuracy against ε from 0 to `largest`, as a share of the whole rectangle: the mean accuracy."""
    return float(np.minimum(radii, largest).mean() / largest) if largest else np.nan


def median_radius(radii: Radii) -> float:
    """Over the images that are classified correctly."""
    return float(np.median(radii[radii > 0])) if radii.any() else np.nan


def log_radius_difference(radii: Radii, baseline: Radii) -> float:
    """The mean over the images that both models classify correctly, and that the search broke in both."""
    both = (radii > 0) & (baseline > 0) & np.isfinite(radii) & np.isfinite(baseline)
    return float(np.log(radii[both] / baseline[both]).mean()) if both.any() else np.nan
