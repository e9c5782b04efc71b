"""A folder of class folders, with or without split folders above or below them."""

import itertools
import unicodedata
from functools import partial
from pathlib import Path

from adv_anfis.config.training import DatasetSettings
from adv_anfis.data.listing import Listing
from adv_anfis.data.pictures import decode_files
from adv_anfis.data.source import Source
from adv_anfis.data.splits import EVERYTHING, HOW_TO_NAME, UNDIVIDED, assign_splits, usual_split
from adv_anfis.support.errors import UserError
from adv_anfis.support.variants import in_natural_order

# For each split, as the user calls it, the folder of each class
Layout = dict[str, dict[str, Listing]]
IF_CLASSES = "If the top folders are classes, set dataset.split_folders=false."


def _subfolders(folder: Listing) -> dict[str, Listing]:
    if folder.images:
        raise UserError(f"{folder.images[0]} is in no class folder. Move it into one, or list the labels in a CSV.")
    return {unicodedata.normalize("NFC", inner.path.name): inner for inner in folder.folders}


def _unwrapped(folder: Listing) -> Listing:
    """Unpacking an archive often adds a folder, as in `seg_train/seg_train/`."""
    while not folder.images and len(folder.folders) == 1 and folder.folders[0].folders:
        folder = folder.folders[0]
    return folder


def _labelled(splits: dict[str, Listing]) -> tuple[Layout, list[str]]:
    """The splits that have class folders, and a note on each of the others."""
    several = [inner for folder in splits.values() if len((inner := _unwrapped(folder)).folders) > 1]
    known = {inner.path.name for folder in several for inner in folder.folders}
    layout, notes = {}, []
    for name, folder in splits.items():
        if known.isdisjoint(inner.path.name for inner in folder.folders):
            folder = _unwrapped(folder)
        # A lone folder that is no class, such as `test/unknown/`, labels nothing.
        if known.isdisjoint(inner.path.name for inner in folder.folders):
            notes.append(f"{name}/ has no class folders: its images are unlabelled, and were left out.")
        else:
            layout[name] = _subfolders(folder)
    return layout, notes


def _layout(root: Listing, settings: DatasetSettings) -> tuple[Layout, list[str]]:
    top, named = _subfolders(inner := _unwrapped(root)), settings.named_splits.keys() - {EVERYTHING}
    if not settings.split_folders:
        return {UNDIVIDED: top}, []

    def is_split(name: str) -> bool:
        return name in named if named else usual_split(name) is not None

    has_split_of_classes = any(is_split(name) and folder.folders for name, folder in top.items())
    if has_split_of_classes or (all(map(is_split, top)) and len(set(map(usual_split, top))) > 1):
        layout, notes = _labelled(top)
        if not layout:
            raise UserError(f"{inner.path} has splits but no class folders. List the labels in a CSV. {IF_CLASSES}")
        return layout, notes
    below = [{folder.path.name for folder in each.folders} for each in top.values()]
    if below and all(any(map(is_split, names)) for names in below):
        layout = {}
        for label, folder in top.items():
            for split, images in _subfolders(folder).items():
                layout.setdefault(split, {})[label] = images
        return layout, []
    for (first, ours), (second, theirs) in itertools.combinations(zip(top, below, strict=True), 2):
        if len(shared := sorted(ours & theirs)) > 1:
            if named:
                return _labelled(top)
            raise UserError(
                f"{inner.path}: {first}/ and {second}/ both hold {shared[0]}/ and {shared[1]}/, so they may be splits. "
                f"{HOW_TO_NAME} {IF_CLASSES}"
            )
    is_one_split = inner.path.name in named or usual_split(inner.path.name) == "train"
    return {inner.path.name if is_one_split else UNDIVIDED: top}, []


def _left_out(others: list[Path]) -> list[str]:
    kinds = sorted({"folders without images" if path.is_dir() else path.suffix.lower() for path in others})
    return [f"{len(others):,} entries are no images, and were left out: {', '.join(kinds)}."] * bool(others)


def read_folder(path: Path, settings: DatasetSettings) -> Source:
    root = Listing.of(path)
    if not root.all_images():
        raise UserError(f"{path} holds no images. It should hold one folder of images for each class.")
    layout, notes = _layout(root, settings)
    try:
        splits, on_splits = assign_splits(layout, settings, str(path))
    except UserError as error:
        raise UserError(f"{error} {IF_CLASSES}") from None
    entries = [
        (splits[name], label, image)
        for name in layout
        if name in splits
        for label, folder in layout[name].items()
        for image in folder.all_images()
    ]
    entries.sort(key=lambda entry: entry[0])
    split_names, labels, paths = zip(*entries, strict=True)
    decode = partial(decode_files, paths, settings)
    return Source(
        split_names, labels, in_natural_order(labels), paths, decode, notes + on_splits + _left_out(root.others)
    )
