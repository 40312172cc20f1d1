"""The reference page, from the schema."""

import json
from typing import get_args

from pydantic import BaseModel

from hepnn.workflow.assignment import Assign
from hepnn.workflow.corrections import Correction
from hepnn.workflow.fileset import Fileset
from hepnn.workflow.generators import GeneratedJets, Generator
from hepnn.workflow.learning import Model, Pretrain, Split, Teacher, Train
from hepnn.workflow.particles import Clustering, Constituents, Entry, Particle
from hepnn.workflow.report import Report
from hepnn.workflow.samples import Sample
from hepnn.workflow.scan import Scan
from hepnn.workflow.schema import Workflow
from hepnn.workflow.systematics import Region, Templates, Variation

_INTRODUCTION = """\
# Workflow reference

A workflow is a YAML 1.2 file. This page is the output of `hepnn schema --markdown`; `hepnn schema`
prints a JSON Schema for editors. Where a key takes a list, a single value will do.

Tags (`!x`) and repeated keys are refused. Quote a value that starts with `!`, `*` or a backtick,
and write a list of expressions one item per line if they hold brackets or commas. A file may have
at most 1 MB, 20 levels and 100,000 values with its aliases expanded."""


def reference_page() -> str:
    sections: dict[str, type[BaseModel]] = {
        "Top level": Workflow,
        "`samples.<name>`": Sample,
        **{
            f"`generate`, type `{kind.__name__.lower()}`": kind
            for kind in get_args(get_args(Generator)[0])
        },
        "`generate.jets`": GeneratedJets,
        "`fileset`": Fileset,
        "`corrections.<name>`": Correction,
        "`particles.<name>`": Particle,
        "`particles.<name>.constituents`": Constituents,
        "`particles.<name>.cluster`": Clustering,
        "`assign`": Assign,
        "`model`": Model,
        "`train`": Train,
        "`train.pretrain`": Pretrain,
        "`train.teacher`": Teacher,
        "`split`": Split,
        "`report`": Report,
        "`variations.<name>`": Variation,
        "`templates`": Templates,
        "`templates.regions.<name>`": Region,
        "`scan`": Scan,
    }
    return "\n\n".join([_INTRODUCTION, *(_section(*item) for item in sections.items())])


def _section(title: str, schema: type[BaseModel]) -> str:
    lines = [f"## {title}", "", " ".join((schema.__doc__ or "").split()), ""]
    lines += ["| Key | Default | Meaning |", "| --- | --- | --- |"]
    for key, spec in schema.model_json_schema()["properties"].items():
        inherited = schema is Constituents and (key == "from" or key in Entry.model_fields)
        if inherited or "const" in spec:
            continue
        choices = [value for part in spec.get("anyOf", [spec]) for value in part.get("enum", [])]
        meaning = " ".join(spec.get("description", "").split())
        meaning += f" One of {', '.join(f'`{value}`' for value in choices)}." if choices else ""
        default = spec.get("default")
        unset = default in (None, [], {}, "") or "$ref" in spec
        shown = "required" if "default" not in spec else "" if unset else f"`{json.dumps(default)}`"
        lines.append(f"| `{key}` | {shown} | {meaning} |")
    return "\n".join(lines)
