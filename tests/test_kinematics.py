"""`hepnn.features` on vector's arrays, and the written-out formulas against vector's."""

import doctest
import subprocess
import sys

import awkward as ak
import numpy as np
import pytest
import vector
from events import value
from hypothesis import given
from hypothesis import strategies as st

import hepnn
from hepnn import features, plots
from hepnn.features.particles import QUANTITIES, Particles

seeds = st.integers(0, 10**6)


def polar(seed, size=6):
    """Values that float32 holds exactly."""
    random = np.random.default_rng(seed)
    limits = {"pt": (1, 500), "eta": (-4, 4), "phi": (-np.pi, np.pi), "mass": (10, 200)}
    return {n: np.float64(np.float32(random.uniform(*ends, size))) for n, ends in limits.items()}


def four(p):
    return p.px, p.py, p.pz, p.e


def close(found, expected):
    np.testing.assert_allclose(ak.ravel([found]), ak.ravel([expected]), rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("temporal", ["mass", "e"])
@pytest.mark.parametrize("longitudinal", ["pz", "eta", "rapidity", "theta", "costheta"])
@pytest.mark.parametrize("transverse", [("pt", "phi"), ("px", "py")])
def test_every_quantity_from_any_components(transverse, longitudinal, temporal):
    theirs = vector.array(polar(0, 5000))
    ours = Particles.of({n: getattr(theirs, n) for n in (*transverse, longitudinal, temporal)})
    for name in QUANTITIES:
        np.testing.assert_allclose(ours[name], getattr(theirs, name), 1e-6, 1e-9, err_msg=name)


@given(seeds)
def test_plain_arrays_agree_with_vector(seed):
    a, b = vector.array(polar(seed)), vector.array(polar(seed + 1))
    close(features.cartesian(**polar(seed)), four(a))
    close(features.invariant_mass(four(a), four(b)), (a + b).mass)
    close(features.delta_phi(a.phi, b.phi), a.deltaphi(b))
    close(features.delta_r(a.eta, a.phi, b.eta, b.phi), a.deltaR(b))
    flat = [p.to_2D().to_4D(z=0, mass=0) for p in (a, b)]
    close(features.transverse_mass(a.pt, a.phi, b.pt, b.phi), (flat[0] + flat[1]).mass)
    close(features.boost_to_rest_frame(four(a), four(b)), four(a.boostCM_of_p4(b)))


FORMS = {
    "numpy": vector.array,
    "awkward": vector.zip,
    "jagged": lambda parts: ak.unflatten(vector.zip(parts), [2, 0, 4]),
    "object": lambda parts: vector.array(parts)[0],
    "record": lambda parts: vector.zip(parts)[0],
}


@pytest.mark.parametrize("form", FORMS)
def test_vectors_of_float32_give_what_plain_arrays_do(form):
    size = 1 if form in ("object", "record") else 6
    p, q = (vector.array(polar(seed, size)) for seed in (1, 2))
    a, b = (FORMS[form]({n: np.float32(c) for n, c in polar(s, size).items()}) for s in (1, 2))
    close(features.invariant_mass(a), p.mass)
    close(features.invariant_mass(a, b), (p + q).mass)
    close(features.delta_phi(a, b), p.deltaphi(q))
    close(features.delta_r(a, b), p.deltaR(q))
    close(features.transverse_mass(a, b), features.transverse_mass(p.pt, p.phi, q.pt, q.phi))
    close(four(features.cartesian(a)), four(p))
    close(four(features.boost_to_rest_frame(a, b)), four(p.boostCM_of_p4(q)))


def test_what_read_returns_broadcasts_and_keeps_missing_values():
    branches = {
        "Jet_pt": ak.Array([[50.0, 30], [], [70]]),
        "Jet_eta": ak.Array([[1.0, -1], [], [0]]),
        "Jet_phi": ak.Array([[0.0, 2], [], [1]]),
        "met_pt": [10.0, 20, np.nan],
        "met_phi": [3.0, 0, np.nan],
    }
    particles = {"jets": {"from": "Jet"}, "met": {"from": "met"}, "z": "jets[0] + jets[1]"}
    events = hepnn.read(branches, particles=particles)
    jets, met, z = events.jets, events.met, events.z
    for found, expression in [
        (features.delta_r(jets, z), "delta_r(jets, z)"),
        (features.delta_phi(jets, met), "delta_phi(jets, met)"),
        (features.transverse_mass(jets, met), "mt(jets, met)"),
        (features.invariant_mass(z), "z.mass"),
        (features.invariant_mass(jets, z), "(jets + z).mass"),
        (features.boost_to_rest_frame(jets, z).px, "boost(jets, z).px"),
        (features.boost_to_rest_frame(jets, z).pt, "boost(jets, z).pt"),
        (features.boost_to_rest_frame(jets[:, :1], z).eta, "boost(jets[:1], z).eta"),
        (features.cartesian(jets).e, "jets.e"),
    ]:
        expected = hepnn.read(branches, particles=particles, define={"x": expression}).x
        assert ak.almost_equal(ak.nan_to_num(found, nan=-9), ak.nan_to_num(expected, nan=-9))
    assert features.delta_r(ak.firsts(jets), ak.firsts(jets)).tolist() == [0, None, 0]


def test_single_numbers_stay_single():
    assert features.boost_to_rest_frame((0, 0, 8, 8), (0, 0, 3, 5)) == (0, 0, 4, 4)
    assert np.shape(features.boost_to_rest_frame((0, 0, 8, 8), (0, 0, 0, 0))) == (4,)


def test_a_massless_particle_has_no_rest_frame_however_it_rounds():
    photons = features.cartesian(**polar(0, 1000) | {"mass": 0})
    assert np.isnan(features.boost_to_rest_frame((1, 2, 3, 9), photons)).all()
    single = features.boost_to_rest_frame(*[vector.obj(px=3, py=0, pz=4, e=5)] * 2)
    assert np.isnan(four(single)).all()


@pytest.mark.parametrize("name", ["costheta", "et", "beta"])
def test_vector_makes_no_number_of_a_missing_or_empty_particle(name):
    events = {f"p_{c}": [np.nan, 0.0] for c in ("px", "py", "pz", "e")}
    assert value(f"p.{name}", events) == [None, None]


def test_near_the_beam_the_written_out_formulas_keep_their_digits():
    stored = {"pt": 1e-5, "phi": 0, "pz": 1e3, "mass": 1e-6}
    p = Particles.of({name: np.array([x]) for name, x in stored.items()})
    mt = np.hypot(1e-5, 1e-6)
    found = [p[name][0] for name in ("theta", "mt", "rapidity", "gamma")]
    np.testing.assert_allclose(found, [1e-8, mt, np.log(2e3 / mt), 1e9], rtol=1e-12)


def test_plain_kinematics_do_not_wait_for_vector():
    code = (
        "import sys; from hepnn import features as f; import hepnn.expressions.functions;"
        "f.invariant_mass(f.cartesian(1, 2, 3)); f.delta_r(1, 2, 3, 4);"
        "assert 'vector' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


PUBLIC = [getattr(package, name) for package in (features, plots) for name in package.__all__]


@pytest.mark.parametrize("function", PUBLIC, ids=lambda function: function.__name__)
def test_the_docstrings_examples_run(function):
    names = vars(sys.modules[function.__module__])
    (example,) = doctest.DocTestFinder().find(function, globs=names)
    result = doctest.DocTestRunner().run(example)
    assert result.attempted
    assert not result.failed
