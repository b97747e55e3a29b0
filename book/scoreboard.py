# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Scoreboard
#
# These are the main findings of the paper on conditional transport (CT) {cite:p}`zheng2021` and of
# the poster of {cite:t}`simon2019`, beside ours. Each [verdict](#verdicts) is computed from
# *recorded runs*, which are stored with the book. **No image experiment has run at its published
# scale.** Our short CPU runs cannot refute a paper, because a longer run could reverse them.

# %% tags=["remove-input"]
import re
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple, get_args

from ctlib.display import page
from ctlib.launch import jobs, preflight, slurm
from ctlib.runs import profiling
from ctlib.runs.recorded import recorded, results_root
from ctlib.runs.results import Finding, Run, Verdict
from ctlib.runs.table import table
from ctlib.study import Claim, RunSpec, catalogue
from ctlib.study.claims import judge
from ctlib.study.pools import Pool, leading, pools
from ctlib.study.showing import marked, pool_origin, show_verdicts

PUBLISHED, SHORT, OURS = KINDS = (
    "the papers' claims, at the published settings",
    "the papers' claims, in our short CPU runs",
    "our own claims",
)
Judged = tuple[list[Pool], list[Finding]]


class Main(NamedTuple):
    """A main finding. ``claims`` matches the ids of the claims that decide it."""

    says: str
    found: str
    claims: str
    scale: str = "short CPU runs"  # where no run has the published settings


MAIN = {
    "normal_normal": [
        Main(
            "Minimising CT fits one normal distribution to another (Fig. 1)",
            "It does, if the navigator learns slowly enough.",
            "normal-descent",
        )
    ],
    "mixture_1d": [
        Main(
            "The forward cost covers modes, and the backward cost seeks them (Fig. 2)",
            "The forward cost covers on every seed. The backward cost seeks on two of three.",
            "forward-covers|backward-seeks",
        )
    ],
    "rare_mode": [
        Main(
            "CT keeps a rare mode (Fig. 3)",
            "CT loses the mode at the same weight as WGAN-GP and sliced Wasserstein do.",
            "ct-keeps-rare-mode",
        )
    ],
    "feature_spaces": [
        Main(
            "CT improves other methods in their own feature spaces (Figs 4 and 11)",
            "On eight Gaussians it beats sliced Wasserstein, but loses to the GAN and to MMD. On other data it loses, or the seeds disagree.",
            "ct-in-(discriminator|slices|critic)-.*",
        )
    ],
    "stability": [
        Main(
            "CT keeps its fit when its navigator is frozen (Figs 7 to 10)",
            "It does, on all four data sets.",
            "ct-holds-.*",
        ),
        Main(
            "GAN and WGAN-GP collapse when their critics are frozen (Figs 7 to 10)",
            "They often get worse, but only WGAN-GP on 25 Gaussians collapses on every seed.",
            ".*-collapses-.*",
        ),
    ],
    "batch_size": [
        Main(
            "With small batches, CT beats the Wasserstein loss (Fig. 13)",
            "Which loss is ahead depends on the seed.",
            "ct-ahead-at-.*",
        )
    ],
    "pr_modes": [
        Main(
            "A classifier estimates precision and recall better than k-means (the poster)",
            "It comes closer to the ideal curves, though it does not reach them.",
            ".*-linear-beats-kmeans",
            "CIFAR-10 and Tiny ImageNet in DINOv2 features",
        )
    ],
    "stacked_mnist": [
        Main(
            "CT finds nearly all 1,000 modes of Stacked-MNIST, while DCGAN collapses (Table 6)",
            "CT finds all of them, but so does DCGAN.",
            "adversarial_ct-covers|dcgan-collapses",
        )
    ],
    "natural_images": [
        Main(
            "DCGAN improves when CT replaces its loss",
            "CT loses on every seed of CIFAR-10, and in one run each on CelebA and bedrooms.",
            "ct-improves-dcgan",
        ),
        Main(
            "SNGAN improves when CT replaces its loss",
            "CT loses on every seed of CIFAR-10, and in one run each on CelebA and bedrooms.",
            "ct-improves-sngan",
        ),
    ],
    "high_resolution": [
        Main(
            "CT trains generators at 128 to 1024 pixels (Figs 6 and 17)",
            "We have not run this at its scale. At ours, the paper's loss draws only patches of colour.",
            "",
            "short CPU runs at 128 pixels",
        )
    ],
}


def judged(claims: list[Claim], found: list[Pool]) -> Judged:
    """Each claim once, with a line for each data set. It is inconclusive if those disagree."""
    found_in = [(pool, finding) for pool in found for finding in pool.findings(claims)]
    findings = []
    for claim in claims:
        measured = [(pool, f) for pool, f in found_in if f.id == claim.id and f.evidence]
        verdicts = {f.verdict for _, f in measured} - {"not run"} or {"not run"}
        evidence = [
            f"On {pool.parameters.dataset}, " * (len(measured) > 1) + f.evidence
            for pool, f in measured
        ]
        verdict = verdicts.pop() if len(verdicts) == 1 else "inconclusive"
        published = any(pool.published for pool, _ in measured)
        findings.append(claim.finding(verdict, "\n".join(evidence), published))
    return [pool for pool in found if any(p is pool and f.evidence for p, f in found_in)], findings


def kinds(notebook: catalogue.Notebook) -> dict[str, Judged]:
    found, figures = leading(pools(notebook.study, results_root())), notebook.study.reproduces
    theirs = [claim for claim in notebook.claims if figures.keys() & claim.source.split(", ")]
    used, short = judged(theirs, [pool for pool in found if not pool.published])
    return {
        PUBLISHED: judged(theirs, [pool for pool in found if pool.published]),
        SHORT: (used, [finding for finding in short if finding.evidence]),
        OURS: judged([claim for claim in notebook.claims if claim not in theirs], found),
    }


def tally(findings: list[Finding]) -> list[page.Cell]:
    counts = Counter(found.verdict for found in findings)
    return [marked(v, f"{counts[v]} {v}") for v in get_args(Verdict) if counts[v]]


def most_seeds(pool: Pool) -> int:
    """Of any one method, since a side trial may have a seed of its own."""
    if not len(pool.runs):
        return pool.parameters.repeats
    return pool.runs.groupby("method").seed.nunique().max()


def deciding(main: Main, found: dict[str, Judged]) -> list[tuple[Finding, str]]:
    """Each of its claims at the published settings, or failing that in a short run; and the scale."""
    chosen = {}
    for kind in (SHORT, PUBLISHED):
        used, findings = found[kind]
        for one in findings:
            if re.fullmatch(main.claims, one.id) and one.verdict != "not run":
                passed = re.search(r"of (\d+ seeds?) passed", one.evidence)
                seeds = passed[1] if passed else f"{max(map(most_seeds, used))} seeds"
                published = "published settings" + " as we reconstruct them" * one.reconstructed
                scale = f"{main.scale if kind == SHORT else published}, {seeds}"
                exact = one.id == "normal-descent"  # no settings were published, and no seed acts
                chosen[one.id] = one, "exact formula, our start values" if exact else scale
    return list(chosen.values())


def main_findings() -> list[dict[str, list[page.Cell]]]:
    """The rows that open this page and the README's results. Muted lines are the page's alone."""
    rows = []
    for notebook, found in board:
        for main in MAIN.get(notebook.study.name, ()):
            decided = deciding(main, found)
            findings = [finding for finding, _ in decided]
            verdicts = {finding.verdict for finding in findings} or {"not run"}
            lines = [line for finding in findings for line in finding.evidence.splitlines()]
            scores = [re.sub("; (with |[0-9]+ of ).*", "", x) for x in lines if x.startswith("On ")]
            scales = dict.fromkeys(scale for _, scale in decided) or [main.scale]
            link = f"../{notebook.study.notebook}.html"
            row = {
                "the paper says": [page.Cell(main.says, link=link)],
                "we found": [page.Cell(main.found), *(page.Cell(x, "muted") for x in scores)],
                "scale": [page.Cell("; ".join(scales))],
                "verdict": tally(findings) if len(verdicts) > 1 else [marked(*verdicts)],
            }
            rows.append(row)
    return rows


board = [(book, kinds(book)) for book in map(catalogue.load, catalogue.book_notebooks())]

# %% tags=["remove-input"]
page.table(
    main_findings(),
    "A finding that rests on several tests counts their verdicts if they differ. The scores of "
    "DCGAN and SNGAN are Frechet distances, and lower is better.",
)

# %% [markdown]
# ## Verdicts
#
# A *claim* is one statement about one method. Its notebook tests it against a threshold that we
# fixed before any run.
#
# | Verdict | Meaning |
# |---|---|
# | `reproduced` | Every seed met the threshold. A claim about training needs at least three seeds. |
# | `not reproduced` | No seed met it, out of at least three. |
# | `inconclusive` | The seeds or data sets disagree, or there are too few seeds. |
# | `not run` | No run has the settings that the claim is about. |
#
# A claim is judged only at the settings of a *preset*, such as `cpu` or `paper`. You may choose the
# seeds, methods, data files, device, precision and scoring features. With any other change, at
# `smoke`, or on the embedded images, you get measurements and the verdict `not run`.
# *Reconstructed* marks a claim whose experiment is [partly our
# design](gallery.py#where-we-differ-from-the-papers).
#
# ## Every claim
#
# Claims differ in importance, so these counts are only an index to the lists below them.


# %% tags=["remove-input"]
def title(notebook: catalogue.Notebook) -> page.Cell:
    return page.Cell(notebook.title, link=f"../{notebook.study.notebook}.html")


def show_all(kind: str) -> None:
    for notebook, found in board:
        used, findings = found[kind]
        if findings:
            page.heading(notebook.title, link=title(notebook).link)
            show_verdicts(findings, " ".join(map(pool_origin, used)), mark_ours=kind == PUBLISHED)


page.table(
    [
        {"page": title(notebook), **{kind: tally(found[kind][1]) for kind in KINDS}}
        for notebook, found in board
        if notebook.claims
    ]
)

# %% mystnb={"code_prompt_hide": "Hide the papers' claims at the published settings", "code_prompt_show": "Show the papers' claims at the published settings"} tags=["remove-input", "hide-output"]
show_all(PUBLISHED)

# %% mystnb={"code_prompt_hide": "Hide the papers' claims in our short CPU runs", "code_prompt_show": "Show the papers' claims in our short CPU runs"} tags=["remove-input", "hide-output"]
show_all(SHORT)

# %% mystnb={"code_prompt_hide": "Hide our own claims", "code_prompt_show": "Show our own claims"} tags=["remove-input", "hide-output"]
show_all(OURS)

# %% [markdown]
# ## What is still open
#
# These claims lack three seeds at the published settings. Each command trains only the runs that
# its claims compare. Add `--dry-run` to see which inputs are missing, or `--slurm` to [use a
# cluster](cluster.py). `SAMPLES_1` and so on stand for your own generated images.

# %% tags=["remove-input"]
# preflight reads "benchmarks/cluster.json" and "benchmarks/gpu.json".
Settings = list[tuple[str, str]]
INPUTS = {  # of the claims that train nothing
    "overlap-linear-ideal": [("dataset", "imagenet")],
    "overlap-linear-beats-kmeans": [("dataset", "imagenet")],
    "given-curves-follow-distance": [("generators", "SAMPLES_1,SAMPLES_2,SAMPLES_3")],
}


def planned(name: str, settings: Settings) -> list[jobs.Job]:
    return jobs.plan_jobs(jobs.choose([name]), [("preset", "paper"), *settings], Path())


@cache
def stand_in(name: str) -> Run:
    """Any recorded run. Its numbers let a claim's test run, to see if a plan has what it needs."""
    return next(run for record in recorded(name, results_root()) for run in record.load_runs())


def gives_verdict(name: str, claim: Claim, settings: Settings) -> bool:
    specs = [s for job in planned(name, [*settings, ("repeats", "1")]) for s in job.plan.runs]
    run = stand_in(name)
    runs = [replace(run, summary=run.summary.model_copy(update={"spec": s})) for s in specs]
    return judge(claim, table(runs), {}, "", True).verdict != "not run"


def settling(notebook: catalogue.Notebook, claim: Claim) -> Settings:
    """Leaves out each data set and method without which the claim still gets a verdict."""
    if not claim.trained:
        return INPUTS.get(claim.id, [])
    study, settings = notebook.study, []
    p = study.resolve(preset="paper", repeats=1)
    sets = [spec.dataset for spec in study.runs(p)] if "dataset" in study.choosing else []
    for key, offered in (("dataset", [*dict.fromkeys(sets)]), ("methods", p.chosen(study.methods))):
        kept, chosen = offered, []
        for value in offered:
            fewer = [other for other in kept if other != value]
            tried = [(key, v) for v in (fewer if key == "dataset" else [",".join(fewer)])]
            if fewer and gives_verdict(study.name, claim, settings + tried):
                kept, chosen = fewer, tried
        settings += chosen
    return settings


profiles: dict[str, profiling.Profile] = {}


def cost(chosen: list[jobs.Job]) -> list[page.Cell]:
    """As a dry run on a CPU gives it. A run that several commands share counts once."""
    wanted = slurm.requests(chosen, slurm.Cluster(None, None, 1, 1, 1, 1, None))
    specs: list[RunSpec] = [request.spec for request in wanted if request.spec]
    profiles.update(
        preflight.profiles((s for s in specs if profiling.kind(s) not in profiles), "cpu")
    )
    hours = {"GPU-hours": 0.0, "CPU-hours": 0.0}
    for spec in specs:
        seconds = spec.steps * profiles[profiling.kind(spec)].seconds_per_step
        hours["GPU-hours" if spec.on_images else "CPU-hours"] += seconds / 3600
    lines = [f"{h:,.{0 if h >= 10 else 1}f} {unit}" for unit, h in hours.items() if h]
    return [
        *map(page.Cell, lines),
        page.Cell(f"{len(specs)} runs" if specs else "scoring only", "muted"),
    ]


def is_open(found: Finding) -> bool:
    return found.verdict == "not run" or bool(re.search(r"of [12] seeds? passed", found.evidence))


commands: dict[str, tuple[list[Claim], list[jobs.Job]]] = {}
for notebook, found in board:
    still_open = {finding.id for finding in found[PUBLISHED][1] if is_open(finding)}
    for claim in (claim for claim in notebook.claims if claim.id in still_open):
        name, settings = notebook.study.name, settling(notebook, claim)
        flags = "".join(f" -p {key} {value}" for key, value in settings)
        line = f"ctlib reproduce {name} --preset paper{flags}"
        commands.setdefault(line, ([], planned(name, settings)))[0].append(claim)
open_rows = [
    {
        "claim": [page.Cell(f"{c.statement} ({c.source.partition(', App')[0]})") for c in claims],
        "command": f"{line} --out {claims[0].id}",
        "cost": cost(chosen),
    }
    for line, (claims, chosen) in commands.items()
]
everything = [job for _, chosen in commands.values() for job in chosen]
page.table(
    [*open_rows, {"claim": "All of them", "command": None, "cost": cost(everything)}],
    "Costs cover all the seeds and leave out scoring. GPU-hours are estimates that can be wrong by "
    "a large factor, unless make gpu-check has measured them. CPU-hours are extrapolated from a few "
    "steps on the machine that built this book.",
)

# %% [markdown]
# ## Recording a run for the book
#
# ```bash
# ctlib record run --label my-cluster
# make book
# ```
#
# This copies a finished notebook's results, or all those under the `--out` folder of
# `ctlib reproduce`, into `results/<experiment>/<preset>/<label>/`. The book then shows them and
# updates this page. `results/` may hold 25 MB, so record further seeds with `--no-pictures`. Files
# that start with `real_` hold training images and are left out, so a record shows real images only
# from the sets that `ctlib` downloads.
#
# Records that differ only in their seeds or methods are judged together, so you can record a study
# seed by seed. Never edit a record: delete it and record again. The build fails if a notebook no
# longer plans a record's runs. The sliders of `normal_normal`, `fit_2d` and `mnist` need a record
# made with `-p sweep True`. Recorded times are wall-clock times on shared cores.
#
# ## A run's folder
#
# A notebook writes into `output_dir`, which defaults to a new folder under `runs/`. Results of
# other settings or code move to a subfolder such as `earlier-1`.
#
# | File | Contents |
# |---|---|
# | `*.png`, `*.pdf` | The figures. |
# | `runs.npz` | For run `i`: `i/samples`, `i/history/<name>` and `i/snapshots/<step>`. Toy comparisons keep only their first seed's samples. |
# | `frames.npz` | The same for each slider position, with `-p sweep True`. |
# | `curves.npz` | In `pr_modes`, an array for each `<experiment>/<estimator>`, indexed by pair, seed, precision or recall, and angle. |
# | `generator-i.pt` | The final weights and settings of run `i`. |
# | `progress/` | Links to each [run's own folder](training_images.md#the-runs-folder), with its log and checkpoint. |
# | `results.json` | The keys below. A non-finite number is `null`. |
#
# | Key | Contents |
# |---|---|
# | `format` | 1. Later releases read every earlier format. |
# | `experiment`, `files` | The notebook's name, and the folder's other files. |
# | `status` | `running`, `finished` or `diverged`. |
# | `identity` | A digest of the parameters, data and training code. |
# | `edited` | Whether the notebook's loss or recipe differed from the book's. `ctlib record` refuses such results until you commit the edit and run again. |
# | `parameters` | Every parameter's value, or `null` if it was unset or unused. |
# | `data` | The data's `name`, `shape` and `fingerprint`. Several sets are listed under `sets`. |
# | `metrics` | Means over the seeds, under names such as `8gaussians/GAN`. |
# | `runs`, `frames` | Each run's `spec` (its settings), `status`, `steps_done`, `metrics`, `seconds`, `commit`, `hardware`, `code` and `fingerprint`. |
# | `claims` | Each claim's `id`, `statement`, `source`, `reconstructed`, `threshold`, `verdict` and `evidence`. |
# | `provenance` | The `commit`, `versions`, `hardware`, `seconds` and `command`. |
#
# ## Models and tables
#
# ```python
# import ctlib
#
# runs = ctlib.load_results("study")  # a pandas DataFrame, with a row for each run
# best = runs.sort_values("class_error").iloc[0]
# images = ctlib.load(best.folder, best.run).sample(64)
# ```
#
# From the shell, `ctlib sample FOLDER --run N --out samples` draws samples, and
# `ctlib report study --out report` summarises every run under a folder:
#
# | File | Contents |
# |---|---|
# | `runs.csv` | A row for each run. Text that a spreadsheet would read as a formula starts with `'`. |
# | `table.md`, `table.tex` | Each metric's mean and standard deviation over the seeds. Runs on other data or code get separate rows, and scores in other features get separate columns. |
# | `*.png` | Each metric against the swept settings. |
#
# A row's scores belong to its `steps_done`. To score a finished run of `ctlib train` again, repeat
# its command with another `extractor`, `resolution` or `samples`.
