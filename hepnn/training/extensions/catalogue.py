"""Extensions by the key under `train` that switches each on."""

from collections.abc import Callable

from hepnn.core.errors import WorkflowError, at
from hepnn.core.registry import Registry
from hepnn.core.tables import ReportTable
from hepnn.datasets.labelling import Labelling
from hepnn.evaluation.metrics import Metrics
from hepnn.training.extensions.base import Extension
from hepnn.training.extensions.earlier_run import EarlierRun
from hepnn.workflow.learning import Train

EXTENSIONS: Registry[type[Extension]] = Registry(
    "extension",
    "hepnn.extensions",
    {
        "start_from": "hepnn.training.extensions.fine_tuning:FineTuning",
        "pretrain": "hepnn.training.extensions.pretraining:Pretraining",
        "teacher": "hepnn.training.extensions.distillation:Distillation",
        "decorrelate": "hepnn.training.extensions.decorrelation:Decorrelation",
    },
)


def extensions_of(task: Labelling, load: Callable[[str], EarlierRun]) -> list[Extension]:
    train, extensions = task.workflow.train, []
    keyed = {key: getattr(train, key) for key in EXTENSIONS.entries if key in Train.model_fields}
    keyed["start_from"] = train.earlier_run
    for key in train.extensions.keys() & keyed.keys():
        raise WorkflowError(f"write it as train.{key}", key=("train", "extensions", key))
    registered = {key: x for key, x in train.extensions.items() if x is not None and x is not False}
    for key, settings in ({key: x for key, x in keyed.items() if x} | registered).items():
        with at("train", *["extensions"] * (key not in keyed), key):
            extensions.append(EXTENSIONS[key](key, task, settings, load))
    return extensions


def extension_tables(metrics: Metrics, metric: str) -> list[ReportTable]:
    kinds = {EXTENSIONS[key].name or key: EXTENSIONS[key] for key in EXTENSIONS.names()}
    found = (kind.tables(metrics[name], metric) for name, kind in kinds.items() if name in metrics)
    return [table for tables in found for table in tables]
