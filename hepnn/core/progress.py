"""How long work shows where it stands: in a terminal, a notebook or a batch job's log."""

import html
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

LOG_INTERVAL, NOTEBOOK_INTERVAL = 15, 0.25  # seconds


class Progress:
    """Shows nothing. To show progress your own way, override both methods."""

    def start(self, stage: str, total: int | None) -> None:
        """A new stage of `total` units of work begins."""

    def advance(self, units: int, note: str = "") -> None:
        """More units of the current stage are done."""


SILENT = Progress()
ProgressLike = Progress | bool | None
"""None shows bars in a terminal or a notebook, True also writes lines to a log, False is silent."""


class _Log(Progress):
    """Plain lines."""

    interval: float = LOG_INTERVAL

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def start(self, stage: str, total: int | None) -> None:
        self.stage, self.total, self.done, self.note = stage, total, 0, ""
        self.show(stage)

    def advance(self, units: int, note: str = "") -> None:
        self.done, self.note = self.done + units, note or self.note
        if time.monotonic() - self.shown > self.interval:
            amount = f"{self.done / self.total:.0%}" if self.total else f"{self.done:,}"
            self.show(f"{self.stage}: {amount} {self.note}".rstrip())

    def show(self, text: str) -> None:
        self.shown = time.monotonic()
        self.write(text)

    def write(self, text: str) -> None:
        print(text, file=self.stream, flush=True)


class _Notebook(_Log):
    """One bar that is redrawn in place. rich's would need the notebook to have widgets."""

    interval = NOTEBOOK_INTERVAL

    def __init__(self, ipython: Any) -> None:
        self.output = ipython.display.display({"text/plain": ""}, raw=True, display_id=True)

    def write(self, text: str) -> None:
        value = f'value="{self.done}" max="{self.total}"' if self.total else ""
        bar = f"<progress {value}></progress> {html.escape(text)}"
        self.output.update({"text/plain": text, "text/html": bar}, raw=True)


class _Terminal(Progress):
    def __init__(self, stream: TextIO) -> None:
        from rich import console, progress

        stage, note = (
            progress.TextColumn(text, markup=False)
            for text in ("{task.description}", "{task.fields[note]}")
        )
        bar = progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn()
        self.bars = progress.Progress(
            stage,
            *bar,
            note,
            console=console.Console(file=stream),
            refresh_per_second=4,
            redirect_stdout=sys.stdout.isatty(),
        )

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
def showing(wanted: ProgressLike, stream: TextIO | None = None) -> Iterator[Progress]:
    """The display that suits where the program runs. It goes to stderr by default."""
    stream, ipython = stream or sys.stderr, sys.modules.get("IPython")
    if isinstance(wanted, Progress) or wanted is False:
        yield wanted or SILENT
    elif ipython and hasattr(ipython.get_ipython(), "kernel"):
        notebook = _Notebook(ipython)
        try:
            yield notebook
        finally:
            notebook.output.update({"text/plain": ""}, raw=True)
    elif stream.isatty():
        terminal = _Terminal(stream)
        with terminal.bars:
            yield terminal
            terminal.finish()
    else:
        yield _Log(stream) if wanted else SILENT
