"""Variations that are a set of weights, as those of the scales and the PDFs are."""

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.errors import InputError
from hepnn.fits.passes import ScoredRows
from hepnn.workflow.systematics import Variation


def member_weights(variation: Variation, scored: ScoredRows) -> Array:
    """[members, rows]: the factors on the nominal weight."""
    texts = getattr(variation, str(variation.combination))
    factors = np.column_stack(list(scored.values(texts).values())).T
    if len(factors) < 2 or not np.isfinite(factors).all():
        raise InputError(
            f"it needs two or more finite weights for each event, and '{scored.sample.name}' "
            "lacks them. List the 'samples' that have them"
        )
    return np.asarray(factors)


def combined(variation: Variation, nominal: Array, members: Array) -> tuple[Array, Array]:
    """The upper and the lower side, bin by bin. An envelope of each event's own weights would
    mix the members, and be too wide."""
    if variation.envelope:
        return np.maximum(members.max(0), nominal), np.minimum(members.min(0), nominal)
    shift = members.std(0, ddof=1) if variation.rms else np.linalg.norm(members - nominal, axis=0)
    return nominal + shift, nominal - shift
