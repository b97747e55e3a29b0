"""One image file, decoded as a viewer shows it and fitted to a square."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from itertools import islice
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageOps, ImageSequence, UnidentifiedImageError

from ctlib.data.ranges import BYTES, WORDS, Range, to_bytes
from ctlib.errors import UserError

# Pillow starts another program for these, or has no decoder of its own, or they are icons.
LEFT_OUT = ("EPS", "IPTC", "BUFR", "GRIB", "HDF5", "MPEG", "WMF", "CUR", "ICNS", "ICO")
MOSTLY_NO_PICTURES = (".bw", ".fit", ".msp", ".pcd", ".vst")
UNREADABLE = (".heic", ".heif", ".jxl")  # pictures all the same, so skipping them would mislead
DEEP_COLOUR = re.compile(r"(RGB[AX]?|LA);16[BLN]")
DAMAGE = (OSError, ValueError, SyntaxError, EOFError, LookupError, RuntimeError, struct.error)
TIFFS = (".tif", ".tiff")
SUBFILE_TYPE, PREVIEW_OR_MASK = 254, 0b101  # a TIFF tag, and its bits that mark what is no page
FAINT = 16  # of 255


@cache
def _formats() -> dict[str, str]:
    """Pillow's name of the format for each suffix."""
    known = Image.registered_extensions().items()
    return {suffix: name for suffix, name in known if name in Image.OPEN and name not in LEFT_OUT}


@cache
def picture_suffixes() -> tuple[str, ...]:
    return (*_formats().keys() - MOSTLY_NO_PICTURES, ".mpo", ".avif", *UNREADABLE)


@cache
def _readers() -> tuple[str, ...]:
    return tuple(dict.fromkeys(["PNG", "JPEG", "WEBP", *_formats().values()]))


def open_picture(file: IO[bytes]) -> Any:
    """Only the header is read."""
    return Image.open(file, formats=_readers())


def tiff_pages(file: IO[bytes]) -> list[int]:
    """The places of a TIFF's pages after the first."""
    try:
        image = Image.open(file, formats=["TIFF"])
    except (*DAMAGE, Image.DecompressionBombError):
        return []  # it is of another format, or is named when it is decoded
    tags = (page.tag_v2 for page in islice(ImageSequence.Iterator(image), 1, None))  # type: ignore[attr-defined]
    return [page.offset for page in tags if not page.get(SUBFILE_TYPE, 0) & PREVIEW_OR_MASK]


def turned_to(tiff: bytes, page: int) -> bytes:
    """The file with a header that names this page as its first. Pillow would walk to it."""
    width = 8 if b"+" in tiff[2:4] else 4  # BigTIFF's places are wider
    place = page.to_bytes(width, "little" if tiff.startswith(b"II") else "big")
    return b"".join([tiff[:width], place, memoryview(tiff)[2 * width :]])


class PictureFile:
    """The bytes of an image file. Its ``dtype`` is known before its pixels are decoded."""

    def __init__(self, content: bytes, name: str) -> None:
        self._content, self.name = content, name
        with self._reading():
            self._image = image = open_picture(io.BytesIO(content))
        self._deep_colour = bool(image.tile and DEEP_COLOUR.fullmatch(_layout(image.tile[0])))
        deep = self._deep_colour or image.mode.startswith("I;16")
        wider = {"F": "float32", "I": "int32"}.get(image.mode)
        self.dtype = np.dtype(wider or ("uint16" if deep else "uint8"))

    def values(self) -> NDArray[Any]:
        """The upright picture's grey or colour as it is stored, without transparency."""
        image = self._upright
        if self._deep_colour:
            return np.asarray(image, np.uint16)[..., :3] * 256 + self._low_bytes()
        if self.dtype == np.uint8 and image.mode not in ("L", "RGB"):
            return np.asarray(image.convert("RGBA"))[..., :3]
        return np.asarray(image)

    def shown(self, span: Range) -> Image.Image:
        """The upright picture in 8-bit sRGB or grey, with no transparency."""
        image, shallow = self._upright, self.dtype == np.uint8
        profile = image.info.get("icc_profile")
        clear = None if shallow else image.info.get("transparency")
        as_decoded = span == BYTES if shallow else self._deep_colour and span == WORDS
        if clear is not None or not as_decoded:
            values = self.values()
            if not np.isfinite(values).all():
                raise UserError(f"{self.name} holds NaN or infinity: remove it")
            scaled = Image.fromarray(to_bytes(values, *span))
            if clear is not None:
                scaled.putalpha(Image.fromarray(np.atleast_3d(values != clear).any(axis=2)))
            elif image.has_transparency_data:
                scaled.putalpha(image.convert("RGBA").getchannel("A"))
            image = scaled
        with self._reading():
            return flatten(image, profile)

    @cached_property
    def _upright(self) -> Image.Image:
        with self._reading():
            self._image.load()
            return ImageOps.exif_transpose(self._image)

    def _low_bytes(self) -> NDArray[np.uint8]:
        """Pillow keeps the high byte of 16-bit colour. The other byte order gives the low one."""
        image = open_picture(io.BytesIO(self._content))
        old = _layout(image.tile[0])
        new = "RGBA" if (grey := old == "LA;16B") else old[:-1] + ("L" if old[-1] == "B" else "B")
        image.tile = [
            part._replace(args=new if part.args == old else (new, *part.args[1:]))
            for part in image.tile
        ]
        with self._reading():
            low = np.asarray(ImageOps.exif_transpose(image))
        return low[..., 1:2] if grey else low[..., :3]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        name = self.name
        try:
            yield
        except Image.DecompressionBombError as error:
            limit = 2 * (Image.MAX_IMAGE_PIXELS or 0)
            raise UserError(f"{name} has over {limit:,} pixels: shrink or remove it") from error
        except UnidentifiedImageError as error:
            if name.lower().endswith(UNREADABLE):
                raise UserError(
                    f"{name} has a format that cannot be read: save it as PNG"
                ) from error
            cause = describe_stranger(self._content) or "no image"
            raise UserError(f"{name} is {cause}: replace or remove it") from error
        except DAMAGE as error:
            raise UserError(f"{name} is damaged ({error}): replace or remove it") from error


def _layout(part: Any) -> str:
    """Pillow's name for the order of the bytes in a part of a file."""
    return str(part.args[0] if isinstance(part.args, tuple) and part.args else part.args)


def describe_stranger(start: bytes) -> str:
    """What a failed download left under the file's name, or nothing if it is none of these."""
    if not start:
        return "empty"
    if start.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, which git lfs pull replaces"
    is_page = start.removeprefix(b"\xef\xbb\xbf").lstrip()[:1] == b"<"
    return "an HTML page, such as a quota or login notice" if is_page else ""


def flatten(image: Image.Image, profile: bytes | None = None) -> Image.Image:
    if image.has_transparency_data:
        # On white, unless only black would show it, as for a white icon.
        pages = (Image.new("RGBA", image.size, colour) for colour in ("white", "black"))
        light, dark = (
            Image.alpha_composite(p, image.convert("RGBA")).convert("RGB") for p in pages
        )
        image = dark if np.ptp(np.asarray(light)) < FAINT <= np.ptp(np.asarray(dark)) else light
    if image.mode not in ("L", "RGB", "CMYK"):
        image = image.convert("RGB")
    if profile:
        with suppress(ImageCms.PyCMSError):  # viewers too pass over a profile that does not fit
            srgb = ImageCms.createProfile("sRGB")
            shown = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
            image = shown or image
    return image.convert("RGB") if image.mode == "CMYK" else image


def fit(image: Image.Image, size: int, channels: int, side: int) -> NDArray[np.uint8]:
    """The central square of ``side`` pixels, resized to shape ``(channels, size, size)``."""
    left, top = (image.width - side) // 2, (image.height - side) // 2
    square = image.crop((left, top, left + side, top + side))
    # Published figures for FFHQ at 256 pixels rest on box averages.
    method = Image.Resampling.LANCZOS if side % size else Image.Resampling.BOX
    small = square.resize((size, size), method).convert("RGB" if channels == 3 else "L")
    return np.asarray(small).reshape(size, size, channels).transpose(2, 0, 1).copy()


def tile(images: NDArray[np.uint8], columns: int) -> NDArray[np.uint8]:
    """``(n, channels, size, size)`` images as one. Those short of a full row are left out."""
    rows, (channels, size, _) = len(images) // columns, images.shape[1:]
    tiles = images[: rows * columns].reshape(rows, columns, channels, size, size)
    return tiles.transpose(2, 0, 3, 1, 4).reshape(channels, rows * size, columns * size)
