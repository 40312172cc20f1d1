"""Names that several packages have to agree on."""

import re
from collections.abc import Mapping


def branch_name(text: str) -> str:
    """An expression or a label as a name that ROOT takes: jets[0].pt becomes jets_0_pt."""
    return text if text.isidentifier() else re.sub(r"\W+", "_", text).strip("_") or "_"


def point_name(point: Mapping[str, float]) -> str:
    """{mass: 62.5} as mass_62p5."""
    spelled = "_".join(f"{name}_{value:.10g}" for name, value in point.items())
    return spelled.translate(str.maketrans(".-", "pm", "+"))


COMMON_MODEL_KEYS = ("type", "init", "ensemble")
"""The keys that every type of model takes."""
