"""A folder of class folders, with or without split folders above them."""

import unicodedata
from functools import partial
from pathlib import Path

from adv_anfis.data.pictures import decode_files
from adv_anfis.data.source import SPLIT_NAMES, Source
from adv_anfis.support.errors import UserError
from adv_anfis.support.variants import in_natural_order

CLUTTER = ("__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini", "license", "readme")
# Anything else is taken for an image, so that one in an unknown format is named and not dropped.
NOT_IMAGES = (".txt", ".md", ".csv", ".tsv", ".json", ".xml", ".xlsx", ".yaml", ".py", ".ipynb", ".pdf", ".zip")


def _entries(folder: Path) -> tuple[list[Path], list[Path]]:
    """Subfolders and images, without what systems and editors leave behind."""
    visible = [path for path in folder.iterdir() if not path.name.startswith(".") and path.name.lower() not in CLUTTER]
    visible.sort(key=lambda path: (path.name.casefold(), path.name))
    folders = [path for path in visible if path.is_dir()]
    return folders, [path for path in visible if not path.is_dir() and path.suffix.lower() not in NOT_IMAGES]


def images_under(folder: Path) -> list[Path]:
    folders, images = _entries(folder)
    return images + [image for subfolder in folders for image in images_under(subfolder)]


def _subfolders(folder: Path) -> list[Path]:
    folders, loose = _entries(folder)
    if loose:
        raise UserError(f"{loose[0]} is in no class folder. Move it into one, or list the images' labels in a CSV.")
    return folders


def read_folder(root: Path) -> Source:
    while len(folders := _subfolders(root)) == 1 and _entries(folders[0])[0]:
        root = folders[0]  # an archive's own top folder, or a lone train/
    splits = [SPLIT_NAMES.get(folder.name.lower()) for folder in folders]
    if "train" in splits and any(_entries(folder)[0] for folder in folders):
        if None in splits:
            raise UserError(f"{folders[splits.index(None)]} lies beside train/ but is not train, val or test. Move it.")
        parents = [(str(split), folder) for split, folder in zip(splits, folders, strict=True)]
    else:
        parents = [("train", root)]
    entries = [
        (split, unicodedata.normalize("NFC", folder.name), image)
        for split, parent in parents
        for folder in _subfolders(parent)
        for image in images_under(folder)
    ]
    if not entries:
        raise UserError(f"{root} holds no images. It should hold one folder of images for each class.")
    entries.sort(key=lambda entry: entry[0])
    split_names, labels, paths = zip(*entries, strict=True)
    return Source(split_names, labels, in_natural_order(labels), paths, partial(decode_files, paths))
