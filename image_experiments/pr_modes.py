# ---
# jupyter:
#   jupytext:
#     formats: ipynb,py:percent
#     notebook_metadata_filter: -jupytext.text_representation.jupytext_version
#     text_representation:
#       extension: .py
#       format_name: percent
#       format_version: '1.3'
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Dropped and added classes
#
# Can we trust an estimated [precision-recall curve](../book/precision_recall.py)? No generator's
# true curve is known, so {cite:t}`simon2019` use real images in place of samples. If the data have
# five classes and the "samples" have only two of them, precision should be 1 and recall 2/5.

# %% tags=["parameters", "hide-input"]
from typing import Optional

from ctlib.study import FROM_PRESET

preset: str = "quick"  # smoke, quick, cpu, gpu or paper
dataset: str = FROM_PRESET  # labelled images: a path, or mnist5k, mnist, fashion_mnist or cifar10
samples: int = FROM_PRESET  # images on each side, or as many as the classes allow
extractor: str = FROM_PRESET  # the features to measure on: inception, dinov2, resnet18, digits or pixels
size: Optional[int] = None  # pixels that the images are read at; unset, their own, up to 299

# Less often needed:
seed: int = 0  # the first random seed
repeats: int = FROM_PRESET  # how many seeds to run, counting up from seed
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
output_dir: Optional[str] = None  # folder for figures and results.json; by default a new one in runs/
resolution: int = FROM_PRESET  # pixels that dinov2 sees (a multiple of 14), or the most that pixels keeps
weights: Optional[str] = None  # a local copy of the extractor's weights
precision: str = FROM_PRESET  # of the networks: float32, tf32, bfloat16, or auto: bfloat16 where hardware has it

# %% tags=["hide-input"]
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import scale

from ctlib.data.cifar import CLASSES
from ctlib.display import page, plots
from ctlib.display.curves import draw_curve, frame, ramp
from ctlib.display.sliders import sliders
from ctlib.metrics.curves import curve_of_scores, slopes
from ctlib.metrics.known_pairs import curve_errors
from ctlib.metrics.scores import ESTIMATORS
from ctlib.study.experiment import Experiment
from ctlib.study.measuring import measured_by, open_extractor
from ctlib.study.pools import Pool
from ctlib.study.showing import pool_origin, show_lead, show_pool

MODES = "Classes dropped (top) and added (bottom). Dotted lines are the ideal rectangles, and a band spans the seeds."
show_lead("pr_modes", "modes", MODES)

# %% [markdown]
# On the authors' CIFAR-10 sets, the curves move the right way with every class, and a classifier
# comes closer to the ideal than k-means does. No estimator reaches the ideal.
#
# ## The set-up
#
# The real set $X$ has images of the first five classes, and $Y$ has other images of the first $q$
# classes. If the classes do not overlap, the true curve is a rectangle with precision
# $\min(1, 5/q)$ and recall $\min(1, q/5)$.
#
# We compare three estimators: k-means clustering, the authors' *linear ensemble* of ten
# classifiers, and our *stacked classifier*, which combines several kinds of model. The curve *given
# the labels* comes from a classifier that is told each image's class, so it shows what the features
# allow.

# %% tags=["study"]
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from pandas import DataFrame, Series

from ctlib.study import (
    Claim,
    Images,
    NotRun,
    Outcome,
    Parameters,
    PRCurve,
    Study,
    UserError,
    between,
    natural_shape,
    open_source,
    pr_curve_discrete,
    span,
)

FIRST_CLASSES, IMAGENET_CLASSES, OVERLAP_STEPS = 5, 80, 5
MIN_CLASSES, MIN_SAMPLES, ENOUGH_SAMPLES = 4, 20, 4000
LABELS = {
    "kmeans": "k-means",
    "linear": "linear ensemble",
    "classifier": "stacked classifier",
    "labels": "given the labels",
}


class Pair(NamedTuple):
    """How many images of each class X and Y hold. The two share no image."""

    real: np.ndarray
    fake: np.ndarray

    @property
    def ideal(self) -> PRCurve:
        """The true curve, if no two classes have anything in common."""
        return pr_curve_discrete(self.real > 0, self.fake > 0)


def pairs(images: Images, most: int) -> dict[str, dict[int, Pair]]:
    """Both experiments, with ``most`` images a side or as many as the classes allow.

    A pair goes by the number of Y's classes, or of the shared ones.
    """
    _, held = np.unique(images.labels, return_counts=True)
    first, side = (
        min(FIRST_CLASSES, len(held) // 2),
        min(IMAGENET_CLASSES, len(held) // 2),
    )

    def spread(start: int, classes: int, total: int) -> np.ndarray:
        counts = np.zeros(len(held), np.int64)
        counts[start : start + classes] = total // classes
        counts[start : start + total % classes] += 1
        return counts

    def fitted(
        make: Callable[[int], dict[int, Pair]], least: int
    ) -> dict[int, Pair]:
        for total in range(min(most, len(images)), least - 1, -1):
            if all(
                (pair.real + pair.fake <= held).all()
                for pair in make(total).values()
            ):
                return make(total)
        raise UserError(
            f"dataset {images.name} and samples leave under {least} images a side: "
            "give more images of each class, or raise samples"
        )

    def modes(total: int) -> dict[int, Pair]:
        return {
            q: Pair(spread(0, first, total), spread(0, q, total))
            for q in range(1, 2 * first)
        }

    def overlap(total: int) -> dict[int, Pair]:
        shared = (
            max(side * step // OVERLAP_STEPS, 1)
            for step in range(1, OVERLAP_STEPS + 1)
        )
        return {
            n: Pair(spread(0, side, total), spread(side - n, side, total))
            for n in shared
        }

    return {
        "modes": fitted(modes, MIN_SAMPLES),
        "overlap": fitted(overlap, max(MIN_SAMPLES, side)),
    }


def authors_files(source: object) -> DataFrame:
    """The set, side and class of each file that is named as in the authors' repository."""
    name = r"^Cifar(?P<q>\d)/(?P<side>source|target)/(?P<file>\d+_(?P<label>[a-z]+))\.png$"
    return Series(getattr(source, "names", []), dtype=str).str.extract(name).dropna()


def labelled_images(p: Parameters) -> Images:
    name, source = open_source(p.dataset)
    if source.labels is None or len(np.unique(source.labels)) < MIN_CLASSES:
        raise UserError(
            f"dataset {name} has fewer than {MIN_CLASSES} labelled classes: "
            "give a folder or zip with a folder for each class, or an array file with labels"
        )
    side, channels = natural_shape(source)
    images = Images(name, source, p.size or min(side, 299), channels)
    if authors_files(source).empty:  # too few are named before anything is written
        pairs(images, p.samples)
    return images


study = Study(
    "image_experiments/pr_modes",
    presets={
        "all": {"dataset": "cifar10", "samples": 5000, "precision": "float32"},
        "smoke": {
            "dataset": "mnist5k",
            "extractor": "pixels",
            "resolution": 8,
            "samples": 40,
        },
        "quick": {
            "dataset": "mnist5k",
            "extractor": "pixels",
            "resolution": 16,
            "samples": 400,
        },
        "cpu": {
            "extractor": "dinov2",
            "resolution": 112,
            "samples": ENOUGH_SAMPLES,
            "repeats": 3,
        },
        "gpu": {"extractor": "dinov2", "repeats": 3},
        "paper": {"extractor": "inception", "repeats": 3},
    },
    images=labelled_images,
    accepts={"samples": between(MIN_SAMPLES, 100_000)},
    reproduces={
        "CIFAR modes": "Curves as classes are dropped or added",
        "ImageNet modes": "Curves as two sets share more classes",
    },
    paper_datasets=["imagenet"],
    minutes={"quick": 0.4, "cpu": 15, "gpu": 50, "paper": 70},
)

# %% [markdown]
# Each seed divides the images between $X$ and $Y$ afresh, unless `dataset` is the folder
# `cifar_modes` of the [authors'
# repository](https://github.com/DrLSimon/precision-recall-distributions-icml19), which fixes both
# sets.

# %% tags=["hide-input"]
class Deck(NamedTuple):
    """The images in use, their classes, the pairs, and the rows that a seed gives a pair."""

    chosen: np.ndarray
    classes: np.ndarray
    plan: dict[str, dict[int, Pair]]
    deal: Callable[[Pair, int, int], tuple[np.ndarray, ...]]


def by_labels(images: Images, most: int) -> Deck:
    plan = pairs(images, most)
    sums = [sum(pair) for own in plan.values() for pair in own.values()]
    needed = np.max(sums, axis=0)
    shuffled = np.random.default_rng(0).permutation(len(images))
    chosen = [
        shuffled[images.labels[shuffled] == label][:count]
        for label, count in zip(np.unique(images.labels), needed, strict=True)
    ]
    pools = np.split(np.arange(needed.sum()), needed.cumsum()[:-1])

    def deal(pair: Pair, _key: int, seed: int) -> tuple[np.ndarray, ...]:
        rng = np.random.default_rng(seed)
        dealt = [
            np.split(rng.permutation(pool), [real, real + fake])[:2]
            for pool, real, fake in zip(pools, *pair, strict=True)
        ]
        return tuple(map(np.concatenate, zip(*dealt, strict=True)))

    classes = np.repeat(np.arange(len(needed)), needed)
    return Deck(np.concatenate(chosen), classes, plan, deal)


def as_the_authors(files: DataFrame, most: int) -> Deck:
    """X is their target, and Y a source. An image that several sets hold is encoded once."""
    files = files.assign(q=files.q.astype(int) * (files.side == "source"))
    files = files.drop_duplicates(["q", "file"]).sample(frac=1, random_state=0)
    files = files.groupby("q").head(most)
    rows = files.groupby(["side", "file"], sort=False).ngroup()
    once = files[~rows.duplicated()]
    classes = once.label.map(CLASSES.split().index).to_numpy()
    sets = {q: own.to_numpy() for q, own in rows.groupby(files.q)}
    real, *counts = (
        np.bincount(classes[own], minlength=classes.max() + 1) for own in sets.values()
    )
    plan = {"modes": {q: Pair(real, fake) for q, fake in enumerate(counts, 1)}}
    return Deck(once.index.to_numpy(), classes, plan, lambda _, q, __: (sets[0], sets[q]))


def likelihoods(features: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each class's density at each image, up to the image's own factor, from unseen folds."""
    model = LogisticRegression(C=0.01, max_iter=1000)
    folds = KFold(5, shuffle=True, random_state=0)
    chances = cross_val_predict(model, scale(features), classes, cv=folds, method="predict_proba")
    return chances / np.unique(classes, return_counts=True)[1]


@cache
def estimate(experiment: Experiment) -> tuple[dict, dict]:
    """The pairs, and the curves by experiment, estimator, pair and seed."""
    p, images = experiment.parameters, experiment.images
    files = authors_files(images.source)
    deck = as_the_authors(files, p.samples) if len(files) else by_labels(images, p.samples)
    features = open_extractor(p)(images, deck.chosen)
    density, present = likelihoods(features.astype(float), deck.classes), np.unique(deck.classes)
    # The linear ensemble trains as long for few samples as for many.
    estimators = [
        name
        for name in LABELS
        if name != "linear" or p.preset not in ("smoke", "quick")
    ]
    curves = {
        name: {e: {k: [] for k in own} for e in estimators}
        for name, own in deck.plan.items()
    }
    jobs = [(s, name, k) for s in p.seeds for name, own in deck.plan.items() for k in own]
    for seed, name, key in page.progress_bar()(jobs, desc="curves"):
        pair = deck.plan[name][key]
        real, fake = deck.deal(pair, key, seed)
        under_x, under_y = (density @ side[present] for side in pair)
        score = np.arctan2(under_x, under_y)  # it rises with their ratio
        for estimator in estimators:
            curves[name][estimator][key].append(
                curve_of_scores(score[real], score[fake], slopes())
                if estimator == "labels"
                else ESTIMATORS[estimator](features[real], features[fake], seed=seed)
            )
    return deck.plan, curves


experiment = Experiment(study, globals())

# %% tags=["hide-input"]
def draw(
    name: str, rows: list[list[int]], word: str, plan: dict, curves: dict
) -> Figure:
    figure, axes = plots.grid(
        len(rows), len(curves[name]), 0.9 + 2.3 * len(rows)
    )
    handles = {}
    for keys, row in zip(rows, axes, strict=True):
        for estimator, ax in zip(curves[name], row, strict=True):
            for key in keys:
                colour = ramp(list(plan[name]).index(key), len(plan[name]))
                draw_curve(
                    ax,
                    [plan[name][key].ideal],
                    color=colour,
                    linestyle=":",
                    linewidth=1,
                )
                handles[key] = draw_curve(
                    ax, curves[name][estimator][key], color=colour
                )
            frame(ax, LABELS[estimator])
            ax.label_outer()
    labels = [f"{word} = {key}" for key in handles]
    figure.legend(
        handles.values(),
        labels,
        loc="outside upper center",
        ncols=5,
        frameon=False,
    )
    return figure


def measured(p: Parameters, samples: int) -> str:
    return measured_by(p, {"n_real": samples, "n_fake": samples})

# %% tags=["own-run"]
plan, curves = estimate(experiment)
arrays = {
    f"{name}/{estimator}": np.float32(list(by_key.values()))[..., ::4]
    for name, own in curves.items()
    for estimator, by_key in own.items()
}
experiment.save_arrays("curves", **arrays)
keys = list(plan["modes"])
figure = draw(
    "modes",
    [keys[: len(keys) // 2 + 1], keys[len(keys) // 2 :]],
    "q",
    plan,
    curves,
)
alt = (
    "Precision-recall curves of each estimator, over nested dotted rectangles."
)
experiment.show(
    "modes",
    figure,
    f"{MODES} {measured(experiment.parameters, plan['modes'][1].real.sum())}",
    alt,
)

# %% [markdown]
# ## Move q
#
# Below five, $Y$ lacks classes and recall falls. Above five, it has extra classes and precision
# falls.

# %% tags=["hide-input"]
def recorded_modes(pool: Pool) -> tuple[dict, dict]:
    """What `estimate` gave for a record's first experiment."""
    keys = pool.records[0].results.metrics["modes"]["keys"]
    arrays, classes = np.load(pool.records[0].path / "curves.npz"), np.arange(len(keys))
    plan = {q: Pair(classes <= len(keys) // 2, classes < q) for q in keys}
    curves = {
        estimator: {
            q: [PRCurve(*curve) for curve in seeds]
            for q, seeds in zip(keys, arrays[f"modes/{estimator}"], strict=True)
        }
        for estimator in LABELS
        if f"modes/{estimator}" in arrays
    }
    return {"modes": plan}, {"modes": curves}


if page.audience() == "book":
    largest = experiment.recorded()[0]
    (plan, curves), source = recorded_modes(largest), pool_origin(largest)
else:
    (plan, curves), source = estimate(experiment), experiment.origin
sliders(
    lambda q, plan=plan, curves=curves: draw(
        "modes", [[q]], "q", plan, curves
    ),
    {"q": list(plan["modes"])},
    {"q": 2},
    f"One choice of Y against its ideal. {source}",
    alt="Each estimator's curve and the ideal rectangle, for the chosen number of classes.",
)

# %% [markdown]
# ## Sets that overlap
#
# In the poster's ImageNet experiment, $X$ and $Y$ have 80 classes each and share some of them. The
# ideal curve is a square whose side is the shared fraction.

# %% tags=["hide-input"]
OVERLAP = "X and Y have equally many classes, and share some. Dotted lines are the ideal squares, and a band spans the seeds."

# %% tags=["own-run"]
plan, curves = estimate(experiment)
if "overlap" in plan:  # the authors' sets are those of the first experiment
    figure = draw("overlap", [list(plan["overlap"])], "shared", plan, curves)
    alt = "Precision-recall curves of each estimator, over nested dotted squares."
    count = next(iter(plan["overlap"].values())).real.sum()
    experiment.show(
        "overlap",
        figure,
        f"{OVERLAP} {measured(experiment.parameters, count)}",
        alt,
    )

# %% [markdown]
# ## How it is judged
#
# *Largest error* is the worst error of any curve, either on the diagonal ($\lambda = 1$) or in
# $F_8$ and $F_{1/8}$, which summarise recall and precision. *Mean gap* is the average distance from
# a curve to its ideal. The claims need the poster's data sets, with at least 4,000 images on each
# side.

# %% tags=["study"]
TOLERANCE = 0.1


def scores(found: dict, name: str, estimator: str) -> dict:
    if (
        f"{name}/{estimator}" not in found
        or not found[name]["as_in_poster"]
        or found[name]["samples"] < ENOUGH_SAMPLES
    ):
        raise NotRun
    return found[f"{name}/{estimator}"]


def ideal(found: dict, name: str, estimator: str) -> Outcome:
    errors = scores(found, name, estimator)["largest_error"]
    return np.less_equal(
        errors, TOLERANCE
    ), f"largest error {span(errors, '.3f')}"


def beats_kmeans(found: dict, name: str, estimator: str) -> Outcome:
    own, rival = (
        scores(found, name, which)["mean_gap"]
        for which in (estimator, "kmeans")
    )
    return np.less(
        own, rival
    ), f"{span(own, '.3f')} against {span(rival, '.3f')}"


def told_apart(found: dict) -> Outcome:
    own = scores(found, "modes", "classifier")
    middle = len(own["f8"]) // 2
    rises = np.diff(own["f8"][: middle + 1], axis=0).min(axis=0)
    falls = -np.diff(own["f1_8"][middle:], axis=0).max(axis=0)
    return np.minimum(
        rises, falls
    ) > 0, f"least steps {span(rises, '.3f')} and {span(falls, '.3f')}"


CLAIMS = []
for name, shapes, source in (
    ("modes", "rectangles", "CIFAR modes"),
    ("overlap", "squares", "ImageNet modes"),
):
    for estimator in ("linear", "classifier"):
        claim = partial(
            Claim,
            source=source if estimator == "linear" else "Our estimator",
            ours=(name, estimator) != ("modes", "linear"),
            trained=False,
        )
        which, title = (
            {"name": name, "estimator": estimator},
            LABELS[estimator],
        )
        CLAIMS += [
            claim(
                f"{name}-{estimator}-ideal",
                f"The {title} recovers the ideal {shapes}",
                f"every curve is within {TOLERANCE} of its ideal at lambda = 1, in F_8 and F_1/8",
                test=partial(ideal, **which),
            ),
            claim(
                f"{name}-{estimator}-beats-kmeans",
                f"The {title} comes closer to the {shapes} than k-means does",
                "a smaller mean gap to the ideal, over all curves and angles",
                test=partial(beats_kmeans, **which),
            ),
        ]
statement, threshold = (
    "Dropping a class lowers recall, and adding one lowers precision",
    "F_8 falls with every class dropped, and F_1/8 with every class added",
)
CLAIMS += [
    Claim(
        "modes-told-apart",
        statement,
        threshold,
        "CIFAR modes",
        told_apart,
        ours=True,
        trained=False,
    )
]

# %% tags=["hide-input"]
def metrics(plan: dict, curves: dict) -> dict:
    """Under names such as ``modes/kmeans``, arrays by seed, or by pair and then seed."""
    found = {}
    for name, own in plan.items():
        found[name] = {
            "keys": list(own),
            "samples": int(next(iter(own.values())).real.sum()),
        }
        for estimator, by_key in curves[name].items():
            rows = [
                [(curve, own[key].ideal) for curve in by_key[key]]
                for key in own
            ]
            errors = [
                [list(curve_errors(*both).values()) for both in row]
                for row in rows
            ]
            gaps = [
                [np.hypot(*np.subtract(*both)).mean() for both in row]
                for row in rows
            ]
            found[f"{name}/{estimator}"] = {
                "largest_error": np.abs(errors).max(axis=(0, 2)).tolist(),
                "mean_gap": np.mean(gaps, axis=0).tolist(),
                "f8": [[curve.f8 for curve, _ in row] for row in rows],
                "f1_8": [[curve.f1_8 for curve, _ in row] for row in rows],
            }
    return found


def rows(found: dict) -> list[dict[str, str]]:
    return [
        {"experiment": name, "estimator": label}
        | {
            key: span(found[f"{name}/{estimator}"][key], ".3f")
            for key in ("largest_error", "mean_gap")
        }
        for name in ("modes", "overlap")
        for estimator, label in LABELS.items()
        if f"{name}/{estimator}" in found
    ]

# %% tags=["own-run"]
found = metrics(*estimate(experiment))
images = experiment.images
cifar = images.classes == tuple(CLASSES.split())
found["modes"]["as_in_poster"] = cifar or not authors_files(images.source).empty
if "overlap" in found:
    found["overlap"]["as_in_poster"] = max(found["overlap"]["keys"]) == IMAGENET_CLASSES
page.table(rows(found), experiment.origin)
experiment.finish(found, CLAIMS)

# %% [markdown]
# ## Recorded runs
#
# Part of the error comes from the features, in which the classes overlap. On CIFAR-10, even the
# curve given the labels exceeds our tolerance, with about half of the linear ensemble's error.
#
# In place of ImageNet we use Tiny ImageNet, which has 200 classes at 64 pixels. Its curves are in
# the right order but far from their squares, even given the labels.
#
# We use DINOv2 features. `ctlib reproduce pr_modes --preset paper` uses the poster's Inception
# features.

# %% tags=["hide-input"]
for pool in experiment.recorded():
    found = pool.records[0].results.metrics
    figures = {"modes": MODES, "overlap": OVERLAP}
    ran = [name for name in figures if name in found]
    shown = tuple([name for name in ran if found[name]["as_in_poster"]] or ran)
    show_pool(
        pool,
        [claim for claim in CLAIMS if claim.id.startswith(shown)],
        {name: figures[name] for name in shown},
        [row for row in rows(found) if row["experiment"] in shown],
        measured(pool.parameters, found[shown[0]]["samples"]),
        lead="modes",
    )
