"""The benchmark runs, and compares like with like. Its speeds are not judged here."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "benchmarks/loss.py"


@pytest.mark.skipif(sys.platform == "win32", reason="reads peak memory through resource")
def test_the_loss_benchmark_reports_every_method(tmp_path):
    out = tmp_path / "loss.json"
    subprocess.run([sys.executable, SCRIPT, "toy", "--budget", "0.1", "--out", out], check=True)
    case = json.loads(out.read_text())["cases"]["toy"]
    assert case["seconds"].keys() == case["bytes"].keys() == {"ctlib", "algorithm_1", "sinkhorn"}
    assert case["gradient_gap"] < 1e-4
    assert case["flops"] == 6 * 100**2 * (2 * 100 + 100 * 50 + 50)
