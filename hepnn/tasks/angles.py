"""Tells which targets are angles on the circle, from their expressions and training values."""

import ast
import math
import re
from collections.abc import Iterable, Mapping

import numpy as np

from hepnn.core.columns import Array
from hepnn.expressions.functions import canonical
from hepnn.expressions.parsing import parse

MOST_ROWS, END_ROWS = 10_000, 20
MOST_INPUTS, PROMISING_INPUTS = 4, 16
ROUNDING = 1e-3  # a text file may hold π as 3.142
CHANCE = 1e-4
_GIVE_ANGLES = ("phi", "delta_phi", "phi_mpi_pi", "atan2")
_AZIMUTH = re.compile(r"(?i)(^|[_.])(d|delta)?phi\d*$")


def angle_start(
    values: Array,
    inputs: Iterable[Array],
    rows: Array,
    text: str | None = None,
    define: Mapping[str, str] | None = None,
) -> float | None:
    """Where the target's range starts, −π or 0, if it is an angle whose two ends meet.

    `rows` are training rows, one for each event and in a random order. `text` is the target's
    expression, and `define` has the names that this may use.
    """
    own = values[rows]
    start = -math.pi if own.min() < -ROUNDING else 0.0
    inside = start - ROUNDING <= own.min() and own.max() <= start + math.tau + ROUNDING
    if not inside or np.ptp(own) <= math.pi + ROUNDING:  # then no difference needs wrapping
        return None
    match _outermost(parse(text).tree, define or {}) if text else None:
        case (
            ast.Attribute(attr=name) | ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name))
        ) if canonical(name).lower() in _GIVE_ANGLES:
            return start
        case ast.Name(id=name) if _AZIMUTH.search(name):
            return start if _fills(own - start) else None
    rows = rows[:MOST_ROWS]
    periodic = _fills(own - start) and _ends_meet(values[rows], [x[rows] for x in inputs])
    return start if periodic else None


def _outermost(node: ast.AST, define: Mapping[str, str]) -> ast.AST:
    """The expression's last operation, behind definitions, indices and a sign."""
    match node:
        case ast.Name(id=name) if name in define:
            others = {key: text for key, text in define.items() if key != name}
            return _outermost(parse(define[name]).tree, others)
        case ast.Subscript(value=inner) | ast.UnaryOp(operand=inner):
            return _outermost(inner, define)
    return node


def _fills(values: Array) -> bool:
    """Whether they come as close to 0 and to 2π as their density there lets one expect."""
    distinct = np.unique(values)
    if len(distinct) < 2 * END_ROWS:
        return False
    ends = distinct[:END_ROWS], math.tau - distinct[-END_ROWS:]
    return all(gaps.min() < np.ptp(gaps) for gaps in ends)


def _ends_meet(values: Array, inputs: list[Array]) -> bool:
    """Whether events with like inputs lie at opposite ends of the range. On a line, the further
    apart two such events are the rarer it is; on a circle, nearly 2π is common again."""
    from scipy.stats import binom  # slow to import

    def beyond(steps: Array) -> tuple[int, int]:
        return int((steps > 1.5 * math.pi).sum()), int((steps > math.pi).sum())

    across, far = beyond(np.abs(values - values[_neighbours(values, inputs)]))
    unrelated = beyond(np.abs(np.diff(values)))
    # Unrelated values give a quarter if they are flat, and nearly 1 if they peak where the ends
    # meet, as back-to-back particles' do.
    share = np.clip(unrelated[0] / max(unrelated[1], 1), 0.25, 0.75)
    return bool(binom.sf(across - 1, far, share) < CHANCE)


def _neighbours(values: Array, inputs: list[Array]) -> Array:
    """Each event's nearest other one, in the ranks of the few inputs that tell most of `values`."""
    from scipy.spatial import KDTree

    def nearest(columns: list[Array]) -> tuple[float, Array]:
        points = np.column_stack(columns)
        other = KDTree(points).query(points, [2])[1][:, 0]
        return float(np.cos(values - values[other]).mean()), other

    ranks = [np.argsort(np.argsort(x, kind="stable")) for x in inputs]
    ranks = sorted(ranks, key=lambda x: -nearest([x])[0])[:PROMISING_INPUTS]
    chosen = [ranks.pop(0)]
    likeness, best = nearest(chosen)
    while ranks and len(chosen) < MOST_INPUTS:
        tried = [nearest([*chosen, x]) for x in ranks]
        k = int(np.argmax([own for own, _ in tried]))
        if tried[k][0] <= likeness:
            break
        chosen.append(ranks.pop(k))
        likeness, best = tried[k]
    return best
