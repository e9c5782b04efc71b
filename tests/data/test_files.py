"""Files as people have them give the same data as clean ones, or a message that names the cause."""

import shutil
import struct
import zipfile

import numpy as np
import pytest
from helpers import sample_images, settings_for
from PIL import Image
from safetensors.torch import load_file

from adv_anfis import UserError, load_data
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
    def loading(path, imported=False, **changes):
        forget_datasets()
        return load_dataset(CUSTOM.dataset.model_copy(update={"path": path, **changes}), tmp_path / "cache", imported)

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
        "ant/IMG_1.AAE",
        "ant/00.png:Zone.Identifier",
        "ant/01.png\uf03aZone.Identifier",
        "_DS_Store",
        "cat/IMG_2.MOV",
    ):
        (messy / clutter).parent.mkdir(parents=True, exist_ok=True)
        (messy / clutter).write_text("not an image")
    (messy / "ant" / "00.png").rename(messy / "ant" / "00.PNG")
    assert load(messy.parent).fingerprint == clean.fingerprint
    assert "3 entries are no images, and were left out: .aae, .mov, .txt." in load(messy.parent).notes


def in_split(split):
    return sorted((image.tobytes(), label) for image, label in zip(split.store[split.rows], split.labels, strict=True))


def labelled(pixels):
    return sorted((image.tobytes(), label) for image, label in zip(pixels, LABELS, strict=True))


@pytest.mark.parametrize(
    ("train", "test", "settings"),
    [
        ("training_set", "test_set", {}),
        ("seg_train/seg_train", "seg_test/seg_test", {}),
        ("TrainImages", "Testing", {}),
        ("val", "test", {}),
        ("lernen", "prüfen", {"train_split": "lernen", "test_split": "prüfen/"}),
        ("train", "val", {"train_split": "train", "test_split": "val"}),
    ],
)
def test_split_folders_are_never_classes(load, tmp_path, train, test, settings):
    class_folders(tmp_path / "set" / train)
    class_folders(tmp_path / "set" / test, 255 - PIXELS)
    data = load(tmp_path / "set", **settings)
    assert data.classes == tuple(CLASSES)
    assert (in_split(data.train), in_split(data.test)) == (labelled(PIXELS), labelled(255 - PIXELS))


def test_splits_may_lie_inside_the_class_folders(load, tmp_path):
    for number, label in enumerate(LABELS):
        for split, pixels in (("train", PIXELS), ("test", 255 - PIXELS)):
            save(tmp_path / "set" / CLASSES[label] / split / f"{number}.png", pixels[number])
    assert in_split(load(tmp_path / "set").test) == labelled(255 - PIXELS)


@pytest.mark.parametrize("names", [("fold1", "fold2"), ("train", "extra"), ("test_a", "test_b")])
def test_folders_that_may_be_splits_or_classes_need_a_setting(load, tmp_path, names):
    for name in names:
        class_folders(tmp_path / "set" / name)
    with pytest.raises(UserError, match=r"dataset\.train_split.*dataset\.split_folders=false"):
        load(tmp_path / "set")
    assert load(tmp_path / "set", split_folders=False).classes == tuple(sorted(names))
    assert f"Left out, as no split is named so: {names[1]}." in load(tmp_path / "set", train_split=names[0]).notes


def test_a_class_may_be_called_train_but_two_unlabelled_splits_are_no_classes(load, tmp_path):
    root = class_folders(tmp_path / "set")
    (root / "ant").rename(root / "train")
    assert load(root).classes == ("bee", "cat", "train")
    (root / "bee").rename(root / "test1")
    shutil.rmtree(root / "cat")
    with pytest.raises(UserError, match="splits but no class folders"):
        load(root)


@pytest.mark.parametrize("folder", ["test", "test/unknown", "seg_pred/seg_pred"])
def test_unlabelled_images_are_said_to_be_left_out(load, tmp_path, folder):
    clean = load(class_folders(tmp_path / "set" / "train").parent)
    save(tmp_path / "set" / folder / "1.png", PIXELS[0])
    data = load(tmp_path / "set")
    assert data.fingerprint == clean.fingerprint
    assert "unlabelled, and were left out" in data.notes[0]


def test_a_model_trained_elsewhere_never_meets_training_images(load, tmp_path):
    class_folders(tmp_path / "set" / "train")
    with pytest.raises(UserError, match="only a training split"):
        load(tmp_path / "set", imported=True)
    assert in_split(load(tmp_path / "set", imported=True, test_split=".").test) == labelled(PIXELS)
    class_folders(tmp_path / "set" / "val", 255 - PIXELS)
    assert in_split(load(tmp_path / "set", imported=True).test) == labelled(255 - PIXELS)
    assert in_split(load(tmp_path / "set").validation) == labelled(255 - PIXELS)


def test_an_order_of_classes_renumbers_the_same_images(load, tmp_path):
    plain = load(root := class_folders(tmp_path / "set"))
    given = load(root, classes=("cat", "dog", "ant", "bee"))
    assert (given.test.rows == plain.test.rows).all()
    assert given.test.labels.tolist() == [(2, 3, 0)[label] for label in plain.test.labels]
    assert load(root, classes=tuple(CLASSES)).fingerprint == plain.fingerprint
    assert load(root, classes=(*CLASSES, "dog")).fingerprint != plain.fingerprint
    with pytest.raises(UserError, match="lacks 'bee'"):
        load(root, classes=("ant", "cat"))


def test_data_keeps_the_fingerprints_of_the_first_release(load, tmp_path):
    class_folders(tmp_path / "splits" / "train")
    class_folders(tmp_path / "splits" / "val", 255 - PIXELS)
    np.savez(tmp_path / "set.npz", train_images=PIXELS / 255, train_labels=LABELS + 1)
    class_folders(tmp_path / "grey", GREY[..., None].repeat(3, 3))
    found = [load(tmp_path / name).fingerprint for name in ("splits", "set.npz", "grey")]
    assert found == ["2966c9e5af26", "d90ab1bdcf20", "3a7907cf871b"]


def test_names_are_taken_as_typed():
    words = "dataset=custom", "dataset.path=x", "model=timm", "model.name=hf-hub:timm/resnet18.a1_in1k"
    jobs = settings_for(*words, "dataset.name=2024_01,1e3", "dataset.classes=[01,no,a b]", "dataset.test_split=2024")
    assert [job.dataset.name for job in jobs] == ["2024_01", "1e3"]
    assert jobs[0].model.name == "hf-hub:timm/resnet18.a1_in1k"
    assert (jobs[0].dataset.classes, jobs[0].dataset.test_split) == (("01", "no", "a b"), "2024")


def test_load_data_gives_the_images_that_an_outcome_flags(command, tmp_path):
    (tmp_path / "data").mkdir()
    arrays = {"train_images": PIXELS, "train_labels": LABELS, "test_images": 255 - PIXELS, "test_labels": LABELS}
    np.savez(tmp_path / "data" / "cifar10.npz", **arrays)
    command.run("dataset=cifar10", "eps=0.5", "eval.export=true")
    (folder,) = command.folders
    stored = read_outcome(path := next(path for path in folder.outcome_paths() if "pgd" in path.name))
    images, labels = load_data("cifar10", "test", data_dir=tmp_path / "data")
    assert labels[np.load(path)["attacked"]].tolist() == stored.outcome.labels.tolist()
    exported = load_file(next(folder.path.glob("examples/pixel-pgd-*")))
    assert len(exported["rows"])
    assert images[exported["rows"]].equal(exported["clean"])
    assert load_data("custom", "train", tmp_path, path=tmp_path / "data" / "cifar10.npz", size=32)[0].shape == (
        30,
        3,
        32,
        32,
    )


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
    for name in ("grey", "colour"):
        assert (load(tmp_path / name, channels=3).train.store == load(tmp_path / name).train.store.repeat(3, 3)).all()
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
        ("ant/photo.heic", b"not an image", "photo.heic cannot be read: it is HEIC"),
        ("ant/photo.jpg", b"\0\0\0\x18ftypheic", "photo.jpg cannot be read: it is HEIC"),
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
    "labels as bytes": lambda images, labels: (images, np.array(CLASSES, "S")[labels]),
    "one-hot labels": lambda images, labels: (images, np.eye(3)[labels]),
    "floats past 1": lambda images, labels: (np.where(images == 255, 1.02, images / 255), labels),
    "floats past 0 and 255": lambda images, labels: (
        np.select([images == 0, images == 255], [-3, 261.5], images),
        labels,
    ),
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
        ({"train_labels": 1 - np.eye(3)[LABELS]}, "need one each"),
        ({"train_labels": LABELS - 1}, "unlabelled"),
        ({"train_images": PIXELS / 100}, "dataset.white"),
        ({"train_images": PIXELS * np.nan}, "NaN"),
        ({"train_images": PIXELS / 255, "test_images": PIXELS / 1, "test_labels": LABELS}, "one scale"),
        ({"x_extra": PIXELS, "y_extra": LABELS}, "dataset.test_split"),
        ({"x_train": PIXELS}, "both train_images and x_train"),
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


@pytest.mark.parametrize(
    "keys", ["x_train y_train x_test y_test", "trainX trainY testX testY", "X_train Y_train images_test labels_test"]
)
def test_an_npz_may_name_its_arrays_in_the_usual_ways(load, tmp_path, keys):
    arrays = dict(zip(keys.split(), (PIXELS, LABELS, 255 - PIXELS, LABELS), strict=True))
    np.savez(tmp_path / "set.npz", **arrays, train_index=LABELS, image_ids=LABELS)
    data = load(tmp_path / "set.npz")
    assert (in_split(data.train), in_split(data.test)) == (labelled(PIXELS), labelled(255 - PIXELS))
    assert data.notes[0].endswith("left out: image_ids, train_index.")


def test_labels_of_plus_and_minus_one_are_two_classes_in_that_order(load, tmp_path):
    np.savez(tmp_path / "clean.npz", train_images=PIXELS, train_labels=LABELS % 2)
    np.savez(tmp_path / "signs.npz", images=PIXELS / 16, labels=LABELS % 2 * 2 - 1)
    assert load(tmp_path / "signs.npz", white=255 / 16).fingerprint == load(tmp_path / "clean.npz").fingerprint


def test_one_bright_value_does_not_darken_float_files(load, tmp_path):
    for number, (image, label) in enumerate(zip(np.where(GREY == 255, 1.02, GREY / 255), LABELS, strict=True)):
        save(tmp_path / "floats" / CLASSES[label] / f"{number:02}.tif", image.astype(np.float32))
    assert load(tmp_path / "floats").fingerprint == load(class_folders(tmp_path / "clean", GREY)).fingerprint
    assert "to 1.02, and were clipped" in load(tmp_path / "floats").notes[0]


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
    "a comma ending each row": TABLE.replace("\n", ",\n"),
    "a comma ending each row but the header": TABLE.replace("\n", ",\n").replace("patient,", "patient"),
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


def test_spellings_of_a_number_are_one_class_and_one_patient(table):
    numbers = TABLE.replace(",ant,p", ",0,").replace(",bee,p", ",1,").replace(",cat,p", ",2,")
    data = table(numbers.replace(",1,", ",1.0,", 3).replace(",3\n", ",3.0\n", 1))
    assert (data.classes, data.fingerprint) == (("0", "1", "2"), table(numbers).fingerprint)


def test_a_mistyped_label_and_images_that_a_csv_does_not_list_are_noted(table):
    assert "such as 'eeb', have a single image" in " ".join(table(TABLE.replace("bee", "eeb", 1)).notes)
    assert table(TABLE.replace("images/00.png,ant,p0\n", "")).notes[0].startswith("1 files below")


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
        (TABLE.replace("01.png,bee", "01.png,#DIV/0!"), "line 3: the label is empty"),
        (TABLE.replace("01.png,bee", "01.png,bee,wasp"), "line 3 has more cells"),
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
