"""What an installation promises."""

import os
import subprocess
import sys
from importlib.metadata import distributions

from packaging.specifiers import SpecifierSet
from places import ROOT


def test_the_locked_versions_allow_the_oldest_python_that_we_claim():
    locked = set((ROOT / "requirements.lock").read_text().lower().splitlines())
    needs = {
        pin: SpecifierSet(package.metadata["Requires-Python"] or "")
        for package in distributions()
        if (pin := f"{package.name}=={package.version}".lower()) in locked
    }
    assert needs and not [pin for pin, versions in needs.items() if "3.11.0" not in versions]


def test_idle_threads_sleep_unless_the_user_says_otherwise():
    def spins(**given):
        environment = {k: v for k, v in os.environ.items() if k != "OMP_WAIT_POLICY"} | given
        command = [sys.executable, "-c", "import ctlib, os; print(os.environ['OMP_WAIT_POLICY'])"]
        return subprocess.check_output(command, env=environment, text=True).strip() == "ACTIVE"

    assert not spins() and spins(OMP_WAIT_POLICY="ACTIVE")
