import math
import time

import awkward as ak
import numpy as np
import pytest
import vector
from events import jets, root_macro, value
from hypothesis import given
from hypothesis import strategies as st

import hepnn
from hepnn.core import pieces
from hepnn.core.chunk import Chunk
from hepnn.core.columns import Lists, Numbers
from hepnn.events.scopes import EventScope, RowScope
from hepnn.expressions.parsing import MAX_DEPTH, MAX_LENGTH, parse
from hepnn.workflow.schema import Selection

EVENTS = {
    "x": np.array([3.0, np.nan, -2.0]),
    "n": np.array([2, 0, 1], np.uint32),
    "a-b": np.array([1.0, 2.0, 3.0]),
    "lambda": np.array([4, 5, 6]),
    "kind": np.array(["GG", "GT", "TT"]),
    "J_pt": ak.Array([[30.0, 40.0], [], [50.0]]),
    "J_eta": ak.Array([[0.0, 0.0], [], [1.0]]),
    "J_phi": ak.Array([[3.0, -3.0], [], [0.0]]),
    "J_tag": ak.Array([[0.9, np.nan], [], [0.1]]),
    "link": ak.Array([[1, -1], [], [0]]),
}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("x^2 + n^2", [13, None, 5]),
        ("-x^2", [-9, None, -4]),
        ("x^0", [1, None, 1]),
        ("n - 1", [1, -1, 0]),
        ("n / 2", [1, 0, 0.5]),
        ("4 % n", [0, None, 0]),
        ("!n == 1", [False, True, False]),
        ("not n == 1", [True, True, False]),
        ("x > 0 || n == 0", [True, True, False]),
        ("x > 0 && n == 0", [False, None, False]),
        ("x > 0 && n == 1", [False, False, False]),
        ("(x > 0) | (n == 0)", [True, True, False]),
        ("!(x > 0)", [False, None, True]),
        ("-3 < x < 1", [False, None, True]),
        ("(n & 2) == 2", [True, False, False]),
        ("n in [0, 2]", [True, True, False]),
        ("kind == 'GT'", [False, True, False]),
        ("TMath::Abs(x) + fabs(x) + std::abs(x)", [9, None, 6]),
        ("`a-b` + lambda", [5, 7, 9]),
        ("J_pt[0]", [30, None, 50]),
        ("J_pt[-1]", [40, None, 50]),
        ("J[1].Pt()", [40, None, None]),
        ("J_pt[1:]", [[40], [], []]),
        ("J[J.tag > 0.5].pt", [[30], [], []]),
        ("J_pt[link]", [[40, None], [], [50]]),
        ("J_pt * x", [[90, 120], [], [-100]]),
        ("Sum$(J_pt)", [70, 0, 50]),
        ("Sum$(J_pt > 35)", [1, 0, 1]),
        ("Max$(J_pt)", [40, 0, 50]),
        ("max(J_pt)", [40, None, 50]),
        ("min(x, 1)", [1, None, -2]),
        ("sum(J.tag)", [None, 0, 0.1]),
        ("count(J)", [2, 0, 1]),
        ("count(J.pt > 35)", [1, 0, 1]),
        ("count(J[1])", [1, 0, 0]),
        ("J_pt.size()", [2, 0, 1]),
        ("any(J.tag > 0.5)", [True, False, False]),
        ("any(J.tag < 0.5)", [None, False, True]),
        ("all(J.tag > 0.5)", [None, True, False]),
        ("default(J_pt[1], -1)", [40, -1, -1]),
        ("where(x > 0, 1, n)", [1, None, 1]),
        ("where(n > 1, J[1], J[0]).pt", [40, None, 50]),
        ("sort(J).pt", [[40, 30], [], [50]]),
        ("closest(J, pt=38).pt", [40, None, 50]),
        ("closest(J, J[1]).pt", [40, None, None]),
        ("count(pairs(J))", [1, 0, 0]),
        ("count(pairs(J, J))", [4, 0, 1]),
        ("sum([n, 1])", [3, 1, 2]),
    ],
)
def test_meaning(expression, expected):
    assert value(expression, EVENTS) == expected


FLAGS = {
    "veto": np.array([0, 1], "i4"),
    "id": np.array([6, 2], "u1"),
    "J_pt": ak.Array([[50.0, 40, 30], [60.0, 20, 10]]),
    "J_phi": ak.Array([[0.0, 1, 2]] * 2),
    "J_bad": ak.Array([[1, 0, 2], [1, 1, 0]]),
    "J_id": ak.Array([[2, 6, 0], [2, 2, 0]]),
    "J_nextIdx": ak.Array([[1, 1, 0], [0, 0, 1]]),
    "u": np.array([2**63 + 1, 7], "u8"),
    "l": np.array([2**62 + 1, 3], "i8"),
}


def flagged(text, events=FLAGS):
    define = {"tight": "J_id & 2", "result": text}
    return hepnn.read(events, define=define, fields=["result"]).result.tolist()


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("not veto", [True, False]),
        ("sum(J_pt[(J_pt > 5) & ~J_bad])", [40, 10]),
        ("sum(J_pt[~J_bad & ~(J_pt < 5)])", [40, 10]),
        ("sum(J_pt[(J_pt > 5) & (J_id & 2)])", [90, 80]),
        ("sum(J_pt[(J_pt > 5) & ~tight])", [30, 10]),
        ("count(J[(J_id & 2) != 0])", [2, 2]),
        ("id & ~4", [2, 2]),
        ("~id & 4", [0, 4]),
        ("id & (~4 & ~1)", [2, 2]),
        ("id & ~(2 * veto)", [6, 0]),
        ("(veto > 0) | ((id > 2) << 1)", [2, 1]),
        ("J_pt[J_nextIdx]", [[40, 40, 50], [60, 60, 20]]),
        ("J_pt[int(J_bad)]", [[40, 50, 30], [20, 20, 60]]),
        ("u - 1 > 5", [True, True]),
        ("u - 1", [2**63, 6]),
        ("u % 10", [9, 7]),
        ("default(u % veto, -1)", [-1, 0]),
        ("u >> 62", [2, 0]),
        ("u & ~(1 << 63)", [1, 7]),
        ("l + l", [2**63 + 2, 6]),
        ("l * 3 % 10", [5, 9]),
    ],
)
def test_flags_and_large_integers(expression, expected):
    assert flagged(expression) == expected


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("~veto", "'not veto' or 'veto == 0'"),
        ("J_pt > 5 and ~J_bad", "not J_bad"),
        ("(J_pt > 5) | ~J_bad", "not J_bad"),
        ("~veto & ~id", "not veto"),
        ("J_pt[~J_bad]", "not J_bad"),
        ("J[J_id & 2]", r"\(flags & 2\) != 0"),
        ("J[tight]", "flag != 0"),
        ("J[J.id]", "flag != 0"),
        ("J_pt.at(1 - J_bad)", "flag != 0"),
        ("tight & ~J_bad", "write 'and'"),
        ("(id & 2) & (id & 4)", "write 'and'"),
        ("count(J_id + 1)", "x != 0"),
        ("(id > 2) ^ (veto > 0)", "power"),
        ("u << 62", "64 bits"),
    ],
)
def test_ambiguous_numbers_are_refused_whatever_their_values(expression, message):
    for event in (slice(0, 1), slice(1, 2)):
        with pytest.raises(hepnn.HepnnError, match=message):
            flagged(expression, {name: values[event] for name, values in FLAGS.items()})


def test_format_1_keeps_its_integers():
    columns = {"n": Numbers([2]), "l": Numbers([2**62])}
    chunk = Chunk("", 0, 1, columns, columns.__getitem__)
    scope = EventScope(chunk, Selection().in_format1())
    old = {"~n": -3, "(n > 0) & n": 0, "l + l": -(2**63), "l * 8": 2.0**65, "count([n, n])": 2}
    assert {text: scope.numbers(text).data[0] for text in old} == old


def test_more_of_roots_functions():
    events = {"x": [-2.5, 1.5, 7.0], "v": ak.Array([[-1.0, -2, 3], [], [4.0, 5]])}
    expected = {
        "int(x)": [-2, 1, 7],
        "TMath::Nint(x)": [-2, 2, 7],
        "fmod(x, 2)": [-0.5, 1.5, 1],
        "TVector2::Phi_mpi_pi(x)": [-2.5, 1.5, 7 - 2 * math.pi],
        "MaxIf$(v, v < 0)": [-1, 0, 0],
        "MinIf$(v, x > 0)": [0, 0, 4],
    }
    assert {text: value(text, events) for text in expected} == expected


def test_closed_forms():
    gap = 2 * math.pi - 6
    assert value("delta_phi(J[0], J[1])", EVENTS)[0] == pytest.approx(-gap)
    assert value("J[0].DeltaR(J[1])", EVENTS)[0] == pytest.approx(gap)
    mass = math.sqrt(2 * 30 * 40 * (1 - math.cos(gap)))
    for text in ("(J[0] + J[1]).M()", "mt(J[0], J[1])", "sum(J).mass", "2 * boost(J[0], sum(J)).p"):
        assert value(text, EVENTS)[0] == pytest.approx(mass)


@pytest.mark.parametrize(
    "name",
    [
        "px",
        "py",
        "pz",
        "e",
        "pt",
        "eta",
        "phi",
        "mass",
        "rapidity",
        "theta",
        "mt",
        "et",
        "p",
        "beta",
    ],
)
def test_sums_agree_with_vector(name):
    events = jets(200, mean=12)
    parts = {
        key: ak.values_astype(events[f"Jet_{key}"], float) for key in ("pt", "eta", "phi", "mass")
    }
    theirs = vector.zip(parts)
    ours = value(f"(Jet[0] + Jet[1]).{name}", events)
    np.testing.assert_allclose(ours, getattr(theirs[:, 0] + theirs[:, 1], name), rtol=1e-9)


def test_a_fast_forward_muon_keeps_its_mass():
    muon = {
        f"mu_{k}": np.float32([v])
        for k, v in {"pt": 500, "eta": 2.4, "phi": 1, "mass": 0.10566}.items()
    }
    assert value("(mu + 0 * mu).mass", muon)[0] == pytest.approx(0.10566, rel=1e-4)


def test_rounding_gives_no_negative_mass():
    photon = {"g_px": [3.0], "g_py": [0.0], "g_pz": [4.0], "g_e": [4.9999999]}
    assert value("g.mass", photon) == [0]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("n == 2 & x > 0", "ambiguous.*and"),
        ("x < n == 1", "ambiguous"),
        ("J + J", "pairs"),
        ("J_pt + J_pt[1:]", "different lengths"),
        ("n > 1 ? 1 : 2", "where"),
        ("n = 1", "=="),
        ("J_pT", "Did you mean 'J_pt'"),
        ("a - b", "`a-b`"),
        ("J[0].ptt", "Did you mean 'pt'"),
        ("sqr(x)", "sqrt"),
        ("sqrt(x, x)", "wrong arguments"),
        ("J[0] > 1", "component"),
        ("kind > 1", "text"),
        ("__import__('os').system('true')", "unknown function"),
        ("x.__class__", "has no"),
        ("[y for y in x]", "parse|language"),
        ("{1: 2}", "language"),
    ],
)
def test_refusals(expression, message):
    with pytest.raises(hepnn.HepnnError, match=message):
        value(expression, EVENTS)


@pytest.mark.parametrize(
    "text",
    [
        "x+" * MAX_LENGTH + "x",
        "-" * 2 * MAX_DEPTH + "x",
        "(" * 1000 + "x" + ")" * 1000,
        "x" + "+x" * 1500,
        "!" * 3000 + "x",
    ],
)
def test_limits(text):
    start = time.perf_counter()
    with pytest.raises(hepnn.HepnnError, match=r"characters|nested"):
        parse(text)
    assert time.perf_counter() - start < 5


@given(st.integers(1, 3 * MAX_DEPTH))
def test_nesting_is_accepted_exactly_up_to_the_limit(depth):
    text = "abs(" * depth + "n" + ")" * depth
    if depth < MAX_DEPTH:
        assert value(text, EVENTS) == [2, 0, 1]
    else:
        with pytest.raises(hepnn.HepnnError, match="nested"):
            parse(text)


TOKENS = [
    "x",
    "n",
    "J",
    "J_pt",
    "kind",
    ".pt",
    "0",
    "1.5",
    "'a'",
    "sum",
    "pairs",
    "where",
    "closest",
    "&&",
    "==",
    *"+-*/^!~&%<()[],:` ",
]


@given(st.lists(st.sampled_from(TOKENS), max_size=8).map("".join))
def test_any_text_gives_a_value_or_a_refusal(text):
    try:
        result = hepnn.read(EVENTS, define={"result": text})
    except hepnn.HepnnError:
        return
    assert len(result) == 3


# C++'s binding strengths, with TFormula's ^ on top.
STRENGTH = {"||": 1, "&&": 2, "==": 3, "!=": 3, "<": 3, ">=": 3, "+": 5, "-": 5, "*": 6, "^": 8}
MEANING = {
    "||": lambda a, b: bool(a or b),
    "&&": lambda a, b: bool(a and b),
    "==": lambda a, b: a == b,
    "!=": lambda a, b: a != b,
    "<": lambda a, b: a < b,
    ">=": lambda a, b: a >= b,
    "+": lambda a, b: a + b,
    "-": lambda a, b: a - b,
    "*": lambda a, b: a * b,
    "^": lambda a, b: a**b,
}
VARIABLES = {"a": 2.0, "b": 3.0, "c": 0.0}


def joined(op, left, right):
    """(text, strength, value), with only the parentheses that ROOT needs."""
    own = STRENGTH[op]
    first = left[0] if left[1] >= own + (own in (3, 8)) else f"({left[0]})"
    second = right[0] if right[1] > own else f"({right[0]})"
    return f"{first} {op} {second}", own, float(MEANING[op](left[2], right[2]))


def prefixed(op, operand):
    text = operand[0] if operand[1] > 7 else f"({operand[0]})"
    return op + text, 7, float(not operand[2]) if op == "!" else -operand[2]


TREES = st.recursive(
    st.sampled_from([(name, 9, number) for name, number in VARIABLES.items()]),
    lambda inner: (
        st.builds(joined, st.sampled_from([op for op in STRENGTH if op != "^"]), inner, inner)
        | st.builds(joined, st.just("^"), inner, st.just(("2", 9, 2.0)))
        | st.builds(prefixed, st.sampled_from("!-"), inner)
    ),
    max_leaves=7,
)


@given(TREES)
def test_precedence_is_that_of_root(tree):
    assert value(tree[0], {name: [number] for name, number in VARIABLES.items()}) == [tree[2]]


def test_precedence_against_root_itself():
    texts = [
        "!a > 1",
        "!c + 1",
        "-a^2",
        "a*b^a",
        "a^2 + b^2",
        "b || c && c",
        "a - b - a",
        "a / b * a",
        "7 / 2",
        "!c && a < b",
        "TMath::Sign(a, -b)",
    ]
    calls = "".join(
        f'printf("%.15g\\n", TTreeFormula("f", "{text}", &t).EvalInstance());' for text in texts
    )
    branches = "".join(f'double {n} = {x}; t.Branch("{n}", &{n});' for n, x in VARIABLES.items())
    theirs = [float(word) for word in root_macro(f"TTree t; {branches} t.Fill(); {calls}")]
    ours = [float(value(text, {n: [x] for n, x in VARIABLES.items()})[0]) for text in texts]
    assert ours == pytest.approx(theirs)


@given(st.lists(st.lists(st.booleans(), max_size=150), max_size=6))
def test_a_mask_keeps_what_awkward_keeps(masks):
    mask = ak.values_astype(ak.Array([*masks, [True]]), bool)
    numbers = ak.local_index(mask) * 1.5
    kept = hepnn.read({"x": numbers, "m": mask}, define={"y": "x[m]"}).y
    assert kept.tolist() == numbers[mask].tolist()


def test_lists_that_each_row_repeats_are_worked_through_in_pieces(monkeypatch):
    columns = {"T_pt": Lists.from_counts(np.full(40, 20), Numbers(np.arange(800.0)))}
    chunk = Chunk("", 0, 40, columns, columns.__getitem__)

    def harder(part):
        events = EventScope(part, Selection())
        rows = RowScope(events, events["T_pt"].rows, t=events["T_pt"].content)
        return rows.numbers("count(T_pt > t)").data

    monkeypatch.setattr(pieces, "BUDGET", 200_000)  # enough for the lists, but not their copies
    parts = pieces.in_pieces(harder, chunk)
    assert len(parts) > 1
    assert np.concatenate(parts).tolist() == list(range(19, -1, -1)) * 40


def test_a_cut_compares_the_stored_value_and_not_the_rounded_limit():
    stored = ak.values_astype(ak.Array([[2.4, 2.3]]), np.float32)  # just above 2.4; just under 2.3
    events = {"J_pt": stored, "J_eta": stored, "J_phi": stored}
    for cut, count in {"pt > 2.4": 1, "2.4 < pt": 1, "pt >= 2.3": 1, "eta == 2.4": 0}.items():
        found = hepnn.read(events, particles={"j": {"from": "J", "where": cut}}).j
        assert ak.num(found).tolist() == [count]
        assert "float32" not in str(found.type)


@pytest.mark.parametrize("cut", ["n > 0", "x != 0", "second > 0 or n == 1"])
def test_definitions_are_the_same_before_and_after_a_selection(cut):
    keys = {
        "particles": {"jets": {"from": "J", "where": "pt > 35"}},
        "define": {
            "x": "2 * x",
            "J": "J[J.pt < 45]",
            "second": "J[1].pt + x",
            "mass": "(jets[0] + J[0]).mass",
            "entry": "Entry$",
        },
        "fields": ["x", "second", "mass", "entry"],
    }
    everything, selected = (hepnn.read(EVENTS, **keys, select=s) for s in ([], cut))
    assert selected.x.tolist() == [6, -4]
    np.testing.assert_equal(selected.tolist(), everything[[0, 2]].tolist())


def test_a_missing_constant_spreads_over_a_column():
    assert value("pow(x, sqrt(-1))", {"x": np.array([1.0, 2.0])}) == [None, None]


def test_a_particle_in_its_own_rest_frame_has_no_momentum_and_no_direction():
    events = {"a_pt": [50.0, 3e3], "a_eta": [1.3, -4.0], "a_phi": [0.7, 2.0], "a_mass": [9.0, 0.2]}
    units = {"particles": {"a": {"from": "a", "units": "GeV"}}}
    assert value("boost(a, sum([a])).p", events, **units) == [0, 0]
    assert value("boost(a, a).costheta", events, **units) == [None, None]


def test_a_placeholder_that_was_a_float32_is_missing_in_a_float64_column():
    widened = {"x": np.array([-999.9, 1], np.float32).astype(float)}
    assert value("x", widened, missing=[-999.9]) == [None, 1]
