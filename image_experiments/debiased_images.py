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
# # CT that draws pictures
#
# In our short runs on [photographs](natural_images.ipynb), the paper's conditional transport (CT) lost to a GAN. Does our
# [debiased CT](../toy_experiments/debiased.ipynb) do better, if it compares images in the features of a pretrained network?
# This experiment is our own.

# %% tags=["parameters", "hide-input"]
from typing import Optional

from ctlib.study import FROM_PRESET

preset: str = "quick"  # smoke, quick, cpu, gpu or paper
dataset: str = FROM_PRESET  # a path to images, or photos (embedded) or cifar10 (downloaded)
methods: str = FROM_PRESET  # which to train, separated by commas: dcgan,dcgan_64,feature_gan,flow,perceptual_ct,fixed_ct,gan_debiased_ct,adversarial_ct,balance,labels,labels_flow,labels_long
rho: float = 0.5  # weight of the forward cost, from 0 (seek modes) to 1 (cover them)
batch_size: int = FROM_PRESET  # images on each side of a mini-batch, 4 to 4096
steps: int = FROM_PRESET  # training steps in each run; at cpu, what each method does in about three minutes
size: int = FROM_PRESET  # 32, 64, 128 or 256 pixels
pretrained: bool = FROM_PRESET  # download the encoder's weights; smoke and quick leave it untrained

# Less often needed:
seed: int = 0  # the first random seed
repeats: int = FROM_PRESET  # how many seeds to run, counting up from seed
device: str = "auto"  # auto, cpu, cuda, cuda:N or mps
output_dir: Optional[str] = None  # folder for figures and results.json; by default a new one in runs/
# Any other setting of a run, such as slope, may be added here or given with -p.

# %% tags=["hide-input"]
import json
from collections import defaultdict

from matplotlib.figure import Figure
from pandas import DataFrame

import ctlib
from ctlib.display import page, plots
from ctlib.display.sliders import sliders
from ctlib.models.pretrained import ResNet18
from ctlib.runs.recorded import results_root
from ctlib.study import image_figures
from ctlib.study.experiment import Experiment
from ctlib.study.measuring import measured_by
from ctlib.study.showing import (
    Drawing,
    draw_lead,
    runs_origin,
    show_lead,
    show_methods,
    show_pool,
)
from ctlib.study.tables import first_seed, means, samples_by_method, spans, with_samples

SAMPLES = image_figures.FIGURES["samples"]


def compared(runs: DataFrame) -> DataFrame:
    return runs[~runs.method.str.startswith("rho")]


def draw_samples(runs: DataFrame) -> Figure:
    return image_figures.sample_rows(samples_by_method(runs))


def on_faces(runs: DataFrame) -> DataFrame:
    return runs[runs.dataset.str.startswith("celeba")]


LEAD = "method in ['DCGAN', 'feature GAN', 'perceptual CT'] and seed == 0"
draw_lead(
    "debiased_images",
    Drawing(draw_samples, lambda runs: on_faces(runs).query(LEAD), SAMPLES),
)

# %% [markdown]
# **It does.** After about three minutes on one core, *perceptual CT* [scores better](#recorded-runs) than a DCGAN, a flow-matching model, and a GAN
# that reads the same pretrained network. That GAN also tends to beat the DCGAN, so part of the gain is the network's.
# To the eye the gap is smaller than in the scores, and every method still draws some broken faces.
#
# ## The method
#
# `ctlib.PerceptualCT` passes both batches through an *encoder*, a ResNet-18 that was trained on ImageNet and is frozen.
# It then compares the images in several ways, which we call *views*:
#
# | View | What it captures |
# |---|---|
# | Three feature maps, each averaged down to 4 by 4 positions | What is where. Each position is compared on its own. |
# | Each map's mean and standard deviation | Texture and colour, wherever they are |
# | The image at 8 by 8 pixels | The layout |
# | Each 2 by 2 block of pixels, with its mean subtracted | Checkerboard patterns, which the encoder hardly sees |
#
# *Fixed CT* is the mean of `debiased_ct_loss` over these views, and has nothing to train. *Perceptual CT* adds a small
# discriminator, or *head*, on each view, and the generator also minimises CT between the heads' hidden features.
# It never sees their outputs. [CT in your own loop](../book/own_loop.py#photographs) has the lines to copy.
#
# ## The rivals
#
# | In `methods` | Shown as | The generator is trained by |
# |---|---|---|
# | `dcgan`, `dcgan_64` | DCGAN | A discriminator that starts untrained, on batches of 16 or 64 |
# | `feature_gan` | feature GAN | The outputs of heads like ours, on the same frozen views |
# | `gan_debiased_ct` | GAN + debiased CT | DCGAN's discriminator, plus debiased CT in its features |
# | `flow` | flow matching | Predicting the direction from noise to an image. It needs `pip install torchcfm`, for its U-Net. |
# | `adversarial_ct` | CT | The paper's loss |
#
# All but flow matching train the same generator, which draws a sample in one pass. Flow matching takes 20 passes.
# At the `cpu` preset, each method gets about the same CPU time.

# %% tags=["study"]
import re
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from pandas import DataFrame

from ctlib.study import (
    ACCEPTS,
    IMAGE_METHODS,
    Backbone,
    Batch,
    Claim,
    Dataset,
    Generator,
    Method,
    Objective,
    Outcome,
    Parameters,
    RunSpec,
    Study,
    autocast,
    has_bfloat16,
    image_metrics,
    image_run,
    missing_extra,
    nearest_ratio,
    photo_presets,
    plain_name,
    rows,
    side_by_side,
    span,
)


class Flow(Generator):
    """Carries noise to an image, in Euler steps along the velocity that a U-Net predicts."""

    euler_steps = 20

    def __init__(self, backbone: Backbone) -> None:
        try:
            from torchcfm.models.unet import UNetModel
        except ImportError:
            raise missing_extra("flow matching", "torchcfm") from None
        unet = UNetModel(
            backbone.shape,
            num_channels=32,
            num_res_blocks=1,
            channel_mult=[1] * (backbone.shape[-1].bit_length() - 3),  # to 8 pixels
            attention_resolutions="1",  # in the middle block alone
            use_scale_shift_norm=True,  # or so narrow a net would ignore time and class
            class_cond=backbone.classes > 0,
            num_classes=backbone.classes,
        )
        super().__init__(backbone.dim, unet)
        self.shape = backbone.shape

    def forward(
        self, noise: torch.Tensor, labels: torch.Tensor | None = None
    ) -> torch.Tensor:
        x, device = noise.view(-1, *self.shape), noise.device
        with autocast(device, "bfloat16" if has_bfloat16(device) else "float32"):
            for step in range(self.euler_steps):
                time = x.new_full([len(x)], step / self.euler_steps)
                x = x + self[0](time, x, labels) / self.euler_steps
        return x.clamp(-1, 1)


class FlowMatching(Objective):
    """On the line from noise to an image, the U-Net predicts the line's direction."""

    takes_classes = True

    def features(self, batch: Batch) -> tuple[torch.Tensor, ...]:
        noise = batch.noise.view_as(batch.real)
        time = rows.draw(torch.rand, [len(noise)], noise.device)
        between = noise.lerp(batch.real, time[:, None, None, None])
        return self.generator[0](time, between, batch.labels), batch.real - noise

    def loss(self, predicted: torch.Tensor, direction: torch.Tensor) -> torch.Tensor:
        return (predicted - direction).square().mean()


FLOW = Method(
    "flow matching",
    FlowMatching,
    {"learning_rate": 6e-3, "beta1": 0.9, "beta2": 0.95, "batch_size": 8},
)
COMPARED = ["dcgan", "feature_gan", "perceptual_ct", "fixed_ct", "gan_debiased_ct"]
RHOS = (0, 0.25, 0.5, 0.75, 1)
EQUAL_TIME = {  # steps, by the images' size
    "dcgan": {32: 9300, 64: 3750},
    "feature_gan": {32: 1500, 64: 1300},
    "perceptual_ct": {32: 1250, 64: 1250},
    "fixed_ct": {32: 1650, 64: 1450},
    "gan_debiased_ct": {32: 2500, 64: 750},
    "dcgan_64": {32: 2700, 64: 850},
    "adversarial_ct": {32: 2600, 64: 1100},
    "flow": {32: 3700, 64: 1200},
}
LABELLED, LONG_STEPS = ["dcgan_64", "feature_gan", "perceptual_ct"], 8000
LONG = "perceptual CT with labels, longer"
DCGAN = IMAGE_METHODS["dcgan"]
DCGANS = {  # the best that we found on faces, and on CIFAR-10
    "dcgan": replace(
        DCGAN, short=DCGAN.short | {"batch_size": 16, "learning_rate": 5e-4}
    ),
    "dcgan_64": replace(DCGAN, label="DCGAN, batch 64"),
}


def plan(p: Parameters) -> list[RunSpec]:
    def run(name: str, share: float = 1, **own: object) -> RunSpec:
        steps = p.steps or EQUAL_TIME[name][min(p.size, 64)]
        steps = max(int(steps * share), 1)
        if name == "flow":
            return image_run(p, FLOW, steps=steps, decay_steps=steps, generator=Flow)
        return image_run(p, DCGANS.get(name, name), steps=steps, **own)

    specs = []
    for name in p.chosen(COMPARED):
        if name == "balance":
            specs += [
                run("perceptual_ct", 1 / 4, rho=rho, label=f"rho = {rho:g}")
                for rho in RHOS
            ]
        elif name == "labels":
            specs += [with_labels(run(each)) for each in LABELLED]
        elif name == "labels_flow":
            specs.append(with_labels(run("flow")))
        elif name == "labels_long":
            steps = p.steps or LONG_STEPS
            own = {"steps": steps, "decay_steps": steps, "flip": True}
            specs.append(with_labels(run("perceptual_ct")).but(**own, label=LONG))
        else:
            specs.append(watched(run(name), p))
    return specs


def with_labels(spec: RunSpec) -> RunSpec:
    return spec.but(classes=True, label=f"{spec.label.partition(',')[0]} with labels")


def watched(spec: RunSpec, p: Parameters) -> RunSpec:
    """Both forms of CT keep samples on the way, to set their loss beside a score."""
    if spec.objective not in ("perceptual_ct", "fixed_ct"):
        return spec
    moments = {max(spec.steps // part, 1) for part in (30, 10, 3, 1)}
    size = min(p.samples // 4, 500)
    return spec.but(snapshot_steps=sorted(moments), snapshot_size=max(size, 24))


def measure(samples: np.ndarray, data: Dataset, p: Parameters) -> dict:
    final = len(samples) == p.samples  # a snapshot is spared the search
    ratio = nearest_ratio(samples[:100], data) if final else np.nan
    return image_metrics(samples, data, p) | {"nearest_ratio": ratio}


def usual_size(dataset: str) -> int:
    large = re.search("faces|celeba|lsun|bedroom", plain_name(dataset).lower())
    return 64 if large else 32


def usual_methods(dataset: str) -> str:
    labelled = plain_name(dataset).lower().startswith("cifar")
    return ",".join([*COMPARED, "dcgan_64", *["labels"] * labelled])


PRESETS = photo_presets(
    all={"size": usual_size, "pretrained": True},
    smoke={"methods": "dcgan,perceptual_ct"},
    quick={"methods": "dcgan,perceptual_ct", "steps": 40},
    cpu={"repeats": 3, "steps": None, "methods": usual_methods},
    gpu={"repeats": 3, "size": usual_size, "methods": usual_methods},
)
study = Study(
    "image_experiments/debiased_images",
    presets=PRESETS | {"paper": PRESETS["gpu"] | {"extractor": "inception"}},
    plan=plan,
    measure=measure,
    traced=True,
    methods=[*EQUAL_TIME, "balance", "labels", "labels_flow", "labels_long"],
    accepts=ACCEPTS,
    minutes={"quick": 0.6, "cpu": 110},
    kept=lambda spec: 12 if spec.label.startswith("rho") else 16,
)

# %% tags=["hide-input"]
experiment = Experiment(study, globals())
show_methods(study)

# %% tags=["own-run"]
experiment.train()

# %% [markdown]
# ## Asking for a class
#
# If the images have labels, one generator can learn all their classes, by adding a learned vector for the
# class to its noise. The loss is then the mean of two: the usual one between the whole batches, and the same within each class.
#
# `-p methods labels,labels_flow` trains CT and its rivals with labels. The GANs get a *projection discriminator*
# {cite:p}`miyato2018projection`, which has an extra output for each class. The picture is from `labels_long`, which trains CT
# for 8,000 steps, with mirrored images and a falling learning rate. Vehicles and horses are easy to name, but most birds, cats and dogs are not.
# On your own images, use [`ctlib train --classes`](../book/training_images.md#classes).

# %% tags=["hide-input"]
CLASSES = "The first samples of each class, from one generator. None was picked by eye."


def draw_classes(run: tuple) -> Figure:
    """A row for each of the first ten classes. The classes take turns among the samples."""
    names, turn = run.data.classes[:10], len(run.data.classes)
    figure, axes = plots.grid(len(names), 1, height=0.6 * len(names) + 0.1)
    for number, (ax, name) in enumerate(zip(axes.flat, names, strict=True)):
        own = run.samples[number::turn][:10]
        plots.image_grid(ax, own, len(own), "", ink=False)
        place = {"transform": ax.transAxes, "ha": "right", "va": "center"}
        ax.text(-0.01, 0.5, name, parse_math=False, **place)
    return figure


show_lead("debiased_images", "classes", CLASSES)

# %% [markdown]
# ## Which real images pull a sample?
#
# CT pulls each sample toward a few real images, and `PerceptualCT.plan` tells you which, averaged over the views.
# When you run this notebook, it draws five samples beside the real images that pull them most.

# %% tags=["hide-input"]
PLAN = (
    "On the left of each row is a sample of perceptual CT. Beside it are the five of 256 real "
    "images that pull it most, each under its share of the pull."
)


def draw_plan(run: tuple) -> Figure:
    real, fake = run.data.sample(256), run.samples[:5]
    loss = ctlib.PerceptualCT(encoder=ResNet18(run.spec.pretrained))
    shares = loss.plan(*(torch.tensor(x) / 127.5 - 1 for x in (real, fake)))
    most = shares.T.topk(min(5, len(real)))
    figure, axes = plots.grid(len(fake), 6, height=1.35 * len(fake))
    for ax in axes.flat:
        ax.set_axis_off()
    for row, sample, *pulls in zip(axes, fake, *most, strict=True):
        plots.image_grid(row[0], sample[None], 1, "sample", ink=False)
        for ax, share, index in zip(row[1:], *pulls, strict=False):
            image = real[int(index)][None]
            plots.image_grid(ax, image, 1, f"{share:.0%}", ink=False)
    return figure


# %% [markdown]
# ## A loss that can be watched
#
# A GAN's loss says which network is ahead, and not how good the pictures are. Fixed CT has no trained part,
# so it can be compared across steps. It falls with the *Frechet distance*, our score for samples, for which lower is better.

# %% tags=["hide-input"]
def draw_watching(runs: DataFrame) -> Figure:
    figure, (left, right) = plots.panels(2)
    for index, (method, group) in enumerate(runs.groupby("method", sort=False)):
        style = plots.method_style(index)
        for number, log in enumerate(group.history):
            loss = np.interp(log["trace/step"], log["step"], log["fixed_loss"])
            label = None if number else method
            left.plot(log["step"], log["fixed_loss"], color=style["color"])
            right.plot(loss, log["trace/frechet_distance"], label=label, **style)
    left.set(xlabel="step", ylabel="fixed loss", yscale="log")
    right.set(xlabel="fixed loss", ylabel="Frechet distance", xscale="log")
    plots.legend_above(figure, right)
    return figure


pools = sorted(experiment.recorded(), key=lambda pool: on_faces(pool.runs).empty)
if pools:
    runs = pools[0].runs.query("method in ['perceptual CT', 'fixed CT']")
    page.show(
        draw_watching(runs),
        "The fixed loss in each run, and against it the distance of 500 samples at four moments. "
        + runs_origin(pools[0].scale, runs),
        "The loss falls with the step, and the Frechet distance falls with the loss.",
    )

# %% [markdown]
# ## From seeking to covering
#
# A low $\rho$ should favour realistic samples (precision), and a high one varied samples (coverage).
# `-p methods balance` trains five values. **On CIFAR-10 we find no such trade**, on one seed.

# %% tags=["hide-input"]
def draw_balance(runs: DataFrame, rho: float) -> Figure:
    figure, (left, right) = plots.panels(2, width_ratios=[1.3, 1])
    samples = runs[runs.rho == rho].samples.iloc[0]
    plots.image_grid(left, samples[:12], 4, f"rho = {rho:g}", ink=False)
    for index, name in enumerate(("precision", "coverage", "recall")):
        style = plots.method_style(index)
        right.plot(runs.rho, runs[f"knn_{name}"], label=name, **style)
    right.axvline(rho, color="0.6", linestyle=":")
    right.set(xlabel="rho", ylabel="share", ylim=(-0.03, 1))
    plots.legend_above(figure, right)
    return figure


def slide_rho(runs: DataFrame, scale: str) -> None:
    if len(swept := first_seed(runs[runs.method.str.startswith("rho")])):
        sliders(
            partial(draw_balance, swept),
            {"rho": RHOS},
            {"rho": 0.5},
            f"Perceptual CT after a quarter of its steps. {runs_origin(scale, swept)}",
            alt="Samples at the chosen rho, beside precision, coverage and recall against rho.",
        )


for pool in pools:
    slide_rho(pool.runs, pool.scale)

# %% tags=["own-run"]
slide_rho(experiment.runs, experiment.parameters.preset)

# %% [markdown]
# ## How it is judged
#
# We score in the features of DINOv2, a network that no method trains with. Our aims were set before the runs: half the DCGAN's Frechet
# distance, and a tenth less than the feature GAN's and flow matching's. [*Recall* and *coverage*](../book/terms.md#definitions) measure variety.
# The [*nearest ratio*](../book/evaluating.md#is-it-a-copy) is about 1 for new images, and 0 for copies of the training set.
#
# The default preset, `quick`, trains for seconds with an untrained encoder, and is too short to judge by.

# %% tags=["study"]
def under(runs: DataFrame, ct: str, rival: str, factor: float) -> Outcome:
    """A rival with two recipes counts with the better in each seed."""
    runs = runs[runs.method != LONG]
    kinds = runs.method.str.replace(",.*", "", regex=True).rename("kind")
    best = runs.groupby(["seed", kinds]).frechet_distance.min().reset_index("kind")
    found = side_by_side(best, "frechet_distance", "kind", [ct, rival])
    ours, theirs = found[ct], found[rival]
    evidence = f"{span(ours, '.4g')} against {span(theirs, '.4g')}"
    return ours < factor * theirs, evidence


AIMS = [
    ("dcgan", "DCGAN", 0.5, " by half"),
    ("feature-gan", "feature GAN", 0.9, " by a tenth"),
    ("flow", "flow matching model", 0.9, " by a tenth"),
    ("hybrid", "GAN + debiased CT", 1, ""),
]
CLAIMS = [
    Claim(
        f"perceptual-beats-{name}{given.replace(' ', '-')}",
        f"Perceptual CT{given} beats the {rival}{given}{by}",
        f"a Frechet distance lower{by}",
        "Debiased CT",
        partial(
            under,
            ct=f"perceptual CT{given}",
            rival=rival.removesuffix(" model") + given,
            factor=factor,
        ),
        ours=True,
    )
    for given, aims in (("", AIMS), (" with labels", AIMS[:3]))
    for name, rival, factor, by in aims
]

# %% tags=["hide-input"]
METRICS = dict.fromkeys(
    ["knn_precision", "knn_recall", "knn_coverage", "nearest_ratio"], ".2f"
)
METRICS = {"frechet_distance": ".0f", **METRICS}

# %% tags=["own-run"]
first = first_seed(experiment.runs)
alt = "Rows of samples for each method."
experiment.show("samples", draw_samples(first), SAMPLES, alt)
for run in first.query("method == 'perceptual CT'").itertuples():
    alt = "Samples, each beside five real images."
    name = image_figures.with_real("plan", run.dataset)
    experiment.show(name, draw_plan(run), PLAN, alt)
for run in first[first.method == LONG].itertuples():
    experiment.show("classes", draw_classes(run), CLASSES, "A row of samples for each class.")
note = measured_by(experiment.parameters, first.metrics.iloc[0])
page.table(spans(experiment.runs, METRICS | {"seconds": ".0f"}), f"{note} {experiment.origin}")
experiment.finish(means(experiment.runs), CLAIMS)

# %% [markdown]
# ## Recorded runs
#
# Perceptual CT has the lowest distance on all three sets, in every seed, and labels lower it further.
# **It misses our aim of half the DCGAN's distance**, except on one seed with labels.
# It is a tenth under the feature GAN on faces and on CIFAR-10, but on bedrooms in only one seed of three, and there
# the two cover the data about equally. No method's samples are copies.
#
# Flow matching draws few recognisable objects in so short a time, and longer training could change the order. We tuned it
# only on CIFAR-10.
#
# Recall is near 0 for every method, because in DINOv2's features few real images lie among the samples. So judge variety by coverage.

# %% tags=["hide-input"]
def with_costs(runs: DataFrame, images: int) -> DataFrame:
    """The recorded runs shared their cores, so the costs come from a benchmark."""
    report = json.loads((results_root().parent / "benchmarks/equal_time.json").read_text())
    seconds, milliseconds = [], []
    for run in runs.itertuples():
        plain = run.method.partition(" with labels")[0]
        plain += ", batch 64" * (run.method == "DCGAN with labels")
        cost = report["sizes"].get(str(run.spec.size), {}).get(plain, defaultdict(lambda: np.nan))
        encoded = min(run.steps * run.batch_size, images * (1 + run.spec.flip))
        seconds.append(run.steps * cost["step"] + encoded * cost["encoding"])
        milliseconds.append(1000 * cost["sample"])
    return runs.assign(training_seconds=seconds, ms_per_sample=milliseconds)


COSTS = {"training_seconds": ".0f", "ms_per_sample": ".3g"}
for pool in pools:
    runs = with_costs(compared(pool.runs), pool.records[0].results.data["shape"][0])
    note = measured_by(pool.parameters, pool.runs.metrics[0])
    page.heading(pool.parameters.dataset)
    page.table(spans(runs, METRICS | COSTS), f"{note} {runs_origin(pool.scale, runs)}")

# %% [markdown]
# The two cost columns are CPU time on one thread in bfloat16, computed from `python benchmarks/equal_time.py`.
# Some of the GANs' runs took the same steps in float32. Faces and bedrooms are [subsets](../book/training_images.md#where-to-get-the-papers-data),
# read at 64 pixels, and our CIFAR-10 is a JPEG copy. Read the scores beside the [table of tuning](../book/methods.py#tuning).
#
# The folded section has each set's samples, verdicts and commands.

# %% tags=["hide-input", "hide-output"]
def not_shown(runs: DataFrame) -> DataFrame:
    return with_samples(compared(runs).drop(on_faces(runs).query(LEAD).index))


for pool in pools:
    show_pool(pool, CLAIMS, drawings=[Drawing(draw_samples, not_shown, SAMPLES)])

# %% [markdown]
# ## Its relatives
#
# Drifting models {cite:p}`deng2026` also pull samples toward the data and push them apart in a frozen encoder, and fixed CT is close to them.
# W-Flow {cite:p}`han2026` does so with Sinkhorn's algorithm. Small discriminators on a frozen network come from Projected GAN {cite:p}`sauer2021`,
# of which the feature GAN is a much smaller version, without augmentation or mixing of channels.
