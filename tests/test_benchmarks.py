"""``make gpu-check``, and the counter behind the estimates of a run's cost."""

import json
import os
import runpy
import shutil
import subprocess
import sys

import pytest
import torch
from places import ROOT

from ctlib.runs import profiling

BENCHMARKS = ROOT / "benchmarks"


def test_the_counter_sees_a_known_product():
    with profiling.Counter() as counter:
        for _ in range(2):
            torch.ones(3, 5, device="meta") @ torch.ones(5, 7, device="meta")
    assert (counter.flops, counter.peak, counter.held) == (2 * 210, 4 * (15 + 35 + 21), 0)


def test_gpu_check_passes_on_a_cpu_without_jupyter_and_the_book_takes_its_figures(tmp_path):
    for name in ("IPython", "ipywidgets", "papermill", "jupytext", "playwright", "geomloss"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    out = tmp_path / "benchmarks/gpu.json"
    command = [sys.executable, BENCHMARKS / "gpu_check.py", "normal_normal", "mnist", "--out", out]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": f"{tmp_path}:{ROOT}"}, check=True)
    record = json.loads(out.read_text())
    assert record["resume_gaps"] == {"fit_2d": 0, "mnist": 0} and len(record["kinds"]) == 2
    assert record["failures"] == record["left_out"] == [] and record["loss"]["toy"]["ctlib"] > 0

    for file in BENCHMARKS.glob("*.json"):
        (tmp_path / "benchmarks" / file.name).exists() or shutil.copy(file, out.parent)
    tables = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ctlib.runs.recorded.results_root", lambda: tmp_path / "results")
        patch.setattr("ctlib.display.page.table", lambda rows, *_: tables.append(list(rows)))
        for page in ("cluster", "performance"):
            runpy.run_path(str(ROOT / f"book/{page}.py"))
    sources = {row["experiment"]: row["from"] for row in tables[0]}
    assert sources["natural_images"] == "estimate" and "CPU" in sources["normal_normal"]
    assert any("on the GPU" in rows[0] for rows in tables)
