"""Live sliders in a real JupyterLab."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest
from places import ROOT
from playwright.sync_api import expect

TOKEN = "only-for-this-test"


@pytest.fixture
def lab(tmp_path):
    """The address of fit_2d, shortened, in a JupyterLab of its own."""
    notebook = nbformat.read(ROOT / "toy_experiments/fit_2d.ipynb", 4)
    del notebook.metadata["jupytext"]
    for cell in notebook.cells:
        if "parameters" in cell.metadata.get("tags", []):
            cell.source += "\nsteps = 1000"
    last = next(i for i, cell in enumerate(notebook.cells) if ".sliders(" in cell.source)
    notebook.cells = [cell for cell in notebook.cells[: last + 1] if cell.cell_type == "code"]
    nbformat.write(notebook, tmp_path / "fit.ipynb")

    homes = ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR")
    options = [
        f"--config={ROOT / 'jupyter_lab_config.py'}",
        "--ServerApp.ip=127.0.0.1",
        "--ServerApp.allow_root=True",
        f"--IdentityProvider.token={TOKEN}",
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.extension_manager=readonly",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", "--no-browser", *options],
        cwd=tmp_path,
        env=os.environ | dict.fromkeys(homes, str(tmp_path / "jupyter")),
    ) as server:
        try:
            for _ in range(600):
                if list(tmp_path.glob("jupyter/jpserver-*-open.html")):
                    break
                time.sleep(0.1)
            (info,) = tmp_path.glob("jupyter/jpserver-*.json")
            yield f"{json.loads(info.read_text())['url']}lab/tree/fit.ipynb?token={TOKEN}"
        finally:
            server.terminate()


IDLE = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"


def test_running_and_saving_a_notebook_changes_neither_twin(browser, lab, tmp_path):
    twins = [
        Path(shutil.copy(ROOT / f"toy_experiments/fit_2d.{kind}", tmp_path))
        for kind in ("py", "ipynb")
    ]
    before = [twin.read_text() for twin in twins]
    page = browser.new_page()
    page.goto(lab.replace("fit.ipynb", "fit_2d.ipynb"))
    page.wait_for_function(IDLE, timeout=120_000)
    page.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex = 1")
    page.evaluate("jupyterapp.commands.execute('notebook:run-cell').then(() => {})")
    written = twins[1].stat().st_mtime_ns
    page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    assert twins[1].stat().st_mtime_ns > written and [twin.read_text() for twin in twins] == before


def test_sliders_retrain_on_release_and_remember(browser, lab, cache):
    def trainings():
        return len(list(cache.glob("runs/*")))

    page = browser.new_page(viewport={"width": 1200, "height": 4000})
    page.set_default_timeout(120_000)
    expect.set_options(timeout=120_000)
    page.goto(lab)
    page.wait_for_function(IDLE)
    page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
    picture = page.locator("img.widget-image")
    picture.scroll_into_view_if_needed()

    def drag(handle, x):
        handle.hover()
        page.mouse.down()
        page.mouse.move(x, handle.bounding_box()["y"], steps=10)

    for number, handle in enumerate(page.locator(".noUi-handle").all(), start=1):
        source, before = picture.get_attribute("src"), picture.screenshot()
        box, readout = handle.bounding_box(), page.locator(".widget-readout").nth(number - 1)
        drag(handle, 0)
        expect(readout).to_have_text(["0", "4"][number - 1])  # before it is released
        page.wait_for_timeout(1000)
        assert trainings() == number
        page.mouse.up()
        expect(page.locator(".widget-vbox .progress")).to_be_visible()
        expect(picture).not_to_have_attribute("src", source)
        assert trainings() == number + 1 and picture.screenshot() != before
    assert trainings() == 3

    source = picture.get_attribute("src")
    drag(handle, box["x"] + box["width"] / 2)  # back to a setting that has been trained
    page.mouse.up()
    expect(picture).not_to_have_attribute("src", source)
    assert trainings() == 3

    line = page.locator(".widget-vbox").get_by_text("This picture:")
    expect(line).to_contain_text("rho 0, batch size 100. To keep this, set rho = 0 and")
    drag(handle, 1200)
    page.mouse.up()
    expect(page.locator(".widget-vbox .progress")).to_be_visible()
    expect(picture).to_have_css("opacity", "0.25")
    page.evaluate("void jupyterapp.commands.execute('notebook:interrupt-kernel')")
    expect(page.locator(".widget-vbox .jp-OutputArea-output").last).to_contain_text("topped")
    expect(line).to_contain_text("rho 0, batch size 100.")
    expect(picture).to_have_css("opacity", "0.25")

    execute = "jupyterapp.shell.currentWidget.sessionContext.session.kernel.requestExecute"
    page.evaluate(f"{execute}({{code: 'steps = 999'}}).done.then(() => {{}})")
    drag(handle, box["x"] + box["width"] / 2)  # a picture that it has, of the settings before
    page.mouse.up()
    expect(page.locator(".widget-vbox")).to_contain_text("since steps has changed")
    assert "Traceback" not in page.locator(".widget-vbox").inner_text()
