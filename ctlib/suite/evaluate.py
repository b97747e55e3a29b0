"""``ctlib evaluate``: any sources in, and scores, a plot and the curves' arrays out."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ctlib.data import idx, named
from ctlib.data.arrays import ARRAY_SUFFIXES, ArrayFile, open_array
from ctlib.data.images import Images, natural_shape, open_source
from ctlib.data.source import Source
from ctlib.display.curves import draw_curves
from ctlib.errors import UserError, warn
from ctlib.files import atomic_write
from ctlib.metrics.curves import MIN_SAMPLES, PRCurve, slopes
from ctlib.metrics.distances import FEW_SAMPLES, inception_score, warn_if_few
from ctlib.metrics.features import KINDS, Extractor, checked_resolution
from ctlib.metrics.neighbours import KNNScores
from ctlib.metrics.samples import as_samples, check_widths
from ctlib.metrics.scores import ESTIMATORS, Side, compare
from ctlib.metrics.stacked import StackedScore, stacked_mnist_score
from ctlib.metrics.statistics import load_statistics, save_statistics

FORMAT = 1
USUAL_WIDTHS = {2048: "inception", 384: "dinov2"}
MAX_INCEPTION_SIZE = 1024


@dataclass(frozen=True)
class Options:
    """What is None is taken from saved statistics, or else chosen to suit the sources."""

    features: str | None = None
    precision: str | None = None
    weights: str | None = None
    resolution: int | None = None
    size: int | None = None
    crop: int | None = None
    value_range: tuple[float, float] | None = None
    device: str = "cpu"
    estimator: str = "classifier"
    repeats: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        for name, known in (
            ("features", KINDS),
            ("estimator", ESTIMATORS),
            ("precision", ("float32", "bfloat16")),
        ):
            if (value := getattr(self, name)) not in (None, *known):
                raise UserError(f"{name} is {value!r}: choose from {', '.join(known)}")


class Evaluation:
    """Opens and checks every source first, so that a bad one is named before the long work."""

    def __init__(
        self,
        real: str,
        fakes: Sequence[str],
        options: Options,
        out: Path,
        statistics: Path | None = None,
    ) -> None:
        self.options, self.paths, self.out = options, [real, *fakes], out
        if statistics and (statistics.suffix != ".npz" or statistics.exists()):
            raise UserError(f"--save-statistics is {statistics}: name a new .npz file")
        self.names = _short_names(self.paths)
        self._saved: dict[str, dict[str, Any]] = {}
        self._opened = list(map(self._open, self.paths, self.names))
        self._arrays = [item for item in self._opened if isinstance(item, Side)]
        for side in self._arrays:
            self._check_width(side)
        self.extractor: Extractor | None = None
        self.protocol = next(iter(self._saved.values()), {"features": options.features or "given"})
        if sources := [item for item in self._opened if isinstance(item, Source)]:
            self._choose_features(sources)
        for name, protocol in self._saved.items():
            self._check_protocol(name, protocol)
        self.scores: list[dict[str, Any]] = []
        self.curves: dict[str, list[PRCurve]] = {}
        out.mkdir(parents=True, exist_ok=True)
        self.real = self._side(0)
        if statistics:
            statistics.parent.mkdir(parents=True, exist_ok=True)
            save_statistics(self.real, self.protocol, statistics)

    def run(self) -> Iterator[dict[str, Any]]:
        """Each FAKE's scores, as soon as they are known."""
        options = self.options
        for index in range(1, len(self.paths)):
            fake = self._side(index)
            check_widths(self.real.width, fake.width, (self.real.name, fake.name))
            scores, curves = compare(
                self.real, fake, options.estimator, options.repeats, options.seed
            )
            if count := min(filter(None, (self.real.count, fake.count)), default=0):
                warn_if_few(count, fake.width)
            if curves:
                self.curves[fake.name] = curves
                if count < FEW_SAMPLES:
                    warn(f"a curve from {count:,} samples is rough: use {FEW_SAMPLES:,} or more")
            named_by = {"real": self.real.name, "fake": fake.name}
            made_by = {"features": self.protocol["features"], "protocol": self.protocol}
            self.scores.append(named_by | scores | self._class_scores(fake) | made_by)
            yield self.scores[-1]

    def describe(self) -> str:
        """What the numbers are measured on."""
        p = self.protocol
        what = "the given features" if p["features"] == "given" else f"{p['features']} features"
        if "size" in p:
            seen = "" if p["features"] == "pixels" else f", seen at {p['resolution']}"
            what += f" of {p['size']}-pixel images{seen}"
        count = f"{self.real.count:,} samples" if self.real.count else "statistics"
        return f"{what}; real: {self.real.name} ({count})"

    def write(self) -> list[str]:
        """Save the scores, and the curves if there are any. Returns the files' names."""
        with atomic_write(self.out / "scores.json") as file:
            file.write(json.dumps({"format": FORMAT, "scores": self.scores}, indent=1).encode())
        if not self.curves:
            return ["scores.json"]
        precision, recall = np.moveaxis(np.array(list(self.curves.values())), 2, 0)
        arrays = {"names": np.array(list(self.curves)), "precision": precision, "recall": recall}
        with atomic_write(self.out / "curves.npz") as file:
            np.savez_compressed(file, format=FORMAT, lambdas=slopes(), **arrays)
        figure = Figure(figsize=(7.6, 4.6), layout="constrained")
        counts = {scores["fake"]: scores["n_fake"] for scores in self.scores}
        labelled = {f"{name} ({counts[name]:,})": own for name, own in self.curves.items()}
        draw_curves(figure.add_subplot(), labelled, f"{self.options.estimator} estimate")
        figure.supxlabel(self.describe(), fontsize="small", parse_math=False)
        for kind in ("png", "pdf"):
            with atomic_write(self.out / f"curves.{kind}") as file:
                figure.savefig(file, format=kind, dpi=130, bbox_inches="tight")
        return ["curves.png", "curves.pdf", "curves.npz", "scores.json"]

    def _open(self, text: str, name: str) -> Side | Source:
        path = Path(text).expanduser()
        if path.suffix.lower() in ARRAY_SUFFIXES and path.is_file():
            file = ArrayFile(path)
            if {"mu", "sigma"} <= {*file.keys}:
                side, protocol = load_statistics(file, name)
                self._saved |= {name: protocol} if "size" in protocol else {}
                return side
            if file.main.ndim <= 2:
                return Side(name, as_samples(name, file.main, MIN_SAMPLES))
            source: Source = open_array(file, self.options.value_range)
        else:
            source = open_source(text)[1]
        if len(source) < MIN_SAMPLES:
            raise UserError(
                f"{name} has too few images, {len(source)}: give at least {MIN_SAMPLES}"
            )
        return source

    def _choose_features(self, sources: list[Source]) -> None:
        stated = {key: value for key, value in vars(self.options).items() if value is not None}
        saved = next(iter(self._saved.values()), {})
        if stated.get("features") not in (None, saved.get("features", stated.get("features"))):
            self.protocol = {"features": stated["features"]}
            self._check_protocol(*next(iter(self._saved.items())))
        given = {key: value for key, value in saved.items() if key != "weights"} | stated
        sides, colours = zip(*map(natural_shape, sources), strict=True)
        channels = given.get("channels", max(colours))
        name = given.get("features") or self._usual_features(min(sides), channels)
        resolution = checked_resolution(name, given.get("resolution"))
        # The smallest side, or sharpness alone would tell the sets apart.
        size = given.get(
            "size", min(*sides, MAX_INCEPTION_SIZE if name == "inception" else resolution)
        )
        Images("", sources[0], size, channels, given.get("crop"))  # checks them before a download
        weights = given.get("weights") or (self._real_digits() if name == "digits" else None)
        precision = given.get("precision", "float32")
        self.extractor = Extractor(name, weights, resolution, self.options.device, precision)
        shape = {"size": size, "channels": channels, "crop": given.get("crop")}
        self.protocol = self.extractor.protocol | shape

    def _usual_features(self, side: int, channels: int) -> str:
        if not self._arrays:
            return "digits" if channels == 1 and side in (28, 32) else "inception"
        if (first := self._arrays[0]).width not in USUAL_WIDTHS:
            raise UserError(
                f"{first.name} holds features of an unknown kind: name it with --features"
            )
        return USUAL_WIDTHS[first.width]

    def _real_digits(self) -> str | None:
        """REAL, if the digit classifier can learn from it."""
        if (path := Path(self.paths[0]).expanduser()).exists():
            parts = (("train-images", 3), ("train-labels", 1))
            return str(path) if all(idx.find_idx(path, *part) for part in parts) else None
        return "mnist" if named.known_name(self.paths[0]) == "mnist" else None

    def _check_width(self, side: Side) -> None:
        for other in self._arrays[:1]:
            check_widths(other.width, side.width, (other.name, side.name))

    def _check_protocol(self, name: str, saved: dict[str, Any]) -> None:
        wanted = self.protocol | ({"features": f} if (f := self.options.features) else {})
        for key, value in wanted.items():
            if saved.get(key) != value:
                raise UserError(
                    f"{name} was made with {key} {saved.get(key)}, not {value}: "
                    "use its settings, or save the statistics again"
                )

    def _side(self, index: int) -> Side:
        item, name, p = self._opened[index], self.names[index], self.protocol
        if isinstance(item, Side):
            return item
        assert self.extractor
        # Generated images have the framing of the cropped data already.
        images = Images(name, item, p["size"], p["channels"], None if index else p["crop"])
        self._check_width(Side(name, self.extractor.of_pixels(images.read([0]))))
        return Side(
            name, as_samples(f"the features of {name}", self.extractor(images), MIN_SAMPLES)
        )

    def _class_scores(self, fake: Side) -> dict[str, Any]:
        if fake.features is None or not self.extractor:
            return {}
        if self.extractor.name == "inception":
            logits = self.extractor.logits(fake.features)
            return {"inception_score": inception_score(logits, min(10, len(logits) // MIN_SAMPLES))}
        if self.extractor.name == "digits" and self.protocol["channels"] == 3:
            probabilities = self.extractor.logits(fake.features).softmax(dim=2)
            return {"stacked_mnist": stacked_mnist_score(probabilities)._asdict()}
        return {}


def table(scores: list[dict[str, Any]]) -> list[list[str]]:
    """A row for each score, and a column for each FAKE."""
    inception = scores[0]["features"] == "inception"
    rows = {
        "": "fake",
        "samples": "n_fake",
        "FID" if inception else "Frechet distance": "frechet_distance",
        "KID" if inception else "kernel distance (KID)": "kid",
        "Inception score": "inception_score",
        "curve F_8 (recall)": "curve f8",
        "curve F_1/8 (precision)": "curve f1_8",
        **{f"k-NN {key}": f"knn {key}" for key in KNNScores._fields},
        "k-NN real samples": "knn n_real",
        "k-NN fake samples": "knn n_fake",
        **{f"stacked {key}": f"stacked_mnist {key}" for key in StackedScore._fields},
    }

    def text(value: Any, keys: str) -> str:
        for key in keys.split():
            value = value and value.get(key)
        return "-" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)

    cells = [[name, *(text(own, keys) for own in scores)] for name, keys in rows.items()]
    return [row for row in cells if set(row[1:]) != {"-"}]


def _short_names(paths: list[str]) -> list[str]:
    """The fewest last parts of the paths that tell them apart. A repeated FAKE gets a number."""
    parts = [Path(path).expanduser().absolute().parts for path in paths]
    for depth in range(1, max(map(len, parts)) + 1):
        names = [str(Path(*own[-depth:])) for own in parts]
        if len(set(names)) == len(set(parts)):
            break
    seen = [names[1:i].count(name) for i, name in enumerate(names)]
    return [f"{name} #{n + 1}" if n else name for name, n in zip(names, seen, strict=True)]
