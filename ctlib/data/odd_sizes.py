"""Files whose size sets them apart from their set, as a contact sheet's does among samples."""

from collections import Counter
from collections.abc import Sequence

from PIL import Image
from tqdm import tqdm

from ctlib.data.folders import ZIP_ERRORS, Folder, Zip
from ctlib.data.pictures import DAMAGE, open_picture
from ctlib.data.source import Source
from ctlib.errors import warn

USUAL = 0.7  # the share of the files that must have one size, for another size to be odd
MAX_FILES = 100_000


def point_out_odd_sizes(source: Source, indices: Sequence[int]) -> None:
    """Warn of them. Only headers are read, and only in a folder or zip."""
    if not isinstance(source, Folder | Zip) or not 0 < len(indices) <= MAX_FILES:
        return
    for some in (source.probes(), tqdm(indices, "checking sizes", delay=3, leave=False)):
        sizes = {source.names[i]: _size(source, source.names[i]) for i in some}
        usual, count = Counter(sizes.values()).most_common(1)[0]
        if not usual or count < USUAL * len(sizes):
            return
    odd = [(name, size) for name, size in sizes.items() if size and size != usual]
    if odd and usual:
        odd.sort(key=lambda file: -file[1][0] * file[1][1])
        named = ", ".join(f"{name} ({width} x {height})" for name, (width, height) in odd[:3])
        more = f" and {len(odd) - 3:,} more" if len(odd) > 3 else ""
        warn(
            f"the images of {source.path} have {usual[0]} x {usual[1]} pixels, but for {named}"
            f"{more}: remove what is no sample, such as a contact sheet, or it is scored as one"
        )


def _size(source: Folder | Zip, name: str) -> tuple[int, int] | None:
    try:
        with source.open(name) as file:
            return open_picture(file).size
    except (*DAMAGE, *ZIP_ERRORS, Image.DecompressionBombError):
        return None  # it is named when it is decoded
