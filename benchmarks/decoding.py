"""Images a second from a folder of JPEGs, in batches as training reads them.

Run ``python benchmarks/decoding.py``. It writes ``decoding.json`` beside it.
"""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
from joblib import cpu_count
from PIL import Image
from sklearn.datasets import load_sample_image

from ctlib import provenance
from ctlib.data import load_images

CASES = ((64, 64), (256, 256), (1024, 1024), (1024, 256), (1024, 64))  # stored, and read at
BATCH = 32


def rate(stored: int, size: int, seconds: float = 2.0) -> float:
    photograph = Image.fromarray(load_sample_image("china.jpg"))
    with tempfile.TemporaryDirectory() as folder:
        for left in range(BATCH):
            crop = photograph.resize((stored, stored), box=(left, 0, left + 400, 400))
            crop.save(Path(folder, f"{left}.jpg"), quality=90)
        images, count, started = load_images(folder, size), 0, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < seconds:
            count += len(images.read(np.arange(BATCH)))
    return count / elapsed


if __name__ == "__main__":
    report = {"commit": provenance.commit(), "hardware": provenance.hardware("cpu")}
    rows = [{"stored": stored, "size": size, "rate": rate(stored, size)} for stored, size in CASES]
    text = json.dumps(report | {"cores": cpu_count(), "rows": rows}, indent=1)
    Path(__file__).with_suffix(".json").write_text(text + "\n")
