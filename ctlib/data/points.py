"""2-D points: a toy set by name, or the user's own file."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ctlib.data.dataset import Dataset
from ctlib.data.table import check_count, check_strays, pick_columns, read_table
from ctlib.data.toy import MIXTURES, TOYS_2D, toy_mixture, toy_points
from ctlib.errors import UserError

MAX_BYTES = 100_000_000
MAX_POINTS = 1_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


def load_toy(name: str, count: int = 2000, rare_weight: float | None = None) -> Dataset:
    """``rare_weight`` goes to a mixture's first mode."""
    if name not in MIXTURES:
        return Dataset(name, toy_points(name, count))
    mixture = toy_mixture(name)
    if rare_weight is not None:
        others = mixture.weights[1:] * (1 - rare_weight) / mixture.weights[1:].sum()
        mixture = replace(mixture, weights=np.append(rare_weight, others))
    return Dataset(name, mixture.sample(count), mixture=mixture)


def load_points(source: str, columns: str | None = None) -> Dataset:
    """A toy set as it is, or a file's points with each axis scaled to mean 0 and variance 1."""
    if source in TOYS_2D or source in MIXTURES:
        return load_toy(source)
    path = Path(source).expanduser()
    if not path.is_file():
        raise UserError(
            f"dataset {source!r} is not a file in {Path.cwd()}: "
            f"give the path of a CSV or .npy file, or one of {', '.join(TOYS_2D)}"
        )
    try:
        points, axes = _read(path, columns)
    except (UserError, OSError) as error:
        raise UserError(f"dataset {path.name}: {error}") from error
    # Scaling first keeps the variance of very large or very small values inside float64.
    offsets = points - points[0]
    reach = np.abs(offsets).max(axis=0)
    scale = reach * (offsets / np.where(reach, reach, 1.0)).std(axis=0)
    return Dataset(path.name, points, points[0] + offsets.mean(axis=0), scale, axes=axes)


def _read(path: Path, columns: str | None) -> tuple[NDArray[np.float64], tuple[str, ...]]:
    if path.suffix.lower() in WORKBOOKS:
        raise UserError("this is a workbook; save its sheet as CSV")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"the file is over {MAX_BYTES // 10**6} MB; use a sample of its points")
    if path.suffix.lower() == ".npy":
        points, axes = _read_npy(path, columns), ("x", "y")
    else:
        points, axes = read_table(path, columns, MAX_POINTS)
    if len(points) < 2 or (points == points[0]).all():
        raise UserError("it has fewer than two different points; add more")
    return points, axes


def _read_npy(path: Path, columns: str | None) -> NDArray[np.float64]:
    try:
        array = np.lib.format.open_memmap(path, mode="r")  # never unpickles
    except ValueError as error:
        raise UserError("it is not a plain array; save one of numbers with numpy.save") from error
    if array.ndim != 2 or array.dtype.kind not in "fiu" or (array.shape[1] != 2 and not columns):
        raise UserError(
            f"it holds {array.dtype} of shape {array.shape}; "
            "save real numbers of shape (points, 2), or set columns to two column numbers"
        )
    check_count(len(array), MAX_POINTS)
    chosen = pick_columns(columns, [""] * array.shape[1]) if columns else [0, 1]
    points = np.array(array[:, chosen], dtype=np.float64, order="C")
    bad = np.flatnonzero(~np.isfinite(points).all(axis=1))
    if len(bad):
        raise UserError(f"the row at index {bad[0]} holds NaN or infinity; remove such rows")
    check_strays(points, "the row at index", np.arange(len(points)))
    return points
