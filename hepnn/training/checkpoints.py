"""The state of unfinished work, so that a killed job goes on where it stopped."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from hepnn.core.publishing import staged

State = dict[str, Tensor]


@dataclass(frozen=True)
class Checkpoint:
    path: Path

    def save(self, notes: dict[str, Any], **groups: State) -> None:
        flat = {
            f"{group}/{name}": tensor.detach().cpu().clone().contiguous()
            for group, state in groups.items()
            for name, tensor in state.items()
        }
        with staged(self.path) as partial:
            partial.write_bytes(save(flat, {"notes": json.dumps(notes)}))

    def load(self) -> tuple[dict[str, Any], dict[str, State]] | None:
        """None if there is none, or if a crash of the machine left it damaged."""
        groups: dict[str, State] = {}
        try:
            with safe_open(self.path, "pt") as file:
                for key in file.keys():  # noqa: SIM118
                    group, _, name = key.partition("/")
                    groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
                return json.loads(file.metadata()["notes"]), groups
        except (OSError, SafetensorError):
            return None
