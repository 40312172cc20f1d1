"""Integers that name something, such as a channel, a trigger or a kind of particle."""

import torch
from torch import Tensor, nn

from hepnn.models.layers import take_stored_shapes

FEWEST, MOST = 8, 4096  # different values; fewer are told apart by the quantiles
SIGNIFICANT = 4.0  # standard deviations


class CodeEmbedding(nn.Module):
    """A learned vector for each value of the columns that are codes. A new value gets zeros."""

    columns: Tensor
    values: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("columns", torch.zeros(0, dtype=torch.long))
        self.register_buffer("values", torch.zeros(0, 1))
        self.vectors = nn.Parameter(torch.zeros(0, 1, width))
        take_stored_shapes(self, "columns", "values", "vectors")

    def find(self, x: Tensor, labels: Tensor) -> None:
        """Among [rows, columns]. A count is an integer too, but its effect is smooth, and a vector
        for each value would only learn noise."""
        whole = ((x == x.round()) | x.isnan()).all(0).nonzero()[:, 0].tolist()
        found = {}
        for column in whole:
            known = ~x[:, column].isnan()
            values, places = torch.unique(x[known, column], return_inverse=True)
            if FEWEST <= len(values) <= MOST and _is_irregular(places, labels[known]):
                found[column] = values
        # With a power of two, every search by halving takes the same steps.
        size = 1 << max(map(len, found.values()), default=0).bit_length()
        self.columns = torch.tensor(list(found), dtype=torch.long, device=x.device)
        self.values = x.new_full((len(found), size), torch.finfo(x.dtype).max)
        for row, values in zip(self.values, found.values(), strict=True):
            row[: len(values)] = values
        self.vectors = nn.Parameter(x.new_zeros(len(found), size, self.vectors.shape[-1]))

    def forward(self, x: Tensor) -> Tensor:
        """[all columns, rows] to [codes, width, rows]. ONNX has no sorted search."""
        x = x[self.columns]
        place, step = torch.zeros_like(x, dtype=torch.long), self.values.shape[1]
        while step := step // 2:
            place = place + step * (self.values.gather(1, place + step) <= x)
        vectors = self.vectors.mT.gather(2, place[:, None].expand(-1, self.vectors.shape[-1], -1))
        return vectors * (self.values.gather(1, place) == x)[:, None]


def _is_irregular(places: Tensor, labels: Tensor) -> bool:
    """Whether the classes' shares differ between neighbouring values by more than chance, and
    about as much as between values further apart."""
    classes = nn.functional.one_hot(labels).double()
    counts = classes.new_zeros(int(places.max()) + 1, classes.shape[1])
    counts.index_add_(0, places, classes)
    (near, expected), (far, _) = (_excess(counts[:-gap], counts[gap:]) for gap in (1, 3))
    return near > max(SIGNIFICANT * (3 * expected) ** 0.5, far / 3)


def _excess(first: Tensor, second: Tensor) -> tuple[float, float]:
    """Pearson's χ² between two tables of [values, classes], less what it averages to when the
    labels are dealt at random; and that average."""
    both, rows = first + second, (first + second).sum(1, keepdim=True)
    share = first.sum(1, keepdim=True) / rows
    squares = ((first - both * share) ** 2 / (both * share * (1 - share)).clamp(min=1e-9)).sum()
    expected = (((both > 0).sum(1, keepdim=True) - 1) * rows / (rows - 1)).sum()
    return float(squares - expected), float(expected)
