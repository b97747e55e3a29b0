"""The benchmarks run, and compare like with like. Their speeds are not judged here."""

import json
import os
import runpy
import shutil
import subprocess
import sys
import time
from collections import defaultdict

import pytest
import torch
from places import ROOT
from torch.utils.flop_counter import FlopCounterMode

from ctlib import MLPNavigator
from ctlib.data.dataset import LazyItems
from ctlib.models.pretrained import ResNet18
from ctlib.runs import profiling
from ctlib.runs.spec import RunSpec
from ctlib.training.batches import Batches
from ctlib.training.loop import Trainer

BENCHMARKS = ROOT / "benchmarks"


@pytest.mark.skipif(sys.platform == "win32", reason="reads peak memory through resource")
def test_the_loss_benchmark_reports_every_method(tmp_path):
    out = tmp_path / "loss.json"
    options = ["--budget", "0.1", "--out", out]
    subprocess.run([sys.executable, BENCHMARKS / "loss.py", "toy", *options], check=True)
    case = json.loads(out.read_text())["cases"]["toy"]
    methods = {"ctlib", "debiased", "algorithm_1", "sinkhorn"}
    assert case["seconds"].keys() == case["bytes"].keys() == methods
    assert case["gradient_gap"] < 1e-4
    loss = runpy.run_path(BENCHMARKS / "loss.py")
    with FlopCounterMode(display=False) as counter:
        loss["prepare"](loss["CASES"]["toy"], "algorithm_1", "cpu")()
    assert case["flops"] == counter.get_total_flops()


@pytest.mark.skipif(sys.platform == "win32", reason="reads peak memory through resource")
def test_sets_are_timed_beside_a_loop_with_the_same_gradient():
    loss = runpy.run_path(BENCHMARKS / "loss.py")
    row = loss["time_case"](loss["Case"](5, 3, 0, sets=4), "cpu", 0.01)
    assert row["seconds"].keys() == {"ctlib", "loop"} and row["gradient_gap"] < 1e-5


@pytest.mark.parametrize("method", ["CT", "AdvCT"])
def test_the_plain_loop_takes_the_librarys_steps(method, tmp_path):
    step = runpy.run_path(BENCHMARKS / "step.py")
    spec = RunSpec(step["PUBLISHED"][method], dataset="8gaussians", steps=3, batch_size=20)
    trainer, log = Trainer(spec, spec.load_data(), tmp_path / "c"), defaultdict(list)
    plain = step["plain_loop"](trainer)
    for number in range(3):
        torch.manual_seed(number)
        loss = plain(trainer.batches[number].items)
        torch.manual_seed(number)
        trainer._step(log)
        torch.testing.assert_close(loss, log["generator_loss"][-1], rtol=1e-4, atol=0)


def test_the_step_benchmark_counts_algorithm_1s_products_at_each_stage(tmp_path):
    out = tmp_path / "step.json"
    runpy.run_path(BENCHMARKS / "step.py")["main"](["CT", "SWD"], 1, 0.001, out)
    rows = {(row["method"], row["stage"]): row for row in json.loads(out.read_text())["steps"]}
    assert [*rows] == [("CT", "new"), ("CT", "trained"), ("CT", "frozen"), ("SWD", "new")]
    with FlopCounterMode(display=False) as counter:
        MLPNavigator(2)(torch.zeros(100, 100, 2))
    one_pass = counter.get_total_flops()  # the generator adds about 2%
    assert rows["CT", "trained"]["flops"] == pytest.approx(3 * one_pass, rel=0.03)
    assert rows["CT", "frozen"]["flops"] == pytest.approx(2 * one_pass, rel=0.03)


def test_the_race_stops_at_a_good_fit_and_keeps_finished_runs(tmp_path):
    out = tmp_path / "race.json"
    command = [sys.executable, BENCHMARKS / "time_to_fit.py", "ct", "--seeds", "1", "--out", out]
    subprocess.run(command, check=True)
    first = out.read_text()
    run = json.loads(first)["runs"]["ct/0"]
    assert run["arrived"] == (run["modes_found"] == 8 and run["near_share"] >= 0.9)
    assert run["near_share"] > 0.8
    subprocess.run(command, check=True)
    assert out.read_text() == first


def test_the_curves_benchmark_reports_small_errors():
    curves = runpy.run_path(BENCHMARKS / "curves.py")
    curves["accuracy"].__globals__.update(KINDS=["shifted by 3"], DIMS=[2])
    rows = curves["accuracy"](samples=1000, seeds=(0,))
    assert [row["estimator"] for row in rows] == ["classifier", "linear", "kmeans"]
    assert all(0 < abs(row["at_1"]) < 0.1 for row in rows)


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")
def test_the_curves_benchmark_reports_the_commands_own_peak_memory(monkeypatch, tmp_path):
    """The command is run by a wrapper, which notes the files and then its own peak."""
    wrapper = f"""
import atexit, json, resource, runpy, numpy
shapes = [numpy.load(name).shape for name in ("real.npy", "fake.npy")]
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
atexit.register(lambda: open({str(tmp_path / "seen")!r}, "w").write(json.dumps([shapes, peak()])))
runpy.run_module("ctlib", run_name="__main__")
"""
    scale, start = runpy.run_path(BENCHMARKS / "curves.py")["scale"], subprocess.Popen
    monkeypatch.setattr(
        subprocess,
        "Popen",
        lambda words, cwd: start([words[0], "-c", wrapper, *words[3:]], cwd=cwd),
    )
    (row,) = scale(counts=(50,), width=4)
    shapes, peak = json.loads((tmp_path / "seen").read_text())
    assert shapes == [[row["samples"], row["width"]]] * 2 == [[50, 4]] * 2
    assert row["bytes"] == pytest.approx(peak, rel=0.1)


@pytest.mark.parametrize("streamed", [False, True])
def test_the_step_profile_sees_a_known_wait_for_data(streamed, monkeypatch):
    def late(batches, number):
        lazy.append(isinstance(batches.data.items, LazyItems))
        time.sleep(0.3)
        return get(batches, number)

    lazy, get = [], Batches.__getitem__
    monkeypatch.setattr(Batches, "__getitem__", late)
    row = runpy.run_path(BENCHMARKS / "images.py")["profile"]("photos", streamed, 2, "smoke")
    assert lazy == [streamed] * 2
    assert 0.3 <= row["loading_share"] * row["step_seconds"] < row["step_seconds"]


@pytest.mark.skipif(sys.platform == "win32", reason="reads peak memory through resource")
def test_the_decoding_benchmark_sees_a_known_delay(monkeypatch):
    monkeypatch.setattr("ctlib.data.images.Images.read", lambda _, rows: time.sleep(0.1) or rows)
    rate = runpy.run_path(str(ROOT / "benchmarks/decoding.py"))["rate"]
    assert 0 < rate(64, 64, seconds=0.3) <= 32 / 0.1


def test_the_cluster_benchmark_counts_a_known_product_and_takes_a_true_step():
    cluster = runpy.run_path(BENCHMARKS / "cluster.py")
    with profiling.Counter() as counter:
        for _ in range(2):
            torch.ones(3, 5, device="meta") @ torch.ones(5, 7, device="meta")
    assert (counter.flops, counter.peak, counter.held) == (2 * 210, 4 * (15 + 35 + 21), 0)
    step = cluster["step"](32, 4, width=1 / 32)
    assert {"r1_loss", "path_loss"} < step["log"].keys() and step["counted_bytes"] < step["bytes"]


def test_the_perceptual_benchmark_counts_the_encoder_once_each_way():
    profile = runpy.run_path(BENCHMARKS / "perceptual.py")["profile"]
    two, four = (profile(64, "float32", 1, batch_size=n, width=1 / 256) for n in (2, 4))
    with FlopCounterMode(display=False) as counter:
        ResNet18(pretrained=False)(torch.zeros(1, 3, 64, 64))
    encoder = counter.get_total_flops()
    assert 2 < (four["flops"] - two["flops"]) / 2 / encoder < 2.4  # the heads add a little
    assert two["product_rate"] > 0 and min(two["seconds"].values()) > 0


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
    assert any("on the card" in rows[0] for rows in tables)
