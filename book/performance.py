# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Performance
#
# CT compares each of $N$ real points with each of $M$ generated ones. The paper's Algorithm 1 keeps the navigator network's activations for every
# pair, so its memory grows with $N \times M$. `ct_loss` gives the same value and gradients in memory that grows with $N + M$.
#
# ## One forward and backward pass

# %% tags=["remove-input"]
import json

from ctlib.display import page
from ctlib.runs.recorded import results_root
from ctlib.study import span


def read(name: str) -> dict:
    return json.loads((results_root().parent / name).read_text())


def duration(seconds: float | None) -> str | None:
    return seconds and (f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms")


def batch(case: dict) -> str:
    navigator = f"MLP of width {case['hidden']}" if case["hidden"] else "Gaussian"
    trained = "trained " * case["trained"]
    return f"{case['points']:,} points in {case['dim']} dimensions, {trained}{navigator}"


def cost(case: dict, method: str) -> list[page.Cell]:
    if method not in case["seconds"]:
        return []
    memory = f"{case['bytes'][method]['added'] / 1e6:,.0f} MB"
    return [page.Cell(duration(case["seconds"][method])), page.Cell(memory)]


loss = read("benchmarks/loss.json")
methods = {"ct_loss": "ctlib", "debiased_ct_loss": "debiased"}
methods |= {"Algorithm 1": "algorithm_1", "Sinkhorn": "sinkhorn"}
cases = [case for case in loss["cases"].values() if not case["sets"]]
page.table(
    [
        {"batch and navigator": batch(case)} | {k: cost(case, v) for k, v in methods.items()}
        for case in cases
    ],
    "Median time, and the peak memory that the pass adds, on normal points in float32. The two largest "
    "cases were timed once, and a dash marks one that was too large to run. Sinkhorn is geomloss's divergence without KeOps, and has no "
    "navigator. The gradients of ct_loss and Algorithm 1 agree to a relative error of "
    f"{max(case.get('gradient_gap', 0) for case in cases):.0e}.",
)
sets = loss["cases"]["sets"]
page.say(
    f"With a Gaussian navigator, one call on a batch of {sets['sets']} small sets is "
    f"{sets['seconds']['loop'] / sets['seconds']['ctlib']:.0f} times as fast as a loop over them."
)
page.command(
    "python benchmarks/loss.py --threads 1 --out benchmarks/loss.json",
    f"{loss['hardware']}, torch {loss['versions']['torch']}, commit {loss['commit']}. "
    "The machine's speed varies by up to a factor of two, so trust ratios more than times.",
)
if (results_root().parent / "benchmarks/gpu.json").exists():
    gpu = read("benchmarks/gpu.json")
    rows = [
        {"case": case, "on the GPU": duration(seconds["ctlib"])}
        | {"Algorithm 1": duration(seconds.get("algorithm_1"))}
        for case, seconds in gpu["loss"].items()
    ]
    page.table(rows, f"From make gpu-check, on {gpu['hardware']}, at {gpu['commit']}.")

# %% [markdown]
# The loss saves memory by computing the pairs in tiles, and again in the backward pass. On a CPU it also skips pairs whose weight is below the
# rounding error, so it can speed up as the navigator learns. The plain formula is in `ctlib/transport/plain.py`, and `ctlib/transport/fast/routes.py` chooses among the faster routes.
#
# These uses still need memory that grows with $N \times M$, and raise a `ValueError` if the device has too little:
#
# - `ct_plans`, batches of sets, and a `cost` or `distance` of your own.
# - A navigator with batch norm or dropout, or one of your own that is not [declared independent](own_loop.py#a-navigator-of-your-own).
# - Second derivatives, forward-mode differentiation, `torch.compile` and `torch.func`.
#
# ## Time to a good fit
#
# We train each [method](methods.py) on a ring of eight Gaussians, until it has samples on all eight and 90% of its samples lie within 0.15 of a centre.
# CT had more [tuning](methods.py#tuning) than its rivals.

# %% tags=["remove-input"]
runs = list(read("benchmarks/time_to_fit.json")["runs"].values())
groups = {run["label"]: [r for r in runs if r["label"] == run["label"]] for run in runs}
columns = {"seconds": ".1f", "steps": ",.0f", "spread": ".1f", "weight_error": ".2f"}
page.table(
    [
        {"method": label, "succeeded": f"{sum(run['arrived'] for run in group)} of {len(group)}"}
        | {key: span([run[key] for run in group], style) for key, style in columns.items()}
        for label, group in groups.items()
    ],
    "Ranges over the seeds, when a run first passed one of its regular checks, or else at its end. "
    "Spread is the clusters' width relative to the data's, so 1 is right. Weight error is the "
    "fraction of the samples that would have to change cluster, so 0 is right.",
)
page.command(
    "python benchmarks/time_to_fit.py --out benchmarks/time_to_fit.json",
    f"{runs[0]['hardware']}, at {' and '.join(dict.fromkeys(run['commit'] for run in runs))}.",
)

# %% [markdown]
# ## Other measurements


# %% tags=["remove-input"]
def measured(command: str, finding: str, report: dict) -> None:
    page.say(finding)
    page.command(f"python benchmarks/{command}", f"{report['hardware']}, at {report['commit']}.")


toy = read("benchmarks/step.json")
new, trained = (
    row["seconds"] for row in toy["steps"] if row["method"] == "CT" and row["stage"] != "frozen"
)
measured(
    "step.py --out benchmarks/step.json",
    f"At the paper's settings for toy data, a training step of CT takes {duration(new['ctlib'])} at "
    f"first and {duration(trained['ctlib'])} later. With Algorithm 1 it takes {duration(new['algorithm_1'])}.",
    toy,
)
perceptual = read("benchmarks/perceptual.json")
times = (
    f"{duration(row['seconds']['step'])} at {row['size']} pixels in {row['precision']}"
    for row in perceptual["steps"]
)
measured(
    "perceptual.py",
    f"A step of ctlib train with its default loss takes {' and '.join(times)}.",
    perceptual,
)
images = read("benchmarks/images.json")
measured(
    "images.py MNIST_FOLDER IMAGES",
    f"Training with adversarial_ct on CIFAR-10 waits for data {max(row['loading_share'] for row in images['steps']):.1%} "
    f"of the time. The classifier that scores digits is right on {images['accuracy']['mnist']:.1%} of MNIST's test set, "
    f"or {images['accuracy']['mnist5k']:.1%} if it is trained on mnist5k.",
    images,
)
decoding = read("benchmarks/decoding.json")
rates = (
    f"{row['rate']:,.0f} at {row['size']} pixels"
    for row in decoding["rows"]
    if row["size"] == row["stored"]
)
measured(
    "decoding.py",
    "A set that is too large for the cache is decoded during training, which may hold back a GPU. "
    f"Each second, the decoder reads this many JPEGs: {', '.join(rates)}.",
    decoding,
)
scale = read("benchmarks/curves.json")["scale"]
largest = scale["rows"][-1]
measured(
    "curves.py scale",
    f"ctlib evaluate scores two sets of {largest['samples']:,} samples with {largest['width']:,} "
    f"features in {largest['seconds']} seconds and {largest['bytes'] / 1e9:.1f} GB.",
    scale,
)
