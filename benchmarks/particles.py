"""The default networks on particles, beside hepnn 0.2.1 and the strongest peers.

Usage: particles.py [scoring] [higgs] [top_tagging] [small_samples] [AVX2 | native]
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import nanoaod
import small_analyses
from harness import HERE, PROCESSORS, answer, heading, hepnn_job, peer_modules, public, row

import hepnn
from hepnn.evaluation.metrics import estimate

WORKFLOWS = HERE.parent / "workflows"
TOP = WORKFLOWS / "top_tagging.yaml"
TOP_SIZES = ["samples.top.generate.events=60000", "samples.qcd.generate.events=40000"]
RELEASES = ("0.2.1", "now")
processors = [name for name in PROCESSORS if name in sys.argv] or list(PROCESSORS)


def rates(title, release, workflow, overrides, file, events):
    """Thousand events per second of `hepnn predict` on one core, after a first, small file."""
    run = folder / f"{title}-{release}"
    hepnn_job(release, "native", workflow=workflow, run=run, overrides=overrides)
    job = {"run": run, "warm_up": file[0], "file": file[1]}
    times = [hepnn_job(release, processor, 1, **job) for processor in processors]
    row(title, release, *(f"{events / seconds / 1000:.3g}" for seconds in times))


def scoring():
    heading("Thousand events per core-second", "Model", "hepnn", *processors)
    files = {n: nanoaod.written(folder, n, muons=1.3, jets=4) for n in (1000, 20_000, 200_000)}
    # The event number stands for what no input shows, so that the classes overlap.
    cut = "sum(jets.pt) + 40 * default(muons[0].eta, 0) + 100 * sin(event)"
    workflow = {
        "samples": {"s": str(files[20_000])},
        "particles": {
            "muons": {"from": "Muon"},
            "jets": {"from": "Jet"},
            "met": {"pt": "MET_pt", "phi": "MET_phi"},
        },
        "inputs": ["muons", "jets", "met"],
        "classes": {"signal": f"{cut} > 160", "background": f"{cut} <= 160"},
        "split": {"test": 0.02},
    }
    for model in ("interaction", "dnn", "bdt"):
        overrides = [f"model.type={model}", *["train.steps=3"] * (model != "bdt")]
        for release in RELEASES:
            events = 20_000 if (model, release) == ("interaction", "0.2.1") else 200_000
            rates(model, release, workflow, overrides, (files[1000], files[events]), events)
    files = {n: nanoaod.written(folder, n, muons=0, jets=100) for n in (1001, 30_000)}
    workflow = {
        "samples": {"s": str(files[1001])},
        "particles": {"parts": {"from": "Jet", "max": 100}},
        "inputs": ["parts"],
        "classes": {"signal": "MET_pt > 20", "background": "MET_pt <= 20"},
        "split": {"test": 0.2},
        "train": {"steps": 3},
    }
    for release in RELEASES:
        rates("100 constituents", release, workflow, [], list(files.values()), 30_000)


def trained(title, release, processor, workflow, overrides):
    job = {"workflow": workflow, "run": folder / release, "overrides": overrides}
    metrics = hepnn_job(release, processor, **job)
    test, seconds = metrics["test"], metrics["timing"]["training"]
    rejection = estimate(test["working_points"][1], "rejection")
    whole = f"{metrics['timing']['total']:.0f}"
    row(processor, title, estimate(test, "auc"), rejection, f"{seconds:.0f}", whole)
    return seconds


def against_peers(title, workflow, overrides, batch, others):
    """The peers train for as long as today's default did."""
    heading(title, "Processor", "Model", "Test AUC", "Rejection at 50%", "Training s", "Job s")
    modules = [
        peer_modules("weaver", "weaver-core==0.5.5"),
        peer_modules("lgatr", "lgatr==2.0.0"),
    ]
    for processor in processors:
        for release in RELEASES:
            seconds = trained(f"interaction, {release}", release, processor, workflow, overrides)
        for peer in ("ParT", "L-GATr-slim"):
            job = {"workflow": str(workflow), "overrides": overrides, "peer": peer}
            job |= {"seconds": seconds, "batch": batch}
            path = {"PYTHONPATH": os.pathsep.join(map(str, [HERE.parent, *modules]))}
            command = [sys.executable, HERE / "peers/transformers.py", json.dumps(job)]
            best, *found = answer(command, env=os.environ | PROCESSORS[processor] | path)
            row(processor, "{}, {} × {}".format(peer, *best), *found, f"{seconds:.0f}", "")
    for model in others if "native" in processors else ():
        trained(model["type"], "now", "native", workflow, [*overrides, f"model={model}"])


def higgs():
    files = [f"samples.{name}.files={public('higgs')}/*.root" for name in ("signal", "background")]
    others = [{"type": "dnn"}, {"type": "siamese"}, {"type": "bdt", "features": "polar"}]
    against_peers("HIGGS from raw four-vectors", WORKFLOWS / "higgs.yaml", files, 128, others)


def top_tagging():
    against_peers("Top tagging", TOP, TOP_SIZES, 32, [{"type": "cnn"}, {"type": "lstm"}])


def small_samples():
    starts = {
        "Pre-trained": [],
        "Random start": ["train.start_from=none"],
        "Random start, 64 nodes": ["model.nodes=64"],
    }
    heading("Test AUC, and training seconds, from 4,000 events", "Analysis", *starts)
    for name, (workflow, given) in small_analyses.analyses().items():
        cells = []
        for overrides in starts.values():
            run = hepnn.train(workflow, folder / "few", overrides=given + overrides, overwrite=True)
            seconds = run.metrics["timing"]["training"]
            cells.append(f"{estimate(run.metrics['test'], 'auc')} in {seconds:.0f} s")
        row(name, *cells)


with tempfile.TemporaryDirectory() as scratch:
    folder, parts = Path(scratch), (scoring, higgs, top_tagging, small_samples)
    for part in [part for part in parts if part.__name__ in sys.argv] or parts:
        part()
