"""A finished run whose outputs a workflow uses as branches, as the lower layers know it."""

from typing import Protocol

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Column


class EarlierModel(Protocol):
    names: list[str]
    digest: str

    @property
    def has_event_id(self) -> bool: ...

    def as_branches(self, chunk: Chunk, nominal: Chunk) -> dict[str, Column]:
        """Its outputs and `selected` for the entries of `chunk`, which may be a variation."""
