import html
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ODD_NAMES, commands_in, settings_for, store_made_up_run, store_made_up_runs

from adv_anfis.report import write_report
from adv_anfis.support.variants import differences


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
    claims = (tmp_path / "report" / "tables" / "claims.md").read_text()
    assert re.findall(r"\| (\w+)-ANFIS .*<sup>(\w)</sup>", claims) == [("ResNet18", "a"), ("VGG", "b")]
    assert "<sup>a</sup> On MNIST, Fashion-MNIST, CIFAR-10 and CIFAR-100." in claims
    assert "<sup>b</sup> On MNIST." in claims


def test_controls_move_neither_the_distance_from_the_paper_nor_its_claims(tmp_path, undrawn):
    def distances():
        tables = write_report(tmp_path).parent / "tables"
        texts = ((tables / f"{name}.md").read_text() for name in ("table3-clean", "normalized-table4-accuracy"))
        return [float(re.search(r"Ours are (\S+) points", text)[1]) for text in texts]

    store_made_up_runs(tmp_path, "head=fc,anfis dataset=mnist,fashion_mnist protocol=normalized")
    before, clean = distances(), table(tmp_path, "table3-clean")
    assert before[0] == pytest.approx((clean["Ours"] - [99.42, 99.36, 92.49, 92.22]).abs().mean(), abs=0.05)
    for words in ("head=fc,anfis train=adversarial", "head.variance_floor=0"):
        store_made_up_runs(tmp_path, f"{words} protocol=normalized", effect=lambda settings: 3)
    assert distances() == before
    assert table(tmp_path, "table3-clean").query("Model.str.contains('adversarial')")["Paper"].isna().tolist() == [1, 1]
    assert not table(tmp_path, "claims")["Model"].str.contains("adversarial").any()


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
            assert ("robustness measurement" in text) == ("clamp only" in text.lower()) == (protocol == "normalized")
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


def test_the_same_folder_gives_the_same_bytes_and_stale_files_go(ablation, tmp_path):
    shutil.copytree(ablation, copy := tmp_path / "copy", ignore=shutil.ignore_patterns("tables", "*.csv"))
    write_report(copy)
    for path in (ablation / "report").rglob("*.*"):
        # The page's commands name the results folder.
        content = path.read_bytes().replace(bytes(ablation), bytes(copy))
        assert content == (copy / path.relative_to(ablation)).read_bytes(), path
    (copy / "report" / "notes.txt").write_text("mine")
    for folder in sorted(copy.glob("mnist/*/*"))[1:]:
        shutil.rmtree(folder)
    write_report(copy)
    assert not (copy / "report" / "contrasts.csv").exists()
    assert not list(copy.glob("report/*/*-figure*"))
    assert (copy / "report" / "notes.txt").exists()


def test_names_from_users_stay_text(ragged):
    page, tables = (ragged / "report" / "index.html").read_text(), ragged / "report" / "tables"
    assert "<b>a_b" not in page
    assert all(name in html.unescape(page) for name in ODD_NAMES)
    for path in ragged.rglob("*.csv"):
        cells = pd.read_csv(path, header=None, dtype=str).stack().dropna()
        assert not cells.str.startswith("=").any(), path
    assert r"\<b\>a\_b \& 5%\</b\>" in (tables / "pixel-balanced.md").read_text()
    assert r"\textless{}b\textgreater{}a\_b \& 5\%" in (tables / "pixel-balanced.tex").read_text()
    assert all(f"dataset.name='{ODD_NAMES[0]}'" in words for words in commands_in(ragged / "report" / "index.html"))


def test_a_varied_setting_is_named_and_plotted(ablation):
    names = {path.stem for path in ablation.glob("report/figures/*ablation*")}
    assert names == {"pixel-ablation-head.rules", "pixel-ablation-train.epochs"}
    assert table(ablation, "table3-clean", index_col="Model")["Ours n"]["ConvNet-ANFIS (rules=5, train.epochs=10)"] == 2
    assert set(pd.read_csv(ablation / "report" / "contrasts.csv")["seeds"]) == {2}
    assert not list(ablation.glob("report/*/*-figure[34].*"))


def test_tables_hold_numbers_as_numbers(planted):
    names = {"Model", "Data set", "Data sets", "Comparison", "Measure", "Verdict", "Attack", "Claim", "Status", "note"}
    for path in planted.glob("report/tables/*.csv"):
        texts = set(pd.read_csv(path).select_dtypes(exclude="number"))
        assert texts <= names | {"Weakest class", "Folder", "Attacks"}, path
    for path in (path for suffix in ("csv", "md", "html") for path in planted.rglob(f"*.{suffix}")):
        assert not re.search(r"[-−]0(\.0+)?[ ,%)<]", path.read_text()), path


def test_an_answer_reconciles_its_measures(tmp_path, undrawn):
    """At the one ε that was attacked the second head is always worse, while its radii swing with the seed."""
    for settings in settings_for("head=fc,anfis", "seed=0,1,2", "eps=0.001"):
        is_fuzzy = settings.head.name == "anfis"
        store_made_up_run(tmp_path, settings, 0.9 - 0.1 * is_fuzzy, 0.2 * (0.7, 1.1, 1.5)[settings.seed] ** is_fuzzy)
    page = write_report(tmp_path).read_text()
    assert "cannot tell whether ANFIS is more or less robust than FC, though its worst-case accuracy is lower" in page
    assert f"The deciding measure is the breaking radius: {(0.7 * 1.1 * 1.5) ** (1 / 3) - 1:+.1%} (" in page
    assert re.search(r"Worst-case accuracy −10.0 points \([^)]*\): worse", page)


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


def test_transfers_and_attacks_on_rules_have_their_tables(tmp_path, undrawn):
    shutil.copytree(Path(__file__).parents[1] / "results" / "format1", old := tmp_path / "old")
    rows = pd.read_csv(write_report(old).with_name("results.csv")).query("attack == 'transfer'")
    assert sorted(table(old, "pixel-transfer-sample")["ConvNet-FC"]) == pytest.approx(
        sorted(100 * rows["attack_success_rate"])
    )

    store_made_up_runs(new := tmp_path / "new", "head=fc,anfis attack=rules eval.curve_images=0")
    page, attacks = write_report(new).read_text(), table(new, "pixel-attacks-mnist", index_col=["Model", "Attack"])
    assert "stays out of the worst case" in attacks["note"]["ConvNet-ANFIS", "rule_flip"]
    assert attacks["ε=0.2"]["ConvNet-ANFIS", "softened"] == table(new, "pixel-worst-mnist")["ε=0.2"][1]
    assert table(new, "pixel-by-dataset")["Worst-case accuracy, points"].tolist() == [0]
    assert "only a head with rules can be attacked so. It does not count." in page
