"""Each network's training and scoring rate, beside the same module in a plain torch loop.

The plain loop slices padded tensors, in float32, with fused AdamW and the same batch size.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import nanoaod
import numpy as np
import torch
from harness import heading, row, seconds
from torch.profiler import profile

from hepnn.datasets.reading import read_dataset
from hepnn.datasets.splitting import split
from hepnn.datasets.survey import survey
from hepnn.jobs.learning.fitting import Job, blueprint_of
from hepnn.models.batches import apply, tensors
from hepnn.training.optimisers import Optimiser
from hepnn.training.ranks import ALONE
from hepnn.workflow.loading import load_workflow

PRODUCTS = ("mm", "linear", "convolution", "rnn")
CASES = {
    "dnn": ({}, nanoaod.FEATURES),
    "dnn, 3 × 256": ({"hidden": [256] * 3}, nanoaod.FEATURES),
    **{
        kind: ({"type": kind}, ["muons", "jets"])
        for kind in ("siamese", "interaction", "lstm", "cnn")
    },
}


def rate(step, size):
    """Thousand events per second, after a warm-up."""
    step(), step()
    start, done = time.perf_counter(), 0
    while time.perf_counter() - start < 1.5:
        step()
        done += size
    return done / (time.perf_counter() - start) / 1000


def compare(name, trainer):
    pool, size = trainer.examples.resident, trainer.recipe.batch_size
    network = trainer.judged
    padded, labels = (
        tensors(pool.inputs, pool.rows),
        torch.from_numpy(pool.values["truth"][pool.rows] == 0).float(),
    )
    adam = torch.optim.AdamW(network.parameters(), fused=True)

    def plain_step():
        rows = torch.randint(len(labels), (size,))
        outputs = network.opinions({key: x[rows] for key, x in padded.items()})[..., 0]
        adam.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(
            outputs, labels[rows].expand_as(outputs)
        ).backward()
        adam.step()

    own_steps = torch.no_grad()(lambda: trainer.advance(0, 8))
    some = np.arange(8192)

    @torch.no_grad()
    def plain_scoring():
        return [network({key: x[rows] for key, x in padded.items()}) for rows in np.split(some, 8)]

    plain, default = rate(plain_step, size), trainer.optimiser
    trainer.optimiser = Optimiser(
        trainer.gradients.tunables, replace(trainer.recipe, optimizer="adam", learning_rate=1e-3)
    )
    with_adam, trainer.optimiser = (rate(own_steps, 8 * size), plain), default
    training = rate(own_steps, 8 * size), plain
    scoring = [
        len(some) / 1000 / seconds(work, 3)
        for work in (lambda: apply(network, pool.inputs, pool.rows[some], 1), plain_scoring)
    ]
    with profile() as trace:
        own_steps()
    spent = {event.key: event.self_cpu_time_total for event in trace.key_averages()}
    share = sum(t for key, t in spent.items() if any(word in key for word in PRODUCTS)) / sum(
        spent.values()
    )
    cells = [
        f"{ours:.3g} / {plain:.3g} ({ours / plain:.1f}×)"
        for ours, plain in (with_adam, training, scoring)
    ]
    row(name, *cells, f"{share:.0%}")


with tempfile.TemporaryDirectory() as folder:
    heading(
        "Thousand events per second, hepnn / plain loop",
        "Network",
        "Training, Adam",
        "Training, Muon",
        "Scoring",
        "Products' share of a training step",
    )
    path = nanoaod.written(Path(folder), 200_000)
    for name, (model, inputs) in CASES.items():
        workflow = load_workflow(nanoaod.classifier(path, model=model, inputs=inputs))
        with read_dataset(workflow, survey(workflow)) as dataset:
            splits = split(dataset)
            job = Job(dataset, blueprint_of(dataset, len(splits.parts[0][0])), 0, 0, None)
            compare(name, job.trainer(splits, ALONE))
