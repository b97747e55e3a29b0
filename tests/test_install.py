"""What an installation promises."""

import os
import subprocess
import sys
from importlib.metadata import distribution, distributions

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from places import ROOT


def test_the_locked_versions_allow_the_oldest_python_that_we_claim():
    locked = set((ROOT / "requirements.lock").read_text().lower().splitlines())
    needs = {
        pin: SpecifierSet(package.metadata.get("Requires-Python", ""))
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


def test_the_losses_need_torch_alone(tmp_path):
    """In a Python that finds ctlib, torch and what torch requires, and nothing else."""
    due = ["torch"]
    for name in due:
        package = distribution(name)
        for top in {file.parts[0] for file in package.files}:
            if not (tmp_path / top).exists():
                (tmp_path / top).symlink_to(package.locate_file(top))
        needs = map(Requirement, package.requires or ())
        due += [n.name for n in needs if not n.marker or n.marker.evaluate({"extra": ""})]
    (tmp_path / "ctlib").symlink_to(ROOT / "ctlib")
    code = """
import ctlib, importlib.util, torch
assert not importlib.util.find_spec("numpy")
real, fake = torch.randn(600, 2), torch.randn(600, 2, requires_grad=True)
loss = ctlib.debiased_ct_loss(real, fake + 3)
for navigator in (ctlib.GaussianNavigator(-6), ctlib.MLPNavigator(2)):
    loss = loss + ctlib.ct_loss(real, fake + 3, navigator)
loss.backward()
assert (fake.grad.sum(0) > 0).all()
"""
    subprocess.run([sys.executable, "-S", "-E", "-c", code], cwd=tmp_path, check=True)
