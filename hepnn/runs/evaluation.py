"""The evaluation stage: the content of metrics.json."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path

from hepnn.core.checks import Check, as_metrics
from hepnn.datasets.ranges import InputRange
from hepnn.datasets.summary import cutflow_metrics, sample_metrics
from hepnn.evaluation.metrics import Metrics, as_json
from hepnn.fits.control_plots import ControlPlots, control_tables
from hepnn.inference.predictor import Predictor
from hepnn.report.checks import result_checks
from hepnn.report.page import Part
from hepnn.runs.importance import importance
from hepnn.tasks.results import Results
from hepnn.training.extensions.base import Extension, HeldOut
from hepnn.training.fitting import Trained


def training_record(trained: Trained, checks: Iterable[Check]) -> Metrics:
    """What only the training knows. `evaluate` carries it over, from here or from metrics.json."""
    return {
        "validation": trained.validation_loss.named("loss"),
        "folds": [{"best_epoch": h.epoch[h.best], "history": vars(h)} for h in trained.histories],
        "model": trained.config.model
        | {"parameters": trained.networks.parameters, "pretrained": trained.config.pretrained},
        "training_checks": [asdict(check) for check in checks],
    }


def extension_metrics(
    results: Results, trained: Trained, extensions: Iterable[Extension]
) -> Metrics:
    metrics, metric = {}, partial(results.task.metric, results)
    for each in extensions if len(results.splits.test) else ():
        scored = results.dataset, results.splits, results.networks, results.scores
        if own := each.metrics(
            HeldOut(*scored, metric, results.test_metric, trained.references.get(each.name))
        ):
            metrics[each.name] = own
    return metrics


def evaluate(results: Results, record: Metrics, ranges: Mapping[str, InputRange]) -> Metrics:
    """`record` has the training's own metrics, and `ranges` are those of its inputs."""
    task, dataset, splits = results.task, results.dataset, results.splits
    metrics: Metrics = {"task": task.name} | ({"classes": task.labels} if task.labels else {})
    metrics["test"] = task.test_metrics(results)
    if len(splits.test):
        sets = results.first_network.items()
        metrics["overtraining"] = {name: task.metric(results, *scored) for name, scored in sets}
        metrics["importance"] = importance(results, record["folds"])
        task.add_metrics(results, metrics)
    metrics["folds"] = [_fold(results, k, own) for k, own in enumerate(record["folds"])]
    metrics["event_id"] = list(dataset.identity.ids) or "the inputs' branches"
    metrics["truncated"] = dataset.counted("truncated")
    metrics["events_in_memory"] = len(dataset.table)
    metrics |= {"cutflow": cutflow_metrics(dataset), "samples": sample_metrics(dataset)}
    # An unfinished training comes first, since it puts all other metrics in doubt.
    checks = [
        *(Check(**own) for own in record.get("training_checks", ())),
        *result_checks(results, metrics, ranges),
    ]
    metrics = as_metrics(checks) | metrics
    return dict(as_json(metrics | {key: x for key, x in record.items() if key not in metrics}))


def with_control_plots(
    results: Results, metrics: Metrics, predictor: Predictor, folder: Path
) -> tuple[Metrics, Part]:
    """The metrics with data against simulation, and that section of the report. The ntuples are
    in `folder`."""
    control = ControlPlots(results, predictor, folder, metrics)
    own, checks = control.evaluated()
    earlier = (Check(**each) for each in metrics["checks"])
    metrics = metrics | own | as_metrics([*earlier, *checks])
    title = "Data and simulation" if control.has_data else "Simulation"
    return metrics, (title, control.figures(), list(control_tables(metrics)))


def _fold(results: Results, fold: int, record: Metrics) -> Metrics:
    splits, (training, validation) = results.splits, results.splits.parts[fold]
    rows = splits.test[splits.fold[splits.test] == fold]
    return {
        "training_events": round(results.table.prescale[training].sum()),
        "validation_events": len(validation),
        "best_epoch": record["best_epoch"],
        "history": record["history"],
        **results.task.metric(results, rows, results.scores[rows]),
    }
