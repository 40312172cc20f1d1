"""From the daughters that were chosen, to the outputs of an assignment."""

import torch
from torch import Tensor

from hepnn.core.parents import NONE, Assignment
from hepnn.models.invariants import Polar, dot, picked

_LAST = 1000


def in_role_order(daughters: Tensor, assignment: Assignment) -> Tensor:
    """[rows, daughters], with the interchangeable ones ascending and the missing ones last."""
    roles = daughters.split_with_sizes(
        [size for parent in assignment.parents for size in parent.shape], 1
    )
    ordered = torch.cat([torch.where(x < 0, _LAST, x).sort(dim=1).values for x in roles], 1)
    return torch.where(ordered == _LAST, NONE, ordered)


def as_outputs(
    assignment: Assignment,
    particles: Tensor,
    ranking: Tensor,
    places: Tensor,
    probabilities: Tensor,
) -> Tensor:
    """[rows, assignment.outputs], where `ranking` leads from `places` to the list `particles`.
    Of interchangeable parents the hardest comes first. One that wasn't found has zeros."""
    indices = torch.where(places < 0, NONE, ranking.gather(1, places.clamp(min=0)))
    momenta = torch.where(places[..., None] < 0, 0, picked(particles, indices.clamp(min=0)))
    parents = [
        torch.cat([indices[:, own].float(), _summed(momenta[:, own]), probabilities[:, k, None]], 1)
        for k, own in enumerate(assignment.columns)
    ]
    for numbers in (numbers for numbers in assignment.kinds if len(numbers) > 1):
        alike = torch.stack([parents[k] for k in numbers], 1)
        pt = torch.where(alike[..., 0] < 0, -1, alike[..., -5])
        hardest = picked(alike, pt.argsort(dim=1, descending=True, stable=True))
        for k, own in zip(numbers, hardest.unbind(1), strict=True):
            parents[k] = own
    return torch.cat([x[:, :-5] for x in parents] + [x[:, -5:] for x in parents], 1)


def _summed(daughters: Tensor) -> Tensor:
    """[rows, daughters, channels] to the pT, η, φ and mass of their sum."""
    p = Polar.of(daughters)
    px, py, pz = (component.sum(1) for component in p.cartesian()[:3])
    square = dot(Polar(*(x[:, None] for x in p)), Polar(*(x[..., None] for x in p))).sum((1, 2))
    pt = torch.hypot(px, py)
    return torch.stack([pt, torch.asinh(pz / (pt + 1e-20)), torch.atan2(py, px), square.sqrt()], 1)
