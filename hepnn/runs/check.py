"""Everything that can be refused before long work starts."""

from collections.abc import Sequence

import numpy as np

from hepnn.core.errors import WorkflowError, at, import_extra
from hepnn.core.progress import SILENT, Progress
from hepnn.events.folds import Identity
from hepnn.events.rows import common_layout
from hepnn.datasets.preflight import Preflight, preflight
from hepnn.core.names import branch_name
from hepnn.inference.outputs import output_names
from hepnn.training.extensions.distillation import load_teacher, taught
from hepnn.training.description import chosen_model, reconstruction_names
from hepnn.tasks.search.curves import Metrics
from hepnn.runs.evaluation import as_json, cutflow_lines
from hepnn.models.catalogue import resolve_model
from hepnn.training.devices import choose_device
from hepnn.training.sizing import require_room
from hepnn.workflow.loading import WorkflowLike, load_workflow
from hepnn.workflow.schema import Workflow
from hepnn.writers.ntuples import file_names, refuse_clashes


def preflight_for_training(
    workflow: Workflow, progress: Progress = SILENT, identity: Identity | None = None
) -> Preflight:
    if not any(sample.use == "train" for sample in workflow.samples.values()):
        raise WorkflowError("no sample is used for training", key=("samples",))
    if workflow.goal == "classify" and len(workflow.labels) < 2:
        raise WorkflowError(
            f"there is only the class '{workflow.labels[0]}'. Add a sample with another label, "
            "'classes' to split a file, or 'targets' to regress",
            key=("samples",),
        )
    choose_device(workflow.train.device)
    teacher = load_teacher(workflow)
    found = preflight(workflow, progress, teacher.description.identity if teacher else identity)
    first = [rows for sample in found.samples for rows in sample.first if rows.events]
    targets = max((rows.target_names for rows in first), key=len, default=tuple(workflow.targets))
    with at("keep" if workflow.keep else "targets"):
        bagged = (workflow.model.ensemble or 1) > 1
        names = output_names(workflow.labels, targets, bagged, workflow.points)
        names = reconstruction_names(1) if workflow.goal == "reconstruct" else names
        varied = [f"{n}__{v}" for n in (*names, "selected", "weight") for v in workflow.variations]
        refuse_clashes(
            [*names, "selected", "fold", "weight", *varied, *map(branch_name, workflow.keep)]
        )
    if teacher:
        taught(found, workflow, teacher, targets)
    for sample in found.samples + found.varied:
        file_names(sample.sources)
    if first:
        layout = common_layout([rows.packed.layout for rows in first])
        with at("model", "type"):
            model = chosen_model(workflow).model_dump(exclude_none=True)
            model = resolve_model(model, layout, 1, workflow.goal != "classify")
            if model["type"] == "bdt":
                import_extra("xgboost", "A bdt", "bdt")
        with at("model"):
            require_room(model, layout, len(names), workflow.train.batch_size)
    return found


def check(
    workflow: WorkflowLike, overrides: Sequence[str] = (), progress: Progress = SILENT
) -> Metrics:
    """Validate against every file; return each sample's cut flow of its files' first events."""
    settings = load_workflow(workflow, overrides)
    with settings.located():
        found = preflight_for_training(settings, progress)
    flows = {
        s.name: cutflow_lines(s.plan.steps, np.sum([r.cutflow for r in s.first], axis=0))
        for s in found.samples
    }
    return dict(as_json(flows))
