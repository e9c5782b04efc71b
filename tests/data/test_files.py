"""Files as people have them give the same data as clean ones, or a message that names the cause."""

import shutil
import struct
import zipfile

import numpy as np
import pytest
from helpers import sample_images, settings_for
from PIL import Image

from adv_anfis import UserError
from adv_anfis.data.images import draw
from adv_anfis.data.loading import forget_datasets, load_dataset
from adv_anfis.results.store import read_outcome

(CUSTOM,) = settings_for("dataset=custom", "dataset.path=unused")
PIXELS = np.random.default_rng(0).integers(256, size=(30, 16, 20, 3), dtype=np.uint8)
GREY = PIXELS[..., 0]
LABELS = np.arange(30) % 3
CLASSES = ["ant", "bee", "cat"]


@pytest.fixture
def load(tmp_path):
    def loading(path, **changes):
        forget_datasets()
        return load_dataset(CUSTOM.dataset.model_copy(update={"path": path, **changes}), tmp_path / "cache")

    return loading


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **options)


def class_folders(root, pixels=PIXELS):
    for number, (image, label) in enumerate(zip(pixels, LABELS, strict=True)):
        save(root / CLASSES[label] / f"{number:02}.png", image)
    return root


def test_a_draw_covers_all_classes_of_a_sorted_split_and_larger_ones_contain_it():
    labels = np.repeat(np.arange(10), 100)
    assert np.bincount(labels[draw(labels, 50)]).tolist() == [5] * 10
    assert set(draw(labels, 50)) < set(draw(labels, 120))
    assert draw(labels, 3).tolist() == [52, 491, 900]  # stored outcomes rest on this order


def test_copies_of_cifar_in_any_order_are_one_data_set(tmp_path):
    found = []
    for copy, order in enumerate([np.arange(15), np.random.default_rng(0).permutation(15)]):
        (folder := tmp_path / str(copy)).mkdir()
        train = {"train_images": PIXELS[order], "train_labels": LABELS[order]}
        np.savez(folder / "cifar10.npz", **train, test_images=PIXELS[15 + order], test_labels=LABELS[15 + order])
        found.append(load_dataset(settings_for("dataset=cifar10")[0].dataset, folder))
    assert found[0].fingerprint == found[1].fingerprint
    test = found[1].test
    labelled = {(image.tobytes(), label) for image, label in zip(test.store[test.rows], test.labels, strict=True)}
    assert labelled == {(image.tobytes(), label) for image, label in zip(PIXELS[15:], LABELS[15:], strict=True)}


def test_missing_splits_are_drawn_by_class_and_clutter_is_ignored(load, tmp_path):
    clean = load(class_folders(tmp_path / "clean"))
    assert clean.classes == tuple(CLASSES)
    assert np.bincount(clean.test.labels).tolist() == [2, 2, 2]
    assert "no test split" in clean.notes[0]
    messy = class_folders(tmp_path / "unzipped" / "pets")
    for clutter in (
        ".ipynb_checkpoints/a.png",
        "__MACOSX/ant/._00.png",
        "ant/.DS_Store",
        "bee/Thumbs.db",
        "README.txt",
    ):
        (messy / clutter).parent.mkdir(parents=True, exist_ok=True)
        (messy / clutter).write_text("not an image")
    (messy / "ant" / "00.png").rename(messy / "ant" / "00.PNG")
    assert load(messy.parent).fingerprint == clean.fingerprint


def test_labels_keep_the_training_numbering_and_overlap_is_counted(load, tmp_path):
    class_folders(tmp_path / "set" / "Train")
    shutil.rmtree(class_folders(tmp_path / "set" / "test", np.concatenate([PIXELS[:3], 255 - PIXELS[3:]])) / "ant")
    data = load(tmp_path / "set")
    assert set(data.test.labels) == {1, 2}
    assert "2 of the 20 test images also occur" in data.notes[-1]
    save(tmp_path / "set" / "test" / "dog" / "1.png", PIXELS[0])
    with pytest.raises(UserError, match="'dog' has no training images"):
        load(tmp_path / "set")


def test_images_are_read_as_a_viewer_shows_them(load, tmp_path):
    root, image = class_folders(tmp_path / "set"), Image.fromarray(PIXELS[0])
    exif = Image.Exif()
    exif[0x0112] = 6
    half_clear = np.dstack([PIXELS[0], np.repeat([[0] * 10 + [255] * 10], 16, 0).astype(np.uint8)])
    variants = {
        "0.png": (Image.fromarray(GREY[0]), GREY[0, ..., None], {}),
        "1.png": (Image.fromarray(half_clear), np.where(half_clear[..., 3:], PIXELS[0], 255), {}),
        "2.png": (image.quantize(), np.asarray(image.quantize().convert("RGB")), {}),
        "3.tif": (image.convert("CMYK"), PIXELS[0], {}),
        "4.png": (Image.fromarray(GREY[0].astype(np.uint16) * 257), GREY[0, ..., None], {}),
        "5.png": (image.rotate(90, expand=True), PIXELS[0], {"exif": exif}),
        "6.JPG": (Image.new("RGB", (90, 70), (128, 128, 128)), 128, {}),
    }
    for name, (variant, _, options) in variants.items():
        save(root / "zoo" / name, variant, **options)
    data = load(root)
    assert data.shape == (3, 16, 20)
    for found, (name, (_, expected, _)) in zip(data.train.store[30:], variants.items(), strict=True):
        assert (found == expected).all(), name


def test_grey_is_grey_however_it_was_saved_and_deep_images_keep_their_contrast(load, tmp_path):
    clean = load(class_folders(tmp_path / "grey", GREY))
    assert clean.shape == (1, 16, 20)
    assert load(class_folders(tmp_path / "colour", GREY[..., None].repeat(3, 3))).fingerprint == clean.fingerprint
    twelve_bits = np.rint(GREY / 255 * 4095).astype(np.uint16)
    assert load(class_folders(tmp_path / "deep", twelve_bits)).fingerprint == clean.fingerprint


def test_images_are_decoded_once_until_one_changes(load, tmp_path, monkeypatch):
    first = load(root := class_folders(tmp_path / "set"), size=(32, 16))
    assert first.shape == (3, 32, 16)
    with monkeypatch.context() as patch:
        patch.setattr(Image, "open", None)
        assert isinstance(load(root, size=(32, 16)).train.store, np.memmap)
    save(root / "ant" / "00.png", PIXELS[1])
    assert load(root, size=(32, 16)).fingerprint != first.fingerprint


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("ant/broken.jpg", b"not an image", "broken.jpg cannot be read"),
        ("ant/photo.heic", b"not an image", "photo.heic cannot be read"),
        ("ant/scan.dcm", b"", "DICOM"),
        ("ant/vast.bmp", b"BM" + struct.pack("<IIIIiiHH6I", 0, 0, 54, 40, 9_000, 9_000, 1, 24, *[0] * 6), "limit"),
        ("loose.png", b"", "loose.png is in no class folder"),
    ],
)
def test_a_bad_file_is_named(load, tmp_path, name, content, message):
    (class_folders(tmp_path / "set") / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        load(tmp_path / "set")


ARRAYS = {
    "labels in a column": lambda images, labels: (images, labels[:, None]),
    "labels from 1": lambda images, labels: (images, labels + 1),
    "labels as floats": lambda images, labels: (images, labels.astype(float)),
    "labels as names": lambda images, labels: (images, np.array(CLASSES)[labels]),
    "channels first": lambda images, labels: (images.transpose(0, 3, 1, 2), labels),
    "column-major": lambda images, labels: (np.asfortranarray(images), labels),
    "floats to 1": lambda images, labels: (images.astype(np.float32) / 255, labels),
    "floats to 255": lambda images, labels: (images.astype(float), labels),
    "wide integers": lambda images, labels: (images.astype(np.int64), labels),
}


@pytest.mark.parametrize("form", ARRAYS)
@pytest.mark.parametrize("extras", [{}, {"classes": CLASSES}])
def test_forms_of_an_npz_give_the_same_data(load, tmp_path, form, extras):
    found = []
    for name, (images, labels) in (("clean", (PIXELS, LABELS)), ("other", ARRAYS[form](PIXELS, LABELS))):
        parts = {"train": slice(18), "val": slice(18, 24), "test": slice(24, 30)}
        arrays = {
            f"{s}_{k}": array[part]
            for s, part in parts.items()
            for k, array in (("images", images), ("labels", labels))
        }
        np.savez_compressed(tmp_path / f"{name}.npz", **arrays, **extras)
        found.append(load(tmp_path / f"{name}.npz"))
    assert found[0].fingerprint == found[1].fingerprint
    assert (found[1].validation.store == PIXELS).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train_images": PIXELS / 128 - 1}, "run from -1"),
        ({"train_images": PIXELS[..., :2]}, "has shape"),
        ({"train_labels": np.eye(3)[LABELS]}, "need one each"),
        ({"train_labels": LABELS.astype(object)}, "more than plain arrays"),
        ({"train_labels": 0 * LABELS}, "2 to 1,000 classes"),
        ({"classes": np.arange(1001)}, "2 to 1,000 classes"),
        ({"classes": ["only"]}, "labels run to 2"),
        ({"test_images": PIXELS}, "needs train_images and train_labels"),
    ],
)
def test_an_ambiguous_npz_is_refused(load, tmp_path, changes, message):
    np.savez(tmp_path / "set.npz", **{"train_images": PIXELS, "train_labels": LABELS} | changes)
    with pytest.raises(UserError, match=message):
        load(tmp_path / "set.npz")


def test_an_npz_that_would_unpack_past_the_limit_is_refused_unread(load, tmp_path):
    np.savez(path := tmp_path / "set.npz", train_labels=LABELS)
    with zipfile.ZipFile(path, "a") as archive, archive.open("train_images.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": (10**8, 512, 512)})
    with pytest.raises(UserError, match="limit"):
        load(path)


TABLE = "file,label,patient\n" + "".join(f"images/{n:02}.png,{CLASSES[n % 3]},p{n % 15}\n" for n in range(30))
TABLES = {
    "semicolons": TABLE.replace(",", ";"),
    "tabs": TABLE.replace(",", "\t"),
    "spaces after commas": TABLE.replace(",", ", "),
    "byte-order mark and CRLF": "\ufeff" + TABLE.replace("\n", "\r\n"),
    "empty rows": TABLE.replace("p3\n", "p3\n\n,,\n"),
    "a title": "Labels, as of May\n\n" + TABLE,
    "letter case": TABLE.replace("file,label,patient", "File Name,LABEL,Patient_ID").replace(".png", ".PNG"),
    "bare names": TABLE.replace("images/", "").replace(".png", ""),
    "backslashes": TABLE.replace("/", "\\"),
    "another order": "\n".join([TABLE.splitlines()[0], *TABLE.splitlines()[:0:-1]]),
}


@pytest.fixture
def table(load, tmp_path):
    for number, image in enumerate(PIXELS):
        save(tmp_path / "set" / "images" / f"{number:02}.png", image)

    def loading(text, **changes):
        (tmp_path / "set" / "labels.csv").write_bytes(text.encode())
        return load(tmp_path / "set" / "labels.csv", **changes)

    return loading


@pytest.mark.parametrize("form", TABLES)
def test_forms_of_a_csv_give_the_same_data(table, form):
    clean, other = table(TABLE), table(TABLES[form])
    assert (other.classes, other.fingerprint) == (tuple(CLASSES), clean.fingerprint)


def test_both_encodings_of_an_accent_are_one_class(table):
    assert table(TABLE.replace("bee", "be\u0301e", 3).replace("bee", "bée")).classes[1::2] == ("bée",)


def test_a_patient_stays_in_one_split(table):
    data = table(TABLE.replace("patient", "who"), group_column="Who")
    patients = [set(split.rows % 15) for split in (*data.training_and_validation(0.2), data.test)]
    assert all(patients)
    assert sum(map(len, patients)) == 15


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.replace("01.png", "99.png"), "line 3: the image 'images/99.png' is not under"),
        (TABLE.replace("01.png,bee", "01.png,"), "line 3: the label is empty"),
        (TABLE.replace("04.png,bee", "04.png,Bee"), "line 6: the label 'Bee'"),
        (TABLE.replace("04.png,bee", "04.png,bee."), "'bee.' is also written 'bee'"),
        (TABLE + "images/00.png,cat,p0", "listed twice"),
        (TABLE + "00,cat,p0", "listed twice"),
        (TABLE.replace("patient", "class"), "dataset.label_column"),
        (TABLE.replace("label", "animal"), "dataset.label_column"),
    ],
)
def test_an_ambiguous_csv_is_refused(table, text, message):
    with pytest.raises(UserError, match=message):
        table(text)


def test_a_report_on_own_images_holds_neither_them_nor_their_names(reporting, tmp_path):
    images, labels = sample_images(150)
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        save(
            tmp_path / "secret" / ("rare" if label in (5, 7, 9) else "usual") / f"secret{number}.png",
            (255 * image[0]).byte().numpy(),
        )
    words = (
        "dataset=custom",
        f"dataset.path={tmp_path / 'secret'}",
        "eval.images=30",
        "eps=0.5",
        "train.batch_size=8",
        "train.epochs=3",
    )
    assert "weakest class" in reporting.run(*words)
    stored = [path for path in reporting.results.rglob("*") if path.is_file()]
    assert not any(b"secret" in path.read_bytes() for path in stored)
    assert not any(read_outcome(path).outcome.examples for path in reporting.folders[0].outcome_paths())
    assert "rare" in (reporting.results / "report" / "per_class.csv").read_text()
    reporting.run(*words, "eval.examples=1")
    assert "change, magnified" in (reporting.results / "report" / "index.html").read_text()
