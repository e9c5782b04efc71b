"""Which of the user's folders, arrays or cell values is which split."""

import re
from collections.abc import Collection

from adv_anfis.config.training import DatasetSettings
from adv_anfis.support.errors import UserError

SPLITS = ("train", "val", "test")
# The split of images that the user has not divided
UNDIVIDED = ""
# As the name of a split, all images
EVERYTHING = "."
SPELLINGS = {
    "train": "train|training",
    "val": "val|valid|validation|dev|eval|evaluation",
    "test": "test|testing|holdout",
}
HOW_TO_NAME = "Name the ones to use with dataset.train_split, dataset.val_split and dataset.test_split."


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def usual_split(name: str) -> str | None:
    """What a name such as `seg_train`, `TestSet` or `val2017` stands for."""
    found = {
        split
        for split, spelling in SPELLINGS.items()
        for word in words_of(name)
        if re.fullmatch(f"({spelling})(set|data|dataset|images|imgs)?", word)
    }
    return found.pop() if len(found) == 1 else None


def _spelled_alike(*names: str) -> bool:
    """`Train` and `training` are one split; `test_a` and `test_b` are two."""
    return all(re.fullmatch("train(ing)?|val(id(ation)?)?|test(ing)?", name.lower()) for name in names)


def assign_splits(names: Collection[str], settings: DatasetSettings, where: str) -> tuple[dict[str, str], list[str]]:
    """The split of each name that is used, and a note on the others."""
    chosen = settings.named_splits
    if EVERYTHING in chosen:
        return dict.fromkeys(names, UNDIVIDED if chosen[EVERYTHING] == "train" else chosen[EVERYTHING]), []
    if chosen:
        for name in chosen.keys() - set(names):
            raise UserError(
                f"dataset.{chosen[name]}_split={name}: {where} has {', '.join(sorted(names)) or 'no splits'}."
            )
        unused = ", ".join(sorted(set(names) - chosen.keys()))
        return chosen, [f"Left out, as no split is named so: {unused}."] * bool(unused)
    if set(names) == {UNDIVIDED}:
        return {UNDIVIDED: UNDIVIDED}, []
    splits: dict[str, str] = {}
    for name in sorted(names):
        if (split := usual_split(name)) is None:
            raise UserError(f"{where}: the split '{name}' is not train, val or test. {HOW_TO_NAME}")
        for other in splits:
            if splits[other] == split and not _spelled_alike(name, other):
                raise UserError(f"{where}: both '{other}' and '{name}' could be the {split} split. {HOW_TO_NAME}")
        splits[name] = split
    return splits, []
