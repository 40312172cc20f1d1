"""The checks that a report lists."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Check:
    """What was tested, how it came out, and the evidence in a sentence or two."""

    name: str
    result: Literal["passed", "failed", "skipped"]
    text: str


def verdict(name: str, problems: Iterable[str], otherwise: str) -> list[Check]:
    """A failed check for each problem or, if there is none, a passed one."""
    return [Check(name, "failed", text) for text in problems] or [Check(name, "passed", otherwise)]


def as_metrics(checks: Iterable[Check]) -> dict[str, Any]:
    """For metrics.json: all `checks` with the failed ones first, and those again as `warnings`."""
    ordered = sorted(checks, key=lambda check: check.result != "failed")
    failed = [check.text for check in ordered if check.result == "failed"]
    return {"warnings": failed, "checks": [asdict(check) for check in ordered]}


SIGNIFICANT = 1e-3
"""The p-value below which a check takes a difference for real."""
