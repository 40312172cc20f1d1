"""Each network's training and scoring rate, beside the same module in a plain torch loop.

The plain loop slices padded tensors, in float32, with fused AdamW and the same batch size.
"""

import copy
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import nanoaod
import torch
from harness import heading, in_turn, row
from torch.profiler import profile

from hepnn.datasets.reading import read_dataset
from hepnn.datasets.splitting import split
from hepnn.inference.predictor import load
from hepnn.models.scorer import apply, tensors
from hepnn.tasks.setup import TrainingSetup
from hepnn.training.fitting import Job
from hepnn.training.optim.recipes import Optimizers
from hepnn.training.trainer import Trainer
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


def rates(events, *works):
    """Thousand events per second, after a warm-up."""
    in_turn(*works, rounds=1)
    return [events / 1000 / spent for spent in in_turn(*works, rounds=4)]


def compare(name, trainer):
    training, table, size = trainer.events, trainer.events.table, trainer.recipe.batch_size
    network, device = trainer.averaged_model, trainer.learner.device
    stepped = copy.deepcopy(network).train()
    padded = tensors(table.inputs, training.rows, device)
    labels = torch.from_numpy(table.label[training.rows] == 0).float().to(device)
    adamw = torch.optim.AdamW(stepped.parameters(), fused=True)
    steps, count = (8, 4096) if name in ("interaction", "cnn") else (64, 49_152)

    def plain_steps():
        for rows in torch.randint(len(labels), (steps, size), device=device):
            outputs = stepped.member_outputs({key: x[rows] for key, x in padded.items()})[..., 0]
            adamw.zero_grad()
            loss = torch.nn.functional.binary_cross_entropy_with_logits(
                outputs, labels[rows].expand_as(outputs)
            )
            loss.backward()
            adamw.step()
        return loss.item()

    @torch.no_grad()
    def own_steps(optimizers=trainer.optimizers):
        trainer.optimizers = optimizers
        trainer.advance(0, steps)

    @torch.no_grad()
    def plain_scoring():
        starts = range(0, count, 1024)
        scores = [network({key: x[k : k + 1024] for key, x in padded.items()}) for k in starts]
        return torch.cat(scores).cpu()

    adam = Optimizers(
        trainer.gradients.groups, replace(trainer.recipe, optimizer="adam", learning_rate=1e-3)
    )
    *own, plain = rates(steps * size, partial(own_steps, adam), own_steps, plain_steps)
    with_adam, with_muon = ((ours, plain) for ours in own)
    scoring = rates(
        count, partial(apply, network, table.inputs, training.rows[:count]), plain_scoring
    )
    with profile() as trace:
        own_steps()
    spent = {event.key: event.self_cpu_time_total for event in trace.key_averages()}
    share = sum(t for key, t in spent.items() if any(word in key for word in PRODUCTS)) / sum(
        spent.values()
    )
    cells = [
        f"{ours:,.4g} / {plain:,.4g} ({ours / plain:.1f}×)"
        for ours, plain in (with_adam, with_muon, scoring)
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
        setup = TrainingSetup(workflow, load)
        with read_dataset(setup.preflight()) as dataset:
            splits = split(dataset)
            job = Job(dataset, setup.config(dataset, len(splits.parts[0][0])), [], 0, 0, None)
            compare(name, Trainer(job.learner(splits)))
