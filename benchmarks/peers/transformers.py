"""weaver's ParT or L-GATr-slim on a workflow's particles, for a given time. Takes and prints JSON.

Each size and rate trains for a third of the time. The best on the validation events then trains for
all of it, and is tested.
"""

import json
import os
import sys
import time

import numpy as np
import torch
from lgatr import LGATrSlim
from torch import nn
from weaver.nn.model.ParticleTransformer import ParticleTransformer

from hepnn.datasets.preflight import preflight
from hepnn.datasets.reading import read_dataset
from hepnn.datasets.splitting import split
from hepnn.evaluation import roc_curve
from hepnn.models.invariants import Polar, around_axis
from hepnn.models.scorer import tensors
from hepnn.tasks.catalogue import task_of
from hepnn.training.devices import has_bfloat16
from hepnn.workflow.loading import load_workflow

TRIALS = [(2, 32, 5e-3), (3, 48, 3e-3), (4, 64, 2e-3)]  # blocks, width, peak learning rate
MIXED = os.environ.get("ATEN_CPU_CAPABILITY") != "avx2" and has_bfloat16(torch.device("cpu"))


class ParT(ParticleTransformer):
    def __init__(self, features, blocks, width):
        still = {"dropout": 0, "attn_dropout": 0, "activation_dropout": 0, "ffn_ratio": 2}
        super().__init__(
            features,
            2,
            embed_dims=(width, width),
            pair_embed_dims=(width // 4,) * 2 if width < 64 else (32, 32),
            num_heads=width // 16,
            num_layers=blocks,
            num_cls_layers=1,
            block_params=still,
        )

    def forward(self, scalars, momenta, mask):
        return super().forward(scalars.mT, momenta.mT, mask[:, None])


class Slim(nn.Module):
    """The beam and the time axis are further vectors, which leave only a collider's symmetries."""

    def __init__(self, features, blocks, width):
        super().__init__()
        self.net = LGATrSlim(blocks, 3, 1, width // 4, features, 2, width, width // 16)

    def forward(self, scalars, momenta, mask):
        unit = 20 if mask.shape[1] > 24 else 100  # GeV
        axes = torch.tensor([[1.0, 0, 0, 0], [0, 0, 0, 1]]).expand(*mask.shape, 2, 4)
        vectors = torch.cat([momenta.roll(1, -1)[:, :, None] / unit, axes], 2)
        outputs = self.net(vectors, scalars, attn_mask=mask[:, None, None])[1]
        return (outputs * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def inputs(rows, augment):
    """Constituents get weaver's usual seven features. Events are reflected at random."""
    batch = tensors(table.inputs, rows)
    widest = max(len(group.channels) for group in groups)
    parts = [
        torch.cat(
            [
                nn.functional.pad(x := batch[group.name], (0, widest - x.shape[2])),
                torch.eye(len(groups))[number].expand(*x.shape[:2], -1),
            ],
            -1,
        )
        for number, group in enumerate(groups)
    ]
    particles = torch.cat(parts, 1)
    if augment:
        particles[..., 1:3] *= torch.randint(2, (len(rows), 1, 2)) * 2 - 1
    p, mask = Polar.of(particles), ~particles[..., 0].isnan()
    if len(groups) > 1:  # the azimuth counts from the first particle's
        p = p._replace(phi=p.phi - p.phi[:, :1])
    energy = p.cartesian()[3]
    if len(groups) > 1:
        columns = [p.pt.log() - 4, energy.log() - 4.5, p.eta, p.phi.cos(), p.phi.sin()]
        columns += particles[..., 4:].unbind(-1)
    else:
        eta, phi, share = around_axis(p)
        logs = (p.pt, 1.7), (energy, 2), (share, -4.7), (energy / energy.nansum(1)[:, None], -4.7)
        columns = [(x.log() - centre) * 0.7 for x, centre in logs]
        columns += [(torch.hypot(eta, phi) - 0.2) * 4, eta * 4, phi * 4]
    return torch.stack(columns, -1).nan_to_num(), torch.stack(p.cartesian(), -1).nan_to_num(), mask


def logits(network, rows):
    with torch.autocast("cpu", enabled=MIXED):
        return network(*inputs(rows, network.training)).float()


def trained(blocks, width, rate, seconds):
    torch.manual_seed(0)
    features, random = inputs(training[:2], False)[0].shape[2], np.random.default_rng(0)
    network = {"ParT": ParT, "L-GATr-slim": Slim}[job["peer"]](features, blocks, width)
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05, fused=True)
    start = time.perf_counter()
    while (done := (time.perf_counter() - start) / seconds) < 1:
        optimiser.param_groups[0]["lr"] = rate * min(0.05 + done / 0.05, 1, 1.5 * (1 - done))
        rows = random.choice(training, job["batch"])
        truth = torch.from_numpy(table.label[rows]).long()
        optimiser.zero_grad()
        nn.functional.cross_entropy(logits(network, rows), truth).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
    return network.eval()


@torch.inference_mode()
def tested(network, rows):
    parts = np.array_split(rows, len(rows) // job["batch"])
    scores = torch.cat([-logits(network, part).diff()[:, 0] for part in parts])
    return roc_curve(table.label[rows] == 0, scores.numpy())


job = json.loads(sys.argv[1])
with read_dataset(preflight(task_of(load_workflow(job["workflow"], job["overrides"])))) as dataset:
    splits, table, groups = split(dataset), dataset.table, dataset.layout.groups
training, validation = splits.parts[0]
best = max(
    TRIALS, key=lambda trial: tested(trained(*trial, job["seconds"] / 3), validation).auc.value
)
curve = tested(trained(*best, job["seconds"]), splits.test)
print(json.dumps([best, str(curve.auc), str(curve.rejection(0.5))]))
