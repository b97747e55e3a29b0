"""The figures and tables that the notebooks which compare image models share."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from ctlib.data.named import DOWNLOADS
from ctlib.display import page, plots
from ctlib.display.curves import draw_curves
from ctlib.display.scores import NEAREST, nearest_pairs
from ctlib.metrics.digits import nearest_real
from ctlib.runs.recorded import REAL
from ctlib.study.claims import Claim
from ctlib.study.experiment import Experiment
from ctlib.study.measuring import COARSE_PIXELS, curves_by_method, measured_by
from ctlib.study.pools import Pool
from ctlib.study.showing import Drawing, runs_origin, show_pool
from ctlib.study.tables import first_seed, samples_by_method, spans, with_samples

METRICS = ("inception_score", "f8", "f1_8", "knn_precision", "knn_coverage", "nearest_ratio")
NEAR_AXES = 0.05  # a curve that stays within this of them cannot be seen
FIGURES = {"samples": "Each method's first samples, with none picked out.", "nearest": NEAREST}


def is_public(dataset: str) -> bool:
    """Whether a record may show the set's images. CelebA's may not be passed on, nor a user's."""
    return dataset.removeprefix("stacked ") in (*DOWNLOADS, "mnist5k")


def with_real(name: str, dataset: str) -> str:
    """The name of a figure that shows real images."""
    return name if is_public(dataset) else REAL + name


def sample_grids(
    images: Mapping[str, NDArray[np.uint8]], columns: int = 8, rows: int = 3, across: int = 2
) -> Figure:
    """Titled grids, ``across`` to a row. Large images get the whole width, to keep their pixels."""
    if (side := max(batch.shape[-1] for batch in images.values())) > 64:
        columns, rows, across = max(768 // side, 2), 2, 1
    count = -(-len(images) // across)
    figure, axes = plots.grid(count, across, count * (0.32 + plots.WIDTH / across * rows / columns))
    for ax in axes.flat:
        ax.set_axis_off()
    for ax, (title, batch) in zip(axes.flat, images.items(), strict=False):
        plots.image_grid(ax, batch[: rows * columns], min(columns, len(batch)), title, ink=False)
    return figure


sample_rows = partial(sample_grids, rows=2, across=1)


def show_samples(experiment: Experiment) -> dict[str, NDArray[np.uint8]]:
    runs = first_seed(experiment.runs)
    real = runs.data[0].sample(32)
    experiment.save_arrays("real_images", shown=real)
    images = samples_by_method(runs)
    if is_public(runs.dataset[0]):
        images = {"real": real} | images
    else:
        figure = sample_grids({"real": real})
        experiment.show("real_images", figure, "Training images.", "A grid of real images.")
    experiment.show("samples", sample_grids(images), FIGURES["samples"], "Titled grids of images.")
    return images


def show_nearest(experiment: Experiment, *methods: str) -> None:
    runs = first_seed(experiment.runs).query("method in @methods")
    if runs.empty:
        return
    samples = [batch[:12] for batch in runs.samples]
    nearest = list(map(nearest_real, samples, runs.data))
    arrays = {"samples": np.concatenate(samples), "nearest": np.concatenate(nearest)}
    experiment.save_arrays("real_nearest", **arrays)
    pairs = map(np.concatenate, zip(samples, nearest, strict=True))
    figure = nearest_pairs(dict(zip(runs.method, pairs, strict=True)))
    alt = "Rows of generated images, each above a row of the most similar real ones."
    experiment.show(with_real("nearest", runs.dataset.iloc[0]), figure, FIGURES["nearest"], alt)


def show_curves(experiment: Experiment) -> None:
    runs, alt = experiment.runs, "A precision-recall curve for each method."
    measured = measured_by(experiment.parameters, runs.metrics[0])
    for name, drawing, more in (("curves", CURVES, f" {measured}"), ("coarse_curves", COARSE, "")):
        if len(drawing.choose(runs)):
            experiment.show(name, drawing.draw(runs), drawing.caption + more, alt)
        elif drawing is CURVES:
            page.say("Precision and recall are near zero for every method, so no curve is drawn.")


def show_scores(experiment: Experiment) -> None:
    measured = measured_by(experiment.parameters, experiment.runs.metrics[0])
    page.table(_scores(experiment.runs), f"{measured} {experiment.origin}")


def show_recorded(pools: Sequence[Pool], claims: Sequence[Claim], lead: str = "samples") -> None:
    """With a ``lead``, the page has opened with the samples already."""
    for pool in pools:
        measured = measured_by(pool.parameters, pool.runs.metrics[0])
        drawn = [CURVES, COARSE] if lead else [KEPT, CURVES, COARSE]
        show_pool(pool, claims, {"nearest": NEAREST}, _scores(pool.runs), measured, drawings=drawn)


def show_together(
    pools: Sequence[Pool], styles: Mapping[str, str], query: str = "steps > 0"
) -> None:
    """One table for all that are measured alike. Settings that its rows share go in the caption."""
    alike: dict[tuple[str, str], list[pd.DataFrame]] = {}
    for pool in pools:
        if len(runs := pool.runs.query(query)):
            how = measured_by(pool.parameters, runs.metrics.iloc[0]) if "n_fake" in runs else ""
            alike.setdefault((how, pool.parameters.preset), []).append(runs)
    for (how, preset), parts in alike.items():
        runs = pd.concat(parts)
        by = [key for key in ("dataset", "size", "width", "steps") if key in runs]
        shared = [f"{k} {runs[k].iloc[0]:g}" for k in by[1:] if runs[k].nunique() == 1]
        by = [key for key in by if runs[key].nunique() > 1]
        rows, note = spans(runs, styles, by), f" All have {', '.join(shared)}." * bool(shared)
        page.table(rows[[*rows.drop(columns=by), *by]], f"{how}{note} {runs_origin(preset, runs)}")


def _kept_samples(runs: pd.DataFrame) -> Figure:
    return sample_grids(samples_by_method(runs), min(len(runs.samples.iloc[0]) // 2, 8), rows=2)


def _curves(key: str, runs: pd.DataFrame) -> Figure:
    figure, (ax,) = plots.panels(1, height=3.8)
    draw_curves(ax, curves_by_method(runs, key))
    return figure


def _scores(runs: pd.DataFrame) -> pd.DataFrame:
    styles = {"frechet_distance": ".4g", "floor": ".0f"} | dict.fromkeys(METRICS, ".2f")
    return spans(runs, styles | {"seconds": ".0f"})


def _visible(key: str, runs: pd.DataFrame) -> pd.DataFrame:
    """All the runs, or none if no curve leaves the axes."""
    recall, precision = ([*runs.get(f"{key}_{axis}", [0])] for axis in ("recall", "precision"))
    return runs if np.minimum(recall, precision).max() > NEAR_AXES else runs.iloc[:0]


KEPT = Drawing(_kept_samples, with_samples, FIGURES["samples"])
CURVES = Drawing(
    partial(_curves, "curve"),
    partial(_visible, "curve"),
    "Each method's precision-recall curve, over the seeds. A curve stays at the origin if a "
    "classifier can tell every sample from the real images.",
)
COARSE = Drawing(
    partial(_curves, "coarse"),
    partial(_visible, "coarse"),
    f"Precision-recall curves of {COARSE_PIXELS} by {COARSE_PIXELS} thumbnails, which keep only "
    "colour and layout. A band spans the seeds.",
)
