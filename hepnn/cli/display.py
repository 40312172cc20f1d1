"""What the commands print. Results and progress go to stdout, so stderr holds only errors."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hepnn.core.tables import ReportTable

if TYPE_CHECKING:
    from hepnn.fits.fit import Fit
    from hepnn.fits.templates import Filled
    from hepnn.scans.scan import ScanResult


def run(folder: Path, metrics: dict[str, Any]) -> None:
    from hepnn.report.tables import comparison_tables, headline

    _summary(folder, metrics, comparison_tables(metrics), headline(metrics))


def scan(finished: "ScanResult") -> None:
    from hepnn.scans.report import headline, tables

    _summary(finished.path, finished.metrics, tables(finished.metrics), headline(finished.metrics))


def fit(fitted: "Fit") -> None:
    from hepnn.fits.fit_report import fit_headline

    _summary(fitted.path, fitted.metrics, [], fit_headline(fitted.metrics))


def _summary(
    folder: Path,
    metrics: dict[str, Any],
    listed: list[ReportTable],
    headline: list[tuple[str, str]],
) -> None:
    from hepnn.report.checks.ntuples import NAMES

    print()
    for each in listed:
        table(each)
    for name, value in headline:
        print(f"{name}: {value}")
    for warning in metrics["warnings"]:
        print(f"Failed check: {warning}")
    for check in metrics.get("checks", ()):
        if check["name"] == NAMES:
            print(f"Note: {check['text']}")
    print(f"Report: {folder / 'report.html'}")


def templates(filled: "Filled") -> None:
    from hepnn.evaluation import Estimate

    for region, channel in filled.channels.items():
        variations = list(dict.fromkeys(v for own in channel.processes.values() for v in own if v))
        title = f"Yields in {region}" + f", with {len(variations)} variations" * (
            len(variations) > 8
        )
        variations = variations if len(variations) <= 8 else []
        rows = [
            [process, str(Estimate(own[""].values().sum(), own[""].sum().variance ** 0.5))]
            + [f"{own[v].values().sum():,.5g}" if v in own else "–" for v in variations]
            for process, own in channel.processes.items()
        ]
        table(ReportTable(title, ["Process", "Nominal", *variations], rows))
    for check in filled.checks:
        if check.result != "passed":
            print(f"{'Failed check' if check.result == 'failed' else 'Note'}: {check.text}")
    print(f"Wrote {filled.path / 'templates.root'} and {filled.path / 'workspace.json'}")


def written(files: Mapping[Path, int]) -> None:
    for path, entries in files.items():
        print(f"Wrote {path}, {entries:,} entries")


def table(listed: ReportTable, columns: int | None = None) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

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
