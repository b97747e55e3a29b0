"""One rule for black and white, whatever holds the values."""

import struct
import zlib

import numpy as np
import pytest
from image_files import PIXELS, PLANAR, encoded, write

from ctlib.data import load_images, prepared
from ctlib.errors import Caution, UserError

GREY = PIXELS[..., 0]
TWELVE_BITS = (PIXELS / 255 * 4095).round().astype(np.uint16)


def deep_png(values, clear=None):
    """16 bits a channel, which Pillow writes only for grey."""

    def chunk(kind, body):
        checksum = struct.pack(">I", zlib.crc32(kind + body))
        return struct.pack(">I", len(body)) + kind + body + checksum

    height, width, channels = values.shape
    header = struct.pack(">2I5B", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    chunks = [chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b"")]
    if clear is not None:
        chunks.insert(1, chunk(b"tRNS", np.array(clear, ">u2").tobytes()))
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def folder(root, contents):
    return write(root / "set", {f"{i}.png": content for i, content in enumerate(contents)})


@pytest.fixture(params=["files", "array", "shards"])
def saved(request, tmp_path):
    def save(values):
        if request.param == "files":
            return write(
                tmp_path / "set", {f"{i}.tif": encoded(v, "TIFF") for i, v in enumerate(values)}
            )
        (tmp_path / "set").mkdir()
        for i, part in enumerate(np.split(values, 1 if request.param == "array" else 2)):
            np.save(tmp_path / f"set/{i}.npy", part)
        return tmp_path / "set"

    return save


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("values", "span", "expected"),
    [
        (TWELVE_BITS[..., 0], (0, 4095), GREY),
        (np.uint8(GREY > 127), (0, 1), 255 * (GREY > 127)),
        (np.float32(GREY / 255 * 8 - 3), (-3, 5), GREY),
        (np.int32(GREY) * 10 - 1000, (-1000, 1550), GREY),
    ],
    ids=["12 bits", "mask", "floats", "signed"],
)
def test_an_unclear_range_is_asked_for_and_a_stated_one_applies(saved, values, span, expected):
    path = saved(values)
    with pytest.raises(UserError, match=f"run from {span[0]} to {span[1]}.*ambiguous"):
        load_images(path, 32)
    assert np.array_equal(load_images(path, 32, 1, value_range=span)[:][:, 0], expected)


@pytest.mark.parametrize(
    ("dtype", "black", "white"), [("f4", -1, 1), ("f4", 0, 255), ("f4", 0, 1), ("u2", 0, 65535)]
)
def test_the_set_decides_for_its_dark_and_bright_pictures(saved, dtype, black, white):
    grey = GREY.copy()
    grey[:6], grey[6:8] = grey[:6] % 2, grey[6:8] | 128
    path = saved((black + grey * ((white - black) / 255)).astype(dtype))
    assert np.array_equal(load_images(path, 32, 1)[:][:, 0], grey)


def test_nan_is_named_with_a_stated_range_too(saved):
    path = saved(np.float32(np.where(np.arange(12)[:, None, None] == 7, np.nan, GREY)))
    with pytest.raises(UserError, match=r"(7\.tif|image 7 of .*) holds NaN"):
        load_images(path, 32, value_range=(0, 255))


@pytest.mark.parametrize("channels", [[0], [0, 3], [0, 1, 2], [0, 1, 2, 3]])
def test_twelve_bits_in_every_kind_of_png(tmp_path, channels):
    opaque = np.concatenate([TWELVE_BITS, np.full((12, 32, 32, 1), 65535)], axis=3)
    path = folder(tmp_path, map(deep_png, opaque[..., channels]))
    with pytest.raises(UserError, match="ambiguous"):
        load_images(path, 32)
    expected = PLANAR if len(channels) > 2 else PLANAR[:, [0, 0, 0]]
    assert np.array_equal(load_images(path, 32, value_range=(0, 4095))[:], expected)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_transparent_colour_is_white_at_any_depth(tmp_path, channels):
    pixels = PIXELS[0, ..., :channels].copy()
    pixels[:9] = clear = (7, 80, 200)[:channels]
    shallow = encoded(pixels.squeeze(), transparency=clear if channels == 3 else clear[0])
    deep = deep_png(pixels.astype(np.uint16) * 257, np.multiply(clear, 257))
    expected = np.where((pixels == clear).all(axis=2), 255, pixels.transpose(2, 0, 1))
    assert np.array_equal(
        load_images(folder(tmp_path, [shallow, deep]), 32, channels)[:], [expected] * 2
    )


def test_a_dark_deep_file_among_ordinary_ones_stays_dark(tmp_path):
    path = folder(tmp_path, [encoded(np.uint16(GREY[0] // 16) * 257), encoded(GREY[1])])
    assert np.array_equal(load_images(path, 32, 1)[:][:, 0], [GREY[0] // 16, GREY[1]])


def test_a_stated_range_is_part_of_the_cache_and_clipping_is_said(tmp_path):
    path = folder(tmp_path, map(encoded, PIXELS))
    assert np.array_equal(prepared.prepare(load_images(path, 32)).items, PLANAR)
    with pytest.warns(Caution, match="from 0 to 255, and are clipped"):
        brighter = prepared.prepare(load_images(path, 32, value_range=(0, 85)))
    assert np.array_equal(brighter.items, np.minimum(3 * PLANAR.astype(int), 255))


@pytest.mark.parametrize("name", ["mnist5k", "photos"])
def test_a_stated_range_applies_to_an_embedded_set_and_does_not_stick(name):
    side = 28 if name == "mnist5k" else 128
    darker = load_images(name, side, value_range=(0, 510))[0]
    assert np.array_equal(darker, (load_images(name, side)[0] / 2).round())
