"""``ctlib report``: any runs as one table, with their mean and spread over the seeds."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import seaborn
from matplotlib import rc_context
from matplotlib.figure import Figure
from tqdm import tqdm

from ctlib.display import plots
from ctlib.files import atomic_write
from ctlib.runs.table import ABOUT

APART = ["status", "fingerprint", "code"]  # with the settings, these tell runs apart
FEATURES = ["extractor", "resolution", "weights"]
FORMULA = re.compile(r"^(?=\s*[=+\-@])")  # what a spreadsheet would run
TEX = {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "\N{PLUS-MINUS SIGN}": r"$\pm$"}
TEX |= {c: f"\\{c}" for c in "&%$#_{}"} | {c: f"${c}$" for c in "<>|"} | {"[": "{[}", "*": "{*}"}


def write(runs: pd.DataFrame, out: Path) -> list[str]:
    """Returns the names of the files."""
    metrics = runs.attrs["metrics"]
    settings = [name for name in runs if name not in {*ABOUT, *metrics, *FEATURES, "seed"}]
    features = runs[FEATURES].apply(_joined, axis=1).rename("measured_on")
    texts = runs[[*settings, *APART]].map(str)
    # A run that several folders hold is one seed, and the copy that has come furthest counts.
    same = texts.drop(columns="status").join([runs.method, runs.seed, features])
    repeated = same.loc[runs.steps_done.sort_values(kind="stable").index].duplicated(keep="last")
    kept = runs.join(features)[~repeated.sort_index()]
    kinds = [kind for kind in kept.measured_on.unique() if kind]
    if len(kinds) > 1:  # they share no scale
        columns = {
            metric + f" ({kind})" * bool(kind): kept[metric].where(kept.measured_on == kind)
            for metric in metrics
            for kind in [*kinds, ""]
        }
        kept = kept.drop(columns=metrics).join(pd.DataFrame(columns))
        metrics = [m for m in columns if columns[m].count()]
    swept = _swept(kept.method + kept.measured_on, texts.loc[kept.index])
    swept += ["status"] * ("status" not in swept and any(kept.status != "finished"))
    kept = kept.assign(**{name: kept[name].astype(object).fillna("unset") for name in swept})
    if "fingerprint" in swept:  # two sets of one name
        kept = kept.assign(data="as in " + kept.groupby("fingerprint").folder.transform("first"))
        swept[swept.index("fingerprint")] = "data"
    groups = kept.groupby(["method", *swept, *["measured_on"] * bool(kinds)], sort=False)
    summary = pd.DataFrame(
        {metric: groups[metric].agg(_mean_and_spread) for metric in metrics}
        | {"seeds": groups.size()}
    ).reset_index()
    files: dict[str, Any] = {
        "runs.csv": _escaped(runs, _inert).to_csv(index=False),
        "table.md": _escaped(summary, _markdown).to_markdown(index=False, disable_numparse=True),
        "table.tex": _escaped(summary, _latex).style.hide().to_latex(),
    }
    out.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        with atomic_write(out / name) as file:
            file.write(text.encode())
    with rc_context({"text.parse_math": False}):
        for metric in tqdm(metrics, "Plotting", unit="metric", leave=False, delay=2):
            for suffix, figure in _figures(kept.dropna(subset=metric), metric, swept):
                name = re.sub(r"\W+", "_", f"{metric}{suffix}").strip("_") + ".png"
                with atomic_write(out / name) as file:
                    figure.savefig(file, format="png", dpi=130)
                files[name] = figure
    return list(files)


def _joined(values: pd.Series) -> str:
    return " ".join(str(value).removesuffix(".0") for value in values.dropna())


def _swept(methods: pd.Series, settings: pd.DataFrame) -> list[str]:
    """The data, and the settings that tell a method's runs apart and follow from no other."""
    found = ["dataset"] if settings.dataset.nunique() > 1 else []
    for name in sorted(settings, key=lambda name: (name != "rho", name != "batch_size")):
        if settings[name].groupby([methods, *(settings[key] for key in found)]).nunique().max() > 1:
            found.append(name)
    return found


def _mean_and_spread(values: pd.Series) -> str:
    if values.count() < 2:
        return f"{values.mean():.4g}" if values.count() else ""
    return f"{values.mean():.4g} \N{PLUS-MINUS SIGN} {values.std():.2g}"


def _escaped(table: pd.DataFrame, escape: Callable[[Any], Any]) -> pd.DataFrame:
    return table.map(escape).rename(columns=escape)


def _inert(value: Any) -> Any:
    return FORMULA.sub("'", value) if isinstance(value, str) else value


def _markdown(value: Any) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~{}]", r"\\\g<0>", " ".join(str(value).split()))


def _latex(value: Any) -> str:
    return " ".join(str(value).split()).translate(str.maketrans(TEX))


def _figures(runs: pd.DataFrame, metric: str, swept: Sequence[str]) -> Iterator[tuple[str, Figure]]:
    """A heat map for each method if two settings were swept, and else a plot against each."""
    if runs.empty:
        return
    if len(swept) == 2:
        methods = runs.groupby("method", sort=False)
        figure = Figure((6, 3.4 * len(methods)), layout="constrained")
        axes = figure.subplots(len(methods), squeeze=False)[:, 0]
        for ax, (method, group) in zip(axes, methods, strict=True):
            means = group.pivot_table(metric, *swept)
            seaborn.heatmap(means, annot=True, fmt=".3g", cmap="viridis", cbar=False, ax=ax)
            ax.set_title(f"{method}: mean {metric}", fontsize="medium")
        yield "", figure
        return
    for name in swept or ["method"]:
        figure = Figure((6, 3.6), layout="constrained")
        ax = figure.subplots()
        if name == "method" or not all(isinstance(v, int | float) for v in runs[name]):
            seaborn.stripplot(runs.astype({name: str}), x=metric, y=name, hue="method", ax=ax)
        else:
            plots.over_seeds(ax, runs.astype({name: float}), name, metric)
            plots.legend_above(figure, ax)
            if 0 < 30 * runs[name].min() < runs[name].max():
                ax.set_xscale("log")
        yield f"_by_{name}" * (len(swept) > 1), figure
