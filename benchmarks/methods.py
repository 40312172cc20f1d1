"""When pre-training, fine-tuning and distillation help, on HIGGS; and what decorrelation costs, on W jets.

Usage: methods.py [pretraining] [fine_tuning] [distillation] [decorrelation]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import HERE, heading, public, row

import hepnn
from hepnn.evaluation.metrics import estimate
from hepnn.workflow.loading import changed, load_workflow

WORKFLOWS = HERE.parent / "workflows"


def higgs(changes):
    """All 28 columns. A cut on `digit` takes that many per cent of the events."""
    files = [f"samples.{name}.files={public('higgs')}/*.root" for name in ("signal", "background")]
    workflow = load_workflow(WORKFLOWS / "lecture/higgs.yaml", files)
    keys = {
        "inputs": workflow.scan.grid["inputs"]["Complete"],
        "scan": None,
        "define": {"digit": "Entry$ % 100"},
    }
    return changed(workflow, keys | changes)


def mean_auc(point):
    areas = [trial["test"]["auc"] for trial in point["trials"]]
    return f"{np.mean(areas):.3f} ± {np.std(areas, ddof=1):.3f}"


def pretraining(folder):
    """The unlabelled events are 70% of the files, the test events another 20%."""
    heading(
        "Pre-training 4 × 128: test AUC, mean and spread of three trials",
        "Activation",
        "Labelled events",
        "None",
        "Autoencoders",
        "RBMs",
    )
    samples = {}
    for name, sample in higgs({}).model_dump()["samples"].items():
        samples[name] = sample
        samples[f"unlabelled_{name}"] = sample | {"use": "predict", "select": "10 <= digit < 80"}
        samples[f"test_{name}"] = sample | {"use": "test", "label": name, "select": "digit >= 80"}
    unlabelled = [name for name in samples if name.startswith("unlabelled")]
    methods = {"none": None} | {
        m: {"method": m, "samples": unlabelled} for m in ("autoencoder", "rbm")
    }
    for activation, optimizer in (("sigmoid", "momentum"), ("relu", "muon")):
        for percent in (2, 10):
            cuts = {
                f"samples.{name}.select": f"digit < {percent}" for name in ("signal", "background")
            }
            model = {
                "type": "dnn",
                "features": "polar",
                "hidden": [128] * 4,
                "activation": activation,
            }
            keys = {
                "samples": samples,
                **cuts,
                "model": model,
                "train": {"optimizer": optimizer, "steps": 1000},
                "split": {"validation": 0.2},
            }
            result = hepnn.scan(
                higgs(keys | {"scan": {"trials": 3, "train.pretrain": methods}}),
                folder / "scan",
                overwrite=True,
            )
            row(
                f"{activation}, {optimizer}",
                f"{400 * percent:,}",
                *map(mean_auc, result.metrics["points"]),
            )


def fine_tuning(folder):
    """From events with a soft lepton, to few events with a hard one. All have three folds."""
    heading(
        "Fine-tuning: test AUC", "Events", "From a random start", "The starting run", "Fine-tuned"
    )
    model = {"model": {"type": "dnn"}, "split": {"folds": 3}}
    start = hepnn.train(higgs(model | {"select": "lepton_pT < 1.2"}), folder / "start")
    for percent in (10, 30, 100):
        keys = model | {"select": ["lepton_pT >= 1.2", f"digit < {percent}"]}
        alone = hepnn.train(higgs(keys), folder / "alone", overwrite=True).metrics["test"]
        keys |= {"train.start_from": str(start.path)}
        tuned = hepnn.train(higgs(keys), folder / "tuned", overwrite=True).metrics["fine_tuning"]
        row(
            f"{alone['events']:,}",
            *(estimate(m, "auc") for m in (alone, tuned["before"], tuned["after"])),
        )


def distillation(folder):
    heading(
        "Distillation: test AUC, mean and spread of three trials",
        "Teacher",
        "Its AUC",
        "Student",
        "Parameters",
        "Alone",
        "Taught",
    )
    for name, model in (
        ("default dnn", {"type": "dnn"}),
        ("16 nodes", {"type": "dnn", "hidden": [16], "features": "polar"}),
    ):
        teacher = hepnn.train(higgs({"model": model}), folder / "teacher", overwrite=True)
        scan = {
            "trials": 3,
            "model.hidden": [[8], [32, 32]],
            "train.teacher": {"alone": None, "taught": str(teacher.path)},
        }
        keys = {
            "model": {"type": "dnn", "features": "polar", "hidden": [8]},
            "train": {"steps": 2500},
            "scan": scan,
        }
        points = hepnn.scan(higgs(keys), folder / "scan", overwrite=True).metrics["points"]
        for alone, taught in zip(points[::2], points[1::2], strict=True):
            row(
                f"{name}, {teacher.metrics['model']['parameters']:,} parameters",
                f"{teacher.metrics['test']['auc']:.3f}",
                alone["axes"]["model.hidden"],
                f"{alone['parameters']:,}",
                mean_auc(alone),
                mean_auc(taught),
            )


def decorrelation(folder):
    heading(
        "W jets: the background's mass after the cut at 50% signal efficiency",
        "Network",
        "Test AUC",
        "KS distance, pass against fail",
        "p-value",
    )
    compared = hepnn.train(
        WORKFLOWS / "w_jet_images.yaml", folder / "w", overrides=["preset=decorrelated"]
    ).metrics["decorrelation"]
    for side in ("without", "with"):
        shape = compared[side]["shapes"]["jet.mass"]
        row(
            f"{side} the penalty",
            estimate(compared[side], "auc"),
            f"{shape['distance']:.3f}",
            f"{shape['p_value']:.2g}",
        )


PARTS = {part.__name__: part for part in (pretraining, fine_tuning, distillation, decorrelation)}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or PARTS:
            PARTS[name](Path(scratch))
