"""Commands in the docs work as written."""

import re
import shlex
from pathlib import Path

import pytest
import safetensors.torch
import torchvision
from helpers import sample_images
from PIL import Image

from adv_anfis import cli

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def commands(page):
    lines = re.findall(r"^python -m adv_anfis (.*)$", page.read_text().replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_settings_are_valid_and_links_lead_somewhere(page):
    for words in commands(page):
        assert (
            "--config-dir" in words or (words[1:2] and words[1].startswith("run=")) or cli.main([*words, "--show"]) == 0
        ), words
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text()):
        target = page.parent / link if link else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), (link, anchor)


def test_the_how_to_runs(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs" / "own-data.md"
    for number, image in enumerate(sample_images(30)[0]):
        (folder := Path("photos", f"class {number % 5}")).mkdir(parents=True, exist_ok=True)
        Image.fromarray((255 * image[0]).byte().numpy()).save(folder / f"{number}.jpg")
    Image.new("RGB", (28, 28), "red").save(folder / "red.jpg")
    Path("mine/model").mkdir(parents=True)
    Path("mine/model/wide.yaml").write_text(re.search(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)[1])
    safetensors.torch.save_file(torchvision.models.resnet34(num_classes=5).state_dict(), "theirs.safetensors")
    short = "train.epochs=1 seed=0 eval.images=1 eps=0.1 attack.pgd.steps=2 attack.square.queries=2 explain.images=1"
    for words in commands(page):
        offline = ["model.pretrained=false", "dataset.size=32"] * ("model=timm" in words)
        assert command(*words, *short.split(), *offline) == 0, command.output
    assert len(command.folders) == 5
    assert len(list(command.results.glob("explain/*.html"))) == 1


def test_the_page_on_your_own_question_runs(reporting, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    page = ROOT / "docs" / "own-question.md"
    loss, recipe, script = re.findall(r"```(?:python|yaml)\n(.*?)```", page.read_text(), re.DOTALL)
    Path("mine/train").mkdir(parents=True)
    Path("my_loss.py").write_text(loss)
    Path("mine/train/smoothed.yaml").write_text(recipe)
    short = "dataset=sample dataset.limit=32 train.epochs=1 eval.images=10 eval.curve_images=0 attack.pgd.steps=2"
    answers = []
    for words in commands(page):
        assert reporting(*words, *f"{short} eval.escalate=false".split() * (words[0] == "run")) == 0, reporting.output
        answers.append(reporting.output.rpartition("Run: ")[2])
    assert re.search(r"head.rules=20 .*head.rules=5", answers[0])
    assert re.search(r"head.rules=5 .*head.rules=20", answers[1])
    assert re.search(r"train=smoothed .*train=standard", answers[2])
    exec(script.replace("fashion_mnist", "sample").replace(":50", ":5"), {})
    printed = capsys.readouterr().out
    assert (printed.count("worst"), printed.count("effective rules")) == (2, 1)
