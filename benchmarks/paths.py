"""Reading, scoring, metrics and the report, each beside its peer.

Usage: paths.py [reading] [scoring] [metrics] [formats] [tmva]
"""

import gzip
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import awkward as ak
import nanoaod
import numpy as np
import uproot
from harness import HEPNN, HERE, answer, heading, in_turn, public, root_program, row, seconds
from peers import uproot_loop

import hepnn
from hepnn.core.parallel import cores
from hepnn.evaluation import roc_curve
from hepnn.inference.predict import predict
from hepnn.writers.folders import stored_metrics

SIZES = (10_000, 1_000_000, 10_000_000)
BARE = {
    "LHE": "import pylhe; sum(1 for _ in pylhe.LHEFile.fromfile({}).events)",
    "HepMC": "import pyhepmc; sum(1 for _ in pyhepmc.open({}))",
    "Parquet": f"import pyarrow.parquet as p; p.read_table({{}}, columns={uproot_loop.BRANCHES})",
    "CSV": "import pyarrow.csv; pyarrow.csv.read_csv({})",
}


def process(*command, **options):
    return partial(
        subprocess.run, list(map(str, command)), check=True, capture_output=True, **options
    )


def compared(ours, *peers):
    return f"{ours:.3g}", *(f"{peer:.3g} ({peer / ours:.1f}×)" for peer in peers)


def features(folder, settings):
    workflow = nanoaod.saved(folder, settings)
    return process(HEPNN, "features", workflow, "-o", folder / "features", "--overwrite")


def reading(folder):
    heading(
        "ROOT to seven features, seconds",
        "Format",
        "Events",
        "Through",
        "hepnn",
        "Loop",
        "Threaded loop",
        "RDataFrame",
    )
    loop, root = [sys.executable, HERE / "peers/uproot_loop.py"], [root_program(), "-l", "-b", "-q"]
    for kind in ("TTree", "RNTuple"):
        for count in SIZES:
            path, out = nanoaod.written(folder, count, kind), folder / "out.root"
            keys = nanoaod.KEYS | {"fields": nanoaod.FEATURES}
            if count == SIZES[0]:
                table = hepnn.read(path, **keys)
                np.testing.assert_allclose(
                    np.stack([table[n].to_numpy() for n in nanoaod.FEATURES], 1)[:, 1:],
                    uproot_loop.features(path, 1)[:, 1:],
                    rtol=1e-3,
                    atol=1e-2,
                )
            times = in_turn(
                partial(hepnn.read, path, **keys),
                *(partial(uproot_loop.features, path, n) for n in (1, cores())),
            )
            times.append(answer([*root, f'{HERE}/peers/features.C("{path}", "", {cores()})']))
            row(kind, f"{count:,}", "Python", *compared(*times))
            times = in_turn(
                features(folder, nanoaod.workflow(path)),
                *(process(*loop, path, out, n) for n in (1, cores())),
                process(*root, f'{HERE}/peers/features.C("{path}", "{out}", {cores()})'),
            )
            row(kind, f"{count:,}", "CLI", *compared(*times))


def scoring(folder):
    small = nanoaod.written(folder, 100_000)
    run = hepnn.train(nanoaod.classifier(small), folder / "run", overwrite=True)
    heading(
        "A friend tree with the default dnn, seconds",
        "Events",
        "Through",
        "hepnn",
        "uproot and torch",
    )
    for count in SIZES:
        path, out = nanoaod.written(folder, count), folder / "out.root"
        times = in_turn(
            partial(predict, run.path, [path], folder / "scored", overwrite=True),
            partial(uproot_loop.main, path, out, 1, run.path),
        )
        row(f"{count:,}", "Python", *compared(*times))
        times = in_turn(
            process(HEPNN, "predict", run.path, path, "-o", folder / "scored", "--overwrite"),
            process(sys.executable, HERE / "peers/uproot_loop.py", path, out, 1, run.path),
        )
        row(f"{count:,}", "CLI", *compared(*times))
    heading("Predictor.predict, from awkward arrays, milliseconds", "Events", "hepnn")
    table = uproot.open(small)["Events"].arrays()
    table = table[ak.sum(table.Muon_pt > 20, axis=1) >= 2]
    for count in (1, 1000):
        row(
            f"{count:,}",
            f"{1000 * seconds(partial(run.predictor.predict, ak.to_packed(table[:count])), 100):.2f}",
        )


def metrics(folder):
    from sklearn import metrics as peer

    heading("Weighted ROC and AUC, seconds", "Events", "hepnn, with errors", "scikit-learn")
    for count in SIZES:
        random = np.random.default_rng(0)
        signal, weight = random.random(count) < 0.5, random.exponential(1, count)
        score = (1 / (1 + np.exp(-signal.astype(float) - random.normal(size=count)))).astype("f4")

        def ours(signal=signal, score=score, weight=weight):
            curve = roc_curve(signal, score, weight)
            return curve.auc, curve.rejection(0.5)

        def theirs(signal=signal, score=score, weight=weight):
            return peer.auc(
                *peer.roc_curve(signal, score, sample_weight=weight, drop_intermediate=False)[:2]
            )

        row(f"{count:,}", *compared(*in_turn(ours, theirs)))


def formats(folder):
    import pyarrow.csv
    import pyhepmc

    heading(
        "Other formats to features, seconds: hepnn / the bare read",
        "Format",
        "Events",
        "Python",
        "CLI",
    )

    def report(name, count, path, keys):
        bare = BARE[name].format(repr(str(path)))
        fields = [field for field in keys["define"] if field != "pair"]
        pairs = (
            in_turn(partial(hepnn.read, path, **keys, fields=fields), partial(exec, bare, {})),
            in_turn(
                features(folder, {"samples": {"s": str(path)}, "inputs": fields, **keys}),
                process(sys.executable, "-c", bare),
                rounds=2,
            ),
        )
        row(name, f"{count:,}", *(f"{a:.3g} / {b:.3g} = {a / b:.2f}" for a, b in pairs))

    final = {"define": {"ht": "sum(particles[particles.status == 1].pt)"}}
    text = gzip.decompress(public("generators/madgraph_z_fxfx.lhe.gz").read_bytes())
    start, stop = text.index(b"<event"), text.rindex(b"</LesHouchesEvents>")
    for copies in (1, 10):
        (lhe := folder / "events.lhe").write_bytes(
            text[:start] + text[start:stop] * copies + text[stop:]
        )
        report("LHE", 10_000 * copies, lhe, final)
    with (
        pyhepmc.open(public("generators/hepmc2.hepmc")) as source,
        pyhepmc.open(hepmc := folder / "events.hepmc", "w") as copies,
    ):
        event = source.read()
        for _ in range(500):
            copies.write(event)
    report("HepMC", 500, hepmc, final)
    for count in SIZES:
        table = uproot.open(nanoaod.written(folder, count))["Events"].arrays(
            filter_name=["Muon_*", "Jet_*", "MET_pt"]
        )
        parquet = folder / "events.parquet"
        ak.to_parquet(table, parquet, row_group_size=100_000, extensionarray=False)
        report("Parquet", count, parquet, nanoaod.KEYS)
    for count in SIZES:
        columns = dict(
            zip("abcdefgh", np.random.default_rng(0).normal(size=(8, count)).round(6), strict=True)
        )
        pyarrow.csv.write_csv(pyarrow.table(columns), csv := folder / "events.csv")
        report("CSV", count, csv, {"define": {n + "2": f"{n}^2" for n in columns}})


def tmva(folder):
    """Whole processes. hepnn's also writes its report and ntuples."""
    heading("HIGGS, 28 columns, a fifth of 40,000 events tested", "Method", "Test AUC", "Seconds")
    with uproot.recreate(path := folder / "higgs.root") as file:
        for name, tree in (("signal", "sig_tree"), ("background", "bkg_tree")):
            parts = [
                uproot.open(p)[tree].arrays(
                    filter_name=["lepton*", "missing*", "jet*", "m_*"], library="np"
                )
                for p in sorted(public("higgs").glob("*.root"))
            ]
            columns = {
                n: np.concatenate([list(p.values())[k] for p in parts])
                for k, n in enumerate(parts[0])
            }
            file.mktree(name, dict.fromkeys(columns, "f4")).extend(columns)
    for method in ("BDT", "DNN"):
        found = []
        command = [
            root_program(),
            "-l",
            "-b",
            "-q",
            f'{HERE}/peers/tmva.C("{path}", "{method}", {cores()})',
        ]
        spent = seconds(
            lambda command=command, found=found: found.append(answer(command, cwd=folder))
        )
        row(f"TMVA {method}", f"{found[0]:.3f}", f"{spent:.1f}")
    samples = {name: {"files": str(path), "tree": name} for name in ("signal", "background")}
    workflow = nanoaod.saved(
        folder, {"samples": samples, "inputs": list(columns), "split": {"test": 0.2}}
    )
    uncached = os.environ | {"HEPNN_CACHE": str(folder)}
    spent = seconds(process(HEPNN, "train", workflow, "-o", folder / "ours", env=uncached))
    result = stored_metrics(folder / "ours")
    row(
        "hepnn, defaults",
        f"{result['test']['auc']:.3f} ± {result['test']['auc_error']:.3f}",
        f"{spent:.1f}",
    )
    print(f"\nOf that, the plots and the report took {result['timing']['report']:.1f} s.")


PARTS = {part.__name__: part for part in (reading, scoring, metrics, formats, tmva)}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or PARTS:
            PARTS[name](Path(scratch))
