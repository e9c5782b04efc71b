"""The page as a reader meets it, and the tables as a paper takes them."""

import html
import re

import pandas as pd
import pytest
from pages import dead_links, faults_in_a_browser, faults_in_latex, links_of

FOLDERS = ("planted", "ablation", "one_run", "ragged")


def text_of(folder):
    page = (folder / "report" / "index.html").read_text().partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def test_nothing_is_clipped_on_a_phone_a_desktop_or_paper(request, tmp_path):
    pages = [request.getfixturevalue(name) / "report" / "index.html" for name in FOLDERS]
    (clipped := tmp_path / "clipped.html").write_text(f"<h1>{'W' * 30}</h1><script>console.error('wrong')</script>")
    faults = faults_in_a_browser([*pages, clipped], tmp_path)
    planted = [fault for fault in faults if fault.startswith(f"{len(pages)} ") or '"wrong"' in fault]
    assert faults == planted
    assert any("phone" in fault for fault in planted)
    assert any("CONSOLE" in fault for fault in planted)


@pytest.mark.parametrize("name", FOLDERS)
def test_every_file_is_linked_and_no_link_is_dead(request, name):
    report = request.getfixturevalue(name) / "report"
    assert not dead_links(report / "index.html")
    files = {path.relative_to(report).as_posix() for path in report.rglob("[!.]*.*")}
    assert files - set(links_of(report / "index.html")) == {"index.html"}


@pytest.mark.parametrize("name", FOLDERS)
def test_the_latex_goes_into_an_article_unchanged(request, tmp_path, name):
    report = request.getfixturevalue(name) / "report"
    text = (report / "tables" / "all.tex").read_text()
    assert text.count(r"\label") == text.count(r"\caption")
    assert not re.search(r"resizebox|\\caption\{(Table|Figure) \d", text)
    assert ("U+" in text) == (name == "ragged")
    assert not faults_in_latex(report, tmp_path)


def test_a_study_reads_from_the_answer_to_the_method(planted):
    page = (planted / "report" / "index.html").read_text()
    assert re.findall(r'<h2 id="(\w+)"', page) == ["answer", "results", "paper", "method", "terms", "files"]
    numbered = [*(f"Table {number}" for number in range(3, 8)), *(f"Figure {number}" for number in range(1, 5))]
    assert re.findall(r"<h3>The paper's (\w+ \d)", page) == numbered
    assert {"robustness ratio", "closing search", "breaking radius", "ε"} <= set(re.findall(r"<dt>(.*?)<", page))
    assert "1,234,567 vs. 12,345" in page


def test_the_method_tells_the_stored_settings(planted, ablation):
    for words in (
        "PGD (step size ε/35, random start, 100 steps)",
        "PGD (step size ε/35, random start, 40 steps)",
        "Square (margin loss, 1000 queries",
        "in the L∞ norm",
        "2,000 test images (1,000 of them with a breaking radius) at ε = 2/255, 8/255, 16/255 for CIFAR-100",
        "batches of 128, 10 epochs",
    ):
        assert words in text_of(planted)
    assert all(words in text_of(ablation) for words in ("1 epoch,", "10 epochs", "5 rules", "20 rules"))


def test_one_run_gets_a_page_about_itself(one_run):
    text, rows = text_of(one_run), pd.read_csv(one_run / "report" / "results.csv")
    assert text.startswith("ConvNet-ANFIS on Fashion-MNIST sample Results Method")
    assert not any(words in text for words in ("Answer ", "paper", " – ", "Pale lines", "over seeds"))
    assert "leaves out the variance between seeds" in text
    for accuracy in rows.query("attack == 'worst'")["adversarial_accuracy"]:
        assert f" {100 * accuracy:.1f} (" in text
    # The made-up run is right on these of its first 50 images.
    correct = sum(number * 37 % 200 < 180 for number in range(50))
    assert f"50 images of Fashion-MNIST sample, of which {2 * correct:.1f}% are correct before the attack" in text


def test_a_mark_gives_its_reason_in_place(ragged):
    (path,) = ragged.glob("report/tables/pixel-worst-*.md")
    text = path.read_text()
    for row, reason in (("=1+1", "Partial: the closing search has not run."), ("W" * 40, "On 20 test images.")):
        (mark,) = re.findall(rf"<sup>(\w)</sup> {reason}", text)
        marked = [line for line in text.splitlines() if re.match(rf"\|.*<sup>[\w,]*{mark}[\w,]*</sup>", line)]
        assert [row in line for line in marked] == [True]
