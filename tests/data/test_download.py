"""Downloads, from a server that the test starts on this machine."""

import gzip
import hashlib
import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from helpers import settings_for
from torchvision.datasets import MNIST

from adv_anfis import UserError
from adv_anfis.data import download
from adv_anfis.data.loading import load_dataset

IMAGES, LABELS = np.random.default_rng(0).integers(256, size=(20, 28, 28), dtype=np.uint8), np.arange(20) % 10


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Its folder, and the paths that it is asked for."""
    (folder := tmp_path / "mirror").mkdir()
    resources, requests = [], []
    for name, _ in MNIST.resources:
        array = IMAGES if "images" in name else LABELS.astype(np.uint8)
        content = gzip.compress(struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape) + array.tobytes())
        (folder / name).write_bytes(content)
        resources.append((name, hashlib.md5(content).hexdigest()))

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=partial(server.serve_forever, 0.01)).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(MNIST, "mirrors", [f"http://127.0.0.1:{server.server_port}/"])
        monkeypatch.setattr(MNIST, "resources", resources)
        yield folder, requests
        server.shutdown()


def test_two_jobs_download_once(mirror, tmp_path):
    download.download("mnist", tmp_path / "alone" / "mnist.npz")
    once = len(mirror[1])
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(download.download, ["mnist"] * 2, [tmp_path / "data" / "mnist.npz"] * 2))
    assert len(mirror[1]) == 2 * once
    data = load_dataset(settings_for("dataset=mnist")[0].dataset, tmp_path / "data")
    assert (data.test.store[data.test.rows, ..., 0] == IMAGES).all()
    assert (data.test.labels == LABELS).all()


def test_a_truncated_file_is_downloaded_again_and_whole_ones_are_used(mirror, tmp_path):
    (supplied := tmp_path / "data" / "mnist").mkdir(parents=True)
    for position, (name, _) in enumerate(MNIST.resources):
        (supplied / name).write_bytes((mirror[0] / name).read_bytes()[: None if position else 50])
    download.download("mnist", tmp_path / "data" / "mnist.npz")
    assert set(mirror[1]) == {f"/{MNIST.resources[0][0]}"}
    assert (np.load(tmp_path / "data" / "mnist.npz")["train_images"] == IMAGES).all()


def test_a_transfer_may_stall_for_longer_than_a_mirror_may_stay_silent(mirror, tmp_path, monkeypatch):
    assert download.TIMEOUT_SECONDS > 6

    def stalling(self, source, output):
        output.write(source.read(10))
        time.sleep(0.6 * ("t10k-labels" in self.path))
        output.write(source.read())

    monkeypatch.setattr(SimpleHTTPRequestHandler, "copyfile", stalling)
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.4)
    download.download("mnist", tmp_path / "mnist.npz")
    assert (np.load(tmp_path / "mnist.npz")["test_labels"] == LABELS).all()


def test_a_silent_mirror_says_which_files_to_put_where(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(MNIST, "mirrors", [f"http://127.0.0.1:{silent.getsockname()[1]}/"])
        monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.1)
        with pytest.raises(UserError, match=rf"(?s)into {tmp_path / 'mnist'}:.*t10k-labels-idx1-ubyte.gz"):
            download.download("mnist", tmp_path / "mnist.npz")
