"""Prints the step from a network's outputs to the ntuple's, for each kind of `Outputs`."""

from collections.abc import Callable, Iterator
from typing import Any

from hepnn.export.cpp.code import NoCppForm, literal
from hepnn.tasks.assign.outputs import FoundParents
from hepnn.tasks.classify import ClassOutputs
from hepnn.tasks.outputs import Outputs
from hepnn.tasks.parameterised import PointOutputs
from hepnn.tasks.reweight import HIGHEST_SCORE, Odds

_RUN = "rows.run(out);"


def _classes(named: ClassOutputs) -> Iterator[str]:
    yield _RUN
    if (classes := len(named.network)) > 1:
        yield f"out[{len(named.columns)}] = float(std::max_element(out, out + {classes}) - out);"


def _points(named: PointOutputs) -> Iterator[str]:
    for number, point in enumerate(named.points):
        for place, value in enumerate(point.values(), -len(point)):
            yield f"rows.inputs[0].end()[{place}] = {literal(value).text};"
        yield f"rows.run(out + {number * len(named.columns)});"


def _odds(named: Odds) -> Iterator[str]:
    yield _RUN
    yield f"const float score = std::min(out[0], float({HIGHEST_SCORE!r}));"
    yield f"out[{len(named.columns)}] = score / (1 - score);"


def _parents(named: FoundParents) -> Iterator[str]:
    assert named.assignment
    yield _RUN
    for number, daughters in enumerate(named.assignment.columns):
        first, last = (named.assignment.output(number, name) for name in ("pt", "mass"))
        absent = f"out[{daughters.start}] < 0"
        yield f"if ({absent}) std::fill(out + {first}, out + {last + 1}, missing);"
    for k in range(len(named.assignment.daughters)):
        yield f"out[{k}] = out[{k}] < 0 ? -1.f : float(rows.sources.at(std::size_t(out[{k}])));"


_PRINTERS: dict[Any, Callable[[Any], Iterator[str]]] = {
    Outputs.compute: lambda _: iter([_RUN]),
    ClassOutputs.compute: _classes,
    PointOutputs.compute: _points,
    Odds.compute: _odds,
    FoundParents.compute: _parents,
}


def output_lines(named: Outputs) -> list[str]:
    if type(named).compute not in _PRINTERS:
        raise NoCppForm("its task works out the outputs in Python")
    return list(_PRINTERS[type(named).compute](named))
