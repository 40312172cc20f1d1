"""Each mistake gives one message, exit status 2, and leaves the files as they were."""

import sys
import time
from pathlib import Path

import numpy as np
import pytest
from events import blob, cli, jets, write
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st

import hepnn
from hepnn.training.description import FORMAT
from hepnn.workflow.loading import load_workflow
from hepnn.workflow.yaml_text import MAX_NODES, parse_yaml

pytestmark = pytest.mark.usefixtures("no_report")

BASE = "samples:\n  signal: {files: s.root%s}\n  background: {files: b.root}\ninputs: [x, y]\n"
PLAIN = BASE % ""


@pytest.fixture(autouse=True)
def _files():
    for name, seed in (("s", 1), ("b", 2)):
        odd = {"one": np.ones(600), "hole": np.r_[1, 1, np.nan, np.ones(597)]}
        write(f"{name}.root", blob(seed=seed, shift=-seed, **odd) | jets(seed=seed))
    write("lacking.root", {"x": [1.0], "event": [1]})
    write("two.root", blob(), other=blob())
    write("flat.root", {"x": np.arange(600) % 2, "y": np.zeros(600)})


def contents():
    return {
        path: path.read_bytes()
        for path in Path().rglob("*")
        if path.is_file() and path.suffix != ".lock"
    }


def refused(text, *words, command=("train", "w.yaml")):
    Path("w.yaml").write_text(text, encoding="utf-8")
    before = contents()
    status, _, error = cli(*command)
    assert status == 2
    assert error.count("hepnn: ") == 1
    assert all(word in error for word in words), error
    assert contents() == before


CASES = [
    (PLAIN + "modle: {}", "line 5", "'model'"),
    (PLAIN + "train:\n  epochs: 2\n  epoch: 3", "line 7", "'epochs'"),
    (PLAIN + "train: {epochs: many}", "train.epochs", "many"),
    (PLAIN + "model: {type: dn}", "line 5", "'dnn'"),
    (PLAIN + "model: {type: dnn, pixels: 8}", "takes no 'pixels'"),
    (PLAIN + "model: {type: cnn}", "image"),
    (PLAIN + "train: {device: 'cuda:99'}", "cuda:99"),
    (PLAIN + "train: {decorrelate: {xx: 1}}", "line 5", "train.decorrelate", "'x'"),
    (PLAIN + "select:\n  - x > 0\n  - Jet_pT[0] > 0", "line 7", "'Jet_pt'", "s.root"),
    (PLAIN + "define:\n  unused: xx + 1", "line 6", "'x'"),
    (PLAIN + "particles:\n  j: {from: Jets}", "line 6", "'Jet'"),
    (PLAIN + "select:\n  - Jet_pt > 30", "list", "any"),
    (PLAIN + "select:\n  - ! (x > 1)", "line 6", '"!(a > 1)"'),
    (PLAIN + "select:\n  - !(x > 1)", "line 6", '"!(a > 1)"'),
    (PLAIN + "keep: !!python/object/apply:os.system [touch hacked]", "tag"),
    (PLAIN + "inputs: [x]", "line 5", "duplicate"),
    (PLAIN.replace("[x, y]", "[Jet[0].pt]"), "line 4", "- jets[0].pt"),
    (PLAIN.replace("[x, y]", "[delta_r(a, b)]"), "line 4", "- delta_r(a, b)"),
    (PLAIN.replace("[x, y]", "\n  - `x`"), "line 5", "Quote"),
    (PLAIN.replace("{files: s.root}", "\n    files: *.root"), '"*.root"'),
    (PLAIN.replace("[x, y]", "[Jet_pt]"), "list of numbers", "[0]"),
    (PLAIN.replace("[x, y]", "[x, y / 0]"), "infinite", "entry 0", "s.root"),
    (PLAIN.replace("s.root", "nothing*.root"), "no file matches", "nothing*.root"),
    (PLAIN.replace("s.root", "[s.root, ./s.root]"), "twice"),
    (PLAIN.replace("s.root", "b.root"), "in both"),
    (PLAIN.replace("s.root", "[s.root, lacking.root]"), "'y'", "lacking.root"),
    (PLAIN.replace("s.root", "two.root"), "several trees", "other"),
    (PLAIN.replace("s.root", "flat.root"), "event_id"),
    (PLAIN + "split: {event_id: one}", "event_id", "share"),
    (PLAIN + "split: {folds: 3, test: 0.2}", "not both"),
    (PLAIN + "split: {test: 5000}", "only 1,200"),
    (PLAIN + "select:\n  - x > 99", "no events"),
    (PLAIN + "classes: {a: x > 0, b: x < 1}", "overlap", "entry"),
    (PLAIN + "targets: {t: hole}", "target", "entry 2", "s.root"),
    (PLAIN + "targets: {fold: x}", "two branches", "'fold'"),
    (PLAIN + "define: {score: x}\nkeep: [score]", "two branches", "'score'"),
    (PLAIN + "particles:\n  j: {pt: 1000 * Jet_pt, eta: Jet_eta, phi: Jet_phi}", "units: MeV"),
    (
        PLAIN + "train: {learning_rate: 1e30, steps: 30, optimizer: adam}\nmodel: {hidden: [8, 8]}",
        "diverged",
    ),
    (BASE % ", tree: events", "'Events'"),
    (BASE % ", label: background", "only the class"),
    (BASE % ", weight: hole", "weight", "entry 2", "s.root"),
    (BASE % ", weight: -1", "total weight"),
    (BASE % ", rename: {z: q}", "no file has", "'z'"),
    (BASE % ", use: data, scale_factors: one", "isn't scaled"),
    (BASE % ", cross_section: 1", "luminosity"),
    (BASE % ", sum_of_weights: 5", "cross_section"),
    (BASE % ", cross_section: 1" + "luminosity: 1", "sum_of_weights", "skim"),
    (
        BASE
        % ", cross_section: 1, sum_of_weights: 1}\n  more: {files: two.root:other, label: signal"
        + "luminosity: 1",
        "same class",
    ),
    (PLAIN.replace("signal", "../up"), "folder"),
    ("", "samples"),
    ("a: " + "[" * 50 + "]" * 50, "nested"),
    ("a: &a [*a]", "itself"),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[1])
def test_workflow_mistakes(case):
    refused(*case)


def test_finished_work_is_replaced_only_on_request():
    text = PLAIN + "train: {steps: 3}"
    Path("w.yaml").write_text(text)
    assert cli("train", "w.yaml")[0] == cli("predict", "runs/w", "s.root", "-o", "out")[0] == 0
    Path("runs/w/notes.txt").write_text("mine")
    refused(text, "--overwrite")
    refused(text, "--overwrite", command=("predict", "runs/w", "s.root", "-o", "out"))
    refused(text + "\nselect: x > 99", "no events", command=("train", "w.yaml", "--overwrite"))
    refused(
        text, "replace the input", command=("predict", "runs/w", "s.root", "-o", ".", "--overwrite")
    )
    refused(text, "replace the input", command=("train", "w.yaml", "-o", ".", "--overwrite"))
    refused(text, "isn't a run", command=("train", "w.yaml", "-o", "out", "--overwrite"))
    refused(
        text, "lacking.root", command=("predict", "runs/w", "b.root", "lacking.root", "-o", "new")
    )
    with FileLock("runs/.w.lock"):
        refused(text, "locked", command=("train", "w.yaml", "--overwrite"))
    assert cli("train", "w.yaml", "--overwrite")[0] == 0
    assert Path("runs/w/notes.txt").read_text() == "mine"

    predict = ("predict", "runs/w", "s.root", "-o", "new")
    Path("runs/w/model/fold1.safetensors").write_bytes(b"\x80\x04pickle")
    refused(text, "can't load the model", command=predict)
    description = Path("runs/w/model/model.json")
    description.write_text(description.read_text().replace(f'"format": {FORMAT}', '"format": 99'))
    refused(text, "Upgrade", command=predict)


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    Path("t.h5").touch()
    refused("", '".[tables]"', command=("inspect", "t.h5"))


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.replace("\n", "\r\n").encode(),
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        f"# title\n---\n\n{PLAIN}select:\n\n".encode(),
    ],
)
def test_workflows_as_people_save_them(content):
    Path("clean.yaml").write_text(PLAIN)
    Path("w.yaml").write_bytes(content)
    assert load_workflow("w.yaml").model_dump() == load_workflow("clean.yaml").model_dump()


def test_yaml_is_version_1_2():
    assert parse_yaml("[1e-3, no, 010]", "text")[0] == [0.001, "no", 10]


@given(st.integers(1, 12), st.integers(1, 12))
def test_aliases_expand_only_up_to_the_limit(fan, levels):
    lines = [
        "l0: &l0 [x]",
        *(f"l{i + 1}: &l{i + 1} [{', '.join([f'*l{i}'] * fan)}]" for i in range(levels)),
    ]
    sizes = [2]
    for _ in range(levels):
        sizes.append(1 + fan * sizes[-1])
    start = time.perf_counter()
    if 1 + len(sizes) + sum(sizes) <= MAX_NODES:
        assert str(parse_yaml("\n".join(lines), "text")[0][f"l{levels}"]).count("x") == fan**levels
    else:
        with pytest.raises(hepnn.HepnnError, match="aliases"):
            parse_yaml("\n".join(lines), "text")
        assert time.perf_counter() - start < 5
