"""The exported C++ header: beside TMVA's reader, and in RDataFrame with each network.

HEPNN_TEST_DATA=../shared/data python benchmarks/deployment.py [tmva] [frame]
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import uproot
from harness import HERE, answer, heading, public, root_program, row

import hepnn
from hepnn.evaluation import auc

ROOT = root_program()
os.environ["PATH"] = f"{ROOT.parent}{os.pathsep}{os.environ['PATH']}"
BOOSTING = "BoostType=Grad:MinNodeSize=1%:nCuts=30:UseBaggedBoost:BaggedSampleFraction=0.6"
TREES = {
    "TMVA BDT, tuned: 800 trees of depth 5": f"NTrees=800:MaxDepth=5:Shrinkage=0.05:{BOOSTING}",
    "TMVA BDT, its defaults: 800 trees of depth 3": "",
    "TMVA BDT, small: 200 trees of depth 5": f"NTrees=200:MaxDepth=5:Shrinkage=0.15:{BOOSTING}",
}


def write(path, **trees):
    with uproot.recreate(path) as file:
        for name, branches in trees.items():
            file.mktree(name, {key: x.dtype for key, x in branches.items()}).extend(branches)


def compiled(source):
    prefix = ROOT.parent.parent
    flags = subprocess.check_output(["root-config", "--cflags", "--libs"], text=True).split()
    compiler = subprocess.check_output(["root-config", "--cxx"], text=True).strip()
    libraries = [f"-Wl,-rpath,{prefix}/lib", "-lTMVA", "-lonnxruntime"]
    subprocess.run([Path(compiler).name, "-O2", "-I.", source, *flags, *libraries], check=True)
    return "./a.out"


def tmva():
    classes = {}
    for name, tree in {"signal": "sig_tree", "background": "bkg_tree"}.items():
        parts = [uproot.open({public(f"higgs/higgs_{x}.root"): tree}).arrays(library="np") for x in "ab"]  # fmt: skip
        parts = [{key.replace("-", ""): x for key, x in part.items()} for part in parts]
        classes[name] = {n: np.concatenate([p[n] for p in parts], dtype="f4") for n in parts[0]}
    columns = list(classes["signal"])
    for number, events in enumerate(classes.values()):
        events["event"] = np.arange(len(events["m_bb"])) + number * 10**6
    run = hepnn.train({"samples": classes, "inputs": columns, "split": {"test": 0.2}}, "higgs")
    run.export("out")
    tested = {name: run.scores(name)["fold"] == 0 for name in classes}
    write("train.root", **{n: {c: x[c][~tested[n]] for c in columns} for n, x in classes.items()})
    test = {c: np.concatenate([x[c][tested[n]] for n, x in classes.items()]) for c in events}
    write("test.root", Events=test)
    Path("columns.txt").write_text("\n".join(columns))
    for number, options in enumerate(TREES.values()):
        macro = f'{HERE}/peers/tmva_trees.C("train.root", "{number}", "{options}")'
        subprocess.run([ROOT, "-l", "-b", "-q", macro], check=True, capture_output=True)
    weights = [f"tmva/weights/trees_{number}.weights.xml" for number in range(len(TREES))]
    rates = answer([compiled(HERE / "peers/readers.cpp"), *weights])
    scores = np.fromfile("scores.bin", np.float32).reshape(len(rates), -1)
    heading("One event at a time: the 28 HIGGS columns, one core", "Method", "AUC", "Events/s", "hepnn's rate over it")  # fmt: skip
    for name, rate, own in zip(["hepnn `dnn`", *TREES], rates, scores, strict=True):
        area = auc(test["event"] < 10**6, own).value
        row(name, f"{area:.3f}", f"{rate:,.0f}", f"{rates[0] / rate:.1f}")


def frame():
    heading("In RDataFrame, interpreted: workflows/nanoaod.yaml", "Model", "Start, s", "Events/s, 1 thread", "2 threads")  # fmt: skip
    workflow = HERE.parent / "workflows/nanoaod.yaml"
    for model in ("bdt", "dnn", "siamese", "interaction"):
        hepnn.train(workflow, model, overrides={"model.type": model}).export(f"{model}_out")
        Path("timed.C").write_text(f"""#include "{model}_out/{model}.h"
        double seconds(int files) {{
          TStopwatch clock;
          ROOT::RDataFrame frame("Events", std::vector<std::string>(files, "{HERE.parent}/data-samples/nano_ttbar.root"));
          *hepnn::{model}::define(frame, "{model}_out").Mean<float>("score");
          return clock.RealTime();
        }}
        void timed() {{
          const double events = *ROOT::RDataFrame("Events", "{HERE.parent}/data-samples/nano_ttbar.root").Count();
          const double first = seconds(1), few = seconds(2), alone = seconds(12) - few;
          ROOT::EnableImplicitMT(2);
          seconds(1);
          const double together = seconds(12) - seconds(2);
          printf("[%f, %f, %f]\\n", first - alone / 10, 10 * events / alone, 10 * events / together);
        }}""")
        start, *rates = answer([ROOT, "-l", "-b", "-q", "timed.C"])
        row(f"`{model}`", f"{start:.1f}", *(f"{rate:,.0f}" for rate in rates))


if __name__ == "__main__":
    for part in sys.argv[1:] or ("tmva", "frame"):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            {"tmva": tmva, "frame": frame}[part]()
