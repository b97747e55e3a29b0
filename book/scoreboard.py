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
from ctlib.display import page
from ctlib.records.recorded import results_root
from ctlib.records.results import Finding
from ctlib.study import Claim, catalogue
from ctlib.study.pools import Pool, leading, pools
from ctlib.study.showing import pool_origin, show_verdicts, tally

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
