"""Fit histograms as TH1s."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

import hist
import numpy as np
import uproot

from hepnn.core.columns import Array
from hepnn.workflow.nuisances import Nuisances
from hepnn.writers.histfactory import Yields, non_negative

NOMINAL, DATA = "", "data_obs"
Rates = Mapping[str, float]
NO_RATES: Rates = MappingProxyType({})
FLOOR = 0.003
"""What a bin without background starts from: this much of an event, or of a simulated one."""


@dataclass
class Channel:
    """One region's histograms, by process and then by variation."""

    processes: dict[str, dict[str, "hist.Hist[Any]"]]
    data: "hist.Hist[Any] | None" = None
    blinded: Array | None = None
    """In each bin, the expected background that stands in for hidden data."""

    def yields(
        self,
        processes: Collection[str],
        parameters: Nuisances | None = None,
        rates: Rates = NO_RATES,
    ) -> Yields:
        """Those of some processes. `rates` are the factors of the log-normal variations."""
        names = [name for name in self.processes if name in processes]
        shape = len(names), len(next(iter(self.processes.values()))[NOMINAL].values())
        nominal = np.reshape([self.processes[name][NOMINAL].values() for name in names], shape)
        variance = np.zeros(shape)
        varied = {parameter: np.stack([nominal, nominal]) for parameter in parameters or {}}
        for k, own in enumerate(self.processes[name] for name in names):
            variance[k] = own[NOMINAL].variances()
            values = {name: filled.values() for name, filled in own.items()}
            for parameter, sides in (parameters or {}).items():
                varied[parameter][:, k] = both_sides(values, sides, rates)
        factors = {n for n, sides in (parameters or {}).items() if set(sides.values()) <= {*rates}}
        return Yields(names, nominal, variance, varied, factors)


def both_sides(values: Mapping[str, Array], sides: Mapping[str, str], rates: Rates) -> Array:
    """[up and down, bin] from the contents of each variation. A side that is lacking mirrors the
    other as a shift or, for one of the `rates`, by the inverse factor on the part that varies."""
    given = {side: values[name] for side, name in sides.items() if name in values}
    mirrored = nominal = values[NOMINAL]
    for side, other in given.items():
        mirrored = np.maximum(2 * nominal - other, np.minimum(nominal, 0))
        if sides[side] in rates:
            mirrored = nominal - (other - nominal) / rates[sides[side]]
    return np.array([given.get(side, mirrored) for side in ("up", "down")])


def as_histogram(edges: Sequence[float], values: Array, variances: Array) -> "hist.Hist[Any]":
    filled = hist.Hist(hist.axis.Variable(edges, flow=False), storage=hist.storage.Weight())
    view: Any = filled.view()
    view["value"], view["variance"] = values, np.maximum(variances, 0)
    return filled


def histogram_name(process: str, variation: str) -> str:
    return f"{process}__{variation}" if variation else process


def write_histograms(channels: dict[str, Channel], path: Path) -> None:
    with path.open("w+b") as stream, uproot.recreate(stream) as file:
        # All at once, since uproot rewrites a directory's list of keys with every assignment.
        file.update(
            {
                f"{region}/{histogram_name(process, variation)}": filled
                for region, channel in channels.items()
                for process, variations in channel.processes.items()
                for variation, filled in variations.items()
            }
            | {f"{name}/{DATA}": c.data for name, c in channels.items() if c.data is not None}
        )


def empty_bins(background: Yields) -> Array:
    """Those without simulated background, or whose weights cancel."""
    return np.asarray(background.nominal.sum(0) <= FLOOR * np.sqrt(background.variance.sum(0)))


def sensitivity(channels: dict[str, Channel], signals: Collection[str]) -> float:
    """Roughly the error on `mu`, without systematics. It is infinite if there is no signal."""
    information = 0.0
    for channel in channels.values():
        signal = non_negative(channel.yields(signals).nominal).sum(0)
        background = channel.yields(channel.processes.keys() - signals)
        variance = 1 + np.abs(background.nominal.sum(0)) + background.variance.sum(0)
        information += np.sum(signal**2 / variance)
    return float(information**-0.5) if information else np.inf
