import numpy as np
import pytest
from events import value

import hepnn
from hepnn.events.collections import find_collection, list_collections

RANDOM = np.random.default_rng(1)
PT, ETA, PHI = RANDOM.exponential(5, 200) + 1, RANDOM.normal(size=200), RANDOM.uniform(-3, 3, 200)
E = np.hypot(PT * np.cosh(ETA), 5.279)
B = {"B_pt": PT, "B_eta": ETA, "B_phi": PHI, "B_e": E}
THETA = 2 * np.arctan(np.exp(-ETA))


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (B | {"B_e": E * 1000}, "'B_e' is about 1000 times"),
        (B | {"B_e": E / 1000}, "'B_e' is far below"),
        (B | {"B_e": E * 0}, "'B_e' is far below"),
        (B | {"B_phi": np.degrees(PHI)}, "'B_phi' is too large for radians"),
        ({"B_pt": PT, "B_phi": PHI, "B_theta": np.degrees(THETA)}, "'B_theta' is too large"),
    ],
)
def test_impossible_four_vectors_are_refused(events, message):
    with pytest.raises(hepnn.HepnnError, match=message):
        value("(B + B).mass", events)


def test_components_that_are_spelled_out_are_checked_and_can_be_converted():
    events, entry = B | {"B_e": E * 1000}, {"pt": "B_pt", "eta": "B_eta", "phi": "B_phi"}
    with pytest.raises(hepnn.HepnnError, match="1000 times"):
        value("b.mass", events, particles={"b": entry | {"e": "B_e"}})
    for fixed in (entry | {"e": "B_e / 1000"}, {"from": "B", "mass": "5.279"}):
        assert value("b.mass", events, particles={"b": fixed}) == pytest.approx([5.279] * 200)


@pytest.mark.parametrize("sentinel", [-999, 999, -10, 0])
@pytest.mark.parametrize("unset", [list(B), ["B_e"], ["B_phi"]])
def test_sentinels_are_not_refused(sentinel, unset):
    events = B | {name: np.where(np.arange(200) < 40, B[name], sentinel) for name in unset}
    assert value("(B + B).mass", events)[:40] == pytest.approx([2 * 5.279] * 40)


def test_a_resonance_at_rest_is_not_refused():
    events = B | {"B_pt": PT / 200, "B_e": RANDOM.normal(91, 0.1, 200)}
    assert value("B.mass", events) == pytest.approx([91] * 200, abs=1)


def test_nosys_marks_the_nominal_branch():
    events = {"B_pt_NOSYS": PT, "B_eta": ETA, "B_phi_NOSYS": PHI, "B_e_NOSYS": E, "B_e_UP": 2 * E}
    assert value("B.mass", events) == pytest.approx([5.279] * 200)
    assert list(list_collections(events)) == ["B"]
    old = find_collection("B", ["B_pt", "B_eta", "B_phi", "B_e_NOSYS"], format1=True)
    assert "e" not in old.components
