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
# Which of the papers' claims hold? Each verdict is computed from the [recorded runs](results.md),
# by the test in its notebook and by [one rule](results.md#verdicts). **Only a run at the published
# settings is a verdict on a paper.** Our short recipes train other networks at other rates, for a
# small part of the time, and a longer run can reverse what they find. Claims that no paper makes are
# counted apart. A claim on which two data sets disagree is inconclusive.

# %% tags=["remove-input"]
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from ctlib.display import page
from ctlib.launch import jobs, preflight, slurm
from ctlib.runs import profiling
from ctlib.runs.recorded import recorded, results_root
from ctlib.runs.results import Finding, Run
from ctlib.runs.table import table
from ctlib.study import Claim, RunSpec, catalogue
from ctlib.study.claims import judge
from ctlib.study.pools import Pool, leading, pools
from ctlib.study.showing import marked, pool_origin, show_verdicts

PUBLISHED, SHORT, OURS = KINDS = (
    "the papers' claims, at the published settings",
    "the papers' claims, with our short recipes",
    "our own claims",
)
Judged = tuple[list[Pool], list[Finding]]


def judged(claims: list[Claim], found: list[Pool]) -> Judged:
    """Each claim once. It is inconclusive if its data sets disagree."""
    found_in = [(pool, finding) for pool in found for finding in pool.findings(claims)]
    findings = []
    for claim in claims:
        measured = [(pool, f) for pool, f in found_in if f.id == claim.id and f.evidence]
        measured = [(pool, f) for pool, f in measured if f.verdict != "not run"] or measured
        verdicts = {f.verdict for _, f in measured} or {"not run"}
        evidence = [
            f"{pool.parameters.dataset}: " * (len(measured) > 1) + f.evidence
            for pool, f in measured
        ]
        verdict = verdicts.pop() if len(verdicts) == 1 else "inconclusive"
        published = any(pool.published for pool, _ in measured)
        findings.append(claim.finding(verdict, ". ".join(evidence), published))
    return [pool for pool in found if any(p is pool and f.evidence for p, f in found_in)], findings


def kinds(notebook: catalogue.Notebook) -> dict[str, Judged]:
    found, figures = leading(pools(notebook.study, results_root())), notebook.study.reproduces
    theirs = [claim for claim in notebook.claims if figures.keys() & claim.source.split(", ")]
    return {
        PUBLISHED: judged(theirs, [pool for pool in found if pool.published]),
        SHORT: judged(theirs, [pool for pool in found if not pool.published]),
        OURS: judged([claim for claim in notebook.claims if claim not in theirs], found),
    }


def tally(findings: Iterable[Finding]) -> list[page.Cell]:
    verdicts = [found.verdict for found in findings]
    return [marked(v, f"{verdicts.count(v)} {v}") for v in dict.fromkeys(verdicts)]


def counts(findings: list[Finding]) -> list[page.Cell]:
    smaller = sum(found.verdict == "not run" and bool(found.evidence) for found in findings)
    return tally(findings) + [page.Cell(f"a smaller run measures {smaller}", "muted")] * (
        smaller > 0
    )


board = [(book, kinds(book)) for book in map(catalogue.load, catalogue.book_notebooks())]
rows = []
for notebook, found in board:
    title = page.Cell(notebook.title, link=f"../{notebook.study.notebook}.html")
    about = ", ".join(notebook.study.reproduces) or "our own study"
    about += "; it shows samples, and makes no claim" * (not notebook.claims)
    own = {kind: counts(found[kind][1]) for kind in KINDS}
    rows.append({"page": [title, page.Cell(about, "muted")], **own})
totals = {kind: tally(f for _, found in board for f in found[kind][1]) for kind in KINDS}
page.table(
    [{"page": "All", **totals}, *rows],
    "Claims by verdict. Each page has its figures, and the commands that repeat its records.",
)

# %% [markdown]
# We worked from the appendix of {cite:t}`zheng2021`, so two results of its main text go by name
# and not by number. The experiments of {cite:t}`simon2019` have their poster's names. Figures that
# only show samples get no verdict, and Tables 5 and 7 to 12 describe networks.
#
# ## What is still open
#
# These claims of the papers have not been run at the published settings, or have too few seeds. Each
# command trains only the runs that its claims compare. Add `--dry-run` to see which inputs it lacks,
# or `--slurm` to [send it to a cluster](cluster.py). Once it has finished, give its `--out` folder to
# `ctlib record`, and `make book` puts its verdicts on this page. `SAMPLES_1` and so on stand for your
# own sets of generated images. A claim whose seeds disagree is not listed, because further seeds
# cannot change that verdict.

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
    "Costs cover all the seeds and leave out scoring. A GPU-hour is an estimate that can be several "
    "times off, unless make gpu-check has measured that kind of run. CPU-hours come from a few steps "
    "on the machine that built this book.",
)

# %% [markdown]
# ## At the published settings
#
# A measured range runs over the seeds. *Our set-up* marks a claim for which we had to
# [reconstruct](differences.md) a part of the experiment.


# %% tags=["remove-input"]
def show_all(kind: str) -> None:
    for notebook, found in board:
        used, findings = found[kind]
        if findings:
            page.heading(notebook.title, link=f"../{notebook.study.notebook}.html")
            show_verdicts(findings, " ".join(map(pool_origin, used)), mark_ours=kind == PUBLISHED)


show_all(PUBLISHED)

# %% [markdown]
# ## With our short recipes

# %% mystnb={"code_prompt_hide": "Hide every claim", "code_prompt_show": "Show every claim"} tags=["remove-input", "hide-output"]
show_all(SHORT)

# %% [markdown]
# ## Our own claims

# %% mystnb={"code_prompt_hide": "Hide every claim", "code_prompt_show": "Show every claim"} tags=["remove-input", "hide-output"]
show_all(OURS)
