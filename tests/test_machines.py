"""Batch slots, GPUs and settings of torch's that the test machine doesn't have, as mocks."""

import os
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np
import pytest
import torch
from events import cli, ntuple, two_blobs

import hepnn
from hepnn.core import parallel
from hepnn.models.scorer import Scorer
from hepnn.tasks.setup import TrainingSetup
from hepnn.training.ranks import joined

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def large_node(monkeypatch):
    for name in ("OMP_NUM_THREADS", *parallel._SLOT_VARIABLES):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("os.cpu_count", lambda: 128)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(128)))
    monkeypatch.setattr("loky.backend.context._cpu_count_cgroup", lambda cores: cores)


@pytest.mark.usefixtures("large_node")
@pytest.mark.parametrize(
    ("variables", "wanted"),
    [
        ({}, 128),
        ({"OMP_NUM_THREADS": "1"}, 1),
        ({"OMP_NUM_THREADS": "4,2"}, 4),
        ({"OMP_NUM_THREADS": "", "NSLOTS": "many"}, 128),
        ({"SLURM_CPUS_PER_TASK": "8", "OMP_NUM_THREADS": "500"}, 8),
        ({"OMP_NUM_THREADS": "1", "LOCAL_WORLD_SIZE": "4"}, 4),
    ],
)
def test_the_cores_are_those_of_the_batch_slot(variables, wanted):
    with mock.patch.dict(os.environ, variables):
        assert parallel.Workers().count == parallel.Processes(200).count == wanted


@pytest.mark.usefixtures("large_node")
def test_a_cgroups_limit_holds_for_torch_too(monkeypatch):
    monkeypatch.setattr("loky.backend.context._cpu_count_cgroup", lambda _: 1)
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        assert hepnn.train(two_blobs()).metrics["threads"] == parallel.Workers().count == 1
    finally:
        torch.set_num_threads(before)


@pytest.fixture
def broken_gpu(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    for name in ("_lazy_init", "set_device"):
        monkeypatch.setattr(torch.cuda, name, mock.Mock(side_effect=RuntimeError("it is busy")))


@pytest.mark.usefixtures("broken_gpu")
def test_a_gpu_that_cannot_start():
    for device in ("cpu", "auto"):
        hepnn.train(two_blobs(train={"steps": 3, "device": device}), device)
        assert cli("predict", device, "s.root", "-o", f"{device}_out", "--device", device)[0] == 0
    np.testing.assert_array_equal(ntuple("cpu_out/s.root").score, ntuple("auto_out/s.root").score)
    with pytest.raises(hepnn.HepnnError, match=r"train\.device: CUDA can't start on 'cuda'"):
        hepnn.train(two_blobs(train={"device": "cuda"}))
    for device, cause in {"cuda": "can't start", "cuda:1": "has no", "gpu": "isn't auto"}.items():
        assert cause in cli("predict", "cpu", "s.root", "-o", "out", "--device", device)[2]


@pytest.mark.parametrize(
    ("device", "gpus", "backend", "chosen"),
    [
        ("cpu", 2, "gloo", []),
        ("auto", 0, "gloo", []),
        ("auto", 1, "gloo", [0]),
        ("cuda", 2, "cpu:gloo,cuda:nccl", [1]),
    ],
)
def test_torchrun_with_an_accelerator(device, gpus, backend, chosen, monkeypatch):
    ranks = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "LOCAL_RANK": "1"}
    monkeypatch.setattr("torch.cuda.device_count", lambda: gpus)
    monkeypatch.setattr("torch.cuda.set_device", (devices := []).append)
    monkeypatch.setattr("hepnn.training.ranks.distributed", group := mock.Mock())
    group.is_initialized.return_value = False
    with mock.patch.dict(os.environ, ranks, TORCHELASTIC_RUN_ID="1"), joined(device):
        assert (group.init_process_group.call_args.args, devices) == ((backend,), chosen)


def test_scores_are_in_full_float32_whatever_the_caller_has_set(monkeypatch, request):
    predictor, seen, forward = hepnn.train(two_blobs()).predictor, set(), Scorer.forward
    switches = torch.backends.cudnn.conv, torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
    for switch, rounded in zip(switches, ("tf32", "tf32", "bf16"), strict=True):
        request.addfinalizer(partial(setattr, switch, "fp32_precision", switch.fp32_precision))
        switch.fp32_precision = rounded

    def watched(*arguments):
        seen.update(switch.fp32_precision for switch in switches)
        return forward(*arguments)

    monkeypatch.setattr(Scorer, "forward", watched)
    predictor.predict("s.root")
    assert seen == {"ieee"}
    assert [switch.fp32_precision for switch in switches] == ["tf32", "tf32", "bf16"]


def test_the_saved_workflow_asks_for_no_gpu(monkeypatch):
    resolved = TrainingSetup.resolved

    def as_if_on_a_gpu(setup, dataset, splits, trained):
        settings = trained.config.settings.model_copy(update={"device": "cuda:1"})
        config = replace(trained.config, settings=settings)
        return resolved(setup, dataset, splits, replace(trained, config=config))

    monkeypatch.setattr(TrainingSetup, "resolved", as_if_on_a_gpu)
    assert "device: auto" in (hepnn.train(two_blobs()).path / "workflow.yaml").read_text()
