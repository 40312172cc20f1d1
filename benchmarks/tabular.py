"""The default dnn against XGBoost and RealMLP, on the same hold-out.

HEPNN_TEST_DATA=../shared/data python benchmarks/tabular.py [name ...]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import uproot
import xgboost
from hard_tables import TOYS
from harness import heading, peer_modules, public, row

import hepnn
from hepnn.evaluation import auc
from hepnn.evaluation.metrics import estimate

LIGHTNING = ("pytorch-lightning==2.5.5", "torchmetrics==1.8.2", "lightning-utilities==0.15.2")
sys.path.append(str(peer_modules("pytabkit", "pytabkit==1.8.0", *LIGHTNING, "psutil", "tqdm")))
from pytabkit import RealMLP_TD_Classifier  # noqa: E402

DATA = public("")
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


def boosted(x, y, train, check):
    """The depth and the number of trees are chosen on validation events."""
    weight = np.where(y, 0.5 / y.mean(), 0.5 / (1 - y.mean()))
    options = {"learning_rate": 0.03, "subsample": 0.8, "colsample_bynode": 0.8}
    fits = [
        xgboost.XGBClassifier(
            n_estimators=3000, max_depth=depth, early_stopping_rounds=100, **options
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
    return min(fits, key=lambda fit: fit.best_score)


def real_mlp(x, y, train, check):
    """Its tuned defaults for 32 epochs; the width and the rate are chosen on validation events."""
    options = {"n_epochs": 32, "val_metric_name": "1-auc_ovr", "use_ls": False, "random_state": 0}
    fits = [
        RealMLP_TD_Classifier(hidden_sizes=[width] * 3, lr=rate, **options).fit(
            x[train], y[train], x[check], y[check]
        )
        for width, rate in ((256, 0.04), (128, 0.1), (64, 0.2))
    ]
    return max(fits, key=lambda fit: auc(y[check], fit.predict_proba(x[check])[:, 1]).value)


def compare(name, tables, peers):
    inputs = sorted(tables[0])
    samples = dict(zip(("signal", "background"), tables, strict=True))
    with tempfile.TemporaryDirectory() as folder:
        workflow = {"samples": samples, "inputs": inputs, "split": {"test": 1 / 3}}
        run = hepnn.train(workflow, Path(folder, "run"))
        test = np.concatenate([run.predictor.predict(t)["fold"] for t in tables]) == 0
    cells = [f"{estimate(run.metrics['test'], 'auc')} in {run.metrics['timing']['training']:.1f} s"]
    x = np.concatenate([np.stack([t[n] for n in inputs], axis=1) for t in tables])
    y = np.arange(len(x)) < len(tables[0][inputs[0]])
    held = np.random.default_rng(0).random(len(y)) < 0.1
    for peer in peers:
        if peer is real_mlp:  # it takes no missing values
            x = np.c_[np.nan_to_num(x), np.isnan(x[:, np.isnan(x).any(0)])]
        start = time.perf_counter()
        scores = peer(x, y, ~test & ~held, ~test & held).predict_proba(x[test])[:, 1]
        cells.append(f"{auc(y[test], scores).value:.4f} in {time.perf_counter() - start:.1f} s")
    row(name, f"{len(y):,}", *cells)


heading("Test AUC on real tables", "Sample", "Events", "hepnn", "XGBoost", "RealMLP")
for name in (name for name in SAMPLES if name in (sys.argv[1:] or SAMPLES)):
    compare(name, SAMPLES[name](), [boosted, real_mlp])
heading("Test AUC on tables that favour trees", "Toy", "Events", "hepnn", "XGBoost")
for name in (name for name in TOYS if name in (sys.argv[1:] or TOYS)):
    x, y = TOYS[name](np.random.default_rng(100), 20_000)
    compare(name, [{f"x{k}": c for k, c in enumerate(x[own].T)} for own in (y, ~y)], [boosted])
