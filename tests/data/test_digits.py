"""MNIST: embedded, from IDX files, and from a mirror."""

import gzip
import hashlib
import struct
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from ctlib.data import digits, named
from ctlib.errors import UserError

IMAGES = np.random.default_rng(0).integers(0, 256, (30, 28, 28), dtype=np.uint8)
FILES = {
    "train-images-idx3-ubyte": struct.pack(">4I", 2051, 30, 28, 28) + IMAGES.tobytes(),
    "train-labels-idx1-ubyte": struct.pack(">2I", 2049, 30) + bytes(range(10)) * 3,
}


def write(folder, packed):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in FILES.items():
        (folder / (name + ".gz" * packed)).write_bytes(
            gzip.compress(content) if packed else content
        )


def test_embedded_digits():
    data = digits.load_digits("mnist5k")
    assert data.items.shape == (5000, 1, 32, 32)
    assert np.bincount(data.labels).tolist() == [500] * 10
    batch = data.batch(np.arange(50))
    assert (batch.min(), batch.max()) == (-1, 1)
    assert np.array_equal(data.restore(batch), data.items[:50])


@pytest.mark.parametrize(("place", "packed"), [("", True), ("MNIST/raw", False)])
def test_idx_folders(tmp_path, place, packed):
    write(tmp_path / place, packed)
    data = digits.load_digits(str(tmp_path))
    assert np.array_equal(data.items[:, 0, 2:30, 2:30], IMAGES)
    assert data.labels.tolist() == list(range(10)) * 3


@pytest.mark.parametrize(
    "content", [b"", b"<html>quota</html>", FILES["train-images-idx3-ubyte"][:999]]
)
def test_a_damaged_file_is_named(tmp_path, content):
    write(tmp_path, packed=False)
    (tmp_path / "train-images-idx3-ubyte").write_bytes(content)
    with pytest.raises(UserError, match="train-images-idx3-ubyte is damaged"):
        digits.load_digits(str(tmp_path))


def test_downloads_are_checked_and_kept(tmp_path, monkeypatch):
    mirror = tmp_path / "mirror"
    write(mirror, packed=True)
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=mirror)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setitem(named.DOWNLOADS, "mnist", (address, named.DOWNLOADS["mnist"][1]))
        with pytest.raises(UserError, match="checksum is wrong"):
            digits.load_digits("mnist")
        sums = {p.name: "md5:" + hashlib.md5(p.read_bytes()).hexdigest() for p in mirror.iterdir()}
        monkeypatch.setitem(named.DOWNLOADS, "mnist", (address, sums))
        downloaded = digits.load_digits("mnist")
        server.shutdown()
    assert np.array_equal(downloaded.items[:, 0, 2:30, 2:30], IMAGES)
    assert digits.load_digits("mnist").fingerprint == downloaded.fingerprint
