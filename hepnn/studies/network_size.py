"""What the size study adds to a scan: how a small ReLU network uses its nodes."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import torch

from hepnn.core.tables import ReportTable
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.splitting import Splits
from hepnn.evaluation.metrics import Metrics
from hepnn.evaluation.regression import residuals_of
from hepnn.models.dnn import mlp_of
from hepnn.models.scorer import tensors
from hepnn.studies.relu_anatomy import Shallow, inversion, segments
from hepnn.studies.size_plots import profiles_figure
from hepnn.tasks.base import Figures
from hepnn.training.fitting import Trained

PROBE_ROWS, PROFILE_BINS = 20_000, 200


@torch.no_grad()
def node_metrics(dataset: Dataset, splits: Splits, trained: Trained) -> Metrics:
    """Of a ReLU perceptron, in standardised units: its dead nodes and, if it has one hidden layer
    and an output for each input, how each output follows its input."""
    scorer = trained.networks[0]
    mlp = mlp_of(scorer.network)
    if mlp is None or mlp.activation != "relu":
        return {}
    rows = np.random.default_rng(0).choice(splits.parts[0][0], PROBE_ROWS)
    x = nodes = mlp.inputs(tensors(dataset.table.inputs, rows, mlp.layers[0].weight.device))
    dead = 0
    for layer in mlp.layers[:-1]:
        nodes = layer(nodes).relu()
        dead += int((nodes.amax(0) == 0).sum())
    result: Metrics = {"dead_nodes": dead}
    square = x.shape[1] == mlp.layers[-1].out_features and not trained.config.layout.angles
    if len(mlp.layers) != 2 or not square or not dataset.target_names:
        return result
    network = Shallow(*(p.cpu().double().numpy() for q in mlp.layers for p in (q.weight, q.bias)))
    x = x.cpu().double().numpy()
    result["segments"] = [segments(network, k, k, c.min(), c.max()) for k, c in enumerate(x.T)]
    # The outputs in the inputs' standardisation, which was fitted to other events than theirs.
    centre, gain = (
        v.cpu().double().numpy() for v in (mlp.inputs.scaling.centre, mlp.inputs.scaling.gain)
    )
    if len(scorer.members) == 1 and len(gain) == x.shape[1]:
        shift, scale = (
            v.cpu().double().numpy() for v in (scorer.scorers[0].centre, scorer.scorers[0].scale)
        )
        if np.allclose((dataset.table.values["targets"][rows] - centre) * gain, x, atol=1e-3):
            B, b = network.B * (scale * gain)[:, None], (network.b * scale + shift - centre) * gain
            result["inverse_error"], result["bias_error"] = inversion(network._replace(B=B, b=b))
    return result | {"profile": _profile(dataset, trained, rows)}


def _profile(dataset: Dataset, trained: Trained, rows: np.ndarray) -> Metrics:
    """The first output and its residual, in bins of the first input, in their own units."""
    table = dataset.table
    if not dataset.layout.numbers:
        return {}
    x = tensors(table.inputs, rows)["features"][:, 0].nan_to_num().double().numpy()
    x += dataset.layout.origins_of("features")[0]
    truth, angles = table.values["targets"][rows], trained.config.layout.angles
    outputs = trained.networks.scores_by(0, table.inputs, rows)[:, : truth.shape[1]]
    output, residual = outputs[:, 0], residuals_of(truth, outputs, angles)[:, 0]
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


def node_tables(points: list[Metrics]) -> Iterator[ReportTable]:
    columns: dict[str, tuple[str, Callable[..., str]]] = {
        "dead_nodes": ("Dead nodes", str),
        "segments": ("Line segments of each output", lambda counts: "+".join(map(str, counts))),
        "inverse_error": ("Largest |BA − 1|", "{:.0e}".format),
        "bias_error": ("Largest |Ba + b|", "{:.0e}".format),
    }
    columns = {k: c for k, c in columns.items() if any(k in p["trials"][0] for p in points)}
    rows = [
        [point["name"]]
        + [
            ", ".join(spell(t[key]) for t in point["trials"] if key in t) or "–"
            for key, (_, spell) in columns.items()
        ]
        for point in points
    ]
    if columns:
        note = "One entry for each trial. A dead node is zero for all of 20,000 training events."
        yield ReportTable("Nodes", ["Point", *(title for title, _ in columns.values())], rows, note)


def profile_figures(shown: Mapping[str, Metrics]) -> Figures:
    profiles = {
        n: [t["profile"] for t in p["trials"]]
        for n, p in shown.items()
        if p["trials"][0].get("profile")
    }
    if profiles:
        ends = dict(list(profiles.items())[:: -(-len(profiles) // 4)])
        caption = "The first trial's first output; and each trial's mean residual with its spread."
        yield "profiles", caption, profiles_figure(ends)
