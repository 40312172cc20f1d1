"""Tasks by their name in a workflow."""

from hepnn.core.errors import at
from hepnn.core.registry import Registry
from hepnn.tasks.base import Task
from hepnn.workflow.schema import Workflow

TASKS: Registry[type[Task]] = Registry(
    "task",
    "hepnn.tasks",
    {
        "assign": "hepnn.tasks.assign.task:Assign",
        "regress": "hepnn.tasks.regress:Regress",
        "reconstruct": "hepnn.tasks.reconstruct:Reconstruct",
        "parameterised": "hepnn.tasks.parameterised:Parameterised",
        "reweight": "hepnn.tasks.reweight:Reweight",
        "classify": "hepnn.tasks.classify:Classify",
    },
)


def task_name(workflow: Workflow) -> str:
    """The first task that the workflow implies. If it names one, that or a kind of it."""
    given, family = workflow.task or "classify", Task
    given = given if given in TASKS else given.lower()
    if workflow.task:
        with workflow.located(), at("task"):
            family = TASKS[given]
    kinds = {name: TASKS[name] for name in TASKS.entries}
    implied = (n for n, k in kinds.items() if issubclass(k, family) and k.implied_by(workflow))
    return next(implied, given)


def task_of(workflow: Workflow) -> Task:
    return TASKS[task_name(workflow)](workflow)
