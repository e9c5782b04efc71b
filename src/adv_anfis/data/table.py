"""A CSV of file names and labels, beside the images."""

import csv
import re
import unicodedata
from collections import defaultdict
from functools import partial
from pathlib import Path, PurePosixPath

import pandas as pd

from adv_anfis.config.training import DatasetSettings
from adv_anfis.data.listing import Listing
from adv_anfis.data.pictures import decode_files
from adv_anfis.data.source import Source, with_numbers_alike
from adv_anfis.data.splits import UNDIVIDED, assign_splits
from adv_anfis.support.errors import UserError
from adv_anfis.support.variants import in_natural_order

SEPARATORS = ",;\t|"
TITLE_LINES = 50
# What pandas and spreadsheets write where a value is missing or its formula failed
EMPTY = r"|nan|null|#?n/a|<na>|#[a-z/0]+[!?]"
USUAL_NAMES = {
    "file": ("file", "filename", "filepath", "path", "image", "imagename", "imagepath", "imageid", "img", "idcode"),
    "label": ("label", "labels", "class", "classname", "category", "target", "diagnosis", "dx"),
    "group": ("group", "groupid", "patient", "patientid", "subject", "subjectid", "lesionid"),
    "split": ("split", "set", "subset"),
}


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _find_columns(header: list[str], chosen: dict[str, str | None]) -> dict[str, list[int]]:
    def positions(names: tuple[str, ...]) -> list[int]:
        return [position for position, cell in enumerate(header) if _plain(cell) in names]

    found = {
        role: positions((_plain(name),) if (name := chosen.get(role)) else usual) for role, usual in USUAL_NAMES.items()
    }
    if not found["file"] and not chosen["file"]:
        found["file"] = positions(("id",))
    return found


def _read_rows(
    path: Path, lines: list[str], header_line: int, separator: str, columns: dict[str, int], width: int
) -> pd.DataFrame:
    reader = csv.reader(lines[header_line:], delimiter=separator, skipinitialspace=True)
    rows = {}
    for row in reader:
        line, cells = header_line + reader.line_num, [cell.strip() for cell in row] + [""] * width
        if any(cells[width:]):
            raise UserError(
                f"{path}, line {line} has more cells than the header. Quote values that hold '{separator}'."
            )
        if any(chosen := [cells[position] for position in columns.values()]):
            rows[line] = chosen
    if not rows:
        raise UserError(f"{path} lists no images below its header.")
    return pd.DataFrame(list(rows.values()), list(rows), list(columns))


def _read_columns(path: Path, chosen: dict[str, str | None]) -> pd.DataFrame:
    """The columns by their role, indexed by line number."""
    lines = unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig")).split("\n")
    for number, line in enumerate(lines[:TITLE_LINES], 1):
        for separator in SEPARATORS:
            header = next(csv.reader([line], delimiter=separator), [])
            found = _find_columns(header, chosen)
            if not (found["file"] and found["label"]):
                continue
            for role, positions in found.items():
                if len(positions) > 1 or (chosen.get(role) and not positions):
                    candidates = ", ".join(header[position] for position in positions or range(len(header)))
                    raise UserError(f"{path}: which is the {role} column? Set dataset.{role}_column ({candidates}).")
            columns = {role: positions[0] for role, positions in found.items() if positions}
            return _read_rows(path, lines, number, separator, columns, len(header))
    raise UserError(
        f"{path} has no header with a file column and a label column in its first {TITLE_LINES} lines. "
        "Call them 'file' and 'label', or set dataset.file_column and dataset.label_column."
    )


def _file_key(name: str) -> str:
    return unicodedata.normalize("NFC", PurePosixPath(name.replace("\\", "/")).as_posix()).casefold()


def _locate(path: Path, names: pd.Series[str], images: list[Path]) -> list[Path]:
    """A name may leave out the extension and the folders above the file, and differ in letter case."""
    known = defaultdict(list)
    for image in images:
        parts = image.relative_to(path.parent).parts
        for start in range(len(parts)):
            tail = PurePosixPath(*parts[start:])
            for key in {_file_key(str(tail)), _file_key(str(tail.with_suffix("")))}:
                known[key].append(image)
    located = []
    for line, name in names.items():
        matches = [path.parent / name] if (path.parent / name).is_file() else known[_file_key(name)]
        if len(matches) != 1:
            reason = f"could be {matches[0]} or {matches[1]}" if matches else f"is not under {path.parent}"
            raise UserError(f"{path}, line {line}: the image '{name}' {reason}.")
        located.append(matches[0])
    return located


def _check_rows(path: Path, table: pd.DataFrame) -> None:
    def refuse(faulty: pd.Series[bool], reason: str) -> None:
        for line, row in table[faulty].head(1).iterrows():
            raise UserError(f"{path}, line {line}: {reason.format_map(row)}.")

    for role in table:
        refuse(table[role].astype(str).str.fullmatch(EMPTY, case=False), f"the {role} is empty")
    alike = table["label"].str.normalize("NFKC").str.casefold().str.rstrip(".")
    table = table.assign(first=table["label"].groupby(alike).transform("first"))
    refuse(table["label"] != table["first"], "the label '{label}' is also written '{first}'; use one spelling")
    refuse(table["file"].duplicated(), "{file} is listed twice; an image has one label")


def read_table(path: Path, settings: DatasetSettings) -> Source:
    chosen = {role: getattr(settings, f"{role}_column") for role in USUAL_NAMES}
    try:
        table = _read_columns(path, chosen)
    except (UnicodeDecodeError, csv.Error) as error:
        raise UserError(f"{path} cannot be read ({str(error).strip()}). Save it as CSV in UTF-8.") from error
    images = Listing.of(path.parent).all_images()
    table = table.assign(file=pd.Series(_locate(path, table["file"], images), table.index))
    _check_rows(path, table)
    own_splits = table.get("split", pd.Series(UNDIVIDED, table.index))
    assigned, notes = assign_splits(set(own_splits), settings, str(path))
    if unlisted := len(set(images) - set(table["file"])):
        notes.append(f"{unlisted:,} files below the table's folder are not listed in it, and were left out.")
    # Sorted, so that sorting a spreadsheet does not change the splits
    table = table.assign(split=own_splits.map(assigned)).dropna(subset="split").sort_values("file")
    paths, labels = table["file"].tolist(), with_numbers_alike(table["label"])
    groups = with_numbers_alike(table["group"].str.casefold()) if "group" in table else None
    decode = partial(decode_files, paths, settings)
    return Source(table["split"].tolist(), labels, in_natural_order(labels), paths, decode, notes, groups)
