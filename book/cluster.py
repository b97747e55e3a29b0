# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # GPUs and clusters
#
# This page shows how to run the papers' experiments at full scale, on a Slurm cluster or on your own GPUs.
# **None of it has run on a GPU yet**; the [last section](#what-has-never-been-run) lists what is untested.
#
# ## On a Slurm cluster
#
# [Install](install.md#for-a-cluster) `ctlib`, and run these commands on the login node. They train the paper's main comparison, on CIFAR-10, and add
# the results to your copy of the book. To rehearse first, set `preset=smoke`.
#
# ```bash
# export CTLIB_CACHE=/scratch/$USER/ctlib
# preset=paper
# study="natural_images --preset $preset --out study"
# ctlib fetch natural_images --preset $preset
# ctlib reproduce $study --dry-run    # an estimate, and what is missing
# ctlib reproduce $study --pilot --slurm --partition gpu
# ctlib reproduce $study --dry-run    # once the pilots are done
# ctlib reproduce $study --slurm --partition gpu
# ctlib status study
# ctlib record study    # once the jobs are done
# make book
# ```
#
# | Step | Does |
# |---|---|
# | `CTLIB_CACHE` | Holds data, weights and checkpoints. Every node must see this folder, Hugging Face's cache, the clone and `--out`. |
# | `fetch` | Downloads data and weights, because the jobs never use the network. |
# | `--dry-run` | Estimates the hours, and names anything that is missing. |
# | `--pilot` | Trains each kind of run for a minute, and keeps its speed, memory and samples in `pilot/` under `--out`. |
# | `--slurm` | Submits a job for each training run, and one for each notebook's figures. Logs go to `slurm/` under `--out`. |
# | `status` | Shows each run's state, step, time left and last score or error. `--json` is for scripts. |
# | `record` | Copies the finished results [into the book](scoreboard.py#recording-a-run-for-the-book). |
#
# The name `all` runs every notebook. Before you use it, read [what it costs](#what-it-costs) and [get the other data sets](training_images.md#where-to-get-the-papers-data).
# The toy notebooks gain little from a GPU, so send them to a CPU partition.
#
# `--gpus`, `--nodes`, `--cpus`, `--memory`, `--time` (four hours by default) and `--account` set each job's resources. By default a job gets one GPU and four cores.
# `--sbatch` passes on any other option, except those that the jobs rely on, such as `array`. Give `gres` without a count, and each job asks for as many GPUs as it uses:
#
# ```bash
# ctlib reproduce natural_images --preset paper --slurm --sbatch qos=high --sbatch gres=gpu:a100
# ```
#
# You can submit from inside an allocation, since the jobs do not inherit `CUDA_VISIBLE_DEVICES` or its `SLURM_*` variables, except
# `SLURM_CONF` and `SLURM_CLUSTERS`. One command submits at most 5,000 jobs.
#
# ### When a job is stopped
#
# At its time limit or on pre-emption, a job requeues and resumes from its checkpoint. It gives up if it reaches the limit three times without training.
# After `scancel`, an error or a full queue,
# **repeat the command: it submits whatever is neither queued nor done.** `ctlib status` shows a run on another node as failed after half an hour of silence.
# On a file system without `flock`, a crashed node can leave a lock file behind; a waiting process names it, and you can delete it.
#
# ### A sweep
#
# Repeat a parameter to train every combination of its values. `ctlib report` then makes [a table and heat maps](scoreboard.py#models-and-tables).
#
# ```bash
# ctlib reproduce mnist -p dataset mnist -p rho 0.25 -p rho 0.75 -p batch_size 16 -p batch_size 64 \
#     --slurm --out sweep
# ctlib report sweep --out sweep/report
# ```
#
# ### With plain sbatch
#
# `examples/notebook.sbatch` runs one notebook on one node, and requeues in the same way:
#
# ```bash
# sbatch --gres=gpu:4 examples/notebook.sbatch image_experiments/natural_images.ipynb out \
#     -p preset gpu -p gpus 4
# ```
#
# ## Several GPUs
#
# CT pairs every real point with every generated one. So averaging the losses of two half batches gives CT at half the batch size, which has
# [more bias](minibatch.py). Plain data parallelism and gradient accumulation both make that mistake. `ctlib` divides only the networks' work among its
# processes, or *ranks*, and computes the loss on the whole batch.
#
# ```bash
# torchrun --standalone --nproc-per-node 4 -m ctlib train my_photos/ --out run --preset gpu
# papermill image_experiments/natural_images.ipynb out.ipynb -p preset gpu -p gpus 4
# ```
#
# `batch_size` counts the images of all ranks together. `ctlib train` can resume on any number of ranks.
# If one rank dies, the job ends with that rank's error, and the last checkpoint stays whole.
#
# ### In your own DDP loop
#
# Give each rank its own part of the batch, of any size, and pass the process group:
#
# ```python
# group = torch.distributed.group.WORLD
# loss = ctlib.ct_loss(encoder(real), encoder(fake), navigator, group=group)
# loss.backward()
# ```
#
# After `DistributedDataParallel` has averaged the gradients, they equal those of one process on the whole batch. The navigator need not be wrapped.
# The ranks share the work on the pairs only if the navigator [treats each pair independently](own_loop.py#a-navigator-of-your-own).
#
# ### Micro-batches
#
# To save memory, `--micro-batch 8` (in a notebook, `-p micro_batch 8`) passes at most 8 images through a network at once.
# It first computes all the features without their graphs, and the loss's gradient for each. It then runs each part again to carry that gradient back.
# The result is the whole batch's gradient, at the price of one more forward pass. The largest models use micro-batches by default, sized for 16 GB.
# The MMD critic's gradient penalty needs the whole batch, so it is never divided.
#
# ### What batch statistics change
#
# Ranks and micro-batches change nothing for networks that treat each image alone. But batch norm, which the DCGAN and ResNet generators use, normalises each part
# of the batch separately, so a part needs at least two images, and small parts are noisy.
# A notebook therefore counts another `gpus` or `micro_batch` as a different run from the published one.
# StyleGAN2 is unaffected if every part is a multiple of 4, and PacGAN needs parts that are multiples of its `pack`.
#
# ## Precision
#
# The setting `precision` applies to the networks; the loss always runs in float32. There is no float16, which would need loss scaling.
# With `--device mps`, scores are computed on the CPU, because MPS has no float64.
#
# | `precision` | The networks run in |
# |---|---|
# | `auto` | bfloat16 if the hardware supports it, and otherwise float32. The `cpu` and `gpu` presets of the image comparisons use this. |
# | `float32` | Full float32, with TF32 off. This is the default elsewhere. |
# | `tf32` | float32 with TF32, which should be faster on an A100 or later. |
# | `bfloat16` | bfloat16, which is very slow without hardware support. |
#
# On a GPU, a seed fixes the initial weights, the batches and the noise, but not the kernels' rounding, so two runs drift apart.
# `-p deterministic true` selects slower, repeatable kernels, and warns where an operator has none.
#
# ## Checking a GPU
#
# ```bash
# srun --gres=gpu:1 --time=15 make gpu-check
# ```
#
# This takes about ten minutes, and needs pytest and hypothesis but no network. It runs the CUDA tests, compares scores with the CPU's, and times
# each kind of run. It writes `benchmarks/gpu.json`, from which the next build of the book takes measured figures.
#
# A small network keeps a GPU waiting while Python starts each operator. A *CUDA graph* starts them all at once, and
# `python benchmarks/replay.py` measures what that would gain. Training does not use such graphs.
#
# ## What it costs
#
# `benchmarks/cluster.py` counts the arithmetic, the operators and the memory in one step of each kind of run.
# The [scoreboard](scoreboard.py#what-is-still-open) gives the cost of single claims, which is often far less than a whole notebook's.

# %% tags=["remove-input"]
import json
from pathlib import Path

from ctlib.display import page
from ctlib.launch import jobs, preflight, slurm
from ctlib.runs import profiling
from ctlib.runs.recorded import results_root
from ctlib.study import RunSpec

report = json.loads((results_root().parent / "benchmarks/cluster.json").read_text())
# on_a_gpu reads that file, and "benchmarks/gpu.json" if make gpu-check has written it.
profiles: dict[str, profiling.Profile] = {}


def profile(spec: RunSpec) -> profiling.Profile:
    if (kind := profiling.kind(spec)) not in profiles:
        profiles[kind] = preflight.on_a_gpu(spec)
    return profiles[kind]


def cost(name: str, chosen: list[jobs.Job]) -> dict:
    """A run that several notebooks share counts once."""
    wanted = slurm.requests(chosen, slurm.Cluster(None, None, 1, 1, 1, 1, None))
    runs = [(request.spec.steps, profile(request.spec)) for request in wanted if request.spec]
    hours = sum(steps * found.seconds_per_step for steps, found in runs) / 3600
    return {
        "experiment": name,
        "runs": len(runs),
        "GB": f"{max(0.1, *(found.peak_bytes / 1e9 for _, found in runs)):.1f}",
        "GPU-hours": f"{max(0.1, hours):,.1f}",
        "from": ", ".join(sorted({found.hardware or "estimate" for _, found in runs})),
    }


every = jobs.plan_jobs(jobs.choose(["all"]), [("preset", "paper")], Path())
every = {job.name: job for job in jobs.with_paper_datasets(every) if job.plan.runs}
page.say(
    f"We assume that a GPU sustains {profiling.FLOAT32_FLOPS / 1e12:g} TFLOP/s in float32 and "
    f"{profiling.ROUNDED_FLOPS / 1e12:g} in lower precision, but needs at least "
    f"{profiling.LAUNCH_SECONDS * 1e6:g} microseconds for each operator. The estimates may be wrong "
    "by several times, and leave out scoring and the libraries' own memory."
)
rows = [cost(name.replace("/dataset=", ", "), [job]) for name, job in every.items()]
page.table(
    [*rows, cost("all", list(every.values()))],
    "The paper presets, with all their seeds. Memory is that of the largest run, on one GPU. "
    "Smaller values are shown as 0.1.",
)
steps = {key.split()[1]: step for key, step in report.items() if key.startswith("step")}
checks = (
    f"{step['bytes'] / 1e9:.1f} GB at {size} pixels (estimate: {step['counted_bytes'] / 1e9:.1f})"
    for size, step in steps.items()
)
page.say(
    f"As a check, we ran one micro-batch of the full CT-StyleGAN2 on {steps['256']['hardware']}. "
    f"The whole process peaked at {' and '.join(checks)}."
)

# %% [markdown]
# ## What has never been run
#
# Everything in this book ran on Linux, with Python 3.11, on a CPU. These paths have never been run:
#
# - Anything on a GPU: CUDA, NCCL, Apple's MPS, `benchmarks/replay.py`, and a conda environment with CUDA.
# - More than two ranks, or Slurm with several nodes, GPUs or accounting. The tests use a real Slurm on one node.
# - The `gpu` and `paper` presets of the image notebooks, and [part of `feature_spaces`](../toy_experiments/feature_spaces.py#recorded-runs) at `paper`, beyond their first steps.
# - Inception's published weights, and so any true FID.
# - Downloads of MNIST, Fashion-MNIST and CIFAR-10, and the publishers' files of CIFAR-10, CelebA, CelebA-HQ, LSUN, FFHQ and ImageNet.
#   The tests use a local server, and small files of the same formats.
# - macOS, Windows, Colab, and the GitHub workflow that publishes the book.
# - Any browser but Chromium, a real phone, or a screen reader.
