"""Mother links in a generator's record. A link is a flat index, or -1."""

import numpy as np

from hepnn.core.columns import Array, Lists


def flat_links(lists: Lists, local: Array) -> Array:
    """Indices within each event, as indices into the flat arrays."""
    return lists.locate(lists.rows, local)


def first_ancestor(mother: Array, wanted: Array) -> Array:
    """For each particle the nearest of itself and its ancestors that is `wanted`."""
    link = np.where(wanted, np.arange(len(mother)), mother)
    for _ in range(32):  # each round doubles the reach; a broken record may hold a cycle
        further = np.where(link < 0, -1, link[link])
        if (further == link).all():
            break
        link = further
    return np.where((link >= 0) & wanted[link], link, -1)


def first_copies(mother: Array, pdg_id: Array) -> Array:
    """Generators repeat a particle whenever it recoils; this is where each chain begins."""
    return first_ancestor(mother, (mother < 0) | (pdg_id[mother] != pdg_id))


def last_copies(mother: Array, pdg_id: Array) -> Array:
    """Whether each particle ends its chain of copies."""
    last = np.ones(len(mother), bool)
    last[mother[(mother >= 0) & (pdg_id[mother] == pdg_id)]] = False
    return last


def parents(mother: Array, pdg_id: Array) -> Array:
    """The nearest ancestor of another species."""
    first = first_copies(mother, pdg_id)
    return np.where(first < 0, -1, mother[first])
