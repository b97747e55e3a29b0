"""Two real gloo processes against one process on the joined batch."""

import subprocess
import sys

import divided
import pytest
import torch

from ctlib.errors import UserError
from ctlib.objectives import OBJECTIVES
from ctlib.training.split_batch import Ranks

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    out = tmp_path_factory.mktemp("ranks")
    subprocess.run([*TORCHRUN, divided.__file__, out], check=True, timeout=900)
    return [torch.load(out / f"{index}.pt") for index in range(2)]


@pytest.mark.parametrize("case", divided.LOSSES, ids=str)
def test_the_loss_and_every_gradient_are_those_of_the_joined_batch(ranks, case):
    expected, _ = divided.own_loop(*case)
    for rank in ranks:
        torch.testing.assert_close(rank[case][0], expected, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("name", divided.UNGUIDED)
def test_so_are_those_of_a_loss_with_no_navigator(ranks, name):
    for rank in ranks:
        torch.testing.assert_close(rank[name], divided.unguided_loop(name), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("name", divided.WITH_CLASSES)
def test_classes_train_as_on_one_rank(ranks, name):
    divided.assert_same_training(ranks[1][name], divided.trained(name))


def test_the_ranks_split_the_pairs_unless_the_navigator_couples_them(ranks):
    assert [rank["mlp", "plain", False][1] for rank in ranks] == [5 * 7, 6 * 7]
    assert [rank["batch_norm", "plain", False][1] for rank in ranks] == [11 * 7] * 2


def test_ranks_that_differ_all_raise(ranks):
    assert all("differ in the number of features" in rank["mismatch"] for rank in ranks)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_every_objective_trains_as_on_one_rank_and_replicas_stay_identical(ranks, objective):
    divided.assert_same_training(ranks[1][objective], divided.trained(objective))
    first, second = (rank[objective, "learning"][1] for rank in ranks)
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert any(not first[key].allclose(start) for key, start in ranks[0][objective][1].items())


def test_ranks_and_micro_batches_together(ranks):
    divided.assert_same_training(ranks[0]["both"], divided.trained("stylegan2_ct"))


def test_a_batch_too_small_for_the_ranks_is_refused():
    with pytest.raises(UserError, match="too few for 9 ranks: give 18 or more"):
        divided.trained("stylegan2", Ranks(0, 9))
