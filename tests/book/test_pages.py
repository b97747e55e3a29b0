"""What the built pages offer, and the code that the maintainer's page shows."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import jupytext
import nbformat
import pytest
import yaml
from bs4 import BeautifulSoup
from places import ROOT

from ctlib.study import catalogue

TOC = yaml.safe_load((ROOT / "_toc.yml").read_text())
PAGES = [TOC["root"], *(entry["file"] for part in TOC["parts"] for entry in part["chapters"])]
MAX_BYTES = 3_000_000
PACKAGES = packages_distributions()


def sources(notebook, kind):
    return [cell.source for cell in notebook.cells if cell.cell_type == kind]


SCRIPTS = {n: jupytext.read(path) for n in PAGES if (path := ROOT / f"{n}.py").is_file()}
CODE = {name: code for name, script in SCRIPTS.items() if (code := sources(script, "code"))}


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_small(html, name):
    path = html / f"{name}.html"
    images = BeautifulSoup(path.read_text(), "html.parser").select("article img")
    files = [path.parent / i["src"] for i in images if not i["src"].startswith("data:")]
    assert sum(file.stat().st_size for file in [path, *files]) <= MAX_BYTES


def test_the_gallery_shows_each_figure(html):
    soup = BeautifulSoup((html / "book/gallery.html").read_text(), "html.parser")
    entries = {}
    for section in soup.select("article section:has(> h2)"):
        title = section.h2.text.removesuffix("#")
        if found := re.fullmatch(r"Figs (\d+) (?:to|and) (\d+)", title):
            entries |= {f"Fig. {n}": section for n in range(int(found[1]), int(found[2]) + 1)}
        else:
            entries["FID comparison" if title.startswith("Image models") else title] = section
    assert [name for name in entries if "Fig." in name] == [f"Fig. {n}" for n in range(1, 18)]
    assert "Fig. 13" in [link.text for link in soup.select("li.toc-h2 > a")]
    for notebook in map(catalogue.load, catalogue.book_notebooks()):
        for name in notebook.study.reproduces:
            if not name.startswith(("Appendix", "Lemma")):
                entry = entries[name]
                assert entry.select("figure img, figure table")
                assert entry.select(f'a[href="../{notebook.study.notebook}.html"]')


@pytest.mark.parametrize("name", CODE)
def test_a_page_with_code_offers_its_notebook(html, name):
    path = html / f"{name}.html"
    soup = BeautifulSoup(path.read_text(), "html.parser")
    url = soup.select_one("article .ct-download a")["href"]
    assert soup.select_one("a.btn-download-notebook-button")["href"] == url
    notebook = nbformat.read(path.parent / url, as_version=4)
    nbformat.validate(notebook)

    assert sources(notebook, "code")[-len(CODE[name]) :] == CODE[name]
    install, *prose = sources(notebook, "markdown")
    assert "%pip install" in install and "Colab" in install
    assert not re.search(r"pip install ctlib(?![-\w])", install)
    assert not re.findall(r"\{cite|```\{|\]\([\w./-]+\.(?:md|py|ipynb)\b", "\n".join(prose))


@pytest.mark.parametrize("name", CODE)
def test_a_download_imports_only_what_its_install_brings(html, name):
    notebook = nbformat.read(html / f"_sources/{name}.ipynb", as_version=4)
    code = "\n".join(sources(notebook, "code"))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    brought = re.findall(r"[\w-]+", " ".join(["ctlib ipython", *project["dependencies"]]))
    brought += re.search(r"%pip install \S+([^`]*)", notebook.cells[0].source)[1].split()
    brought += re.findall(r'missing_extra\(.*"(\w+)"\)', code)  # optional, and asked for by name
    for module in set(re.findall(r"(?m)^ *(?:from|import) (\w+)", code)) - sys.stdlib_module_names:
        assert {package.lower() for package in PACKAGES.get(module, [module])} & {*brought}, module


def test_a_published_notebook_names_the_repository_and_links_to_the_book():
    spec = importlib.util.spec_from_file_location("downloads", ROOT / "book/_ext/downloads.py")
    downloads = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(downloads)
    titles = {"book/api": "API"}
    private = downloads.Book(ROOT, titles)
    public = downloads.Book(ROOT, titles, "https://example.org/ct", "https://example.org/site/")

    install = public.notebook("book/exercises").cells[0].source
    assert "git clone --depth 1 https://example.org/ct " in install
    assert "git clone" not in private.notebook("book/exercises").cells[0].source
    text = "{cite:t}`zheng2021`, [](../book/api.md#metrics) {cite:p}`simon2019`"
    assert private.plain_markdown(text, "toy_experiments/a") == (
        "Zheng and Zhou (2021), API (Simon et al., 2019)"
    )
    link = "[API](https://example.org/site/book/api.html#metrics)"
    assert link in public.plain_markdown(text, "toy_experiments/a")


@pytest.fixture
def run_download(html, tmp_path):
    """Runs a page's notebook in an empty folder, on a copy of ctlib that has no checkout."""
    shutil.copytree(ROOT / "ctlib", tmp_path / "site/ctlib")
    packaged = tmp_path / "site/ctlib/notebooks"  # as in the wheel
    for name in ("toy_experiments", "image_experiments"):
        shutil.copytree(ROOT / name, packaged / name)
    shutil.copy(ROOT / "_toc.yml", packaged)
    folder = tmp_path / "downloads"
    folder.mkdir()

    def run(name):
        shutil.copy(html / f"_sources/{name}.ipynb", folder / "page.ipynb")
        command = [sys.executable, "-m", "papermill", "page.ipynb", "out.ipynb"]
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        return done, (folder / "out.ipynb").read_text()

    return run


def test_a_download_finds_the_benchmarks_outside_the_checkout(run_download):
    done, output = run_download("book/performance")
    assert done.returncode == 0 and "<th>" in output, done.stderr


def test_a_page_of_records_says_what_it_needs_and_then_runs(run_download, tmp_path):
    done, _ = run_download("book/scoreboard")
    assert done.returncode != 0 and "results/ folder" in done.stderr.strip().splitlines()[-1]
    shutil.copytree(ROOT / "results", tmp_path / "downloads/results")
    done, output = run_download("book/scoreboard")
    assert done.returncode == 0 and "Computed verdicts" in output
