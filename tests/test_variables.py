"""The named physics variables, against closed forms, the vector library and public values."""

from itertools import combinations, permutations

import awkward as ak
import numpy as np
import pytest
import vector
from events import REPOSITORY, jets, value
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

import hepnn
from hepnn.evaluation import ams, asimov, best_cut
from hepnn.workflow.loading import load_workflow


def branches(**particles):
    return {
        f"{n}_{c}": np.atleast_1d(getattr(p, c))
        for n, p in particles.items()
        for c in ("px", "py", "pz", "e")[: 4 if n != "met" else 2]
    }


def decay(parent, mass, other, random):
    """A massless particle, and one of mass `other`."""
    size, direction = (mass**2 - other**2) / (2 * mass), random.normal(size=3)
    x, y, z = size * direction / np.linalg.norm(direction)
    first = vector.obj(px=x, py=y, pz=z, e=size).boost_p4(parent)
    return first, parent - first


def pair_event(seed, mass=200, invisible=0, excess=60, recoil=40):
    random = np.random.default_rng(seed)
    x, y, z = random.normal(0, excess, 3)
    system = vector.obj(
        px=random.normal(0, recoil),
        py=random.normal(0, recoil),
        pz=random.normal(0, 300),
        mass=1000,
    )
    parents = [
        vector.obj(px=s * x, py=s * y, pz=s * z, mass=mass).boost_p4(system) for s in (1, -1)
    ]
    (a, n1), (b, n2) = (decay(parent, mass, invisible, random) for parent in parents)
    return a, b, n1 + n2


seeds = st.integers(0, 10**6)


@given(seeds)
def test_the_neutrino_makes_the_w_mass(seed):
    random = np.random.default_rng(seed)
    w = vector.obj(
        px=random.normal(0, 50), py=random.normal(0, 50), pz=random.normal(0, 200), mass=80.369
    )
    lepton, true = decay(w, 80.369, 0, random)
    events = branches(l=lepton, met=true)
    assert value("(l + neutrino(l, met)).mass", events) == pytest.approx([80.369])
    assert abs(value("neutrino_pz(l, met)", events)[0]) <= abs(true.pz) + 1e-3


def test_without_a_solution_the_neutrino_has_the_real_part():
    events = branches(l=vector.obj(px=100, py=0, pz=50, mass=0), met=vector.obj(px=-100, py=0))
    assert value("neutrino_pz(l, met, 80)", events) == pytest.approx(
        [(3200 - 10_000) * 50 / 10_000]
    )


def test_axial_and_relative_missing_energy():
    events = {
        "met_pt": np.full(3, 50.0),
        "met_phi": np.full(3, 3.0),
        "Jet_pt": ak.Array([[30.0, 30], [30], []]),
    }
    events |= {
        "Jet_phi": ak.Array([[0.0, -3], [1], []]),
        "l_pt": np.ones(3),
        "l_phi": np.array([2, 3 - np.pi, 2.5]),
    }
    assert value("relative_met(met, Jet, l)", events) == pytest.approx(
        [50 * np.sin(2 * np.pi - 6), 50, 50 * np.sin(0.5)]
    )
    assert value("axial_met(met, l)", events) == pytest.approx(
        [-50 * np.cos(1), 50, -50 * np.cos(0.5)]
    )


@pytest.mark.parametrize("seed", range(4))
def test_mt2_is_the_minimum_that_defines_it(seed):
    pytest.importorskip("mt2")
    a, b, met = pair_event(seed, invisible=100)

    def larger(q):
        parts = ((a, q), (b, np.array([met.px, met.py]) - q))
        return max(
            np.sqrt(1e4 + 2 * (p.pt * np.sqrt(1e4 + k @ k) - p.px * k[0] - p.py * k[1]))
            for p, k in parts
        )

    starts = np.random.default_rng(0).normal(0, 100, (8, 2))
    least = min(minimize(larger, start, method="Nelder-Mead", tol=1e-9).fun for start in starts)
    (found,) = value("mt2(a, b, met, 100)", branches(a=a, b=b, met=met))
    assert found == pytest.approx(least, abs=0.02)
    assert 100 < found < 200


@given(seeds)
def test_the_razor_variables_follow_their_boosts(seed):
    a, b, met = pair_event(seed)
    events = branches(a=a, b=b, met=met)

    def found(name):
        return value(f"{name.replace('.', '(a, b, met).')}", events)[0]

    a, b = (p.boostZ(beta=-(a + b).pz / (a + b).e) for p in (a, b))
    assert found("razor.m_r") == pytest.approx(a.e + b.e)
    transverse = [2 * p.pt * met.pt / 2 * (1 - np.cos(p.deltaphi(met))) for p in (a, b)]
    assert found("razor.r") == pytest.approx(np.sqrt(np.mean(transverse)) / (a.e + b.e))
    # √s is defined by being twice the visible energy in the frame that it implies.
    frame = vector.obj(
        px=(a + b + met).px, py=(a + b + met).py, pz=0, mass=found("super_razor.sqrt_s_r")
    )
    a, b = (p.boostCM_of_p4(frame) for p in (a, b))
    assert 2 * (a.e + b.e) == pytest.approx(frame.mass)
    assert found("super_razor.delta_phi_r") == pytest.approx(abs((a + b).deltaphi(frame)), abs=1e-6)
    beta = (a - b).to_3D() / (a.e + b.e)
    first, second = a.boost_beta3(-beta), b.boost_beta3(beta)
    assert [found("super_razor.m_delta_r")] * 2 == pytest.approx([2 * first.e, 2 * second.e])
    assert found("super_razor.beta_r1") == pytest.approx(beta.mag)
    assert found("super_razor.cos_theta_r1") == pytest.approx(
        abs(np.cos(first.deltaangle(beta))), abs=1e-6
    )


def test_at_threshold_the_razor_finds_the_mass_splitting():
    a, b, met = pair_event(1, invisible=100, excess=0, recoil=0)
    assert value("super_razor(a, b, met).m_delta_r", branches(a=a, b=b, met=met))[0] <= 150
    frame = (a + b + met).to_beta3()
    a, b = (p.boost_beta3(-frame) for p in (a, b))
    b = vector.obj(pt=a.pt, phi=b.phi, pz=-a.pz, mass=0)
    assert value("razor(a, b, met).m_r", branches(a=a, b=b, met=met)) == pytest.approx(
        [(200**2 - 100**2) / 200]
    )


def test_the_cascade_masses_against_a_loop():
    events = jets(60, mean=5) | {
        name: np.random.default_rng(1).normal(0, 40, 60) + k
        for k, name in enumerate(["l_px", "l_py", "l_pz", "met_px", "met_py"])
    }
    names = ["m_jj", "m_jjj", "m_lv", "m_jlv", "m_bb", "m_wbb", "m_wwbb"]
    define = {name: f"cascade_masses(l, met, jets, jets.btag).{name}" for name in names}
    particles = {
        "jets": {"from": "Jet", "attributes": ["btag"], "sort": "pt"},
        "w": "l + neutrino(l, met)",
    }
    for event in hepnn.read(events, particles=particles, define=define):
        listed = sorted(event.jets[:8], key=lambda jet: -jet.btag)
        if len(listed) < 4:
            assert np.isnan(event.m_wbb)
            continue
        w, *listed = (
            vector.obj(pt=p.pt, eta=p.eta, phi=p.phi, mass=p.mass) for p in (event.w, *listed)
        )
        jj = min(
            (a + b for a, b in combinations(listed[2:], 2)), key=lambda p: abs(p.mass - 80.369)
        )
        tops = min(
            (((jj + a).mass, (w + b).mass) for a, b in permutations(listed[:2])),
            key=lambda m: np.square(np.subtract(m, 172.57)).sum(),
        )
        bb = listed[0] + listed[1]
        wanted = [jj.mass, tops[0], w.mass, tops[1], bb.mass, (jj + bb).mass, (w + jj + bb).mass]
        assert [event[name] for name in names] == pytest.approx(wanted)


def test_the_higgs_candidate_follows_the_published_column(data):
    """With exactly two tags the assignment is the same, unless a fifth jet had one too."""
    workflow = load_workflow(REPOSITORY / "workflows/higgs.yaml")
    particles = {name: entry.model_dump() for name, entry in workflow.particles.items()}
    define = {"ratio": "cascade_masses(lepton, met, jets, jets.btag).m_bb / m_bb"}
    events = hepnn.read(
        data / "higgs/higgs_a.root",
        tree="sig_tree",
        particles=particles,
        define=define,
        select="count(jets.btag > 0.4) == 2",
    )
    assert (np.abs(events.ratio.to_numpy() / np.median(events.ratio) - 1) < 0.1).mean() > 0.85


def test_the_ams_is_the_challenges():
    assert ams(692, 411_000) == pytest.approx(
        np.sqrt(2 * (411_702 * np.log(1 + 692 / 411_010) - 692))
    )
    assert ams(100, 990) == asimov(100, 1000)


def test_a_cut_on_noise_gains_nothing():
    random, gains = np.random.default_rng(0), []
    for _ in range(150):
        signal = np.arange(600) < 100
        cut = best_cut(signal, random.random(600), np.where(signal, 1, 10), merit=ams)
        gains.append(cut.significance.value / ams(100, 5000))
    assert np.mean(gains) < 1
