"""One image file, decoded as a viewer shows it and fitted to a square."""

import io
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from ctlib.errors import UserError

# Pillow knows more, but some of its readers start other programs.
FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")
READABLE = "png jpg jpeg jpe jfif webp bmp gif tif tiff ppm pgm pbm pnm avif"
UNREADABLE = "heic heif jxl"  # pictures all the same, so leaving them out silently would mislead
SUFFIXES = tuple(f".{suffix}" for suffix in f"{READABLE} {UNREADABLE}".split())


def decode(content: bytes, name: str) -> Image.Image:
    """The upright picture in 8-bit sRGB or grey, with transparent parts on white."""
    try:
        image = Image.open(io.BytesIO(content), formats=FORMATS)
        image.load()
        return flatten(ImageOps.exif_transpose(image))
    except Image.DecompressionBombError as error:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise UserError(f"{name} has over {limit:,} pixels: shrink or remove it") from error
    except UnidentifiedImageError as error:
        if name.lower().endswith(tuple(UNREADABLE.split())):
            raise UserError(f"{name} has a format that cannot be read: save it as PNG") from error
        cause = describe_stranger(content) or "no image"
        raise UserError(f"{name} is {cause}: replace or remove it") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise UserError(f"{name} is damaged ({error}): replace or remove it") from error


def describe_stranger(start: bytes) -> str:
    """What a failed download left under the file's name, or nothing if it is neither."""
    if not start:
        return "empty"
    is_page = start.removeprefix(b"\xef\xbb\xbf").lstrip()[:1] == b"<"
    return "an HTML page, such as a quota or login notice" if is_page else ""


def flatten(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode == "F" or image.mode.startswith("I"):  # `convert` would clip these to white
        values = np.asarray(image, dtype=np.float32)
        white = 65535 if image.mode != "F" else 1 if values.max() <= 1 else 255
        image = Image.fromarray(to_bytes(values, 0, white))
    if image.has_transparency_data:
        page = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(page, image.convert("RGBA")).convert("RGB")
    if image.mode not in ("L", "RGB", "CMYK"):
        image = image.convert("RGB")
    if profile:
        with suppress(ImageCms.PyCMSError):  # viewers too pass over a profile that does not fit
            srgb = ImageCms.createProfile("sRGB")
            shown = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
            image = shown or image
    return image.convert("RGB") if image.mode == "CMYK" else image


def to_bytes(values: NDArray[np.number], black: float, white: float) -> NDArray[np.uint8]:
    scaled = (values.astype(np.float64) - black) * (255 / (white - black))
    return scaled.round().clip(0, 255).astype(np.uint8)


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
