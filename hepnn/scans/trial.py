"""One training of one point, as a worker runs it."""

import json
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from hepnn.core.publishing import staged
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.splitting import Splits, split
from hepnn.models.batches import tensors
from hepnn.models.dnn import mlp_of
from hepnn.models.scorer import Scorer
from hepnn.runs.evaluation import as_json, validation_loss
from hepnn.runs.train import resolved
from hepnn.studies import relu_anatomy as anatomy
from hepnn.tasks.results import Outcome
from hepnn.tasks.search.curves import Metrics, held_out_figures
from hepnn.tasks.tallies import Scoring
from hepnn.training.fitting import Trained, fit
from hepnn.workflow.loading import save_workflow

PROBE_ROWS, PROFILE_BINS = 20_000, 200


@dataclass
class Trial:
    dataset: Dataset
    folder: Path
    """It appears when the trial is finished."""

    def result(self) -> Metrics | None:
        try:
            return dict(json.loads((self.folder / "trial.json").read_bytes()))
        except (OSError, ValueError):
            return None

    def run(self) -> Metrics:
        dataset, checkpoints = self.dataset, self.folder.with_suffix(".checkpoints")
        splits, start = split(dataset), time.perf_counter()
        trained = fit(dataset, splits, checkpoints=checkpoints)
        result = validation_loss(trained).named("loss") | {
            "seconds": time.perf_counter() - start,
            "parameters": trained.parameters,
            "unfinished": trained.unfinished,
            "history": vars(trained.histories[0]),
            **_anatomy(dataset, splits, trained),
        }
        if len(splits.test):
            tallies = Scoring(dataset, trained.predictor).tallied()
            figures = held_out_figures(Outcome(dataset, splits, trained, tallies))
            result["test"] = {key: value for key, value in figures.items() if key != "roc"}
        with staged(self.folder) as partial:
            trained.predictor.model.save(partial / "model")
            save_workflow(resolved(dataset, splits, trained), partial / "workflow.yaml")
            (partial / "trial.json").write_text(json.dumps(as_json(result)), encoding="utf-8")
        shutil.rmtree(checkpoints, ignore_errors=True)
        dataset.forget_table()
        return dict(as_json(result))


@torch.no_grad()
def _anatomy(dataset: Dataset, splits: Splits, trained: Trained) -> Metrics:
    """Of a plain ReLU stack, in standardised units: its dead nodes and, if it has one hidden layer
    and an output for each input, how each output follows its input."""
    scorer = trained.predictor.model.scorers[0]
    stack = mlp_of(scorer.network)
    if stack is None or stack.activation != "relu":
        return {}
    rows = np.random.default_rng(0).choice(splits.parts[0][0], PROBE_ROWS)
    x = nodes = stack.inputs(tensors(dataset.table.inputs, rows, stack.layers[0].weight.device))
    dead = 0
    for layer in stack.layers[:-1]:
        nodes = layer(nodes).relu()
        dead += int((nodes.amax(0) == 0).sum())
    result: Metrics = {"dead_nodes": dead}
    square = x.shape[1] == stack.layers[-1].out_features
    if len(stack.layers) != 2 or not square or dataset.workflow.goal != "regress":
        return result
    network = anatomy.Shallow(
        *(p.cpu().double().numpy() for q in stack.layers for p in (q.weight, q.bias))
    )
    x = x.cpu().double().numpy()
    result["segments"] = [
        anatomy.segments(network, k, k, c.min(), c.max()) for k, c in enumerate(x.T)
    ]
    # The outputs in the inputs' standardisation, which was fitted to other events than theirs.
    centre, gain = (
        v.cpu().double().numpy() for v in (stack.inputs.scaling.centre, stack.inputs.scaling.gain)
    )
    if isinstance(scorer, Scorer) and len(gain) == x.shape[1]:
        shift, scale = (v.cpu().double().numpy() for v in (scorer.centre, scorer.scale))
        if np.allclose((dataset.table.values["targets"][rows] - centre) * gain, x, atol=1e-3):
            B, b = network.B * (scale * gain)[:, None], (network.b * scale + shift - centre) * gain
            result["inverse_error"], result["bias_error"] = anatomy.inversion(
                network._replace(B=B, b=b)
            )
    return result | {"profile": _profile(dataset, trained, rows)}


def _profile(dataset: Dataset, trained: Trained, rows: np.ndarray) -> Metrics:
    """The first output and its residual, in bins of the first input, in their own units."""
    table = dataset.table
    if not dataset.layout.numbers:
        return {}
    x = tensors(table.inputs, rows)["features"][:, 0].nan_to_num().double().numpy()
    output = trained.predictor.scores_by(0, table.inputs, rows)[:, 0]
    residual = output - table.values["targets"][rows, 0]
    bins = np.digitize(x, np.linspace(x.min(), x.max(), PROFILE_BINS + 1)[1:-1])
    counts = np.bincount(bins)
    x, output, mean, square = (
        np.bincount(bins, values)[counts > 0] / counts[counts > 0]
        for values in (x, output, residual, residual**2)
    )
    spread = np.sqrt(np.maximum(square - mean**2, 0))
    columns = {"x": x, "output": output, "residual": mean, "spread": spread}
    names = {"input_name": dataset.layout.numbers[0], "output_name": dataset.target_names[0]}
    return names | {name: values.tolist() for name, values in columns.items()}
