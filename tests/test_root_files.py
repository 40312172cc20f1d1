"""ROOT files as the experiments write them."""

from itertools import pairwise
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from events import blob, cli, ntuple, root_macro, value, write
from hypothesis import given
from hypothesis import strategies as st

import hepnn
from hepnn.core.chunk import Chunk
from hepnn.core.columns import Numbers
from hepnn.core.conversion import to_awkward
from hepnn.readers.base import Source
from hepnn.readers.formats import open_reader
from hepnn.readers.joining import ChunkCursor


def test_references_read_as_the_unique_ids_of_their_objects(data):
    reader = open_reader(Source(str(data / "formats/delphes.root")))
    chunk = next(reader.chunks())
    flow = ["EFlowTrack", "EFlowPhoton", "EFlowNeutralHadron"]
    ids = ak.concatenate([to_awkward(chunk[f"{name}.fUniqueID"]) for name in flow], axis=1)
    references = to_awkward(chunk["Jet.Constituents"])
    assert references[0, 0].tolist() == [4060, 3549, 4053, 3561, 4054, 4056]
    assert all(set(ak.flatten(own)) <= set(all_) for own, all_ in zip(references, ids, strict=True))
    # A track points to the generated particle that made it.
    made_by = to_awkward(chunk["Track.Particle"])[0].tolist()
    particles = to_awkward(chunk["Particle.fUniqueID"])[0].tolist()
    assert made_by[:2] == [1317, 1318]
    assert set(made_by) <= set(particles)
    assert len(reader.chunk(0, 0)["Track.Particle"]) == 0


def test_vectors_inside_a_split_class(data):
    path = data / "formats/split_class.root"
    particles = {"kaon": {"from": "Event.pK"}, "photons": {"from": "Event.pg"}}
    found, tree = hepnn.read(path, particles=particles), uproot.open(path)["Z"]
    assert len(found) == 116
    assert found.kaon.pz.tolist() == pytest.approx(tree["pK"].array().fP.fZ.tolist())
    assert found.kaon.mass.tolist() == pytest.approx([0.4976] * 116, abs=1e-3)  # a K-long
    energies = tree["pg[6]"].array().fE[:, 0]
    assert np.allclose(ak.flatten(found.photons.E), ak.ravel(energies[energies > 0]))


def test_what_real_root_writes():
    """A leaf list that uproot can't read, pairs, and a friend that threads have shuffled."""
    root_macro("""
        {auto model = ROOT::RNTupleModel::Create();
        auto pairs = model->MakeField<std::vector<std::pair<int, float>>>("pairs");
        auto pair = model->MakeField<std::pair<int, float>>("pair");
        auto either = model->MakeField<std::variant<int, float>>("either");
        auto writer = ROOT::RNTupleWriter::Recreate(std::move(model), "Events", "rntuple.root");
        *pair = {1, 2.5}; *pairs = {{3, 4.5}, {5, 6.5}}; writer->Fill();}
        for (auto name : {"tree.root", "shuffled.root"}) {
            TFile file(name, "recreate"); TTree tree("Events", "");
            struct {int m = 2; float y[5] = {};} list; float x = 7; std::pair<int, float> pair{8, 9.5};
            tree.Branch("x", &x); tree.Branch("list", &list, "m/I:y[m]/F");
            tree.Branch("pair", &pair, 32000, 0);
            tree.SetBit(TTree::kEntriesReshuffled, name[0] == 's');
            tree.Fill(); tree.Write();}""")
    assert value("`pair.1` + sum(`pairs.0`)", "rntuple.root") == [10.5]
    assert value("x + pair.second", "tree.root") == [16.5]
    with pytest.raises(hepnn.HepnnError, match="can't read the branch 'list'"):
        value("list", "tree.root")
    with pytest.raises(hepnn.HepnnError, match="several threads"):
        next(open_reader(Source("tree.root", friends=(Source("shuffled.root"),))).chunks())


def data_frames(path, shift=0.0, seed=0):
    """Folders out of order, and an empty one that comes first by name."""
    events = blob(300, shift, seed, w=np.full(300, 2.0))
    parts = {
        "DF_3": slice(200, 300),
        "DF_0": slice(0),
        "DF_1": slice(0, 70),
        "DF_2": slice(70, 200),
    }
    trees = {f"{df}/O2cand": {k: v[part] for k, v in events.items()} for df, part in parts.items()}
    trees |= {f"{df}/O2count": {"sum": [1000.0]} for df in parts}
    write(path, {"genEventSumw": [1200.0]}, "Runs", **trees)
    return events


@pytest.mark.parametrize("chunk", [30, 1000])
def test_a_glob_joins_trees_in_the_order_of_their_names(monkeypatch, chunk):
    monkeypatch.setattr("hepnn.readers.base.CHUNK_ENTRIES", chunk)
    x = data_frames("a.root")["x"].tolist()
    assert value("x", "a.root", tree="DF_*/O2cand") == x
    assert value("x", "a.root:DF_[12]/O2cand") == x[:200]
    assert value("Entry$", "*.root:*/O2cand") == list(range(300))
    with pytest.raises(hepnn.HepnnError, match=r"'x' is missing here(.|\n)*DF_0/O2count"):
        value("x", "a.root:DF_*/*")


def test_folders_are_offered_as_a_glob():
    data_frames("a.root")
    with pytest.raises(hepnn.HepnnError, match=r"\(DF_\*/O2cand, DF_\*/O2count\); name one"):
        value("x", "a.root")
    with pytest.raises(hepnn.HepnnError, match=r"Did you mean 'DF_\*/O2cand'"):
        value("x", "a.root:DF_*/O2kand")
    assert "DF_*/O2cand: 300 entries" in cli("inspect", "a.root")[1]


@pytest.mark.parametrize(
    ("total", "expected"), [(None, 1200), ("DF_*/O2count/sum", 4000), ("events", 600)]
)
def test_a_files_sum_of_weights_counts_once(total, expected):
    data_frames("a.root")
    sample = {"files": "a.root:DF_*/O2cand", "weight": "w", "cross_section": 3}
    workflow = {"luminosity": 1, "inputs": ["x"], "targets": {"t": "y"}}
    hepnn.write_features(workflow | {"samples": {"a": sample | {"sum_of_weights": total}}}, "out")
    assert ntuple("out/a/a.root").weight.tolist() == pytest.approx([2 * 3000 / expected] * 300)


@pytest.mark.usefixtures("no_report")
def test_a_run_on_folders_in_files_with_colons_in_their_names():
    names = {"signal": "root:::site:1094::s.pool.root.1", "background": "B0::k.root"}
    for seed, name in enumerate(names.values()):
        events = data_frames("t.root", 1 - seed, seed)
        Path("t.root").rename(name)
    samples = {key: {"files": name, "tree": "DF_*/O2cand"} for key, name in names.items()}
    workflow = {"samples": samples, "inputs": ["x"], "keep": ["event"], "train": {"steps": 2}}
    run = hepnn.train(workflow, "run")
    run.templates("templates::1")
    assert cli("predict", "run", *names.values(), "-o", "out::1")[0] == 0
    with Path("out::1/B0::k.root").open("rb") as stream:
        predicted = uproot.open(stream)["hepnn"].arrays()
    assert predicted.event.tolist() == events["event"].tolist()
    assert np.allclose(predicted.score, run.scores("background")["score"], atol=1e-6)


@given(st.lists(st.integers(0, 9)), st.lists(st.integers(1, 20)))
def test_chunks_cut_at_other_edges_keep_every_entry_in_place(stored, wanted):
    edges = np.cumsum([0, *stored])
    cursor = ChunkCursor(
        Chunk("", a, b, ["n"], lambda _, a=a, b=b: Numbers(np.arange(a, b)))
        for a, b in pairwise(edges)
    )
    for size, end in zip(wanted, np.cumsum(wanted), strict=True):
        read = cursor.take(size)
        if end > edges[-1]:
            assert read is None
            break
        assert read("n").data.tolist() == list(range(end - size, end))
