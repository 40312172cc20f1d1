"""HIGGS from raw four-vectors: each network with its defaults, and XGBoost, on one hold-out.

HEPNN_TEST_DATA=../shared/data python benchmarks/higgs.py [model ...]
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
from hepnn.evaluation.metrics import estimate

FILES = Path(os.environ["HEPNN_TEST_DATA"], "higgs").resolve()
WORKFLOW = Path(__file__).parent.parent / "workflows/higgs.yaml"
TREES = {"signal": "sig_tree", "background": "bkg_tree"}

print("| Model | Test AUC | Training s | Whole job s |")
with tempfile.TemporaryDirectory() as folder:
    for model in sys.argv[1:] or ["interaction", "dnn", "siamese"]:
        overrides = [f"model.type={model}", *(f"samples.{n}.files={FILES}/*.root" for n in TREES)]
        run = hepnn.train(WORKFLOW, Path(folder, model), overrides=overrides)
        timing = run.metrics["timing"]
        print(
            f"| {model} | {estimate(run.metrics['test'], 'auc')} | {timing['training']:.0f} | {timing['total']:.0f} |",
            flush=True,
        )

    x, y, fold = [], [], []
    for name, tree in TREES.items():
        for path in sorted(FILES.glob("*.root")):
            columns = uproot.open(path)[tree].arrays(
                filter_name=["lepton*", "missing*", "jet*"], library="np"
            )
            x.append(np.stack(list(columns.values()), axis=1))
            y.append(np.full(len(x[-1]), name == "signal"))
            fold.append(
                uproot.open(run.path / "ntuples" / name / path.name)["hepnn/fold"].array(
                    library="np"
                )
            )

x, y, test = np.concatenate(x), np.concatenate(y), np.concatenate(fold) == 0
check = ~test & (np.random.default_rng(0).random(len(y)) < 0.1)
start = time.perf_counter()
trees = xgboost.XGBClassifier(
    n_estimators=3000, max_depth=7, learning_rate=0.03, subsample=0.8, early_stopping_rounds=50
)
trees.fit(x[~test & ~check], y[~test & ~check], eval_set=[(x[check], y[check])], verbose=False)
print(
    f"| XGBoost | {auc(y[test], trees.predict_proba(x[test])[:, 1])} | {time.perf_counter() - start:.0f} | |"
)
