"""The committed study gives the figures that the docs show."""

import io
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pages import dead_links, faults_in_a_browser, faults_in_latex
from PIL import Image
from scipy import ndimage

from adv_anfis.report import write_report
from adv_anfis.results.evidence import Evidence
from adv_anfis.results.reading import read_runs

ROOT = Path(__file__).parents[2]
STALE = "Run scripts/update_findings.py, and revise the prose."


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    results = tmp_path_factory.mktemp("study") / "reference"
    shutil.copytree(ROOT / "results" / "reference", results, ignore=shutil.ignore_patterns("report", "*.safetensors"))
    return write_report(results).parent


@pytest.fixture(scope="module")
def updater():
    return runpy.run_path(ROOT / "scripts" / "update_findings.py")


def test_the_findings_show_the_regenerated_tables(updater):
    findings = (ROOT / "docs" / "findings.md").read_text()
    assert findings.count("<!-- end -->") > 8
    assert findings == updater["findings"](), STALE


def test_the_readmes_picture_is_the_studys(updater):
    assert "](docs/answer.png)" in (ROOT / "README.md").read_text()
    pictures = Image.open(ROOT / "docs" / "answer.png"), Image.open(io.BytesIO(updater["picture"]()))
    # The marks and intervals are its only colours; letters differ a little between releases of FreeType.
    shown, drawn = (np.ptp(np.array(picture.convert("RGB")), axis=2) > 100 for picture in pictures)
    assert drawn.any()
    assert shown.shape == drawn.shape, STALE
    for one, other in ((shown, drawn), (drawn, shown)):
        assert not (one & ~ndimage.binary_dilation(other, iterations=3)).any(), STALE


def test_the_readme_gives_the_studys_answer(report):
    readme = " ".join((ROOT / "README.md").read_text().split())
    rows = pd.read_csv(report / "results.csv").query("attack == 'worst' and dataset == 'cifar10'")
    for _, own in rows[rows["eps"] == rows["eps"].min()].groupby("model"):
        means = own.groupby("head")["adversarial_accuracy"].mean()
        assert f"{means['anfis']:.1%} with ANFIS and {means['fc']:.1%} with FC" in readme
        assert "mlp" not in means or f"of the same size keeps {means['mlp']:.1%}" in readme
    most = rows[rows["eps"] > rows["eps"].min()]["adversarial_accuracy"].max()
    assert f"From 8/255 on, no run keeps more than {most:.1%}." in readme
    radii = pd.read_csv(report / "contrasts.csv").query("measure == 'log_radius' and value == 'ANFIS'")
    assert set(radii["model_label"]) == {"ConvNet", "ResNet18", "VGG"}
    for _, radius in radii.iterrows():
        mean, low, high = (f"{100 * np.expm1(radius[key]):+.1f}".replace("-", "−") for key in ("mean", "low", "high"))
        judged = f"({low} to {high}) and so {radius['verdict']}"
        assert f"{mean}% {'from too few seeds' if radius['verdict'] == 'too few seeds' else judged}" in readme


def test_every_worst_case_is_complete(report):
    assert set(pd.read_csv(report / "results.csv").query("attack == 'worst'")["verdict"]) == {"ok"}


def test_the_radius_search_breaks_few_images_that_the_worst_case_counts_as_robust():
    runs, problems = read_runs(ROOT / "results" / "reference")
    assert runs
    assert not problems
    for run in runs:
        pixel = {search: stored for search, stored in run.outcomes.items() if search.protocol == "pixel"}
        (curve,), attacks = ([each for search, each in pixel.items() if search.is_curve == b] for b in (True, False))
        worst = Evidence([stored.outcome for stored in attacks]).worst
        survived = worst.survived[:, np.isin(worst.rows, curve.outcome.rows)]
        missed = survived & (curve.outcome.radius <= np.array(worst.eps)[:, None])
        assert missed.mean(1).max() <= 0.05, run.path


def test_every_table_and_figure_is_regenerated(report):
    for protocol in ("pixel", "normalized"):
        for number in range(4, 8):
            assert "ConvNet-ANFIS" in (report / "tables" / f"{protocol}-table{number}-ratio.md").read_text()
            assert (report / "figures" / f"{protocol}-figure{number - 3}.pdf").stat().st_size


def test_its_page_and_tables_fit(report, tmp_path):
    assert not dead_links(report / "index.html")
    assert not faults_in_latex(report, tmp_path)
    assert not faults_in_a_browser([report / "index.html"], tmp_path)
