"""The weights that `interaction` starts from. pretraining/train.py makes them of toy events."""

import math
import re
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn

from hepnn.core.layout import Group, Layout

WEIGHTS = Path(__file__).with_suffix(".safetensors")
SIZES: dict[str, Any] = {"nodes": 48, "message": 8, "depth": 3, "hidden": (128,)}
LAYOUT = Layout(
    groups=(
        Group("leptons", 4, is_list=True),
        Group("met", momentum="transverse"),
        Group("jets", 7, ("tag",), is_list=True),
    )
)
LEPTONS, MET, JETS = range(3)
FURTHEST = 8  # times the toys' typical ΣpT, or that part of it
QUIET = 0.1  # what the toys didn't have starts at this share of its random weights
_TAG = re.compile(r"b.?tag|dl1|gn2|csv|mv2|^tag|^is_?b$", re.IGNORECASE)
_JET = re.compile(r"jet|quark|parton|^[jbq]s?_?\d*$", re.IGNORECASE)


def _likeness(group: Group) -> int:
    """Which of the toys' particles a group starts as. A wrong guess only starts further off."""
    if group.momentum == "transverse":
        return MET
    return JETS if _JET.search(group.name) or any(map(_TAG.search, group.attributes)) else LEPTONS


@torch.no_grad()
def load_pretrained(network: nn.Module, groups: list[Group], kinematic: int) -> None:
    """Into a calibrated network of SIZES, whose particles have `kinematic` features each."""
    stored, own = load_file(WEIGHTS), network.state_dict()
    # Far from the toys' energies, as in B decays, their scalings would leave nothing to see.
    alike = abs(math.log(own["typical_pt"] / stored["typical_pt"])) < math.log(FURTHEST)
    for name, tensor in own.items():
        shared = name.startswith(("body.", "head.hidden.", "event_scaling.", "event.bias"))
        if shared and (alike or "scaling" not in name):
            # The toys have no sets of four particles, which start as triplets.
            tensor.copy_(stored[re.sub(r"(scalings|starts)\.3", r"\1.2", name)])
        elif name.endswith("output.weight"):
            tensor.mul_(QUIET)
    own["event.weight"][:, : stored["event.weight"].shape[1]] = stored["event.weight"]
    for number, group in enumerate(groups):
        like = _likeness(group)
        weight, theirs = own[f"embeddings.{number}.weight"], stored[f"embeddings.{like}.weight"]
        weight.mul_(QUIET)[:, :kinematic] = theirs[:, :kinematic]
        own[f"embeddings.{number}.bias"].copy_(stored[f"embeddings.{like}.bias"])
        for name in ("centre", "gain") if alike else ():
            own[f"scalings.{number}.{name}"][:kinematic] = stored[f"scalings.{like}.{name}"][
                :kinematic
            ]
        tags = [k for k, name in enumerate(group.attributes) if _TAG.search(name)]
        if tags and like == JETS:
            weight[:, kinematic + tags[0]] = theirs[:, kinematic]
