"""The size study's networks beside Keras on JAX: time to a loss, training rate, and a scan.

Usage: against_keras.py [loss] [other] [rate] [scan]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import HEPNN, HERE, answer, heading, peer_python, row, seconds

import hepnn
from hepnn.core.progress import Progress
from hepnn.features import cartesian, delta_r, invariant_mass

EVENTS = 1_010_000
ADAM = {
    "optimizer": "adam",
    "learning_rate": 1e-3,
    "schedule": "constant",
    "weight_decay": 0,
    "averaging": 0,
    "revive": False,
    "batch_size": 1000,
}


def examples(function):
    random = np.random.default_rng(1)
    x = random.uniform(-100, 100, (EVENTS, 3))
    if function == "squares":
        return x, x**2
    if function == "magnitude":
        return x, (x**2).sum(1, keepdims=True)
    if function == "classifier":
        x = random.normal(size=(210_000, 28))
        return x, (x[:, :1] * x[:, 1:2] + x[:, 2:3] + random.normal(size=(len(x), 1)) > 0) * 1.0
    pt = random.uniform(20, 200, (2, EVENTS))
    eta, phi = random.uniform(-2.5, 2.5, (2, EVENTS)), random.uniform(-np.pi, np.pi, (2, EVENTS))
    if function == "ΔR":
        return np.r_[eta, phi].T, delta_r(eta[0], phi[0], eta[1], phi[1])[:, None]
    a, b = (cartesian(pt[k], eta[k], phi[k]) for k in range(2))
    if function == "pT of the sum":
        return np.r_[pt, phi].T, np.hypot(a[0] + b[0], a[1] + b[1])[:, None]
    return np.array([*a, *b]).T, invariant_mass(a, b)[:, None]


def workflow(x, y, hidden, train, classify=False):
    inputs, targets = (
        {f"{n}{k}": c.copy() for k, c in enumerate(v.T)} for n, v in (("x", x), ("y", y))
    )
    goal = (
        {"classes": {"signal": "y0 > 0", "background": "y0 == 0"}}
        if classify
        else {"targets": list(targets)}
    )
    return {
        "samples": {"all": inputs | targets | {"event": np.arange(len(x))}},
        "inputs": list(inputs),
        "model": {"hidden": hidden, "activation": "relu", "init": "glorot"},
        "train": train,
        "split": {"test": 0, "validation": 10_000},
        **goal,
    }


def keras(folder, x, y, **task):
    """For each stack, the time and the validation loss after each epoch."""
    np.savez(folder / "data.npz", x=x, y=y)
    return answer(
        [peer_python("keras"), HERE / "peers/keras_stack.py", folder / "data.npz", json.dumps(task)]
    )


def time_to_loss(folder, limit, cases):
    heading(
        "Standardised validation MSE",
        "Function",
        "Layers",
        f"Keras, {limit} s",
        f"Keras, {10 * limit} s",
        "hepnn",
        "hepnn's seconds",
        "Ratio",
    )
    for function, hidden in cases:
        x, y = examples(function)
        (epochs,) = keras(folder, x, y, stacks=[hidden], seconds=10 * limit)
        early = min(loss for spent, loss in epochs if spent <= limit or spent == epochs[0][0])
        late = min(loss for _, loss in epochs)
        run = hepnn.train(
            workflow(x, y, hidden, {"max_time": limit}), folder / "run", overwrite=True
        )
        loss, layers = (
            run.metrics["validation"]["loss"],
            "-".join(map(str, [x.shape[1], *hidden, y.shape[1]])),
        )
        row(
            function,
            layers,
            f"{early:.1e}",
            f"{late:.1e}",
            f"{loss:.1e}",
            f"{run.metrics['timing']['training']:.1f}",
            f"{late / loss:.1f}",
        )


class Epochs(Progress):
    def __init__(self):
        self.ends = []

    def advance(self, units, note=""):
        self.ends += [time.perf_counter()] * bool(note)


def rate(folder):
    """After the first epoch, which holds Keras's compilation."""
    heading(
        "28-300-300-300-300-1 with Adam, thousand events per second",
        "Precision",
        "Keras",
        "hepnn",
        "Ratio to the faster Keras",
    )
    x, y = examples("classifier")
    hidden, epochs, rates = [300] * 4, 12, {}
    for precision, policy in (("float32", "float32"), ("bfloat16", "mixed_bfloat16")):
        (ends,) = keras(folder, x, y, stacks=[hidden], epochs=epochs, classify=True, policy=policy)
        train, clock = (
            ADAM | {"epochs": epochs, "patience": epochs, "precision": precision},
            Epochs(),
        )
        hepnn.train(
            workflow(x, y, hidden, train, True), folder / "run", overwrite=True, progress=clock
        )
        rates[precision] = [
            (len(x) - 10_000) / np.median(np.diff(t)) / 1000
            for t in ([t for t, _ in ends], clock.ends)
        ]
    for precision, (theirs, ours) in rates.items():
        row(
            precision,
            f"{theirs:.0f}",
            f"{ours:.0f}",
            f"{ours / max(r[0] for r in rates.values()):.2f}",
        )


def scan(folder, epochs=30):
    """Whole processes, from the interpreter's start. hepnn's also draws its report."""
    heading(
        f"Five trials of widths 10, 25, 50 and 100, {epochs} epochs of Adam",
        "Keras s",
        "hepnn s",
        "Ratio",
    )
    x, y = examples("squares")
    stacks = [[width] for width in (10, 25, 50, 100)]
    theirs = seconds(lambda: keras(folder, x, y, stacks=stacks * 5, epochs=epochs))
    changes = [f"train.epochs={epochs}", f"scan.model.hidden={stacks}"]
    command = [
        HEPNN,
        "scan",
        HERE.parent / "workflows/size_study/squares.yaml",
        "--preset",
        "paper",
    ]
    command += ["-o", folder / "scan", *(f"--set={change}" for change in changes)]
    ours = seconds(
        lambda: subprocess.run(
            command, check=True, capture_output=True, env=os.environ | {"HEPNN_CACHE": str(folder)}
        )
    )
    row(f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.2f}")


PARTS = {
    "loss": lambda f: time_to_loss(
        f, 30, [("squares", [100]), ("magnitude", [251] * 2), ("mass", [128] * 3)]
    ),
    "other": lambda f: time_to_loss(f, 5, [("ΔR", [64] * 2), ("pT of the sum", [48] * 3)]),
    "rate": rate,
    "scan": scan,
}


def main(parts=()):
    peer_python("keras")
    with tempfile.TemporaryDirectory() as folder:
        for name in parts or PARTS:
            PARTS[name](Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
