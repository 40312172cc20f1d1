"""`assign`: against enumeration, against the ntuples' own content, and under reordering."""

from itertools import product

import awkward as ak
import numpy as np
import pytest
import torch
import vector
from decays import PARENTS, TRUTHS, assigning, two_parents
from events import ntuple, value, write
from hypothesis import given, settings
from hypothesis import strategies as st

import hepnn
from hepnn.core.errors import HepnnError
from hepnn.core.inputs import particle_lists
from hepnn.core.layout import Group, Layout
from hepnn.core.parents import Assignment, Parent
from hepnn.models.assigner import Assigner
from hepnn.models.candidates import best_disjoint
from hepnn.tasks.assign.chi_square import ChiSquare

FOUND = ["h1_q_0", "h1_q_1", "h2_q_0", "h2_q_1"]


def assignment_of(shapes, kinds):
    parents = (
        Parent(
            f"p{k}",
            tuple(tuple(f"p{k}_{r}_{i}" for i in range(n)) for r, n in enumerate(shape)),
            kind,
        )
        for k, (shape, kind) in enumerate(zip(shapes, kinds, strict=True))
    )
    return Assignment("jets", tuple(parents))


def as_sets(assignment, daughters):
    """Each parent as its kind and the set of each role."""
    parents = []
    for parent, own in zip(assignment.parents, assignment.columns, strict=True):
        roles = np.split(np.array(daughters[own], int), np.cumsum(parent.shape)[:-1])
        parents.append((parent.kind, tuple(tuple(sorted(role.tolist())) for role in roles)))
    return parents


@pytest.mark.parametrize(
    ("shapes", "kinds", "jets"),
    [
        ([(1, 2), (1, 2)], [0, 0], 4),
        ([(1, 2), (1,)], [0, 1], 5),
        ([(2,), (1,), (2,)], [0, 1, 0], 5),
        ([(1,), (1,), (1,)], [0, 0, 0], 4),
        ([(2, 2)], [0], 5),
        ([(1, 1, 1), (2,)], [0, 1], 3),
    ],
)
def test_the_probabilities_are_those_of_an_enumeration(shapes, kinds, jets):
    torch.manual_seed(0)
    assignment = assignment_of(shapes, kinds)
    groups = (Group("met", momentum="transverse"), Group("jets", 6, is_list=True))
    network = Assigner(Layout(groups=groups, assignment=assignment), 1, nodes=8, depth=1).eval()
    some = {
        "jets": torch.rand(50, 6, 4) * torch.tensor([90, 2, 6, 9]),
        "met": torch.rand(50, 1, 4) * 50,
    }
    network.calibrate(some := some | {"features": torch.zeros(50, 0)})
    event = {name: x[:1, :jets] for name, x in some.items()}
    distinct = {}
    for daughters in product(range(-1, jets), repeat=len(assignment.daughters)):
        if len(used := [k for k in daughters if k >= 0]) == len(set(used)):
            distinct[tuple(sorted(as_sets(assignment, daughters)))] = daughters
    truths = torch.tensor(list(distinct.values()))
    with torch.no_grad():
        copies = {name: x.expand(len(truths), *x.shape[1:]) for name, x in event.items()}
        chances, outputs = network.log_likelihood(copies, truths).exp(), network(event)[0].tolist()
    assert chances.sum().item() == pytest.approx(1, abs=1e-4)
    for k, parent in enumerate(as_sets(assignment, outputs)):
        found = all(min(role) >= 0 for role in parent[1])
        wanted = (
            sum(p.item() for own, p in zip(distinct, chances, strict=True) if parent in own) * found
        )
        assert outputs[assignment.output(k, "probability")] == pytest.approx(wanted, abs=1e-5)
    used = [k for k in outputs[: truths.shape[1]] if k >= 0]
    assert len(used) == len(set(used)) > 0


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, events = tmp_path_factory.mktemp("assign"), two_parents(6000)
    events["w"] = np.where(np.arange(6000) % 10, 1.0 + np.arange(6000) % 3, -0.5)
    events["keep"] = np.arange(6000) % 50 > 0
    workflow = assigning({"files": write(folder / "s.root", events), "weight": "w"}, 150)
    workflow |= {"select": "keep", "variations": {"up": {"replace": {"Jet_pt": "1.2 * Jet_pt"}}}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HEPNN_CACHE", str(folder / "cache"))
        run = hepnn.train(workflow, folder / "run")
    return run, events, ntuple(folder / "run/ntuples/s/s.root")


def judged(events, written):
    """[events, parents]: which found ones are right, and which true ones are whole."""
    pt = ak.fill_none(ak.pad_none(events["Jet_pt"], 7), 0).to_numpy()
    truth = np.sort(np.stack([events[name] for name in TRUTHS], 1).reshape(-1, 2, 2), 2)
    found = np.sort(np.stack([np.asarray(written[name]) for name in FOUND], 1).reshape(-1, 2, 2), 2)
    whole = (pt[np.arange(len(pt))[:, None, None], truth] > 15).all(2) & events["keep"][:, None]
    return ((found[:, :, None] == truth[:, None]).all(3) & whole[:, None]).any(2), whole


def test_the_metrics_are_what_the_ntuple_and_the_truth_give(trained):
    run, events, written = trained
    (right, whole), weight, test = judged(events, written), events["w"], run.metrics["test"]
    assert test["parent_efficiency"] == pytest.approx(
        weight @ right.sum(1) / (weight @ whole.sum(1))
    )
    assert test["event_efficiency"] == pytest.approx(
        weight @ right.all(1) / (weight @ whole.all(1))
    )
    assert (
        test["parent_efficiency"]
        > run.metrics["assignment"]["chi_square"]["parent_efficiency"]
        > 0.6
    )
    for name in ("efficiency", "purity", "mass_h1"):
        assert (run.path / f"plots/{name}.png").exists()


def test_the_probabilities_are_calibrated(trained):
    _, events, written = trained
    right = judged(events, written)[0][events["keep"]].ravel()
    stated = (
        np.stack([written.h1_probability, written.h2_probability], 1)
        .to_numpy()[events["keep"]]
        .ravel()
    )
    bins = np.digitize(stated, [0.25, 0.5, 0.75])
    assert np.abs(np.bincount(bins, right - stated) / np.bincount(bins)).max() < 0.04


@pytest.mark.parametrize(("suffix", "scale"), [("", 1), ("__up", 1.2)])
def test_the_indices_count_in_the_file_and_sum_to_the_parent(trained, suffix, scale):
    _, events, written = trained
    components = {name: events[f"Jet_{name}"] for name in ("pt", "eta", "phi")}
    jets = vector.zip(components | {"pt": scale * components["pt"], "mass": 0 * components["pt"]})
    found = np.stack([written[name + suffix].to_numpy() for name in FOUND], 1)
    assert found.dtype == np.int32
    assert (found[~events["keep"]] == -1).all()
    assert all(len(set(row[row >= 0])) == (row >= 0).sum() for row in found)
    count = ak.sum(jets.pt > 15, axis=1).to_numpy() * events["keep"]
    assert ((found >= 0).sum(1) == np.minimum(count // 2 * 2, 4)).all()
    assert np.isnan(written[f"h2_mass{suffix}"].to_numpy()[count < 4]).all()
    both = np.flatnonzero(count >= 4)
    assert (written[f"h1_pt{suffix}"][both] >= written[f"h2_pt{suffix}"][both]).to_numpy().all()
    summed = jets[both, found[both, 2]] + jets[both, found[both, 3]]
    for name in ("pt", "eta", "phi", "mass"):
        np.testing.assert_allclose(
            written[f"h2_{name}{suffix}"][both], getattr(summed, name), 2e-3, 2e-2
        )


def test_predict_gives_the_same_for_jets_in_another_order(trained):
    run, events, written = trained
    again = run.predictor.predict({k: x[:, ::-1] if "Jet" in k else x for k, x in events.items()})
    last = ak.num(events["Jet_pt"]).to_numpy() - 1
    for name in FOUND:
        assert (np.where(again[name] < 0, -1, last - again[name]) == written[name].to_numpy()).all()
    np.testing.assert_allclose(again["h1_probability"], written.h1_probability, atol=1e-5)


@pytest.mark.usefixtures("no_report")
def test_swapped_truths_other_spellings_and_streaming_train_the_same_network():
    events = two_parents()
    swapped = {"h1": {"q": ["b1", "b0"]}, "h2": {"q": ["Jet[a1]", "Jet[a0]"]}}
    first = hepnn.train(assigning(write("s.root", events)), "first")
    second = hepnn.train(assigning("s.root"), "second", overrides={"assign.parents": swapped})
    for name in ("h1_probability", "h2_q_0"):
        np.testing.assert_allclose(first.scores("s")[name], second.scores("s")[name], atol=1e-4)
    streamed = hepnn.train(assigning("s.root", memory=1e-4), "streamed")
    events["keep"] = np.ones(600, bool)
    right, whole = judged(events, streamed.scores("s"))
    assert streamed.metrics["events_in_memory"] < 600
    assert streamed.metrics["test"]["parent_efficiency"] == pytest.approx(right.sum() / whole.sum())


@pytest.mark.usefixtures("no_report")
def test_a_daughter_past_max_counts_as_missed_and_a_shared_one_as_absent():
    events = two_parents()
    events["b0"] = np.where(np.arange(600) % 2, events["a0"], events["b0"])
    run = hepnn.train(assigning(write("s.root", events)), "run", overrides=["particles.jets.max=4"])
    shared = (events["a0"] == events["b0"]) & (events["a0"] >= 0)
    events |= {name: np.where(shared, -1, events[name]) for name in ("a0", "b0")}
    right, whole = judged(events | {"keep": np.ones(600, bool)}, run.scores("s"))
    assert run.metrics["test"]["parent_efficiency"] == pytest.approx(right.sum() / whole.sum())
    assert any("two daughters have one particle" in text for text in run.metrics["warnings"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"assign.parents.h1.q": ["a0 + 9", "a1"]}, "Indices count from 0"),
        ({"assign.parents.h1.q": ["a0 / 2", "a1"]}, "Indices count from 0"),
        ({"assign.parents.h1.q": ["Jet_pt", "a1"]}, "one index, or one particle"),
        ({"assign.parents.h1.q": ["a0", "b0"]}, "truth of two daughters"),
        ({"assign.parents.h1": {"q": "a0"}}, "the same daughters"),
        ({"assign.parents.h3": list("cdefg")}, "one to four daughters"),
        ({"assign.parents.h3": ["-1"]}, "no training event has all"),
        ({"assign.interchangeable": ["h1", "H2"]}, "'H2' is no parent"),
        ({"assign.from": "Jet"}, "among the inputs"),
        ({"particles.jets.from": "Jet[Jet.pt > 20]"}, "need a collection"),
        ({"particles.jets.max": 60}, "too many"),
        ({"model": {"type": "dnn"}}, "only an 'assigner'"),
        ({"model.ensemble": 2}, "takes no 'model.ensemble'"),
        ({"task": "classify"}, "a task of its own"),
        ({"train.uncertainty": True}, "only a regression"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(HepnnError, match=message):
        hepnn.train(assigning(write("s.root", two_parents(200))), "run", overrides=changes)


def test_the_chi_square_finds_exact_masses_and_follows_the_tags():
    random = np.random.default_rng(0)
    pt, phi = random.uniform(30, 60, 400), random.uniform(-3, 0, 400)
    jets = np.zeros((400, 4, 5), np.float32)  # back to back, with a mass of 2 √(pT pT′) = 100
    jets[..., 0] = np.stack([pt, 2500 / pt, *random.uniform(200, 300, (2, 400))], 1)
    jets[..., 2] = np.stack([phi, phi + np.pi, phi + 1.5, phi + 2.6], 1)
    jets[:, 1, 4] = 1
    lists, truth = (
        particle_lists(jets.reshape(-1, 5), np.arange(401) * 4),
        np.tile([1, 0], (400, 1)),
    )
    found, _, mass = ChiSquare(assignment_of([(1, 1)], [0]), lists, truth, np.ones(400))(lists)
    assert (found == truth).all()
    np.testing.assert_allclose(mass, 100, 1e-5)


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.floats(0.2, 3))
def test_match_takes_the_nearest_pairs_first(seed, radius):
    random, events = np.random.default_rng(seed), {}
    for name in ("Parton", "Jet"):
        counts = random.integers(0, 6, 12)
        for key in ("pt", "eta", "phi"):
            events[f"{name}_{key}"] = ak.unflatten(random.uniform(1, 3, counts.sum()), counts)
    for row, found in enumerate(value(f"match(Parton, Jet, {radius}).pt", events)):
        a, b = (
            np.array([events[f"{n}_eta"][row], events[f"{n}_phi"][row]]).T
            for n in ("Parton", "Jet")
        )
        wanted, used = [None] * len(a), set()
        for distance, i, j in sorted(
            (np.hypot(*(a[i] - b[j])), i, j) for i in range(len(a)) for j in range(len(b))
        ):
            if distance < radius and wanted[i] is None and j not in used:
                wanted[i], used = events["Jet_pt"][row][j], used | {j}
        assert found == wanted


@pytest.mark.parametrize(
    ("file", "particles", "where"),
    [
        ("nanoaod_ttbar.root", "GenPart", "status == 23 and (abs(pdg_id) < 6 or pdg_id == 21)"),
        ("delphes.root", "Particle", "abs(pdg_id) == 5 and abs(mother.pdg_id) == 6"),
    ],
)
def test_match_finds_the_partons_jets_in_real_files(data, file, particles, where):
    events = hepnn.read(
        data / "formats" / file,
        particles={"partons": {"from": particles, "where": f"{where} and pt > 30"}},
        define={"response": "match(partons, Jet, 0.4).pt / partons.pt"},
        fields=["response"],
    )
    response = ak.flatten(events.response).to_numpy()
    assert np.isfinite(response).mean() > 0.5
    assert 0.7 < np.nanmedian(response) < 1.2


@pytest.mark.usefixtures("no_report")
def test_fine_tuning_starts_from_the_same_parents(trained):
    workflow = assigning(write("s.root", two_parents(seed=5)), model={})
    start = {"train.start_from": str(trained[0].path)}
    assert hepnn.train(workflow, "run", overrides=start).metrics["test"]["parent_efficiency"] > 0.7
    with pytest.raises(HepnnError, match="the same parents"):
        hepnn.train(
            workflow, "other", overrides=start | {"assign": {"from": "jets", "parents": PARENTS}}
        )


def test_with_too_few_particles_an_unlikely_parent_leaves_them_to_a_likely_one():
    unlikely, likely = torch.full((6, 1, 1), 0.001).double(), torch.full((1, 1, 1), 0.6).double()
    found = best_disjoint([unlikely, unlikely, likely], [(2,), (2,), (4,)], 4, torch.tensor([4]), 4)
    assert found.tolist() == [[-1, -1, -1, -1, 0, 1, 2, 3]]


def test_an_index_into_a_joined_list_is_refused():
    workflow = assigning(write("joined.root", two_parents(50)))
    workflow["particles"]["jets"] = {"from": ["Jet", "Jet"]}
    with pytest.raises(HepnnError, match="Give the particle itself"):
        hepnn.check(workflow)
