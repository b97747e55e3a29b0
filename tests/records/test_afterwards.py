"""A study that is tried first, watched, and used afterwards."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from places import FIXTURES, ROOT
from typer.testing import CliRunner

import ctlib
from ctlib.cli import app
from ctlib.errors import UserError
from ctlib.launch import preflight
from ctlib.runs import status
from ctlib.runs.trainer import RunTrainer
from ctlib.study import catalogue, execution
from ctlib.study.experiment import Experiment


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(line, status=0):
    done = CliRunner().invoke(app, line.split())
    assert done.exit_code == status, (done.output, done.exception)
    return done.output


def trained(name="fit_2d", **given):
    experiment = Experiment(catalogue.load(name).study, {"steps": 4, "output_dir": "a"} | given)
    experiment.train()
    experiment.finish({})
    return experiment.runs


def test_a_notebooks_models_outlive_the_cache_and_keep_the_datas_units(cache):
    np.save("mine.npy", np.random.default_rng(0).normal([500, -3], [20, 0.1], (50, 2)))
    runs = trained(dataset="mine.npy", repeats=2)
    shutil.rmtree(cache)
    Path("mine.npy").unlink()
    state = torch.get_rng_state()
    model = ctlib.load("a", run=1)
    assert np.array_equal(model.sample(5000, seed=1), runs.samples[1])
    assert model.settings["seed"] == 1 and torch.get_rng_state().equal(state)
    assert model.generator(torch.zeros(1, model.generator.latent_dim)).shape == (1, 2)
    command("sample a --out s --count 5000")
    assert np.array_equal(np.load("s/samples.npy"), runs.samples[0])
    assert "no run 2: it holds 2" in command("sample a --out t --run 2", 1)


def test_a_notebooks_images_are_sampled():
    runs = trained("mnist", preset="smoke")
    command("sample a --out s --count 1000")
    assert np.array_equal(ctlib.data.load_images("s", 32, 1)[:100], runs.samples[0])


def test_format_1_generators_load_and_older_results_say_what_they_lack():
    model = ctlib.load(FIXTURES / "generator-1")
    assert model.sample(3) == pytest.approx(np.load(FIXTURES / "generator-1/sample.npy"), abs=1e-5)
    with pytest.raises(UserError, match="run its notebook again"):
        ctlib.load(FIXTURES / "results-1")


def test_a_generator_file_runs_no_code():
    class Marker:
        def __reduce__(self):
            return Path.touch, (Path("ran"),)

    shutil.copytree(FIXTURES / "generator-1", "a")
    torch.save({"format": 1, "weights": Marker()}, "a/generator-0.pt")
    assert "holds no weights" in command("sample a --out s", 1) and not Path("ran").exists()


def test_runs_of_every_kind_are_rows():
    command("train photos --out b --preset smoke")
    found = ctlib.load_results(ROOT / "results/rare_mode/paper", "b", "b")
    assert len(found) == 49 and set(found.method) == {
        "GAN",
        "WGAN-GP",
        "SWD",
        "CT",
        "perceptual CT",
    }
    last = found.iloc[-1]
    assert (last.experiment, last.status, last["size"]) == ("train", "finished", 32)
    assert last.frechet_distance > 0 and ctlib.load(last.folder, last.run).sample(1).ndim == 4
    Path("empty").mkdir()
    assert "holds no runs" in command("report empty --out r", 1)


def reported():
    lines = Path("r/table.md").read_text().splitlines()
    head, _, *rows = ([cell.strip() for cell in line[1:-1].split(" | ")] for line in lines)
    return [dict(zip(head, row, strict=True)) for row in rows]


@pytest.mark.parametrize("seed", [0, 1])
def test_two_sets_of_one_name_get_a_row_each(seed):
    for number, name in enumerate(("cats", "dogs")):
        Path(name).mkdir()
        np.save(f"{name}/train.npy", ctlib.data.load_images("photos", 32)[number:40:2].numpy())
        command(f"train {name}/train.npy --out all/{name} --preset smoke --seed {number * seed}")
    command("report all --out r")
    assert [(row["data"], row["seeds"]) for row in reported()] == [
        ("as in all/cats", "1"),
        ("as in all/dogs", "1"),
    ]


def test_an_unfinished_run_neither_replaces_its_twin_nor_joins_a_mean():
    def cut_short(name, seed):
        file = shutil.copytree("all/b", f"all/{name}") and Path(f"all/{name}/settings.json")
        file.write_text(file.read_text().replace('"seed": 0', f'"seed": {seed}'))
        entry = {"step": 1, "seconds": 1, "pixels/frechet_distance": 999}
        file.with_name("metrics.jsonl").write_text(json.dumps(entry) + "\n")

    command("train photos --out all/b --preset smoke")
    due = f"{ctlib.load_results('all').frechet_distance[0]:.4g}"
    for name, seed in (("a", 0), ("c", 0), ("d", 1)):
        cut_short(name, seed)
    command("report all --out r")
    found = [(row["status"], row[r"frechet\_distance"]) for row in reported()]
    assert found == [("finished", due), ("running", "999")]


def test_a_metric_named_like_a_setting_stays_a_metric_beside_a_strangers_file():
    study = catalogue.load("fit_2d").study
    study = replace(study, measure=lambda samples, *_: {"slope": 7.0, "width": 8.0})
    Experiment(study, {"steps": 2, "output_dir": "all/a"}).train()
    for name, text in (("b", '{"format": "png"}'), ("c", "[1"), ("d", "3")):
        Path("all", name).mkdir()
        Path("all", name, "results.json").write_text(text)
    command("report all --out r")
    (row,) = reported()
    assert (row[r"measured\_slope"], row[r"measured\_width"]) == ("7", "8")
    assert ctlib.load_results("all").slope[0] == 0.1


def test_runs_of_two_losses_under_one_name_get_a_row_each():
    study = catalogue.load("fit_2d").study
    for name, loss in (("a", lambda x, y: (x - y).abs().mean()), ("b", lambda x, y: y.mean())):
        edited = replace(study, plan=lambda p, f=loss: [study.plan(p)[0].but(objective=f)])
        Experiment(edited, {"steps": 2, "output_dir": f"all/{name}"}).train()
    command("report all --out r")
    assert len({row["code"] for row in reported()}) == 2


def test_a_sweep_ends_in_a_table_and_a_heat_map():
    for rho, size in [(0, 4), (0, 8), (1, 4), (1, 8)]:
        runs = trained(rho=rho, batch_size=size, repeats=2, output_dir=f"sweep/{rho}-{size}")
    shutil.copytree("sweep/1-8", "sweep/copy")
    command("report sweep --out r")
    *_, last = rows = reported()
    errors = runs.sliced_wasserstein
    assert list(last)[1:4] == ["rho", r"batch\_size", r"modes\_found"] and len(rows) == 4
    assert last[r"sliced\_wasserstein"] == f"{errors.mean():.4g} ± {np.std(errors, ddof=1):.2g}"
    assert last["seeds"] == "2" and len(pd.read_csv("r/runs.csv")) == 10
    assert Path("r/sliced_wasserstein.png").stat().st_size > 5000


def test_users_text_stays_text_in_every_format():
    name = r"=1+$\x$_<b>|%.npy"
    np.save(name, np.random.default_rng(0).normal(size=(9, 2)))
    trained(dataset=name, output_dir="all/a")
    trained(output_dir="all/b")
    command("report all --out r")
    assert pd.read_csv("r/runs.csv").dataset[0] == f"'{name}"
    assert r"=1+\$\\x\$\_\<b\>\|%.npy" in Path("r/table.md").read_text()
    assert r"=1+\$\textbackslash{}x\$\_$<$b$>$$|$\%.npy" in Path("r/table.tex").read_text()


def states():
    return json.loads(command("status a --json"))


def test_status_follows_each_run(monkeypatch):
    seen, step = [], RunTrainer._step

    def watched_step(trainer, log):
        if trainer.step == 3:
            seen.append(states())
        step(trainer, log)

    monkeypatch.setattr(RunTrainer, "_step", watched_step)
    monkeypatch.setattr(execution, "LEAST_GAP", 1)
    runs = trained(repeats=2)
    first, second = seen[0]
    assert (first["state"], first["step"], second["state"]) == ("running", 3, "waiting")
    assert first["seconds_left"] is not None and first["score"]["points/sliced_wasserstein"] > 0
    assert [(own["state"], own["step"]) for own in states()] == [("finished", 4)] * 2
    log = pd.read_json(Path(first["folder"], "metrics.jsonl"), lines=True)
    assert list(log.forward) == pytest.approx(list(runs.history[0]["forward"]))


def test_a_failed_or_dead_run_says_so():
    with pytest.raises(UserError):
        trained(learning_rate=1e6, steps=40)
    assert "failed" in (table := command("status a")) and "non-finite" in table
    folder = Path(states()[0]["folder"])
    code = "import sys, pathlib; from ctlib.runs.status import note; "
    code += "note(pathlib.Path(sys.argv[1]), state='running', error=None)"
    subprocess.run([sys.executable, "-c", code, folder], check=True)
    assert "has ended" in states()[0]["error"]
    status.note(folder, state="running")
    assert states()[0]["state"] == "running" and "holds no run" in command("status gone", 1)


@pytest.mark.parametrize("line", ["--help", "train --help", "reproduce --help", "status ."])
def test_help_and_status_load_no_torch(line):
    code = "import sys, atexit; atexit.register(lambda: print('torch' in sys.modules)); "
    code += "from ctlib.cli import app; app()"
    done = subprocess.run(
        [sys.executable, "-c", code, *line.split()], capture_output=True, text=True
    )
    assert done.stdout.splitlines()[-1] == "False" and "Traceback" not in done.stderr


def test_a_pilot_tries_each_kind_once_and_the_estimate_uses_it(monkeypatch, cache):
    monkeypatch.setattr(preflight, "PILOT_SECONDS", 0.3)
    study = "reproduce mnist -p steps 3600000 -p rho 0 -p rho 1 -p batch_size 4 -p batch_size 8"
    assert "4 by a pilot" in command(f"{study} --pilot --gpus 0")
    files = sorted(Path("runs/pilot").glob("*/pilot.json"))
    assert len(files) == 2 == len(list(Path("runs/pilot").glob("*/grids/*.png")))
    for file in files:
        flight = json.loads(file.read_text())
        assert 0 < flight["waiting_share"] < 1 and flight["peak_bytes"] > 1e8 and flight["steps"]
        file.write_text(json.dumps(flight | {"seconds_per_step": 0.5}))
    assert re.search(r"all +4 +14,400,000 +2,000 ", command(f"{study} --dry-run --gpus 0"))
    assert not (cache / "runs").exists()
