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
# small part of the time, and a longer run can reverse what they find.

# %% tags=["remove-input"]
from ctlib.display import page
from ctlib.records.recorded import results_root
from ctlib.records.results import Finding
from ctlib.study import catalogue
from ctlib.study.pools import Pool, leading, pools
from ctlib.study.showing import pool_origin, show_verdicts, tally

notebooks = [catalogue.load(name) for name in catalogue.book_notebooks()]
judged = {
    notebook.study: [
        (pool, pool.findings(notebook.claims))
        for pool in leading([p for p in pools(notebook.study, results_root()) if not p.unmet])
    ]
    for notebook in notebooks
}


def outcome(found: list[tuple[Pool, list[Finding]]], published: bool) -> list[page.Cell]:
    own = [findings for pool, findings in found if pool.published == published]
    counts = tally(finding for findings in own for finding in findings)
    return counts or [page.Cell("samples, and no claim" if own else "not run")]


page.table(
    [
        {
            "page": page.Cell(study.name, link=f"../{study.notebook}.html"),
            "reproduces": ", ".join(study.reproduces) or "our own study",
            "at the published settings": outcome(found, True) if study.reproduces else None,
            "with our short recipes": outcome(found, False),
        }
        for study, found in judged.items()
    ],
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
def show_all(published: bool) -> None:
    for study, found in judged.items():
        for pool, findings in found:
            if pool.published == published and findings:
                page.heading(study.name, link=f"../{study.notebook}.html")
                show_verdicts(findings, pool_origin(pool), mark_ours=published)


show_all(published=True)

# %% [markdown]
# ## With our short recipes

# %% mystnb={"code_prompt_hide": "Hide every claim", "code_prompt_show": "Show every claim"} tags=["remove-input", "hide-output"]
show_all(published=False)
