"""A table for the report or the terminal."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass
class ReportTable:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
