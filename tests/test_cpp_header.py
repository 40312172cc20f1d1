"""The exported C++ header, in ROOT and in a plain program. tests/test_deployment.py has it for each
network on NanoAOD."""

import os
import shutil
import subprocess
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import torch
from decays import assigning, two_parents
from events import QUICK, blob, cli, jets, ntuple, root_program, two_blobs, write
from exports import assert_old_runtimes_agree, assert_the_header_agrees, in_root
from test_deployment import NETWORKS

import hepnn
from hepnn.core.errors import InputWarning
from hepnn.export.cpp.header import cpp_header, namespace
from hepnn.models import DNN, Layout

pytestmark = pytest.mark.usefixtures("no_report")
pytest.importorskip("onnxruntime")
HOLD_OUT = {"split": {"test": 0.5}}


def exported(workflow, name):
    run = hepnn.train(workflow, name)
    run.export(f"{name}_out")
    assert_old_runtimes_agree(f"{name}_out")
    return run


def flat_in_mev(name, seed, events=300):
    """As in LHCb: a row for each candidate, and a branch for each component."""
    random = np.random.default_rng(seed)
    branches = {"event": np.arange(events, dtype=np.uint64) + 2**60 + seed * events}
    for track in ("K", "pi", "mu1", "mu2", "mu3"):
        momentum = random.normal([0, 0, 3e4], 4000 * (1 + seed), (events, 3))
        momentum *= (random.random((events, 1)) < 0.7) | (not track.startswith("mu"))
        branches |= {f"{track}_P{axis}": x for axis, x in zip("XYZ", momentum.T, strict=True)}
        branches[f"{track}_PID"] = random.choice([-1000, 0.2, 0.5, 0.9], events).astype(np.float32)
    return write(name, branches | {"B_DIRA": 1 - 1e-8 * random.exponential(1 + seed, events)})


@pytest.mark.parametrize("name", NETWORKS if os.environ.get("HEPNN_TEST_ALL") else ["siamese"])
def test_a_flat_ntuple_in_mev(name):
    workflow = {
        "samples": {"signal": flat_in_mev("s.root", 0), "background": flat_in_mev("b.root", 1)},
        "missing": [-1000],
        "particles": {
            "K": {"from": "K", "mass": 493.677, "units": "MeV", "attributes": ["PID"]},
            "pi": {"from": "pi", "mass": 139.57, "units": "MeV"},
            "muons": {"from": "mu*", "mass": 105.66, "units": "MeV", "attributes": ["PID"]},
        },
        "select": "K.pt > 2",
        "inputs": ["K", "muons", "(K + pi).mass", "B_DIRA", "pi_PID"],
        "model": NETWORKS[name],
        "train": {} if name == "bdt" else {"steps": 20},
        **HOLD_OUT,
    }
    run = exported(workflow, f"flat_{name}")
    assert_the_header_agrees(run, "s.root", ntuple(run.path / "ntuples/signal/s.root"))


def test_each_particle_in_three_classes_without_an_id():
    samples = {
        name: write(f"{name}.root", jets(200, 20 + 30 * k, k)) for k, name in enumerate("abc")
    }
    workflow = {
        "samples": samples,
        "particles": {"jets": {"from": "Jet", "where": "pt > 30", "sort": "eta"}},
        "define": {"share": "jet.pt / sum(jets.pt)"},
        "each": {"jet": "jets"},
        "select": "abs(jet.eta) < 1.5",
        "inputs": ["jet.pt", "share", "rho", "count(delta_r(jets, jet) < 2)"],
        "split": {"folds": 2, "event_id": []},
        **QUICK,
    }
    run = exported(workflow, "each")
    assert "predicted_class" in run.predictor.names
    assert_the_header_agrees(run, "a.root", ntuple(run.path / "ntuples/a/a.root"))


def test_assigned_parents():
    run = exported(assigning(write("s.root", two_parents(300)), **HOLD_OUT), "parents")
    assert_the_header_agrees(run, "s.root", ntuple(run.path / "ntuples/s/s.root"))


def test_a_parameterised_network_and_branches_that_differ_between_samples():
    light, heavy = blob(shift=1, seed=1), blob(shift=2, seed=3)
    light["x-1"], heavy["tag"] = light.pop("x").astype(np.float64), heavy["y"] > 0
    samples = {
        "light": {"files": write("l.root", light), "label": "signal", "parameters": {"m": 1.5}},
        "heavy": {"files": write("h.root", heavy), "label": "signal", "parameters": {"m": 2}},
        "background": {"files": write("b.root", blob(seed=2)), "defaults": {"tag": 1}},
    }
    samples["light"] |= {"rename": {"x-1": "x"}, "defaults": {"tag": 1}}
    run = exported({"samples": samples, "inputs": ["x", "y", "tag"], **QUICK, **HOLD_OUT}, "points")
    for sample in ("light", "heavy"):
        file = f"{sample[0]}.root"
        wanted, before = (
            ntuple(run.path / "ntuples" / sample / file),
            '.DefaultValueFor("tag", true)',
        )
        assert_the_header_agrees(run, file, wanted, before)
    body = """auto frame = hepnn::points::define(ROOT::RDataFrame("Events", "l.root"), "points_out");
        std::cout << *frame.Mean<float>("score_m_2") << " ";
        hepnn::points::define(ROOT::RDataFrame("Events", {"l.root", "h.root"}), "points_out");"""
    mean, refusal = in_root(["points_out/points.h"], body).split(" ", 1)
    assert float(mean) == pytest.approx(run.scores("light")["score_m_2"].mean(), abs=1e-5)
    assert "no column for 'tag'" in refusal


@pytest.mark.parametrize("shared", [True, False])
def test_a_branch_that_takes_the_place_of_another(shared):
    swap = {"y": "y_unused", "z": "y"}
    samples = {
        name: {
            "files": write(f"{name}.root", blob(200, k, k, z=blob(200, k, 5)["x"])),
            "rename": own,
        }
        for k, (name, own) in enumerate({"s": swap, "b": swap if shared else {}}.items())
    }
    run = hepnn.train({"samples": samples, "inputs": ["x", "y"], **QUICK})
    header, copy = cpp_header(run.predictor, "run"), shutil.copy("s.root", "new.root")
    if shared:
        assert '{"y", 0, 0, {}, {"z"}' in header.text
        assert run.predictor.predict(copy)["score"] == pytest.approx(run.scores("s")["score"])
    else:
        assert [each.name for each in header.arguments] == ["y_"]
        with pytest.raises(hepnn.HepnnError):
            run.predictor.predict(copy)


@pytest.mark.parametrize("task", ["regress", "reweight"])
def test_other_tasks(task):
    workflow = two_blobs(task=task, **HOLD_OUT)
    if task == "regress":
        workflow |= {"targets": {"phi": "atan2(y, x)"}, "model": {"hidden": [8], "ensemble": 2}}
    workflow["samples"] = dict(
        zip(("original", "target"), workflow["samples"].values(), strict=True)
    )
    run = exported(workflow, task)
    assert_the_header_agrees(run, "s.root", ntuple(run.path / "ntuples/original/s.root"))


def test_what_has_no_cpp_form_is_named_and_becomes_an_argument():
    hepnn.register_function("twice")(lambda x: 2 * x)
    hepnn.register_function("harder")(lambda particles: particles.scale(1.5))
    workflow = {
        "samples": {"s": write("s.root", jets(300, 60, 0)), "b": write("b.root", jets(300, 30, 1))},
        "particles": {"jets": {"from": "Jet", "where": "twice(pt) > 70"}},
        "define": {"double": "twice(rho)"},
        "inputs": ["double", "sum(jets.eta)", "harder(sum(Jet)).px"],
        **QUICK,
        **HOLD_OUT,
    }
    with pytest.warns(InputWarning, match=r"double \(a number\): twice\(rho\)\n  jets_twice_pt"):
        run = exported(workflow, "own")
    printed = in_root(["own_out/own.h"], 'hepnn::own::define(ROOT::RDataFrame("Events", "s.root"), "own_out");')  # fmt: skip
    assert "no column for 'double', which is twice(rho)" in printed
    defined = """.Define("double", "2 * rho").Define("jets_twice_pt", "2 * Jet_pt")
        .Define("harder_sum_Jet_px", "1.5 * Sum(1.0 * Jet_pt * cos(1.0 * Jet_phi))")"""
    assert_the_header_agrees(run, "s.root", ntuple(run.path / "ntuples/s/s.root"), defined)


def test_clustered_jets_are_arguments():
    pytest.importorskip("fastjet")
    workflow = {
        "samples": {"s": jets(100, 60, 0), "b": jets(100, 30, 1)},
        "particles": {"fat": {"from": "Jet", "cluster": {"radius": 1}, "where": "pt > 40"}},
        "inputs": ["fat[0]"],
        **QUICK,
    }
    arguments = cpp_header(hepnn.train(workflow).predictor, "run").arguments
    assert {(each.name, each.type.depth) for each in arguments} == {
        *((f"fat_{name}", 1) for name in ("px", "py", "pz", "e")),
        *((f"fat_constituents_{name}", 2) for name in ("pt", "eta", "phi", "mass")),
    }


def test_a_plain_program_and_names_that_look_like_code():
    odd = 'x"); exit(3); /* \\ ??/\né'
    samples = {name: blob(shift=k, seed=k) for k, name in enumerate(("b", "s"))}
    for sample in samples.values():
        sample[odd], sample["list"] = sample.pop("x"), ak.unflatten(sample.pop("y"), 1)
    workflow = {"samples": samples, "select": f"`{odd}` > -1", "inputs": [f"`{odd}`", "list[0]"]}
    run = hepnn.train(workflow | QUICK | HOLD_OUT, "2018 new")
    assert cli("export", run.path, "-o", "out")[1].endswith("Wrote out/2018 new.h\n")
    assert [namespace(name) for name in ("tt-H", "class", "é")] == ["tt_H", "class_", "run"]
    Path("main.cpp").write_text(r"""#define HEPNN_WITHOUT_ROOT
        #include "out/2018 new.h"
        #include <iostream>
        template <class F> void attempt(F f) try { f(); } catch (const std::exception& e) { std::cout << e.what() << "\n"; }
        int main(int, char** folder) {
          attempt([&] {
            const hepnn::run_2018_new::Model model(folder[1]);
            hepnn::run_2018_new::Event event;
            const float values[] = {0.5, 9};
            event["event"] = 7;
            event[event.names()[1]] = 0.25f;
            attempt([&] { model.score(event); });
            attempt([&] { event["list"] = 0.5; });
            attempt([&] { event["lsit"] = values; });
            event["list"].assign(values, 1);
            const auto scores = model.score(event);
            std::cout << scores.selected << " " << scores.fold << " " << scores["score"];
          });
        }""")
    prefix = Path(root_program("root")).parent.parent
    flags = f"-std=c++17 -Wall -Wextra -Wpedantic -Wshadow -Werror -isystem {prefix}/include -L{prefix}/lib -Wl,-rpath,{prefix}/lib"
    subprocess.run([root_program("x86_64-conda-linux-gnu-c++"), "main.cpp", *flags.split(), "-lonnxruntime"], check=True)  # fmt: skip
    *refusals, scores = subprocess.check_output(["./a.out", "out"], text=True).splitlines()
    assert refusals == [
        "hepnn: the event has no value for 'list'",
        "hepnn: expected a list for 'list'",
        "hepnn: the run doesn't read 'lsit'",
    ]
    wanted = run.predictor.predict({"event": [7], odd: [0.25], "list": ak.Array([[0.5]])})
    expected = [float(wanted[name][0]) for name in ("selected", "fold", "score")]
    assert list(map(float, scores.split())) == pytest.approx(expected, abs=1e-5)

    graph = Path("out/fold0.onnx")
    graph.write_bytes(graph.read_bytes().replace(run.predictor.digest.encode(), b"0" * 16))
    assert "different exports" in subprocess.check_output(["./a.out", "out"], text=True)


@pytest.mark.parametrize("seed", range(3))
def test_the_exported_form_of_the_default_dnn_gives_its_outputs(seed):
    torch.manual_seed(seed)
    labels, x = torch.randint(2, (4000,)), torch.randn(4000, 5) * torch.tensor([1, 1, 1e4, 1, 1])
    x[:, 1] = x[:, 0] + 0.01 * x[:, 1]  # a narrow combination
    x[:, 3] = 2 * torch.randint(15, (4000,)) + labels  # a code
    x[::7, 4] = torch.nan
    network = DNN(Layout(numbers=tuple("abcde")), 1 + 2 * seed, nodes=8, members=3).eval()
    with torch.no_grad():
        network.calibrate({"features": x})
        network.study({"features": x}, labels)
        embedding = network.body.scaling
        assert (len(embedding.narrow), embedding.codes.columns.tolist()) == (1, [3])
        for parameter in network.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
        x[:200] *= 10 ** (3 * torch.rand(200, 1))  # far into the tails
        x[200:400][torch.rand(200, 5) < 0.3] = torch.nan
        wanted = network({"features": x})
        network.prepare_export()
        torch.testing.assert_close(network({"features": x}), wanted, atol=2e-5, rtol=1e-5)
