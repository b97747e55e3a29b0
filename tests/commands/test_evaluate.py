"""Features, and ``ctlib evaluate`` as a user types it."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import MagicMock, patch

import numpy as np
import pytest
import torch
from PIL import Image
from places import FIXTURES
from torch.utils.data import Subset
from typer.testing import CliRunner

from ctlib.cli import app
from ctlib.data import load_images
from ctlib.data.dataset import Dataset
from ctlib.data.digits import load_digits
from ctlib.data.prepared import stacked
from ctlib.encoder_file import weights_file
from ctlib.metrics import digit_classifier, evaluation, frechet_distance, image_features, networks
from ctlib.metrics.known_pairs import KnownPair


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def evaluate(line):
    return CliRunner().invoke(app, ["evaluate", *line.split()])


def scores(line):
    result = evaluate(f"{line} --json")
    assert result.exit_code == 0, (result.output, result.exception)
    return [json.loads(row) for row in result.stdout.splitlines()]


def folder(name, rows, size=32):
    Path(name).mkdir(parents=True)
    for i, pixels in enumerate(load_images("photos", size)[rows]):
        Image.fromarray(pixels.permute(1, 2, 0).numpy()).save(f"{name}/{i}.png")


def test_features_give_every_score_the_right_way_round():
    real, few = KnownPair("dropped", 4).sample(1200, 0)
    np.save("real.npy", real), np.savez("few.npz", features=few[:1000])
    dropped, same = scores("real.npy few.npz real.npy --out o --repeats 2")
    assert (dropped["features"], dropped["n_real"], dropped["n_fake"]) == ("given", 1200, 1000)
    assert dropped["frechet_distance"] == pytest.approx(frechet_distance(real, few[:1000]))
    assert dropped["curve"] == {
        "estimator": "classifier",
        "f8": pytest.approx(0.5, abs=0.06),
        "f1_8": pytest.approx(1, abs=0.06),
    }
    assert dropped["knn"]["recall"] < 0.6 < 0.9 < dropped["knn"]["precision"]
    assert same["frechet_distance"] < 1e-9 and same["kid"] < dropped["kid"]
    with np.load("o/curves.npz") as curves:
        assert curves["names"].tolist() == ["few.npz", "real.npy"]
        assert curves["recall"].shape == (2, 2, 1001) and curves["recall"][0, :, 500].max() < 0.6
    assert json.loads(Path("o/scores.json").read_text())["scores"] == [dropped, same]
    assert Image.open("o/curves.png").width > 400


def test_the_table_names_its_features_and_counts_and_warns_in_a_line():
    folder("a/x", range(30), 48), folder("b/x", range(30, 50), 16), folder("$\\bad$", range(9))
    result = evaluate("a/x b/x $\\bad$ --features Pixels --estimator linear")
    assert (
        result.exit_code == 0
        and "pixels features of 16-pixel images; real: a/x (30" in result.stdout
    )
    counts = ["samples", "20", "9", "15", "15", "9", "9"]  # each FAKE, then each floor's pair
    assert counts in [line.split() for line in result.stdout.splitlines()]
    assert "Warning: 20 samples are few for 768 features" in result.stderr
    assert "FID" not in result.stdout and len(list(Path("runs").glob("*/curves.png"))) == 1


def test_saved_statistics_carry_their_protocol():
    folder("a", range(30)), folder("b", range(30, 50))
    (whole,) = scores("a b --features pixels --resolution 4 --save-statistics a.npz")
    (saved,) = scores("a.npz b")
    assert saved["frechet_distance"] == pytest.approx(whole["frechet_distance"], rel=1e-6)
    assert [saved[key] for key in ("kid", "curve", "knn", "n_real")] == [None, None, None, 30]
    for option, words in (("--features dinov2", "features pixels"), ("--size 16", "size 4")):
        result = evaluate(f"a.npz b {option}")
        assert result.exit_code == 1 and f"a.npz was made with {words}" in result.output


def test_features_in_every_layout_give_the_same_scores():
    real, fake = KnownPair("dropped", 8).sample(60, 0)
    np.save("real", real), np.save("plain", fake), np.save("pooled", fake[..., None, None])
    np.savez("tf", fake[:, None, None]), torch.save(torch.tensor(fake[..., None]), "a.pt")
    for name, parts in {"shards": np.split(fake, [25]), "each": fake}.items():
        Path(name).mkdir()
        for i, part in enumerate(parts):
            np.save(f"{name}/{i}", part)
    plain, *others = scores("real.npy plain.npy pooled.npy tf.npz a.pt shards each")
    assert [own | {"fake": "plain.npy"} for own in others] == [plain] * 5


def test_one_range_serves_several_sets_and_spares_ordinary_pictures():
    folder("a", range(8))
    pixels = load_images("a", 32)[:].numpy()
    np.save("floats", pixels / 255), np.save("mask", np.uint8(pixels > 127))
    np.savez("planar", data=(255 * np.uint8(pixels > 127)).reshape(8, -1), labels=range(8))
    result = evaluate("a floats.npy --features pixels --value-range=0,1 --json")
    assert json.loads(result.stdout)["frechet_distance"] < 1e-6
    assert "/a is read as 0 to 255" in result.stderr
    (masks,) = scores("planar.npz mask.npy --features pixels --value-range=0,1")
    assert masks["frechet_distance"] < 1e-6 and masks["protocol"]["size"] == 32


def test_a_reference_batch_gives_its_statistics_and_its_images(monkeypatch):
    folder("a", range(20))
    images = load_images("a", 32)[:].numpy()
    features = np.array(image_features(load_images("a", 4), "pixels"))
    np.savez("batch", images, mu=features.mean(0) + 1, sigma=np.cov(features.T))
    np.save("features", features)
    (other,) = scores("batch.npz a --features pixels --resolution 2")
    monkeypatch.setitem(evaluation.USUAL_WIDTHS, 48, "pixels")
    (own,), (bare,) = scores("batch.npz a --resolution 4"), scores("batch.npz features.npy")
    distances = [found["frechet_distance"] for found in (other, own, bare)]
    assert distances == pytest.approx([0, 48, 48], abs=1e-3)
    assert own["knn"]["recall"] == 1 and bare["knn"] is None


def test_a_contact_sheet_and_copies_are_pointed_out_and_our_plot_is_no_sample():
    folder("a", range(20)), folder("b", [0, 1, 2, 3] * 5)
    line = "a b --features pixels --resolution 4 --out b"
    assert "contact sheet" not in evaluate(line).stderr
    Image.new("RGB", (274, 138)).save("b/7 all.jpg")
    said = evaluate(line).stderr
    assert "32 x 32 pixels, but for 7 all.jpg (274 x 138): remove" in said
    assert "b has only 5 different samples among 21" in said and "a has only" not in said


def test_too_few_for_k_means_is_said_before_any_features(cache):
    folder("my/few", range(9)), folder("enough", range(10))
    result = evaluate("photos my/few --features pixels --estimator kmeans")
    assert "my/few has too few samples, 9: give at least 10" in result.output
    assert result.exit_code == 1 and not cache.exists()
    assert scores("enough enough --features pixels --estimator kmeans")[0]["curve"]["f8"] > 0.99


def test_format_1_statistics_and_those_of_other_programs():
    shutil.copy(FIXTURES / "statistics-1.npz", "ours.npz")
    with np.load("ours.npz") as ours:
        np.savez("theirs.npz", mu=ours["mu"] + 1, sigma=ours["sigma"])
    (found,) = scores("ours.npz theirs.npz")
    assert found["frechet_distance"] == pytest.approx(12, abs=1e-6)
    assert (found["features"], found["n_real"], found["n_fake"]) == ("pixels", 2000, None)
    assert scores("ours.npz photos")[0]["frechet_distance"] < 1e-4


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("a.npy wide.npy", "a.npy has 3 features and wide.npy has 4"),
        ("a.npy a.npy nan.npy", "nan.npy holds NaN"),
        ("a.npy few.npy", "few.npy has too few samples"),
        ("a.npy missing", "no file or folder 'missing'"),
        ("a.npy photos", "name it with --features"),
        ("a.npy photos --features pixels", "a.npy has 3 features and photos has 3072"),
        ("a.npy skew.npz", "no covariance"),
        ("photos photos --features clip", "choose from inception"),
        ("photos photos --features dinov2 --resolution 100", "steps of 14"),
        ("photos photos --features dinov2 --weights nowhere", "no file or folder 'nowhere'"),
        ("photos photos --features dinov2 --weights .", "no config.json"),
        ("photos photos --features digits --weights a.npy", "holds no weights"),
        ("a.npy a.npy --max-samples 3", "give 6 or more, or 0"),
        ("a.npy a.npy --arrays rows", "choose from images, features"),
        ("a.npy a.npy --value-range 1", "two numbers"),
        ("a.npy a.npy --device cuda:99", "device"),
        ("a.npy a.npy --out a.npy", "a.npy"),
        ("a.npy a.npy --save-statistics skew.npz", "name a new .npz"),
    ],
)
def test_bad_input_gets_one_line(line, words):
    for name, shape in {"a": (50, 3), "wide": (50, 4), "few": (3, 3)}.items():
        np.save(name, np.ones(shape))
    np.save("nan", np.full((50, 3), np.nan)), np.savez("skew", mu=np.ones(3), sigma=np.tri(3))
    result = evaluate(line)
    assert result.exit_code == 1 and words in result.output and result.output.count("\n") == 1


def test_features_are_cached_until_a_file_changes():
    folder("a", range(8))
    first = image_features(load_images("a", 8), "pixels")
    assert first == pytest.approx(load_images("a", 8)[:].flatten(1).numpy() / 255)
    with patch.object(networks.Pixels, "forward", side_effect=AssertionError):
        assert np.array_equal(image_features(load_images("a", 8), "pixels"), first)
    shutil.copy("a/1.png", "a/0.png")
    assert np.array_equal(image_features(load_images("a", 8), "pixels")[0], first[1])


def test_the_digit_classifier_reads_unseen_digits_and_trains_once(cache):
    digits = load_digits("mnist5k")
    seen = np.arange(5000) % 5 > 0
    data = Dataset("some", digits.items[seen], labels=digits.labels[seen])
    state = torch.get_rng_state()
    digit_classifier.digit_classifier(data)
    with patch.object(digit_classifier, "_train", side_effect=AssertionError):
        guesses = digit_classifier.digit_classifier(data)(torch.tensor(digits.items[~seen]) / 255)
    assert (guesses.argmax(1).numpy() == digits.labels[~seen]).mean() > 0.96
    assert torch.get_rng_state().equal(state)

    triples, (weights,) = stacked(digits), cache.glob("classifiers/*.pt")
    np.save("all", triples.items[np.arange(300)])
    np.save("one", triples.items[np.flatnonzero(triples.labels == 10)[:20]])
    every, one = scores(f"all.npy all.npy one.npy --features digits --weights {weights}")
    assert every["stacked_mnist"]["modes"] == pytest.approx(len({*triples.labels[:300]}), abs=8)
    assert one["stacked_mnist"]["modes"] <= 3 and every["stacked_mnist"]["confidence"] > 0.95


def small_dinov2(seed=0):
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(seed)
    shape = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 56}
    return Dinov2Model(Dinov2Config(**shape, initializer_range=0.2)).eval()


def dinov2_features(**options):
    return np.array(image_features(load_images("a", 32), "dinov2", resolution=56, **options))


def test_dinov2_is_the_class_token_on_its_own_preprocessing():
    (model := small_dinov2()).save_pretrained("local")
    folder("a", range(6))
    large = np.stack([Image.open(f"a/{i}.png").resize((56, 56), Image.BICUBIC) for i in range(6)])
    standard = (large / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    expected = model(torch.tensor(standard).permute(0, 3, 1, 2).float()).last_hidden_state[:, 0]
    found = dinov2_features(weights="local")
    assert found == pytest.approx(expected.detach().numpy(), abs=0.03)  # Pillow rounds to bytes


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_dinov2_runs_in_float32_whatever_its_file_holds(dtype):
    (model := small_dinov2().to(dtype)).save_pretrained("other")
    model.float().save_pretrained("float32")
    folder("a", range(6))
    assert np.array_equal(dinov2_features(weights="other"), dinov2_features(weights="float32"))


def test_a_new_commit_on_the_hub_changes_no_network(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("CTLIB_OFFLINE", "1"), monkeypatch.delenv("CTLIB_ENCODER")
    homes, newer = [], "f" * 40
    for name, pin in {
        "facebook--dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "timm--resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    }.items():
        (home := tmp_path / f"models--{name}").joinpath("refs").mkdir(parents=True)
        (home / "refs/main").write_text(newer)
        for seed, commit in enumerate((pin, newer)):
            small_dinov2(seed).save_pretrained(home / "snapshots" / commit)
        homes.append(home / "snapshots" / pin)
    folder("a", range(6))
    assert np.array_equal(dinov2_features(), dinov2_features(weights=homes[0]))
    assert weights_file().parent == homes[1]


@pytest.mark.parametrize(
    "line",
    ["theirs.npz a", "a theirs.npz --features inception", "kid.npz a", "ours.npz theirs.npz"],
)
def test_arrays_of_another_programs_inception_are_refused_before_any_download(line):
    folder("a", range(6))
    moments = {"mu": np.zeros(2048), "sigma": np.eye(2048, dtype=np.float32)}
    about = {"format": 1, "count": 9, "protocol": {"features": "inception", "size": 32}}
    np.savez("ours", **moments, ctlib=[json.dumps(about)])
    np.savez_compressed("theirs", **moments), np.savez_compressed("kid", feats=np.ones((6, 2048)))
    with patch.object(evaluation, "Extractor", side_effect=AssertionError):
        result = evaluate(line)
    assert result.exit_code == 1 and result.output.count("\n") == 1
    assert re.search(r"(theirs|kid)\.npz does not say how .* --trust-arrays", result.output)


def test_arrays_that_the_user_vouches_for_are_compared():
    small_dinov2().save_pretrained("local"), folder("a", range(20))
    features = dinov2_features(weights="local")
    np.savez("theirs", mu=features.mean(axis=0) + 1, sigma=np.cov(features.T))
    line = "theirs.npz a --features dinov2 --weights local --resolution 56"
    assert evaluate(line).exit_code == 1
    first, again = scores(f"{line} --trust-arrays --save-statistics ours.npz") + scores(
        "ours.npz a --weights local"
    )
    assert [first["frechet_distance"], again["frechet_distance"]] == pytest.approx([12, 12], 1e-3)


@pytest.fixture
def installed(monkeypatch):
    monkeypatch.syspath_prepend(Path(sys.prefix, "for-tests"))  # where make puts it
    if not importlib.util.find_spec("torch_fidelity"):
        pytest.skip("needs torch-fidelity")


@pytest.fixture
def fidelity(installed, monkeypatch):
    """The whole package, which is forgotten afterwards."""
    monkeypatch.setitem(sys.modules, "torch_fidelity", None)
    del sys.modules["torch_fidelity"]
    if importlib.util.find_spec("torchvision"):
        yield importlib.import_module("torch_fidelity")
        return
    parts = ("", ".datasets", ".transforms", ".transforms.functional")  # Inception uses none
    stand_in = MagicMock(CIFAR10=object, CIFAR100=object, STL10=object)
    for part in parts:
        monkeypatch.setitem(sys.modules, f"torchvision{part}", stand_in)
    yield importlib.import_module("torch_fidelity")


def test_inception_gives_torch_fidelitys_own_scores(fidelity):
    with patch("torch.load"), patch("torch.nn.Module.load_state_dict"):
        network = fidelity.FeatureExtractorInceptionV3("random", ["2048"], "unused")
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    network.fc.weight *= 20  # so that the classes' probabilities differ between images
    torch.save(network.state_dict(), "weights.pth", _use_new_zipfile_serialization=False)
    folder("a", range(0, 16, 2)), folder("b", range(8))
    settings = {"cuda": False, "verbose": False, "cache": False, "save_cpu_ram": True}
    settings |= {"isc_splits": 1, "kid_subsets": 1, "kid_subset_size": 8}
    theirs = fidelity.calculate_metrics(
        input1=Subset(load_images("b", 32), range(8)),
        input2=Subset(load_images("a", 32), range(8)),
        fid=True,
        kid=True,
        isc=True,
        feature_extractor_weights_path="weights.pth",
        **settings,
    )
    (ours,) = scores("a b --weights weights.pth")
    assert ours["features"] == "inception" and ours["inception_score"] > 1.001
    assert ours["frechet_distance"] == pytest.approx(theirs["frechet_inception_distance"], rel=1e-3)
    assert ours["kid"] == pytest.approx(theirs["kernel_inception_distance_mean"], rel=1e-2)
    assert ours["inception_score"] == pytest.approx(theirs["inception_score_mean"], rel=1e-4)


def test_inception_needs_no_torchvision(installed):
    code = "import sys; sys.modules['torchvision'] = None; from ctlib.metrics import networks; "
    code += "print(networks.installed_inception().__name__, 'torch_fidelity' in sys.modules)"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    said = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert said == "torch_fidelity.feature_extractor_inceptionv3 False\n"


def test_inception_weights_never_run_code(installed):
    class Payload:
        def __reduce__(self):
            return Path.touch, (Path("ran"),)

    torch.save({"fc.weight": Payload()}, "weights.pth")
    result = evaluate("photos photos --weights weights.pth")
    assert (
        result.exit_code == 1 and "holds no weights" in result.output and not Path("ran").exists()
    )


@pytest.mark.parametrize(
    ("features", "module"), [("inception", "torch_fidelity"), ("dinov2", "transformers")]
)
def test_a_missing_extra_gives_its_install_command(monkeypatch, features, module):
    monkeypatch.setitem(sys.modules, module, None)
    result = evaluate(f"photos photos --features {features}")
    assert result.exit_code == 1 and re.search(f"pip install .*{module[:5]}", result.output)
