"""The estimators' errors on known pairs, and the cost of ``ctlib evaluate`` on large arrays.

Run ``python benchmarks/curves.py [accuracy] [scale]``. It updates ``curves.json`` beside it.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ctlib import provenance
from ctlib.metrics.known_pairs import KINDS, KnownPair, curve_errors
from ctlib.metrics.scores import ESTIMATORS

OUT = Path(__file__).with_suffix(".json")
SAMPLES, DIMS, SEEDS = 5000, (2, 64), (0, 1, 2)
COUNTS, WIDTH = (12_500, 50_000), 2048


def accuracy(samples: int = SAMPLES, seeds: tuple[int, ...] = SEEDS) -> list[dict[str, Any]]:
    rows = []
    for kind, dim, seed in tqdm(list(product(KINDS, DIMS, seeds))):
        pair = KnownPair(kind, dim)
        sides = pair.sample(samples, seed)
        for name, estimate in ESTIMATORS.items():
            errors = curve_errors(estimate(*sides, seed=seed), pair.curve())
            case = {"pair": kind, "dim": dim, "samples": samples, "seed": seed, "estimator": name}
            rows.append(case | {key: round(value, 4) for key, value in errors.items()})
    return rows


def scale(counts: tuple[int, ...] = COUNTS, width: int = WIDTH) -> list[dict[str, Any]]:
    """The whole command, start-up included. Its memory includes the two mapped files."""
    rows, rng = [], np.random.default_rng(0)
    for count in counts:
        with tempfile.TemporaryDirectory() as folder:
            for name, shift in (("real", 0), ("fake", 0.02)):
                np.save(Path(folder, name), rng.standard_normal((count, width), np.float32) + shift)
            command = [sys.executable, "-m", "ctlib", "evaluate", "real.npy", "fake.npy"]
            started = time.perf_counter()
            _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder).pid, 0)
        if status:
            raise SystemExit("ctlib evaluate failed")
        seconds, peak = time.perf_counter() - started, usage.ru_maxrss * 1024  # Linux counts KiB
        rows.append({"samples": count, "width": width, "seconds": round(seconds), "bytes": peak})
    return rows


if __name__ == "__main__":
    for part in (accuracy, scale):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            made_by = {"commit": provenance.commit(), "hardware": provenance.hardware("cpu")}
            found = {part.__name__: made_by | {"rows": part()}}
            stored = json.loads(OUT.read_text()) if OUT.exists() else {}
            OUT.write_text(json.dumps(stored | found, indent=1) + "\n")
