"""Makes the weights that `interaction` starts from, in hepnn/models/pretrained.safetensors.

It learns three things of each toy event: the process, the mass of the hard collision, and which
pairs and triplets are all the daughters of a W, Z, H, top quark or invented particle.

Usage: train.py [steps [output]]
"""

import sys
import time

import numpy as np
import torch
from detector import FEWEST, MOST, measure
from processes import PARENTS, STANDARD, Collisions, catalogue
from safetensors.torch import save_file
from torch.nn.functional import cross_entropy

from hepnn.core.parallel import reuse_freed_memory
from hepnn.models.base import Recipe
from hepnn.models.interaction import Interaction
from hepnn.models.pretrained import LAYOUT, SIZES, WEIGHTS
from hepnn.models.subsets import members_of
from hepnn.training.devices import has_bfloat16
from hepnn.training.gradients import parameter_groups
from hepnn.training.optim.recipes import Optimizers
from hepnn.training.schedule import rate_factor

PROCESSES, BLOCK, BATCH = 1000, 200, 256
BLOCKS_PER_STEP = 2.6  # so that most events are seen once
LOG_MASSES = torch.linspace(4.6, 7.6, 24)


def generate(blocks, random):
    """Two fifths are of the Standard Model, and of those an eighth are top pairs."""
    processes, parts = catalogue(PROCESSES, random), []
    for _ in range(blocks):
        standard = max(random.integers(-2, len(STANDARD)), 0)
        label = standard if random.random() < 0.4 else random.integers(len(STANDARD), PROCESSES)
        events = measure(Collisions(processes[label], BLOCK, random), random)
        parts.append(events | {"label": np.full(len(events["count"]), label)})
    return {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}


def batches(events, random):
    """Each has one multiplicity. The low ones have less to teach, and only half are taken."""
    while True:
        chosen = []
        for count in range(FEWEST, MOST + 1):
            rows = random.permutation(np.flatnonzero(events["count"] == count))
            number = len(rows) // BATCH // (2 if count < 5 else 1)
            chosen += list(rows[: number * BATCH].reshape(-1, BATCH))
        for k in random.permutation(len(chosen)):
            yield {name: torch.from_numpy(x[chosen[k]]) for name, x in events.items()}


def losses(network, parentage, batch):
    count = int(batch["count"][0])
    with torch.autocast("cpu", torch.bfloat16, has_bfloat16(torch.device("cpu"))):
        cloud, particles, event = network.embedded(batch)
        states = network.body.subset_states(cloud.part(slice(None), count), particles[:, :count])
        outputs = network.head(torch.cat([network.body.pooled(states, count), event], 1))
        guesses = parentage(states[count:]).float().permute(2, 0, 1).flatten(1)
    bits = batch["bits"].gather(1, network.order(network.lists(batch))[:, :count]).float()
    subsets = torch.tensor(members_of(count)[count:]) @ bits.T
    daughters, kinds = batch["parents"].unbind(-1)
    parent = ((subsets[..., None] == daughters) * kinds).amax(-1).long()
    mass = (-0.5 * ((batch["mass"].log()[:, None] - LOG_MASSES) / 0.1) ** 2).softmax(1)
    return torch.stack(
        [
            cross_entropy(outputs[:, :PROCESSES], batch["label"]),
            0.3 * cross_entropy(outputs[:, PROCESSES:], mass),
            0.5 * cross_entropy(guesses[None], parent.view(1, -1), reduction="sum") / BATCH,
        ]
    )


@torch.no_grad()
def pretrain(steps, output):
    random, start = np.random.default_rng(0), time.perf_counter()
    torch.manual_seed(0)
    events = generate(int(steps * BLOCKS_PER_STEP), random)
    print(f"{len(events['count']):,} events in {time.perf_counter() - start:.0f} s", flush=True)
    network = Interaction(LAYOUT, PROCESSES + len(LOG_MASSES), **SIZES)
    parentage = torch.nn.Linear(SIZES["nodes"], len(PARENTS))
    some = random.choice(len(events["count"]), 4096)
    network.calibrate({g.name: torch.from_numpy(events[g.name][some]) for g in LAYOUT.groups})
    both = torch.nn.ModuleDict({"network": network, "output": parentage})
    optimizers = Optimizers(parameter_groups(both), Recipe(steps, BATCH, 8e-3, 0.03))
    supply, recent = batches(events, random), []
    for step in range(steps):
        both.zero_grad()
        for _ in range(2):  # usually of two multiplicities
            with torch.enable_grad():
                terms = losses(network, parentage, next(supply))
                terms.sum().backward()
            recent.append(terms.tolist())
        optimizers.step(rate_factor("linear", step, steps))
        if (step + 1) % 1000 == 0 or step + 1 == steps:
            seconds, means, recent = time.perf_counter() - start, np.mean(recent, 0).round(3), []
            print(f"Step {step + 1}, {seconds:.0f} s: process, mass, parents {means}", flush=True)
    state = network.state_dict()
    save_file({name: x for name, x in state.items() if "head.output" not in name}, output)


if __name__ == "__main__":
    reuse_freed_memory()
    pretrain(int(sys.argv[1]) if sys.argv[1:] else 15_000, sys.argv[2] if sys.argv[2:] else WEIGHTS)
