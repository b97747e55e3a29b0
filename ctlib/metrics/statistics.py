"""Statistics files: an ``.npz`` with ``mu`` and ``sigma``, and in ours also how they were made."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ctlib.data.arrays import ArrayFile
from ctlib.errors import UserError
from ctlib.files import atomic_write
from ctlib.metrics.samples import MAX_WIDTH, as_array
from ctlib.metrics.scores import FeatureSet

FORMAT = 1


def save_statistics(side: FeatureSet, protocol: dict[str, Any], path: Path) -> None:
    mean, root = side.moments
    about = json.dumps({"format": FORMAT, "count": side.count, "protocol": protocol})
    with atomic_write(path) as file:
        np.savez(file, mu=mean, sigma=root.T @ root, ctlib=np.array([about]))


def load_statistics(file: ArrayFile, name: str) -> tuple[FeatureSet, dict[str, Any]]:
    """The statistics and their protocol, which is empty if another program made them."""
    mu, sigma = (as_array(f"{key} of {name}", file[key]) for key in ("mu", "sigma"))
    if not 1 <= mu.size <= MAX_WIDTH or sigma.shape != (mu.size, mu.size):
        raise UserError(
            f"{name} has mu of shape {mu.shape} and sigma of shape {sigma.shape}: "
            f"save (d,) and (d, d), with d up to {MAX_WIDTH:,}"
        )
    mu, sigma = mu.astype(np.float64).ravel(), sigma.astype(np.float64)
    if not (np.isfinite(mu).all() and np.isfinite(sigma).all()):
        raise UserError(f"{name} holds NaN or infinity: compute the statistics again")
    if sigma.diagonal().min() < 0 or np.abs(sigma - sigma.T).max() > 1e-3 * np.abs(sigma).max():
        raise UserError(f"sigma of {name} is no covariance matrix: compute it with numpy.cov")
    if "ctlib" not in file.keys:
        return FeatureSet(name, None, (mu, sigma)), {}
    try:
        about = json.loads(file["ctlib"][0])
        if about["format"] == FORMAT:
            count = about["count"] and int(about["count"])
            return FeatureSet(name, None, (mu, sigma), count), dict(about["protocol"])
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(f"{name} is damaged: save the statistics again") from error
    raise UserError(f"{name} has statistics format {about['format']}: upgrade ctlib")
