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
# The paper's Algorithm 1 keeps the navigator's activations for every pair of points, so its memory
# grows with $N \times M$. `ct_loss` gives the same value and gradients, to rounding, in memory that
# grows with $N + M$.
#
# ## One forward and backward pass

# %% tags=["remove-input"]
import json
import statistics

from ctlib.display import page
from ctlib.runs.recorded import results_root
from ctlib.study import span

report = json.loads((results_root().parent / "benchmarks/loss.json").read_text())


def duration(seconds: float | None) -> str | None:
    return seconds and (f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms")


def name(case: dict) -> str:
    navigator = f"MLP {case['hidden']}" if case["hidden"] else "Gaussian"
    return (
        f"{case['points']:,} points, d = {case['dim']}, {'trained ' * case['trained']}{navigator}"
    )


def speed(case: dict) -> dict:
    ours, plain = case["seconds"]["ctlib"], case["seconds"].get("algorithm_1")
    return {
        "each side": name(case),
        "ctlib": duration(ours),
        "Algorithm 1": duration(plain),
        "speed-up": plain and f"{plain / ours:.1f}",
        "Sinkhorn": duration(case["seconds"].get("sinkhorn")),
        "share of rate": f"{case['flops'] / ours / case['machine_flops']:.0%}",
    }


def memory(case: dict) -> dict:
    added = {method: f"{peak['added'] / 1e6:,.0f}" for method, peak in case["bytes"].items()}
    return {
        "each side": name(case),
        "ctlib": added["ctlib"],
        "Algorithm 1": added.get("algorithm_1"),
        "Sinkhorn": added.get("sinkhorn"),
        "whole process, ctlib": f"{case['bytes']['ctlib']['process'] / 1e6:,.0f}",
    }


cases = [case for case in report["cases"].values() if not case.get("sets")]
rates = [case["machine_flops"] / 1e9 for case in cases]
page.table(
    [speed(case) for case in cases],
    "Time. Share of rate divides the arithmetic of Algorithm 1's matrix products by ctlib's time, "
    f"and compares it with a large product on this machine ({min(rates):.0f} to {max(rates):.0f} "
    "GFLOP/s as the run went on). It can pass 100%, because ctlib avoids some of that arithmetic.",
)
page.table([memory(case) for case in cases], "Peak memory in MB that the pass adds to its process.")
page.command(
    "python benchmarks/loss.py --threads 1 --out benchmarks/loss.json",
    f"{report['hardware']}, torch {report['versions']['torch']}, commit {report['commit']}. "
    "The largest relative gap between the two gradients of the generated points was "
    f"{max(case.get('gradient_gap', 0) for case in cases):.0e}.",
)

# %% [markdown]
# The points are normal, in float32, and the navigator is new unless marked as trained. Times are
# medians, with the methods taking turns; the two largest cases are timed once. A dash marks a
# method that would need tens of gigabytes. Sinkhorn is geomloss's divergence at its defaults,
# without KeOps. It has no navigator, so it compares best with the Gaussian rows. The machine is a
# shared virtual one whose speed drifts, so trust the ratios more than the times. `--threads`,
# `--device cuda` and case names choose other settings.

# %% tags=["remove-input"]
if (checked := results_root().parent / "benchmarks/gpu.json").exists():
    card = json.loads(checked.read_text())
    rows = [
        {"case": case, "on the card": duration(seconds["ctlib"])}
        | {"Algorithm 1": duration(seconds.get("algorithm_1"))}
        for case, seconds in card["loss"].items()
    ]
    page.table(rows, f"From make gpu-check, on {card['hardware']}, at {card['commit']}.")
else:
    page.say("Nothing has been measured on a GPU. make gpu-check adds a table here.")

# %% [markdown]
# ## The debiased loss, and batches of sets
#
# With a navigator, `debiased_ct_loss` has three terms, of which the data's needs no gradient.
# One call on sets `(B, N, d)` saves the overhead of `B` calls. That is most of the time with a
# Gaussian navigator. With an MLP, most of it is the network's own arithmetic, which stays.

# %% tags=["remove-input"]
variants = json.loads((results_root().parent / "benchmarks/loss.variants.json").read_text())
page.table(
    [
        {
            "each side": name(case),
            "ct_loss": duration(case["seconds"]["ctlib"]),
            "debiased_ct_loss": duration(case["seconds"]["debiased"]),
            "ratio": f"{case['seconds']['debiased'] / case['seconds']['ctlib']:.1f}",
        }
        for case in variants["cases"].values()
        if not case["sets"]
    ],
    "Median CPU time of a forward and backward pass.",
)
page.table(
    [
        {
            "each side": f"{case['sets']} sets of {name(case)}",
            "one call": duration(case["seconds"]["ctlib"]),
            "a loop of calls": duration(case["seconds"]["loop"]),
            "speed-up": f"{case['seconds']['loop'] / case['seconds']['ctlib']:.1f}",
        }
        for case in variants["cases"].values()
        if case["sets"]
    ],
    "The same for batches of sets.",
)
page.command(
    f"python benchmarks/loss.py {' '.join(variants['cases'])} --threads 1 "
    "--out benchmarks/loss.variants.json",
    f"{variants['hardware']}, commit {variants['commit']}.",
)

# %% [markdown]
# ## A published step
#
# A run of Figs 7 to 10 at `paper` takes 200,000 steps on batches of 100, and only
# the generator learns in the second half. A step of CT gets cheaper as training goes on, because a
# sharp navigator leaves most pairs without weight.

# %% tags=["remove-input"]
steps = json.loads((results_root().parent / "benchmarks/step.json").read_text())


def step_row(row: dict) -> dict:
    ours, plain = row["seconds"]["ctlib"], row["seconds"].get("algorithm_1")
    stage = f"after {row['step']:,} steps" if row["stage"] == "trained" else row["stage"]
    return {
        "method": f"{row['method']}, {stage}",
        "ctlib": duration(ours),
        "Algorithm 1 in a plain loop": duration(plain),
        "speed-up": plain and f"{plain / ours:.1f}",
        "share of rate": f"{row['flops'] / ours / row['machine_flops']:.0%}",
    }


page.table(
    [step_row(row) for row in steps["steps"]],
    "Median CPU time of a whole step on eight Gaussians, the optimisers included. Share of rate is "
    "as above; for the baselines it counts their own matrix products, which are too small to "
    "matter beside Python's overhead.",
)
page.command(
    "python benchmarks/step.py --out benchmarks/step.json",
    f"{steps['hardware']}, torch {steps['versions']['torch']}, commit {steps['commit']}.",
)

# %% [markdown]
# ## How the loss picks its route
#
# The formula itself is in `ctlib/transport/plain.py`. What changes is how the distances reach it,
# and those files are in `ctlib/transport/fast/`.
#
# | When | What happens | File |
# |---|---|---|
# | Gaussian navigator | It needs only squared distances. From 8 dimensions up they come from a centred matrix product in float64. | `pairs.py` |
# | A sharp MLP navigator on a small batch of up to 16 dimensions, on a CPU, with no weights or `cost` | A cheap bound under each distance finds the pairs whose weight is below the square of the rounding error. The loss runs on a list of the rest. | `sparse.py` |
# | MLP navigator in 1 or 2 dimensions, on a CPU | The network is affine on each of a few thousand regions. Gradients are taken once per region, and not per pair. | `regions.py` |
# | Other MLP navigators, and yours if it has `independent_pairs = True` | Activations are computed in cache-sized chunks, and again in the backward pass. On a CPU that pass skips pairs whose gradients together are below rounding. | `recomputed.py`, `explicit_mlp.py` |
# | Any of these, with very many pairs | Not even the distances are kept. Both softmaxes run over tiles. | `streamed.py` |
# | Any other navigator, or one with active batch norm or dropout | Algorithm 1. | `pairs.py` |
#
# With a navigator, the debiased loss takes the same routes; with none, it recomputes tiles of rows in
# the backward pass. A GPU gets large tiles, and no step that makes the host wait for it. Each
# route makes some published run at least one and a half times faster.
#
# ## What still needs whole matrices
#
# - `ct_plans`, and a `cost` or `distance` of your own, hold $N \times M$ numbers. Batches of sets
#   hold that many for each set.
# - Second derivatives are exact, but go through Algorithm 1. So do `torch.compile`, `torch.func`
#   and forward-mode differentiation.
#
# If such a call would need more than the device's total memory, it raises a `ValueError` that
# names the remedy. The need is estimated from the navigator's dense layers, and a job's own memory
# limit may be lower than the machine's.
#
# ## Time to a good fit
#
# How soon does a generator put samples on all of eight Gaussians, with 90% of them within 0.15 of
# one? The other columns show what that test leaves out. A spread of 1 and errors of 0 are right.

# %% tags=["remove-input"]
runs = json.loads((results_root().parent / "benchmarks/time_to_fit.json").read_text())["runs"]
methods = {
    run["label"]: [r for r in runs.values() if r["label"] == run["label"]] for run in runs.values()
}
columns = {
    "seconds": ".1f",
    "steps": ",.0f",
    "near_share": ".0%",
    "spread": ".1f",
    "weight_error": ".2f",
    "density_error": ".2f",
}
page.table(
    [
        {"method": label, "arrived": f"{sum(run['arrived'] for run in group)} of {len(group)}"}
        | {key: span([run[key] for run in group], style) for key, style in columns.items()}
        for label, group in methods.items()
    ],
    "Ranges over seeds 0 and up, measured when a run arrived or else at its end.",
)
ours, published = (
    statistics.median(r["seconds"] for r in methods[f"CT, {which} recipe"])
    for which in ("our", "published")
)
slow = methods["CT, published recipe"][0]
page.say(
    f"Our recipe's median is {ours:.1f} s. The published one {'arrived' if slow['arrived'] else 'had not arrived'} "
    f"after {published / ours:.0f} times as long, although it too ran on the faster loss above."
)
page.command(
    "python benchmarks/time_to_fit.py --out benchmarks/time_to_fit.json",
    f"{slow['hardware']}, at {' and '.join(dict.fromkeys(run['commit'] for run in runs.values()))}.",
)

# %% [markdown]
# Each method starts from its [short recipe](methods.py). Its length and settings were then chosen from
# more tries on other seeds: ten for CT, whose tries are the cheapest, and three for each rival. The
# script lists them. A run is checked 20 times, and
# the published recipe every 500 steps. The methods ran one after another, so the machine's drift, of
# up to a factor of two, is in these times.

# %% [markdown]
# ## Evaluating large sets
#
# [`ctlib evaluate`](evaluating.md) on two files of random float32 features. The peak memory includes both
# files, which are mapped. The times include real against real, which scores two more pairs of 5,000.

# %% tags=["remove-input"]
scale = json.loads((results_root().parent / "benchmarks/curves.json").read_text())["scale"]
page.table(
    [
        {
            "samples a side": f"{row['samples']:,}",
            "features": f"{row['width']:,}",
            "seconds": row["seconds"],
            "peak memory": f"{row['bytes'] / 1e9:.2f} GB",
        }
        for row in scale["rows"]
    ]
)
page.command("python benchmarks/curves.py scale", f"{scale['hardware']}, at {scale['commit']}.")

# %% [markdown]
# ## Training on images
#
# A step of `ctlib train` with its default loss, on data that were encoded beforehand. Each part is timed
# alone, forward and backward. The last column sets the step's counted arithmetic against the rate at which
# the same core multiplies two matrices of side 1,024 in that precision.

# %% tags=["remove-input"]
perceptual = json.loads((results_root().parent / "benchmarks/perceptual.json").read_text())
page.table(
    [
        {"pixels": row["size"], "precision": row["precision"]}
        | {part: duration(seconds) for part, seconds in row["seconds"].items()}
        | {"of the rate": f"{row['flops'] / row['seconds']['step'] / row['product_rate']:.0%}"}
        for row in perceptual["steps"]
    ],
    "Median CPU times, with 32 images a side and a quarter-width generator.",
)
page.command(
    "python benchmarks/perceptual.py", f"{perceptual['hardware']}, at {perceptual['commit']}."
)

# %% [markdown]
# A step of `ctlib train --objective adversarial_ct`, and the share of it spent waiting for data. Streamed
# images are decoded on a second thread. CT's encoder takes no gradient from the data in the
# generator's step, and while a batch is repeated, as at `paper`, its features are kept.

# %% tags=["remove-input"]
images = json.loads((results_root().parent / "benchmarks/images.json").read_text())
page.table(
    [
        {
            "data": f"{row['data']}, {'streamed' if row['streamed'] else 'decoded beforehand'}",
            "step": duration(row["step_seconds"]),
            "waiting for data": f"{row['loading_share']:.1%}",
        }
        for row in images["steps"]
    ],
    f"Means of {images['steps'][0]['steps']} steps.",
)
page.say(
    f"The digit classifier reads {images['accuracy']['mnist']:.1%} of MNIST's test digits correctly, "
    f"or {images['accuracy']['mnist5k']:.1%} if it learns from only the embedded 5,000."
)
page.command(
    "python benchmarks/images.py MNIST_FOLDER IMAGES",
    f"{images['hardware']}, at {images['commit']}.",
)

# %% [markdown]
# A set too large for the cache is decoded as it trains, so these rates bound a card's. Each rank decodes
# with its share of the node's cores, up to 16.

# %% tags=["remove-input"]
decoding = json.loads((results_root().parent / "benchmarks/decoding.json").read_text())
page.table(
    [
        {"JPEG": row["stored"], "read at": row["size"], "images a second": f"{row['rate']:,.0f}"}
        for row in decoding["rows"]
    ],
    f"Sides in pixels. The files are enlarged crops of a photograph, at quality 90, decoded on {decoding['cores']} cores.",
)
page.command("python benchmarks/decoding.py", f"{decoding['hardware']}, at {decoding['commit']}.")
