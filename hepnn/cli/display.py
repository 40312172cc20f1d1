"""What the commands print. Results and progress go to stdout, so stderr holds only errors."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bars
from rich.table import Table

from hepnn.core.progress import Progress

if TYPE_CHECKING:
    from hepnn.core.tables import ReportTable as Listed
    from hepnn.events.inspection import Contents
    from hepnn.fits.templates import Filled
    from hepnn.runs.train import Run
    from hepnn.scans.scan import ScanResult

LOG_INTERVAL = 15  # seconds


class _Log(Progress):
    """Plain lines, for batch logs."""

    def start(self, stage: str, total: int | None) -> None:
        self.stage, self.total, self.done, self.note = stage, total, 0, ""
        self.shown = time.monotonic()
        print(stage, flush=True)

    def advance(self, units: int, note: str = "") -> None:
        self.done, self.note = self.done + units, note or self.note
        if time.monotonic() - self.shown > LOG_INTERVAL:
            self.shown = time.monotonic()
            amount = f"{self.done / self.total:.0%}" if self.total else f"{self.done:,}"
            print(f"{self.stage}: {amount} {self.note}".rstrip(), flush=True)


class _Terminal(Progress):
    def __init__(self, bars: Bars) -> None:
        self.bars = bars

    def start(self, stage: str, total: int | None) -> None:
        self.finish()
        self.task = self.bars.add_task(stage, total=total, note="")

    def advance(self, units: int, note: str = "") -> None:
        fields: dict[str, Any] = {"note": note} if note else {}
        self.bars.update(self.task, advance=units, **fields)

    def finish(self) -> None:
        if self.bars.tasks:
            self.bars.update(self.task, total=1, completed=1)


@contextmanager
def progress() -> Iterator[Progress]:
    if not sys.stdout.isatty():
        yield _Log()
        return
    stage, note = (
        TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[note]}")
    )
    with Bars(
        stage, BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), note, refresh_per_second=4
    ) as bars:
        terminal = _Terminal(bars)
        yield terminal
        terminal.finish()


def run(finished: "Run") -> None:
    from hepnn.report.tables import comparison_tables, headline

    print()
    for listed in comparison_tables(finished.metrics):
        table(listed)
    _summary(finished, headline(finished.metrics))


def scan(finished: "ScanResult") -> None:
    from hepnn.scans.report import headline, tables

    print()
    for listed in tables(finished.metrics):
        table(listed)
    _summary(finished, headline(finished.metrics))


def _summary(finished: "Run | ScanResult", figures: list[tuple[str, str]]) -> None:
    for name, value in figures:
        print(f"{name}: {value}")
    for warning in finished.metrics["warnings"]:
        print(f"Failed check: {warning}")
    print(f"Report: {finished.path / 'report.html'}")


def templates(filled: "Filled") -> None:
    from hepnn.core.tables import ReportTable
    from hepnn.evaluation import Estimate

    for region, channel in filled.channels.items():
        variations = list(dict.fromkeys(v for own in channel.processes.values() for v in own if v))
        rows = [
            [process, str(Estimate(own[""].values().sum(), own[""].sum().variance ** 0.5))]
            + [f"{own[v].values().sum():,.5g}" if v in own else "–" for v in variations]
            for process, own in channel.processes.items()
        ]
        table(ReportTable(f"Yields in {region}", ["Process", "Nominal", *variations], rows))
    for check in filled.checks:
        if check.result != "passed":
            print(f"{'Failed check' if check.result == 'failed' else 'Note'}: {check.text}")
    print(f"Wrote {filled.path / 'templates.root'} and {filled.path / 'workspace.json'}")


def written(files: Mapping[Path, int]) -> None:
    for path, entries in files.items():
        print(f"Wrote {path}, {entries:,} entries")


def table(listed: "Listed", columns: int | None = None) -> None:
    first, *others = listed.header[:columns]
    shown = Table(first, title=listed.title, title_justify="left", box=box.SIMPLE_HEAD)
    for name in others:
        shown.add_column(name, justify="right")
    for row in listed.rows:
        shown.add_row(*row[:columns])
    width = None if sys.stdout.isatty() else 160
    Console(markup=False, emoji=False, highlight=False, width=width).print(shown)


def cutflow(flows: dict[str, Any]) -> None:
    from hepnn.datasets.preflight import FIRST_EVENTS
    from hepnn.report.tables import cutflow_tables

    for listed in cutflow_tables(flows):
        table(listed, columns=-1)  # yields need the whole sample's Σw
    print(f"The workflow fits every file. Counts are of the first {FIRST_EVENTS:,} events of each.")


def contents(trees: "list[Contents]") -> None:
    from hepnn.events.inspection import branch_type

    for tree in trees:
        reader, names = tree.reader, list(tree.chunk.names)
        entries = "" if reader.entries is None else f"{reader.entries:,} entries, "
        print(f"{reader.tree or reader.source.name}: {entries}{len(names):,} branches")
        print("\n  Collections, for 'from':" if tree.collections else "\n  No collections")
        for name, members in tree.collections.items():
            print(f"    {name}: {', '.join(members.components)}; {len(members.fields)} fields")
        print("\n  Branches:")
        width = min(max(map(len, names), default=0), 50)
        for name in names:
            print(f"    {name:{width}}  {branch_type(tree, name)}")
        print()
