"""The checks of a finished training, for its report and for the terminal."""

from collections.abc import Mapping

from hepnn.core.checks import Check
from hepnn.datasets.ranges import InputRange
from hepnn.evaluation.metrics import Metrics
from hepnn.report.checks.events import event_checks
from hepnn.report.checks.inputs import input_checks
from hepnn.report.checks.normalisation import normalisation_checks
from hepnn.report.checks.ntuples import ntuple_checks
from hepnn.report.checks.training import fold_checks
from hepnn.report.checks.variations import variation_checks
from hepnn.tasks.results import Results


def result_checks(
    results: Results, metrics: Metrics, ranges: Mapping[str, InputRange]
) -> list[Check]:
    """`ranges` are those of the inputs in training."""
    return [
        *results.task.checks(results, metrics),
        *fold_checks(metrics, results.task.metric_name),
        *event_checks(results, metrics),
        *normalisation_checks(results.dataset),
        *input_checks(results, ranges),
        *variation_checks(results.dataset),
        *ntuple_checks(results),
    ]
