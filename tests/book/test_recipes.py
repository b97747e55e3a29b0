"""The recipes of the how-to page learn, as they are printed."""

import runpy

import numpy as np
import pytest
import torch
from places import ROOT
from sklearn.datasets import load_breast_cancer, load_digits

import ctlib


@pytest.fixture(scope="module")
def recipes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CTLIB_BOOK_PRESET", "smoke")
        patch.setenv("MPLBACKEND", "agg")
        return runpy.run_path(str(ROOT / "book/own_loop.py"))


@pytest.fixture(scope="module")
def images(recipes):
    return torch.tensor(recipes["digits"].items) / 127.5 - 1


def test_the_dcgan_recipe_draws_varied_digits(recipes, images):
    torch.manual_seed(1)
    fake = recipes["fit_images"](images, 400)(torch.randn(500, 8, 1, 1)).detach()
    read = recipes["digit_metrics"](recipes["digits"].restore(fake), recipes["digits"])
    assert read["digit_share"] > 0.5 and read["classes_found"] >= 8
    assert fake.var(dim=0).sum() > 0.4 * images.var(dim=0).sum()


def test_the_dcgan_recipe_trains_in_mixed_precision(recipes, images):
    outputs = []
    for steps in (0, 2):
        torch.manual_seed(1)
        outputs.append(recipes["fit_images"](images, steps, mixed_precision=True)[0].weight)
    assert outputs[1].isfinite().all() and (outputs[0] != outputs[1]).float().mean() > 0.9


def test_the_table_recipe_learns_the_covariance_where_plain_ct_collapses(recipes):
    rows = torch.tensor(load_digits().data).float()
    rows = (rows - rows.mean(dim=0)) / rows.var(dim=0).mean().sqrt()

    def covariance(steps, **options):
        return recipes["fit_rows"](rows, steps, **options)(torch.randn(2000, 64)).detach().T.cov()

    true = rows.T.cov()
    assert (covariance(500) - true).norm() < 0.5 * (covariance(1) - true).norm()
    assert covariance(300, debias=0).trace() < 0.5 * true.trace()


def test_the_table_recipe_fools_a_classifier_on_columns_of_different_units(recipes):
    table = np.random.default_rng(1).permutation(load_breast_cancer().data)
    held_out, table = table[:190], table[190:]
    samples = recipes["fit_table"](table, 500)(190)
    assert recipes["classifier_auc"](held_out, samples) < 0.8
    assert recipes["classifier_auc"](held_out, recipes["fit_table"](table, 1)(190)) > 0.9
    assert (table.min(axis=0) <= samples).all() and (samples <= table.max(axis=0)).all()


def test_the_table_recipe_keeps_a_constant_column_and_refuses_a_gap(recipes):
    table = np.column_stack([np.arange(30.0), np.full(30, 7.0)])
    samples = recipes["fit_table"](table, 5)(50)
    assert (samples[:, 1] == 7).all() and samples[:, 0].std() > 0
    table[3, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        recipes["fit_table"](table, 5)


@pytest.mark.parametrize("mixed_precision", [False, True])
def test_the_photograph_recipe_lowers_the_fixed_loss(recipes, images, mixed_precision):
    def after(steps):
        loss = ctlib.PerceptualCT(learned=True)
        generator = recipes["fit_photographs"](images[::80], steps, loss, mixed_precision)
        return loss.fixed(images[::80], generator.train()(torch.randn(32, generator.latent_dim)))

    assert after(10) < 0.9 * after(0)


def test_the_permutation_test_keeps_its_level_and_sees_a_difference(recipes):
    p_value = recipes["p_value"]
    alike = [p_value(torch.randn(20, 3), torch.randn(15, 3), splits=19) for _ in range(200)]
    assert np.mean(alike) == pytest.approx(0.525, abs=0.06)  # that of a uniform p-value
    assert p_value(torch.randn(40, 3), 3 * torch.randn(30, 3)) == 1 / 200


def test_adapting_raises_the_accuracy_and_finds_the_weights(recipes):
    recipes["train"].__globals__["STEPS"] = 600
    images, labels = recipes["uneven_target"](7)

    def scores(method):
        torch.manual_seed(7)
        classifier, weights = recipes["train"](images, recipes["TERMS"][method])
        error = (weights - labels.bincount() / len(labels)).abs().sum() / 2
        return (classifier(images).argmax(dim=1) == labels).float().mean(), error

    (before, even), (after, estimated) = map(scores, ["no adaptation", "CT, estimated weights"])
    assert after > before and estimated < even / 2
