"""Plans, verdicts and recorded runs, as a page shows them."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, get_args

import pandas as pd
from matplotlib.figure import Figure

from ctlib.display import page
from ctlib.objectives.base import Objective
from ctlib.runs.recorded import recorded, results_root
from ctlib.runs.results import Finding, Results, ResultsFolder, Verdict
from ctlib.runs.spec import RunSpec
from ctlib.study import catalogue
from ctlib.study.claims import Claim
from ctlib.study.definition import Study
from ctlib.study.pools import Pool, leading, pools

MARKS = dict(zip(get_args(Verdict), "\N{CHECK MARK}\N{BALLOT X}?\N{EN DASH}", strict=True))
OBSERVING = {"seed", "log_every", "snapshot_steps", "snapshot_size"}
OURS = "ctlib.objectives"
NO_RECORD = "No such run is recorded here."
COPIES = {  # that records read: the name of the publisher's set, and what the copy holds
    "celeba-20k": ("celeba", "20,000 CelebA faces at 64 pixels, cropped tighter than in the paper"),
    "celeba-hq-2087": ("celeba_hq", "2,087 CelebA-HQ faces at 1024 pixels"),
    "lsun-bedrooms-10k": ("lsun", "10,000 LSUN bedrooms, 256 pixels on the short side"),
    "cifar10-train-jpeg.zip": ("cifar10", "CIFAR-10's training images as slightly lossy JPEGs"),
    "cifar10-train-png": ("cifar10", "CIFAR-10's training images as PNG files"),
}


class Drawing(NamedTuple):
    """A figure that is drawn from a pool's runs, so that it can span several records."""

    draw: Callable[[pd.DataFrame], Figure]
    choose: Callable[[pd.DataFrame], pd.DataFrame]
    caption: str


def origin(*results: Results, first_seed: bool = False, scale: str = "") -> str:
    """Where a figure came from, for its caption."""
    runs, first = [run for one in results for run in one.runs], results[0]
    start, count = (first.parameters.get(k, usual) for k, usual in (("seed", 0), ("repeats", 1)))
    pairs = [(run.spec.dataset, run.spec.seed) for run in runs]
    pairs = pairs or [(first.data["name"], start + number) for number in range(count)]
    pairs = [pair for pair in pairs if not first_seed or pair[1] == pairs[0][1]]
    machines = [run.hardware for run in runs] or [first.provenance.hardware]
    return _origin(scale or first.parameters["preset"], pairs, machines)


def captioned(caption: str, results: Results) -> str:
    """A figure shows the first seed, unless its caption speaks of the seeds."""
    return f"{caption} {origin(results, first_seed='seeds' not in caption)}"


def runs_origin(preset: str, runs: pd.DataFrame) -> str:
    return _origin(preset, list(zip(runs.dataset, runs.seed, strict=True)), runs.hardware)


def _origin(preset: str, pairs: list[tuple[str, int]], machines: Iterable[str]) -> str:
    """Each data set is named with the seeds that it has."""
    names: dict[str, list[str]] = {}
    for name in dict(pairs):
        seeds = sorted({seed for dataset, seed in pairs if dataset == name})
        which = f"seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}"
        names.setdefault(which, []).append(name)
    data = "; ".join(f"data {', '.join(sets)}, {which}" for which, sets in names.items())
    return f"(Preset {preset}, {data}, {'; '.join(dict.fromkeys(machines))}.)"


def pool_origin(pool: Pool) -> str:
    return origin(*(record.results for record in pool.records), scale=pool.scale)


def marked(verdict: str, text: str = "") -> page.Cell:
    return page.Cell(f"{MARKS[verdict]} {text or verdict}", style=verdict.replace(" ", "-"))


def show_plan(specs: Sequence[RunSpec]) -> None:
    """What sets each run apart, over what all of them share."""

    def words(spec: RunSpec) -> list[str]:
        settings = {"objective": spec.objective} | spec.settings()
        return [f"{name} {value}" for name, value in settings.items() if name not in OBSERVING]

    arms = dict.fromkeys((spec.title, *words(spec)) for spec in specs)
    shared = [word for word in words(specs[0]) if all(word in arm for arm in arms)]
    rows = [
        {"run": name, "settings": ", ".join(w for w in held if w not in shared) or None}
        for name, *held in arms
    ]
    note = f"{', '.join(shared)}. Every other setting has its default."
    if len(rows) > 1:
        page.table(rows, f"All have {note}")
    else:
        page.say(f"The run has {note}")


def show_methods(study: Study, **parameters: object) -> None:
    """One fold with the source of ctlib's methods that it compares, their parents and helpers."""
    specs, parts = study.runs(study.resolve(preset="gpu", repeats=1, **parameters)), []
    for kind in dict.fromkeys(k for spec in specs for k in reversed(spec.kind.__mro__)):
        if issubclass(kind, Objective) and kind.__module__.startswith("ctlib."):
            source, module = inspect.getsource(kind), vars(inspect.getmodule(kind))
            if "Settings" in vars(kind):
                source = source.replace(inspect.getsource(kind.Settings) + "\n", "")
            called = (v for name, v in module.items() if re.search(rf"[ (*-]{name}\(", source))
            helpers = (f for f in called if inspect.isfunction(f) and f.__module__.startswith(OURS))
            users = "; ".join(dict.fromkeys(spec.title for spec in specs if spec.kind is kind))
            parts += [f"# Trains: {users}\n" * bool(users) + source]
            parts += map(inspect.getsource, helpers)
    page.code("\n\n".join(dict.fromkeys(parts)), "Show the source code of these methods")


def show_verdicts(findings: Sequence[Finding], source: str, mark_ours: bool = True) -> None:
    """A row for each claim, or a grid if several figures make the same claims."""
    measured = [found for found in findings if found.evidence]
    repeated = len({found.statement for found in measured}) < len(measured)
    rows: dict[str, dict[str, object]] = {}
    for found in measured:
        figure = found.source.partition(", Appendix")[0]
        notes = [figure] * (not repeated) + ["reconstructed"] * (found.reconstructed and mark_ours)
        claim = page.Cell(found.statement + f" ({', '.join(notes)})" * bool(notes))
        test = page.Cell(f"Test: {found.threshold}", style="muted")
        row = rows.setdefault(found.statement, {"claim": [claim, test]})
        evidence = list(map(page.Cell, found.evidence.splitlines()))
        if repeated:
            row[figure] = [marked(found.verdict), *evidence]
        else:
            row |= {"measured": evidence, "verdict": marked(found.verdict)}
    others = dict.fromkeys(found.statement for found in findings if found.statement not in rows)
    rest = f"Not run: {'; '.join(others)}. " * bool(others)
    if rows:
        page.table(list(rows.values()), f"Computed verdicts, over the seeds. {rest}{source}")
    elif findings:
        page.say(rest.strip())


def show_lead(notebook: str, figure: str, caption: str, **parameters: object) -> None:
    """A figure from the largest record that has it, and has these parameters."""
    records = recorded(notebook, results_root())
    records = [one for one in records if parameters.items() <= one.results.parameters.items()]
    if found := _with_figure(records, figure):
        _show_figure(found, figure, caption)
    else:
        page.say(NO_RECORD)


def draw_lead(notebook: str, drawing: Drawing) -> None:
    """A drawing of the leading pool that has the most methods for it."""
    found = leading(pools(catalogue.load(notebook).study, results_root()))
    pool = max(found, key=lambda one: drawing.choose(one.runs).method.nunique(), default=None)
    if not (pool and draw_pool(pool, drawing)):
        page.say(NO_RECORD)


def show_pool(
    pool: Pool,
    claims: Sequence[Claim] = (),
    figures: Mapping[str, str] | None = None,
    summary: pd.DataFrame | None = None,
    note: str = "",
    lead: str = "",
    drawings: Sequence[Drawing] = (),
) -> None:
    """Recorded ``figures``, each a name and its caption; drawings; a table; verdicts; commands.

    The figure ``lead`` is left out if the page has opened with it.
    """
    opening = _with_figure(recorded(pool.study.name, results_root()), lead)
    data = "" if "dataset" in pool.study.choosing else pool.parameters.dataset
    page.heading(f"{pool.recipes}: preset {pool.scale}" + f", on {data}" * bool(data))
    for name, caption in (figures or {}).items():
        found = _with_figure(pool.records, name)
        if found and not (name == lead and opening and opening.path == found.path):
            _show_figure(found, name, caption)
    for drawing in drawings:
        draw_pool(pool, drawing)
    if summary is not None:
        page.table(summary, f"{note} {pool_origin(pool)}".strip())
    show_verdicts(pool.findings(claims), pool_origin(pool), mark_ours=pool.published)
    show_commands(pool)


def show_commands(*found: Pool) -> None:
    """What repeats each record on data that a reader can get, and what its training cost."""
    lines, records = [], [record.results for pool in found for record in pool.records]
    for results in records:
        made_by, trained = results.provenance, [*results.runs, *results.frames]
        seconds = sum(run.seconds for run in trained) or made_by.seconds
        commits = " and ".join(dict.fromkeys(run.commit for run in trained)) or made_by.commit
        command = made_by.command
        for copy, (name, _) in COPIES.items():
            command = command.replace(f"dataset {copy}", f"dataset {name}")
        lines.append(
            (command, f"The recorded work took {seconds:,.0f} s, at commit {commits or 'unknown'}.")
        )
    page.commands(lines)
    for copy in sorted(COPIES.keys() & {results.parameters.get("dataset") for results in records}):
        name, holds = COPIES[copy]
        page.say(
            f"We used {copy}, which holds {holds}. The commands name the publisher's set instead. "
            + f"Download it, and run ctlib fetch --have {name}=PATH first." * (name != "cifar10")
        )


def draw_pool(pool: Pool, drawing: Drawing) -> bool:
    """Returns whether the pool has runs for it."""
    if len(runs := drawing.choose(pool.runs)):
        source = runs_origin(pool.scale, runs)
        page.show(drawing.draw(runs), f"{drawing.caption} {source}", drawing.caption)
    return len(runs) > 0


def _with_figure(records: Sequence[ResultsFolder], name: str) -> ResultsFolder | None:
    """Of those on any of the first one's data, the first that compares the most methods."""
    found = [record for record in records if record.picture(name)]
    data = [set(record.results.data["name"].split(", ")) for record in found]
    found = [record for record, names in zip(found, data, strict=True) if names & data[0]]
    return max(found, key=lambda r: len({run.spec.title for run in r.results.runs}), default=None)


def _show_figure(record: ResultsFolder, name: str, caption: str) -> None:
    if file := record.picture(name):
        page.show(file.read_bytes(), captioned(caption, record.results), caption)
