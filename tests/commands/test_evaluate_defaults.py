"""What ``ctlib evaluate`` chooses, leaves out and compares with when it is not told."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from test_evaluate import evaluate, folder, here, scores

from ctlib.data import load_images
from ctlib.data.images import open_source
from ctlib.metrics import defaults, evaluation, frechet_distance
from ctlib.metrics.scores import FeatureSet

__all__ = ["here"]  # a fixture


def test_only_digits_get_the_digit_classifier(monkeypatch):
    digits = load_images("mnist5k", 28, 1)[::25].numpy()
    moved = np.roll(digits, (1, 1), axis=(2, 3))  # no longer the embedded digits themselves
    filled = np.maximum.accumulate(digits, axis=2)  # silhouettes on black, as clothes are
    sets = {"digits": moved, "filled": filled, "grey": load_images("photos", 28, 1)[:99].numpy()}
    for installed, other in ((None, "dinov2"), (object(), "inception")):
        monkeypatch.setattr(defaults, "installed_inception", lambda found=installed: found)
        for name, pixels in sets.items():
            np.save(name, pixels)
            chosen = defaults.usual_features([open_source(f"{name}.npy")[1]], 28)
            assert chosen == ("digits" if name == "digits" else other)
        assert defaults.usual_features([open_source("photos")[1]], 128) == other


def test_a_true_fid_keeps_its_whole_set_and_other_features_have_a_limit(monkeypatch):
    limits = [("inception", 299), ("dinov2", 224), ("dinov2", 112)]
    assert [defaults.usual_limit(*case, "cpu") for case in limits] == [0, 1000, 4000]
    monkeypatch.setattr(evaluation, "usual_limit", lambda *_: 20)
    folder("a", range(50)), folder("b", range(50, 62))
    line = "a b --features pixels --resolution 2"
    assert "Drawn at random: 20 of the 50 in a. --max-samples 0" in evaluate(line).stdout
    (limited,), (whole,) = scores(line), scores(f"{line} --max-samples 0")
    assert (limited["n_real"], limited["of_real"], whole["n_real"]) == (20, 50, 50)


@pytest.mark.parametrize(
    ("device", "limit"), [("cpu", 1000), ("cuda", 0), ("cuda:1", 0), ("mps", 0)]
)
def test_a_gpu_takes_the_whole_set(tmp_path, monkeypatch, device, limit):
    protocol = {"features": "dinov2"}
    monkeypatch.setattr(evaluation, "Extractor", lambda *_: SimpleNamespace(protocol=protocol))
    monkeypatch.setattr(evaluation.Evaluation, "_part", lambda *_: FeatureSet("photos", None))
    options = evaluation.Options(features="dinov2", device=device)
    assert evaluation.Evaluation("photos", ["photos"], options, tmp_path).limit == limit


def test_the_subset_is_seeded_and_comes_from_all_over_the_set():
    np.save("sorted", np.arange(4000.0)[:, None]), np.save("ends", np.linspace([0], [4000], 300))
    first, again, other = (
        scores(f"sorted.npy ends.npy --max-samples 300 --seed {seed}")[0] for seed in (0, 0, 1)
    )
    assert first == again != other and first["frechet_distance"] < 200**2


def test_the_floor_is_what_other_real_samples_score_at_the_same_counts():
    rng = np.random.default_rng(0)
    np.save("real", rng.normal(size=(3000, 30))), np.save("fake", rng.normal(size=(100, 30)) + 1)
    for limit, real_count, beside in ((400, 400, False), (0, 100, True)):
        (found,) = scores(f"real.npy fake.npy --max-samples {limit}")
        floor, draws = found["floor"], (rng.normal(size=(n, 30)) for n in (real_count, 100))
        assert (floor["n_real"], floor["n_fake"]) == (real_count, 100)
        assert floor["frechet_distance"] == pytest.approx(frechet_distance(*draws), rel=0.25)
        assert bool(found["beside_floor"]) == beside
    fewer = found["beside_floor"]
    assert (fewer["n_real"], fewer["n_fake"]) == (100, 100)
    assert fewer["frechet_distance"] - floor["frechet_distance"] == pytest.approx(30, abs=4)
    heading = evaluate("real.npy fake.npy").stdout.splitlines()[1]
    assert " ".join(heading.split()) == "fake.npy fake.npy (fewer) other real"


def test_samples_inside_the_real_folder_are_not_real():
    folder("photos_", range(30))
    Path("photos_/samples").mkdir()
    for i, pixels in enumerate(np.random.default_rng(0).integers(9, size=(20, 32, 32, 3))):
        Image.fromarray(np.uint8(pixels + np.array([0, 0, 240]))).save(f"photos_/samples/{i}.png")
    line = "photos_ photos_/samples --features pixels --resolution 2"
    (found,) = scores(line)
    assert (found["n_real"], found["knn"]["precision"]) == (30, 0)
    assert "left samples out of" in evaluate(line).stderr


@pytest.mark.parametrize("shape", [(24, 32), (24, 32, 1)])
def test_a_folder_of_planes_is_read_as_the_user_says(shape):
    images = load_images("photos", 32, 1)[:60].numpy()[:, 0, :24]
    for name, planes in {"real": images, "flipped": images[:, ::-1]}.items():
        np.save(name, planes), Path(name).mkdir()
        for i, plane in enumerate(planes):
            np.save(f"{name}/{i}", plane.reshape(shape))
    refused = evaluate("real flipped --features pixels")
    assert refused.exit_code == 1 and "--arrays images or --arrays features" in refused.output
    (each,), (whole,) = (
        scores(f"{sets} --features pixels --resolution 6")
        for sets in ("real flipped --arrays images", "real.npy flipped.npy")
    )
    assert each["frechet_distance"] == whole["frechet_distance"] > 0.1
    assert scores("real flipped --arrays features --max-samples 50")[0]["of_real"] == 1440
