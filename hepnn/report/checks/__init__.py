"""The checks of a finished training, for its report and for the terminal."""

from hepnn.core.checks import Check
from hepnn.report.checks.events import event_checks
from hepnn.report.checks.inputs import input_checks
from hepnn.report.checks.normalisation import normalisation_checks
from hepnn.report.checks.training import result_checks, training_checks
from hepnn.report.checks.variations import variation_checks
from hepnn.tasks.results import Outcome
from hepnn.tasks.search.curves import Metrics


def run_checks(outcome: Outcome, metrics: Metrics) -> list[Check]:
    """An unfinished training comes first, since it puts all other figures in doubt."""
    return [
        *training_checks(outcome),
        *result_checks(outcome, metrics),
        *event_checks(outcome, metrics),
        *normalisation_checks(outcome.dataset),
        *input_checks(outcome),
        *variation_checks(outcome.dataset),
    ]
