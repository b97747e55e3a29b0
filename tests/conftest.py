import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from places import ROOT
from safetensors.torch import save_file

from ctlib.models.pretrained import ResNet18

# Two workers share the cores, and the kernels that they start inherit this.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


# These start first, so that no worker is left alone with one at the end.
SLOWEST = ("book", "test_notebooks", "test_slurm")


def group(item):
    """A worker takes a whole file. One takes all that read the book, so none waits for it."""
    return "book" if "html" in getattr(item, "fixturenames", ()) else item.path.stem


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: group(item) not in SLOWEST)
    for item in items:
        if any("CUDA" in mark.kwargs["reason"] for mark in item.iter_markers("skipif")):
            item.add_marker("cuda")
        item.add_marker(pytest.mark.xdist_group(group(item)))


@pytest.fixture(scope="session")
def encoder_weights():
    """Random weights, under the names and in the shapes of the published ResNet-18."""
    torch.manual_seed(0)
    state = {}
    for name, weight in ResNet18(pretrained=False).named_parameters():
        if name.endswith("weight"):
            norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")[:-7]
            state[name] = 2 * weight.contiguous()
            for key, mean in (("weight", 1), ("bias", 0), ("running_mean", 0), ("running_var", 1)):
                state[f"{norm}.{key}"] = mean + 0.1 * torch.randn(len(weight))
    return state


@pytest.fixture(scope="session", autouse=True)
def local_encoder(encoder_weights, tmp_path_factory):
    """No test downloads the encoder."""
    save_file(encoder_weights, file := tmp_path_factory.mktemp("encoder") / "model.safetensors")
    os.environ["CTLIB_ENCODER"] = str(file)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CTLIB_CACHE", str(tmp_path / "cache"))
    torch.manual_seed(0)
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright  # make gpu-check runs without it

    with sync_playwright() as playwright:
        found = (shutil.which(name) for name in ("chromium", "chromium-browser", "google-chrome"))
        path = next(filter(None, found), playwright.chromium.executable_path)
        if not Path(path).exists():
            stop = pytest.fail if os.environ.get("CI") else pytest.skip
            stop(
                "No Chromium was found. Install it with your package manager "
                "(apt-get install chromium), or run: .venv/bin/playwright install chromium"
            )
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="session")
def html(tmp_path_factory):
    """The built book."""
    out = tmp_path_factory.mktemp("book")
    command = [Path(sys.executable).with_name("jupyter-book"), "build", ROOT, "--path-output", out]
    environment = os.environ | {"CTLIB_BOOK_PRESET": "smoke", "CTLIB_ENCODER": "it needs none"}
    done = subprocess.run([*command, "-W"], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return out / "_build/html"
