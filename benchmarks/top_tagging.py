"""Generator-level top tagging: our networks with their defaults, then weaver-core's ParticleNet and
ParT for as long as our interaction network trained, on the same jets.

Usage: top_tagging.py [model ...]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from harness import peer_modules

import hepnn
from hepnn.datasets.preflight import preflight
from hepnn.datasets.reading import read_dataset
from hepnn.datasets.splitting import split
from hepnn.evaluation import roc_curve
from hepnn.evaluation.metrics import estimate
from hepnn.models.invariants import Polar, around_axis
from hepnn.tasks.catalogue import task_of
from hepnn.training.devices import has_bfloat16
from hepnn.workflow.loading import load_workflow

peer_modules("weaver", "weaver-core==0.5.5")
from weaver.nn.model.ParticleNet import ParticleNet  # noqa: E402
from weaver.nn.model.ParticleTransformer import ParticleTransformer  # noqa: E402

WORKFLOW = Path(__file__).parent.parent / "workflows/top_tagging.yaml"
SIZES = ["samples.top.generate.events=216000", "samples.qcd.generate.events=146000", "memory=2"]
SCORING_SECONDS = 45  # the large peers would take many minutes over all test jets

# The published configurations: the network, the batch size and the peak learning rate.
PEERS = {
    "ParticleNet-Lite": lambda: (
        ParticleNet(7, 2, [(7, (32, 32, 32)), (7, (64, 64, 64))], [(128, 0.1)], use_fusion=False),
        64,
        5e-3,
    ),
    "ParticleNet": lambda: (
        ParticleNet(
            7, 2, [(16, (n, n, n)) for n in (64, 128, 256)], [(256, 0.1)], use_fusion=False
        ),
        32,
        3e-3,
    ),
    "ParT": lambda: (ParticleTransformer(7, 2), 32, 5e-4),
}


def peer_scores(network, jets, rows):
    """weaver's usual seven features, with its usual shifts and scales."""
    particles = torch.from_numpy(jets.padded(rows))
    p, mask = Polar.of(particles), ~particles[..., 0].isnan()[:, None]
    (eta, phi, share), momentum = around_axis(p), p.cartesian()
    energy = momentum[3]
    features = [
        (p.pt.log() - 1.7) * 0.7,
        (energy.log() - 2) * 0.7,
        (share.log() + 4.7) * 0.7,
        ((energy / energy.nansum(1, keepdim=True)).log() + 4.7) * 0.7,
        (torch.hypot(eta, phi) - 0.2) * 4,
        eta,
        phi,
    ]
    features = torch.stack(features, 1).nan_to_num()
    with torch.autocast("cpu", enabled=has_bfloat16(torch.device("cpu"))):
        if isinstance(network, ParticleNet):
            return network(features[:, 5:], features, mask).float()
        return network(features, torch.stack(momentum, 1).nan_to_num(), mask).float()


def peer(name, seconds):
    workflow = load_workflow(WORKFLOW, SIZES)
    with read_dataset(preflight(task_of(workflow))) as dataset:
        splits, table = split(dataset), dataset.table
    jets, random = table.inputs["jet.constituents"], np.random.default_rng(0)
    torch.manual_seed(0)
    network, batch, rate = PEERS[name]()
    optimiser = torch.optim.AdamW(network.parameters(), rate, fused=True)
    start, seen = time.perf_counter(), 0
    while (done := (time.perf_counter() - start) / seconds) < 1:
        optimiser.param_groups[0]["lr"] = rate * min(0.05 + done / 0.05, 1, 1.5 * (1 - done))
        rows = random.choice(splits.parts[0][0], batch)
        loss = torch.nn.functional.cross_entropy(
            peer_scores(network, jets, rows), torch.from_numpy(table.label[rows]).long()
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        seen += batch
    network.eval()
    test, scores, start = random.permutation(splits.test), [], time.perf_counter()
    with torch.no_grad():
        for first in range(0, len(test), 32):
            scores.append(
                -peer_scores(network, jets, test[first : first + 32]).diff()[:, 0].numpy()
            )
            if time.perf_counter() - start > SCORING_SECONDS:
                break
    scores = np.concatenate(scores)
    curve = roc_curve(table.label[test[: len(scores)]] == 0, scores)
    print(
        f"| {name} | {curve.auc} | {curve.rejection(0.5)} | {seconds:.0f} | {seen / seconds:,.0f} | {len(scores):,} |",
        flush=True,
    )


def ours(name):
    with tempfile.TemporaryDirectory() as folder:
        run = hepnn.train(WORKFLOW, Path(folder, name), overrides=[*SIZES, f"model.type={name}"])
    test, fold, seconds = (
        run.metrics["test"],
        run.metrics["folds"][0],
        run.metrics["timing"]["training"],
    )
    rate = fold["history"]["epoch"][-1] * fold["training_events"] / seconds
    rejection = estimate(test["working_points"][1], "rejection")
    print(
        f"| {name} | {estimate(test, 'auc')} | {rejection} | {seconds:.0f} | {rate:,.0f} | {test['events']:,} |",
        flush=True,
    )
    return seconds


print("| Model | Test AUC | Rejection at 50% | Training s | Jets per second | Test jets |")
budget = 60
for name in sys.argv[1:] or ["interaction", "cnn", "lstm", *PEERS]:
    if name in PEERS:
        peer(name, budget)
    else:
        seconds = ours(name)
        budget = seconds if name == "interaction" else budget
