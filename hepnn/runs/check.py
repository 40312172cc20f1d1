"""Tries a workflow without training."""

import numpy as np

from hepnn.core.progress import ProgressLike, showing
from hepnn.datasets.summary import cutflow_lines
from hepnn.evaluation.metrics import Metrics, as_json
from hepnn.inference.predictor import load
from hepnn.tasks.setup import TrainingSetup
from hepnn.workflow.loading import Overrides, WorkflowLike, load_workflow


def check(
    workflow: WorkflowLike, *, overrides: Overrides = None, progress: ProgressLike = None
) -> Metrics:
    """Try a workflow on the first events of every file, as `hepnn check` does.

    Args:
        workflow: As for `train`, like the other arguments.

    Returns:
        Each sample's cut flow of those events.

    Examples:
        >>> import hepnn
        >>> hepnn.check("workflows/quickstart.yaml")["resonance"][0]["cut"]
        'all events'
    """
    settings = load_workflow(workflow, overrides)
    with settings.located(), showing(progress) as progress:
        found = TrainingSetup(settings, load).preflight(progress)
    flows = {
        s.name: cutflow_lines(s.plan.steps, np.sum([r.cutflow for r in s.first], axis=0))
        for s in found.samples
    }
    return dict(as_json(flows))
