"""Records taken together."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from places import FIXTURES
from studies import made_up, plan

from ctlib.errors import UserError
from ctlib.runs.results import ResultsFolder
from ctlib.study import catalogue, showing
from ctlib.study.image_figures import show_recorded, show_together
from ctlib.study.pools import holding, leading, pools
from ctlib.study.tables import first_seed

FIXTURE = FIXTURES / "results-1"
METHODS = ["GAN", "WGAN-GP", "SWD", "CT", "AdvCT"]
METRICS = {
    "density_error": 0.1,
    "density_error_at_freeze": 0.1,
    "covered": 1,
    "modes_found_at_freeze": 8,
}


@pytest.fixture
def notebook():
    return catalogue.load("stability")


@pytest.fixture
def store(tmp_path, monkeypatch, notebook):
    """Makes up a record. Its first seed's snapshots are kept, as a notebook keeps them."""
    monkeypatch.setattr(showing, "results_root", lambda: tmp_path)

    def made(label, changed=(), picture="", **given):
        given = {"preset": "paper", "dataset": "8gaussians", "repeats": 1, "seed": 0} | given
        path = tmp_path / "stability" / given["preset"] / label
        folder = ResultsFolder(path, ResultsFolder.open(FIXTURE).results)
        path.mkdir(parents=True)
        if picture:
            (path / "fig_7.png").write_text(picture)
            folder.results.files = ["fig_7.png"]
        folder.results.parameters = notebook.study.form.public(notebook.study.resolve(**given))
        specs = [spec.but(**dict(changed)) for spec in plan("stability", **given)]
        runs = [
            replace(run, snapshots={1: np.ones((3, 2))}) if run.spec.seed == given["seed"] else run
            for run in made_up(specs, lambda _: METRICS)
        ]
        folder.save_runs("runs", runs)

    return made


def test_records_pool_over_seeds_and_methods_but_not_over_settings(tmp_path, notebook, store):
    def verdicts():
        (pool, *_) = leading(
            [pool for pool in pools(notebook.study, tmp_path) if not pool.skip_reason]
        )
        found = {
            f.id.removesuffix("-8gaussians"): f.verdict for f in pool.findings(notebook.claims)
        }
        return found["ct-holds"], found["gan-collapses"]

    store("all")
    store("again", methods="ct")
    store("second", methods="ct,gan", seed=1)
    store("other-rho", seed=2, rho=0.3)
    store("outdated", {"slope": 0.5}, seed=2)
    store("short", preset="cpu", seed=2)
    assert verdicts() == ("inconclusive", "inconclusive")
    store("third", methods="ct", seed=2)
    assert verdicts() == ("reproduced", "inconclusive")


def test_a_pool_shows_its_fullest_picture_unless_the_page_opens_with_it(
    tmp_path, monkeypatch, notebook, store
):
    shown = []
    for seed, methods in enumerate(["gan,ct", "ct", "swd"]):
        store(str(seed), picture=methods, methods=methods, seed=seed)
    monkeypatch.setattr(showing.page, "show", lambda png, *_: shown.append(png))
    (pool,) = pools(notebook.study, tmp_path)
    for lead, due in (("", [b"gan,ct"]), ("fig_7", [])):
        shown.clear()
        showing.show_pool(pool, figures={"fig_7": ""}, lead=lead)
        assert shown == due


def test_a_pool_keeps_the_copy_of_a_run_that_has_its_points(tmp_path, notebook, store):
    store("large", methods="ct", repeats=3)
    store("small", methods="ct", seed=1)
    (pool,) = pools(notebook.study, tmp_path)
    assert [len(kept) for kept in pool.runs.snapshots] == [1, 1, 0]


def test_the_opening_figure_is_drawn_across_records_in_the_papers_order(monkeypatch, store):
    drawn, said = [], []
    monkeypatch.setattr(showing.page, "show", lambda _figure, caption, _alt: said.append(caption))
    monkeypatch.setattr(showing.page, "say", said.append)

    def draw(runs):
        drawn.append(list(runs.method))
        return Figure()

    def lead():
        ring = showing.Drawing(draw, lambda r: first_seed(r[r.dataset == "8gaussians"]), "Ring.")
        showing.draw_lead("stability", ring)
        return said[-1]

    assert lead() == showing.NO_RECORD
    store("roll", dataset="swiss_roll")
    assert lead() == showing.NO_RECORD
    store("short", preset="cpu")
    store("a", methods="adversarial_ct,swd", repeats=2)
    assert lead().startswith("Ring. (Preset cpu, data 8gaussians, seed 0,")
    store("b", methods="ct")
    store("c", methods="gan,wgan_gp")
    assert lead().startswith("Ring. (Preset paper, data 8gaussians, seed 0,")
    assert drawn == [METHODS, METHODS]


def test_a_slider_reads_the_largest_preset_with_a_whole_seed(tmp_path, notebook, store):
    def held():
        preset, runs = holding(notebook.study, [{}], tmp_path)
        assert list(runs.method) == METHODS * 4 and runs.snapshots.all()
        return preset, set(runs.seed)

    assert holding(notebook.study, [{}], tmp_path) is None
    store("short", preset="cpu", dataset=None)
    store("part", methods="gan")
    for name in ("swiss_roll", "half_moons", "8gaussians", "mine.csv"):
        store(name, dataset=name, seed=1)
    assert held() == ("cpu", {0})
    store("last", dataset="25gaussians", seed=1)
    assert held() == ("paper", {1})


def test_a_pool_says_where_it_left_its_presets_scale(tmp_path, notebook, store):
    store("usual", preset="cpu")
    store("short", preset="cpu", steps=10)
    captions = {showing.pool_origin(p).partition(",")[0] for p in pools(notebook.study, tmp_path)}
    assert captions == {"(Preset cpu", "(Preset cpu with steps 10"}


def test_a_record_stays_when_a_parameter_leaves_the_first_cell(tmp_path, notebook, store):
    store("other-rho", rho=0.3)
    cell = {name: value for name, value in notebook.study.first_cell.items() if name != "rho"}
    (pool,) = pools(replace(notebook.study, first_cell=cell), tmp_path)
    assert pool.parameters.rho == 0.3


@pytest.mark.parametrize("fault", ["planned otherwise", "has lost a parameter"])
def test_a_record_that_would_drop_out_fails_the_build(
    tmp_path, monkeypatch, notebook, store, fault
):
    store("kept", {"slope": 0.5} if fault == "planned otherwise" else {})
    study = (
        notebook.study if fault == "planned otherwise" else replace(notebook.study, methods=["x"])
    )
    store("chosen", methods="ct")
    monkeypatch.setenv("CTLIB_BOOK_PRESET", "quick")
    with pytest.raises(UserError, match=r"no longer plans the runs of .*(kept|chosen)"):
        pools(study, tmp_path)


def test_a_caption_gives_each_data_set_the_seeds_that_it_has(tmp_path, notebook, store):
    store("ring", repeats=3)
    store("roll", dataset="swiss_roll")
    (pool,) = pools(notebook.study, tmp_path)
    for caption in (showing.pool_origin(pool), showing.runs_origin("paper", pool.runs)):
        assert "data 8gaussians, seeds 0, 1, 2; data swiss_roll, seed 0," in caption


def test_scores_share_a_table_only_if_they_are_measured_alike(tmp_path, monkeypatch):
    study, shown = catalogue.load("natural_images").study, {}
    monkeypatch.setattr(showing.page, "table", lambda rows, caption: shown.update({caption: rows}))
    for steps, samples in ((30, 100), (20, 100), (10, 200)):
        given = {"preset": "cpu", "methods": "adversarial_ct", "steps": steps, "samples": samples}
        path = tmp_path / "natural_images/cpu" / str(steps)
        path.mkdir(parents=True)
        folder = ResultsFolder(path, ResultsFolder.open(FIXTURE).results)
        folder.results.parameters = study.form.public(study.resolve(**given))
        metrics = {"kid": steps / 10, "n_real": samples, "n_fake": samples}
        folder.save_runs("runs", made_up(plan("natural_images", **given), lambda _, m=metrics: m))
    show_together(pools(study, tmp_path), {"kid": ".0f"})
    (few, first), (many, second) = sorted(shown.items())
    assert "100 samples" in few and "200 samples" in many
    assert dict(zip(first.steps, first.kid, strict=True)) == {30: "3", 20: "2"}
    assert list(first) == ["method", "kid", "steps"] and "All have size 32, width 0.25." in few
    assert second.to_dict("records") == [{"method": "CT", "kid": "1"}] and "steps 10." in many


def test_scores_of_runs_on_points_share_a_table_too(tmp_path, monkeypatch, notebook, store):
    shown = []
    monkeypatch.setattr(showing.page, "table", lambda rows, _caption: shown.append(rows))
    store("ring", methods="ct")
    store("roll", methods="ct", dataset="swiss_roll")
    show_together(pools(notebook.study, tmp_path), {"covered": ".0f"})
    (rows,) = shown
    assert sorted(rows.dataset) == ["8gaussians", "swiss_roll"]
    assert "size" not in rows and rows.covered.tolist() == ["1", "1"]


def test_a_pair_that_was_recorded_apart_shares_its_pictures(tmp_path, monkeypatch):
    study, shown = catalogue.load("natural_images").study, []
    monkeypatch.setattr(showing, "results_root", lambda: tmp_path)
    monkeypatch.setattr(showing.page, "show", lambda figure, *_: shown.append(figure))
    metrics = {"n_real": 100, "n_fake": 100}
    for key, corner in (("curve", 0.01), ("coarse", 0.5)):  # only the second leaves the axes
        metrics |= {f"{key}_recall": [corner, corner, 0], f"{key}_precision": [0, corner, corner]}
    for method in ("sngan", "sngan_ct"):
        given = {"preset": "cpu", "methods": method}
        path = tmp_path / "natural_images/cpu" / method
        path.mkdir(parents=True)
        folder = ResultsFolder(path, ResultsFolder.open(FIXTURE).results)
        folder.results.parameters = study.form.public(study.resolve(**given))
        (run,) = made_up(plan("natural_images", **given), lambda _: metrics)
        folder.save_runs("runs", [replace(run, samples=np.zeros((12, 3, 32, 32), np.uint8))])
    show_recorded(pools(study, tmp_path), [], lead="")
    samples, coarse = shown
    assert {ax.get_title() for ax in samples.axes} == {"SNGAN", "CT-SNGAN"}
    assert {name.get_text() for name in coarse.axes[0].get_legend().texts} == {"SNGAN", "CT-SNGAN"}
