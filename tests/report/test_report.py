import html
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from helpers import settings_for, store_made_up_run, store_made_up_runs

from adv_anfis.report import write_report
from adv_anfis.support.variants import differences

NAMES = ("<b>a_b & 5%</b>", "=1+1", r"$\x$ | 猫")
EFFECTS = {"resnet18": 1.3, "vgg": 1.2, "convnet": 1.0}


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """ANFIS helps ResNet18 and VGG, and leaves ConvNet as it is."""
    folder = tmp_path_factory.mktemp("planted")
    for settings in settings_for(
        "model=convnet,vgg,resnet18",
        "head=fc,anfis",
        "dataset=mnist,cifar100",
        "seed=0,1,2,3",
        "protocol=pixel,normalized",
    ):
        effect = EFFECTS[settings.model.name] + 0.005 * (-1) ** settings.seed if settings.head.name == "anfis" else 1
        store_made_up_run(folder, settings, radius=settings.eps[1] * effect * (1 + settings.seed / 10), images=2000)
    write_report(folder)
    return folder


def table(folder, name, **options):
    return pd.read_csv(folder / "report" / "tables" / f"{name}.csv", **options)


def test_the_papers_mean_ratios(tmp_path, undrawn):
    store_made_up_runs(
        tmp_path, "model=resnet18 head=fc,anfis dataset=mnist,fashion_mnist,cifar10,cifar100 protocol=normalized"
    )
    store_made_up_runs(tmp_path, "model=vgg head=fc,anfis protocol=normalized")
    write_report(tmp_path)
    for number, expected in ((1, [0.3900, 0.4070]), (3, [0.4651, 0.4896])):
        means = table(tmp_path, f"normalized-figure{number}", index_col=0)
        assert means["Paper"][["ResNet18-FC", "ResNet18-ANFIS"]].tolist() == pytest.approx(expected, abs=5e-5)
    assert means["Data sets"]["VGG-FC"] == "MNIST"
    assert means["Paper"]["VGG-FC"] == pytest.approx((98.99 + 98.68 + 98.20) / 3 / 99.39)
    assert table(tmp_path, "claims")["Status"].tolist() == ["too few seeds", "too few seeds", "not run"]


def test_the_answer_follows_the_data(planted):
    radius = pd.read_csv(planted / "report" / "contrasts.csv").query("measure == 'log_radius'").set_index("model_label")
    assert radius["verdict"].to_dict() == {"ConvNet": "equivalent", "VGG": "better", "ResNet18": "better"}
    assert np.exp(radius["mean"]["ResNet18"]) == pytest.approx(1.3, abs=0.01)
    assert table(planted, "claims")["Status"].tolist() == ["supported", "contradicted", "supported"]
    page = (planted / "report" / "index.html").read_text()
    assert page.count("ANFIS is more robust than FC.") == 2
    assert "disagree" not in page
    assert not re.search(r'(src|href)="http', page)


def test_a_claim_cites_the_numbers_that_its_figures_show(planted):
    claim = table(planted, "claims").iloc[0]
    for number, attack in ((1, "PGD"), (2, "Square")):
        ours = table(planted, f"normalized-figure{number}", index_col=0)["Ours"]
        assert claim[attack] == pytest.approx(ours["ResNet18-ANFIS"] - ours["ResNet18-FC"])
    assert claim["Both, in points"] == pytest.approx(100 * (claim["PGD"] + claim["Square"]) / 2)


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
    rows = pd.read_csv(report / "results.csv")
    own = rows.query("run.str.startswith('mnist/vgg-anfis') and protocol == 'pixel' and eps == 0.2")
    for name, attack in (("pixel-table4-accuracy", "pgd"), ("pixel-worst-mnist", "worst")):
        cell, row = (
            100 * own[own["attack"] == attack]["adversarial_accuracy"],
            table(planted, name, index_col="Model").loc["VGG-ANFIS"],
        )
        assert row[["ε=0.2", "ε=0.2 sd", "ε=0.2 n"]].tolist() == pytest.approx([cell.mean(), cell.std(), 4])
        assert f"{cell.mean():.1f} ± {cell.std():.1f}" in (report / "tables" / f"{name}.md").read_text()
    assert table(planted, "normalized-table4-accuracy", index_col="Model")["Paper, ε=0.2"]["VGG-ANFIS"] == 98.56
    assert len(rows) == 48 * 3 * (4 + 2)
    assert rows["effective_rules"].notna().equals(rows["head"] == "anfis")
    assert set(
        zip(*(rows.dropna(subset="rules_per_image")[key] for key in ("rules_per_image", "frozen_changes")), strict=True)
    ) == {(3, 0.4)}
    assert table(planted, "rule-use")[["Rules per image", "Answers changed by freezing, %"]].mean().tolist() == [3, 40]


def test_the_same_folder_gives_the_same_bytes_and_stale_files_go(planted, tmp_path):
    shutil.copytree(planted, copy := tmp_path / "copy", ignore=shutil.ignore_patterns("tables", "*.csv"))
    write_report(copy)
    for path in (planted / "report").rglob("*.*"):
        assert path.read_bytes() == (copy / path.relative_to(planted)).read_bytes(), path
    (copy / "report" / "notes.txt").write_text("mine")
    for folder in [
        copy / "cifar100",
        *copy.glob("mnist/[rv]*"),
        *copy.glob("mnist/convnet-anfis"),
        *copy.glob("mnist/c*-fc/seed[123]*"),
    ]:
        shutil.rmtree(folder)
    page = write_report(copy).read_text()
    assert "leaves out the variance between seeds" in page
    assert "<h1>ConvNet-FC on MNIST</h1>" in page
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


def test_a_varied_setting_is_named_and_plotted(tmp_path, undrawn):
    store_made_up_runs(tmp_path, "head=fc,anfis head.rules=5,20 train.epochs=1,10 seed=0,1")
    report = write_report(tmp_path).parent
    assert {path.stem for path in report.glob("figures/*ablation*")} == {
        "pixel-ablation-head.rules",
        "pixel-ablation-train.epochs",
    }
    assert table(tmp_path, "table3-clean", index_col="Model")["Ours n"]["ConvNet-ANFIS (rules=5, train.epochs=10)"] == 2
    assert set(pd.read_csv(report / "contrasts.csv")["seeds"]) == {2}


def test_opposite_effects_do_not_pass_for_none(tmp_path, undrawn):
    for settings in settings_for("head=fc,anfis", "dataset=mnist,cifar10", "seed=0,1,2"):
        effect = {"mnist": 0.8, "cifar10": 1.25}[settings.dataset.name] if settings.head.name == "anfis" else 1
        store_made_up_run(tmp_path, settings, radius=settings.eps[1] * effect)
    page = write_report(tmp_path).read_text()
    assert "The data sets disagree in breaking radius (MNIST −20.0%, CIFAR-10 +25.0%)" in page


def test_labels_differ_whenever_settings_do():
    settings = [{"a": a, "b": b, **c} for a in "012" for b in "01" for c in ({}, {"c": "1"})]
    for count in range(1, len(settings) + 1):
        assert len(set(differences([0] * count, settings[:count]))) == count
