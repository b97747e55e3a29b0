"""``--classes``, ``--flip`` and ``--init-from``, and the precision that ``auto`` chooses."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import pairwise_distances_argmin
from test_train import ctlib

from ctlib import load, models
from ctlib.data import load_images
from ctlib.data.dataset import Dataset
from ctlib.runs.checkpoint import load_checkpoint, save_checkpoint
from ctlib.training import loop
from ctlib.training.batches import Batches

SMALL = "--preset smoke --batch-size 8 -p evaluate_every 0"
COLOURS = {"blue": (30, 30, 220), "Red": (220, 30, 30), "rosé": (30, 220, 30)}


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    """Three classes of plain colours, with 20, 5 and 1 images."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    for (name, colour), count in zip(COLOURS.items(), (20, 5, 1), strict=True):
        Path("photos_", name).mkdir(parents=True)
        for i in range(count):
            pixels = colour + random.integers(-25, 25, (32, 32, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(f"photos_/{name}/{i}.png")


def weights(run):
    return load_checkpoint(Path(run, "checkpoint.pt"))["networks"]


def test_ten_images_each_get_their_share_of_the_samples():
    """They are fewer than a batch, so each has exact twins in it."""
    crops = load_images("photos", 32)[:200].permute(0, 2, 3, 1).numpy()
    ten = crops[crops.mean(axis=(1, 2, 3)).argsort()[10::20]]  # from dark to light
    Path("ten").mkdir()
    for i, pixels in enumerate(ten):
        Image.fromarray(pixels).save(f"ten/{i}.png")
    cheap = "--objective fixed_ct -p downsample 8 --width 0.06 -p evaluate_every 0"
    ctlib(f"train ten --out a --preset smoke {cheap} --steps 400 -p decay_steps 400")
    drawn = load("a").sample(1000).transpose(0, 2, 3, 1).reshape(1000, -1)
    nearest = pairwise_distances_argmin(drawn, ten.reshape(10, -1))
    shares = np.bincount(nearest, minlength=10) / 1000
    assert shares.min() > 0.04 and shares.max() < 0.25  # so short a run is not yet even


def test_each_class_is_drawn_when_it_is_asked_for():
    said = ctlib(f"train photos_ --out a --classes {SMALL} --steps 100 --width 0.1 --batch-size 12")
    assert "26 images of photos_ in 3 classes" in said
    shutil.rmtree("photos_")
    ctlib("sample a --out all --count 12")
    ctlib("sample a --out red --count 5 --class RED")
    drawn, model = load_images("all", 32), load("a")
    assert sorted(drawn.classes) == sorted(model.classes) == sorted(COLOURS)
    due = torch.tensor([COLOURS[drawn.classes[label]] for label in drawn.labels]).argmax(dim=1)
    assert drawn[:].float().mean(dim=(2, 3)).argmax(dim=1).equal(due) and len(due) == 12
    assert np.array_equal(load_images("red", 32)[:], red := model.sample(5, label="Red"))
    assert (red.mean(axis=(2, 3)).argmax(axis=1) == 0).all()
    assert "did you mean blue?" in ctlib("sample a --out no --class bleu", 1)
    assert "not empty" in ctlib("sample a --out red --count 5 --class blue", 1)


@pytest.mark.parametrize("objective", ["perceptual_ct", "feature_gan", "dcgan"])
def test_a_run_with_classes_and_flips_resumes_exactly(objective):
    line = f"train photos_ --classes --flip {SMALL} --objective {objective} -p precision auto"
    ctlib(f"{line} --out whole --steps 4")
    ctlib(f"{line} --out parts --steps 2")
    ctlib("train photos_ --out parts --steps 4")
    torch.testing.assert_close(weights("parts"), weights("whole"), rtol=0, atol=0)
    Path("photos_/blue").rename("photos_/bleu")
    assert "other data" in ctlib("train photos_ --out parts --steps 5", 1)


def test_a_hundred_classes_take_turns_whatever_their_sizes():
    labels = np.arange(100).repeat([5, 2, *[40] * 98])
    data = Dataset("", np.arange(len(labels))[:, None], labels=labels).with_classes(())
    batches = Batches(data.items, 32, data.labels)
    items, found = map(torch.cat, zip(*(batches[number] for number in range(50)), strict=True))
    assert (labels[items[:, 0].long()] == found.numpy()).all() and found.bincount().eq(16).all()
    groups = zip(items.view(-1, 4), found.view(-1, 4), strict=True)
    assert all(len(set(own.tolist())) == (2 if label[0] == 1 else 4) for own, label in groups)


def test_a_class_name_never_becomes_a_path():
    ctlib(f"train photos_ --out a --classes {SMALL}")
    settings = json.loads(Path("a/settings.json").read_text())
    settings["units"]["classes"] = ["../up", "/root", ".."]
    Path("a/settings.json").write_text(json.dumps(settings))
    ctlib("sample a --out out --count 3")
    assert len([*Path("out").glob("[!.]*/*.png")]) == 3 and not Path("up").exists()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("train photos_/blue --classes", "blue has no labels: put the images"),
        (
            "train photos_ --classes --objective adversarial_ct",
            "classes means nothing to adversarial_ct",
        ),
        ("train photos_ -p label 54", "train with --classes, and sample with --class"),
        ("train photos_ --init-from nowhere", "nowhere holds no checkpoint"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(line, words):
    assert words in ctlib(f"{line} --out a {SMALL}", 1) and not Path("a").exists()


def test_a_run_without_classes_has_none_to_ask_for():
    ctlib(f"train photos_ --out a {SMALL}")
    assert "has no classes" in ctlib("sample a --out b --class blue", 1)
    assert "classes False, not True" in ctlib("train photos_ --out a --classes", 1)


@pytest.mark.parametrize("backbone", ["dcgan", "resnet", "stylegan2", "small_dcgan"])
def test_every_generator_takes_labels(backbone):
    generator = models.build(backbone, 32, width=1 / 16, classes=3)[0].eval()
    noise, labels = torch.randn(1, generator.latent_dim).expand(3, -1), torch.tensor([0, 2, 0])
    first, other, again = generator(noise, labels)
    assert first.allclose(again, atol=1e-5) and not first.allclose(other, atol=1e-5)
    with pytest.raises(TypeError, match="has 3 classes"):
        generator(noise)
    if backbone == "stylegan2":
        first, other, again = generator(torch.randn_like(noise), labels, truncation=0)
        assert first.allclose(again, atol=1e-5) and not first.allclose(other, atol=1e-5)


def test_an_epoch_with_flips_shows_each_image_both_ways():
    images = np.random.default_rng(0).integers(255, size=(6, 1, 2, 3), dtype=np.uint8)
    batches = Batches(images, 4, flip=True)
    seen = torch.cat([batches[number].items for number in range(3)])
    assert sorted(seen.tolist()) == sorted([*images.tolist(), *images[..., ::-1].tolist()])


def test_a_run_starts_from_anothers_weights_on_other_data():
    ctlib(f"train photos_ --out a --classes {SMALL} --size 64 --width 0.05 --steps 3")
    Path("photos_/Red").rename("photos_/Azure")
    line = f"train photos_ --out b --classes {SMALL} --init-from a -p learning_rate 1e-12"
    ctlib(f"{line} -p encoder_rate 0 --steps 1")
    earlier, later = load("a"), load("b")
    torch.testing.assert_close(later.generator[0].weight, earlier.generator[0].weight)
    heads = [key for key in weights("a") if key.endswith("original")]
    assert heads and all(weights("b")[key].equal(weights("a")[key]) for key in heads)
    vectors = [
        dict(zip(m.classes, m.generator.class_vectors, strict=True)) for m in (earlier, later)
    ]
    assert vectors[1]["blue"].allclose(vectors[0]["blue"])
    assert all((vectors[1]["Azure"] - old).norm() > 1 for old in vectors[0].values())
    ctlib(f"train photos_/blue --out c {SMALL} --init-from a --objective dcgan")
    refused = ctlib(f"train photos_ --out d {SMALL} --init-from a --size 32", 1)
    assert "another generator (backbone dcgan, size 64" in refused
    shutil.rmtree("a")
    assert "Resuming at step 1" in ctlib(f"{line} --steps 2")


@pytest.mark.parametrize(
    ("at_first", "later", "due"),
    [(True, True, True), (False, True, False), (None, True, False), (True, False, False)],
    ids=["in hardware", "moved to it", "of an earlier release", "moved from it"],
)
def test_auto_takes_bfloat16_unless_the_run_began_without(monkeypatch, at_first, later, due):
    def mixed_at(step, hardware):
        monkeypatch.setattr(loop, "has_bfloat16", lambda _: hardware)
        seen = []
        note = torch.nn.modules.module.register_module_forward_hook
        with note(lambda _, __, out: seen.append(getattr(out, "dtype", None))):
            ctlib(f"train photos_ --out a {SMALL} -p precision auto --steps {step}")
        return torch.bfloat16 in seen

    assert mixed_at(1, bool(at_first)) == bool(at_first)
    if at_first is None:
        state = load_checkpoint(file := Path("a/checkpoint.pt"))
        save_checkpoint({key: state[key] for key in state.keys() - {"bfloat16"}}, file)
    assert mixed_at(2, later) == due
