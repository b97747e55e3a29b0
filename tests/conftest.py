import os
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from playwright.sync_api import sync_playwright

# Two workers share the cores, and the kernels that they start inherit this.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CTLIB_CACHE", str(tmp_path / "cache"))
    torch.manual_seed(0)
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def browser():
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
