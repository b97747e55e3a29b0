"""MNIST (LeCun, Cortes and Burges), padded from 28 to 32 pixels and held in memory."""

from pathlib import Path

import numpy as np

from ctlib.data import idx, named
from ctlib.data.dataset import Dataset
from ctlib.errors import UserError

DIGIT_SETS = ("mnist5k", "mnist")
MIN_IMAGES = 20


def load_digits(source: str) -> Dataset:
    """``mnist5k`` (embedded), ``mnist`` (downloaded once), or a folder of MNIST's IDX files."""
    if source == "mnist5k":
        name, digits = source, named.embedded_digits()
    elif source == "mnist":
        name, digits = source, idx.open_idx(named.download(source))
    elif file := idx.find_idx(folder := Path(source).expanduser().resolve(), "train-images", 3):
        name, digits = folder.name, idx.open_idx(file)
    else:
        raise UserError(
            f"dataset {source!r} is no folder that holds train-images-idx3-ubyte, plain or .gz: "
            f"give one, or {' or '.join(DIGIT_SETS)}"
        )
    if digits.labels is None:
        raise UserError(f"dataset {source!r} has no train-labels-idx1-ubyte, plain or .gz: add it")
    if digits.pixels.shape[1:3] != (28, 28) or len(digits) < MIN_IMAGES:
        raise UserError(
            f"dataset {source!r} has images of shape {digits.pixels.shape[:3]}: "
            f"give at least {MIN_IMAGES} images of 28 x 28 pixels"
        )
    padded = np.pad(digits.pixels[..., 0], ((0, 0), (2, 2), (2, 2)))[:, None]
    return Dataset(name, padded, centre=127.5, scale=127.5, labels=digits.labels)
