"""The commands. Each imports its job when it runs, so that --help is quick."""

import gc
import io
import json
import os
import shlex
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from hepnn import __version__
from hepnn.cli.options import (
    Output,
    Overrides,
    Overwrite,
    Plugins,
    Preset,
    Resume,
    RunFolder,
    Scheduler,
    Tree,
    WorkflowFile,
    changes,
)
from hepnn.core.errors import HepnnError, InputWarning
from hepnn.core.progress import Progress, showing

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


@contextmanager
def _importing() -> Iterator[None]:
    """Libraries' objects live as long as the process, and looking for garbage among them would
    take a fifth of a short command."""
    gc.disable()
    try:
        yield
        gc.freeze()
    finally:
        gc.enable()


@contextmanager
def _printing_input_warnings() -> Iterator[None]:
    """As plain lines among the results, since stderr holds only errors."""
    usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any) -> None:
        if category is InputWarning:
            print(f"Warning: {message}")
        else:
            usual(message, category, *place)

    with warnings.catch_warnings(action="always", category=InputWarning):
        warnings.showwarning = show  # type: ignore[assignment]
        yield


def _progress() -> AbstractContextManager[Progress]:
    return showing(True, sys.stdout)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"hepnn {__version__}")
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
    plugins: Plugins = None,
) -> None:
    """Neural networks for particle physics: from ROOT files to a network, a report and ntuples."""


@app.command()
def train(
    workflow: WorkflowFile,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="Default: runs/<workflow's stem>."),
    ] = None,
    overrides: Overrides = None,
    preset: Preset = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
    scheduler: Scheduler = None,
    tensorboard: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also log the losses there, for TensorBoard.")
    ] = None,
    plugins: Plugins = None,
) -> None:
    """Train and evaluate; write the model, report and ntuples."""
    from hepnn.cli import display
    from hepnn.workflow.loading import load_workflow

    settings = load_workflow(
        workflow, changes(preset, overrides)
    )  # a typo shouldn't wait for torch
    with _importing():
        from hepnn.runs.train import train
        from hepnn.training.extensions.tensorboard import TensorBoard

    with _progress() as progress:
        run = train(
            settings,
            output,
            callbacks=[TensorBoard(tensorboard)] if tensorboard else [],
            overwrite=overwrite,
            resume=resume,
            scheduler=scheduler,
            progress=progress,
        )
    if os.environ.get("RANK", "0") == "0" or "TORCHELASTIC_RUN_ID" not in os.environ:
        display.run(run.path, run.metrics)


@app.command()
def scan(
    workflow: WorkflowFile,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="Default: runs/<workflow's stem>-scan."),
    ] = None,
    overrides: Overrides = None,
    preset: Preset = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
    scheduler: Scheduler = None,
    plugins: Plugins = None,
) -> None:
    """Train the grid under 'scan', and report which size suffices."""
    from hepnn.cli import display
    from hepnn.workflow.loading import load_workflow

    settings = load_workflow(workflow, changes(preset, overrides))
    with _importing():
        from hepnn.scans.scan import scan

    with _progress() as progress:
        done = scan(
            settings,
            output,
            overwrite=overwrite,
            resume=resume,
            scheduler=scheduler,
            progress=progress,
        )
    display.scan(done)


@app.command()
def report(run: RunFolder, overrides: Overrides = None, plugins: Plugins = None) -> None:
    """Draw a run's plots and report again, without training."""
    from hepnn.cli import display

    with _importing():
        from hepnn.inference.reopening import limited_changes
        from hepnn.runs.repeating import report_again
        from hepnn.runs.run import Run

    with _progress() as progress:
        metrics = report_again(Run(run).path, limited_changes(overrides, "report"), {}, progress)
    display.run(run, metrics)


@app.command()
def templates(
    run: RunFolder,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Default: RUN/templates.")
    ] = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
) -> None:
    """Write fit histograms and a pyhf workspace."""
    from hepnn.cli import display

    with _importing():
        from hepnn.fits.templates import templates

    with _progress() as progress:
        filled = templates(
            run, output, overrides=overrides or (), overwrite=overwrite, progress=progress
        )
    display.templates(filled)


@app.command()
def export(
    run: RunFolder, output: Output, overwrite: Overwrite = False, plugins: Plugins = None
) -> None:
    """Write each fold's network as ONNX, checked in ONNX Runtime."""

    with _importing():
        from hepnn.export.networks import export

    with _progress() as progress:
        written = export(run, output, overwrite=overwrite, progress=progress)
    for path in written:
        print(f"Wrote {path}")


@app.command()
def predict(
    run: RunFolder,
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Paths, globs or URLs.")],
    output: Output,
    tree: Tree = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
    scheduler: Scheduler = None,
    plugins: Plugins = None,
) -> None:
    """Score files, writing a friend ntuple for each."""
    from hepnn.cli import display

    with _importing():
        from hepnn.inference.predict import predict

    with _progress() as progress, _printing_input_warnings():
        written = predict(
            run,
            files,
            output,
            tree=tree,
            overwrite=overwrite,
            resume=resume,
            scheduler=scheduler,
            progress=progress,
        )
    display.written(written)
    if not written:
        print(f"All files in {output} were finished already")


@app.command()
def features(
    workflow: WorkflowFile,
    output: Output,
    overrides: Overrides = None,
    preset: Preset = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
    plugins: Plugins = None,
) -> None:
    """Write inputs, targets and weights, without training."""
    from hepnn.cli import display

    with _importing():
        from hepnn.export.features import write_features

    with _progress() as progress:
        written = write_features(
            workflow,
            output,
            overrides=changes(preset, overrides),
            scheduler=scheduler,
            overwrite=overwrite,
            progress=progress,
        )
    display.written(written)


@app.command()
def inspect(
    file: str,
    tree: Tree = None,
    workflow: Annotated[bool, typer.Option("--workflow", help="Print a starter workflow.")] = False,
    plugins: Plugins = None,
) -> None:
    """Show a file's trees, collections and branches."""

    with _importing():
        from hepnn.events.inspection import inspect

    contents = inspect(file, tree)
    print(contents.workflow() if workflow else contents)


@app.command()
def check(
    workflow: WorkflowFile,
    overrides: Overrides = None,
    preset: Preset = None,
    plugins: Plugins = None,
) -> None:
    """Try a workflow on the first events of every file."""
    from hepnn.cli import display

    with _importing():
        from hepnn.runs.check import check

    with _progress() as progress:
        cutflow = check(workflow, overrides=changes(preset, overrides), progress=progress)
    display.cutflow(cutflow)


@app.command()
def generate(
    workflow: WorkflowFile,
    output: Output,
    overrides: Overrides = None,
    preset: Preset = None,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
) -> None:
    """Write the generated samples as ROOT files."""
    from hepnn.cli import display

    with _importing():
        from hepnn.export.generated import generate

    with _progress() as progress:
        written = generate(
            workflow,
            output,
            overrides=changes(preset, overrides),
            overwrite=overwrite,
            progress=progress,
        )
    display.written(written)


@app.command()
def compare(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Finished runs' folders.")],
    output: Output = Path("runs/comparison"),
    overwrite: Overwrite = False,
    plugins: Plugins = None,
) -> None:
    """Overlay runs in one report."""
    from hepnn.cli import display

    with _importing():
        from hepnn.report.comparison import compare

    display.table(compare(runs, output, overwrite=overwrite))
    print(f"Report: {output / 'report.html'}")


@app.command()
def example(
    name: Annotated[str | None, typer.Argument(help="Leave it out for a list.")] = None,
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to put it.")] = Path(),
    overwrite: Overwrite = False,
    plugins: Plugins = None,
) -> None:
    """Copy an example workflow, with its sample files."""
    from hepnn.workflow.examples import example, examples

    if name is None:
        for known, text in examples().items():
            summary = " ".join(line.strip("# ") for line in text.splitlines() if line[:1] == "#")
            print(f"{known:22} {summary.partition('. ')[0].partition(' hepnn ')[0].rstrip('.:')}")
        return
    path = example(name, folder, overwrite=overwrite)
    command = "scan" if "\nscan:" in path.read_text(encoding="utf-8") else "train"
    print(f"Wrote {path}. Next: hepnn {command} {shlex.quote(str(path))}")


@app.command()
def schema(
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the reference page.")] = False,
    plugins: Plugins = None,
) -> None:
    """Print the workflow's JSON Schema, for editors."""
    from hepnn.workflow.reference import reference_page
    from hepnn.workflow.schema import Workflow

    print(reference_page() if markdown else json.dumps(Workflow.model_json_schema(), indent=1))


def main() -> None:
    # A batch system's SIGTERM then unwinds like Ctrl-C, and removes half-written files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal without σ is no reason to fail
    try:
        app(prog_name="hepnn")
    except HepnnError as error:
        print(f"hepnn: {error}", file=sys.stderr)
        sys.exit(2)
