"""Every workflow, and every snippet of the README and the docs, at a reduced size; and the
docstrings' examples."""

import doctest
import gzip
import importlib
import inspect
import json
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import awkward as ak
import experiments
import numpy as np
import pytest
from events import REPOSITORY, cli, jets, toy_correction, write
from exports import in_root

import hepnn
from hepnn.readers.sources import sample_sources
from hepnn.report.page import write_report
from hepnn.training import config
from hepnn.workflow.examples import examples
from hepnn.workflow.loading import load_workflow
from hepnn.workflow.yaml_text import parse_yaml

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
WORKFLOWS = {
    path.relative_to(REPOSITORY / "workflows").with_suffix("").as_posix(): path
    for path in sorted(REPOSITORY.glob("workflows/**/*.yaml"))
}
DOCTESTED = [
    ".".join(path.relative_to(REPOSITORY).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(REPOSITORY.glob("hepnn/**/*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]
PUBLIC = {
    "higgs": "higgs",
    "lecture/higgs": "higgs",
    "lecture/higgsml": "higgsml",
    "four_leptons": "cms-four-lepton",
}
pytestmark = pytest.mark.usefixtures("no_report")


def snippets(page):
    """A `text` block is output, and isn't run."""
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    return [(kind, code) for kind, code in blocks if kind != "text"]


@pytest.fixture(autouse=True)
def _reduced(monkeypatch, request):
    if "estimators" in request.node.name:  # their examples show what they learn
        return

    def few_events(name, sample):
        if made := sample.generate:
            most = 400 if made.type == "pythia" else 3000
            sample = sample.model_copy(
                update={"generate": made.model_copy(update={"events": min(made.events, most)})}
            )
        return sample_sources(name, sample)

    monkeypatch.setattr(config, "_recipe", lambda *a, own=config._recipe: replace(own(*a), steps=2))
    monkeypatch.setattr("hepnn.datasets.preflight.sample_sources", few_events)
    monkeypatch.setattr("hepnn.scans.scan.Processes.count", 1)
    monkeypatch.setattr("hepnn.scans.scan.write_report", lambda *_: None)
    monkeypatch.setattr("hepnn.fits.fit.write_fit_report", lambda *_: None)


def experiment_files(workflow, request):
    """The files that a recipe names: made in the experiment's layout, or else public ones."""
    folder, make = workflow.parent, getattr(experiments, workflow.stem, None)
    for seed, name in enumerate(re.findall(r"files: ([\w.]+)", workflow.read_text("utf-8"))):
        if workflow.stem == "top_jets":
            pytest.importorskip("tables")
            table = pytest.importorskip("pandas").DataFrame(experiments.top_tagging(300, seed=seed))
            table.to_hdf(folder / name, key="table", format="table")
        elif make:
            make(folder / name, seed=seed, **({"simulated": False} if name == "data.root" else {}))
        else:
            shutil.copy(request.getfixturevalue("data") / "formats" / name, folder)


@pytest.mark.parametrize("name", WORKFLOWS)
def test_every_workflow_runs_where_example_puts_it(name, request):
    assert examples().keys() == WORKFLOWS.keys()
    status, text, _ = cli("example", name, "here")
    *earlier, (_, command, path) = map(shlex.split, text.partition("Next: ")[2].split("&&"))
    assert status == 0
    for words in earlier:
        assert cli(*words[1:])[::2] == (0, "")
    if name in PUBLIC:
        shutil.copytree(request.getfixturevalue("data") / PUBLIC[name], "here", dirs_exist_ok=True)
    if name.startswith("experiments/"):
        experiment_files(Path(path), request)
    changes = ["--set=split={test: 0.3}"] * (not name.startswith("experiments/"))
    changes += ["--set=scan.trials=1"] * (command == "scan") + ["--set=select=Entry$ < 300"] * (
        name in PUBLIC
    )
    assert cli(command, path, *changes, "-o", "run")[::2] == (0, "")
    assert Path("run/metrics.json").exists()


def test_the_full_higgs_preset_reads_the_uci_layout(data):
    tables = [
        hepnn.read(data / "higgs/higgs_a.root", tree=tree)[:300]
        for tree in ("bkg_tree", "sig_tree")
    ]
    names = load_workflow(WORKFLOWS["lecture/higgs"], ["preset=full"]).samples["higgs"].columns
    rows = [
        np.c_[np.full(300, label), *(table[n].to_numpy() for n in names[1:])]
        for label, table in enumerate(tables)
    ]
    assert names[1:] == tables[0].fields
    np.savetxt("HIGGS.csv.gz", np.concatenate(rows), delimiter=",")
    run = hepnn.train(shutil.copy(WORKFLOWS["lecture/higgs"], "."), overrides=["preset=full"])
    assert run.metrics["samples"]["higgs"]["events"] == 600


def top_pairs(jets):
    """NanoAOD's generator particles, with the six quarks along the event's first jets."""
    along = {key: ak.fill_none(ak.pad_none(jets[key], 10, clip=True), 9) for key in jets}
    record = {
        "pdgId": [5, 2, -1, -5, 1, -2, 24, -24, 6, -6],
        "genPartIdxMother": [8, 6, 6, 9, 7, 7, 8, 9, -1, -1],
    }
    rows = {key: np.tile(x, (len(along["pt"]), 1)) for key, x in record.items()}
    return ak.from_regular(ak.zip(along | rows))


def analysis_files():
    """Files with the branches that the snippets name."""
    for seed, name in enumerate(["ttH", "ttbar", "heavy", "collisions"]):
        table, more = jets(400, 60, seed, 5), jets(400, 150, 9 + seed, 8)
        kinematics = {key[4:]: x for key, x in table.items() if key.startswith("Jet_")}
        other = {key[4:]: x for key, x in more.items() if key.startswith("Jet_")}
        particles = other | {
            "status": ak.ones_like(other["pt"], dtype=int),
            "pdg_id": ak.full_like(other["pt"], 6, dtype=int),
        }
        weights = ak.from_regular(ak.Array(np.random.default_rng(0).normal(1, 0.1, (400, 103))))
        branches = {
            "Jet": ak.zip(
                kinematics | {"btagDeepB": table["Jet_btag"], "pt_jesUp": 1.03 * table["Jet_pt"]}
            ),
            "FatJet": ak.zip(kinematics),
            **dict.fromkeys(["Muon", "PFCands"], ak.zip(other | {"charge": np.sign(other["eta"])})),
            "particles": ak.zip(particles),
            "GenPart": top_pairs(kinematics),
        }
        write(
            f"{name}/a.root",
            branches
            | {"MET_pt": 90 * table["rho"], "genWeight": table["rho"], "event": table["event"]}
            | {"signal_sw": 1.2 * table["rho"] - 0.1, "run": np.ones(400, int)}
            | {
                "luminosityBlock": np.arange(400) // 50,
                "LHEScaleWeight": weights,
                "LHEPdfWeight": weights,
            },
        )
    Path("golden.json").write_text('{"1": [[1, 6]]}')
    datasets = {name: {"files": {f"{name}/a.root": "Events"}} for name in ("ttH", "ttbar")}
    Path("fileset.json").write_text(json.dumps(datasets))
    sides = [{"key": key, "value": 0.9} for key in ("nominal", "systup", "systdown")]
    muons = toy_correction("NUM_TightID_DEN_TrackerMuons")
    muons["data"]["content"] = sides
    content = json.dumps({"schema_version": 2, "corrections": [muons]})
    Path("muon_Z.json.gz").write_bytes(gzip.compress(content.encode()))


def run_yaml(text, folder):
    """A fragment goes on top of the README's workflow."""
    base = next(code for kind, code in snippets(PAGES[0]) if kind == "yaml")
    keys = parse_yaml(text.replace("../data-samples", "data-samples"), "snippet")[0]
    whole = keys if "inputs" in keys and "samples" in keys else parse_yaml(base, "README")[0] | keys
    if "particles" in keys and "inputs" not in keys:
        whole |= {"inputs": list(keys["particles"])}
    if "particles" in keys and "select" not in keys:
        whole.pop("select", None)
    (hepnn.scan if "scan" in keys else hepnn.train)(whole, folder)
    assert "templates" not in keys or cli("templates", folder)[0] == 0


@pytest.fixture
def batch_system(monkeypatch, cluster):
    """dask-jobqueue writes the job's script; the local cluster then stands in for the queue."""
    jobqueue = pytest.importorskip("dask_jobqueue")
    real = jobqueue.HTCondorCluster

    class Queue(real):
        def __init__(self, **options):
            super().__init__(
                **options,
                scheduler_options={"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"},
            )

        def scale(self, *_, **__):
            assert "Queue" in self.job_script()

    monkeypatch.setattr(jobqueue, "HTCondorCluster", Queue)
    local = type(cluster)(cluster.scheduler.address, set_as_default=False)
    monkeypatch.setattr("distributed.Client", lambda _: local)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if snippets(page)], ids=lambda page: page.name
)
def test_every_snippet_runs(page, request):
    for name in ("workflows", "data-samples", "examples"):
        shutil.copytree(REPOSITORY / name, name)
    analysis_files()
    if page.stem in PUBLIC:
        shutil.copytree(
            request.getfixturevalue("data") / PUBLIC[page.stem], ".", dirs_exist_ok=True
        )
    if "runs/quickstart" in page.read_text(encoding="utf-8"):
        hepnn.train("workflows/quickstart.yaml")
    for number, (kind, code) in enumerate(snippets(page)):
        if "dask_jobqueue" in code:
            request.getfixturevalue("batch_system")
        if kind == "yaml":
            run_yaml(code, "runs/tops" if "\nassign:" in code else f"snippet{number}")
        elif kind == "python":
            exec(code, {})
        elif kind == "cpp":
            headers = re.findall(r'#include "(.+)"', code) or [REPOSITORY / "examples/fold.h"]
            assert re.fullmatch(
                r"\d*|Info in <TCanvas.*", in_root(headers, re.sub("#include.*", "", code))
            )
        else:
            assert kind == "sh"
            for words in filter(
                None, (shlex.split(line, comments=True) for line in code.splitlines())
            ):
                # CI itself is `make`, and test_scale.py starts real ranks.
                assert words[0] in ("hepnn", "make", "torchrun")
                if words[0] != "make":
                    assert cli(*words[words.index("hepnn") + 1 :])[::2] == (0, "")


@pytest.mark.parametrize("module", DOCTESTED)
def test_every_docstring_example_runs(module, monkeypatch):
    for name in ("workflows", "data-samples"):
        Path(name).symlink_to(REPOSITORY / name)
    if "runs/quickstart" in (source := inspect.getsource(importlib.import_module(module))):
        if ".plots" in source:
            monkeypatch.setattr("hepnn.runs.train.write_report", write_report)
        hepnn.train("workflows/quickstart.yaml")
    failed, tried = doctest.testmod(importlib.import_module(module), verbose=False)
    assert tried
    assert not failed


def test_the_notebook_goes_from_a_dataframe_to_a_plot():
    nbclient, nbformat = (pytest.importorskip(name) for name in ("nbclient", "nbformat"))
    notebook = nbformat.read(REPOSITORY / "examples/notebook.ipynb", 4)
    manager = importlib.import_module("jupyter_client").AsyncKernelManager(transport="ipc")
    nbclient.NotebookClient(notebook, km=manager, timeout=200).execute(cleanup_kc=True)
    _, trained, roc, report, plotted = (c.outputs for c in notebook.cells if c.cell_type == "code")
    assert 0.9 < float(trained[-1].data["text/plain"]) < 0.96
    assert [output.output_type for output in trained] == ["display_data", "execute_result"]
    assert "image/png" in roc[0].data
    assert "image/png" in plotted[0].data
    assert "Test AUC" in report[0].data["text/html"]
