"""Where collision data is hidden."""

import numpy as np

from hepnn.core.checks import Check
from hepnn.datasets.labelling import named_signal
from hepnn.evaluation.estimate import weighted_quantiles
from hepnn.tasks.results import Results
from hepnn.tasks.search.best_cut import class_of

BLINDED_SIGNAL = 0.9


def blind_from(results: Results) -> float:
    """The first output from which data is hidden. Every signal has its say, since one may lie
    where another doesn't."""
    task, workflow, entries = results.task, results.task.workflow, results.tallies.first
    samples = workflow.samples
    label, cuts = class_of(results.dataset, entries), []
    by_name = [s.use == "predict" and named_signal(task.label(n)) for n, s in samples.items()]
    label = np.where((label < 0) & np.array(by_name)[entries.sample], 0, label)
    fitted = np.isin(list(samples), workflow.fitted_signals)
    # In a sample with several classes, the signal is still only its signal class.
    whole = fitted[entries.sample] & ((entries.label < 0) | (not workflow.classes))
    label = np.where(whole, 0, label)
    hypothesis = np.array(
        [
            number if sample.parameters or sample.use == "predict" or fitted[number] else -1
            for number, sample in enumerate(samples.values())
        ]
    )[entries.sample]
    for k in range(len(task.signals)):
        for own in ((label == k) & (hypothesis == h) for h in np.unique(hypothesis[label == k])):
            if (weights := entries.weight[own]).any():
                cuts.append(weighted_quantiles(entries.value[own], weights, 1 - BLINDED_SIGNAL))
    return float(min(cuts, default=-np.inf))


def blinding_check(results: Results) -> Check:
    task, workflow = results.task, results.task.workflow
    if not workflow.report.blind:
        return Check("Blinding", "skipped", "report.blind is false, so all data is drawn.")
    if not task.signals and not task.self_supervised:
        text = "No data is drawn, because nothing says which class is the signal. Set 'signal'."
        return Check("Blinding", "failed", text)
    hidden = f"where the best {BLINDED_SIGNAL:.0%} of {', '.join(task.signals)} lies"
    hidden += f", and where {cut}" if (cut := workflow.report.blinded_cut) else ""
    return Check(
        "Blinding", "passed", f"Data is hidden {hidden if task.signals else 'everywhere'}."
    )
