"""Comparisons rest on the evidence that both sides have."""

import numpy as np
import pytest
from helpers import settings_for, store_made_up_run, store_made_up_runs
from scipy import stats

from adv_anfis.results.comparisons import compare
from adv_anfis.results.question import Question
from adv_anfis.results.rows import Rows
from adv_anfis.results.study import Study

PAIR = "head=fc,anfis seed=0,1,2"


def comparisons(folder, key=None, baseline=None):
    study = Study.read(folder)
    return compare(study, Question.of(study.groups, key, baseline))


def test_a_contrast_is_scipys_paired_test_on_the_rows(tmp_path):
    store_made_up_runs(tmp_path, "head=fc,anfis seed=0,1,2,3 dataset=mnist,cifar10", noise=0.5)
    worst = Rows(Study.read(tmp_path)).results().query("attack == 'worst'")
    by_seed = worst.pivot_table("robustness_ratio", "seed", "head")
    test = stats.ttest_rel(by_seed["anfis"], by_seed["fc"])
    (comparison,) = comparisons(tmp_path)
    contrast = comparison.contrasts["robustness_ratio"]
    assert (contrast.p, *contrast.estimate.interval) == pytest.approx((test.pvalue, *test.confidence_interval()))


@pytest.mark.parametrize(
    ("sweeps", "seeds"),
    [
        (("dataset=mnist seed=0,1,2,3", "dataset=cifar10 seed=0,1,2", "dataset=cifar100 seed=0"), 3),
        (("dataset=mnist seed=0", "dataset=cifar10 seed=0,1"), 1),
    ],
)
def test_a_data_set_is_left_out_only_where_it_would_cost_the_verdict(tmp_path, sweeps, seeds):
    for words in sweeps:
        store_made_up_runs(tmp_path, f"head=fc,anfis {words}")
    (comparison,) = comparisons(tmp_path)
    for contrast in comparison.contrasts.values():
        assert [pair.group.setup["dataset"] for pair in contrast.pairs] == ["mnist", "cifar10"]
        assert len(contrast.seeds) == seeds


def test_a_partial_worst_case_meets_no_complete_one(tmp_path):
    store_made_up_runs(tmp_path, f"{PAIR} dataset=mnist,cifar10 eval.escalate=false eval.curve_images=0")
    store_made_up_runs(tmp_path, "head=fc seed=0,1,2 eval.curve_images=0")
    (comparison,) = comparisons(tmp_path)
    assert comparison.is_partial
    assert comparison.contrasts["adversarial_accuracy"].estimate.mean == 0

    store_made_up_runs(tmp_path, f"{PAIR} eval.curve_images=0")
    store_made_up_runs(tmp_path, "head=fc,anfis seed=3 eval.escalate=false eval.curve_images=0")
    store_made_up_runs(tmp_path, f"{PAIR} eps=0.05 eval.escalate=false eval.curve_images=0")
    pools = {each.is_partial: each.pairs for each in comparisons(tmp_path)}
    assert [(pool.group.setup["dataset"], pool.seeds) for pool in pools[True]] == [("cifar10", [0, 1, 2])]
    assert [(pool.basis.eps, pool.seeds) for pool in pools[False]] == [([0.1, 0.2, 0.3], [0, 1, 2])]
    worst = Rows(Study.read(tmp_path)).results().query("attack == 'worst'")
    assert (worst.groupby(["dataset", "head", "eps", "variant"])["verdict"].nunique() == 1).all()


def test_runs_of_the_first_release_are_not_pooled_with_new_ones(tmp_path):
    store_made_up_runs(tmp_path, f"{PAIR} model=resnet18")
    store_made_up_runs(tmp_path, f"{PAIR} model=resnet18 model.stem=small head.variance_floor=0 head.sharpness=0")
    pairs = [pair.groups for each in comparisons(tmp_path) for pair in each.pairs]
    found = {(fc.setup["model.stem"], own.setup["model.stem"], own.setup["head.sharpness"] == "0") for fc, own in pairs}
    assert found == {("small", "small", True), ("standard", "standard", False)}


def test_an_attack_counts_by_its_traits_under_any_name(tmp_path):
    found = []
    for names in (("pgd", "square"), ("square", "strong")):
        for settings in settings_for(*PAIR.split()):
            renamed = settings.model_copy(update={"attack": dict(zip(names, settings.attack.values(), strict=True))})
            store_made_up_run(tmp_path / names[0], renamed, noise=0.5)
        (comparison,), rows = comparisons(tmp_path / names[0]), Rows(Study.read(tmp_path / names[0])).results()
        numbers = rows.query("attack == 'worst'").select_dtypes("number").to_numpy()
        found.append(([contrast.estimate for contrast in comparison.contrasts.values()], numbers))
    np.testing.assert_equal(*found)
