"""Fit histograms as TH1s, and as a pyhf workspace."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hist
import numpy as np
import uproot

NOMINAL, DATA = "", "data_obs"
FLOOR = 1e-9


@dataclass
class Channel:
    """One region's histograms, by process and then by variation."""

    processes: dict[str, dict[str, "hist.Hist[Any]"]]
    data: "hist.Hist[Any] | None" = None


def write_histograms(channels: dict[str, Channel], path: Path) -> None:
    with uproot.recreate(path) as file:
        for region, channel in channels.items():
            for process, variations in channel.processes.items():
                for variation, filled in variations.items():
                    file[f"{region}/{process}{'__' * bool(variation)}{variation}"] = filled
            if channel.data is not None:
                file[f"{region}/{DATA}"] = channel.data


def nuisances(variations: list[str]) -> dict[str, dict[str, str]]:
    """{parameter: {up and down: variation}}. A name with neither ending counts as up."""
    found: dict[str, dict[str, str]] = {}
    for name in variations:
        match = re.fullmatch(r"(.+?)_*(Up|Down|_up|_down|_?UP|_?DOWN)", name)
        parameter, side = (match[1], match[2].strip("_").lower()) if match else (name, "up")
        if side in found.setdefault(parameter, {}):
            parameter, side = name, "up"
        found.setdefault(parameter, {})[side] = name
    return found


def write_workspace(channels: dict[str, Channel], signals: set[str], path: Path) -> None:
    """Without data, the observation is the background's expectation."""
    listed, observations = [], []
    for region, channel in channels.items():
        samples = [
            _sample(region, name, own, name in signals) for name, own in channel.processes.items()
        ]
        listed.append({"name": region, "samples": samples})
        expected = np.sum(
            [np.multiply(s["data"], s["name"] not in signals) for s in samples], axis=0
        )
        seen = expected if channel.data is None else channel.data.values()
        observations.append({"name": region, "data": seen.tolist()})
    workspace = {
        "version": "1.0.0",
        "channels": listed,
        "observations": observations,
        "measurements": [{"name": "hepnn", "config": {"poi": "mu", "parameters": []}}],
    }
    path.write_text(json.dumps(workspace, indent=1), encoding="utf-8")


def _sample(
    region: str, name: str, own: dict[str, "hist.Hist[Any]"], signal: bool
) -> dict[str, Any]:
    """A likelihood takes no negative expectation, so here a bin is at least the floor."""
    nominal = own[NOMINAL].values()
    errors = np.sqrt(np.asarray(own[NOMINAL].variances()))
    modifiers = [{"name": f"staterror_{region}", "type": "staterror", "data": errors.tolist()}]
    modifiers += [{"name": "mu", "type": "normfactor", "data": None}] * signal
    for parameter, sides in nuisances([variation for variation in own if variation]).items():
        given = {side: own[variation].values() for side, variation in sides.items()}
        mirrored = 2 * nominal - next(iter(given.values()))
        high, low = (np.maximum(given.get(side, mirrored), FLOOR) for side in ("up", "down"))
        if not all(np.array_equal(values, nominal) for values in given.values()):
            shifts = {"hi_data": high.tolist(), "lo_data": low.tolist()}
            modifiers.append({"name": parameter, "type": "histosys", "data": shifts})
    return {"name": name, "data": np.maximum(nominal, FLOOR).tolist(), "modifiers": modifiers}
