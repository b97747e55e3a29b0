"""The built book, opened from disk in Chromium."""

import importlib.util
import os
import re
from types import SimpleNamespace

import pytest
import yaml
from places import ROOT
from playwright.sync_api import expect

TOC = yaml.safe_load((ROOT / "_toc.yml").read_text())
PAGES = [TOC["root"], *(entry["file"] for part in TOC["parts"] for entry in part["chapters"])]
CUT_OFF = """() => {
  const article = document.querySelector("article.bd-article");
  for (const fold of article.querySelectorAll("details")) fold.open = true;
  const edge = Math.min(article.getBoundingClientRect().right, innerWidth) + 1;
  const scrolls = (box) => getComputedStyle(box).overflowX === "auto";
  const tables = [...article.querySelectorAll("table")];
  return [
    ...article.querySelectorAll("mjx-container > svg"),
    ...tables.map((table) => (scrolls(table.parentElement) ? table.parentElement : table)),
  ]
    .filter((box) => box.matches("table") || !box.closest("table"))
    .filter((box) => box.getBoundingClientRect().right > edge)
    .map((box) => box.parentElement.textContent.slice(0, 80));
}"""
CLIPPED = """() => [...document.querySelectorAll("article table")]
  .filter((table) => table.parentElement.scrollWidth > table.parentElement.clientWidth + 1)
  .map((table) => table.textContent.slice(0, 80))"""
WRAPPED = """() => [...document.querySelectorAll(".highlight-python pre, .highlight-ipython3 pre")]
  .filter((code) => {
    const height = code.clientHeight;
    code.style.whiteSpace = "pre";
    const wide = code.scrollWidth > code.clientWidth || code.clientHeight < height;
    code.style.whiteSpace = "";
    return wide && code.checkVisibility();
  })
  .map((code) => code.textContent.slice(0, 80))"""
TALLEST = 8000  # pixels of an experiment's page, with its folds closed


@pytest.mark.parametrize("name", PAGES)
def test_a_page_works_offline(browser, html, name):
    problems = []
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.on("console", lambda m: m.type == "error" and problems.append(m.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or problems.append(r.url))
        page.goto((html / f"{name}.html").as_uri())
        page.evaluate("window.MathJax?.startup?.promise")
        assert page.locator(".math:not(:has(svg)), [data-mjx-error]").count() == 0
        for image in page.locator("article img").all():
            assert image.get_attribute("alt") and image.evaluate("image => image.naturalWidth")

        if "experiments/" in name:
            assert page.locator("article.bd-article").bounding_box()["height"] < TALLEST
        assert page.evaluate(WRAPPED) == []
        page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
        assert page.viewport_size["width"] == 1280 and page.evaluate(CLIPPED) == []

        page.set_viewport_size({"width": 360, "height": 800})
        page.wait_for_function("document.documentElement.scrollWidth == 360")  # no sideways scroll
        assert page.evaluate(CUT_OFF) == []  # a formula shrinks, and a table may scroll in its box
        for table in page.locator(".ct-wordy > div").all():
            assert table.evaluate("box => box.scrollWidth <= box.clientWidth")

        moved = []
        for figure in page.locator(".ct-sliders").all():
            for slider in figure.locator("input").all():
                start, pictures = slider.input_value(), set()
                assert start == slider.get_attribute("value")
                slider.press("Home")
                stops = int(slider.get_attribute("max")) + 1
                for _ in range(stops):
                    pictures.add(figure.locator("img").screenshot())
                    slider.press("ArrowRight")
                assert len(pictures) == stops > 1
                slider.fill(start)
                moved.append(slider.get_attribute("data-name"))
    source = path.read_text() if (path := ROOT / f"{name}.py").is_file() else ""
    assert bool(moved) == bool(re.search(r"\b(sliders|explore)\(", source))
    assert problems == []


def test_a_long_list_of_commands_unfolds(browser, html):
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto((html / "toy_experiments/stability.html").as_uri())
        folded = page.locator("details:has(.ct-command)").first
        lines, summary = folded.locator("pre"), folded.locator("summary")
        assert f"The {lines.count()} commands" in summary.inner_text()
        assert not lines.last.is_visible()
        summary.click()
        assert lines.last.is_visible() and "-p preset paper" in lines.last.inner_text()


def test_on_a_phone_the_contents_close_once_a_section_is_picked(browser, html):
    with browser.new_context(offline=True, viewport={"width": 360, "height": 640}) as context:
        page = context.new_page()
        page.goto((html / "book/running.html").as_uri())
        page.locator(".bd-header-article .secondary-toggle").click()
        (link := page.locator("dialog a", has_text="Full MNIST")).click()
        expect(link).to_be_hidden()
        expect(page.locator("#full-mnist h2")).to_be_in_viewport()


def test_the_page_cache_follows_the_library_and_the_results(tmp_path, monkeypatch):
    spec = importlib.util.spec_from_file_location("ctbook", ROOT / "book/_ext/ctbook.py")
    ctbook = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(ctbook)
    monkeypatch.setattr(ctbook, "ROOT", tmp_path)
    monkeypatch.setattr(os, "environ", {})

    def cache_after_writing(name):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
        config = SimpleNamespace()
        ctbook.prepare(SimpleNamespace(outdir=tmp_path / "_build/html"), config)
        return config.nb_execution_cache_path

    names = ["README.md", "book/page.md", "ctlib/a/b.py", "results/a/b/results.json"]
    first, unrelated, library, results = map(cache_after_writing, names)
    assert first == unrelated and len({first, library, results}) == 3
