"""Globs under `keep`, and ntuples beside their inputs in ROOT."""

import warnings

import awkward as ak
import numpy as np
import pytest
import uproot
from events import REPOSITORY, blob, cli, jets, ntuple, root_macro, write
from hypothesis import given
from hypothesis import strategies as st

import hepnn
from hepnn.core.columns import Lists, Numbers
from hepnn.core.errors import InputWarning
from hepnn.events.copying import copied_names

BRIEF = {"inputs": ["x", "y"], "model": {"hidden": [4]}, "train": {"steps": 2}}
pytestmark = pytest.mark.usefixtures("no_report")


def candidates(events=300, seed=1, **more):
    random = np.random.default_rng(seed)
    counts = random.integers(0, 3, events)
    return blob(events, seed, seed) | {
        "B_PT": random.random(events),
        "B_ID": random.integers(-9, 9, events).astype(np.int16),
        "B_L0-TOS": random.random(events) > 0.5,
        "B.vertex": random.random(events).astype(np.float32),
        "stamp": np.arange(events, dtype=np.uint64) + 2**63,
        "decay": ["K" * (i % 3) for i in range(events)],
        "PVZ": ak.unflatten(random.random(counts.sum()).astype(np.float32), counts),
        "cov": random.random((events, 3, 3)).astype(np.float32),
        **{name: random.random(events) + value for name, value in more.items()},
    }


def assert_copied(source, output, renamed=()):
    stored, written = uproot.open(f"{source}:Events").arrays(), ntuple(output)
    for name in stored.fields:
        ours = written[f"input_{name}" if name in renamed else name]
        assert ours.tolist() == stored[name].tolist()
        assert ours.type == stored[name].type


def test_a_star_gives_the_tree_with_the_score_added(monkeypatch):
    monkeypatch.setattr("hepnn.events.copying.PIECE_BYTES", 2e4)
    own = {"weight": 1, "score": 2, "fold": 3, "selected": 4}
    write("s.root", candidates(**own, B_TRUEID=5))
    write("b.root", candidates(seed=2))
    write("e.root", {"x": np.zeros(0)})
    write("bare.root", {"genEventCount": [1]}, "Runs")
    samples = {"signal": {"files": ["e.root", "s.root"], "weight": 1}, "background": "b.root"}
    workflow = {"samples": samples, "select": "x > 0", "keep": ["*", "x*y"], **BRIEF}
    run = hepnn.train(workflow, "run")
    with pytest.warns(InputWarning, match="'score' as 'input_score'"):
        hepnn.predict("run", ["s.root", "bare.root"], "out")
    with pytest.warns(InputWarning, match="'weight' as 'input_weight'"):
        hepnn.write_features(workflow, "features")
    assert_copied("s.root", "run/ntuples/signal/s.root", own)
    assert_copied("b.root", "run/ntuples/background/b.root")
    assert_copied("s.root", "out/s.root", own)
    assert_copied("s.root", "features/signal/s.root", ["weight", "selected"])
    for folder, empty in [("run/ntuples/signal", "e"), ("out", "bare"), ("features/signal", "e")]:
        written = ntuple(f"{folder}/s.root")
        assert ntuple(f"{folder}/{empty}.root").type.content == written.type.content
        assert written.selected.tolist() == (written.x > 0).tolist()
        assert np.allclose(written.x_y, written.x * written.y)
    assert any("'fold' as 'input_fold'" in check["text"] for check in run.metrics["checks"])
    assert run.scores("signal")["weight"].tolist() == [1] * 300
    counted = root_macro(
        'auto t = TFile::Open("out/s.root")->Get<TTree>("hepnn");'
        'cout << t->GetEntries("score > -1 && cov[2][2] >= 0 && B.vertex >= 0 && nPVZ == 2") << endl;'
    )
    assert int(counted[0]) == ak.sum(written.selected & (ak.num(written.PVZ) == 2))


@pytest.mark.parametrize(
    ("keep", "fields"),
    [
        (["B_*"], ["B_PT", "B_ID", "B_L0-TOS"]),
        (["B_??", "B_PT"], ["B_PT", "B_ID"]),
        (["B*_PT", "[xy]*"], ["x", "y", "B_PT"]),
        (["x*y", "2*x"], ["x*y", "2*x"]),
    ],
)
def test_globs_and_products_in_read(keep, fields):
    events = candidates()
    found = hepnn.read(events, keep=keep, select="x > 0")
    assert found.fields == fields
    assert len(found) == np.count_nonzero(events["x"] > 0)


def test_read_loses_no_branch_to_a_name_of_its_own():
    events = {"x": [1, -999], "ragged": [[[1]], [[], [2]]]}
    found = hepnn.read(events, define={"x": "2 * x"}, keep=["*"], missing=[-999])
    assert found.input_x.tolist() == [1, -999]
    assert found.ragged.tolist() == events["ragged"]
    assert found.x[0] == 2


@pytest.mark.parametrize(("text", "message"), [("D_*", "matches no branch"), ("x*z", "'z'")])
def test_a_glob_that_matches_nothing_is_refused(text, message):
    samples = {"signal": blob(seed=1), "background": blob(seed=2)}
    with pytest.raises(hepnn.HepnnError, match=message):
        hepnn.check({"samples": samples, "keep": [text], **BRIEF})
    with pytest.raises(hepnn.HepnnError, match=message):
        hepnn.read(blob(), keep=[text])


def test_what_a_tree_cannot_hold_is_named():
    events = blob(5) | {"links": [[[1], []]] * 5, "pt [GeV]": np.arange(5, dtype=np.float16)}
    workflow = {"samples": {"s": events}, "inputs": ["x"], "targets": ["y"], "keep": ["*"]}
    with warnings.catch_warnings(record=True, action="always") as told:
        (path,) = hepnn.write_features(workflow, "out")
    assert any("can't be read or written: links." in str(each.message) for each in told)
    assert ntuple(path).pt_GeV.tolist() == [0, 1, 2, 3, 4]


@given(
    st.dictionaries(st.from_regex(r"n{0,2}(input_)?(a|weight|a/)", fullmatch=True), st.booleans())
)
def test_no_two_branches_or_counters_share_a_name(is_list):
    lists = Lists(np.zeros(1, int), Numbers(np.zeros(0)))
    own = {"weight": Numbers(0), "na": Numbers(0)}
    copies = {name: lists if flag else Numbers(0) for name, flag in is_list.items()}
    names = copied_names(copies, own)
    written = [*own, *names.values(), *(f"n{names[old]}" for old in names if is_list[old])]
    assert len(set(written)) == len(written)


def test_copies_go_in_small_pieces_and_not_through_the_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("HEPNN_CACHE", "cache")
    monkeypatch.setattr("hepnn.events.copying.PIECE_BYTES", 2e5)
    wide = {f"v{i}": np.arange(2000.0) + i for i in range(40)}
    write("a.root", blob(2000) | wide)
    write("b.root", blob(50, seed=1) | {"v0": np.zeros(50)})
    workflow = {"samples": {"s": "?.root"}, "targets": {"t": "x + y"}, "keep": ["v*"], **BRIEF}
    run = hepnn.train(workflow, "run")
    branch = uproot.open("run/ntuples/s/a.root")["hepnn/v39"]
    assert branch.array().tolist() == wide["v39"].tolist()
    assert np.diff(branch.entry_offsets).max() * 40 * 8 <= 2e5
    assert sum(f.stat().st_size for f in (tmp_path / "cache").rglob("*.safetensors")) < 2000 * 100
    assert [name for name in run.scores("s") if name[0] == "v"] == ["v0"]


def test_root_joins_an_ntuple_and_an_input_that_several_threads_wrote(tmp_path):
    root_macro(
        'TFile file("s.root", "recreate"); TTree tree("Events", ""); double x, y, weight = 2;'
        'tree.Branch("x", &x); tree.Branch("y", &y); tree.Branch("weight", &weight);'
        "for (int i = 0; i < 600; i++) { x = sin(i); y = cos(7 * i); tree.Fill(); }"
        "tree.SetBit(TTree::kEntriesReshuffled); tree.Write();"  # as RDataFrame's Snapshot does
    )
    write("b.root", blob(seed=2))
    (tmp_path / "w.yaml").write_text(
        "samples: {signal: {files: s.root, weight: 3}, background: b.root}\ninputs: [x, y]\n"
        "define: {copy: x}\nkeep: [copy]\nmodel: {hidden: [4]}\ntrain: {steps: 2}"
    )
    printed = cli("train", "w.yaml", "--output", "run")[1]
    assert "files of signal: several threads wrote them" in printed
    assert "write hepnn.weight" in printed
    found = root_macro(
        "ROOT::EnableImplicitMT(2);"
        'TChain events("Events"), ntuple("hepnn"); events.Add("s.root");'
        'ntuple.Add("run/ntuples/signal/s.root"); ntuple.AddFriend(&events, "input");'
        'cout << ntuple.GetEntries("copy == x && input.weight == 2") << endl;'
        f'gROOT->ProcessLine(".x {REPOSITORY}/examples/yield_above.C'
        '(\\"s.root\\", \\"run/ntuples/signal/s.root\\", -1)");'
    )
    assert found == ["600", "600", "1800"]


def test_a_row_for_each_jet_and_a_varied_tree_get_their_copies_too():
    nominal, varied = jets(100), jets(80)
    write("a.root", nominal, shifted=varied)
    workflow = {
        "samples": {"s": {"files": "a.root", "tree": "Events"}},
        "each": {"jet": "Jet"},
        "targets": {"t": "jet.mass"},
        "variations": {"up": {"tree": "shifted"}},
        "keep": ["Jet_*", "rho"],
    }
    hepnn.train(workflow | BRIEF | {"inputs": ["jet.pt"]}, "run")
    assert ntuple("run/ntuples/s/a.root").Jet_eta.tolist() == nominal["Jet_eta"].tolist()
    assert ntuple("run/ntuples/s/a__up.root").Jet_eta.tolist() == varied["Jet_eta"].tolist()
