"""From a file, a dict or command-line overrides to a validated workflow."""

import glob
import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from hepnn.core.errors import KeyPath, WorkflowError, at, suggestion
from hepnn.workflow.fileset import with_fileset
from hepnn.workflow.generators import Pythia
from hepnn.workflow.scan import SETTINGS, Changes
from hepnn.workflow.schema import Workflow, locate
from hepnn.workflow.validation import validated
from hepnn.workflow.yaml_text import MAX_BYTES, parse_yaml

WorkflowLike = str | os.PathLike[str] | Mapping[str, Any] | Workflow


_MERGED = ("model", "train", "split", "report", "templates")
Overrides = str | Sequence[str] | Mapping[str, Any] | None
"""`{"dotted.key": value}`, or "dotted.key=value" with a YAML value, as for --set."""


def changes_of(overrides: Overrides) -> Changes:
    changes: Changes = {}
    if isinstance(overrides, Mapping):
        for key, value in overrides.items():
            # As {"train": {"seed": 3}}, which mustn't drop the other settings.
            merged = key in _MERGED and isinstance(value, Mapping) and value and "type" not in value
            changes |= {f"{key}.{k}": x for k, x in value.items()} if merged else {str(key): value}
        return changes
    for override in [overrides] if isinstance(overrides, str) else overrides or ():
        dotted, equals, text = str(override).partition("=")
        if not equals:
            raise WorkflowError(f"--set takes key=value, not '{override}'")
        changes.pop(dotted.strip(), None)
        changes[dotted.strip()] = parse_yaml(text, f"--set {dotted}")[0]
    return changes


def load_workflow(given: WorkflowLike, overrides: Overrides = None) -> Workflow:
    changes = changes_of(overrides)
    if isinstance(given, Workflow):
        return changed(given, changes) if changes or given.preset else given
    if isinstance(given, Mapping):
        return _built(dict(given), changes, "", {})
    if not isinstance(given, str | os.PathLike):
        raise WorkflowError(f"a workflow is a path, a dict or a Workflow, not {given!r:.60}")
    file = os.fspath(given)
    try:
        with Path(file).open("rb") as stream:
            data, lines = parse_yaml(stream.read(MAX_BYTES + 1), file)
    except OSError as error:
        raise WorkflowError(f"can't read {file}: {error.strerror}") from None
    if not isinstance(data, dict):
        raise WorkflowError(f"{file} isn't a workflow: it needs 'samples' and 'inputs' keys")
    return _built(data, changes, file, lines)


def changed(workflow: Workflow, changes: Changes, origin: KeyPath = ()) -> Workflow:
    """A copy with other values. `origin` is the key that gave them, if the command line didn't."""
    data = workflow.model_dump()
    for name, sample in workflow.samples.items():
        data["samples"][name]["arrays"] = sample.arrays
    return _built(data, changes, workflow.file, workflow._lines, origin)


def _built(
    data: Any, changes: Changes, file: str, lines: dict[KeyPath, int], origin: KeyPath = ()
) -> Workflow:
    edits = [(dotted, value, lines.get(origin, -bool(origin))) for dotted, value in changes.items()]
    if (preset := changes.get("preset", data.get("preset"))) is not None:
        presets = data.get("presets") if isinstance(data.get("presets"), dict) else {}
        if not isinstance(chosen := presets.get(str(preset)), dict):
            raise WorkflowError(
                f"there is no preset '{preset}'. {suggestion(str(preset), presets)}"
            )
        first = [(str(k), v, lines.get(("presets", preset, k), 0)) for k, v in chosen.items()]
        edits = [*first, *edits, ("preset", None, 0)]
    for dotted, value, line in edits:
        key = _key(data, dotted)
        if key[0] == "scan" and key[1:] and key[1] not in SETTINGS:
            key = ("scan", ".".join(key[1:]))
        data = _with(data, key, value)
        lines = {known: n for known, n in lines.items() if known[: len(key)] != key} | {key: line}
    folder = Path(file).parent
    try:
        if data.get("fileset") is not None:
            data = with_fileset(data, folder)
        workflow = validated(Workflow, data)
        for name, correction in workflow.corrections.items():
            with at("corrections", name):
                correction.file = _beside(correction.file, folder)
                correction.read()
    except WorkflowError as error:
        error.line = file
        locate(error, file, lines)
        raise
    workflow._file, workflow._lines = file, lines
    for sample in workflow.samples.values():
        sample.lumi_mask = sample.lumi_mask and _beside(sample.lumi_mask, folder)
        sample.files = [_anchored(pattern, folder) for pattern in sample.files]
        sample.friends = [_anchored(pattern, folder) for pattern in sample.friends]
        if isinstance(sample.generate, Pythia):
            sample.generate = sample.generate.with_files(lambda _, path: path, folder.absolute())
    for variation in workflow.variations.values():
        for patterns in (*variation.files.values(), *variation.friends.values()):
            patterns[:] = [_anchored(pattern, folder) for pattern in patterns]
    for name, run in workflow.from_runs.items():
        workflow.from_runs[name] = _beside(run, folder)
    if teacher := workflow.train.teacher:
        teacher.run = _beside(teacher.run, folder)
    if start := workflow.train.earlier_run:
        workflow.train.start_from = _beside(start, folder)
    return workflow


def _key(data: Any, dotted: str) -> tuple[str, ...]:
    """A sample's name may itself have dots, as m_62.5 has."""
    samples = data.get("samples") if isinstance(data.get("samples"), dict) else {}
    for name in sorted(map(str, samples), key=len, reverse=True):
        if f"{dotted}.".startswith(start := f"samples.{name}."):
            return ("samples", name, *filter(None, dotted[len(start) :].split(".")))
    return tuple(dotted.split("."))


def _with(data: Any, key: tuple[str, ...], value: Any) -> Any:
    """A copy with one value changed; an alias elsewhere in the file keeps the old one."""
    if not key:
        return value
    if data is not None and not isinstance(data, dict):
        raise WorkflowError(f"'{key[0]}' can't be set inside {data!r}; set it as a whole")
    mapping = {str(name): entry for name, entry in (data or {}).items()}
    return mapping | {key[0]: _with(mapping.get(key[0]), key[1:], value)}


def _beside(path: str, folder: Path) -> str:
    return path if "://" in path else str(folder.absolute() / Path(path).expanduser())


def _anchored(pattern: str, folder: Path) -> str:
    if "://" in pattern:
        return pattern
    path = Path(pattern).expanduser()
    literal = folder.absolute() / path
    return str(literal if literal.exists() else glob.escape(str(folder.absolute())) / path)


def workflow_text(workflow: Workflow) -> str:
    """As YAML, with every default."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    omitted: Any = {"presets": True, "scan": True, "corrections": {"__all__": {"content"}}}
    data = workflow.model_dump(mode="json", exclude_none=True, exclude=omitted)
    yaml.dump({"samples": data.pop("samples"), **data}, text)
    return text.getvalue()


def save_workflow(workflow: Workflow, path: Path) -> None:
    path.write_text(workflow_text(workflow), encoding="utf-8")
