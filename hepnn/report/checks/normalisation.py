"""Checks of what the files hold, but the weights take no account of."""

from collections import Counter
from collections.abc import Iterator

from hepnn.core.checks import Check, verdict
from hepnn.datasets.dataset import Dataset

LARGEST_DIFFERENCE = 0.1
"""Between the entries of a variation's files and the nominal's, as a share of these."""


def normalisation_checks(dataset: Dataset) -> Iterator[Check]:
    ignored = (
        f"The files of {sample.name} have a branch {branch} that varies, and the workflow ignores "
        "it. Name it under 'weight' or 'scale_factors', or say with 'weight' what is meant: "
        "'weight: 1' is none."
        for sample in dataset.preflight.samples
        for branch in sample.normalisation.ignored
    )
    yield from verdict("Unused weights", ignored, "No varying branch named as a weight is ignored.")
    if any(variation.files for variation in dataset.workflow.variations.values()):
        yield from verdict(
            "Variations have all their files",
            _unequal_entries(dataset),
            "Each variation's files have their own Σw, or the nominal's entries within 10%.",
        )


def _unequal_entries(dataset: Dataset) -> Iterator[str]:
    entries: Counter[tuple[str, str | None]] = Counter()
    for file in dataset.files + dataset.varied:
        entries[file.sample.name, file.sample.variation] += file.events
    for sample in dataset.preflight.varied:
        name, variation = sample.name, str(sample.variation)
        if name in dataset.workflow.variations[variation].files and not sample.normalisation.varied:
            nominal, varied = entries[name, None], entries[name, variation]
            if abs(varied - nominal) > LARGEST_DIFFERENCE * nominal:
                yield (
                    f"The variation {variation} has {varied:,} entries of {name} and the nominal "
                    f"has {nominal:,}, but both are normalised as the nominal is. If files are "
                    "missing, a fit would take that for a change of the yield."
                )
