"""``ctlib evaluate``: opening any sources with one protocol, and scoring them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from ctlib.data import idx, named
from ctlib.data.arrays import MAIN_KEYS, ArrayFile, Arrays
from ctlib.data.finding import find_set
from ctlib.data.images import Images, natural_shape
from ctlib.data.source import Source
from ctlib.errors import UserError, warn
from ctlib.metrics.copies import identities
from ctlib.metrics.curves import MIN_SAMPLES, PRCurve
from ctlib.metrics.distances import FEW_SAMPLES, warn_if_few
from ctlib.metrics.features import KINDS, Extractor, checked_resolution
from ctlib.metrics.samples import as_samples, check_widths
from ctlib.metrics.scores import ESTIMATORS, FeatureSet, compare, fewest_samples
from ctlib.metrics.statistics import load_statistics, save_statistics

USUAL_WIDTHS = {2048: "inception", 384: "dinov2"}
MAX_INCEPTION_SIZE = 1024
MANY_COPIES = 0.05  # of a set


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
        self.options, self.paths = options, [real, *fakes]
        if statistics and (statistics.suffix != ".npz" or statistics.exists()):
            raise UserError(f"--save-statistics is {statistics}: name a new .npz file")
        self.names = _short_names(self.paths)
        self._saved: dict[str, dict[str, Any]] = {}
        self._beside: dict[str, FeatureSet] = {}  # the statistics that a reference batch holds
        found = [find_set(path)[1] for path in self.paths]
        # Beside features or statistics, a reference batch's own statistics spare us the network.
        self._images_only = all(map(_has_images, found))
        self._opened = list(map(self._open, found, self.paths, self.names))
        self._arrays = [item for item in self._opened if isinstance(item, FeatureSet)]
        for side in self._arrays:
            self._check_width(side)
        self.extractor: Extractor | None = None
        self.protocol: dict[str, Any] = next(
            iter(self._saved.values()), {"features": options.features or "given"}
        )
        self._check_saved({"features": options.features or self.protocol["features"]})
        if sources := [item for item in self._opened if isinstance(item, Source)]:
            self._choose_features(sources)
        self._check_saved(self.protocol)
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
            for side in (self.real, fake) if index == 1 else (fake,):
                _warn_of_copies(side)
            scores, curves = compare(
                self.real, fake, options.estimator, options.repeats, options.seed
            )
            if count := min(filter(None, (self.real.count, fake.count)), default=0):
                warn_if_few(count, fake.width)
            if curves:
                self.curves[fake.name] = curves
                if count < FEW_SAMPLES:
                    warn(f"a curve from {count:,} samples is rough: use {FEW_SAMPLES:,} or more")
            if self.extractor and fake.features is not None:
                scores |= self.extractor.class_scores(fake.features)
            named_by = {"real": self.real.name, "fake": fake.name}
            made_by = {"features": self.protocol["features"], "protocol": self.protocol}
            self.scores.append(named_by | scores | made_by)
            yield self.scores[-1]

    def _open(self, found: Source | Arrays, path: str, name: str) -> FeatureSet | Source:
        if isinstance(found, ArrayFile) and _has_statistics(found):
            side, protocol = load_statistics(found, name)
            self._saved |= {name: protocol} if "size" in protocol else {}
            if not self._images_only:
                return side
            self._beside[name] = side
        if isinstance(found, Arrays):
            if found.main.ndim <= 2:
                features = as_samples(path, found.main, 0)
                self._check_count(path, len(features))
                return FeatureSet(name, features)
            found = found.images()
        self._check_count(path, len(found))
        return found.with_range(self.options.value_range, shared=True)

    def _check_count(self, path: str, count: int) -> None:
        if count < (least := fewest_samples(self.options.estimator)):
            raise UserError(
                f"{path} has too few samples, {count}: "
                f"give at least {least} for the {self.options.estimator} estimator"
            )

    def _choose_features(self, sources: list[Source]) -> None:
        stated = {key: value for key, value in vars(self.options).items() if value is not None}
        saved = next(iter(self._saved.values()), {})
        given = {key: value for key, value in saved.items() if key != "weights"} | stated
        sides, colours = zip(*map(natural_shape, sources), strict=True)
        # The smallest, or sharpness alone would tell the sets apart.
        side = min(*sides, given.get("crop") or sides[0])
        name = given.get("features") or self._usual_features(side, max(colours))
        channels = given.get("channels", max(colours) if name in ("pixels", "digits") else 3)
        resolution = checked_resolution(name, given.get("resolution"))
        size = given.get(
            "size", min(side, MAX_INCEPTION_SIZE if name == "inception" else resolution)
        )
        Images("", sources[0], size, channels, given.get("crop"))  # checks them before a download
        weights = given.get("weights") or (self._real_digits() if name == "digits" else None)
        precision = given.get("precision", "float32")
        self.extractor = Extractor(name, weights, resolution, self.options.device, precision)
        shape = {"size": size, "channels": channels, "crop": given.get("crop")}
        self.protocol = self.extractor.protocol | shape

    def _usual_features(self, side: int, channels: int) -> str:
        for statistics in self._beside.values():
            if statistics.width in USUAL_WIDTHS:
                return USUAL_WIDTHS[statistics.width]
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

    def _check_width(self, side: FeatureSet) -> None:
        for other in self._arrays[:1]:
            check_widths(other.width, side.width, (other.name, side.name))

    def _check_saved(self, wanted: dict[str, Any]) -> None:
        for (name, saved), (key, value) in product(self._saved.items(), wanted.items()):
            if saved.get(key) != value:
                raise UserError(
                    f"{name} was made with {key} {saved.get(key)}, not {value}: "
                    "use its settings, or save the statistics again"
                )

    def _side(self, index: int) -> FeatureSet:
        item, name, p = self._opened[index], self.names[index], self.protocol
        if isinstance(item, FeatureSet):
            return item
        assert self.extractor
        # Generated images have the framing of the cropped data already.
        images = Images(name, item, p["size"], p["channels"], None if index else p["crop"])
        self._check_width(FeatureSet(name, self.extractor.of_pixels(images.read([0]))))
        side = FeatureSet(
            name, as_samples(f"the features of {name}", self.extractor(images), MIN_SAMPLES)
        )
        if (beside := self._beside.get(name)) and USUAL_WIDTHS.get(beside.width) == p["features"]:
            check_widths(beside.width, side.width, (f"sigma of {name}", "the network"))
            side.statistics = beside.statistics
            warn(
                f"the Frechet distance uses the mu and sigma in {name}, "
                f"and the other scores its {side.count:,} images"
            )
        return side


def _has_statistics(file: Arrays) -> bool:
    return {"mu", "sigma"} <= {*file.keys}


def _has_images(found: Source | Arrays) -> bool:
    if isinstance(found, Source):
        return True
    return (
        not (_has_statistics(found) and {*MAIN_KEYS}.isdisjoint(found.keys)) and found.main.ndim > 2
    )


def _warn_of_copies(side: FeatureSet) -> None:
    if side.features is not None:
        count, different = len(side.features), identities(side.features)[0].max() + 1
        # On a line, many samples lie as close together as copies do.
        if side.width > 1 and count - different > MANY_COPIES * count:
            warn(
                f"{side.name} has only {different:,} different samples among {count:,}: "
                "copies shrink the k-NN balls, and a few of each barely move the curve"
            )


def _short_names(paths: list[str]) -> list[str]:
    """The fewest last parts of the paths that tell them apart. A repeated FAKE gets a number."""
    parts = [Path(path).expanduser().absolute().parts for path in paths]
    for depth in range(1, max(map(len, parts)) + 1):
        names = [str(Path(*own[-depth:])) for own in parts]
        if len(set(names)) == len(set(parts)):
            break
    seen = [names[1:i].count(name) for i, name in enumerate(names)]
    return [f"{name} #{n + 1}" if n else name for name, n in zip(names, seen, strict=True)]
