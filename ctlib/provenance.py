"""What made a result: the code, the libraries and the machine."""

import platform
import subprocess
from functools import cache
from importlib.metadata import version
from pathlib import Path

import torch

SOURCE_ROOT = Path(__file__).resolve().parents[1]


@cache
def commit() -> str:
    """The checkout's commit, marked if the code differs from it; empty without a checkout."""

    def git(*arguments: str) -> str:
        command = ["git", "-C", str(SOURCE_ROOT), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    if not (SOURCE_ROOT / ".git").exists():
        return ""
    try:
        changed = git("status", "--porcelain", "--", "ctlib", "*_experiments/*.py")
        return git("rev-parse", "--short=12", "HEAD") + ("+changes" if changed else "")
    except (OSError, subprocess.CalledProcessError):
        return ""


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("ctlib", "torch", "numpy", "scikit-learn")}
    return {"python": platform.python_version(), **libraries}


def hardware(device: str, ranks: int = 1) -> str:
    if ranks > 1:
        return f"{ranks} ranks of {hardware(device)}"
    if device.startswith("cuda"):
        return torch.cuda.get_device_name(device)
    name = platform.machine()
    if hasattr(torch.cpu, "get_capabilities"):  # not in older releases
        name = torch.cpu.get_capabilities().get("cpu_name") or name
    threads = torch.get_num_threads()
    return f"{name} " + (
        f"CPU, {threads} thread{'s' * (threads > 1)}" if device == "cpu" else "GPU"
    )
