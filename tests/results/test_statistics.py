import numpy as np
import pytest
from scipy import stats

from adv_anfis.results.statistics import Estimate, holm, verdicts, wilson_interval


def simulate(effects, seeds=5, noise=0.01, margin=0.01, trials=2000):
    generator = np.random.default_rng(0)
    families = ([Estimate.of(generator.normal(effect, noise, seeds)) for effect in effects] for _ in range(trials))
    return np.array([[verdict for verdict, _ in verdicts(family, margin)] for family in families])


def test_estimates_equal_scipys():
    differences = np.array([0.012, -0.003, 0.02, 0.007, 0.011])
    estimate, test = Estimate.of(differences), stats.ttest_1samp(differences, 0)
    assert estimate.p_different == pytest.approx(test.pvalue)
    assert estimate.mean + estimate.half_width == pytest.approx(test.confidence_interval().high)
    assert estimate.p_equivalent(0.02) == pytest.approx(stats.ttest_1samp(differences, 0.02, alternative="less").pvalue)
    assert wilson_interval(0.2, 50) == pytest.approx(stats.binomtest(10, 50).proportion_ci(method="wilson"))
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


@pytest.mark.parametrize("seeds", [3, 5])
def test_equal_heads_are_rarely_declared_different(seeds):
    false_alarms = np.isin(simulate([0, 0, 0], seeds), ["better", "worse"]).any(1)
    assert stats.binomtest(int(false_alarms.sum()), len(false_alarms), 0.05, "greater").pvalue > 0.05


def test_planted_differences_are_found_and_not_called_equivalent():
    found = simulate([0.03, -0.03, 0.01], trials=500)
    assert (found[:, 0] == "better").mean() > 0.9
    assert (found[:, 1] == "worse").mean() > 0.9
    assert (found[:, 2] == "equivalent").mean() < 0.05
    assert (simulate([0], noise=0.002, trials=200) == "equivalent").mean() > 0.9


def test_the_detectable_effect_is_detected_four_times_in_five():
    effect = Estimate(5, 0, 0.01 / np.sqrt(5)).detectable(tests=1)
    assert (simulate([effect]) == "better").mean() == pytest.approx(0.8, abs=0.04)


def test_two_seeds_or_one_image_prove_nothing():
    assert verdicts([Estimate.of([0.5, 0.5])], 0.01)[0][0] == "too few seeds"
    assert verdicts([Estimate.of([0.02] * 3, resolution=0.02)], 0.01)[0][0] == "undecided"


@pytest.mark.parametrize(("effect", "noise", "verdict"), [(0.02, 0.02, "better"), (0, 0.015, "equivalent")])
def test_the_seeds_needed_decide_four_times_in_five(effect, noise, verdict):
    seeds = Estimate(3, effect, noise / np.sqrt(3)).seeds_needed(0.01, tests=1)
    found = simulate([effect], seeds, noise, trials=1000)
    assert 0.75 < (found == verdict).mean() < 0.89
    assert Estimate(3, 0, 1).seeds_needed(0.01, tests=1) is None
