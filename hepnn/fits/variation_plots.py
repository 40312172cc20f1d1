"""Each variation against its nominal."""

from collections.abc import Mapping

import numpy as np

from hepnn.core.columns import Array
from hepnn.fits.filling import Axis
from hepnn.plots.stacks import variation_ratios
from hepnn.tasks.base import Figures
from hepnn.workflow.schema import Workflow
from hepnn.writers.templates import NOMINAL, both_sides

PANELS = 12


def variation_figures(
    workflow: Workflow, processes: Mapping[str, Mapping[str, Array]], axis: Axis, name: str
) -> Figures:
    """`processes` have the bins' contents for each variation. A normalisation is left out."""
    ratios: dict[str, dict[str, Array]] = {}
    for parameter, sides in workflow.nuisances.items():
        if workflow.rates.keys() >= set(sides.values()):
            continue
        own = {
            label: both_sides(values, sides, {})
            / np.where(values[NOMINAL] > 0, values[NOMINAL], np.nan)
            for label, values in processes.items()
            if (values[NOMINAL] > 0).any()
        }
        ratios |= {parameter: own} if own else {}
    caption = "Each parameter's upper side, and dashed its lower one, over the nominal"
    caption += f" in {axis.region}." if axis.region else "."
    for start in range(0, len(ratios), PANELS):
        shown = dict(list(ratios.items())[start : start + PANELS])
        figure = variation_ratios(np.array(axis.edges), shown, axis.variable)
        yield f"{name}{start // PANELS}", caption, figure
