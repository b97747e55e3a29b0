"""What ``ctlib evaluate`` prints and writes."""

import json
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from ctlib.display import plots
from ctlib.display.curves import draw_curves
from ctlib.files import atomic_write
from ctlib.metrics.curves import PRCurve, slopes
from ctlib.metrics.neighbours import KNNScores
from ctlib.metrics.stacked import StackedScore

FORMAT = 1
FLOOR = "other real"
NEAREST = "Samples, and under each the nearest training image in pixel space."


def describe(scores: dict[str, Any]) -> str:
    """What the numbers are measured on."""
    p = scores["protocol"]
    what = "the given features" if p["features"] == "given" else f"{p['features']} features"
    if "size" in p:
        seen = "" if p["features"] == "pixels" else f", seen at {p['resolution']}"
        what += f" of {p['size']}-pixel images{seen}"
    count = f"{scores['n_real']:,} samples" if scores["n_real"] else "statistics"
    return f"{what}; real: {scores['real']} ({count})"


def table(scores: list[dict[str, Any]]) -> list[list[str]]:
    """A row for each score. Each FAKE has a column, and then each floor."""
    floors: dict[int, list[dict[str, Any]]] = {}
    for score in (score for score in scores if score["floor"]):
        beside = floors.setdefault(score["floor"]["n_fake"], [score["floor"] | {"fake": FLOOR}])
        if score["beside_floor"]:
            beside.insert(-1, score["beside_floor"] | {"fake": f"{score['fake']} (fewer)"})
    columns = [*scores, *chain(*floors.values())]
    inception = scores[0]["features"] == "inception"
    rows = {
        "": "fake",
        "samples": "n_fake",
        "against real ones": "n_real",
        "FID" if inception else "Frechet distance": "frechet_distance",
        "KID" if inception else "kernel distance (KID)": "kid",
        "Inception score": "inception_score",
        "curve F_8 (recall)": "curve f8",
        "curve F_1/8 (precision)": "curve f1_8",
        **{f"k-NN {key}": f"knn {key}" for key in KNNScores._fields},
        "k-NN real samples": "knn n_real",
        "k-NN fake samples": "knn n_fake",
        "nearest ratio": "nearest ratio",
        "share of copies": "nearest copies",
        **{f"stacked {key}": f"stacked_mnist {key}" for key in StackedScore._fields},
    }

    def text(value: Any, keys: str) -> str:
        for key in keys.split():
            value = value and value.get(key)
        return "-" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)

    cells = [[name, *(text(score, keys) for score in columns)] for name, keys in rows.items()]
    return [row for row in cells if set(row[1:]) != {"-"}]


def notes(scores: list[dict[str, Any]]) -> list[str]:
    """What was left out, and how to read the floor."""
    parts = {
        f"{score[f'n_{side}']:,} of the {score[f'of_{side}']:,} in {score[side]}": None
        for score in scores
        for side in ("real", "fake")
        if (score[f"of_{side}"] or 0) > (score[f"n_{side}"] or 0)
    }
    lines = [f"Drawn at random: {', '.join(parts)}. --max-samples 0 takes all."] if parts else []
    if any(score["floor"] for score in scores):
        lines += [f"'{FLOOR}' is what a perfect generator would score at those counts."]
    if any(score["beside_floor"] for score in scores):
        lines += ["It needs two real sets, so read it beside '(fewer)', which has its counts."]
    if any(score["nearest"] for score in scores):
        lines += ["The nearest ratio is about 1 for new real samples, and 0 for copies."]
    return lines


def nearest_pairs(pairs: Mapping[str, NDArray[np.uint8]]) -> Figure:
    """For each name, a row of samples above as many real images, which follow them in its array."""
    height = sum(0.35 + 4 * plots.WIDTH / len(images) for images in pairs.values())
    figure = Figure(figsize=(plots.WIDTH, height), layout="constrained")
    for row, (name, images) in enumerate(pairs.items(), 1):
        ax, title = figure.add_subplot(len(pairs), 1, row), name.replace("$", r"\$")
        plots.image_grid(ax, images, len(images) // 2, title, ink=False)
    return figure


def write(
    out: Path,
    scores: list[dict[str, Any]],
    curves: dict[str, list[PRCurve]],
    pairs: Mapping[str, NDArray[np.uint8]],
) -> list[str]:
    """Save the scores, and any curves and pairs. Returns the files' names."""
    with atomic_write(out / "scores.json") as file:
        file.write(json.dumps({"format": FORMAT, "scores": scores}, indent=1).encode())
    if not curves:
        return ["scores.json"]
    precision, recall = np.moveaxis(np.array(list(curves.values())), 2, 0)
    arrays = {"names": np.array(list(curves)), "precision": precision, "recall": recall}
    with atomic_write(out / "curves.npz") as file:
        np.savez_compressed(file, format=FORMAT, lambdas=slopes(), **arrays)
    drawn = [score for score in scores if score["curve"]]
    labelled = {f"{score['fake']} ({score['n_fake']:,})": curves[score["fake"]] for score in drawn}
    figure = Figure(figsize=(7.6, 4.6), layout="constrained")
    draw_curves(figure.add_subplot(), labelled, f"{drawn[0]['curve']['estimator']} estimate")
    figure.supxlabel(describe(drawn[0]), fontsize="small", parse_math=False)
    figures = {"curves.png": figure, "curves.pdf": figure}
    if pairs:
        figures["nearest.png"] = figure = nearest_pairs(pairs)
        figure.supxlabel(f"{NEAREST} These are the most like copies.", fontsize="small")
    for name, figure in figures.items():
        with atomic_write(out / name) as file:
            figure.savefig(file, format=name[-3:], dpi=130, bbox_inches="tight")
    return [*figures, "curves.npz", "scores.json"]
