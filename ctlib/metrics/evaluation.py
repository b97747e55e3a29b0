"""``ctlib evaluate``: opening any sources with one protocol, and scoring them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlib.data.arrays import MAIN_KEYS, ArrayFile, Arrays
from ctlib.data.dataset import Dataset
from ctlib.data.finding import find_set
from ctlib.data.images import Images, has_colour, usual_side
from ctlib.data.prepared import decoded
from ctlib.data.source import Source
from ctlib.errors import UserError, warn
from ctlib.metrics.copies import find_copies, identities
from ctlib.metrics.curves import MIN_SAMPLES, PRCurve
from ctlib.metrics.defaults import labelled_digits, usual_features, usual_limit
from ctlib.metrics.distances import FEW_SAMPLES, warn_if_few
from ctlib.metrics.features import KINDS, Extractor, checked_resolution
from ctlib.metrics.samples import as_samples, check_widths, subsample
from ctlib.metrics.scores import ESTIMATORS, FeatureSet, compare, fewest_samples
from ctlib.metrics.statistics import load_statistics, save_statistics

USUAL_WIDTHS = {2048: "inception", 384: "dinov2"}
MAX_INCEPTION_SIZE = 1024
MANY_COPIES = 0.05  # of a set
MAX_HALF = 5000  # samples, where REAL is halved for its floor
SEARCHED, SEARCH_SIDE = 1000, 32  # the samples that are looked for in REAL, and at what size
PAIRS, PAIR_SIDE = 12, 128  # of those, the ones in the picture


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
    arrays: str | None = None
    max_samples: int | None = None
    device: str = "cpu"
    estimator: str = "classifier"
    repeats: int = 1
    seed: int = 0
    trust_arrays: bool = False

    def __post_init__(self) -> None:
        for name, known in (
            ("features", KINDS),
            ("estimator", ESTIMATORS),
            ("arrays", ("images", "features")),
            ("precision", ("float32", "bfloat16")),
        ):
            if (value := getattr(self, name)) not in (None, *known):
                raise UserError(f"{name} is {value!r}: choose from {', '.join(known)}")
        if 0 < (self.max_samples or 0) < (least := fewest_samples(self.estimator)):
            raise UserError(f"--max-samples is {self.max_samples}: give {least} or more, or 0")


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
        places = [place for path in self.paths if (place := Path(path).expanduser()).exists()]
        found = [find_set(path, places)[1] for path in self.paths]
        for arrays in (item for item in found if isinstance(item, Arrays)):
            arrays.planes = options.arrays
        # Beside features or statistics, a reference batch's own statistics spare us the network.
        self._images_only = all(map(_has_images, found))
        self._opened = list(map(self._open, found, self.paths, self.names))
        arrays_only = (n for n, f in zip(self.names, found, strict=True) if not _has_images(f))
        self._foreign = [name for name in arrays_only if name not in self._saved]
        self.totals = list(map(_length, self._opened))
        self.limit = options.max_samples or 0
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
        elif self._saved:
            self._check_foreign(self.protocol["features"])
        self._check_saved(self.protocol)
        self.scores: list[dict[str, Any]] = []
        self.curves: dict[str, list[PRCurve]] = {}
        self.pairs: dict[str, NDArray[np.uint8]] = {}  # samples, and then their nearest real images
        self._floors: dict[tuple[int | None, int | None], dict[str, Any]] = {}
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
            scores |= self._class_scores(fake) | self._floor(fake)
            scores["nearest"] = self._nearest(index, fake)
            scores |= {"of_real": self.totals[0] or None, "of_fake": self.totals[index] or None}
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
        sides = list(map(usual_side, sources))
        # The smallest, or sharpness alone would tell the sets apart.
        side = min(*sides, given.get("crop") or sides[0])
        name = given.get("features") or self._usual_features(sources, side)
        self._check_foreign(name)
        grey = name in ("pixels", "digits") and not any(map(has_colour, sources))
        channels = given.get("channels", 1 if grey else 3)
        resolution = checked_resolution(name, given.get("resolution"))
        size = given.get(
            "size", min(side, MAX_INCEPTION_SIZE if name == "inception" else resolution)
        )
        Images("", sources[0], size, channels, given.get("crop"))  # checks them before a download
        weights = given.get("weights") or (
            labelled_digits(self.paths[0]) if name == "digits" else None
        )
        precision = given.get("precision", "float32")
        self.extractor = Extractor(name, weights, resolution, self.options.device, precision)
        shape = {"size": size, "channels": channels, "crop": given.get("crop")}
        self.protocol = self.extractor.protocol | shape
        self.limit = given.get("max_samples", usual_limit(name, resolution, self.options.device))

    def _usual_features(self, sources: list[Source], side: int) -> str:
        for statistics in self._beside.values():
            if statistics.width in USUAL_WIDTHS:
                return USUAL_WIDTHS[statistics.width]
        if not self._arrays:
            return usual_features(sources, side)
        if (first := self._arrays[0]).width not in USUAL_WIDTHS:
            raise UserError(
                f"{first.name} holds features of an unknown kind: name it with --features"
            )
        return USUAL_WIDTHS[first.width]

    def _check_width(self, side: FeatureSet) -> None:
        for other in self._arrays[:1]:
            check_widths(other.width, side.width, (other.name, side.name))

    def _check_foreign(self, features: str) -> None:
        """Programs share these networks, but each resizes images in its own way."""
        if self._foreign and features in USUAL_WIDTHS.values() and not self.options.trust_arrays:
            raise UserError(
                f"{self._foreign[0]} does not say how its images were resized, and pytorch-fid and "
                "clean-fid resize differently from ctlib: give the images, or add --trust-arrays "
                f"if it was made as ctlib makes {features} features"
            )

    def _check_saved(self, wanted: dict[str, Any]) -> None:
        for (name, saved), (key, value) in product(self._saved.items(), wanted.items()):
            if saved.get(key) != value:
                raise UserError(
                    f"{name} was made with {key} {saved.get(key)}, not {value}: "
                    "use its settings, or save the statistics again"
                )

    def _side(self, index: int) -> FeatureSet:
        """The whole set, or a random part of it if it is over the limit."""
        over = 0 < self.limit < self.totals[index]
        side = self._part(index, slice(self.limit) if over else None)
        beside = self._beside.get(side.name)
        if beside and USUAL_WIDTHS.get(beside.width) == self.protocol["features"]:
            check_widths(beside.width, side.width, (f"sigma of {side.name}", "the network"))
            side.statistics = beside.statistics
            warn(
                f"the Frechet distance uses the mu and sigma in {side.name}, "
                f"and the other scores its {side.count:,} images"
            )
        return side

    def _part(self, index: int, part: slice | None) -> FeatureSet:
        """A slice of the set in its shuffled order."""
        item, name, p = self._opened[index], self.names[index], self.protocol
        rows = None if part is None else self._rows(index, part)
        if isinstance(item, FeatureSet):
            return item if rows is None else item.rows(rows)
        assert self.extractor
        images = self._images(index, p["size"])
        self._check_width(FeatureSet(name, self.extractor.of_pixels(images.read([0]))))
        features = self.extractor(images, rows)
        return FeatureSet(name, as_samples(f"the features of {name}", features, MIN_SAMPLES))

    def _rows(self, index: int, part: slice) -> NDArray[np.int64]:
        order = np.random.default_rng(self.options.seed).permutation(self.totals[index])
        return np.sort(order[part])

    def _images(self, index: int, size: int) -> Images:
        source, p = self._opened[index], self.protocol
        assert isinstance(source, Source)
        # Generated images have the framing of the cropped data already.
        return Images(self.names[index], source, size, p["channels"], None if index else p["crop"])

    def _nearest(self, index: int, fake: FeatureSet) -> dict[str, Any] | None:
        """Against all of REAL, whatever the limit: a copier may have taken any of it."""
        real, own = self._opened[0], self._opened[index]
        if isinstance(real, Source) and isinstance(own, Source):
            side = min(usual_side(real), usual_side(own), PAIR_SIDE)
            small, rows = min(side, SEARCH_SIDE), self._rows(index, slice(SEARCHED))
            data = Dataset("", decoded(self._images(0, small)))
            found = find_copies(self._images(index, small).read(rows), data)
            shown = (index, rows[found.pairs[:PAIRS, 0]]), (0, found.pairs[:PAIRS, 1])
            self.pairs[fake.name] = np.concatenate(
                [self._images(i, side).read(r) for i, r in shown]
            )
        elif (
            isinstance(real, FeatureSet) and real.features is not None and fake.features is not None
        ):
            samples = subsample(fake.features, SEARCHED, np.random.default_rng(self.options.seed))
            found = find_copies(samples, Dataset("", real.features))
        else:
            return None
        count, excess = len(found.pairs), found.copies - found.real_copies
        if excess > 2.4 * np.sqrt((found.copies + found.real_copies) / count):  # standard errors
            warn(
                f"{fake.name} holds copies of {self.real.name}: {found.copies:.1%} of {count:,} "
                f"samples nearly equal a real one, against {found.real_copies:.1%} of the real "
                "ones, so do not trust its other scores"
            )
        shares = {"copies": found.copies, "real_copies": found.real_copies}
        return {"ratio": found.ratio, **shares, "n_fake": count}

    def _floor(self, fake: FeatureSet) -> dict[str, Any]:
        """Other real samples in FAKE's place. With none to spare, both meet half of REAL."""
        real, used, count = self.real, self.real.count or 0, fake.count or 0
        found: dict[str, Any] = {"floor": None, "beside_floor": None}
        if real.features is None or fake.features is None:
            return found
        if used + count <= self.totals[0] and not (real.statistics or fake.statistics):
            return found | {"floor": self._floor_of(real, self._part(0, slice(used, used + count)))}
        if (count := min(count, used // 2, MAX_HALF)) < fewest_samples(self.options.estimator):
            return found
        order = np.random.default_rng(self.options.seed).permutation
        half, other = map(real.rows, np.sort(order(used)[: 2 * count].reshape(2, -1)))
        fewer = fake.rows(np.sort(order(len(fake.features))[:count]))
        return {"floor": self._floor_of(half, other), "beside_floor": self._scores(half, fewer)}

    def _floor_of(self, real: FeatureSet, other: FeatureSet) -> dict[str, Any]:
        """The counts decide which samples these are, so FAKEs of one count share a floor."""
        if (counts := (real.count, other.count)) not in self._floors:
            self._floors[counts] = self._scores(real, other)
        return self._floors[counts]

    def _scores(self, real: FeatureSet, fake: FeatureSet) -> dict[str, Any]:
        scores, _ = compare(real, fake, self.options.estimator, seed=self.options.seed)
        return scores | self._class_scores(fake)

    def _class_scores(self, side: FeatureSet) -> dict[str, Any]:
        if self.extractor and side.features is not None:
            return self.extractor.class_scores(side.features)
        return {}


def _length(item: FeatureSet | Source) -> int:
    if isinstance(item, Source):
        return len(item)
    return 0 if item.features is None else len(item.features)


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
        names = [str(Path(*path[-depth:])) for path in parts]
        if len(set(names)) == len(set(parts)):
            break
    seen = [names[1:i].count(name) for i, name in enumerate(names)]
    return [f"{name} #{n + 1}" if n else name for name, n in zip(names, seen, strict=True)]
