"""A transformer that scores triplets of jets as top quarks, in a given time. Takes and prints JSON.

As in the Particle Transformer, the pairs' invariants bias the attention. As in SPANet, each top
quark has a softmax over all triplets, and the loss takes the better order of the two. A triplet's
score also sees its masses. Each size and rate first trains for a third of a fold's time.
"""

import json
import sys
import time
from functools import cache
from itertools import combinations

import numpy as np
import torch
from torch import nn

from hepnn.datasets.preflight import preflight
from hepnn.datasets.reading import read_dataset
from hepnn.datasets.splitting import split
from hepnn.evaluation.assignment import efficiencies, right_parents, whole_parents
from hepnn.evaluation.metrics import estimate
from hepnn.models.invariants import Polar
from hepnn.models.scorer import tensors
from hepnn.tasks.catalogue import task_of
from hepnn.workflow.loading import load_workflow

TRIALS = [(2, 32, 1e-2), (2, 32, 4e-3), (3, 48, 5e-3), (4, 64, 3e-3)]  # blocks, width, peak rate
BATCH, HEADS = 64, 4


@cache
def triplets(jets):
    """[triplets, 3] as a b and a pair, and which two triplets share no jet."""
    pairs = list(combinations(range(jets), 2))
    every = torch.tensor([(b, *pair) for b in range(jets) for pair in pairs if b not in pair])
    members = nn.functional.one_hot(every, jets).sum(1)
    return every, members @ members.T == 0


def log_mass(p):
    return (p[..., 3] ** 2 - p[..., :3].square().sum(-1)).clamp(min=1).log() / 2 - 4.7


def mlp(*widths):
    return nn.Sequential(nn.Linear(*widths[:2]), nn.GELU(), nn.Linear(*widths[1:]))


class Triplets(nn.Module):
    def __init__(self, blocks, width):
        super().__init__()
        self.embed, self.bias = mlp(4, width, width), mlp(3, 16, HEADS)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(width, HEADS, 2 * width, 0, "gelu", 1e-5, True, True)
            for _ in range(blocks)
        )
        self.roles = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * 32))
        self.masses, self.score = nn.Linear(2 * 16, 32), mlp(32, 32, 2)

    def forward(self, jets):
        """[rows, triplets, 2] log-probabilities. All rows have equally many jets."""
        p = Polar.of(jets)
        momenta = torch.stack(p.cartesian(), -1)
        own = [p.pt.log() - 4, p.mass.clamp(min=1).log() - 2, p.eta.abs() - 1, jets[..., 4]]
        eta, phi = (x[:, None] - x[..., None] for x in (p.eta, p.phi))
        pairs = [log_mass(momenta[:, None] + momenta[:, :, None]), eta.abs(), phi.cos()]
        bias = self.bias(torch.stack(pairs, -1)).permute(0, 3, 1, 2).flatten(0, 1)
        states = self.embed(torch.stack(own, -1))
        for block in self.blocks:
            states = block(states, bias)
        (b, i, j), (as_b, as_q) = triplets(jets.shape[1])[0].T, self.roles(states).chunk(2, -1)
        w = momenta[:, i] + momenta[:, j]
        masses = torch.stack([log_mass(w), log_mass(w + momenta[:, b])], -1)
        bins = (-(((masses[..., None] - torch.linspace(-1.2, 1.2, 16)) / 0.16) ** 2)).exp()
        hidden = as_b[:, b] + as_q[:, i] + as_q[:, j] + self.masses(bins.flatten(2))
        return self.score(nn.functional.gelu(hidden)).log_softmax(1)


def loss(network, rows):
    logs, true = network(tensors(table.inputs, rows)["jets"]), torch.from_numpy(truth[rows])
    true = true.view(-1, 2, 3)
    true = torch.cat([true[..., :1], true[..., 1:].sort().values], -1)
    right = (triplets(counts[rows[0]])[0][:, None] == true[:, None]).all(-1)
    return -torch.stack([(own * right).sum((1, 2)) for own in (logs, logs.flip(2))]).amax(0).mean()


def trained(blocks, width, rate, seconds, rows):
    """A batch has one number of jets, so nothing is padded."""
    torch.manual_seed(0)
    network, random = Triplets(blocks, width), np.random.default_rng(0)
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.1, fused=True)
    rows, start = rows[whole[rows].any(1)], time.perf_counter()
    alike = {count: rows[counts[rows] == count] for count in np.unique(counts[rows])}
    while (done := (time.perf_counter() - start) / seconds) < 1:
        optimiser.param_groups[0]["lr"] = rate * min(0.05 + done / 0.05, 1, 1.5 * (1 - done))
        optimiser.zero_grad()
        own = alike[counts[random.choice(rows)]]
        loss(network, random.choice(own, min(BATCH, len(own)), replace=False)).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
    return network


@torch.no_grad()
def right_tops(network, rows):
    """How many of each row's are right, in the likeliest two triplets that share no jet."""
    found = np.empty((len(rows), 6), int)
    for count in np.unique(counts[rows]):
        own, (every, apart) = np.flatnonzero(counts[rows] == count), triplets(count)
        for part in np.array_split(own, len(own) // 16 + 1):
            logs = network(tensors(table.inputs, rows[part])["jets"])
            both = torch.where(apart, logs[:, :, None, 0] + logs[:, None, :, 1], -torch.inf)
            best = torch.stack(torch.unravel_index(both.flatten(1).argmax(1), apart.shape), 1)
            found[part] = every[best].flatten(1)
    return right_parents(task.assignment, found, truth[rows]).sum(1)


job = json.loads(sys.argv[1])
task = task_of(load_workflow(job["workflow"], job["overrides"]))
with read_dataset(preflight(task)) as dataset:
    splits, table = split(dataset), dataset.table
counts, truth = table.inputs["jets"].counts, table.values["targets"].astype(int)
whole, seconds = whole_parents(task.assignment, truth), job["seconds"] / len(splits.parts)
training, validation = splits.parts[0]
best = max(TRIALS, key=lambda x: right_tops(trained(*x, seconds / 3, training), validation).sum())
tested = [splits.test[splits.fold[splits.test] == k] for k in range(len(splits.parts))]
right = [
    right_tops(trained(*best, seconds, training), rows)
    for (training, _), rows in zip(splits.parts, tested, strict=True)
]
rows = np.concatenate(tested)
metrics = efficiencies(np.concatenate(right), whole[rows].sum(1), 2, np.ones(len(rows)))
print(json.dumps([best, *(str(estimate(metrics, f"{x}_efficiency")) for x in ("parent", "event"))]))
