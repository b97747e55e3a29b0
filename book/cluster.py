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
# node, in a clone with `ctlib` [installed](install.md#for-a-cluster). If you can get a GPU, give it
# [`make gpu-check`](#checking-a-gpu) first. To rehearse on embedded data, set `preset=smoke`.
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
# That is the paper's main comparison, on CIFAR-10. `all` in place of its name runs everything, so read
# [what it costs](#what-it-costs). It also needs [sets that you must get yourself](images.md#where-to-get-the-papers-data):
#
# ```bash
# ctlib fetch --have celeba=img_align_celeba.zip --have lsun=bedroom_train_lmdb \
#     --have celeba_hq=celeba_hq --have ffhq=images1024x1024 --have imagenet=train
# ```
#
# | Step | Does |
# |---|---|
# | `CTLIB_CACHE` | Holds data, weights and checkpoints. Every node must see it, the clone and `--out`. DINOv2 is kept in Hugging Face's own cache. |
# | `fetch --have` | Names your copies of the sets that cannot be downloaded for you. |
# | `fetch` | Downloads the rest. Jobs run with `CTLIB_OFFLINE=1`, and never use the network. |
# | `--pilot` | Trains each kind of run for a minute on one GPU, with its real data. It keeps the speed, the peak memory, the time spent waiting for data and a sample grid in `pilot/` under `--out`. Without `--slurm`, it does so here. |
# | `--dry-run` | Gives each notebook's hours. A run with no pilot takes a few steps on noise, on the device at hand; if that is a CPU and the run is large, it is [estimated for a GPU](#what-it-costs). It names each missing data set, weight file or package, and then exits with 1. |
# | `--slurm` | Reads the data into the cache, and submits the training runs as job arrays. A run that two notebooks share is trained once. Each notebook's figures are a further job, which waits for its runs. |
# | `status` | Shows whether each run is waiting, running, finished or failed, with its step, time left and last score, and a failed one's error. A run is finished once its last checkpoint is on disk, and one that is not training shows its checkpoint's step. `--json` is for scripts. |
# | `record` | Copies each finished notebook [into the book](results.md#recording-a-run-for-the-book). The next build shows it on its page and on the scoreboard. |
#
# | Option | Default | Sets |
# |---|---|---|
# | `--partition`, `--account` | Slurm's | |
# | `--gpus` | 1, or 0 if the partition has none | GPUs on each node of an image run, each a [rank](ranks.md). A toy run takes one. With batch norm, more make [another run](ranks.md#what-batch-statistics-change) than the published one. |
# | `--nodes` | 1 | Nodes for an image run. |
# | `--time` | `4:00:00` | A job's limit, as `sbatch` takes it or as in `4h`. |
# | `--cpus` | 4 with a GPU, else 1 | Cores for each rank. |
# | `--memory` | Slurm's | For each node, such as `64G`. |
# | `--sbatch KEY=VALUE` | | Any further option of `sbatch`, for every job. Repeat it for several, and leave out `=VALUE` for a switch such as `exclusive`. |
#
# Many sites ask for a QOS, a constraint or a type of GPU:
#
# ```bash
# ctlib reproduce natural_images --preset paper --slurm --sbatch qos=high --sbatch gres=gpu:a100
# ```
#
# Give `gres` no count, and each job asks for as many GPUs as it uses. An option that starts with `gpus`,
# such as `gpus-per-task=1`, replaces `gres`. The jobs rely on `array`, `chdir`, `comment`, `dependency`,
# `error`, `ntasks`, `output` and `signal`, and on being requeued, so `--sbatch` refuses to change those.
#
# You can submit from inside an allocation, such as a cluster's Jupyter. The jobs inherit none of its
# `SLURM_*` variables, nor its `CUDA_VISIBLE_DEVICES`. `SLURM_CONF`, `SLURM_CLUSTERS` and `SBATCH_*` still
# apply, but `--partition`, `--account` and `--sbatch` win over the variable of the same name.
#
# Logs go to `slurm/` under `--out`. One command submits at most 5,000 jobs. If Slurm refuses one, as at
# a site's limit on queued jobs, those that it accepted stay, and the command exits with 1. **The same
# command sends whatever is neither queued nor done**, so give it again when there is room.
#
# Processes that share a file take turns through `flock`. On a file system without it, such as Lustre
# mounted with `noflock`, they use a marker file. A node that crashes can leave one behind: a waiting
# process names the file, and you may then delete it.
#
# `progress/` in a notebook's folder leads to each [run's own folder](results.md#a-runs-folder). A run on another node that is silent for half an hour is shown as failed.
#
# A job that Slurm gave a GPU stops if torch cannot use it, and says which build to install.
#
# ## Checking a GPU
#
# ```bash
# srun --gres=gpu:1 --time=15 make gpu-check
# ```
#
# It runs the CUDA tests, resumes two runs exactly, compares scores with the CPU's, and times the loss and a
# few seconds of each kind of `paper` run. It needs pytest and hypothesis, but no network and no Jupyter, and
# begins no run after eight and a half minutes. From its record, `benchmarks/gpu.json`, the next build takes measured
# figures for this page and for [](performance.py). Without a GPU it checks itself on small runs, and that is the only way it has been run.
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
# | Pre-emption | Within a `GraceTime`, the run saves and requeues itself. With none, Slurm requeues it, and it goes on from its last checkpoint. |
# | `scancel` | The run saves and ends, and its figures are cancelled. |
# | An error, or a dead rank | The job fails, and its figures are cancelled. `ctlib status` shows the first error of any rank. |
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
# Both ways are tested on a real Slurm of one node: at their time limit on two CPU ranks, and pre-empted.
# Nothing on this page has run on a GPU or on several nodes: not the pilot, nor the check of the GPU. The test cluster
# has no GPUs and no accounting, so requests for a GPU or a QOS are checked only in the batch script.
#
# ## What it costs
#
# A row that no GPU has [measured](#checking-a-gpu) is **an estimate**; `--pilot` measures yours.
# `benchmarks/cluster.py` runs a step of each kind of `paper` run on tensors without values. It counts the
# arithmetic of convolutions and matrix products, the operators called, and the most memory that
# tensors hold in float32, Adam's included. In a clone, `--dry-run` reads those counts from
# `benchmarks/cluster.json`, and counts only the runs that the file lacks. The
# [scoreboard](scoreboard.py#what-is-still-open) gives the cost of each open claim, which is often far less than its notebook's.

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
    f"{profiling.ROUNDED_FLOPS / 1e12:g} in less, that it needs {profiling.LAUNCH_SECONDS * 1e6:g} "
    "microseconds to start an operator, and that the slower of the two decides. Expect an error of "
    "several times. Memory leaves out the libraries' own, and the hours leave out scoring."
)
rows = [cost(name.replace("/dataset=", ", "), [job]) for name, job in every.items()]
page.table(
    [*rows, cost("all", list(every.values()))],
    "The paper presets, with all their seeds. Memory is the largest run's, on one rank. "
    "pr_modes trains nothing, and 0.1 stands for anything less.",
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
# ## Where to start
#
# `natural_images` tests the paper's main claim, on CIFAR-10 and with a true FID, so keep the rest back until it is
# done. The [scoreboard](scoreboard.py#what-is-still-open) has the command for each pair of methods, and `-p precision tf32` should shorten any image run. `encoders`
# reuses some of its runs. The toy notebooks gain little from a GPU: send them to a CPU partition.
