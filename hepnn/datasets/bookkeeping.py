"""NanoAOD's `Runs` tree, which has the sums of weights of the jobs that made a file."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hepnn.core.columns import Array, Lists
from hepnn.core.errors import InputError
from hepnn.readers.base import Source
from hepnn.readers.formats import open_reader
from hepnn.readers.weights import floats


@dataclass(frozen=True)
class Job:
    """One entry of `Runs`. Older files lack some of its branches."""

    sum_of_weights: float
    events: float | None
    squares: float | None
    scale_sums: tuple[float, ...]


def read_jobs(source: Source) -> list[Job]:
    jobs: list[Job] = []
    for chunk in open_reader(replace(source, tree="Runs", friends=())).chunks():
        stored = {name.rstrip("_"): name for name in chunk.names}
        totals = floats(chunk[stored["genEventSumw"]]).tolist()
        events, squares = (
            floats(chunk[stored[name]]).tolist() if name in stored else [None] * len(chunk)
            for name in ("genEventCount", "genEventSumw2")
        )
        scales: list[tuple[float, ...]] = [()] * len(chunk)
        if "LHEScaleSumw" in stored and isinstance(lists := chunk[stored["LHEScaleSumw"]], Lists):
            parts = np.split(floats(lists.content), lists.offsets[1:-1])
            scales = [tuple(part.tolist()) for part in parts]
        jobs += map(Job, totals, events, squares, scales)
    return jobs


def refuse_repeated_jobs(jobs: Sequence[Job], entries: int, weights: Array) -> None:
    """Each piece of a split file has the whole file's `Runs`, which then count several times.

    `entries` are those of all the sample's files, and `weights` the first of their weights.
    """
    counts = Counter(job for job in jobs if job.sum_of_weights)
    repeated = [job for job, count in counts.items() if count > 1]
    if not repeated or entries == sum(job.events or 0 for job in jobs):
        return
    # Jobs of one size whose weights have one magnitude have equal sums by chance. Other sums don't.
    copied = (
        len(np.unique(np.abs(weights))) > max(len(weights) / 2, 3)
        or any(value % 1 for job in repeated for value in job.scale_sums)
        or entries == sum(job.events or 0 for job in counts)
        or (len(counts) == 1 and bool((weights < 0).any()))
    )
    if copied:
        raise InputError(
            f"the same entry of Runs, with genEventSumw {repeated[0].sum_of_weights:.8g}, is there "
            f"{counts[repeated[0]]} times, as when a file was split or merged twice. Set "
            f"'sum_of_weights' to a number: {sum(job.sum_of_weights for job in counts):.17g} if "
            "the files hold all pieces, and each once"
        )
