"""Image sets in the layouts that their publishers use."""

import gzip
import json
import pickle
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
import torch
from image_files import LABELS, PIXELS, PLANAR, encoded, tarred, write
from pyarrow import parquet

from ctlib.data import load_images, shards
from ctlib.data.images import natural_shape, open_source
from ctlib.data.prepared import prepare
from ctlib.data.tars import Tars
from ctlib.errors import Caution, UserError

pytestmark = pytest.mark.filterwarnings("error::ctlib.errors.Caution")
PARTS = {"2": slice(5), "10": slice(5, 12)}
PNGS = list(map(encoded, PIXELS))


@pytest.fixture
def root(tmp_path):
    (tmp_path / "set").mkdir()
    return tmp_path / "set"


def check(path, labels=LABELS):
    images = pickle.loads(pickle.dumps(load_images(path, 32)))
    assert np.array_equal(images[::-1], PLANAR[::-1])
    assert (None if images.labels is None else images.labels.tolist()) == labels
    return images


def test_downsampled_imagenet_gives_its_training_split(root, monkeypatch):
    monkeypatch.setattr(shards, "BLOCK_VALUES", 3 * 3072)
    rows = PLANAR.reshape(12, 3072)
    for name, part in PARTS.items():
        arrays = {"data": rows[part], "labels": LABELS[part], "mean": rows.mean(axis=0)}
        np.savez_compressed(root / f"train_data_batch_{name}.npz", **arrays)
    np.savez(root / "val_data.npz", data=rows, labels=LABELS)
    check(root / "val_data.npz")
    with pytest.warns(Caution, match=r"skipped 1 .* val_data\.npz, and read 2"):
        check(root)


def test_a_reference_batch_gives_its_images(root):
    np.savez(root / "a.npz", PIXELS, mu=np.zeros(4), sigma=np.eye(4), mu_s=[0], sigma_s=[[1]])
    check(root / "a.npz", None)


@pytest.mark.parametrize(
    "parts",
    [[PIXELS[:5], PIXELS[:0], PIXELS[5:]], PIXELS, PLANAR, PLANAR[:, None] / 255],
    ids=["batches", "one each", "one each, planar", "batches of one"],
)
def test_a_folder_of_arrays(root, parts):
    for i, part in enumerate(parts):
        np.save(root / f"{i}.npy", part)
    check(root, None)


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ([PIXELS, PIXELS[:, :16]], r"1\.npy holds uint8 of shape \(12, 16, 32, 3\), but 0\.npy"),
        ([PIXELS, PIXELS / 255], r"1\.npy holds float64"),
        ([PIXELS[0, :, :, 0], PIXELS[0, 2:, :, 0]], r"1\.npy holds uint8 of shape \(1, 30, 32\)"),
        ([PIXELS[:0], PIXELS[:0]], "only empty arrays"),
    ],
)
def test_shards_that_do_not_belong_together_are_named(root, parts, words):
    for i, part in enumerate(parts):
        np.save(root / f"{i}.npy", part)
    with pytest.raises(UserError, match=words):
        load_images(root, 32)


def test_a_folder_of_four_channel_arrays_holds_an_image_in_each(root):
    for i, image in enumerate(PLANAR):
        np.save(root / f"{i}.npy", np.insert(image, 3, 255, axis=0))
    with pytest.warns(Caution, match=r"one RGBA image: .* save it as \(4, 1, 32, 32\)"):
        check(root, None)


@pytest.mark.parametrize("length", [3, 4])
def test_a_shorter_last_shard_shows_that_planes_are_no_channels(root, length):
    for i, part in enumerate(np.split(PLANAR[:11, 0], range(length, 11, length))):
        np.save(root / f"{i}.npy", part)
    assert np.array_equal(load_images(root, 32, 1)[:], PLANAR[:11, :1])


def test_joined_shards_follow_their_files(root):
    np.save(root / "a.npy", PIXELS[:5]), np.save(root / "b.npy", PIXELS[:7])
    assert np.array_equal(load_images(root, 32)[5:], PLANAR[:7])
    np.save(root / "b.npy", PIXELS[5:])
    check(root, None)


def web_dataset(part, classes=True):
    files = {}
    for i in range(12)[part]:
        files |= {f"{i}.txt": b"a caption", f"{i}.png": PNGS[i], f"{i}.json": b"{}"}
        files |= {f"{i}.cls": b"%d\n" % LABELS[i]} if classes else {}
    return tarred(files, "w")


@pytest.mark.parametrize("classes", [True, False])
def test_web_dataset(root, classes):
    write(root.parent, {"all.tar": web_dataset(slice(12), classes)})
    for name, part in PARTS.items():
        write(root, {f"{name}.tar": web_dataset(part, classes), f"{name}.parquet": b"captions"})
    for path in (root, root.parent / "all.tar", root):  # the last from the cache
        check(path, LABELS if classes else None)


@pytest.mark.parametrize("name", ["a.tar", "a.tgz", "a.TAR.GZ"])
def test_a_tar_of_class_folders(root, name):
    files = {f"./pets/{'cat' if i < 4 else 'dog'}/{i}.png": png for i, png in enumerate(PNGS)}
    write(root, {name: tarred(files, "w" if name == "a.tar" else "w:gz")})
    for path in (root / name, root):
        assert check(path, [0] * 4 + [1] * 8).classes == ("cat", "dog")


def test_compressed_shards_and_one_that_is_cut_short(root, cache):
    write(root, {f"{name}.tgz": gzip.compress(web_dataset(part)) for name, part in PARTS.items()})
    check(root)
    kept = set(cache.rglob("*"))
    write(root, {"10.tgz": (root / "10.tgz").read_bytes()[:-500]})
    with pytest.raises(UserError, match=r"10\.tgz is damaged"):
        load_images(root, 32)
    assert set(cache.rglob("*")) == kept


@pytest.mark.parametrize("mask", ["images/{}.mask.png", "images/{}_Seg.png", "masks/{}.png"])
def test_masks_are_left_out_with_a_line(root, mask):
    files = {f"images/{i}.png": png for i, png in enumerate(PNGS)}
    files |= {mask.format(i): encoded(PIXELS[0, ..., 0]) for i in range(12)}
    write(root.parent, {"a.tar": tarred(files, "w")})
    for path in (write(root, files), root.parent / "a.tar"):
        with pytest.warns(Caution, match="skipped 12 .* and read 12"):
            assert np.array_equal(load_images(path, 32)[:], PLANAR)


@pytest.mark.parametrize("ends", [(".jpg", ".png"), (".left.png", ".right.png")])
def test_two_images_for_every_sample_are_refused(root, ends):
    write(root, {f"{i}{end}": png for i, png in enumerate(PNGS) for end in ends})
    with pytest.raises(UserError, match=f"{ends[0]} and {ends[1]} for every sample: keep one"):
        load_images(root, 32)


@pytest.mark.parametrize("name", ["cat.{}.png", "a_jpg.rf.f{}.png", "masks/{}.png", "{}_mask.png"])
def test_names_that_only_look_like_companions(root, name):
    write(root, {name.format(i): png for i, png in enumerate(PNGS)})
    assert np.array_equal(load_images(root, 32)[:], PLANAR)


def test_a_folder_that_is_linked_twice_gets_a_line(root):
    (write(root, {"v2/0.png": PNGS[0]}) / "latest").symlink_to("v2")
    with pytest.warns(Caution, match="counts twice"):
        load_images(root, 32)


def test_data_that_cannot_be_read_is_named_and_not_the_cache(root):
    images = load_images(write(root, {"a.tar": web_dataset(slice(12))}), 32)
    with (
        patch.object(Tars, "read", side_effect=OSError(5, "Input/output error")),
        pytest.raises(UserError, match=r"a\.tar/\d+\.png cannot be read \(Input/output"),
    ):
        prepare(images)


def test_one_colour_image_among_grey_ones_is_found(root):
    grey = encoded(PIXELS[0, ..., 0])
    write(root, {f"{i}.png": grey for i in range(200)})
    assert natural_shape(open_source(root)[1]) == (32, 1)
    assert natural_shape(open_source(write(root, {"101.png": PNGS[0]}))[1]) == (32, 3)


@pytest.mark.parametrize("shape", [(32, 32), (32, 32, 1), (1, 32, 32)])
def test_a_folder_of_grey_arrays_holds_an_image_in_each(root, shape):
    for i, image in enumerate(PLANAR[:, 0]):
        np.save(root / f"{i}.npy", image.reshape(shape))
    assert np.array_equal(load_images(root, 32, 1)[:], PLANAR[:, :1])


@pytest.mark.parametrize("length", [1024, 3000])
def test_a_tar_that_is_cut_short_is_named(root, length):
    write(root, {"0.tar": web_dataset(slice(12)), "1.tar": web_dataset(slice(12))[:length]})
    with pytest.raises(UserError, match=r"1\.tar is damaged"):
        load_images(root, 32)


TENSOR = torch.tensor(PLANAR)


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(
    ("saved", "labels"),
    [
        (TENSOR, None),
        (TENSOR.permute(0, 2, 3, 1).bfloat16(), None),
        ((TENSOR / 127.5 - 1).requires_grad_(), None),
        ((TENSOR, torch.tensor(LABELS)), LABELS),
        ({"Images": TENSOR, "labels": torch.tensor(LABELS), "step": 3}, LABELS),
    ],
    ids=["bytes", "bfloat16", "with gradients", "pair", "dictionary"],
)
def test_torch_save(root, saved, labels, zipped):
    torch.save(saved, root / "a.pt", _use_new_zipfile_serialization=zipped)
    check(root / "a.pt", labels)


def test_a_tensor_file_never_runs_code_and_other_contents_are_named(root):
    class Payload:
        def __reduce__(self):
            return Path.touch, (root / "ran",)

    for saved, words in (
        ({"images": Payload()}, "could run code"),
        ([TENSOR, TENSOR], "holds a list"),
        (torch.nn.Linear(2, 2).state_dict(), "holds weight, bias"),
    ):
        torch.save(saved, root / "a.pt")
        with pytest.raises(UserError, match=words):
            load_images(root / "a.pt", 32)
    assert not (root / "ran").exists()


def hub_file(path, pngs, labels):
    about = {"info": {"features": {"label": {"names": ["a", "b", "c"], "_type": "ClassLabel"}}}}
    columns = {"img": [{"path": "x.png", "bytes": png} for png in pngs], "label": labels}
    path.parent.mkdir(exist_ok=True)
    table = pa.table(columns, metadata={"huggingface": json.dumps(about)})
    parquet.write_table(table, path, row_group_size=2)
    return path


def test_parquet_as_the_hub_stores_it(root):
    for name, part in PARTS.items():
        hub_file(root / f"data/train-{name}.parquet", PNGS[part], LABELS[part])
    test = hub_file(root / "data/test-0.parquet", PNGS, [-1] * 12)
    with pytest.warns(Caution, match=r"test-0\.parquet"):
        assert check(root).classes == ("a", "b", "c")
    check(test, None)
    parquet.write_table(pa.table({"caption": ["a"] * 12, "jpg": PNGS}), test)
    check(test, None)


@pytest.mark.parametrize(
    ("content", "words"), [(None, "holds no image's bytes"), (b"", "is empty")]
)
def test_a_bad_row_of_parquet_is_named(root, content, words):
    hub_file(root / "0.parquet", PNGS, LABELS)
    hub_file(root / "1.parquet", [*PNGS[:3], content], LABELS[:4])
    with pytest.raises(UserError, match=rf"row 3 of .*1\.parquet {words}"):
        load_images(root, 32)[:]


def test_parquet_without_images_or_without_pyarrow(root, monkeypatch):
    parquet.write_table(pa.table({"url": ["a"], "caption": ["b"]}), root / "a.parquet")
    with pytest.raises(UserError, match="has the columns url, caption"):
        load_images(root, 32)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(UserError, match="pip install pyarrow"):
        load_images(root, 32)
