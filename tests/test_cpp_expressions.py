"""Random expressions and particle entries give the same in C++ as in Python."""

import random
import re
import shutil
import subprocess
from functools import partial
from pathlib import Path
from unittest import mock

import awkward as ak
import numpy as np
import pytest

from hepnn.core.columns import Lists, Numbers, innermost
from hepnn.core.errors import ExpressionError
from hepnn.events.scopes import EventScope
from hepnn.export.cpp import scopes, values
from hepnn.export.cpp.code import repeat, statement, string
from hepnn.export.cpp.event import Event
from hepnn.export.cpp.functions import FUNCTIONS as IN_CPP
from hepnn.export.cpp.header import printed, runtime
from hepnn.expressions.functions import FUNCTIONS, MATHEMATICS
from hepnn.features.particles import QUANTITIES
from hepnn.inference.probing import type_of
from hepnn.readers.arrays import chunk_of
from hepnn.readers.base import Source
from hepnn.workflow.schema import Selection

EVENTS = 60
SELECTION = {
    "missing": [-999, -9.9],
    "define": {"two": "1 + 1", "x": "2 * x", "hard": "jets[jets.pt > 45]"},
    "particles": {
        "muons": {"from": "Muon", "where": ["pt > 25", "tight or x > 0"], "attributes": ["charge"]},
        "tracks": {"from": "trk", "units": "MeV", "mass": 139.57, "sort": "-abs(eta)"},
        "leptons": {"from": ["muons", "tracks"], "sort": "pt"},
        "jets": {
            "from": "Jet",
            "pt": "pt * (1 + 0.1 * btag)",
            "where": "abs(jets.eta) < 2",
            "clean": {"muons": 0.8},
            "attributes": {"b": "default(btag, 2)", "one": "1"},
            "constituents": {"from": "trk", "units": "MeV", "index": "jetIdx", "sort": "pt"},
        },
        "cones": {"from": "Jet", "constituents": {"from": "Muon", "within": 1.5}},
        "listed": {"from": "Jet", "constituents": {"from": "Muon", "index": "Jet_muons"}},
        "met": {"from": "MET"},
        "lone": {"pt": "50 * y", "eta": "x", "phi": "y", "e": "900", "where": "pt < 60"},
        "spelled": {"px": "Jet_pt", "py": "Jet_mass", "pz": "x", "attributes": {"id": "Jet_id"}},
        "slots": {"from": "slot*", "attributes": ["tag"]},
        "gen": {"from": "GenPart"},
    },
}
# What can stand for each kind: a Float, a Whole number, a Condition or a Particle, alone or (with s)
# in a list. J is a number and K a condition for each jet. The first line of each ends the recursion.
GRAMMAR = {
    "F": [
        "x; y; Jet_pt[1]; 2.5; -0.5; met.pt; pi; 0.1f; small; lone.mass",
        "(F + F); (F - W); (F * F); (F / F); (F % 2.5); (F // 0.7); (F ** 2); (W / W); (-F); (C + F); (F ^ W)",
        "; ".join(f"{name}({', '.join('F' * (1 + ('{1}' in f.cpp) + ('{2}' in f.cpp)))})" for name, f in MATHEMATICS.items()),
        "min(F, F, W); max(F, F); pow(F, F); where(C, F, W); (F if C else F); default(F, F); closest(Fs, F)",
        "sum(Fs); prod(Fs); mean(Fs); min(Fs); max(Fs); Max$(Fs); Min$(Fs); MaxIf$(J, K); MinIf$(J, K); Sum$(Fs[1]); Fs[W]; Fs[-1]; Fs.at(two); sum(F)",
        "; ".join(f"P.{name}" for name in QUANTITIES) + "; boost(Jet[0], sum(Jet[:1])).costheta; P.Pt(); P.Rho(); (P + met).pt; (met * F).px",
        "delta_r(P, P); delta_phi(P, met); delta_eta(P, P); delta_r(F, F, F, F); mt(P, met); P.DeltaPhi(P); leptons[W].charge; sum(muons).charge; (muons[0] - muons[1]).charge",
        "neutrino_pz(P, met); axial_met(met, Ps); relative_met(met, Ps, P); jets[W].b; jets[1].one; jets[0].constituents[-1].pt; gen[W].parent.pt; gen[2].mother.mother.eta",
        "; ".join(
            [f"razor(jets[0], P, met).{n}" for n in ("m_r", "m_tr", "r")]
            + [f"super_razor(muons[0], jets[0], met).{n}" for n in ("sqrt_s_r", "m_delta_r", "beta_r", "beta_r1", "delta_phi_r", "cos_theta_r1")]
            + [f"cascade_masses(P, met, Jet, Jet_btag).m_{n}" for n in ("jj", "jjj", "lv", "jlv", "bb", "wbb", "wwbb")]
        ),
    ],
    "W": [
        "n; 0; 1; -1; two; bits; Jet_id[0]; count(jets); n",
        "(W + W); (W - W); (W * W); (W % W); (W // W); (W & W); (W | W); (W & ~W); (W << 2); (W >> n); (-W); (C + C); int(3 * y)",
        "(event % 7); (event >> 60); (event & 5); (event // 1000 % 3); count(Cs); len(Fs); Ps.size(); count(jets[W].constituents); where(C, W, W); Ws[0]; Length$(Jet_pt[2])",
    ],
    "C": [
        "flag; (x > 0); (n == 1); true; Muon_tight[0]",
        "(F < 1.5); (F >= y); (W != W); (-1 < F <= 40); (W in [1, 3]); (W not in (0, two)); (event > 18446744073709551000); is_missing(F); is_missing(P)",
        "(C and C); (C or F); (not C); (!F); (C & C); (C | C); (C & ~W); (~C); any(Cs); all(Cs); any(Fs); where(C, C, C)",
    ],
    "P": [
        "jets[0]; muons[0]; leptons[-1]; lone; Jet[1]; slots[1]",
        "Ps[W]; Ps[0]; (P + P); (P * 2); (P / F); sum(Ps); where(C, P, P); default(P, lone); boost(P, lone); neutrino(P, met); neutrino(P, met, mass=91)",
        "closest(Ps, P); closest(pairs(Jet), mass=80); closest(Ps, eta=F); match(P, Ps, 2); pairs(Ps)[1].second; sum(listed[0].constituents)",
    ],
    "Ps": [
        "jets; muons; leptons; tracks; hard; Jet; spelled; slots",
        "[P, Ps]; [Ps, Ps, P]; Ps[:2]; Ps[1:-1]; Jet[K]; Jet[Muon_jetIdx]; sort(Ps); sort(Jet, J); pairs(Ps); pairs(Ps, Ps); where(C, Ps, Ps); Ps[C]",
        "(Ps + P); boost(Ps, lone); closest(Ps, Ps); match(Ps, Ps, 1.5); jets[W].constituents; cones[0].constituents; sum(jets.constituents); gen.parent",
    ],
    "Fs": [
        "Jet_pt; Muon_eta; jets.b; `slot*_tag`",
        "J; Ps.pt; Ps.eta; (Fs * F); sqrt(Fs); [F, Fs, W]; sort(Fs); Fs[-2:]; J[K]; delta_r(Ps, P); pairs(Ps).delta_r; sum(jets.constituents.pt); where(C, Fs, F)",
        "image([x, y, n, F], 2, 2)[1]; max(cones.constituents[cones.constituents.pt > 30].eta); default(Fs, F)",
    ],
    "Ws": ["Jet_id; jets.source_index; leptons.source_index; gen.parent.pdg_id", "(Ws & W); (Ws + W); count(listed.constituents); Ws[1:]"],
    "Cs": ["Muon_tight; (Jet_id > 1)", "K; (Fs > F); (not Cs); (Cs and C); is_missing(Fs)"],
    "J": ["Jet_pt; Jet_btag; Jet.eta; spelled.id", "(J + J); (J / F); where(K, J, F); min(J, F); log(J); delta_r(Jet, P)"],
    "K": ["(Jet_btag > 0.5); (Jet_id != 0)", "(J > F); (K or K); (K & C); (~K)"],
}  # fmt: skip


def drawn(kind, chance, depth):
    lines = GRAMMAR[kind]
    line = lines[0] if depth <= 0 else chance.choice(lines[1:])
    return filled(chance.choice(line.split("; ")), chance, depth)


def filled(form, chance, depth):
    kinds = rf"(?<![\w.])({'|'.join(GRAMMAR)})\b"
    return re.sub(kinds, lambda m: drawn(m[0], chance, depth - chance.choice([1, 1, 2])), form)


def events(seed):
    rng = np.random.default_rng(seed)

    def collection(prefix, mean, **members):
        counts = rng.poisson(mean, EVENTS)
        made = {name: make(counts.sum()) for name, make in members.items()}
        return {f"{prefix}_{name}": ak.unflatten(x, counts) for name, x in made.items()}

    def floats(low, high, holes=()):
        def make(size):
            x = rng.uniform(low, high, size).astype(np.float32)
            return (
                np.where(rng.random(size) < 0.1, rng.choice(holes, size), x).astype(np.float32)
                if holes
                else x
            )

        return make

    def whole(low, high):
        return lambda size: rng.integers(low, high, size, np.int32)

    polar = {
        "pt": floats(20, 90),
        "eta": floats(-2.5, 2.5),
        "phi": floats(-3.1, 3.1),
        "mass": floats(2, 15),
    }
    made = collection("Jet", 4, **polar, btag=floats(0, 1, [np.nan, -9.9]), id=whole(0, 7))
    made |= collection(
        "Muon",
        2,
        **polar,
        charge=whole(-1, 2),
        jetIdx=whole(-1, 5),
        tight=lambda n: rng.random(n) < 0.6,
    )
    made |= collection(
        "trk", 5, **dict.fromkeys(("px", "py", "pz"), floats(-3e4, 3e4)), jetIdx=whole(-1, 4)
    )
    made |= collection("GenPart", 6, **polar, pdgId=whole(1, 3), genPartIdxMother=whole(-1, 5))
    made["Jet_muons"] = ak.Array(
        [[rng.integers(-1, 3, rng.integers(3)).tolist() for _ in jets] for jets in made["Jet_pt"]]
    )
    for slot in (1, 2, 10):
        padded = rng.random(EVENTS) < 0.7
        made |= {
            f"slot{slot}_{name}": make(EVENTS) * padded
            for name, make in (polar | {"tag": floats(0, 1)}).items()
        }
    return made | {
        "x": rng.normal(size=EVENTS),
        "y": floats(-1, 2, [np.nan, -999, 0])(EVENTS),
        "small": floats(0, 0.5)(EVENTS),
        "n": rng.choice([-999, -2, 0, 1, 2, 3], EVENTS).astype(np.int16),
        "bits": rng.integers(0, 256, EVENTS, np.uint8),
        "flag": rng.random(EVENTS) < 0.5,
        "event": np.uint64(2**64 - 1) - rng.integers(0, 2000, EVENTS, np.uint64),
        "MET_pt": floats(5, 80)(EVENTS),
        "MET_phi": floats(-3, 3)(EVENTS),
    }  # fmt: skip


def flattened(column, row, axes=("px", "py", "pz", "e")):
    """Each list's size comes before its elements."""
    if isinstance(column, Lists):
        places = range(*column.offsets[row : row + 2])
        return [len(places), *(x for place in places for x in flattened(column.content, place))]
    if isinstance(column, Numbers):
        return [np.nan if column.missing()[row] else np.longdouble(column.data[row])]
    return [column[axis][row] for axis in axes]


def print_value(value):
    if isinstance(value, values.List):
        statement("out.push_back({});", value.size)
        repeat(value.size, lambda i: print_value(value[i]))
    elif isinstance(value, values.Number):
        statement("out.push_back({});", value.code)
    else:
        for axis in ("px", "py", "pz", "e"):
            statement("out.push_back({});", value[axis])


def in_cpp(texts, chunk, selection):
    """The values of each expression in each event, one after another."""
    event = Event({name: type_of(chunk[name]) for name in chunk.names})

    def print_expression(text):
        print_value(scopes.EventScope(event, selection).evaluate(text))

    bodies, sources = printed(event, *(partial(print_expression, text) for text in texts))
    packed = [
        x
        for row in range(EVENTS)
        for s in sources
        for x in (s.type.depth, *flattened(chunk[s.name], row))
    ]
    np.array(packed, np.longdouble).tofile("events.bin")
    includes = re.findall(r"#include <[a-z_]+>\n", runtime("header.h.jinja"))
    table = ", ".join(
        f'{{{string(s.name)}, {s.type.depth}, 0, {{}}, {{}}, {{}}, ""}}' for s in sources
    )
    Path("main.cpp").write_text(f"""{"".join(includes)}#include <cstdio>
{runtime("numbers.h", "lists.h", "four_vectors.h", "event.h")}
std::vector<Integer> out;
{"".join(f"void f{k}(const Event& event) {{{body}}}" for k, body in enumerate(bodies))}
int main() {{
  const Sources sources({{{table}}});
  std::vector<Integer> packed({len(packed)});
  if (!std::fread(packed.data(), sizeof(Integer), packed.size(), std::fopen("events.bin", "rb"))) return 1;
  const Integer* next = packed.data();
  std::vector<Event> events({EVENTS}, Event(sources));
  for (auto& event : events) for (auto& branch : event.branches) branch.unpack(next);
  for (auto f : {{{", ".join(f"f{k}" for k in range(len(bodies)))}}}) {{
    out = {{0}};
    for (const auto& event : events) f(event);
    out[0] = out.size() - 1;
    std::fwrite(out.data(), sizeof(Integer), out.size(), stdout);
  }}
}}""")  # fmt: skip
    subprocess.run(["c++", "-std=c++17", "-Wall", "-Wextra", "-Wno-unused-parameter", "-Werror", "main.cpp"], check=True)  # fmt: skip
    output = np.frombuffer(subprocess.check_output("./a.out"), np.longdouble)
    while len(output):
        yield output[1 : (end := 1 + int(output[0]))]
        output = output[end:]


@mock.patch("hepnn.events.scopes.assume_gev", mock.Mock())  # the toys mix units on purpose
@mock.patch("hepnn.events.units.assume_gev", mock.Mock())
def differences(seed):
    """Every form of the grammar once, with random operands."""
    chance, selection = random.Random(seed), Selection.model_validate(SELECTION)
    chunk = chunk_of(Source("toys"), 0, events(seed))
    scope, wanted = EventScope(chunk, selection), {}
    for form in (form for lines in GRAMMAR.values() for line in lines for form in line.split("; ")):
        for _ in range(20):
            try:
                column = scope.evaluate(text := filled(form, chance, 2))
            except ExpressionError:  # such as an integer of over 64 bits
                continue
            exact = getattr(innermost(column), "kind", "f") != "f"
            wanted[text] = exact, [x for row in range(EVENTS) for x in flattened(column, row)]
            break
        else:
            pytest.fail(f"Python refuses {text}")
    different = []
    for (text, (exact, own)), found in zip(wanted.items(), in_cpp(wanted, chunk, selection), strict=True):  # fmt: skip
        own, tolerance = np.array(own, np.longdouble), 0 if exact else 1e-6
        if len(own) != len(found) or not np.allclose(found, own, tolerance, 10 * tolerance, True):
            different.append((text, own, found))
    return different


@pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")
def test_random_expressions_agree():
    assert [text for text, *_ in differences(0)] == []


def test_every_function_has_a_cpp_form_but_that_of_another_library():
    assert FUNCTIONS.entries.keys() - IN_CPP.keys() == {"mt2"}
