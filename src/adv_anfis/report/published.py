"""The paper's own figures. They stand beside measured ones and are never mixed with them."""

from fractions import Fraction
from functools import cache
from pathlib import Path

import pandas as pd

from adv_anfis.report.labels import title

CREDIT = "“A Comparative Study of Adversarial Robustness in CNN and CNN-ANFIS Architectures”"
# The backbone, the claim, and the verdict that would bear it out
CLAIMS = (
    ("resnet18", "ResNet18 gains from ANFIS", "better"),
    ("vgg", "VGG loses from ANFIS", "worse"),
    ("convnet", "ConvNet is unchanged", "equivalent"),
)


@cache
def published_rows() -> pd.DataFrame:
    """With the columns of measured rows."""
    rows = pd.read_csv(Path(__file__).with_name("paper_tables.csv"), comment="#", dtype={"eps": str})
    return rows.assign(
        eps=[float(Fraction(text)) for text in rows["eps"]],
        test_accuracy=rows["clean_percent"] / 100,
        adversarial_accuracy=rows["adversarial_percent"] / 100,
        robustness_ratio=rows["adversarial_percent"] / rows["clean_percent"],
        condition="",
        seed=0,
        **{f"{axis}_label": rows[axis].map(title) for axis in ("dataset", "model", "head", "attack")},
    )


def claim_status(verdict: str | None, expected: str) -> str:
    if verdict == expected:
        return "supported"
    return "contradicted" if verdict in ("better", "worse", "equivalent") else "undecided"
