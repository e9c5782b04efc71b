import html
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from helpers import settings_for, store_made_up_run

from adv_anfis.report import write_report
from adv_anfis.report.contrasts import paired_differences, primary_contrasts
from adv_anfis.report.listings import claims_table
from adv_anfis.report.means import comparisons
from adv_anfis.report.published import published_rows
from adv_anfis.report.study import read_study
from adv_anfis.support.variants import differences

NAMES = ("<b>a_b & 5%</b>", "=1+1", r"$\x$ | 猫")
EFFECTS = {"resnet18": 1.3, "vgg": 1.2, "convnet": 1.0}


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """ANFIS helps ResNet18 and VGG, and leaves ConvNet as it is."""
    folder = tmp_path_factory.mktemp("planted")
    for settings in settings_for(
        "model=convnet,vgg,resnet18", "head=fc,anfis", "dataset=mnist,cifar100", "seed=0,1,2,3"
    ):
        effect = EFFECTS[settings.model.name] + 0.005 * (-1) ** settings.seed if settings.head.name == "anfis" else 1
        store_made_up_run(folder, settings, radius=settings.eps[1] * effect * (1 + settings.seed / 10), images=2000)
    write_report(folder)
    return folder


def test_the_papers_mean_ratios():
    for with_cifar100, expected in ((True, [0.3900, 0.4070]), (False, [0.4651, 0.4896])):
        (panel,) = comparisons(published_rows(), "pgd", with_cifar100)
        assert [bar.mean for bar in panel.bars if bar.model == "ResNet18"] == pytest.approx(expected, abs=5e-5)


def test_a_mean_covers_only_shared_cells_and_says_which():
    rows = published_rows()
    (panel,) = comparisons(rows[(rows["dataset"] == "mnist") | (rows["model"] != "vgg")], "pgd", True)
    assert panel.coverage == "MNIST at ε = 0.1, 0.2, 0.3"
    assert panel.bars[0].mean == pytest.approx((98.85 + 98.42 + 97.67) / 3 / 99.42)


def test_the_answer_follows_the_data(planted):
    contrasts = primary_contrasts(paired_differences(read_study(planted)))
    radius = contrasts[contrasts["measure"] == "log_radius"].set_index("model_label")
    assert radius["verdict"].to_dict() == {"ConvNet": "equivalent", "VGG": "better", "ResNet18": "better"}
    assert np.exp(radius["mean"]["ResNet18"]) == pytest.approx(1.3, abs=0.01)
    assert [row[2] for row in claims_table(contrasts).rows] == ["supported", "contradicted", "supported"]
    page = (planted / "report" / "index.html").read_text()
    assert page.count("ANFIS is more robust than FC.") == 2
    assert "disagree" not in page
    assert not re.search(r'(src|href)="http', page)


def test_every_table_and_figure_is_written_and_labelled(planted):
    report = planted / "report"
    for protocol in ("pixel", "normalized"):
        tables = [f"{protocol}-table{n}-{kind}" for n in (4, 5, 6, 7) for kind in ("accuracy", "ratio")]
        for path in (report / "tables" / f"{name}.{suffix}" for name in tables for suffix in ("csv", "md", "tex")):
            text = path.read_text()
            assert ("robustness measurement" in text) == ("clamp only" in text) == (protocol == "normalized")
        assert all(
            (report / "figures" / f"{protocol}-figure{n}.{s}").exists() for n in (1, 2, 3, 4) for s in ("png", "pdf")
        )
    table = pd.read_csv(report / "tables" / "pixel-table4-accuracy.csv", index_col=0)
    rows = pd.read_csv(report / "results.csv")
    cell = (
        100
        * rows.query(
            "run.str.startswith('mnist/vgg-anfis') and protocol == 'pixel' and attack == 'pgd' and eps == 0.2"
        )["adversarial_accuracy"]
    )
    assert table["MNIST ε=0.2"]["VGG-ANFIS"] == f"{cell.mean():.1f} ± {cell.std():.1f} (n=4)"
    assert set(table["Fashion-MNIST ε=0.2"]) == {"–"}
    assert len(rows) == 48 * 3 * (3 + 2)
    assert rows["effective_rules"].notna().equals(rows["head"] == "anfis")


def test_the_same_folder_gives_the_same_bytes_and_stale_files_go(planted, tmp_path):
    shutil.copytree(planted, copy := tmp_path / "copy", ignore=shutil.ignore_patterns("tables", "*.csv"))
    write_report(copy)
    for path in (planted / "report").rglob("*.*"):
        assert path.read_bytes() == (copy / path.relative_to(planted)).read_bytes(), path
    (copy / "report" / "notes.txt").write_text("mine")
    for folder in [copy / "cifar100", *copy.glob("mnist/*-anfis"), *copy.glob("mnist/*-fc/seed[123]*")]:
        shutil.rmtree(folder)
    page = write_report(copy).read_text()
    assert "leaves out the variance between seeds" in page
    assert "No answer yet" in page
    assert not (copy / "report" / "contrasts.csv").exists()
    assert not list(copy.glob("report/*/*-figure[34].*"))
    assert (copy / "report" / "notes.txt").exists()


def test_names_from_users_stay_text(tmp_path):
    for name in NAMES:
        (settings,) = settings_for("dataset=sample")
        named = {part: getattr(settings, part).model_copy(update={"name": name}) for part in ("dataset", "head")}
        store_made_up_run(tmp_path, settings.model_copy(update=named), classes=(name, "other"))
    page = write_report(tmp_path).read_text()
    assert "<b>a_b" not in page
    assert all(name in html.unescape(page) for name in NAMES)
    tables = tmp_path / "report" / "tables"
    for path in tmp_path.rglob("*.csv"):
        cells = pd.read_csv(path, header=None, dtype=str).stack().dropna()
        assert not cells.str.startswith("=").any(), path
    assert r"\<b\>a\_b \& 5%\</b\>" in (tables / "pixel-balanced.md").read_text()
    assert r"\textless{}b\textgreater{}a\_b \& 5\%" in (tables / "pixel-balanced.tex").read_text()
    if shutil.which("pdflatex"):
        subprocess.run(["pdflatex", "-halt-on-error", "all.tex"], cwd=tables, check=True, capture_output=True)


def test_a_varied_setting_is_named_and_plotted(tmp_path):
    for settings in settings_for("head=fc,anfis", "head.rules=5,20", "train.epochs=1,10", "seed=0,1"):
        store_made_up_run(tmp_path, settings)
    report = write_report(tmp_path).parent
    assert {path.stem for path in report.glob("figures/*ablation*")} == {
        "pixel-ablation-head.rules",
        "pixel-ablation-train.epochs",
    }
    table = pd.read_csv(report / "tables" / "table3-clean.csv", index_col=0)
    assert table["MNIST"]["ConvNet-ANFIS (rules=5) (train.epochs=10)"].endswith("(n=2)")
    assert set(pd.read_csv(report / "contrasts.csv")["seeds"]) == {2}


@pytest.mark.parametrize(
    ("sweeps", "seeds"),
    [
        (("dataset=mnist seed=0,1,2,3", "dataset=cifar10 seed=0,1,2", "dataset=cifar100 seed=0"), 3),
        (("dataset=mnist seed=0", "dataset=cifar10 seed=0,1"), 1),
    ],
)
def test_a_data_set_is_left_out_only_where_it_would_cost_the_verdict(tmp_path, sweeps, seeds):
    for words in sweeps:
        for settings in settings_for("head=fc,anfis", *words.split()):
            store_made_up_run(tmp_path, settings)
    contrasts = primary_contrasts(paired_differences(read_study(tmp_path)))
    assert set(zip(contrasts["datasets"], contrasts["seeds"], strict=True)) == {("MNIST, CIFAR-10", seeds)}


def test_opposite_effects_do_not_pass_for_none(tmp_path):
    for settings in settings_for("head=fc,anfis", "dataset=mnist,cifar10", "seed=0,1,2"):
        effect = {"mnist": 0.8, "cifar10": 1.25}[settings.dataset.name] if settings.head.name == "anfis" else 1
        store_made_up_run(tmp_path, settings, radius=settings.eps[1] * effect)
    page = write_report(tmp_path).read_text()
    assert "the data sets disagree in breaking radius (MNIST -20.0%, CIFAR-10 +25.0%)" in page


def test_labels_differ_whenever_settings_do():
    settings = [{"a": a, "b": b, **c} for a in "012" for b in "01" for c in ({}, {"c": "1"})]
    for count in range(1, len(settings) + 1):
        assert len(set(differences([0] * count, settings[:count]))) == count
