"""Other questions than ANFIS against FC, and parts of a folder."""

import pandas as pd
import pytest
from helpers import commands_in, store_made_up_runs

import adv_anfis

pytestmark = pytest.mark.usefixtures("undrawn")
SEEDS = "seed=0,1,2"


def radius_contrasts(report):
    rows = pd.read_csv(report / "contrasts.csv").query("measure == 'log_radius'")
    return {(row.value, row.baseline): row.verdict for row in rows.itertuples()}


def effect(settings):
    rules = {5: 1.5, 50: 0.5}.get(getattr(settings.head, "rules", 20), 1) if settings.head.name == "anfis" else 1
    return rules * (2 if settings.train.name == "adversarial" or settings.model.name == "vgg" else 1)


@pytest.mark.parametrize(
    ("sweep", "asked", "expected"),
    [
        ("head.rules=5,20", "", {("head.rules=20", "head.rules=5"): "worse"}),
        (
            "train.loss=clean,{_target_:json.dumps}",
            "",
            {("train.loss=json.dumps (train.loss.source=0123)", "train.loss=clean"): "equivalent"},
        ),
        ("model=vgg,convnet", "", {("VGG", "ConvNet"): "better"}),
        ("train=adversarial,standard dataset=mnist,cifar10", "", {("train=adversarial", "train=standard"): "better"}),
        (
            "head=fc,anfis head.rules=5,20,50",
            "report.compare=head.rules report.baseline=20",
            {("head.rules=5", "head.rules=20"): "better", ("head.rules=50", "head.rules=20"): "worse"},
        ),
        (
            "head=anfis,mlp head.rules=5,20",
            "report.baseline=mlp",
            {("ANFIS (rules=5)", "MLP (rules=5)"): "better", ("ANFIS (rules=20)", "MLP (rules=20)"): "equivalent"},
        ),
    ],
)
def test_any_setting_is_compared(reporting, sweep, asked, expected):
    store_made_up_runs(reporting.results, f"{SEEDS} {sweep}", effect)
    assert reporting("report", *asked.split()) == 0
    assert radius_contrasts(reporting.results / "report") == expected
    assert (reporting.results / "report" / "figures" / "pixel-forest.pdf").exists()
    for (value, baseline), verdict in expected.items():
        words = {"better": "more robust than", "worse": "less robust than", "equivalent": "as robust as"}[verdict]
        assert f"{value} is {words} {baseline}." in reporting.output


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    results = tmp_path_factory.mktemp("narrowed") / "results"
    store_made_up_runs(results, f"{SEEDS} head=fc,anfis head.rules=5,20 dataset=mnist,cifar10", noise=0.3)
    return results


@pytest.mark.parametrize(
    ("words", "rows"),
    [
        ("seed=0,1 dataset=cifar10", "seed < 2 and dataset == 'cifar10'"),
        ("seed=range(1,3) head.rules=5 attack=paper", "seed > 0 and variant != 'head.rules=20'"),
        ("eps=[8/255,0.1] head=fc train.learning_rate=3e-3", "(eps == 8 / 255 or eps == 0.1) and head == 'fc'"),
        ("attack=pgd head=fc eval.images=200", "attack in ('pgd', 'worst') and head == 'fc'"),
    ],
)
def test_any_setting_narrows_a_report(reporting, folder, tmp_path, words, rows):
    elsewhere, columns = tmp_path / "für, mich", ["run", "attack", "eps", "adversarial_accuracy"]
    assert reporting("report", f"results_dir={folder}", f"report.dir={elsewhere}", *words.split()) == 0
    found, expected = pd.read_csv(elsewhere / "results.csv"), adv_anfis.load_results(folder).query(rows)
    # With fewer attacks the worst case is another.
    columns = columns[:3] if "attack=pgd" in words else columns
    pd.testing.assert_frame_equal(found[columns], expected[columns].reset_index(drop=True))
    assert found.query("attack == 'worst'")["verdict"].str.startswith("partial").all() == ("attack=pgd" in words)
    assert not (folder / "report").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sed=1", "Did you mean seed"),
        ("dataset=cifar100", "They have cifar10, mnist"),
        ("eps=0.1 dataset=cifar10", "at once"),
        ("report.compare=head.rule", "head.rules"),
        ("report.compare=dataset", "no setting of a stored model"),
        ("report.compare=head.rules report.baseline=7", "head.rules=5, 20"),
        ("report.basline=fc", "Did you mean baseline"),
        ("report.dir=/", "a folder of its own"),
    ],
)
def test_a_mistake_is_named(reporting, folder, tmp_path, words, message):
    assert reporting("report", f"results_dir={folder}", f"report.dir={tmp_path}", *words.split()) == 1
    assert message in reporting.output


def test_load_results_gives_the_rows_of_the_file(reporting, folder, tmp_path):
    assert reporting("report", f"results_dir={folder}", f"report.dir={tmp_path}") == 0
    pd.testing.assert_frame_equal(
        adv_anfis.load_results(str(folder)), pd.read_csv(tmp_path / "results.csv").fillna({"variant": ""})
    )


def test_an_undecided_verdict_gives_the_seeds_that_decide_it(reporting):
    def noisy(settings):
        return (1.2, 1.05, 1.35)[settings.seed % 3] if settings.head.name == "anfis" else 1

    store_made_up_runs(reporting.results, f"{SEEDS} head=fc,anfis train.epochs=3 eval.images=50", noisy)
    assert reporting("report") == 0
    assert "cannot tell" in reporting.output
    for words in commands_in(reporting.results / "report" / "index.html"):
        store_made_up_runs(reporting.results, " ".join(words), noisy)
    assert f"About {len(reporting.folders) // 2} seeds would decide it" in reporting.output
    assert reporting("report") == 0
    assert radius_contrasts(reporting.results / "report") == {("ANFIS", "FC"): "better"}


def test_a_real_run_is_completed_by_the_command_on_its_page(reporting):
    reporting.run()
    (words,) = commands_in(reporting.results / "report" / "index.html")
    assert reporting("run", *words, "device=cpu", f"data_dir={reporting.results.parent / 'data'}") == 0
    assert "Judging ANFIS against FC" in reporting.output
    assert "Left out" not in (reporting.results / "report" / "index.html").read_text()
