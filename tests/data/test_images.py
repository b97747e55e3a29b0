"""``load_images`` on files as users have them. The expected pictures are built independently."""

import gzip
import hashlib
import io
import json
import pickle
import struct
import threading
import tracemalloc
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import lmdb
import numpy as np
import pytest
import torch
from image_files import LABELS, PIXELS, PLANAR, encoded, tarred, write, zipped
from PIL import Image, ImageCms, TiffImagePlugin

from ctlib.data import load_images, named, prepared
from ctlib.errors import Caution, UserError

QUOTA = b"<!DOCTYPE html><html><title>Quota exceeded</title></html>"
# Four flat quarters, so that any turn or mirror shows and JPEG changes little.
COLOURS = np.uint8([[[200, 30, 30], [30, 200, 30]], [[30, 30, 200], [128, 128, 128]]])
CARD = Image.fromarray(COLOURS.repeat(32, 0).repeat(32, 1))


@pytest.fixture(params=[write, lambda root, files: zipped(root.with_suffix(".ZIP"), files)])
def collection(request, tmp_path):
    return partial(request.param, tmp_path / "set")


def quarters(item):
    return item[:, 8::16, 8::16].permute(1, 2, 0).numpy().astype(int)


def turned(orientation, transpose):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(CARD.transpose(transpose), "JPEG", exif=exif, quality=95)


def framed(width, height):
    page = Image.new("RGB", (width, height), "yellow")
    page.paste(CARD, ((width - 64) // 2, (height - 64) // 2))
    return encoded(page)


SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# The same profile with its red and blue primaries exchanged.
SBGR = SRGB.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
COLOUR_FILES = {
    "palette.png": encoded(CARD.quantize(4)),
    "opaque.png": encoded(CARD.convert("RGBA")),
    "cmyk.jpg": encoded(CARD.convert("CMYK"), "JPEG", quality=95),
    "cmyk.tif": encoded(CARD.convert("CMYK"), "TIFF"),
    "IMG 1 é.JPEG": turned(6, Image.Transpose.ROTATE_90),
    "upside down.jpg": turned(3, Image.Transpose.ROTATE_180),
    "mirrored.jpg": turned(2, Image.Transpose.FLIP_LEFT_RIGHT),
    "wide.png": framed(200, 64),
    "tall.png": framed(64, 90),
    "large.webp": encoded(CARD.resize((300, 300), 0), "WEBP", lossless=True),
    "moving.gif": encoded(CARD, "GIF", save_all=True, append_images=[CARD.rotate(90)]),
    "moving.png": encoded(CARD, "PNG", save_all=True, append_images=[CARD.rotate(90)]),
    "moving.webp": encoded(
        CARD, "WEBP", save_all=True, append_images=[CARD.rotate(90)], lossless=True
    ),
    "camera.jpg": encoded(CARD, "MPO", save_all=True, append_images=[CARD.rotate(90)], quality=95),
    "jpeg.tif": encoded(CARD, "JPEG", quality=95),
    "really a png.jpg": encoded(CARD),
    "profile.png": encoded(np.asarray(CARD)[..., ::-1].copy(), icc_profile=SBGR),
    "bad profile.png": encoded(CARD, icc_profile=b"nonsense"),
    "a.bmp": encoded(CARD, "BMP"),
    "a.JP2": encoded(CARD, "JPEG2000"),
    "a.tga": encoded(CARD, "TGA"),
    "a.qoi": encoded(CARD, "QOI"),
    "a.pcx": encoded(CARD, "PCX"),
}


@pytest.mark.parametrize("name", COLOUR_FILES)
def test_a_file_gives_the_picture_that_a_viewer_shows(tmp_path, name):
    (item,) = load_images(write(tmp_path / "set", {name: COLOUR_FILES[name]}), 32)
    assert (item.dtype, item.shape) == (torch.uint8, (3, 32, 32))
    assert np.abs(quarters(item) - COLOURS).max() <= 4


GREY = np.uint8([[0, 80], [160, 255]]).repeat(16, 0).repeat(16, 1)
GREY_FILES = {
    "8.png": encoded(GREY),
    "16.png": encoded(GREY.astype(np.uint16) * 257),
    "16.tif": encoded(GREY.astype(np.uint16) * 257, "TIFF"),
    "16.pgm": b"P5 32 32 65535\n" + (GREY.astype(np.uint16) * 257).astype(">u2").tobytes(),
    "float.tif": encoded(np.float32(GREY / 255), "TIFF"),
    "ink on nothing.png": encoded(np.dstack([0 * GREY, 255 - GREY])),
    "colour on nothing.png": encoded(np.dstack([0 * GREY] * 3 + [255 - GREY])),
    "clear index.png": encoded(np.where(GREY == 255, 7, GREY).astype(np.uint8), transparency=7),
}


@pytest.mark.parametrize("name", GREY_FILES)
@pytest.mark.parametrize("channels", [1, 3])
def test_deep_grey_is_scaled_and_transparency_is_white(tmp_path, name, channels):
    (item,) = load_images(write(tmp_path / "set", {name: GREY_FILES[name]}), 32, channels)
    assert np.array_equal(item, [GREY] * channels)


@pytest.mark.parametrize("kind", ["LA", "RGBA", "array"])
def test_a_white_icon_lies_on_black_and_an_empty_one_on_white(tmp_path, kind):
    ink = [np.full_like(GREY, 255)] * (1 if kind == "LA" else 3)
    icons = [np.dstack([*ink, alpha]) for alpha in (GREY, 0 * GREY)]
    folder = write(tmp_path / "set", {f"{i}.png": encoded(icon) for i, icon in enumerate(icons)})
    np.save(tmp_path / "a.npy", icons)
    icon, empty = load_images(tmp_path / "a.npy" if kind == "array" else folder, 32, 1)
    assert np.array_equal(icon[0], GREY) and (empty == 255).all()


@pytest.mark.parametrize("room", [0, 10**9], ids=["streamed", "cached"])
def test_equal_images_are_refused_for_training_but_one_image_is_not(tmp_path, monkeypatch, room):
    monkeypatch.setattr(prepared, "MAX_PREPARED_BYTES", room)
    for name, rows in {"same": [0] * 40, "one": [0], "nearly": [0, 1] + [0] * 38}.items():
        np.save(tmp_path / name, PIXELS[rows])
    with pytest.raises(UserError, match=r"all 40 images of same\.npy are the same at 32 pixels"):
        prepared.prepare(load_images(tmp_path / "same.npy", 32))
    for name, count in (("one.npy", 1), ("nearly.npy", 40)):
        assert len(prepared.prepare(load_images(tmp_path / name, 32)).items) == count


def stack(pages, **options):
    first, *others = map(Image.fromarray, pages)
    return encoded(first, "TIFF", save_all=True, append_images=others, **options)


@pytest.mark.parametrize("options", [{}, {"compression": "tiff_lzw"}, {"big_tiff": True}])
def test_each_page_of_a_tiff_is_an_image(tmp_path, options):
    files = {"a/1.png": encoded(PIXELS[0]), "a/2.TIF": stack(PIXELS[1:11], **options)}
    files["b/1.tiff"] = stack(PIXELS[11:], **options)
    folder, tar = write(tmp_path / "set", files), write(tmp_path, {"a.tgz": tarred(files)})
    for path in (folder, zipped(tmp_path / "a.zip", files), tar / "a.tgz"):
        images = load_images(path, 32)
        assert np.array_equal(images[:], PLANAR) and images.labels.tolist() == [0] * 11 + [1]
    assert np.array_equal(load_images(folder / "a/2.TIF", 32)[:], PLANAR[1:11])


def test_a_big_endian_stack_of_16_bits_has_one_range(tmp_path):
    content = stack((PIXELS[..., 0] * np.uint16(16)).astype(">u2"))
    assert content.startswith(b"MM")
    images = load_images(write(tmp_path / "set", {"a.tif": content}), 32, 1, value_range=(0, 4080))
    assert np.array_equal(images[:], PLANAR[:, :1])


def test_a_tiffs_previews_and_masks_are_no_pages(tmp_path):
    with TiffImagePlugin.AppendingTiffWriter(file := io.BytesIO()) as writer:
        for pixels, kind in ((PIXELS[0], 0), (PIXELS[0, ::2, ::2], 1), (GREY, 4), (PIXELS[1], 2)):
            Image.fromarray(pixels).save(writer, "TIFF", tiffinfo={254: kind})
            writer.newFrame()
        folder = write(tmp_path / "set", {"a.tif": file.getvalue()})
    assert np.array_equal(load_images(folder, 32)[:], PLANAR[:2])


def test_name_order_labels_and_clutter(collection):
    names = [f"train/{c}/{n}.png" for c in ("ant", "Bee", "cat 2") for n in ("2", "10", "a/1", "B")]
    clutter = ["__MACOSX/train/._2.png", ".DS_Store", "train/ant/Thumbs.db", "notes.txt"]
    clutter += ["train/ant/._2.png", "train/.ipynb_checkpoints/x.png"]
    files = dict(zip(names, map(encoded, PIXELS), strict=True))
    clutter += ["train/ant/2.txt", "train/a.eps", "train/b.eps"]
    path = collection(dict(reversed(files.items())) | dict.fromkeys(clutter, b"x"))
    with pytest.warns(Caution, match=r"skipped 3 .* \(2 \.eps, 1 \.txt\), such as notes.* read 12"):
        images = load_images(path, 32)
    assert np.array_equal(images[:], PLANAR) and np.array_equal(images[-1], PLANAR[-1])
    assert images.labels.tolist() == [0] * 4 + [1] * 4 + [2] * 4
    assert np.array_equal(images[images.labels == 1], PLANAR[4:8])
    assert images.classes == ("ant", "Bee", "cat 2")
    with pytest.raises(IndexError):
        images[12]


RUN = [
    "settings.json",
    "checkpoint.pt",
    "checkpoint-previous.pt",
    "metrics.jsonl",
    "grids/step-00000001.png",
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "ours",
    [
        RUN,
        [f"run/{name}" for name in [*RUN, "samples/0.png"]],
        [f"a/b/{name}" for name in RUN[1:]],
        ["run/settings.json", "run/grids/step-00000001.png"],
        ["out/results.json", "out/runs.npz", "out/samples.png"],
        ["scores.json", "curves.npz", "curves.pdf", "curves.png", "nearest.png"],
    ],
)
def test_our_own_outputs_are_no_data(collection, ours):
    names = [f"{'grids2' if i < 6 else 'running'}/{i}.png" for i in range(12)]
    files = dict(zip(names, map(encoded, PIXELS), strict=True))
    images = load_images(collection(files | dict.fromkeys(ours, encoded(CARD))), 32)
    assert np.array_equal(images[:], PLANAR) and images.classes == ("grids2", "running")


def test_a_class_may_be_called_grids_and_arrays_may_lie_beside_images(tmp_path):
    files = {f"grids/{i}.png": encoded(pixels) for i, pixels in enumerate(PIXELS)}
    write(tmp_path / "set", files | {f"latents/{i}.npy": b"" for i in range(20)})
    with pytest.warns(Caution, match=r"20 \.npy"):
        assert np.array_equal(load_images(tmp_path / "set", 32)[:], PLANAR)


@pytest.mark.parametrize("labels", [None, LABELS])
def test_ffhq_shards_are_no_classes_but_a_manifest_gives_labels(collection, labels):
    files = {f"0000{i // 6}/img{i:08d}.png": encoded(pixels) for i, pixels in enumerate(PIXELS)}
    manifest = json.dumps({"labels": labels and list(zip(files, labels, strict=True))}).encode()
    images = load_images(collection(files | {"dataset.json": manifest}), 32)
    assert np.array_equal(images[:], PLANAR)
    assert (images.labels if labels is None else images.labels.tolist()) == labels


PAIR = {"a.png": encoded(PIXELS[0]), "b.png": encoded(PIXELS[1])}
MANIFEST = '{"labels": [\n["a.png", 7],\n["b.png", 3]\n]}'


@pytest.mark.parametrize("home", ["", "set/"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_manifest_as_editors_save_it_and_as_a_folder_is_packed(collection, home, encoding):
    files = PAIR | {"dataset.json": MANIFEST.encode(encoding)}
    path = collection({home + name: content for name, content in files.items()})
    assert load_images(path, 32).labels.tolist() == [7, 3]


def test_a_manifest_with_a_trailing_comma_is_named_with_its_line(collection):
    path = collection(PAIR | {"dataset.json": MANIFEST.replace("3]", "3],").encode()})
    with pytest.raises(UserError, match=r"dataset\.json is not valid JSON .*line [34]"):
        load_images(path, 32)


@pytest.mark.parametrize(
    ("old", "new", "words"), [("b.", "c.", "lacks 'b.png'"), ("3", '"x"', "'x'")]
)
def test_a_manifest_that_cannot_label_every_image_gets_a_line(collection, old, new, words):
    path = collection(PAIR | {"dataset.json": MANIFEST.replace(old, new).encode()})
    with pytest.warns(Caution, match=f"dataset.json is not used .*{words}"):
        assert load_images(path, 32).labels is None


def test_a_crop_is_central_and_whole_factors_average_boxes(tmp_path):
    face = np.random.default_rng(1).integers(0, 256, (218, 178, 3), dtype=np.uint8)
    folder = write(tmp_path / "celeba", {"1.png": encoded(face)})
    boxes = face[29:189, 9:169].reshape(32, 5, 32, 5, 3).mean(axis=(1, 3)).transpose(2, 0, 1)
    assert np.abs(load_images(folder, 32, crop=160)[0].numpy() - boxes).max() <= 1
    with pytest.raises(UserError, match=r"1\.png has only 178 x 218"):
        load_images(folder, 32, crop=200)[0]


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    real = write(tmp_path / "elsewhere", {"a.png": encoded(CARD)})
    (tmp_path / "set").mkdir()
    (tmp_path / "set/linked").symlink_to(real)
    (real / "back").symlink_to(tmp_path / "set")
    assert len(load_images(tmp_path / "set", 8)) == 1


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("z.png", b"", "is empty"),
        ("z.png", encoded(PIXELS[0])[:900], "is damaged"),
        ("z.jpg", encoded(PIXELS[0], "JPEG")[:900], "is damaged"),
        ("z.tif", QUOTA, "is an HTML page"),
        ("z.tif", stack(PIXELS)[:20_000], "is damaged"),
        ("z.jpg", QUOTA, "is an HTML page"),
        ("z.HEIC", b"\0\0\0\x18ftypheic", "save it as PNG"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_named_and_leaves_no_cache(collection, cache, name, content, words):
    files = {f"{i}.png": encoded(PIXELS[0]) for i in range(140)} | {name: content}
    with pytest.raises(UserError, match=f"{name} .*{words}"):
        prepared.prepare(load_images(collection(files), 32))
    assert not [path for path in cache.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    "name",
    [
        *(f"a.{end}" for end in ["zip", "tar", "tar.gz", "npz", "npy", "pt", "parquet"]),
        "train-images-idx3-ubyte.gz",
        "data.mdb",
    ],
)
@pytest.mark.parametrize(
    ("content", "words"),
    [(QUOTA, "HTML page"), (b"\x1f\x8b junk", "damaged"), (b"version https://git-lfs.", "LFS")],
)
def test_a_failed_download_is_named(tmp_path, name, content, words):
    with pytest.raises(UserError, match=words) as caught:
        load_images(write(tmp_path, {name: content}) / name, 32)
    assert name in str(caught.value) and "\n" not in str(caught.value)


ARRAYS = {
    "last": PIXELS,
    "first": PLANAR,
    "fortran": np.asfortranarray(PIXELS),
    "unit": np.float32(PIXELS / 255),
    "signed": PLANAR / 127.5 - 1,
    "float bytes": np.float16(PIXELS),
    "int64": PIXELS.astype(np.int64),
    "uint16": PIXELS.astype(np.uint16) * 257,
}


@pytest.mark.parametrize("form", ARRAYS)
@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_arrays(tmp_path, form, save):
    path = tmp_path / ("a.npy" if save is np.save else "a.npz")
    save(path, ARRAYS[form], *([] if save is np.save else [LABELS]))
    images = load_images(path, 32)
    assert np.array_equal(images[:], PLANAR)
    assert images.labels is None if save is np.save else images.labels.tolist() == LABELS


@pytest.mark.parametrize("span", [(0.4, 0.9), (-0.3, 0.9), (-2.1, 2.6), (0, 0.1)])
def test_an_ambiguous_range_is_asked_for(tmp_path, span):
    np.save(tmp_path / "a.npy", span[0] + PIXELS[..., 0] / 255 * (span[1] - span[0]))
    with pytest.raises(UserError, match="ambiguous"):
        load_images(tmp_path / "a.npy", 32)
    assert np.array_equal(
        load_images(tmp_path / "a.npy", 32, 1, value_range=span)[:], PLANAR[:, :1]
    )


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"arr_0": np.zeros((9, 3, 8, 3))}, "has shape"),
        ({"arr_0": PIXELS[0]}, "has shape"),
        ({"arr_0": PIXELS[:0]}, "has shape"),
        ({"arr_0": np.where(np.arange(12)[:, None, None] == 7, np.nan, GREY)}, "image 7 .* NaN"),
        ({"one": PIXELS, "two": PIXELS}, "holds one, two"),
        ({"mu": [0.0], "sigma": [[1.0]]}, "statistics"),
        ({"arr_0": np.array([{}], dtype=object)}, "pickled"),
    ],
)
def test_bad_arrays_are_named(tmp_path, arrays, words):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(UserError, match=words):
        load_images(tmp_path / "a.npz", 32)


def test_an_array_too_large_for_the_cache_streams(tmp_path, monkeypatch):
    monkeypatch.setattr(prepared, "MAX_PREPARED_BYTES", 100e6)
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.uint8, (2000, 256, 256, 3))[-1] = 9
    tracemalloc.start()
    data = prepared.prepare(load_images(tmp_path / "a.npy", 256))
    last = data.items[np.array([1999])]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (last == 9).all() and len(data.items) == 2000 and peak < 20e6


def batch(rows, protocol=2):
    entries = {b"data": PLANAR[rows].reshape(-1, 3072).copy(), b"labels": LABELS[rows]}
    return pickle.dumps(entries, protocol)


def cifar_files(protocol=2):
    rows = {"data_batch_2": slice(6, 12), "test_batch": slice(2), "data_batch_1": slice(6)}
    return {f"cifar-10-batches-py/{name}": batch(part, protocol) for name, part in rows.items()}


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("place", ["", "cifar-10-batches-py", "c.tar.gz"])
def test_cifar(tmp_path, protocol, place):
    write(tmp_path, cifar_files(protocol) | {"c.tar.gz": tarred(cifar_files(protocol))})
    images = load_images(tmp_path / place, 32)
    assert np.array_equal(images[:], PLANAR) and images.labels.tolist() == LABELS


def test_cifar_as_python_2_wrote_it(tmp_path):
    def text(content):
        return b"T" + struct.pack("<i", len(content)) + content

    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85U\1b\x87R"
    array += b"(K\1K\1M\0\x0c\x86cnumpy\ndtype\nU\2u1K\0K\1\x87R"
    array += b"(K\3U\1|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\0tb\x89" + text(PLANAR[0].tobytes())
    content = b"\x80\2}(U\4data" + array + b"tbU\6labels]K\7au."
    assert pickle.loads(content, encoding="bytes")[b"data"].shape == (1, 3072)
    images = load_images(write(tmp_path, {"test_batch": content}) / "test_batch", 32)
    assert np.array_equal(images[:], PLANAR[:1]) and images.labels.tolist() == [7]


def test_a_pickle_never_runs_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with pytest.raises(UserError, match="refused"):
        load_images(write(tmp_path, {"data_batch_1": pickle.dumps({b"data": Payload()})}), 32)
    assert not (tmp_path / "ran").exists()


DIGITS = PIXELS[:, :28, :28, 0]
IDX = {
    "train-images-idx3-ubyte.gz": gzip.compress(
        struct.pack(">4I", 2051, 12, 28, 28) + DIGITS.tobytes()
    ),
    "train-labels-idx1-ubyte.gz": gzip.compress(struct.pack(">2I", 2049, 12) + bytes(LABELS)),
}


@pytest.mark.parametrize("place", ["", "FashionMNIST/raw/train-images-idx3-ubyte.gz"])
def test_idx_is_padded_to_32(tmp_path, place):
    write(tmp_path / "FashionMNIST/raw", IDX)
    assert np.array_equal(load_images(tmp_path / place, 28, 1)[:][:, 0], DIGITS)
    padded = load_images(tmp_path / place, 32, 1)
    assert np.array_equal(padded[:][:, 0], np.pad(DIGITS, ((0, 0), (2, 2), (2, 2))))
    assert padded.labels.tolist() == LABELS


def lsun(folder):
    with lmdb.open(str(folder)) as database, database.begin(write=True) as writer:
        for i, pixels in enumerate(PIXELS):
            writer.put(b"%040x" % i, encoded(pixels, "WEBP", lossless=True))
    (folder / "lock.mdb").unlink()
    return folder


def test_lmdb_is_read_without_a_lock_and_can_be_opened_twice(tmp_path):
    folder = lsun(tmp_path / "bedroom_train_lmdb")
    for images in (load_images(folder, 32), load_images(folder / "data.mdb", 32)):
        assert np.array_equal(images[:], PLANAR) and images.labels is None
    assert [path.name for path in folder.iterdir()] == ["data.mdb"]
    cut = write(tmp_path / "cut", {"data.mdb": (folder / "data.mdb").read_bytes()[:20_000]})
    with pytest.raises(UserError, match="cut short"):
        load_images(cut, 32)


@pytest.mark.parametrize("kind", ["zip", "lmdb"])
def test_a_data_loader_with_workers(tmp_path, kind):
    files = {f"{i}.png": encoded(pixels) for i, pixels in enumerate(PIXELS)}
    path = zipped(tmp_path / "a.zip", files) if kind == "zip" else lsun(tmp_path / "a")
    images = pickle.loads(pickle.dumps(load_images(path, 32)))
    loader = torch.utils.data.DataLoader(images, batch_size=2, num_workers=2)
    assert np.array_equal(torch.cat(list(loader)), PLANAR)


@pytest.mark.parametrize(
    ("name", "typed"), [("cifar10", "CIFAR-10"), ("fashion_mnist", "Fashion-MNIST")]
)
def test_downloads_by_name_are_checked_and_kept(tmp_path, monkeypatch, name, typed):
    files = IDX if name == "fashion_mnist" else {"cifar-10-python.tar.gz": tarred(cifar_files())}
    handler = partial(SimpleHTTPRequestHandler, directory=write(tmp_path / "mirror", files))
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        mirror = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setitem(named.DOWNLOADS, name, (mirror, named.DOWNLOADS[name][1]))
        with pytest.raises(UserError, match="checksum is wrong"):
            load_images(typed, 32)
        sums = {file: "md5:" + hashlib.md5(content).hexdigest() for file, content in files.items()}
        monkeypatch.setitem(named.DOWNLOADS, name, (mirror, sums))
        first = load_images(typed, 32)
        server.shutdown()
    assert first.labels.tolist() == LABELS and load_images(name, 32)[:].equal(first[:])


@pytest.mark.parametrize(
    ("path", "size", "channels", "words"),
    [
        ("CelebA-HQ", 32, 3, "cannot be downloaded for you: get"),
        ("nowhere", 32, 3, "no file or folder"),
        ("empty", 32, 3, "holds no images"),
        ("one.png", 32, 3, "single image"),
        ("photos", 0, 3, "size is 0"),
        ("photos", 32, 2, "channels is 2"),
    ],
)
def test_bad_arguments_are_named(tmp_path, monkeypatch, path, size, channels, words):
    monkeypatch.chdir(write(tmp_path, {"empty/notes.txt": b"", "one.png": encoded(CARD)}))
    with pytest.raises(UserError, match=words):
        load_images(path, size, channels)


def test_prepared_data_follow_their_files(tmp_path):
    folder = write(tmp_path / "set", {"a.bmp": encoded(PIXELS[0], "BMP")})
    assert np.array_equal(prepared.prepare(load_images(folder, 32)).items, PLANAR[:1])
    write(folder, {"a.bmp": encoded(PIXELS[1], "BMP")})
    assert np.array_equal(prepared.prepare(load_images(folder, 32)).items, PLANAR[1:2])
