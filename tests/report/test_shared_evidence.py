"""What one run alone has had moves nothing else, and the report says how to bring it in."""

import io
import random

import pandas as pd
import pytest
from helpers import commands_in, store_made_up_runs

from adv_anfis.report import labels, write_report

pytestmark = pytest.mark.usefixtures("undrawn")
PAIR = "head=fc,anfis seed=0,1,2"
EXTRA_WORK = [
    "attack=autoattack",
    "attack=strong",
    "attack=rules",
    "attack.pgd.steps=7",
    "eps=[0.01,0.05,0.1,0.2,0.6]",
    "eps=0.15 eval.escalate=false",
    "eval.images=20",
    "eval.images=200",
    "eval.curve_images=90",
    "eval.curve_images=5",
]
# These list what each run has had.
BY_RUN = ("results.csv", "curves.csv", "per_class.csv", "tables/runs.csv")


def files_of(folder):
    report = write_report(folder).parent
    found = {path.relative_to(report).as_posix(): path.read_text() for path in report.rglob("*.*")}
    return {name: text for name, text in found.items() if name.endswith((".csv", ".pdf"))}


def rows_of(text, but="\0"):
    table = pd.read_csv(io.StringIO(text), dtype=str).drop(columns="note", errors="ignore")
    return [row for row in (row.dropna().to_dict() for _, row in table.iterrows()) if but not in str(row)]


@pytest.mark.parametrize("seed", range(4))
def test_extra_work_on_one_run_moves_no_other_number_label_or_file(tmp_path, seed):
    draw = random.Random(seed)
    seeds, datasets = draw.choice([2, 3, 4]), draw.sample(["mnist", "cifar10", "sample"], draw.choice([1, 2]))
    usual = f"eval.images=100 eval.escalate={draw.choice(['true', 'false'])}"
    store_made_up_runs(tmp_path, f"head=fc,anfis seed=range({seeds}) dataset={','.join(datasets)} {usual}", noise=0.5)
    before, dataset, head, number = files_of(tmp_path), datasets[0], ("fc", "anfis")[seed % 2], draw.randrange(seeds)
    for work in (EXTRA_WORK[seed // 2 :: 2], draw.sample(EXTRA_WORK, 2)):
        for words in work:
            store_made_up_runs(tmp_path, f"head={head} seed={number} dataset={dataset} {usual} {words}", noise=0.5)
        after, run = files_of(tmp_path), f"{dataset}/convnet-{head}/seed{number}"
        assert after.keys() == before.keys()
        assert after["results.csv"] != before["results.csv"]
        for name, text in before.items():
            but = run if name in BY_RUN else "\0"
            assert after[name] == text or rows_of(after[name], but) == rows_of(text, but), name


@pytest.mark.parametrize(
    "stray", ["head=anfis_plain protocol=pixel,normalized", "head=fc,anfis model=vgg", "head=anfis train.epochs=1"]
)
def test_a_stray_run_leaves_the_others_as_they_were(tmp_path, stray):
    store_made_up_runs(tmp_path, f"{PAIR} dataset=mnist,cifar100 protocol=pixel,normalized", noise=0.5)
    before = files_of(tmp_path)
    store_made_up_runs(tmp_path, stray, noise=0.5)
    after = files_of(tmp_path)
    assert after.keys() >= before.keys()
    for name in (name for name in before if name.endswith(".csv")):
        rows = rows_of(after[name])
        assert all(any(row.items() <= other.items() for other in rows) for row in rows_of(before[name])), name
    assert rows_of(after["tables/normalized-figure1.csv"])[0]["Data sets"] == "MNIST, CIFAR-100"


def test_renaming_a_label_changes_no_number(tmp_path, monkeypatch):
    store_made_up_runs(
        tmp_path, "head=fc,anfis,mlp seed=0,1,2 dataset=mnist,cifar10 protocol=pixel,normalized", noise=0.5
    )
    before = files_of(tmp_path)
    for name in ("fc", "anfis", "mlp", "convnet", "worst"):
        monkeypatch.setitem(labels.TITLES, name, "the same (x)")
    after = files_of(tmp_path)
    assert "the same" in after["contrasts.csv"]
    assert after.keys() == before.keys()
    for name in (name for name in before if name.endswith(".csv")):
        old, new = (pd.read_csv(io.StringIO(files[name])).select_dtypes("number") for files in (before, after))
        assert old.equals(new), name


@pytest.mark.parametrize(
    ("extra", "said"),
    [
        ("head=anfis seed=1 attack=autoattack", "AutoAttack and the closing search on 200 images"),
        ("head=anfis train.name=mine train.loss={_target_:json.dumps,indent:2}", "nothing to compare"),
        ("head=fc seed=3", "missing for ConvNet-ANFIS, seed 3"),
        ("head=fc seed=0 eps=[2/255,0.05] attack.pgd.steps=7 eval.curve_images=150", "at ε = 2/255, 0.05"),
        ("head=anfis seed=0,1,2 head.rules=5 train=trades dataset=cifar10 norm=L2", "nothing to compare"),
    ],
)
def test_what_is_left_out_is_said_with_the_commands_that_complete_it(tmp_path, extra, said):
    store_made_up_runs(tmp_path, PAIR)
    assert "Left out" not in write_report(tmp_path).read_text()
    store_made_up_runs(tmp_path, extra)
    page = write_report(tmp_path)
    assert said in page.read_text()
    for words in commands_in(page):
        store_made_up_runs(tmp_path, " ".join(words))
    assert "Left out" not in write_report(tmp_path).read_text()
