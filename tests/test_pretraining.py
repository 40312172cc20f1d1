"""The command that makes the pre-trained weights, and its toy events."""

import importlib

import numpy as np
import pytest
from events import REPOSITORY
from safetensors.torch import load_file

from hepnn.models.pretrained import WEIGHTS


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "pretraining")
    return importlib.import_module


def test_toy_top_quarks_have_their_mass_and_momentum_balances(module):
    processes = module("processes")
    collisions = processes.Collisions(("t", "t"), 500, np.random.default_rng(0))
    momenta = np.array(collisions.momenta)
    np.testing.assert_allclose(momenta.sum(0)[1:3], 0, atol=1e-6)
    tops = [bits for bits, kind in collisions.parents if processes.PARENTS[kind] == "t"]
    assert len(tops) == 2
    for bits in tops:
        energy, *p = momenta[bits >> np.arange(len(momenta)) & 1 == 1].sum(0)
        np.testing.assert_allclose(np.sqrt(energy**2 - np.square(p).sum(0)), 172.5, atol=2.6)


def test_the_signal_of_the_higgs_benchmark_is_left_out(module):
    processes = module("processes")
    chains = [
        (process[0].daughters[1], *sorted(process[0].daughters[0].daughters))
        for process in processes.catalogue(5000, np.random.default_rng(0))
        if isinstance(getattr(process[0], "daughters", " ")[0], processes.New)
    ]
    assert ("W", "H", "Z") in chains
    assert ("W", "H", "W") not in chains


def test_it_makes_weights_like_those_that_are_shipped(module, tmp_path):
    module("train").pretrain(20, tmp_path / "new.safetensors")
    new, shipped = load_file(tmp_path / "new.safetensors"), load_file(WEIGHTS)
    assert {n: x.shape for n, x in new.items()} == {n: x.shape for n, x in shipped.items()}
    assert all(x.isfinite().all() for x in new.values())
