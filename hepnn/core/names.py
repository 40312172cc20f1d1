"""Names that several packages have to agree on."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

_SIGNS = {
    "+": "plus",
    "-": "minus",
    "*": "star",
    "'": "prime",
    "~": "bar",
    "/": "over",
    "<": "lt",
    ">": "gt",
    "=": "eq",
}


def branch_name(text: str) -> str:
    """An expression or a label as a name that ROOT takes: jets[0].pt becomes jets_0_pt."""
    return text if text.isidentifier() else re.sub(r"\W+", "_", text).strip("_") or "_"


def spelled_name(text: str) -> str:
    """The same with its signs as words: W+ becomes W_plus."""
    return branch_name("".join(f" {_SIGNS[c]} " if c in _SIGNS else c for c in text))


def branch_names(texts: Iterable[str]) -> dict[str, str]:
    """A name for each. Signs are spelled out only where they alone tell two apart."""
    plain = {text: branch_name(text) for text in texts}
    uses = Counter(plain.values())
    return {text: spelled_name(text) if uses[name] > 1 else name for text, name in plain.items()}


def point_name(point: Mapping[str, float]) -> str:
    """{mass: 62.5} as mass_62p5."""
    spelled = "_".join(f"{name}_{value:.10g}" for name, value in point.items())
    return spelled.translate(str.maketrans(".-", "pm", "+"))


COMMON_MODEL_KEYS = ("type", "init", "ensemble")
"""The keys that every type of model takes."""
