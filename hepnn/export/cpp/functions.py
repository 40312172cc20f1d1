"""The expression functions on lists and particles, as C++. Those of plain numbers have their C++
in `expressions.functions`."""

import ast
from collections.abc import Callable, Sequence
from functools import partial, reduce

from hepnn.export.cpp.code import Code, integer, let, literal, loop
from hepnn.export.cpp.operators import add, binary, logical_not, numeric, select, size_of, where
from hepnn.export.cpp.values import (
    List,
    Number,
    Particle,
    Value,
    as_list,
    elementwise,
    innermost,
    list_of,
    matched_up,
    number,
    particle,
    pick,
    within,
)
from hepnn.expressions.event_functions import MOST_JETS
from hepnn.expressions.functions import MATHEMATICS
from hepnn.expressions.particle_functions import MATCHING_RADIUS
from hepnn.features.candidates import TOP_MASS, W_MASS
from hepnn.features.kinematics import CARTESIAN, LARGEST_GAMMA, without_rounding
from hepnn.features.particles import additive_components, lazily

Function = Callable[..., Value]


def attribute(value: Value, name: str) -> Value:
    return elementwise(lambda each: particle(each).field(name), value)


def method(value: Value, name: str) -> Value:
    def apply(each: Particle) -> Value:
        quantity = each.method(name)
        return each.quantity(quantity) if quantity else each.field(name)

    return elementwise(apply, value)


def _over_lists(reduction: Callable[[List], Value]) -> Callable[[Value], Value]:
    def apply(value: Value) -> Value:
        if isinstance(value, List) and isinstance(value.content, List):
            return value.holding(lambda i: apply(value[i]))
        result = reduction(lists := as_list(value))
        return result if lists.absent is None else pick(let("-int({})", lists.absent), [result])

    return apply


def _folded(name: str, lists: List) -> Code:
    return loop(f"{name}({{}}, {{}})", lists.size, lambda i: number(lists[i]).double)


@_over_lists
def _length(lists: List) -> Value:
    return Number(lists.size, "i")


@_over_lists
def _count(lists: List) -> Value:
    if isinstance(lists.content, Number) and lists.content.kind == "b":
        lists = lists.keep(lambda i: number(lists[i]).holds)
    return Number(lists.size, "i")


@_over_lists
def _total(lists: List) -> Value:
    if not isinstance(content := lists.content, Particle):
        return Number(_folded("sum_of", lists))

    def total(part: Callable[[Particle], Value]) -> Value:
        return Number(_folded("sum_of", lists.holding(lambda i: part(particle(lists[i])))))

    components = lazily(additive_components(content), lambda n: total(lambda p: p.quantity(n)))
    charge = {"charge": lambda: total(lambda p: p.field("charge"))}
    return Particle(components, charge if content.charged else {})


_any = _over_lists(lambda lists: Number(_folded("any_of", lists), "b"))


def _extreme(name: str, empty: str = "missing") -> Callable[[Value], Value]:
    template = f"{{}} ? {{}} : {empty}"
    return _over_lists(lambda lists: Number(let(template, lists.size, _folded(name, lists))))


def _extreme_or_pairwise(of_list: str, of_two: str) -> Function:
    def apply(first: Value, *others: Value) -> Value:
        if not others:
            return _extreme(of_list)(first)
        return reduce(partial(numeric, f"{of_two}({{0}}, {{1}})"), others, first)

    return apply


def _extreme_if(name: str) -> Function:
    def apply(values: Value, condition: Value) -> Value:
        passing = elementwise(lambda _, c: Number(number(c).holds, "b"), values, condition)
        return _extreme(name, "0.0")(
            select(elementwise(lambda v, _: v, values, condition), passing)
        )

    return apply


def _is_missing(value: Value) -> Value:
    def apply(each: Number | Particle) -> Value:
        test = each.missing if isinstance(each, Particle) else let("is_missing({})", each.code)
        return Number(let("double({})", test), "b")

    return elementwise(apply, value)


def _whole_part(value: Value) -> Value:
    def apply(x: Number) -> Value:
        return x if x.kind == "i" else Number(let("whole_part({})", x.code), "i")

    return elementwise(apply, value)


def _image(pixels: Value, height: Value, width: Value) -> Value:
    flat, rows, columns = list_of(pixels), size_of(height), size_of(width)
    size = let("same_size({}, {}) / {}", flat.size, integer(rows * columns), integer(columns))

    def row(y: Code) -> Value:
        return List(integer(columns), lambda x: flat[let(f"{{}} * {columns} + {{}}", y, x)])

    return List(size, row)


def _of_two(template: str, *names: str) -> Function:
    """A function of two particles' components, or of the numbers that stand in their place."""

    def apply(*values: Value) -> Value:
        if len(values) == 2 and any(isinstance(innermost(v), Particle) for v in values):
            values = tuple(attribute(value, name) for value in values for name in names)
        return numeric(template, *values)

    return apply


_delta_phi = _of_two("wrapped({0} - {1})", "phi")
_delta_eta = _of_two("{0} - {1}", "eta")
_delta_r = _of_two("delta_r({0}, {1}, {2}, {3})", "eta", "phi")


def distance(first: Value, second: Value) -> Code:
    """The ΔR of two particles."""
    components = (particle(each)[name] for each in (first, second) for name in ("eta", "phi"))
    return let("delta_r({}, {}, {}, {})", *components)


def _vector(value: Value) -> Code:
    return let("Vector{{{}, {}, {}, {}}}", *(particle(value)[name] for name in CARTESIAN))


def _transverse(value: Value) -> tuple[Code, Code]:
    return particle(value)["px"], particle(value)["py"]


def _members(struct: Code, names: Sequence[str]) -> dict[str, Callable[[], Value]]:
    return lazily(names, lambda name: Number(let(f"{{}}.{name}", struct)))


def _boost(moving: Value, frame: Value) -> Value:
    def apply(a: Particle, b: Particle) -> Value:
        boosted = let("at_rest({}, {}, {})", _vector(a), _vector(b), LARGEST_GAMMA)
        *momentum, e = (let(f"{{}}.{name}", boosted) for name in CARTESIAN)
        momentum = without_rounding(momentum, a["e"], b["gamma"])
        components = dict(zip(CARTESIAN, (*momentum, e), strict=True)) | {"mass": a["mass"]}
        return a.moved(Particle.of(components).components)

    return elementwise(apply, moving, frame)


def _pairs(first: Value, second: Value | None = None) -> Value:
    one = as_list(first)
    other = one if second is None else as_list(second)
    places = let("Pairs({})" if second is None else "Pairs({}, {})", one.size, other.size)

    def pair(k: Code) -> Value:
        a = particle(one[let("{}.first[{}]", places, k)])
        b = particle(other[let("{}.second[{}]", places, k)])
        fields = {
            "first": lambda: a,
            "second": lambda: b,
            "delta_r": lambda: _delta_r(a, b),
            "delta_phi": lambda: _delta_phi(a, b),
            "delta_eta": lambda: _delta_eta(a, b),
        }
        return add(a, b).extended(fields)

    return List(let("{}.first.size()", places), pair)


def _closest(candidates: Value, target: Value | None = None, **wanted: Value) -> Value:
    lists = list_of(candidates)

    def nearest(size: Code, gap: Callable[[Code], Code]) -> Value:
        return lists.take(loop("smallest({}, {})", size, gap))

    if target is not None and isinstance(innermost(target), Particle):
        return elementwise(lambda t: nearest(lists.size, lambda i: distance(t, lists[i])), target)
    ((name, value),) = wanted.items() if target is None else [("mass", target)]
    keys = lists if isinstance(lists.content, Number) and not wanted else attribute(lists, name)
    gaps = list_of(numeric("std::fabs({0} - {1})", keys, value))
    return nearest(gaps.size, lambda i: number(gaps[i]).code)


def _match(partons: Value, jets: Value, radius: Value | None = None) -> Value:
    first = partons if isinstance(partons, List) else List(integer(1), lambda _: partons)
    second, limit = as_list(jets), MATCHING_RADIUS if radius is None else number(radius).double
    places = let("Pairs({}, {})", first.size, second.size)

    def gap(k: Code) -> Code:
        i, j = let("{}.first[{}]", places, k), let("{}.second[{}]", places, k)
        return distance(first[i], second[j])

    partners = loop("matched({}, {}, {}, {})", first.size, places, limit, gap)
    found = first.holding(lambda i: second.take(let("{}[{}]", partners, i)))
    return found if first is partons else found[integer(0)]


def sort(value: Value, key: Value | None = None) -> Value:
    lists = list_of(value)
    if key is None:
        key = attribute(lists, "pt") if isinstance(lists.content, Particle) else lists
    order = loop(
        "descending({}, {})", matched_up(lists, key), lambda i: number(within(key, i)).double
    )
    ordered = lists.reordered(order)
    if not isinstance(lists.content, Particle):
        return ordered
    return elementwise(lambda each: each.extended({}, ordered=True), ordered)


def _neutrino(lepton: Value, met: Value, mass: Value | None = None) -> Value:
    def apply(lepton: Value, met: Value, mass: Number) -> Value:
        found = let("neutrino({}, {}, {}, {})", _vector(lepton), *_transverse(met), mass.double)
        return Particle(_members(found, CARTESIAN[:3]))

    return elementwise(apply, lepton, met, Number(literal(W_MASS)) if mass is None else mass)


def _axial_met(met: Value, visible: Value) -> Value:
    total = _total(visible) if isinstance(visible, List) else visible
    template = "-({0} * {2} + {1} * {3}) / std::hypot({2}, {3})"
    return Number(let(template, *_transverse(met), *_transverse(total)))


def _relative_met(met: Value, first: Value, *others: Value) -> Value:
    def nearest(objects: Value) -> Code:
        turns = list_of(numeric("std::fabs({0})", _delta_phi(as_list(objects), met)))
        return let("{} ? {} : pi", turns.size, _folded("least_known", turns))

    least = reduce(partial(let, "std::fmin({}, {})"), map(nearest, (first, *others)))
    return numeric("{0} * std::sin(std::fmin({1}, pi / 2))", attribute(met, "pt"), Number(least))


def _of_pair(call: str, names: str) -> Function:
    def apply(a: Value, b: Value, met: Value) -> Value:
        found = let(call, _vector(a), _vector(b), *_transverse(met), LARGEST_GAMMA)
        return Particle({}, _members(found, names.split()))

    return lambda a, b, met: elementwise(apply, a, b, met)


def _cascade_masses(lepton: Value, met: Value, jets: Value, tags: Value) -> Value:
    lists = list_of(jets)
    size = matched_up(lists, tags)
    order = loop("descending({}, {})", size, lambda i: particle(lists[i])["pt"])
    found = loop(
        "cascade_masses({}, {}, {}.first({}), {}, {}, {}, {})",
        *(_vector(lepton), _vector(_neutrino(lepton, met)), order, integer(MOST_JETS)),
        *(lambda i: _vector(lists[i]), lambda i: number(within(tags, i)).double, W_MASS, TOP_MASS),
    )
    names = ("m_jj", "m_jjj", "m_lv", "m_jlv", "m_bb", "m_wbb", "m_wwbb")
    return Particle({}, _members(found, names))


def _mathematical(template: str) -> Function:
    return lambda *values: numeric(template, *values)


FUNCTIONS: dict[str, Function] = {
    **{name: _mathematical(function.cpp) for name, function in MATHEMATICS.items()},
    "int": _whole_part,
    "pow": lambda x, y: binary(ast.Pow, x, y),
    "min": _extreme_or_pairwise("least", "smaller"),
    "max": _extreme_or_pairwise("greatest", "larger"),
    "pi": lambda: Number(Code("pi")),
    "where": where,
    "default": lambda value, fallback: where(_is_missing(value), fallback, value),
    "is_missing": _is_missing,
    "image": _image,
    "count": _count,
    "len": _length,
    "sum": _total,
    "prod": _over_lists(lambda lists: Number(_folded("product_of", lists))),
    "mean": _over_lists(lambda lists: Number(_folded("sum_of", lists) / lists.size)),
    "any": _any,
    "all": lambda value: logical_not(_any(logical_not(value))),
    "sort": sort,
    "pairs": _pairs,
    "closest": _closest,
    "match": _match,
    "delta_r": _delta_r,
    "delta_phi": _delta_phi,
    "delta_eta": _delta_eta,
    "mt": _of_two("transverse_mass({0}, {1}, {2}, {3})", "pt", "phi"),
    "boost": _boost,
    "neutrino": _neutrino,
    "neutrino_pz": lambda *given, **named: attribute(_neutrino(*given, **named), "pz"),
    "cascade_masses": _cascade_masses,
    "axial_met": _axial_met,
    "relative_met": _relative_met,
    "razor": _of_pair("razor({}, {}, {}, {})", "m_r m_tr r"),
    "super_razor": _of_pair(
        "super_razor({}, {}, {}, {}, {})",
        "sqrt_s_r m_delta_r beta_r beta_r1 delta_phi_r cos_theta_r1",
    ),
    "Max$": _extreme("greatest", "0.0"),
    "Min$": _extreme("least", "0.0"),
    "MaxIf$": _extreme_if("greatest"),
    "MinIf$": _extreme_if("least"),
}
"""Each takes what its Python twin takes. Any other function's value becomes an argument."""
