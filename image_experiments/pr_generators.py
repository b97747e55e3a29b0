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
# # Curves of generators
#
# What does a [precision-recall curve](../book/precision_recall.py) show that a single score, the
# Frechet distance, does not? Following {cite:t}`simon2019`, we draw the curves of several
# generators. High precision means that samples look real, and high recall means that they cover the
# data.

# %% tags=["parameters", "hide-input"]
from typing import Optional

from ctlib.study import FROM_PRESET

preset: str = "quick"  # smoke, quick, cpu, gpu or paper
dataset: str = FROM_PRESET  # real digits (mnist5k, mnist or an IDX folder); with generators, any images
generators: Optional[str] = None  # your own samples: paths separated by commas; nothing is then trained
rho: Optional[float] = None  # train only this weight of the forward cost; unset, a sweep from 0 to 1
batch_size: int = FROM_PRESET  # samples on each side of a mini-batch, 2 to 1024
steps: int = FROM_PRESET  # training steps in each run
samples: int = FROM_PRESET  # how many samples to measure on
extractor: str = FROM_PRESET  # the features to measure on: inception, dinov2, resnet18, digits or pixels

# Less often needed:
seed: int = 0  # the first random seed
repeats: int = FROM_PRESET  # how many seeds to run, counting up from seed
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
output_dir: Optional[str] = None  # folder for figures and results.json; by default a new one in runs/
# Any other setting of a run, such as slope, may be added here or given with -p.

# %% tags=["hide-input"]
from matplotlib.figure import Figure
from numpy import load

from ctlib.display import page, plots
from ctlib.display.curves import draw_curve, draw_curves, frame, ramp
from ctlib.metrics.curves import PRCurve
from ctlib.metrics.scores import FeatureSet, compare
from ctlib.runs.recorded import recorded, results_root
from ctlib.runs.results import ResultsFolder
from ctlib.study.experiment import Experiment
from ctlib.study.image_figures import sample_grids
from ctlib.study.measuring import (
    curves_by_method,
    measured_by,
    open_extractor,
    stored_curve,
)
from ctlib.study.showing import (
    NO_RECORD,
    captioned,
    pool_origin,
    show_commands,
    show_methods,
    show_pool,
    show_verdicts,
)
from ctlib.study.tables import means, spans

GIVEN = "Each generator's curve, with its Frechet distance. A band spans the classifier's seeds."
SAMPLES = "Samples of each generator, with none picked out."
ALT = "A precision-recall curve for each generator."


def given_curves(scores: dict, curves: dict) -> Figure:
    figure, (ax,) = plots.panels(1, height=3.4)
    names = [f"{name} ({one['frechet_distance']:.4g})" for name, one in scores.items()]
    draw_curves(ax, dict(zip(names, curves.values(), strict=True)))
    return figure


def show_curves(record: ResultsFolder) -> None:
    with load(record.path / "curves.npz") as arrays:
        curves = {key: [PRCurve(*curve) for curve in arrays[key]] for key in arrays}
    page.show(given_curves(record.results.metrics, curves), captioned(GIVEN, record.results), ALT)


opening = [r for r in recorded("pr_generators", results_root()) if r.path.name == "one-distance"]
if opening:
    show_curves(opening[0])
else:
    page.say(NO_RECORD)

# %% [markdown]
# **Two sets at about the same distance from CIFAR-10 fail in different ways.** Real images of only
# three classes have high precision and low recall. A diffusion model {cite:p}`ho2020` with only ten
# sampling steps is low on both.
#
# ## A sweep of rho
#
# CT's forward cost should raise recall, and its backward cost should raise precision. So we vary
# $\rho$, the weight of the forward cost, on [eight Gaussians](../toy_experiments/fit_2d.ipynb) and
# on [digits](mnist.ipynb).

# %% tags=["study"]
from functools import partial

import numpy as np
from pandas import DataFrame, concat

from ctlib.study import (
    PAPER_STEPS,
    SETTINGS,
    Claim,
    Dataset,
    Images,
    NotRun,
    Outcome,
    Parameters,
    RunSpec,
    Study,
    between,
    flat_scores,
    image_metrics,
    natural_shape,
    open_source,
    recipe,
    side_by_side,
    span,
)

RHOS, TOY = (0, 0.25, 0.5, 0.75, 1), "8gaussians"
# On the toy, and on digits.
STEPS = {
    "smoke": (10, 2),
    "quick": (1200, 200),
    "cpu": (3000, 1400),
    "gpu": (4000, 100_000),
    "paper": (100_000, PAPER_STEPS),
}


def plan(p: Parameters) -> list[RunSpec]:
    if p.generators:
        return []
    toy_steps, steps = (p.steps or usual for usual in STEPS[p.preset])
    fields = recipe("ct", TOY, toy_steps, p.preset == "paper") | p.settings
    toy = RunSpec(fields, dataset=TOY, steps=toy_steps, precision="float32")
    fields = SETTINGS["digits"]["published"]
    if p.preset not in (
        "gpu",
        "paper",
    ):  # a longer run's navigator learns more slowly, so that it ends no sharper
        short = SETTINGS["digits"]["short"]
        fields = short | {
            "decay_steps": steps,
            "navigator_rate": short["navigator_rate"] * min(short["steps"] / steps, 1),
        }
    watched = {"log_every": min(5 * max(steps // 250, 1), 500), "snapshot_size": 16}
    digits = RunSpec(fields | watched | p.settings, steps=steps)
    rhos = RHOS[::2] if p.preset in ("smoke", "quick") else RHOS
    return [
        spec.but(rho=rho, label=f"rho = {rho:g}")
        for spec in (toy, digits)
        for rho in (rhos if p.rho is None else [p.rho])
    ]


def measure(samples: np.ndarray, data: Dataset, p: Parameters) -> dict[str, float]:
    if data.mixture:  # fresh points, since the training set has too few
        return flat_scores(data.mixture.sample(len(samples), seed=1), samples)
    return image_metrics(samples, data, p)


def real_images(p: Parameters) -> Images:
    """The data, at the size of the smallest of your generators."""
    name, source = open_source(p.dataset)
    sides, channels = zip(
        *map(
            natural_shape,
            [source, *(open_source(path)[1] for path in p.sources)],
        ),
        strict=True,
    )
    return Images(name, source, min(*sides, 299), max(channels))


REAL = {
    "dataset": "mnist",
    "extractor": "digits",
    "samples": 10_000,
    "repeats": 3,
}
study = Study(
    "image_experiments/pr_generators",
    presets={
        "all": {
            "dataset": "mnist5k",
            "extractor": "pixels",
            "precision": "float32",
        },
        "smoke": {"resolution": 8, "samples": 50},
        "quick": {"resolution": 4, "samples": 1000},
        "cpu": REAL | {"samples": 5000},
        "gpu": REAL,
        "paper": REAL,
    },
    plan=plan,
    measure=measure,
    images=real_images,
    accepts={"batch_size": between(2, 1024)},
    choosing=["rho"],
    reproduces={"Generated images": "Curves of three generators"},
    minutes={"quick": 0.7, "cpu": 16},
    kept=lambda spec: 16 if spec.on_images else 600,
)

# %% tags=["hide-input"]
experiment = Experiment(study, globals())
show_methods(study)
CURVES = "Left: curves of CT generators by rho, with a band over the seeds. Right: their two summaries, and the nearest-neighbour scores."

# %% [markdown] tags=["own-run"]
# The default preset, `quick`, is too short to judge by.

# %% tags=["own-run"]
experiment.train()

# %% tags=["own-run"]
SUMMARIES = {
    "f8": "$F_8$ (recall)",
    "f1_8": "$F_{1/8}$ (precision)",
    "knn_recall": "k-NN recall",
    "knn_precision": "k-NN precision",
}
if len(runs := experiment.runs):
    figure, axes = plots.grid(2, 2, 6.6, width_ratios=[4, 5])
    for (name, own), (left, right) in zip(runs.groupby("dataset", sort=False), axes, strict=True):
        for index, (title, curves) in enumerate(curves_by_method(own).items()):
            draw_curve(left, curves, color=ramp(index, own.rho.nunique()), label=title)
        frame(left, "eight Gaussians" if name == TOY else "digits")
        scores = own.rename(columns=SUMMARIES).melt(
            "rho", list(SUMMARIES.values()), "summary", "score"
        )
        plots.over_seeds(right, scores, "rho", "score", by="summary")
        right.set(xlabel=r"$\rho$", xticks=own.rho.unique(), ylim=(-0.03, 1.03))
    plots.legend_above(figure, *axes[0])
    alt = "Precision-recall curves for each rho, beside the recall and precision summaries against rho."
    experiment.show(
        "curves",
        figure,
        f"{CURVES} Digits: {measured_by(experiment.parameters, runs.metrics.iloc[-1])}",
        alt,
    )

# %% [markdown]
# ## Move rho
#
# Missing modes move a curve to the left. Unrealistic samples move it down.


# %% tags=["hide-input"]
def draw(runs: DataFrame, rho: float) -> Figure:
    figure, (points, images, curves) = plots.panels(3, height=2.9)
    toy, digits = runs[runs.rho == rho].itertuples()
    plots.scatter(points, toy.data, toy.samples)
    plots.image_grid(images, digits.samples[:16], 4)
    for index, (run, title) in enumerate(((toy, "eight Gaussians"), (digits, "digits"))):
        colour = plots.method_style(index)["color"]
        draw_curve(
            curves,
            [stored_curve(run.metrics)],
            color=colour,
            linestyle="-" * (index + 1),
            label=title,
        )
    frame(curves)
    plots.legend_above(figure, points, curves)
    return figure


if experiment.plan:
    experiment.explore(
        "rho",
        RHOS,
        0.5,
        draw,
        caption="Each position is two training runs.",
        alt="Generated points, generated digits and their two curves, for the chosen rho.",
    )

# %% [markdown]
# ## How it is judged
#
# The poster finds that curves and FID rank generators in the same order, and we test that. The
# claims about $\rho$ are ours. $F_8$ and $F_{1/8}$ summarise a curve's recall and precision. The
# *k-NN* scores estimate the same two things from nearest neighbours.

# %% tags=["study"]
MARGIN = 0.1


def ranks(generators: DataFrame) -> Outcome:
    """Of each seed's generators, it takes the best, the middle and the worst by distance."""
    seeds = [
        own.sort_values("frechet_distance")
        for _, own in generators.groupby(level=0)
        if len(own) >= 3
    ]
    if not seeds:
        raise NotRun
    three = [own.iloc[[0, len(own) // 2, -1]] for own in seeds]
    distance = np.array([own.frechet_distance for own in three])
    precision = np.array([own.precision_at_1 for own in three])
    evidence = "; ".join(
        f"distance {span(d)}, precision {span(p, '.3f')}"
        for d, p in zip(distance.T, precision.T, strict=True)
    )
    return (np.diff(precision) < 0).all(axis=1), evidence


def sweep_ranks(runs: DataFrame) -> Outcome:
    middle = runs.curve_precision.map(lambda curve: curve[len(curve) // 2])
    return ranks(runs.assign(precision_at_1=middle)[runs.dataset != TOY])


def given_ranks(scores: dict) -> Outcome:
    """A seed here is the classifier's."""
    given = [one for one in scores.values() if "precision_at_1" in one]
    if not given:
        raise NotRun
    columns = ("frechet_distance", "precision_at_1")
    return ranks(concat(DataFrame({key: one[key] for key in columns}) for one in given))


def gains(runs: DataFrame, metric: str, better: int, on_toy: bool) -> Outcome:
    found = side_by_side(
        runs[(runs.dataset == TOY) == on_toy],
        metric,
        "rho",
        [better, 1 - better],
    )
    high, low = found[better], found[1 - better]
    return (
        high - low >= MARGIN,
        f"{span(high, '.2f')} against {span(low, '.2f')}",
    )


CLAIMS = [
    Claim(
        name,
        f"Of three {kind}, those of lower Frechet distance have the higher curves",
        "the best, middle and worst by that distance have falling precision at lambda = 1",
        "Generated images",
        test,
        ours=True,
        trained=test is sweep_ranks,
    )
    for name, kind, test in (
        ("given-curves-follow-distance", "given generators", given_ranks),
        ("curves-follow-distance", "generators of digits", sweep_ranks),
    )
]
for name in ("eight Gaussians", "digits"):
    for gain, metric, symbol, better in (
        ("recall", "f8", "F_8", 1),
        ("precision", "f1_8", "F_1/8", 0),
    ):
        statement = f"On {name}, rho = {better} gives more {gain} than rho = {1 - better}"
        test = partial(gains, metric=metric, better=better, on_toy=name != "digits")
        CLAIMS += [
            Claim(
                f"rho-{gain}-{name.split()[-1].lower()}",
                statement,
                f"{symbol} is higher by {MARGIN} or more",
                "rho and the curves",
                test,
                ours=True,
            )
        ]

# %% tags=["hide-input"]
METRICS = dict.fromkeys(["f8", "f1_8", "knn_recall", "knn_precision"], ".2f") | {
    "frechet_distance": ".3g"
}

# %% tags=["own-run"]
if len(runs := experiment.runs):
    page.table(spans(runs, METRICS, by=["dataset"]), experiment.origin)
    experiment.finish(means(runs, by=["dataset"]), CLAIMS)

# %% [markdown]
# ## The recorded sweep
#
# **Recall needs the forward cost, but a lower $\rho$ does not raise precision.** At $\rho = 0$ both
# generators collapse. The toy samples then all lie on a mode, so their k-NN precision is high, but
# they are nearly a single point, so $F_{1/8}$ is low. From $\rho = 0.5$ up, the settings differ no
# more than the seeds do.

# %% tags=["hide-input"]
pools = experiment.recorded()
for pool in (pool for pool in pools if len(pool.runs)):
    note = f"Digits: {measured_by(pool.parameters, pool.runs.metrics.iloc[-1])}"
    show_pool(pool, CLAIMS, {"curves": f"{CURVES} {note}"})

# %% [markdown]
# ## Generators of CIFAR-10
#
# We do not have the poster's three GANs, so we compare these instead:
#
# - **The diffusion model and ours.** More DDIM sampling steps {cite:p}`song2020` improve both the
#   curve and the distance. Our [perceptual CT](debiased_images.ipynb), trained for five minutes on
#   one core, comes last, although k-NN precision ranks it first.
# - **The two sets of the opening figure.** We chose the three classes (aeroplanes, cars and birds)
#   to match the diffusion model's distance.
# - **Stable Diffusion**, from the test split of CIFAKE {cite:p}`bird2024`, whose real and generated
#   images are JPEGs. Uncompressed CIFAR-10 is nearly as far from those real images as Stable
#   Diffusion is. So **never compare distances across file formats.**


# %% tags=["hide-input"]
def given_table(scores: dict, p: Parameters, origin: str) -> None:
    rows = [
        {"generator": name, "frechet_distance": format(one["frechet_distance"], ".4g")}
        | {key: f"{one['curve'][key]:.2f}" for key in ("f8", "f1_8")}
        | {f"knn_{key}": f"{one['knn'][key]:.2f}" for key in ("recall", "precision")}
        | {"samples": one["n_fake"]}
        for name, one in scores.items()
    ]
    page.table(rows, f"{measured_by(p, next(iter(scores.values())))} {origin}")


compared = [pool for pool in pools if pool.runs.empty]
for pool in compared:
    record, origin = pool.records[0], pool_origin(pool)
    if record.path not in [one.path for one in opening]:
        show_curves(record)
    if file := record.picture("samples"):
        page.show(file.read_bytes(), f"{SAMPLES} {origin}", SAMPLES)
    given_table(record.results.metrics, pool.parameters, origin)
    show_verdicts([found for found in pool.findings(CLAIMS) if found.evidence], origin, False)

# %% [markdown]
# These commands generate the samples of the first comparison:
#
# ```bash
# pip install diffusers
# python examples/ddpm_samples.py 5 10 --bfloat16
# ctlib train cifar10 --out run --steps 1250 -p sinkhorn_steps 0 -p precision float32
# ctlib sample run --out perceptual-ct --count 2000
# ```

# %% tags=["hide-input", "hide-output"]
show_commands(*compared)

# %% [markdown]
# ## Your own generators
#
# ```bash
# papermill image_experiments/pr_generators.ipynb out.ipynb -p dataset cifar10 \
#     -p generators first/,second.npz,third.zip -p extractor dinov2 -p samples 10000 -p repeats 5
# ```
#
# Each generator is [a folder or file of images](../book/training_images.md#reading-images).
# [`ctlib evaluate`](../book/evaluating.md) draws the same curves without a notebook.


# %% tags=["hide-input"]
def compare_generators(real: Images, p: Parameters) -> tuple[dict, dict, dict]:
    """Each generator's scores, its curves, and some of its images."""
    extract = open_extractor(p)

    def shuffled(images: Images) -> np.ndarray:
        return np.random.default_rng(0).permutation(len(images))[: p.samples]

    def embedded(images: Images) -> FeatureSet:
        return FeatureSet(images.name, extract(images, np.sort(shuffled(images))))

    data, scores, curves, shown = embedded(real), {}, {}, {}
    for number, path in enumerate(p.sources, 1):
        images = Images(*open_source(path), real.size, real.channels)
        name = f"{number}: {images.name}"
        found, drawn = compare(data, embedded(images), repeats=p.repeats, seed=p.seed)
        middles = [float(one.precision[len(one.precision) // 2]) for one in drawn]
        scores[name] = found | {"precision_at_1": middles}
        curves[str(number)], shown[name] = drawn, images.read(shuffled(images)[:16])
    return scores, curves, shown


if (p := experiment.parameters).generators:
    scores, curves, shown = compare_generators(experiment.images, p)
    experiment.save_arrays("curves", **curves)
    experiment.show("curves", given_curves(scores, curves), GIVEN, ALT)
    experiment.show("samples", sample_grids(shown, rows=2), SAMPLES, "Titled grids of images.")
    given_table(scores, p, experiment.origin)
    experiment.finish(scores, CLAIMS[:1])
