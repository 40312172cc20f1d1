"""A workspace's model as a datacard of CMS's Combine, with the histograms that it names."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import uproot

from hepnn.core.columns import Array
from hepnn.writers.templates import DATA, as_histogram, histogram_name
from hepnn.writers.workspace import POI

SHAPES = "shapes.root"
LEAST = 1e-6  # of the nominal, since Combine refuses a variation without any yield


@dataclass
class _Column:
    """One of the workspace's samples in one region."""

    region: str
    name: str
    nominal: Array
    modifiers: dict[tuple[str, str], Any]
    """Each one's data, by its type and name."""

    def named(self, *types: str) -> list[str]:
        return [name for kind, name in self.modifiers if kind in types]

    def factors(self, parameter: str) -> Array:
        given = self.modifiers.get(("normsys", parameter), {"hi": 1, "lo": 1})
        return np.array([given["hi"], given["lo"]], float)

    def sides(self, parameter: str) -> Array:
        """[up and down, bin]: one of Combine's shapes holds the rate too."""
        shape = self.modifiers.get(("histosys", parameter))
        sides = [shape["hi_data"], shape["lo_data"]] if shape else [self.nominal] * 2
        return np.maximum(sides * self.factors(parameter)[:, None], LEAST * self.nominal)

    @property
    def variance(self) -> Array:
        errors = [x for (kind, _), x in self.modifiers.items() if kind in ("staterror", "shapesys")]
        return np.asarray(np.square(errors).sum(0))


def write_datacard(
    workspace: Mapping[str, Any], edges: Mapping[str, Sequence[float]], folder: Path
) -> None:
    """Write datacard.txt and shapes.root. `edges` are each region's."""
    columns = [
        _Column(
            channel["name"],
            sample["name"],
            np.array(sample["data"]),
            {(each["type"], each["name"]): each["data"] for each in sample["modifiers"]},
        )
        for channel in workspace["channels"]
        for sample in channel["samples"]
        if sum(sample["data"]) > 0
    ]
    observed = {each["name"]: np.array(each["data"]) for each in workspace["observations"]}
    shapes = {name for column in columns for name in column.named("histosys")}
    histograms = {f"{r}/{DATA}": as_histogram(edges[r], x, x) for r, x in observed.items()}
    for column in columns:
        own, filled = edges[column.region], {"": column.nominal}
        for parameter in shapes.intersection(column.named("histosys", "normsys")):
            filled[f"{parameter}Up"], filled[f"{parameter}Down"] = column.sides(parameter)
        for variation, values in filled.items():
            name = f"{column.region}/{histogram_name(column.name, variation)}"
            histograms[name] = as_histogram(own, values, column.variance)
    with (folder / SHAPES).open("w+b") as stream, uproot.recreate(stream) as file:
        file.update(dict(sorted(histograms.items())))
    lines = _lines(columns, observed, shapes)
    (folder / "datacard.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")


def _lines(columns: list[_Column], observed: dict[str, Array], shapes: set[str]) -> Iterator[str]:
    is_signal = {column.name: POI in column.named("normfactor") for column in columns}
    # Combine takes a process whose number is 0 or negative for signal.
    names = sorted(is_signal, key=lambda name: not is_signal[name])
    numbers = {name: k + 1 - sum(is_signal.values()) for k, name in enumerate(names)}
    parameters = dict.fromkeys(n for column in columns for n in column.named("histosys", "normsys"))
    yield from (f"imax {len(observed)}", f"jmax {len(names) - 1}", "kmax *", "-" * 40)
    yield f"shapes * * {SHAPES} $CHANNEL/$PROCESS $CHANNEL/$PROCESS__$SYSTEMATIC"
    yield "-" * 40
    counts = (f"{values.sum():.10g}" for values in observed.values())
    yield from _aligned([["bin", *observed], ["observation", *counts]])
    yield "-" * 40
    table = [
        ["bin", "", *(column.region for column in columns)],
        ["process", "", *(column.name for column in columns)],
        ["process", "", *(str(numbers[column.name]) for column in columns)],
        ["rate", "", *(f"{column.nominal.sum():.10g}" for column in columns)],
    ]
    for name in parameters:
        effects = [_effect(column, name, name in shapes) for column in columns]
        table.append([name, "shape" if name in shapes else "lnN", *effects])
    aligned = _aligned(table)
    yield from (*aligned[:4], "-" * 40, *aligned[4:])
    for column in columns:
        for name in (name for name in column.named("normfactor") if name != POI):
            yield f"{name} rateParam {column.region} {column.name} 1 [0,10]"
    yield "* autoMCStats 0"


def _effect(column: _Column, parameter: str, is_shape: bool) -> str:
    if parameter not in column.named("histosys", "normsys"):
        return "-"
    up, down = column.factors(parameter)
    symmetric = abs(up * down - 1) < 1e-9
    return "1" if is_shape else f"{up:.7g}" if symmetric else f"{down:.7g}/{up:.7g}"


def _aligned(table: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
