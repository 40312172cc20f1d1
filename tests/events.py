"""Toy events, and short ways to run hepnn on them."""

import contextlib
import io
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import awkward as ak
import numpy as np
import pytest
import uproot

import hepnn
from hepnn.cli import main

REPOSITORY = Path(__file__).parent.parent
QUICK = {"model": {"hidden": [8]}, "train": {"steps": 30}}


def blob(events=600, shift=0.0, seed=0, **more):
    random = np.random.default_rng(seed)
    x, y = random.normal(shift, 1, (2, events)).astype(np.float32)
    return {"x": x, "y": y, "event": np.arange(events) + 10**6 * seed, **more}


def jets(events=600, scale=40.0, seed=0, mean=3):
    random = np.random.default_rng(seed)
    counts = random.poisson(mean, events)
    n = counts.sum()
    flat = {
        "pt": 20 + random.exponential(scale, n),
        "eta": random.normal(0, 1.2, n),
        "phi": random.uniform(-np.pi, np.pi, n),
        "mass": random.uniform(0, 12, n),
        "btag": random.random(n),
    }
    branches = {f"Jet_{k}": ak.unflatten(v.astype(np.float32), counts) for k, v in flat.items()}
    return branches | {"rho": random.random(events), "event": np.arange(events) + 10**6 * seed}


def write(path, branches, tree="Events", **other_trees):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with uproot.recreate(path) as file:
        for name, arrays in {tree: branches, **other_trees}.items():
            arrays = {key: ak.Array(values) for key, values in arrays.items()}
            made = file.mktree(name, {key: array.type.content for key, array in arrays.items()})
            if len(next(iter(arrays.values()))):
                made.extend(arrays)
    return str(path)


def two_blobs(**more):
    samples = {
        "signal": write("s.root", blob(shift=1, seed=1)),
        "background": write("b.root", blob(seed=2)),
    }
    return {"samples": samples, "inputs": ["x", "y"], **QUICK, **more}


def ntuple(path):
    return uproot.open({str(path): "hepnn"}).arrays()


def value(expression, events, **keys):
    """An expression's value for each event, with None for missing."""
    result = hepnn.read(events, define={"result": expression}, **keys).result
    return ak.nan_to_none(result).tolist()


def cli(*arguments):
    """The exit status, stdout and stderr of a command."""
    out, err, handler = io.StringIO(), io.StringIO(), signal.getsignal(signal.SIGTERM)
    argv = mock.patch.object(sys, "argv", ["hepnn", *map(str, arguments)])
    with (
        argv,
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as done,
    ):
        main()
    signal.signal(signal.SIGTERM, handler)
    return done.value.code, out.getvalue(), err.getvalue()


def root_program(name):
    folder = os.environ.get("HEPNN_TEST_ROOT")
    if not (program := shutil.which(name, path=folder and f"{folder}/bin")):
        pytest.skip("ROOT isn't on PATH, and HEPNN_TEST_ROOT doesn't name an installation")
    return program


def root_macro(body):
    """The words that a macro prints."""
    Path("macro.C").write_text(f"void macro() {{\n{body}\n}}")
    done = subprocess.run(
        [root_program("root"), "-l", "-b", "-q", "macro.C"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "Error" not in done.stderr, done.stderr
    return done.stdout.split("macro.C...")[-1].split()


def _binned(content, flow="clamp"):
    edges = {"inputs": ["eta", "pt"], "edges": [[0.0, 1.2, 9.0], [20.0, 50.0, 100.0]]}
    return {"nodetype": "multibinning", **edges, "content": content, "flow": flow}


def toy_correction(name, flow="clamp"):
    tables = {"nominal": [0.9, 0.95, 1.05, 1.1], "up": [1.0, 1.0, 1.2, 1.3]}
    content = [{"key": key, "value": _binned(table, flow)} for key, table in tables.items()]
    types = {"eta": "real", "pt": "real", "side": "string"}
    return {
        "name": name,
        "version": 1,
        "inputs": [{"name": key, "type": kind} for key, kind in types.items()],
        "output": {"name": "factor", "type": "real"},
        "data": {"nodetype": "category", "input": "side", "content": content},
    }
