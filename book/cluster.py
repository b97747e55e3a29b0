# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # On a Slurm cluster
#
# These commands take the published settings to a book of your own results. Run them on the login
# node, in a clone with `ctlib` [installed](install.md), and its `inception` and `lmdb` extras.
#
# ```bash
# export CTLIB_CACHE=/scratch/$USER/ctlib
# ctlib fetch --have celeba=img_align_celeba.zip --have lsun=bedroom_train_lmdb \
#     --have celeba_hq=celeba_hq --have ffhq=images1024x1024 --have imagenet=train
# ctlib fetch all --preset paper
# ctlib reproduce all --preset paper --out paper --pilot --slurm --partition gpu
# ctlib reproduce all --preset paper --out paper --dry-run    # once the pilots are done
# ctlib reproduce all --preset paper --out paper --slurm --partition gpu --gpus 4
# ctlib status paper
# ctlib record paper    # once the jobs are done
# make book
# ```
#
# Read [what it costs](#what-it-costs) first: you will probably name a few notebooks in place of `all`.
#
# | Step | Does |
# |---|---|
# | `CTLIB_CACHE` | Holds data, weights and checkpoints. Every node must see it, the clone and `--out`. DINOv2 is kept in Hugging Face's own cache. |
# | `fetch --have` | Names your copies of the sets that cannot be downloaded for you. |
# | `fetch` | Downloads the rest. Jobs run with `CTLIB_OFFLINE=1`, and never use the network. |
# | `--pilot` | Trains each kind of run for a minute on one card, with its real data. It keeps the speed, the peak memory, the time spent waiting for data and a sample grid in `pilot/` under `--out`. Without `--slurm`, it does so here. |
# | `--dry-run` | Lists the jobs and the pilots' figures, and totals the hours. A run with no pilot takes a few steps on noise, on the device at hand. It names each missing data set, weight file or package, and then exits with 1. |
# | `--slurm` | Checks the inputs, and submits the training runs as job arrays. A run that two notebooks share is trained once. Each notebook's figures are a further job, which waits for its runs. |
# | `status` | Shows whether each run is waiting, running, finished or failed, with its step, time left and last score, and a failed one's error. `--json` is for scripts. |
# | `record` | Copies each finished notebook [into the book](results.md#recording-a-run-for-the-book). The next build shows it on its page and on the scoreboard. |
#
# | Option | Default | Sets |
# |---|---|---|
# | `--partition`, `--account` | Slurm's | |
# | `--gpus` | 1, or 0 if the partition has none | Cards on each node of an image run, each a [rank](ranks.md). A toy run takes one. |
# | `--nodes` | 1 | Nodes for an image run. |
# | `--time` | `4:00:00` | A job's limit, as `sbatch` takes it or as in `4h`. |
# | `--cpus` | 4 with a card, else 1 | Cores for each rank. |
# | `--memory` | Slurm's | For each node, such as `64G`. |
#
# Logs go to `slurm/` under `--out`. One command submits at most 5,000 jobs. If Slurm refuses one, as at
# a site's limit on queued jobs, those that it accepted stay, and the command exits with 1. **The same
# command sends whatever is neither queued nor done**, so give it again when there is room.
#
# Processes that share a file take turns through `flock`. On a file system without it, such as Lustre
# mounted with `noflock`, they use a marker file. A node that crashes can leave one behind: a waiting
# process names the file, and you may then delete it.
#
# Each run writes its log to `progress/` in its notebook's folder. About once a minute it adds a grid of
# its images and a rough score: the Frechet distance on 8 by 8 pixels, or for points the sliced
# Wasserstein distance. A run on another node that is silent for half an hour is shown as failed.
#
# A job that Slurm gave a card stops if torch cannot use it, and says which build to install.
#
# ## A sweep
#
# A repeated parameter is swept. This ends in [a table and heat maps](results.md#models-and-tables)
# of rho by batch size, and a model for each cell:
#
# ```bash
# sweep="mnist -p dataset mnist -p rho 0.25 -p rho 0.75 -p batch_size 16 -p batch_size 64 --out sweep"
# ctlib reproduce $sweep --pilot --slurm
# ctlib reproduce $sweep --slurm    # once the pilots are done
# ctlib status sweep
# ctlib report sweep --out sweep/report
# ctlib sample sweep/mnist/rho=0.75,batch_size=64 --out digits
# ```
#
# ## When a job is stopped
#
# | Cause | What happens |
# |---|---|
# | The time limit | Two minutes before it, the run saves and requeues itself. A job that keeps reaching the limit before it trains gives up after three restarts. |
# | Pre-emption | The run saves and is requeued, with or without a `GraceTime`. If there is no time to save, it goes on from its last checkpoint. |
# | `scancel` | The run saves and ends, and its figures are cancelled. |
# | An error, or a dead rank | The job fails, and its figures are cancelled. |
#
# Give the same command again to go on from the checkpoints in the cache. `ctlib record` refuses
# an unfinished notebook.
#
# ## With plain sbatch
#
# `examples/notebook.sbatch` runs one notebook through papermill on one node, and requeues likewise:
#
# ```bash
# sbatch --gres=gpu:4 examples/notebook.sbatch image_experiments/natural_images.ipynb out \
#     -p preset gpu -p gpus 4
# ```
#
# ```{literalinclude} ../examples/notebook.sbatch
# :language: bash
# ```
#
# Both ways are tested on a real Slurm of one node, with two CPU ranks that are stopped as they train.
# Nothing on this page has run on a card or on several nodes: not the pilot, nor the check of the card.
#
# ## What it costs
#
# We had no card, so **every GPU figure here is an estimate**; `--pilot` measures yours.
# `benchmarks/cluster.py` runs a step of each `paper` run on tensors without values. It counts the
# arithmetic of convolutions and matrix products, the operators called, and the most memory that
# tensors hold in float32, Adam's included.

# %% tags=["remove-input"]
import json

from ctlib.display import page
from ctlib.records.recorded import results_root
from ctlib.study.methods import IMAGE_METHODS

report = json.loads((results_root().parent / "benchmarks/cluster.json").read_text())
runs = report["count"]["runs"]
FLOPS, LAUNCH_SECONDS = 50e12, 10e-6


def hours(chosen: list[dict]) -> float:
    """A run that several notebooks share counts once."""
    distinct = {run["key"]: run for run in chosen}.values()
    seconds = (
        max(r["flops"] / FLOPS, r["operators"] * LAUNCH_SECONDS) * r["steps"] for r in distinct
    )
    return sum(seconds) / 3600


def cost(name: str, chosen: list[dict]) -> dict:
    return {
        "experiment": name,
        "runs": len(chosen),
        "GB, estimated": f"{max(0.1, *(run['bytes'] / 1e9 for run in chosen)):.1f}",
        "GPU-hours, estimated": f"{max(0.1, hours(chosen)):,.1f}",
    }


groups: dict[str, list[dict]] = {}
for run in runs:
    name = (
        run["label"] if run["job"] == "high_resolution" else run["job"].replace("/dataset=", ", ")
    )
    groups.setdefault(name, []).append(run)
page.say(
    f"We assume that a card sustains {FLOPS / 1e12:g} TFLOP/s and needs {LAUNCH_SECONDS * 1e6:g} "
    "microseconds to start an operator, and that the slower of the two decides. Expect an error of "
    "several times. Memory leaves out the libraries' own, and the hours leave out scoring."
)
page.table(
    [*(cost(*group) for group in groups.items()), cost("all", runs)],
    "The paper presets. Memory is the largest run's, on one rank. The rows that start with CT are "
    "high_resolution's. pr_modes trains nothing, and 0.1 stands for anything less.",
)

# %% [markdown]
# One true step of the full CT-StyleGAN2 checks the count of memory. It is the first step, in which both
# penalties run, and its batch is one micro-batch.

# %% tags=["remove-input"]
steps = {key.split()[1]: step for key, step in report.items() if key.startswith("step")}
page.table(
    [
        {
            "pixels": size,
            "batch": step["batch_size"],
            "seconds, measured": f"{step['seconds']:.0f}",
            "GB, measured": f"{step['bytes'] / 1e9:.1f}",
            "GB, estimated": f"{step['counted_bytes'] / 1e9:.1f}",
        }
        for size, step in steps.items()
    ],
    f"On {steps['256']['hardware']}, in float32, on images of noise. The measured memory is the "
    "peak of the whole process, which also holds torch and copies for the checkpoint.",
)

# %% [markdown]
# ## With 200 GPU-hours
#
# Start where this book's evidence is weakest and a run is cheap. The toy notebooks gain little from a
# card: send them to a CPU partition.

# %% tags=["remove-input"]
FIRST = [
    ("natural_images", ""),
    ("encoders", ""),
    ("stacked_mnist", ""),
    ("pr_generators", ""),
    ("natural_images/dataset=celeba", "dcgan,ct,sngan,sngan_ct"),
]
rows, so_far = [], []
for job, methods in FIRST:
    labels = [IMAGE_METHODS[name].label for name in methods.split(",") if name]
    so_far += [r for r in runs if r["job"] == job and (not labels or r["label"] in labels)]
    command = job.replace("/dataset=", " -p dataset ") + (methods and f" -p methods {methods}")
    rows.append(
        {"ctlib reproduce --preset paper": command, "GPU-hours so far": f"{hours(so_far):.0f}"}
    )
page.table(rows, "Estimated as above. The second row reuses runs of the first.")

# %% [markdown]
# The first row tests the paper's main claim, on CIFAR-10 and with a true FID, so keep the rest back
# until it is done. What is left is too little for `high_resolution`.
