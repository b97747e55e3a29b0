"""The chapter "Build it from nothing" stands alone, and its runs show what its text says."""

import re

import jupytext
import pytest
import torch
from places import ROOT

CELLS = jupytext.read(ROOT / "book/from_nothing.py").cells
CODE = [cell.source for cell in CELLS if cell.cell_type == "code"]


@pytest.fixture(scope="module")
def chapter():
    """The page's names, with its loops set to a length at which they learn."""
    names = {}
    for source in CODE:
        if "plt." not in source:
            exec(source, names)
            names["STEPS"] = 2
    names["STEPS"] = 300
    return names


def samples(chapter, generator):
    return generator.eval()(torch.randn(1000, chapter["NOISE"])).detach()


def test_ctlib_waits_for_the_last_cell():
    assert [bool(re.search(r"\bctlib\b", source)) for source in CODE].index(True) == len(CODE) - 1


def test_the_loop_covers_the_ring(chapter, monkeypatch):
    monkeypatch.setitem(chapter, "STEPS", 1000)
    generator = chapter["mlp"](chapter["NOISE"], 64, 64, 64, 2)
    chapter["fit"](generator, chapter["Gaussian"](), chapter["ring"])
    near = torch.cdist(samples(chapter, generator), chapter["modes"]) < 0.15
    assert near.sum(dim=0).min() > 10


def test_the_learned_navigator_comes_to_prefer_near_partners(chapter):
    generator, navigator = chapter["mlp"](chapter["NOISE"], 64, 2), chapter["Learned"](2)
    chapter["fit"](generator, navigator, chapter["ring"])
    itself, neighbour = navigator(chapter["modes"][:1], chapter["modes"][:2])[0]
    assert neighbour - itself > 2


def test_the_encoder_keeps_the_variety_that_pixels_lose(chapter):
    on_pixels, on_features = chapter["digit_generator"](), chapter["digit_generator"]()
    navigator, digits = chapter["Gaussian"](), chapter["digits"]
    chapter["fit"](on_pixels, navigator, digits)
    chapter["fit_with_encoder"](on_features, navigator, chapter["mlp"](784, 128, 128), digits)
    pixels, features = (samples(chapter, g).var(dim=0).sum() for g in (on_pixels, on_features))
    assert features > 1.5 * pixels and pixels < 0.5 * chapter["images"].var(dim=0).sum()
    assert sum(chapter["blurred"]) < sum(chapter["perfect"])
