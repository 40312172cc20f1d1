"""The commands. Each imports its Python form when it runs, so that --help is quick."""

import gc
import io
import json
import os
import shlex
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

import hepnn
from hepnn import __version__
from hepnn.cli import display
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
)
from hepnn.core.errors import HepnnError, InputWarning
from hepnn.core.progress import showing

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


def _imported(name: str) -> Any:
    """One of hepnn's public names."""
    with _importing():
        return getattr(hepnn, name)


def _call(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    with showing(True, sys.stdout) as progress:
        return function(*arguments, **options, progress=progress)


def _loaded(workflow: Path, preset: str | None, overrides: list[str] | None) -> Any:
    """Called first, so that a typo doesn't wait for torch."""
    with _importing():
        from hepnn.workflow.loading import load_workflow

    chosen = [f"preset={json.dumps(preset)}"] if preset else []
    return load_workflow(workflow, [*chosen, *(overrides or [])])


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
    settings = _loaded(workflow, preset, overrides)
    callbacks = [_imported("TensorBoard")(tensorboard)] if tensorboard else []
    options = {"overwrite": overwrite, "resume": resume, "scheduler": scheduler}
    run = _call(_imported("train"), settings, output, callbacks=callbacks, **options)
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
    settings = _loaded(workflow, preset, overrides)
    options = {"overwrite": overwrite, "resume": resume, "scheduler": scheduler}
    display.scan(_call(_imported("scan"), settings, output, **options))


@app.command()
def report(run: RunFolder, overrides: Overrides = None, plugins: Plugins = None) -> None:
    """Draw a run's plots and report again, without training."""
    with _importing():
        from hepnn.runs.repeating import report_again

    display.run(run, _call(report_again, _imported("Run")(run).path, overrides, {}))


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
    fill = _imported("Run")(run).templates
    display.templates(_call(fill, output, overrides=overrides, overwrite=overwrite))


@app.command()
def fit(
    run: RunFolder,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Default: RUN/fit.")
    ] = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
) -> None:
    """Fit the templates; write the significance, the limit, plots and a datacard."""
    fitted = _imported("Run")(run).fit
    display.fit(_call(fitted, output or run / "fit", overrides=overrides, overwrite=overwrite))


@app.command()
def export(
    run: RunFolder, output: Output, overwrite: Overwrite = False, plugins: Plugins = None
) -> None:
    """Write each fold's network as ONNX, and the rest of the analysis as a C++ header."""
    with _importing():
        from hepnn.export.networks import export  # a bare `model` folder will do for this

    with _printing_input_warnings():
        paths = _call(export, run, output, overwrite=overwrite)
    for path in paths:
        print(f"Wrote {path}")


@app.command()
def predict(
    run: RunFolder,
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="Paths, globs or URLs, or text files listing them."),
    ],
    output: Output,
    tree: Tree = None,
    friends: Annotated[
        list[str] | None,
        typer.Option(
            metavar="GLOB", help="Trees with further branches; quote it. May be repeated."
        ),
    ] = None,
    device: Annotated[str, typer.Option(metavar="NAME", help="cpu, cuda, cuda:1 or auto.")] = "cpu",
    overwrite: Overwrite = False,
    resume: Resume = False,
    scheduler: Scheduler = None,
    plugins: Plugins = None,
) -> None:
    """Score files, writing a friend ntuple for each."""
    options: dict[str, Any] = {"overwrite": overwrite, "resume": resume, "scheduler": scheduler}
    options |= {"tree": tree, "friends": friends or [], "device": device}
    with _printing_input_warnings():
        written = _call(_imported("predict"), run, files, output, **options)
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
    settings, write = _loaded(workflow, preset, overrides), _imported("write_features")
    with _printing_input_warnings():
        display.written(_call(write, settings, output, overwrite=overwrite, scheduler=scheduler))


@app.command()
def inspect(
    file: str,
    tree: Tree = None,
    workflow: Annotated[bool, typer.Option("--workflow", help="Print a starter workflow.")] = False,
    plugins: Plugins = None,
) -> None:
    """Show a file's trees, collections and branches."""
    contents = _imported("inspect")(file, tree)
    print(contents.workflow() if workflow else contents)


@app.command()
def check(
    workflow: WorkflowFile,
    overrides: Overrides = None,
    preset: Preset = None,
    plugins: Plugins = None,
) -> None:
    """Try a workflow on the first events of every file."""
    settings = _loaded(workflow, preset, overrides)
    display.cutflow(_call(_imported("check"), settings))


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
    settings = _loaded(workflow, preset, overrides)
    display.written(_call(_imported("generate"), settings, output, overwrite=overwrite))


@app.command()
def compare(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Finished runs' folders.")],
    output: Output = Path("runs/comparison"),
    overwrite: Overwrite = False,
    plugins: Plugins = None,
) -> None:
    """Overlay runs in one report."""
    display.table(_imported("compare")(runs, output, overwrite=overwrite))
    print(f"Report: {output / 'report.html'}")


@app.command()
def example(
    name: Annotated[str | None, typer.Argument(help="Leave it out for a list.")] = None,
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to put it.")] = Path(),
    overwrite: Overwrite = False,
    plugins: Plugins = None,
) -> None:
    """Copy an example workflow, with its sample files."""
    from hepnn.workflow.examples import example, examples, next_commands

    if name is None:
        for known, text in examples().items():
            summary = " ".join(line.strip("# ") for line in text.splitlines() if line[:1] == "#")
            print(f"{known:22} {summary.partition('. ')[0].partition(' hepnn ')[0].rstrip('.:')}")
        return
    path = example(name, folder, overwrite=overwrite)
    commands = (shlex.join(["hepnn", *words]) for words in next_commands(path))
    print(f"Wrote {path}. Next: {' && '.join(commands)}")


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
