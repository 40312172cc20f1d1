"""The arguments and options that several commands share."""

import runpy
import sys
from pathlib import Path
from typing import Annotated

import typer

from hepnn.core.errors import HepnnError


def _run_plugins(files: list[Path] | None) -> list[Path]:
    for file in files or ():
        if not file.is_file():
            raise HepnnError(f"there is no plugin file {file}")
        sys.path.append(str(file.resolve().parent))  # for the modules beside it
        runpy.run_path(str(file), run_name="hepnn_plugin")
    return files or []  # typer 0.16 can't take None


WorkflowFile = Annotated[Path, typer.Argument(metavar="WORKFLOW", help="The workflow's YAML file.")]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key, as in train.epochs=5."),
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace earlier output, and nothing else.")
]
Preset = Annotated[
    str | None, typer.Option(metavar="NAME", help="Apply one of the workflow's presets.")
]
Resume = Annotated[
    bool, typer.Option("--resume", help="Go on after an interruption; refuse if anything changed.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to work on.")
]
Plugins = Annotated[
    list[Path] | None,
    typer.Option(
        "--plugin",
        metavar="FILE",
        callback=_run_plugins,
        help="Run your Python file first, so that it can register models, functions or readers.",
    ),
]
RunFolder = Annotated[Path, typer.Argument(help="A finished run's folder.")]
Tree = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The tree, if there are several. A glob joins its matches."),
]
