"""The README's code runs as it is printed, and its links lead somewhere."""

import re

import torch
from places import ROOT

from ctlib.data import toy_mixture

README = (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_ten_lines_find_all_eight_modes():
    (code,) = re.findall(r"```python\n(.*?)```", README, flags=re.DOTALL)
    assert len([line for line in code.splitlines() if line]) == 10
    names = {}
    exec(code, names)
    centres = torch.tensor(toy_mixture("8gaussians").means).float()
    nearest = torch.cdist(names["net"](torch.randn(4000, 2)).detach(), centres).min(dim=1)
    shares = torch.bincount(nearest.indices[nearest.values < 0.3], minlength=8) / 4000
    assert shares.min() > 0.02 and shares.sum() > 0.85


def test_every_link_to_a_file_is_whole():
    files = [link for link in re.findall(r"\]\(([^)#]+)", README) if "://" not in link]
    assert files and [name for name in files if not (ROOT / name).is_file()] == []
