"""The default dnn against XGBoost, on the same events, folds and weights.

HEPNN_TEST_DATA=../shared/data python benchmarks/tabular.py [name ...]
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import uproot
import xgboost

import hepnn
from hepnn.evaluation import auc

DATA = Path(os.environ["HEPNN_TEST_DATA"])
NOT_INPUTS = {"Type", "run", "Weight", "EventId", "Label", "KaggleSet", "KaggleWeight", "event"}


def table(*paths):
    parts = [uproot.open(f"{DATA}/{path}").arrays(library="np") for path in paths]
    parts = [{name.replace("-", ""): x for name, x in part.items()} for part in parts]
    return {name: np.concatenate([p[name] for p in parts]) for name in parts[0].keys() - NOT_INPUTS}


def higgs():
    return [
        table(*(f"higgs/higgs_{x}.root:{tree}" for x in "ab")) for tree in ("sig_tree", "bkg_tree")
    ]


def cms(*names):
    tables = [table(f"cms-four-lepton/{name}.root:Events") for name in ("higgs", "zz")]
    return [{name: t[name] for name in names or t} for t in tables]


def higgsml():
    files = [DATA / f"higgsml/{name}.csv" for name in ("signal", "background")]
    tables = [hepnn.read(file, missing=[-999]) for file in files]
    return [{n: t[n].to_numpy().astype(float) for n in set(t.fields) - NOT_INPUTS} for t in tables]


def madgraph():
    """Z to leptons with a gluon as the hardest parton against a quark: no default was set on it."""
    events = hepnn.read(
        DATA / "generators/madgraph_z_fxfx.lhe.gz",
        particles={
            "l": {
                "from": "particles",
                "where": "status == 1 and 10 < abs(pdg_id) < 17",
                "sort": "pt",
            },
            "j": {
                "from": "particles",
                "where": "status == 1 and (abs(pdg_id) < 6 or pdg_id == 21)",
                "sort": "pt",
            },
        },
        define={
            "gluon": "j[0].pdg_id == 21",
            **{
                f"x_{n}_{c}": f"{p}.{c}"
                for n, p in (("a", "l[0]"), ("b", "l[1]"), ("j", "j[0]"), ("k", "j[1]"))
                for c in ("pt", "eta", "phi")
            },
            "x_mass": "sum(l).mass",
            "x_y": "sum(l).rapidity",
        },
        select="count(j) > 0",
    )
    names = [name for name in events.fields if name.startswith("x_")]
    gluon = events.gluon.to_numpy() > 0
    return [{n: events[n].to_numpy()[mask] for n in names} for mask in (gluon, ~gluon)]


def few(tables, events=5000):
    random, total = np.random.default_rng(0), sum(len(next(iter(t.values()))) for t in tables)
    masks = [random.random(len(next(iter(t.values())))) < events / total for t in tables]
    return [{name: x[mask] for name, x in t.items()} for t, mask in zip(tables, masks, strict=True)]


ANGLES = ("Z1_mass", "Z2_mass", "theta1", "theta2", "Phi")
SAMPLES = {
    "HIGGS": higgs,
    "HIGGS-5000": lambda: few(higgs()),
    "CMS": cms,
    "CMS-5000": lambda: few(cms()),
    "CMS-angles": lambda: cms(*ANGLES),
    "CMS-angles-5000": lambda: few(cms(*ANGLES)),
    "HiggsML": higgsml,
    "MadGraph": madgraph,
}


def boosted(x, y, fold):
    """Out-of-fold scores, with the depth and the number of trees chosen on validation events."""
    scores, held = np.empty(len(y)), np.random.default_rng(0).random(len(y)) < 0.1
    weight = np.where(y, 0.5 / y.mean(), 0.5 / (1 - y.mean()))
    for k in np.unique(fold):
        train, check = (fold != k) & ~held, (fold != k) & held
        fits = [
            xgboost.XGBClassifier(
                n_estimators=3000,
                max_depth=depth,
                learning_rate=0.03,
                subsample=0.8,
                colsample_bytree=0.8,
                early_stopping_rounds=50,
            ).fit(
                x[train],
                y[train],
                sample_weight=weight[train],
                eval_set=[(x[check], y[check])],
                sample_weight_eval_set=[weight[check]],
                verbose=False,
            )
            for depth in (3, 5, 7)
        ]
        best = min(fits, key=lambda fit: fit.best_score)
        scores[fold == k] = best.predict_proba(x[fold == k])[:, 1]
    return scores


print("| Sample | Events | hepnn AUC | XGBoost AUC | hepnn s | XGBoost s |")
for name in sys.argv[1:] or SAMPLES:
    tables = SAMPLES[name]()
    inputs = sorted(tables[0])
    with tempfile.TemporaryDirectory() as folder:
        samples = dict(zip(("signal", "background"), tables, strict=True))
        run = hepnn.train({"samples": samples, "inputs": inputs}, Path(folder, "run"))
    fold = np.concatenate([run.predictor.predict(t)["fold"] for t in tables])
    x = np.concatenate([np.stack([t[n] for n in inputs], axis=1) for t in tables])
    y = np.arange(len(x)) < len(tables[0][inputs[0]])
    start = time.perf_counter()
    peer = auc(y, boosted(x, y, fold))
    print(
        f"| {name} | {len(y):,} | {run.metrics['test']['auc']:.4f} | {peer} | "
        f"{run.metrics['timing']['training']:.1f} | {time.perf_counter() - start:.1f} |",
        flush=True,
    )
