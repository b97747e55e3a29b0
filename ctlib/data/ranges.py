"""Which stored values are black and white. One range holds for a whole set."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctlib.errors import UserError

Range = tuple[float, float]
BYTES: Range = (0, 255)
WORDS: Range = (0, 65535)
OVER_14_BITS = 2**14  # cameras and scanners leave the top bits of 16 unused
SLACK = 0.1  # of the range: a generator with no final clamp overshoots a little


class Extent(NamedTuple):
    """The least and the greatest value that was seen."""

    low: float = np.inf
    high: float = -np.inf

    def including(self, values: NDArray[Any]) -> "Extent":
        return Extent(min(self.low, float(values.min())), max(self.high, float(values.max())))

    def fits(self, black: float, white: float, slack: float = SLACK) -> bool:
        room = slack * (white - black)
        return black - room <= self.low and self.high <= white + room

    def usual_range(self, floats: bool, name: str) -> Range:
        """The range that holds the values, if they reach where no narrower one does."""
        for (black, white), reached in (
            ((0, 1), self.low <= 0.25 < self.high),
            ((-1, 1), self.low <= -0.5),
            (BYTES, self.high >= 16),
            (WORDS, self.high >= OVER_14_BITS and not floats),
        ):
            if reached and self.fits(black, white, SLACK * floats):
                return black, white
        raise self.ambiguous(name)

    def ambiguous(self, name: str) -> UserError:
        return UserError(
            f"the values of {name} run from {self.low:.5g} to {self.high:.5g}, so their range is "
            "ambiguous: state black and white, as in --value-range=-1,1 or value_range=(0, 4095)"
        )


def to_bytes(values: NDArray[Any], black: float, white: float) -> NDArray[np.uint8]:
    if values.dtype == np.uint8 and (black, white) == BYTES:
        return values
    scaled = (values.astype(np.float64) - black) * (255 / (white - black))
    return scaled.round().clip(0, 255).astype(np.uint8)
