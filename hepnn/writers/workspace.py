"""Fit histograms as a pyhf workspace."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hepnn.core.columns import Array
from hepnn.workflow.nuisances import Nuisances, unused
from hepnn.writers.histfactory import Sample, Yields, non_negative, samples
from hepnn.writers.templates import FLOOR, NO_RATES, Channel, Rates, empty_bins, sensitivity

POI = "mu"
_LEAST_FACTOR = 1e-3  # pyhf's own bound of 1e-10 leaves the minimiser on a cliff of log(yield)


class Workspace:
    """Without data, the observation is the background's expectation. `rates` are the variations
    that are log-normal, and `floating` the processes whose normalisation is free."""

    def __init__(
        self,
        channels: dict[str, Channel],
        signals: set[str],
        parameters: Nuisances,
        rates: Rates = NO_RATES,
        floating: Sequence[str] = (),
    ) -> None:
        self.channels, self.signals, self.rates = channels, signals, rates
        self.processes = {name for channel in channels.values() for name in channel.processes}
        self.taken = {POI, *(f"staterror_{region}" for region in channels)}
        self.parameters: Nuisances = {}
        for name, sides in parameters.items():
            others = self.taken | (parameters.keys() - {name})
            self.parameters[own := unused(name, others, "_syst")] = sides
            self.taken.add(own)
        self.settings: list[dict[str, Any]] = []
        self.floating = {process: self._new_name(f"norm_{process}") for process in floating}
        self.owners: dict[str, str] = {}
        """The process of each of the workspace's samples."""
        self.content = self._content()

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(self.content, indent=1, allow_nan=False), encoding="utf-8")

    def _content(self) -> dict[str, Any]:
        listed, observations, signal, seen = [], [], [], []
        for region, channel in self.channels.items():
            signal_samples = self._signal(region, channel)
            signal.append(_total(signal_samples))
            data = None if channel.data is None else channel.data.values()
            most = signal[-1] if data is None else np.maximum(signal[-1], data)
            background_samples = self._background(region, channel, most)
            seen.append(_total(background_samples) if data is None else data)
            order = {name: k for k, name in enumerate(channel.processes)}
            both = [*signal_samples, *background_samples]
            both.sort(key=lambda sample: order.get(sample["name"], len(order)))
            listed.append({"name": region, "samples": both})
            observations.append({"name": region, "data": seen[-1].tolist()})
        settings = [self._strength(np.concatenate(signal), np.concatenate(seen)), *self.settings]
        return {
            "version": "1.0.0",
            "channels": listed,
            "observations": observations,
            "measurements": [{"name": "hepnn", "config": {"poi": POI, "parameters": settings}}],
        }

    def _strength(self, signal: Array, seen: Array) -> dict[str, Any]:
        """pyhf's range of 0 to 10 would cut off the limit on a small signal."""
        error = sensitivity(self.channels, self.signals)
        if not np.isfinite(error):
            return {"name": POI, "bounds": [[0, 10]], "inits": [1]}
        # No limit is far above the signal that alone would give all that is observed.
        highest = max(10, 20 * error, 3 * (seen.sum() + 10) / signal.sum())
        # From hundreds of standard deviations away the minimiser can stall, so it starts at 0.
        return {"name": POI, "bounds": [[0, float(highest)]], "inits": [int(error > 0.003)]}

    def _signal(self, region: str, channel: Channel) -> list[Sample]:
        """It has a staterror of its own: pyhf would take a shared one relative to the sum of
        signal and background, which hides the background's error behind the signal's size."""
        yields = channel.yields(self.signals, self.parameters, self.rates)
        listed, _ = self._samples(yields, empty_bins(yields))
        name = self._new_name(f"staterror_{region}_signal")
        self._add_staterror(name, listed, yields.variance, np.zeros(yields.nominal.shape[1]))
        for sample in listed:
            sample["modifiers"].append({"name": POI, "type": "normfactor", "data": None})
        return listed

    def _background(self, region: str, channel: Channel, most: Array) -> list[Sample]:
        """`most` is the number of events that a fit may have to explain in each bin."""
        yields = channel.yields(
            channel.processes.keys() - self.signals, self.parameters, self.rates
        )
        if not yields.processes:
            nothing = np.zeros((1, len(most)))
            yields = Yields([unused("background", self.processes, "_")], nothing, nothing, {})
        empty = empty_bins(yields)
        listed, lost = self._samples(yields, empty)
        largest = int(yields.nominal.sum(1).argmax())
        variance = yields.variance.copy()
        variance[largest] += lost
        self._add_staterror(f"staterror_{region}", listed, variance, most)
        if empty.any():
            # Seeing no simulated event of weight w constrains the yield b by exp(-b / w).
            sizes = [
                np.sqrt(yields.variance.sum(0)),
                *(x.sum(1).max(0) for x in yields.varied.values()),
            ]
            weight = np.maximum(np.max(sizes, axis=0), self._event_weight(channel))
            self._add_floor(region, listed[largest], empty, weight, most)
        return listed

    def _event_weight(self, channel: Channel) -> float:
        """Of a typical simulated background event in this region or, if it has none, in any."""
        for searched in ([channel], self.channels.values()):
            found = [c.yields(c.processes.keys() - self.signals) for c in searched]
            if total := sum(np.abs(yields.nominal).sum() for yields in found):
                return float(sum(yields.variance.sum() for yields in found) / total) or 1.0
        return 1.0

    def _samples(self, yields: Yields, empty: Array) -> tuple[list[Sample], Array]:
        """One for each process, in order, and then the bins that had to be set apart."""
        varied = {name: non_negative(values) * ~empty for name, values in yields.varied.items()}
        nominal = non_negative(yields.nominal) * ~empty
        found, lost = samples(replace(yields, nominal=nominal, varied=varied))
        listed = []
        for process, place, sample in found:
            name = owner = yields.processes[process]
            if owner in self.floating:
                free = {"name": self.floating[owner], "type": "normfactor", "data": None}
                sample["modifiers"].append(free)
            if place is not None:
                name = unused(f"{name}_bin{place + 1}", self.processes, "_")
            self.owners[name] = owner
            listed.append({"name": name, **sample})
        return listed, lost

    def _add_staterror(self, name: str, listed: list[Sample], variance: Array, most: Array) -> None:
        """pyhf adds the samples' errors in quadrature, so those of a bin set apart can stay with
        its process."""
        total = _total(listed)
        errors = np.zeros((len(listed), len(total)))
        errors[: len(variance)] = np.sqrt(variance) * (total > 0)
        for sample, own in zip(listed, errors, strict=True):
            sample["modifiers"].insert(0, {"name": name, "type": "staterror", "data": own.tolist()})
        reach = np.maximum(10 * np.hypot.reduce(errors), 2 * most)
        highest = np.maximum(10, 1 + reach / np.where(total > 0, total, np.inf))
        self.settings.append(
            {"name": name, "bounds": [[_LEAST_FACTOR, x] for x in highest.tolist()]}
        )

    def _add_floor(
        self, region: str, sample: Sample, empty: Array, weight: Array, most: Array
    ) -> None:
        """A `shapesys` of yield b and variance b·w is a Poisson term of b / w simulated events."""
        floor = FLOOR * np.minimum(weight, 1) * empty
        sample["data"] = (sample["data"] + floor).tolist()
        for modifier in sample["modifiers"]:
            if modifier["type"] == "histosys":
                modifier["data"] = {k: (x + floor).tolist() for k, x in modifier["data"].items()}
        name, errors = self._new_name(f"staterror_{region}_empty"), np.sqrt(floor * weight)
        sample["modifiers"].append({"name": name, "type": "shapesys", "data": errors.tolist()})
        bounds = [[_LEAST_FACTOR, x] for x in (10 * (1 + most) / FLOOR).tolist()]
        fixed = [0.999, 1.001]  # pyhf holds the other bins' factors at 1
        self.settings.append(
            {"name": name, "bounds": np.where(empty[:, None], bounds, fixed).tolist()}
        )

    def _new_name(self, wanted: str) -> str:
        self.taken.add(name := unused(wanted, self.taken, "_"))
        return name


def _total(listed: Iterable[Sample]) -> Array:
    return np.asarray(np.sum([sample["data"] for sample in listed], axis=0))
