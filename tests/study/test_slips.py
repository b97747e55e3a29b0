"""A notebook used by hand, on a live kernel: cells out of order, the Stop button, typing slips."""

import json
import threading
import time
from pathlib import Path

import nbformat
import pytest
from jupyter_client.manager import start_new_kernel
from places import ROOT
from processes import wait_for
from studies import plan

from ctlib.errors import UserError
from ctlib.runs.identity import Code
from ctlib.study import catalogue
from ctlib.study.experiment import Experiment

CELLS = [
    c.source
    for c in nbformat.read(ROOT / "toy_experiments/fit_2d.ipynb", 4).cells
    if c.cell_type == "code"
]
FIRST, TRAIN = CELLS[0], next(i for i, cell in enumerate(CELLS) if ".train()" in cell)
LOSS = next(i for i, cell in enumerate(CELLS) if "class CT(" in cell)
CLAIMS = next(cell for cell in CELLS if "CLAIMS = " in cell)
BELOW = [cell for cell in CELLS[TRAIN + 1 :] if "experiment.runs" in cell or ".sliders(" in cell]


class Kernel:
    def __init__(self):
        self.manager, self.client = start_new_kernel()

    def run(self, *cells):
        """Each cell's error, as the notebook shows it."""
        quiet = {"output_hook": lambda _: None, "allow_stdin": False, "stop_on_error": False}
        replies = [self.client.execute_interactive(cell, timeout=300, **quiet) for cell in cells]
        return ["\n".join(reply["content"].get("traceback", ())) for reply in replies]

    def first_cell(self, folder, more=""):
        return self.run(
            f"{FIRST}\npreset, steps = 'smoke', 5\noutput_dir = {str(folder)!r}\n{more}"
        )


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CTLIB_CACHE", str(tmp_path_factory.mktemp("cache")))
        kernel = Kernel()
    # The notebook on disk is the book's, whether or not it has been committed.
    kernel.run("from ctlib.study import shipped; shipped.committed = lambda at: at.read_bytes()")
    yield kernel
    kernel.client.stop_channels()
    kernel.manager.shutdown_kernel(now=True)


@pytest.fixture
def kernel(started, tmp_path):
    """It has run the notebook into ``tmp_path``."""
    started.first_cell(tmp_path)
    assert set(started.run(*CELLS[1 : TRAIN + 1], CLAIMS, BELOW[0], BELOW[-1])) == {""}
    return started


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*") if path.is_file()}


def untrained(errors):
    return all(
        error.startswith("Error: this has not been trained") and "\n" not in error
        for error in errors
    )


@pytest.mark.parametrize("change", ["rho = 0.9", "dataset = 'swiss_roll'", "rho = 7"])
def test_cells_below_a_skipped_or_refused_training_save_nothing(kernel, tmp_path, change):
    before = files(tmp_path)
    kernel.first_cell(tmp_path, change)
    assert untrained(kernel.run(*BELOW))
    kernel.run("experiment = Experiment(study, globals())")
    assert untrained(kernel.run(*BELOW)) and files(tmp_path) == before


def test_a_stopped_training_is_one_line_and_no_result(kernel, tmp_path):
    kernel.first_cell(tmp_path, "rho, steps = 0.9, 10**7")

    def stop():
        wait_for(lambda: (tmp_path / "earlier-1").exists())
        time.sleep(3)
        kernel.manager.interrupt_kernel()

    threading.Thread(target=stop).start()
    (error,) = kernel.run(CELLS[TRAIN])
    assert error.startswith("Error: stopped and saved at step") and untrained(kernel.run(*BELOW))
    now, earlier = (
        json.loads((tmp_path / own / "results.json").read_text()) for own in ("", "earlier-1")
    )
    assert (now["status"], now["runs"], now["files"]) == ("running", [], ["method.py"])
    assert (earlier["status"], earlier["parameters"]["rho"]) == ("finished", 0.5)


def test_setting_up_or_training_again_leaves_the_results_finished(kernel, tmp_path):
    before = (tmp_path / "results.json").read_text()
    assert not any(kernel.run("experiment = Experiment(study, globals())", CELLS[TRAIN]))
    assert (tmp_path / "results.json").read_text() == before


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        (f"{FIRST}\nbatchsize = 16", "no parameter called batchsize: did you mean batch_size?"),
        (FIRST.replace("rho: float = 0.5", "Rho: float = 0"), "called Rho: did you mean rho?"),
        (FIRST.replace("preset:", "prest:"), "called prest: did you mean preset?"),
        (FIRST.replace("output_dir:", "outdir:"), "called outdir: did you mean output_dir?"),
    ],
)
def test_a_mistyped_name_is_refused(kernel, typed, words):
    assert words in kernel.run(typed, CELLS[TRAIN])[1]


def test_a_deleted_parameter_does_not_keep_its_old_value(kernel, tmp_path):
    kernel.first_cell(tmp_path, "rho = 0.9")
    check = "assert Experiment(study, globals()).parameters.rho == 0.5"
    assert not any(kernel.run(FIRST.replace("rho: float = 0.5", ""), check))


RATE = "assert Experiment(study, globals()).plan[0].learning_rate == "


@pytest.mark.parametrize("cell", ["learning_rate = 0.05", "# Parameters\nlearning_rate = 0.05"])
def test_a_setting_in_a_later_cell_acts_until_the_first_cell_runs_again(kernel, tmp_path, cell):
    assert not any(kernel.run(cell, RATE + "0.05"))
    assert untrained(kernel.run(*BELOW))
    kernel.first_cell(tmp_path)
    assert not any(kernel.run(RATE + "0.005"))


def test_an_array_is_no_parameter_and_a_setting_that_nothing_reads_is_refused(kernel):
    assert not any(kernel.run("samples = experiment.runs.samples[0]", BELOW[0]))
    assert "encoder_rate means nothing" in kernel.run("encoder_rate = 0.1", CELLS[TRAIN])[1]


@pytest.mark.parametrize(
    ("old", "new", "edited"),
    [
        ("# the second", "# a comment: the second", False),
        ("return loss,", "return 2 * loss,", True),
        ('"learning_rate": 5e-3', '"learning_rate": 6e-3', True),
    ],
)
def test_an_edited_loss_or_rate_gets_no_verdict(kernel, tmp_path, old, new, edited):
    kernel.first_cell(tmp_path, "steps = None")
    assert not any(kernel.run(*(c.replace(old, new) for c in CELLS[1 : TRAIN + 1]), BELOW[-1]))
    (claim,) = stored(tmp_path)["claims"]
    assert ("edited loss or recipe" in claim["evidence"]) == edited == stored(tmp_path)["edited"]
    assert ("2 * loss" in (tmp_path / "method.py").read_text()) == ("2 * loss" in new)


def test_a_log_without_one_of_the_costs_is_drawn(kernel):
    edited = CELLS[LOSS].replace("costs._asdict()", "{'forward': costs.forward}")
    assert "_asdict" in CELLS[LOSS] and "cost_traces" in BELOW[1]
    assert not any(kernel.run(edited, *CELLS[LOSS + 1 : TRAIN + 1], BELOW[1]))


def stored(folder):
    return json.loads((folder / "results.json").read_text())


def test_an_edited_plan_is_not_trained_as_the_old_one(kernel, tmp_path):
    edited = "def plan(p):\n    return [RunSpec(p.settings, learning_rate=0.123)]"
    assert "plan was edited" in kernel.run(edited, CELLS[TRAIN])[1]
    again = "study = Study(study.notebook, PRESETS, plan, measure, accepts=study.accepts)"
    assert not any(kernel.run(again, CELLS[TRAIN]))
    (before,), (after,) = (stored(tmp_path / name)["runs"] for name in ("earlier-1", ""))
    assert [run["spec"]["learning_rate"] for run in (before, after)] == [0.005, 0.123]
    assert after["steps_done"] == 5 and after["metrics"] != before["metrics"]
    assert "learning_rate" not in stored(tmp_path)["parameters"]


def test_each_edit_of_the_loss_gives_a_new_result_and_undoing_it_the_first(kernel, tmp_path):
    def result(cell):
        assert not any(kernel.run(cell, *CELLS[LOSS + 1 : TRAIN + 1], BELOW[0], BELOW[-1]))
        return (tmp_path / "samples.npy").read_bytes()

    usual = CELLS[LOSS]
    unsquared = usual.replace(".square().sum(dim=-1)", ".norm(dim=-1)")
    edits = [usual, unsquared, unsquared.replace("return loss,", "return -loss,")]
    first, *others = map(result, edits)
    assert len({first, *others}) == 3
    assert result(usual.replace("# the second", "# a comment on the second")) == first
    assert result(usual + "\n") == first


def test_a_loss_that_is_edited_after_training_is_not_shown_as_trained(kernel, tmp_path):
    before = files(tmp_path)
    kernel.run(CELLS[LOSS].replace("return loss,", "return -loss,"))
    errors = kernel.run("experiment.train()", *BELOW)
    assert all("CT was edited" in error for error in errors) and files(tmp_path) == before


def test_a_kernel_and_the_command_line_agree_on_a_cells_code(kernel, tmp_path):
    (spec,), (link,) = plan("fit_2d", preset="smoke"), (tmp_path / "progress").iterdir()
    code = Code.of(spec, spec.load_data())
    assert Code.read(link) == code and stored(tmp_path)["runs"][0]["code"] == code.name
    assert (tmp_path / "method.py").read_text() == code.source and "class CT(" in code.source


def test_any_setting_may_join_the_first_cell(kernel, tmp_path):
    kernel.first_cell(tmp_path, "samples, slope = 2000, 0.2")
    assert not any(kernel.run(*CELLS[1 : TRAIN + 1], *BELOW))
    results = stored(tmp_path)
    assert (results["parameters"]["samples"], results["runs"][0]["spec"]["slope"]) == (2000, 0.2)


def test_a_second_notebook_cannot_have_a_folder_until_the_first_has_finished(kernel, tmp_path):
    second = Experiment(catalogue.load("fit_2d").study, {"steps": 2, "output_dir": tmp_path})
    kernel.run(CELLS[TRAIN])
    with pytest.raises(UserError, match="another notebook is writing"):
        second.train()
    kernel.run(BELOW[-1])
    second.train()
    second.finish({})
    assert "has lost these runs" in kernel.run(BELOW[0])[0]
    assert json.loads((tmp_path / "results.json").read_text())["parameters"]["steps"] == 2
